// order-args: operands go into the order scalars, consts, ins, outs, scratch, each group as declared. The
// bindings of a kernel's grid and the arguments of calls follow.
#include "ir/access.h"
#include "passes/passes.h"

// The old position of each item, in the new order.
static int *convention_order(Arena *arena, const Role *roles, int count) {
    int *order = ARENA_ARRAY(arena, int, count), next = 0;
    for (Role group = ROLE_SCALAR; group <= ROLE_SCRATCH; group++)
        for (int i = 0; i < count; i++)
            if ((roles[i] == ROLE_INOUT ? ROLE_OUT : roles[i]) == group)
                order[next++] = i;
    return order;
}

static void permute(Arena *arena, void *items, size_t size, const int *order, int count) {
    const char *old = arena_copy(arena, items, size * (size_t)count);
    for (int i = 0; i < count; i++)
        memcpy((char *)items + size * (size_t)i, old + size * (size_t)order[i], size);
}

static void permute_arguments(Arena *arena, Region *region, int first, const int *order) {
    Values *arguments = &region->arguments;
    if (arguments->count > first)
        permute(arena, arguments->items + first, sizeof(Value *), order, arguments->count - first);
    for (int i = first; i < arguments->count; i++)
        arguments->items[i]->index = i;
}

static void order_bindings(Arena *arena, Op *op) {
    Grid *grid = op->as.grid;
    int count = grid->bindings.count;
    if (count == 0)
        return;
    Role *roles = ARENA_ARRAY(arena, Role, count);
    for (int i = 0; i < count; i++)
        roles[i] = grid->bindings.items[i].role;
    const int *order = convention_order(arena, roles, count);
    permute(arena, grid->bindings.items, sizeof(Binding), order, count);
    permute(arena, op->operands.items + grid->axis_count, sizeof(Value *), order, count);
    permute_arguments(arena, ir_grid_body(op), grid->axis_count, order);
    for (int i = 0, region = 1; i < count; i++)
        if (grid->bindings.items[i].index_map)
            op->regions.items[region++] = grid->bindings.items[i].index_map;
}

typedef struct Orderer {
    Arena *arena;
    Map call_orders; // function -> the order of its operands but scratch
} Orderer;

static void order_operands(Orderer *orderer, Func *func) {
    Arena *arena = orderer->arena;
    int count = func->operands.count, passed = 0;
    Role *roles = ARENA_ARRAY(arena, Role, count), *passed_roles = ARENA_ARRAY(arena, Role, count);
    for (int i = 0; i < count; i++) {
        roles[i] = func->operands.items[i].role;
        if (roles[i] != ROLE_SCRATCH)
            passed_roles[passed++] = roles[i];
    }
    const int *order = convention_order(arena, roles, count);
    permute(arena, func->operands.items, sizeof(Operand), order, count);
    permute_arguments(arena, func->body, 0, order);
    map_put(arena, &orderer->call_orders, func, convention_order(arena, passed_roles, passed));
}

static void order_call(Op *op, void *data) {
    Orderer *orderer = data;
    if (op->opcode != OP_CALL || op->operands.count == 0)
        return;
    int dims = op->as.callee->dims.count;
    permute(orderer->arena, op->operands.items + dims, sizeof(Value *),
            map_get(&orderer->call_orders, op->as.callee), op->operands.count - dims);
}

void pass_order_args(Module *module, const PassOptions *options) {
    (void)options;
    Orderer orderer = {.arena = module->context->arena};
    for (int i = 0; i < module->funcs.count; i++) {
        Func *func = module->funcs.items[i];
        order_operands(&orderer, func);
        if (func->kind == FUNC_KERNEL)
            order_bindings(orderer.arena, ir_kernel_grid(func));
        else
            ir_walk(func->body, order_call, &orderer);
    }
}
