// The maths builtins as inline vector code: an exact range reduction, a polynomial, a rescaling.
// The f32 tables are minimax fits (tools/fit-maths.py); everything else is a Taylor series. None of it
// depends on a fused multiply-add for its accuracy.
// libm is called for the f64 erf, pow and mod, and for lanes too large to reduce here.
#include "cpu/arithmetic.h"
#include "cpu/frame.h"

#include <math.h>

enum { MAX_TERMS = 16 };

// expm1(r) / r and (2^r - 1) / r near 0, and (expm1(r) - r) / r^2.
static const double EXP_F32[] = {0.999999702, 0.499991447, 0.166676402, 0.0418983884, 0.00829022937};
static const double EXP2_F32[] = {0.693147004, 0.240222424, 0.0555073358, 0.00967151299, 0.00132647273};
static const double EXPM1_F32[] = {0.49999997, 0.166665435, 0.0416672006, 0.00836658012, 0.00138825097};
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

static Format format_of(const Emitter *e, Code x) {
    if (code_element_type(x) == e->f32)
        return (Format){true, 23, 127, 0x1.63p-1, M_LN2 - 0x1.63p-1};
    return (Format){false, 52, 1023, 0x1.62e42feep-1, 0x1.a39ef35793c76p-33};
}

static Code times(Emitter *e, Code x, double factor) {
    return code_fmul(e, x, code_real_like(x, factor));
}

static Code plus(Emitter *e, Code x, double term) {
    return code_fadd(e, x, code_real_like(x, term));
}

// x * factor + y.
static Code scale_onto(Emitter *e, Code x, double factor, Code y) {
    return code_fma(e, x, code_real_like(x, factor), y);
}

static Code magnitude_of(Emitter *e, Code x) {
    return code_intrinsic(e, "llvm.fabs", CODE_LIST(x));
}

static Code with_sign_of(Emitter *e, Code x, Code sign) {
    return code_intrinsic(e, "llvm.copysign", CODE_LIST(x, sign));
}

// Both keep a NaN.
static Code at_most(Emitter *e, Code x, double limit) {
    return emit_float_extremum(e, false, code_real_like(x, limit), x);
}

static Code at_least(Emitter *e, Code x, double limit) {
    return emit_float_extremum(e, true, code_real_like(x, limit), x);
}

// Short of registers, LLVM would finish one register's chain of steps before it starts the next's, and the
// processor would wait on each step. So a vector of several registers is made to go in lockstep.
static Code polynomial(Emitter *e, Code x, const double *terms, int count) {
    bool in_lockstep =
        e->target->registers <= 16 && code_lanes(x) > native_lanes(e, format_of(e, x).is_single ? 4 : 8);
    Code sum = code_real_like(x, terms[count - 1]);
    for (int i = count - 2; i >= 0; i--) {
        sum = code_fma(e, sum, x, code_real_like(x, terms[i]));
        sum = in_lockstep ? code_opaque(e, sum) : sum;
    }
    return sum;
}

// The sum of scale^i x^i / (first + stride * i)!, times `factor`.
static Code factorial_series(Emitter *e, Code x, int first, int stride, double scale, double factor,
                             int count) {
    double terms[MAX_TERMS];
    for (int i = 0; i < count; i++)
        terms[i] = factor * pow(scale, i) / round(tgamma(first + stride * i + 1));
    return polynomial(e, x, terms, count);
}

// x * factor rounded to an integer n, and bits that end in n + excess.
typedef struct Rounded {
    Code real, bits;
} Rounded;

static Rounded round_scaled(Emitter *e, Code x, double factor, int excess) {
    double magic = ldexp(1.5, format_of(e, x).digits) + excess;
    Code sum = scale_onto(e, x, factor, code_real_like(x, magic));
    return (Rounded){plus(e, sum, -magic), code_bits(e, sum)};
}

static Code power_of_two(Emitter *e, Code biased_exponent) {
    return code_from_bits(
        e, code_shift_left(e, biased_exponent, code_element_type(biased_exponent) == e->i32 ? 23 : 52));
}

static Code minus_multiple_of_ln2(Emitter *e, Code x, Code n) {
    Format format = format_of(e, x);
    return scale_onto(e, n, -format.ln2_low, scale_onto(e, n, -format.ln2_high, x));
}

// 2^n goes on in two halves, so that results overflow and become subnormal by themselves.
static Code exponential(Emitter *e, Code x, bool base_two) {
    Format format = format_of(e, x);
    double unit = base_two ? 1 : M_LN2, reach = 2 * format.bias * unit;
    x = at_most(e, at_least(e, x, -reach), reach);
    Rounded n = round_scaled(e, x, 1 / unit, 2 * format.bias);
    Code r = base_two ? code_fsub(e, x, n.real) : minus_multiple_of_ln2(e, x, n.real);
    Code slope = format.is_single ? polynomial(e, r, base_two ? EXP2_F32 : EXP_F32, COUNT_OF(EXP_F32))
                                  : factorial_series(e, r, 1, 1, M_LN2 / unit, M_LN2 / unit, 13);
    Code half = code_shift_right(e, n.bits, 1), mantissa = code_fma(e, slope, r, code_real_like(x, 1));
    return code_fmul(e, code_fmul(e, mantissa, power_of_two(e, half)),
                     power_of_two(e, code_sub(e, n.bits, half)));
}

// Works at half scale, where the largest power of two that it needs is finite.
static Code exponential_minus_one(Emitter *e, Code x) {
    Format format = format_of(e, x);
    Code clamped = at_most(e, at_least(e, x, -40), format.is_single ? 89 : 710);
    Rounded n = round_scaled(e, clamped, M_LOG2E, format.bias - 1);
    Code r = minus_multiple_of_ln2(e, clamped, n.real), scale = power_of_two(e, n.bits);
    Code curve = format.is_single ? polynomial(e, r, EXPM1_F32, COUNT_OF(EXPM1_F32))
                                  : factorial_series(e, r, 2, 1, 1, 1, 12);
    Code half = code_fma(e, code_fma(e, curve, code_fmul(e, r, r), r), scale, plus(e, scale, -0.5));
    return code_select(e, code_fcompare_with(e, LLVMRealOLT, magnitude_of(e, x), 0x1p-60), x,
                       times(e, half, 2));
}

// expm1(2x) / (expm1(2x) + 2). The quotient damps errors in the reduction, so that takes one step.
static Code hyperbolic_tangent(Emitter *e, Code x) {
    Format format = format_of(e, x);
    x = at_most(e, at_least(e, x, -20), 20);
    Rounded n = round_scaled(e, x, 2 * M_LOG2E, format.bias);
    Code r = scale_onto(e, n.real, -M_LN2 / 2, x), scale = power_of_two(e, n.bits);
    double terms[1 + COUNT_OF(EXPM1_F32)] = {2};
    for (int i = 0; i < COUNT_OF(EXPM1_F32); i++)
        terms[i + 1] = ldexp(EXPM1_F32[i], i + 2);
    Code slope =
        format.is_single ? polynomial(e, r, terms, COUNT_OF(terms)) : factorial_series(e, r, 1, 1, 2, 2, 13);
    // Subtracting 1 - scale, rather than adding its opposite, keeps the sign of a zero.
    Code shortfall = LLVMBuildFNeg(e->builder, code_fsub(e, code_real_like(x, 1), scale), "");
    Code grown = code_fma(e, slope, code_fmul(e, r, scale), shortfall);
    return code_fdiv(e, grown, plus(e, grown, 2));
}

static Code sigmoid(Emitter *e, Code x) {
    Code small = exponential(e, LLVMBuildFNeg(e->builder, magnitude_of(e, x), ""), false);
    Code top = code_select(e, code_fcompare_with(e, LLVMRealOLT, x, 0), small, code_real_like(x, 1));
    return code_fdiv(e, top, plus(e, small, 1));
}

// log(1 + f) = 2 atanh(s), where s = f / (2 + f); arranged so that the leading term, f, is exact.
static Code log_near_one(Emitter *e, Code f) {
    double terms[MAX_TERMS];
    int count = format_of(e, f).is_single ? 4 : 10;
    for (int i = 0; i < count; i++)
        terms[i] = -2.0 / (2 * i + 3);
    Code s = code_fdiv(e, f, plus(e, f, 2)), z = code_fmul(e, s, s);
    Code deficit = code_fma(e, polynomial(e, z, terms, count), z, f);
    return code_fma(e, LLVMBuildFNeg(e->builder, s, ""), deficit, f);
}

// x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
static Code logarithm(Emitter *e, Code x, bool base_two) {
    Format format = format_of(e, x);
    Code subnormal = code_fcompare_with(e, LLVMRealOLT, x, ldexp(1, 1 - format.bias));
    Code bits = code_bits(e, code_select(e, subnormal, times(e, x, 0x1p60), x));
    Code lowest = code_bits(e, code_real_like(x, M_SQRT1_2));
    Code exponent =
        LLVMBuildAShr(e->builder, code_sub(e, bits, lowest), code_integer_like(bits, format.digits), "");
    Code f = plus(e, code_from_bits(e, code_sub(e, bits, code_shift_left(e, exponent, format.digits))), -1);
    Code n = code_cast(e, LLVMSIToFP, code_resize(e, exponent, e->i32, true), code_element_type(x));
    n = code_fsub(e, n, code_select(e, subnormal, code_real_like(x, 60), code_real_like(x, 0)));
    Code result =
        base_two ? scale_onto(e, log_near_one(e, f), M_LOG2E, n)
                 : scale_onto(e, n, format.ln2_high, scale_onto(e, n, format.ln2_low, log_near_one(e, f)));
    result = code_select(e, code_fcompare_with(e, LLVMRealOLT, x, INFINITY), result, x);
    result = code_select(e, code_fcompare_with(e, LLVMRealOEQ, x, 0), code_real_like(x, -INFINITY), result);
    return code_select(e, code_fcompare_with(e, LLVMRealOLT, x, 0), code_real_like(x, NAN), result);
}

// Adds back what rounding 1 + x lost.
static Code logarithm_of_one_plus(Emitter *e, Code x) {
    Code sum = plus(e, x, 1), lost = code_fdiv(e, code_fsub(e, x, plus(e, sum, -1)), sum);
    lost = code_select(e, code_fcompare(e, LLVMRealORD, lost, lost), lost, code_real_like(x, 0));
    return code_select(e, code_fcompare_with(e, LLVMRealOEQ, x, 0), x,
                       code_fadd(e, logarithm(e, sum, false), lost));
}

// Calls libm for each lane, in a loop, so that the code stays small.
static Code call_libm(Emitter *e, const char *name, int count, Code *arguments) {
    LLVMTypeRef element = code_element_type(arguments[0]);
    name = element == e->f32 ? arena_format(e->arena, "%sf", name) : name;
    if (!code_lanes(arguments[0]))
        return code_call_named(e, name, element, count, arguments);
    Code result = frame_variable_of(e, arguments[0]), lane[2];
    Loop loop = loop_begin(e, code_i64(e, 0), code_i64(e, code_lanes(arguments[0])), 1);
    for (int i = 0; i < count; i++)
        lane[i] = LLVMBuildExtractElement(e->builder, arguments[i], loop.index, "");
    Code value = code_call_named(e, name, element, count, lane);
    code_store(e, LLVMBuildInsertElement(e->builder, frame_read(e, result), value, loop.index, ""), result);
    loop_end(e, &loop);
    return frame_read(e, result);
}

// `fast`, except in the rare lanes that are `hard`.
static Code or_from_libm(Emitter *e, Code fast, Code hard, const char *name, int count, Code *arguments) {
    Code result = frame_variable_of(e, fast);
    LLVMBasicBlockRef after = flow_if_unlikely(e, code_any(e, hard));
    code_store(e, code_select(e, hard, call_libm(e, name, count, arguments), fast), result);
    flow_end_if(e, after);
    return frame_read(e, result);
}

// x less n quarter turns, for n under 2^20. Each part of pi / 2 but the last has 33 bits, so its product is
// exact.
static Code minus_quarter_turns(Emitter *e, Code x, Code n, bool is_single) {
    x = scale_onto(e, n, -0x1.921fb544p0, x);
    if (is_single)
        return code_cast(e, LLVMFPTrunc, scale_onto(e, n, -0x1.0b4611a626331p-34, x), e->f32);
    x = scale_onto(e, n, -0x1.3198a2ep-69, scale_onto(e, n, -0x1.0b4611a6p-34, x));
    return scale_onto(e, n, -0x1.b839a252049c1p-104, x);
}

// The reduction is in f64 for both types.
static Code sine(Emitter *e, Code x, bool is_cosine) {
    bool is_single = format_of(e, x).is_single;
    Code wide = is_single ? code_cast(e, LLVMFPExt, x, e->f64) : x;
    Rounded n = round_scaled(e, wide, M_2_PI, is_cosine);
    Code r = minus_quarter_turns(e, wide, n.real, is_single), z = code_fmul(e, r, r);
    Code odd = code_fmul(e, r, factorial_series(e, z, 1, 2, -1, 1, is_single ? 5 : 9)),
         even = factorial_series(e, z, 0, 2, -1, 1, is_single ? 6 : 9);
    Code quarter = code_resize(e, n.bits, is_single ? e->i32 : e->i64, false);
    Code value =
        code_select(e, code_compare_with(e, LLVMIntEQ, code_and_integer(e, quarter, 1), 0), odd, even);
    Code sign = code_shift_left(e, code_and_integer(e, quarter, 2), is_single ? 30 : 62);
    value = code_from_bits(e, code_xor(e, code_bits(e, value), sign));
    return or_from_libm(e, value, code_fcompare_with(e, LLVMRealOGT, magnitude_of(e, x), 1e6),
                        is_cosine ? "cos" : "sin", CODE_LIST(x));
}

static Code error_function(Emitter *e, Code x) {
    Code a = at_most(e, magnitude_of(e, x), 4);
    Code near = code_fma(e, polynomial(e, code_fmul(e, a, a), ERF_NEAR, COUNT_OF(ERF_NEAR)), a, a);
    Code tail = exponential(e, polynomial(e, plus(e, a, -1), ERF_FAR, COUNT_OF(ERF_FAR)), true);
    Code far = code_fsub(e, code_real_like(x, 1), tail);
    return with_sign_of(e, code_select(e, code_fcompare_with(e, LLVMRealOLT, a, 1), near, far), x);
}

Code emit_maths(Emitter *e, Elementwise operation, Code x) {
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
        return format_of(e, x).is_single ? error_function(e, x) : call_libm(e, "erf", CODE_LIST(x));
    return sine(e, x, operation == ELEMENTWISE_COS);
}

static Code is_whole(Emitter *e, Code x) {
    return code_fcompare(e, LLVMRealOEQ, code_intrinsic(e, "llvm.floor", CODE_LIST(x)), x);
}

// Of f32, as 2^(y log2 |x|) in f64, with C's special cases.
static Code general_power(Emitter *e, Code x, Code y) {
    Code a = magnitude_of(e, x), one = code_real_like(x, 1);
    Code exponent = code_fmul(e, code_cast(e, LLVMFPExt, y, e->f64),
                              logarithm(e, code_cast(e, LLVMFPExt, a, e->f64), true));
    Code result = code_cast(e, LLVMFPTrunc, exponential(e, exponent, true), e->f32);
    result = code_select(e, code_fcompare(e, LLVMRealOEQ, a, one), one, result);
    Code whole = is_whole(e, y), odd = code_and(e, whole, code_not(e, is_whole(e, times(e, y, 0.5))));
    Code negative = code_and(e, code_fcompare_with(e, LLVMRealOLT, x, 0),
                             code_fcompare_with(e, LLVMRealOGT, x, -INFINITY));
    result = code_select(e, odd, with_sign_of(e, result, x), result);
    result = code_select(e, code_and(e, negative, code_not(e, whole)), code_real_like(x, NAN), result);
    return code_select(e, code_fcompare_with(e, LLVMRealOEQ, y, 0), one, result);
}

Code emit_pow(Emitter *e, Code x, Code y) {
    if (y == code_real_like(x, 2))
        return code_fmul(e, x, x);
    if (y == code_real_like(x, 3))
        return code_fmul(e, code_fmul(e, x, x), x);
    return format_of(e, x).is_single ? general_power(e, x, y) : call_libm(e, "pow", CODE_LIST(x, y));
}

// C's fmod of f32, which is exact in f64 while the quotient is small.
static Code truncated_remainder(Emitter *e, Code a, Code b) {
    Code top = code_cast(e, LLVMFPExt, a, e->f64), bottom = code_cast(e, LLVMFPExt, b, e->f64);
    Code quotient = code_intrinsic(e, "llvm.trunc", CODE_LIST(code_fdiv(e, top, bottom)));
    Code rest = code_cast(e, LLVMFPTrunc, code_fsub(e, top, code_fmul(e, quotient, bottom)), e->f32);
    Code hard = code_or(e, code_fcompare_with(e, LLVMRealOGT, magnitude_of(e, quotient), 0x1p24),
                        code_fcompare_with(e, LLVMRealOEQ, magnitude_of(e, b), INFINITY));
    return or_from_libm(e, rest, hard, "fmod", CODE_LIST(a, b));
}

// NumPy's: the result has the divisor's sign.
Code emit_float_mod(Emitter *e, Code a, Code b) {
    Code rest =
        format_of(e, a).is_single ? truncated_remainder(e, a, b) : call_libm(e, "fmod", CODE_LIST(a, b));
    Code opposed =
        code_xor(e, code_fcompare_with(e, LLVMRealOLT, rest, 0), code_fcompare_with(e, LLVMRealOLT, b, 0));
    return code_select(e, code_fcompare_with(e, LLVMRealOEQ, rest, 0),
                       with_sign_of(e, code_real_like(a, 0), b),
                       code_select(e, opposed, code_fadd(e, rest, b), rest));
}
