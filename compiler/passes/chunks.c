// The axes that are cut are flattened first. The last chunk may be short; its spare steps skip the body, and
// their index maps repeat its last step, so that no block moves.
#include "passes/chunks.h"

#include "ir/build_grid.h"
#include "ir/fault.h"
#include "support/integer.h"

typedef struct GridCutter {
    Arena *arena;
    Op *grid;
    unsigned axes;
    Grid old;
    Value *old_sizes[LIMIT_RANK];
    Value *total, *each; // steps: along the cut axes, and in a chunk
    bool is_even;
    int count, chunk_axis;
    int sources[LIMIT_RANK]; // the old number of each axis; -1 for the two new ones
    const char *names[2];    // of those two
} GridCutter;

// Gives each old index of `region` its value from the new ones. Returns whether the step is a real one.
static Value *recover_indices(const GridCutter *cutter, Builder *builder, Value **indices) {
    Value *const *arguments = builder->region->arguments.items;
    Value *first = ir_build_binary(builder, ELEMENTWISE_MUL, arguments[cutter->chunk_axis], cutter->each);
    Value *offset = arguments[cutter->chunk_axis + 1], *is_real = NULL, *one = ir_build_index(builder, 1);
    bool is_map = builder->region != ir_grid_body(cutter->grid);
    if (!cutter->is_even) {
        Value *left = ir_build_binary(builder, ELEMENTWISE_SUB, cutter->total, first);
        is_real = ir_build_binary(builder, ELEMENTWISE_LT, offset, left);
        if (is_map)
            offset = ir_build_select(builder, is_real, offset,
                                     ir_build_binary(builder, ELEMENTWISE_SUB, left, one));
    }
    for (int axis = 0; axis < cutter->count; axis++) {
        int source = cutter->sources[axis];
        if (source >= 0)
            indices[source] = arguments[axis];
        if (source >= cutter->old.parallel_count && is_real && is_map)
            indices[source] =
                ir_build_select(builder, is_real, arguments[axis],
                                ir_build_binary(builder, ELEMENTWISE_SUB, cutter->old_sizes[source], one));
    }
    Value *rest = ir_build_binary(builder, ELEMENTWISE_ADD, first, offset);
    for (int axis = cutter->old.parallel_count - 1; axis >= 0; axis--) {
        if (!(cutter->axes >> axis & 1))
            continue;
        bool is_outermost = axis == __builtin_ctz(cutter->axes);
        indices[axis] =
            is_outermost ? rest : ir_build_binary(builder, ELEMENTWISE_MOD, rest, cutter->old_sizes[axis]);
        rest = is_outermost ? NULL : ir_build_binary(builder, ELEMENTWISE_DIV, rest, cutter->old_sizes[axis]);
    }
    return is_real;
}

// Moves the ops from the builder's place to the region's end under a branch.
static void guard_rest(Builder *builder, Value *condition) {
    Op *branch = ir_build_if(builder, condition);
    Builder inside = ir_builder_inside(builder->arena, branch, 0),
            otherwise = ir_builder_inside(builder->arena, branch, 1);
    while (branch->next != builder->region->last) {
        Op *op = branch->next;
        ir_remove(op);
        ir_insert(&inside, op);
    }
    ir_build_yield(&inside, 0, NULL);
    ir_build_yield(&otherwise, 0, NULL);
}

static void reindex(const GridCutter *cutter, Region *region) {
    Values old = region->arguments;
    region->arguments = (Values){0};
    for (int axis = 0; axis < cutter->count; axis++)
        ir_add_argument(cutter->arena, region, type_scalar(DTYPE_I32),
                        cutter->sources[axis] < 0 ? cutter->names[axis - cutter->chunk_axis]
                                                  : old.items[cutter->sources[axis]]->name);
    for (int i = cutter->old.axis_count; i < old.count; i++) {
        old.items[i]->index = region->arguments.count;
        VEC_PUSH(cutter->arena, &region->arguments, old.items[i]);
    }
    Builder builder = {cutter->arena, region, region->first, cutter->grid->span};
    Value *indices[LIMIT_RANK] = {0}, *is_real = recover_indices(cutter, &builder, indices);
    Map replaced = {0};
    for (int axis = 0; axis < cutter->old.axis_count; axis++) {
        map_put(cutter->arena, &replaced, old.items[axis], indices[axis]);
        if (cutter->axes >> axis & 1)
            indices[axis]->name = old.items[axis]->name;
    }
    ir_replace_uses(region, &replaced);
    if (is_real && region == ir_grid_body(cutter->grid))
        guard_rest(&builder, is_real);
}

// Returns the number of chunks that have a step.
static Value *count_steps(GridCutter *cutter, const Size *chunks) {
    Builder builder = ir_builder_before(cutter->arena, cutter->grid);
    int64_t known = chunks->kind == SIZE_CONSTANT ? 1 : 0;
    for (int axis = 0; axis < cutter->old.axis_count; axis++) {
        Value *size = cutter->old_sizes[axis] = ir_operand(cutter->grid, axis);
        Scalar constant = {0};
        if (!(cutter->axes >> axis & 1))
            continue;
        known = ir_constant(size, &constant) && known <= INT32_MAX ? known * constant.i : 0;
        if (cutter->total) {
            size = ir_build_binary(&builder, ELEMENTWISE_MUL, cutter->total, size);
            size->op->as.elementwise.overflow = OVERFLOW_SIZE;
        }
        cutter->total = size;
    }
    cutter->is_even = known && known % divide_up(known, chunks->value) == 0;
    cutter->each =
        ir_build_binary(&builder, ELEMENTWISE_CDIV, cutter->total, ir_build_size(&builder, chunks));
    return ir_build_binary(&builder, ELEMENTWISE_CDIV, cutter->total, cutter->each);
}

static void name_axes(GridCutter *cutter, Context *context) {
    Text names = {.arena = cutter->arena};
    for (int axis = 0; axis < cutter->old.parallel_count; axis++) {
        const char *name = ir_grid_body(cutter->grid)->arguments.items[axis]->name;
        if (cutter->axes >> axis & 1 && name)
            text_format(&names, "%s%c", name, FAULT_INDEX_SEPARATOR);
    }
    cutter->names[0] = context_name(context, arena_format(cutter->arena, "%cchunk", FAULT_INDEX_SEPARATOR));
    cutter->names[1] = context_name(context, arena_format(cutter->arena, "%sstep", text_string(&names)));
}

int chunks_cut(Context *context, Op *grid, unsigned axes, const Size *chunks) {
    GridCutter cutter = {.arena = context->arena, .grid = grid, .axes = axes, .old = *grid->as.grid};
    Value *used = count_steps(&cutter, chunks);
    name_axes(&cutter, context);
    for (int axis = 0; axis < cutter.old.axis_count; axis++) {
        if (!(axes >> axis & 1))
            cutter.sources[cutter.count++] = axis;
        if (axis == cutter.old.parallel_count - 1) {
            cutter.chunk_axis = cutter.count;
            cutter.sources[cutter.count++] = -1;
            cutter.sources[cutter.count++] = -1;
        }
    }
    Values old = grid->operands;
    grid->operands = (Values){0};
    for (int axis = 0; axis < cutter.count; axis++)
        ir_add_operand(cutter.arena, grid,
                       cutter.sources[axis] >= 0   ? old.items[cutter.sources[axis]]
                       : axis == cutter.chunk_axis ? used
                                                   : cutter.each);
    for (int i = cutter.old.axis_count; i < old.count; i++)
        ir_add_operand(cutter.arena, grid, old.items[i]);
    grid->as.grid->axis_count = cutter.count;
    grid->as.grid->parallel_count = cutter.chunk_axis + 1;
    for (int i = 0; i < grid->regions.count; i++)
        reindex(&cutter, grid->regions.items[i]);
    return cutter.chunk_axis;
}

void chunks_select(Arena *arena, Op *grid, int number, int chunk_axis) {
    Binding *binding = &grid->as.grid->bindings.items[number];
    int rank = ir_grid_source(grid, number)->type->rank;
    if (!binding->index_map)
        ir_add_whole_index_map(arena, grid, binding, rank);
    memmove(binding->block + 1, binding->block, sizeof(BlockAxis) * (size_t)rank);
    binding->block[0] = (BlockAxis){.kind = BLOCK_BATCH, .size = 1};
    Op *yield = binding->index_map->last;
    ir_add_operand(arena, yield, NULL);
    memmove(yield->operands.items + 1, yield->operands.items, sizeof(Value *) * (size_t)rank);
    yield->operands.items[0] = binding->index_map->arguments.items[chunk_axis];
    grid->regions.count = 1;
    for (int i = 0; i < grid->as.grid->bindings.count; i++)
        if (grid->as.grid->bindings.items[i].index_map)
            VEC_PUSH(arena, &grid->regions, grid->as.grid->bindings.items[i].index_map);
}
