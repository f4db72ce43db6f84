// The elementwise ops for which a GPU has better instructions than the shared code would use. Each stays
// within the 4 ulp that the language promises.
#include "targets/cuda/device/device.h"

#include <math.h>

static LlvmValue in_each_lane(Emitter *e, const char *instruction, LlvmValue x) {
    if (!llvm_lanes(x))
        return ptx(e, PTX_PURE, e->f32, arena_format(e->arena, "%s.f32 $0, $1;", instruction), ARGUMENTS(x));
    LlvmValue result = x;
    for (int lane = 0; lane < llvm_lanes(x); lane++)
        result = llvm_with_lane(e, result, lane, in_each_lane(e, instruction, llvm_lane(e, x, lane)));
    return result;
}

// Within 2 ulp.
static LlvmValue power_of_two(Emitter *e, LlvmValue x) {
    return in_each_lane(e, "ex2.approx", x);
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

// 1 - 2 / (e^2x + 1), or a minimax polynomial where that would cancel. It has no division, and so no branch.
static LlvmValue hyperbolic_tangent(Emitter *e, LlvmValue x) {
    static const double SMALL = 0.6,
                        TERMS[] = {-0.33333298, 0.133319241, -0.0537838297, 0.0207959696, -0.00589515557};
    LlvmValue size = llvm_intrinsic(e, "llvm.fabs", ARGUMENTS(x)), one = llvm_real_like(x, 1);
    LlvmValue grown = in_each_lane(e, "ex2.approx.ftz", llvm_fmul(e, size, llvm_real_like(x, 2 * M_LOG2E)));
    LlvmValue far =
        llvm_fma(e, in_each_lane(e, "rcp.approx.ftz", llvm_fadd(e, grown, one)), llvm_real_like(x, -2), one);
    LlvmValue square = llvm_fmul(e, x, x), sum = llvm_real_like(x, TERMS[COUNT_OF(TERMS) - 1]);
    for (int i = COUNT_OF(TERMS) - 2; i >= 0; i--)
        sum = llvm_fma(e, sum, square, llvm_real_like(x, TERMS[i]));
    LlvmValue near = llvm_fma(e, llvm_fmul(e, sum, square), size, size);
    return llvm_intrinsic(
        e, "llvm.copysign",
        ARGUMENTS(llvm_select(e, llvm_fcompare_with(e, LLVMRealOGE, size, SMALL), far, near), x));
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
    if (operation == ELEMENTWISE_TANH)
        return hyperbolic_tangent(e, operands[0]);
    return operation == ELEMENTWISE_EXP2 ? power_of_two(e, operands[0]) : NULL;
}
