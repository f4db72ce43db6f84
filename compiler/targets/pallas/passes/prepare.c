// mosaic-prepare: drops the checks of indices, which a TPU does not make, and puts loops and meshes in the
// forms that Pallas has. A loop counts by 1, and a mesh whose cores never meet is a parallel grid.
//
//     for %c in 0..2048 step 512 { ... }    =>    for %n in 0..4 { %c = mul %n, 512 ... }
#include "support/integer.h"
#include "targets/pallas/passes/rewrite.h"

#include <stdlib.h>

static bool count_by_one(Rewriter *r, Op *op) {
    Value *from = ir_operand(op, 0), *to = ir_operand(op, 1),
          *index = op->regions.items[0]->arguments.items[0];
    int64_t step = op->as.step;
    Value *low = step > 0 ? from : to, *high = step > 0 ? to : from;
    // The distance may not fit an i32.
    Value *last = make_cast(r, MAKE_WITH(r, SUB, MAKE(r, SUB, high, low), 1), DTYPE_U32);
    Value *passes = MAKE_WITH(
        r, ADD, make_cast(r, MAKE_WITH(r, DIV, last, least(llabs(step), UINT32_MAX)), DTYPE_I32), 1);
    Value *runs = MAKE(r, LT, low, high), *zero = make_index(r, 0);
    Op *loop = ir_build_for(&r->builder, "n", zero, make_select(r, runs, passes, zero), 1, op->results.count,
                            op->operands.items + 2);
    Region *body = op->regions.items[0];
    const Values *arguments = &loop->regions.items[0]->arguments;
    Builder outer = rewrite_enter(r, loop, 0);
    rewrite_replace(r, index, MAKE(r, ADD, MAKE_WITH(r, MUL, arguments->items[0], (int32_t)step), from));
    for (int i = 0; i < op->results.count; i++) {
        arguments->items[1 + i]->name = body->arguments.items[1 + i]->name;
        rewrite_replace(r, body->arguments.items[1 + i], arguments->items[1 + i]);
        rewrite_replace(r, op->results.items[i], loop->results.items[i]);
    }
    rewrite_inline(r, body);
    rewrite_leave(r, outer, body->last->operands.count, body->last->operands.items);
    return true;
}

static void find_meeting(Op *op, void *found) {
    *(bool *)found |= op->opcode == OP_BARRIER || (op->opcode == OP_SIGNAL && op->operands.count > 2) ||
                      ir_is_remote_copy(op);
}

static void prepare_launch(Op *op) {
    Grid *grid = op->as.grid;
    Scalar cores = {.i = 0};
    bool meets = false;
    ir_walk(ir_grid_body(op), find_meeting, &meets);
    if (grid->kind != GRID_STEPS && (!meets || (ir_constant(ir_operand(op, 0), &cores) && cores.i == 1))) {
        grid->kind = GRID_STEPS;
        grid->parallel_count = 1;
    }
    // Only a pipeline inside a kernel can have more.
    for (int i = 0; i < grid->bindings.count; i++)
        grid->bindings.items[i].buffers = (int)least(grid->bindings.items[i].buffers, 2);
}

// Each of two cores signals the other, and waits for it.
static bool expand_barrier(Rewriter *r) {
    Scalar cores;
    if (r->launch->as.grid->kind == GRID_STEPS)
        return true;
    if (!ir_constant(ir_operand(r->launch, 0), &cores) || cores.i != 2)
        return false;
    Value *semaphore = map_get(&r->notes, r->launch), *one = make_index(r, 1);
    if (!semaphore) {
        semaphore =
            make_lasting_scratch(r, r->launch, &(Type){.dtype = DTYPE_SEM}, SPACE_SEMAPHORE, "barrier");
        map_put(r->arena, &r->notes, r->launch, semaphore);
    }
    Value *other = MAKE(r, SUB, one, ir_grid_body(r->launch)->arguments.items[0]);
    IR_BUILD(&r->builder, OP_SIGNAL, NULL, semaphore, one, other);
    IR_BUILD(&r->builder, OP_WAIT, NULL, semaphore, one);
    return true;
}

// Outside kernels the sizes are Python's integers, and a check of them can raise.
static bool is_kept_check(const Rewriter *r, const Op *op) {
    return !r->launch || (r->in_body && strcmp(op->as.message.code, "assert") == 0);
}

static bool prepare(Rewriter *r, Op *op) {
    switch (op->opcode) {
    case OP_BOUNDS: return true;
    case OP_CHECK: return !is_kept_check(r, op);
    case OP_FOR: return op->as.step != 1 && count_by_one(r, op);
    case OP_BARRIER: return expand_barrier(r);
    case OP_ELEMENTWISE:
        if (op->as.elementwise.overflow == OVERFLOW_OFFSET)
            op->as.elementwise.overflow = OVERFLOW_WRAPS;
        return false;
    case OP_SIGNAL:
        if (r->launch->as.grid->kind == GRID_STEPS && op->operands.count <= SIGNAL_DEVICE)
            op->operands.count = 2;
        return false;
    case OP_SCRATCH:
        // Only what is outside a kernel can give it room in hbm.
        return r->in_body && ir_result(op)->type->space == SPACE_HBM &&
               rewrite_replace(
                   r, ir_result(op),
                   make_lasting_scratch(r, r->launch, ir_result(op)->type, SPACE_HBM, ir_result(op)->name));
    case OP_GRID:
        if (!r->launch)
            prepare_launch(op);
        return false;
    default: return false;
    }
}

static void run(Module *module, const PassOptions *options) {
    rewrite_module(module, options, prepare);
}

const Pass PASS_MOSAIC_PREPARE = {
    "mosaic-prepare", "drop index checks, and give loops and meshes the forms that Pallas has", false, run};
