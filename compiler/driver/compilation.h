// One source on its way through the front end, the passes and a back end. Each step prints its diagnostics.
#ifndef DRIVER_COMPILATION_H
#define DRIVER_COMPILATION_H

#include "driver/options.h"
#include "io/array.h"

typedef struct Compilation {
    const Options *options;
    Context *context;
    const Syntax *syntax; // NULL for textual IR
    Module *module;
    double clock; // when the last stage ended
} Compilation;

// Checks the target's options and parses the source. Textual IR gives the module at once.
Status compilation_parse(Compilation *compilation, Arena *arena, const Options *options);
// Makes the module.
Status compilation_lower(Compilation *compilation, const FrontOptions *front);
Status compilation_run_pass(Compilation *compilation, const Pass *pass);
// All that the optimisation level calls for.
Status compilation_run_passes(Compilation *compilation);

// Ends a stage: prints its diagnostics, and its time if asked.
Status compilation_finish(Compilation *compilation, const char *stage);
// The status for what the front end returned.
Status compilation_accept(Compilation *compilation, FrontResult result);

// Prints an error from runtime/io and returns STATUS_USAGE.
Status io_error(const Options *options, const IoError *error);
// From a monotonic clock.
double seconds_now(void);

#endif
