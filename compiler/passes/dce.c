// dce: marks what the ops with effects need, and drops the rest: ops, results of branches, values carried
// round loops, and functions that nothing calls. Scratch stays, so that memory limits do not depend on -O.
#include "ir/build.h"
#include "passes/passes.h"

typedef struct Marker {
    Arena *arena;
    Map live; // ops, values and functions
    Values pending;
} Marker;

static bool is_live(const Marker *marker, const void *thing) {
    return map_get(&marker->live, thing);
}

static void mark_value(Marker *marker, Value *value) {
    if (is_live(marker, value))
        return;
    map_put(marker->arena, &marker->live, value, value);
    VEC_PUSH(marker->arena, &marker->pending, value);
}

// The results of these live or die one by one.
static bool has_separate_results(const Op *op) {
    return op && (op->opcode == OP_IF || op->opcode == OP_FOR);
}

static void mark_op(Marker *marker, const Op *op) {
    for (; op && !is_live(marker, op); op = op->parent->parent) {
        map_put(marker->arena, &marker->live, op, op);
        int needed = op->opcode == OP_FOR ? 2 : op->operands.count;
        for (int i = 0; i < needed; i++)
            mark_value(marker, ir_operand(op, i));
        if (op->opcode == OP_CALL)
            map_put(marker->arena, &marker->live, op->as.callee, op);
    }
}

static void mark_effects(Op *op, void *marker) {
    bool has_effect = (op_info(op->opcode)->effects & ~EFFECT_READ) ||
                      (op->opcode == OP_ELEMENTWISE && op->as.elementwise.overflow != OVERFLOW_WRAPS);
    if (has_effect || (op->opcode == OP_YIELD && !has_separate_results(op->parent->parent)))
        mark_op(marker, op);
}

static void mark_definition(Marker *marker, const Value *value) {
    const Op *op = value->op ? value->op : value->region->parent;
    mark_op(marker, op);
    int result = value->op ? value->index : value->index - 1; // a loop's first argument is its index
    if (!has_separate_results(op) || result < 0)
        return;
    mark_value(marker, op->results.items[result]);
    for (int i = 0; i < op->regions.count; i++)
        mark_value(marker, ir_operand(op->regions.items[i]->last, result));
    if (op->opcode == OP_FOR)
        mark_value(marker, ir_operand(op, 2 + result));
}

// Keeps, from `first` on, the items that go with live results.
static void keep_live(const Marker *marker, const Values *results, Values *items, int first, bool renumber) {
    int kept = first;
    for (int i = 0, count = results->count; i < count; i++)
        if (is_live(marker, results->items[i]))
            items->items[kept++] = items->items[first + i];
    items->count = kept;
    for (int i = 0; renumber && i < kept; i++)
        items->items[i]->index = i;
}

static void sweep(Op *op, void *marker) {
    if (op->opcode != OP_YIELD && !is_live(marker, op)) {
        ir_remove(op);
        return;
    }
    if (!has_separate_results(op))
        return;
    for (int i = 0; i < op->regions.count; i++)
        keep_live(marker, &op->results, &op->regions.items[i]->last->operands, 0, false);
    if (op->opcode == OP_FOR) {
        keep_live(marker, &op->results, &op->operands, 2, false);
        keep_live(marker, &op->results, &op->regions.items[0]->arguments, 1, true);
    }
    keep_live(marker, &op->results, &op->results, 0, true);
}

void pass_dce(Module *module, const PassOptions *options) {
    (void)options;
    Arena tables = {0};
    Marker marker = {.arena = &tables};
    for (int i = module->funcs.count - 1; i >= 0; i--) {
        const Func *func = module->funcs.items[i];
        if (!func->is_entry && !is_live(&marker, func))
            continue;
        ir_walk(func->body, mark_effects, &marker);
        while (marker.pending.count)
            mark_definition(&marker, marker.pending.items[--marker.pending.count]);
        ir_walk(func->body, sweep, &marker);
    }
    int kept = 0;
    for (int i = 0; i < module->funcs.count; i++)
        if (module->funcs.items[i]->is_entry || is_live(&marker, module->funcs.items[i]))
            module->funcs.items[kept++] = module->funcs.items[i];
    module->funcs.count = kept;
    arena_free(&tables);
}
