// NumPy's .npy and .npz files.
#ifndef IO_NPY_H
#define IO_NPY_H

#include "io/array.h"

#include <stdio.h>

// Decodes an .npy file, or of an .npz file the member `name` (which may be NULL) or else its only one. An
// array of more than `most` bytes is refused. The error does not name a file.
bool io_decode_array(const void *bytes, size_t size, const char *name, uint64_t most, HostArray *array,
                     IoError *error);
// The same for a file or a pipe that has one array. The error names the file.
bool io_read_array(const char *path, uint64_t most, HostArray *array, IoError *error);

// The IoLength of either kind of file.
uint64_t io_array_file_length(const void *start, size_t size);

// Both save bf16 as float32. A failure to write shows in the stream's error indicator.
bool io_write_npy(FILE *stream, const HostArray *array, IoError *error);
bool io_write_npz(FILE *stream, int count, const char *const *names, const HostArray *arrays, IoError *error);

#endif
