// Makes the host's code and the device's at once: the CPU back end emits the host's, and each launch in that
// adds a kernel to one of the device's images. Their PTX then goes into the host's object as strings.
#include "codegen/module.h"
#include "targets/cuda/host.h"

// A thread's vectors are only a way of writing its registers down, so they are taken apart at once.
#define UNOPTIMIZED_PASSES "function(mem2reg,scalarizer,dce)"
#define OPTIMIZED_PASSES                                                                                     \
    "function(mem2reg,scalarizer,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,sroa,loop-mssa(licm)" \
    ",early-cse<memssa>,simplifycfg,adce)"

static const Processor GPU = {.name = "gpu",
                              .architecture = ARCHITECTURE_PTX,
                              .vector_bytes = 16,
                              .registers = 255,
                              .converts_halves = true,
                              .has_nan_extrema = true,
                              .lacks_libm = true};

// PTX 7.8 is the first to know every name up to sm_90, and 8.0 the first with sm_90a.
static bool open_image(DeviceModule *device, const Module *module, Gpu gpu, const CpuOptions *options) {
    Arena *arena = module->context->arena;
    DeviceImage *image = &device->images[device->image_count];
    *image = (DeviceImage){.gpu = gpu, .ptx.arena = arena};
    MachineChoice machine = {"nvptx64-nvidia-cuda",
                             arena_format(arena, "sm_%d%s", gpu.capability, gpu.is_hopper ? "a" : ""),
                             gpu.is_hopper ? "+ptx80" : "+ptx78", options->optimization, options->debug};
    if (!llvm_module_open(&image->emitter, module, machine))
        return false;
    image->emitter.processor = &GPU;
    image->emitter.backend = &DEVICE_BACKEND;
    device->image_count++;
    return true;
}

static bool open_images(DeviceModule *device, const Module *module, const CpuOptions *options) {
    Gpu common = gpu_of(module->context->arena, device->options);
    bool needs_second = false;
    for (int i = 0; i < module->funcs.count && !common.is_hopper; i++)
        needs_second |= hopper_grid_of(module->funcs.items[i]) != NULL;
    return open_image(device, module, common, options) &&
           (!needs_second || open_image(device, module, HOPPER, options));
}

static bool finish_image(DeviceImage *image, CodeFormat format, Text *out) {
    Emitter *e = &image->emitter;
    return !e->context->diagnostics.error_count &&
           llvm_module_optimize(e, e->optimization ? OPTIMIZED_PASSES : UNOPTIMIZED_PASSES) &&
           llvm_module_write(e, format, out);
}

static bool write_object(Emitter *e, DeviceModule *device, Text *out) {
    for (int i = 0; i < device->image_count; i++)
        if (!finish_image(&device->images[i], FORMAT_ASSEMBLY, &device->images[i].ptx))
            return false;
    host_describe_module(e);
    return cpu_write(e, FORMAT_OBJECT, out);
}

bool cuda_compile(Module *module, const CudaOptions *options, const CpuOptions *host_options,
                  CodeFormat format, Text *out) {
    Host host = {.offload = host_offload(), .device.options = options};
    Emitter emitter;
    bool is_open = open_images(&host.device, module, host_options) &&
                   cpu_emit(&emitter, module, host_options, &host.offload);
    bool done = is_open && (format == FORMAT_OBJECT ? write_object(&emitter, &host.device, out)
                                                    : finish_image(host.device.images, format, out));
    if (is_open)
        llvm_module_close(&emitter);
    for (int i = 0; i < host.device.image_count; i++)
        llvm_module_close(&host.device.images[i].emitter);
    return done;
}
