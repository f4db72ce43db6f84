// Meshes: a thread for each core of each device, and the copies between them.
//
// All the threads run one task, each in a workspace of the same layout. So another core's scratch is at the
// same offset in its workspace. Where its operands are, each core writes there as the kernel begins.
#include "codegen/memory.h"
#include "targets/cpu/region.h"

static int cores_of(const Op *grid) {
    Scalar cores = {.i = 1};
    if (grid->as.grid->kind != GRID_STEPS)
        ir_constant(ir_operand(grid, 0), &cores);
    return (int)cores.i;
}

// Counts the cores of all the devices.
static LlvmValue own_number(const Emitter *e) {
    return LLVMGetParam(e->frame->owner->function, 3);
}

static void bind_digit(Emitter *e, const Value *index, int64_t weight, int64_t size) {
    LlvmValue digit = llvm_urem(e, llvm_udiv(e, own_number(e), llvm_i64(e, weight)), llvm_i64(e, size));
    emitter_bind(e, index, llvm_resize(e, digit, e->i32, true));
}

void threads_begin(Emitter *e, const Op *grid) {
    Devices devices = ir_devices_of(grid);
    LlvmValue function = frame_begin_task(e, "core", grid->span);
    e->frame->core = LLVMGetParam(function, 1);
    int weight = e->frame->cores_of_device = cores_of(grid);
    if (grid->as.grid->kind != GRID_STEPS)
        bind_digit(e, ir_grid_body(grid)->arguments.items[0], 1, weight);
    for (int axis = devices.rank - 1; axis >= 0; weight *= devices.sizes[axis--])
        bind_digit(e, ir_device_index(&devices, axis), weight, devices.sizes[axis]);
}

// An array of "x = 0, y = 0", "x = 0, y = 1" and so on.
static LlvmValue device_names(Emitter *e, const Devices *devices) {
    LlvmValue *names = ARENA_ARRAY(e->arena, LlvmValue, devices->count);
    for (int device = 0; device < devices->count; device++) {
        Text text = {.arena = e->arena};
        for (int axis = 0, weight = devices->count; axis < devices->rank; axis++) {
            const char *name = ir_device_index(devices, axis)->name;
            weight /= devices->sizes[axis];
            text_format(&text, "%s%s = %d", axis ? ", " : "", name ? name : "index",
                        device / weight % devices->sizes[axis]);
        }
        names[device] = llvm_string(e, text_string(&text));
    }
    return llvm_private_constant(e, LLVMConstArray2(e->pointer, names, (uint64_t)devices->count), "devices");
}

void threads_end(Emitter *e, const Op *grid) {
    Devices devices = ir_devices_of(grid);
    emit_end_of_core(e, grid->as.grid->kind == GRID_STEPS ? grid->parent : ir_grid_body(grid));
    Task task = frame_end_task(e);
    LlvmValue workspace = llvm_i64(e, task.workspace_bytes), cores = llvm_i64(e, cores_of(grid)),
              zeroed = llvm_i64(e, task.zeroed_bytes);
    frame_return_if_failed(
        e, devices.rank
               ? llvm_call_named(e, "tile_rt_devices", e->i64,
                                 ARGUMENTS(task.function, task.environment, workspace, cores, zeroed,
                                           llvm_i64(e, devices.count), device_names(e, &devices)))
               : llvm_call_named(e, "tile_rt_mesh", e->i64,
                                 ARGUMENTS(task.function, task.environment, workspace, cores, zeroed)));
}

void emit_device_loop(Emitter *e, const Op *loop) {
    const Op *grid = ir_kernel_grid(e->dataflow->func);
    bool is_outermost = !loop->parent->parent;
    if (is_outermost)
        threads_begin(e, grid);
    emit_region(e, loop->regions.items[0]);
    if (is_outermost)
        threads_end(e, grid);
}

void mesh_publish_operands(Emitter *e, const Op *grid) {
    bool has_any = false;
    for (int i = 0; e->frame->owner->core && i < grid->as.grid->bindings.count; i++) {
        const Binding *binding = &grid->as.grid->bindings.items[i];
        if (binding->role == ROLE_SCRATCH || !map_get(&e->dataflow->receivers, ir_grid_block(grid, i)))
            continue;
        LlvmValue slot = frame_allocate_in(e, AREA_LASTING, sizeof(void *));
        llvm_store(e, memory_of_ref(e, ir_grid_source(grid, i))->base, slot);
        map_put(e->arena, e->bound, binding, slot);
        has_any = true;
    }
    if (has_any)
        frame_return_if_failed(e,
                               llvm_call_named(e, "tile_rt_begin", e->i64, ARGUMENTS(e->frame->owner->core)));
}

LlvmValue mesh_peer(Emitter *e, const Value *core, const Value *device) {
    if (!core)
        return own_number(e);
    LlvmValue cores = llvm_i64(e, e->frame->owner->cores_of_device);
    LlvmValue chip =
        device ? llvm_resize(e, scalar_of(e, device), e->i64, true) : llvm_udiv(e, own_number(e), cores);
    return llvm_add(e, llvm_mul(e, chip, cores), llvm_resize(e, scalar_of(e, core), e->i64, true));
}

static LlvmValue in_workspace_of(Emitter *e, LlvmValue peer, LlvmValue address) {
    return llvm_call_named(e, "tile_rt_peer_address", e->pointer,
                           ARGUMENTS(e->frame->owner->core, address, peer));
}

Memory mesh_memory_of_peer(Emitter *e, const Value *ref, LlvmValue peer) {
    Memory memory = *memory_of_ref(e, ref);
    const Binding *binding = ir_binding_of(ir_view_root(ref));
    LlvmValue slot = binding ? map_get(e->bound, binding) : NULL;
    memory.origin = NULL;
    if (!slot) {
        memory.base = in_workspace_of(e, peer, memory.base);
        return memory;
    }
    LlvmValue offset =
        llvm_sub(e, llvm_cast(e, LLVMPtrToInt, memory.base, e->i64), llvm_load(e, e->i64, slot));
    memory.base = LLVMBuildGEP2(e->builder, e->i8, llvm_load(e, e->pointer, in_workspace_of(e, peer, slot)),
                                &offset, 1, "");
    return memory;
}
