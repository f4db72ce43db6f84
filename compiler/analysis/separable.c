// The axis is followed from the blocks that move along it to every value that they meet, forwards and
// backwards. It is separable if no op mixes its positions, and no value has it twice.
#include "analysis/separable.h"

#include "analysis/fusion.h"
#include "support/integer.h"

typedef struct Tracer {
    Arena *arena;
    const Op *grid;
    Separable *found;
} Tracer;

int separable_axis_of(const Separable *separable, const Value *value) {
    const int *axis = map_get(&separable->axes, value);
    return axis ? *axis : -1;
}

// These all return false if the axis turns out not to be separable.
static bool mark(Tracer *tracer, Value *value, int axis) {
    int known = separable_axis_of(tracer->found, value);
    if (known >= 0)
        return known == axis;
    map_put(tracer->arena, &tracer->found->axes, value, arena_copy(tracer->arena, &axis, sizeof axis));
    VEC_PUSH(tracer->arena, &tracer->found->values, value);
    return type_is_static(value->type) && value->type->shape[axis] == tracer->found->size &&
           ir_is_inside(value, tracer->grid);
}

// A binding's map may use the index only as it is, to pick the block along one axis.
static bool mark_block(Tracer *tracer, const Dataflow *dataflow, int number, int index) {
    const Binding *binding = &tracer->grid->as.grid->bindings.items[number];
    const Region *map = binding->index_map;
    Ops users = map ? dataflow_users(dataflow, map->arguments.items[index]) : (Ops){0};
    if (!users.count)
        return binding->role == ROLE_SCRATCH || !role_is_written(binding->role);
    if (users.count > 1 || users.items[0] != map->last || binding->pads_with_edge || binding->accumulates)
        return false;
    int source = 0, axis = 0;
    for (; ir_operand(map->last, source) != map->arguments.items[index]; source++)
        axis += !block_is_dropped(binding->block[source]);
    Separable *found = tracer->found;
    const Size *extent = type_extent(tracer->arena, ir_grid_source(tracer->grid, number)->type, source);
    if (!found->extent) {
        found->extent = extent;
        found->size = binding->block[source].size;
    }
    return binding->block[source].kind == BLOCK_SIZED && found->size > 1 &&
           size_equal(extent, found->extent) && mark(tracer, ir_grid_block(tracer->grid, number), axis);
}

static bool mark_through_store(Tracer *tracer, const Op *op) {
    Value *ref = ir_operand(op, 0), *value = ir_operand(op, 1);
    int axis = (int)greatest(separable_axis_of(tracer->found, ref), separable_axis_of(tracer->found, value));
    return !ir_mask(op) && mark(tracer, ref, axis) && mark(tracer, value, axis);
}

// Of an op that has the axis in its result or in an operand.
static bool mark_through(Tracer *tracer, const Op *op) {
    if (op->opcode == OP_STORE)
        return mark_through_store(tracer, op);
    if (op->results.count != 1 || op->regions.count)
        return false;
    Value *result = ir_result(op);
    int axis = separable_axis_of(tracer->found, result);
    bool has_origin = op->opcode == OP_BROADCAST || op->opcode == OP_SCRATCH;
    for (int i = 0; i < op->operands.count; i++) {
        Value *operand = ir_operand(op, i);
        int followed[LIMIT_RANK] = {0}, own = separable_axis_of(tracer->found, operand), follower = -1;
        if (!operand->type->rank)
            continue;
        op_followed_axes(op, i, followed);
        for (int other = 0; own >= 0 && other < result->type->rank; other++)
            follower = followed[other] == own ? other : follower;
        if (own >= 0 && (follower < 0 || !mark(tracer, result, follower)))
            return false;
        if (axis >= 0 && followed[axis] >= 0 && !mark(tracer, operand, followed[axis]))
            return false;
        has_origin |= axis >= 0 && followed[axis] >= 0;
    }
    return axis < 0 || has_origin;
}

bool separable_find(const Dataflow *dataflow, const Op *grid, int axis, Separable *separable) {
    const Region *body = ir_grid_body(grid);
    *separable = (Separable){0};
    Tracer tracer = {dataflow->arena, grid, separable};
    bool holds = grid->as.grid->kind == GRID_STEPS && !ir_enclosing(grid, OP_GRID) &&
                 !dataflow_users(dataflow, body->arguments.items[axis]).count;
    for (int i = 0; holds && i < grid->as.grid->bindings.count; i++)
        holds = mark_block(&tracer, dataflow, i, axis);
    // What faults or prints would tell the steps apart.
    for (const Op *op = body->first; holds && op; op = op->next)
        holds = !(ir_effects(op) & (EFFECT_OBSERVED | EFFECT_SYNC));
    int block_count = separable->values.count;
    for (int i = 0; holds && i < separable->values.count; i++) {
        const Value *value = separable->values.items[i];
        const Binding *binding = ir_binding_of(value);
        holds = value->op ? mark_through(&tracer, value->op)
                          : i < block_count || (binding && binding->role == ROLE_SCRATCH);
        Ops users = dataflow_users(dataflow, value);
        for (int user = 0; holds && user < users.count; user++)
            holds = mark_through(&tracer, users.items[user]);
    }
    return holds && block_count > 0;
}
