// What vmap and @devices share: they give a kernel's operands further axes, and have its code use one element
// along those.
#ifndef FRONT_KERNELS_BATCH_H
#define FRONT_KERNELS_BATCH_H

#include "front/kernels/grid.h"

enum { UNBATCHED = -1 };

typedef struct Batch {
    Lower *lower;
    Func *func;
    int rank; // how many axes are added
    const Size *sizes[LIMIT_RANK];
    const char *element; // "batch element" or "device", for messages
    int *axes;           // for each operand, where the first of those is
    const Type **types;  // that the operands had
    Map elements;        // the views that batch_narrow has made
} Batch;

// Reads the settings OPERAND = AXIS and OPERAND = None, from item `first` of the list on, and gives the
// operands their new types. It passes over the settings NAME: SIZE. Returns false on error.
bool batch_widen_operands(Batch *batch, const Node *settings, int first, Span span);
// The number of the operand that `value` is, if that is batched; else -1.
int batch_operand(const Batch *batch, const Value *value);
// Makes the region use the element at these indices of each batched operand.
void batch_narrow(Batch *batch, Region *region, Value *const *indices);

#endif
