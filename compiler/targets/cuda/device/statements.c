// Walks a region of device code, and emits each op that does its work where it stands.
#include "targets/cuda/device/hopper.h"

static void emit_scalar_op(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    ThreadNest nest = thread_nest_of(device, op);
    bind_scalar(e, ir_result(op), nest.uses.root ? nest_emit_reduction(&nest, NULL) : emit_scalar(e, op));
}

static bool is_used(const Device *device, const Op *scratch) {
    return dataflow_users(device->emitter.dataflow, ir_result(scratch)).count > 0;
}

void device_emit_op(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    e->op = op;
    frame_set_position(e, op->span);
    if (op_has(op, TRAIT_CONTROL))
        device_emit_control(device, op);
    else if (op->results.count && type_is_scalar(ir_result(op)->type))
        emit_scalar_op(device, op);
    else if (op->opcode == OP_SCRATCH && is_used(device, op))
        device_emit_scratch(device, op);
    else if (op_has(op, TRAIT_VIEW))
        device_emit_view(device, op);
    else if (op->opcode == OP_STORE)
        nest_emit_store(device, op);
    else if (op->opcode == OP_SCATTER || op->opcode == OP_SCATTER_ADD)
        nest_emit_scatter(device, op);
    else if (op->opcode == OP_COPY || op->opcode == OP_FILL)
        device_emit_bulk(device, op, NULL, NULL);
    else if (op->opcode == OP_ASYNC_COPY)
        nest_emit_async_copy(device, op);
    else if (op->opcode == OP_ASYNC_WAIT)
        device_emit_async_wait(device, op);
    else if (op_has(op, TRAIT_GPU))
        hopper_emit_op(device, op);
    else if (op->opcode == OP_BOUNDS)
        emit_bounds(e, op);
    else if (op->opcode == OP_CHECK)
        emit_check(e, op);
    else if (op->opcode == OP_PRINT)
        device_emit_print(device, op);
    else if (ir_synchronises(op))
        device_emit_synchronization(device, op);
}

// A loop's index keeps the factors that its start and its step share.
static void note_index(Device *device, const Op *loop) {
    Emitter *e = &device->emitter;
    device_assume_multiple(device, scalar_of(e, loop->regions.items[0]->arguments.items[0]),
                           device_multiple(device, scalar_of(e, ir_operand(loop, 0))) | loop->as.step);
}

void device_emit_statements(Device *device, const Region *region) {
    if (region->parent->opcode == OP_FOR)
        note_index(device, region->parent);
    IR_FOR_EACH_OP (op, region)
        device_emit_op(device, op);
    IR_FOR_EACH_OP (op, region)
        if (op->opcode == OP_SCRATCH && is_used(device, op) &&
            device_ref(device, ir_result(op))->array->space == IN_LOCAL)
            device_check_semaphores(device, ir_result(op), region);
}

static LlvmValue load(const Evaluation *evaluation, const Value *ref, const Point *point, LlvmValue mask,
                      LlvmValue other) {
    Device *device = device_of(evaluation->emitter);
    return device_load(device, device_ref(device, ref), point, evaluation->lanes.width, mask, other);
}

const Backend DEVICE_BACKEND = {.emit_region = device_emit_region,
                                .begin_pass = device_begin_pass,
                                .end_pass = device_end_pass,
                                .load = load,
                                .elementwise = device_elementwise,
                                .text = device_text,
                                .fault = device_fault};
