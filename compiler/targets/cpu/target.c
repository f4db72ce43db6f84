// The cpu target, as the driver sees it.
#include "targets/target.h"
#include "support/clock.h"
#include "targets/cpu/passes.h"

static const Pass *const PASSES[] = {&PASS_DROP_TILINGS, NULL};
static const Pass *const LOWERING[] = {&PASS_WIDEN_BLOCKS,
                                       &PASS_KEEP_UNWRITTEN,
                                       &PASS_GUARD_STEPS,
                                       &PASS_SPLIT_ACCUMULATORS,
                                       &PASS_PACK_NIBBLES,
                                       &PASS_DENSIFY_VIEWS,
                                       &PASS_EXPAND_BITCASTS,
                                       &PASS_WIDEN_FACTORS,
                                       &PASS_EXPAND_OPS,
                                       &PASS_MERGE_UPDATES,
                                       &PASS_BUFFERIZE_CARRIES,
                                       &PASS_DROP_UNUSED,
                                       &PASS_INTERLEAVE_STORES,
                                       &PASS_FUSE_CONCATS,
                                       &PASS_FUSE_ROWS,
                                       &PASS_BUFFERIZE,
                                       &PASS_SINK_SCRATCH,
                                       &PASS_FUSE_STORES,
                                       NULL};

typedef struct CpuExecutable {
    Executable base;
    JitLibrary *library;
    PackedCall function;
} CpuExecutable;

static const char *check_options(Arena *arena, const BackendOptions *options) {
    return options->cpu.cpus || options->cpu.triple ? cpu_check_options(arena, &options->cpu) : NULL;
}

static bool compile(Module *module, const BackendOptions *options, Emit emit, Text *out) {
    return cpu_compile(module, &options->cpu, emit_format(emit), out);
}

static Executable *open_object(Context *context, const Text *object, const char *entry) {
    CpuExecutable *executable = ARENA_NEW(context->arena, CpuExecutable);
    executable->library = jit_load(context, object->data, object->length);
    executable->function = executable->library ? jit_lookup(executable->library, entry) : NULL;
    if (!executable->function) {
        jit_unload(executable->library);
        return NULL;
    }
    int threads = tile_num_threads();
    executable->base.where = arena_format(context->arena, "%d thread%s", threads, threads == 1 ? "" : "s");
    return &executable->base;
}

static void close_object(Executable *executable) {
    jit_unload(((CpuExecutable *)executable)->library);
}

static int call_entry(Executable *executable, const IoCall *call, TileWarn warn, void *user) {
    (void)warn, (void)user;
    return ((CpuExecutable *)executable)->function(call->arguments);
}

static int time_calls(Executable *executable, const IoCall *call, int64_t count, double *seconds) {
    int result = TILE_OK;
    double start = seconds_now();
    for (int64_t i = 0; result == TILE_OK && i < count; i++)
        result = call_entry(executable, call, NULL, NULL);
    *seconds = seconds_now() - start;
    return result;
}

const Target TARGET_CPU = {
    .name = "cpu",
    .check_options = check_options,
    .passes = PASSES,
    .lowering = LOWERING,
    .emits = {[EMIT_LLVM] = true,
              [EMIT_BITCODE] = true,
              [EMIT_ASSEMBLY] = true,
              [EMIT_OBJECT] = true,
              [EMIT_SHARED] = true,
              [EMIT_HEADER] = true},
    .object = EMIT_OBJECT,
    .compile = compile,
    .open = open_object,
    .close = close_object,
    .call = call_entry,
    .time = time_calls,
};
