// The CUDA back end: kernels to PTX, and the host code that launches them. Nothing else of this folder is for
// outside use.
#ifndef TARGETS_CUDA_CUDA_H
#define TARGETS_CUDA_CUDA_H

#include "passes/passes.h"
#include "targets/cpu/cpu.h"

typedef struct CudaOptions {
    const char *gpus; // names with commas between; NULL: the default
    bool allows_tf32; // --dot-precision=tf32
    // The compiler chooses those that are 0.
    int warps;   // of a thread block, less Hopper's producer
    int stages;  // of a product's pipeline
    int cluster; // the most thread blocks that share their loads
} CudaOptions;

extern const Pass *const CUDA_LOWERING[];

// NULL if the GPUs exist, else what is wrong with them.
const char *cuda_check_options(Arena *arena, const CudaOptions *options);

// Appends the code of a module that has been through CUDA_LOWERING. FORMAT_OBJECT is the host's, with the PTX
// inside it; the other formats are the device's, for all of the chosen GPUs. Returns false after reporting an
// error.
bool cuda_compile(Module *module, const CudaOptions *options, const CpuOptions *host, CodeFormat format,
                  Text *out);

#endif
