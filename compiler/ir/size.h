// Run-time extents: integer expressions of dims. They never wrap: a result that is negative, or past
// LIMIT_EXTENT, is a [shape] fault. Division floors, and gives 0 for a divisor of 0.
#ifndef IR_SIZE_H
#define IR_SIZE_H

#include "numeric/elementwise.h"
#include "support/text.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum SizeKind {
    SIZE_CONSTANT,
    SIZE_DIM,
    SIZE_ADD,
    SIZE_SUB,
    SIZE_MUL,
    SIZE_DIV,
    SIZE_MOD,
    SIZE_CDIV,
    SIZE_MINIMUM,
    SIZE_MAXIMUM,
} SizeKind;

typedef struct Size {
    SizeKind kind;
    int64_t value;   // SIZE_CONSTANT
    const char *dim; // SIZE_DIM; interned
    const struct Size *left, *right;
} Size;

const Size *size_constant(Arena *arena, int64_t value);
const Size *size_dim(Arena *arena, const char *name);
// Folds constants that do not overflow, and identities such as x + 0.
const Size *size_binary(Arena *arena, SizeKind kind, const Size *left, const Size *right);
// Whether the two are the same expression.
bool size_equal(const Size *a, const Size *b);
// In the language's own syntax: "cdiv(M, 8) * 2", "minimum(M, N)".
void size_print(Text *out, const Size *size);
const char *size_text(Arena *arena, const Size *size);
// "+", "cdiv".
const char *size_operator(SizeKind kind);
// The op that computes a kind of size with two operands.
Elementwise size_operation(SizeKind kind);
// The reverse. False if no size has this op.
bool size_kind_of(Elementwise operation, SizeKind *kind);
// The value for these dims. False if it overflows, or uses a dim that is negative, which stands for unknown.
bool size_evaluate(const Size *size, int count, const char *const *dims, const int64_t *values,
                   int64_t *result);

#endif
