// The meaning of every elementwise operation, for the constant folder and the simulator.
#ifndef NUMERIC_ELEMENTWISE_H
#define NUMERIC_ELEMENTWISE_H

#include "numeric/dtype.h"

// The element types that an operation takes.
typedef enum Domain {
    DOMAIN_ANY,
    DOMAIN_NUMBER,
    DOMAIN_INTEGER,
    DOMAIN_BITS, // integers and bool
    DOMAIN_FLOAT,
} Domain;

// X(NAME, spelling, operands, domain). Stored in .tso files: append only.
// Operands share one type, which is the result's, except that comparisons give bool, select's first operand
// is bool, and cast and bitcast name their result. `not` is logical on bool and bitwise on integers.
#define ELEMENTWISE_OPS(X)                                                                                   \
    X(NEG, "neg", 1, DOMAIN_NUMBER)                                                                          \
    X(NOT, "not", 1, DOMAIN_BITS)                                                                            \
    X(ABS, "abs", 1, DOMAIN_NUMBER)                                                                          \
    X(SIGN, "sign", 1, DOMAIN_NUMBER)                                                                        \
    X(SQRT, "sqrt", 1, DOMAIN_FLOAT)                                                                         \
    X(RSQRT, "rsqrt", 1, DOMAIN_FLOAT)                                                                       \
    X(EXP, "exp", 1, DOMAIN_FLOAT)                                                                           \
    X(EXP2, "exp2", 1, DOMAIN_FLOAT)                                                                         \
    X(EXPM1, "expm1", 1, DOMAIN_FLOAT)                                                                       \
    X(LOG, "log", 1, DOMAIN_FLOAT)                                                                           \
    X(LOG2, "log2", 1, DOMAIN_FLOAT)                                                                         \
    X(LOG1P, "log1p", 1, DOMAIN_FLOAT)                                                                       \
    X(TANH, "tanh", 1, DOMAIN_FLOAT)                                                                         \
    X(SIGMOID, "sigmoid", 1, DOMAIN_FLOAT)                                                                   \
    X(ERF, "erf", 1, DOMAIN_FLOAT)                                                                           \
    X(SIN, "sin", 1, DOMAIN_FLOAT)                                                                           \
    X(COS, "cos", 1, DOMAIN_FLOAT)                                                                           \
    X(FLOOR, "floor", 1, DOMAIN_FLOAT)                                                                       \
    X(CEIL, "ceil", 1, DOMAIN_FLOAT)                                                                         \
    X(ROUND, "round", 1, DOMAIN_FLOAT)                                                                       \
    X(ADD, "add", 2, DOMAIN_NUMBER)                                                                          \
    X(SUB, "sub", 2, DOMAIN_NUMBER)                                                                          \
    X(MUL, "mul", 2, DOMAIN_NUMBER)                                                                          \
    X(DIV, "div", 2, DOMAIN_NUMBER)                                                                          \
    X(MOD, "mod", 2, DOMAIN_NUMBER)                                                                          \
    X(CDIV, "cdiv", 2, DOMAIN_INTEGER)                                                                       \
    X(POW, "pow", 2, DOMAIN_FLOAT)                                                                           \
    X(MIN, "min", 2, DOMAIN_ANY)                                                                             \
    X(MAX, "max", 2, DOMAIN_ANY)                                                                             \
    X(AND, "and", 2, DOMAIN_BITS)                                                                            \
    X(OR, "or", 2, DOMAIN_BITS)                                                                              \
    X(XOR, "xor", 2, DOMAIN_BITS)                                                                            \
    X(SHL, "shl", 2, DOMAIN_INTEGER)                                                                         \
    X(SHR, "shr", 2, DOMAIN_INTEGER)                                                                         \
    X(EQ, "eq", 2, DOMAIN_ANY)                                                                               \
    X(NE, "ne", 2, DOMAIN_ANY)                                                                               \
    X(LT, "lt", 2, DOMAIN_ANY)                                                                               \
    X(LE, "le", 2, DOMAIN_ANY)                                                                               \
    X(GT, "gt", 2, DOMAIN_ANY)                                                                               \
    X(GE, "ge", 2, DOMAIN_ANY)                                                                               \
    X(SELECT, "select", 3, DOMAIN_ANY)                                                                       \
    X(CAST, "cast", 1, DOMAIN_ANY)                                                                           \
    X(BITCAST, "bitcast", 1, DOMAIN_NUMBER)

typedef enum Elementwise {
#define X(NAME, spelling, operands, domain) ELEMENTWISE_##NAME,
    ELEMENTWISE_OPS(X)
#undef X
} Elementwise;

enum { ELEMENTWISE_COUNT = ELEMENTWISE_BITCAST + 1 };

typedef struct ElementwiseInfo {
    const char *spelling;
    int operands;
    Domain domain;
} ElementwiseInfo;

const ElementwiseInfo *elementwise_info(Elementwise op);
bool elementwise_accepts(Elementwise op, Dtype dtype);

static inline bool elementwise_is_comparison(Elementwise op) {
    return op >= ELEMENTWISE_EQ && op <= ELEMENTWISE_GE;
}

// Applies `op` to `count` elements of dense host arrays. `from` is the type of the last operand.
void elementwise_apply(Elementwise op, Dtype from, Dtype to, size_t count, const void *const operands[],
                       void *result);
// The same for one element.
Scalar elementwise_scalar(Elementwise op, Dtype from, Dtype to, const Scalar operands[]);

#endif
