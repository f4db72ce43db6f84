// Finds the grids that have parallel steps, and makes steps run in order.
#include "passes/steps.h"

typedef struct GridSearch {
    Arena *arena;
    Ops found;
} GridSearch;

static void find_parallel_grid(Op *op, void *data) {
    GridSearch *search = data;
    if (op->opcode == OP_GRID && op->as.grid->kind == GRID_STEPS && op->as.grid->parallel_count)
        VEC_PUSH(search->arena, &search->found, op);
}

Ops steps_parallel_grids(Arena *arena, const Func *func) {
    GridSearch search = {.arena = arena};
    ir_walk(func->body, find_parallel_grid, &search);
    return search.found;
}

void steps_serialize(Op *grid, unsigned axes) {
    if (axes && __builtin_ctz(axes) < grid->as.grid->parallel_count)
        grid->as.grid->parallel_count = __builtin_ctz(axes);
}
