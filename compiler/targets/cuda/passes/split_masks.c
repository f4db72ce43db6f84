// split-masks: applies a mask of positions to a product's tile only in the passes of a loop where it hides
// something. In causal attention those are the blocks on the diagonal.
//
//     %seen = le (iota + %at), (iota + %row)        %t = scratch;  store %t, %p
//     %s = select %seen, %p, -inf             =>    if not (%at + 127 <= %row) { store %t, select %seen, %t,
//     -inf }
//                                                   %s = load %t
#include "targets/cuda/passes/gpu_passes.h"

enum { MOST_DEPTH = 8 };

// The least and the greatest element of an i32 tile, as i64 scalars.
typedef struct Interval {
    Value *low, *high;
} Interval;

// Builds the scalar test that a mask is the same everywhere. What it leaves unused is dropped later.
typedef struct MaskTest {
    Builder builder;
    Value *holds;
} MaskTest;

static Value *build_wide(MaskTest *test, int64_t value) {
    return ir_build_constant(&test->builder, DTYPE_I64, (Scalar){value});
}

static void require(MaskTest *test, Elementwise comparison, Value *left, Value *right) {
    Value *holds = ir_build_binary(&test->builder, comparison, left, right);
    test->holds = test->holds ? ir_build_binary(&test->builder, ELEMENTWISE_AND, test->holds, holds) : holds;
}

// A broadcast or a reshape has the same elements as its operand.
static const Value *elements_of(const Value *value) {
    while (ir_defined_by(value, OP_BROADCAST) || ir_defined_by(value, OP_RESHAPE))
        value = ir_operand(value->op, 0);
    return value;
}

static bool find_interval(MaskTest *test, const Value *tile, int depth, Interval *interval) {
    Builder *builder = &test->builder;
    tile = elements_of(tile);
    const Op *op = tile->op;
    if (tile->type->dtype != DTYPE_I32 || !depth)
        return false;
    if (type_is_scalar(tile->type)) {
        interval->low = interval->high = ir_build_cast(builder, (Value *)tile, DTYPE_I64);
        return true;
    }
    if (op && op->opcode == OP_IOTA) {
        *interval = (Interval){build_wide(test, 0), build_wide(test, tile->type->shape[op->as.axis] - 1)};
        return true;
    }
    if (!op || op->opcode != OP_ELEMENTWISE)
        return false;
    Elementwise operation = op->as.elementwise.operation;
    bool subtracts = operation == ELEMENTWISE_SUB;
    Interval a, b;
    if ((!subtracts && operation != ELEMENTWISE_ADD) ||
        !find_interval(test, ir_operand(op, 0), depth - 1, &a) ||
        !find_interval(test, ir_operand(op, 1), depth - 1, &b))
        return false;
    *interval = (Interval){ir_build_binary(builder, operation, a.low, subtracts ? b.high : b.low),
                           ir_build_binary(builder, operation, a.high, subtracts ? b.low : b.high)};
    // Elements that wrap may be anywhere.
    require(test, ELEMENTWISE_GE, interval->low, build_wide(test, INT32_MIN));
    require(test, ELEMENTWISE_LE, interval->high, build_wide(test, INT32_MAX));
    return true;
}

// Adds to the test that every element of the mask is `wanted`. False if its form is not known.
static bool require_everywhere(MaskTest *test, const Value *mask, bool wanted, int depth) {
    const Op *op = ir_defined_by(elements_of(mask), OP_ELEMENTWISE);
    if (!op || !depth)
        return false;
    Elementwise operation = op->as.elementwise.operation;
    if (operation == ELEMENTWISE_NOT)
        return require_everywhere(test, ir_operand(op, 0), !wanted, depth - 1);
    if (operation == (wanted ? ELEMENTWISE_AND : ELEMENTWISE_OR))
        return require_everywhere(test, ir_operand(op, 0), wanted, depth - 1) &&
               require_everywhere(test, ir_operand(op, 1), wanted, depth - 1);
    bool is_less = operation == ELEMENTWISE_LT || operation == ELEMENTWISE_LE,
         is_strict = operation == ELEMENTWISE_LT || operation == ELEMENTWISE_GT;
    Interval lower, upper;
    if ((!is_less && !is_strict && operation != ELEMENTWISE_GE) ||
        !find_interval(test, ir_operand(op, is_less != wanted), depth, &lower) ||
        !find_interval(test, ir_operand(op, is_less == wanted), depth, &upper))
        return false;
    require(test, is_strict == wanted ? ELEMENTWISE_LT : ELEMENTWISE_LE, lower.high, upper.low);
    return true;
}

// The operand that is not a broadcast is the one that most passes are expected to keep.
static void split_mask(const Dataflow *dataflow, Op *select, Map *replaced) {
    bool keeps_first = ir_defined_by(ir_operand(select, 2), OP_BROADCAST);
    MaskTest test = {.builder = ir_builder_before(dataflow->arena, select)};
    if (!ir_defined_by(ir_operand(select, 1 + keeps_first), OP_BROADCAST) ||
        !require_everywhere(&test, ir_operand(select, 0), keeps_first, MOST_DEPTH))
        return;
    Builder *builder = &test.builder;
    Value *tile = lower_build_scratch(builder, ir_result(select)->type, ir_result(select)->name);
    ir_build_store(builder, tile, ir_operand(select, 2 - keeps_first), NULL);
    Builder hides = ir_build_then(builder, ir_build_unary(builder, ELEMENTWISE_NOT, test.holds));
    Value *kept = ir_build_load(&hides, tile);
    Op *masked = ir_clone(&hides, select, &(Map){0});
    masked->operands.items[2 - keeps_first] = kept;
    ir_build_store(&hides, tile, ir_result(masked), NULL);
    map_put(dataflow->arena, replaced, ir_result(select), ir_build_load(builder, tile));
}

// Only a tile that is in the tensor cores' registers anyway is free to keep.
static void split_masks(Arena *arena, Func *func, const CudaOptions *options) {
    const Dataflow *dataflow = dataflow_of(arena, func);
    const Op *dot = NULL;
    Map replaced = {0};
    for (int at = 0; at < dataflow->ops.count; at++) {
        Op *op = dataflow->ops.items[at];
        if (op->opcode == OP_DOT && uses_tensor_cores(op, options) && ir_enclosing(op, OP_FOR))
            dot = op;
        if (dot && op->parent == dot->parent && op->opcode == OP_ELEMENTWISE &&
            op->as.elementwise.operation == ELEMENTWISE_SELECT &&
            type_same_shape(ir_result(op)->type, ir_result(dot)->type))
            split_mask(dataflow, op, &replaced);
    }
    ir_replace_uses(func->body, &replaced);
}

static void run(Module *module, const PassOptions *options) {
    lower_for_gpu(module, options, split_masks);
}

const Pass PASS_SPLIT_MASKS = {"split-masks", "mask a product's tile only where the mask hides something",
                               true, run};
