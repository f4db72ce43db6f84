// Decides which tiles are kept in memory: those that are costly and would be computed twice, those whose
// loads would be overwritten before their use, and the results of heavy ops that have no store to go to.
#include "cpu/lower.h"

enum {
    MAX_DEPTH = 128,        // of a recipe, which bounds recursion and the size of a loop's body
    TURNED_ELEMENTS = 4096, // a larger left operand is slow to read a few columns at a time
    MAX_STORAGES = 32,      // that one recipe reads
    MAX_EPILOGUE = 8,       // the cost of what a dot's micro-kernel does with its accumulators
};

typedef struct Tile {
    bool kept;
    int cost;
    bool is_epilogue; // elementwise ops lead down from it to a dot
    // The op whose points it is evaluated at, and whether it is evaluated more than once at each.
    const Op *context;
    bool repeated;
    // The rest describe the recipe, and say nothing once the tile is kept.
    Values storages;
    unsigned vector_axes;
    int depth;
    const Op *checked_for; // the last store that it was found to be safe in
} Tile;

typedef struct Keeper {
    Arena *arena;
    Survey *survey;
    Map tiles;
    Map epilogues; // op -> the dot that is fused into it
} Keeper;

// NULL for a scalar or a ref.
static Tile *tile_of(const Keeper *keeper, const Value *value) {
    return map_get(&keeper->tiles, value);
}

static Tile *result_tile(const Keeper *keeper, const Op *op) {
    return op->results.count == 1 ? tile_of(keeper, ir_result(op)) : NULL;
}

static bool expands(const Op *op, const Value *operand) {
    return !op_is_heavy(op) && type_count(ir_result(op)->type) > type_count(operand->type);
}

// A costly operand that is shared is left out, as it will most likely be kept. A nest has room for one dot,
// so a sum of several is cut into a chain in which each adds to the one before.
static void estimate_cost(Keeper *keeper, const Op *op) {
    Tile *tile = ARENA_NEW(keeper->arena, Tile);
    tile->cost = op_cost(op);
    tile->is_epilogue = op->opcode == OP_DOT;
    for (int i = op->operands.count - 1; !op_is_heavy(op) && i >= 0; i--) {
        const Value *operand = ir_operand(op, i);
        Tile *part = tile_of(keeper, operand);
        bool is_shared = survey_users(keeper->survey, operand).count > 1;
        if (part && part->is_epilogue && !is_shared && op->opcode == OP_ELEMENTWISE) {
            part->kept = tile->is_epilogue;
            tile->is_epilogue = true;
        }
        if (part && !part->kept && (part->cost <= RECIPE_CHEAP || !(is_shared || expands(op, operand))))
            tile->cost += part->cost;
    }
    map_put(keeper->arena, &keeper->tiles, ir_result(op), tile);
}

static void find_context(Keeper *keeper, const Value *value, Tile *tile) {
    Ops users = survey_users(keeper->survey, value);
    for (int i = 0; i < users.count; i++) {
        const Op *user = users.items[i], *context = user;
        const Tile *result = result_tile(keeper, user);
        if (result && !result->kept && !op_is_heavy(user)) {
            tile->repeated |= result->repeated;
            if (user->opcode == OP_ELEMENTWISE)
                context = result->context;
        }
        tile->repeated |= (result && expands(user, value)) || loop_between(value, user) ||
                          (i && (context != tile->context || op_is_heavy(user)));
        tile->context = context;
        // A dot would pack it in every pass of the loop, but can read a kept tile in place.
        tile->kept |=
            user->opcode == OP_DOT && ir_operand(user, 0) == value && tile->cost && loop_between(value, user);
        tile->kept |= user->opcode == OP_PRINT || user->opcode == OP_SORT || user->opcode == OP_ARGSORT;
    }
}

static bool fuses_into_context(Keeper *keeper, const Op *op, const Tile *tile) {
    const Op *context = tile->context;
    if (tile->kept || tile->repeated || !context || context->parent != op->parent)
        return false;
    bool is_store = context->opcode == OP_STORE && !ir_mask(context);
    if (op->opcode != OP_DOT || !(is_store || context->opcode == OP_ELEMENTWISE))
        return is_store && ir_operand(context, 1) == ir_result(op);
    const Value *stored = is_store ? ir_operand(context, 1) : ir_result(context);
    if (tile_of(keeper, stored)->cost > MAX_EPILOGUE || map_get(&keeper->epilogues, context))
        return false;
    map_put(keeper->arena, &keeper->epilogues, context, op);
    return true;
}

// Goes from users to operands.
static void keep_if_wasteful(Keeper *keeper, const Op *op, Tile *tile) {
    find_context(keeper, ir_result(op), tile);
    if (op_is_heavy(op))
        tile->kept |= !fuses_into_context(keeper, op, tile);
    else if (op_cost(op) && tile->repeated && tile->cost > RECIPE_CHEAP)
        tile->kept = true;
}

static unsigned vector_axes_of(void *keeper, const Value *value) {
    const Tile *tile = tile_of(keeper, value);
    return tile->kept ? type_long_axes(value->type) & 1U << type_inner_axis(value->type) : tile->vector_axes;
}

static bool is_along_rows(Keeper *keeper, const Value *value) {
    return !type_long_axes(value->type) || vector_axes_of(keeper, value) >> type_inner_axis(value->type) & 1;
}

// Whether a vector along the result's rows could straddle the operand's rows, or cut across them.
static bool reshape_needs_memory(Keeper *keeper, const Op *op) {
    const Value *operand = ir_operand(op, 0);
    const Type *from = operand->type, *to = ir_result(op)->type;
    const Op *load = ir_defined_by(operand, OP_LOAD);
    if (!from->rank || (load && !ir_mask(load) && ir_defined_by(ir_operand(load, 0), OP_SCRATCH)))
        return false;
    int axes[LIMIT_RANK] = {0};
    op_source_axes(op, axes);
    bool regroups = false;
    for (int axis = 0; axis < to->rank; axis++)
        regroups |= axes[axis] < 0 && to->shape[axis] > 1;
    return regroups && (!is_along_rows(keeper, operand) ||
                        from->shape[type_inner_axis(from)] % to->shape[type_inner_axis(to)]);
}

// Operands that would have to be read across their rows are turned in a nest of their own.
static void keep_turned_operands(Keeper *keeper, const Op *op) {
    if (op->opcode == OP_RESHAPE && reshape_needs_memory(keeper, op))
        tile_of(keeper, ir_operand(op, 0))->kept = true;
    if (op->opcode == OP_DOT && !is_along_rows(keeper, ir_operand(op, 0)) &&
        type_count(ir_operand(op, 0)->type) > TURNED_ELEMENTS)
        tile_of(keeper, ir_operand(op, 0))->kept = true;
    if (op->opcode != OP_ELEMENTWISE || op_vector_axes(op, vector_axes_of, keeper))
        return;
    for (int i = 0; i < op->operands.count; i++)
        if (!is_along_rows(keeper, ir_operand(op, i)))
            tile_of(keeper, ir_operand(op, i))->kept = true;
}

static bool reads(const Tile *tile, const Value *storage) {
    for (int i = 0; i < tile->storages.count; i++)
        if (tile->storages.items[i] == storage)
            return true;
    return false;
}

static void add_storage(Keeper *keeper, Tile *tile, Value *storage) {
    if (!reads(tile, storage) && !survey_is_constant(keeper->survey, storage))
        VEC_PUSH(keeper->arena, &tile->storages, storage);
}

static void describe_recipe(Keeper *keeper, const Op *op, Tile *tile) {
    keep_turned_operands(keeper, op);
    tile->vector_axes = op_vector_axes(op, vector_axes_of, keeper);
    for (int i = 0; i < op->operands.count; i++) {
        const Value *operand = ir_operand(op, i);
        const Tile *part = tile_of(keeper, operand);
        if (operand->type->is_ref)
            add_storage(keeper, tile, storage_of(operand));
        if (!part || part->kept)
            continue;
        for (int j = 0; j < part->storages.count && tile->storages.count <= MAX_STORAGES; j++)
            add_storage(keeper, tile, part->storages.items[j]);
        tile->depth = part->depth >= tile->depth ? part->depth + 1 : tile->depth;
    }
    tile->kept |= tile->depth > MAX_DEPTH || tile->storages.count > MAX_STORAGES;
}

// Each tile answers for the stretch from its definition to its users, and they for the rest.
static void keep_if_overwritten(Keeper *keeper, const Op *op, Tile *tile) {
    const Survey *survey = keeper->survey;
    Ops users = survey_users(survey, ir_result(op));
    int from = survey_position(survey, op), to = from;
    for (int i = 0; i < users.count; i++) {
        const Op *loop = loop_between(ir_result(op), users.items[i]);
        int reach = loop ? survey_end(survey, loop) : survey_position(survey, users.items[i]) - 1;
        to = reach > to ? reach : to;
    }
    for (int i = 0; i < tile->storages.count; i++)
        tile->kept |= survey_is_written(survey, tile->storages.items[i], from, to);
}

// Whether all that `value` reads of the store's storage is the very element that is being stored.
static bool is_safe_in(Keeper *keeper, const Value *value, const Op *store) {
    Tile *tile = tile_of(keeper, value);
    const Op *op = value->op;
    if (!tile || tile->kept || tile->checked_for == store || !reads(tile, storage_of(written_ref(store))))
        return true;
    if (store->opcode != OP_STORE || (op->opcode != OP_ELEMENTWISE && op->opcode != OP_LOAD))
        return false;
    if (op->opcode == OP_LOAD && !same_ref(ir_operand(op, 0), written_ref(store)))
        return false;
    for (int i = 0; i < op->operands.count; i++)
        if (!is_safe_in(keeper, ir_operand(op, i), store))
            return false;
    tile->checked_for = store;
    return true;
}

static void keep_in_scratch(Keeper *keeper, Op *op) {
    Value *value = ir_result(op);
    Builder builder = ir_builder_before(keeper->arena, op->next);
    builder.span = op->span;
    Value *scratch = lower_build_scratch(&builder, value->type, value->name);
    IR_BUILD(&builder, OP_STORE, NULL, scratch, value);
    survey_replace(keeper->survey, value, ir_build_load(&builder, scratch));
}

void lower_keep_tiles(Arena *arena, Func *func) {
    Keeper keeper = {.arena = arena, .survey = survey_function(arena, func)};
    Ops ops = keeper.survey->ops;
    for (int at = 0; at < ops.count; at++)
        if (ops.items[at]->results.count == 1 && type_is_tile(ir_result(ops.items[at])->type))
            estimate_cost(&keeper, ops.items[at]);
    for (int at = ops.count - 1; at >= 0; at--)
        if (result_tile(&keeper, ops.items[at]))
            keep_if_wasteful(&keeper, ops.items[at], result_tile(&keeper, ops.items[at]));
    for (int at = 0; at < ops.count; at++) {
        const Op *op = ops.items[at];
        Tile *tile = result_tile(&keeper, op);
        if (tile) {
            describe_recipe(&keeper, op, tile);
            keep_if_overwritten(&keeper, op, tile);
        }
        for (int i = 1; written_ref(op) && i < op->operands.count; i++)
            if (!is_safe_in(&keeper, ir_operand(op, i), op))
                tile_of(&keeper, ir_operand(op, i))->kept = true;
    }
    for (int at = 0; at < ops.count; at++)
        if (result_tile(&keeper, ops.items[at]) && result_tile(&keeper, ops.items[at])->kept)
            keep_in_scratch(&keeper, ops.items[at]);
}
