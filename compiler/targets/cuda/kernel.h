// Where the host code meets the device code: a kernel, and what is passed to it.
#ifndef TARGETS_CUDA_KERNEL_H
#define TARGETS_CUDA_KERNEL_H

#include "codegen/backend.h"
#include "targets/cuda/boxes.h"
#include "targets/cuda/gpus.h"
#include "targets/cuda/grids.h"

// Of a copy or a fill that a program makes, which is spread over thread blocks.
enum { BULK_BLOCK_ELEMENTS = 8192 };
enum { WORKSPACE_ALIGNMENT = 256 };

extern const Backend DEVICE_BACKEND;

// One PTX text.
typedef struct DeviceImage {
    Emitter emitter;
    Gpu gpu;
    int64_t shared_bytes; // the most of any kernel
    Text ptx;
} DeviceImage;

typedef struct DeviceModule {
    const CudaOptions *options;
    // The first is for all of the chosen GPUs. Hopper's kernels go to the last.
    DeviceImage images[2];
    int image_count;
    VEC(TileCudaKernel) kernels;
    VEC(TileCudaMessage) messages;
    Map message_numbers; // interned format -> int64_t
} DeviceModule;

// What a kernel's wide accesses rely on, of one array.
typedef struct Alignment {
    int bytes;          // divides its address and strides; 0 if nothing relies on that
    bool of_row_length; // and the bytes of its last axis
} Alignment;

// A scalar or a ref that a kernel uses, and that the host computes. A scalar is one argument. A ref is its
// address, and then each stride that is not fixed.
typedef struct KernelInput {
    const Value *value;
    bool is_fixed[LIMIT_RANK];
    int64_t strides[LIMIT_RANK]; // in bytes, where they are fixed
    int alignment;               // as in Memory
    Alignment relied;            // set by the kernel's code generator
} KernelInput;

// A TMA op, which has a tensor map of its own.
typedef struct KernelMap {
    const Op *op;
    Boxes boxes;
} KernelMap;

// A kernel runs one op of a host function: its grid, or anything else that touches device memory. Its
// arguments are the function's dims; the inputs; the bytes of a block's workspace; the offset in that of each
// scratch of run-time size, and then of the rest; and the address for the op's result, if it has one. Its
// tensor maps follow them.
typedef struct Kernel {
    const Op *op;
    VEC(KernelInput) inputs;
    Values constants; // and sizes, which it computes for itself
    Values sized_scratch;
    VEC(KernelMap) maps;
    int argument_count;
    bool assumes_alignment; // of every array, to the widest vector

    // The answers.
    int number, threads;
    int64_t shared_bytes, workspace_bytes, mesh_bytes;
    bool prints;
} Kernel;

// Whether an op only moves or sets the elements of whole refs.
bool is_bulk_transfer(const Op *op);
// Defines the kernel in the device's module. `host` has the analyses of the op's function.
void kernel_define(DeviceModule *module, const Emitter *host, Kernel *kernel);

#endif
