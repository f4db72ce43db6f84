// Separable axes of a grid. Along one of these, each position of a written block depends only on the same
// position of the other blocks, and nothing depends on the index itself: the rows of a product, or the
// columns of a sum down columns. The results are then the same however the arrays are cut along it, so the
// compiler may choose other blocks than the source did.
#ifndef ANALYSIS_SEPARABLE_H
#define ANALYSIS_SEPARABLE_H

#include "analysis/dataflow.h"

typedef struct Separable {
    int64_t size;       // of the blocks that move along it
    const Size *extent; // of their arrays
    Values values;      // the blocks, scratch and tiles that have the axis
    Map axes;           // for separable_axis_of
} Separable;

// Whether a parallel axis of a kernel's grid is separable; if so fills `separable`.
bool separable_find(const Dataflow *dataflow, const Op *grid, int axis, Separable *separable);
// Which of a value's axes it is, or -1.
int separable_axis_of(const Separable *separable, const Value *value);

#endif
