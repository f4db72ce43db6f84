// mosaic-types: a TPU computes on 32-bit words. Narrow values are widened for everything but loads, stores
// and products, and so are masks that have to move. After this pass, a cast from or to a narrow type has its
// wide type on the other side.
//
//     %c: i8[8, 128] = add %a, %b     =>     %w: i32[8, 128] = add (cast %a), (cast %b)
//                                            %c: i8[8, 128] = cast %w
#include "targets/pallas/passes/rewrite.h"

#include <math.h>

// The notes map a value to a wide one that is known to be equal.
static Value *widen(Rewriter *r, Value *x) {
    Value *known = map_get(&r->notes, x);
    return known ? known : make_cast(r, x, dtype_widened(x->type->dtype));
}

// Rounding to odd first keeps the two roundings, to f32 and on to bf16, from differing from one.
static Value *round_to_odd(Rewriter *r, Value *x) {
    Value *low = MAKE_WITH(r, AND, x, 255);
    Value *odd = MAKE(r, OR, MAKE(r, SUB, x, low), MAKE_WITH(r, AND, MAKE_WITH(r, ADD, low, 255), 256));
    Value *is_large = MAKE_WITH(r, GE, x, 1 << 24);
    if (dtype_is_signed(x->type->dtype))
        is_large = MAKE(r, OR, is_large, MAKE_WITH(r, LE, x, -(1 << 24)));
    return make_select(r, is_large, odd, x);
}

static Value *cast_in_steps(Rewriter *r, Value *x, Dtype to) {
    Dtype from = x->type->dtype;
    if (mosaic_is_narrow(from))
        x = widen(r, x);
    else if (to == DTYPE_BF16 && dtype_is_integer(from))
        x = round_to_odd(r, x);
    if (!mosaic_is_narrow(to))
        return make_cast(r, x, to);
    x = make_cast(r, x, dtype_widened(to));
    if (dtype_is_float(from) && dtype_is_integer(to)) {
        int64_t values = INT64_C(1) << dtype_bits(to), lowest = dtype_is_signed(to) ? -values / 2 : 0;
        x = MAKE_WITH(r, MIN, MAKE_WITH(r, MAX, x, lowest), lowest + values - 1);
    }
    return make_cast(r, x, to);
}

static bool rewrite_cast(Rewriter *r, const Op *op) {
    Value *x = ir_operand(op, 0), *known = map_get(&r->notes, x);
    Dtype from = x->type->dtype, to = ir_result(op)->type->dtype;
    if (known && known->type->dtype == to)
        return rewrite_replace(r, ir_result(op), known);
    bool is_one_step = (!mosaic_is_narrow(from) || to == dtype_widened(from)) &&
                       (!mosaic_is_narrow(to) || from == dtype_widened(to));
    return !is_one_step && rewrite_replace(r, ir_result(op), cast_in_steps(r, x, to));
}

// A small float's bits differ from an f32's in where they lie and in the exponent's bias.
typedef struct FloatCode {
    SmallFloat format;
    int shift, sign_shift;
    int64_t rebias;
    double unit; // the least subnormal number
    bool has_infinity;
} FloatCode;

static FloatCode float_code(Dtype dtype) {
    SmallFloat format = dtype_small_float(dtype);
    return (FloatCode){format,
                       23 - format.fraction_bits,
                       32 - dtype_bits(dtype),
                       (int64_t)(127 - format.bias) << 23,
                       ldexp(1, 1 - format.bias - format.fraction_bits),
                       format.overflow > format.largest && format.overflow != format.nan};
}

static Value *bits_of_float(Rewriter *r, Value *wide, Dtype dtype) {
    Value *bits = make_bitcast(r, wide, DTYPE_I32);
    if (dtype == DTYPE_BF16)
        return MAKE_WITH(r, SHR, bits, 16);
    FloatCode code = float_code(dtype);
    Value *magnitude = MAKE_WITH(r, AND, bits, INT32_MAX);
    Value *normal = MAKE_WITH(r, SHR, MAKE_WITH(r, SUB, magnitude, code.rebias), code.shift);
    Value *subnormal =
        make_cast(r, MAKE_WITH(r, MUL, make_bitcast(r, magnitude, DTYPE_F32), 1 / code.unit), DTYPE_I32);
    Value *result =
        make_select(r, MAKE_WITH(r, LT, normal, 1 << code.format.fraction_bits), subnormal, normal);
    Value *special = code.has_infinity
                         ? MAKE_WITH(r, AND, MAKE_WITH(r, SHR, magnitude, code.shift), code.format.sign - 1)
                         : make_index(r, code.format.nan);
    result = make_select(r, MAKE_WITH(r, GT, normal, code.format.largest), special, result);
    return MAKE(r, OR, result, MAKE_WITH(r, AND, MAKE_WITH(r, SHR, bits, code.sign_shift), code.format.sign));
}

static Value *float_of_bits(Rewriter *r, Value *bits, Dtype dtype) {
    if (dtype == DTYPE_BF16)
        return make_bitcast(r, MAKE_WITH(r, SHL, bits, 16), DTYPE_F32);
    FloatCode code = float_code(dtype);
    Value *magnitude = MAKE_WITH(r, AND, bits, code.format.sign - 1),
          *shifted = MAKE_WITH(r, SHL, magnitude, code.shift);
    Value *subnormal =
        make_bitcast(r, MAKE_WITH(r, MUL, make_cast(r, magnitude, DTYPE_F32), code.unit), DTYPE_I32);
    Value *normal = MAKE_WITH(r, ADD, shifted, code.rebias),
          *special = MAKE_WITH(r, OR, shifted, dtype_infinity_bits(DTYPE_F32));
    Value *result =
        make_select(r, MAKE_WITH(r, LT, magnitude, 1 << code.format.fraction_bits), subnormal, normal);
    result = make_select(r, MAKE_WITH(r, GT, magnitude, code.format.largest), special, result);
    Value *sign = MAKE_WITH(r, SHL, MAKE_WITH(r, AND, bits, code.format.sign), code.sign_shift);
    return make_bitcast(r, MAKE(r, OR, result, sign), DTYPE_F32);
}

// Between types that are held as they are, a bitcast stays.
static bool rewrite_bitcast(Rewriter *r, const Op *op) {
    Value *x = ir_operand(op, 0), *result = ir_result(op);
    Dtype from = x->type->dtype, to = result->type->dtype;
    if (mosaic_carrier(x->type) == from && mosaic_carrier(result->type) == to)
        return false;
    x = widen(r, x);
    x = dtype_is_float(from) ? bits_of_float(r, x, from) : x;
    x = dtype_is_float(to) ? float_of_bits(r, x, to) : x;
    return rewrite_replace(r, result, make_cast(r, x, to));
}

static bool keeps_last_two_axes(const Type *a, const Type *b) {
    return a->rank >= 2 && b->rank >= 2 && a->shape[a->rank - 1] == b->shape[b->rank - 1] &&
           a->shape[a->rank - 2] == b->shape[b->rank - 2];
}

// Whether Mosaic does this op on elements of this type as they are.
static bool is_native(const Op *op, Dtype dtype) {
    Scalar constant;
    if (!mosaic_is_narrow(dtype) && dtype != DTYPE_BOOL)
        return true;
    switch (op->opcode) {
    case OP_ELEMENTWISE:
    case OP_REDUCE:
    case OP_PRINT: return dtype == DTYPE_BOOL;
    case OP_BROADCAST: return dtype == DTYPE_BOOL || ir_constant(ir_result(op), &constant);
    case OP_TRANSPOSE: return dtype == DTYPE_BF16 && ir_result(op)->type->rank == 2;
    case OP_RESHAPE:
        return dtype != DTYPE_BOOL && keeps_last_two_axes(ir_operand(op, 0)->type, ir_result(op)->type);
    case OP_SLICE:
    case OP_TAKE:
    case OP_CONCAT:
    case OP_ROLL:
    case OP_ARGMAX:
    case OP_ARGMIN:
    case OP_CUMSUM:
    case OP_SORT:
    case OP_ARGSORT: return false;
    default: return true;
    }
}

// Whether the wide op's result is one of its operands' elements, and so needs no rounding or wrapping.
static bool only_picks(const Op *op) {
    Elementwise operation = op->opcode == OP_REDUCE ? op->as.reduction.combine : op->as.elementwise.operation;
    if (op->opcode != OP_REDUCE && op->opcode != OP_ELEMENTWISE)
        return op->opcode != OP_CUMSUM;
    return operation == ELEMENTWISE_SELECT || operation == ELEMENTWISE_MIN || operation == ELEMENTWISE_MAX;
}

// These count bits within the narrow type's width.
static Value *count_narrow_bits(Rewriter *r, const Op *op) {
    int bits = dtype_bits(ir_result(op)->type->dtype);
    Value *x = MAKE_WITH(r, AND, widen(r, ir_operand(op, 0)), (1 << bits) - 1);
    x = ir_build_unary(&r->builder, op->as.elementwise.operation, x);
    return op->as.elementwise.operation == ELEMENTWISE_CLZ ? MAKE_WITH(r, SUB, x, 32 - bits) : x;
}

static bool widen_op(Rewriter *r, const Op *op) {
    Map wide = {0};
    for (int i = 0; i < op->operands.count; i++)
        if (!is_native(op, ir_operand(op, i)->type->dtype))
            map_put(r->arena, &wide, ir_operand(op, i), widen(r, ir_operand(op, i)));
    if (!wide.count)
        return false;
    Op *copy = ir_clone(&r->builder, op, &wide);
    if (!op->results.count)
        return true;
    Value *result = ir_result(copy);
    Dtype dtype = result->type->dtype;
    if (is_native(op, dtype))
        return rewrite_replace(r, ir_result(op), result);
    result->type = type_tile(r->arena, dtype_widened(dtype), result->type->rank, result->type->shape);
    result->name = NULL;
    Value *narrow = ir_build_cast(&r->builder, result, dtype);
    if (only_picks(op))
        map_put(r->arena, &r->notes, narrow, result);
    return rewrite_replace(r, ir_result(op), narrow);
}

static bool rewrite_types(Rewriter *r, Op *op) {
    if (op->opcode != OP_ELEMENTWISE)
        return widen_op(r, op);
    Dtype dtype = ir_result(op)->type->dtype;
    switch (op->as.elementwise.operation) {
    case ELEMENTWISE_CAST: return rewrite_cast(r, op);
    case ELEMENTWISE_BITCAST: return rewrite_bitcast(r, op);
    case ELEMENTWISE_POPCOUNT:
    case ELEMENTWISE_CLZ:
        return mosaic_is_narrow(dtype) &&
               rewrite_replace(r, ir_result(op), make_cast(r, count_narrow_bits(r, op), dtype));
    default: return widen_op(r, op);
    }
}

static void run(Module *module, const PassOptions *options) {
    rewrite_module(module, options, rewrite_types);
}

const Pass PASS_MOSAIC_TYPES = {"mosaic-types", "compute on narrow types in 32 bits", false, run};
