// Errors, memory and files.
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <tilert.h>
#include <unistd.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("gpt2: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(1);
}

void check(int status) {
    if (status != TILE_OK)
        fail("%s", tile_last_error());
}

void *allocate(size_t count, size_t size) {
    size_t bytes = 0;
    void *memory = NULL;
    if (__builtin_mul_overflow(count, size, &bytes) ||
        posix_memalign(&memory, bytes >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE, bytes ? bytes : 1) != 0)
        fail("out of memory");
    // Each token reads all the weights, which are far more small pages than the TLB holds.
    if (bytes >= HUGE_PAGE)
        madvise(memory, bytes, MADV_HUGEPAGE);
    return memset(memory, 0, bytes);
}

File file_open(const char *folder, const char *name) {
    File file = {0};
    if (asprintf(&file.path, "%s/%s", folder, name) < 0)
        fail("out of memory");
    struct stat status;
    int descriptor = open(file.path, O_RDONLY | O_NONBLOCK);
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        fail("%s: %s\nhelp: `make download MODEL=FOLDER` fetches the model", file.path, strerror(errno));
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        fail("%s: is empty, or not a file", file.path);
    file.size = (size_t)status.st_size;
    file.bytes = mmap(NULL, file.size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (file.bytes == MAP_FAILED)
        fail("%s: %s", file.path, strerror(errno));
    close(descriptor);
    return file;
}

void file_close(File *file) {
    munmap((void *)file->bytes, file->size);
    free(file->path);
}

json_t *file_json(const File *file, size_t offset, size_t size) {
    json_error_t error;
    json_t *object = json_loadb(file->bytes + offset, size, 0, &error);
    if (!object)
        fail("%s: damaged JSON on line %d: %s", file->path, error.line, error.text);
    if (!json_is_object(object))
        fail("%s: its JSON is not an object", file->path);
    return object;
}
