// Launching the kernels of one call.
#ifndef CUDA_LAUNCH_H
#define CUDA_LAUNCH_H

#include "cuda/context.h"

// From tile_rt_cuda_enter to tile_rt_cuda_leave.
typedef struct CudaCall {
    CudaUse use;
    const CudaModule *module;
    void *stream;
    int is_capturing;
    TileCudaFault *record;
    int64_t first_token; // 0 until it has launched
} CudaCall;

// As tile_rt_cuda_launch.
int cuda_launch(CudaCall *call, const TileCudaLaunch *launch);
// Device memory, in the order of the stream. `*memory` is NULL if this fails.
int cuda_acquire(const CudaCall *call, void **memory, int64_t bytes);
// The error of a call that must wait, while its stream is being captured.
int cuda_refuse_capture(const char *reason);

#endif
