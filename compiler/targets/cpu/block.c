// A block is a pointer and strides into its array. Only one that crosses the array's edge goes through a
// buffer, and the body is the same for both.
#include "codegen/evaluate.h"
#include "cpu/calls.h"
#include "ir/access.h"
#include "ir/fault.h"
#include "targets/cpu/loops/nest.h"
#include "targets/cpu/region.h"

static const Binding *binding_in(const BlockCursor *block) {
    return &block->grid->as.grid->bindings.items[block->binding];
}

static void set_field(Emitter *e, const BlockCursor *block, size_t offset, LlvmValue value) {
    llvm_store(e, value, llvm_byte_offset(e, block->window, (int64_t)offset));
}

static void set_axis_field(Emitter *e, const BlockCursor *block, int axis, size_t offset, LlvmValue value) {
    set_field(e, block, offsetof(TileWindow, axes) + (size_t)axis * sizeof(TileWindowAxis) + offset, value);
}

// Whether nothing depends on the positions past the array's end along one of its axes.
static bool is_pad_unused(Emitter *e, const BlockCursor *block, int axis) {
    const BlockAxis *axes = binding_in(block)->block;
    const Value *ref = ir_grid_block(block->grid, block->binding);
    int seen = 0;
    for (int before = 0; before < axis; before++)
        seen += !block_is_dropped(axes[before]);
    const Limit *limit = block_is_dropped(axes[axis]) ? NULL : limit_of_block(e->arena, ref, seen);
    return limit && limit_equal(limit, demand_of(e->demands, ref).axes[seen]);
}

// How many positions a step takes along an axis of the array, if that may be fewer than the block has.
static LlvmValue shortened_length(const Emitter *e, const BlockCursor *block, int axis) {
    const Region *map = binding_in(block)->index_map;
    const Value *index = map ? ir_operand(map->last, axis) : NULL;
    return index && !index->op && index->region == map
               ? map_get(&e->step_lengths, ir_grid_body(block->grid)->arguments.items[index->index])
               : NULL;
}

static void describe_window(Emitter *e, const BlockCursor *block) {
    const Binding *binding = binding_in(block);
    const Value *source = ir_grid_source(block->grid, block->binding),
                *ref = ir_grid_block(block->grid, block->binding);
    const Memory *array = memory_of_ref(e, source);
    Scalar pad = {0};
    dtype_store(array->dtype, &pad, 0, binding->pad);
    set_field(e, block, offsetof(TileWindow, held), llvm_i64(e, 0));
    set_field(e, block, offsetof(TileWindow, array), array->base);
    set_field(e, block, offsetof(TileWindow, buffer), block->buffer);
    set_field(e, block, offsetof(TileWindow, element_size), llvm_i64(e, dtype_size(array->dtype)));
    set_field(e, block, offsetof(TileWindow, pad), llvm_i64(e, pad.i));
    set_field(e, block, offsetof(TileWindow, pads_with_edge), llvm_i64(e, binding->pads_with_edge));
    set_field(e, block, offsetof(TileWindow, fetches), llvm_i64(e, binding->role != ROLE_OUT));
    set_field(e, block, offsetof(TileWindow, writes_back), llvm_i64(e, role_is_written(binding->role)));
    set_field(e, block, offsetof(TileWindow, rank), llvm_i64(e, array->rank));
    for (int axis = 0, seen = 0; axis < array->rank; seen += !block_is_dropped(binding->block[axis++])) {
        set_axis_field(e, block, axis, offsetof(TileWindowAxis, extent), emit_extent(e, source->type, axis));
        set_axis_field(e, block, axis, offsetof(TileWindowAxis, stride), array->strides[axis]);
        LlvmValue size =
            block_is_dropped(binding->block[axis]) ? llvm_i64(e, 1) : emit_extent(e, ref->type, seen);
        LlvmValue length = shortened_length(e, block, axis);
        set_axis_field(e, block, axis, offsetof(TileWindowAxis, size), size);
        set_axis_field(e, block, axis, offsetof(TileWindowAxis, length), length ? length : size);
        set_axis_field(e, block, axis, offsetof(TileWindowAxis, pad_is_unused),
                       llvm_i64(e, is_pad_unused(e, block, axis)));
    }
}

// Whether all that is done with a ref is to store long rows to it, from plain nests.
static bool only_receives_rows(const Emitter *e, const Value *ref) {
    Ops users = dataflow_users(e->dataflow, ref);
    for (int i = 0; i < users.count; i++) {
        const Op *user = users.items[i];
        if (user->opcode == OP_VIEW && only_receives_rows(e, ir_result(user)))
            continue;
        const Value *value = user->opcode == OP_STORE && !ir_mask(user) ? ir_operand(user, 1) : NULL;
        if (!value || !type_is_tile(value->type) || op_is_fusion_root(value->op) ||
            !store_can_stream(e, value))
            return false;
    }
    return true;
}

// An output that would only push everything else out of the caches goes straight to memory, which also
// saves reading each of its lines first.
static LlvmValue should_be_nontemporal(Emitter *e, const BlockCursor *block) {
    const Type *array = ir_grid_source(block->grid, block->binding)->type;
    if (e->processor->architecture != ARCHITECTURE_X86 || !e->optimization ||
        binding_in(block)->role != ROLE_OUT ||
        (type_is_static(array) && type_count(array) < TILE_LEAST_UNCACHED_BYTES / dtype_size(array->dtype)) ||
        !only_receives_rows(e, ir_grid_block(block->grid, block->binding)))
        return NULL;
    return llvm_compare_with(
        e, LLVMIntNE,
        llvm_call_named(e, "tile_rt_is_too_large_to_cache", e->i64, ARGUMENTS(emit_bytes(e, array))), 0);
}

BlockCursor block_begin(Emitter *e, const Op *grid, int binding) {
    BlockCursor block = {.grid = grid, .binding = binding};
    const Value *source = ir_grid_source(grid, binding), *ref = ir_grid_block(grid, binding);
    int last_use = dataflow_end(e->dataflow, grid);
    if (binding_in(&block)->role == ROLE_SCRATCH) {
        emit_scratch(e, ref, binding_in(&block)->span, last_use);
        return block;
    }
    block.is_nontemporal = should_be_nontemporal(e, &block);
    bool may_cross = false;
    for (int axis = 0; axis < source->type->rank; axis++)
        may_cross |= block_may_cross(grid, binding, axis);
    if (may_cross && type_fixed_count(ref->type)) {
        block.window = frame_allocate(
            e, (int64_t)(sizeof(TileWindow) + (size_t)source->type->rank * sizeof(TileWindowAxis)), last_use);
        block.buffer = type_is_static(ref->type)
                           ? frame_allocate(e, type_count(ref->type) * dtype_size(ref->type->dtype), last_use)
                           : frame_acquire(e, HOST_ALLOCATOR,
                                           emit_checked_bytes(e, ref, binding_in(&block)->span), last_use);
        describe_window(e, &block);
    }
    return block;
}

// What the index map last gave, as i64.
static LlvmValue index_along(Emitter *e, const BlockCursor *block, int axis) {
    return llvm_resize(e, scalar_of(e, ir_operand(binding_in(block)->index_map->last, axis)), e->i64, true);
}

static LlvmValue length_along(Emitter *e, const BlockCursor *block, int axis) {
    return emit_size(e, ir_block_length(e->arena, block->grid, block->binding, axis), NULL);
}

static LlvmValue offset_along(Emitter *e, const BlockCursor *block, int axis) {
    LlvmValue index = index_along(e, block, axis), length = shortened_length(e, block, axis);
    return binding_in(block)->block[axis].kind == BLOCK_SIZED
               ? llvm_mul(e, index, length ? length : length_along(e, block, axis))
               : index;
}

static Memory block_in_array(Emitter *e, const BlockCursor *block, const Point *start) {
    const Memory *array = memory_of_ref(e, ir_grid_source(block->grid, block->binding));
    Memory memory = {.dtype = array->dtype,
                     .base = memory_address(e, array, start),
                     .alignment = array->alignment,
                     .origin = array->origin,
                     .is_nontemporal = block->is_nontemporal};
    for (int axis = 0; axis < array->rank; axis++)
        if (!block_is_dropped(binding_in(block)->block[axis]))
            memory.strides[memory.rank++] = array->strides[axis];
    return memory;
}

// Only a map that is plain arithmetic may run for a step that might not exist.
bool block_foresee(Emitter *e, const BlockCursor *block, const LlvmValue *indices, Memory *memory) {
    const Region *map = binding_in(block)->index_map;
    if (!map)
        return false;
    bool moves = false;
    for (int axis = 0; axis < map->arguments.count; axis++) {
        emitter_bind(e, map->arguments.items[axis], indices[axis]);
        moves |= dataflow_users(e->dataflow, map->arguments.items[axis]).count > 0;
    }
    Evaluation evaluation = evaluation_of(e, lanes_for(1));
    Point start = {0};
    for (const Op *op = map->first; op != map->last; op = op->next) {
        if (op->opcode == OP_ELEMENTWISE && type_is_scalar(ir_result(op)->type))
            emitter_bind(e, ir_result(op), evaluate_op(&evaluation, op, &start));
        else if (op->opcode == OP_CONSTANT || op->opcode == OP_SIZE)
            emitter_bind(e, ir_result(op), emit_scalar(e, op));
        else
            return false;
    }
    for (int axis = 0; axis < map->last->operands.count; axis++)
        start.at[axis] = coordinate_of(e, offset_along(e, block, axis));
    *memory = block_in_array(e, block, &start);
    return moves;
}

// Whether what lies past the end of a row may not be the array's own: the rows run backwards, or have gaps.
static LlvmValue has_foreign_neighbours(Emitter *e, const Value *source) {
    const Memory *array = memory_of_ref(e, source);
    Memory dense = memory_dense(e, source->type, NULL);
    LlvmValue any = LLVMConstNull(e->i1);
    for (int axis = 0; axis < array->rank; axis++)
        if (array->strides[axis] != dense.strides[axis])
            any = llvm_or(e, any, llvm_compare(e, LLVMIntNE, array->strides[axis], dense.strides[axis]));
    return any;
}

// Runs the index map and checks its result. Returns whether the block needs its buffer. One that is only
// read, and whose pad is unused, may spill into the array's next row, so long as it does not pass the last
// element.
static LlvmValue locate_block(Emitter *e, const BlockCursor *block, Point *start) {
    const Binding *binding = binding_in(block);
    const Type *array = ir_grid_source(block->grid, block->binding)->type;
    const Values *indices = &binding->index_map->arguments;
    for (int axis = 0; axis < indices->count; axis++)
        emitter_bind(e, indices->items[axis], scalar_of(e, ir_grid_body(block->grid)->arguments.items[axis]));
    emit_region(e, binding->index_map);
    LlvmValue crosses = LLVMConstNull(e->i1), overhangs = crosses, excess = llvm_i64(e, 0);
    bool may_spill = false;
    for (int axis = 0; axis < array->rank; axis++) {
        BlockAxis shape = binding->block[axis];
        if (shape.kind == BLOCK_WHOLE)
            continue;
        bool spills = binding->role == ROLE_IN && is_pad_unused(e, block, axis);
        may_spill |= spills;
        LlvmValue index = index_along(e, block, axis), offset = offset_along(e, block, axis);
        LlvmValue extent = emit_extent(e, array, axis),
                  end = llvm_add(e, offset, length_along(e, block, axis));
        LlvmValue outside = llvm_compare(e, LLVMIntSGE, llvm_maximum(e, offset, llvm_i64(e, 0)),
                                         llvm_minimum(e, end, extent));
        if (shape.size)
            report_fault_if(e, outside, binding->span, binding->index_map,
                            fault_block_outside(e->arena, block->grid, block->binding, axis), 2,
                            (Hole[]){{index, DTYPE_I64}, {extent, DTYPE_I64}});
        excess =
            llvm_add(e, excess,
                     llvm_mul(e, llvm_sub(e, end, extent),
                              memory_of_ref(e, ir_grid_source(block->grid, block->binding))->strides[axis]));
        if (!spills && block_may_cross(block->grid, block->binding, axis))
            crosses = llvm_or(e, crosses,
                              llvm_or(e, llvm_compare_with(e, LLVMIntSLT, offset, 0),
                                      llvm_compare(e, LLVMIntSGT, end, extent)));
        // The positions after a short step's own are another's to write.
        LlvmValue length = role_is_written(binding->role) ? shortened_length(e, block, axis) : NULL;
        if (length)
            crosses = llvm_or(e, crosses, llvm_compare_with(e, LLVMIntNE, length, shape.size));
        if (spills)
            overhangs = llvm_or(e, overhangs, llvm_compare(e, LLVMIntSGT, end, extent));
        start->at[axis] = coordinate_of(e, offset);
    }
    if (!may_spill)
        return crosses;
    LlvmValue is_apart = has_foreign_neighbours(e, ir_grid_source(block->grid, block->binding));
    return llvm_or(e, crosses,
                   llvm_select(e, is_apart, overhangs, llvm_compare_with(e, LLVMIntSGT, excess, 0)));
}

// Whether all that is done with a block is to be the right operand of one product.
static bool only_feeds_product(const Emitter *e, const Value *block) {
    for (const Value *value = block; dataflow_users(e->dataflow, value).count == 1;) {
        const Op *user = dataflow_users(e->dataflow, value).items[0];
        if (user->opcode == OP_DOT) {
            const Op *load = ir_operand(user, 1) == value ? underlying_load(value) : NULL;
            return load && ir_operand(load, 0) == block;
        }
        if (user->results.count != 1 || op_is_fusion_root(user))
            break;
        value = ir_result(user);
    }
    return false;
}

static void move_window(Emitter *e, const BlockCursor *block, LlvmValue crosses, const Point *start,
                        Memory *memory) {
    bool waits = binding_in(block)->role == ROLE_IN &&
                 only_feeds_product(e, ir_grid_block(block->grid, block->binding));
    LlvmValue held = llvm_load(e, e->i64, llvm_byte_offset(e, block->window, offsetof(TileWindow, held)));
    LLVMBasicBlockRef after = flow_if(e, llvm_or(e, crosses, llvm_compare_with(e, LLVMIntNE, held, 0)));
    for (int axis = 0; axis < ir_grid_source(block->grid, block->binding)->type->rank; axis++)
        set_axis_field(e, block, axis, offsetof(TileWindowAxis, offset),
                       coordinate_start(e, start->at[axis]));
    if (waits) {
        memory->window = block->window;
        memory->crosses = crosses;
    } else {
        llvm_call_named(e, "tile_rt_move_window", NULL,
                        ARGUMENTS(block->window, llvm_resize(e, crosses, e->i64, false)));
    }
    flow_end_if(e, after);
}

// The block's place among all that overlap the array, in row-major order.
static const ArrayIdentity *identify(Emitter *e, const BlockCursor *block, const Memory *array,
                                     const Point *start) {
    const Value *source = ir_grid_source(block->grid, block->binding);
    LlvmValue place = llvm_i64(e, 0);
    for (int axis = 0; axis < array->rank; axis++) {
        LlvmValue margin = llvm_add_integer(e, length_along(e, block, axis), -1);
        LlvmValue positions = llvm_add(e, emit_extent(e, source->type, axis), margin);
        place = llvm_add(e, llvm_mul(e, place, positions),
                         llvm_add(e, coordinate_start(e, start->at[axis]), margin));
    }
    ArrayIdentity origin = {llvm_cast(e, LLVMPtrToInt, array->base, e->i64), place, array->origin};
    return arena_copy(e->arena, &origin, sizeof origin);
}

void block_move(Emitter *e, const BlockCursor *block) {
    const Binding *binding = binding_in(block);
    if (binding->role == ROLE_SCRATCH)
        return;
    const Value *ref = ir_grid_block(block->grid, block->binding);
    const Memory *array = memory_of_ref(e, ir_grid_source(block->grid, block->binding));
    if (!binding->index_map) {
        memory_bind(e, ref, *array);
        return;
    }
    Point start = {0};
    LlvmValue crosses = locate_block(e, block, &start);
    Memory memory = block_in_array(e, block, &start);
    if (block->window) {
        move_window(e, block, crosses, &start, &memory);
        Memory buffered = memory_dense(e, ref->type, block->buffer);
        memory.origin = identify(e, block, array, &start);
        if (memory.is_nontemporal)
            memory.is_nontemporal = llvm_and(e, memory.is_nontemporal, llvm_not(e, crosses));
        memory.base = llvm_select(e, crosses, buffered.base, memory.base);
        for (int axis = 0; axis < memory.rank; axis++)
            if (memory.strides[axis] != buffered.strides[axis])
                memory.strides[axis] = llvm_select(e, crosses, buffered.strides[axis], memory.strides[axis]);
    }
    memory_bind(e, ref, memory);
}

void block_end(Emitter *e, const BlockCursor *block) {
    if (block->is_nontemporal) {
        LLVMBasicBlockRef after = flow_if(e, block->is_nontemporal);
        llvm_overloaded_intrinsic(e, "llvm.x86.sse.sfence", 0, NULL, 0, NULL);
        flow_end_if(e, after);
    }
    if (block->window && role_is_written(binding_in(block)->role))
        llvm_call_named(e, "tile_rt_move_window", NULL, ARGUMENTS(block->window, llvm_i64(e, 0)));
}
