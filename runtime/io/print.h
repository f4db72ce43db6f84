// Prints arrays as NumPy's print() does. Allocates nothing, and does not depend on the locale.
#ifndef IO_PRINT_H
#define IO_PRINT_H

#include "numeric/dtype.h"

#include <stdio.h>

// `data` is dense and row-major. No newline follows.
void io_print_array(FILE *stream, Dtype dtype, int rank, const int64_t *shape, const void *data);

typedef struct ScalarText {
    char text[40];
} ScalarText;

// As an array of rank 0 prints. A float has the fewest digits that read back as the same value.
ScalarText io_scalar_text(Dtype dtype, Scalar value);

#endif
