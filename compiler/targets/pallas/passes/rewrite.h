// What the legalising passes share: a walk that applies one rule to every op, and builders that broadcast and
// fold, so that a rewrite reads like its formula.
#ifndef TARGETS_PALLAS_PASSES_REWRITE_H
#define TARGETS_PALLAS_PASSES_REWRITE_H

#include "analysis/alias.h"
#include "ir/build.h"
#include "ir/devices.h"
#include "targets/pallas/mosaic.h"
#include "targets/pallas/pallas.h"

typedef struct Rewriter {
    Builder builder; // ahead of the op at hand
    Arena *arena;
    const Chip *chip;
    const Func *func;
    Op *launch;   // the kernel's grid that holds the op, or NULL
    bool in_body; // of a grid, rather than in an index map or outside the kernel
    Map replacements;
    // By storage_of, what takes part in the kernel's copies between cores: their semaphores, and the
    // destination of any copy on those. Such a copy cannot end at once, so nothing may store to more of these
    // than it means to.
    Map exposed;
    Map notes; // the rule's own, for one function
} Rewriter;

// Returns true if it has built something in the op's place. The op then goes, and the rule meets the new ops.
typedef bool Rule(Rewriter *r, Op *op);

// The walk also merges each view of a view into one.
void rewrite_module(Module *module, const PassOptions *options, Rule *rule);
// Returns true, for a rule to return.
bool rewrite_replace(Rewriter *r, const Value *old, Value *value);
// Moves a region's ops, but for its yield, to the builder.
void rewrite_inline(Rewriter *r, Region *region);
// Goes on at the end of one of the op's regions. Returns the builder to go back to.
Builder rewrite_enter(Rewriter *r, const Op *op, int region);
void rewrite_leave(Rewriter *r, Builder outer, int count, Value *const *yielded);

// ---- Arithmetic

Value *make_number(Rewriter *r, Dtype dtype, double number);
Value *make_index(Rewriter *r, int64_t index);
Value *make_cast(Rewriter *r, Value *x, Dtype dtype);
Value *make_bitcast(Rewriter *r, Value *x, Dtype dtype);
Value *make_binary(Rewriter *r, Elementwise operation, Value *a, Value *b);
Value *make_select(Rewriter *r, Value *condition, Value *yes, Value *no);
// MAKE(r, ADD, a, b), and with a number of a's type, MAKE_WITH(r, ADD, a, 1).
#define MAKE(r, OPERATION, a, b) make_binary(r, ELEMENTWISE_##OPERATION, a, b)
#define MAKE_WITH(r, OPERATION, a, number) make_with(r, ELEMENTWISE_##OPERATION, a, (double)(number))
Value *make_with(Rewriter *r, Elementwise operation, Value *a, double number);
// A NULL `a` stands for true.
Value *make_both(Rewriter *r, Value *a, Value *b);

// ---- Shapes

Value *make_like(Rewriter *r, Value *x, const Type *type);
Value *make_reshape(Rewriter *r, Value *x, const Type *type);
// The positions along one axis, in a shape that broadcasts against `type`.
Value *make_positions(Rewriter *r, const Type *type, int axis);
Value *make_strip(Rewriter *r, Value *x, int axis, int64_t start, int64_t length);
Value *make_strided(Rewriter *r, Value *x, int axis, int64_t length, int64_t step);
// Appends `fill` until the axis has at least this length.
Value *make_padded(Rewriter *r, Value *x, int axis, int64_t length, double fill);
// Pads the last two axes to whole registers.
Value *make_aligned(Rewriter *r, Value *x);
// The leading corner of this shape.
Value *make_cropped(Rewriter *r, Value *x, const Type *type);
Value *make_roll(Rewriter *r, Value *x, int axis, int64_t shift);
// result[p] = x[start + p] for p below `length`, and anything where that is outside.
Value *make_shifted(Rewriter *r, Value *x, int axis, Value *start, int64_t length);
// result[p] = x[source[p]], where `source` has the shape of make_positions, starts at 0, and goes up by 0
// or 1.
Value *make_expanded(Rewriter *r, Value *x, int axis, Value *source, int64_t furthest);
// Moves each element down by its `distance`, which is 0 for those that are not wanted, and among the others
// never falls and keeps them apart.
Value *make_compressed(Rewriter *r, Value *x, int axis, Value *distance, int64_t furthest);

// ---- Memory

// A view of a ref, or a slice of a tile, with one item for each of its axes.
Value *make_part(Rewriter *r, Value *whole, const PartAxis *axes);
// Of this type's shape.
Value *make_scratch(Rewriter *r, const Type *type, Space space, const char *name);
// Scratch that a kernel keeps from step to step. Returns the body's ref.
Value *make_lasting_scratch(Rewriter *r, Op *launch, const Type *type, Space space, const char *name);
// Gives a kernel a copy of an operand in hbm that has the larger extents of `type`. Returns the body's new
// ref.
Value *make_padded_operand(Rewriter *r, Op *launch, int binding, const Type *type);
void rewrite_set_space(Arena *arena, Value *ref, Space space);

#endif
