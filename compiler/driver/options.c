// Parses the command line from one table, which is also --help.
#include "driver/options.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_COUNT = 4096 };

typedef struct Option Option;

// Returns NULL, or what the value should have been.
typedef const char *(*Setter)(Options *options, const Option *option, const char *value);

struct Option {
    const char *name;  // NULL for a heading in the help
    const char *value; // what it takes, or NULL; choices have bars between
    Setter set;
    size_t field; // for the setters that serve several options
    const char *help;
};

Status usage_error(const Options *options, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(options->messages, "tilec: error: %s\n", arena_vformat(options->arena, format, arguments));
    va_end(arguments);
    return STATUS_USAGE;
}

Status options_read_source(const Options *options, Arena *arena, const char *path, const SourceFile **file) {
    *file = source_read(arena, path);
    if (*file || errno != EFBIG)
        return *file ? STATUS_DONE : usage_error(options, "cannot read '%s': %s [io]", path, strerror(errno));
    usage_error(options, "'%s' is longer than the limit of %d MiB [limit]", path, LIMIT_SOURCE_BYTES >> 20);
    return STATUS_REFUSED;
}

Strings split_list(Arena *arena, const char *list, char separator) {
    Strings items = {0};
    while (*list) {
        size_t length = (size_t)(strchrnul(list, separator) - list);
        if (length)
            VEC_PUSH(arena, &items, arena_string(arena, list, length));
        list += length + (list[length] != 0);
    }
    return items;
}

static void *field_of(Options *options, const Option *option) {
    return (char *)options + option->field;
}

static const char *set_flag(Options *options, const Option *option, const char *value) {
    (void)value;
    *(bool *)field_of(options, option) = true;
    return NULL;
}

static const char *set_nothing(Options *options, const Option *option, const char *value) {
    (void)options, (void)option, (void)value;
    return NULL;
}

static const char *set_string(Options *options, const Option *option, const char *value) {
    *(const char **)field_of(options, option) = value;
    return *value ? NULL : option->value;
}

static const char *add_string(Options *options, const Option *option, const char *value) {
    VEC_PUSH(options->arena, (Strings *)field_of(options, option), value);
    return *value ? NULL : option->value;
}

// The position of `value` among the option's choices, from 1; 0 if it is none of them.
static int choice(const Options *options, const Option *option, const char *value) {
    Strings choices = split_list(options->arena, option->value, '|');
    for (int i = 0; i < choices.count; i++)
        if (strcmp(choices.items[i], value) == 0)
            return i + 1;
    return 0;
}

static const char *set_target(Options *options, const Option *option, const char *value) {
    options->target = choice(options, option, value) ? TARGETS[choice(options, option, value) - 1] : NULL;
    return options->target ? NULL : option->value;
}

static const char *set_emit(Options *options, const Option *option, const char *value) {
    options->emit = value ? (Emit)choice(options, option, value) : (Emit)option->field;
    return options->emit ? NULL : option->value;
}

// The flag is true for the second choice.
static const char *set_switch(Options *options, const Option *option, const char *value) {
    *(bool *)field_of(options, option) = choice(options, option, value) == 2;
    return choice(options, option, value) ? NULL : option->value;
}

static const char *set_consts(Options *options, const Option *option, const char *value) {
    options->forbid_consts = strcmp(value, "forbid") == 0;
    return set_switch(options, option, value);
}

static bool wants_color(void) {
    const char *terminal = getenv("TERM"), *refusal = getenv("NO_COLOR");
    return isatty(STDERR_FILENO) && !(refusal && *refusal) && terminal && strcmp(terminal, "dumb") != 0;
}

static const char *set_color(Options *options, const Option *option, const char *value) {
    const char *problem = set_switch(options, option, value);
    options->diagnostics.color |= strcmp(value, "auto") == 0 && wants_color();
    return problem;
}

static const char *set_prefix(Options *options, const Option *option, const char *value) {
    (void)option;
    options->backend.cpu.prefix = value;
    for (const char *at = value; *at; at++)
        if (*at != '_' && !(at == value ? isalpha((unsigned char)*at) : isalnum((unsigned char)*at)))
            return "the start of a C identifier";
    return NULL;
}

static const char *add_define(Options *options, const Option *option, const char *value) {
    size_t length = strcspn(value, "=");
    Define define = {arena_string(options->arena, value, length),
                     value[length] ? value + length + 1 : "true"};
    VEC_PUSH(options->arena, &options->front.defines, define);
    return length ? NULL : option->value;
}

static const char *add_folder(Options *options, const Option *option, const char *value) {
    VEC_PUSH(options->arena, &options->front.import_folders, value);
    return *value ? NULL : option->value;
}

static const char *set_optimization(Options *options, const Option *option, const char *value) {
    options->backend.cpu.optimization = choice(options, option, value) - 1;
    return options->backend.cpu.optimization >= 0 ? NULL : option->value;
}

static const char *set_count(Options *options, const Option *option, const char *value) {
    char *end = NULL;
    long count = strtol(value, &end, 10);
    *(int *)field_of(options, option) = (int)count;
    return *end || count < 1 || count > LARGEST_COUNT
               ? arena_format(options->arena, "a number from 1 to %d", LARGEST_COUNT)
               : NULL;
}

static const char *set_vmem_limit(Options *options, const Option *option, const char *value) {
    (void)option;
    char *end = NULL;
    int64_t bytes = strtoll(value, &end, 10);
    int shift = toupper(*end) == 'K' ? 10 : toupper(*end) == 'M' ? 20 : 0;
    if (bytes < 1 || bytes > INT64_MAX >> 20 || (*end && (!shift || (end[1] && strcmp(end + 1, "iB") != 0))))
        return "a number of bytes, such as 33554432 or 32M";
    options->backend.tpu.vmem_limit = bytes << shift;
    return NULL;
}

static const char *add_warning_rule(Options *options, const Option *option, const char *value) {
    static const char *const WARNINGS[] = {"block-shape", "early-access", "mosaic", "relayout",
                                           "unwritten-output"};
    static const struct {
        const char *start;
        Severity severity;
    } FORMS[] = {{"no-error=", SEVERITY_WARNING},
                 {"no-", SEVERITY_IGNORED},
                 {"error=", SEVERITY_ERROR},
                 {"", SEVERITY_WARNING}};
    (void)option;
    if (strcmp(value, "error") == 0 || strcmp(value, "no-error") == 0) {
        options->diagnostics.warnings_are_errors = value[0] == 'e';
        return NULL;
    }
    int form = 0;
    while (strncmp(value, FORMS[form].start, strlen(FORMS[form].start)) != 0)
        form++;
    const char *code = value + strlen(FORMS[form].start);
    bool known = FORMS[form].severity == SEVERITY_IGNORED;
    for (int i = 0; i < COUNT_OF(WARNINGS); i++)
        if (strcmp(code, WARNINGS[i]) == 0 || strcmp(code, "all") == 0) {
            VEC_PUSH(options->arena, &options->diagnostics.rules,
                     (WarningRule){WARNINGS[i], FORMS[form].severity});
            known = true;
        }
    return known ? NULL : "a warning: block-shape, early-access, mosaic, relayout, unwritten-output or all";
}

static const char *add_dumps(Options *options, const Option *option, const char *value) {
    (void)option;
    Strings names = split_list(options->arena, value, ',');
    for (int i = 0; i < names.count; i++) {
        if (!targets_find_pass(names.items[i]) && strcmp(names.items[i], "all") != 0 &&
            strcmp(names.items[i], "front") != 0)
            return "front, all, or a pass that --list-passes lists";
        VEC_PUSH(options->arena, &options->dumps, names.items[i]);
    }
    return NULL;
}

static const char *add_passes(Options *options, const Option *option, const char *value) {
    (void)option;
    Strings names = split_list(options->arena, value, ',');
    for (int i = 0; i < names.count; i++) {
        if (!targets_find_pass(names.items[i]))
            return "passes that --list-passes lists";
        VEC_PUSH(options->arena, &options->passes, targets_find_pass(names.items[i]));
    }
    return NULL;
}

#define FIELD(name) offsetof(Options, name)

// clang-format off
static const Option OPTIONS[] = {
    {.help = "Source"},
    {"-D", "NAME=VALUE", add_define, 0, "set a param, or fix a dim"},
    {"-I", "DIR", add_folder, 0, "look here too for imports"},
    {"--consts", "embed|extern|forbid", set_consts, FIELD(backend.cpu.extern_consts),
     "constant arrays are in the object, are arguments, or are errors"},
    {.help = "Target"},
    {"--target", "cpu|cuda|tpu-sim", set_target, 0, "default cpu"},
    {"--cpu", "NAME[,NAME...]", set_string, FIELD(backend.cpu.cpus), "default native; of several, the best is picked at run time"},
    {"--triple", "TRIPLE", set_string, FIELD(backend.cpu.triple), "default the host's"},
    {"--gpu", "NAME[,NAME...]", set_string, FIELD(backend.cuda.gpus), "default sm_80,sm_90a: Ampere and all that is later"},
    {"--dot-precision", "f32|tf32", set_switch, FIELD(backend.cuda.allows_tf32), "tf32 lets a GPU round the operands of an f32 product"},
    {"--warps", "N", set_count, FIELD(backend.cuda.warps), "of a GPU's thread block; default: the compiler chooses"},
    {"--stages", "N", set_count, FIELD(backend.cuda.stages), "of the pipeline that feeds a product on a GPU; likewise"},
    {"--cluster", "1|2", set_count, FIELD(backend.cuda.cluster), "the most thread blocks that share loads on Hopper; default 2"},
    {"--chip", "v4|v5e|v5p|v6e|7x", set_string, FIELD(backend.tpu.chip), "the simulated chip; default v5p"},
    {"--vmem-limit", "BYTES", set_vmem_limit, 0, "in place of the chip's default; K and M may follow"},
    {"--relax-layout", NULL, set_flag, FIELD(backend.tpu.relax_layout), "make [block-shape] a warning"},
    {"--mxu-precision", "f32|bf16", set_switch, FIELD(backend.tpu.mxu_bf16), "bf16 rounds a product's operands as a TPU does"},
    {"-O", "0|1|2|3", set_optimization, 0, "optimisation; default -O2"},
    {"-g", NULL, set_flag, FIELD(backend.cpu.debug), "add line tables"},
    {.help = "Output"},
    {"-o", "FILE", add_string, FIELD(outputs), "the output; for run, FILE.npz or NAME=FILE.npy, and repeatable"},
    {"--emit", "ast|ir|html|abi|llvm|bc|asm|ptx|obj|shared|header|tso|pallas", set_emit, 0, "default: by -o's extension, else obj or tso"},
    {"-c", NULL, set_emit, EMIT_OBJECT, "--emit=obj"},
    {"-S", NULL, set_emit, EMIT_ASSEMBLY, "--emit=asm"},
    {"--header", "FILE", set_string, FIELD(header_path), "also write the C header"},
    {"--prefix", "P", set_prefix, 0, "start each C symbol with P"},
    {"--one-entry", NULL, set_flag, FIELD(front.one_entry), "output only the entry point that --entry names, or the last"},
    {"--shared-runtime", NULL, set_flag, FIELD(shared_runtime), "a shared library needs libtilert.so rather than holding a copy"},
    {"--packed-calls", NULL, set_flag, FIELD(backend.cpu.packed_calls), "also define NAME.packed, which takes an array of pointers"},
    {"-MD", NULL, set_flag, FIELD(write_depfile), "also write make's dependencies"},
    {"-MP", NULL, set_flag, FIELD(phony_dependencies), "with an empty rule for each import"},
    {"-MF", "FILE", set_string, FIELD(depfile_path), "to this file, rather than the output's with .d"},
    {"-MT", "TARGET", add_string, FIELD(depfile_targets), "for this target, rather than the output"},
    {.help = "Running"},
    {"--entry", "NAME", set_string, FIELD(front.entry), "default: the file's last entry point"},
    {"--threads", "N", set_count, FIELD(threads), "default: TILE_NUM_THREADS, else the processors available"},
    {"--json", NULL, set_flag, FIELD(json), "report, bench and tune print JSON"},
    {"--trace", "FILE.json", set_string, FIELD(trace_path), "report also writes a timeline for Perfetto"},
    {.help = "Editing"},
    {"--check", NULL, set_flag, FIELD(only_checks), "fmt changes nothing, and fails if it would"},
    {"--stdio", NULL, set_nothing, 0, "what lsp does anyway; some editors pass it"},
    {.help = "Diagnostics"},
    {"-W", "CODE|no-CODE|error|error=CODE|all", add_warning_rule, 0, "turn a warning on, off, or into an error"},
    {"--color", "never|always|auto", set_color, FIELD(diagnostics.color), "default auto"},
    {"--diagnostics", "text|json", set_switch, FIELD(diagnostics.json), "json is one object a line"},
    {.help = "The compiler"},
    {"--passes", "A,B", add_passes, 0, "the passes that opt runs"},
    {"--dump-after", "PASS|front|all", add_dumps, 0, "print the IR to standard error"},
    {"--remarks", NULL, set_flag, FIELD(diagnostics.wants_remarks), "say what was fused, kept in memory, packed, gathered or left scalar"},
    {"--time-passes", NULL, set_flag, FIELD(time_passes), "print each stage's time to standard error"},
    {"--verify-each", NULL, set_flag, FIELD(verify_each), "verify the IR after every pass, as TILEC_VERIFY=1 does"},
    {"--list-passes", NULL, set_flag, FIELD(list_passes), "list the passes, in order"},
    {"--cflags", NULL, set_flag, FIELD(cflags), "print what a C program needs to include tilert.h"},
    {"--libs", NULL, set_flag, FIELD(libs), "print what it needs to link"},
    {"--explain", "CODE|all", set_string, FIELD(explain), "say what a diagnostic code means, with examples"},
    {"--version", NULL, set_flag, FIELD(version), "print the version"},
    {"--help", NULL, set_flag, FIELD(help), "print this; so does -h"},
};
// clang-format on

void options_print_help(FILE *stream) {
    enum { COLUMN = 32 };
    for (const Option *option = OPTIONS; option < OPTIONS + COUNT_OF(OPTIONS); option++) {
        if (!option->name) {
            fprintf(stream, "\n%s:\n", option->help);
            continue;
        }
        bool is_joined = !option->value || option->name[1] == 'O' || option->name[1] == 'W';
        int width = fprintf(stream, "  %s%s%s", option->name,
                            is_joined                ? ""
                            : option->name[1] == '-' ? "="
                                                     : " ",
                            option->value ? option->value : "");
        fprintf(stream, "%s%*s%s\n", width < COLUMN ? "" : "\n", width < COLUMN ? COLUMN - width : COLUMN, "",
                option->help);
    }
}

// Sets `*value` if it is in the same argument: after a short option, or after a long one and "=".
static const Option *find_option(const char *argument, const char **value) {
    for (const Option *option = OPTIONS; option < OPTIONS + COUNT_OF(OPTIONS); option++) {
        if (!option->name || strncmp(argument, option->name, strlen(option->name)) != 0)
            continue;
        const char *rest = argument + strlen(option->name);
        bool is_long = option->name[1] == '-';
        if (*rest && (!option->value || (is_long && *rest != '=')))
            continue;
        *value = *rest ? rest + is_long : NULL;
        return option;
    }
    return NULL;
}

Status options_parse(Options *options, int count, char *const *arguments) {
    const char *verify = getenv("TILEC_VERIFY");
    options->verify_each = verify && strcmp(verify, "1") == 0;
    options->diagnostics.color = wants_color();
    options->backend.cpu.optimization = 2;
    bool only_words = false;
    for (int i = 0; i < count; i++) {
        const char *argument = arguments[i], *value = NULL;
        if (only_words || argument[0] != '-' || !argument[1]) {
            VEC_PUSH(options->arena, &options->words, argument);
            continue;
        }
        only_words = strcmp(argument, "--") == 0;
        if (only_words)
            continue;
        argument = strcmp(argument, "-h") == 0 ? "--help" : strcmp(argument, "-O") == 0 ? "-O1" : argument;
        const Option *option = find_option(argument, &value);
        if (!option)
            return usage_error(options, "unknown option '%s'; tilec --help lists the options", argument);
        if (option->value && !value && i + 1 == count)
            return usage_error(options, "%s needs a value: %s", option->name, option->value);
        if (option->value && !value)
            value = arguments[++i];
        const char *expected = option->set(options, option, value);
        if (expected)
            return usage_error(options, "%s takes %s, not '%s'", option->name, expected, value);
    }
    return STATUS_DONE;
}
