// Source files, and positions in them.
#ifndef SUPPORT_SOURCE_H
#define SUPPORT_SOURCE_H

#include "support/text.h"
#include "support/vec.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct SourceFile {
    const char *path; // as the user would type it; "<stdin>" for -
    const char *text; // without a byte-order mark; zero-terminated
    uint32_t length;
    VEC(uint32_t) line_starts;
} SourceFile;

// Bytes [begin, end) of a file. A zeroed span is no position.
typedef struct Span {
    const SourceFile *file;
    uint32_t begin, end;
} Span;

typedef struct Position {
    int line, column; // from 1; the column counts characters
} Position;

SourceFile *source_from_text(Arena *arena, const char *path, const char *text, size_t length);
// Reads a file, or standard input for "-". NULL with errno set if it cannot.
SourceFile *source_read(Arena *arena, const char *path);

// The bytes of the UTF-8 character at `text`, whose code point it stores; 0 if there is no valid one.
int source_decode(const char *text, uint32_t *code);

Position source_position(Span span);
// Appends "FILE:LINE:COL".
void source_print_position(Text *out, Span span);
// Appends the numbered source line and the caret under it, each ending in a newline.
void source_print_excerpt(Text *out, Span span);

#endif
