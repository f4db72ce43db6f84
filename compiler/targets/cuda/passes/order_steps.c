// order-steps: orders the parallel steps of a product for the L2 cache. Where one operand changes only with
// the last axis but one, and another only with the last, the steps that run at once should be a square, not a
// few long rows.
//
//     grid [parallel %i: %m, parallel %j: %n] (...) {      =>      grid [...] (...) @group(16) {
#include "targets/cuda/passes/gpu_passes.h"

enum { GROUP = 16 }; // so 132 multiprocessors cover about 16 x 8 steps, whose blocks are often twice as wide

// Which of two indices, as bits, each value of a grid's body follows from.
typedef struct Dependences {
    Arena *arena;
    Map bits;
    bool has_operand[4]; // of a product, by its bits
} Dependences;

static int bits_of(const Dependences *dependences, const Value *value) {
    const int *bits = map_get(&dependences->bits, value);
    return bits ? *bits : 0;
}

static void set_bits(Dependences *dependences, const Value *value, int bits) {
    map_put(dependences->arena, &dependences->bits, value,
            arena_copy(dependences->arena, &bits, sizeof bits));
}

static void visit(Op *op, void *data) {
    Dependences *dependences = data;
    int bits = 0;
    for (int i = 0; i < op->operands.count; i++) {
        bits |= bits_of(dependences, ir_operand(op, i));
        dependences->has_operand[bits_of(dependences, ir_operand(op, i))] |= op->opcode == OP_DOT;
    }
    for (int i = 0; bits && i < op->results.count; i++)
        set_bits(dependences, op->results.items[i], bits);
}

static void order_grid(Op *op, void *arena) {
    if (op->opcode != OP_GRID || op->as.grid->axis_count < 2)
        return;
    Dependences dependences = {.arena = arena};
    for (int i = 1; i <= 2; i++)
        set_bits(&dependences, ir_grid_body(op)->arguments.items[op->as.grid->axis_count - i], i);
    ir_walk(ir_grid_body(op), visit, &dependences);
    if (dependences.has_operand[1] && dependences.has_operand[2] && !holds_op(op, OP_PRINT))
        op->as.grid->gpu.group = GROUP;
}

static void order_steps(Arena *arena, Func *func, const CudaOptions *options) {
    (void)options;
    ir_walk(func->body, order_grid, arena);
}

static void run(Module *module, const PassOptions *options) {
    lower_for_gpu(module, options, order_steps);
}

const Pass PASS_ORDER_STEPS = {
    "order-steps", "run a product's steps in groups that share operands in the L2 cache", true, run};
