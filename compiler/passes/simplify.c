// Algebra on single ops.
#include "passes/simplify.h"

#include <math.h>

static Value *before_broadcast(Value *value) {
    return ir_defined_by(value, OP_BROADCAST) ? ir_operand(value->op, 0) : value;
}

// Compares bits, so that 0.0 is not -0.0.
static bool is_number(const Value *value, double number) {
    Dtype dtype = value->type->dtype;
    Scalar constant, wanted = dtype_is_float(dtype) ? (Scalar){.f = number} : (Scalar){.i = (int64_t)number};
    return ir_constant(value, &constant) && constant.i == dtype_round(dtype, wanted).i;
}

static Value *fold_constants(Builder *builder, const Op *op) {
    Scalar operands[3];
    for (int i = 0; i < op->operands.count; i++)
        if (!ir_constant(ir_operand(op, i), &operands[i]))
            return NULL;
    Elementwise operation = op->as.elementwise.operation;
    const Type *type = ir_result(op)->type;
    Dtype from = ir_operand(op, op->operands.count - 1)->type->dtype;
    Scalar result = elementwise_scalar(operation, from, type->dtype, operands);
    if (op->as.elementwise.overflow != OVERFLOW_WRAPS &&
        result.i != elementwise_scalar(operation, DTYPE_I64, DTYPE_I64, operands).i)
        return NULL;
    // A constant does not keep the bits of a NaN.
    if (operation == ELEMENTWISE_BITCAST && dtype_is_float(type->dtype) && isnan(result.f))
        return NULL;
    return ir_build_splat(builder, type, result);
}

// Whether x op `right` is x.
static bool is_neutral(Elementwise operation, const Value *right) {
    bool is_float = dtype_is_float(right->type->dtype);
    if (operation == ELEMENTWISE_ADD)
        return is_number(right, is_float ? -0.0 : 0);
    if (operation == ELEMENTWISE_MUL || operation == ELEMENTWISE_DIV || operation == ELEMENTWISE_CDIV)
        return is_number(right, 1);
    if (operation == ELEMENTWISE_AND)
        return is_number(right, -1);
    return is_number(right, 0) &&
           (operation == ELEMENTWISE_SUB || operation == ELEMENTWISE_OR || operation == ELEMENTWISE_XOR ||
            operation == ELEMENTWISE_SHL || operation == ELEMENTWISE_SHR);
}

// Whether x op `right` is `right`.
static bool is_absorbing(Elementwise operation, const Value *right) {
    if (dtype_is_float(right->type->dtype))
        return false;
    return operation == ELEMENTWISE_OR
               ? is_number(right, -1)
               : (operation == ELEMENTWISE_MUL || operation == ELEMENTWISE_AND) && is_number(right, 0);
}

// Dividing by a power of two is multiplying by its reciprocal, if the type holds that.
static Value *divide_by_multiplying(Builder *builder, Value *left, const Value *right) {
    Scalar divisor;
    if (!dtype_is_float(right->type->dtype) || !ir_constant(right, &divisor) ||
        fabs(frexp(divisor.f, &(int){0})) != 0.5)
        return NULL;
    Scalar reciprocal = {.f = 1 / divisor.f};
    if (!isfinite(reciprocal.f) || dtype_round(right->type->dtype, reciprocal).f != reciprocal.f)
        return NULL;
    return ir_build_binary(builder, ELEMENTWISE_MUL, left, ir_build_splat(builder, right->type, reciprocal));
}

static Value *simplify_binary(Builder *builder, Elementwise operation, Value *left, Value *right) {
    bool is_bitwise = operation == ELEMENTWISE_AND || operation == ELEMENTWISE_OR;
    bool commutes = elementwise_has(operation, OPERATION_COMMUTES);
    if (is_neutral(operation, right) || (commutes && is_absorbing(operation, left)))
        return left;
    if (is_absorbing(operation, right) || (commutes && is_neutral(operation, left)))
        return right;
    if (left == right && (is_bitwise || operation == ELEMENTWISE_MIN || operation == ELEMENTWISE_MAX))
        return left;
    return operation == ELEMENTWISE_DIV ? divide_by_multiplying(builder, left, right) : NULL;
}

static Value *simplify_identity(Builder *builder, const Op *op) {
    Elementwise operation = op->as.elementwise.operation;
    Value *first = ir_operand(op, 0);
    Scalar condition;
    if (operation == ELEMENTWISE_SELECT && ir_constant(first, &condition))
        return ir_operand(op, condition.i ? 1 : 2);
    if (operation == ELEMENTWISE_SELECT)
        return ir_operand(op, 1) == ir_operand(op, 2) ? ir_operand(op, 1) : NULL;
    if (op->operands.count == 2)
        return simplify_binary(builder, operation, first, ir_operand(op, 1));
    if (operation == ELEMENTWISE_CAST || operation == ELEMENTWISE_BITCAST)
        return first->type->dtype == ir_result(op)->type->dtype ? first : NULL;
    const Op *inner = ir_defined_by(first, OP_ELEMENTWISE);
    bool undoes_itself = operation == ELEMENTWISE_NEG || operation == ELEMENTWISE_NOT;
    return undoes_itself && inner && inner->as.elementwise.operation == operation ? ir_operand(inner, 0)
                                                                                  : NULL;
}

// Where every operand is a broadcast, computes on the smallest shape that holds them all.
static Value *compute_before_broadcast(Builder *builder, const Op *op) {
    const Type *type = ir_result(op)->type;
    Type joint = {.rank = 0};
    for (int i = 0; i < op->operands.count; i++)
        if (before_broadcast(ir_operand(op, i))->type->rank > joint.rank)
            joint.rank = before_broadcast(ir_operand(op, i))->type->rank;
    for (int back = 1; back <= joint.rank; back++) {
        joint.shape[joint.rank - back] = 1;
        for (int i = 0; i < op->operands.count; i++) {
            const Type *source = before_broadcast(ir_operand(op, i))->type;
            if (back <= source->rank && source->shape[source->rank - back] != 1)
                joint.shape[joint.rank - back] = source->shape[source->rank - back];
        }
    }
    if (type_count(&joint) >= type_count(type))
        return NULL;
    Value *operands[3] = {NULL};
    for (int i = 0; i < op->operands.count; i++)
        operands[i] =
            ir_build_broadcast(builder, before_broadcast(ir_operand(op, i)), joint.rank, joint.shape);
    Value *small = ir_build_elementwise(builder, op->as.elementwise.operation, type->dtype, operands);
    return ir_build_broadcast(builder, before_broadcast(simplify(builder->arena, small->op)), type->rank,
                              type->shape);
}

static Value *simplify_elementwise(Builder *builder, const Op *op) {
    Value *value = fold_constants(builder, op);
    if (!value)
        value = compute_before_broadcast(builder, op);
    return value ? value : simplify_identity(builder, op);
}

static Value *simplify_transpose(Builder *builder, const Op *op) {
    const Op *inner = ir_defined_by(ir_operand(op, 0), OP_TRANSPOSE);
    Attributes joint = op->as;
    bool moves = false;
    for (int axis = 0; axis < ir_result(op)->type->rank; axis++) {
        if (inner)
            joint.permutation[axis] = inner->as.permutation[op->as.permutation[axis]];
        moves |= joint.permutation[axis] != axis;
    }
    Value *source = ir_operand(inner ? inner : op, 0);
    if (!moves || !inner)
        return moves ? NULL : source;
    return ir_build_transpose(builder, source, joint.permutation);
}

static bool takes_everything(const Op *op) {
    for (int i = 0; i < op->as.subscripts.count; i++)
        if (op->as.subscripts.items[i].kind != SUBSCRIPT_RANGE || op->as.subscripts.items[i].step != 1 ||
            !is_number(ir_operand(op, 1 + i), 0))
            return false;
    return type_same_shape(ir_operand(op, 0)->type, ir_result(op)->type);
}

// A view or slice of another, as it is put together.
typedef struct Composition {
    Builder *builder;
    const Op *outer;
    int next_item, next_start, next_axis; // of the outer op
    VEC(Subscript) items;
    Values starts;
} Composition;

static void copy_new_axes(Composition *merged) {
    const Op *outer = merged->outer;
    for (; merged->next_item < outer->as.subscripts.count &&
           outer->as.subscripts.items[merged->next_item].kind == SUBSCRIPT_NEW;
         merged->next_item++, merged->next_axis++)
        VEC_PUSH(merged->builder->arena, &merged->items, outer->as.subscripts.items[merged->next_item]);
}

static Value *index_arithmetic(Builder *builder, Elementwise operation, Value *left, Value *right) {
    return simplify_built(builder->arena, ir_build_binary(builder, operation, left, right));
}

// Applies the outer op's next item to an axis that the inner one's `item` gave.
static bool compose_axis(Composition *merged, Subscript item, Value *start) {
    Builder *builder = merged->builder;
    copy_new_axes(merged);
    Subscript outer = merged->outer->as.subscripts.items[merged->next_item++];
    Value *offset = ir_operand(merged->outer, ++merged->next_start);
    int64_t extent =
        outer.kind == SUBSCRIPT_RANGE ? ir_result(merged->outer)->type->shape[merged->next_axis++] : 1;
    if (item.kind == SUBSCRIPT_NEW) {
        if (outer.kind == SUBSCRIPT_RANGE)
            VEC_PUSH(builder->arena, &merged->items, item);
        return extent == 1;
    }
    if (outer.kind == SUBSCRIPT_RANGE)
        outer.step *= item.step;
    offset = index_arithmetic(builder, ELEMENTWISE_MUL, offset, ir_build_index(builder, item.step));
    start = index_arithmetic(builder, ELEMENTWISE_ADD, start, offset);
    VEC_PUSH(builder->arena, &merged->items, outer);
    VEC_PUSH(builder->arena, &merged->starts, start);
    return outer.step <= LIMIT_EXTENT && outer.step >= -LIMIT_EXTENT;
}

static Value *simplify_subscripts(Builder *builder, const Op *op) {
    if (takes_everything(op))
        return ir_operand(op, 0);
    const Op *inner = ir_defined_by(ir_operand(op, 0), op->opcode);
    if (!inner)
        return NULL;
    Composition merged = {.builder = builder, .outer = op};
    for (int i = 0, next_start = 0; i < inner->as.subscripts.count; i++) {
        Subscript item = inner->as.subscripts.items[i];
        Value *start = item.kind == SUBSCRIPT_NEW ? NULL : ir_operand(inner, ++next_start);
        if (item.kind == SUBSCRIPT_POINT) {
            VEC_PUSH(builder->arena, &merged.items, item);
            VEC_PUSH(builder->arena, &merged.starts, start);
        } else if (!compose_axis(&merged, item, start)) {
            return NULL;
        }
    }
    copy_new_axes(&merged);
    return ir_build_subscripts(builder, ir_operand(inner, 0), ir_result(op)->type, merged.items.count,
                               merged.items.items, merged.starts.items);
}

// Ops whose every element is one of their first operand's.
static Value *simplify_movement(Builder *builder, const Op *op) {
    const Type *type = ir_result(op)->type;
    Value *operand = ir_operand(op, 0);
    Value *inner = ir_defined_by(operand, op->opcode) ? ir_operand(operand->op, 0) : NULL;
    if (ir_defined_by(operand, OP_BROADCAST) && before_broadcast(operand)->type->rank == 0)
        return ir_build_broadcast(builder, before_broadcast(operand), type->rank, type->shape);
    if (op->opcode == OP_TRANSPOSE)
        return simplify_transpose(builder, op);
    if (op->opcode == OP_SLICE)
        return simplify_subscripts(builder, op);
    if (op->opcode == OP_ROLL)
        return is_number(ir_operand(op, 1), 0) ? operand : NULL;
    if (op->opcode == OP_TAKE)
        return NULL;
    if (!inner)
        return type_same_shape(operand->type, type) ? operand : NULL;
    return op->opcode == OP_RESHAPE ? ir_build_reshape(builder, inner, type->rank, type->shape)
                                    : ir_build_broadcast(builder, inner, type->rank, type->shape);
}

Value *simplify(Arena *arena, Op *op) {
    Builder builder = ir_builder_before(arena, op);
    Opcode opcode = op->opcode;
    Value *value = NULL;
    if (ir_has_run_time_tile(op))
        return ir_result(op);
    if (opcode == OP_ELEMENTWISE)
        value = simplify_elementwise(&builder, op);
    else if (opcode == OP_VIEW)
        value = simplify_subscripts(&builder, op);
    else if (opcode == OP_CONCAT && op->operands.count == 1)
        value = ir_operand(op, 0);
    else if (op_has(op, TRAIT_MOVES))
        value = simplify_movement(&builder, op);
    return value ? value : ir_result(op);
}

Value *simplify_built(Arena *arena, Value *built) {
    Value *simpler = simplify(arena, built->op);
    if (simpler != built)
        ir_remove(built->op);
    return simpler;
}
