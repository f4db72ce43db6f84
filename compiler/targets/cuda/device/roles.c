// The frame of a Hopper kernel: parts its threads into the producer and the consumers, and has each role go
// through the block's steps.
#include "targets/cuda/device/hopper.h"

enum {
    // Named barriers. A warpgroup waits for its turn at FIRST_TURN plus its number.
    CONSUMERS_BARRIER = 1,
    FIRST_TURN = 2,
    PRODUCER_REGISTERS = 40,
    MOST_CONSUMER_REGISTERS = 232,
    REGISTER_GRAIN = 8,
};

static void collective(Device *device, const char *text) {
    ptx(&device->emitter, PTX_COLLECTIVE, NULL, text, 0, NULL);
}

static void use_turn_barrier(Device *device, const char *instruction, LlvmValue warpgroup) {
    Emitter *e = &device->emitter;
    ptx(e, PTX_COLLECTIVE, NULL, arena_format(e->arena, "%s $0, %d;", instruction, 2 * WARPGROUP_THREADS),
        ARGUMENTS(llvm_add_integer(e, warpgroup, FIRST_TURN)));
}

static void await_turn(Device *device) {
    use_turn_barrier(device, "bar.sync", device->hopper->warpgroup);
}

void hopper_pass_turn(Device *device) {
    LlvmValue own = device->hopper->warpgroup;
    use_turn_barrier(device, "bar.arrive", llvm_xor(&device->emitter, own, llvm_integer_like(own, 1)));
}

// The second warpgroup gives the first its first turn, and so one is left over at the end.
static void in_warpgroup(Device *device, int warpgroup, void (*emit)(Device *device)) {
    Emitter *e = &device->emitter;
    LLVMBasicBlockRef after =
        flow_if(e, llvm_compare_with(e, LLVMIntEQ, device->hopper->warpgroup, warpgroup));
    emit(device);
    flow_end_if(e, after);
}

// The other warpgroup could never come to the barrier while this one had the turn.
void hopper_barrier(Device *device) {
    if (device->hopper->has_turn)
        hopper_pass_turn(device);
    collective(device, arena_format(device->emitter.arena, "bar.sync %d, %d;", CONSUMERS_BARRIER,
                                    1 << device->thread_bits));
    if (device->hopper->has_turn)
        await_turn(device);
}

// Threads that have ended are not waited for.
static void cluster_barrier(Device *device) {
    collective(device, "barrier.cluster.arrive.aligned;");
    collective(device, "barrier.cluster.wait.aligned;");
}

// A block must outlive its stores, and what the rest of its cluster does to its mbarriers.
static void end_consumers(Device *device) {
    if (holds_op(device->kernel->op, OP_TMA_STORE))
        tma_wait_for_stores(device);
    if (device->hopper->takes_turns)
        in_warpgroup(device, 0, await_turn);
    if (device->hopper->settings->cluster > 1)
        cluster_barrier(device);
}

// Each warpgroup comes to the same fault. The producer has loaded all that they need up to there.
void hopper_stop(Device *device) {
    collective(device, "wgmma.wait_group.sync.aligned 0;");
    ptx(&device->emitter, PTX_ORDERED, NULL, "st.relaxed.cta.shared.b32 [$0], 1;",
        ARGUMENTS(device->hopper->has_faulted));
    end_consumers(device);
}

void hopper_emit_op(Device *device, const Op *op) {
    switch (op->opcode) {
    case OP_TMA_LOAD:
    case OP_TMA_MULTICAST: tma_emit_load(device, op); break;
    case OP_TMA_STORE: tma_emit_store(device, op); break;
    case OP_TMA_WAIT:
        tma_wait_for_stores(device);
        device_touch(device, device_ref(device, ir_operand(op, 0)), false);
        break;
    case OP_RING_TAKE: ring_emit_take(device, op); break;
    case OP_RING_FREE: ring_emit_free(device, op); break;
    case OP_PRODUCT_WAIT: wgmma_emit_wait(device, op); break;
    case OP_TURN_BEGIN:
        device_await_writes(device);
        await_turn(device);
        device->hopper->has_turn = true;
        break;
    case OP_TURN_END:
        hopper_pass_turn(device);
        device->hopper->has_turn = false;
        break;
    default: break; // panels have been placed, and the producer has its own code
    }
}

// All threads start with an equal share of the registers, and the producer's warpgroup gives up most of its
// own.
static void share_out_registers(Device *device, bool is_producer) {
    int threads = device->kernel->threads, consumers = threads - WARPGROUP_THREADS;
    int equal = device->hopper->registers;
    int most = (equal * threads - PRODUCER_REGISTERS * WARPGROUP_THREADS) / consumers & -REGISTER_GRAIN;
    if (equal < MOST_CONSUMER_REGISTERS)
        collective(device,
                   arena_format(device->emitter.arena, "setmaxnreg.%s.sync.aligned.u32 %d;",
                                is_producer ? "dec" : "inc", is_producer ? PRODUCER_REGISTERS : most));
}

static void emit_producer(Device *device, const Op *grid) {
    Emitter *e = &device->emitter;
    LLVMBasicBlockRef done = flow_new_block(e, "producer_done");
    device->hopper->producer_exit = flow_new_block(e, "producer_exit");
    share_out_registers(device, true);
    flow_leave_if(e,
                  llvm_compare_with(e, LLVMIntNE,
                                    ptx_uniform(e, llvm_shift_right(e, device->thread, WARP_BITS)),
                                    1 << (device->thread_bits - WARP_BITS)),
                  done);
    flow_leave_if(e, llvm_not(e, ptx(e, PTX_COLLECTIVE, e->i1, "elect.sync _|$0, -1;", 0, NULL)), done);
    tma_prefetch_maps(device);
    StepLoop steps = device_begin_steps(device, grid);
    IR_FOR_EACH_OP (op, ir_grid_body(grid))
        if (op->opcode == OP_CONSTANT)
            device_emit_op(device, op);
        else if (op->opcode == OP_PRODUCER)
            device_emit_statements(device, op->regions.items[0]);
    device_end_steps(device, steps);
    flow_continue_in(e, device->hopper->producer_exit);
    if (device->hopper->has_faulted) // else the consumers wait for every load
        rings_drain(device);
    flow_continue_in(e, done);
    LLVMBuildRetVoid(e->builder);
}

static void emit_consumers(Device *device, const Op *grid) {
    share_out_registers(device, false);
    if (device->hopper->takes_turns)
        in_warpgroup(device, 1, hopper_pass_turn);
    StepLoop steps = device_begin_steps(device, grid);
    device_emit_statements(device, ir_grid_body(grid));
    device_end_steps(device, steps);
    end_consumers(device);
}

static void clear_fault_word(Device *device) {
    Emitter *e = &device->emitter;
    device->hopper->has_faulted =
        llvm_add_integer(e, device_shared_memory(device), device_reserve_shared(device, 4));
    LLVMBasicBlockRef after = device_if_first_thread(device);
    ptx(e, PTX_ORDERED, NULL, "st.shared.b32 [$0], 0;", ARGUMENTS(device->hopper->has_faulted));
    flow_end_if(e, after);
}

void hopper_emit_grid(Device *device, const Op *grid) {
    Emitter *e = &device->emitter;
    Hopper *hopper = device->hopper = ARENA_NEW(e->arena, Hopper);
    *hopper = (Hopper){.settings = &grid->as.grid->gpu,
                       .registers = BLOCK_REGISTERS / grid->as.grid->gpu.resident / device->kernel->threads &
                                    -REGISTER_GRAIN,
                       .warpgroup = ptx_uniform(e, llvm_shift_right(e, device->thread, WARPGROUP_BITS)),
                       .takes_turns = holds_op(grid, OP_TURN_BEGIN)};
    rings_place(device, grid);
    if (may_fault(grid))
        clear_fault_word(device);
    if (hopper->settings->cluster > 1)
        cluster_barrier(device);
    else
        collective(device, "bar.sync 0;");
    LLVMBasicBlockRef consumers =
        flow_if(e, llvm_compare_with(e, LLVMIntEQ, hopper->warpgroup, hopper->settings->warpgroups));
    emit_producer(device, grid);
    LLVMPositionBuilderAtEnd(e->builder, consumers);
    emit_consumers(device, grid);
}
