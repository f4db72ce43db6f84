// What the passes that keep parallel steps apart have in common, and what a target may choose in them.
#ifndef PASSES_STEPS_H
#define PASSES_STEPS_H

#include "ir/access.h"
#include "passes/passes.h"

// guard-steps. With `stamps_in_parallel` the test is quicker, but which of two steps it blames may vary.
void guard_steps(Module *module, bool stamps_in_parallel);
// split-accumulators. `most_chunks` bounds the steps that run at once along the axes that share.
void split_accumulators(Module *module, int most_chunks);

// The grids with a parallel axis, each before those inside it.
Ops steps_parallel_grids(Arena *arena, const Func *func);
// Makes the steps run in order along `axes`, and so along the axes after them.
void steps_serialize(Op *grid, unsigned axes);

#endif
