// Compiles sources that may hold anything, and holds each stage to its promise: the IR verifies after every
// pass and survives its text form, LLVM accepts the CPU's and the GPU's code, and the simulator accepts the
// TPU's.
#include "abi/header.h"
#include "front/front.h"
#include "fuzz.h"
#include "ir/text/parse.h"
#include "ir/text/print.h"
#include "ir/verify.h"
#include "targets/target.h"
#include "tilert.h"

#include <stdlib.h>

// A long unrolled loop takes the time of a thousand other inputs, and shows no more.
enum { MOST_OPS = 3000 };

typedef struct Trial {
    Language language;
    const uint8_t *data;
    size_t size;
    Arena arena;
    bool optimizes;
} Trial;

static void require(bool holds, Context *context, const char *promise) {
    if (holds)
        return;
    diag_flush(&context->diagnostics, stderr);
    fprintf(stderr, "broken promise: %s\n", promise);
    abort();
}

// Whether the source is still accepted. Its diagnostics are printed, to nowhere.
static bool goes_on(Context *context) {
    static FILE *sink;
    if (!sink)
        sink = fopen("/dev/null", "w");
    Diagnostics *diagnostics = &context->diagnostics;
    for (int i = 0; i < diagnostics->pending.count; i++)
        require(strcmp(diagnostics->pending.items[i]->code, "internal") != 0, context, "no internal error");
    diag_flush(diagnostics, sink);
    return diagnostics->error_count == 0;
}

static void count_op(Op *op, void *count) {
    (void)op;
    ++*(int *)count;
}

static bool is_small(const Module *module) {
    int count = 0;
    for (int i = 0; i < module->funcs.count; i++)
        ir_walk(module->funcs.items[i]->body, count_op, &count);
    return count <= MOST_OPS;
}

static Module *parse(Trial *trial) {
    Context *context = context_new(&trial->arena);
    context->diagnostics.json = trial->size % 2;
    const SourceFile *file = source_from_text(&trial->arena, "input", (const char *)trial->data, trial->size);
    Module *module = NULL;
    if (trial->language == LANGUAGE_TIR) {
        module = ir_parse(context, file);
    } else {
        FrontOptions options = {0};
        VEC_PUSH(&trial->arena, &options.import_folders, ".");
        const Syntax *syntax = front_parse(context, file, &options);
        if (syntax) {
            front_print_syntax(&(Text){.arena = &trial->arena}, syntax);
            module = front_compile(context, syntax, &options).module;
        }
    }
    require(module || context->diagnostics.error_count, context, "a refusal has its error");
    return goes_on(context) && is_small(module) ? module : NULL;
}

static void check_text_form(Trial *trial, const Module *module) {
    Text first = {.arena = &trial->arena}, second = {.arena = &trial->arena};
    ir_print(&first, module);
    Context *context = context_new(&trial->arena);
    Module *again = ir_parse(context, source_from_text(&trial->arena, "printed", first.data, first.length));
    require(again, context, "printed IR parses");
    ir_print(&second, again);
    require(strcmp(text_string(&first), text_string(&second)) == 0, context, "printed IR prints the same");
}

static bool run_passes(Module *module, PassList list, const BackendOptions *options) {
    for (PassList pass = list; *pass; pass++) {
        if ((*pass)->optimizes && !options->cpu.optimization)
            continue;
        (*pass)->run(module, &(PassOptions){.optimization = options->cpu.optimization, .backend = options});
        if (!goes_on(module->context))
            return false;
        require(ir_verify(module), module->context, (*pass)->name);
    }
    return true;
}

static Module *lower(Trial *trial, const Target *target, const BackendOptions *options) {
    Module *module = parse(trial);
    if (!module)
        return NULL;
    require(ir_verify(module), module->context, "the front end's IR verifies");
    // No target takes IR that is part of the way to a GPU.
    if (module->is_for_gpu) {
        check_text_form(trial, module);
        return NULL;
    }
    return run_passes(module, COMMON_PASSES, options) && run_passes(module, target->passes, options) ? module
                                                                                                     : NULL;
}

static void compile_for_tpu(Trial *trial) {
    BackendOptions options = {.cpu.optimization = trial->optimizes ? 2 : 0, .tpu.relax_layout = true};
    Module *module = lower(trial, &TARGET_TPU, &options);
    if (!module || !run_passes(module, TARGET_TPU.lowering, &options))
        return;
    check_text_form(trial, module);
    Text object = {.arena = &trial->arena};
    tpu_compile(module, &options.tpu, &object);
    if (goes_on(module->context))
        require(fuzz_object(object.data, object.length) != OUTCOME_REFUSED, module->context,
                tile_last_error());
}

// Machine code takes most of the time, so few inputs go that far.
static bool compile_for_cpu(Trial *trial) {
    BackendOptions options = {.cpu = {.optimization = trial->optimizes ? 2 : 0, .packed_calls = true}};
    Module *module = lower(trial, &TARGET_CPU, &options);
    if (!module)
        return false;
    Text out = {.arena = &trial->arena};
    if (header_check_symbols(module, cpu_abi(&options.cpu))) {
        header_print(&out, module, cpu_abi(&options.cpu));
        if (run_passes(module, TARGET_CPU.lowering, &options))
            TARGET_CPU.compile(module, &options, trial->size % 16 == 1 ? EMIT_OBJECT : EMIT_BITCODE, &out);
    }
    goes_on(module->context);
    return true;
}

static void compile_for_gpu(Trial *trial) {
    BackendOptions options = {.cpu = {.optimization = trial->optimizes ? 2 : 0, .packed_calls = true}};
    Module *module = lower(trial, &TARGET_CUDA, &options);
    if (!module || !run_passes(module, TARGET_CUDA.lowering, &options))
        return;
    check_text_form(trial, module);
    if (trial->size % 16 == 2)
        TARGET_CUDA.compile(module, &options, EMIT_PTX, &(Text){.arena = &trial->arena});
    goes_on(module->context);
}

void fuzz_source(Language language, const uint8_t *data, size_t size) {
    Trial trial = {language, data, size, .optimizes = size % 3 != 0};
    if (compile_for_cpu(&trial)) {
        compile_for_tpu(&trial);
        compile_for_gpu(&trial);
    }
    arena_free(&trial.arena);
}
