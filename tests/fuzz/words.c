// A libFuzzer mutator for text. Changing whole words, lines and bracketed groups gets past a parser far more
// often than changing bytes does.
#include "fuzz.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

typedef struct Slice {
    const uint8_t *begin, *end;
} Slice;

typedef enum Piece { PIECE_NUMBER, PIECE_NAME, PIECE_GROUP, PIECE_LINE, PIECE_COUNT } Piece;

static const char *const NUMBERS[] = {"0",
                                      "1",
                                      "2",
                                      "3",
                                      "7",
                                      "8",
                                      "9",
                                      "-1",
                                      "17",
                                      "128",
                                      "129",
                                      "65536",
                                      "2147483647",
                                      "-2147483648",
                                      "0.5",
                                      "4294967296",
                                      "9223372036854775807"};
static const char *const TYPES[] = {"bool", "i8",  "u8",   "i16", "u16", "i32", "u32",    "i64",
                                    "u64",  "f16", "bf16", "f32", "f64", "sem", "dma_sem"};

#define COUNT(array) (sizeof(array) / sizeof *(array))

static bool is_word(uint8_t c) {
    return isalnum(c) || c == '_' || c == '%';
}

static bool starts(Piece piece, Slice text, const uint8_t *at) {
    uint8_t before = at == text.begin ? '\n' : at[-1];
    if (piece == PIECE_LINE)
        return before == '\n';
    if (piece == PIECE_GROUP)
        return *at == '(' || *at == '[' || *at == '{';
    return !is_word(before) && is_word(*at) && !!isdigit(*at) == (piece == PIECE_NUMBER);
}

// A random piece of the text, or an empty slice.
static Slice pick(Piece piece, Slice text, unsigned *seed) {
    Slice found = {text.begin, text.begin};
    int seen = 0;
    for (const uint8_t *at = text.begin; at < text.end; at++)
        if (starts(piece, text, at) && rand_r(seed) % ++seen == 0)
            found = (Slice){at, at};
    for (int depth = 0; seen && found.end < text.end;) {
        if (piece < PIECE_GROUP && !is_word(*found.end))
            break;
        uint8_t c = *found.end++;
        depth += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
        if (piece >= PIECE_GROUP && depth <= 0 && (piece == PIECE_GROUP || c == '\n'))
            break;
    }
    return found;
}

static bool is_type(Slice word) {
    for (size_t i = 0; i < COUNT(TYPES); i++)
        if (strlen(TYPES[i]) == (size_t)(word.end - word.begin) &&
            !memcmp(word.begin, TYPES[i], strlen(TYPES[i])))
            return true;
    return false;
}

static Slice slice_of(const char *text) {
    return (Slice){(const uint8_t *)text, (const uint8_t *)text + strlen(text)};
}

// Replaces `old`, and if `everywhere` each word like it. Returns the new size, or 0 if it does not fit.
static size_t replace(Slice text, Slice old, Slice new, bool everywhere, uint8_t *out, size_t capacity) {
    size_t size = 0, length = (size_t)(old.end - old.begin);
    for (const uint8_t *at = text.begin; at < text.end; at++) {
        bool matches = at == old.begin ||
                       (everywhere && length < (size_t)(text.end - at) && !memcmp(at, old.begin, length) &&
                        !is_word(at[length]) && (at == text.begin || !is_word(at[-1])));
        Slice part = matches ? new : (Slice){at, at + 1};
        if (size + (size_t)(part.end - part.begin) + 1 > capacity)
            return 0;
        memcpy(out + size, part.begin, (size_t)(part.end - part.begin));
        size += (size_t)(part.end - part.begin);
        if (matches && length == 0)
            out[size++] = *at;
        else if (matches)
            at += length - 1;
    }
    return size;
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other, size_t other_size,
                                 uint8_t *out, size_t capacity, unsigned seed) {
    Slice text = {data, data + size};
    Piece piece = (Piece)(rand_r(&seed) % PIECE_COUNT);
    Slice old = pick(piece, text, &seed), new = pick(piece, (Slice){other, other + other_size}, &seed);
    int choice = rand_r(&seed) % 4;
    if (piece == PIECE_NUMBER && choice)
        new = slice_of(NUMBERS[(size_t)rand_r(&seed) % COUNT(NUMBERS)]);
    else if (is_type(old))
        new = slice_of(TYPES[(size_t)rand_r(&seed) % COUNT(TYPES)]);
    else if (piece == PIECE_LINE && choice < 2)
        old.end = old.begin;
    else if (piece == PIECE_LINE && choice == 2)
        new.end = new.begin;
    bool everywhere = (piece == PIECE_NUMBER || is_type(old)) && old.begin < old.end && rand_r(&seed) % 2;
    return replace(text, old, new, everywhere, out, capacity);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    uint8_t *out = malloc(capacity);
    size_t changed = seed % 8 ? LLVMFuzzerCustomCrossOver(data, size, data, size, out, capacity, seed) : 0;
    memcpy(data, out, changed);
    free(out);
    return changed ? changed : LLVMFuzzerMutate(data, size, capacity);
}
