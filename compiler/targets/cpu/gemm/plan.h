// The plan of one `dot`, shared by its loop nest (dot.c), its micro-kernel (micro_tile.c), its packing
// (pack.c) and its panel cache (panel_cache.c).
//
// The result is computed in micro-tiles of a few rows by a few vectors, which stay in registers for the whole
// depth. A strip of the left operand stays in the L1 cache while it meets every panel of the right operand.
#ifndef TARGETS_CPU_GEMM_PLAN_H
#define TARGETS_CPU_GEMM_PLAN_H

#include "targets/cpu/loops/nest.h"

enum { MAX_STRIP_ROWS = 14, DEPTH_UNROLL = 4 };

// What adds products to an accumulator's lanes.
typedef enum Multiplier {
    MULTIPLIER_PLAIN, // a multiply and an add, in the result's type
    MULTIPLIER_PAIRS, // x86: two products of i16
    MULTIPLIER_BF16,  // two products of bf16, with subnormals flushed to zero
    MULTIPLIER_QUADS, // four products of bytes: VNNI's unsigned by signed, or AArch64's of one sign
} Multiplier;

typedef struct GemmPlan {
    Emitter *emitter;
    const Value *left, *right;
    int row_axis, column_axis; // of the result; they are the right's and the left's depth
    int64_t rows, columns, depth;
    LlvmValue row_bound, column_bound, depth_bound; // as in Extents

    Multiplier multiplier;
    Dtype result_type, left_type, right_type; // the last two as packed
    int group;                                // elements of depth in one lane's word
    int64_t words;                            // of depth
    bool biases_left; // its i8 become u8 by adding 128, which a row of the panel undoes

    int lanes;                // of a register
    int strip_rows, vectors;  // of a micro-tile
    int64_t tall_strips;      // those after them have one row fewer
    int64_t panel_bytes;      // `words` rows of `vectors` registers
    int64_t panels_at_a_time; // that fit in the L2 cache
    bool packs_left, packs_right, prefetches_panels;
} GemmPlan;

static inline int panel_width(const GemmPlan *gemm) {
    return gemm->vectors * gemm->lanes;
}

// plan.c
GemmPlan gemm_plan(Emitter *e, const Op *op, const Extents *extents);
// Whether each row of the left operand is a row of some memory; if so stores that. Where the rows are not
// evenly spaced in it, as in the window of a convolution, also stores the reshape that leads to them, and
// else NULL.
bool gemm_left_memory(const GemmPlan *gemm, Memory *memory, const Op **reshape);
// The words of depth that may add something.
LlvmValue gemm_word_count(const GemmPlan *gemm);
LlvmValue gemm_multiply_add(const GemmPlan *gemm, LlvmValue sum, LlvmValue left, LlvmValue right);

// pack.c. `at` has the batch's coordinates.
// Copies a strip of `count` rows from `first` to `buffer`, and returns its memory there.
Memory pack_strip(const GemmPlan *gemm, const Point *at, Coordinate first, int count, LlvmValue buffer);
int64_t pack_strip_bytes(const GemmPlan *gemm);
// Fills the panels of `count` columns from `first`.
void pack_panels(const GemmPlan *gemm, const Point *at, Coordinate first, int64_t count, LlvmValue panels);

// panel_cache.c
typedef struct Panels {
    LlvmValue buffer;
    LlvmValue is_stale; // they have to be packed; NULL if always
} Panels;

// A buffer for all of the right operand's panels, which may still hold them from an earlier step; or a
// buffer of NULL if that cannot happen.
Panels panels_find(const GemmPlan *gemm, const Point *at, int64_t bytes);

// Whether a grid's block is an operand of a product that will fetch it for itself, or may well have it
// packed.
bool gemm_fetches_block(const Emitter *e, const Value *block);

// A grid's parallel axes, slowest first, in the order that lets its largest product keep its panels longest.
void order_parallel_axes(const Emitter *e, const Op *grid, int order[LIMIT_RANK]);

#endif
