// Evaluates fused expressions at a point of a loop nest.
#ifndef CODEGEN_EVALUATE_H
#define CODEGEN_EVALUATE_H

#include "codegen/memory.h"

// What has been computed in one stretch of straight-line code, so that shared parts are computed once.
typedef struct Evaluation {
    Emitter *emitter;
    Lanes lanes;
    Map known;
    enum { EVALUATE_VALUES, PREFETCH_LOADS, PREFETCH_GATHERS } mode;
} Evaluation;

static inline Evaluation evaluation_of(Emitter *e, Lanes lanes) {
    return (Evaluation){.emitter = e, .lanes = lanes};
}

// A scalar if all lanes are the same. `value` may itself be a scalar that is already emitted.
LlvmValue evaluate_at(Evaluation *evaluation, const Value *value, const Point *point);
LlvmValue evaluate_vector(Evaluation *evaluation, const Value *value, const Point *point);
// The result of an op that is not a fusion root, from its operands.
LlvmValue evaluate_op(Evaluation *evaluation, const Op *op, const Point *point);
// Starts to fetch what a vector of `value` would read of the user's arrays.
void evaluate_prefetch(Emitter *e, Lanes lanes, const Value *value, const Point *point);
// The same for the rows that it would gather. Their indices are loaded, so `point` must be inside the tile.
void evaluate_prefetch_gathers(Emitter *e, Lanes lanes, const Value *value, const Point *point);
// Supplies a value at a point, such as a dot's accumulator.
void evaluate_assume(Evaluation *evaluation, const Value *value, const Point *point, LlvmValue code);
// The point of its operand that a broadcast, reshape, transpose or slice goes to from `point`.
Point evaluate_source_point(Evaluation *evaluation, const Op *op, const Point *point);
// The operand of a concat that has every lane at `point`, which is moved into it; NULL if none is known to.
const Value *evaluate_concat_piece(const Evaluation *evaluation, const Op *op, Point *point);
// The point of its first operand that a take, gather or scatter goes to from `point`.
Point evaluate_indexed(Evaluation *evaluation, const Op *op, const Point *point);
// The float product that `value` is, if an addition may fuse with it; else NULL.
const Op *fusable_product(const Emitter *e, const Value *value);

// How many lanes a loop over a fused expression should take at a time: enough registers' worth to hide
// latency.
int lanes_of_fusion(const Emitter *e, const Fusion *fusion);

#endif
