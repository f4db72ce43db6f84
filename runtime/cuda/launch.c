// Launches a kernel: chooses how many thread blocks run at a time, and gives them their memory.
#include "cuda/launch.h"

#include <inttypes.h>
#include <stdatomic.h>

// Steps run in batches whose workspaces take no more than this, unless one alone does.
enum { MOST_WORKSPACE_BYTES = 256 << 20 };

typedef struct Parameters {
    TileCudaHeader header;
    void *addresses[TILE_CUDA_PARAMETER_BYTES / sizeof(int64_t)]; // of each, as the driver takes them
    CudaTensorMap maps[TILE_CUDA_PARAMETER_BYTES / TILE_CUDA_MAP_BYTES];
} Parameters;

int cuda_acquire(const CudaCall *call, void **memory, int64_t bytes) {
    int status = cuda_check_memory(cuda.allocate_on(memory, bytes ? (size_t)bytes : 1, call->stream), bytes);
    *memory = status ? NULL : *memory;
    return status;
}

int cuda_refuse_capture(const char *reason) {
    return cuda_error(TILE_ERROR_DEVICE,
                      "this call cannot be captured in a graph, since it waits for the GPU to %s", reason);
}

// False if a tensor map cannot be made.
static bool gather_parameters(const TileCudaLaunch *launch, Parameters *parameters) {
    void **next = parameters->addresses;
    for (size_t at = 0; at < sizeof parameters->header; at += sizeof(int64_t))
        *next++ = (char *)&parameters->header + at;
    for (int64_t i = 0; i < launch->argument_count; i++)
        *next++ = (void *)&launch->arguments[i];
    const TileCudaMap *maps = (const TileCudaMap *)&launch->arguments[launch->argument_count];
    for (int64_t i = 0; i < launch->map_count; i++) {
        *next++ = &parameters->maps[i];
        if (!cuda_encode_map(&maps[i], &parameters->maps[i]))
            return false;
    }
    return true;
}

static int launch_blocks(const CudaCall *call, const TileCudaLaunch *launch, void **parameters,
                         unsigned blocks) {
    void *function = call->module->functions[launch->kernel];
    unsigned threads = (unsigned)launch->threads, shared_bytes = (unsigned)launch->shared_bytes;
    int result = 0;
    if (launch->cluster > 1) {
        CudaLaunchAttribute shape = {CUDA_LAUNCH_CLUSTER_SHAPE, {(unsigned)launch->cluster, 1, 1}};
        CudaLaunchSettings settings = {{blocks, 1, 1}, {threads, 1, 1}, shared_bytes,
                                       call->stream,   &shape,          1};
        result = cuda.launch_with(&settings, function, parameters, NULL);
    } else if (launch->mesh_bytes) {
        result = cuda.launch_together(function, blocks, 1, 1, threads, 1, 1, shared_bytes, call->stream,
                                      parameters);
    } else {
        result =
            cuda.launch(function, blocks, 1, 1, threads, 1, 1, shared_bytes, call->stream, parameters, NULL);
    }
    if (result == CUDA_COOPERATIVE_LAUNCH_TOO_LARGE)
        return cuda_error(TILE_ERROR_DEVICE,
                          "the %u cores of a mesh must all run at once, and this GPU cannot hold so many",
                          blocks);
    return cuda_check(result, "launch a kernel");
}

static int64_t blocks_in_batch(const CudaCall *call, const TileCudaLaunch *launch) {
    if (launch->mesh_bytes)
        return launch->steps;
    int64_t most = launch->prints            ? 1
                   : launch->workspace_bytes ? MOST_WORKSPACE_BYTES / launch->workspace_bytes
                                             : INT32_MAX;
    int64_t resident = launch->resident * call->module->multiprocessors;
    most = resident && resident < most ? resident : most;
    most = most < launch->cluster ? launch->cluster : most - most % launch->cluster;
    return most < launch->steps ? most : launch->steps;
}

static int clear(const CudaCall *call, void *memory, size_t bytes) {
    return cuda_check(cuda.fill_on(memory, 0, bytes, call->stream), "clear memory");
}

static int prepare_memory(const CudaCall *call, const TileCudaLaunch *launch, int64_t batch,
                          TileCudaHeader *header) {
    int64_t bytes = 0;
    if (__builtin_mul_overflow(batch, launch->workspace_bytes, &bytes) ||
        __builtin_add_overflow(bytes, launch->mesh_bytes, &bytes))
        return cuda_check_memory(CUDA_OUT_OF_MEMORY, INT64_MAX);
    int status = bytes ? cuda_acquire(call, (void **)&header->workspace, bytes) : TILE_OK;
    if (!status && launch->mesh_bytes)
        status = clear(call, header->workspace, (size_t)launch->mesh_bytes);
    if (status || !launch->prints)
        return status;
    status = call->is_capturing ? cuda_refuse_capture("print")
                                : cuda_acquire(call, (void **)&header->log, sizeof *header->log);
    return status ? status : clear(call, header->log, offsetof(TileCudaLog, words));
}

int cuda_launch(CudaCall *call, const TileCudaLaunch *launch) {
    static _Atomic uint32_t launch_count;
    Parameters parameters;
    if (launch->steps == 0)
        return TILE_OK;
    if (!call->module->functions[launch->kernel] || (launch->resident && launch->steps > INT32_MAX) ||
        !gather_parameters(launch, &parameters))
        return TILE_CUDA_DECLINED;
    TileCudaHeader *header = &parameters.header;
    *header = (TileCudaHeader){.fault = call->record,
                               .token = (int64_t)(call->module->number << CUDA_TOKEN_SHIFT | launch_count++)};
    header->first_token = call->first_token = call->first_token ? call->first_token : header->token;
    int64_t batch = blocks_in_batch(call, launch);
    int status = prepare_memory(call, launch, batch, header);
    while (!status && header->first_step < launch->steps) {
        int64_t left = launch->steps - header->first_step, blocks = left < batch ? left : batch;
        status = launch_blocks(call, launch, parameters.addresses, (unsigned)blocks);
        if (!status && launch->prints)
            status = cuda_print_log(call->module, header->log, call->stream);
        if (!status && launch->prints)
            status = cuda_take_fault(&call->use, call->record, call->stream);
        header->first_step += launch->resident ? left : blocks;
    }
    tile_rt_cuda_release(header->log);
    tile_rt_cuda_release(header->workspace);
    return status;
}
