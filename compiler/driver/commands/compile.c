// tilec FILE: makes every output in memory, then writes all of them or none.
#include "abi/description.h"
#include "abi/header.h"
#include "driver/commands/commands.h"
#include "driver/emit.h"
#include "driver/pages/page.h"
#include "io/file.h"
#include "ir/text/print.h"

static const struct {
    const char *extension;
    bool is_text;
} KINDS[EMIT_COUNT] = {
    [EMIT_AST] = {".ast", true},    [EMIT_IR] = {".tir", true},   [EMIT_HTML] = {".html", false},
    [EMIT_ABI] = {".json", true},   [EMIT_LLVM] = {".ll", true},  [EMIT_BITCODE] = {".bc", false},
    [EMIT_ASSEMBLY] = {".s", true}, [EMIT_PTX] = {".ptx", true},  [EMIT_OBJECT] = {".o", false},
    [EMIT_SHARED] = {".so", false}, [EMIT_HEADER] = {".h", true}, [EMIT_TSO] = {".tso", false},
    [EMIT_PALLAS] = {".py", true},
};

typedef enum Artifact { ARTIFACT_MAIN, ARTIFACT_HEADER, ARTIFACT_DEPFILE, ARTIFACT_COUNT } Artifact;

typedef struct Artifacts {
    const char *paths[ARTIFACT_COUNT]; // NULL if not wanted
    Text texts[ARTIFACT_COUNT];
} Artifacts;

static const char *with_extension(Arena *arena, const char *path, const char *extension) {
    const char *dot = strrchr(basename(path), '.');
    return arena_format(arena, "%.*s%s", (int)(dot ? (size_t)(dot - path) : strlen(path)), path, extension);
}

static bool can_emit(const Target *target, Emit emit) {
    return emit <= EMIT_ABI || target->emits[emit];
}

// The output's extension may choose the kind, and the kind may choose the target.
static Status choose_kind(Options *options, const char *output) {
    for (Emit emit = EMIT_AST; output && !options->emit && emit < EMIT_COUNT; emit++)
        if (io_has_extension(output, KINDS[emit].extension))
            options->emit = emit;
    const Target *const *able = TARGETS;
    while (!can_emit(*able, options->emit))
        able++;
    options->target = options->target ? options->target : *able;
    options->emit = options->emit ? options->emit : options->target->object;
    if (!can_emit(options->target, options->emit))
        return usage_error(options, "%s output is for --target=%s; %s gives a %s",
                           KINDS[options->emit].extension, (*able)->name, options->target->name,
                           KINDS[options->target->object].extension);
    return STATUS_DONE;
}

static Status choose_paths(Options *options, Artifacts *artifacts) {
    const char *output = options->outputs.count ? options->outputs.items[options->outputs.count - 1] : NULL;
    Status status = choose_kind(options, output);
    const char *source = strcmp(options->path, "-") == 0 ? "a" : basename(options->path);
    if (!output)
        output = KINDS[options->emit].is_text
                     ? "-"
                     : with_extension(options->arena, source, KINDS[options->emit].extension);
    artifacts->paths[ARTIFACT_MAIN] = output;
    if (options->target->emits[EMIT_HEADER] && options->emit != EMIT_AST)
        artifacts->paths[ARTIFACT_HEADER] = options->header_path;
    if (options->write_depfile)
        artifacts->paths[ARTIFACT_DEPFILE] =
            options->depfile_path
                ? options->depfile_path
                : with_extension(options->arena, strcmp(output, "-") != 0 ? output : source, ".d");
    return status;
}

static Status generate_code(Compilation *compilation, Text *out) {
    const Options *options = compilation->options;
    bool links = options->emit == EMIT_SHARED;
    Text object = {.arena = out->arena};
    Status status = compilation_run_lowering(compilation);
    if (status || options->emit == EMIT_HTML)
        return status ? status : page_of_compilation(compilation, out);
    options->target->compile(compilation->module, &options->backend, links ? EMIT_OBJECT : options->emit,
                             links ? &object : out);
    status = compilation_finish(compilation, "emit");
    return status || !links ? status : emit_shared(out, compilation, &object);
}

static Status generate_export(Compilation *compilation, Text *out) {
    const Options *options = compilation->options;
    Status status = compilation_prepare_export(compilation);
    if (status)
        return status;
    options->target->exports_to->compile(compilation->module, &options->backend, options->emit, out);
    return compilation_finish(compilation, "emit");
}

// The last entry point is the one that is run, so one that --entry names is described last.
static void describe_entries(Text *out, Module *module, const char *chosen) {
    for (int i = 0; chosen && i + 1 < module->funcs.count; i++) {
        Func **funcs = &module->funcs.items[i], *func = funcs[0];
        if (func->is_entry && strcmp(func->name, chosen) == 0) {
            funcs[0] = funcs[1];
            funcs[1] = func;
        }
    }
    abi_describe(out, module);
}

static Status generate(Compilation *compilation, Text *out) {
    const Options *options = compilation->options;
    if (options->emit == EMIT_IR)
        ir_print(out, compilation->module);
    else if (options->emit == EMIT_ABI)
        describe_entries(out, compilation->module, options->front.entry);
    else if (options->emit == EMIT_HEADER)
        header_print(out, compilation->module, options_abi(options));
    else if (options->emit == EMIT_PALLAS)
        return generate_export(compilation, out);
    else
        return generate_code(compilation, out);
    return compilation_finish(compilation, "emit");
}

static Status make_artifacts(Compilation *compilation, Artifacts *artifacts) {
    const Options *options = compilation->options;
    if (options->emit == EMIT_AST && !compilation->syntax)
        return usage_error(options, "textual IR has no syntax tree; use --emit=ir");
    if (options->emit == EMIT_AST) {
        front_print_syntax(&artifacts->texts[ARTIFACT_MAIN], compilation->syntax);
        return STATUS_DONE;
    }
    Status status = compilation_lower(compilation, &options->front);
    if (!status)
        status = compilation_run_passes(compilation);
    if (status)
        return status;
    bool has_symbols = (options->emit > EMIT_ABI && options->target->emits[EMIT_HEADER]) ||
                       artifacts->paths[ARTIFACT_HEADER];
    if (has_symbols && !header_check_symbols(compilation->module, options_abi(options)))
        return compilation_finish(compilation, "symbols");
    if (artifacts->paths[ARTIFACT_HEADER])
        header_print(&artifacts->texts[ARTIFACT_HEADER], compilation->module, options_abi(options));
    return generate(compilation, &artifacts->texts[ARTIFACT_MAIN]);
}

static Status check_paths(const Compilation *compilation, const Artifacts *artifacts) {
    const Options *options = compilation->options;
    Strings sources = compilation_sources(compilation);
    IoError error;
    for (int i = 0; i < ARTIFACT_COUNT; i++) {
        const char *path = artifacts->paths[i];
        if (path && !io_spare_sources(path, sources.count, sources.items, &error))
            return io_error(options, &error);
        for (int j = 0; path && j < i; j++)
            if (artifacts->paths[j] && io_is_same_output(path, artifacts->paths[j]))
                return usage_error(options, "two outputs are both '%s'", path);
    }
    return STATUS_DONE;
}

static Status write_artifacts(const Options *options, const Artifacts *artifacts) {
    OutputFile files[ARTIFACT_COUNT];
    IoError error;
    int count = 0;
    for (int i = 0; i < ARTIFACT_COUNT; i++) {
        if (!artifacts->paths[i])
            continue;
        if (!output_open(&files[count], artifacts->paths[i], &error)) {
            output_discard(files, count);
            return io_error(options, &error);
        }
        fwrite(text_string(&artifacts->texts[i]), 1, artifacts->texts[i].length, files[count++].stream);
    }
    return output_commit(files, count, &error) ? STATUS_DONE : io_error(options, &error);
}

Status command_compile(Options *options) {
    Arena *arena = options->arena;
    Artifacts artifacts = {.texts = {{.arena = arena}, {.arena = arena}, {.arena = arena}}};
    Compilation compilation;
    Status status = choose_paths(options, &artifacts);
    if (!status)
        status = compilation_parse(&compilation, arena, options);
    if (!status)
        status = make_artifacts(&compilation, &artifacts);
    if (!status)
        status = check_paths(&compilation, &artifacts);
    if (status)
        return status;
    Strings targets = {0};
    for (int i = 0; i < ARTIFACT_DEPFILE; i++)
        if (artifacts.paths[i])
            VEC_PUSH(arena, &targets, artifacts.paths[i]);
    if (options->write_depfile)
        emit_depfile(&artifacts.texts[ARTIFACT_DEPFILE], &compilation, &targets);
    return write_artifacts(options, &artifacts);
}
