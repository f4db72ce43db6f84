// Walks a region and emits each op that does its work where it stands.
#include "targets/cpu/region.h"

#include "codegen/arithmetic.h"
#include "ir/fault.h"
#include "targets/cpu/loops/nest.h"
#include "targets/cpu/loops/prefetch.h"
#include "targets/cpu/loops/shuffle.h"

enum { MOST_INLINE_NESTS = 32 };

LlvmValue emit_checked_bytes(Emitter *e, const Value *ref, Span span) {
    const Type *type = ref->type;
    if (type_is_static(type) && type_count(type) < INT64_MAX / element_size(type->dtype))
        return llvm_i64(e, type_count(type) * element_size(type->dtype));
    LlvmValue bytes = llvm_i64(e, element_size(type->dtype)), too_many = LLVMConstNull(e->i1);
    for (int axis = 0; axis < type->rank; axis++) {
        LlvmValue overflowed = LLVMConstNull(e->i1),
                  extent = emit_size(e, type_extent(e->arena, type, axis), &overflowed);
        extent = llvm_select(e, overflowed, llvm_i64(e, INT64_MAX), extent);
        if (type->shape[axis] == EXTENT_DYNAMIC && type->sizes[axis]->kind != SIZE_DIM)
            report_fault_if(e, llvm_compare_with(e, LLVMIntUGT, extent, LIMIT_EXTENT), span, NULL,
                            fault_bad_extent(e->arena, ref, axis), 1, (Hole[]){{extent, DTYPE_I64}});
        bytes = emit_checked(e, ELEMENTWISE_MUL, bytes, extent, &too_many);
    }
    const char *format = arena_format(e->arena, "'%s', %s, has more bytes than memory can", ref->name,
                                      type_describe(e->arena, type));
    report_fault_if(e, too_many, span, NULL, (Message){.code = "shape", .format = format}, 0, NULL);
    return bytes;
}

bool scratch_is_used(const Emitter *e, const Value *ref) {
    Ops users = dataflow_users(e->dataflow, ref);
    for (int i = 0; i < users.count; i++) {
        const Op *user = users.items[i];
        if (user->opcode != OP_GRID)
            return true;
        for (int binding = 0; binding < user->as.grid->bindings.count; binding++)
            if (ir_grid_source(user, binding) == ref &&
                user->as.grid->bindings.items[binding].role != ROLE_SCRATCH)
                return true;
    }
    return false;
}

void emit_scratch(Emitter *e, const Value *ref, Span span, int last_use) {
    const Type *type = ref->type;
    LlvmValue base = NULL;
    if (!type_is_static(type) || e->offload) {
        LlvmValue bytes = emit_checked_bytes(e, ref, span);
        base = frame_acquire(e, e->offload ? e->offload->allocator : HOST_ALLOCATOR, bytes,
                             dtype_is_semaphore(type->dtype) ? -1 : last_use);
        if (dtype_is_semaphore(type->dtype))
            LLVMBuildMemSet(e->builder, base, LLVMConstNull(e->i8), bytes, 8);
    } else {
        int64_t bytes = least(type_count(type), INT64_MAX / 32) * element_size(type->dtype);
        // A core that runs ahead may copy to a buffer before its life begins here.
        bool is_lasting = (ref->op && ref->op->as.pinned) || map_get(&e->dataflow->receivers, ref);
        base = dtype_is_semaphore(type->dtype) ? frame_allocate_in(e, AREA_ZEROED, bytes)
               : is_lasting                    ? frame_allocate_in(e, AREA_LASTING, bytes)
                                               : frame_allocate(e, bytes, last_use);
    }
    memory_bind(e, ref, memory_dense(e, type, base));
}

static LlvmValue reduce_to_scalar(Emitter *e, const Op *op) {
    const Type *type = ir_result(op)->type;
    Memory slot = memory_dense(
        e, type, frame_variable(e, type->dtype == DTYPE_BOOL ? e->i8 : llvm_type(e, type->dtype)));
    emit_reduction(e, op, &slot);
    return memory_load(e, &slot, &(Point){0}, lanes_for(1), NULL, NULL);
}

// The strips that a loop over rows takes of whole refs are, next time, the rows just below.
static void prefetch_next_strips(Emitter *e, const Region *body) {
    Prefetch *prefetch = prefetch_begin(e, body);
    const Value *row = body->arguments.items[0];
    Ops users = dataflow_users(e->dataflow, row);
    for (int i = 0; prefetch && i < users.count; i++) {
        const Op *view = users.items[i];
        if (view->opcode != OP_VIEW || ir_operand(view, 1) != row || !memory_of_ref(e, ir_operand(view, 0)) ||
            ir_result(view)->type->rank != ir_operand(view, 0)->type->rank)
            continue;
        Memory next = *memory_of_ref(e, ir_operand(view, 0));
        Point point = {.at[0] =
                           coordinate_moved(coordinate_of(e, scalar_of(e, row)), body->parent->as.step, 0)};
        next.base = memory_address(e, &next, &point);
        prefetch_add(e, prefetch, ir_result(view), &next, next.is_nontemporal);
    }
}

static void begin_pass(Emitter *e, const Op *loop, int64_t trips) {
    emit_loop_poll(e, loop, trips);
    if (loop->opcode == OP_FOR)
        frame_open_loop(e, loop->regions.items[0]->arguments.items[0], trips);
    else if (e->frame->owner->core) // it may be waiting for a core that has faulted
        frame_return_if_failed(e,
                               llvm_call_named(e, "tile_rt_poll", e->i64, ARGUMENTS(e->frame->owner->core)));
}

static void end_pass(Emitter *e, const Op *loop) {
    if (loop->opcode == OP_FOR)
        frame_close_loop(e);
}

static void emit_store_op(Emitter *e, const Op *op) {
    if (fused_store_host(e->fused_stores, op) || type_count(ir_operand(op, 1)->type) == 0)
        return;
    // Where there are many nests each is a function, so that LLVM compiles equal ones once.
    bool is_part = e->nest_count > MOST_INLINE_NESTS && type_count(ir_operand(op, 1)->type) > 1;
    Store store = store_to_ref(e, ir_operand(op, 0), ir_operand(op, 1));
    store.mask = ir_mask(op);
    if (is_part)
        frame_begin_outlined(e, op->span);
    emit_store(e, &store);
    if (is_part)
        frame_end_outlined(e);
}

static void emit_call_op(Emitter *e, const Op *op) {
    int dim_count = op->as.callee->dims.count;
    LlvmValue *dims = ARENA_ARRAY(e->arena, LlvmValue, dim_count);
    const void **arguments = ARENA_ARRAY(e->arena, const void *, op->operands.count);
    for (int i = 0; i < op->operands.count; i++)
        if (i < dim_count)
            dims[i] = llvm_resize(e, scalar_of(e, ir_operand(op, i)), e->i64, true);
        else
            arguments[i - dim_count] = map_get(e->bound, ir_operand(op, i));
    frame_return_if_failed(e, emit_call(e, op->as.callee, dims, arguments));
}

static void emit_op(Emitter *e, const Op *op) {
    switch (op->opcode) {
    case OP_CONSTANT:
    case OP_SIZE:
    case OP_ELEMENTWISE:
    case OP_IOTA:
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_BITCAST_AXIS:
    case OP_TRANSPOSE:
    case OP_SLICE:
    case OP_TAKE:
    case OP_CONCAT:
    case OP_ROLL:
    case OP_REDUCE:
    case OP_ARGMAX:
    case OP_ARGMIN:
    case OP_CUMSUM:
    case OP_SORT:
    case OP_ARGSORT:
    case OP_DOT:
    case OP_RELAYOUT:
    case OP_LOAD:
    case OP_GATHER:
        if (type_is_scalar(ir_result(op)->type))
            bind_scalar(e, ir_result(op),
                        op_is_fusion_root(op) ? reduce_to_scalar(e, op) : emit_scalar(e, op));
        break;
    case OP_GLOBAL:
        memory_bind(e, ir_result(op), memory_dense(e, ir_result(op)->type, memory_global(e, op->as.global)));
        break;
    case OP_SCRATCH:
        if (scratch_is_used(e, ir_result(op)))
            emit_scratch(e, ir_result(op), op->span, liveness_last_use(e->liveness, ir_result(op)));
        break;
    case OP_VIEW:
        memory_bind(e, ir_result(op), memory_rearranged(e, memory_of_ref(e, ir_operand(op, 0)), op));
        break;
    case OP_REINTERPRET:
        memory_bind(e, ir_result(op), memory_reinterpreted(e, memory_of_ref(e, ir_operand(op, 0)), op));
        break;
    case OP_STORE: emit_store_op(e, op); break;
    case OP_SCATTER:
    case OP_SCATTER_ADD: emit_scatter(e, op); break;
    case OP_FILL:
    case OP_COPY: emit_fill_or_copy(e, op); break;
    case OP_BOUNDS: emit_bounds(e, op); break;
    case OP_CHECK: emit_check(e, op); break;
    case OP_PRINT: emit_print(e, op); break;
    case OP_COPY_START:
    case OP_COPY_WAIT:
    case OP_SIGNAL:
    case OP_WAIT:
    case OP_BARRIER: emit_synchronization(e, op); break;
    case OP_FOR: (ir_is_device_loop(op) ? emit_device_loop : emit_control)(e, op); break;
    case OP_IF:
    case OP_WHILE: emit_control(e, op); break;
    case OP_GRID: emit_grid(e, op); break;
    case OP_CALL: emit_call_op(e, op); break;
    case ANY_GPU_OP:
    case OP_YIELD: break;
    }
}

void emit_ops(Emitter *e, const Op *first, const Op *end) {
    for (const Op *op = first; op != end; op = op->next) {
        e->op = op;
        frame_set_position(e, op->span);
        if (!e->offload || !e->offload->emit_op(e, op))
            emit_op(e, op);
        frame_release_after(e, dataflow_end(e->dataflow, op));
    }
}

void emit_region(Emitter *e, const Region *region) {
    const Op *outer = e->op;
    const Prefetch *outer_prefetch = e->frame->prefetch;
    if (region->parent && region->parent->opcode == OP_FOR && region->parent->as.over_strips)
        prefetch_next_strips(e, region);
    emit_ops_outlined(e, region);
    IR_FOR_EACH_OP (op, region)
        if (op->opcode == OP_SCRATCH && scratch_is_used(e, ir_result(op)))
            emit_end_of_scope(e, ir_result(op), region);
    e->op = outer;
    e->frame->prefetch = outer_prefetch;
}

const Backend CPU_BACKEND = {.emit_region = emit_region,
                             .begin_pass = begin_pass,
                             .end_pass = end_pass,
                             .load = shuffle_or_load,
                             .binds_memory = true,
                             .text = llvm_string,
                             .fault = report_to_runtime};
