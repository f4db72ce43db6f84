// The builtins that reach beyond their arguments: memory, the grid, files and messages.
#include "front/builtins/builtin.h"
#include "front/kernels/grid.h"
#include "io/print.h"

static bool check_ref(Lower *lower, const Builtin *builtin, Term term) {
    return term.kind == TERM_REF ||
           LOWER_REFUSE(lower, term.span, "type", "'%s' takes a view of a ref, not %s", builtin->name,
                        term_describe(lower, term));
}

// Stores a failed term if there is no mask.
static bool read_mask(Lower *lower, Term written, Term *mask) {
    *mask = written.kind == TERM_NONE ? TERM_FAILED : term_value(lower, written);
    return written.kind == TERM_NONE || !term_failed(*mask);
}

Term builtin_load(Lower *lower, const Builtin *builtin, Term *arguments) {
    Term mask, other = arguments[2].kind == TERM_NONE ? term_weak_integer(lower, 0)
                                                      : term_value(lower, arguments[2]);
    if (!check_ref(lower, builtin, arguments[0]) || !read_mask(lower, arguments[1], &mask))
        return TERM_FAILED;
    return view_load(lower, arguments[0], mask, other);
}

Term builtin_store(Lower *lower, const Builtin *builtin, Term *arguments) {
    Term mask;
    if (check_ref(lower, builtin, arguments[0]) && read_mask(lower, arguments[2], &mask))
        view_store(lower, arguments[0], arguments[1], mask);
    return builtin_nothing(lower);
}

// The user's text, as part of a Message's format.
static void add_escaped(Text *format, const char *text) {
    for (; *text; text++)
        for (int copies = *text == '{' || *text == '}' ? 2 : 1; copies > 0; copies--)
            text_append(format, text, 1);
}

static bool add_printed(Lower *lower, Term item, Text *format, Values *values) {
    if (item.kind == TERM_STRING || item.kind == TERM_DTYPE || item.kind == TERM_NONE) {
        add_escaped(format, item.kind == TERM_STRING ? item.text
                            : item.kind == TERM_NONE ? "None"
                                                     : dtype_name(item.type->dtype));
        return true;
    }
    item = term_value(lower, item);
    if (term_is_known(item) && (item.traits.is_weak || !dtype_is_float(item.type->dtype))) {
        text_add(format, io_scalar_text(item.type->dtype, item.constant).text);
        return true;
    }
    if (term_failed(item = term_settle(lower, item)))
        return false;
    if (dtype_is_packed(item.type->dtype) &&
        term_failed(item = term_cast(lower, item, dtype_shown_as(item.type->dtype))))
        return false;
    text_add(format, "{}");
    VEC_PUSH(lower->arena, values, term_emit(lower, item));
    return true;
}

Term builtin_print(Lower *lower, const Builtin *builtin, Term *arguments) {
    (void)builtin;
    Text format = {.arena = lower->arena};
    Values values = {0};
    for (int i = 0; i < arguments[0].list->count; i++) {
        text_add(&format, i ? " " : "");
        if (!add_printed(lower, arguments[0].list->items[i], &format, &values))
            return TERM_FAILED;
    }
    lower->unit->steps += (int64_t)format.length / 64;
    ir_build(&lower->builder, OP_PRINT, NULL, values.count, values.items)->as.message.format =
        text_string(&format);
    lower_count_op(lower);
    return builtin_nothing(lower);
}

Term builtin_assert(Lower *lower, const Builtin *builtin, Term *arguments) {
    (void)builtin;
    Term condition = arguments[0], text = arguments[1];
    if (text.kind != TERM_STRING && text.kind != TERM_NONE)
        return LOWER_FAIL(lower, text.span, "type", "the text of 'assert' must be a string, not %s",
                          term_describe(lower, text));
    if (condition.type->rank && condition.type->dtype == DTYPE_BOOL)
        condition = builtin_reduce(lower, builtin_find("all"),
                                   (Term[]){condition, {.kind = TERM_NONE}, {.kind = TERM_NONE}});
    Text format = {.arena = lower->arena};
    text_add(&format, text.kind == TERM_STRING ? "assertion failed: " : "assertion failed");
    add_escaped(&format, text.kind == TERM_STRING ? text.text : "");
    for (size_t i = 0; i < format.length; i++) // a diagnostic's first line ends in its code
        if (format.data[i] == '\n' || format.data[i] == '\r')
            format.data[i] = ' ';
    lower->unit->steps += (int64_t)format.length / 64;
    lower_check(lower, term_condition(lower, condition, "the condition of 'assert'"), "assert",
                text_string(&format), 0, NULL);
    return builtin_nothing(lower);
}

Term builtin_embed(Lower *lower, const Builtin *builtin, Term *arguments) {
    (void)builtin;
    if (arguments[0].kind != TERM_STRING)
        return LOWER_FAIL(lower, arguments[0].span, "type",
                          "'embed' takes a path, as in embed(\"table.npy\")");
    return constant_embed(lower, arguments[0]);
}

static const GridAxis *find_axis(Lower *lower, const Builtin *builtin, Term written) {
    int axis;
    if (!lower->grid || lower->grid->grid->axis_count == 0) {
        diag_help(lower_error(lower, lower->builder.span, "shape",
                              "'%s' asks about a grid, and there is none here", builtin->name),
                  "give the kernel a @grid");
        return NULL;
    }
    return term_to_axis(lower, written, lower->grid->grid->axis_count, &axis) ? &lower->grid->axes[axis]
                                                                              : NULL;
}

Term builtin_program_id(Lower *lower, const Builtin *builtin, Term *arguments) {
    const GridAxis *axis = find_axis(lower, builtin, arguments[0]);
    return axis ? term_of(lower, axis->index, TRAITS_RUN_TIME) : TERM_FAILED;
}

Term builtin_num_programs(Lower *lower, const Builtin *builtin, Term *arguments) {
    const GridAxis *axis = find_axis(lower, builtin, arguments[0]);
    return axis ? axis->size : TERM_FAILED;
}
