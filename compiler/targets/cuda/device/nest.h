// Loop nests, shared among a block's threads by a layout. A thread's points are straight-line code, inside
// loops where there are many. An axis along which a nest touches registers never has a loop.
#ifndef TARGETS_CUDA_DEVICE_NEST_H
#define TARGETS_CUDA_DEVICE_NEST_H

#include "targets/cuda/device/device.h"

typedef struct ThreadNest {
    Device *device;
    NestUses uses;
    ThreadLayout layout;
    int width;                         // of a vector, along the lane axis
    unsigned unrolled;                 // axes
    bool unrolls_depth;                // of its product
    int64_t least_periods[LIMIT_RANK]; // positions that must be in one stretch of code
} ThreadNest;

// One vector of a thread's.
typedef struct NestPoint {
    Point point;
    LlvmValue is_inside; // a layout may reach past the tile
} NestPoint;

// The loops over some of a nest's axes, and the points in one pass of them, in row-major order.
typedef struct Sweep {
    Nest loops;
    bool repeats; // there is more than one pass
    VEC(NestPoint) points;
} Sweep;

// It emits any barrier that the op needs first.
ThreadNest thread_nest_of(Device *device, const Op *op);
// A pass has about `most` points, unless unrolled axes make it more.
Sweep sweep_begin(const ThreadNest *nest, unsigned axes, int most);
void sweep_end(const ThreadNest *nest, const Sweep *sweep);
// The points of two sweeps over different axes, as one.
NestPoint nest_point_join(const ThreadNest *nest, const NestPoint *a, const NestPoint *b);
// Starts on a point: loads and stores happen only if `is_active`.
Evaluation evaluation_at(Device *device, int width, LlvmValue is_active);
// Whether this thread should compute a point for a store to `ref`. Of the threads that differ only in
// `copy_bits`, each writes its own registers, but only the first writes memory.
LlvmValue nest_writes(const ThreadNest *nest, const DeviceRef *ref, const NestPoint *point,
                      unsigned copy_bits);
// The bits of a thread's number that move it along none of a nest's axes.
unsigned nest_copy_bits(const ThreadNest *nest);
// How far some bits of the thread's number move it along an axis, as i64; NULL if they do not.
LlvmValue thread_offset(Device *device, const ThreadLayout *layout, int axis, unsigned thread_bits);
// The number that some bits of the thread's number make, once the others are dropped, times a power of two.
Coordinate thread_field(Device *device, unsigned thread_bits, int64_t scale);

void nest_emit_store(Device *device, const Op *op);
void nest_emit_scatter(Device *device, const Op *op);
// Stores a vector at each of some points of one pass, where nest_writes says so.
void nest_store_vectors(const ThreadNest *nest, const DeviceRef *to, const NestPoint *points,
                        const LlvmValue *vectors, int count);

// async_copy.c
void nest_emit_async_copy(Device *device, const Op *op);
void device_emit_async_wait(Device *device, const Op *op);

// reduce.c. Stores the result to `to`, or returns it if that is NULL.
LlvmValue nest_emit_reduction(const ThreadNest *nest, const DeviceRef *to);

// dot.c and mma.c

// The part of a product's result that a thread works on at a time.
typedef struct ProductTile {
    const ThreadNest *nest;
    const Op *dot;
    NestPoint batch;
    Sweep rows, columns;
    LlvmValue *sums; // a variable for each row and each vector of columns
} ProductTile;

void nest_emit_product(ThreadNest *nest);
// Adds the whole product to the sums.
void multiply_on_tensor_cores(const ProductTile *tile);

// Four registers: those of one left fragment, or of two right ones.
typedef struct Quad {
    LlvmValue words[4];
} Quad;

// For two of this thread's rows, from `rows`.
Quad mma_left_fragment(const ProductTile *tile, const NestPoint *rows, int64_t depth);
// That part of an instruction's name, such as "k16.f32.bf16.bf16", with `layouts` after its first word.
const char *mma_depth_and_types(const ProductTile *tile, const char *layouts);

#endif
