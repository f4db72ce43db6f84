// A text that the model has read so far: its key-value cache, and the logits of its next token.
#ifndef SEQUENCE_H
#define SEQUENCE_H

#include "model.h"

typedef struct Sequence {
    const Model *model;
    int length;
    float *keys, *values; // [layers, heads, context, HEAD]
    float *state;         // [context, WIDTH]
    float *logits;        // [VOCABULARY]
} Sequence;

Sequence sequence_begin(const Model *model);
void sequence_free(Sequence *sequence);

// Reads one token or more, which must fit in the context.
void sequence_extend(Sequence *sequence, const int32_t *tokens, int count);
int32_t sequence_choose(const Sequence *sequence, float temperature, uint32_t seed);

#endif
