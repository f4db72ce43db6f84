// Clones the backward slice of a scalar or a view, so that a pass can have it for another pass of a loop.
#include "targets/cuda/passes/gpu_passes.h"

// A longer slice is not followed, which also bounds the walks through values that are shared.
enum { MOST_SPECULATED_OPS = 256 };

static bool fits_budget(const Dataflow *dataflow, const Value *value, const Op *scope, int *budget) {
    const Op *op = value->op;
    if (!ir_is_inside(value, scope))
        return true;
    if (!op)
        return value->region->parent->opcode == OP_FOR ? value->index == 0 : value->region->parent == scope;
    bool is_pure = op->opcode == OP_CONSTANT || op->opcode == OP_SIZE || op->opcode == OP_ELEMENTWISE ||
                   op->opcode == OP_VIEW ||
                   (op->opcode == OP_LOAD && dataflow_is_constant(dataflow, storage_of(ir_operand(op, 0))));
    if (!is_pure || type_is_tile(value->type) || --*budget < 0)
        return false;
    for (int i = 0; i < op->operands.count; i++)
        if (!fits_budget(dataflow, ir_operand(op, i), scope, budget))
            return false;
    return true;
}

bool can_speculate(const Dataflow *dataflow, const Value *value, const Op *scope) {
    int budget = MOST_SPECULATED_OPS;
    return fits_budget(dataflow, value, scope, &budget);
}

bool depends_on(const Value *value, const Value *index, const Op *scope) {
    for (int i = 0; value->op && ir_is_inside(value, scope) && i < value->op->operands.count; i++)
        if (depends_on(ir_operand(value->op, i), index, scope))
            return true;
    return value == index;
}

// The axes of its source that a view may leave, if nothing has checked it.
static unsigned unproven_axes(Arena *arena, const Op *view) {
    const Type *from = ir_operand(view, 0)->type, *to = ir_result(view)->type;
    unsigned axes = 0;
    for (int i = 0, source = 0, axis = 0; i < view->as.subscripts.count; i++) {
        Subscript item = view->as.subscripts.items[i];
        Scalar start = {0};
        if (item.kind != SUBSCRIPT_NEW) {
            bool is_range = item.kind == SUBSCRIPT_RANGE,
                 is_fixed = ir_constant(ir_operand(view, 1 + source), &start);
            int64_t count = is_range ? to->shape[axis] : 1, last = start.i + (count - 1) * item.step;
            bool is_whole = is_range && start.i == 0 && item.step == 1 &&
                            size_equal(type_extent(arena, from, source), type_extent(arena, to, axis));
            bool fits =
                count > 0 && least(start.i, last) >= 0 && greatest(start.i, last) < from->shape[source];
            axes |= (unsigned)!(is_fixed && (is_whole || fits)) << source++;
        }
        axis += item.kind != SUBSCRIPT_POINT;
    }
    return axes;
}

// A view from outside is cloned too: the check of its first use may still be ahead.
Value *speculate(Builder *builder, Value *value, const Op *scope, Map *values) {
    const Op *op = value->op;
    if (map_get(values, value))
        return map_get(values, value);
    if (!op || (op->opcode != OP_VIEW && !ir_is_inside(value, scope)))
        return value;
    for (int i = 0; i < op->operands.count; i++)
        speculate(builder, ir_operand(op, i), scope, values);
    Op *copy = ir_clone(builder, op, values);
    if (op->opcode == OP_ELEMENTWISE)
        copy->as.elementwise.overflow = OVERFLOW_WRAPS;
    if (op->opcode == OP_VIEW)
        copy->as.subscripts.overhang |= unproven_axes(builder->arena, op);
    return ir_result(copy);
}
