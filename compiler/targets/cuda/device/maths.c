// The elementwise ops for which a GPU has better instructions than the shared code would use. Each stays
// within the 4 ulp that the language promises.
#include "targets/cuda/device/device.h"

#include <math.h>

// Within 2 ulp.
static LlvmValue power_of_two(Emitter *e, LlvmValue x) {
    if (!llvm_lanes(x))
        return ptx(e, PTX_PURE, e->f32, "ex2.approx.f32 $0, $1;", ARGUMENTS(x));
    LlvmValue result = x;
    for (int lane = 0; lane < llvm_lanes(x); lane++)
        result = llvm_with_lane(e, result, lane, power_of_two(e, llvm_lane(e, x, lane)));
    return result;
}

// 2^(x log2 e), corrected by what rounding the exponent lost. An infinity makes that loss a NaN, which the
// clamp turns into a number; a NaN still comes through the power.
static LlvmValue exponential(Emitter *e, LlvmValue x) {
    const double ln2_high = (float)M_LN2;
    LlvmValue exponent = llvm_fmul(e, x, llvm_real_like(x, M_LOG2E));
    LlvmValue lost = llvm_fma(e, exponent, llvm_real_like(x, -ln2_high), x);
    lost = llvm_fma(e, exponent, llvm_real_like(x, ln2_high - M_LN2), lost);
    LlvmValue factor = llvm_intrinsic(
        e, "llvm.maxnum", ARGUMENTS(llvm_fadd(e, lost, llvm_real_like(x, 1)), llvm_real_like(x, 0.5)));
    return llvm_fmul(e, power_of_two(e, exponent), factor);
}

// One instruction rounds two.
static LlvmValue narrow_to_bf16(Emitter *e, LlvmValue x) {
    int lanes = llvm_lanes(x);
    if (lanes < 2)
        return llvm_splat(
            e, ptx(e, PTX_PURE, e->i16, "cvt.rn.bf16.f32 $0, $1;", ARGUMENTS(lanes ? llvm_lane(e, x, 0) : x)),
            lanes);
    LlvmValue result = LLVMGetPoison(llvm_type_like(e->i16, x));
    for (int lane = 0; lane < lanes; lane += 2) {
        LlvmValue pair = ptx(e, PTX_PURE, e->i32, "cvt.rn.bf16x2.f32 $0, $1, $2;",
                             ARGUMENTS(llvm_lane(e, x, lane + 1), llvm_lane(e, x, lane)));
        for (int i = 0; i < 2; i++)
            result = llvm_with_lane(e, result, lane + i,
                                    llvm_resize(e, llvm_shift_right(e, pair, 16 * i), e->i16, false));
    }
    return result;
}

LlvmValue device_elementwise(Emitter *e, Elementwise operation, Dtype from, Dtype to,
                             const LlvmValue *operands) {
    if (from != DTYPE_F32)
        return NULL;
    if (operation == ELEMENTWISE_CAST && to == DTYPE_BF16)
        return narrow_to_bf16(e, operands[0]);
    if (operation == ELEMENTWISE_EXP)
        return exponential(e, operands[0]);
    return operation == ELEMENTWISE_EXP2 ? power_of_two(e, operands[0]) : NULL;
}
