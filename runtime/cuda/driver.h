// NVIDIA's driver, found with dlopen, so that neither building nor linking needs the toolkit.
#ifndef CUDA_DRIVER_H
#define CUDA_DRIVER_H

#include <stddef.h>
#include <stdint.h>

// CUlaunchAttribute and CUlaunchConfig.
typedef struct CudaLaunchAttribute {
    int id;
    _Alignas(8) unsigned words[16];
} CudaLaunchAttribute;

typedef struct CudaLaunchSettings {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    CudaLaunchAttribute *attributes;
    unsigned attribute_count;
} CudaLaunchSettings;

// X(field, symbol, parameters). Each returns the driver's result, 0 for success. Its handles are pointers,
// and so are device addresses here. All are in CUDA 12.0.
// clang-format off
#define CUDA_DRIVER_CALLS(X) \
    X(init, cuInit, unsigned) \
    X(error_text, cuGetErrorString, int, const char **) \
    X(device_get, cuDeviceGet, int *, int) \
    X(device_name, cuDeviceGetName, char *, int, int) \
    X(device_attribute, cuDeviceGetAttribute, int *, int, int) \
    X(primary_retain, cuDevicePrimaryCtxRetain, void **, int) \
    X(primary_release, cuDevicePrimaryCtxRelease_v2, int) \
    X(context_current, cuCtxGetCurrent, void **) \
    X(context_push, cuCtxPushCurrent_v2, void *) \
    X(context_pop, cuCtxPopCurrent_v2, void **) \
    X(context_device, cuCtxGetDevice, int *) \
    X(context_wait, cuCtxSynchronize, void) \
    X(context_id, cuCtxGetId, void *, unsigned long long *) \
    X(module_load, cuModuleLoadDataEx, void **, const void *, unsigned, int *, void **) \
    X(module_unload, cuModuleUnload, void *) \
    X(module_function, cuModuleGetFunction, void **, void *, const char *) \
    X(function_set, cuFuncSetAttribute, void *, int, int) \
    X(launch, cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, \
      void **, void **) \
    X(launch_together, cuLaunchCooperativeKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, void *, void **) \
    X(launch_with, cuLaunchKernelEx, const CudaLaunchSettings *, void *, void **, void **) \
    X(encode_map, cuTensorMapEncodeTiled, void *, int, uint32_t, uint64_t, const uint64_t *, const uint64_t *, \
      const uint32_t *, const uint32_t *, int, int, int, int) \
    X(allocate, cuMemAlloc_v2, void **, size_t) \
    X(release, cuMemFree_v2, void *) \
    X(allocate_on, cuMemAllocAsync, void **, size_t, void *) \
    X(release_on, cuMemFreeAsync, void *, void *) \
    X(fill_on, cuMemsetD8Async, void *, unsigned char, size_t, void *) \
    X(upload_on, cuMemcpyHtoDAsync_v2, void *, const void *, size_t, void *) \
    X(download_on, cuMemcpyDtoHAsync_v2, void *, const void *, size_t, void *) \
    X(pointer_attributes, cuPointerGetAttributes, unsigned, int *, void **, uint64_t) \
    X(stream_create, cuStreamCreate, void **, unsigned) \
    X(stream_destroy, cuStreamDestroy_v2, void *) \
    X(stream_wait, cuStreamSynchronize, void *) \
    X(stream_is_capturing, cuStreamIsCapturing, void *, int *) \
    X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, int *) \
    X(event_create, cuEventCreate, void **, unsigned) \
    X(event_destroy, cuEventDestroy_v2, void *) \
    X(event_record, cuEventRecord, void *, void *) \
    X(event_milliseconds, cuEventElapsedTime, float *, void *, void *)
// clang-format on

typedef struct CudaDriver {
#define X(field, symbol, ...) int (*field)(__VA_ARGS__); // NOLINT(bugprone-macro-parentheses)
    CUDA_DRIVER_CALLS(X)
#undef X
} CudaDriver;

// Filled by the first cuda_start that succeeds.
extern CudaDriver cuda;

// The driver's own numbers.
enum {
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_NO_DEVICE = 100,
    CUDA_COOPERATIVE_LAUNCH_TOO_LARGE = 720,
    CUDA_DEVICE_MULTIPROCESSORS = 16,
    CUDA_DEVICE_MAJOR = 75,
    CUDA_DEVICE_MINOR = 76,
    CUDA_DEVICE_MOST_SHARED_BYTES = 97,
    CUDA_FUNCTION_MOST_DYNAMIC_SHARED_BYTES = 8,
    CUDA_LAUNCH_CLUSTER_SHAPE = 4,
    CUDA_JIT_ERROR_LOG = 5,
    CUDA_JIT_ERROR_LOG_BYTES = 6,
    CUDA_POINTER_MEMORY_TYPE = 2,
    CUDA_POINTER_IS_MANAGED = 8,
    CUDA_POINTER_DEVICE = 9,
    CUDA_POINTER_RANGE_START = 11,
    CUDA_POINTER_RANGE_SIZE = 12,
    CUDA_MEMORY_TYPE_DEVICE = 2,
    CUDA_STREAM_NON_BLOCKING = 1,
    CUDA_STREAM_LEGACY = 1, // another name for the null stream
    CUDA_CAPTURE_MODE_RELAXED = 2,
};

// These return TILE_OK, or an error with the thread's error text set.

// Finds the driver and initialises it, once.
int cuda_start(void);
// For the result of a driver call. `action` completes "the CUDA driver cannot ...".
int cuda_check(int result, const char *action);
// For the result of allocating.
int cuda_check_memory(int result, int64_t bytes);
// Sets the text to "error: ... [code]", and returns `status`.
int cuda_error(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
