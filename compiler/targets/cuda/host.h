// The host's side of a module: what the CPU back end calls in place of touching the arrays itself.
#ifndef TARGETS_CUDA_HOST_H
#define TARGETS_CUDA_HOST_H

#include "targets/cpu/region.h"
#include "targets/cuda/kernel.h"

typedef struct Host {
    Offload offload; // first, so that its functions find the rest
    DeviceModule device;
    VEC(const Global *) constants;
    LlvmValue descriptor; // the TileCudaModule; NULL until it is needed
} Host;

static inline Host *host_of(const Emitter *e) {
    return (Host *)e->offload;
}

// launch.c. Defines the kernel for an op, and emits its launch. `result` is device memory for the op's
// result, or NULL.
void host_launch(Emitter *e, const Op *op, LlvmValue result);

// host.c
Offload host_offload(void);
// Fills in the TileCudaModule, once the device's code is known.
void host_describe_module(Emitter *e);

#endif
