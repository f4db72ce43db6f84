// Keeps packed panels from step to step. The n-th time that a product runs within a pass of some loop, it
// looks in its n-th slot, and finds its panels there if they came from the same place in the same read-only
// operand. Tags make that safe; which loop to count in is only a guess at what will be found.
#include "codegen/frame.h"
#include "targets/cpu/gemm/plan.h"

enum {
    MAX_SLOTS = 32,
    PRODUCT_BYTES = 4 << 20, // that one product keeps
    FRAME_BYTES = 16 << 20,  // that all products of one thread keep
    SEARCH_STEPS = 256,
};

typedef struct Search {
    const Value *index;
    bool is_parallel;
    int steps;
} Search;

static bool depends(Search *search, const Value *value) {
    const Op *op = value->op, *owner = op ? NULL : value->region->parent;
    if (value == search->index || ++search->steps > SEARCH_STEPS)
        return true;
    if (owner && owner->opcode == OP_GRID && value->type->is_ref) {
        int binding = value->index - owner->as.grid->axis_count;
        const Region *map = owner->as.grid->bindings.items[binding].index_map;
        op = map ? map->last : NULL;
        if (depends(search, ir_grid_source(owner, binding)))
            return true;
    } else if (!op) {
        // An index map's argument stands for the grid's; what a loop carries changes with its index.
        return owner && owner == search->index->region->parent &&
               (owner->opcode != OP_GRID || value->index == search->index->index);
    }
    // A clamp such as minimum(i, j) mostly follows the sequential index.
    bool needs_all = op && search->is_parallel && op->opcode == OP_ELEMENTWISE &&
                     op->as.elementwise.operation == ELEMENTWISE_MIN;
    for (int i = 0; op && i < op->operands.count; i++)
        if (depends(search, ir_operand(op, i)) != needs_all)
            return !needs_all;
    return needs_all;
}

static bool moves_with(const Value *ref, const Value *index) {
    const Op *owner = index->region->parent;
    Search search = {index, owner->opcode == OP_GRID && index->index < owner->as.grid->parallel_count, 0};
    return depends(&search, ref);
}

// The ref that a product's right operand comes from, if it never changes.
static const Value *constant_source(const Emitter *e, const Value *right) {
    const Op *load = underlying_load(right);
    if (!load || !dataflow_is_constant(e->dataflow, storage_of(ir_operand(load, 0))))
        return NULL;
    return ir_operand(load, 0);
}

void order_parallel_axes(const Emitter *e, const Op *grid, int order[LIMIT_RANK]) {
    const Dataflow *dataflow = e->dataflow;
    const Value *largest = NULL;
    for (int at = dataflow_position(dataflow, grid); at <= dataflow_end(dataflow, grid); at++) {
        const Op *op = dataflow->ops.items[at];
        const Value *source = op->opcode == OP_DOT ? constant_source(e, ir_operand(op, 1)) : NULL;
        if (source && (!largest || type_count(source->type) > type_count(largest->type)))
            largest = source;
    }
    for (int count = 0, moving = 1; moving >= 0; moving--)
        for (int axis = 0; axis < grid->as.grid->parallel_count; axis++)
            if ((largest && moves_with(largest, ir_grid_body(grid)->arguments.items[axis])) == moving)
                order[count++] = axis;
}

// The innermost loop that comes back to the same source, and how many sources each of its passes may see.
static const OpenLoop *loop_with_reuse(const Frame *frame, const Value *source, int64_t *slots) {
    for (int i = frame->loops.count - 1; i >= 0; i--) {
        const OpenLoop *loop = &frame->loops.items[i];
        if (loop->trips != 1 && !moves_with(source, loop->index))
            return loop;
        *slots = least(*slots * (loop->trips ? loop->trips : MAX_SLOTS), MAX_SLOTS);
    }
    return NULL;
}

bool gemm_fetches_block(const Emitter *e, const Value *block) {
    enum {
        SMALL_BLOCK_BYTES = 32 << 10
    }; // of which the first strip, which no other fetches, is a large part
    const Value *value = block;
    for (Ops users = dataflow_users(e->dataflow, value);
         users.count == 1 && users.items[0]->results.count == 1;
         users = dataflow_users(e->dataflow, value = ir_result(users.items[0]))) {
        const Op *user = users.items[0];
        int64_t slots = 1;
        if (user->opcode == OP_DOT && ir_operand(user, 1) == value)
            return constant_source(e, value) && loop_with_reuse(e->frame->owner, block, &slots);
        if (user->opcode == OP_DOT)
            return value->op->opcode == OP_LOAD &&
                   type_count(value->type) * dtype_size(value->type->dtype) > SMALL_BLOCK_BYTES;
    }
    return false;
}

static LlvmValue next_slot(Emitter *e, const OpenLoop *loop, int64_t slots) {
    LlvmValue counter = frame_variable_in(e, e->frame->owner, e->i64);
    LLVMBasicBlockRef current = frame_visit(e, loop->start, LLVMGetBasicBlockTerminator(loop->start));
    llvm_store(e, llvm_i64(e, 0), counter);
    frame_visit(e, current, NULL);
    LlvmValue slot = frame_read(e, counter);
    llvm_store(e, llvm_minimum(e, llvm_add_integer(e, slot, 1), llvm_i64(e, slots - 1)), counter);
    return slot;
}

// All that the packed panels depend on. It is never all zeros, as a fresh tag is.
static LlvmValues key_of(const GemmPlan *gemm, const Memory *memory, LlvmValue batch) {
    Emitter *e = gemm->emitter;
    LlvmValues key = {0};
    LlvmValue parts[] = {llvm_cast(e, LLVMPtrToInt, memory->base, e->i64), batch, gemm->column_bound,
                         gemm->depth_bound};
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (parts[i] && !LLVMIsAConstantInt(parts[i]))
            VEC_PUSH(e->arena, &key, parts[i]);
    for (const ArrayIdentity *origin = memory->origin; origin; origin = origin->outer) {
        VEC_PUSH(e->arena, &key, origin->array);
        VEC_PUSH(e->arena, &key, origin->place);
    }
    return key;
}

Panels panels_find(const GemmPlan *gemm, const Point *at, int64_t bytes) {
    Emitter *e = gemm->emitter;
    const Value *source = constant_source(e, gemm->right);
    int64_t slots = 1,
            room = least(PRODUCT_BYTES, FRAME_BYTES - e->frame->owner->area_bytes[AREA_LASTING]) / bytes;
    LlvmValue batch = llvm_i64(e, 0);
    for (int axis = 0; axis < gemm->row_axis; axis++)
        if (at->at[axis].base) {
            int64_t extent = gemm->right->type->shape[axis];
            batch = llvm_add(e, llvm_mul(e, batch, llvm_i64(e, extent)), at->at[axis].base);
            slots = least(slots * extent, MAX_SLOTS);
        }
    const OpenLoop *loop =
        source && e->optimization ? loop_with_reuse(e->frame->owner, source, &slots) : NULL;
    if (!loop || room < 1)
        return (Panels){0};
    slots = least(slots, room);

    LlvmValues key = key_of(gemm, memory_of_ref(e, source), batch);
    int64_t tag_bytes = key.count * INT64_C(8);
    LlvmValue slot = next_slot(e, loop, slots), is_stale = LLVMConstNull(e->i1);
    LlvmValue tag = llvm_advance(e, frame_allocate_in(e, AREA_ZEROED, slots * tag_bytes), slot, tag_bytes);
    for (int i = 0; i < key.count; i++)
        is_stale = llvm_or(e, is_stale, llvm_compare(e, LLVMIntNE, llvm_load_word(e, tag, i), key.items[i]));
    llvm_store_words(e, key.count, key.items, tag);
    return (Panels){llvm_advance(e, frame_allocate_in(e, AREA_LASTING, slots * bytes), slot, bytes),
                    is_stale};
}
