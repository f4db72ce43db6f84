// Finds what an edge block need not compute. The positions of an output block that lie past the array are
// never written back, so unless something else reads them, neither they nor what flows only into them
// matters. Demand flows backwards from stores to loads, and through scratch, until nothing changes.
#include "analysis/demand.h"

#include "analysis/fusion.h"

// A Demand being found: an axis is NULL while nothing needs it.
static const Limit WHOLE;

typedef struct Finder {
    Arena *arena;
    Demands *demands;
    bool changed;
} Finder;

bool limit_equal(const Limit *a, const Limit *b) {
    return a == b ||
           (a && b && a->index == b->index && a->size == b->size && size_equal(a->extent, b->extent));
}

bool block_may_cross(const Op *grid, int binding, int axis) {
    const Binding *bound = &grid->as.grid->bindings.items[binding];
    int64_t extent = ir_grid_source(grid, binding)->type->shape[axis], size = bound->block[axis].size;
    BlockKind kind = bound->block[axis].kind;
    if (bound->index_map && size == EXTENT_DYNAMIC)
        return true;
    if (!bound->index_map || (kind != BLOCK_SIZED && kind != BLOCK_ELEMENT) || size <= 1 || extent == 0)
        return false;
    Scalar index;
    if (extent != EXTENT_DYNAMIC && ir_constant(ir_operand(bound->index_map->last, axis), &index)) {
        int64_t offset = kind == BLOCK_SIZED ? index.i * size : index.i;
        return offset < 0 || offset + size > extent;
    }
    return kind == BLOCK_ELEMENT || extent == EXTENT_DYNAMIC || extent % size;
}

const Limit *limit_of_block(Arena *arena, const Value *block, int axis) {
    int binding = 0, source = -1;
    const Op *grid = ir_grid_of_block(block, &binding);
    const Binding *bound = grid ? &grid->as.grid->bindings.items[binding] : NULL;
    if (!bound || !bound->index_map)
        return NULL;
    for (int seen = -1; seen < axis;)
        seen += !block_is_dropped(bound->block[++source]);
    const Value *index = ir_operand(bound->index_map->last, source);
    if (bound->block[source].kind != BLOCK_SIZED || bound->block[source].size == EXTENT_DYNAMIC ||
        index->region != bound->index_map || !block_may_cross(grid, binding, source))
        return NULL;
    Limit limit = {ir_grid_body(grid)->arguments.items[index->index], bound->block[source].size,
                   type_extent(arena, ir_grid_source(grid, binding)->type, source)};
    return arena_copy(arena, &limit, sizeof limit);
}

// The limit past which an operand is all zeros along an axis, because it is the pad of a block that is only
// read.
static const Limit *zero_padding(Arena *arena, const Value *tile, int axis) {
    for (const Op *op = tile->op; op->opcode != OP_LOAD; op = ir_operand(op, 0)->op) {
        int sources[LIMIT_RANK] = {0};
        if (op->opcode == OP_ELEMENTWISE && op->as.elementwise.operation == ELEMENTWISE_CAST)
            continue;
        if (op->opcode == OP_ELEMENTWISE)
            return NULL;
        op_source_axes(op, sources);
        if ((axis = sources[axis]) < 0)
            return NULL;
    }
    int binding = 0;
    const Value *block = ir_operand(underlying_load(tile), 0);
    const Op *grid = ir_grid_of_block(block, &binding);
    if (!grid || grid->as.grid->bindings.items[binding].role != ROLE_IN ||
        grid->as.grid->bindings.items[binding].pad.i || grid->as.grid->bindings.items[binding].pads_with_edge)
        return NULL;
    return limit_of_block(arena, block, axis);
}

const Limit *limit_of_depth(Arena *arena, const Op *dot) {
    const Value *left = ir_operand(dot, 0), *right = ir_operand(dot, 1);
    if (!underlying_load(left) || !underlying_load(right))
        return NULL;
    const Limit *limit = zero_padding(arena, left, left->type->rank - 1);
    return limit_equal(limit, zero_padding(arena, right, right->type->rank - 2)) ? limit : NULL;
}

Demand demand_of(const Demands *demands, const Value *value) {
    const Demand *found = demands ? map_get(&demands->of_values, value) : NULL;
    Demand demand = {0};
    for (int axis = 0; found && axis < value->type->rank; axis++)
        demand.axes[axis] = found->axes[axis] == &WHOLE ? NULL : found->axes[axis];
    return demand;
}

static Demand *entry_of(Finder *finder, const Value *value) {
    if (!map_get(&finder->demands->of_values, value))
        map_put(finder->arena, &finder->demands->of_values, value, ARENA_NEW(finder->arena, Demand));
    return map_get(&finder->demands->of_values, value);
}

// Whether a limit has one value for as long as a tile or ref keeps its contents.
static bool outlasts(const Limit *limit, const Value *value) {
    const Region *body = limit->index->region, *region = ir_home(value);
    int binding = 0;
    if (!value->op && region == body && ir_grid_of_block(value, &binding))
        return body->parent->as.grid->bindings.items[binding].role == ROLE_IN ||
               limit->index->index < body->parent->as.grid->parallel_count;
    while (region != body && region->parent)
        region = region->parent->parent;
    return region == body;
}

static void join(Finder *finder, const Value *value, int axis, const Limit *limit) {
    const Limit **known = &entry_of(finder, value)->axes[axis];
    if (!limit || *known == &WHOLE || limit_equal(*known, limit))
        return;
    *known = *known || limit == &WHOLE || !outlasts(limit, value) ? &WHOLE : limit;
    finder->changed = true;
}

static void join_whole(Finder *finder, const Value *value) {
    for (int axis = 0; axis < value->type->rank; axis++)
        join(finder, value, axis, &WHOLE);
}

static void flow_to_operands(Finder *finder, const Op *op) {
    const Demand *demand = entry_of(finder, ir_result(op));
    for (int i = 0; i < op->operands.count; i++) {
        const Value *operand = ir_operand(op, i);
        if (operand->type->rank == 0)
            continue;
        int axes[LIMIT_RANK] = {0};
        const Limit *needed[LIMIT_RANK];
        op_followed_axes(op, i, axes);
        for (int axis = 0; axis < operand->type->rank; axis++)
            needed[axis] = &WHOLE;
        for (int axis = 0; axis < ir_result(op)->type->rank; axis++)
            if (axes[axis] >= 0)
                needed[axes[axis]] = demand->axes[axis];
        // Integers and bf16 may be multiplied several at a time, and then need the pad to complete the last
        // word.
        bool stops_exactly = dtype_is_float(operand->type->dtype) && operand->type->dtype != DTYPE_BF16;
        const Limit *depth = op->opcode == OP_DOT && stops_exactly ? limit_of_depth(finder->arena, op) : NULL;
        if (depth)
            needed[operand->type->rank - 1 - i] = depth;
        for (int axis = 0; axis < operand->type->rank; axis++)
            join(finder, operand, axis, needed[axis]);
    }
}

// What is demanded of a ref's memory along one of its axes, through whichever view.
static const Limit *stored_demand(Finder *finder, const Value *ref, int axis) {
    const Op *view = ir_defined_by(ref, OP_VIEW);
    if (ir_defined_by(ref, OP_REINTERPRET))
        return &WHOLE;
    if (!view)
        return entry_of(finder, ref)->axes[axis];
    int source = view_leading_axis(view, axis);
    return source < 0 ? &WHOLE : stored_demand(finder, ir_operand(view, 0), source);
}

static void flow(Finder *finder, const Op *op) {
    if (op->opcode == OP_STORE && !ir_mask(op)) {
        const Value *value = ir_operand(op, 1);
        for (int axis = 0; axis < value->type->rank; axis++)
            join(finder, value, axis, stored_demand(finder, ir_operand(op, 0), axis));
    } else if (op->results.count == 1 && !op->regions.count) {
        flow_to_operands(finder, op);
    } else {
        for (int i = 0; i < op->operands.count; i++)
            join_whole(finder, ir_operand(op, i));
    }
}

// What leaves a grid's step: the inside of a block that is written back.
static void seed_blocks(Finder *finder, const Op *grid) {
    for (int i = 0; i < grid->as.grid->bindings.count; i++) {
        const Value *block = ir_grid_block(grid, i);
        Role role = grid->as.grid->bindings.items[i].role;
        for (int axis = 0; (role == ROLE_OUT || role == ROLE_INOUT) && axis < block->type->rank; axis++) {
            const Limit *limit = limit_of_block(finder->arena, block, axis);
            entry_of(finder, block)->axes[axis] = limit ? limit : &WHOLE;
        }
    }
}

Demands *demands_of(const Dataflow *dataflow) {
    Finder finder = {.arena = dataflow->arena, .demands = ARENA_NEW(dataflow->arena, Demands)};
    Ops ops = dataflow->ops;
    const Values *operands = &dataflow->func->body->arguments;
    for (int i = 0; i < operands->count; i++)
        join_whole(&finder, operands->items[i]);
    for (int at = 0; at < ops.count; at++)
        if (ops.items[at]->opcode == OP_GRID)
            seed_blocks(&finder, ops.items[at]);
    do {
        finder.changed = false;
        for (int at = ops.count - 1; at >= 0; at--)
            flow(&finder, ops.items[at]);
    } while (finder.changed);
    return finder.demands;
}
