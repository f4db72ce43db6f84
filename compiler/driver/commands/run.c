// tilec run, and tilec report, which estimates the same call.
#include "driver/commands/commands.h"
#include "driver/report.h"
#include "driver/runner.h"
#include "io/file.h"

static Status call_and_deliver(Runner *runner) {
    const Strings *outputs = &runner->options->outputs;
    IoError error;
    if (!io_check_outputs(runner->call.signature, outputs->count, outputs->items, runner->sources.count,
                          runner->sources.items, &error))
        return io_error(runner->options, &error);
    Status status = runner_call(runner);
    if (!status && !io_deliver(&runner->call, outputs->count, outputs->items, stdout, &error))
        return io_error(runner->options, &error);
    return status;
}

Status command_run(Options *options) {
    return runner_use(&(Runner){0}, options, IO_MISSING_FAILS, call_and_deliver);
}

static Status report(Runner *runner) {
    const Options *options = runner->options;
    const char *output = options->outputs.count ? options->outputs.items[options->outputs.count - 1] : "";
    ReportOptions wanted = {options->json, options->trace_path,
                            io_has_extension(output, ".html") ? output : NULL};
    const char *paths[] = {wanted.trace_path, wanted.page_path};
    IoError error;
    for (int i = 0; i < COUNT_OF(paths); i++)
        if (paths[i] && !io_spare_sources(paths[i], runner->sources.count, runner->sources.items, &error))
            return io_error(options, &error);
    if (paths[0] && paths[1] && io_is_same_output(paths[0], paths[1]))
        return usage_error(options, "two outputs are both '%s'", output);
    return (Status)report_entry(options->arena, runner->executable->entry, &runner->call, wanted);
}

Status command_report(Options *options) {
    options->target = &TARGET_TPU;
    return runner_use(&(Runner){0}, options, IO_MISSING_ABSENT, report);
}
