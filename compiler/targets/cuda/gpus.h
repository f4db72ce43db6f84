// The GPUs that code can be made for.
#ifndef TARGETS_CUDA_GPUS_H
#define TARGETS_CUDA_GPUS_H

#include "targets/cuda/cuda.h"

enum {
    WARP_BITS = 5,
    WARP_THREADS = 1 << WARP_BITS,
    WARPGROUP_BITS = 7,
    WARPGROUP_THREADS = 1 << WARPGROUP_BITS,
    BLOCK_REGISTERS = 64 << 10, // that all of a multiprocessor's threads have
    MOST_STAGES = 8,
    RING_BARRIER_BYTES = 2 * 8 * MOST_STAGES, // two mbarriers for each stage
};

// What one PTX text may rely on.
typedef struct Gpu {
    int capability;       // 80 for sm_80
    int64_t shared_bytes; // that one thread block may have
    bool is_hopper;       // sm_90a: it has TMA and wgmma, and no later GPU runs its code
} Gpu;

extern const Gpu HOPPER;

// Of each of `resident` thread blocks on one of Hopper's multiprocessors.
int64_t hopper_shared_bytes(int resident);

// What all of the GPUs that the options name have in common.
Gpu gpu_of(Arena *arena, const CudaOptions *options);
// Whether sm_90a is one of them.
bool gpus_have_hopper(Arena *arena, const CudaOptions *options);

#endif
