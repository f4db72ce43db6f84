// Kernels that run on several devices, and the ops that reach another device or core.
//
// A kernel with @devices has a `for` around its grid for each axis of the mesh, and the grid's sources are
// each device's own views of the operands. To an analysis these are loops like any other. A back end runs all
// their passes at once.
#ifndef IR_DEVICES_H
#define IR_DEVICES_H

#include "ir/ir.h"

// Devices are numbered in row-major order.
typedef struct Devices {
    int rank; // 0 if there are no @devices
    int count;
    int sizes[LIMIT_RANK];
    const Op *loops[LIMIT_RANK];
} Devices;

// The operands of a copy_start to another device or core, after its source and destination.
enum { REMOTE_RECEIVED = 2, REMOTE_SENT, REMOTE_CORE, REMOTE_DEVICE, REMOTE_OPERANDS };
// Those that a signal may have after its count.
enum { SIGNAL_CORE = 2, SIGNAL_DEVICE };

static inline bool ir_is_device_loop(const Op *op) {
    return op && op->opcode == OP_FOR && op->as.is_device_axis;
}

static inline bool ir_is_remote_copy(const Op *op) {
    return op->opcode == OP_COPY_START && op->operands.count == REMOTE_OPERANDS;
}

static inline Value *ir_device_index(const Devices *mesh, int axis) {
    return mesh->loops[axis]->regions.items[0]->arguments.items[0];
}

// The mesh that `op` is in, or that it is a loop of.
Devices ir_devices_of(const Op *op);
// Whether a ref that is no view stays in one place, which another core can therefore find: an operand of
// `kernel`, a grid, that has no blocks, or scratch of a fixed size that is not a pipeline's operand.
bool ir_has_fixed_address(const Value *ref, const Op *kernel);
// Whether a copy from another device or core may write `ref`, which is no view. `scope` holds its uses.
bool ir_receives(const Region *scope, const Value *ref);

#endif
