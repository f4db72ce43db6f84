// A growable string in an arena.
#include "support/text.h"

#include <stdio.h>
#include <string.h>

// Makes room for `length` more bytes and a zero; returns where they go.
static char *reserve(Text *text, size_t length) {
    if (text->length + length >= text->capacity) {
        text->capacity = 2 * text->length + length + 64;
        char *grown = arena_alloc(text->arena, text->capacity);
        text->data = text->length ? memcpy(grown, text->data, text->length) : grown;
    }
    return text->data + text->length;
}

void text_append(Text *text, const void *data, size_t length) {
    if (!length)
        return;
    memcpy(reserve(text, length), data, length);
    text->length += length;
    text->data[text->length] = 0;
}

void text_add(Text *text, const char *string) {
    text_append(text, string, strlen(string));
}

void text_format(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    vsnprintf(reserve(text, length), length + 1, format, arguments);
    va_end(arguments);
    text->length += length;
}

const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}
