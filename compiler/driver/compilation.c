// Runs the stages of a compilation.
#include "driver/compilation.h"

#include "analysis/remarks.h"
#include "io/file.h"
#include "ir/text/parse.h"
#include "ir/text/print.h"
#include "ir/verify.h"
#include "support/clock.h"

Status io_error(const Options *options, const IoError *error) {
    return usage_error(options, "%s [%s]", error->text, error->is_limit ? "limit" : "io");
}

// A page has the remarks even if they are not to be printed.
static void keep_for_page(Compilation *compilation) {
    Diagnostics *diagnostics = &compilation->context->diagnostics;
    int kept = 0;
    for (int i = 0; i < diagnostics->pending.count; i++) {
        Diagnostic *diagnostic = diagnostics->pending.items[i];
        VEC_PUSH(diagnostics->arena, &compilation->reported, diagnostic);
        if (diagnostic->severity != SEVERITY_REMARK || compilation->options->diagnostics.wants_remarks)
            diagnostics->pending.items[kept++] = diagnostic;
    }
    diagnostics->pending.count = kept;
}

static void print_diagnostics(Compilation *compilation) {
    if (compilation->options->emit == EMIT_HTML)
        keep_for_page(compilation);
    if (!compilation->options->keeps_diagnostics)
        diag_flush(&compilation->context->diagnostics, compilation->options->messages);
}

Status compilation_finish(Compilation *compilation, const char *stage) {
    const Options *options = compilation->options;
    print_diagnostics(compilation);
    double now = seconds_now();
    if (options->time_passes)
        fprintf(options->messages, "%9.3f ms  %s\n", (now - compilation->clock) * 1e3, stage);
    compilation->clock = now;
    return compilation->context->diagnostics.error_count ? STATUS_REFUSED : STATUS_DONE;
}

Status compilation_accept(Compilation *compilation, FrontResult result) {
    if (result.module)
        return STATUS_DONE;
    print_diagnostics(compilation);
    return result.usage ? usage_error(compilation->options, "%s", result.usage) : STATUS_REFUSED;
}

Status compilation_parse(Compilation *compilation, Arena *arena, const Options *options) {
    Context *context = context_new(arena);
    *compilation = (Compilation){.options = options, .context = context, .clock = seconds_now()};
    context->is_debugged = options->backend.cpu.debug;
    context->diagnostics = options->diagnostics;
    context->diagnostics.arena = arena;
    context->diagnostics.wants_remarks |= options->emit == EMIT_HTML;
    const char *problem = options->target->check_options(arena, &options->backend);
    if (problem)
        return usage_error(options, "%s", problem);
    if (io_has_extension(options->path, ".tir") ||
        (!io_has_extension(options->path, ".tile") && ir_is_text(options->source)))
        compilation->module = ir_parse(context, options->source);
    else
        compilation->syntax = front_parse(context, options->source, &options->front);
    return compilation_finish(compilation, "parse");
}

static bool is_dumped(const Options *options, const char *stage) {
    for (int i = 0; i < options->dumps.count; i++)
        if (strcmp(options->dumps.items[i], stage) == 0)
            return true;
    return false;
}

// A pass that is asked for by name is printed whole, even if it changed nothing.
static void dump(Compilation *compilation, Stage stage) {
    const Options *options = compilation->options;
    bool is_named = is_dumped(options, stage.name), is_printed = is_named || is_dumped(options, "all");
    if (!is_printed && options->emit != EMIT_HTML)
        return;
    Text text = {.arena = compilation->context->arena};
    ir_print_with_origins(&text, compilation->module, &stage.origins);
    if (!compilation->last_dump || strcmp(compilation->last_dump, text_string(&text)) != 0)
        stage.text = compilation->last_dump = text_string(&text);
    VEC_PUSH(text.arena, &compilation->stages, stage);
    if (is_named || (is_printed && stage.text))
        fprintf(options->messages, "// after %s\n%s\n", stage.name, text_string(&text));
    else if (is_printed)
        fprintf(options->messages, "// %s changed nothing\n", stage.name);
}

static Status finish_rewrite(Compilation *compilation, const char *stage, const char *summary) {
    const Options *options = compilation->options;
    Status status = compilation_finish(compilation, stage);
    if (status)
        return status;
    if (options->verify_each && !ir_verify(compilation->module))
        return compilation_finish(compilation, "verify");
    dump(compilation, (Stage){.name = stage, .summary = summary});
    compilation->clock = seconds_now();
    return STATUS_DONE;
}

// Leaves textual IR as the front end leaves a source: the one entry point is the last function.
static Status keep_one_entry(const Compilation *compilation, const char *name) {
    Module *module = compilation->module;
    int chosen = -1;
    for (int i = 0; i < module->funcs.count; i++)
        if (module->funcs.items[i]->is_entry && (!name || strcmp(module->funcs.items[i]->name, name) == 0))
            chosen = i;
    if (chosen < 0)
        return usage_error(compilation->options, "'%s' has no entry point%s%s", compilation->options->path,
                           name ? " named " : "", name ? name : "");
    module->funcs.count = chosen + 1;
    for (int i = 0; i < chosen; i++)
        module->funcs.items[i]->is_entry = false;
    return STATUS_DONE;
}

Status compilation_lower(Compilation *compilation, const FrontOptions *front) {
    Status status = STATUS_DONE;
    if (compilation->syntax) {
        FrontOptions for_target = *front;
        for_target.fixes_extents = compilation->options->target->fixes_extents;
        FrontResult result = front_compile(compilation->context, compilation->syntax, &for_target);
        compilation->module = result.module;
        status = compilation_accept(compilation, result);
    } else if (front->one_entry) {
        status = keep_one_entry(compilation, front->entry);
    }
    return status ? status : finish_rewrite(compilation, "front", "check the source, and turn it into IR");
}

Status compilation_run_pass(Compilation *compilation, const Pass *pass) {
    const Options *options = compilation->options;
    pass->run(compilation->module, &(PassOptions){.optimization = options->backend.cpu.optimization,
                                                  .forbid_consts = options->forbid_consts,
                                                  .backend = &options->backend});
    return finish_rewrite(compilation, pass->name, pass->summary);
}

static Status run_list(Compilation *compilation, PassList list) {
    Status status = STATUS_DONE;
    for (PassList pass = list; !status && *pass; pass++)
        if (!(*pass)->optimizes || compilation->options->backend.cpu.optimization > 0)
            status = compilation_run_pass(compilation, *pass);
    return status;
}

Status compilation_run_passes(Compilation *compilation) {
    const Module *module = compilation->module;
    // The common passes know nothing of overhanging views and layouts, and the back end trusts them.
    if (module->is_for_gpu && module->funcs.count) {
        diag_help(diag_error(&compilation->context->diagnostics, module->funcs.items[0]->span, "ir",
                             "this IR is part of the way to a GPU, and only `tilec opt` takes it"),
                  "start from the source, or from what --emit=ir gives");
        return compilation_finish(compilation, "parse");
    }
    Status status = run_list(compilation, COMMON_PASSES);
    return status ? status : run_list(compilation, compilation->options->target->passes);
}

Status compilation_run_lowering(Compilation *compilation) {
    Status status = run_list(compilation, compilation->options->target->lowering);
    if (!status && compilation->module->is_lowered && compilation->context->diagnostics.wants_remarks) {
        remark_on_fusion(compilation->module);
        print_diagnostics(compilation);
    }
    return status;
}

Strings compilation_sources(const Compilation *compilation) {
    const Context *context = compilation->context;
    Strings sources = {0};
    VEC_PUSH(context->arena, &sources, compilation->options->path);
    for (int i = 0; i < context->dependencies.count; i++)
        VEC_PUSH(context->arena, &sources, context->dependencies.items[i]);
    return sources;
}

Status compilation_run_export(Compilation *compilation) {
    return run_list(compilation, compilation->options->target->exports_to->lowering);
}

static Status run_check(Compilation *compilation, const Target *target) {
    if (!target->check)
        return STATUS_DONE;
    target->check(compilation->module, &compilation->options->backend);
    return compilation_finish(compilation, "check");
}

Status compilation_prepare_export(Compilation *compilation) {
    Status status = compilation_run_lowering(compilation);
    if (!status)
        status = run_check(compilation, compilation->options->target);
    return status ? status : compilation_run_export(compilation);
}

Status compilation_check(Compilation *compilation, Arena *arena, const Options *options) {
    const Target *target = options->target;
    Status status = compilation_parse(compilation, arena, options);
    if (!status)
        status = compilation_lower(compilation, &options->front);
    if (!status)
        status = compilation_run_passes(compilation);
    if (!status)
        status = target->exports_to ? compilation_prepare_export(compilation)
                                    : compilation_run_lowering(compilation);
    return status ? status : run_check(compilation, target->exports_to ? target->exports_to : target);
}
