// The IR's types: values (scalars and tiles) and refs. A type never changes once made.
#ifndef IR_TYPE_H
#define IR_TYPE_H

#include "ir/size.h"
#include "numeric/dtype.h"
#include "support/limits.h"

// SPACE_UNKNOWN lasts until infer-memory.
typedef enum Space { SPACE_UNKNOWN, SPACE_HBM, SPACE_VMEM, SPACE_SMEM, SPACE_SEMAPHORE } Space;

// Zero unless asked for with @tiling, or given by check-layout on tpu-sim.
typedef struct Tiling {
    int sublanes, lanes;
} Tiling;

enum { EXTENT_DYNAMIC = -1 };

typedef struct Type {
    bool is_ref;
    Dtype dtype;
    int rank;
    int64_t shape[LIMIT_RANK];     // may be 0; EXTENT_DYNAMIC in a value only until strip-mine
    const Size *sizes[LIMIT_RANK]; // where the shape is EXTENT_DYNAMIC, else NULL
    Space space;                   // refs only
    Tiling tiling;
} Type;

// To make a variant, copy the struct, change it, and keep it with type_keep.
const Type *type_keep(Arena *arena, const Type *type);
const Type *type_scalar(Dtype dtype);
// A scalar if `rank` is 0.
const Type *type_tile(Arena *arena, Dtype dtype, int rank, const int64_t *shape);

// A value of `dtype` with the extents of `shape`.
const Type *type_like(Arena *arena, Dtype dtype, const Type *shape);
// The same bits as elements of `dtype`, so that `axis` grows or shrinks. It has no tiling.
const Type *type_recut(Arena *arena, const Type *type, Dtype dtype, int axis);

// An axis's extent, whether it is known at compile time or not.
const Size *type_extent(Arena *arena, const Type *type, int axis);
void type_set_extent(Type *type, int axis, const Size *size);

static inline bool type_is_scalar(const Type *type) {
    return !type->is_ref && type->rank == 0;
}

static inline bool type_is_tile(const Type *type) {
    return !type->is_ref && type->rank > 0;
}

// Whether its rows are whole bytes, as far as is known at compile time: a 4-bit type needs an even last
// extent.
static inline bool type_fills_bytes(const Type *type) {
    return !dtype_is_packed(type->dtype) ||
           (type->rank && (type->sizes[type->rank - 1] || type->shape[type->rank - 1] % 2 == 0));
}

bool type_is_static(const Type *type);
// Elements of a static type; INT64_MAX if that overflows.
int64_t type_count(const Type *type);
// The same, but a run-time extent counts as 1.
int64_t type_fixed_count(const Type *type);
// A bit for each axis whose extent is not 1.
unsigned type_long_axes(const Type *type);
// A value's type that lacks the axes with a bit in `axes`; or those of extent 1.
Type type_without_axes(const Type *type, unsigned axes);
Type type_squeezed(const Type *type);
// Whether the two have the same extents, once those of 1 are left out.
bool type_differs_in_unit_axes(const Type *a, const Type *b);
bool type_same_shape(const Type *a, const Type *b);
bool type_equal(const Type *a, const Type *b);

const char *space_name(Space space);
// "[M, 128]".
void type_print_shape(Text *out, const Type *type);
// As the user writes it, for messages: "f32[M, 128]".
const char *type_describe(Arena *arena, const Type *type);

#endif
