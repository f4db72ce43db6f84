// Hopper's version of a kernel. Its threads have two roles. One thread of the last warpgroup is the producer,
// which starts TMA's loads. The other warpgroups are the consumers, which run the rest of each step as all
// the threads of any other kernel do.
#ifndef TARGETS_CUDA_DEVICE_HOPPER_H
#define TARGETS_CUDA_DEVICE_HOPPER_H

#include "targets/cuda/device/nest.h"

// A place in a ring, as two i32 variables. The phase flips with each lap.
typedef struct RingCursor {
    LlvmValue slot, phase;
} RingCursor;

// Each slot has two mbarriers. One says that it is full, and the other that every consumer has freed it.
typedef struct Ring {
    const Value *panels;
    int slots;
    bool is_multicast;        // the consumers of the whole cluster free it
    int64_t offset, barriers; // in shared memory
    RingCursor filled, taken, freed;
} Ring;

typedef struct Hopper {
    const GpuSettings *settings;
    int registers; // that each thread starts with
    VEC(Ring) rings;
    LlvmValue warpgroup; // i32; ptxas knows that it is the same in a whole warp
    // If the kernel can fault: a word of shared memory that the consumers set when they do, and where the
    // producer then goes.
    LlvmValue has_faulted;
    LLVMBasicBlockRef producer_exit;
    bool takes_turns, has_turn;
} Hopper;

// roles.c
void hopper_emit_grid(Device *device, const Op *grid);
// One of IR_GPU_OPS that only Hopper has.
void hopper_emit_op(Device *device, const Op *op);
// Among the consumers.
void hopper_barrier(Device *device);
// What consumers do before they end ahead of time.
void hopper_stop(Device *device);
// Lets the other warpgroup begin its turn.
void hopper_pass_turn(Device *device);

static inline bool hopper_has_turn(const Device *device) {
    return device->hopper && device->hopper->has_turn;
}

// rings.c

// Gives all panels their place, and the rings their mbarriers. Thread 0 initialises those.
void rings_place(Device *device, const Op *grid);
// The slot that the producer may fill next, once it is free: its address, and the mbarrier that counts its
// bytes.
typedef struct RingSlot {
    LlvmValue address, barrier;
} RingSlot;
RingSlot ring_acquire(Device *device, const Value *panels);
// The producer waits for all of its loads.
void rings_drain(Device *device);
void ring_emit_take(Device *device, const Op *op);
void ring_emit_free(Device *device, const Op *op);

// tma.c
void tma_prefetch_maps(Device *device);
void tma_emit_load(Device *device, const Op *op);
void tma_emit_store(Device *device, const Op *op);
void tma_wait_for_stores(Device *device);

// wgmma.c

// Adds the whole product to the sums, or without `adds` sets them to it.
void wgmma_multiply(const ProductTile *tile, bool adds);
// Ends the group of an asynchronous product's instructions.
void wgmma_commit(Device *device);
void wgmma_emit_wait(Device *device, const Op *op);

#endif
