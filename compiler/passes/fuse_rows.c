// fuse-rows: a reduction along rows, what follows from it and the stores of the results go into one loop over
// strips of rows. Each strip then passes through all of those loop nests while it is in the L1 cache.
//
//     %0: f32[64, 1024] = load %x          for %row in 0..64 strip 2 {
//     %m: f32[64] = reduce %0                  %0 = view %x[ds(%row, 2), :]
//     ...                          =>          %1: f32[2, 1024] = load %0
//     store %o, %5                             %2: f32[2] = reduce %1
//                                              ...
//                                          }
#include "passes/lowering.h"

enum {
    STRIP_BYTES = 8192,      // of the widest tile in a strip
    LEAST_STRIP_BYTES = 512, // below which the loop costs more than it saves
    MAX_GROUP = 512,         // ops looked at on either side of a reduction
};

// What becomes of a row-wise op.
typedef enum RowPlacement {
    PLACED_BEFORE, // needs nothing from the loop, which may have its own copy
    PLACED_INSIDE,
    PLACED_AFTER, // cheap, and only needed later, where it may fuse with its user
} RowPlacement;

typedef struct Group {
    Arena *arena;
    int64_t rows, strip;
    Ops ops;        // the row-wise ones, in order
    Map placements; // op -> RowPlacement
    Values stored;  // refs
    Op *end;        // the first op after the group
    Dataflow *dataflow;
    Builder outside, inside;
    Value *first_row;
    Map strips; // tile or ref -> its strip
} Group;

static RowPlacement *placement_of(const Group *group, const Op *op) {
    return op ? map_get(&group->placements, op) : NULL;
}

static bool is_placed(const Group *group, const Op *op, RowPlacement placement) {
    return placement_of(group, op) && *placement_of(group, op) == placement;
}

static bool has_rows(const Value *value, int64_t rows) {
    return value->type->rank > 0 && value->type->shape[0] == rows && type_count(value->type) > 0;
}

// Whether row r of the op's result depends on row r of this operand, rather than on all of it.
static bool takes_rows(const Op *op, const Value *operand, int64_t rows) {
    return has_rows(operand, rows) &&
           (op->opcode != OP_BROADCAST || operand->type->rank == ir_result(op)->type->rank);
}

static bool is_row_wise(const Op *op, int64_t rows) {
    if (op->opcode == OP_STORE)
        return has_rows(ir_operand(op, 0), rows);
    if (op->results.count != 1 || !type_is_tile(ir_result(op)->type) || !has_rows(ir_result(op), rows))
        return false;
    Opcode opcode = op->opcode;
    if (opcode == OP_REDUCE)
        return !(op->as.reduction.axes & 1);
    if (op_has(op, TRAIT_FUSION_ROOT))
        return opcode != OP_DOT && op->as.axis != 0;
    if (opcode == OP_RESHAPE || opcode == OP_TRANSPOSE || opcode == OP_SLICE) {
        int axes[LIMIT_RANK] = {0};
        op_followed_axes(op, 0, axes);
        return axes[0] == 0 && has_rows(ir_operand(op, 0), rows);
    }
    return opcode == OP_ELEMENTWISE || opcode == OP_BROADCAST || opcode == OP_IOTA || opcode == OP_LOAD;
}

static bool is_barrier(const Op *op) {
    return op->regions.count || op->opcode == OP_YIELD || op->opcode == OP_PRINT ||
           (ir_effects(op) & (EFFECT_WRITE | EFFECT_SYNC));
}

// The ref that the loop stores to in the same storage as `ref`, or NULL.
static Value *stored_beside(const Group *group, const Value *ref) {
    for (int i = 0; i < group->stored.count; i++)
        if (storage_of(group->stored.items[i]) == storage_of(ref))
            return group->stored.items[i];
    return NULL;
}

// Whether a load that has to be inside the loop, for the sake of its mask, reads rows that a store to `ref`
// in an earlier strip may have replaced.
static bool is_read_across(const Group *group, const Value *ref) {
    for (int i = 0; i < group->ops.count; i++) {
        const Op *op = group->ops.items[i];
        if (op->opcode == OP_LOAD && is_placed(group, op, PLACED_INSIDE) &&
            storage_of(ir_operand(op, 0)) == storage_of(ref) && !same_ref(ir_operand(op, 0), ref))
            return true;
    }
    return false;
}

// Adds the next op to the group, or leaves it ahead of the loop; false if it has to come after.
static bool admit(Group *group, Op *op) {
    bool row_wise = is_row_wise(op, group->rows);
    bool follows = row_wise && (op_is_fusion_root(op) && op->opcode != OP_CONCAT);
    for (int i = 0; i < op->operands.count; i++) {
        Value *operand = ir_operand(op, i);
        Value *stored =
            operand->type->is_ref && !op_has(op, TRAIT_VIEW) ? stored_beside(group, operand) : NULL;
        if (!stored && !is_placed(group, operand->op, PLACED_INSIDE))
            continue;
        if (!row_wise || !takes_rows(op, operand, group->rows) || (stored && !same_ref(stored, operand)))
            return false;
        follows = true;
    }
    if (!row_wise)
        return !is_barrier(op);
    if (op->opcode == OP_STORE && is_read_across(group, ir_operand(op, 0)))
        return false;
    if (op->opcode == OP_STORE)
        VEC_PUSH(group->arena, &group->stored, ir_operand(op, 0));
    RowPlacement placement = follows || op->opcode == OP_STORE ? PLACED_INSIDE : PLACED_BEFORE;
    map_put(group->arena, &group->placements, op, arena_copy(group->arena, &placement, sizeof placement));
    VEC_PUSH(group->arena, &group->ops, op);
    return true;
}

static bool has_user(const Group *group, const Op *op, bool inside) {
    Ops users = dataflow_users(group->dataflow, ir_result(op));
    for (int i = 0; i < users.count; i++)
        if (is_placed(group, users.items[i], PLACED_INSIDE) == inside)
            return true;
    return false;
}

// Settles which ops stay inside, and the height of a strip. False if the loop would gain nothing.
static bool size_strips(Group *group) {
    int64_t row_bytes = 0;
    int nests = 0;
    for (int i = group->ops.count - 1; i >= 0; i--) {
        const Op *op = group->ops.items[i];
        if (!is_placed(group, op, PLACED_INSIDE))
            continue;
        bool is_nest = op->opcode == OP_STORE || op_is_fusion_root(op);
        if (!is_nest && op->opcode != OP_LOAD && op_cost(op) <= FUSION_CHEAP && !has_user(group, op, true)) {
            *placement_of(group, op) = PLACED_AFTER;
        } else if (is_nest) {
            // The terms of an integer sum are mostly bytes until they are in registers, and are not kept.
            const Type *type = (op_sums_integer_rows(op) ? ir_result(op) : ir_operand(op, 0))->type;
            int64_t bytes = type_count(type) / group->rows * dtype_size(type->dtype);
            row_bytes = bytes > row_bytes ? bytes : row_bytes;
            nests += type_count(type) > group->rows;
        }
    }
    if (nests < 2 || row_bytes * group->rows <= 2 * (int64_t)STRIP_BYTES)
        return false;
    group->strip = row_bytes < STRIP_BYTES ? STRIP_BYTES / row_bytes : 1;
    while (group->rows % group->strip)
        group->strip--;
    return group->strip * row_bytes >= LEAST_STRIP_BYTES;
}

static const Type *strip_type(const Group *group, const Type *type) {
    Type strip = *type;
    strip.shape[0] = group->strip;
    return type_keep(group->arena, &strip);
}

static Value *cut_strip(Group *group, Value *whole) {
    int rank = whole->type->rank;
    Value *zero = ir_build_index(&group->inside, 0);
    Op *op = IR_BUILD(&group->inside, whole->type->is_ref ? OP_VIEW : OP_SLICE,
                      strip_type(group, whole->type), whole, group->first_row);
    Subscript *items = ARENA_ARRAY(group->arena, Subscript, rank);
    for (int axis = 0; axis < rank; axis++) {
        items[axis] = (Subscript){SUBSCRIPT_RANGE, 1};
        if (axis)
            ir_add_operand(group->arena, op, zero);
    }
    op->as.subscripts.items = items;
    op->as.subscripts.count = rank;
    return ir_result(op);
}

static Value *strip_of(Group *group, Value *whole) {
    if (!map_get(&group->strips, whole))
        map_put(group->arena, &group->strips, whole, cut_strip(group, whole));
    return map_get(&group->strips, whole);
}

static Value *copy_inside(Group *group, const Op *op) {
    Values operands = {0};
    for (int i = 0; i < op->operands.count; i++) {
        Value *operand = ir_operand(op, i);
        VEC_PUSH(group->arena, &operands,
                 takes_rows(op, operand, group->rows) ? strip_of(group, operand) : operand);
    }
    Builder *builder = &group->inside;
    const Type *type = op->results.count ? strip_type(group, ir_result(op)->type) : NULL;
    Op *copy = ir_build(builder, op->opcode, type, operands.count, operands.items);
    copy->as = op->as;
    if (type && op->opcode == OP_IOTA && op->as.axis == 0)
        return ir_build_binary(builder, ELEMENTWISE_ADD, ir_result(copy),
                               ir_build_broadcast(builder, group->first_row, type->rank, type->shape));
    return type ? ir_result(copy) : NULL;
}

// Whether the loop can have its own copy of an op from before it, without doing costly work twice.
static bool is_worth_copying(const Group *group, const Op *op) {
    if (op->opcode == OP_LOAD) {
        const Value *stored = stored_beside(group, ir_operand(op, 0));
        return !stored || same_ref(stored, ir_operand(op, 0));
    }
    Ops users = dataflow_users(group->dataflow, ir_result(op));
    for (int i = 0; op_cost(op) > FUSION_CHEAP && i < users.count; i++)
        if (!placement_of(group, users.items[i]))
            return false;
    return true;
}

// A result that is needed after the loop is gathered in scratch, which the loop then reads too.
static Value *gather_strips(Group *group, const Op *op, Value *strip, Map *replaced) {
    Value *result = ir_result(op);
    Builder before = ir_builder_before(group->arena, group->inside.region->parent);
    Value *scratch = lower_build_scratch(&before, result->type, result->name);
    IR_BUILD(&group->inside, OP_STORE, NULL, strip_of(group, scratch), strip);
    map_put(group->arena, replaced, result, ir_build_load(&group->outside, scratch));
    return ir_build_load(&group->inside, strip_of(group, scratch));
}

static void build_loop(Group *group, Span span, Map *replaced) {
    Arena *arena = group->arena;
    group->outside = (Builder){arena, group->end->parent, group->end, span};
    Value *zero = ir_build_index(&group->outside, 0);
    Op *loop = IR_BUILD(&group->outside, OP_FOR, NULL, zero, ir_build_index(&group->outside, group->rows));
    loop->as.step = group->strip;
    loop->as.over_strips = true;
    group->inside = (Builder){arena, ir_add_region(arena, loop), NULL, span};
    group->first_row = ir_add_argument(arena, group->inside.region, zero->type, "row");
    for (int i = 0; i < group->ops.count; i++) {
        Op *op = group->ops.items[i];
        RowPlacement placement = *placement_of(group, op);
        if (placement == PLACED_AFTER) {
            ir_remove(op);
            ir_insert(&group->outside, op);
        }
        if (placement == PLACED_AFTER || (placement == PLACED_BEFORE && !is_worth_copying(group, op)))
            continue;
        group->inside.span = op->span;
        Value *strip = copy_inside(group, op);
        if (strip && placement == PLACED_INSIDE && has_user(group, op, false))
            strip = gather_strips(group, op, strip, replaced);
        if (strip)
            map_put(arena, &group->strips, ir_result(op), strip);
        if (placement == PLACED_INSIDE)
            ir_remove(op);
    }
    ir_build(&group->inside, OP_YIELD, NULL, 0, NULL);
}

static void collect(Group *group, Op *anchor, const Op *floor) {
    Op *op = anchor;
    for (int i = 0; i < MAX_GROUP && op != floor && op->previous && !is_barrier(op->previous); i++)
        op = op->previous;
    for (int i = 0; i < 2 * MAX_GROUP + 1 && admit(group, op); i++)
        op = op->next;
    group->end = op;
}

typedef struct Fuser {
    Dataflow *dataflow;
    Map replaced;
} Fuser;

static void fuse_region(Fuser *fuser, Region *region) {
    Arena *arena = fuser->dataflow->arena;
    for (Op *op = region->first, *floor = op; op;) {
        for (int i = 0; i < op->regions.count; i++)
            fuse_region(fuser, op->regions.items[i]);
        const Type *type = op_is_fusion_root(op) && op->opcode != OP_CONCAT ? ir_operand(op, 0)->type : NULL;
        if (!type || type->shape[0] < 2 || !is_row_wise(op, type->shape[0])) {
            op = op->next;
            continue;
        }
        Group group = {.arena = arena, .rows = type->shape[0], .dataflow = fuser->dataflow};
        collect(&group, op, floor);
        if (size_strips(&group))
            build_loop(&group, op->span, &fuser->replaced);
        op = floor = group.end;
    }
}

static void fuse_rows(Arena *arena, Func *func) {
    Fuser fuser = {.dataflow = dataflow_of(arena, func)};
    fuse_region(&fuser, func->body);
    ir_replace_uses(func->body, &fuser.replaced);
    dataflow_free(fuser.dataflow);
    drop_unused_ops(arena, func);
}

static void run(Module *module, const PassOptions *options) {
    (void)options;
    lower_functions(module, fuse_rows);
}

const Pass PASS_FUSE_ROWS = {"fuse-rows", "put row reductions and their users in one loop over strips", true,
                             run};
