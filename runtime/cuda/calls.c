// An entry point's work on a stream: its arguments, its scratch and its waits.
#include "core/error.h"
#include "cuda/launch.h"

static _Thread_local CudaCall call;

typedef struct Pointer {
    unsigned type, is_managed;
    int device;
    uint64_t start;
    size_t size;
} Pointer;

static int describe_pointer(uint64_t address, Pointer *pointer) {
    *pointer = (Pointer){0};
    int attributes[] = {CUDA_POINTER_MEMORY_TYPE, CUDA_POINTER_IS_MANAGED, CUDA_POINTER_DEVICE,
                        CUDA_POINTER_RANGE_START, CUDA_POINTER_RANGE_SIZE};
    void *values[] = {&pointer->type, &pointer->is_managed, &pointer->device, &pointer->start,
                      &pointer->size};
    return cuda_check(cuda.pointer_attributes(sizeof values / sizeof *values, attributes, values, address),
                      "describe a pointer");
}

static bool is_device_memory(const Pointer *pointer) {
    return pointer->type == CUDA_MEMORY_TYPE_DEVICE || pointer->is_managed;
}

static int refuse_array(const TileArray *array, const char *problem, const char *help) {
    tile_error_set(array->site->position);
    tile_error_append(": error: '%s' %s [argument]\n%shelp: %s", array->site->name, problem,
                      array->site->excerpt, help);
    return TILE_ERROR_ARGUMENT;
}

// A kernel that followed a bad pointer would leave the application's context unusable.
static int check_array(const TileArray *array) {
    Pointer first, last;
    int status = describe_pointer(array->address, &first);
    if (status)
        return status;
    if (!is_device_memory(&first))
        return refuse_array(array, "is not a device pointer",
                            "allocate it with cudaMalloc or cuMemAlloc, and copy the host's data there");
    if (first.device != call.use.device && !first.is_managed)
        return refuse_array(array, "is on another GPU than the current context's",
                            "make that device current, or copy the array");
    if (array->address + array->bytes - first.start <= first.size)
        return TILE_OK;
    // Ranges that are mapped side by side may be one array.
    status = describe_pointer(array->address + array->bytes - 1, &last);
    return status || is_device_memory(&last) ? status
                                             : refuse_array(array, "runs past the end of its allocation",
                                                            "check its sizes and its element type");
}

int64_t tile_rt_cuda_enter(TileCudaModule *module, void *stream, const TileArray *arrays, int64_t count) {
    call.first_token = 0;
    call.stream = stream;
    int status = cuda_begin(&call.use);
    if (status)
        return status;
    for (int64_t i = 0; !status && i < count; i++)
        status = arrays[i].bytes ? check_array(&arrays[i]) : TILE_OK;
    status =
        status ? status : cuda_check(cuda.stream_is_capturing(stream, &call.is_capturing), "use the stream");
    status = status ? status : cuda_find_module(&call.use, module, &call.module);
    status =
        status ? status
               : cuda_find_record(&call.use, call.is_capturing ? CUDA_ANY_GRAPH : stream, true, &call.record);
    return status ? tile_rt_cuda_leave(status) : TILE_OK;
}

int64_t tile_rt_cuda_leave(int64_t status) {
    cuda_end(&call.use);
    return status;
}

void *tile_rt_cuda_constant(int64_t index) {
    return call.module->constants[index];
}

void *tile_rt_cuda_acquire(int64_t bytes) {
    void *memory = NULL;
    cuda_acquire(&call, &memory, bytes);
    return memory;
}

void tile_rt_cuda_release(void *memory) {
    if (memory)
        cuda.release_on(memory, call.stream);
}

int64_t tile_rt_cuda_read(void *to, const void *from, int64_t bytes) {
    if (call.is_capturing)
        return cuda_refuse_capture("read a value");
    int status = cuda_download(to, from, (size_t)bytes, call.stream);
    return status ? status : cuda_take_fault(&call.use, call.record, call.stream);
}

int64_t tile_rt_cuda_launch(const TileCudaLaunch *launch) {
    return cuda_launch(&call, launch);
}

int tile_synchronize(void *stream) {
    CudaUse use;
    int status = cuda_begin(&use), is_capturing = 0;
    if (status)
        return status;
    status = cuda_check(cuda.stream_is_capturing(stream, &is_capturing), "use the stream");
    status = status         ? status
             : is_capturing ? cuda_refuse_capture("finish")
                            : cuda_download(NULL, NULL, 0, stream);
    void *owners[] = {stream, CUDA_ANY_GRAPH};
    for (int i = 0; !status && i < 2; i++) {
        TileCudaFault *record = NULL;
        cuda_find_record(&use, owners[i], false, &record);
        status = record ? cuda_take_fault(&use, record, stream) : TILE_OK;
    }
    cuda_end(&use);
    return status;
}
