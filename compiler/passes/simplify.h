// The rewrites of single ops that the fold pass applies. Every one is exact.
#ifndef PASSES_SIMPLIFY_H
#define PASSES_SIMPLIFY_H

#include "ir/build.h"

// A simpler value equal to the op's result, made ahead of it if need be; else the result itself. The op has
// one result and no regions.
Value *simplify(Arena *arena, Op *op);
// The same for the result of an op that has just been built, which is removed if it is not needed.
Value *simplify_built(Arena *arena, Value *built);

#endif
