// The forward pass: calls of the kernels, in order.
#include "sequence.h"

#include "kernels.h"
#include "support.h"

#include <stdlib.h>

Sequence sequence_begin(const Model *model) {
    size_t rows = (size_t)model->layer_count * (size_t)model->context;
    return (Sequence){
        .model = model,
        .keys = allocate(rows, sizeof(float[WIDTH])),
        .values = allocate(rows, sizeof(float[WIDTH])),
        .state = allocate((size_t)model->context, sizeof(float[WIDTH])),
        .logits = allocate(VOCABULARY, sizeof(float)),
    };
}

void sequence_free(Sequence *sequence) {
    free(sequence->keys);
    free(sequence->values);
    free(sequence->state);
    free(sequence->logits);
}

void sequence_extend(Sequence *sequence, const int32_t *tokens, int count) {
    const Model *model = sequence->model;
    float *state = sequence->state;
    check(gpt2_embed(count, model->context, sequence->length, tokens, model->words, model->positions, state));
    for (int i = 0; i < model->layer_count; i++) {
        const Layer *layer = &model->layers[i];
        size_t cache = (size_t)i * (size_t)model->context * WIDTH;
        check(gpt2_layer(count, model->context, sequence->length, model->epsilon, layer->attention_norm,
                         layer->mix.panels, layer->mix.bias, layer->merge.panels, layer->merge.bias,
                         layer->network_norm, layer->expand.panels, layer->expand.bias,
                         layer->contract.panels, layer->contract.bias, sequence->keys + cache,
                         sequence->values + cache, state));
    }
    const float *last = state + (size_t)(count - 1) * WIDTH;
    check(gpt2_predict(model->epsilon, last, model->final_norm, model->words, sequence->logits));
    sequence->length += count;
}

int32_t sequence_choose(const Sequence *sequence, float temperature, uint32_t seed) {
    int32_t token = 0;
    check(gpt2_choose(temperature, seed, sequence->length, sequence->logits, &token));
    return token;
}
