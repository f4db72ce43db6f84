// The lowering passes that are only the CPU's.
#ifndef TARGETS_CPU_PASSES_H
#define TARGETS_CPU_PASSES_H

#include "passes/passes.h"

extern const Pass PASS_WIDEN_BLOCKS, PASS_INTERLEAVE_STORES, PASS_FUSE_CONCATS;

#endif
