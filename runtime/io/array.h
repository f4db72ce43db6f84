// Arrays in the host's memory, and how this folder reports what went wrong.
#ifndef IO_ARRAY_H
#define IO_ARRAY_H

#include "numeric/dtype.h"

// The most bytes that a compressed member of an .npz file may grow to.
#define IO_LIMIT_INFLATED (INT64_C(1) << 34)

// A sentence for the user, without "error:" or a final newline.
typedef struct IoError {
    char text[1024];
    bool is_limit; // [limit] rather than [io]
} IoError;

// Sets the text, whose arguments may include the text so far. Returns false.
bool io_fail(IoError *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Dense and row-major. A zeroed one holds nothing and may be freed.
typedef struct HostArray {
    Dtype dtype;
    int rank;
    int64_t shape[DTYPE_MAX_RANK];
    void *data; // owned; not NULL even if there are no elements
} HostArray;

// Gives an array whose type and shape are set its data: zeros, aligned to a cache line.
bool host_array_allocate(HostArray *array, IoError *error);
void host_array_free(HostArray *array);
size_t host_array_count(const HostArray *array);
size_t host_array_bytes(const HostArray *array);

// A new array of `dtype` with the same elements. Fails if anything but float precision would be lost.
bool host_array_convert(const HostArray *array, Dtype dtype, HostArray *result, IoError *error);

typedef struct ShapeText {
    char text[DTYPE_MAX_RANK * 22 + 3];
} ShapeText;

// "[8, 128]".
ShapeText host_array_shape_text(const HostArray *array);

#endif
