// Prints names, numbers, types and constant arrays in the text form.
#include "ir/text/print_literal.h"

#include "io/print.h"

#include <inttypes.h>
#include <math.h>

enum { LONGEST_LIST = 4096, WRAP_COLUMN = 96 };

void print_string(Text *out, const char *string) {
    text_add(out, "\"");
    while (*string) {
        uint32_t code = 0;
        int length = source_decode(string, &code);
        if (!length || code < ' ' || code == 0x7F)
            text_format(out, "\\x%02x", (unsigned char)*string);
        else if (code == '"' || code == '\\')
            text_format(out, "\\%c", *string);
        else
            text_append(out, string, (size_t)length);
        string += length ? length : 1;
    }
    text_add(out, "\"");
}

void print_name(Text *out, const char *sigil, const char *name) {
    text_add(out, sigil);
    if (ir_is_identifier(name))
        text_add(out, name);
    else
        print_string(out, name);
}

void print_symbol(Text *out, const char *name) {
    static const char *const RESERVED[] = {
        "if",           "else",       "for",  "while", "do",  "grid", "mesh", "sparse_mesh",
        "subcore_mesh", "mixed_mesh", "true", "false", "inf", "nan",  "None", "carry"};
    bool bare = ir_is_identifier(name);
    for (int i = 0; i < COUNT_OF(RESERVED); i++)
        bare &= strcmp(name, RESERVED[i]) != 0;
    print_name(out, bare ? "" : "$", name);
}

// The same size with its dims spelt as symbols.
static const Size *spelt(Arena *arena, const Size *size) {
    Size *copy = arena_copy(arena, size, sizeof *size);
    if (size->kind == SIZE_DIM) {
        Text name = {.arena = arena};
        print_symbol(&name, size->dim);
        copy->dim = text_string(&name);
    } else if (size->kind != SIZE_CONSTANT) {
        copy->left = spelt(arena, size->left);
        copy->right = spelt(arena, size->right);
    }
    return copy;
}

void print_size(Text *out, const Size *size) {
    size_print(out, spelt(out->arena, size));
}

void print_type(Text *out, const Type *type) {
    text_format(out, "%s%s", type->is_ref ? "&" : "", dtype_name(type->dtype));
    for (int axis = 0; axis < type->rank; axis++) {
        text_add(out, axis ? ", " : "[");
        if (type->sizes[axis])
            print_size(out, type->sizes[axis]);
        else
            text_format(out, "%" PRId64, type->shape[axis]);
    }
    text_add(out, type->rank ? "]" : "");
    if (type->space != SPACE_UNKNOWN)
        text_format(out, " @%s", space_name(type->space));
    if (type->tiling.sublanes || type->tiling.lanes)
        text_format(out, " @tiling(%d, %d)", type->tiling.sublanes, type->tiling.lanes);
}

void print_number(Text *out, Dtype dtype, Scalar value) {
    if (dtype == DTYPE_BOOL)
        text_add(out, value.i ? "true" : "false");
    else if (dtype_is_float(dtype) && isnan(value.f) && value.i != (Scalar){.f = NAN}.i)
        text_format(out, "nan(%" PRId64 ")", value.i); // the bits of the double
    else
        text_add(out, io_scalar_text(dtype, value).text);
}

void print_constant(Text *out, Dtype dtype, Scalar value) {
    bool plain = dtype == DTYPE_I32 || dtype == DTYPE_F32 || dtype == DTYPE_BOOL;
    if (!plain)
        text_format(out, "%s(", dtype_name(dtype));
    print_number(out, dtype, value);
    text_add(out, plain ? "" : ")");
}

static bool has_nan(const Global *global, size_t count) {
    Dtype dtype = global->type->dtype;
    for (size_t i = 0; dtype_is_float(dtype) && i < count; i++)
        if (isnan(dtype_load(dtype, global->data, i).f))
            return true;
    return false;
}

// A long array, or one whose bits numbers would not keep, is its bytes in hexadecimal.
void print_global(Text *out, const Global *global) {
    size_t count = (size_t)type_count(global->type), line = out->length;
    text_add(out, "global ");
    print_symbol(out, global->name);
    text_add(out, ": ");
    print_type(out, global->type);
    if (count > LONGEST_LIST || has_nan(global, count)) {
        const uint8_t *bytes = global->data;
        text_add(out, " = \"");
        for (size_t i = 0; i < (size_t)dtype_bytes(global->type->dtype, (int64_t)count); i++)
            text_append(out, (char[]){"0123456789abcdef"[bytes[i] >> 4], "0123456789abcdef"[bytes[i] & 15]},
                        2);
        text_add(out, "\"\n");
        return;
    }
    text_add(out, " = [");
    for (size_t i = 0; i < count; i++) {
        bool wraps = out->length - line > WRAP_COLUMN;
        text_add(out, i == 0 ? "" : wraps ? ",\n    " : ", ");
        line = wraps ? out->length - 4 : line;
        print_number(out, global->type->dtype, dtype_load(global->type->dtype, global->data, i));
    }
    text_add(out, "]\n");
}
