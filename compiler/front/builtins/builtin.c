// The table of builtins, and how their arguments are passed.
#include "front/builtins/builtin.h"

// clang-format off
#define VALUE(name) {name, PASS_VALUE, false, 0}
#define SETTING(name) {name, PASS_SETTING, false, 0}
#define OPTION(name) {name, PASS_SETTING, true, 0}
#define AXIS(otherwise) {"axis", PASS_AXIS, true, otherwise}
#define UNREAD(name) {name, PASS_UNREAD, false, 0}
#define REF(name) {name, PASS_REF, false, 0}
#define VIEWED(name) {name, PASS_VIEWED, false, 0}
#define UNARY(name, OPERATION) {name, builtin_elementwise, ELEMENTWISE_##OPERATION, {VALUE("x")}}
#define BINARY(name, OPERATION) {name, builtin_elementwise, ELEMENTWISE_##OPERATION, {VALUE("a"), VALUE("b")}}
#define REDUCTION(name, function, operation) {name, function, operation, {VALUE("x"), OPTION("axis"), OPTION("keepdims")}}

static const Builtin BUILTINS[] = {
    UNARY("abs", ABS), UNARY("sign", SIGN), BINARY("minimum", MIN), BINARY("maximum", MAX),
    {"clip", builtin_clip, 0, {VALUE("x"), SETTING("lo"), SETTING("hi")}},
    {"where", builtin_elementwise, ELEMENTWISE_SELECT, {VALUE("cond"), VALUE("a"), VALUE("b")}},
    {"cdiv", builtin_cdiv, 0, {VALUE("a"), VALUE("b")}},
    {"popcount", builtin_count_bits, ELEMENTWISE_POPCOUNT, {VALUE("x")}},
    {"clz", builtin_count_bits, ELEMENTWISE_CLZ, {VALUE("x")}},
    {"bitcast", builtin_bitcast, 0, {VIEWED("x"), SETTING("dtype"), AXIS(-1)}},

    UNARY("sqrt", SQRT), UNARY("rsqrt", RSQRT), UNARY("exp", EXP), UNARY("exp2", EXP2), UNARY("expm1", EXPM1),
    UNARY("log", LOG), UNARY("log2", LOG2), UNARY("log1p", LOG1P), UNARY("tanh", TANH),
    UNARY("sigmoid", SIGMOID), UNARY("erf", ERF), UNARY("sin", SIN), UNARY("cos", COS), UNARY("floor", FLOOR),
    UNARY("ceil", CEIL), UNARY("round", ROUND), BINARY("pow", POW),
    {"atan2", builtin_elementwise, ELEMENTWISE_ATAN2, {VALUE("y"), VALUE("x")}},
    {"isnan", builtin_classify, ELEMENTWISE_NE, {VALUE("x")}},
    {"isinf", builtin_classify, ELEMENTWISE_EQ, {VALUE("x")}},
    {"isfinite", builtin_classify, ELEMENTWISE_LT, {VALUE("x")}},

    REDUCTION("sum", builtin_reduce, ELEMENTWISE_ADD), REDUCTION("prod", builtin_reduce, ELEMENTWISE_MUL),
    REDUCTION("max", builtin_reduce, ELEMENTWISE_MAX), REDUCTION("min", builtin_reduce, ELEMENTWISE_MIN),
    REDUCTION("any", builtin_reduce, ELEMENTWISE_OR), REDUCTION("all", builtin_reduce, ELEMENTWISE_AND),
    REDUCTION("mean", builtin_mean, 0),
    REDUCTION("argmax", builtin_extreme_index, OP_ARGMAX), REDUCTION("argmin", builtin_extreme_index, OP_ARGMIN),
    {"cumsum", builtin_cumsum, 0, {VALUE("x"), SETTING("axis")}},
    {"dot", builtin_dot, 0, {VALUE("a"), VALUE("b")}},

    {"zeros", builtin_filled, 0, {SETTING("shape"), OPTION("dtype")}},
    {"ones", builtin_filled, 1, {SETTING("shape"), OPTION("dtype")}},
    {"full", builtin_full, 0, {SETTING("shape"), VALUE("value"), OPTION("dtype")}},
    {"arange", builtin_arange, 0, {SETTING("n")}},
    {"iota", builtin_iota, 0, {SETTING("shape"), SETTING("axis")}},

    {"reshape", builtin_reshape, 0, {VIEWED("x"), SETTING("shape")}},
    {"broadcast", builtin_broadcast, 0, {VALUE("x"), SETTING("shape")}},
    {"transpose", builtin_transpose, 0, {VALUE("x"), OPTION("perm")}},
    {"concat", builtin_concat, 0, {SETTING("arrays"), AXIS(0)}},
    {"roll", builtin_roll, 0, {VALUE("x"), VALUE("shift"), SETTING("axis")}},
    {"take_along_axis", builtin_take_along_axis, 0, {UNREAD("x"), VALUE("at"), AXIS(-1)}},
    {"sort", builtin_sort, OP_SORT, {VALUE("x"), AXIS(-1)}},
    {"argsort", builtin_sort, OP_ARGSORT, {VALUE("x"), AXIS(-1)}},

    {"shape", builtin_shape, 0, {UNREAD("x")}},
    {"dtype", builtin_dtype, 0, {UNREAD("x")}},
    {"program_id", builtin_program_id, 0, {SETTING("axis")}},
    {"num_programs", builtin_num_programs, 0, {SETTING("axis")}},
    {"print", builtin_print, 0, {{"items", PASS_VARIADIC, true, 0}}},
    {"assert", builtin_assert, 0, {VALUE("cond"), OPTION("text")}},
    {"embed", builtin_embed, 0, {SETTING("path")}},

    {"ds", builtin_window, 0, {VALUE("start"), SETTING("size")}},
    {"elem", builtin_element, 0, {SETTING("n")}},
    {"load", builtin_load, 0, {REF("view"), OPTION("mask"), OPTION("other")}},
    {"store", builtin_store, 0, {REF("view"), VALUE("value"), OPTION("mask")}},

    {"copy", builtin_copy, OP_COPY, {REF("src"), REF("dst")}},
    {"copy_start", builtin_copy, OP_COPY_START,
     {REF("src"), REF("dst"), REF("s"), {"sent", PASS_REF, true, 0}, OPTION("core"), OPTION("device")}},
    {"copy_wait", builtin_copy, OP_COPY_WAIT, {REF("src"), REF("dst"), REF("s")}},
    {"signal", builtin_signal, OP_SIGNAL, {REF("s"), OPTION("n"), OPTION("core"), OPTION("device")}},
    {"wait", builtin_signal, OP_WAIT, {REF("s"), OPTION("n")}},
    {"barrier", builtin_barrier, 0, {{0}}},
};
// clang-format on

const Builtin *builtin_find(const char *name) {
    for (int i = 0; i < COUNT_OF(BUILTINS); i++)
        if (BUILTINS[i].name[0] == name[0] && strcmp(BUILTINS[i].name, name) == 0)
            return &BUILTINS[i];
    return NULL;
}

const Builtin *builtin_at(int index) {
    return index < COUNT_OF(BUILTINS) ? &BUILTINS[index] : NULL;
}

void builtin_suggest(Suggestion *suggestion) {
    for (int i = 0; i < COUNT_OF(BUILTINS); i++)
        spelling_consider(suggestion, BUILTINS[i].name);
}

const char *builtin_quoted(Lower *lower, const Builtin *builtin) {
    return arena_format(lower->arena, "'%s'", builtin->name);
}

Term builtin_nothing(Lower *lower) {
    static const TermList NOTHING = {.depth = 1};
    return (Term){.kind = TERM_RESULTS, .span = lower->builder.span, .list = &NOTHING};
}

bool builtin_check_arithmetic(Lower *lower, const Builtin *builtin, Term argument) {
    return term_check_arithmetic(lower, argument, builtin_quoted(lower, builtin));
}

bool builtin_axis(Lower *lower, Term written, int count, Term *values, int *axis) {
    if (written.kind != TERM_NONE)
        return term_to_axis(lower, written, values[0].type->rank, axis);
    bool is_sound = true;
    for (int i = 0; i < count; i++) {
        if (!lower_need_static(lower, values[i].type, values[i].span,
                               "the shape of a tile that is flattened"))
            return false;
        values[i] =
            term_reshape(lower, values[i], (Shape){.rank = 1, .extents = {type_count(values[i].type)}});
        is_sound &= !term_failed(values[i]);
    }
    *axis = 0;
    return is_sound;
}

static Term pass(Lower *lower, const Node *node, const BuiltinParameter *parameter, bool wants_ref) {
    Passing passing = parameter->passing;
    if (!node && passing == PASS_AXIS)
        return term_weak_integer(lower, parameter->axis);
    if (!node)
        return (Term){.kind = TERM_NONE, .span = lower->builder.span};
    if (passing == PASS_REF || (passing == PASS_VIEWED && wants_ref))
        return lower_ref_expression(lower, node);
    Term term = lower_expression(lower, node);
    if (passing == PASS_UNREAD || passing == PASS_VIEWED)
        return term;
    return passing == PASS_VALUE ? term_value(lower, term) : term_snapshot(lower, term);
}

static bool takes_run_time_extents(const Builtin *builtin) {
    static BuiltinFunction *const ABLE[] = {
        builtin_elementwise, builtin_count_bits, builtin_cdiv,      builtin_clip,          builtin_classify,
        builtin_bitcast,     builtin_reduce,     builtin_mean,      builtin_extreme_index, builtin_full,
        builtin_broadcast,   builtin_reshape,    builtin_transpose, builtin_shape,         builtin_dtype,
        builtin_load,        builtin_store,      builtin_assert};
    for (int i = 0; i < COUNT_OF(ABLE); i++)
        if (builtin->function == ABLE[i])
            return true;
    return false;
}

static bool check_extents(Lower *lower, const Builtin *builtin, Term argument) {
    for (int i = 0; (argument.kind == TERM_LIST || argument.kind == TERM_RESULTS) && i < argument.list->count;
         i++)
        if (argument.list->items[i].kind == TERM_VALUE &&
            !check_extents(lower, builtin, argument.list->items[i]))
            return false;
    return argument.kind != TERM_VALUE || type_is_static(argument.type) || takes_run_time_extents(builtin) ||
           lower_need_static(lower, argument.type, argument.span,
                             arena_format(lower->arena, "the shape of what '%s' takes", builtin->name));
}

Term builtin_call(Lower *lower, const Builtin *builtin, const Node *call) {
    bool wants_ref = lower->wanted_ref == call;
    Term arguments[BUILTIN_PARAMETERS] = {TERM_FAILED};
    if (builtin->parameters[0].passing == PASS_VARIADIC) {
        arguments[0] = lower_items(lower, TERM_RESULTS, call->list, call->span);
        return term_failed(arguments[0]) || !check_extents(lower, builtin, arguments[0])
                   ? TERM_FAILED
                   : builtin->function(lower, builtin, arguments);
    }
    FormalParameter parameters[BUILTIN_PARAMETERS];
    int count = 0;
    for (; count < BUILTIN_PARAMETERS && builtin->parameters[count].name; count++)
        parameters[count] =
            (FormalParameter){builtin->parameters[count].name, builtin->parameters[count].is_optional};
    const Node **nodes = call_match(lower, call, builtin->name, count, parameters);
    bool is_sound = nodes != NULL;
    for (int i = 0; i < BUILTIN_PARAMETERS && nodes; i++)
        is_sound &= !term_failed(
            arguments[i] = pass(lower, i < count ? nodes[i] : NULL, &builtin->parameters[i], wants_ref));
    for (int i = 0; i < count && is_sound; i++)
        is_sound = check_extents(lower, builtin, arguments[i]);
    lower->wanted_ref = wants_ref ? call : NULL;
    return is_sound ? builtin->function(lower, builtin, arguments) : TERM_FAILED;
}
