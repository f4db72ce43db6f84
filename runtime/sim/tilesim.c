// tilesim: runs an entry point of a simulator object.
#include "sim/sim.h"

#include <stdlib.h>
#include <string.h>

enum { STATUS_DONE = 0, STATUS_USAGE = 2, STATUS_FAULT = 3 };

static const char USAGE[] =
    "usage: tilesim FILE.tso [NAME=VALUE ...] [options]\n"
    "\n"
    "Runs an object that 'tilec --target=tpu-sim' made. A VALUE is an .npy or .npz file, a\n"
    "literal such as 4 or [2,0,1], or zeros, ones, iota or random.\n"
    "\n"
    "  --entry NAME            the entry point; the default is the last\n"
    "  -o all.npz              save the results rather than print them\n"
    "  -o NAME=FILE.npy        save one result\n"
    "  -Wno-unwritten-output   do not warn of elements that no step writes\n"
    "  -Wno-early-access       nor of reaching a device that may not have begun the kernel\n"
    "  -Werror[=CODE]          make warnings, or that one, a fault\n"
    "  --help, --version\n";

typedef struct SimCommand {
    const char *path, *entry;
    const char **words, **outputs;
    int word_count, output_count;
    char *const *arguments; // all of them, for the rules about warnings
    bool has_failed;        // by a warning
} SimCommand;

static int fail(const char *problem, const char *subject) {
    fprintf(stderr, "tilesim: error: %s%s\n", problem, subject);
    return STATUS_USAGE;
}

// Takes "--name value", "--name=value" and, for one letter, "-nvalue". `*value` is NULL if it is missing.
static bool take_option(char ***arguments, const char *name, const char **value) {
    size_t length = strlen(name);
    const char *word = **arguments;
    if (strncmp(word, name, length) != 0 || (word[length] && word[length] != '=' && length > 2))
        return false;
    *value = word[length] ? word + length + (length > 2) : *++*arguments;
    return true;
}

// Those of tilec, so that one set of flags serves both commands.
static bool skip_compiler_option(char ***arguments, const char **value) {
    static const char *const WITH_VALUES[] = {
        "--target",        "--chip",   "--cpu",    "--triple", "--threads", "--vmem-limit",
        "--mxu-precision", "--consts", "--prefix", "-D",       "-I"};
    for (size_t i = 0; i < sizeof WITH_VALUES / sizeof WITH_VALUES[0]; i++)
        if (take_option(arguments, WITH_VALUES[i], value))
            return true;
    const char *word = **arguments;
    return strncmp(word, "-O", 2) == 0 || strncmp(word, "-W", 2) == 0 || strcmp(word, "-g") == 0 ||
           strcmp(word, "--relax-layout") == 0;
}

static bool is_binding(const char *word) {
    size_t name = strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return name > 0 && word[name] == '=';
}

static int parse(char **arguments, SimCommand *command) {
    for (command->arguments = arguments; *arguments; arguments++) {
        const char *word = *arguments, *value = word;
        if (take_option(&arguments, "--entry", &value))
            command->entry = value;
        else if (take_option(&arguments, "-o", &value))
            command->outputs[command->output_count++] = value;
        else if (is_binding(word))
            command->words[command->word_count++] = word;
        else if (word[0] == '-' && word[1] && !skip_compiler_option(&arguments, &value))
            return fail("unknown option ", word);
        else if ((word[0] != '-' || !word[1]) && command->path)
            return fail("a second object, or a value without NAME=: ", word);
        else if (word[0] != '-' || !word[1])
            command->path = word;
        if (!value)
            return fail("a value is missing after ", word);
    }
    return command->path ? STATUS_DONE : fail("no object is given; try ", "tilesim --help");
}

static bool is_option(const char *word, const char *start, const char *code) {
    return strncmp(word, start, strlen(start)) == 0 && strcmp(word + strlen(start), code) == 0;
}

static void warn(void *user, const char *code, const char *text) {
    SimCommand *command = user;
    bool is_silent = false, is_error = false;
    for (char *const *word = command->arguments; *word; word++) {
        is_silent = is_option(*word, "-Wno-", code) || (is_silent && !is_option(*word, "-W", code));
        is_error |= is_option(*word, "-Werror", "") || is_option(*word, "-Werror=", code);
    }
    if (is_silent)
        return;
    command->has_failed |= is_error;
    const char *severity = is_error ? strstr(text, ": warning: ") : NULL;
    if (severity)
        fprintf(stderr, "%.*s: error: %s\n", (int)(severity - text), text, severity + strlen(": warning: "));
    else
        fprintf(stderr, "%s\n", text);
}

static int run_entry(SimCommand *command, const TileEntry *entry) {
    const IoSignature *signature = sim_signature(entry);
    IoError error;
    IoCall call = {0};
    IoInputs *inputs = io_inputs_new(command->word_count, command->words, &error);
    int status = STATUS_USAGE;
    if (inputs &&
        io_check_outputs(signature, command->output_count, command->outputs, 1, &command->path, &error) &&
        io_bind(inputs, signature, IO_MISSING_FAILS, &call, &error)) {
        if (sim_run(entry, &call, warn, command) != TILE_OK || command->has_failed)
            status = STATUS_FAULT;
        else if (io_deliver(&call, command->output_count, command->outputs, stdout, &error))
            status = STATUS_DONE;
    }
    if (status == STATUS_USAGE)
        fail(error.text, error.is_limit ? " [limit]" : " [io]");
    io_call_free(&call);
    if (inputs)
        io_inputs_free(inputs);
    return status;
}

static int run(SimCommand *command) {
    TileObject *object;
    if (tile_object_load(command->path, &object) != TILE_OK)
        return fail(tile_last_error(), " [io]");
    const TileEntry *entry = sim_choose_entry(object, command->entry);
    int status = entry ? run_entry(command, entry) : STATUS_USAGE;
    tile_object_free(object);
    return status;
}

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++) {
        bool wants_help = strcmp(arguments[i], "--help") == 0 || strcmp(arguments[i], "-h") == 0;
        if (wants_help || strcmp(arguments[i], "--version") == 0)
            return fputs(wants_help ? USAGE : "tilesim " TILEC_VERSION "\n", stdout) == EOF ? STATUS_USAGE
                                                                                            : STATUS_DONE;
    }
    SimCommand command = {.words = calloc((size_t)count + 1, sizeof(char *)),
                          .outputs = calloc((size_t)count + 1, sizeof(char *))};
    int status = command.words && command.outputs ? parse(arguments + (count > 0), &command)
                                                  : fail("out of memory", "");
    if (status == STATUS_DONE)
        status = run(&command);
    free(command.words);
    free(command.outputs);
    return status == STATUS_DONE && fflush(stdout) ? fail("cannot write the results", " [io]") : status;
}
