// Loop nests that put a tile in memory: plain stores here, and one file for each kind of fusion root.
#ifndef TARGETS_CPU_LOOPS_NEST_H
#define TARGETS_CPU_LOOPS_NEST_H

#include "codegen/evaluate.h"

// Stores a window of `value`, converted to the destination's type.
typedef struct Store {
    Memory to;
    const Value *value;
    const Value *mask; // may be NULL
    Point origin;      // of the window in `value`
    Extents extents;   // of the window
    int inner_axis;    // along which `to` is contiguous
    bool is_to_array;  // a large one, rather than the workspace
} Store;

// A store of all of `value` that is demanded of `ref`.
Store store_to_ref(Emitter *e, const Value *ref, const Value *value);
void emit_store_nest(Emitter *e, const Store *store);
// Whether the nest that stores a tile can write it past the caches, which takes long rows, one after another.
bool store_can_stream(const Emitter *e, const Value *value);
// emit_store_nest for any value of a `store` op, a fusion root or not.
void emit_store(Emitter *e, const Store *store);
void emit_scatter(Emitter *e, const Op *op);

// reduce.c: reduce, argmax and argmin.
void emit_reduction(Emitter *e, const Op *op, const Memory *to);

// integer_sum.c and short_rows.c: each returns false, and emits nothing, if it is not the way to go.
bool emit_integer_sum(Emitter *e, const Op *op, const Memory *to);
bool emit_short_rows(Emitter *e, const Store *store, const Fusion *fusion);
// Shuffles are made at compile time, so they need the distance from row to row then.
bool loads_have_constant_strides(const Emitter *e, const Fusion *fusion);

// scan.c
void emit_cumsum(Emitter *e, const Op *op, const Memory *to);

// sort.c: sort and argsort.
void emit_sort(Emitter *e, const Op *op, const Memory *to);

// dot.c: `store` has the dot's epilogue.
void emit_dot(Emitter *e, const Op *op, const Store *store);

#endif
