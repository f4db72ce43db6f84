// Arrays written on a command line.
#ifndef IO_LITERAL_H
#define IO_LITERAL_H

#include "io/array.h"

// Whether `text` is meant as a number, a truth value or a bracketed list, rather than as a path.
bool io_is_literal(const char *text);
// "4", "-1e-3", "true", "[[1, 2], [3, 4]]". The result is bool, i64, u64 or f64.
bool io_parse_literal(const char *text, HostArray *array, IoError *error);

// Whether `text` is zeros, ones, iota or random.
bool io_is_pattern(const char *text);
// Fills an allocated array. Random floats are standard normal and random integers are 0 to 9; the same
// `seed` gives the same ones.
void io_fill_pattern(const char *text, const char *seed, HostArray *array);

#endif
