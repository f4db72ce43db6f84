// What Mosaic takes. docs/export.md says how each rule is known.
#ifndef TARGETS_PALLAS_MOSAIC_H
#define TARGETS_PALLAS_MOSAIC_H

#include "ir/access.h"
#include "tso/chip.h"

// ---- Types

// Numbers under 32 bits, which Mosaic loads, stores and multiplies, and does little else with.
bool mosaic_is_narrow(Dtype dtype);
// The type in which a kernel holds a value or a ref's elements: a wider one where Mosaic lacks the type, and
// for the scalar unit, which has only words.
Dtype mosaic_carrier(const Type *type);

// ---- Parts of refs

// What a view takes of one axis.
typedef struct PartAxis {
    Value *start;   // NULL for 0
    int64_t length; // may be EXTENT_DYNAMIC
    const Size *size;
    int64_t step;
    bool is_point;
} PartAxis;

// A ref or a slice, as a part of the ref or tile that it is taken from.
typedef struct Part {
    Value *whole;
    PartAxis axes[LIMIT_RANK];
    bool is_everything, has_new_axes;
} Part;

Part part_of(Value *value);
// Whether its start is a constant, which it stores.
bool part_axis_start(const PartAxis *axis, int64_t *start);
// From the lowest position that it takes to the highest, with both.
int64_t part_axis_span(const PartAxis *axis);

// ---- Alignment

// The extent of a tile of memory along an axis of a ref: 1 for all but the last two.
int64_t mosaic_tile(const Chip *chip, const Type *ref, int axis);
// Whether a load or a store in VMEM, or a copy, can take this of an axis if it lies inside.
bool mosaic_can_address(const Chip *chip, const Type *ref, int axis, const PartAxis *part);
bool mosaic_can_copy_axis(const Chip *chip, const Type *ref, int axis, const PartAxis *part);
// For a load or a store, and for the two ends of a copy.
bool mosaic_can_access(const Chip *chip, const Op *op);
bool mosaic_can_copy(const Chip *chip, const Op *op);
// Whether a ref is part of a pallas_call's block whose BlockSpec has a `None`: one that drops an axis, or
// whose array is laid out block by block. JAX 0.10 lowers no copy to or from those.
bool mosaic_is_in_squeezed_block(const Value *ref);
// Whether a tile is whole registers.
bool mosaic_is_aligned(const Type *tile);

// ---- Blocks

// Whether a block may reach past its array.
bool mosaic_block_may_cross(const Op *grid, int binding);
bool mosaic_block_has_windows(const Op *grid, int binding);
// Whether it obeys the 8 x 128 rule, on the axes that vmap adds too.
bool mosaic_block_fits(const Op *grid, int binding);
// Whether its array is laid out block by block outside the kernel, since it does not fit.
bool mosaic_block_is_reshaped(const Op *grid, int binding);
// How many elements to put ahead of an axis of windows, so that none starts below 0 and each is aligned; -1
// if no number will do.
int64_t mosaic_window_margin(const Chip *chip, const Op *grid, int binding, int axis);
// If the grid never comes back to a block that it has left: how many leading axes say which block it is at.
// Otherwise, or if that is not known, -1.
int mosaic_block_axes(Arena *arena, const Op *grid, int binding);

#endif
