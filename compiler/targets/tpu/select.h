// Instruction selection: turns one entry point into code, with its callees inlined so that every buffer has
// one address.
#ifndef TARGETS_TPU_SELECT_H
#define TARGETS_TPU_SELECT_H

#include "targets/tpu/builder.h"
#include "targets/tpu/in_place.h"

typedef struct Selector {
    TsoBuilder *builder;
    Map places;              // of values
    Map *plans;              // of functions
    const StoragePlan *plan; // of the one being lowered
    Map dims;                // its dims' registers
    int grid_depth;
    bool in_mesh;
} Selector;

typedef VEC(int) BufferList;

// ---- select.c

const TsoPlace *select_place(const Selector *selector, const Value *value);
Register select_scalar(const Selector *selector, const Value *value);
void select_define(Selector *selector, const Value *value, TsoPlace place);
Register select_extent(Selector *selector, const Type *type, int axis);
MemoryKind select_memory(const Type *ref);
// A buffer with a ref's type, in `memory`. It is not yet allocated.
TsoPlace select_buffer(Selector *selector, BufferKind kind, MemoryKind memory, const char *name,
                       const Type *type);
// Semaphores go first, so that a copy left in flight is reported as their leak.
void select_free_all(Selector *selector, const BufferList *buffers);
// Moves what the region yields to `results`. Its arguments have been defined.
void select_region(Selector *selector, const Region *region, const TsoPlace *results);
// `arguments` has a place for each operand but scratch.
void select_inlined(Selector *selector, const Func *func, const Register *dims, const TsoPlace *arguments);

// ---- values.c

// The ops that make values, and loads and stores.
void select_value_op(Selector *selector, const Op *op);
// A view of a ref, or a slice of a tile.
TsoPlace select_subscripts(Selector *selector, const Op *op);

// ---- transfer.c

// Copies that start together and are waited for together.
typedef struct Transfer {
    TsoPlace semaphore;
    Register bytes;
    bool begun;
} Transfer;

// An array of `count` DMA semaphores of the compiler's own, allocated, and the first of them.
TsoPlace transfer_semaphores(Selector *selector, int count);
void transfer_wait(Selector *selector, const TsoPlace *semaphore, Register bytes);
void transfer_add(Selector *selector, Transfer *transfer, const TsoPlace *to, const TsoPlace *from);
void transfer_finish(Selector *selector, Transfer *transfer);
// The ops on semaphores, and copies.
void select_sync_op(Selector *selector, const Op *op);

// ---- grid.c

void select_grid(Selector *selector, const Op *op);

// ---- devices.c

void select_device_loop(Selector *selector, const Op *loop);

#endif
