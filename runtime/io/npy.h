// NumPy's .npy and .npz files.
#ifndef IO_NPY_H
#define IO_NPY_H

#include "io/array.h"

#include <stdio.h>

// Reads an .npy file, or from an .npz file the member `name` (which may be NULL) or else its only one. The
// contents say which it is, so `path` may be a pipe. The error names the file.
bool io_read_array(const char *path, const char *name, HostArray *array, IoError *error);
// The same from a file's bytes. The error does not name a file.
bool io_decode_array(const void *bytes, size_t size, const char *name, HostArray *array, IoError *error);

// Whether the bytes begin as either kind of file does.
bool io_is_array_file(const void *start, size_t size);

// Both save bf16 as float32. A failure to write shows in the stream's error indicator.
bool io_write_npy(FILE *stream, const HostArray *array, IoError *error);
bool io_write_npz(FILE *stream, int count, const char *const *names, const HostArray *arrays, IoError *error);

#endif
