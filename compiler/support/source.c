// Reads source files, and shows positions in them.
#include "support/source.h"

#include "support/limits.h"

#include <errno.h>
#include <stdio.h>

enum {
    TAB_WIDTH = 4,
    WINDOW_BEFORE = 100, // bytes of a long line that are shown ahead of the caret
    WINDOW_WIDTH = 200,  // and in all
};

SourceFile *source_from_text(Arena *arena, const char *path, const char *text, size_t length) {
    if (length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0) {
        text += 3;
        length -= 3;
    }
    SourceFile *file = ARENA_NEW(arena, SourceFile);
    file->path = arena_string(arena, path, strlen(path));
    file->text = text = arena_string(arena, text, length);
    file->length = (uint32_t)length;
    VEC_PUSH(arena, &file->line_starts, 0);
    for (uint32_t at = 0; at < length; at++)
        if (text[at] == '\n' || (text[at] == '\r' && text[at + 1] != '\n'))
            VEC_PUSH(arena, &file->line_starts, at + 1);
    return file;
}

SourceFile *source_read(Arena *arena, const char *path) {
    bool is_standard_input = strcmp(path, "-") == 0;
    FILE *stream = is_standard_input ? stdin : fopen(path, "rb");
    if (!stream)
        return NULL;
    Text text = {.arena = arena};
    char buffer[BUFSIZ];
    for (size_t count;
         text.length <= LIMIT_SOURCE_BYTES && (count = fread(buffer, 1, sizeof buffer, stream));)
        text_append(&text, buffer, count);
    int error = ferror(stream) ? errno : text.length > LIMIT_SOURCE_BYTES ? EFBIG : 0;
    if (!is_standard_input)
        fclose(stream);
    errno = error;
    if (error)
        return NULL;
    return source_from_text(arena, is_standard_input ? "<stdin>" : path, text_string(&text), text.length);
}

static bool is_continuation(char byte) {
    return ((unsigned char)byte & 0xC0) == 0x80;
}

int source_decode(const char *text, uint32_t *code) {
    static const uint32_t SMALLEST[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char lead = (unsigned char)text[0];
    int length = lead < 0x80 ? 1 : lead < 0xC0 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF8 ? 4 : 0;
    *code = length > 1 ? lead & (0x7Fu >> length) : lead;
    for (int i = 1; i < length; i++) {
        if (!is_continuation(text[i]))
            return 0;
        *code = *code << 6 | ((unsigned char)text[i] & 0x3F);
    }
    bool is_surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code < SMALLEST[length] || *code > 0x10FFFF || is_surrogate ? 0 : length;
}

// The line that holds a byte, from 0.
static int line_of(const SourceFile *file, uint32_t offset) {
    int low = 0, high = file->line_starts.count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        *(file->line_starts.items[middle] <= offset ? &low : &high) = middle;
    }
    return low;
}

Position source_position(Span span) {
    if (!span.file)
        return (Position){0, 0};
    int line = line_of(span.file, span.begin), column = 1;
    for (uint32_t at = span.file->line_starts.items[line]; at < span.begin; at++)
        column += at >= span.file->length || !is_continuation(span.file->text[at]);
    return (Position){line + 1, column};
}

void source_print_position(Text *out, Span span) {
    Position position = source_position(span);
    if (span.file)
        text_format(out, "%s:%d:%d", span.file->path, position.line, position.column);
    else
        text_add(out, "tilec");
}

// Terminal cells: none for combining marks, two for East Asian scripts and emoji.
static int cells_of(uint32_t code) {
    static const struct {
        uint32_t first, last;
        int cells;
    } RANGES[] = {
        {0x0300, 0x036F, 0}, {0x1100, 0x115F, 2}, {0x200B, 0x200F, 0},   {0x2E80, 0xA4CF, 2},
        {0xAC00, 0xD7A3, 2}, {0xF900, 0xFAFF, 2}, {0xFE00, 0xFE0F, 0},   {0xFEFF, 0xFEFF, 0},
        {0xFF00, 0xFF60, 2}, {0xFFE0, 0xFFE6, 2}, {0x1F300, 0x1FAFF, 2}, {0x20000, 0x3FFFD, 2},
    };
    for (int i = 0; i < COUNT_OF(RANGES); i++)
        if (code >= RANGES[i].first && code <= RANGES[i].last)
            return RANGES[i].cells;
    return 1;
}

static void repeat(Text *out, char character, int count) {
    for (int i = 0; i < count; i++)
        text_append(out, &character, 1);
}

// Appends the character at `*at` as a terminal can safely show it, and returns the cells that it takes.
static int show_character(Text *out, const char *text, uint32_t *at, int column) {
    uint32_t code;
    int length = source_decode(text + *at, &code), cells = 1;
    if (length && code == '\t') {
        cells = TAB_WIDTH - column % TAB_WIDTH;
        repeat(out, ' ', cells);
    } else if (!length || code < ' ' || (code >= 0x7F && code < 0xA0)) {
        text_add(out, "?");
    } else {
        cells = cells_of(code);
        text_append(out, text + *at, (size_t)length);
    }
    *at += length ? (uint32_t)length : 1;
    return cells;
}

void source_print_excerpt(Text *out, Span span) {
    const SourceFile *file = span.file;
    if (!file || span.begin > file->length)
        return;
    const char *text = file->text;
    int line = line_of(file, span.begin);
    uint32_t start = file->line_starts.items[line];
    uint32_t end = line + 1 < file->line_starts.count ? file->line_starts.items[line + 1] : file->length;
    while (end > start && (text[end - 1] == '\n' || text[end - 1] == '\r'))
        end--;
    uint32_t at = start;
    if (end - start > WINDOW_WIDTH && span.begin - start > WINDOW_BEFORE)
        for (at = span.begin - WINDOW_BEFORE; at < span.begin && is_continuation(text[at]);)
            at++;
    uint32_t stop = end - at > WINDOW_WIDTH ? at + WINDOW_WIDTH : end;

    size_t before = out->length;
    text_format(out, "%5d", line + 1);
    int gutter = (int)(out->length - before), column = at > start ? 3 : 0, indent = column, marked = 0;
    text_add(out, at > start ? " | ..." : " | ");
    while (at < stop) {
        uint32_t here = at;
        int cells = show_character(out, text, &at, column);
        column += cells;
        indent += here < span.begin ? cells : 0;
        marked += here >= span.begin && here < span.end ? cells : 0;
    }
    text_add(out, at < end ? "...\n" : "\n");
    repeat(out, ' ', gutter);
    text_add(out, " | ");
    repeat(out, ' ', indent);
    text_add(out, "^");
    repeat(out, '~', marked - 1);
    text_add(out, "\n");
}
