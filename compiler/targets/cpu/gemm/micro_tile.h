// The micro-kernel of a product: one micro-tile of the result, held in registers for the whole depth.
#ifndef TARGETS_CPU_GEMM_MICRO_TILE_H
#define TARGETS_CPU_GEMM_MICRO_TILE_H

#include "targets/cpu/gemm/plan.h"

enum { MAX_VECTORS = 4 };

// Rows of the left operand's next strip, which a micro-tile fetches as it goes along its own.
typedef struct LaterRows {
    int count;
    LlvmValue first, pitch; // in bytes
    int word_bytes;
} LaterRows;

// Where one micro-tile is.
typedef struct MicroTile {
    const GemmPlan *gemm;
    const Store *store;
    const Value *dot;
    Point point; // of the result
    int rows, columns;
    LlvmValue left_rows[MAX_STRIP_ROWS]; // where each begins
    LlvmValue left_step;                 // from one word of depth to the next, in words
    LlvmValue panel;                     // NULL if the right operand is not packed
    LlvmValue totals;                    // of the depth blocks; NULL if the depth is not cut into any
    LaterRows later;
    LlvmValue sums[MAX_STRIP_ROWS][MAX_VECTORS];
} MicroTile;

// The memory that a product's micro-tiles need for their `totals`, or NULL.
LlvmValue micro_tile_allocate_totals(const GemmPlan *gemm);
// Where a vector of one of its rows is in the result.
Point micro_tile_point(const MicroTile *tile, int row, int vector);
// Multiplies, applies the epilogue, and stores.
void micro_tile_compute(MicroTile *tile);

#endif
