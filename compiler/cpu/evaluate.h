// Evaluates recipes at a point of a loop nest.
#ifndef CPU_EVALUATE_H
#define CPU_EVALUATE_H

#include "cpu/memory.h"

// What has been computed in one stretch of straight-line code, so that shared parts are computed once.
typedef struct Evaluation {
    Emitter *emitter;
    Lanes lanes;
    Map known;
    bool only_prefetches;
} Evaluation;

static inline Evaluation evaluation_of(Emitter *e, Lanes lanes) {
    return (Evaluation){.emitter = e, .lanes = lanes};
}

// A scalar if all lanes are the same. `value` may itself be a scalar that is already emitted.
Code evaluate_at(Evaluation *evaluation, const Value *value, const Point *point);
Code evaluate_vector(Evaluation *evaluation, const Value *value, const Point *point);
// The result of an op that is not heavy, from its operands.
Code evaluate_op(Evaluation *evaluation, const Op *op, const Point *point);
// Starts to fetch what a vector of `value` would read of the user's arrays.
void evaluate_prefetch(Emitter *e, Lanes lanes, const Value *value, const Point *point);
// Supplies a value at a point, such as a dot's accumulator.
void evaluate_assume(Evaluation *evaluation, const Value *value, const Point *point, Code code);
// The point of its first operand that a take, gather or scatter goes to from `point`.
Point evaluate_indexed(Evaluation *evaluation, const Op *op, const Point *point);
// The float product that `value` is, if an addition may fuse with it; else NULL.
const Op *fusable_product(const Emitter *e, const Value *value);

// How many lanes a loop over a recipe should take at a time: enough registers' worth to hide latency.
int lanes_of_recipe(const Emitter *e, const Recipe *recipe);

#endif
