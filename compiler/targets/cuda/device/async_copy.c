// Copies from global to shared memory with cp.async, which moves 4, 8 or 16 aligned bytes for each thread.
#include "targets/cuda/device/nest.h"

enum { MOST_VECTORS = 16, LEAST_BYTES = 4 };

static void copy_points(const ThreadNest *nest, const DeviceRef *from, const DeviceRef *to) {
    Device *device = nest->device;
    Sweep sweep = sweep_begin(nest, ~0U, device_has_aligned_rows(device, from) ? MOST_VECTORS : 2);
    for (const NestPoint *at = sweep.points.items; at < sweep.points.items + sweep.points.count; at++) {
        device->is_active = nest_writes(nest, to, at, nest_copy_bits(nest));
        device_copy_async(device, from, to, &at->point, nest->width);
    }
    sweep_end(nest, &sweep);
}

// A kernel's general version runs if any one array is not aligned, and then this one often is. So each copy
// tests its own rows, for the widest pieces and for the narrowest.
static void copy_as_aligned(const ThreadNest *nest, const DeviceRef *from, const DeviceRef *to, int bytes) {
    Device *device = nest->device;
    Emitter *e = &device->emitter;
    int size = dtype_size(from->dtype);
    if (bytes <= size || bytes < LEAST_BYTES || !llvm_equals(from->strides[from->rank - 1], size)) {
        copy_points(nest, from, to);
        return;
    }
    LlvmValue holds = NULL;
    DeviceRef rows = device_assume_rows(device, from, bytes, &holds);
    LLVMBasicBlockRef done = flow_new_block(e, "copied"), otherwise = flow_if(e, holds);
    copy_points(nest, &rows, to);
    LLVMBuildBr(e->builder, done);
    LLVMPositionBuilderAtEnd(e->builder, otherwise);
    copy_as_aligned(nest, from, to, bytes > LEAST_BYTES ? LEAST_BYTES : 0);
    flow_continue_in(e, done);
}

// Each is a group of its own, even if it copies nothing, so that a wait can count them. Its write is noted
// by that wait.
void nest_emit_async_copy(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    const DeviceRef *from = device_ref(device, ir_operand(op, 0)),
                    *to = device_ref(device, ir_operand(op, 1));
    ThreadNest nest = thread_nest_of(device, op);
    device_await(device, to, true);
    LLVMBasicBlockRef after = flow_if(e, scalar_of(e, ir_operand(op, 2)));
    copy_as_aligned(&nest, from, to,
                    device->kernel->assumes_alignment ? 0 : nest.width * dtype_size(from->dtype));
    flow_end_if(e, after);
    ptx(e, PTX_ORDERED, NULL, "cp.async.commit_group;", 0, NULL);
}

void device_emit_async_wait(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    ptx(e, PTX_ORDERED, NULL,
        arena_format(e->arena, "cp.async.wait_group %d;", (int)ir_operand(op, 0)->op->as.constant.i), 0,
        NULL);
    for (int i = 1; i < op->operands.count; i++)
        device_touch(device, device_ref(device, ir_operand(op, i)), true);
}
