// What the runtime keeps in each CUDA context: the modules that it has loaded there, and a record of faults
// for each stream. Unless a comment says otherwise, a function returns TILE_OK or an error with its text set.
#ifndef CUDA_CONTEXT_H
#define CUDA_CONTEXT_H

#include "cuda/calls.h"
#include "cuda/driver.h"

// A fault's token is its module's number, shifted, plus a count of launches.
enum { CUDA_TOKEN_SHIFT = 32 };

// One object's code and constants in one context. It refers to nothing in the object, which may be unloaded.
typedef struct CudaModule {
    struct CudaModule *next;
    uintptr_t number;
    int multiprocessors; // of its device
    int64_t image_count, constant_count, message_count;
    void **images, **functions; // NULL for those that the device cannot run
    void **constants;
    TileCudaMessage *messages;
} CudaModule;

typedef struct CudaContext CudaContext;

// A thread's use of a context, from cuda_begin to cuda_end.
typedef struct CudaUse {
    CudaContext *context;
    int device;
    bool is_pushed;
} CudaUse;

// Takes the thread's current context, or else makes device 0's primary one current. Ending is for a beginning
// that succeeded.
int cuda_begin(CudaUse *use);
void cuda_end(const CudaUse *use);

// Loads the module if this context does not have it yet.
int cuda_find_module(const CudaUse *use, TileCudaModule *source, const CudaModule **module);
// NULL if there is none of that number.
const CudaModule *cuda_module_numbered(const CudaUse *use, uintptr_t number);

// A graph may be launched on any stream, so all captured kernels share a record, which has this for its
// stream.
#define CUDA_ANY_GRAPH ((void *)&cuda)

// The stream's record, in device memory. If there is none yet, it is made or else `*fault` is NULL.
int cuda_find_record(const CudaUse *use, void *stream, bool makes, TileCudaFault **fault);
// NULL past the last.
TileCudaFault *cuda_record_at(const CudaUse *use, int index);

// ---- module.c. The context is current, and `stream` is the runtime's own.

// `*loaded` must be freed whether or not this succeeds.
int cuda_module_load(const TileCudaModule *source, int device, void *stream, CudaModule **loaded);
// Frees its memory on the host, and on the device too if `unloads`.
void cuda_module_free(CudaModule *module, bool unloads);

// ---- tensor_map.c

typedef struct CudaTensorMap {
    _Alignas(TILE_CUDA_MAP_ALIGNMENT) char bytes[TILE_CUDA_MAP_BYTES];
} CudaTensorMap;

// False, with no error, if TMA cannot address the array.
bool cuda_encode_map(const TileCudaMap *map, CudaTensorMap *encoded);

// ---- messages.c. Each waits for the stream.

int cuda_download(void *to, const void *from, size_t bytes, void *stream);
// Returns the fault that a record holds, if there is one, and clears it.
int cuda_take_fault(const CudaUse *use, TileCudaFault *record, void *stream);
// Prints what a log holds, and empties it.
int cuda_print_log(const CudaModule *module, TileCudaLog *log, void *stream);

#endif
