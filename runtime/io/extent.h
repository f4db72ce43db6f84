// Evaluates run-time extents in the text that the compiler gives them, such as "cdiv(M, 8) * 2".
#ifndef IO_EXTENT_H
#define IO_EXTENT_H

#include <stdint.h>

typedef enum ExtentStatus {
    EXTENT_OK,
    EXTENT_MALFORMED,    // not an expression of these dims; any text is safe to try
    EXTENT_UNKNOWN,      // it uses a dim whose value is negative, which stands for unknown
    EXTENT_OUT_OF_RANGE, // it overflows, or is not within 0 to 2^31 - 1
} ExtentStatus;

ExtentStatus extent_evaluate(const char *text, int dim_count, const char *const *dims, const int64_t *values,
                             int64_t *extent);

#endif
