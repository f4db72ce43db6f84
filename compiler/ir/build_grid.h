// Makes grids: their axes, bindings and index maps.
#ifndef IR_BUILD_GRID_H
#define IR_BUILD_GRID_H

#include "ir/build.h"

// A grid with no axes or bindings yet. Add all of the axes first.
Op *ir_build_grid(Builder *builder);
Value *ir_add_grid_axis(Arena *arena, Op *grid, Value *size, const char *name, bool is_parallel);
// Gives `binding` an empty index map that takes the grid's indices. The caller lists it in the grid's
// regions.
Builder ir_add_index_map(Arena *arena, Op *grid, Binding *binding);
// The same, but the map is complete, and gives the whole of a source of this rank at every step.
void ir_add_whole_index_map(Arena *arena, Op *grid, Binding *binding, int rank);
// Adds a binding that has an index map. Returns the body's ref.
Value *ir_bind_blocks(Arena *arena, Op *grid, Value *source, Binding binding);

#endif
