// Makes and edits IR.
#include "ir/build.h"

#include <string.h>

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

Value *ir_build_splat(Builder *builder, const Type *type, Scalar value) {
    return ir_build_shaped(builder, OP_BROADCAST, ir_build_constant(builder, type->dtype, value), type);
}

Value *ir_build_elementwise(Builder *builder, Elementwise operation, Dtype result, Value *const *operands) {
    int count = elementwise_info(operation)->operands;
    const Type *type = operands[count - 1]->type;
    if (type->dtype != result)
        type = type_like(builder->arena, result, type);
    Op *op = ir_build(builder, OP_ELEMENTWISE, type, count, operands);
    op->as.elementwise.operation = operation;
    return ir_result(op);
}

Value *ir_build_unary(Builder *builder, Elementwise operation, Value *operand) {
    return ir_build_elementwise(builder, operation, operand->type->dtype, (Value *[3]){operand});
}

Value *ir_build_binary(Builder *builder, Elementwise operation, Value *left, Value *right) {
    Dtype result = elementwise_is_comparison(operation) ? DTYPE_BOOL : left->type->dtype;
    return ir_build_elementwise(builder, operation, result, (Value *[3]){left, right});
}

Value *ir_build_binary_with(Builder *builder, Elementwise operation, Value *left, int64_t right) {
    return ir_build_binary(builder, operation, left,
                           ir_build_splat(builder, left->type, (Scalar){.i = right}));
}

Value *ir_build_select(Builder *builder, Value *condition, Value *yes, Value *no) {
    return ir_build_elementwise(builder, ELEMENTWISE_SELECT, yes->type->dtype,
                                (Value *[3]){condition, yes, no});
}

Value *ir_build_cast(Builder *builder, Value *operand, Dtype dtype) {
    if (operand->type->dtype == dtype)
        return operand;
    return ir_build_elementwise(builder, ELEMENTWISE_CAST, dtype, (Value *[3]){operand});
}

Value *ir_build_shaped(Builder *builder, Opcode opcode, Value *operand, const Type *shape) {
    if (type_same_shape(shape, operand->type))
        return operand;
    return ir_result(
        IR_BUILD(builder, opcode, type_like(builder->arena, operand->type->dtype, shape), operand));
}

Value *ir_build_broadcast(Builder *builder, Value *operand, int rank, const int64_t *shape) {
    return ir_build_shaped(builder, OP_BROADCAST, operand,
                           type_tile(builder->arena, operand->type->dtype, rank, shape));
}

Value *ir_build_reshape(Builder *builder, Value *operand, int rank, const int64_t *shape) {
    return ir_build_shaped(builder, OP_RESHAPE, operand,
                           type_tile(builder->arena, operand->type->dtype, rank, shape));
}

Value *ir_build_iota_like(Builder *builder, const Type *shape, int axis) {
    Op *op = ir_build(builder, OP_IOTA, type_like(builder->arena, DTYPE_I32, shape), 0, NULL);
    op->as.axis = axis;
    return ir_result(op);
}

Value *ir_build_iota(Builder *builder, int rank, const int64_t *shape, int axis) {
    return ir_build_iota_like(builder, type_tile(builder->arena, DTYPE_I32, rank, shape), axis);
}

Value *ir_build_transpose(Builder *builder, Value *tile, const uint8_t *permutation) {
    Type type = *tile->type;
    for (int axis = 0; axis < type.rank; axis++) {
        type.shape[axis] = tile->type->shape[permutation[axis]];
        type.sizes[axis] = tile->type->sizes[permutation[axis]];
    }
    Op *op = IR_BUILD(builder, OP_TRANSPOSE, type_keep(builder->arena, &type), tile);
    memcpy(op->as.permutation, permutation, (size_t)type.rank);
    return ir_result(op);
}

Value *ir_build_concat(Builder *builder, int count, Value *const *tiles, int axis) {
    Type type = *tiles[0]->type;
    for (int i = 1; i < count; i++)
        type.shape[axis] += tiles[i]->type->shape[axis];
    Op *op = ir_build(builder, OP_CONCAT, type_keep(builder->arena, &type), count, tiles);
    op->as.axis = axis;
    return ir_result(op);
}

Value *ir_build_roll(Builder *builder, Value *tile, Value *shift, int axis) {
    Op *op = IR_BUILD(builder, OP_ROLL, tile->type, tile, shift);
    op->as.axis = axis;
    return ir_result(op);
}

// The type of a value like `type`, but for its elements' type and the axes that have a bit in `axes`.
static const Type *without_axes(Arena *arena, const Type *type, Dtype dtype, unsigned axes) {
    Type kept = type_without_axes(type, axes);
    kept.dtype = dtype;
    return kept.rank ? type_keep(arena, &kept) : type_scalar(dtype);
}

Value *ir_build_reduce(Builder *builder, Elementwise combine, Value *tile, unsigned axes) {
    Op *op =
        IR_BUILD(builder, OP_REDUCE, without_axes(builder->arena, tile->type, tile->type->dtype, axes), tile);
    op->as.reduction.combine = combine;
    op->as.reduction.axes = axes;
    return ir_result(op);
}

Value *ir_build_along_axis(Builder *builder, Opcode opcode, Value *tile, int axis) {
    bool reduces = op_info(opcode)->traits & TRAIT_REDUCES;
    Dtype dtype = reduces || opcode == OP_ARGSORT ? DTYPE_I32 : tile->type->dtype;
    Op *op = IR_BUILD(builder, opcode,
                      without_axes(builder->arena, tile->type, dtype, (unsigned)reduces << axis), tile);
    op->as.axis = axis;
    return ir_result(op);
}

Value *ir_build_bitcast(Builder *builder, Value *operand, Dtype dtype, int axis) {
    if (operand->type->dtype == dtype)
        return operand;
    if (dtype_bits(operand->type->dtype) == dtype_bits(dtype))
        return ir_build_elementwise(builder, ELEMENTWISE_BITCAST, dtype, (Value *[3]){operand});
    Op *op =
        IR_BUILD(builder, OP_BITCAST_AXIS, type_recut(builder->arena, operand->type, dtype, axis), operand);
    op->as.axis = axis;
    return ir_result(op);
}

Value *ir_build_dot(Builder *builder, Value *left, Value *right, Dtype accumulator) {
    Type type = *without_axes(builder->arena, left->type, accumulator, 0);
    type.shape[type.rank - 1] = right->type->shape[type.rank - 1];
    return ir_result(IR_BUILD(builder, OP_DOT, type_keep(builder->arena, &type), left, right));
}

Value *ir_build_subscripts(Builder *builder, Value *source, const Type *type, int count,
                           const Subscript *items, Value *const *starts) {
    Op *op = IR_BUILD(builder, source->type->is_ref ? OP_VIEW : OP_SLICE, type, source);
    for (int axis = 0; axis < source->type->rank; axis++)
        ir_add_operand(builder->arena, op, starts[axis]);
    op->as.subscripts.items = count ? arena_copy(builder->arena, items, sizeof *items * (size_t)count) : NULL;
    op->as.subscripts.count = count;
    return ir_result(op);
}

Value *ir_build_window(Builder *builder, Value *source, const Type *type, Value *const *starts) {
    Subscript items[LIMIT_RANK];
    Value *given[LIMIT_RANK], *zero = NULL;
    for (int axis = 0; axis < source->type->rank; axis++) {
        if (!starts[axis] && !zero)
            zero = ir_build_index(builder, 0);
        items[axis] = (Subscript){SUBSCRIPT_RANGE, 1};
        given[axis] = starts[axis] ? starts[axis] : zero;
    }
    return ir_build_subscripts(builder, source, type, source->type->rank, items, given);
}

Value *ir_build_strip(Builder *builder, Value *source, int axis, Value *start, int64_t length) {
    Type type = *source->type;
    type.shape[axis] = length;
    type.sizes[axis] = NULL;
    Value *starts[LIMIT_RANK] = {NULL};
    starts[axis] = start;
    return ir_build_window(builder, source, type_keep(builder->arena, &type), starts);
}

Value *ir_build_scratch(Builder *builder, const Type *type, const char *name) {
    Value *scratch = ir_result(ir_build(builder, OP_SCRATCH, type, 0, NULL));
    scratch->name = name;
    return scratch;
}

Value *ir_build_global(Builder *builder, const Global *global, const Type *type) {
    Op *op = ir_build(builder, OP_GLOBAL, type, 0, NULL);
    op->as.global = global;
    ir_result(op)->name = global->name;
    return ir_result(op);
}

Value *ir_build_reinterpret(Builder *builder, Value *ref, const Type *type) {
    return ir_result(IR_BUILD(builder, OP_REINTERPRET, type, ref));
}

Value *ir_build_load(Builder *builder, Value *ref) {
    return ir_result(
        IR_BUILD(builder, OP_LOAD, without_axes(builder->arena, ref->type, ref->type->dtype, 0), ref));
}

Value *ir_build_masked_load(Builder *builder, Value *ref, Value *mask, Value *other) {
    return ir_result(IR_BUILD(builder, OP_LOAD, other->type, ref, mask, other));
}

Op *ir_build_store(Builder *builder, Value *ref, Value *value, Value *mask) {
    return ir_build(builder, OP_STORE, NULL, mask ? 3 : 2, (Value *[]){ref, value, mask});
}

Op *ir_build_copy(Builder *builder, Value *from, Value *to) {
    return IR_BUILD(builder, OP_COPY, NULL, from, to);
}

bool ir_split_signalling_copy(Arena *arena, Op *op) {
    if (op->opcode != OP_COPY_START || op->operands.count != 3 || ir_operand(op, 2)->type->dtype != DTYPE_SEM)
        return false;
    Builder after = {arena, op->parent, op->next, op->span};
    IR_BUILD(&after, OP_SIGNAL, NULL, ir_operand(op, 2), ir_build_index(&after, 1));
    op->opcode = OP_COPY;
    op->operands.count = 2;
    return true;
}

Op *ir_build_bounds(Builder *builder, Value *start, Value *extent, Value *mask, Message message) {
    Op *op = ir_build(builder, OP_BOUNDS, NULL, mask ? 3 : 2, (Value *[]){start, extent, mask});
    op->as.message = message;
    return op;
}

Op *ir_build_check(Builder *builder, Value *condition, Message message, int count, Value *const *holes) {
    Op *op = IR_BUILD(builder, OP_CHECK, NULL, condition);
    for (int i = 0; i < count; i++)
        ir_add_operand(builder->arena, op, holes[i]);
    op->as.message = message;
    return op;
}

Op *ir_build_if(Builder *builder, Value *condition) {
    Op *op = IR_BUILD(builder, OP_IF, NULL, condition);
    ir_add_region(builder->arena, op);
    ir_add_region(builder->arena, op);
    return op;
}

// Makes each initial value an operand of the loop, an argument of each of its regions, and a result.
static void carry(Arena *arena, Op *loop, int count, Value *const *initial) {
    for (int i = 0; i < count; i++) {
        ir_add_operand(arena, loop, initial[i]);
        for (int region = 0; region < loop->regions.count; region++)
            ir_add_argument(arena, loop->regions.items[region], initial[i]->type, NULL);
        ir_add_result(arena, loop, initial[i]->type);
    }
}

Op *ir_build_for(Builder *builder, const char *name, Value *from, Value *to, int64_t step, int count,
                 Value *const *initial) {
    Op *loop = IR_BUILD(builder, OP_FOR, NULL, from, to);
    loop->as.step = step;
    ir_add_argument(builder->arena, ir_add_region(builder->arena, loop), type_scalar(DTYPE_I32), name);
    carry(builder->arena, loop, count, initial);
    return loop;
}

Op *ir_build_while(Builder *builder, int count, Value *const *initial) {
    Op *loop = ir_build(builder, OP_WHILE, NULL, 0, NULL);
    ir_add_region(builder->arena, loop);
    ir_add_region(builder->arena, loop);
    carry(builder->arena, loop, count, initial);
    return loop;
}

Op *ir_build_yield(Builder *builder, int count, Value *const *values) {
    return ir_build(builder, OP_YIELD, NULL, count, values);
}

Op *ir_build_call(Builder *builder, Func *callee, int count, Value *const *operands) {
    Op *op = ir_build(builder, OP_CALL, NULL, count, operands);
    op->as.callee = callee;
    return op;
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
    *grid = (Grid){.kind = old->kind,
                   .axis_count = old->axis_count,
                   .parallel_count = old->parallel_count,
                   .tpu = old->tpu,
                   .gpu = old->gpu};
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

Builder ir_build_then(Builder *builder, Value *condition) {
    Op *op = ir_build_if(builder, condition);
    Builder then = ir_builder_inside(builder->arena, op, 0),
            otherwise = ir_builder_inside(builder->arena, op, 1);
    ir_build_yield(&otherwise, 0, NULL);
    then.before = ir_build_yield(&then, 0, NULL);
    return then;
}
