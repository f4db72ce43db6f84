// What TMA can copy, and how it lies in shared memory.
//
// TMA moves a box: a block of an array, whose part outside the array reads as zeros and is not written. In
// shared memory a tile is cut into panels, each with `span` bytes of every row, which follow one another. A
// panel's 16-byte pieces are swizzled, so that a column of them is in eight banks. wgmma reads that layout.
#ifndef TARGETS_CUDA_BOXES_H
#define TARGETS_CUDA_BOXES_H

#include "cuda/calls.h"
#include "ir/ir.h"

enum {
    SWIZZLED_ROWS = 8,       // after which a swizzle repeats
    PANELS_ALIGNMENT = 1024, // that many of the widest
};

typedef struct Panels {
    int span; // 32, 64 or 128; 0 if the tile cannot be laid out so
    int count;
    int64_t bytes_each, slot_bytes;
} Panels;

Panels panels_of(const Type *tile);

// A view as TMA copies it: `panels.count` times `parts` boxes of `shape`, which has the array's axes.
typedef struct Boxes {
    const Value *array;
    Values starts[TILE_CUDA_MAP_RANK]; // along each axis, the view begins at the sum of these
    int64_t shape[TILE_CUDA_MAP_RANK];
    Panels panels;
    int parts, parted_axis;
} Boxes;

// False if TMA cannot copy the view. With `in_halves`, there is an even number of boxes.
bool boxes_of(Arena *arena, const Value *view, bool in_halves, Boxes *boxes);
// Those that an op copies. False if it is not one of TMA's.
bool boxes_of_op(Arena *arena, const Op *op, Boxes *boxes);
// Whether only the edges of its array limit a view, and it reads as zeros past them.
bool overhangs_as_boxes_do(const Value *view);

#endif
