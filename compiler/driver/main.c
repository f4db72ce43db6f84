// tilec: picks the command and its file.
#include "driver/commands/commands.h"
#include "driver/crash.h"
#include "driver/explain.h"
#include "driver/installation.h"
#include "io/file.h"
#include "tilert.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>

// Enough for the deepest nesting that the limits allow.
enum { STACK_BYTES = 96 << 20 };

typedef struct Command {
    const char *name, *usage, *summary;
    Status (*run)(Options *options);
    bool takes_values, takes_object;
} Command;

static const Command COMMANDS[] = {
    {"", "[options] FILE", "compile, as cc does; FILE is .tile, .tir or -", command_compile, false, false},
    {"check", "FILE", "diagnostics only", command_check, false, false},
    {"run", "FILE [NAME=VALUE ...]", "compile and run one entry point, or run a .tso", command_run, true,
     true},
    {"bench", "FILE [NAME=VALUE ...]", "time it: median, spread, GFLOP/s, GB/s", command_bench, true, true},
    {"tune", "FILE BM=64,128 ...", "try params and print the best -D flags", command_tune, true, false},
    {"compare", "FILE [NAME=VALUE ...]", "show where tpu-sim, or --target, differs from cpu", command_compare,
     true, false},
    {"report", "FILE [DIM=N ...]", "tpu-sim: memory, traffic and estimated time", command_report, true, true},
    {"opt", "FILE --passes=A,B", "run chosen passes and print the IR", command_opt, false, false},
    {"dis", "FILE.tso", "list a simulator object", command_dis, false, true},
    {"fmt", "FILE ...", "lay sources out in place; - for standard input", command_fmt, false, false},
    {"lsp", "", "serve an editor: diagnostics, types, definitions, completion", command_lsp, false, false},
};

static void print_help(void) {
    puts("tilec compiles tile kernels for CPUs, NVIDIA GPUs and a TPU simulator.\n\nUsage:");
    for (const Command *command = COMMANDS; command < COMMANDS + COUNT_OF(COMMANDS); command++) {
        int width = printf("  tilec %s%s%s", command->name, *command->name ? " " : "", command->usage);
        printf("%*s%s\n", 40 - width, "", command->summary);
    }
    puts(
        "\nA VALUE is an .npy or .npz file, a literal such as 4 or [2,0,1], or zeros, ones, iota or random.");
    options_print_help(stdout);
    puts("\nExit status: 0 done, 1 the source was refused, 2 bad usage or an unreadable file, 3 a run-time "
         "fault,\n4 compare found a difference.");
}

// A pass that only some targets run names them.
static void print_pass(const Pass *pass) {
    printf("%-18s ", pass->name);
    int count = 0;
    for (const Target *const *target = TARGETS; !pass_find(COMMON_PASSES, pass->name) && *target; target++)
        if (target_has_pass(*target, pass))
            printf("%s%s", count++ ? ", " : "on ", (*target)->name);
    printf("%s%s\n", count ? ": " : "", pass->summary);
}

// The passes that `only` runs, or if it is NULL each target's in turn, with none twice.
static void list_passes(const Target *only) {
    for (PassList pass = COMMON_PASSES; *pass; pass++)
        print_pass(*pass);
    for (const Target *const *target = TARGETS; *target; target++) {
        PassList lists[] = {(*target)->passes, (*target)->lowering,
                            (*target)->exports_to ? (*target)->exports_to->lowering : NULL};
        for (int i = 0; (!only || only == *target) && i < COUNT_OF(lists) && lists[i]; i++)
            for (PassList pass = lists[i]; *pass; pass++) {
                bool is_listed = !only && pass_find(COMMON_PASSES, (*pass)->name);
                for (const Target *const *earlier = TARGETS; !only && earlier < target; earlier++)
                    is_listed |= target_has_pass(*earlier, *pass);
                if (!is_listed)
                    print_pass(*pass);
            }
    }
}

// Returns whether the options asked about tilec itself.
static bool answer_questions(const Options *options) {
    if (options->help)
        print_help();
    if (options->version)
        puts("tilec " TILEC_VERSION);
    if (options->list_passes)
        list_passes(options->target);
    if (options->cflags || options->libs)
        puts(installation_flags(options->arena, options->cflags, options->libs));
    return options->help || options->version || options->list_passes || options->cflags || options->libs;
}

static const char *take_word(Options *options, int index) {
    const char *word = options->words.items[index];
    options->words.count--;
    memmove(options->words.items + index, options->words.items + index + 1,
            (size_t)(options->words.count - index) * sizeof word);
    return word;
}

static const Command *take_command(Options *options) {
    for (int i = 1; options->words.count && i < COUNT_OF(COMMANDS); i++)
        if (strcmp(options->words.items[0], COMMANDS[i].name) == 0) {
            take_word(options, 0);
            return &COMMANDS[i];
        }
    return &COMMANDS[0];
}

static bool is_file(const char *word) {
    return !strchr(word, '=') || io_has_extension(word, ".tile") || io_has_extension(word, ".tir") ||
           io_has_extension(word, ".tso") || strcspn(word, "/") < strcspn(word, "=");
}

static Status take_file(Options *options, const Command *command) {
    for (int i = 0; !options->path && i < options->words.count; i++)
        if (!command->takes_values || is_file(options->words.items[i]))
            options->path = take_word(options, i);
    if (!options->path)
        return usage_error(options, "no input file; tilec --help shows the usage");
    if (options->words.count && !*command->name && !strpbrk(options->path, "./"))
        return usage_error(options, "unknown command '%s'; tilec --help lists the commands", options->path);
    if (options->words.count && !command->takes_values)
        return usage_error(options, "expected one file, but '%s' follows '%s'", options->words.items[0],
                           options->path);
    if (io_has_extension(options->path, ".tso") || command->run == command_dis)
        return command->takes_object
                   ? STATUS_DONE
                   : usage_error(options, "'%s' is already compiled; run, bench, report and dis take it",
                                 options->path);
    return options_read_source(options, options->arena, options->path, &options->source);
}

static Status run(Options *options, int count, char *const *arguments) {
    Status status = options_parse(options, count, arguments);
    if (status || answer_questions(options))
        return status;
    if (options->explain && !explain_print(stdout, options->explain))
        return usage_error(options, "there is no diagnostic code '%s'; tilec --explain all lists them",
                           options->explain);
    if (options->explain)
        return STATUS_DONE;
    const Command *command = take_command(options);
    bool takes_one_file = command->run != command_fmt && command->run != command_lsp;
    status = takes_one_file ? take_file(options, command) : STATUS_DONE;
    if (status)
        return status;
    VEC_PUSH(options->arena, &options->front.import_folders,
             installation_path(options->arena, "share/tilec"));
    // To compile, the kind of output may choose the target.
    if (!options->target && command->run != command_compile)
        options->target = TARGETS[0];
    if (takes_one_file && !options->source)
        options->target = &TARGET_TPU;
    if (options->threads)
        tile_set_num_threads(options->threads);
    return command->run(options);
}

static void raise_stack_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur < STACK_BYTES) {
        limit.rlim_cur = limit.rlim_max < STACK_BYTES ? limit.rlim_max : STACK_BYTES;
        setrlimit(RLIMIT_STACK, &limit);
    }
}

int main(int count, char **arguments) {
    raise_stack_limit();
    crash_explain_from_now_on();
    signal(SIGXFSZ, SIG_IGN); // a file that may not grow is then an error like a full disk
    Arena arena = {0};
    Options options = {.arena = &arena, .messages = stderr};
    Status status = run(&options, count - 1, arguments + 1);
    if ((fflush(stdout) != 0 || ferror(stdout)) && !status)
        status = usage_error(&options, "cannot write standard output: %s [io]", strerror(errno));
    arena_free(&arena);
    return (int)status;
}
