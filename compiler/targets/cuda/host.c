// Host code never touches an array. It computes scalars, sizes and views, and has a kernel do the rest. A
// scalar that it needs from the device is a read, which waits for the stream.
#include "targets/cuda/host.h"

static LlvmValue descriptor_of(Emitter *e) {
    Host *host = host_of(e);
    if (!host->descriptor) {
        LLVMTypeRef fields[] = {e->pointer, e->i64,     e->i64,     e->i64,    e->i64,
                                e->pointer, e->pointer, e->pointer, e->pointer};
        host->descriptor = LLVMAddGlobal(
            e->module, LLVMStructTypeInContext(e->llvm, fields, COUNT_OF(fields), false), "tile.module");
        LLVMSetLinkage(host->descriptor, LLVMPrivateLinkage);
    }
    return host->descriptor;
}

static LlvmValue enter(Emitter *e, LlvmValue stream, LlvmValue arrays, LlvmValue count) {
    return llvm_call_named(e, "tile_rt_cuda_enter", e->i64,
                           ARGUMENTS(descriptor_of(e), stream, arrays, count));
}

static LlvmValue leave(Emitter *e, LlvmValue status) {
    return llvm_call_named(e, "tile_rt_cuda_leave", e->i64, ARGUMENTS(status));
}

static LlvmValue constant(Emitter *e, const Global *global) {
    Host *host = host_of(e);
    int index = 0;
    while (index < host->constants.count && host->constants.items[index] != global)
        index++;
    if (index == host->constants.count)
        VEC_PUSH(e->arena, &host->constants, global);
    return llvm_call_named(e, "tile_rt_cuda_constant", e->pointer, ARGUMENTS(llvm_i64(e, index)));
}

static LlvmValue read_scalar(Emitter *e, const Type *type, LlvmValue address) {
    Memory slot = memory_dense(e, type, frame_variable(e, e->i64));
    frame_return_if_failed(
        e, llvm_call_named(e, "tile_rt_cuda_read", e->i64,
                           ARGUMENTS(slot.base, address, llvm_i64(e, dtype_size(type->dtype)))));
    return memory_load(e, &slot, &(Point){0}, lanes_for(1), NULL, NULL);
}

static bool has_tile_operand(const Op *op) {
    for (int i = 0; i < op->operands.count; i++)
        if (type_is_tile(ir_operand(op, i)->type))
            return true;
    return false;
}

static bool emit_op(Emitter *e, const Op *op) {
    bool gives_scalar = op->results.count == 1 && !op->regions.count && type_is_scalar(ir_result(op)->type);
    if (gives_scalar && op->opcode == OP_LOAD && !ir_mask(op)) {
        bind_scalar(e, ir_result(op),
                    read_scalar(e, ir_result(op)->type, memory_of_ref(e, ir_operand(op, 0))->base));
    } else if (gives_scalar && (op->opcode == OP_LOAD || has_tile_operand(op))) {
        LlvmValue result =
            frame_acquire(e, e->offload->allocator, llvm_i64(e, 8), dataflow_end(e->dataflow, op));
        host_launch(e, op, result);
        bind_scalar(e, ir_result(op), read_scalar(e, ir_result(op)->type, result));
    } else if (is_hopper_grid(op)) {
        return true; // it is launched with the grid that follows
    } else if (op->opcode == OP_GRID || written_ref(op) || (op->opcode == OP_PRINT && has_tile_operand(op))) {
        host_launch(e, op, NULL);
    } else {
        return false;
    }
    return true;
}

Offload host_offload(void) {
    return (Offload){.allocator = "tile_rt_cuda",
                     .enter = enter,
                     .leave = leave,
                     .constant = constant,
                     .emit_op = emit_op};
}

static LlvmValue record(Emitter *e, int count, LlvmValue *fields) {
    return LLVMConstStructInContext(e->llvm, fields, (unsigned)count, false);
}

static LlvmValue table(Emitter *e, const char *name, LlvmValues rows) {
    return rows.count ? llvm_private_constant(e, record(e, rows.count, rows.items), name)
                      : LLVMConstNull(e->pointer);
}

void host_describe_module(Emitter *e) {
    const Host *host = host_of(e);
    const DeviceModule *device = &host->device;
    LlvmValues images = {0}, kernels = {0}, messages = {0}, constants = {0};
    for (const DeviceImage *at = device->images; images.count < device->image_count; at++)
        VEC_PUSH(e->arena, &images,
                 record(e, ARGUMENTS(llvm_i64(e, at->gpu.capability), llvm_i64(e, at->gpu.is_hopper),
                                     llvm_i64(e, at->shared_bytes), llvm_string(e, text_string(&at->ptx)))));
    for (const TileCudaKernel *at = device->kernels.items; kernels.count < device->kernels.count; at++)
        VEC_PUSH(e->arena, &kernels, record(e, ARGUMENTS(llvm_i64(e, at->image), llvm_string(e, at->name))));
    for (const TileCudaMessage *at = device->messages.items; messages.count < device->messages.count; at++)
        VEC_PUSH(e->arena, &messages,
                 record(e, ARGUMENTS(llvm_i64(e, at->status), llvm_string(e, at->format))));
    for (int i = 0; i < host->constants.count; i++) {
        const Global *global = host->constants.items[i];
        VEC_PUSH(e->arena, &constants,
                 record(e, ARGUMENTS(memory_global(e, global), emit_bytes(e, global->type))));
    }
    LLVMSetInitializer(
        descriptor_of(e),
        record(e, ARGUMENTS(LLVMConstNull(e->pointer), llvm_i64(e, images.count), llvm_i64(e, kernels.count),
                            llvm_i64(e, messages.count), llvm_i64(e, constants.count),
                            table(e, "images", images), table(e, "kernels", kernels),
                            table(e, "messages", messages), table(e, "constants", constants))));
}
