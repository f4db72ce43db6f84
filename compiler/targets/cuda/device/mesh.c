// A mesh: each core is a thread block of one cooperative launch, and its first thread speaks for it.
//
// Every way of waiting is a wait for a counter in global memory to reach a number: a semaphore, the arrivals
// at barriers, or the cores that have ended. A core that has to wait says for what, under a lock, and checks
// whether any core can still go on. So a deadlock is seen exactly, by the core that completes it.
#include "targets/cuda/device/device.h"

typedef struct WaitingCore {
    int64_t counter; // its address; 0 while the core runs
    int64_t needed;
    int64_t kind, site, note; // for the message
} WaitingCore;

// The start of the mesh's memory. Its semaphores follow.
typedef struct MeshState {
    int64_t lock, has_failed, arrivals, ended;
    WaitingCore cores[];
} MeshState;

// A deadlock is reported at the first core of the first kind.
typedef enum WaitKind { WAIT_SEMAPHORE, WAIT_BARRIER, WAIT_END } WaitKind;

typedef struct DeviceMesh {
    int cores;
    LlvmValue barriers; // a variable: how many this core has reached
    Values semaphores;
    int64_t bytes;
} DeviceMesh;

typedef struct MeshWait {
    WaitKind kind;
    LlvmValue counter, needed;
    Span span;
    const char *note; // a format with holes for what is needed and what is there
} MeshWait;

static LlvmValue state_field(Device *device, size_t offset) {
    return llvm_add_integer(&device->emitter, device_header(device, offsetof(TileCudaHeader, workspace)),
                            (int64_t)offset);
}

static LlvmValue core_field(Device *device, LlvmValue core, size_t offset) {
    Emitter *e = &device->emitter;
    return llvm_add(e, state_field(device, offsetof(MeshState, cores) + offset),
                    llvm_mul(e, core, llvm_i64(e, sizeof(WaitingCore))));
}

#define READ_CORE(device, core, field)                                                                       \
    ptx_load_acquire(&(device)->emitter, core_field(device, core, offsetof(WaitingCore, field)))
#define WRITE_CORE(device, field, value)                                                                     \
    ptx_store_release(                                                                                       \
        &(device)->emitter,                                                                                  \
        core_field(device, frame_read(&(device)->emitter, (device)->step), offsetof(WaitingCore, field)),    \
        value)

void mesh_begin(Device *device, int cores) {
    Emitter *e = &device->emitter;
    device->mesh = ARENA_NEW(e->arena, DeviceMesh);
    *device->mesh = (DeviceMesh){.cores = cores,
                                 .barriers = frame_variable_of(e, llvm_i64(e, 0)),
                                 .bytes = (int64_t)(sizeof(MeshState) + (size_t)cores * sizeof(WaitingCore))};
}

void mesh_add_semaphores(Device *device, const Value *ref) {
    Emitter *e = &device->emitter;
    DeviceMesh *mesh = device->mesh;
    int64_t bytes = type_count(ref->type) * (int64_t)sizeof(TileSemaphore);
    // In the entry block, since they are checked when the core ends, whatever their scope.
    LLVMBasicBlockRef current = frame_visit(e, e->frame->entry, NULL);
    LlvmValue address = llvm_add(e, state_field(device, (size_t)mesh->bytes),
                                 llvm_mul(e, frame_read(e, device->step), llvm_i64(e, bytes)));
    frame_visit(e, current, NULL);
    device_bind_ref(
        device, ref,
        device_dense_ref(device, (DeviceArray){IN_GLOBAL, ref->type, .core_bytes = bytes}, address));
    mesh->bytes += mesh->cores * bytes;
    VEC_PUSH(e->arena, &mesh->semaphores, (Value *)ref);
}

void mesh_fail(Device *device) {
    ptx_store_release(&device->emitter, state_field(device, offsetof(MeshState, has_failed)),
                      llvm_i64(&device->emitter, 1));
}

static LlvmValue has_failed(Device *device) {
    Emitter *e = &device->emitter;
    return llvm_compare_with(e, LLVMIntNE,
                             ptx_load_acquire(e, state_field(device, offsetof(MeshState, has_failed))), 0);
}

// Ends the block if any of its threads says so.
static void stop_if(Device *device, LlvmValue stops) {
    Emitter *e = &device->emitter;
    LLVMBasicBlockRef after = flow_if_unlikely(e, ptx_barrier_any(e, stops));
    device_stop(device);
    LLVMPositionBuilderAtEnd(e->builder, after);
}

void mesh_poll(Device *device) {
    stop_if(device, has_failed(device));
}

static void record_deadlock(Device *device, LlvmValue site) {
    Emitter *e = &device->emitter;
    Text format = {.arena = e->arena};
    text_add(&format, "%m: error: nothing can end this wait: no core can go on [deadlock]\n%m");
    for (int core = 0; core < device->mesh->cores; core++)
        text_format(&format, "%snote: core %d %%m", core ? "\n" : "", core);
    LLVMBasicBlockRef after = device_begin_fault_record(
        device, llvm_i64(e, device_message(device, TILE_ERROR_DEADLOCK, text_string(&format))));
    device_set_fault_value(device, llvm_i64(e, 0), device_site_position(device, site));
    device_set_fault_value(device, llvm_i64(e, 3), device_site_excerpt(device, site));
    Loop loop = loop_begin(e, llvm_i64(e, 0), llvm_i64(e, device->mesh->cores), 1);
    LlvmValue values[] = {READ_CORE(device, loop.index, note), READ_CORE(device, loop.index, needed),
                          ptx_load_acquire(e, READ_CORE(device, loop.index, counter))};
    for (int i = 0; i < COUNT_OF(values); i++)
        device_set_fault_value(device, llvm_add_integer(e, llvm_mul(e, loop.index, llvm_i64(e, 3)), 6 + i),
                               values[i]);
    loop_end(e, &loop);
    device_end_fault_record(device, after);
}

// With the lock held.
static void detect_deadlock(Device *device) {
    Emitter *e = &device->emitter;
    LLVMBasicBlockRef can_go_on = flow_new_block(e, "alive");
    LlvmValue kind = frame_variable_of(e, llvm_i64(e, WAIT_END)), site = frame_variable_of(e, llvm_i64(e, 0));
    Loop loop = loop_begin(e, llvm_i64(e, 0), llvm_i64(e, device->mesh->cores), 1);
    LlvmValue counter = READ_CORE(device, loop.index, counter);
    flow_leave_if(e, llvm_compare_with(e, LLVMIntEQ, counter, 0), can_go_on);
    LlvmValue needed = READ_CORE(device, loop.index, needed), own_kind = READ_CORE(device, loop.index, kind);
    flow_leave_if(e, llvm_compare(e, LLVMIntSGE, ptx_load_acquire(e, counter), needed), can_go_on);
    LLVMBasicBlockRef after = flow_if(e, llvm_compare(e, LLVMIntSLT, own_kind, frame_read(e, kind)));
    llvm_store(e, own_kind, kind);
    llvm_store(e, READ_CORE(device, loop.index, site), site);
    flow_end_if(e, after);
    loop_end(e, &loop);
    record_deadlock(device, frame_read(e, site));
    flow_continue_in(e, can_go_on);
}

// For the first thread. Returns whether the mesh has failed.
static LlvmValue wait_alone(Device *device, MeshWait wait) {
    Emitter *e = &device->emitter;
    LlvmValue lock = state_field(device, offsetof(MeshState, lock));
    ptx_lock(e, lock);
    WRITE_CORE(device, counter, wait.counter);
    WRITE_CORE(device, needed, wait.needed);
    WRITE_CORE(device, kind, llvm_i64(e, wait.kind));
    WRITE_CORE(device, site, device_site(device, wait.span));
    WRITE_CORE(device, note, llvm_i64(e, device_message(device, TILE_OK, wait.note)));
    detect_deadlock(device);
    ptx_unlock(e, lock);

    LLVMBasicBlockRef again = flow_new_block(e, "spin"), done = flow_new_block(e, "woken");
    flow_continue_in(e, again);
    LlvmValue failed = has_failed(device);
    flow_leave_if(
        e, llvm_or(e, failed, llvm_compare(e, LLVMIntSGE, ptx_load_acquire(e, wait.counter), wait.needed)),
        done);
    ptx_pause(e);
    LLVMBuildBr(e->builder, again);
    LLVMPositionBuilderAtEnd(e->builder, done);

    ptx_lock(e, lock);
    WRITE_CORE(device, counter, llvm_i64(e, 0));
    if (wait.kind == WAIT_SEMAPHORE)
        ptx_atomic_add(e, wait.counter, llvm_sub(e, llvm_i64(e, 0), wait.needed));
    ptx_unlock(e, lock);
    return failed;
}

static void emit_wait(Device *device, MeshWait wait) {
    Emitter *e = &device->emitter;
    LlvmValue stops = frame_variable_of(e, LLVMConstNull(e->i1));
    if (wait.kind != WAIT_SEMAPHORE) // the other cores will take all that this one wrote to be there
        device_barrier(device);
    LLVMBasicBlockRef after = device_if_first_thread(device);
    if (wait.kind != WAIT_SEMAPHORE)
        ptx_atomic_add(e, wait.counter, llvm_i64(e, 1));
    llvm_store(e, wait_alone(device, wait), stops);
    flow_end_if(e, after);
    stop_if(device, frame_read(e, stops));
}

static void emit_signal(Device *device, const Op *op, const DeviceRef *semaphore, LlvmValue count) {
    Emitter *e = &device->emitter;
    LlvmValue core = op->operands.count > 2 ? llvm_resize(e, scalar_of(e, ir_operand(op, 2)), e->i64, true)
                                            : frame_read(e, device->step);
    LlvmValue address = llvm_add(e, semaphore->address,
                                 llvm_mul(e, llvm_sub(e, core, frame_read(e, device->step)),
                                          llvm_i64(e, semaphore->array->core_bytes)));
    device_barrier(device);
    LLVMBasicBlockRef after = device_if_first_thread(device);
    ptx_store_release(e, llvm_add_integer(e, address, offsetof(TileSemaphore, last_added)),
                      device_site(device, op->span));
    ptx_atomic_add(e, address, count);
    flow_end_if(e, after);
}

void mesh_emit_synchronization(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    int64_t number = 0;
    llvm_is_integer(report_position(e, op->span), &number);
    const char *position = device->module->messages.items[number].format;
    if (op->opcode == OP_BARRIER) {
        LlvmValue reached = llvm_add_integer(e, frame_read(e, device->mesh->barriers), 1);
        llvm_store(e, reached, device->mesh->barriers);
        emit_wait(device, (MeshWait){WAIT_BARRIER, state_field(device, offsetof(MeshState, arrivals)),
                                     llvm_mul(e, reached, llvm_i64(e, device->mesh->cores)), op->span,
                                     arena_format(e->arena, "waits at the barrier at %s", position)});
        return;
    }
    const DeviceRef *semaphore = device_ref(device, ir_operand(op, 0));
    LlvmValue count = llvm_resize(e, scalar_of(e, ir_operand(op, 1)), e->i64, true);
    const char *name = report_literal(e->arena, ir_view_root(ir_operand(op, 0))->name);
    if (op->opcode == OP_SIGNAL)
        emit_signal(device, op, semaphore, count);
    else
        emit_wait(device, (MeshWait){WAIT_SEMAPHORE, semaphore->address, count, op->span,
                                     arena_format(e->arena, "waits at %s for %%d on '%s', which holds %%d",
                                                  position, name)});
}

// Once every core has ended, no signal is still to come.
void mesh_end(Device *device, const Region *body) {
    Emitter *e = &device->emitter;
    const DeviceMesh *mesh = device->mesh;
    emit_wait(device, (MeshWait){WAIT_END, state_field(device, offsetof(MeshState, ended)),
                                 llvm_i64(e, mesh->cores), (Span){0}, "has ended"});
    for (int i = 0; i < mesh->semaphores.count; i++)
        device_check_semaphores(device, mesh->semaphores.items[i], body);
    device->kernel->mesh_bytes = divide_up(mesh->bytes, WORKSPACE_ALIGNMENT) * WORKSPACE_ALIGNMENT;
}
