// tilec tune: tries values of params and of the target's own choices, checks each candidate's results, and
// prints the fastest as flags.
#include "driver/commands/commands.h"
#include "driver/measure.h"
#include "support/json.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

// With more combinations of params than this, one is varied at a time until nothing improves. Options always
// are.
enum { MOST_COMBINATIONS = 256 };

// A larger call would take the simulator long, so its results are checked on the CPU.
#define MOST_SIMULATED_OPERATIONS 1e10

// An option often changes nothing in a kernel, so it must gain more than noise would give it.
#define LEAST_GAIN_OF_OPTION 0.02

// A param, or an option whose first value, 0, leaves the choice to the compiler.
typedef struct Axis {
    const char *name;
    const TunableOption *option;
    Strings values;
    int tried, best;
} Axis;

typedef struct Trial {
    const char *flags;
    double seconds;
    const char *problem; // why it was skipped, or NULL
} Trial;

typedef struct Tuner {
    Options *options;
    IoInputs *inputs;
    VEC(Axis) axes; // the params first
    int param_count;
    double combinations; // of the params
    VEC(Trial) candidates;
    double best_seconds;
    VEC(HostArray) expected; // the arrays after the first call that worked
    Status failure;          // the first candidate's that did not
    const char *failure_text;
} Tuner;

static bool takes(const IoSignature *signature, const char *name) {
    for (int i = 0; i < signature->operand_count + signature->dim_count; i++)
        if (strcmp(name, i < signature->dim_count ? signature->dims[i]
                                                  : signature->operands[i - signature->dim_count].name) == 0)
            return true;
    return false;
}

static int *setting_of(Options *options, const TunableOption *option) {
    return (int *)((char *)&options->backend + option->offset);
}

static void add_options(Tuner *tuner) {
    Arena *arena = tuner->options->arena;
    tuner->param_count = tuner->axes.count;
    for (const TunableOption *option = tuner->options->target->tunables; option && option->flag; option++)
        if (!*setting_of(tuner->options, option))
            VEC_PUSH(arena, &tuner->axes,
                     (Axis){.name = option->flag,
                            .option = option,
                            .values = split_list(arena, arena_format(arena, "0,%s", option->values), ',')});
}

// A word that names no operand or dim lists the values of a param.
static Status find_axes(Tuner *tuner) {
    Options *options = tuner->options;
    Compilation compilation;
    IoSignature signature = {0};
    Status status = compilation_parse(&compilation, options->arena, options);
    if (!status && !compilation.syntax)
        return usage_error(options, "textual IR has no params to tune");
    if (!status)
        status = runner_declared_signature(&compilation, &signature);
    Strings words = options->words;
    options->words = (Strings){0};
    for (int i = 0; !status && i < words.count; i++) {
        const char *equals = strchrnul(words.items[i], '=');
        Axis axis = {.name = arena_string(options->arena, words.items[i], (size_t)(equals - words.items[i])),
                     .values = split_list(options->arena, *equals ? equals + 1 : "", ',')};
        if (axis.values.count == 0 || takes(&signature, axis.name)) {
            VEC_PUSH(options->arena, &options->words, words.items[i]);
            continue;
        }
        VEC_PUSH(options->arena, &tuner->axes, axis);
        tuner->combinations *= axis.values.count;
    }
    add_options(tuner);
    if (!status && tuner->axes.count == 0)
        return usage_error(options, "nothing to tune; list the values of a param, as in BM=64,128");
    return status;
}

static Status check_results(Tuner *tuner, const Runner *runner) {
    const IoCall *call = &runner->call;
    for (int i = 0; i < call->signature->operand_count; i++) {
        HostArray array = call->arrays[i];
        if (i == tuner->expected.count) {
            array.data = is_result(call, i)
                             ? arena_copy(tuner->options->arena, array.data, host_array_bytes(&array))
                             : NULL;
            VEC_PUSH(tuner->options->arena, &tuner->expected, array);
            continue;
        }
        const HostArray *expected = &tuner->expected.items[i];
        if (!expected->data ||
            (array.dtype == expected->dtype && host_array_count(&array) == host_array_count(expected) &&
             measure_difference(expected, &array).beyond_rounding == 0))
            continue;
        fprintf(runner->options->messages, "error: it gives wrong results: '%s' differs\n",
                call->signature->operands[i].name);
        return STATUS_FAULT;
    }
    return STATUS_DONE;
}

static Status time_and_check(Tuner *tuner, Options *options, double *seconds) {
    Runner runner = {0};
    Timing timing = {0};
    Status status = STATUS_DONE;
    if (options->target->estimate) {
        status = runner_open(&runner, options, tuner->inputs, IO_MISSING_ABSENT);
        if (!status)
            status = measure_time(&runner, 0, &timing);
        runner_close(&runner);
        *seconds = timing.median;
        if (timing.operations > MOST_SIMULATED_OPERATIONS)
            options->target = &TARGET_CPU;
    }
    if (!status)
        status = runner_open(&runner, options, tuner->inputs, IO_MISSING_RANDOM);
    if (!status)
        status = runner_call(&runner);
    if (!status)
        status = check_results(tuner, &runner);
    if (!status && tuner->options->target->time) {
        status = measure_time(&runner, 0.15, &timing);
        *seconds = timing.median;
    }
    runner_close(&runner);
    return status;
}

// Tries the source's own values if `flags` is NULL. What it would print becomes the candidate's problem.
static Trial attempt(Tuner *tuner, const char *flags) {
    Arena *arena = tuner->options->arena;
    Options options = *tuner->options;
    options.front.defines.capacity = options.front.defines.count;
    for (const Axis *axis = tuner->axes.items; flags && axis < tuner->axes.items + tuner->axes.count; axis++)
        if (axis->option)
            *setting_of(&options, axis->option) = (int)strtol(axis->values.items[axis->tried], NULL, 10);
        else
            VEC_PUSH(arena, &options.front.defines, (Define){axis->name, axis->values.items[axis->tried]});
    char *messages = NULL;
    size_t length = 0;
    FILE *captured = open_memstream(&messages, &length);
    options.messages = captured ? captured : stderr;
    options.diagnostics.color = options.diagnostics.json = false;
    Trial candidate = {.flags = flags};
    Status status = time_and_check(tuner, &options, &candidate.seconds);
    if (captured)
        fclose(captured);
    const char *error = messages ? strstr(messages, "error: ") : NULL;
    if (status)
        candidate.problem = error ? arena_string(arena, error + 7, strcspn(error + 7, "\n")) : "it failed";
    if (status && flags && !tuner->failure) {
        tuner->failure = status;
        tuner->failure_text = arena_string(arena, messages, length);
    }
    free(messages);
    return candidate;
}

static const char *flags_tried(const Tuner *tuner) {
    Text flags = {.arena = tuner->options->arena};
    for (const Axis *axis = tuner->axes.items; axis < tuner->axes.items + tuner->axes.count; axis++)
        if (!axis->option || axis->tried)
            text_format(&flags, "%s%s%s=%s", flags.length ? " " : "", axis->option ? "" : "-D ", axis->name,
                        axis->values.items[axis->tried]);
    return text_string(&flags);
}

static void return_to_best(Tuner *tuner) {
    for (int i = 0; i < tuner->axes.count; i++)
        tuner->axes.items[i].tried = tuner->axes.items[i].best;
}

// It becomes the best if it takes `least_gain` of that one's time less.
static void try_candidate(Tuner *tuner, double least_gain) {
    Arena *arena = tuner->options->arena;
    const char *flags = flags_tried(tuner);
    for (int i = 0; i < tuner->candidates.count; i++)
        if (strcmp(tuner->candidates.items[i].flags, flags) == 0)
            return;
    if (isatty(STDERR_FILENO) && tuner->candidates.count < tuner->combinations)
        fprintf(stderr, "[%d of %s%.0f] %s", tuner->candidates.count + 1,
                tuner->combinations > MOST_COMBINATIONS ? "at most " : "", tuner->combinations, flags);
    Trial candidate = attempt(tuner, flags);
    VEC_PUSH(arena, &tuner->candidates, candidate);
    fprintf(stderr, "%s%10s  %s%s%s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "",
            candidate.problem ? "skipped" : describe_seconds(arena, candidate.seconds), candidate.flags,
            candidate.problem ? ": " : "", candidate.problem ? candidate.problem : "");
    if (candidate.problem || candidate.seconds >= tuner->best_seconds * (1 - least_gain))
        return;
    tuner->best_seconds = candidate.seconds;
    for (int i = 0; i < tuner->axes.count; i++)
        tuner->axes.items[i].best = tuner->axes.items[i].tried;
}

// Every combination of the params, or if `until_one_works` those up to the first that does.
static void try_combinations(Tuner *tuner, int first, bool until_one_works) {
    if (first == tuner->param_count) {
        try_candidate(tuner, 0);
        return;
    }
    Axis *axis = &tuner->axes.items[first];
    for (axis->tried = 0; axis->tried < axis->values.count; axis->tried++)
        if (!until_one_works || (isinf(tuner->best_seconds) && tuner->candidates.count < MOST_COMBINATIONS))
            try_combinations(tuner, first + 1, until_one_works);
}

static void search(Tuner *tuner) {
    try_combinations(tuner, 0, tuner->combinations > MOST_COMBINATIONS);
    for (double before = INFINITY; tuner->best_seconds < before;) {
        before = tuner->best_seconds;
        for (Axis *axis = tuner->axes.items; axis < tuner->axes.items + tuner->axes.count; axis++) {
            return_to_best(tuner);
            for (axis->tried = 0; axis->tried < axis->values.count; axis->tried++)
                try_candidate(tuner, axis->option && axis->tried ? LEAST_GAIN_OF_OPTION : 0);
        }
    }
    return_to_best(tuner);
}

static void print_best_as_json(const Tuner *tuner, Text *out) {
    Json json = {.out = out};
    json_begin_object(&json, NULL);
    for (const Axis *axis = tuner->axes.items; axis < tuner->axes.items + tuner->axes.count; axis++) {
        const char *value = axis->values.items[axis->best];
        int64_t number = strtoll(value, NULL, 10);
        if (axis->option && !axis->best)
            continue;
        if (number >= 0 && strcmp(value, arena_format(out->arena, "%lld", (long long)number)) == 0)
            json_integer(&json, axis->name, number);
        else
            json_string(&json, axis->name, value);
    }
    json_end_object(&json);
}

static void print_best(const Tuner *tuner) {
    Text out = {.arena = tuner->options->arena};
    if (tuner->options->json)
        print_best_as_json(tuner, &out);
    else
        text_format(&out, "%s\n", flags_tried(tuner));
    fputs(text_string(&out), stdout);
}

Status command_tune(Options *options) {
    Tuner tuner = {.options = options, .combinations = 1, .best_seconds = INFINITY};
    Status status = find_axes(&tuner);
    if (status)
        return status;
    tuner.inputs = runner_read_inputs(options);
    if (!tuner.inputs)
        return STATUS_USAGE;
    Trial original = attempt(&tuner, NULL);
    if (!original.problem)
        fprintf(stderr, "%10s  as written\n", describe_seconds(options->arena, original.seconds));
    search(&tuner);
    io_inputs_free(tuner.inputs);
    if (isinf(tuner.best_seconds)) {
        fprintf(stderr, "tilec: error: no candidate works; the first gives:\n%s", tuner.failure_text);
        return tuner.failure;
    }
    print_best(&tuner);
    return STATUS_DONE;
}
