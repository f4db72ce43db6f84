// Buffer assignment: gives offsets in one memory to buffers, so that those whose live ranges do not overlap
// can share it. It is first fit: in the order in which they begin to live, each takes the lowest gap that
// holds it. Offsets are sums of sizes, so round every size up to the alignment that you need.
#ifndef ANALYSIS_BUFFERS_H
#define ANALYSIS_BUFFERS_H

#include "support/vec.h"

#include <stdint.h>

typedef struct LiveBuffer {
    int first, last; // its live range, with both ends, on any clock: op positions will do
    int64_t bytes;
    int64_t offset; // the answer
    int id;         // the caller's
} LiveBuffer;

// A zeroed one is empty.
typedef struct BufferPool {
    VEC(LiveBuffer) live; // by offset
    int64_t bytes;        // that the memory must have; INT64_MAX if that overflows
} BufferPool;

// Places one buffer as code is generated, and returns its offset. None that comes later may begin before it.
int64_t buffers_place(Arena *arena, BufferPool *pool, int64_t bytes, int first, int last);
// Places buffers that are all known, which it sorts by their beginnings and then by id.
BufferPool buffers_assign(Arena *arena, LiveBuffer *buffers, int count);

#endif
