// PTX instructions that LLVM has no stable way to ask for, as inline assembly.
#ifndef TARGETS_CUDA_DEVICE_PTX_H
#define TARGETS_CUDA_DEVICE_PTX_H

#include "codegen/flow.h"

enum { GLOBAL_ADDRESS_SPACE = 1, SHARED_ADDRESS_SPACE = 3 };

typedef enum PtxKind {
    PTX_PURE,       // its results follow from its operands
    PTX_ORDERED,    // it keeps its place among the accesses to memory
    PTX_COLLECTIVE, // that too, and other threads take part
} PtxKind;

// The text's operands are $0, $1, ...: first `result_count` results of one type, then the inputs. The last
// `tied` inputs have no number, and are the results' first values.
typedef struct PtxCall {
    const char *text;
    PtxKind kind;
    LLVMTypeRef result_type;
    int result_count, tied;
    LlvmValue *results;
} PtxCall;

void ptx_call(Emitter *e, PtxCall call, int count, LlvmValue *inputs);
// With one result, or none if `type` is NULL.
LlvmValue ptx(Emitter *e, PtxKind kind, LLVMTypeRef type, const char *text, int count, LlvmValue *inputs);
// "{$0, $1}", or "$0" for one.
const char *ptx_operand_list(Emitter *e, int first, int count);

// One of PTX's, such as "tid.x", as i32.
LlvmValue ptx_special_register(Emitter *e, const char *name);
// A scalar of any type, as the lane whose number differs by `flips` has it.
LlvmValue ptx_shuffle_xor(Emitter *e, LlvmValue value, int flips);
// An i32 that is the same in a whole warp, in a way that shows ptxas so.
LlvmValue ptx_uniform(Emitter *e, LlvmValue value);
// A barrier that tells every thread whether any has `condition`.
LlvmValue ptx_barrier_any(Emitter *e, LlvmValue condition);

// 64-bit words of global memory that other blocks use meanwhile. Addresses are integers.
LlvmValue ptx_load_acquire(Emitter *e, LlvmValue address);
void ptx_store_release(Emitter *e, LlvmValue address, LlvmValue value);
// Returns what was there.
LlvmValue ptx_atomic_add(Emitter *e, LlvmValue address, LlvmValue value);
// A spin lock, for one thread of a block.
void ptx_lock(Emitter *e, LlvmValue address);
void ptx_unlock(Emitter *e, LlvmValue address);
void ptx_pause(Emitter *e);

// Two predicates as one, which is a constant if both are. `b` may be NULL.
LlvmValue ptx_both(Emitter *e, LlvmValue a, LlvmValue b);
// A scalar's bits as an integer of its size in memory, and back.
LlvmValue ptx_to_bits(Emitter *e, LlvmValue scalar);
LlvmValue ptx_from_bits(Emitter *e, LlvmValue bits, LLVMTypeRef type);
// `count` lanes of a vector from `first` as one integer, the first lowest. A scalar stands for every lane.
LlvmValue ptx_pack(Emitter *e, LlvmValue vector, int first, int count);

#endif
