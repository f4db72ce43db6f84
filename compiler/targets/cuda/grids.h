// Questions about a kernel's grid, once its steps are thread blocks.
#ifndef TARGETS_CUDA_GRIDS_H
#define TARGETS_CUDA_GRIDS_H

#include "analysis/dataflow.h"

// Whether an op is Hopper's version of a grid.
static inline bool is_hopper_grid(const Op *op) {
    return op->opcode == OP_GRID && op->as.grid->gpu.warpgroups;
}

// NULL if the function has none.
Op *hopper_grid_of(const Func *func);
// In order, at any depth. The list is the dataflow's own.
Ops ops_inside(const Dataflow *dataflow, const Op *op);
// Whether `op`, or an op inside it, has this opcode; and whether one can fault.
bool holds_op(const Op *op, Opcode opcode);
bool may_fault(const Op *op);

#endif
