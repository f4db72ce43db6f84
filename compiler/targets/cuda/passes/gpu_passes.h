// The cuda target's own passes, and what they share. list.c has their order.
#ifndef TARGETS_CUDA_PASSES_GPU_PASSES_H
#define TARGETS_CUDA_PASSES_GPU_PASSES_H

#include "passes/lowering.h"
#include "support/integer.h"
#include "targets/cuda/grids.h"
#include "targets/cuda/products.h"

extern const Pass PASS_REFUSE_DEVICES, PASS_EXPAND_FOR_GPU, PASS_STEPS_TO_LOOPS, PASS_PEEL_LOOPS,
    PASS_ORDER_STEPS, PASS_CLONE_FOR_HOPPER, PASS_STAGE_OPERANDS, PASS_STAGE_PANELS, PASS_SPECIALIZE_WARPS,
    PASS_SPLIT_MASKS, PASS_ASSIGN_LAYOUTS, PASS_OVERLAP_PRODUCTS;

enum { RESERVED_SHARED_BYTES = 2 << 10 }; // for reductions

// Runs `rewrite` on each function, and marks the module as being for a GPU.
void lower_for_gpu(Module *module, const PassOptions *options,
                   void (*rewrite)(Arena *arena, Func *func, const CudaOptions *options));

// speculate.c: computing a scalar or a view ahead of its place, and of the checks that guard it.

// Whether `value` follows from what is outside `scope`, and from its indices, by arithmetic, views and scalar
// loads of memory that never changes. `scope` is a loop or a grid, whose inner loops' indices count as its
// own.
bool can_speculate(const Dataflow *dataflow, const Value *value, const Op *scope);
// Computes it again at `builder`, with `values` in place of the indices. Nothing faults: arithmetic wraps,
// and views overhang.
Value *speculate(Builder *builder, Value *value, const Op *scope, Map *values);
// Whether the computation of such a value uses `index`.
bool depends_on(const Value *value, const Value *index, const Op *scope);

#endif
