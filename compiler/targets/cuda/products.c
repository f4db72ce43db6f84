// Which instructions a product can use, and where its operands come from.
#include "targets/cuda/products.h"

#include "analysis/fusion.h"

static bool is_byte(Dtype dtype) {
    return dtype == DTYPE_I8 || dtype == DTYPE_U8;
}

static bool is_f8(Dtype dtype) {
    return dtype == DTYPE_F8E4M3 || dtype == DTYPE_F8E5M2;
}

static Dtype operand_dtype(const Op *dot, int side) {
    return ir_operand(dot, side)->type->dtype;
}

bool multiplies_f8(const Op *dot) {
    return is_f8(operand_dtype(dot, 0)) && is_f8(operand_dtype(dot, 1));
}

Dtype multiplied_as(const Op *dot, int side, bool in_warpgroups) {
    Dtype own = operand_dtype(dot, side);
    return in_warpgroups || !dtype_is_narrow(own) ? own : dtype_is_float(own) ? DTYPE_F16 : DTYPE_I8;
}

static bool has_instruction(const Op *dot, bool in_warpgroups, bool allows_tf32) {
    Dtype left = multiplied_as(dot, 0, in_warpgroups), right = multiplied_as(dot, 1, in_warpgroups);
    const Type *type = ir_operand(dot, 0)->type;
    return ((is_byte(left) && is_byte(right)) || (is_f8(left) && is_f8(right)) ||
            (left == right && (dtype_is_half(left) || (left == DTYPE_F32 && allows_tf32)))) &&
           type->shape[type->rank - 1] * dtype_size(left) % MMA_DEPTH_BYTES == 0;
}

static bool divides_result(const Op *dot, int rows, int columns) {
    const Type *result = ir_result(dot)->type;
    return result->shape[result->rank - 2] % rows == 0 && result->shape[result->rank - 1] % columns == 0;
}

bool uses_tensor_cores(const Op *dot, const CudaOptions *options) {
    return has_instruction(dot, false, options->allows_tf32) && divides_result(dot, MMA_ROWS, MMA_COLUMNS);
}

bool swaps_last_axes(const Op *op) {
    int rank = op && op->opcode == OP_TRANSPOSE ? ir_result(op)->type->rank : 0;
    for (int axis = 0; axis < rank - 2; axis++)
        if (op->as.permutation[axis] != axis)
            return false;
    return rank >= 2 && op->as.permutation[rank - 1] == rank - 2;
}

Value *stored_operand(const Op *dot, int side) {
    Value *operand = ir_operand(dot, side);
    return swaps_last_axes(operand->op) ? ir_operand(operand->op, 0) : operand;
}

bool depth_is_along_rows(const Op *dot, int side) {
    return side == swaps_last_axes(ir_operand(dot, side)->op);
}

// Bytes of two signs would need the driver of CUDA 12.4.
bool suits_warpgroups(const Op *dot) {
    bool can_transpose = dtype_size(operand_dtype(dot, 0)) == 2;
    return has_instruction(dot, true, false) &&
           (multiplies_f8(dot) || operand_dtype(dot, 0) == operand_dtype(dot, 1)) &&
           divides_result(dot, WGMMA_ROWS, WGMMA_LEAST_COLUMNS) && type_count(ir_result(dot)->type) &&
           type_count(ir_operand(dot, 0)->type) &&
           (can_transpose || (depth_is_along_rows(dot, 0) && depth_is_along_rows(dot, 1)));
}

const Value *panels_operand(const Op *dot, int side) {
    const Op *load = ir_defined_by(stored_operand(dot, side), OP_LOAD);
    return load && ir_defined_by(ir_operand(load, 0), OP_PANELS) ? ir_operand(load, 0) : NULL;
}

static bool follows_from_dot(const Value *value, int depth) {
    const Op *op = value->op;
    if (!op || !type_is_tile(value->type) || !depth)
        return false;
    for (int i = 0; op->opcode == OP_ELEMENTWISE && i < op->operands.count; i++)
        if (follows_from_dot(ir_operand(op, i), depth - 1))
            return true;
    return op->opcode == OP_DOT;
}

bool stays_in_registers(const Op *dot) {
    enum { MOST_DEPTH = 12, MOST_ROW_BYTES = 512 };
    const Type *left = ir_operand(dot, 0)->type;
    return left->shape[left->rank - 1] * dtype_size(left->dtype) <= MOST_ROW_BYTES &&
           follows_from_dot(ir_operand(dot, 0), MOST_DEPTH);
}

const Value *addend_of(Arena *arena, const Op *store, const Op *dot) {
    bool drops_bits = multiplies_f8(dot) && panels_operand(dot, 1);
    const Op *add = drops_bits ? NULL : ir_defined_by(ir_operand(store, 1), OP_ELEMENTWISE);
    for (int i = 0; add && add->as.elementwise.operation == ELEMENTWISE_ADD && i < 2; i++)
        if (ir_operand(add, i) == ir_result(dot) && !fusion_of(arena, ir_operand(add, 1 - i)).dot)
            return ir_operand(add, 1 - i);
    return NULL;
}
