// The maths builtins as inline vector code: an exact range reduction, a polynomial, a rescaling.
// The f32 tables are minimax fits (tools/fit-maths.py); everything else is a Taylor series. None of it
// depends on a fused multiply-add for its accuracy.
// libm is called for the f64 erf, pow and mod, and for lanes too large to reduce here.
#include "codegen/arithmetic.h"
#include "codegen/frame.h"

#include <math.h>

enum { MAX_TERMS = 16, TABLE_STEPS = 32 };

// expm1(r) / r and (2^r - 1) / r near 0, and (expm1(r) - r) / r^2.
static const double EXP_F32[] = {0.999999702, 0.499991447, 0.166676402, 0.0418983884, 0.00829022937};
static const double EXP2_F32[] = {0.693147004, 0.240222424, 0.0555073358, 0.00967151299, 0.00132647273};
static const double EXPM1_F32[] = {0.49999997, 0.166665435, 0.0416672006, 0.00836658012, 0.00138825097};
// expm1(r) / r within half a step of the table of exponential_by_table.
static const double EXP_NEAR[] = {1.00001466, 0.50000006};
// erf(x) / x - 1 in x^2 on [0, 1], and log2(erfc(x + 1)) on [0, 3].
static const double ERF_NEAR[] = {0.128379166,   -0.37612626,     0.112835854,   -0.0268538129,
                                  0.00518832775, -0.000801019371, 7.85386146e-05};
static const double ERF_FAR[] = {-2.66841674, -3.80722451,    -1.21636164,  -0.059876889,
                                 0.014276132, -0.00263924198, 0.00026888834};

typedef struct Format {
    bool is_single;
    int digits, bias;         // stored bits of the fraction; of the exponent
    double ln2_high, ln2_low; // the first times any exponent is exact
} Format;

static Format format_of(const Emitter *e, LlvmValue x) {
    if (llvm_element_type(x) == e->f32)
        return (Format){true, 23, 127, 0x1.63p-1, M_LN2 - 0x1.63p-1};
    return (Format){false, 52, 1023, 0x1.62e42feep-1, 0x1.a39ef35793c76p-33};
}

static LlvmValue times(Emitter *e, LlvmValue x, double factor) {
    return llvm_fmul(e, x, llvm_real_like(x, factor));
}

static LlvmValue plus(Emitter *e, LlvmValue x, double term) {
    return llvm_fadd(e, x, llvm_real_like(x, term));
}

// x * factor + y.
static LlvmValue scale_onto(Emitter *e, LlvmValue x, double factor, LlvmValue y) {
    return llvm_fma(e, x, llvm_real_like(x, factor), y);
}

static LlvmValue magnitude_of(Emitter *e, LlvmValue x) {
    return llvm_intrinsic(e, "llvm.fabs", ARGUMENTS(x));
}

static LlvmValue with_sign_of(Emitter *e, LlvmValue x, LlvmValue sign) {
    return llvm_intrinsic(e, "llvm.copysign", ARGUMENTS(x, sign));
}

// Both keep a NaN.
static LlvmValue at_most(Emitter *e, LlvmValue x, double limit) {
    return emit_float_extremum(e, false, llvm_real_like(x, limit), x);
}

static LlvmValue at_least(Emitter *e, LlvmValue x, double limit) {
    return emit_float_extremum(e, true, llvm_real_like(x, limit), x);
}

// Short of registers, LLVM would finish one register's chain of steps before it starts the next's, and the
// processor would wait on each step. So a vector of several registers is made to go in lockstep.
static LlvmValue polynomial(Emitter *e, LlvmValue x, const double *terms, int count) {
    bool in_lockstep =
        e->processor->registers <= 16 && llvm_lanes(x) > native_lanes(e, format_of(e, x).is_single ? 4 : 8);
    LlvmValue sum = llvm_real_like(x, terms[count - 1]);
    for (int i = count - 2; i >= 0; i--) {
        sum = llvm_fma(e, sum, x, llvm_real_like(x, terms[i]));
        sum = in_lockstep ? llvm_opaque(e, sum) : sum;
    }
    return sum;
}

// The sum of scale^i x^i / (first + stride * i)!, times `factor`.
static LlvmValue factorial_series(Emitter *e, LlvmValue x, int first, int stride, double scale, double factor,
                                  int count) {
    double terms[MAX_TERMS];
    for (int i = 0; i < count; i++)
        terms[i] = factor * pow(scale, i) / round(tgamma(first + stride * i + 1));
    return polynomial(e, x, terms, count);
}

// x * factor rounded to an integer n, and bits that end in n + excess.
typedef struct Rounded {
    LlvmValue real, bits;
} Rounded;

static Rounded round_scaled(Emitter *e, LlvmValue x, double factor, int excess) {
    double magic = ldexp(1.5, format_of(e, x).digits) + excess;
    LlvmValue sum = scale_onto(e, x, factor, llvm_real_like(x, magic));
    return (Rounded){plus(e, sum, -magic), llvm_bits(e, sum)};
}

static LlvmValue power_of_two(Emitter *e, LlvmValue biased_exponent) {
    return llvm_from_bits(
        e, llvm_shift_left(e, biased_exponent, llvm_element_type(biased_exponent) == e->i32 ? 23 : 52));
}

static LlvmValue minus_multiple_of_ln2(Emitter *e, LlvmValue x, LlvmValue n) {
    Format format = format_of(e, x);
    return scale_onto(e, n, -format.ln2_low, scale_onto(e, n, -format.ln2_high, x));
}

// 2^(j / TABLE_STEPS), for the j in each lane's low bits.
static LlvmValue look_up_power(Emitter *e, LlvmValue bits) {
    enum { HALF = TABLE_STEPS / 2 };
    LlvmValue powers[TABLE_STEPS];
    for (int j = 0; j < TABLE_STEPS; j++)
        powers[j] = LLVMConstReal(e->f32, exp2((double)j / TABLE_STEPS));
    return llvm_intrinsic(
        e, "llvm.x86.avx512.vpermi2var.ps.512",
        ARGUMENTS(LLVMConstVector(powers, HALF), bits, LLVMConstVector(powers + HALF, HALF)));
}

// (1 + growth) * 2^n, where `steps` ends in the bits of n's fraction. The instructions take one register.
static LlvmValue scale_by_power(Emitter *e, LlvmValue growth, LlvmValue n, LlvmValue steps) {
    enum { CURRENT_ROUNDING = 4 };
    int lanes = llvm_lanes(n), native = native_lanes(e, sizeof(float));
    LlvmValue parts[MAX_LANES];
    int count = (int)divide_up(lanes, native);
    for (int i = 0; i < count; i++) {
        LlvmValue power = look_up_power(e, llvm_slice(e, steps, i * native, 1, native));
        LlvmValue mantissa = llvm_fma(e, power, llvm_slice(e, growth, i * native, 1, native), power);
        parts[i] = llvm_intrinsic(e, "llvm.x86.avx512.mask.scalef.ps.512",
                                  ARGUMENTS(mantissa, llvm_slice(e, n, i * native, 1, native), mantissa,
                                            LLVMConstAllOnes(e->i16),
                                            LLVMConstInt(e->i32, CURRENT_ROUNDING, false)));
    }
    return llvm_slice(e, llvm_concat_all(e, parts, count), 0, 1, lanes);
}

// Tang's method: n is a multiple of 1 / TABLE_STEPS, which leaves so small an r that a quadratic is enough.
// Nothing is clamped. Where x is huge or not finite, r is noise, but clearing the top bit of its exponent
// keeps it under 2. The quadratic is then finite and positive, and n alone makes the result 0, infinite or
// NaN.
static LlvmValue exponential_by_table(Emitter *e, LlvmValue x, bool base_two) {
    if (!llvm_lanes(x))
        return llvm_lane(e, exponential_by_table(e, llvm_splat(e, x, 1), base_two), 0);
    double magic = 0x1.8p23 / TABLE_STEPS, unit = base_two ? M_LN2 : 1;
    LlvmValue steps = base_two ? plus(e, x, magic) : scale_onto(e, x, M_LOG2E, llvm_real_like(x, magic));
    LlvmValue n = plus(e, steps, -magic);
    LlvmValue r = base_two ? llvm_fsub(e, x, n) : minus_multiple_of_ln2(e, x, n);
    r = llvm_from_bits(e, llvm_and_integer(e, llvm_bits(e, r), ~(1 << 30)));
    LlvmValue slope = scale_onto(e, r, EXP_NEAR[1] * unit * unit, llvm_real_like(x, EXP_NEAR[0] * unit));
    return scale_by_power(e, llvm_fmul(e, slope, r), n, llvm_bits(e, steps));
}

// 2^n goes on in two halves, so that results overflow and become subnormal by themselves.
static LlvmValue exponential(Emitter *e, LlvmValue x, bool base_two) {
    Format format = format_of(e, x);
    if (format.is_single && e->processor->scales_by_powers)
        return exponential_by_table(e, x, base_two);
    double unit = base_two ? 1 : M_LN2, reach = 2 * format.bias * unit;
    x = at_most(e, at_least(e, x, -reach), reach);
    Rounded n = round_scaled(e, x, 1 / unit, 2 * format.bias);
    LlvmValue r = base_two ? llvm_fsub(e, x, n.real) : minus_multiple_of_ln2(e, x, n.real);
    LlvmValue slope = format.is_single ? polynomial(e, r, base_two ? EXP2_F32 : EXP_F32, COUNT_OF(EXP_F32))
                                       : factorial_series(e, r, 1, 1, M_LN2 / unit, M_LN2 / unit, 13);
    LlvmValue half = llvm_shift_right(e, n.bits, 1), mantissa = llvm_fma(e, slope, r, llvm_real_like(x, 1));
    return llvm_fmul(e, llvm_fmul(e, mantissa, power_of_two(e, half)),
                     power_of_two(e, llvm_sub(e, n.bits, half)));
}

// Works at half scale, where the largest power of two that it needs is finite.
static LlvmValue exponential_minus_one(Emitter *e, LlvmValue x) {
    Format format = format_of(e, x);
    LlvmValue clamped = at_most(e, at_least(e, x, -40), format.is_single ? 89 : 710);
    Rounded n = round_scaled(e, clamped, M_LOG2E, format.bias - 1);
    LlvmValue r = minus_multiple_of_ln2(e, clamped, n.real), scale = power_of_two(e, n.bits);
    LlvmValue curve = format.is_single ? polynomial(e, r, EXPM1_F32, COUNT_OF(EXPM1_F32))
                                       : factorial_series(e, r, 2, 1, 1, 1, 12);
    LlvmValue half = llvm_fma(e, llvm_fma(e, curve, llvm_fmul(e, r, r), r), scale, plus(e, scale, -0.5));
    return llvm_select(e, llvm_fcompare_with(e, LLVMRealOLT, magnitude_of(e, x), 0x1p-60), x,
                       times(e, half, 2));
}

// expm1(2x) / (expm1(2x) + 2). The quotient damps errors in the reduction, so that takes one step.
static LlvmValue hyperbolic_tangent(Emitter *e, LlvmValue x) {
    Format format = format_of(e, x);
    x = at_most(e, at_least(e, x, -20), 20);
    Rounded n = round_scaled(e, x, 2 * M_LOG2E, format.bias);
    LlvmValue r = scale_onto(e, n.real, -M_LN2 / 2, x), scale = power_of_two(e, n.bits);
    double terms[1 + COUNT_OF(EXPM1_F32)] = {2};
    for (int i = 0; i < COUNT_OF(EXPM1_F32); i++)
        terms[i + 1] = ldexp(EXPM1_F32[i], i + 2);
    LlvmValue slope =
        format.is_single ? polynomial(e, r, terms, COUNT_OF(terms)) : factorial_series(e, r, 1, 1, 2, 2, 13);
    // Subtracting 1 - scale, rather than adding its opposite, keeps the sign of a zero.
    LlvmValue shortfall = LLVMBuildFNeg(e->builder, llvm_fsub(e, llvm_real_like(x, 1), scale), "");
    LlvmValue grown = llvm_fma(e, slope, llvm_fmul(e, r, scale), shortfall);
    return llvm_fdiv(e, grown, plus(e, grown, 2));
}

static LlvmValue sigmoid(Emitter *e, LlvmValue x) {
    LlvmValue small = exponential(e, LLVMBuildFNeg(e->builder, magnitude_of(e, x), ""), false);
    LlvmValue top = llvm_select(e, llvm_fcompare_with(e, LLVMRealOLT, x, 0), small, llvm_real_like(x, 1));
    return llvm_fdiv(e, top, plus(e, small, 1));
}

// log(1 + f) = 2 atanh(s), where s = f / (2 + f); arranged so that the leading term, f, is exact.
static LlvmValue log_near_one(Emitter *e, LlvmValue f) {
    double terms[MAX_TERMS];
    int count = format_of(e, f).is_single ? 4 : 10;
    for (int i = 0; i < count; i++)
        terms[i] = -2.0 / (2 * i + 3);
    LlvmValue s = llvm_fdiv(e, f, plus(e, f, 2)), z = llvm_fmul(e, s, s);
    LlvmValue deficit = llvm_fma(e, polynomial(e, z, terms, count), z, f);
    return llvm_fma(e, LLVMBuildFNeg(e->builder, s, ""), deficit, f);
}

// x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
static LlvmValue logarithm(Emitter *e, LlvmValue x, bool base_two) {
    Format format = format_of(e, x);
    LlvmValue subnormal = llvm_fcompare_with(e, LLVMRealOLT, x, ldexp(1, 1 - format.bias));
    LlvmValue bits = llvm_bits(e, llvm_select(e, subnormal, times(e, x, 0x1p60), x));
    LlvmValue lowest = llvm_bits(e, llvm_real_like(x, M_SQRT1_2));
    LlvmValue exponent =
        LLVMBuildAShr(e->builder, llvm_sub(e, bits, lowest), llvm_integer_like(bits, format.digits), "");
    LlvmValue f =
        plus(e, llvm_from_bits(e, llvm_sub(e, bits, llvm_shift_left(e, exponent, format.digits))), -1);
    LlvmValue n = llvm_cast(e, LLVMSIToFP, llvm_resize(e, exponent, e->i32, true), llvm_element_type(x));
    n = llvm_fsub(e, n, llvm_select(e, subnormal, llvm_real_like(x, 60), llvm_real_like(x, 0)));
    LlvmValue result =
        base_two ? scale_onto(e, log_near_one(e, f), M_LOG2E, n)
                 : scale_onto(e, n, format.ln2_high, scale_onto(e, n, format.ln2_low, log_near_one(e, f)));
    result = llvm_select(e, llvm_fcompare_with(e, LLVMRealOLT, x, INFINITY), result, x);
    result = llvm_select(e, llvm_fcompare_with(e, LLVMRealOEQ, x, 0), llvm_real_like(x, -INFINITY), result);
    return llvm_select(e, llvm_fcompare_with(e, LLVMRealOLT, x, 0), llvm_real_like(x, NAN), result);
}

// Adds back what rounding 1 + x lost.
static LlvmValue logarithm_of_one_plus(Emitter *e, LlvmValue x) {
    LlvmValue sum = plus(e, x, 1), lost = llvm_fdiv(e, llvm_fsub(e, x, plus(e, sum, -1)), sum);
    lost = llvm_select(e, llvm_fcompare(e, LLVMRealORD, lost, lost), lost, llvm_real_like(x, 0));
    return llvm_select(e, llvm_fcompare_with(e, LLVMRealOEQ, x, 0), x,
                       llvm_fadd(e, logarithm(e, sum, false), lost));
}

static LlvmValue call_on_scalars(Emitter *e, const char *name, int count, LlvmValue *arguments) {
    LLVMTypeRef type = LLVMTypeOf(arguments[0]);
    if (e->processor->lacks_libm)
        return call_soft_libm(e, name, count, arguments);
    return llvm_call_named(e, type == e->f32 ? arena_format(e->arena, "%sf", name) : name, type, count,
                           arguments);
}

// Calls libm for each lane, in a loop, so that the code stays small.
static LlvmValue call_libm(Emitter *e, const char *name, int count, LlvmValue *arguments) {
    if (!llvm_lanes(arguments[0]))
        return call_on_scalars(e, name, count, arguments);
    EMITTER_REMARK(e, "scalar", "libm's %s may be called for each element", name);
    LlvmValue result = frame_variable_of(e, arguments[0]), lane[2];
    Loop loop = loop_begin(e, llvm_i64(e, 0), llvm_i64(e, llvm_lanes(arguments[0])), 1);
    for (int i = 0; i < count; i++)
        lane[i] = LLVMBuildExtractElement(e->builder, arguments[i], loop.index, "");
    LlvmValue value = call_on_scalars(e, name, count, lane);
    llvm_store(e, LLVMBuildInsertElement(e->builder, frame_read(e, result), value, loop.index, ""), result);
    loop_end(e, &loop);
    return frame_read(e, result);
}

// `fast`, except in the rare lanes that are `hard`.
static LlvmValue or_from_libm(Emitter *e, LlvmValue fast, LlvmValue hard, const char *name, int count,
                              LlvmValue *arguments) {
    LlvmValue result = frame_variable_of(e, fast);
    LLVMBasicBlockRef after = flow_if_unlikely(e, llvm_any(e, hard));
    llvm_store(e, llvm_select(e, hard, call_libm(e, name, count, arguments), fast), result);
    flow_end_if(e, after);
    return frame_read(e, result);
}

// x less n quarter turns, for n under 2^20. Each part of pi / 2 but the last has 33 bits, so its product is
// exact.
static LlvmValue minus_quarter_turns(Emitter *e, LlvmValue x, LlvmValue n, bool is_single) {
    x = scale_onto(e, n, -0x1.921fb544p0, x);
    if (is_single)
        return llvm_cast(e, LLVMFPTrunc, scale_onto(e, n, -0x1.0b4611a626331p-34, x), e->f32);
    x = scale_onto(e, n, -0x1.3198a2ep-69, scale_onto(e, n, -0x1.0b4611a6p-34, x));
    return scale_onto(e, n, -0x1.b839a252049c1p-104, x);
}

// The reduction is in f64 for both types.
static LlvmValue sine(Emitter *e, LlvmValue x, bool is_cosine) {
    bool is_single = format_of(e, x).is_single;
    LlvmValue wide = is_single ? llvm_cast(e, LLVMFPExt, x, e->f64) : x;
    Rounded n = round_scaled(e, wide, M_2_PI, is_cosine);
    LlvmValue r = minus_quarter_turns(e, wide, n.real, is_single), z = llvm_fmul(e, r, r);
    LlvmValue odd = llvm_fmul(e, r, factorial_series(e, z, 1, 2, -1, 1, is_single ? 5 : 9)),
              even = factorial_series(e, z, 0, 2, -1, 1, is_single ? 6 : 9);
    LlvmValue quarter = llvm_resize(e, n.bits, is_single ? e->i32 : e->i64, false);
    LlvmValue value =
        llvm_select(e, llvm_compare_with(e, LLVMIntEQ, llvm_and_integer(e, quarter, 1), 0), odd, even);
    LlvmValue sign = llvm_shift_left(e, llvm_and_integer(e, quarter, 2), is_single ? 30 : 62);
    value = llvm_from_bits(e, llvm_xor(e, llvm_bits(e, value), sign));
    return or_from_libm(e, value, llvm_fcompare_with(e, LLVMRealOGT, magnitude_of(e, x), 1e6),
                        is_cosine ? "cos" : "sin", ARGUMENTS(x));
}

static LlvmValue error_function(Emitter *e, LlvmValue x) {
    LlvmValue a = at_most(e, magnitude_of(e, x), 4);
    LlvmValue near = llvm_fma(e, polynomial(e, llvm_fmul(e, a, a), ERF_NEAR, COUNT_OF(ERF_NEAR)), a, a);
    LlvmValue tail = exponential(e, polynomial(e, plus(e, a, -1), ERF_FAR, COUNT_OF(ERF_FAR)), true);
    LlvmValue far = llvm_fsub(e, llvm_real_like(x, 1), tail);
    return with_sign_of(e, llvm_select(e, llvm_fcompare_with(e, LLVMRealOLT, a, 1), near, far), x);
}

LlvmValue emit_maths(Emitter *e, Elementwise operation, LlvmValue x) {
    if (operation == ELEMENTWISE_EXP || operation == ELEMENTWISE_EXP2)
        return exponential(e, x, operation == ELEMENTWISE_EXP2);
    if (operation == ELEMENTWISE_LOG || operation == ELEMENTWISE_LOG2)
        return logarithm(e, x, operation == ELEMENTWISE_LOG2);
    if (operation == ELEMENTWISE_EXPM1)
        return exponential_minus_one(e, x);
    if (operation == ELEMENTWISE_LOG1P)
        return logarithm_of_one_plus(e, x);
    if (operation == ELEMENTWISE_TANH)
        return hyperbolic_tangent(e, x);
    if (operation == ELEMENTWISE_SIGMOID)
        return sigmoid(e, x);
    if (operation == ELEMENTWISE_ERF)
        return format_of(e, x).is_single ? error_function(e, x) : call_libm(e, "erf", ARGUMENTS(x));
    return sine(e, x, operation == ELEMENTWISE_COS);
}

// For a ratio from 0 to 1. Above 1/2 it uses atan(r) = pi/4 + atan((r - 1) / (r + 1)), where r - 1 is exact.
static LlvmValue arc_tangent(Emitter *e, LlvmValue ratio) {
    enum { SINGLE_TERMS = 11, DOUBLE_TERMS = 25 }; // of the Taylor series, for an argument up to 1/2
    int count = format_of(e, ratio).is_single ? SINGLE_TERMS : DOUBLE_TERMS;
    double terms[DOUBLE_TERMS];
    for (int i = 0; i < count; i++)
        terms[i] = (i % 2 ? 1.0 : -1.0) / (2 * i + 3);
    LlvmValue is_large = llvm_fcompare_with(e, LLVMRealOGT, ratio, 0.5);
    LlvmValue shifted = llvm_fdiv(e, plus(e, ratio, -1), plus(e, ratio, 1));
    LlvmValue t = llvm_select(e, is_large, shifted, ratio), square = llvm_fmul(e, t, t);
    LlvmValue angle = llvm_fma(e, llvm_fmul(e, t, square), polynomial(e, square, terms, count), t);
    return llvm_select(e, is_large, plus(e, angle, M_PI_4), angle);
}

// Folds the point into the first octant, and reflects the angle back.
LlvmValue emit_atan2(Emitter *e, LlvmValue y, LlvmValue x) {
    LlvmValue height = magnitude_of(e, y), width = magnitude_of(e, x);
    LlvmValue is_steep = llvm_fcompare(e, LLVMRealOGT, height, width);
    LlvmValue shorter = llvm_select(e, is_steep, width, height),
              longer = llvm_select(e, is_steep, height, width);
    LlvmValue tie = llvm_select(e, llvm_fcompare_with(e, LLVMRealOEQ, width, 0), width, llvm_real_like(x, 1));
    LlvmValue angle = arc_tangent(
        e, llvm_select(e, llvm_fcompare(e, LLVMRealOEQ, height, width), tie, llvm_fdiv(e, shorter, longer)));
    angle = llvm_select(e, is_steep, llvm_fsub(e, llvm_real_like(x, M_PI_2), angle), angle);
    LlvmValue is_behind = llvm_compare_with(e, LLVMIntSLT, llvm_bits(e, x), 0);
    return with_sign_of(e, llvm_select(e, is_behind, llvm_fsub(e, llvm_real_like(x, M_PI), angle), angle), y);
}

static LlvmValue is_whole(Emitter *e, LlvmValue x) {
    return llvm_fcompare(e, LLVMRealOEQ, llvm_intrinsic(e, "llvm.floor", ARGUMENTS(x)), x);
}

// Of f32 it is 2^(y log2 a), in f64.
static LlvmValue power_of_magnitude(Emitter *e, LlvmValue a, LlvmValue y) {
    if (!format_of(e, a).is_single)
        return call_libm(e, "pow", ARGUMENTS(a, y));
    LlvmValue exponent = llvm_fmul(e, llvm_cast(e, LLVMFPExt, y, e->f64),
                                   logarithm(e, llvm_cast(e, LLVMFPExt, a, e->f64), true));
    return llvm_cast(e, LLVMFPTrunc, exponential(e, exponent, true), e->f32);
}

// With C's special cases.
static LlvmValue general_power(Emitter *e, LlvmValue x, LlvmValue y) {
    LlvmValue a = magnitude_of(e, x), one = llvm_real_like(x, 1);
    LlvmValue result = power_of_magnitude(e, a, y);
    result = llvm_select(e, llvm_fcompare(e, LLVMRealOEQ, a, one), one, result);
    LlvmValue whole = is_whole(e, y), odd = llvm_and(e, whole, llvm_not(e, is_whole(e, times(e, y, 0.5))));
    LlvmValue negative = llvm_and(e, llvm_fcompare_with(e, LLVMRealOLT, x, 0),
                                  llvm_fcompare_with(e, LLVMRealOGT, x, -INFINITY));
    result = llvm_select(e, odd, with_sign_of(e, result, x), result);
    result = llvm_select(e, llvm_and(e, negative, llvm_not(e, whole)), llvm_real_like(x, NAN), result);
    return llvm_select(e, llvm_fcompare_with(e, LLVMRealOEQ, y, 0), one, result);
}

LlvmValue emit_pow(Emitter *e, LlvmValue x, LlvmValue y) {
    if (y == llvm_real_like(x, 2))
        return llvm_fmul(e, x, x);
    if (y == llvm_real_like(x, 3))
        return llvm_fmul(e, llvm_fmul(e, x, x), x);
    return format_of(e, x).is_single || e->processor->lacks_libm ? general_power(e, x, y)
                                                                 : call_libm(e, "pow", ARGUMENTS(x, y));
}

// C's fmod of f32, which is exact in f64 while the quotient is small.
static LlvmValue truncated_remainder(Emitter *e, LlvmValue a, LlvmValue b) {
    LlvmValue top = llvm_cast(e, LLVMFPExt, a, e->f64), bottom = llvm_cast(e, LLVMFPExt, b, e->f64);
    LlvmValue quotient = llvm_intrinsic(e, "llvm.trunc", ARGUMENTS(llvm_fdiv(e, top, bottom)));
    LlvmValue rest = llvm_cast(e, LLVMFPTrunc, llvm_fsub(e, top, llvm_fmul(e, quotient, bottom)), e->f32);
    LlvmValue hard = llvm_or(e, llvm_fcompare_with(e, LLVMRealOGT, magnitude_of(e, quotient), 0x1p24),
                             llvm_fcompare_with(e, LLVMRealOEQ, magnitude_of(e, b), INFINITY));
    return or_from_libm(e, rest, hard, "fmod", ARGUMENTS(a, b));
}

// NumPy's: the result has the divisor's sign.
LlvmValue emit_float_mod(Emitter *e, LlvmValue a, LlvmValue b) {
    LlvmValue rest =
        format_of(e, a).is_single ? truncated_remainder(e, a, b) : call_libm(e, "fmod", ARGUMENTS(a, b));
    LlvmValue opposed =
        llvm_xor(e, llvm_fcompare_with(e, LLVMRealOLT, rest, 0), llvm_fcompare_with(e, LLVMRealOLT, b, 0));
    return llvm_select(e, llvm_fcompare_with(e, LLVMRealOEQ, rest, 0),
                       with_sign_of(e, llvm_real_like(a, 0), b),
                       llvm_select(e, opposed, llvm_fadd(e, rest, b), rest));
}
