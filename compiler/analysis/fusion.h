// A tile is a fused expression until something needs it in memory: a tree of elementwise ops and
// rearrangements over loads, evaluated inside the loop nest of whatever uses it. These are questions about
// fused expressions.
#ifndef ANALYSIS_FUSION_H
#define ANALYSIS_FUSION_H

#include "ir/ir.h"

enum {
    FUSION_CHEAP = 2, // the cost up to which computing twice beats a store and a load
    // A sum is unrolled over this many rows of this length, so it knows the piece of a concat that it is in.
    FUSED_CONCAT_ROWS = 8,
    FUSED_CONCAT_LENGTH = 256,
    MOST_INTERLEAVED = 4, // columns that are interleaved in registers
};

// Whether an op's result needs a loop nest of its own: a reduction, scan, sort, dot, or concat that is not
// fused.
bool op_is_fusion_root(const Op *op);
// Whether an op is a sum of 32-bit integers that takes in their last axis.
bool op_sums_integer_rows(const Op *op);
// The largest power of two, up to FUSED_CONCAT_LENGTH, that divides the length of each piece.
int op_concat_grain(const Op *concat);
// Whether an op is the reshape in reshape(concat([a[..., None], b[..., None]], -1), [..., 2 * n]).
bool op_interleaves(const Op *op);
// Whether an op does its work where it stands, rather than as part of a later op's fused expression or
// address.
bool op_runs_in_place(const Op *op);
// What a reduction starts from.
Scalar reduction_identity(Elementwise combine, Dtype dtype);
// Whether an op is a broadcast, reshape, transpose or slice.
bool op_rearranges(const Op *op);
// About how many vector instructions an op takes for a vector of its result.
int op_cost(const Op *op);

// For each axis of the result of a broadcast, reshape, transpose, view or slice, the operand's axis that it
// runs along, or -1. A reshape's axis has one only if it is neither split nor merged.
void op_source_axes(const Op *op, int axes[LIMIT_RANK]);

// The operand's axis of which an axis of a view or slice is the beginning, or -1.
int view_leading_axis(const Op *op, int axis);

// For each axis of an op's result, the axis of an operand whose positions it follows one to one, or -1.
void op_followed_axes(const Op *op, int operand, int axes[LIMIT_RANK]);

// The last axis with more than one position, or else the last; -1 for a scalar.
int type_inner_axis(const Type *type);

// The axes along which a vector of an op's result reads memory contiguously, or not at all, given the same
// of each of its operands.
unsigned op_vector_axes(const Op *op, unsigned (*of_operand)(void *data, const Value *operand), void *data);

// The load that a tile is a fixed function of, through unary ops and rearrangements that drop nothing; or
// NULL.
const Op *underlying_load(const Value *tile);

typedef struct Fusion {
    Values loads;         // results of loads and gathers
    Value *dot;           // the one that it is the epilogue of, or NULL
    int cost;             // of one vector
    int widest;           // the most bytes that an element takes on its way
    bool has_masks;       // it has bools other than comparisons that go straight to a select
    bool has_maths;       // which takes many registers
    bool uses_positions;  // it has more than elementwise ops, loads and broadcast scalars
    bool has_gathers;     // or takes, but for those from a small table of bytes
    int concat_grain;     // the least op_concat_grain of its concats; 0 if it has none
    unsigned vector_axes; // as op_vector_axes
} Fusion;

Fusion fusion_of(Arena *arena, const Value *value);
// The best axis for the lanes of a vector of `value`.
int fusion_lane_axis(const Fusion *fusion, const Value *value);
bool fusion_reads(const Fusion *fusion, const Value *storage);

#endif
