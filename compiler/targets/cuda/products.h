// Products on tensor cores: what the passes and the code generator both need to know of a `dot`.
#ifndef TARGETS_CUDA_PRODUCTS_H
#define TARGETS_CUDA_PRODUCTS_H

#include "targets/cuda/gpus.h"

enum {
    // An mma.sync multiplies MMA_ROWS x MMA_DEPTH_BYTES by MMA_DEPTH_BYTES x MMA_COLUMNS.
    MMA_ROWS = 16,
    MMA_COLUMNS = 8,
    MMA_DEPTH_BYTES = 32,
    // A wgmma has the same depth.
    WGMMA_ROWS = 64,
    WGMMA_LEAST_COLUMNS = 16, // of which every type allows each multiple
    WGMMA_MOST_COLUMNS = 256,
    WGMMA_PANEL_COLUMNS = 64, // in the widest panel of a right operand
    MOST_SUMS = 128,          // that one thread keeps
};

// Whether a product's types and shapes suit mma.sync, and wgmma.
bool uses_tensor_cores(const Op *dot, const CudaOptions *options);
bool suits_warpgroups(const Op *dot);

// The type in which tensor cores take an operand. mma.sync needs a narrow one widened, which is exact.
Dtype multiplied_as(const Op *dot, int side, bool in_warpgroups);
// wgmma keeps only about 14 bits of such a product's sums, so they are added to an accumulator outside it.
bool multiplies_f8(const Op *dot);

// `op` may be NULL.
bool swaps_last_axes(const Op *op);
// An operand, less such a transpose. Side 0 is the left.
Value *stored_operand(const Op *dot, int side);
// Whether the rows of that run along the product's depth.
bool depth_is_along_rows(const Op *dot, int side);
// The `panels` that it is loaded from, or NULL.
const Value *panels_operand(const Op *dot, int side);
// Whether the left operand is made from another product's result, and so need not go through memory.
bool stays_in_registers(const Op *dot);
// What the product is added to as it is stored, or NULL. Tensor cores start from that, so that an accumulator
// needs no second set of registers.
const Value *addend_of(Arena *arena, const Op *store, const Op *dot);

#endif
