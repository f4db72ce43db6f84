// Text is split into words, a word into bytes, and then neighbours are merged in the order of merges.txt.
#include "tokenizer.h"

#include "support.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define END_OF_TEXT "<|endoftext|>"
// Unicode's White_Space, which is not quite PCRE2's \s.
#define SPACE "\\t-\\r\\x{85}\\p{Z}"
static const char WORD[] = "'(?:[sdmt]|ll|ve|re)| ?\\p{L}+| ?\\p{N}+| ?[^" SPACE "\\p{L}\\p{N}]+"
                           "|[" SPACE "]+(?![^" SPACE "])|[" SPACE "]+";

enum { BYTES = 256, NO_TOKEN = -1 };

typedef struct Merge {
    int32_t left, right, result;
    int rank; // the lowest is applied first
} Merge;

struct Tokenizer {
    int vocabulary;
    Spelling *spellings;
    int32_t byte_tokens[BYTES], end_of_text;
    Merge *merges; // sorted by their pairs
    size_t merge_count;
    pcre2_code *word;
};

// The files write a byte as its Latin-1 character if that is visible, and the others as U+0100 onwards.
static void map_characters(int byte_of[2 * BYTES]) {
    memset(byte_of, -1, sizeof(int[2 * BYTES]));
    for (int byte = 0, next = BYTES; byte < BYTES; byte++) {
        bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        byte_of[visible ? byte : next++] = byte;
    }
}

// `key` is valid UTF-8, since it came from JSON.
static Spelling spell(const File *file, const int byte_of[2 * BYTES], const char *key) {
    Spelling spelling = {allocate(strlen(key), 1), 0};
    for (const unsigned char *at = (const unsigned char *)key; *at; at++) {
        int character = *at;
        if (character >= 0x80)
            character = (character & 0x3F) << 6 | (*++at & 0x3F);
        if (character >= 2 * BYTES || byte_of[character] < 0)
            fail("%s: '%s' has a character that stands for no byte", file->path, key);
        spelling.bytes[spelling.size++] = (char)byte_of[character];
    }
    return spelling;
}

static int32_t token_named(const json_t *names, const char *name, size_t size) {
    const json_t *token = json_object_getn(names, name, size);
    return token ? (int32_t)json_integer_value(token) : NO_TOKEN;
}

static json_t *read_vocabulary(Tokenizer *tokenizer, const char *folder) {
    File file = file_open(folder, "vocab.json");
    json_t *names = file_json(&file, 0, file.size), *value = NULL;
    const char *key = NULL;
    int byte_of[2 * BYTES], bytes_found = 0;
    map_characters(byte_of);
    json_object_foreach(names, key, value) {
        json_int_t token = json_is_integer(value) ? json_integer_value(value) : NO_TOKEN;
        if (token < 0 || token >= tokenizer->vocabulary || tokenizer->spellings[token].bytes)
            fail("%s: '%s' needs a number of its own, below %d", file.path, key, tokenizer->vocabulary);
        Spelling spelling = tokenizer->spellings[token] = spell(&file, byte_of, key);
        if (spelling.size == 1) {
            tokenizer->byte_tokens[(unsigned char)spelling.bytes[0]] = (int32_t)token;
            bytes_found++;
        }
    }
    if (bytes_found != BYTES)
        fail("%s: has tokens for only %d of the %d bytes", file.path, bytes_found, BYTES);
    tokenizer->end_of_text = token_named(names, END_OF_TEXT, strlen(END_OF_TEXT));
    file_close(&file);
    return names;
}

static int compare_pairs(const void *first, const void *second) {
    const Merge *a = first, *b = second;
    return a->left != b->left ? a->left - b->left : a->right - b->right;
}

// A line is two tokens with a space between them.
static bool parse_merge(const json_t *names, const char *line, size_t size, Merge *merge) {
    const char *space = memchr(line, ' ', size);
    if (!space)
        return false;
    size_t left = (size_t)(space - line), right = size - left - 1;
    char *joined = allocate(size, 1);
    memcpy(joined, line, left);
    memcpy(joined + left, space + 1, right);
    merge->left = token_named(names, line, left);
    merge->right = token_named(names, space + 1, right);
    merge->result = token_named(names, joined, left + right);
    free(joined);
    return merge->left != NO_TOKEN && merge->right != NO_TOKEN && merge->result != NO_TOKEN;
}

static void read_merges(Tokenizer *tokenizer, const char *folder, const json_t *names) {
    File file = file_open(folder, "merges.txt");
    tokenizer->merges = allocate(file.size / 2 + 1, sizeof(Merge));
    int number = 0;
    for (size_t at = 0, size = 0; at < file.size; at += size + 1) {
        const char *line = file.bytes + at, *end = memchr(line, '\n', file.size - at);
        size = end ? (size_t)(end - line) : file.size - at;
        size_t used = size - (size > 0 && line[size - 1] == '\r');
        Merge merge = {.rank = ++number};
        if (used == 0 || (number == 1 && used >= 8 && memcmp(line, "#version", 8) == 0))
            continue;
        if (!parse_merge(names, line, used, &merge))
            fail("%s:%d: is not a pair of tokens of vocab.json that make a third", file.path, number);
        tokenizer->merges[tokenizer->merge_count++] = merge;
    }
    qsort(tokenizer->merges, tokenizer->merge_count, sizeof(Merge), compare_pairs);
    file_close(&file);
}

Tokenizer *tokenizer_load(const char *folder, int vocabulary) {
    Tokenizer *tokenizer = allocate(1, sizeof *tokenizer);
    tokenizer->vocabulary = vocabulary;
    tokenizer->spellings = allocate((size_t)vocabulary, sizeof(Spelling));
    json_t *names = read_vocabulary(tokenizer, folder);
    read_merges(tokenizer, folder, names);
    json_decref(names);
    int error = 0;
    PCRE2_SIZE offset = 0;
    tokenizer->word =
        pcre2_compile((PCRE2_SPTR)WORD, PCRE2_ZERO_TERMINATED, PCRE2_UTF, &error, &offset, NULL);
    if (!tokenizer->word)
        fail("PCRE2 cannot compile the tokenizer's pattern (error %d)", error);
    return tokenizer;
}

void tokenizer_free(Tokenizer *tokenizer) {
    for (int token = 0; token < tokenizer->vocabulary; token++)
        free(tokenizer->spellings[token].bytes);
    free(tokenizer->spellings);
    free(tokenizer->merges);
    pcre2_code_free(tokenizer->word);
    free(tokenizer);
}

static const Merge *first_merge(const Tokenizer *tokenizer, const int32_t *tokens, size_t count) {
    const Merge *first = NULL;
    for (size_t i = 0; i + 1 < count; i++) {
        Merge pair = {.left = tokens[i], .right = tokens[i + 1]};
        const Merge *merge =
            bsearch(&pair, tokenizer->merges, tokenizer->merge_count, sizeof pair, compare_pairs);
        if (merge && (!first || merge->rank < first->rank))
            first = merge;
    }
    return first;
}

// These write at most a token for each byte, and return how many.
static size_t encode_word(const Tokenizer *tokenizer, const char *word, size_t size, int32_t *tokens) {
    for (size_t i = 0; i < size; i++)
        tokens[i] = tokenizer->byte_tokens[(unsigned char)word[i]];
    size_t count = size;
    for (const Merge *merge; (merge = first_merge(tokenizer, tokens, count));) {
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            bool matches = i + 1 < count && tokens[i] == merge->left && tokens[i + 1] == merge->right;
            tokens[kept++] = matches ? merge->result : tokens[i];
            i += matches;
        }
        count = kept;
    }
    return count;
}

static size_t encode_words(const Tokenizer *tokenizer, const char *text, size_t size, int32_t *tokens) {
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    size_t count = 0;
    // Every character is part of some word, and the first match checks the encoding of them all.
    for (size_t at = 0, end = 0; at < size; at = end) {
        uint32_t options = at ? PCRE2_NO_UTF_CHECK : 0;
        int status = pcre2_match(tokenizer->word, (PCRE2_SPTR)text, size, at, options, match, NULL);
        if (status < 0) {
            PCRE2_UCHAR reason[128];
            pcre2_get_error_message(status, reason, sizeof reason);
            fail("cannot read the prompt: %s", (const char *)reason);
        }
        end = pcre2_get_ovector_pointer(match)[1];
        count += encode_word(tokenizer, text + at, end - at, tokens + count);
    }
    pcre2_match_data_free(match);
    return count;
}

int32_t *tokenizer_encode(const Tokenizer *tokenizer, const char *text, int *count) {
    int32_t *tokens = allocate(strlen(text) + 1, sizeof *tokens), *next = tokens;
    for (const char *end; tokenizer->end_of_text != NO_TOKEN && (end = strstr(text, END_OF_TEXT));) {
        next += encode_words(tokenizer, text, (size_t)(end - text), next);
        *next++ = tokenizer->end_of_text;
        text = end + strlen(END_OF_TEXT);
    }
    next += encode_words(tokenizer, text, strlen(text), next);
    *count = (int)(next - tokens);
    return tokens;
}

Spelling tokenizer_decode(const Tokenizer *tokenizer, int32_t token) {
    Spelling spelling = tokenizer->spellings[token];
    return spelling.bytes ? spelling : (Spelling){"", 0};
}
