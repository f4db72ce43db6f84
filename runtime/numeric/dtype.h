// Element types, shared by the compiler and the runtime.
#ifndef NUMERIC_DTYPE_H
#define NUMERIC_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DTYPE_MAX_RANK = 12 };

typedef enum DtypeKind {
    DTYPE_KIND_BOOL,
    DTYPE_KIND_SIGNED,
    DTYPE_KIND_UNSIGNED,
    DTYPE_KIND_FLOAT,
    DTYPE_KIND_SEMAPHORE, // only as the elements of a ref
} DtypeKind;

// X(NAME, spelling, kind, bits, compute type, bits of fraction). Stored in .tso files: append only.
// clang-format off
#define DTYPES(X) \
    X(BOOL,    "bool",    BOOL,       8, BOOL,     0) \
    X(I8,      "i8",      SIGNED,     8, I8,       0) \
    X(I16,     "i16",     SIGNED,    16, I16,      0) \
    X(I32,     "i32",     SIGNED,    32, I32,      0) \
    X(I64,     "i64",     SIGNED,    64, I64,      0) \
    X(U8,      "u8",      UNSIGNED,   8, U8,       0) \
    X(U16,     "u16",     UNSIGNED,  16, U16,      0) \
    X(U32,     "u32",     UNSIGNED,  32, U32,      0) \
    X(U64,     "u64",     UNSIGNED,  64, U64,      0) \
    X(F16,     "f16",     FLOAT,     16, F32,     10) \
    X(BF16,    "bf16",    FLOAT,     16, F32,      7) \
    X(F32,     "f32",     FLOAT,     32, F32,     23) \
    X(F64,     "f64",     FLOAT,     64, F64,     52) \
    X(SEM,     "sem",     SEMAPHORE, 64, SEM,      0) \
    X(DMA_SEM, "dma_sem", SEMAPHORE, 64, DMA_SEM,  0) \
    X(F8E4M3,  "f8e4m3",  FLOAT,      8, F32,      3) \
    X(F8E5M2,  "f8e5m2",  FLOAT,      8, F32,      2) \
    X(F4E2M1,  "f4e2m1",  FLOAT,      4, F32,      1) \
    X(I4,      "i4",      SIGNED,     4, I8,       0) \
    X(U4,      "u4",      UNSIGNED,   4, U8,       0)
// clang-format on

typedef enum Dtype {
#define X(NAME, ...) DTYPE_##NAME,
    DTYPES(X)
#undef X
} Dtype;

// For the length of a table that is written as an X macro.
#define COUNT_ROW(...) +1 // NOLINT(bugprone-macro-parentheses)

enum { DTYPE_COUNT = 0 DTYPES(COUNT_ROW) };

typedef struct DtypeInfo {
    const char *name;
    DtypeKind kind;
    int bits;          // in memory
    Dtype compute;     // what it is widened to for arithmetic
    int fraction_bits; // of a float, without the implicit leading 1
} DtypeInfo;

static inline const DtypeInfo *dtype_info(Dtype dtype) {
    static const DtypeInfo TABLE[DTYPE_COUNT] = {
#define X(NAME, spelling, kind, bits, compute, fraction_bits)                                                \
    {spelling, DTYPE_KIND_##kind, bits, DTYPE_##compute, fraction_bits},
        DTYPES(X)
#undef X
    };
    return &TABLE[dtype];
}

// One element, widened: `i` for bool and integers (sign- or zero-extended), `f` for floats.
typedef union Scalar {
    int64_t i;
    double f;
} Scalar;

const char *dtype_name(Dtype dtype);
bool dtype_from_name(const char *name, Dtype *dtype);

static inline int dtype_bits(Dtype dtype) {
    return dtype_info(dtype)->bits;
}

// The bytes that hold one element by itself: 1 for bool, and for a 4-bit type.
static inline int dtype_size(Dtype dtype) {
    return (dtype_bits(dtype) + 7) / 8;
}

// Two to a byte in memory, low nibble first.
static inline bool dtype_is_packed(Dtype dtype) {
    return dtype_bits(dtype) < 8;
}

// Of an array. The count is not negative, and small enough.
static inline int64_t dtype_bytes(Dtype dtype, int64_t count) {
    return dtype_is_packed(dtype) ? count / 2 + count % 2 : count * dtype_size(dtype);
}

// The types that are only stored, moved, cast and multiplied by dot.
static inline bool dtype_is_narrow(Dtype dtype) {
    return dtype_bits(dtype) <= 8 && dtype_info(dtype)->compute != dtype;
}

// The type that is shown or saved in place of one that NumPy lacks. It holds every value exactly.
static inline Dtype dtype_shown_as(Dtype dtype) {
    return dtype == DTYPE_F16 ? dtype : dtype_info(dtype)->compute;
}

static inline bool dtype_is_signed(Dtype dtype) {
    return dtype_info(dtype)->kind == DTYPE_KIND_SIGNED;
}

static inline bool dtype_is_integer(Dtype dtype) {
    return dtype_is_signed(dtype) || dtype_info(dtype)->kind == DTYPE_KIND_UNSIGNED;
}

static inline bool dtype_is_float(Dtype dtype) {
    return dtype_info(dtype)->kind == DTYPE_KIND_FLOAT;
}

// The 32-bit type that holds every value of a smaller one; any other type itself. Sums are kept in it.
static inline Dtype dtype_widened(Dtype dtype) {
    return dtype_bits(dtype) >= 32 ? dtype : dtype_is_float(dtype) ? DTYPE_F32 : DTYPE_I32;
}

static inline bool dtype_is_semaphore(Dtype dtype) {
    return dtype_info(dtype)->kind == DTYPE_KIND_SEMAPHORE;
}

// f16 and bf16, which compute in f32 and round the result.
static inline bool dtype_is_half(Dtype dtype) {
    return dtype_is_float(dtype) && dtype_bits(dtype) == 16;
}

// Whether every value of an integer type is also an i32.
static inline bool dtype_fits_i32(Dtype dtype) {
    return dtype_bits(dtype) - dtype_is_signed(dtype) < 32;
}

// Of an IEEE float type: an exponent of all ones. Every magnitude above it is a NaN.
static inline int64_t dtype_infinity_bits(Dtype dtype) {
    int fraction_bits = dtype_info(dtype)->fraction_bits;
    return ((INT64_C(1) << (dtype_bits(dtype) - 1 - fraction_bits)) - 1) << fraction_bits;
}

// The codes of a float type of at most 16 bits, without its sign.
typedef struct SmallFloat {
    int fraction_bits, bias;
    int sign;     // its bit
    int largest;  // finite number
    int overflow; // what a larger number becomes: infinity, else NaN, else the largest
    int nan;      // 0 if there is none
} SmallFloat;

SmallFloat dtype_small_float(Dtype dtype);
// The bits that store a value, in the low end of the integer.
uint64_t dtype_encode(Dtype dtype, Scalar value);

// Room for one element of any type, to pass as an array.
typedef union DtypeElement {
    Scalar wide;
    uint8_t byte;
    uint16_t half;
    uint32_t word;
    float single;
} DtypeElement;

// Element `index` of a host array. Storing wraps an integer and rounds a float to nearest, ties to even.
Scalar dtype_load(Dtype dtype, const void *array, size_t index);
void dtype_store(Dtype dtype, void *array, size_t index, Scalar value);
// `value` after a store and a load.
Scalar dtype_round(Dtype dtype, Scalar value);

#endif
