// Software prefetch, the CPU's form of double buffering: while one grid step or one strip of rows computes,
// its costliest nest brings in the memory of the next, a few cache lines in each pass.
#ifndef TARGETS_CPU_LOOPS_PREFETCH_H
#define TARGETS_CPU_LOOPS_PREFETCH_H

#include "codegen/memory.h"

// Memory to bring in: rows of contiguous bytes.
typedef struct PrefetchStream {
    LlvmValue base, pitch;   // bytes from row to row
    int64_t rows, row_bytes; // in a sweep, one row of one element
    LlvmValue is_skipped;    // may be NULL
} PrefetchStream;

typedef struct Prefetch {
    const Op *nest;   // the op that does it; NULL if none can
    const Op *grid;   // in place of `nest`: all the products in this grid do it
    const Op *sequel; // in a sweep, the like nest of the next loop; may be NULL
    bool is_sweep;    // the nest is in a loop along a run-time extent, and `passes` counts elements
    int64_t elements; // that the nest goes through
    bool has_phases;  // there are other nests of about that size
    bool is_busy;     // it unpacks and sums narrow integers
    VEC(PrefetchStream) streams;
    LlvmValue passes; // a variable
} Prefetch;

// Chooses the nest among the ops of a loop's body. Call it at the top of that body.
Prefetch *prefetch_begin(Emitter *e, const Region *body);
// The same for a grid that has blocks of a run-time size, whose nests strip-mine has put into loops.
Prefetch *prefetch_begin_sweep(Emitter *e, const Region *body);
// The same for a grid whose time goes into products; NULL if it has none.
Prefetch *prefetch_begin_products(Emitter *e, const Op *grid);
// Adds what a ref will be next time, if that is worth fetching. `is_skipped` may be NULL.
void prefetch_add(Emitter *e, Prefetch *prefetch, const Value *ref, const Memory *next, LlvmValue is_skipped);
// Whether the current op is the nest that prefetches for a loop.
bool prefetch_is_planned(const Emitter *e);
// For a nest to call in its innermost loop, where it goes through `elements` more.
void prefetch_step(Emitter *e, int64_t elements);
// For a product to call at each micro-tile.
void prefetch_between_tiles(Emitter *e);
// A tile that is too large to fetch a step ahead is fetched a few rows ahead. For a nest to call at each
// vector, when it has `rows_at_once` rows in progress.
void prefetch_later_rows(Emitter *e, Lanes lanes, const Value *tile, const Point *point, int row_axis,
                         int rows_at_once);

#endif
