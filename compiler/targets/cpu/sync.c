// Copies, semaphores and barriers. A copy is done when it starts, so a wait that is not satisfied at once can
// only be satisfied by another core; the runtime is called only where there are others.
#include "codegen/memory.h"
#include "cpu/calls.h"
#include "ir/fault.h"
#include "targets/cpu/region.h"

// Opens a loop over each of the first `count` axes of a ref that may have run-time extents.
static Nest loop_over(Emitter *e, const Type *type, int count, Point *point) {
    Nest nest = {.count = count};
    for (int axis = 0; axis < count; axis++) {
        nest.loops[axis] = loop_begin(e, llvm_i64(e, 0), emit_extent(e, type, axis), 1);
        point->at[axis] = coordinate_of(e, nest.loops[axis].index);
    }
    return nest;
}

static void transfer_lanes(Emitter *e, const Op *op, const Memory *to, const Point *point, Lanes lanes) {
    LlvmValue elements = op->opcode == OP_FILL
                             ? scalar_of(e, ir_operand(op, 1))
                             : memory_load(e, memory_of_ref(e, ir_operand(op, 0)), point, lanes, NULL, NULL);
    memory_store(e, to, point, lanes, elements, NULL);
}

static void transfer(Emitter *e, const Op *op, const Memory *to) {
    const Type *type = ir_operand(op, 0)->type;
    Point point = {0};
    if (type->rank == 0) {
        transfer_lanes(e, op, to, &point, lanes_for(1));
        return;
    }
    int last = type->rank - 1, width = native_lanes(e, dtype_size(type->dtype));
    Nest nest = loop_over(e, type, last, &point);
    LlvmValue extent = emit_extent(e, type, last), whole = llvm_and_integer(e, extent, -width);
    for (int is_rest = 0; is_rest <= 1; is_rest++) {
        Loop loop =
            loop_begin(e, is_rest ? whole : llvm_i64(e, 0), is_rest ? extent : whole, is_rest ? 1 : width);
        point.at[last] = coordinate_moved(coordinate_of(e, loop.index), 0, !is_rest);
        transfer_lanes(e, op, to, &point, lanes_for(is_rest ? 1 : width));
        loop_end(e, &loop);
    }
    nest_end(e, &nest);
}

void emit_fill_or_copy(Emitter *e, const Op *op) {
    transfer(e, op, memory_of_ref(e, ir_operand(op, op->opcode != OP_FILL)));
}

static LlvmValue count_address(Emitter *e, LlvmValue semaphore) {
    return llvm_byte_offset(e, semaphore, offsetof(TileSemaphore, count));
}

static LlvmValue site_address(Emitter *e, LlvmValue semaphore) {
    return llvm_byte_offset(e, semaphore, offsetof(TileSemaphore, last_added));
}

static void add_to(Emitter *e, const Op *op, LlvmValue semaphore, LlvmValue count) {
    llvm_store(e, llvm_add(e, llvm_load(e, e->i64, count_address(e, semaphore)), count),
               count_address(e, semaphore));
    llvm_store(e, report_site(e, op->span, NULL), site_address(e, semaphore));
}

static void take_from(Emitter *e, const Op *op, const Value *ref, LlvmValue count) {
    LlvmValue address = count_address(e, memory_of_ref(e, ref)->base), held = llvm_load(e, e->i64, address);
    report_fault_if(e, llvm_compare(e, LLVMIntSLT, held, count), op->span, op->parent,
                    fault_endless_wait(e->arena, ref), 2, (Hole[]){{held, DTYPE_I64}, {count, DTYPE_I64}});
    llvm_store(e, llvm_sub(e, held, count), address);
}

// Whether another core may add to a semaphore, which the runtime then has to guard.
static bool is_shared(const Emitter *e, const Value *ref) {
    return e->frame->owner->core && (ref->type->dtype == DTYPE_SEM || e->dataflow->has_remote_copies);
}

// `core` and `device` are as for mesh_peer.
static void emit_signal(Emitter *e, const Op *op, const Value *ref, LlvmValue count, const Value *core,
                        const Value *device) {
    LlvmValue semaphore = memory_of_ref(e, ref)->base;
    if (is_shared(e, ref))
        llvm_call_named(e, "tile_rt_signal", NULL,
                        ARGUMENTS(e->frame->owner->core, semaphore, count, mesh_peer(e, core, device),
                                  report_site(e, op->span, NULL)));
    else
        add_to(e, op, semaphore, count);
}

static void emit_wait(Emitter *e, const Op *op, const Value *ref, LlvmValue count) {
    if (is_shared(e, ref))
        frame_return_if_failed(
            e, llvm_call_named(e, "tile_rt_wait", e->i64,
                               ARGUMENTS(e->frame->owner->core, memory_of_ref(e, ref)->base, count,
                                         report_site(e, op->span, ir_view_root(ref)->name))));
    else
        take_from(e, op, ref, count);
}

// What a copy adds to the semaphore that is this operand.
static LlvmValue copy_count(Emitter *e, const Op *op, int operand) {
    return ir_operand(op, operand)->type->dtype == DTYPE_SEM ? llvm_i64(e, 1)
                                                             : emit_bytes(e, ir_operand(op, 1)->type);
}

static void emit_remote_copy(Emitter *e, const Op *op) {
    const Value *to = ir_operand(op, 1), *core = ir_operand(op, REMOTE_CORE),
                *device = ir_operand(op, REMOTE_DEVICE);
    Memory memory = e->frame->owner->core ? mesh_memory_of_peer(e, to, mesh_peer(e, core, device))
                                          : *memory_of_ref(e, to);
    transfer(e, op, &memory);
    emit_signal(e, op, ir_operand(op, REMOTE_SENT), copy_count(e, op, REMOTE_SENT), NULL, NULL);
    emit_signal(e, op, ir_operand(op, REMOTE_RECEIVED), copy_count(e, op, REMOTE_RECEIVED), core, device);
}

static LlvmValue signal_count(Emitter *e, const Op *op) {
    return llvm_resize(e, scalar_of(e, ir_operand(op, 1)), e->i64, true);
}

static const Value *optional_operand(const Op *op, int index) {
    return index < op->operands.count ? ir_operand(op, index) : NULL;
}

void emit_synchronization(Emitter *e, const Op *op) {
    if (ir_is_remote_copy(op))
        emit_remote_copy(e, op);
    else if (op->opcode == OP_COPY_START)
        emit_signal(e, op, ir_operand(op, 2), copy_count(e, op, 2), NULL, NULL);
    else if (op->opcode == OP_COPY_WAIT)
        emit_wait(e, op, ir_operand(op, 2), copy_count(e, op, 2));
    else if (op->opcode == OP_SIGNAL)
        emit_signal(e, op, ir_operand(op, 0), signal_count(e, op), optional_operand(op, SIGNAL_CORE),
                    optional_operand(op, SIGNAL_DEVICE));
    else if (op->opcode == OP_WAIT)
        emit_wait(e, op, ir_operand(op, 0), signal_count(e, op));
    else if (e->frame->owner->core)
        frame_return_if_failed(
            e, llvm_call_named(e, "tile_rt_barrier", e->i64,
                               ARGUMENTS(e->frame->owner->core, report_site(e, op->span, NULL))));
}

static void check_semaphores(Emitter *e, const Value *ref, const Region *region) {
    Point point = {0};
    Nest nest = loop_over(e, ref->type, ref->type->rank, &point);
    LlvmValue semaphore = memory_address(e, memory_of_ref(e, ref), &point),
              held = llvm_load(e, e->i64, count_address(e, semaphore));
    Message message = fault_semaphore_leak(e->arena, ref);
    report_fault_at_site_if(e, llvm_compare_with(e, LLVMIntNE, held, 0),
                            llvm_load(e, e->pointer, site_address(e, semaphore)), region, message, 1,
                            (Hole[]){{held, DTYPE_I64}});
    nest_end(e, &nest);
}

void emit_end_of_scope(Emitter *e, const Value *ref, const Region *region) {
    if (dtype_is_semaphore(ref->type->dtype) && is_shared(e, ref))
        VEC_PUSH(e->arena, &e->frame->owner->core_semaphores, (Value *)ref);
    else if (dtype_is_semaphore(ref->type->dtype))
        check_semaphores(e, ref, region);
}

void emit_end_of_core(Emitter *e, const Region *body) {
    frame_return_if_failed(e, llvm_call_named(e, "tile_rt_finish", e->i64, ARGUMENTS(e->frame->owner->core)));
    for (int i = 0; i < e->frame->owner->core_semaphores.count; i++)
        check_semaphores(e, e->frame->owner->core_semaphores.items[i], body);
}
