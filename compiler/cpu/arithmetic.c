// Integer and float arithmetic with the language's meaning: nothing traps, and nothing is undefined.
#include "cpu/arithmetic.h"

static bool is_power_of_two(Code code, int64_t *value) {
    return code_is_integer(code, value) && *value > 0 && (*value & (*value - 1)) == 0;
}

// No processor divides vectors of integers, but f64 holds every quotient of 32-bit ones exactly enough.
static Code divide_truncating(Emitter *e, Code a, Code b, bool is_signed) {
    LLVMTypeRef element = code_element_type(a);
    unsigned bits = LLVMGetIntTypeWidth(element);
    if (!code_lanes(a) || LLVMIsConstant(b) || bits > 32)
        return is_signed ? LLVMBuildSDiv(e->builder, a, b, "") : code_udiv(e, a, b);
    LLVMOpcode widen = is_signed ? LLVMSIToFP : LLVMUIToFP;
    LLVMTypeRef real = bits > 16 ? e->f64 : e->f32;
    Code quotient = code_fdiv(e, code_cast(e, widen, a, real), code_cast(e, widen, b, real));
    return code_cast(e, is_signed ? LLVMFPToSI : LLVMFPToUI, quotient, element);
}

static Code floor_divide(Emitter *e, Code a, Code b, bool is_signed) {
    int64_t power = 0;
    if (is_power_of_two(b, &power))
        return LLVMBuildBinOp(e->builder, is_signed ? LLVMAShr : LLVMLShr, a,
                              code_integer_like(a, __builtin_ctzll((uint64_t)power)), "");
    Code zero = code_integer_like(a, 0), one = code_integer_like(a, 1),
         by_zero = code_compare(e, LLVMIntEQ, b, zero);
    if (!is_signed)
        return code_select(e, by_zero, zero, divide_truncating(e, a, code_select(e, by_zero, one, b), false));
    Code traps = code_or(e, by_zero, code_compare_with(e, LLVMIntEQ, b, -1));
    Code divisor = code_select(e, traps, one, b), quotient = divide_truncating(e, a, divisor, true);
    Code rest = code_sub(e, a, code_mul(e, quotient, divisor));
    Code too_high = code_and(e, code_compare(e, LLVMIntNE, rest, zero),
                             code_compare(e, LLVMIntSLT, code_xor(e, rest, divisor), zero));
    quotient = code_add(e, quotient, code_resize(e, too_high, code_element_type(a), true));
    return code_select(e, traps, code_mul(e, a, b), quotient);
}

static Code floor_remainder(Emitter *e, Code a, Code b, bool is_signed) {
    int64_t power = 0;
    if (is_power_of_two(b, &power))
        return code_and_integer(e, a, power - 1);
    Code rest = code_sub(e, a, code_mul(e, floor_divide(e, a, b, is_signed), b));
    return code_select(e, code_compare_with(e, LLVMIntEQ, b, 0), b, rest);
}

static Code ceiling_divide(Emitter *e, Code a, Code b, bool is_signed) {
    Code inexact = code_compare_with(e, LLVMIntNE, floor_remainder(e, a, b, is_signed), 0);
    return code_add(e, floor_divide(e, a, b, is_signed),
                    code_resize(e, inexact, code_element_type(a), false));
}

static Code shift(Emitter *e, LLVMOpcode opcode, Code a, Code count) {
    int64_t bits = LLVMGetIntTypeWidth(code_element_type(a));
    Code fits = code_compare_with(e, LLVMIntULT, count, bits);
    if (opcode == LLVMAShr)
        return LLVMBuildAShr(e->builder, a, code_select(e, fits, count, code_integer_like(a, bits - 1)), "");
    return code_select(e, fits, LLVMBuildBinOp(e->builder, opcode, a, count, ""), code_integer_like(a, 0));
}

static Code compare_integers(Emitter *e, Elementwise operation, Code a, Code b, bool is_signed) {
    static const LLVMIntPredicate PREDICATES[][2] = {{LLVMIntEQ, LLVMIntEQ},   {LLVMIntNE, LLVMIntNE},
                                                     {LLVMIntULT, LLVMIntSLT}, {LLVMIntULE, LLVMIntSLE},
                                                     {LLVMIntUGT, LLVMIntSGT}, {LLVMIntUGE, LLVMIntSGE}};
    return code_compare(e, PREDICATES[operation - ELEMENTWISE_EQ][is_signed], a, b);
}

static Code integer_unary(Emitter *e, Elementwise operation, Code a, bool is_signed) {
    Code zero = code_integer_like(a, 0);
    if (operation == ELEMENTWISE_NOT)
        return code_not(e, a);
    if (operation == ELEMENTWISE_NEG)
        return code_sub(e, zero, a);
    if (operation == ELEMENTWISE_ABS)
        return is_signed ? code_maximum(e, a, code_sub(e, zero, a)) : a;
    if (is_signed)
        return code_maximum(e, code_minimum(e, a, code_integer_like(a, 1)), code_integer_like(a, -1));
    return code_resize(e, code_compare(e, LLVMIntNE, a, zero), code_element_type(a), false);
}

static Code integer_binary(Emitter *e, Elementwise operation, Code a, Code b, bool is_signed) {
    static const LLVMOpcode PLAIN[ELEMENTWISE_COUNT] = {
        [ELEMENTWISE_ADD] = LLVMAdd, [ELEMENTWISE_SUB] = LLVMSub, [ELEMENTWISE_MUL] = LLVMMul,
        [ELEMENTWISE_AND] = LLVMAnd, [ELEMENTWISE_OR] = LLVMOr,   [ELEMENTWISE_XOR] = LLVMXor};
    if (PLAIN[operation])
        return LLVMBuildBinOp(e->builder, PLAIN[operation], a, b, "");
    if (elementwise_is_comparison(operation))
        return compare_integers(e, operation, a, b, is_signed);
    if (operation == ELEMENTWISE_MIN || operation == ELEMENTWISE_MAX) {
        Elementwise order = operation == ELEMENTWISE_MIN ? ELEMENTWISE_LT : ELEMENTWISE_GT;
        return code_select(e, compare_integers(e, order, a, b, is_signed), a, b);
    }
    if (operation == ELEMENTWISE_SHL || operation == ELEMENTWISE_SHR)
        return shift(e, operation == ELEMENTWISE_SHL ? LLVMShl : is_signed ? LLVMAShr : LLVMLShr, a, b);
    if (operation == ELEMENTWISE_DIV)
        return floor_divide(e, a, b, is_signed);
    return operation == ELEMENTWISE_MOD ? floor_remainder(e, a, b, is_signed)
                                        : ceiling_divide(e, a, b, is_signed);
}

// x86's instruction gives `b` if either is NaN, and a lane of all ones is a NaN too.
Code emit_float_extremum(Emitter *e, bool is_maximum, Code a, Code b) {
    if (!e->target->is_x86)
        return code_intrinsic(e, is_maximum ? "llvm.maximum" : "llvm.minimum", CODE_LIST(a, b));
    if (LLVMIsConstant(b) && !LLVMIsConstant(a))
        return emit_float_extremum(e, is_maximum, b, a);
    Code bits =
        code_bits(e, code_select(e, code_fcompare(e, is_maximum ? LLVMRealOGT : LLVMRealOLT, a, b), a, b));
    Code is_nan = code_resize(e, code_fcompare(e, LLVMRealUNO, a, a), code_element_type(bits), true);
    return code_from_bits(e, code_or(e, bits, is_nan));
}

static Code float_unary(Emitter *e, Elementwise operation, Code a) {
    static const char *const INTRINSICS[ELEMENTWISE_COUNT] = {[ELEMENTWISE_ABS] = "llvm.fabs",
                                                              [ELEMENTWISE_SQRT] = "llvm.sqrt",
                                                              [ELEMENTWISE_FLOOR] = "llvm.floor",
                                                              [ELEMENTWISE_CEIL] = "llvm.ceil",
                                                              [ELEMENTWISE_ROUND] = "llvm.rint"};
    if (INTRINSICS[operation])
        return code_intrinsic(e, INTRINSICS[operation], CODE_LIST(a));
    if (operation == ELEMENTWISE_NEG)
        return LLVMBuildFNeg(e->builder, a, "");
    if (operation == ELEMENTWISE_RSQRT)
        return code_fdiv(e, code_real_like(a, 1), float_unary(e, ELEMENTWISE_SQRT, a));
    if (operation != ELEMENTWISE_SIGN)
        return emit_maths(e, operation, a);
    Code unit = code_intrinsic(e, "llvm.copysign", CODE_LIST(code_real_like(a, 1), a));
    return code_select(e, code_fcompare_with(e, LLVMRealONE, a, 0), unit, float_unary(e, ELEMENTWISE_ABS, a));
}

static Code float_binary(Emitter *e, Elementwise operation, Code a, Code b) {
    static const LLVMOpcode PLAIN[ELEMENTWISE_COUNT] = {[ELEMENTWISE_ADD] = LLVMFAdd,
                                                        [ELEMENTWISE_SUB] = LLVMFSub,
                                                        [ELEMENTWISE_MUL] = LLVMFMul,
                                                        [ELEMENTWISE_DIV] = LLVMFDiv};
    static const LLVMRealPredicate PREDICATES[] = {LLVMRealOEQ, LLVMRealUNE, LLVMRealOLT,
                                                   LLVMRealOLE, LLVMRealOGT, LLVMRealOGE};
    if (PLAIN[operation])
        return LLVMBuildBinOp(e->builder, PLAIN[operation], a, b, "");
    if (elementwise_is_comparison(operation))
        return code_fcompare(e, PREDICATES[operation - ELEMENTWISE_EQ], a, b);
    if (operation == ELEMENTWISE_MIN || operation == ELEMENTWISE_MAX)
        return emit_float_extremum(e, operation == ELEMENTWISE_MAX, a, b);
    return operation == ELEMENTWISE_MOD ? emit_float_mod(e, a, b) : emit_pow(e, a, b);
}

// An f16 or bf16 operation computes in f32 and rounds once.
static Code half_operation(Emitter *e, Elementwise operation, Dtype dtype, const Code *operands) {
    if (operation == ELEMENTWISE_NEG)
        return code_xor(e, operands[0], code_integer_like(operands[0], 0x8000));
    if (operation == ELEMENTWISE_ABS)
        return code_and_integer(e, operands[0], 0x7FFF);
    Code wide[3] = {0};
    for (int i = 0; i < elementwise_info(operation)->operands; i++)
        wide[i] = emit_convert(e, operands[i], dtype, DTYPE_F32);
    Code result = emit_elementwise(e, operation, DTYPE_F32, DTYPE_F32, wide);
    return elementwise_is_comparison(operation) ? result : emit_convert(e, result, DTYPE_F32, dtype);
}

Code emit_elementwise(Emitter *e, Elementwise operation, Dtype from, Dtype to, const Code *operands) {
    if (operation == ELEMENTWISE_SELECT)
        return code_select(e, operands[0], operands[1], operands[2]);
    if (operation == ELEMENTWISE_CAST)
        return emit_convert(e, operands[0], from, to);
    if (operation == ELEMENTWISE_BITCAST)
        return code_cast(e, LLVMBitCast, operands[0], code_type(e, to));
    if (dtype_is_half(from))
        return half_operation(e, operation, from, operands);
    bool is_unary = elementwise_info(operation)->operands == 1;
    if (dtype_is_float(from))
        return is_unary ? float_unary(e, operation, operands[0])
                        : float_binary(e, operation, operands[0], operands[1]);
    return is_unary ? integer_unary(e, operation, operands[0], dtype_is_signed(from))
                    : integer_binary(e, operation, operands[0], operands[1], dtype_is_signed(from));
}

Code emit_binary(Emitter *e, Elementwise operation, Dtype dtype, Code a, Code b) {
    return emit_elementwise(e, operation, dtype, dtype, (Code[3]){a, b});
}
