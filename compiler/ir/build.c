// Makes and edits IR.
#include "ir/build.h"

Region *ir_new_region(Arena *arena) {
    return ARENA_NEW(arena, Region);
}

Region *ir_add_region(Arena *arena, Op *op) {
    Region *region = ir_new_region(arena);
    region->parent = op;
    VEC_PUSH(arena, &op->regions, region);
    return region;
}

Value *ir_add_argument(Arena *arena, Region *region, const Type *type, const char *name) {
    Value *value = ARENA_NEW(arena, Value);
    *value = (Value){.type = type, .name = name, .region = region, .index = region->arguments.count};
    VEC_PUSH(arena, &region->arguments, value);
    return value;
}

Value *ir_add_result(Arena *arena, Op *op, const Type *type) {
    Value *value = ARENA_NEW(arena, Value);
    *value = (Value){.type = type, .op = op, .index = op->results.count};
    VEC_PUSH(arena, &op->results, value);
    return value;
}

void ir_add_operand(Arena *arena, Op *op, Value *operand) {
    VEC_PUSH(arena, &op->operands, operand);
}

void ir_insert(Builder *builder, Op *op) {
    Region *region = op->parent = builder->region;
    op->next = builder->before;
    op->previous = op->next ? op->next->previous : region->last;
    *(op->previous ? &op->previous->next : &region->first) = op;
    *(op->next ? &op->next->previous : &region->last) = op;
}

void ir_remove(Op *op) {
    *(op->previous ? &op->previous->next : &op->parent->first) = op->next;
    *(op->next ? &op->next->previous : &op->parent->last) = op->previous;
    op->parent = NULL;
}

Op *ir_build(Builder *builder, Opcode opcode, const Type *type, int count, Value *const *operands) {
    Op *op = ARENA_NEW(builder->arena, Op);
    op->opcode = opcode;
    op->span = builder->span;
    for (int i = 0; i < count; i++)
        ir_add_operand(builder->arena, op, operands[i]);
    if (type)
        ir_add_result(builder->arena, op, type);
    ir_insert(builder, op);
    return op;
}

Value *ir_build_constant(Builder *builder, Dtype dtype, Scalar value) {
    Op *op = ir_build(builder, OP_CONSTANT, type_scalar(dtype), 0, NULL);
    op->as.constant = dtype_round(dtype, value);
    return ir_result(op);
}

Value *ir_build_index(Builder *builder, int64_t value) {
    return ir_build_constant(builder, DTYPE_I32, (Scalar){.i = value});
}

Value *ir_build_size(Builder *builder, const Size *size) {
    if (size->kind == SIZE_CONSTANT)
        return ir_build_index(builder, size->value);
    Op *op = ir_build(builder, OP_SIZE, type_scalar(DTYPE_I32), 0, NULL);
    op->as.size = size;
    ir_result(op)->name = size->dim;
    return ir_result(op);
}

Value *ir_build_elementwise(Builder *builder, Elementwise operation, Dtype result, Value *const *operands) {
    int count = elementwise_info(operation)->operands;
    const Type *type = operands[count - 1]->type;
    if (type->dtype != result)
        type = type_tile(builder->arena, result, type->rank, type->shape);
    Op *op = ir_build(builder, OP_ELEMENTWISE, type, count, operands);
    op->as.elementwise.operation = operation;
    return ir_result(op);
}

Value *ir_build_binary(Builder *builder, Elementwise operation, Value *left, Value *right) {
    Dtype result = elementwise_is_comparison(operation) ? DTYPE_BOOL : left->type->dtype;
    return ir_build_elementwise(builder, operation, result, (Value *[3]){left, right});
}

Value *ir_build_cast(Builder *builder, Value *operand, Dtype dtype) {
    if (operand->type->dtype == dtype)
        return operand;
    return ir_build_elementwise(builder, ELEMENTWISE_CAST, dtype, (Value *[3]){operand});
}

static Value *build_shaped(Builder *builder, Opcode opcode, Value *operand, int rank, const int64_t *shape) {
    const Type *type = type_tile(builder->arena, operand->type->dtype, rank, shape);
    return type_same_shape(type, operand->type) ? operand
                                                : ir_result(IR_BUILD(builder, opcode, type, operand));
}

Value *ir_build_broadcast(Builder *builder, Value *operand, int rank, const int64_t *shape) {
    return build_shaped(builder, OP_BROADCAST, operand, rank, shape);
}

Value *ir_build_reshape(Builder *builder, Value *operand, int rank, const int64_t *shape) {
    return build_shaped(builder, OP_RESHAPE, operand, rank, shape);
}

Value *ir_build_load(Builder *builder, Value *ref) {
    const Type *type = type_tile(builder->arena, ref->type->dtype, ref->type->rank, ref->type->shape);
    return ir_result(IR_BUILD(builder, OP_LOAD, type, ref));
}

static void clone_region(Arena *arena, Region *copy, const Region *region, Map *values) {
    for (int i = 0; i < region->arguments.count; i++) {
        const Value *old = region->arguments.items[i];
        map_put(arena, values, old, ir_add_argument(arena, copy, old->type, old->name));
    }
    Builder builder = {.arena = arena, .region = copy};
    IR_FOR_EACH_OP (op, region)
        ir_clone(&builder, op, values);
}

// A grid's attribute points at its regions, so the copy needs its own.
static Grid *clone_grid(Arena *arena, const Op *copy, const Grid *old) {
    Grid *grid = ARENA_NEW(arena, Grid);
    *grid = (Grid){.kind = old->kind, .axis_count = old->axis_count, .parallel_count = old->parallel_count};
    for (int i = 0, region = 1; i < old->bindings.count; i++) {
        Binding binding = old->bindings.items[i];
        if (binding.index_map)
            binding.index_map = copy->regions.items[region++];
        VEC_PUSH(arena, &grid->bindings, binding);
    }
    return grid;
}

Op *ir_clone(Builder *builder, const Op *op, Map *values) {
    Arena *arena = builder->arena;
    Op *copy = ir_build(builder, op->opcode, NULL, op->operands.count, op->operands.items);
    copy->span = op->span;
    copy->as = op->as;
    for (int i = 0; i < copy->operands.count; i++) {
        Value *mapped = map_get(values, ir_operand(op, i));
        if (mapped)
            copy->operands.items[i] = mapped;
    }
    for (int i = 0; i < op->regions.count; i++)
        clone_region(arena, ir_add_region(arena, copy), op->regions.items[i], values);
    if (op->opcode == OP_GRID)
        copy->as.grid = clone_grid(arena, copy, op->as.grid);
    for (int i = 0; i < op->results.count; i++) {
        Value *result = ir_add_result(arena, copy, op->results.items[i]->type);
        result->name = op->results.items[i]->name;
        map_put(arena, values, op->results.items[i], result);
    }
    return copy;
}

static void replace_operands(Op *op, void *values) {
    for (int i = 0; i < op->operands.count; i++)
        for (Value *mapped; (mapped = map_get(values, ir_operand(op, i)));)
            op->operands.items[i] = mapped;
}

void ir_replace_uses(Region *region, const Map *values) {
    ir_walk(region, replace_operands, (void *)values);
}
