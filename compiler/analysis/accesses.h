// The ops that touch a ref's memory, whether through the ref itself or through its views.
#ifndef ANALYSIS_ACCESSES_H
#define ANALYSIS_ACCESSES_H

#include "analysis/dataflow.h"

typedef struct RefAccess {
    Op *op;
    Value *ref;   // the operand: the ref or a view of it
    int operand;  // its number
    int position; // of the op
    bool writes;
} RefAccess;

typedef VEC(RefAccess) RefAccesses;

// A grid that binds the ref is either one access, or stands for the accesses to its block.
typedef enum Entering { ENTER_NO_GRID, ENTER_UNBLOCKED, ENTER_EVERY_GRID } Entering;

// In program order. With a `scope`, only those in that op's regions.
RefAccesses accesses_of(const Dataflow *dataflow, const Value *ref, const Op *scope, Entering entering);

// The body's ref, for an access that is a grid.
Value *access_block(const RefAccess *access);

// Whether `op` is in `region`, at any depth.
bool region_holds(const Region *region, const Op *op);

#endif
