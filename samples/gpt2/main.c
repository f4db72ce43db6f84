// Continues a prompt, and prints each token as soon as it is chosen.
#include "options.h"
#include "sequence.h"
#include "support.h"
#include "tokenizer.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilert.h>
#include <time.h>

typedef struct Output {
    const Options *options;
    const Tokenizer *tokenizer;
    FILE *logits;
} Output;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void show(const Output *output, int32_t token) {
    Spelling spelling = tokenizer_decode(output->tokenizer, token);
    if (output->options->prints_ids)
        printf("%d ", token);
    else
        fwrite(spelling.bytes, 1, spelling.size, stdout);
    if (fflush(stdout) != 0)
        fail("standard output: %s", strerror(errno));
}

static void save_logits(const Output *output, const float *logits) {
    FILE *file = output->logits;
    if (file && (fwrite(logits, sizeof *logits, VOCABULARY, file) != VOCABULARY || fflush(file) != 0))
        fail("%s: %s", output->options->logits_path, strerror(errno));
}

static void generate(const Output *output, const Model *model, const int32_t *prompt, int count) {
    const Options *options = output->options;
    Sequence sequence = sequence_begin(model);
    double start = now();
    sequence_extend(&sequence, prompt, count);
    double read = now();
    for (int left = options->tokens; left > 0; left--) {
        save_logits(output, sequence.logits);
        int32_t token = sequence_choose(&sequence, options->temperature, options->seed);
        if (token == model->end_of_text)
            break;
        show(output, token);
        if (left == 1)
            break;
        if (sequence.length == model->context) {
            fprintf(stderr, "\ngpt2: stopped at the model's context of %d tokens\n", model->context);
            break;
        }
        sequence_extend(&sequence, &token, 1);
    }
    if (options->prints_times)
        fprintf(stderr, "\nprompt: %d tokens in %.4f s\ngeneration: %d steps in %.4f s\n", count,
                read - start, sequence.length - count, now() - read);
    sequence_free(&sequence);
}

int main(int argc, char **argv) {
    Options options = options_parse(argc, argv);
    tile_set_num_threads(options.threads);
    Model model = model_load(options.folder);
    Tokenizer *tokenizer = tokenizer_load(options.folder, VOCABULARY);
    Output output = {&options, tokenizer, NULL};

    int count = 0;
    int32_t *prompt = tokenizer_encode(tokenizer, options.prompt, &count);
    if (count > model.context)
        fail("the prompt has %d tokens, and the model reads at most %d", count, model.context);
    if (options.logits_path && !(output.logits = fopen(options.logits_path, "wb")))
        fail("%s: %s", options.logits_path, strerror(errno));
    for (int i = 0; i < count; i++)
        show(&output, prompt[i]);
    // In training, every text followed the end of another.
    if (count == 0)
        prompt[count++] = model.end_of_text;
    generate(&output, &model, prompt, count);
    putchar('\n');

    if (output.logits)
        fclose(output.logits);
    free(prompt);
    tokenizer_free(tokenizer);
    model_free(&model);
    return 0;
}
