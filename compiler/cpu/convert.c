// Casts between element types. Each rounds once.
#include "cpu/arithmetic.h"

#include <math.h>

// LLVM 19 crashes on a bitcast from <1 x i16> to <1 x half> for AArch64, and makes one of a scalar's bitcast
// if it sees such a vector behind it. So a lone half is hidden in a whole register.
static Code as_half(Emitter *e, Code bits) {
    LLVMTypeRef half = LLVMHalfTypeInContext(e->llvm);
    int lanes = code_lanes(bits);
    if (lanes > 1 || e->target->is_x86)
        return code_cast(e, LLVMBitCast, bits, half);
    Code whole = code_opaque(e, code_splat(e, lanes ? code_lane(e, bits, 0) : bits, native_lanes(e, 2)));
    return code_splat(e, code_lane(e, code_cast(e, LLVMBitCast, whole, half), 0), lanes);
}

static Code widen_f16(Emitter *e, Code half) {
    if (e->target->converts_halves)
        return code_cast(e, LLVMFPExt, as_half(e, half), e->f32);
    Code bits = code_resize(e, half, e->i32, false),
         shifted = code_shift_left(e, code_and_integer(e, bits, 0x7FFF), 13);
    Code unbiased = code_from_bits(e, shifted);
    Code finite = code_bits(e, code_fmul(e, unbiased, code_real_like(unbiased, 0x1p112)));
    Code special = code_or(e, shifted, code_integer_like(bits, 0x7F800000));
    Code magnitude = code_select(e, code_compare_with(e, LLVMIntSGE, shifted, 0x7C00 << 13), special, finite);
    return code_from_bits(e,
                          code_or(e, magnitude, code_shift_left(e, code_and_integer(e, bits, 0x8000), 16)));
}

// Drops the low `count` bits, rounding to even.
static Code round_off(Emitter *e, Code bits, int count) {
    Code odd = code_and_integer(e, code_shift_right(e, bits, count), 1);
    return code_shift_right(e, code_add(e, code_add_integer(e, bits, (1 << (count - 1)) - 1), odd), count);
}

static Code narrow_to_f16(Emitter *e, Code x) {
    if (e->target->converts_halves)
        return code_cast(e, LLVMBitCast, code_cast(e, LLVMFPTrunc, x, LLVMHalfTypeInContext(e->llvm)),
                         e->i16);
    Code bits = code_bits(e, x), magnitude = code_and_integer(e, bits, 0x7FFFFFFF);
    Code normal = round_off(e, code_add_integer(e, magnitude, -(112 << 23)), 13);
    // An f32 near 0.5 has the spacing of f16's subnormals.
    Code sum = code_fadd(e, code_from_bits(e, magnitude), code_real_like(x, 0.5));
    Code half = code_select(e, code_compare_with(e, LLVMIntSLT, magnitude, 113 << 23),
                            code_add_integer(e, code_bits(e, sum), -0x3F000000),
                            code_minimum(e, normal, code_integer_like(bits, 0x7C00)));
    half = code_select(e, code_fcompare(e, LLVMRealUNO, x, x), code_integer_like(bits, 0x7E00), half);
    return code_resize(e, code_or(e, half, code_and_integer(e, code_shift_right(e, bits, 16), 0x8000)),
                       e->i16, false);
}

static Code narrow_to_bf16(Emitter *e, Code x) {
    Code bits = code_bits(e, x);
    Code half = code_select(e, code_fcompare(e, LLVMRealUNO, x, x), code_integer_like(bits, 0x7FC0),
                            round_off(e, bits, 16));
    return code_resize(e, half, e->i16, false);
}

// An f32 that rounds to 16 bits as `x` itself would: towards zero, with the last bit set if that was inexact.
static Code round_to_odd(Emitter *e, Code x) {
    Code single = code_cast(e, LLVMFPTrunc, x, e->f32), back = code_cast(e, LLVMFPExt, single, e->f64);
    Code went_outward = code_fcompare(e, LLVMRealOGT, code_intrinsic(e, "llvm.fabs", CODE_LIST(back)),
                                      code_intrinsic(e, "llvm.fabs", CODE_LIST(x)));
    Code bits = code_add(e, code_bits(e, single), code_resize(e, went_outward, e->i32, true));
    return code_from_bits(
        e, code_or(e, bits, code_resize(e, code_fcompare(e, LLVMRealONE, back, x), e->i32, false)));
}

// The same for the step to f64: a long integer's last 11 bits become one that says whether any was set.
static Code fit_to_f64(Emitter *e, Code x) {
    Code is_long =
        code_compare_with(e, LLVMIntUGE, code_add_integer(e, x, INT64_C(1) << 52), INT64_C(1) << 53);
    Code marked = code_or(e, x, code_add_integer(e, code_and_integer(e, x, 0x7FF), 0x7FF));
    return code_select(e, is_long, code_and_integer(e, marked, ~0x7FF), x);
}

static Code to_half(Emitter *e, Code code, Dtype from, Dtype to) {
    if (to == DTYPE_BF16 && (from == DTYPE_I64 || from == DTYPE_U64))
        code = fit_to_f64(e, code);
    bool needs_f64 =
        from == DTYPE_F64 || (to == DTYPE_BF16 && dtype_is_integer(from) && dtype_size(from) >= 4);
    Code single = needs_f64 ? round_to_odd(e, emit_convert(e, code, from, DTYPE_F64))
                            : emit_convert(e, code, from, DTYPE_F32);
    return to == DTYPE_F16 ? narrow_to_f16(e, single) : narrow_to_bf16(e, single);
}

// LLVM's saturating conversion is not vectorised on x86.
static Code saturate(Emitter *e, Code x, Dtype from, Dtype to) {
    int bits = 8 * dtype_size(to) - dtype_is_signed(to);
    double past = ldexp(1, bits), lowest = dtype_is_signed(to) ? -past : 0;
    double highest = floor(from == DTYPE_F32 ? nextafterf((float)past, 0) : nextafter(past, 0));
    Code clamped = code_select(e, code_fcompare(e, LLVMRealUNO, x, x), code_real_like(x, 0), x);
    clamped = code_select(e, code_fcompare_with(e, LLVMRealOGT, clamped, lowest), clamped,
                          code_real_like(x, lowest));
    clamped = code_select(e, code_fcompare_with(e, LLVMRealOLT, clamped, highest), clamped,
                          code_real_like(x, highest));
    Code result = code_cast(e, dtype_is_signed(to) ? LLVMFPToSI : LLVMFPToUI, clamped, code_type(e, to));
    if (past - highest == 1)
        return result;
    Code largest = code_integer_like(result, (int64_t)(UINT64_MAX >> (64 - bits)));
    return code_select(e, code_fcompare_with(e, LLVMRealOGE, x, past), largest, result);
}

Code emit_convert(Emitter *e, Code code, Dtype from, Dtype to) {
    if (from == to)
        return code;
    if (from == DTYPE_F16)
        return emit_convert(e, widen_f16(e, code), DTYPE_F32, to);
    if (from == DTYPE_BF16)
        return emit_convert(e, code_from_bits(e, code_shift_left(e, code_resize(e, code, e->i32, false), 16)),
                            DTYPE_F32, to);
    if (dtype_is_half(to))
        return to_half(e, code, from, to);
    if (to == DTYPE_BOOL)
        return dtype_is_float(from) ? code_fcompare_with(e, LLVMRealUNE, code, 0)
                                    : code_compare_with(e, LLVMIntNE, code, 0);
    if (dtype_is_float(from) && dtype_is_float(to))
        return code_cast(e, to == DTYPE_F64 ? LLVMFPExt : LLVMFPTrunc, code, code_type(e, to));
    if (dtype_is_float(from))
        return saturate(e, code, from, to);
    if (dtype_is_float(to))
        return code_cast(e, dtype_is_signed(from) ? LLVMSIToFP : LLVMUIToFP, code, code_type(e, to));
    return code_resize(e, code, code_type(e, to), dtype_is_signed(from));
}
