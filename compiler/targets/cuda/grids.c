// Searches the ops of a grid.
#include "targets/cuda/grids.h"

Op *hopper_grid_of(const Func *func) {
    Op *grid = func->kind == FUNC_KERNEL ? ir_kernel_grid(func) : NULL;
    return grid && is_hopper_grid(grid) ? grid : NULL;
}

Ops ops_inside(const Dataflow *dataflow, const Op *op) {
    int at = dataflow_position(dataflow, op);
    return (Ops){.items = dataflow->ops.items + at + 1, .count = dataflow_end(dataflow, op) - at};
}

static bool any_op(const Op *op, bool (*holds)(const Op *op, Opcode opcode), Opcode opcode) {
    for (int i = 0; i < op->regions.count; i++)
        IR_FOR_EACH_OP (inner, op->regions.items[i])
            if (any_op(inner, holds, opcode))
                return true;
    return holds(op, opcode);
}

static bool has_opcode(const Op *op, Opcode opcode) {
    return op->opcode == opcode;
}

bool holds_op(const Op *op, Opcode opcode) {
    return any_op(op, has_opcode, opcode);
}

static bool can_overflow(const Op *op, Opcode opcode) {
    return op->opcode == opcode && op->as.elementwise.overflow != OVERFLOW_WRAPS;
}

bool may_fault(const Op *op) {
    return holds_op(op, OP_CHECK) || holds_op(op, OP_BOUNDS) || any_op(op, can_overflow, OP_ELEMENTWISE);
}
