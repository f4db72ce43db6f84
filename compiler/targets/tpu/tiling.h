// The TPU's rules for tilings and block shapes, for check-layout and the back end.
#ifndef TARGETS_TPU_TILING_H
#define TARGETS_TPU_TILING_H

#include "ir/ir.h"
#include "tso/chip.h"

// What a ref or tile gets unless another is asked for.
Tiling tiling_natural(const Type *type);
// The type's own, else the natural one.
Tiling tiling_of(const Type *type);

static inline bool tiling_equal(Tiling a, Tiling b) {
    return a.sublanes == b.sublanes && a.lanes == b.lanes;
}

// Whether every element keeps its address. Each type has its own tiling or the natural one.
bool tiling_is_free_reshape(const Type *from, const Type *to);

// What one axis of a block must be, if it is not the array's extent.
typedef struct BlockRule {
    int64_t extent;   // may be EXTENT_DYNAMIC
    int64_t multiple; // 1 if any size will do
    int64_t power;    // a power of two from here on will do as well; 0 if not
} BlockRule;

BlockRule block_rule(const Op *grid, int binding, int axis);
bool block_rule_allows(BlockRule rule, int64_t size);
// The legal size nearest to `size`.
int64_t block_rule_nearest(BlockRule rule, int64_t size);

// "[None, 8, elem(128)]", with these sizes for the source's axes.
const char *block_describe(Arena *arena, const Op *grid, int binding, const int64_t *sizes);

static inline CoreKind tpu_core_kind(const Grid *grid) {
    return grid->kind == GRID_SPARSE_MESH    ? CORE_SPARSE_SCALAR
           : grid->kind == GRID_SUBCORE_MESH ? CORE_SPARSE_VECTOR
           : grid->kind == GRID_MIXED_MESH   ? CORE_MIXED
                                             : CORE_TENSOR;
}

#endif
