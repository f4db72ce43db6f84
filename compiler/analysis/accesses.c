// Follows a ref's uses through views and blocks.
#include "analysis/accesses.h"

#include <stdlib.h>

typedef struct AccessSearch {
    const Dataflow *dataflow;
    int first, last; // positions
    Entering entering;
    RefAccesses found;
} AccessSearch;

Value *access_block(const RefAccess *access) {
    return ir_grid_block(access->op, access->operand - access->op->as.grid->axis_count);
}

bool region_holds(const Region *region, const Op *op) {
    while (op && op->parent != region)
        op = op->parent->parent;
    return op;
}

static void search_uses(AccessSearch *search, const Value *ref);

static void search_operand(AccessSearch *search, Op *op, int operand) {
    RefAccess access = {op, ir_operand(op, operand), operand, dataflow_position(search->dataflow, op),
                        ir_writes_operand(op, operand)};
    if (op_has(op, TRAIT_VIEW)) {
        search_uses(search, ir_result(op));
        return;
    }
    // A wait only counts the bytes of its views.
    if (access.position < search->first || access.position > search->last ||
        (op->opcode == OP_COPY_WAIT && !access.writes))
        return;
    const Binding *binding = op->opcode == OP_GRID ? ir_binding_of(access_block(&access)) : NULL;
    if (binding && binding->role == ROLE_SCRATCH)
        return;
    if (binding && search->entering >= (binding->index_map ? ENTER_EVERY_GRID : ENTER_UNBLOCKED))
        search_uses(search, access_block(&access));
    else
        VEC_PUSH(search->dataflow->arena, &search->found, access);
}

static void search_uses(AccessSearch *search, const Value *ref) {
    Ops users = dataflow_users(search->dataflow, ref);
    for (int i = 0; i < users.count; i++) {
        Op *user = users.items[i];
        for (int operand = 0; (i == 0 || user != users.items[i - 1]) && operand < user->operands.count;
             operand++)
            if (ir_operand(user, operand) == ref)
                search_operand(search, user, operand);
    }
}

static int compare_accesses(const void *left, const void *right) {
    const RefAccess *a = left, *b = right;
    return a->position != b->position ? a->position - b->position : a->operand - b->operand;
}

RefAccesses accesses_of(const Dataflow *dataflow, const Value *ref, const Op *scope, Entering entering) {
    AccessSearch search = {.dataflow = dataflow,
                           .first = scope ? dataflow_position(dataflow, scope) + 1 : 0,
                           .last = scope ? dataflow_end(dataflow, scope) : dataflow->ops.count,
                           .entering = entering};
    search_uses(&search, ref);
    if (search.found.count)
        qsort(search.found.items, (size_t)search.found.count, sizeof(RefAccess), compare_accesses);
    return search.found;
}
