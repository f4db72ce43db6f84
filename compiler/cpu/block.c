// A block is a pointer and strides into its array. Only one that crosses the array's edge goes through a
// buffer, and the body is the same for both.
#include "cpu/calls.h"
#include "cpu/memory.h"
#include "cpu/region.h"
#include "ir/fault.h"

static const Binding *binding_in(const Block *block) {
    return &block->grid->as.grid->bindings.items[block->binding];
}

static bool is_dropped(BlockAxis axis) {
    return axis.kind == BLOCK_SQUEEZED || axis.kind == BLOCK_BATCH;
}

static void set_field(Emitter *e, const Block *block, size_t offset, Code value) {
    code_store(e, value, code_byte_offset(e, block->window, (int64_t)offset));
}

static void set_axis_field(Emitter *e, const Block *block, int axis, size_t offset, Code value) {
    set_field(e, block, offsetof(TileWindow, axes) + (size_t)axis * sizeof(TileWindowAxis) + offset, value);
}

static void describe_window(Emitter *e, const Block *block) {
    const Binding *binding = binding_in(block);
    const Value *source = ir_grid_source(block->grid, block->binding),
                *ref = ir_grid_block(block->grid, block->binding);
    const Memory *array = memory_of_ref(e, source);
    Scalar pad = {0};
    dtype_store(array->dtype, &pad, 0, binding->pad);
    set_field(e, block, offsetof(TileWindow, held), code_i64(e, 0));
    set_field(e, block, offsetof(TileWindow, array), array->base);
    set_field(e, block, offsetof(TileWindow, buffer), block->buffer);
    set_field(e, block, offsetof(TileWindow, element_size), code_i64(e, dtype_size(array->dtype)));
    set_field(e, block, offsetof(TileWindow, pad), code_i64(e, pad.i));
    set_field(e, block, offsetof(TileWindow, fetches), code_i64(e, binding->role != ROLE_OUT));
    set_field(e, block, offsetof(TileWindow, writes_back), code_i64(e, role_is_written(binding->role)));
    set_field(e, block, offsetof(TileWindow, rank), code_i64(e, array->rank));
    for (int axis = 0, seen = 0; axis < array->rank; seen += !is_dropped(binding->block[axis++])) {
        const Limit *limit = is_dropped(binding->block[axis]) ? NULL : limit_of_block(e->arena, ref, seen);
        bool pad_is_unused = limit && limit_equal(limit, demand_of(e->plan, ref).axes[seen]);
        set_axis_field(e, block, axis, offsetof(TileWindowAxis, extent), emit_extent(e, source->type, axis));
        set_axis_field(e, block, axis, offsetof(TileWindowAxis, stride), array->strides[axis]);
        set_axis_field(e, block, axis, offsetof(TileWindowAxis, size),
                       is_dropped(binding->block[axis]) ? code_i64(e, 1) : emit_extent(e, ref->type, seen));
        set_axis_field(e, block, axis, offsetof(TileWindowAxis, pad_is_unused), code_i64(e, pad_is_unused));
    }
}

Block block_begin(Emitter *e, const Op *grid, int binding) {
    Block block = {.grid = grid, .binding = binding};
    const Value *source = ir_grid_source(grid, binding), *ref = ir_grid_block(grid, binding);
    int last_use = survey_end(e->plan->survey, grid);
    if (binding_in(&block)->role == ROLE_SCRATCH) {
        emit_scratch(e, ref, binding_in(&block)->span, last_use);
        return block;
    }
    bool may_cross = false;
    for (int axis = 0; axis < source->type->rank; axis++)
        may_cross |= block_may_cross(grid, binding, axis);
    if (may_cross && type_is_static(ref->type) && type_count(ref->type)) {
        block.window = frame_allocate(
            e, (int64_t)(sizeof(TileWindow) + (size_t)source->type->rank * sizeof(TileWindowAxis)), last_use);
        block.buffer = frame_allocate(e, type_count(ref->type) * dtype_size(ref->type->dtype), last_use);
        describe_window(e, &block);
    }
    return block;
}

// Runs the index map and checks its result. Returns whether the block crosses the edge.
static Code locate_block(Emitter *e, const Block *block, Point *start) {
    const Binding *binding = binding_in(block);
    const Type *array = ir_grid_source(block->grid, block->binding)->type;
    const Values *indices = &binding->index_map->arguments;
    for (int axis = 0; axis < indices->count; axis++)
        emitter_bind(e, indices->items[axis], scalar_of(e, ir_grid_body(block->grid)->arguments.items[axis]));
    emit_region(e, binding->index_map);
    Code crosses = LLVMConstNull(e->i1);
    for (int axis = 0; axis < array->rank; axis++) {
        BlockAxis shape = binding->block[axis];
        if (shape.kind == BLOCK_WHOLE)
            continue;
        Code index = code_resize(e, scalar_of(e, ir_operand(binding->index_map->last, axis)), e->i64, true);
        Code offset = shape.kind == BLOCK_SIZED ? code_mul(e, index, code_i64(e, shape.size)) : index;
        Code extent = emit_extent(e, array, axis), end = code_add_integer(e, offset, shape.size);
        Code outside = code_compare(e, LLVMIntSGE, code_maximum(e, offset, code_i64(e, 0)),
                                    code_minimum(e, end, extent));
        if (shape.size)
            report_fault_if(e, outside, binding->span, binding->index_map,
                            fault_block_outside(e->arena, block->grid, block->binding, axis), 2,
                            (Hole[]){{index, DTYPE_I64}, {extent, DTYPE_I64}});
        if (block_may_cross(block->grid, block->binding, axis))
            crosses = code_or(e, crosses,
                              code_or(e, code_compare_with(e, LLVMIntSLT, offset, 0),
                                      code_compare(e, LLVMIntSGT, end, extent)));
        start->at[axis] = coordinate_of(e, offset);
    }
    return crosses;
}

static void move_window(Emitter *e, const Block *block, Code crosses, const Point *start, int rank) {
    Code held = code_load(e, e->i64, code_byte_offset(e, block->window, offsetof(TileWindow, held)));
    LLVMBasicBlockRef after = flow_if(e, code_or(e, crosses, code_compare_with(e, LLVMIntNE, held, 0)));
    for (int axis = 0; axis < rank; axis++)
        set_axis_field(e, block, axis, offsetof(TileWindowAxis, offset),
                       coordinate_start(e, start->at[axis]));
    code_call_named(e, "tile_rt_move_window", NULL,
                    CODE_LIST(block->window, code_resize(e, crosses, e->i64, false)));
    flow_end_if(e, after);
}

// The block's place among all that overlap the array, in row-major order.
static const Origin *identify(Emitter *e, const Block *block, const Memory *array, const Point *start) {
    const Value *source = ir_grid_source(block->grid, block->binding);
    Code place = code_i64(e, 0);
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t margin = binding_in(block)->block[axis].size - 1;
        Code positions = code_add_integer(e, emit_extent(e, source->type, axis), margin);
        place = code_add(e, code_mul(e, place, positions),
                         code_add_integer(e, coordinate_start(e, start->at[axis]), margin));
    }
    Origin origin = {code_cast(e, LLVMPtrToInt, array->base, e->i64), place, array->origin};
    return arena_copy(e->arena, &origin, sizeof origin);
}

void block_move(Emitter *e, const Block *block) {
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
    Code crosses = locate_block(e, block, &start);
    Memory memory = {.dtype = array->dtype, .base = memory_address(e, array, &start)};
    for (int axis = 0; axis < array->rank; axis++)
        if (!is_dropped(binding->block[axis]))
            memory.strides[memory.rank++] = array->strides[axis];
    memory.origin = array->origin;
    if (block->window) {
        move_window(e, block, crosses, &start, array->rank);
        Memory buffered = memory_dense(e, ref->type, block->buffer);
        memory.origin = identify(e, block, array, &start);
        memory.base = code_select(e, crosses, buffered.base, memory.base);
        for (int axis = 0; axis < memory.rank; axis++)
            if (memory.strides[axis] != buffered.strides[axis])
                memory.strides[axis] = code_select(e, crosses, buffered.strides[axis], memory.strides[axis]);
    }
    memory_bind(e, ref, memory);
}

void block_end(Emitter *e, const Block *block) {
    if (block->window && role_is_written(binding_in(block)->role))
        code_call_named(e, "tile_rt_move_window", NULL, CODE_LIST(block->window, code_i64(e, 0)));
}
