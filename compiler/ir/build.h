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

Value *ir_build_constant(Builder *builder, Dtype dtype, Scalar value);
Value *ir_build_index(Builder *builder, int64_t value);
// A `constant` where the size is one.
Value *ir_build_size(Builder *builder, const Size *size);
Value *ir_build_elementwise(Builder *builder, Elementwise operation, Dtype result, Value *const *operands);
Value *ir_build_binary(Builder *builder, Elementwise operation, Value *left, Value *right);
// These three return their operand if it is already so.
Value *ir_build_cast(Builder *builder, Value *operand, Dtype dtype);
Value *ir_build_broadcast(Builder *builder, Value *operand, int rank, const int64_t *shape);
Value *ir_build_reshape(Builder *builder, Value *operand, int rank, const int64_t *shape);
Value *ir_build_load(Builder *builder, Value *ref);

// Copies `op` and its regions. `values` maps old values to new ones; one that is absent stays, and the
// copy's own results and arguments are added.
Op *ir_clone(Builder *builder, const Op *op, Map *values);
// Replaces each operand that `values` maps, in `region` and the regions inside it. Follows chains.
void ir_replace_uses(Region *region, const Map *values);

#endif
