// Element types, shared by the compiler and the runtime.
#ifndef NUMERIC_DTYPE_H
#define NUMERIC_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DTYPE_MAX_RANK = 12 };

// Stored in .tso files: append only.
typedef enum Dtype {
    DTYPE_BOOL,
    DTYPE_I8,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_U8,
    DTYPE_U16,
    DTYPE_U32,
    DTYPE_U64,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F32,
    DTYPE_F64,
    DTYPE_SEM, // semaphores: only as the elements of a ref
    DTYPE_DMA_SEM,
} Dtype;

enum { DTYPE_COUNT = DTYPE_DMA_SEM + 1 };

// One element, widened: `i` for bool and integers (sign- or zero-extended), `f` for floats.
typedef union Scalar {
    int64_t i;
    double f;
} Scalar;

const char *dtype_name(Dtype dtype);
bool dtype_from_name(const char *name, Dtype *dtype);
// Bytes in a host array: 1 for bool.
int dtype_size(Dtype dtype);

static inline bool dtype_is_signed(Dtype dtype) {
    return dtype >= DTYPE_I8 && dtype <= DTYPE_I64;
}

static inline bool dtype_is_integer(Dtype dtype) {
    return dtype >= DTYPE_I8 && dtype <= DTYPE_U64;
}

static inline bool dtype_is_float(Dtype dtype) {
    return dtype >= DTYPE_F16 && dtype <= DTYPE_F64;
}

// Of a float type. Every magnitude above it is a NaN.
static inline int64_t dtype_infinity_bits(Dtype dtype) {
    switch (dtype) {
    case DTYPE_F16: return 0x7C00;
    case DTYPE_BF16: return 0x7F80;
    case DTYPE_F32: return 0x7F800000;
    default: return INT64_C(0x7FF) << 52;
    }
}

static inline bool dtype_is_semaphore(Dtype dtype) {
    return dtype >= DTYPE_SEM;
}

// Element `index` of a host array. Storing wraps an integer and rounds a float to nearest, ties to even.
Scalar dtype_load(Dtype dtype, const void *array, size_t index);
void dtype_store(Dtype dtype, void *array, size_t index, Scalar value);
// `value` after a store and a load.
Scalar dtype_round(Dtype dtype, Scalar value);

#endif
