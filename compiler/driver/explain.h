// tilec --explain: what each diagnostic code means, with a wrong example and a right one.
#ifndef DRIVER_EXPLAIN_H
#define DRIVER_EXPLAIN_H

#include <stdbool.h>
#include <stdio.h>

// "all" lists the codes. False if there is no such code.
bool explain_print(FILE *stream, const char *code);

#endif
