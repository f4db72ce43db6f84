// In-place analysis: follows each value to its last read, to find the tiles that can stay where they are and
// the scratch that can share memory.
#include "targets/tpu/in_place.h"

#include "analysis/dataflow.h"
#include "support/integer.h"

typedef struct ValueUsage {
    int last_read;             // of it or of a window on it, as a time
    Op *first_op, *last_op;    // of a scratch: its users, as ops of its own region
    bool is_copied, is_passed; // of a scratch: to a copy_start; to a call or a grid
} ValueUsage;

struct StoragePlan {
    Arena *arena;
    const Dataflow *dataflow;
    Map ops, values;
    bool has_semaphores;
};

// An op reads at an even time, and the odd one after it and all that is inside it is for what it writes.
static int time_of(const StoragePlan *plan, const Op *op) {
    return 2 * dataflow_position(plan->dataflow, op);
}

static int time_after(const StoragePlan *plan, const Op *op) {
    return 2 * dataflow_end(plan->dataflow, op) + 1;
}

static const Op *only_user(const StoragePlan *plan, const Value *value) {
    Ops users = dataflow_users(plan->dataflow, value);
    return users.count == 1 ? users.items[0] : NULL;
}

const OpStorage *storage_plan_op(const StoragePlan *plan, const Op *op) {
    return map_get(&plan->ops, op);
}

static OpStorage *entry_of(StoragePlan *plan, const Op *op) {
    return map_get(&plan->ops, op);
}

static ValueUsage *usage_of(StoragePlan *plan, const Value *value) {
    ValueUsage *usage = map_get(&plan->values, value);
    if (!usage)
        map_put(plan->arena, &plan->values, value, usage = ARENA_NEW(plan->arena, ValueUsage));
    return usage;
}

bool op_writes_anywhere(const Op *op) {
    return op_has(op, TRAIT_COMPUTES) && (type_is_tile(ir_result(op)->type) || op->opcode != OP_ELEMENTWISE);
}

// `op`, or the op around it that is in the region where `value` is defined.
static Op *beside_definition(const Value *value, Op *op) {
    const Region *region = ir_home(value);
    while (op->parent != region)
        op = op->parent->parent;
    return op;
}

static void note_scratch_uses(StoragePlan *plan, Op *op) {
    plan->has_semaphores |= op->opcode == OP_SCRATCH && dtype_is_semaphore(ir_result(op)->type->dtype);
    for (int i = 0; i < op->operands.count; i++) {
        Value *operand = ir_operand(op, i);
        Value *root = operand->type->is_ref ? ir_view_root(operand) : NULL;
        if (!root || !ir_defined_by(root, OP_SCRATCH) || op_has(op, TRAIT_VIEW))
            continue;
        ValueUsage *usage = usage_of(plan, root);
        usage->is_copied |= op->opcode == OP_COPY_START || (op->opcode == OP_COPY && op->operands.count > 2);
        usage->is_passed |= op->opcode == OP_CALL || op->opcode == OP_GRID;
        usage->last_op = beside_definition(root, op);
        usage->first_op = usage->first_op ? usage->first_op : usage->last_op;
    }
}

// Waiting for the store then keeps no other tile alive any longer.
static bool is_next_tile_op(const Op *op, const Op *store) {
    for (op = op->next; op != store; op = op->next)
        if (op_writes_anywhere(op) || op->opcode == OP_STORE || op->regions.count)
            return false;
    return true;
}

// Whether a scratch only says what storage a pipeline is to have of its own.
static bool is_pattern(StoragePlan *plan, const Op *scratch) {
    const Op *grid = only_user(plan, ir_result(scratch));
    for (int i = 0; grid && grid->opcode == OP_GRID && i < grid->as.grid->bindings.count; i++)
        if (ir_grid_source(grid, i) == ir_result(scratch))
            return grid->as.grid->bindings.items[i].role == ROLE_SCRATCH;
    return false;
}

static bool can_defer(StoragePlan *plan, const Op *op) {
    if (op->opcode == OP_SCRATCH)
        return is_pattern(plan, op);
    if (op->results.count != 1 || !type_is_tile(ir_result(op)->type))
        return false;
    const Value *result = ir_result(op);
    const Op *user = only_user(plan, result);
    if (!user || user->parent != op->parent)
        return false;
    if (op->opcode == OP_RESHAPE)
        return user->opcode == OP_RELAYOUT && !result->type->tiling.lanes;
    if (op->opcode == OP_DOT && user->opcode == OP_ELEMENTWISE &&
        user->as.elementwise.operation == ELEMENTWISE_ADD) {
        const Op *other = ir_defined_by(ir_operand(user, ir_operand(user, 0) == result), OP_DOT);
        return !other || !entry_of(plan, other)->deferred;
    }
    return op_writes_anywhere(op) && user->opcode == OP_STORE && !ir_mask(user) &&
           ir_operand(user, 0)->type->space == SPACE_VMEM && is_next_tile_op(op, user);
}

static bool is_lane_by_lane(const Op *op) {
    return op->opcode == OP_ELEMENTWISE || op->opcode == OP_IOTA;
}

// What follows such an op cannot run in one loop over registers with what comes before it.
static bool ends_chain(const Op *op) {
    return op->regions.count || ir_synchronises(op) || (op_has(op, TRAIT_COMPUTES) && !is_lane_by_lane(op));
}

// A reduction or a product may take the chain's last value as it comes.
static bool can_fuse(StoragePlan *plan, const Op *op) {
    if (!is_lane_by_lane(op) || !type_is_tile(ir_result(op)->type))
        return false;
    Ops users = dataflow_users(plan->dataflow, ir_result(op));
    for (int i = 0; i < users.count; i++) {
        const Op *user = users.items[i];
        bool streams = is_lane_by_lane(user) || user->opcode == OP_STORE || user->opcode == OP_REDUCE ||
                       user->opcode == OP_DOT;
        if (!streams || user->parent != op->parent ||
            entry_of(plan, user)->chain != entry_of(plan, op)->chain)
            return false;
    }
    return true;
}

static bool only_feeds_products(const StoragePlan *plan, const Op *op) {
    int rank = op->opcode == OP_TRANSPOSE ? ir_result(op)->type->rank : 0;
    if (rank < 2 || op->as.permutation[rank - 1] != rank - 2 || op->as.permutation[rank - 2] != rank - 1)
        return false;
    Ops users = dataflow_users(plan->dataflow, ir_result(op));
    for (int i = 0; i < users.count; i++)
        if (users.items[i]->opcode != OP_DOT)
            return false;
    return true;
}

static void read_until(StoragePlan *plan, const Value *value, int time) {
    ValueUsage *usage = usage_of(plan, value);
    usage->last_read = (int)greatest(usage->last_read, time);
}

static bool stays_unchanged(StoragePlan *plan, const Op *load) {
    const Value *storage = staged_storage_of(ir_operand(load, 0));
    int until = usage_of(plan, ir_result(load))->last_read;
    if (dataflow_is_staged_written(plan->dataflow, storage, dataflow_position(plan->dataflow, load),
                                   (until - 1) / 2))
        return false;
    read_until(plan, storage, until);
    return true;
}

// Every user of the op's result has been through this.
static void follow_operands(StoragePlan *plan, Op *op) {
    OpStorage *entry = entry_of(plan, op);
    entry->deferred = can_defer(plan, op);
    entry->is_fused = can_fuse(plan, op);
    entry->is_latched = only_feeds_products(plan, op);
    int time = time_of(plan, op);
    bool is_window = op->opcode == OP_BROADCAST || op->opcode == OP_SLICE || op->opcode == OP_RESHAPE;
    if ((entry->deferred || entry->is_latched || is_window) && type_is_tile(ir_result(op)->type))
        time = (int)greatest(time, usage_of(plan, ir_result(op))->last_read);
    for (int i = 0; i < op->operands.count; i++) {
        const Op *outer = beside_definition(ir_operand(op, i), op);
        read_until(plan, ir_operand(op, i), outer == op ? time : time_after(plan, outer));
    }
    entry->in_place = op->opcode == OP_LOAD && stays_unchanged(plan, op);
}

// So that buffers can share storage. But a copy that was started may outlive the last mention of its buffer.
static void shorten_live_range(StoragePlan *plan, Op *scratch) {
    ValueUsage *usage = usage_of(plan, ir_result(scratch));
    if (entry_of(plan, scratch)->deferred || scratch->as.pinned ||
        dtype_is_semaphore(ir_result(scratch)->type->dtype) || !usage->first_op || usage->is_copied ||
        (usage->is_passed && plan->has_semaphores))
        return;
    while (time_after(plan, usage->last_op) < usage->last_read)
        usage->last_op = usage->last_op->next;
    entry_of(plan, scratch)->lives_by_use = true;
    VEC_PUSH(plan->arena, &entry_of(plan, usage->first_op)->opens, scratch);
    VEC_PUSH(plan->arena, &entry_of(plan, usage->last_op)->closes, scratch);
}

StoragePlan *storage_plan_of(Arena *arena, const Func *func) {
    StoragePlan *plan = ARENA_NEW(arena, StoragePlan);
    plan->arena = arena;
    plan->dataflow = dataflow_of(arena, func);
    Ops ops = plan->dataflow->ops;
    for (int i = 0, chain = 0; i < ops.count; chain += ends_chain(ops.items[i++])) {
        map_put(arena, &plan->ops, ops.items[i], ARENA_NEW(arena, OpStorage));
        entry_of(plan, ops.items[i])->chain = chain;
        note_scratch_uses(plan, ops.items[i]);
    }
    for (int i = ops.count - 1; i >= 0; i--)
        follow_operands(plan, ops.items[i]);
    for (int i = 0; i < ops.count; i++)
        if (ops.items[i]->opcode == OP_SCRATCH)
            shorten_live_range(plan, ops.items[i]);
    return plan;
}
