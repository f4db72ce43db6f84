// Facts about one function's IR: the order of its ops, who uses each value, and where memory is written.
// An edit makes them stale.
#ifndef ANALYSIS_DATAFLOW_H
#define ANALYSIS_DATAFLOW_H

#include "analysis/alias.h"
#include "ir/access.h"
#include "ir/devices.h"
#include "ir/ir.h"

typedef VEC(int) Positions;

typedef struct Dataflow {
    Arena *arena;
    Arena *tables; // for what follows, which is several times the size of the IR
    const Func *func;
    Ops ops; // in order, an op before those in its regions; an op's position is its index here
    Map extents, users;
    Map writes, staged_writes; // Positions, by storage_of and by staged_storage_of
    Positions core_syncs;      // where another core may have written any ref
    Positions syncs;           // the same, and where a copy in flight may have
    Map receivers;             // the refs, not views, that a copy from another core or device writes
    bool has_remote_copies;
} Dataflow;

Dataflow *dataflow_of(Arena *arena, const Func *func);
// Need not be called, but a long function would keep one set of tables for each pass.
void dataflow_free(const Dataflow *dataflow);
int dataflow_position(const Dataflow *dataflow, const Op *op);
// The position of the last op inside `op`, or its own.
int dataflow_end(const Dataflow *dataflow, const Op *op);
// In order, and once for each operand that it is.
Ops dataflow_users(const Dataflow *dataflow, const Value *value);
// Where `op` has last run for one definition of `value`: at the end of the outermost loop between the two.
int dataflow_reach(const Dataflow *dataflow, const Value *value, const Op *op);
// Whether a storage may change after position `from`, up to and including `to`, on a target whose copies end
// at once and whose blocks are their arrays' own memory.
bool dataflow_is_written(const Dataflow *dataflow, const Value *storage, int from, int to);
// The same of a staged_storage_of, on a target whose copies run in the background.
bool dataflow_is_staged_written(const Dataflow *dataflow, const Value *storage, int from, int to);
// Whether a storage keeps its contents for the whole of a call.
bool dataflow_is_constant(const Dataflow *dataflow, const Value *storage);
// Whether a storage is an array in memory that may well be too large to be in the L2 cache.
bool dataflow_is_large_array(const Dataflow *dataflow, const Value *storage);
void dataflow_replace(const Dataflow *dataflow, const Value *old, Value *new_value);

// The outermost loop or grid that holds `op` but not the definition of `value`, or NULL.
Op *loop_between(const Value *value, const Op *op);

#endif
