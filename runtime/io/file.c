// Reads whole files, and replaces files atomically.
#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_BYTES = 4096 };

typedef struct Reading {
    char *data;
    size_t size, capacity;
} Reading;

static uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

// Reads what has arrived, into a buffer that grows to `room` when it is full. Returns as read does.
static ssize_t read_more(int descriptor, Reading *reading, size_t room) {
    if (reading->size == reading->capacity) {
        char *grown = realloc(reading->data, room);
        if (!grown)
            return -1;
        *reading = (Reading){grown, reading->size, room};
    }
    ssize_t count = 0;
    do
        count = read(descriptor, reading->data + reading->size, reading->capacity - reading->size);
    while (count < 0 && errno == EINTR);
    reading->size += count > 0 ? (size_t)count : 0;
    return count;
}

// Room for all of a regular file, or else for twice what has come. One byte more lets a read find the end.
static uint64_t next_room(uint64_t size, uint64_t file_size, uint64_t most) {
    uint64_t wanted = size <= file_size ? file_size + 1 : 2 * size;
    return smaller(wanted, most + 1);
}

static bool read_all(int descriptor, IoLength *length_of, uint64_t most, Reading *reading, IoError *error) {
    struct stat status;
    bool is_regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    uint64_t file_size = is_regular ? (uint64_t)status.st_size : 0, length = IO_UNKNOWN_LENGTH;
    most = is_regular ? most : smaller(most, IO_LIMIT_INFLATED);
    for (uint64_t room = FIRST_BYTES; reading->size < length;) {
        ssize_t count = read_more(descriptor, reading, room);
        if (count <= 0)
            return count == 0 || io_fail(error, "%s", strerror(errno));
        if (length_of && length == IO_UNKNOWN_LENGTH)
            length = length_of(reading->data, reading->size);
        // What is known to be coming: a pipe has only its header to go by.
        uint64_t coming = length == IO_UNKNOWN_LENGTH ? file_size : length;
        if (is_regular)
            coming = smaller(coming, file_size);
        error->is_limit = coming > most || reading->size > most;
        if (error->is_limit)
            return io_fail(error, "it is larger than %" PRIu64 " MiB", most >> 20);
        room = next_room(reading->size, file_size, smaller(length, most));
    }
    return true;
}

void *io_read_file(const char *path, IoLength *length_of, uint64_t most, size_t *size, IoError *error) {
    bool is_stdin = strcmp(path, "-") == 0;
    int descriptor = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    Reading reading = {0};
    error->is_limit = false;
    bool done = descriptor < 0 ? io_fail(error, "%s", strerror(errno))
                               : read_all(descriptor, length_of, most, &reading, error);
    if (descriptor >= 0 && !is_stdin)
        close(descriptor);
    *size = reading.size;
    if (done)
        return reading.data;
    free(reading.data);
    io_fail(error, "cannot read '%s': %s", path, error->text);
    return NULL;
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

static bool is_same_node(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool io_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcmp(dot, extension) == 0;
}

bool io_is_same_output(const char *a, const char *b) {
    struct stat first, second;
    if (strcmp(a, "-") == 0 || strcmp(b, "-") == 0)
        return false;
    if (stat(a, &first) == 0)
        return S_ISREG(first.st_mode) && stat(b, &second) == 0 && is_same_node(&first, &second);
    char *folders[] = {beside(a, "."), beside(b, ".")};
    bool same = folders[0] && folders[1] && strcmp(basename(a), basename(b)) == 0 &&
                stat(folders[0], &first) == 0 && stat(folders[1], &second) == 0 &&
                is_same_node(&first, &second);
    free(folders[0]);
    free(folders[1]);
    return same;
}

bool io_spare_sources(const char *output, int count, const char *const *sources, IoError *error) {
    error->is_limit = false;
    for (int i = 0; i < count; i++)
        if (io_is_same_output(strcmp(sources[i], "-") == 0 ? "/dev/stdin" : sources[i], output))
            return io_fail(error, "the output '%s' is also an input; choose another name", output);
    return true;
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
