// expand-ops: rewrites rolls, copies, ops on empty tiles and dots with one row or column into ops that loop
// nests already do well.
//
//     %2: f32[8, 1] = dot %m, %v           %0: f32[1, 64] = reshape %v
//                                          %1: f32[8, 64] = broadcast %0
//                                  =>      %2: f32[8, 64] = mul %m, %1
//                                          %3: f32[8] = reduce %2, by = add, axes = [1]
//                                          %4: f32[8, 1] = reshape %3
#include "passes/lowering.h"

typedef struct Expander {
    Arena *arena;
    Map replaced;
} Expander;

// A roll is a window on the tile beside itself.
static Value *expand_roll(Builder *builder, const Op *op) {
    Value *tile = ir_operand(op, 0);
    Type doubled = *tile->type;
    doubled.shape[op->as.axis] *= 2;
    Op *pair = IR_BUILD(builder, OP_CONCAT, type_keep(builder->arena, &doubled), tile, tile);
    pair->as.axis = op->as.axis;
    Value *extent = ir_build_index(builder, tile->type->shape[op->as.axis]);
    Value *shift = ir_build_binary(builder, ELEMENTWISE_MOD, ir_operand(op, 1), extent);
    Value *start = ir_build_binary(builder, ELEMENTWISE_SUB, extent, shift),
          *zero = ir_build_index(builder, 0);
    Op *window = IR_BUILD(builder, OP_SLICE, tile->type, ir_result(pair));
    Subscript *items = ARENA_ARRAY(builder->arena, Subscript, doubled.rank);
    for (int axis = 0; axis < doubled.rank; axis++) {
        items[axis] = (Subscript){SUBSCRIPT_RANGE, 1};
        ir_add_operand(builder->arena, window, axis == op->as.axis ? start : zero);
    }
    window->as.subscripts.items = items;
    window->as.subscripts.count = doubled.rank;
    return ir_result(window);
}

// A product with one row or one column uses each element of its matrix once, so packing would not pay.
static Value *expand_thin_dot(Builder *builder, const Op *op) {
    const Type *type = ir_result(op)->type;
    int rank = type->rank;
    bool one_column = type->shape[rank - 1] == 1;
    Value *matrix = ir_build_cast(builder, ir_operand(op, !one_column), type->dtype);
    Value *vector = ir_build_cast(builder, ir_operand(op, one_column), type->dtype);
    Type transposed = *vector->type, reduced = *type;
    transposed.shape[rank - 2] = vector->type->shape[rank - 1];
    transposed.shape[rank - 1] = vector->type->shape[rank - 2];
    vector = ir_build_broadcast(builder, ir_build_reshape(builder, vector, rank, transposed.shape), rank,
                                matrix->type->shape);
    reduced.shape[rank - 2] *= reduced.shape[rank - 1];
    Op *sum = IR_BUILD(builder, OP_REDUCE, type_tile(builder->arena, type->dtype, rank - 1, reduced.shape),
                       ir_build_binary(builder, ELEMENTWISE_MUL, matrix, vector));
    sum->as.reduction.combine = ELEMENTWISE_ADD;
    sum->as.reduction.axes = 1U << (one_column ? rank - 1 : rank - 2);
    return ir_build_reshape(builder, ir_result(sum), rank, type->shape);
}

static bool is_empty(const Value *value) {
    return type_is_tile(value->type) && type_count(value->type) == 0;
}

// The result of an op that has no elements to work on, or makes none.
static Value *expand_empty(Builder *builder, const Op *op) {
    const Type *type = ir_result(op)->type;
    Scalar value =
        op->opcode == OP_REDUCE ? reduction_identity(op->as.reduction.combine, type->dtype) : (Scalar){0};
    return ir_build_broadcast(builder, ir_build_constant(builder, type->dtype, value), type->rank,
                              type->shape);
}

static Value *expand_value(Builder *builder, const Op *op) {
    const Type *type = ir_result(op)->type;
    if (is_empty(ir_result(op)) || (op->opcode != OP_CONCAT && is_empty(ir_operand(op, 0))))
        return expand_empty(builder, op);
    if (op->opcode == OP_ROLL)
        return expand_roll(builder, op);
    if (op->opcode == OP_RELAYOUT)
        return ir_operand(op, 0);
    if (op->opcode == OP_DOT && (type->shape[type->rank - 1] == 1 || type->shape[type->rank - 2] == 1))
        return expand_thin_dot(builder, op);
    return NULL;
}

// A copy is done at once, and reads before it writes. What is left of copy_start only counts the bytes.
static void expand_copy(Builder *builder, Op *op) {
    Value *from = ir_operand(op, 0), *to = ir_operand(op, 1);
    if (type_is_static(from->type) && type_is_static(to->type) &&
        type_count(to->type) <= LIMIT_TILE_ELEMENTS) {
        IR_BUILD(builder, OP_STORE, NULL, to, ir_build_load(builder, from));
    } else if (storage_of(from) == storage_of(to)) {
        Value *between = lower_build_scratch(builder, from->type, storage_of(from)->name);
        IR_BUILD(builder, OP_COPY, NULL, from, between);
        IR_BUILD(builder, OP_COPY, NULL, between, to);
    } else {
        IR_BUILD(builder, OP_COPY, NULL, from, to);
    }
    if (op->opcode == OP_COPY)
        ir_remove(op);
    else
        op->as.done = true;
}

// Only the back end can find another core's memory, so the copy stays. That core may be this one, and a
// source that might then overlap the destination is read first.
static void expand_remote_copy(Builder *builder, Op *op) {
    Value *from = ir_operand(op, 0), *to = ir_operand(op, 1);
    if (storage_of(from) != storage_of(to) || same_ref(from, to))
        return;
    op->operands.items[0] = lower_build_scratch(builder, from->type, storage_of(from)->name);
    IR_BUILD(builder, OP_COPY, NULL, from, ir_operand(op, 0));
}

static void expand(Op *op, void *data) {
    Expander *expander = data;
    Builder builder = ir_builder_before(expander->arena, op);
    ir_split_signalling_copy(expander->arena, op);
    if (ir_is_remote_copy(op)) {
        expand_remote_copy(&builder, op);
    } else if (op->opcode == OP_COPY || (op->opcode == OP_COPY_START && !op->as.done)) {
        expand_copy(&builder, op);
    } else if (op->results.count == 1 && op->operands.count && !op->regions.count) {
        Value *result = expand_value(&builder, op);
        if (result) {
            map_put(expander->arena, &expander->replaced, ir_result(op), result);
            ir_remove(op);
        }
    }
}

static void expand_ops(Arena *arena, Func *func) {
    Expander expander = {.arena = arena};
    ir_walk(func->body, expand, &expander);
    ir_replace_uses(func->body, &expander.replaced);
}

static void run(Module *module, const PassOptions *options) {
    (void)options;
    lower_functions(module, expand_ops);
}

const Pass PASS_EXPAND_OPS = {"expand-ops", "rewrite rolls, copies and thin products into simpler ops", false,
                              run};
