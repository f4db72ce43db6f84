// Panels in shared memory, and the rings through which the producer hands them to the consumers.
//
// An mbarrier goes through phases, and a wait names the parity of the one whose end it needs. On a new
// mbarrier the phase before the first counts as ended, so the producer's first lap does not wait.
#include "targets/cuda/device/hopper.h"

enum { MBARRIER_BYTES = 8, SWIZZLE_SHIFT = 3 };

typedef enum SlotState { SLOT_FULL, SLOT_FREE } SlotState;

static Ring *ring_of(Device *device, const Value *panels) {
    Ring *ring = device->hopper->rings.items;
    while (ring->panels != panels)
        ring++;
    return ring;
}

static LlvmValue shared_address(Device *device, int64_t offset, LlvmValue index, int64_t stride) {
    Emitter *e = &device->emitter;
    LlvmValue start = device_shared_memory(device);
    device_assume_multiple(device, start, PANELS_ALIGNMENT);
    return llvm_add_integer(e, llvm_add(e, start, llvm_mul(e, index, llvm_integer_like(index, stride))),
                            offset);
}

static LlvmValue barrier_of(Device *device, const Ring *ring, LlvmValue slot, SlotState state) {
    return shared_address(device, ring->barriers + (int64_t)state * ring->slots * MBARRIER_BYTES, slot,
                          MBARRIER_BYTES);
}

// The mbarriers keep the accesses to a ring in order, so it needs no footprint.
static void bind_panels(Device *device, const Value *ref, int64_t offset, LlvmValue slot, bool is_ring) {
    Panels panels = panels_of(ref->type);
    DeviceArray array = {IN_SHARED,
                         ref->type,
                         .footprint = {is_ring ? NULL : &device->shared, offset, offset + panels.slot_bytes},
                         .swizzle_shift = SWIZZLE_SHIFT,
                         .swizzle_mask = panels.span - VECTOR_BYTES,
                         .panels = panels};
    DeviceRef bound =
        device_dense_ref(device, array, shared_address(device, offset, slot, panels.slot_bytes));
    for (int axis = 0; axis < bound.rank - 1; axis++)
        bound.strides[axis] =
            llvm_udiv(&device->emitter, bound.strides[axis], llvm_integer_like(slot, panels.count));
    device_bind_ref(device, ref, bound);
}

static RingCursor new_cursor(Emitter *e) {
    return (RingCursor){frame_variable_of(e, LLVMConstNull(e->i32)),
                        frame_variable_of(e, LLVMConstNull(e->i32))};
}

static void advance(Emitter *e, const Ring *ring, RingCursor cursor, LlvmValue moves) {
    LlvmValue next = llvm_add(e, frame_read(e, cursor.slot), llvm_resize(e, moves, e->i32, false));
    LlvmValue wraps = llvm_compare_with(e, LLVMIntEQ, next, ring->slots);
    llvm_store(e, llvm_select(e, wraps, LLVMConstNull(e->i32), next), cursor.slot);
    llvm_store(e, llvm_xor(e, frame_read(e, cursor.phase), llvm_resize(e, wraps, e->i32, false)),
               cursor.phase);
}

static void place_panels(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    Ring ring = {.panels = ir_result(op), .slots = (int)ir_operand(op, 0)->op->as.constant.i};
    ring.offset = device_reserve_shared(device, ring.slots * panels_of(ring.panels->type).slot_bytes);
    bool is_ring = false;
    Ops users = dataflow_users(e->dataflow, ring.panels);
    for (int i = 0; i < users.count; i++) {
        is_ring |= users.items[i]->opcode == OP_RING_TAKE;
        ring.is_multicast |= users.items[i]->opcode == OP_TMA_MULTICAST;
    }
    bind_panels(device, ring.panels, ring.offset, LLVMConstNull(e->i32), is_ring);
    if (!is_ring)
        return;
    ring.filled = new_cursor(e);
    ring.taken = new_cursor(e);
    ring.freed = new_cursor(e);
    VEC_PUSH(e->arena, &device->hopper->rings, ring);
}

// How many blocks' consumers free a ring's slots.
static LlvmValue sharers_of(Emitter *e, const Ring *ring) {
    return ring->is_multicast ? ptx_special_register(e, "cluster.nctarank") : LLVMConstInt(e->i32, 1, false);
}

static void initialize_barriers(Device *device, const Ring *ring) {
    Emitter *e = &device->emitter;
    LlvmValue one = LLVMConstInt(e->i32, 1, false),
              warps = llvm_shift_left(e, sharers_of(e, ring), device->thread_bits - WARP_BITS);
    for (int slot = 0; slot < ring->slots; slot++)
        for (SlotState state = SLOT_FULL; state <= SLOT_FREE; state++)
            ptx(e, PTX_ORDERED, NULL, "mbarrier.init.shared::cta.b64 [$0], $1;",
                ARGUMENTS(barrier_of(device, ring, llvm_integer_like(one, slot), state),
                          state == SLOT_FULL ? one : warps));
}

// Panels come first, since they need the most alignment.
void rings_place(Device *device, const Op *grid) {
    Emitter *e = &device->emitter;
    IR_FOR_EACH_OP (op, ir_grid_body(grid))
        if (op->opcode == OP_PANELS)
            place_panels(device, op);
    LLVMBasicBlockRef after = device_if_first_thread(device);
    for (int i = 0; i < device->hopper->rings.count; i++) {
        Ring *ring = &device->hopper->rings.items[i];
        ring->barriers = device_reserve_shared(device, RING_BARRIER_BYTES);
        initialize_barriers(device, ring);
    }
    ptx(e, PTX_ORDERED, NULL, "fence.mbarrier_init.release.cluster;", 0, NULL);
    flow_end_if(e, after);
}

// With `escape`, it goes there instead once the consumers have faulted.
static void await_phase(Device *device, LlvmValue barrier, LlvmValue parity, LLVMBasicBlockRef escape) {
    Emitter *e = &device->emitter;
    LLVMBasicBlockRef again = flow_new_block(e, "await"), ended = flow_new_block(e, "awaited");
    flow_continue_in(e, again);
    flow_leave_if(e,
                  ptx(e, PTX_ORDERED, e->i1, "mbarrier.try_wait.parity.shared::cta.b64 $0, [$1], $2;",
                      ARGUMENTS(barrier, parity)),
                  ended);
    if (escape) {
        LlvmValue word = ptx(e, PTX_ORDERED, e->i32, "ld.relaxed.cta.shared.b32 $0, [$1];",
                             ARGUMENTS(device->hopper->has_faulted));
        flow_leave_if(e, llvm_compare_with(e, LLVMIntNE, word, 0), escape);
    }
    LLVMBuildBr(e->builder, again);
    LLVMPositionBuilderAtEnd(e->builder, ended);
}

RingSlot ring_acquire(Device *device, const Value *panels) {
    Emitter *e = &device->emitter;
    const Ring *ring = ring_of(device, panels);
    Panels layout = panels_of(panels->type);
    LlvmValue slot = frame_read(e, ring->filled.slot), phase = frame_read(e, ring->filled.phase);
    await_phase(device, barrier_of(device, ring, slot, SLOT_FREE),
                llvm_xor(e, phase, llvm_integer_like(phase, 1)),
                device->hopper->has_faulted ? device->hopper->producer_exit : NULL);
    RingSlot acquired = {shared_address(device, ring->offset, slot, layout.slot_bytes),
                         barrier_of(device, ring, slot, SLOT_FULL)};
    ptx(e, PTX_ORDERED, NULL, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;",
        ARGUMENTS(acquired.barrier, llvm_integer_like(slot, layout.count * layout.bytes_each)));
    advance(e, ring, ring->filled, device_true(device));
    return acquired;
}

// The slots from the cursor on were last filled a lap ago.
void rings_drain(Device *device) {
    Emitter *e = &device->emitter;
    for (int i = 0; i < device->hopper->rings.count; i++) {
        const Ring *ring = &device->hopper->rings.items[i];
        Loop loop = loop_begin(e, llvm_i64(e, 0), llvm_i64(e, ring->slots), 1);
        LlvmValue slot = llvm_resize(e, loop.index, e->i32, false);
        LlvmValue is_behind = llvm_compare(e, LLVMIntUGE, slot, frame_read(e, ring->filled.slot));
        await_phase(device, barrier_of(device, ring, slot, SLOT_FULL),
                    llvm_xor(e, frame_read(e, ring->filled.phase), llvm_resize(e, is_behind, e->i32, false)),
                    NULL);
        loop_end(e, &loop);
    }
}

void ring_emit_take(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    const Ring *ring = ring_of(device, ir_operand(op, 0));
    LlvmValue slot = frame_read(e, ring->taken.slot);
    await_phase(device, barrier_of(device, ring, slot, SLOT_FULL), frame_read(e, ring->taken.phase), NULL);
    bind_panels(device, ring->panels, ring->offset, slot, true);
    advance(e, ring, ring->taken, device_true(device));
}

// Each warp says so once to each block that fills the slot: lane n to the cluster's n-th.
void ring_emit_free(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    const Ring *ring = ring_of(device, ir_operand(op, 0));
    LlvmValue frees = scalar_of(e, ir_operand(op, 1)),
              lane = llvm_and_integer(e, device->thread, WARP_THREADS - 1);
    LlvmValue barrier = barrier_of(device, ring, frame_read(e, ring->freed.slot), SLOT_FREE),
              sharers = sharers_of(e, ring);
    if (ring->is_multicast)
        barrier = ptx(e, PTX_PURE, e->i32, "mapa.shared::cluster.u32 $0, $1, $2;",
                      ARGUMENTS(barrier, llvm_and(e, lane, llvm_add_integer(e, sharers, -1))));
    ptx(e, PTX_COLLECTIVE, NULL, "bar.warp.sync -1;", 0, NULL);
    ptx(e, PTX_ORDERED, NULL,
        arena_format(e->arena, "@$0 mbarrier.arrive.shared::%s.b64 _, [$1];",
                     ring->is_multicast ? "cluster" : "cta"),
        ARGUMENTS(ptx_both(e, frees, llvm_compare(e, LLVMIntULT, lane, sharers)), barrier));
    advance(e, ring, ring->freed, frees);
}
