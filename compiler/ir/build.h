// Makes and edits IR. Nothing here checks or folds: the verifier and the passes do.
#ifndef IR_BUILD_H
#define IR_BUILD_H

#include "ir/ir.h"

// Where new ops go, and the position that they get.
typedef struct Builder {
    Arena *arena;
    Region *region;
    Op *before; // NULL: at the region's end
    Span span;
} Builder;

static inline Builder ir_builder_before(Arena *arena, Op *op) {
    return (Builder){arena, op->parent, op, op->span};
}

Region *ir_new_region(Arena *arena);
Region *ir_add_region(Arena *arena, Op *op);
Value *ir_add_argument(Arena *arena, Region *region, const Type *type, const char *name);
Value *ir_add_result(Arena *arena, Op *op, const Type *type);
void ir_add_operand(Arena *arena, Op *op, Value *operand);

void ir_insert(Builder *builder, Op *op);
// Unlinks `op`, which may be inserted elsewhere.
void ir_remove(Op *op);

// Any op, with one result unless `type` is NULL. The caller sets its attribute and adds its regions.
Op *ir_build(Builder *builder, Opcode opcode, const Type *type, int count, Value *const *operands);
// The same with the operands listed.
#define IR_BUILD(builder, opcode, type, ...)                                                                 \
    ir_build(builder, opcode, type, COUNT_OF(((Value *[]){__VA_ARGS__})), (Value *[]){__VA_ARGS__})

// Scalars and elementwise ops.

Value *ir_build_constant(Builder *builder, Dtype dtype, Scalar value);
Value *ir_build_index(Builder *builder, int64_t value);
// A `constant` where the size is one.
Value *ir_build_size(Builder *builder, const Size *size);
// A value of this type with one constant for every element.
Value *ir_build_splat(Builder *builder, const Type *type, Scalar value);
Value *ir_build_elementwise(Builder *builder, Elementwise operation, Dtype result, Value *const *operands);
Value *ir_build_unary(Builder *builder, Elementwise operation, Value *operand);
Value *ir_build_binary(Builder *builder, Elementwise operation, Value *left, Value *right);
// `right` is an integer of the type of `left`, for every element.
Value *ir_build_binary_with(Builder *builder, Elementwise operation, Value *left, int64_t right);
Value *ir_build_select(Builder *builder, Value *condition, Value *yes, Value *no);

// These three return their operand if it is already so.
Value *ir_build_cast(Builder *builder, Value *operand, Dtype dtype);
Value *ir_build_broadcast(Builder *builder, Value *operand, int rank, const int64_t *shape);
Value *ir_build_reshape(Builder *builder, Value *operand, int rank, const int64_t *shape);
// A broadcast or a reshape to the extents of a type, which may be run-time.
Value *ir_build_shaped(Builder *builder, Opcode opcode, Value *operand, const Type *shape);

// Tiles.

Value *ir_build_iota_like(Builder *builder, const Type *shape, int axis);
Value *ir_build_iota(Builder *builder, int rank, const int64_t *shape, int axis);
Value *ir_build_transpose(Builder *builder, Value *tile, const uint8_t *permutation);
Value *ir_build_concat(Builder *builder, int count, Value *const *tiles, int axis);
Value *ir_build_roll(Builder *builder, Value *tile, Value *shift, int axis);
// `axes` has a bit for each axis that goes.
Value *ir_build_reduce(Builder *builder, Elementwise combine, Value *tile, unsigned axes);
// An argmax, argmin, cumsum, sort or argsort.
Value *ir_build_along_axis(Builder *builder, Opcode opcode, Value *tile, int axis);
// The extent of `axis` divides as it must.
Value *ir_build_bitcast(Builder *builder, Value *operand, Dtype dtype, int axis);
Value *ir_build_dot(Builder *builder, Value *left, Value *right, Dtype accumulator);

// Parts of refs and tiles: these make a `view` of a ref, and a `slice` of a tile.

// `starts` has one for each axis of the source. The items are copied.
Value *ir_build_subscripts(Builder *builder, Value *source, const Type *type, int count,
                           const Subscript *items, Value *const *starts);
// The part of `type`'s shape that begins at `starts`, in which NULL stands for 0. No axis is dropped.
Value *ir_build_window(Builder *builder, Value *source, const Type *type, Value *const *starts);
// `length` positions of one axis from `start`, and the other axes whole.
Value *ir_build_strip(Builder *builder, Value *source, int axis, Value *start, int64_t length);

// Memory.

// `type` is the ref's, with its space.
Value *ir_build_scratch(Builder *builder, const Type *type, const char *name);
Value *ir_build_global(Builder *builder, const Global *global, const Type *type);
Value *ir_build_reinterpret(Builder *builder, Value *ref, const Type *type);
Value *ir_build_load(Builder *builder, Value *ref);
Value *ir_build_masked_load(Builder *builder, Value *ref, Value *mask, Value *other);
// `mask` may be NULL.
Op *ir_build_store(Builder *builder, Value *ref, Value *value, Value *mask);
Op *ir_build_copy(Builder *builder, Value *from, Value *to);
// Makes a local copy_start on a plain sem into a copy and a signal. Returns whether `op` was one.
bool ir_split_signalling_copy(Arena *arena, Op *op);

// Checks.

// `mask` may be NULL.
Op *ir_build_bounds(Builder *builder, Value *start, Value *extent, Value *mask, Message message);
Op *ir_build_check(Builder *builder, Value *condition, Message message, int count, Value *const *holes);

// Control flow. The regions are made empty: fill each through ir_builder_inside, and end it with a yield.

static inline Builder ir_builder_inside(Arena *arena, const Op *op, int region) {
    return (Builder){arena, op->regions.items[region], NULL, op->span};
}

// Region 0 runs if the condition holds, else region 1. The caller adds the results.
Op *ir_build_if(Builder *builder, Value *condition);
// An `if` with no `else` and no results, complete with its yields. Returns the builder for its branch.
Builder ir_build_then(Builder *builder, Value *condition);
// The body's arguments are the index, called `name`, and then the carried values, which are also the results.
Op *ir_build_for(Builder *builder, const char *name, Value *from, Value *to, int64_t step, int count,
                 Value *const *initial);
// Region 0 is the condition and region 1 the body. Each takes the carried values.
Op *ir_build_while(Builder *builder, int count, Value *const *initial);
Op *ir_build_yield(Builder *builder, int count, Value *const *values);
Op *ir_build_call(Builder *builder, Func *callee, int count, Value *const *operands);

// Copying and rewiring.

// Copies `op` and its regions. `values` maps old values to new ones; one that is absent stays, and the
// copy's own results and arguments are added.
Op *ir_clone(Builder *builder, const Op *op, Map *values);
// Replaces each operand that `values` maps, in `region` and the regions inside it. Follows chains.
void ir_replace_uses(Region *region, const Map *values);

#endif
