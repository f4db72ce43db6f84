// Reads whole files, and replaces files atomically.
#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Past this, an endless device or pipe is refused rather than read until memory runs out.
#define LONGEST_STREAM ((size_t)IO_LIMIT_INFLATED)

enum { FIRST_BYTES = 4096 };

static void *read_all(FILE *stream, bool (*is_known)(const void *, size_t), size_t *size) {
    struct stat status;
    bool is_regular = fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode);
    size_t expected = is_regular ? (size_t)status.st_size : 0;
    char *data = NULL;
    *size = 0;
    for (size_t capacity = FIRST_BYTES;; capacity = capacity <= expected ? expected + 1 : 2 * capacity) {
        errno = EFBIG;
        char *grown = is_regular || capacity <= LONGEST_STREAM ? realloc(data, capacity) : NULL;
        if (!grown)
            break;
        data = grown;
        *size += fread(data + *size, 1, capacity - *size, stream);
        if (ferror(stream))
            break;
        if (*size < capacity || (is_known && !is_known(data, *size)))
            return data;
    }
    free(data);
    return NULL;
}

void *io_read_file(const char *path, bool (*is_known)(const void *start, size_t size), size_t *size,
                   IoError *error) {
    FILE *stream = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    void *data = stream ? read_all(stream, is_known, size) : NULL;
    error->is_limit = false;
    if (!data)
        io_fail(error, "cannot read '%s': %s", path, strerror(errno));
    if (stream && stream != stdin)
        fclose(stream);
    return data;
}

static bool cannot_write(const char *path, IoError *error) {
    error->is_limit = false;
    return io_fail(error, "cannot write '%s': %s", path, strerror(errno));
}

static bool is_written_directly(const char *path) {
    struct stat status;
    return strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0 ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

// `name` in the folder of `path`.
static char *beside(const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    char *result = NULL;
    return asprintf(&result, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name) < 0 ? NULL : result;
}

// Creates a new file beside the output, or links `descriptor` there. Returns -1 on failure.
static int create_temporary(OutputFile *file, int descriptor) {
    char name[64], link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    for (int attempt = 0;; attempt++) {
        snprintf(name, sizeof name, ".tile-%ld-%d.tmp", (long)getpid(), attempt);
        char *path = beside(file->path, name);
        if (!path)
            return -1;
        int result = descriptor < 0 ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)
                                    : linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
        if (result >= 0) {
            file->temporary = path;
            return result;
        }
        free(path);
        if (errno != EEXIST)
            return -1;
    }
}

static FILE *open_replacement(OutputFile *file) {
    char *folder = beside(file->path, ".");
    int descriptor = -1;
    if (folder && access("/proc/self/fd", X_OK) == 0)
        descriptor = open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    free(folder);
    file->unnamed = descriptor >= 0;
    if (!file->unnamed)
        descriptor = create_temporary(file, -1);
    if (descriptor < 0)
        return NULL;
    struct stat earlier;
    if (stat(file->path, &earlier) == 0)
        fchmod(descriptor, earlier.st_mode & 0777);
    FILE *stream = fdopen(descriptor, "wb");
    if (!stream)
        close(descriptor);
    return stream;
}

bool output_open(OutputFile *file, const char *path, IoError *error) {
    bool is_stdout = strcmp(path, "-") == 0, direct = is_stdout || is_written_directly(path);
    // A symbolic link stays, and what it points at is replaced.
    *file = (OutputFile){.path = direct ? NULL : realpath(path, NULL)};
    if (!file->path)
        file->path = strdup(is_stdout ? "standard output" : path);
    if (file->path)
        file->stream = is_stdout ? stdout : direct ? fopen(path, "wbe") : open_replacement(file);
    if (file->stream)
        return true;
    cannot_write(path, error);
    output_discard(file, 1);
    return false;
}

static bool finish(OutputFile *file) {
    if (fflush(file->stream) != 0 || ferror(file->stream))
        return false;
    if (file->unnamed && create_temporary(file, fileno(file->stream)) < 0)
        return false;
    FILE *stream = file->stream;
    file->stream = NULL;
    return stream == stdout || fclose(stream) == 0;
}

bool output_commit(OutputFile *files, int count, IoError *error) {
    bool done = true;
    for (int i = 0; done && i < count; i++)
        done = finish(&files[i]) || cannot_write(files[i].path, error);
    for (int i = 0; done && i < count; i++) {
        if (!files[i].temporary)
            continue;
        done = rename(files[i].temporary, files[i].path) == 0 || cannot_write(files[i].path, error);
        if (done) {
            free(files[i].temporary);
            files[i].temporary = NULL;
        }
    }
    output_discard(files, count);
    return done;
}

void output_discard(OutputFile *files, int count) {
    for (int i = 0; i < count; i++) {
        if (files[i].stream && files[i].stream != stdout)
            fclose(files[i].stream);
        if (files[i].temporary)
            unlink(files[i].temporary);
        free(files[i].temporary);
        free(files[i].path);
        files[i] = (OutputFile){0};
    }
}

bool io_write_file(const char *path, const void *data, size_t size, IoError *error) {
    OutputFile file;
    if (!output_open(&file, path, error))
        return false;
    if (size)
        fwrite(data, 1, size, file.stream);
    return output_commit(&file, 1, error);
}
