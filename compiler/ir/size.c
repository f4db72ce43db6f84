// Builds, compares and prints run-time extents.
#include "ir/size.h"

#include <inttypes.h>

const Size *size_constant(Arena *arena, int64_t value) {
    return arena_copy(arena, &(Size){.kind = SIZE_CONSTANT, .value = value}, sizeof(Size));
}

const Size *size_dim(Arena *arena, const char *name) {
    return arena_copy(arena, &(Size){.kind = SIZE_DIM, .dim = name}, sizeof(Size));
}

static bool fold(SizeKind kind, int64_t a, int64_t b, int64_t *result) {
    if (a == INT64_MIN)
        return false;
    int64_t remainder = b ? a % b : 0, quotient = b ? a / b : 0;
    bool rounded_up = remainder && (remainder < 0) != (b < 0);
    switch (kind) {
    case SIZE_ADD: return !__builtin_add_overflow(a, b, result);
    case SIZE_SUB: return !__builtin_sub_overflow(a, b, result);
    case SIZE_MUL: return !__builtin_mul_overflow(a, b, result);
    case SIZE_DIV: *result = quotient - rounded_up; return true;
    case SIZE_MOD: *result = remainder + (rounded_up ? b : 0); return true;
    case SIZE_CDIV: *result = quotient + (remainder && !rounded_up); return true;
    case SIZE_MINIMUM: *result = a < b ? a : b; return true;
    case SIZE_MAXIMUM: *result = a > b ? a : b; return true;
    case SIZE_CONSTANT:
    case SIZE_DIM: break;
    }
    return false;
}

static bool is_constant(const Size *size, int64_t value) {
    return size->kind == SIZE_CONSTANT && size->value == value;
}

const Size *size_binary(Arena *arena, SizeKind kind, const Size *left, const Size *right) {
    int64_t value = 0;
    if (left->kind == SIZE_CONSTANT && right->kind == SIZE_CONSTANT &&
        fold(kind, left->value, right->value, &value))
        return size_constant(arena, value);
    if ((kind == SIZE_ADD || kind == SIZE_SUB) && is_constant(right, 0))
        return left;
    if ((kind == SIZE_MUL || kind == SIZE_DIV || kind == SIZE_CDIV) && is_constant(right, 1))
        return left;
    if ((kind == SIZE_ADD && is_constant(left, 0)) || (kind == SIZE_MUL && is_constant(left, 1)))
        return right;
    return arena_copy(arena, &(Size){.kind = kind, .left = left, .right = right}, sizeof(Size));
}

bool size_equal(const Size *a, const Size *b) {
    if (a == b || !a || !b)
        return a == b;
    return a->kind == b->kind && a->value == b->value && a->dim == b->dim && size_equal(a->left, b->left) &&
           size_equal(a->right, b->right);
}

// How tightly an infix operator binds; 0 for what needs no parentheses.
static const struct {
    const char *spelling;
    int precedence;
} SYNTAX[] = {
    [SIZE_ADD] = {"+", 1},           [SIZE_SUB] = {"-", 1},           [SIZE_MUL] = {"*", 2},
    [SIZE_DIV] = {"/", 2},           [SIZE_MOD] = {"%", 2},           [SIZE_CDIV] = {"cdiv", 0},
    [SIZE_MINIMUM] = {"minimum", 0}, [SIZE_MAXIMUM] = {"maximum", 0},
};

static void print(Text *out, const Size *size, int weakest) {
    int precedence = SYNTAX[size->kind].precedence;
    if (size->kind == SIZE_CONSTANT) {
        text_format(out, "%" PRId64, size->value);
    } else if (size->kind == SIZE_DIM) {
        text_add(out, size->dim);
    } else if (precedence == 0) {
        text_format(out, "%s(", SYNTAX[size->kind].spelling);
        print(out, size->left, 0);
        text_add(out, ", ");
        print(out, size->right, 0);
        text_add(out, ")");
    } else {
        text_add(out, precedence < weakest ? "(" : "");
        print(out, size->left, precedence);
        text_format(out, " %s ", SYNTAX[size->kind].spelling);
        print(out, size->right, precedence + 1);
        text_add(out, precedence < weakest ? ")" : "");
    }
}

void size_print(Text *out, const Size *size) {
    print(out, size, 0);
}

const char *size_text(Arena *arena, const Size *size) {
    Text text = {.arena = arena};
    size_print(&text, size);
    return text_string(&text);
}

const char *size_operator(SizeKind kind) {
    return SYNTAX[kind].spelling;
}

bool size_evaluate(const Size *size, int count, const char *const *dims, const int64_t *values,
                   int64_t *result) {
    int64_t left = 0, right = 0;
    *result = size->value;
    if (size->kind == SIZE_CONSTANT)
        return true;
    if (size->kind != SIZE_DIM)
        return size_evaluate(size->left, count, dims, values, &left) &&
               size_evaluate(size->right, count, dims, values, &right) &&
               fold(size->kind, left, right, result);
    *result = -1;
    for (int i = 0; i < count; i++)
        if (dims[i] == size->dim)
            *result = values[i];
    return *result >= 0;
}

Elementwise size_operation(SizeKind kind) {
    static const Elementwise OPERATIONS[] = {
        [SIZE_ADD] = ELEMENTWISE_ADD,     [SIZE_SUB] = ELEMENTWISE_SUB,    [SIZE_MUL] = ELEMENTWISE_MUL,
        [SIZE_DIV] = ELEMENTWISE_DIV,     [SIZE_MOD] = ELEMENTWISE_MOD,    [SIZE_CDIV] = ELEMENTWISE_CDIV,
        [SIZE_MINIMUM] = ELEMENTWISE_MIN, [SIZE_MAXIMUM] = ELEMENTWISE_MAX};
    return OPERATIONS[kind];
}

bool size_kind_of(Elementwise operation, SizeKind *kind) {
    for (*kind = SIZE_ADD; *kind <= SIZE_MAXIMUM; ++*kind)
        if (size_operation(*kind) == operation)
            return true;
    return false;
}
