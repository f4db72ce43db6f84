// The words of the run-time faults that are part of an op's meaning, so that both targets say the same.
#ifndef IR_FAULT_H
#define IR_FAULT_H

#include "ir/ir.h"

// A block lies wholly outside its source. Holes: the index along `axis`, the source's extent.
Message fault_block_outside(Arena *arena, const Op *grid, int binding, int axis);
// An add, sub or mul that must not overflow did. Holes: its operands.
Message fault_overflow(Arena *arena, const Op *op);
// The run-time extent `axis` of an operand or scratch is negative or too large. Hole: its value.
Message fault_bad_extent(Arena *arena, const Value *ref, int axis);
// A pass that replaces the indices i and j by others names one of those "i.j.step", and computes the old
// ones, under their names, as each of the grid's regions begins. Faults then speak of i and j, and of no
// index with this in its name.
enum { FAULT_INDEX_SEPARATOR = '.' };
// "i = {}, j = {}" for the grids around `region`, outermost first; adds their indices to `indices`.
// From inside an index map these are the map's own arguments. "" outside any grid with axes.
const char *fault_grid_step(Arena *arena, const Region *region, Values *indices);
// "x = {}, y = {}" for the device that `region` is on, likewise. "" outside any @devices.
const char *fault_device(Arena *arena, const Region *region, Values *indices);

// A wait on one core that nothing can satisfy. The holes: what the semaphore holds, and what is needed.
Message fault_endless_wait(Arena *arena, const Value *semaphore);
// The hole: what it holds at the end of its scope.
Message fault_semaphore_leak(Arena *arena, const Value *semaphore);

#endif
