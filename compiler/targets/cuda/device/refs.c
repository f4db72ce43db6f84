// Gives scratch its place, and follows views. A buffer goes to shared memory while there is room, and then to
// the block's workspace in global memory, so no block is too large to run.
#include "targets/cuda/device/device.h"

#include <limits.h>

enum {
    BUFFER_ALIGNMENT = 128,      // a row of all 32 banks, which a swizzle stays inside
    MESH_SHARED_BYTES = 8 << 10, // every core of a mesh must be on the GPU at once
};

void device_bind_ref(Device *device, const Value *ref, DeviceRef to) {
    Arena *arena = device->emitter.arena;
    map_put(arena, &device->refs, ref, arena_copy(arena, &to, sizeof to));
}

DeviceRef device_dense_ref(Device *device, DeviceArray array, LlvmValue address) {
    Emitter *e = &device->emitter;
    const Type *type = array.type;
    DeviceRef ref = {.array = arena_copy(e->arena, &array, sizeof array),
                     .dtype = type->dtype,
                     .rank = type->rank,
                     .address = address};
    LlvmValue stride = llvm_integer_like(address, element_size(type->dtype));
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        ref.strides[axis] = stride;
        stride = llvm_mul(e, stride, llvm_resize(e, emit_extent(e, type, axis), LLVMTypeOf(address), true));
    }
    return ref;
}

LlvmValue device_shared_memory(Device *device) {
    Emitter *e = &device->emitter;
    LlvmValue memory = LLVMGetNamedGlobal(e->module, "tile_shared");
    if (!memory) {
        memory = LLVMAddGlobalInAddressSpace(e->module, LLVMArrayType2(e->i8, 0), "tile_shared",
                                             SHARED_ADDRESS_SPACE);
        LLVMSetAlignment(memory, PANELS_ALIGNMENT);
    }
    return LLVMBuildFreeze(e->builder, LLVMConstPtrToInt(memory, e->i32), "shared");
}

int64_t device_reserve_shared(Device *device, int64_t bytes) {
    return buffers_place(device->emitter.arena, &device->shared,
                         divide_up(bytes, BUFFER_ALIGNMENT) * BUFFER_ALIGNMENT, 0, INT_MAX);
}

// Places a buffer unless that takes the pool past `most` bytes; -1 then.
static int64_t try_to_place(Arena *arena, BufferPool *pool, int64_t bytes, int first, int last,
                            int64_t most) {
    BufferPool trial = {.bytes = pool->bytes};
    for (int i = 0; i < pool->live.count; i++)
        VEC_PUSH(arena, &trial.live, pool->live.items[i]);
    int64_t offset = buffers_place(arena, &trial, bytes, first, last);
    if (trial.bytes > most)
        return -1;
    *pool = trial;
    return offset;
}

static DeviceRef allocate(Device *device, const Type *type, int last_use) {
    Emitter *e = &device->emitter;
    int64_t bytes =
        divide_up(type_count(type) * dtype_size(type->dtype), BUFFER_ALIGNMENT) * BUFFER_ALIGNMENT;
    int now = dataflow_position(e->dataflow, e->op);
    int64_t offset = try_to_place(e->arena, &device->shared, bytes, now, last_use,
                                  device->mesh ? MESH_SHARED_BYTES : device->most_shared_bytes);
    bool is_shared = offset >= 0;
    if (!is_shared)
        offset = buffers_place(e->arena, &device->workspace, bytes, now, last_use);
    LlvmValue base = is_shared ? device_shared_memory(device) : device->block_workspace;
    device_assume_multiple(device, base, BUFFER_ALIGNMENT);
    DeviceArray array = {
        is_shared ? IN_SHARED : IN_GLOBAL, type,
        .footprint = {is_shared ? &device->shared : &device->workspace, offset, offset + bytes}};
    return device_dense_ref(device, array, llvm_add_integer(e, base, offset));
}

DeviceRef device_temporary(Device *device, Dtype dtype, int64_t count) {
    Emitter *e = &device->emitter;
    return allocate(device, type_tile(e->arena, dtype, 1, &count), dataflow_end(e->dataflow, e->op));
}

// Eight rows then cover all banks. Rows whose length is no power of two are spread over them by that alone.
static void swizzle(DeviceArray *array) {
    const Type *type = array->type;
    int64_t row_bytes = type->rank > 1 ? type->shape[type->rank - 1] * dtype_size(type->dtype) : 0;
    if (array->space != IN_SHARED || row_bytes <= VECTOR_BYTES || !is_power_of_two(row_bytes))
        return;
    array->swizzle_shift = __builtin_ctzll((uint64_t)greatest(row_bytes, BUFFER_ALIGNMENT) / VECTOR_BYTES);
    array->swizzle_mask = (int)least(row_bytes, BUFFER_ALIGNMENT) - VECTOR_BYTES;
}

// Zeroed, since LLVM takes a read of a variable that was never written as licence to do anything.
static DeviceRef allocate_registers(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    const Type *type = ir_result(op)->type;
    int64_t count = layout_registers(op->layout, type);
    DeviceArray array = {IN_REGISTERS, type, .layout = op->layout,
                         .variables = ARENA_ARRAY(e->arena, LlvmValue, count)};
    for (int64_t i = 0; i < count; i++)
        array.variables[i] = frame_variable_of(e, LLVMConstNull(llvm_type(e, type->dtype)));
    return (DeviceRef){
        .array = arena_copy(e->arena, &array, sizeof array), .dtype = type->dtype, .rank = type->rank};
}

void device_emit_scratch(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    const Value *ref = ir_result(op);
    if (dtype_is_semaphore(ref->type->dtype)) {
        device_emit_semaphores(device, ref);
    } else if (op->layout) {
        EMITTER_REMARK(e, "memory", "'%s', %s, is in registers", ref->name,
                       type_describe(e->arena, ref->type));
        device_bind_ref(device, ref, allocate_registers(device, op));
    } else if (type_is_static(ref->type)) { // the host has placed the others
        DeviceRef buffer = allocate(device, ref->type, liveness_last_use(e->liveness, ref));
        EMITTER_REMARK(e, "memory", "'%s', %s, is in %s memory", ref->name,
                       type_describe(e->arena, ref->type),
                       buffer.array->space == IN_SHARED ? "shared" : "global");
        if (map_get(&device->read_across, ref))
            swizzle(buffer.array);
        device_bind_ref(device, ref, buffer);
    }
}

LlvmValue device_extent(Device *device, const Value *ref, int axis) {
    const DeviceArray *array = device_ref(device, ref)->array;
    const Size *size = ref->type->sizes[axis];
    if (array->row_length && size && size_equal(size, array->type->sizes[array->type->rank - 1]))
        return array->row_length;
    return emit_extent(&device->emitter, ref->type, axis);
}

// No such view overhangs: steps-to-loops gives its block a buffer.
static DeviceRef reinterpreted(Device *device, const DeviceRef *source, const Op *op) {
    Emitter *e = &device->emitter;
    const Type *from = ir_operand(op, 0)->type, *to = ir_result(op)->type;
    DeviceRef view = *source;
    view.dtype = to->dtype;
    view.rank = to->rank;
    view.alignment = (int)least(device_alignment(source), dtype_size(to->dtype));
    LlvmValue size = llvm_integer_like(view.address, dtype_size(to->dtype));
    if (dtype_size(from->dtype) != dtype_size(to->dtype))
        view.strides[to->rank - 1] = size;
    else
        emit_regrouped_strides(e, op, size, view.strides);
    return view;
}

void device_emit_view(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    const DeviceRef *source = device_ref(device, ir_operand(op, 0));
    if (op->opcode == OP_REINTERPRET) {
        device_bind_ref(device, ir_result(op), reinterpreted(device, source, op));
        return;
    }
    DeviceRef view = {.array = source->array,
                      .dtype = source->dtype,
                      .rank = ir_result(op)->type->rank,
                      .alignment = source->alignment,
                      .address = source->address};
    for (int i = 0; i < source->guards.count; i++)
        VEC_PUSH(e->arena, &view.guards, source->guards.items[i]);
    for (int i = 0, from = 0, to = 0; i < op->as.subscripts.count; i++) {
        Subscript item = op->as.subscripts.items[i];
        if (item.kind == SUBSCRIPT_NEW) {
            view.strides[to++] = llvm_integer_like(view.address, 0);
            continue;
        }
        LlvmValue start = scalar_of(e, ir_operand(op, 1 + from)), stride = source->strides[from];
        int axis = item.kind == SUBSCRIPT_RANGE ? to++ : -1;
        view.address =
            llvm_add(e, view.address, llvm_mul(e, llvm_resize(e, start, LLVMTypeOf(stride), true), stride));
        if (axis >= 0)
            view.strides[axis] = llvm_mul(e, stride, llvm_integer_like(stride, item.step));
        for (int j = 0; j < source->guards.count; j++) {
            Guard old = source->guards.items[j];
            if (old.axis == from)
                view.guards.items[j] =
                    (Guard){axis, old.step * item.step,
                            llvm_add(e, old.start, llvm_mul(e, start, llvm_integer_like(start, old.step))),
                            old.extent, old.pad};
        }
        if (op->as.subscripts.overhang >> from & 1) {
            LlvmValue extent = llvm_resize(e, device_extent(device, ir_operand(op, 0), from), e->i32, true);
            VEC_PUSH(e->arena, &view.guards, (Guard){axis, item.step, start, extent, op->as.subscripts.pad});
        }
        from++;
    }
    device_bind_ref(device, ir_result(op), view);
}
