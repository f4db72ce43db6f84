// How much arithmetic a call does, for bench's GFLOP/s.
#ifndef DRIVER_OPERATIONS_H
#define DRIVER_OPERATIONS_H

#include "io/call.h"
#include "ir/ir.h"

// For the module's last function: two for each term of a product, and one for each element of any other
// arithmetic on tiles. Where data steers the call, the longer branch counts, and one pass of a loop.
double count_operations(const Module *module, const IoCall *call);

#endif
