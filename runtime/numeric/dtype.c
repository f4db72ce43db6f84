// Names and sizes of element types, and single elements of host arrays.
#include "numeric/dtype.h"

#include <math.h>
#include <string.h>

const char *dtype_name(Dtype dtype) {
    return dtype_info(dtype)->name;
}

bool dtype_from_name(const char *name, Dtype *dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (strcmp(name, dtype_name((Dtype)i)) == 0) {
            *dtype = (Dtype)i;
            return true;
        }
    return false;
}

// f8e4m3 gives all but one of the codes of its top exponent to numbers, and f4e2m1 all.
SmallFloat dtype_small_float(Dtype dtype) {
    int fraction_bits = dtype_info(dtype)->fraction_bits, sign = 1 << (dtype_bits(dtype) - 1);
    int bias = (sign >> (fraction_bits + 1)) - 1, infinity = (int)dtype_infinity_bits(dtype);
    if (dtype == DTYPE_F4E2M1)
        return (SmallFloat){fraction_bits, bias, sign, sign - 1, sign - 1, 0};
    if (dtype == DTYPE_F8E4M3)
        return (SmallFloat){fraction_bits, bias, sign, sign - 2, sign - 1, sign - 1};
    return (SmallFloat){fraction_bits, bias,     sign,
                        infinity - 1,  infinity, infinity | 1 << (fraction_bits - 1)};
}

static Scalar widen(Dtype dtype, int bits) {
    SmallFloat format = dtype_small_float(dtype);
    int code = bits & (format.sign - 1), one = 1 << format.fraction_bits,
        exponent = code >> format.fraction_bits;
    double magnitude = code == format.overflow && code != format.nan ? INFINITY : NAN;
    if (code <= format.largest)
        magnitude = ldexp(exponent ? code % one + one : code,
                          (exponent ? exponent : 1) - format.bias - format.fraction_bits);
    return (Scalar){.f = bits & format.sign ? -magnitude : magnitude};
}

// Rounds once, straight from double. With no NaN to give, the result is a zero of the other sign, as in
// ml_dtypes.
static int narrow(Dtype dtype, double value) {
    SmallFloat format = dtype_small_float(dtype);
    int sign = signbit(value) ? format.sign : 0, least = 1 - format.bias;
    if (isnan(value))
        return format.nan ? sign | format.nan : sign ^ format.sign;
    if (isinf(value))
        return sign | format.overflow;
    int exponent = value == 0 || ilogb(value) < least ? least : ilogb(value);
    int code = ((exponent - least) << format.fraction_bits) +
               (int)rint(ldexp(fabs(value), format.fraction_bits - exponent));
    return sign | (code <= format.largest ? code : format.overflow);
}

static int load_nibble(const void *array, size_t index) {
    return ((const uint8_t *)array)[index / 2] >> (index % 2 * 4) & 15;
}

static void store_nibble(void *array, size_t index, int64_t nibble) {
    uint8_t *byte = (uint8_t *)array + index / 2;
    int shift = (int)(index % 2 * 4);
    *byte = (uint8_t)((*byte & ~(15 << shift)) | (nibble & 15) << shift);
}

Scalar dtype_load(Dtype dtype, const void *array, size_t index) {
    switch (dtype) {
    case DTYPE_BOOL: return (Scalar){.i = ((const uint8_t *)array)[index] != 0};
    case DTYPE_I8: return (Scalar){.i = ((const int8_t *)array)[index]};
    case DTYPE_I16: return (Scalar){.i = ((const int16_t *)array)[index]};
    case DTYPE_I32: return (Scalar){.i = ((const int32_t *)array)[index]};
    case DTYPE_U8: return (Scalar){.i = ((const uint8_t *)array)[index]};
    case DTYPE_U16: return (Scalar){.i = ((const uint16_t *)array)[index]};
    case DTYPE_U32: return (Scalar){.i = ((const uint32_t *)array)[index]};
    case DTYPE_F16:
    case DTYPE_BF16: return widen(dtype, ((const uint16_t *)array)[index]);
    case DTYPE_F8E4M3:
    case DTYPE_F8E5M2: return widen(dtype, ((const uint8_t *)array)[index]);
    case DTYPE_F4E2M1: return widen(dtype, load_nibble(array, index));
    case DTYPE_I4: return (Scalar){.i = (load_nibble(array, index) ^ 8) - 8};
    case DTYPE_U4: return (Scalar){.i = load_nibble(array, index)};
    case DTYPE_F32: return (Scalar){.f = ((const float *)array)[index]};
    case DTYPE_F64: return (Scalar){.f = ((const double *)array)[index]};
    case DTYPE_I64:
    case DTYPE_U64:
    case DTYPE_SEM:
    case DTYPE_DMA_SEM: break;
    }
    return (Scalar){.i = ((const int64_t *)array)[index]};
}

void dtype_store(Dtype dtype, void *array, size_t index, Scalar value) {
    switch (dtype) {
    case DTYPE_BOOL: ((uint8_t *)array)[index] = value.i != 0; break;
    case DTYPE_I8:
    case DTYPE_U8: ((uint8_t *)array)[index] = (uint8_t)value.i; break;
    case DTYPE_I16:
    case DTYPE_U16: ((uint16_t *)array)[index] = (uint16_t)value.i; break;
    case DTYPE_I32:
    case DTYPE_U32: ((uint32_t *)array)[index] = (uint32_t)value.i; break;
    case DTYPE_F16:
    case DTYPE_BF16: ((uint16_t *)array)[index] = (uint16_t)narrow(dtype, value.f); break;
    case DTYPE_F8E4M3:
    case DTYPE_F8E5M2: ((uint8_t *)array)[index] = (uint8_t)narrow(dtype, value.f); break;
    case DTYPE_F4E2M1: store_nibble(array, index, narrow(dtype, value.f)); break;
    case DTYPE_I4:
    case DTYPE_U4: store_nibble(array, index, value.i); break;
    case DTYPE_F32: ((float *)array)[index] = (float)value.f; break;
    case DTYPE_F64: ((double *)array)[index] = value.f; break;
    case DTYPE_I64:
    case DTYPE_U64:
    case DTYPE_SEM:
    case DTYPE_DMA_SEM: ((int64_t *)array)[index] = value.i; break;
    }
}

uint64_t dtype_encode(Dtype dtype, Scalar value) {
    if (dtype == DTYPE_F32) {
        union {
            float real;
            uint32_t bits;
        } word = {(float)value.f};
        return word.bits;
    }
    if (dtype_is_float(dtype) && dtype != DTYPE_F64)
        return (uint64_t)narrow(dtype, value.f);
    return (uint64_t)value.i & UINT64_MAX >> (64 - dtype_bits(dtype));
}

Scalar dtype_round(Dtype dtype, Scalar value) {
    DtypeElement element = {.wide = {0}};
    dtype_store(dtype, &element, 0, value);
    return dtype_load(dtype, &element, 0);
}
