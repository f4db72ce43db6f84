// Demanded regions: the parts of an edge block, and of the tiles that flow into it, on which a result
// depends.
#ifndef ANALYSIS_DEMAND_H
#define ANALYSIS_DEMAND_H

#include "analysis/dataflow.h"

// How many positions of a block's axis are inside its array: minimum(size, extent - index * size). A
// grid may take shorter steps than that size; see emit_limit.
typedef struct Limit {
    const Value *index; // of a grid
    int64_t size;
    const Size *extent;
} Limit;

// For each axis of a tile or ref, the limit past which no result depends on it; NULL: all of it counts.
typedef struct Demand {
    const Limit *axes[LIMIT_RANK];
} Demand;

typedef struct Demands {
    Map of_values; // value -> Demand
} Demands;

// Of a bufferized function.
Demands *demands_of(const Dataflow *dataflow);
// With no `demands`, everything is demanded.
Demand demand_of(const Demands *demands, const Value *value);
// The limit of an axis of a grid's block, if it may cross the array's end and its index is one of the grid's.
const Limit *limit_of_block(Arena *arena, const Value *block, int axis);
// The limit of a dot's depth past which both operands are a pad of zeros, or NULL.
const Limit *limit_of_depth(Arena *arena, const Op *dot);
bool limit_equal(const Limit *a, const Limit *b);
// Whether a block's position along an axis of its source may be partly outside.
bool block_may_cross(const Op *grid, int binding, int axis);

static inline bool block_may_cross_at_all(const Op *grid, int binding) {
    for (int axis = 0; axis < ir_grid_source(grid, binding)->type->rank; axis++)
        if (block_may_cross(grid, binding, axis))
            return true;
    return false;
}

#endif
