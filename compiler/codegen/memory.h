// Addresses of elements, and loading and storing vectors of them.
#ifndef CODEGEN_MEMORY_H
#define CODEGEN_MEMORY_H

#include "codegen/flow.h"

// A vector has `width` lanes, a power of two, of which only the first `active` touch memory.
typedef struct Lanes {
    int width, active;
} Lanes;

// The narrowest vector with `count` active lanes.
static inline Lanes lanes_for(int64_t count) {
    return (Lanes){round_up_to_power_of_two(count), (int)count};
}

int element_size(Dtype dtype);
// As i64. If `overflowed` is not NULL, it is or-ed with whether any step overflowed.
LlvmValue emit_size(Emitter *e, const Size *size, LlvmValue *overflowed);
LlvmValue emit_extent(Emitter *e, const Type *type, int axis);
LlvmValue emit_bytes(Emitter *e, const Type *type);
LlvmValue emit_checked(Emitter *e, Elementwise operation, LlvmValue a, LlvmValue b, LlvmValue *overflowed);
LlvmValue emit_limit(Emitter *e, const Limit *limit);
// A tile's or static ref's shape, bounded by what is demanded of it.
Extents emit_extents(Emitter *e, const Value *value);

static inline int memory_alignment(const Memory *memory) {
    return memory->alignment ? memory->alignment : dtype_size(memory->dtype);
}

// Turns the strides of a `reinterpret`'s operand into its result's, if their elements have one size. `unit`
// is the stride from one element to the next.
void emit_regrouped_strides(Emitter *e, const Op *op, LlvmValue unit, LlvmValue strides[LIMIT_RANK]);

Memory memory_dense(Emitter *e, const Type *type, LlvmValue base);
void memory_bind(Emitter *e, const Value *ref, Memory memory);
// A constant array of the module.
LlvmValue memory_global(Emitter *e, const Global *global);
// Of the first lane; no coordinate has `lanes`.
LlvmValue memory_address(Emitter *e, const Memory *memory, const Point *point);
// The memory of a view, or of a slice, transpose or broadcast of a tile that is in `memory`.
Memory memory_rearranged(Emitter *e, const Memory *memory, const Op *op);
// The memory of a `reinterpret` of a ref that is in `memory`. It may be aligned only as that is.
Memory memory_reinterpreted(Emitter *e, const Memory *memory, const Op *op);
// Whether a tile is just a view of some memory; if so stores it.
bool memory_of_tile(Emitter *e, const Value *tile, Memory *memory);

// Fetches an edge block that was left for the one product that reads it, which may not need it.
void memory_fetch(Emitter *e, const Memory *memory);

// Gives a scalar if no coordinate varies and there is no mask. `mask` and `other` may be NULL.
LlvmValue memory_load(Emitter *e, const Memory *memory, const Point *point, Lanes lanes, LlvmValue mask,
                      LlvmValue other);
// Whether vectors along `axis` can be stored past the caches, and should be; NULL if never.
LlvmValue memory_can_be_nontemporal(Emitter *e, const Memory *memory, int axis);
// Stores a contiguous vector, past the caches if `bypasses`.
void memory_store_nontemporal(Emitter *e, const Memory *memory, const Point *point, Lanes lanes,
                              LlvmValue value, LlvmValue nontemporal);
// Lanes are stored in order. If no coordinate varies, there must be one active lane.
void memory_store(Emitter *e, const Memory *memory, const Point *point, Lanes lanes, LlvmValue value,
                  LlvmValue mask);

#endif
