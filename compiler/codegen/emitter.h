// The state of the code that writes one LLVM module.
#ifndef CODEGEN_EMITTER_H
#define CODEGEN_EMITTER_H

#include "analysis/demand.h"
#include "analysis/fusion.h"
#include "analysis/liveness.h"
#include "codegen/processor.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

typedef LLVMValueRef LlvmValue;
typedef VEC(LlvmValue) LlvmValues;

// Where the elements of a ref, or of a tile that is a plain view of one, are.
typedef struct Memory {
    Dtype dtype;
    int rank;
    LlvmValue base;
    int alignment;                 // of each element, in bytes; 0 stands for its size
    LlvmValue strides[LIMIT_RANK]; // i64, in elements
    const struct ArrayIdentity *origin;
    LlvmValue window, crosses; // an edge block that is not fetched until memory_fetch; else NULL
    LlvmValue is_nontemporal;  // whether stores to it should; NULL if never
} Memory;

// Words that, with its address, tell which elements a ref is, although an edge buffer may lie under it.
typedef struct ArrayIdentity {
    LlvmValue array, place; // i64
    const struct ArrayIdentity *outer;
} ArrayIdentity;

typedef struct Emitter {
    Arena *arena;
    Context *context;
    const struct Backend *backend;
    const struct Offload *offload; // if this is host code whose arrays are on a device
    int optimization;              // 0 to 3
    bool has_extern_consts;        // the caller passes the constant arrays, so their contents are not known
    const Processor *processor;    // NULL in an entry point's wrapper, which runs on any processor

    LLVMContextRef llvm;
    LLVMTargetMachineRef machine;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMDIBuilderRef debug; // NULL without -g
    LLVMTypeRef i1, i8, i16, i32, i64, f32, f64, pointer;
    Map constants;     // Global or interned string -> LlvmValue
    Map functions;     // interned signature -> LlvmValue
    Map lasting_words; // see frame_load_lasting

    // Of the function being emitted.
    const Dataflow *dataflow;
    const FusedStores *fused_stores;
    const Liveness *liveness;
    const Demands *demands; // NULL at -O0
    int nest_count;         // its stores of tiles

    Map *bound;          // its scalars and dims -> LlvmValue; its refs -> Memory
    Map step_lengths;    // an index of the grid -> i64, where its steps may be shorter than its blocks
    struct Frame *frame; // the LLVM function being emitted
    const Op *op;        // the op being emitted
} Emitter;

// A remark at the op that is being emitted.
#define EMITTER_REMARK(e, topic, ...)                                                                        \
    diag_remark(&(e)->context->diagnostics, (e)->op ? (e)->op->span : (Span){0}, topic, __VA_ARGS__)

static inline void emitter_bind(Emitter *e, const void *key, const void *to) {
    map_put(e->arena, e->bound, key, to);
}

static inline LlvmValue scalar_of(const Emitter *e, const Value *scalar) {
    return map_get(e->bound, scalar);
}

static inline const Memory *memory_of_ref(const Emitter *e, const Value *ref) {
    return map_get(e->bound, ref);
}

// How many elements of this size fill a vector register.
static inline int native_lanes(const Emitter *e, int element_size) {
    return e->processor->vector_bytes / element_size;
}

#endif
