// Times calls and compares results, for bench, tune and compare.
#ifndef DRIVER_MEASURE_H
#define DRIVER_MEASURE_H

#include "driver/runner.h"

// Of one call. On the simulator the times are all its estimate.
typedef struct Timing {
    double median, fastest, slowest, spread; // seconds; the spread is between the quartiles
    int64_t calls;
    double operations, bytes;
} Timing;

// Calls for about `seconds`.
Status measure_time(Runner *runner, double seconds, Timing *timing);
// "1.23 ms".
const char *describe_seconds(Arena *arena, double seconds);

typedef struct Difference {
    size_t unequal, beyond_rounding; // elements
    size_t worst;                    // the element that differs most
    double largest, scale;           // by how much, and the largest finite magnitude in the first array
} Difference;

// The arrays have one type and shape. Two NaNs are equal.
Difference measure_difference(const HostArray *a, const HostArray *b);

static inline bool is_result(const IoCall *call, int operand) {
    IoRole role = call->signature->operands[operand].role;
    return role == IO_ROLE_OUT || role == IO_ROLE_INOUT;
}

#endif
