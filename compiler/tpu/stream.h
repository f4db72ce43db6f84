// How a grid's body gets at one binding, and the copies that move its blocks through a double buffer.
#ifndef TPU_STREAM_H
#define TPU_STREAM_H

#include "tpu/lower.h"

typedef enum Route {
    ROUTE_SCRATCH,
    ROUTE_DIRECT, // the body uses the source where it is
    ROUTE_SHARED, // the whole source moves to the body's space, once for all cores
    ROUTE_STAGED, // the same, for each core
    ROUTE_BLOCKS,
} Route;

// The registers of a grid's loop, which works out the next step before it runs the current one.
typedef struct Walk {
    int axis_count;
    Register current[LIMIT_RANK], next[LIMIT_RANK];
    Register has_current, has_next;
    Register regroups; // the next step is the first, or has other parallel indices
} Walk;

typedef struct Stream {
    const Op *grid;
    int index;
    const Binding *binding;
    Route route;
    Place home;   // the source
    Place source; // the same, or its copy in the body's space
    Place buffer; // of its blocks, or the scratch
    // With an index map:
    Register current[LIMIT_RANK], next[LIMIT_RANK];
    // With blocks:
    bool can_change;
    Place semaphores; // one for each slot's fetch, and one for writing back
    Register slot, next_slot;
    Register changes;       // the next step has another block
    Register due, incoming; // bytes being fetched for the current step, and for the next
    Register outgoing;      // and being written back
} Stream;

// Before the loop.
void stream_open(Lowering *lowering, Stream *stream);
// Runs the index map for the next step, and checks its block.
void stream_locate(Lowering *lowering, Stream *stream, const Walk *walk);
// Then starts to fetch an input's block, if it is another.
void stream_prefetch(Lowering *lowering, Stream *stream, const Walk *walk);
// Waits for the current block, and returns what the body sees.
Place stream_receive(Lowering *lowering, Stream *stream);
// After the body: writes an output's block back and makes ready the next, if it is another.
void stream_exchange(Lowering *lowering, Stream *stream, const Walk *walk);
// The next step becomes the current one.
void stream_advance(Lowering *lowering, Stream *stream);
void stream_close(Lowering *lowering, Stream *stream);

#endif
