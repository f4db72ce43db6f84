// Thread layouts (ThreadLayout, in ir/ir.h), and the loop nests that have them.
#ifndef TARGETS_CUDA_LAYOUT_H
#define TARGETS_CUDA_LAYOUT_H

#include "analysis/fusion.h"
#include "targets/cuda/products.h"

enum { VECTOR_BYTES = 16 }; // of the widest load or store

// One in which every thread holds everything.
ThreadLayout layout_replicated(int thread_bits);
// The bits of a position along `axis` that come from the thread's number.
unsigned layout_position_bits(const ThreadLayout *layout, int axis);
// The bits of a thread's number that move it along any of `axes`.
unsigned layout_thread_bits(const ThreadLayout *layout, unsigned axes);
// Which of its registers along `axis` a thread has at this distance from its first.
int64_t layout_register(const ThreadLayout *layout, int axis, int64_t offset);
// How many elements of a tile one thread has, along one axis and in all.
int64_t layout_registers_along(const ThreadLayout *layout, const Type *type, int axis);
int64_t layout_registers(const ThreadLayout *layout, const Type *type);
// The layout of a tile whose axis i runs along `axes[i]` of this one, or along none for -1.
ThreadLayout layout_project(const ThreadLayout *layout, int rank, const int *axes);
bool layout_equal(const ThreadLayout *a, const ThreadLayout *b);

// The lanes of a warp as mma.sync has them in its result, with no warp placed.
ThreadLayout layout_of_accumulator(int thread_bits, int rank);
// The layout in which it takes its left operand, given that of its result.
ThreadLayout layout_of_left_operand(const ThreadLayout *result, const Op *dot, bool in_warpgroups);

// nest_uses.c

typedef enum UseKind {
    USE_POINTWISE, // each point of the nest touches one element, which `axes` gives
    USE_LEFT,      // the same, at the points of a product's left operand
    USE_IRREGULAR,
} UseKind;

// One way in which a nest reads or writes a ref.
typedef struct RefUse {
    const Value *ref;
    bool is_write;
    UseKind kind;
    int axes[LIMIT_RANK]; // for each of the ref's, the nest's that it runs along; -1 if its extent is 1
} RefUse;

// What an op does where it stands: it goes through the points of `domain`, and touches refs.
typedef struct NestUses {
    const Op *op;
    const Op *root;      // the reduction or product inside it, or NULL
    const Type *domain;  // a scalar's type, if there is one point
    unsigned reduced;    // axes
    unsigned sequential; // axes along which points must keep their order
    int lane_axis;       // along which memory is contiguous; -1 if there is no axis
    int vector;          // how many points along it fill the widest access
    bool moves_arrays;   // it has much traffic to global memory, which decided `vector`
    VEC(RefUse) uses;
} NestUses;

// Of an op of a bufferized function. One that is part of another's fused expression uses nothing.
NestUses nest_uses_of(Arena *arena, const Op *op);
// Whether a scatter may run in any order, by atomic adds.
bool scatter_is_atomic(const Op *op);

#endif
