// Instruction selection: turns one entry point into code, with its callees inlined so that every buffer has
// one address.
#ifndef TPU_LOWER_H
#define TPU_LOWER_H

#include "tpu/emit.h"
#include "tpu/schedule.h"

typedef struct Lowering {
    Emitter *emitter;
    Map places;               // of values
    Map *schedules;           // of functions
    const Schedule *schedule; // of the one being lowered
    Map dims;                 // its dims' registers
    int grid_depth;
    bool in_mesh;
} Lowering;

typedef VEC(int) BufferList;

// ---- lower.c

const Place *lower_place(const Lowering *lowering, const Value *value);
Register lower_scalar(const Lowering *lowering, const Value *value);
void lower_define(Lowering *lowering, const Value *value, Place place);
Register lower_extent(Lowering *lowering, const Type *type, int axis);
Memory lower_memory(const Type *ref);
// A buffer with a ref's type, in `memory`. It is not yet allocated.
Place lower_buffer(Lowering *lowering, BufferKind kind, Memory memory, const char *name, const Type *type);
// Semaphores go first, so that a copy left in flight is reported as their leak.
void lower_free_all(Lowering *lowering, const BufferList *buffers);
// Moves what the region yields to `results`. Its arguments have been defined.
void lower_region(Lowering *lowering, const Region *region, const Place *results);
// `arguments` has a place for each operand but scratch.
void lower_inlined(Lowering *lowering, const Func *func, const Register *dims, const Place *arguments);

// ---- values.c

// The ops that make values, and loads and stores.
void lower_value_op(Lowering *lowering, const Op *op);
// A view of a ref, or a slice of a tile.
Place lower_subscripts(Lowering *lowering, const Op *op);

// ---- transfer.c

// Copies that start together and are waited for together.
typedef struct Transfer {
    Place semaphore;
    Register bytes;
    bool begun;
} Transfer;

// An array of `count` DMA semaphores of the compiler's own, allocated, and the first of them.
Place transfer_semaphores(Lowering *lowering, int count);
void transfer_wait(Lowering *lowering, const Place *semaphore, Register bytes);
void transfer_add(Lowering *lowering, Transfer *transfer, const Place *to, const Place *from);
void transfer_finish(Lowering *lowering, Transfer *transfer);
// The ops on semaphores, and copies.
void lower_sync_op(Lowering *lowering, const Op *op);

// ---- grid.c

void lower_grid(Lowering *lowering, const Op *op);

#endif
