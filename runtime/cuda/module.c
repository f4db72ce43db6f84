// Loads an object's device code into a context: the driver compiles the PTX that suits the device.
#include "core/error.h"
#include "cuda/context.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// A kernel must ask for more than this.
enum { DEFAULT_SHARED_BYTES = 48 << 10 };

typedef struct DeviceLimits {
    int capability, shared_bytes;
} DeviceLimits;

static int describe_device(int device, DeviceLimits *limits, int *multiprocessors) {
    int major = 0, minor = 0;
    int result = cuda.device_attribute(&major, CUDA_DEVICE_MAJOR, device);
    result = result ? result : cuda.device_attribute(&minor, CUDA_DEVICE_MINOR, device);
    result =
        result ? result : cuda.device_attribute(&limits->shared_bytes, CUDA_DEVICE_MOST_SHARED_BYTES, device);
    result = result ? result : cuda.device_attribute(multiprocessors, CUDA_DEVICE_MULTIPROCESSORS, device);
    limits->capability = 10 * major + minor;
    return cuda_check(result, "describe the device");
}

static bool has_instructions(DeviceLimits limits, const TileCudaImage *image) {
    return image->is_exact ? limits.capability == image->capability : limits.capability >= image->capability;
}

static int refuse_device(DeviceLimits limits, const TileCudaImage *image) {
    cuda_error(TILE_ERROR_DEVICE, "the object has no code for this GPU, which is an sm_%d",
               limits.capability);
    if (has_instructions(limits, image))
        tile_error_append("\nnote: a kernel takes %" PRId64 " bytes of shared memory, and it has %d",
                          image->shared_bytes, limits.shared_bytes);
    if (limits.capability < 80)
        tile_error_append("\nnote: tile kernels need an Ampere, sm_80, or later");
    else
        tile_error_append("\nhelp: add sm_%d to --gpu", limits.capability);
    return TILE_ERROR_DEVICE;
}

static int load_image(CudaModule *module, const TileCudaModule *source, int64_t index) {
    const TileCudaImage *image = &source->images[index];
    char log[1024] = "";
    int options[] = {CUDA_JIT_ERROR_LOG, CUDA_JIT_ERROR_LOG_BYTES};
    void *values[] = {log, (void *)sizeof log}; // NOLINT(performance-no-int-to-ptr)
    int status = cuda_check(cuda.module_load(&module->images[index], image->ptx, 2, options, values),
                            "load the kernels");
    if (status) {
        module->images[index] = NULL;
        tile_error_append("%s%s", *log ? "\nnote: " : "", log);
    }
    for (int64_t i = 0; !status && i < source->kernel_count; i++) {
        if (source->kernels[i].image != index)
            continue;
        int result =
            cuda.module_function(&module->functions[i], module->images[index], source->kernels[i].name);
        if (!result && image->shared_bytes > DEFAULT_SHARED_BYTES)
            result = cuda.function_set(module->functions[i], CUDA_FUNCTION_MOST_DYNAMIC_SHARED_BYTES,
                                       (int)image->shared_bytes);
        status = cuda_check(result, "load a kernel");
    }
    return status;
}

static int load_code(CudaModule *module, const TileCudaModule *source, int device) {
    DeviceLimits limits = {0};
    int status = describe_device(device, &limits, &module->multiprocessors);
    for (; !status && module->image_count < source->image_count; module->image_count++) {
        const TileCudaImage *image = &source->images[module->image_count];
        if (has_instructions(limits, image) && image->shared_bytes <= limits.shared_bytes)
            status = load_image(module, source, module->image_count);
        else if (image == source->images)
            status = refuse_device(limits, image);
    }
    return status;
}

static int load_constants(CudaModule *module, const TileCudaModule *source, void *stream) {
    for (int64_t i = 0; i < source->constant_count; i++) {
        const TileCudaConstant *constant = &source->constants[i];
        size_t bytes = (size_t)constant->bytes;
        int status =
            cuda_check_memory(cuda.allocate(&module->constants[i], bytes ? bytes : 1), constant->bytes);
        module->constant_count += !status;
        if (!status && bytes)
            status = cuda_check(cuda.upload_on(module->constants[i], constant->data, bytes, stream),
                                "copy a constant");
        if (status)
            return status;
    }
    return TILE_OK;
}

static bool copy_messages(CudaModule *module, const TileCudaModule *source) {
    for (int64_t i = 0; i < source->message_count; i++, module->message_count++) {
        module->messages[i] =
            (TileCudaMessage){source->messages[i].status, strdup(source->messages[i].format)};
        if (!module->messages[i].format)
            return false;
    }
    return true;
}

int cuda_module_load(const TileCudaModule *source, int device, void *stream, CudaModule **loaded) {
    CudaModule *module = *loaded = calloc(1, sizeof *module);
    if (module) {
        module->images = calloc((size_t)source->image_count, sizeof *module->images);
        module->functions = calloc((size_t)source->kernel_count + 1, sizeof *module->functions);
        module->constants = calloc((size_t)source->constant_count + 1, sizeof *module->constants);
        module->messages = calloc((size_t)source->message_count + 1, sizeof *module->messages);
    }
    if (!module || !module->images || !module->functions || !module->constants || !module->messages ||
        !copy_messages(module, source))
        return cuda_error(TILE_ERROR_MEMORY, "out of memory");
    int status = load_code(module, source, device);
    return status ? status : load_constants(module, source, stream);
}

void cuda_module_free(CudaModule *module, bool unloads) {
    if (!module)
        return;
    for (int64_t i = 0; unloads && i < module->constant_count; i++)
        cuda.release(module->constants[i]);
    for (int64_t i = 0; unloads && i < module->image_count; i++)
        if (module->images[i])
            cuda.module_unload(module->images[i]);
    for (int64_t i = 0; i < module->message_count; i++)
        free((char *)module->messages[i].format);
    free(module->messages);
    free(module->constants);
    free(module->functions);
    free(module->images);
    free(module);
}
