// Every elementwise operation, as a plain loop for each element type.
#include "numeric/elementwise.h"

#include "numeric/bits.h"

#include <math.h>
#include <string.h>

enum { CHUNK = 256 }; // elements of f16 or bf16 that are widened at a time

const ElementwiseInfo *elementwise_info(Elementwise op) {
    static const ElementwiseInfo TABLE[ELEMENTWISE_COUNT] = {
#define X(NAME, spelling, operands, domain, cost, traits)                                                    \
    {spelling, operands, DOMAIN_##domain, COST_##cost, traits},
        ELEMENTWISE_OPS(X)
#undef X
    };
    return &TABLE[op];
}

bool elementwise_accepts(Elementwise op, Dtype dtype) {
    if (dtype_is_narrow(dtype))
        return elementwise_has(op, OPERATION_MOVES);
    switch (elementwise_info(op)->domain) {
    case DOMAIN_ANY: return !dtype_is_semaphore(dtype);
    case DOMAIN_NUMBER: return dtype_is_integer(dtype) || dtype_is_float(dtype);
    case DOMAIN_INTEGER: return dtype_is_integer(dtype);
    case DOMAIN_BITS: return dtype_is_integer(dtype) || dtype == DTYPE_BOOL;
    case DOMAIN_FLOAT: return dtype_is_float(dtype);
    }
    return false;
}

static int64_t signed_mod(int64_t a, int64_t b) {
    int64_t remainder = b == 0 || b == -1 ? 0 : a % b;
    return remainder && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static int64_t signed_div(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return b ? (int64_t)(0 - (uint64_t)a) : 0;
    return a / b - (a % b && (a < 0) != (b < 0));
}

static uint64_t unsigned_mod(uint64_t a, uint64_t b) {
    return b ? a % b : 0;
}

static uint64_t unsigned_div(uint64_t a, uint64_t b) {
    return b ? a / b : 0;
}

// The low `size` bytes of an integer.
static uint64_t low_bytes(uint64_t bits, size_t size) {
    return bits & UINT64_MAX >> (64 - 8 * size);
}

static int leading_zeros(uint64_t bits, size_t size) {
    return bits ? __builtin_clzll(bits << (64 - 8 * size)) : (int)(8 * size);
}

static double float_mod(double a, double b) {
    double remainder = fmod(a, b);
    if (remainder == 0)
        return copysign(0, b);
    return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static double sigmoid(double x) {
    double small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-signed-char-misuse, cert-str34-c)
// clang-format off

// A case of a switch over operations, on the elements `a` and `b` of the arrays `left` and `right`.
#define MAP1(NAME, T, expression) \
    case ELEMENTWISE_##NAME: \
        for (size_t i = 0; i < count; i++) { T a = left[i]; ((T *)result)[i] = (T)(expression); } \
        return;
#define MAP2(NAME, T, Result, expression) \
    case ELEMENTWISE_##NAME: \
        for (size_t i = 0; i < count; i++) { \
            T a = left[i], b = right[i]; \
            ((Result *)result)[i] = (Result)(expression); \
        } \
        return;
#define COMPARISONS(T) \
    MAP2(EQ, T, uint8_t, a == b) MAP2(NE, T, uint8_t, a != b) MAP2(LT, T, uint8_t, a < b) \
    MAP2(LE, T, uint8_t, a <= b) MAP2(GT, T, uint8_t, a > b) MAP2(GE, T, uint8_t, a >= b)

// U is unsigned and at least as wide as an int, so that its arithmetic wraps.
#define APPLY_INTEGER(name, T, U, kind) \
    static void apply_##name(Elementwise op, size_t count, const T *left, const T *right, void *result) { \
        switch (op) { \
        MAP1(NEG, T, 0 - (U)a) \
        MAP1(NOT, T, ~(U)a) \
        MAP1(ABS, T, a > 0 ? (U)a : 0 - (U)a) \
        MAP1(SIGN, T, a > 0 ? 1 : a ? -1 : 0) \
        MAP1(POPCOUNT, T, __builtin_popcountll(low_bytes((U)a, sizeof(T)))) \
        MAP1(CLZ, T, leading_zeros((U)a, sizeof(T))) \
        MAP2(ADD, T, T, (U)a + (U)b) \
        MAP2(SUB, T, T, (U)a - (U)b) \
        MAP2(MUL, T, T, (U)a * (U)b) \
        MAP2(DIV, T, T, kind##_div(a, b)) \
        MAP2(MOD, T, T, kind##_mod(a, b)) \
        MAP2(CDIV, T, T, kind##_div(a, b) + (kind##_mod(a, b) != 0)) \
        MAP2(MIN, T, T, a < b ? a : b) \
        MAP2(MAX, T, T, a > b ? a : b) \
        MAP2(AND, T, T, a & b) \
        MAP2(OR, T, T, a | b) \
        MAP2(XOR, T, T, a ^ b) \
        MAP2(SHL, T, T, (U)b < 8 * sizeof(T) ? (U)a << b : 0) \
        MAP2(SHR, T, T, (U)b < 8 * sizeof(T) ? (T)(a >> b) : (T)(a >> (8 * sizeof(T) - 1) >> 1)) \
        COMPARISONS(T) \
        default: return; \
        } \
    }

// `f` is the suffix of libm's functions for T.
#define APPLY_FLOAT(name, T, f) \
    static void apply_##name(Elementwise op, size_t count, const T *left, const T *right, void *result) { \
        switch (op) { \
        MAP1(NEG, T, -a) \
        MAP1(ABS, T, fabs##f(a)) \
        MAP1(SIGN, T, a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a) \
        MAP1(SQRT, T, sqrt##f(a)) \
        MAP1(RSQRT, T, 1 / sqrt##f(a)) \
        MAP1(EXP, T, exp##f(a)) \
        MAP1(EXP2, T, exp2##f(a)) \
        MAP1(EXPM1, T, expm1##f(a)) \
        MAP1(LOG, T, log##f(a)) \
        MAP1(LOG2, T, log2##f(a)) \
        MAP1(LOG1P, T, log1p##f(a)) \
        MAP1(TANH, T, tanh##f(a)) \
        MAP1(SIGMOID, T, sigmoid(a)) \
        MAP1(ERF, T, erf##f(a)) \
        MAP1(SIN, T, sin##f(a)) \
        MAP1(COS, T, cos##f(a)) \
        MAP1(FLOOR, T, floor##f(a)) \
        MAP1(CEIL, T, ceil##f(a)) \
        MAP1(ROUND, T, rint##f(a)) \
        MAP2(ADD, T, T, a + b) \
        MAP2(SUB, T, T, a - b) \
        MAP2(MUL, T, T, a * b) \
        MAP2(DIV, T, T, a / b) \
        MAP2(MOD, T, T, float_mod(a, b)) \
        MAP2(ATAN2, T, T, atan2##f(a, b)) \
        MAP2(POW, T, T, pow##f(a, b)) \
        MAP2(MIN, T, T, ((a < b) | (a != a)) ? a : b) \
        MAP2(MAX, T, T, ((a > b) | (a != a)) ? a : b) \
        COMPARISONS(T) \
        default: return; \
        } \
    }

APPLY_INTEGER(i8, int8_t, uint32_t, signed)
APPLY_INTEGER(i16, int16_t, uint32_t, signed)
APPLY_INTEGER(i32, int32_t, uint32_t, signed)
APPLY_INTEGER(i64, int64_t, uint64_t, signed)
APPLY_INTEGER(u8, uint8_t, uint32_t, unsigned)
APPLY_INTEGER(u16, uint16_t, uint32_t, unsigned)
APPLY_INTEGER(u32, uint32_t, uint32_t, unsigned)
APPLY_INTEGER(u64, uint64_t, uint64_t, unsigned)
APPLY_FLOAT(f32, float, f)
APPLY_FLOAT(f64, double, )

// Any byte but 0 is true.
static void apply_bool(Elementwise op, size_t count, const uint8_t *left, const uint8_t *right, void *result) {
    switch (op) {
    MAP1(NOT, bool, !a)
    MAP2(MIN, bool, uint8_t, a & b)
    MAP2(MAX, bool, uint8_t, a | b)
    MAP2(AND, bool, uint8_t, a & b)
    MAP2(OR, bool, uint8_t, a | b)
    MAP2(XOR, bool, uint8_t, a ^ b)
    COMPARISONS(bool)
    default: return;
    }
}

#define CONVERT(DTYPE, T, Result, expression) \
    case DTYPE_##DTYPE: \
        for (size_t i = 0; i < count; i++) { T a = source[i]; ((Result *)result)[i] = (Result)(expression); } \
        return;
#define WRAP(T, Result, lowest, highest) a
#define SATURATE(T, Result, lowest, highest) \
    (a >= (T)(highest) ? (Result)(highest) : a <= (T)(lowest) ? (Result)(lowest) : a == a ? (Result)a : 0)
#define CAST_FROM(name, Stored, T, fit) \
    static void cast_##name(Dtype to, size_t count, const Stored *source, void *result) { \
        switch (to) { \
        CONVERT(BOOL, T, uint8_t, a != 0) \
        CONVERT(I8, T, int8_t, fit(T, int8_t, INT8_MIN, INT8_MAX)) \
        CONVERT(I16, T, int16_t, fit(T, int16_t, INT16_MIN, INT16_MAX)) \
        CONVERT(I32, T, int32_t, fit(T, int32_t, INT32_MIN, INT32_MAX)) \
        CONVERT(I64, T, int64_t, fit(T, int64_t, INT64_MIN, INT64_MAX)) \
        CONVERT(U8, T, uint8_t, fit(T, uint8_t, 0, UINT8_MAX)) \
        CONVERT(U16, T, uint16_t, fit(T, uint16_t, 0, UINT16_MAX)) \
        CONVERT(U32, T, uint32_t, fit(T, uint32_t, 0, UINT32_MAX)) \
        CONVERT(U64, T, uint64_t, fit(T, uint64_t, 0, UINT64_MAX)) \
        CONVERT(F32, T, float, a) \
        CONVERT(F64, T, double, a) \
        default: return; \
        } \
    }

CAST_FROM(bool, uint8_t, bool, WRAP)
CAST_FROM(i8, int8_t, int8_t, WRAP)
CAST_FROM(i16, int16_t, int16_t, WRAP)
CAST_FROM(i32, int32_t, int32_t, WRAP)
CAST_FROM(i64, int64_t, int64_t, WRAP)
CAST_FROM(u8, uint8_t, uint8_t, WRAP)
CAST_FROM(u16, uint16_t, uint16_t, WRAP)
CAST_FROM(u32, uint32_t, uint32_t, WRAP)
CAST_FROM(u64, uint64_t, uint64_t, WRAP)
CAST_FROM(f32, float, float, SATURATE)
CAST_FROM(f64, double, double, SATURATE)

#define SELECT(T) \
    case sizeof(T): \
        for (size_t i = 0; i < count; i++) { \
            T yes = ((const T *)operands[1])[i], no = ((const T *)operands[2])[i]; \
            ((T *)result)[i] = ((const uint8_t *)operands[0])[i] ? yes : no; \
        } \
        return;

static void select_elements(size_t size, size_t count, const void *const *operands, void *result) {
    switch (size) {
    SELECT(uint8_t) SELECT(uint16_t) SELECT(uint32_t) SELECT(uint64_t)
    default: return;
    }
}

// Any operation but select and bitcast, on any types but f16 and bf16.
static void apply_native(Elementwise op, Dtype from, Dtype to, size_t count, const void *left,
                         const void *right, void *result) {
#define DISPATCH(DTYPE, name) \
    case DTYPE_##DTYPE: \
        op == ELEMENTWISE_CAST ? cast_##name(to, count, left, result) \
                               : apply_##name(op, count, left, right, result); \
        return;
    switch (from) {
    DISPATCH(BOOL, bool) DISPATCH(F32, f32) DISPATCH(F64, f64)
    DISPATCH(I8, i8) DISPATCH(I16, i16) DISPATCH(I32, i32) DISPATCH(I64, i64)
    DISPATCH(U8, u8) DISPATCH(U16, u16) DISPATCH(U32, u32) DISPATCH(U64, u64)
    default: return;
    }
}

// clang-format on
// NOLINTEND(bugprone-macro-parentheses, bugprone-signed-char-misuse, cert-str34-c)

typedef union Word {
    float real;
    uint32_t bits;
} Word;

static float widen_f16(uint32_t bits) {
    // Moved into an f32's fields, an f16 lacks only the difference of the exponents' biases.
    Word word = {.bits = (bits & 0x7FFF) << 13};
    word.real *= 0x1p112f;
    word.bits |= ((bits & 0x7C00) == 0x7C00 ? 0x7F800000 : 0) | (bits & 0x8000) << 16;
    return word.real;
}

static uint16_t narrow_f16(float value) {
    uint32_t sign = (Word){value}.bits >> 16 & 0x8000, magnitude = (Word){value}.bits & 0x7FFFFFFF;
    uint32_t normal = (magnitude - (112u << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    // Adding 0.5 rounds to a multiple of 2^-24, the spacing of f16's subnormals.
    uint32_t subnormal = (Word){fabsf(value) + 0.5f}.bits - (Word){0.5f}.bits;
    uint32_t finite = magnitude < 113u << 23 ? subnormal : normal < 0x7C00 ? normal : 0x7C00;
    return (uint16_t)(sign | (magnitude > 0x7F800000 ? 0x7E00 : finite));
}

static uint16_t narrow_bf16(float value) {
    uint32_t bits = (Word){value}.bits;
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static void widen(Dtype from, size_t count, const uint16_t *source, float *result) {
    if (from == DTYPE_F16)
        for (size_t i = 0; i < count; i++)
            result[i] = widen_f16(source[i]);
    else
        for (size_t i = 0; i < count; i++)
            result[i] = (Word){.bits = (uint32_t)source[i] << 16}.real;
}

static void narrow(Dtype to, size_t count, const float *source, uint16_t *result) {
    if (to == DTYPE_F16)
        for (size_t i = 0; i < count; i++)
            result[i] = narrow_f16(source[i]);
    else
        for (size_t i = 0; i < count; i++)
            result[i] = narrow_bf16(source[i]);
}

// f16 and bf16 compute in f32, and round.
static void apply_through_f32(Elementwise op, Dtype from, Dtype to, size_t count, const void *const *operands,
                              void *result) {
    float wide[2][CHUNK], computed[CHUNK];
    int arity = elementwise_info(op)->operands;
    for (size_t done = 0; done < count; done += CHUNK) {
        size_t part = count - done < CHUNK ? count - done : CHUNK;
        const void *inputs[2] = {NULL, NULL};
        for (int i = 0; i < arity && i < 2; i++) {
            inputs[i] = (const char *)operands[i] + done * (size_t)dtype_size(from);
            if (dtype_is_half(from)) {
                widen(from, part, inputs[i], wide[i]);
                inputs[i] = wide[i];
            }
        }
        void *output = (char *)result + done * (size_t)dtype_size(to);
        apply_native(op, dtype_is_half(from) ? DTYPE_F32 : from, dtype_is_half(to) ? DTYPE_F32 : to, part,
                     inputs[0], inputs[arity > 1], dtype_is_half(to) ? computed : output);
        if (dtype_is_half(to))
            narrow(to, part, computed, output);
    }
}

// An f64 that rounds to 16 bits as the element itself would. A long integer's last 11 bits, which an f64 may
// not hold, are replaced by a bit that says whether any was set.
static Scalar before_rounding(Dtype dtype, Scalar element) {
    if (dtype == DTYPE_F64)
        return element;
    uint64_t bits = (uint64_t)element.i;
    if (bits + (UINT64_C(1) << 52) >= UINT64_C(1) << 53)
        bits = (bits | ((bits & 0x7FF) + 0x7FF)) & ~UINT64_C(0x7FF);
    return (Scalar){.f = dtype == DTYPE_U64 ? (double)bits : (double)(int64_t)bits};
}

// A narrow type's elements in its compute type. There are few enough codes to look each one up.
static void widen_narrow(Dtype from, Dtype to, size_t count, const uint8_t *source, void *result) {
    Dtype wide = dtype_info(from)->compute;
    Scalar table[256];
    bool is_known[256] = {false};
    float widened[CHUNK];
    for (size_t done = 0; done < count; done += CHUNK) {
        size_t part = count - done < CHUNK ? count - done : CHUNK;
        for (size_t i = 0; i < part; i++) {
            int64_t code = dtype_load(dtype_is_packed(from) ? DTYPE_U4 : DTYPE_U8, source, done + i).i;
            if (!is_known[code])
                table[code] = dtype_load(from, source, done + i);
            is_known[code] = true;
            dtype_store(wide, widened, i, table[code]);
        }
        elementwise_apply(ELEMENTWISE_CAST, wide, to, part, (const void *[]){widened},
                          (char *)result + dtype_bytes(to, (int64_t)done));
    }
}

// A float saturates in a 4-bit integer, and an integer wraps.
static void cast_to_narrow(Dtype from, Dtype to, size_t count, const void *source, void *result) {
    double lowest = dtype_is_signed(to) ? -8 : 0, highest = lowest + 15;
    for (size_t i = 0; i < count; i++) {
        Scalar value = dtype_load(from, source, i);
        if (dtype_is_float(to) && !dtype_is_float(from))
            value.f = from == DTYPE_U64 ? (double)(uint64_t)value.i : (double)value.i;
        else if (!dtype_is_float(to) && dtype_is_float(from))
            value.i = isnan(value.f) ? 0 : (int64_t)fmin(fmax(value.f, lowest), highest);
        dtype_store(to, result, i, value);
    }
}

static void select_nibbles(size_t count, const void *const *operands, void *result) {
    for (size_t i = 0; i < count; i++)
        bits_copy_elements(DTYPE_U4, result, (int64_t)i, operands[((const uint8_t *)operands[0])[i] ? 1 : 2],
                           (int64_t)i, 1);
}

void elementwise_apply(Elementwise op, Dtype from, Dtype to, size_t count, const void *const operands[],
                       void *result) {
    if (count == 0)
        return;
    if (op == ELEMENTWISE_BITCAST)
        memmove(result, operands[0], (size_t)dtype_bytes(from, (int64_t)count));
    else if (op == ELEMENTWISE_SELECT && dtype_is_packed(from))
        select_nibbles(count, operands, result);
    else if (op == ELEMENTWISE_SELECT)
        select_elements((size_t)dtype_size(from), count, operands, result);
    else if (op == ELEMENTWISE_CAST && dtype_is_narrow(to))
        cast_to_narrow(from, to, count, operands[0], result);
    else if (op == ELEMENTWISE_CAST && dtype_is_narrow(from))
        widen_narrow(from, to, count, operands[0], result);
    else if (from == DTYPE_F64 ? dtype_is_half(to)
                               : to == DTYPE_BF16 && dtype_is_integer(from) && dtype_size(from) >= 4)
        for (size_t i = 0; i < count; i++) // by way of f32 it would round twice
            dtype_store(to, result, i, before_rounding(from, dtype_load(from, operands[0], i)));
    else if (dtype_is_half(from) || dtype_is_half(to))
        apply_through_f32(op, from, to, count, operands, result);
    else
        apply_native(op, from, to, count, operands[0], operands[elementwise_info(op)->operands - 1], result);
}

Scalar elementwise_scalar(Elementwise op, Dtype from, Dtype to, const Scalar operands[]) {
    if (op == ELEMENTWISE_SELECT)
        return operands[operands[0].i ? 1 : 2];
    DtypeElement elements[3] = {{.wide = {0}}};
    for (int i = 0; i < elementwise_info(op)->operands; i++)
        dtype_store(from, &elements[i], 0, operands[i]);
    elementwise_apply(op, from, to, 1, (const void *[]){&elements[0], &elements[1], NULL}, &elements[2]);
    return dtype_load(to, &elements[2], 0);
}
