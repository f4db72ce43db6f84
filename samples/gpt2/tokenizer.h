// GPT-2's byte-level byte-pair encoding.
#ifndef TOKENIZER_H
#define TOKENIZER_H

#include <stddef.h>
#include <stdint.h>

typedef struct Tokenizer Tokenizer;

typedef struct Spelling {
    char *bytes; // not always whole characters
    size_t size;
} Spelling;

// From the folder's vocab.json and merges.txt. Every token is below `vocabulary`.
Tokenizer *tokenizer_load(const char *folder, int vocabulary);
void tokenizer_free(Tokenizer *tokenizer);

// The tokens of UTF-8 text, to be given to free(). There is room for one more.
int32_t *tokenizer_encode(const Tokenizer *tokenizer, const char *text, int *count);
Spelling tokenizer_decode(const Tokenizer *tokenizer, int32_t token);

#endif
