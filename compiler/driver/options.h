// The command line.
#ifndef DRIVER_OPTIONS_H
#define DRIVER_OPTIONS_H

#include "front/front.h"
#include "targets/target.h"

// The process's exit status.
typedef enum Status { STATUS_DONE, STATUS_REFUSED, STATUS_USAGE, STATUS_FAULT, STATUS_DIFFERENT } Status;

typedef VEC(const char *) Strings;

typedef struct Options {
    Arena *arena;
    Strings words; // what is not an option: the command, the file, and NAME=VALUE
    const char *path;
    const SourceFile *source; // NULL for a .tso
    FILE *messages;           // where diagnostics go

    const Target *target; // NULL until --target or the command chooses
    Emit emit;
    Strings outputs;
    const char *header_path, *trace_path;
    FrontOptions front;
    BackendOptions backend;
    Diagnostics diagnostics; // their settings
    bool keeps_diagnostics;  // they stay pending, for the caller
    bool only_checks;        // fmt --check
    bool forbid_consts, shared_runtime;
    int threads; // 0: the default

    bool write_depfile, phony_dependencies;
    const char *depfile_path;
    Strings depfile_targets;

    VEC(const Pass *) passes;
    Strings dumps;
    bool time_passes, verify_each, json;

    const char *explain;
    bool help, version, list_passes, cflags, libs;
} Options;

Status options_parse(Options *options, int count, char *const *arguments);
void options_print_help(FILE *stream);

// Prints why, if it cannot.
Status options_read_source(const Options *options, Arena *arena, const char *path, const SourceFile **file);

// Prints "tilec: error: ..." and returns STATUS_USAGE.
Status usage_error(const Options *options, const char *format, ...) DIAG_PRINTF(2);

// The items of a list with commas between; none for "".
Strings split_list(Arena *arena, const char *list, char separator);

// How the target's C functions are named and called.
static inline AbiOptions options_abi(const Options *options) {
    AbiOptions abi = cpu_abi(&options->backend.cpu);
    abi.takes_stream = options->target->takes_stream;
    return abi;
}

#endif
