// The cuda target, as the driver sees it.
#include "targets/cuda/passes/gpu_passes.h"
#include "targets/cuda/run.h"

static const Pass *const PASSES[] = {&PASS_REFUSE_DEVICES, &PASS_DROP_TILINGS, NULL};

static const TunableOption TUNABLES[] = {{"--warps", offsetof(BackendOptions, cuda.warps), "2,4,8,16"},
                                         {"--stages", offsetof(BackendOptions, cuda.stages), "2,3,4,6"},
                                         {"--cluster", offsetof(BackendOptions, cuda.cluster), "1"},
                                         {0}};

// The host's code is the CPU's.
static const char *check_options(Arena *arena, const BackendOptions *options) {
    const char *problem = cuda_check_options(arena, &options->cuda);
    return problem ? problem : TARGET_CPU.check_options(arena, options);
}

static bool compile(Module *module, const BackendOptions *options, Emit emit, Text *out) {
    return cuda_compile(module, &options->cuda, &options->cpu, emit_format(emit), out);
}

const Target TARGET_CUDA = {
    .name = "cuda",
    .check_options = check_options,
    .passes = PASSES,
    .lowering = CUDA_LOWERING,
    .tunables = TUNABLES,
    .emits = {[EMIT_LLVM] = true,
              [EMIT_BITCODE] = true,
              [EMIT_ASSEMBLY] = true,
              [EMIT_PTX] = true,
              [EMIT_OBJECT] = true,
              [EMIT_SHARED] = true,
              [EMIT_HEADER] = true},
    .takes_stream = true,
    .object = EMIT_OBJECT,
    .compile = compile,
    .open = cuda_open,
    .close = cuda_close,
    .call = cuda_call,
    .time = cuda_time,
};
