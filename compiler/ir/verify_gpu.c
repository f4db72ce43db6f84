// The type rule of each op that only the cuda target's passes make.
#include "ir/verifier.h"

static bool is_panels(const Op *op, int index) {
    return index < op->operands.count && ir_defined_by(ir_operand(op, index), OP_PANELS);
}

static bool is_constant_count(const Op *op) {
    return op->operands.count && ir_defined_by(ir_operand(op, 0), OP_CONSTANT) &&
           verify_is_scalar(ir_operand(op, 0), DTYPE_I32);
}

// Whether the first two operands are refs of fixed shapes, with the same elements in rows of one length.
static bool can_copy(const Op *op) {
    const Type *from = ir_operand(op, 0)->type, *to = ir_operand(op, 1)->type;
    return from->is_ref && to->is_ref && from->dtype == to->dtype && type_is_static(from) &&
           type_is_static(to) && from->rank && to->rank && type_count(from) == type_count(to) &&
           from->shape[from->rank - 1] == to->shape[to->rank - 1];
}

static void verify_wait(Verifier *verifier, const Op *op) {
    REQUIRE(verifier, is_constant_count(op), "take a constant count");
    for (int i = 1; i < op->operands.count; i++)
        REQUIRE(verifier, ir_operand(op, i)->type->is_ref, "take refs after its count");
}

void verify_gpu_op(Verifier *verifier, const Op *op) {
    int count = op->operands.count;
    REQUIRE(verifier, op->results.count == (op->opcode == OP_PANELS), "have the right number of results");
    REQUIRE(verifier, op->regions.count == (op->opcode == OP_PRODUCER), "have the right number of regions");
    switch (op->opcode) {
    case OP_ASYNC_COPY:
        REQUIRE(verifier,
                count == 3 && can_copy(op) &&
                    verify_alike(ir_operand(op, 0)->type, ir_operand(op, 1)->type) &&
                    verify_is_scalar(ir_operand(op, 2), DTYPE_BOOL),
                "take two refs of one fixed type, and a scalar bool");
        break;
    case OP_ASYNC_WAIT:
    case OP_PRODUCT_WAIT: verify_wait(verifier, op); break;
    case OP_PANELS:
        REQUIRE(verifier,
                count == 1 && is_constant_count(op) && ir_result(op)->type->is_ref &&
                    type_is_static(ir_result(op)->type),
                "take a constant count, and give a ref of a fixed shape");
        break;
    case OP_TMA_LOAD:
    case OP_TMA_MULTICAST:
    case OP_TMA_STORE:
        REQUIRE(verifier, count == 2 && can_copy(op) && is_panels(op, op->opcode != OP_TMA_STORE),
                "copy between panels and a ref with the same rows");
        break;
    case OP_RING_TAKE:
    case OP_TMA_WAIT: REQUIRE(verifier, count == 1 && is_panels(op, 0), "take panels"); break;
    case OP_RING_FREE:
        REQUIRE(verifier, count == 2 && is_panels(op, 0) && verify_is_scalar(ir_operand(op, 1), DTYPE_BOOL),
                "take panels and a scalar bool");
        break;
    default: REQUIRE(verifier, count == 0, "have no operands");
    }
}
