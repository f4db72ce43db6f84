// What every part of the host needs. These end the program rather than fail.
#ifndef SUPPORT_H
#define SUPPORT_H

#include <jansson.h>
#include <stddef.h>

typedef struct File {
    char *path;
    const char *bytes;
    size_t size;
} File;

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
// Takes what a kernel returned.
void check(int status);

// Zeros, aligned to a cache line, to be given to free().
void *allocate(size_t count, size_t size);

File file_open(const char *folder, const char *name);
void file_close(File *file);
// The object that `size` bytes of the file hold, from `offset`.
json_t *file_json(const File *file, size_t offset, size_t size);

#endif
