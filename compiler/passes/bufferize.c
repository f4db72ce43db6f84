// bufferize: decides which tiles are kept in memory, and leaves the rest as fused expressions. Kept are those
// that are costly and would be computed twice, those whose loads would be overwritten before their use, and
// the results of fusion roots that have no store to go to.
//
//     %e = exp %0                  %1 = exp %0
//     %s = reduce %e               %e = scratch
//     store %o, %e         =>      store %e, %1
//                                  %2 = load %e
//                                  %s = reduce %2
//                                  store %o, %2
#include "analysis/remarks.h"
#include "passes/lowering.h"

enum {
    MAX_DEPTH = 128,            // of a fused expression, which bounds recursion and the size of a loop's body
    TRANSPOSED_ELEMENTS = 4096, // a larger left operand is slow to read a few columns at a time
    MAX_STORAGES = 32,          // that one fused expression reads
    MAX_EPILOGUE = 8,           // the cost of what a dot's micro-kernel does with its accumulators
};

typedef struct Tile {
    const char *kept; // why it is; NULL if it stays a fused expression
    int cost;
    bool is_epilogue; // elementwise ops lead down from it to a dot
    // The op whose points it is evaluated at, and whether it is evaluated more than once at each.
    const Op *context;
    bool repeated;
    // The rest describe the fused expression, and say nothing once the tile is kept.
    Values storages;
    unsigned vector_axes;
    int depth;
    const Op *checked_for; // the last store that it was found to be safe in
} Tile;

typedef struct Bufferizer {
    Arena *arena;
    Diagnostics *diagnostics;
    Dataflow *dataflow;
    Map tiles;
    Map epilogues;   // op -> the dot that is fused into it
    bool is_for_gpu; // whose products read their operands either way round
} Bufferizer;

static void keep_if(Tile *tile, bool condition, const char *reason) {
    if (condition && !tile->kept)
        tile->kept = reason;
}

// NULL for a scalar or a ref.
static Tile *tile_of(const Bufferizer *bufferizer, const Value *value) {
    return map_get(&bufferizer->tiles, value);
}

static Tile *result_tile(const Bufferizer *bufferizer, const Op *op) {
    return op->results.count == 1 ? tile_of(bufferizer, ir_result(op)) : NULL;
}

static bool expands(const Op *op, const Value *operand) {
    return !op_has(op, TRAIT_FUSION_ROOT) && type_count(ir_result(op)->type) > type_count(operand->type);
}

// A costly operand that is shared is left out, as it will most likely be kept. A nest has room for one dot,
// so a sum of several is cut into a chain in which each adds to the one before.
static void estimate_cost(Bufferizer *bufferizer, const Op *op) {
    Tile *tile = ARENA_NEW(bufferizer->dataflow->tables, Tile);
    tile->cost = op_cost(op);
    tile->is_epilogue = op->opcode == OP_DOT;
    for (int i = op->operands.count - 1; !op_is_fusion_root(op) && i >= 0; i--) {
        const Value *operand = ir_operand(op, i);
        Tile *part = tile_of(bufferizer, operand);
        bool is_shared = dataflow_users(bufferizer->dataflow, operand).count > 1;
        if (part && part->is_epilogue && !is_shared && op->opcode == OP_ELEMENTWISE) {
            part->kept = tile->is_epilogue ? "a loop nest has room for one product" : NULL;
            tile->is_epilogue = true;
        }
        if (part && !part->kept && (part->cost <= FUSION_CHEAP || !(is_shared || expands(op, operand))))
            tile->cost += part->cost;
    }
    map_put(bufferizer->dataflow->tables, &bufferizer->tiles, ir_result(op), tile);
}

static void find_context(Bufferizer *bufferizer, const Value *value, Tile *tile) {
    Ops users = dataflow_users(bufferizer->dataflow, value);
    for (int i = 0; i < users.count; i++) {
        const Op *user = users.items[i], *context = user;
        const Tile *result = result_tile(bufferizer, user);
        if (result && !result->kept && !op_is_fusion_root(user)) {
            tile->repeated |= result->repeated;
            if (user->opcode == OP_ELEMENTWISE)
                context = result->context;
        }
        tile->repeated |= (result && expands(user, value)) || loop_between(value, user) ||
                          (i && (context != tile->context || op_is_fusion_root(user)));
        tile->context = context;
        // A dot would pack it in every pass of the loop, but can read a kept tile in place.
        keep_if(tile,
                user->opcode == OP_DOT && ir_operand(user, 0) == value && tile->cost &&
                    loop_between(value, user),
                "a product in a loop reads it");
        keep_if(tile, user->opcode == OP_PRINT || user->opcode == OP_SORT || user->opcode == OP_ARGSORT,
                "it is printed or sorted");
    }
}

static bool fuses_into_context(Bufferizer *bufferizer, const Op *op, const Tile *tile) {
    const Op *context = tile->context;
    if (tile->kept || tile->repeated || !context || context->parent != op->parent)
        return false;
    bool is_store = context->opcode == OP_STORE && !ir_mask(context);
    if (op->opcode != OP_DOT || !(is_store || context->opcode == OP_ELEMENTWISE))
        return is_store && ir_operand(context, 1) == ir_result(op);
    const Value *stored = is_store ? ir_operand(context, 1) : ir_result(context);
    if (tile_of(bufferizer, stored)->cost > MAX_EPILOGUE || map_get(&bufferizer->epilogues, context))
        return false;
    map_put(bufferizer->arena, &bufferizer->epilogues, context, op);
    return true;
}

// Goes from users to operands.
static void keep_if_wasteful(Bufferizer *bufferizer, const Op *op, Tile *tile) {
    find_context(bufferizer, ir_result(op), tile);
    if (op_is_fusion_root(op))
        keep_if(tile, !fuses_into_context(bufferizer, op, tile), "it needs a loop nest of its own");
    else
        keep_if(tile, op_cost(op) && tile->repeated && tile->cost > FUSION_CHEAP,
                "it would be computed more than once");
}

static unsigned vector_axes_of(void *bufferizer, const Value *value) {
    const Tile *tile = tile_of(bufferizer, value);
    return tile->kept ? type_long_axes(value->type) & 1U << type_inner_axis(value->type) : tile->vector_axes;
}

static bool is_along_rows(Bufferizer *bufferizer, const Value *value) {
    return !type_long_axes(value->type) ||
           vector_axes_of(bufferizer, value) >> type_inner_axis(value->type) & 1;
}

// Whether a vector along the result's rows could straddle the operand's rows, or cut across them.
static bool reshape_needs_memory(Bufferizer *bufferizer, const Op *op) {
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
    return regroups && (!is_along_rows(bufferizer, operand) ||
                        from->shape[type_inner_axis(from)] % to->shape[type_inner_axis(to)]);
}

// Operands that would have to be read across their rows are transposed in a nest of their own.
static void keep_transposed_operands(Bufferizer *bufferizer, const Op *op) {
    if (op->opcode == OP_RESHAPE && !op_interleaves(op) && reshape_needs_memory(bufferizer, op))
        tile_of(bufferizer, ir_operand(op, 0))->kept = "a reshape regroups its rows";
    if (op->opcode == OP_DOT && !bufferizer->is_for_gpu && !is_along_rows(bufferizer, ir_operand(op, 0)) &&
        type_count(ir_operand(op, 0)->type) > TRANSPOSED_ELEMENTS)
        tile_of(bufferizer, ir_operand(op, 0))->kept = "a product would read it across its rows";
    if (op->opcode != OP_ELEMENTWISE || op_vector_axes(op, vector_axes_of, bufferizer))
        return;
    for (int i = 0; i < op->operands.count; i++)
        if (!is_along_rows(bufferizer, ir_operand(op, i)))
            tile_of(bufferizer, ir_operand(op, i))->kept = "it meets a tile whose rows run the other way";
}

static bool reads(const Tile *tile, const Value *storage) {
    for (int i = 0; i < tile->storages.count; i++)
        if (tile->storages.items[i] == storage)
            return true;
    return false;
}

static void add_storage(Bufferizer *bufferizer, Tile *tile, Value *storage) {
    if (!reads(tile, storage) && !dataflow_is_constant(bufferizer->dataflow, storage))
        VEC_PUSH(bufferizer->arena, &tile->storages, storage);
}

static void describe_fusion(Bufferizer *bufferizer, const Op *op, Tile *tile) {
    keep_transposed_operands(bufferizer, op);
    tile->vector_axes = op_vector_axes(op, vector_axes_of, bufferizer);
    for (int i = 0; i < op->operands.count; i++) {
        const Value *operand = ir_operand(op, i);
        const Tile *part = tile_of(bufferizer, operand);
        if (operand->type->is_ref)
            add_storage(bufferizer, tile, storage_of(operand));
        if (!part || part->kept)
            continue;
        for (int j = 0; j < part->storages.count && tile->storages.count <= MAX_STORAGES; j++)
            add_storage(bufferizer, tile, part->storages.items[j]);
        tile->depth = part->depth >= tile->depth ? part->depth + 1 : tile->depth;
    }
    keep_if(tile, tile->depth > MAX_DEPTH || tile->storages.count > MAX_STORAGES,
            "its expression is too large for one loop");
}

// Each tile answers for the ops from its definition to its users, and they for the rest.
static void keep_if_overwritten(Bufferizer *bufferizer, const Op *op, Tile *tile) {
    const Dataflow *dataflow = bufferizer->dataflow;
    Ops users = dataflow_users(dataflow, ir_result(op));
    int from = dataflow_position(dataflow, op), to = from;
    for (int i = 0; i < users.count; i++) {
        const Op *loop = loop_between(ir_result(op), users.items[i]);
        int reach = loop ? dataflow_end(dataflow, loop) : dataflow_position(dataflow, users.items[i]) - 1;
        to = reach > to ? reach : to;
    }
    for (int i = 0; i < tile->storages.count; i++)
        keep_if(tile, dataflow_is_written(dataflow, tile->storages.items[i], from, to),
                "what it reads may change before it is used");
}

// Whether all that `value` reads of the store's storage is the very element that is being stored.
static bool is_safe_in(Bufferizer *bufferizer, const Value *value, const Op *store) {
    Tile *tile = tile_of(bufferizer, value);
    const Op *op = value->op;
    if (!tile || tile->kept || tile->checked_for == store || !reads(tile, storage_of(written_ref(store))))
        return true;
    if (store->opcode != OP_STORE || (op->opcode != OP_ELEMENTWISE && op->opcode != OP_LOAD))
        return false;
    if (op->opcode == OP_LOAD && !same_ref(ir_operand(op, 0), written_ref(store)))
        return false;
    for (int i = 0; i < op->operands.count; i++)
        if (!is_safe_in(bufferizer, ir_operand(op, i), store))
            return false;
    tile->checked_for = store;
    return true;
}

static void keep_in_scratch(Bufferizer *bufferizer, Op *op) {
    Value *value = ir_result(op);
    diag_remark(bufferizer->diagnostics, op->span, "memory", "%s is kept in memory, since %s",
                remark_subject(bufferizer->arena, value), tile_of(bufferizer, value)->kept);
    Builder builder = ir_builder_before(bufferizer->arena, op->next);
    builder.span = op->span;
    Value *scratch = lower_build_scratch(&builder, value->type, value->name);
    IR_BUILD(&builder, OP_STORE, NULL, scratch, value);
    dataflow_replace(bufferizer->dataflow, value, ir_build_load(&builder, scratch));
}

static void bufferize(const Module *module, Func *func) {
    Context *context = module->context;
    Arena *arena = context->arena;
    Bufferizer bufferizer = {.arena = arena,
                             .diagnostics = &context->diagnostics,
                             .dataflow = dataflow_of(arena, func),
                             .is_for_gpu = module->is_for_gpu};
    Ops ops = bufferizer.dataflow->ops;
    for (int at = 0; at < ops.count; at++)
        if (ops.items[at]->results.count == 1 && type_is_tile(ir_result(ops.items[at])->type))
            estimate_cost(&bufferizer, ops.items[at]);
    for (int at = ops.count - 1; at >= 0; at--)
        if (result_tile(&bufferizer, ops.items[at]))
            keep_if_wasteful(&bufferizer, ops.items[at], result_tile(&bufferizer, ops.items[at]));
    for (int at = 0; at < ops.count; at++) {
        const Op *op = ops.items[at];
        Tile *tile = result_tile(&bufferizer, op);
        if (tile) {
            describe_fusion(&bufferizer, op, tile);
            keep_if_overwritten(&bufferizer, op, tile);
        }
        for (int i = 1; written_ref(op) && i < op->operands.count; i++)
            if (!is_safe_in(&bufferizer, ir_operand(op, i), op))
                tile_of(&bufferizer, ir_operand(op, i))->kept =
                    "it reads other elements of the ref that it is stored to";
    }
    for (int at = 0; at < ops.count; at++)
        if (result_tile(&bufferizer, ops.items[at]) && result_tile(&bufferizer, ops.items[at])->kept)
            keep_in_scratch(&bufferizer, ops.items[at]);
    dataflow_free(bufferizer.dataflow);
}

static void run(Module *module, const PassOptions *options) {
    (void)options;
    module->is_lowered = true;
    for (int i = 0; i < module->funcs.count; i++)
        bufferize(module, module->funcs.items[i]);
}

const Pass PASS_BUFFERIZE = {"bufferize", "store the tiles that cannot stay fused expressions", false, run};
