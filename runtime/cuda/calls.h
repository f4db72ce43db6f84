// What the host code of the cuda target calls, and the memory that its kernels share with the runtime.
// Every argument and field is 64 bits wide, so the compiler needs no knowledge of C's layout rules.
#ifndef CUDA_CALLS_H
#define CUDA_CALLS_H

#include "cpu/calls.h"

// The text of a fault or a print. The format is that of tile_rt_fault or tile_rt_print, less %s, and with
// one more hole: %m takes three values, the number of another message and two for that one's holes.
typedef struct TileCudaMessage {
    int64_t status; // of a fault
    const char *format;
} TileCudaMessage;

typedef struct TileCudaImage {
    int64_t capability;   // the least that runs it: 80 for sm_80
    int64_t is_exact;     // sm_90a: no later device runs it
    int64_t shared_bytes; // the most that one of its kernels takes; a device with less cannot run it
    const char *ptx;
} TileCudaImage;

typedef struct TileCudaKernel {
    int64_t image;
    const char *name;
} TileCudaKernel;

typedef struct TileCudaConstant {
    const void *data;
    int64_t bytes;
} TileCudaConstant;

// All the device code of one object. `state` is the runtime's, and starts as NULL.
typedef struct TileCudaModule {
    void *state;
    int64_t image_count, kernel_count, message_count, constant_count;
    const TileCudaImage *images; // a device must run the first; it also gets any other that it can
    const TileCudaKernel *kernels;
    const TileCudaMessage *messages;
    const TileCudaConstant *constants;
} TileCudaModule;

// An entry point's work stands between these two, on one thread. The first finds the driver and the context,
// loads the module into it once, and refuses an array that has elements and is not device memory. The calls
// below are about the module and the stream that it was given. Leaving returns `status`, and is done only if
// entering succeeded.
int64_t tile_rt_cuda_enter(TileCudaModule *module, void *stream, const TileArray *arrays, int64_t count);
int64_t tile_rt_cuda_leave(int64_t status);

// The device's copy of a constant, which was made when the module was loaded.
void *tile_rt_cuda_constant(int64_t index);
// As tile_rt_acquire and tile_rt_release, for device memory, in the order of the stream.
void *tile_rt_cuda_acquire(int64_t bytes);
void tile_rt_cuda_release(void *memory);
// Waits for the stream and copies to the host. Returns a status: that of a kernel's fault, if there is one.
int64_t tile_rt_cuda_read(void *to, const void *from, int64_t bytes);

enum { TILE_CUDA_FAULT_VALUES = 1024, TILE_CUDA_LOG_BYTES = 32 << 20 };

// Zeroed device memory, one for each stream. A block that faults takes the lock and fills the rest if `token`
// is 0, or if it is its own and the step is earlier. Then it ends. tile_synchronize reads and clears it.
typedef struct TileCudaFault {
    int64_t lock, token, step, message;
    int64_t values[TILE_CUDA_FAULT_VALUES];
} TileCudaFault;

// A print appends its message's number, and for each %a hole an element type, a rank, the extents and the
// dense elements, padded to a multiple of 8 bytes. One that does not fit sets `is_full` instead.
typedef struct TileCudaLog {
    int64_t used, is_full;
    int64_t words[TILE_CUDA_LOG_BYTES / 8];
} TileCudaLog;

// A kernel's parameters are these six words, then the launch's `arguments`, each a .u64 of its own, and then
// its tensor maps. Block b has the b-th `workspace_bytes` of the workspace. Unless it is persistent, it runs
// the step that is number `first_step + b` in the kernel's order.
typedef struct TileCudaHeader {
    TileCudaFault *fault;
    int64_t token; // not 0; it tells the runtime the module, and is another for each TileCudaLaunch
    int64_t first_step;
    char *workspace; // aligned to 256 bytes
    TileCudaLog *log;
    int64_t first_token; // of this call. A kernel does nothing if an earlier one of its call has faulted.
} TileCudaHeader;

enum { TILE_CUDA_PARAMETER_BYTES = 4096 }; // that a kernel may have
enum { TILE_CUDA_MAP_RANK = 5, TILE_CUDA_MAP_BYTES = 128, TILE_CUDA_MAP_ALIGNMENT = 64 };

// An array as TMA copies it, a box at a time. The axis along which it is contiguous comes first.
typedef struct TileCudaMap {
    int64_t address, element_bytes, rank;
    struct {
        int64_t extent, stride_bytes, box;
    } axes[TILE_CUDA_MAP_RANK];
} TileCudaMap;

typedef struct TileCudaLaunch {
    int64_t kernel;
    int64_t steps; // may be 0. They are launched in batches if there are too many, or have a large workspace.
    int64_t threads, shared_bytes; // shared memory is all dynamic
    int64_t workspace_bytes;       // of each block; a multiple of 256
    // A mesh has this many zeroed bytes, a multiple of 256, ahead of its blocks' workspaces. Its steps all
    // run at once, in one cooperative launch.
    int64_t mesh_bytes;
    // If it prints, a kernel that is no mesh is launched a step at a time. The runtime waits for each launch,
    // prints and empties the log, and stops at a fault, which it returns.
    int64_t prints;
    int64_t
        resident; // if not 0, each multiprocessor gets this many persistent blocks, which share out the steps
    int64_t cluster; // how many blocks form one; it divides `steps`
    int64_t argument_count, map_count;
    int64_t arguments[]; // followed by the TileCudaMaps
} TileCudaLaunch;

// A persistent kernel is declined, and nothing is done, if this GPU cannot run it or TMA cannot address one
// of its arrays.
enum { TILE_CUDA_DECLINED = -1 };

// Returns a status, or TILE_CUDA_DECLINED.
int64_t tile_rt_cuda_launch(const TileCudaLaunch *launch);

// For whoever links generated code into a running process.
// clang-format off
#define TILE_RT_CUDA_CALLS(X) \
    X(tile_rt_cuda_enter) X(tile_rt_cuda_leave) X(tile_rt_cuda_constant) X(tile_rt_cuda_acquire) \
    X(tile_rt_cuda_release) X(tile_rt_cuda_read) X(tile_rt_cuda_launch)
// clang-format on

#endif
