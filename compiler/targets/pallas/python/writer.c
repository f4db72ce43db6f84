// Lines, names and literals of Python.
#include "targets/pallas/python/printer.h"

#include <ctype.h>

const char *py_format(PyPrinter *p, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vformat(p->arena, format, arguments);
    va_end(arguments);
    return text;
}

void py_line(PyPrinter *p, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vformat(p->arena, format, arguments);
    va_end(arguments);
    for (size_t length; *text; text += length + (text[length] == '\n')) {
        length = strcspn(text, "\n");
        text_format(p->out, "%*s%.*s\n", 4 * p->depth, "", (int)length, text);
    }
}

// Not at the start of a block, and never two.
void py_blank_line(PyPrinter *p) {
    const Text *out = p->out;
    if (out->length >= 2 && out->data[out->length - 2] != '\n' && out->data[out->length - 2] != ':')
        text_add(p->out, "\n");
}

void py_add(PyPrinter *p, Texts *texts, const char *text) {
    VEC_PUSH(p->arena, texts, text);
}

const char *py_join(PyPrinter *p, Texts texts) {
    Text text = {.arena = p->arena};
    for (int i = 0; i < texts.count; i++)
        text_format(&text, "%s%s", i ? ", " : "", texts.items[i]);
    return text_string(&text);
}

const char *py_tuple(PyPrinter *p, Texts texts) {
    return py_format(p, "(%s%s)", py_join(p, texts), texts.count == 1 ? "," : "");
}

const char *py_one_or_tuple(PyPrinter *p, Texts texts) {
    return texts.count == 1 ? texts.items[0] : py_tuple(p, texts);
}

const char *py_string(PyPrinter *p, const char *text) {
    Text quoted = {.arena = p->arena};
    text_add(&quoted, "\"");
    while (*text) {
        uint32_t code;
        int length = source_decode(text, &code);
        code = length ? code : 0xFFFD;
        text += length ? length : 1;
        if (code == '"' || code == '\\')
            text_format(&quoted, "\\%c", (char)code);
        else if (code >= ' ' && code <= '~')
            text_format(&quoted, "%c", (char)code);
        else
            text_format(&quoted, code > 0xFFFF ? "\\U%08" PRIx32 : "\\u%04" PRIx32, code);
    }
    text_add(&quoted, "\"");
    return text_string(&quoted);
}

const char *py_dtype(Dtype dtype) {
    static const char *const NAMES[][2] = {
        {"bool", "jnp.bool_"},
        {"i4", "jnp.int4"},
        {"i8", "jnp.int8"},
        {"i16", "jnp.int16"},
        {"i32", "jnp.int32"},
        {"u4", "jnp.uint4"},
        {"u8", "jnp.uint8"},
        {"u16", "jnp.uint16"},
        {"u32", "jnp.uint32"},
        {"f16", "jnp.float16"},
        {"bf16", "jnp.bfloat16"},
        {"f32", "jnp.float32"},
        {"f4e2m1", "jnp.float4_e2m1fn"},
        {"f8e4m3", "jnp.float8_e4m3fn"},
        {"f8e5m2", "jnp.float8_e5m2"},
    };
    for (int i = 0; i < COUNT_OF(NAMES); i++)
        if (strcmp(NAMES[i][0], dtype_name(dtype)) == 0)
            return NAMES[i][1];
    return "None"; // check-layout has refused it
}

const char *py_helper(PyPrinter *p, Helper helper) {
    p->uses_helper[helper] = true;
    return helper_name(helper);
}

static const char *take(PyPrinter *p, const char *name) {
    name = context_name(p->module->context, name);
    map_put(p->arena, &p->taken, name, name);
    py_add(p, &p->scope, name);
    return name;
}

void py_reserve_names(PyPrinter *p) {
    const char *words =
        "False None True and as assert async await break class continue def del elif else except finally "
        "for from global if import in is lambda nonlocal not or pass raise return try while with yield "
        "_ __debug__ interpret jax jnp lax np pl pltpu ValueError bytes isinstance len range tuple vars zip ";
    for (size_t length; *words; words += length + 1) {
        length = strcspn(words, " ");
        take(p, arena_string(p->arena, words, length));
    }
    for (Helper helper = 0; helper < HELPER_COUNT; helper++)
        take(p, helper_name(helper));
}

static bool is_taken(const PyPrinter *p, const char *name) {
    return map_get(&p->taken, context_name(p->module->context, name));
}

const char *py_name(PyPrinter *p, const char *wanted) {
    char *stem =
        arena_format(p->arena, "%s%s", isdigit((unsigned char)*wanted) || !*wanted ? "v" : "", wanted);
    for (char *at = stem; *at; at++)
        *at = isalnum((unsigned char)*at) && (unsigned char)*at < 0x80 ? *at : '_';
    if (!is_taken(p, stem))
        return take(p, stem);
    // Names are freed last first, so the numbers in use are those below some bound.
    int low = 0, high = 1;
    for (; is_taken(p, py_format(p, "%s_%d", stem, high)); high *= 2)
        low = high;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(is_taken(p, py_format(p, "%s_%d", stem, middle)) ? &low : &high) = middle;
    }
    return take(p, py_format(p, "%s_%d", stem, high));
}

void py_leave_scope(PyPrinter *p, int count) {
    while (p->scope.count > count)
        map_put(p->arena, &p->taken, p->scope.items[--p->scope.count], NULL);
}

PyExpression py_refuse(PyPrinter *p, Span span, const char *reason, const char *way_out) {
    Diagnostic *diagnostic = (p->only_warns ? diag_warning : diag_error)(
        &p->module->context->diagnostics, span.file ? span : p->func->span, "mosaic",
        "this cannot be exported for a TPU: %s", reason);
    diag_help(diagnostic, "%s", way_out);
    p->has_refused = true;
    return py_atom("None");
}

const char *py_substitute(PyPrinter *p, const char *form, const char *text) {
    const char *hole = strchr(form, '$');
    return py_format(p, "%.*s%s%s", (int)(hole - form), form, text, hole + 1);
}
