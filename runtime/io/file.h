// Whole files: read at once, and written so that a failure leaves what was there before.
#ifndef IO_FILE_H
#define IO_FILE_H

#include "io/array.h"

#include <stdio.h>

#define IO_UNKNOWN_LENGTH UINT64_MAX
#define IO_ANY_SIZE ((uint64_t)INT64_MAX)

// How many bytes of a file are worth reading, to judge by its first: 0 if those are enough to refuse it by.
typedef uint64_t IoLength(const void *start, size_t size);

// Reads a file or a pipe, or standard input for "-": to its end, or until it has what `length_of` asks for,
// if that is not NULL. More than `most` bytes, or IO_LIMIT_INFLATED from a pipe, are refused as soon as that
// is known. The caller frees the result; NULL on failure.
void *io_read_file(const char *path, IoLength *length_of, uint64_t most, size_t *size, IoError *error);

// `extension` has its dot: ".npy".
bool io_has_extension(const char *path, const char *extension);
// Whether two outputs are one file, under any names, or would be once it exists. Devices and pipes never are.
bool io_is_same_output(const char *a, const char *b);
// Refuses an output that is one of the sources, of which "-" is standard input.
bool io_spare_sources(const char *output, int count, const char *const *sources, IoError *error);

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
