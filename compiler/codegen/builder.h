// A thin layer over LLVM's builder, so that emitters read like the code that they emit.
// Arithmetic works on scalars and vectors alike.
#ifndef CODEGEN_BUILDER_H
#define CODEGEN_BUILDER_H

#include "codegen/emitter.h"

enum {
    MAX_LANES = 256,
    MAX_SQUARE = 16, // the side of a square that is transposed in registers
    CACHE_LINE_BYTES = 64,
};

// In registers a bool is an i1, an f16 or bf16 is its 16 bits, and a narrow type is its bits at the low
// end of an i8, with zeros above.
LLVMTypeRef llvm_type(const Emitter *e, Dtype dtype);
// 0 for a scalar.
int llvm_lanes(LlvmValue code);
// `element`, with as many lanes as `like` has.
LLVMTypeRef llvm_type_like(LLVMTypeRef element, LlvmValue like);
LLVMTypeRef llvm_element_type(LlvmValue code);

LlvmValue llvm_i64(const Emitter *e, int64_t value);
LlvmValue llvm_constant(const Emitter *e, Dtype dtype, Scalar value);
// Constants of the type of `like`.
LlvmValue llvm_integer_like(LlvmValue like, int64_t value);
LlvmValue llvm_real_like(LlvmValue like, double value);
// Whether `code` is an integer constant, the same in every lane; if so stores it.
bool llvm_is_integer(LlvmValue code, int64_t *value);
bool llvm_equals(LlvmValue code, int64_t value);
// 0, step, 2 * step, ...
LlvmValue llvm_ramp(const Emitter *e, int lanes, int64_t step);
// True in the first `active` lanes.
LlvmValue llvm_lane_mask(const Emitter *e, int lanes, int active);
LlvmValue llvm_string(Emitter *e, const char *text);
LlvmValue llvm_private_constant(Emitter *e, LlvmValue initializer, const char *name);

// These two fold their identities, which keeps address arithmetic small.
LlvmValue llvm_add(Emitter *e, LlvmValue a, LlvmValue b);
LlvmValue llvm_mul(Emitter *e, LlvmValue a, LlvmValue b);

#define DEFINE_BINARY(name, Build)                                                                           \
    static inline LlvmValue llvm_##name(Emitter *e, LlvmValue a, LlvmValue b) {                              \
        return LLVMBuild##Build(e->builder, a, b, "");                                                       \
    }
DEFINE_BINARY(sub, Sub)
DEFINE_BINARY(udiv, UDiv)
DEFINE_BINARY(urem, URem)
DEFINE_BINARY(and, And)
DEFINE_BINARY(or, Or)
DEFINE_BINARY(xor, Xor)
DEFINE_BINARY(fadd, FAdd)
DEFINE_BINARY(fsub, FSub)
DEFINE_BINARY(fmul, FMul)
DEFINE_BINARY(fdiv, FDiv)
#undef DEFINE_BINARY

static inline LlvmValue llvm_not(Emitter *e, LlvmValue a) {
    return LLVMBuildNot(e->builder, a, "");
}

static inline LlvmValue llvm_compare(Emitter *e, LLVMIntPredicate predicate, LlvmValue a, LlvmValue b) {
    return LLVMBuildICmp(e->builder, predicate, a, b, "");
}

static inline LlvmValue llvm_fcompare(Emitter *e, LLVMRealPredicate predicate, LlvmValue a, LlvmValue b) {
    return LLVMBuildFCmp(e->builder, predicate, a, b, "");
}

static inline LlvmValue llvm_select(Emitter *e, LlvmValue condition, LlvmValue yes, LlvmValue no) {
    return LLVMBuildSelect(e->builder, condition, yes, no, "");
}

// With an integer or real constant on the right.
LlvmValue llvm_compare_with(Emitter *e, LLVMIntPredicate predicate, LlvmValue a, int64_t b);
LlvmValue llvm_fcompare_with(Emitter *e, LLVMRealPredicate predicate, LlvmValue a, double b);
LlvmValue llvm_add_integer(Emitter *e, LlvmValue a, int64_t b);
LlvmValue llvm_and_integer(Emitter *e, LlvmValue a, int64_t b);
LlvmValue llvm_shift_left(Emitter *e, LlvmValue a, int count);
LlvmValue llvm_shift_right(Emitter *e, LlvmValue a, int count); // logical
LlvmValue llvm_minimum(Emitter *e, LlvmValue a, LlvmValue b);   // signed
LlvmValue llvm_maximum(Emitter *e, LlvmValue a, LlvmValue b);
// a * b + c, fused where the target can.
LlvmValue llvm_fma(Emitter *e, LlvmValue a, LlvmValue b, LlvmValue c);
// Conversions to another element type.
LlvmValue llvm_cast(Emitter *e, LLVMOpcode opcode, LlvmValue code, LLVMTypeRef element);
LlvmValue llvm_resize(Emitter *e, LlvmValue integer, LLVMTypeRef element, bool is_signed);
// An f32 or f64 as an integer, and back.
LlvmValue llvm_bits(Emitter *e, LlvmValue real);
LlvmValue llvm_from_bits(Emitter *e, LlvmValue bits);

// Leaves a vector as it is.
LlvmValue llvm_splat(Emitter *e, LlvmValue code, int lanes);
// Picks lanes from `a` followed by `b`, which may be NULL for zeros.
LlvmValue llvm_shuffle(Emitter *e, LlvmValue a, LlvmValue b, const int *picks, int count);
// `count` lanes from `first`, `step` apart; zeros past the end.
LlvmValue llvm_slice(Emitter *e, LlvmValue vector, int first, int step, int count);
LlvmValue llvm_concat(Emitter *e, LlvmValue a, LlvmValue b);
// Of `count` vectors, a power of two. Overwrites `parts`.
LlvmValue llvm_concat_all(Emitter *e, LlvmValue *parts, int count);
LlvmValue llvm_lane(Emitter *e, LlvmValue vector, int lane);
LlvmValue llvm_with_lane(Emitter *e, LlvmValue vector, int lane, LlvmValue value);
// Transposes `count` vectors of `count` lanes, a power of two.
void llvm_transpose(Emitter *e, LlvmValue *rows, int count);
// Whether any lane of a mask is true.
LlvmValue llvm_any(Emitter *e, LlvmValue mask);

// An intrinsic that is overloaded on the type of its first argument alone, or not at all.
LlvmValue llvm_intrinsic(Emitter *e, const char *name, int count, LlvmValue *arguments);
LlvmValue llvm_overloaded_intrinsic(Emitter *e, const char *name, int type_count, LLVMTypeRef *types,
                                    int count, LlvmValue *arguments);
// The same vector, in registers, of which LLVM then knows nothing.
LlvmValue llvm_opaque(Emitter *e, LlvmValue vector);
// That leaves a vector of under one register, or of many, as it is. This hides any.
LlvmValue llvm_opaque_any_width(Emitter *e, LlvmValue vector);
// The vectors, each of one register, are computed before any later access to memory.
void llvm_pin(Emitter *e, int count, LlvmValue *vectors);
void llvm_annotate(Emitter *e, LlvmValue instruction, const char *kind, int count, LLVMMetadataRef *items);
LlvmValue llvm_call(Emitter *e, LlvmValue function, int count, LlvmValue *arguments);
// Calls a function of the runtime or of libc; `result` may be NULL.
LlvmValue llvm_call_named(Emitter *e, const char *name, LLVMTypeRef result, int count, LlvmValue *arguments);
#define ARGUMENTS(...)                                                                                       \
    COUNT_OF(((LlvmValue[]){__VA_ARGS__})), (LlvmValue[]) {                                                  \
        __VA_ARGS__                                                                                          \
    }

LlvmValue llvm_byte_offset(Emitter *e, LlvmValue pointer, int64_t bytes);
// pointer + count * bytes.
LlvmValue llvm_advance(Emitter *e, LlvmValue pointer, LlvmValue count, int64_t bytes);
LlvmValue llvm_load(Emitter *e, LLVMTypeRef type, LlvmValue pointer);
void llvm_store(Emitter *e, LlvmValue value, LlvmValue pointer);
// Arrays of 64-bit words; an integer or a pointer is stored as one.
LlvmValue llvm_load_word(Emitter *e, LlvmValue words, int index);
void llvm_store_words(Emitter *e, int count, const LlvmValue *values, LlvmValue words);
// Into the L1 cache if `locality` is 3, the L2 cache if it is 2.
void llvm_prefetch(Emitter *e, LlvmValue pointer, int locality);

#endif
