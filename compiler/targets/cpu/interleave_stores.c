// interleave-stores: stores with a stride, which between them fill every position, become one store of whole
// rows. Each alone would be a scatter.
//
//     %0 = view %o[0:127:2]            %0: f32[64, 1] = reshape %even
//     store %0, %even                  %1: f32[64, 1] = reshape %odd
//     %1 = view %o[1:128:2]    =>      %2: f32[64, 2] = concat %0, %1, axis = 1
//     store %1, %odd                   %3: f32[128] = reshape %2
//                                      store %o, %3
#include "passes/lowering.h"
#include "targets/cpu/passes.h"

enum { MOST_DISTANCE = 256 }; // ops from the first store to the last

// A store through a view whose last axis has a constant start. `view` is NULL for any other op.
typedef struct StridedStore {
    Op *store;
    const Op *view;
    int64_t start, step;
} StridedStore;

static StridedStore strided_store(Op *op) {
    const Op *view =
        op->opcode == OP_STORE && !ir_mask(op) ? ir_defined_by(ir_operand(op, 0), OP_VIEW) : NULL;
    Scalar start;
    if (!view || view->operands.count < 2 || !ir_constant(ir_operand(view, view->operands.count - 1), &start))
        return (StridedStore){0};
    Subscript item = view->as.subscripts.items[view->as.subscripts.count - 1];
    return item.kind == SUBSCRIPT_RANGE ? (StridedStore){op, view, start.i, item.step} : (StridedStore){0};
}

// Whether two views differ only in where their last axis starts.
static bool are_alongside(const Op *a, const Op *b) {
    bool same = same_ref(ir_operand(a, 0), ir_operand(b, 0)) &&
                a->as.subscripts.count == b->as.subscripts.count &&
                type_same_shape(ir_result(a)->type, ir_result(b)->type);
    for (int i = 0; same && i < a->as.subscripts.count; i++) {
        Subscript one = a->as.subscripts.items[i], other = b->as.subscripts.items[i];
        same = one.kind == other.kind && (one.kind != SUBSCRIPT_RANGE || one.step == other.step);
    }
    for (int i = 1; same && i < a->operands.count - 1; i++)
        same = same_scalar(ir_operand(a, i), ir_operand(b, i));
    return same;
}

// Whether a store to `storage` has to stay ahead of `op`.
static bool stops_store(const Op *op, const Value *storage) {
    if (op->regions.count || (ir_effects(op) & EFFECT_SYNC))
        return true;
    for (int i = 0; ir_effects(op) && i < op->operands.count; i++)
        if (ir_operand(op, i)->type->is_ref && storage_of(ir_operand(op, i)) == storage)
            return true;
    return false;
}

// Finds the stores that follow `first` and fill its gaps, and sorts them by start. Returns the last, or NULL.
static Op *find_partners(StridedStore first, StridedStore *stores) {
    int count = 1;
    stores[0] = first;
    Op *op = first.store;
    for (int distance = 0; count < first.step; distance++) {
        op = op->next;
        if (!op || distance == MOST_DISTANCE)
            return NULL;
        StridedStore next = strided_store(op);
        if (next.view && are_alongside(first.view, next.view)) {
            int at = count++;
            for (; at > 0 && stores[at - 1].start > next.start; at--)
                stores[at] = stores[at - 1];
            stores[at] = next;
        } else if (stops_store(op, storage_of(ir_operand(first.store, 0)))) {
            return NULL;
        }
    }
    for (int i = 1; i < count; i++)
        if (stores[i].start != stores[0].start + i)
            return NULL;
    return op;
}

static void interleave(Arena *arena, const StridedStore *stores, int count, Op *last) {
    Builder builder = ir_builder_before(arena, last);
    const Op *view = stores[0].view;
    Type rows = *ir_result(view)->type, column = rows;
    rows.shape[rows.rank - 1] *= count;
    column.shape[column.rank++] = 1;
    Value *columns[MOST_INTERLEAVED];
    for (int i = 0; i < count; i++)
        columns[i] = ir_build_reshape(&builder, ir_operand(stores[i].store, 1), column.rank, column.shape);
    Value *joined = ir_build_reshape(&builder, ir_build_concat(&builder, count, columns, rows.rank),
                                     rows.rank, rows.shape);
    int item_count = view->as.subscripts.count;
    Subscript *items = arena_copy(arena, view->as.subscripts.items, (size_t)item_count * sizeof *items);
    items[item_count - 1].step = 1;
    ir_build_store(&builder,
                   ir_build_subscripts(&builder, ir_operand(view, 0), type_keep(arena, &rows), item_count,
                                       items, view->operands.items + 1),
                   joined, NULL);
    for (int i = 0; i < count; i++)
        ir_remove(stores[i].store);
}

static void interleave_stores(Arena *arena, Func *func) {
    Ops ops = dataflow_of(arena, func)->ops;
    Map merged = {0};
    for (int at = 0; at < ops.count; at++) {
        StridedStore first = strided_store(ops.items[at]), stores[MOST_INTERLEAVED];
        const Type *type = first.view ? ir_result(first.view)->type : NULL;
        if (!type || map_get(&merged, first.store) || first.step < 2 || first.step > MOST_INTERLEAVED ||
            !type_is_static(type) || type->rank == LIMIT_RANK || type->shape[type->rank - 1] < 2 ||
            type_count(type) == 0 || type_count(type) > LIMIT_TILE_ELEMENTS / first.step)
            continue;
        Op *last = find_partners(first, stores);
        for (int i = 0; last && i < first.step; i++)
            map_put(arena, &merged, stores[i].store, last);
        if (last)
            interleave(arena, stores, (int)first.step, last);
    }
    drop_unused_ops(arena, func);
}

static void run(Module *module, const PassOptions *options) {
    (void)options;
    lower_functions(module, interleave_stores);
}

const Pass PASS_INTERLEAVE_STORES = {"interleave-stores",
                                     "join strided stores that fill whole rows between them", true, run};
