// Makes grids.
#include "ir/build_grid.h"

Op *ir_build_grid(Builder *builder) {
    Op *grid = ir_build(builder, OP_GRID, NULL, 0, NULL);
    grid->as.grid = ARENA_NEW(builder->arena, Grid);
    ir_add_region(builder->arena, grid);
    return grid;
}

Value *ir_add_grid_axis(Arena *arena, Op *grid, Value *size, const char *name, bool is_parallel) {
    grid->as.grid->axis_count++;
    grid->as.grid->parallel_count += is_parallel;
    ir_add_operand(arena, grid, size);
    return ir_add_argument(arena, ir_grid_body(grid), type_scalar(DTYPE_I32), name);
}

Builder ir_add_index_map(Arena *arena, Op *grid, Binding *binding) {
    binding->index_map = ir_new_region(arena);
    binding->index_map->parent = grid;
    for (int axis = 0; axis < grid->as.grid->axis_count; axis++)
        ir_add_argument(arena, binding->index_map, type_scalar(DTYPE_I32),
                        ir_grid_body(grid)->arguments.items[axis]->name);
    return (Builder){arena, binding->index_map, NULL, binding->span};
}

void ir_add_whole_index_map(Arena *arena, Op *grid, Binding *binding, int rank) {
    Builder builder = ir_add_index_map(arena, grid, binding);
    Value *zeros[LIMIT_RANK];
    for (int axis = 0; axis < rank; axis++) {
        zeros[axis] = ir_build_index(&builder, 0);
        binding->block[axis] = (BlockAxis){.kind = BLOCK_WHOLE, .size = 1};
    }
    ir_build_yield(&builder, rank, zeros);
}

Value *ir_bind_blocks(Arena *arena, Op *grid, Value *source, Binding binding) {
    Type block = {.is_ref = true, .dtype = source->type->dtype, .space = SPACE_VMEM};
    for (int axis = 0; axis < source->type->rank; axis++)
        if (!block_is_dropped(binding.block[axis]))
            block.shape[block.rank++] = binding.block[axis].size;
    VEC_PUSH(arena, &grid->as.grid->bindings, binding);
    VEC_PUSH(arena, &grid->regions, binding.index_map);
    ir_add_operand(arena, grid, source);
    return ir_add_argument(arena, ir_grid_body(grid), type_keep(arena, &block), source->name);
}
