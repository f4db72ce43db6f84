// Whole files: read at once, and written so that a failure leaves what was there before.
#ifndef IO_FILE_H
#define IO_FILE_H

#include "io/array.h"

#include <stdio.h>

// Reads a file or a pipe, or standard input for "-". The caller frees the result; NULL on failure.
// If `is_known` is not NULL and rejects the first bytes, no more are read: they are enough to refuse it by.
void *io_read_file(const char *path, bool (*is_known)(const void *start, size_t size), size_t *size,
                   IoError *error);

// A file that takes its name only when it is complete. "-", a device or a pipe is written directly.
typedef struct OutputFile {
    FILE *stream;
    char *path;      // where it will be
    char *temporary; // where it is until then, or NULL
    bool unnamed;    // it has no name yet, so even a killed process leaves nothing behind
} OutputFile;

// On failure there is nothing to discard.
bool output_open(OutputFile *file, const char *path, IoError *error);
// Gives all the files their names, or, if writing any of them failed, none. Either way they are closed.
bool output_commit(OutputFile *files, int count, IoError *error);
void output_discard(OutputFile *files, int count);

// The three steps for one file.
bool io_write_file(const char *path, const void *data, size_t size, IoError *error);

#endif
