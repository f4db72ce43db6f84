// The driver's calls for loading PTX and launching its kernels.
#include "device.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_BLOCKS_OF_MULTIPROCESSOR = 16, MOST_BLOCKS = 1 << 22 };

typedef struct LoadedKernel {
    Kernel kernel;
    uint64_t context;
    int most_dynamic_bytes;
} LoadedKernel;

typedef struct LoadedModule {
    PtxModule ptx;
    Failure failure;
    VEC(LoadedKernel *) kernels;
    struct LoadedModule *next;
} LoadedModule;

// A real context frees its modules when it goes, so one that is never unloaded is no leak.
static LoadedModule *modules;

static bool load(LoadedModule *module, const char *text) {
    if (setjmp(module->failure.jump))
        return false;
    module_parse(&module->ptx, text, &module->failure);
    Arena *arena = &module->ptx.arena;
    for (int i = 0; i < module->ptx.functions.count; i++) {
        const Function *function = module->ptx.functions.items[i];
        if (!function->is_kernel || !function->is_defined)
            continue;
        LoadedKernel *loaded = ARENA_NEW(arena, LoadedKernel);
        kernel_link(arena, function, &loaded->kernel, &module->failure);
        const Instruction *first = loaded->kernel.code.items;
        if (loaded->kernel.static_shared_bytes > DEFAULT_SHARED_BYTES ||
            loaded->kernel.argument_bytes > MOST_ARGUMENT_BYTES)
            fail_at(&module->failure, first->line, first->text,
                    "%s has too much static shared memory, or too many arguments", function->name);
        loaded->context = context_current()->id;
        loaded->most_dynamic_bytes = DEFAULT_SHARED_BYTES - (int)loaded->kernel.static_shared_bytes;
        VEC_PUSH(arena, &module->kernels, loaded);
    }
    return true;
}

static void write_log(const char *text, unsigned count, const int *options, void **values) {
    enum { ERROR_LOG = 5, ERROR_LOG_BYTES = 6 };
    char *log = NULL;
    size_t size = 0;
    for (unsigned i = 0; i < count; i++) {
        log = options[i] == ERROR_LOG ? values[i] : log;
        size = options[i] == ERROR_LOG_BYTES ? (uintptr_t)values[i] : size;
    }
    if (log)
        snprintf(log, size, "%s", text);
    else
        refuse(RESULT_INVALID_PTX, "%s", text);
}

EXPORTED cuModuleLoadDataEx(LoadedModule **handle, const void *text, unsigned count, int *options,
                            void **values) {
    DRIVER_CALL;
    int result = capture_forbids(__func__);
    LoadedModule *module = result ? NULL : calloc(1, sizeof *module);
    if (!module)
        return result ? result : RESULT_OUT_OF_MEMORY;
    if (!load(module, text)) {
        write_log(module->failure.text, count, options, values);
        result = RESULT_INVALID_PTX;
    } else if (module->ptx.has_suffix ? module->ptx.sm != device.sm : module->ptx.sm > device.sm) {
        result = RESULT_NO_BINARY_FOR_GPU;
    }
    if (result) {
        module_free(&module->ptx);
        free(module);
        return result;
    }
    module->next = modules;
    *handle = modules = module;
    return RESULT_OK;
}

EXPORTED cuModuleLoadData(LoadedModule **handle, const void *text) {
    return cuModuleLoadDataEx(handle, text, 0, NULL, NULL);
}

EXPORTED cuModuleUnload(LoadedModule *module) {
    DRIVER_CALL;
    LoadedModule **link = &modules;
    while (*link && *link != module)
        link = &(*link)->next;
    if (!*link)
        return RESULT_INVALID_HANDLE;
    int result = streams_finish();
    *link = module->next;
    module_free(&module->ptx);
    free(module);
    return result;
}

EXPORTED cuModuleGetFunction(LoadedKernel **handle, const LoadedModule *module, const char *name) {
    DRIVER_CALL;
    for (int i = 0; i < module->kernels.count; i++)
        if (strcmp(module->kernels.items[i]->kernel.function->name, name) == 0) {
            *handle = module->kernels.items[i];
            return RESULT_OK;
        }
    return RESULT_NOT_FOUND;
}

EXPORTED cuModuleGetGlobal_v2(uint64_t *address, size_t *bytes, LoadedModule *module, const char *name) {
    DRIVER_CALL;
    const Variable *variable = module_find_global(&module->ptx, name);
    if (variable && address)
        *address = variable->address;
    if (variable && bytes)
        *bytes = variable->bytes;
    return variable ? RESULT_OK : RESULT_NOT_FOUND;
}

EXPORTED cuFuncSetAttribute(LoadedKernel *loaded, int attribute, int value) {
    enum { MOST_DYNAMIC_SHARED = 8 };
    DRIVER_CALL;
    if (attribute != MOST_DYNAMIC_SHARED)
        return refuse(RESULT_INVALID_VALUE, "the emulator does not know a function's attribute %d",
                      attribute);
    if (value < 0 || value > device.most_shared_bytes - (int)loaded->kernel.static_shared_bytes)
        return refuse(RESULT_INVALID_VALUE,
                      "%s asks for %d bytes of dynamic shared memory, and a block has %d in all",
                      loaded->kernel.function->name, value, device.most_shared_bytes);
    loaded->most_dynamic_bytes = value;
    return RESULT_OK;
}

// How many blocks a multiprocessor holds. Each has a kibibyte more of shared memory than it asks for.
static uint64_t occupancy(const Kernel *kernel, uint64_t threads, uint64_t dynamic_bytes) {
    uint64_t by_threads = (uint64_t)device.threads_of_multiprocessor / align_up(threads, LANES);
    uint64_t by_memory =
        (uint64_t)(device.most_shared_bytes + 1024) / (kernel->static_shared_bytes + dynamic_bytes + 1024);
    uint64_t blocks = by_threads < by_memory ? by_threads : by_memory;
    return blocks < MOST_BLOCKS_OF_MULTIPROCESSOR ? blocks : MOST_BLOCKS_OF_MULTIPROCESSOR;
}

static int check_launch(const LoadedKernel *loaded, const LaunchShape *shape) {
    const Function *function = loaded->kernel.function;
    const char *name = function->name;
    double threads = (double)shape->block[0] * shape->block[1] * shape->block[2];
    double blocks = (double)shape->grid[0] * shape->grid[1] * shape->grid[2];
    if (loaded->context != context_current()->id)
        return refuse(RESULT_INVALID_HANDLE, "%s was loaded into another context", name);
    if (threads < 1 || threads > (function->most_threads ? function->most_threads : MOST_THREADS) ||
        shape->block[2] > 64 ||
        (function->required_threads[0] &&
         memcmp(function->required_threads, shape->block, sizeof shape->block) != 0))
        return refuse(RESULT_INVALID_VALUE, "%s cannot have %.0f threads in a block", name, threads);
    if (blocks < 1 || shape->grid[1] > UINT16_MAX || shape->grid[2] > UINT16_MAX ||
        shape->cluster_blocks < 1 || shape->cluster_blocks > (device.sm < 90 ? 1 : MOST_CLUSTER_BLOCKS) ||
        shape->grid[0] % shape->cluster_blocks)
        return refuse(RESULT_INVALID_VALUE, "%s cannot have a grid of %u x %u x %u", name, shape->grid[0],
                      shape->grid[1], shape->grid[2]);
    if (blocks > MOST_BLOCKS)
        return refuse(RESULT_INVALID_VALUE, "%s has %.0f blocks, which is too many to emulate", name, blocks);
    if (shape->dynamic_shared_bytes > (uint32_t)loaded->most_dynamic_bytes)
        return refuse(RESULT_INVALID_VALUE, "%s has %u bytes of dynamic shared memory, and its limit is %d",
                      name, shape->dynamic_shared_bytes, loaded->most_dynamic_bytes);
    uint64_t resident =
        MULTIPROCESSORS * occupancy(&loaded->kernel, (uint64_t)threads, shape->dynamic_shared_bytes);
    return shape->is_cooperative && blocks > (double)resident ? RESULT_COOPERATIVE_LAUNCH_TOO_LARGE
                                                              : RESULT_OK;
}

static int launch(const LoadedKernel *loaded, LaunchShape shape, Stream *stream, void **arguments) {
    DRIVER_CALL;
    const Function *function = loaded->kernel.function;
    shape.cluster_blocks =
        function->cluster_blocks ? (uint32_t)function->cluster_blocks : shape.cluster_blocks;
    int result = check_launch(loaded, &shape);
    if (result || (function->parameters.count && !arguments))
        return result ? result : RESULT_INVALID_VALUE;
    if (getenv("TILE_EMULATOR_TRACE"))
        fprintf(stderr, "cuda-emulator: %s runs in %u blocks of %u threads, in clusters of %u\n",
                function->name, shape.grid[0], shape.block[0], shape.cluster_blocks);
    uint8_t bytes[MOST_ARGUMENT_BYTES] = {0};
    for (int i = 0; i < function->parameters.count; i++)
        memcpy(bytes + (function->parameters.items[i]->address - ARGUMENTS_START), arguments[i],
               function->parameters.items[i]->bytes);
    return stream_add(stream, (Work){.kind = WORK_LAUNCH, .kernel = &loaded->kernel, .shape = shape}, bytes,
                      loaded->kernel.argument_bytes);
}

EXPORTED cuLaunchKernel(const LoadedKernel *loaded, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        Stream *stream, void **arguments, void **extra) {
    LaunchShape shape = {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, 1, false};
    return extra ? RESULT_INVALID_VALUE : launch(loaded, shape, stream, arguments);
}

EXPORTED cuLaunchCooperativeKernel(const LoadedKernel *loaded, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                                   unsigned shared_bytes, Stream *stream, void **arguments) {
    LaunchShape shape = {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, 1, true};
    return launch(loaded, shape, stream, arguments);
}

typedef struct LaunchAttribute {
    int id;
    _Alignas(8) uint32_t words[16];
} LaunchAttribute;

typedef struct LaunchConfiguration {
    uint32_t grid[3], block[3], shared_bytes;
    Stream *stream;
    const LaunchAttribute *attributes;
    uint32_t attribute_count;
} LaunchConfiguration;

EXPORTED cuLaunchKernelEx(const LaunchConfiguration *given, const LoadedKernel *loaded, void **arguments,
                          void **extra) {
    enum { COOPERATIVE = 2, CLUSTER_DIMENSION = 4 };
    LaunchShape shape = {.dynamic_shared_bytes = given->shared_bytes, .cluster_blocks = 1};
    memcpy(shape.grid, given->grid, sizeof shape.grid);
    memcpy(shape.block, given->block, sizeof shape.block);
    for (uint32_t i = 0; i < given->attribute_count; i++) {
        const LaunchAttribute *attribute = &given->attributes[i];
        if (attribute->id == COOPERATIVE)
            shape.is_cooperative = attribute->words[0];
        else if (attribute->id == CLUSTER_DIMENSION && attribute->words[1] == 1 && attribute->words[2] == 1)
            shape.cluster_blocks = attribute->words[0];
        else
            return refuse(RESULT_INVALID_VALUE,
                          "the emulator does not know this use of a launch's attribute %d", attribute->id);
    }
    return extra ? RESULT_INVALID_VALUE : launch(loaded, shape, given->stream, arguments);
}
