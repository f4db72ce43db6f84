// Builds inline PTX, deriving its constraints from the types of its operands.
#include "targets/cuda/device/ptx.h"

static char register_class(const Emitter *e, LLVMTypeRef type) {
    return type == e->i1    ? 'b'
           : type == e->i16 ? 'h'
           : type == e->i32 ? 'r'
           : type == e->f32 ? 'f'
           : type == e->f64 ? 'd'
                            : 'l';
}

static void add_call_attribute(Emitter *e, LlvmValue call, const char *name) {
    LLVMAddCallSiteAttribute(
        call, LLVMAttributeFunctionIndex,
        LLVMCreateEnumAttribute(e->llvm, LLVMGetEnumAttributeKindForName(name, strlen(name)), 0));
}

void ptx_call(Emitter *e, PtxCall call, int count, LlvmValue *inputs) {
    LLVMTypeRef *results = ARENA_ARRAY(e->arena, LLVMTypeRef, call.result_count),
                *types = ARENA_ARRAY(e->arena, LLVMTypeRef, count);
    Text constraints = {.arena = e->arena};
    for (int i = 0; i < call.result_count; i++) {
        results[i] = call.result_type;
        text_format(&constraints, ",=%c", register_class(e, call.result_type));
    }
    for (int i = 0; i < count; i++) {
        types[i] = LLVMTypeOf(inputs[i]);
        if (i < count - call.tied)
            text_format(&constraints, ",%c", register_class(e, types[i]));
        else
            text_format(&constraints, ",%d", i - (count - call.tied));
    }
    text_add(&constraints, call.kind == PTX_PURE ? "" : ",~{memory}");
    LLVMTypeRef result = call.result_count > 1
                             ? LLVMStructTypeInContext(e->llvm, results, (unsigned)call.result_count, false)
                         : call.result_count ? call.result_type
                                             : LLVMVoidTypeInContext(e->llvm);
    LLVMTypeRef signature = LLVMFunctionType(result, types, (unsigned)count, false);
    LlvmValue code = LLVMGetInlineAsm(signature, call.text, strlen(call.text), constraints.data + 1,
                                      constraints.length - 1, call.kind != PTX_PURE, false,
                                      LLVMInlineAsmDialectATT, false);
    LlvmValue all = LLVMBuildCall2(e->builder, signature, code, inputs, (unsigned)count, "");
    add_call_attribute(e, all, "nounwind");
    if (call.kind == PTX_PURE) {
        add_call_attribute(e, all, "memory"); // 0 is memory(none)
        add_call_attribute(e, all, "willreturn");
    } else if (call.kind == PTX_COLLECTIVE) {
        add_call_attribute(e, all, "convergent");
    }
    for (int i = 0; i < call.result_count; i++)
        call.results[i] =
            call.result_count > 1 ? LLVMBuildExtractValue(e->builder, all, (unsigned)i, "") : all;
}

LlvmValue ptx(Emitter *e, PtxKind kind, LLVMTypeRef type, const char *text, int count, LlvmValue *inputs) {
    LlvmValue result = NULL;
    ptx_call(e, (PtxCall){text, kind, type, .result_count = type != NULL, .results = &result}, count, inputs);
    return result;
}

const char *ptx_operand_list(Emitter *e, int first, int count) {
    Text text = {.arena = e->arena};
    for (int i = 0; i < count; i++)
        text_format(&text, "%s$%d", i ? ", " : "", first + i);
    return count > 1 ? arena_format(e->arena, "{%s}", text_string(&text)) : text_string(&text);
}

LlvmValue ptx_both(Emitter *e, LlvmValue a, LlvmValue b) {
    return !b || llvm_equals(b, -1) ? a : llvm_equals(a, -1) ? b : llvm_and(e, a, b);
}

LlvmValue ptx_to_bits(Emitter *e, LlvmValue scalar) {
    LLVMTypeRef type = LLVMTypeOf(scalar);
    return type == e->i1                      ? llvm_resize(e, scalar, e->i8, false)
           : type == e->f32 || type == e->f64 ? llvm_bits(e, scalar)
                                              : scalar;
}

LlvmValue ptx_from_bits(Emitter *e, LlvmValue bits, LLVMTypeRef type) {
    if (type == e->i1)
        return llvm_compare_with(e, LLVMIntNE, llvm_resize(e, bits, e->i8, false), 0);
    if (type == e->f32 || type == e->f64)
        return llvm_from_bits(e, llvm_resize(e, bits, type == e->f32 ? e->i32 : e->i64, false));
    return llvm_resize(e, bits, type, false);
}

LlvmValue ptx_pack(Emitter *e, LlvmValue vector, int first, int count) {
    LlvmValue word = NULL;
    for (int i = 0; i < count; i++) {
        LlvmValue bits = ptx_to_bits(e, llvm_lanes(vector) ? llvm_lane(e, vector, first + i) : vector);
        unsigned width = LLVMGetIntTypeWidth(LLVMTypeOf(bits));
        bits = llvm_resize(e, bits, LLVMIntTypeInContext(e->llvm, width * (unsigned)count), false);
        word = i ? llvm_or(e, word, llvm_shift_left(e, bits, i * (int)width)) : bits;
    }
    return word;
}

LlvmValue ptx_special_register(Emitter *e, const char *name) {
    return llvm_overloaded_intrinsic(e, arena_format(e->arena, "llvm.nvvm.read.ptx.sreg.%s", name), 0, NULL,
                                     0, NULL);
}

static LlvmValue shuffle_word(Emitter *e, LlvmValue word, int flips) {
    return ptx(e, PTX_COLLECTIVE, e->i32,
               arena_format(e->arena, "shfl.sync.bfly.b32 $0, $1, %d, 31, -1;", flips),
               ARGUMENTS(llvm_resize(e, word, e->i32, false)));
}

LlvmValue ptx_shuffle_xor(Emitter *e, LlvmValue value, int flips) {
    LlvmValue bits = ptx_to_bits(e, value), result = shuffle_word(e, bits, flips);
    if (LLVMTypeOf(bits) == e->i64) {
        LlvmValue high = llvm_resize(e, shuffle_word(e, llvm_shift_right(e, bits, 32), flips), e->i64, false);
        result = llvm_or(e, llvm_resize(e, result, e->i64, false), llvm_shift_left(e, high, 32));
    }
    return ptx_from_bits(e, result, LLVMTypeOf(value));
}

LlvmValue ptx_uniform(Emitter *e, LlvmValue value) {
    return ptx(e, PTX_COLLECTIVE, e->i32, "shfl.sync.idx.b32 $0, $1, 0, 31, -1;", ARGUMENTS(value));
}

LlvmValue ptx_barrier_any(Emitter *e, LlvmValue condition) {
    return ptx(e, PTX_COLLECTIVE, e->i1, "bar.red.or.pred $0, 0, $1;", ARGUMENTS(condition));
}

LlvmValue ptx_load_acquire(Emitter *e, LlvmValue address) {
    return ptx(e, PTX_ORDERED, e->i64, "ld.acquire.gpu.global.b64 $0, [$1];", ARGUMENTS(address));
}

void ptx_store_release(Emitter *e, LlvmValue address, LlvmValue value) {
    ptx(e, PTX_ORDERED, NULL, "st.release.gpu.global.b64 [$0], $1;", ARGUMENTS(address, value));
}

LlvmValue ptx_atomic_add(Emitter *e, LlvmValue address, LlvmValue value) {
    return ptx(e, PTX_ORDERED, e->i64, "atom.acq_rel.gpu.global.add.u64 $0, [$1], $2;",
               ARGUMENTS(address, value));
}

void ptx_pause(Emitter *e) {
    ptx(e, PTX_ORDERED, NULL, "nanosleep.u32 64;", 0, NULL);
}

void ptx_lock(Emitter *e, LlvmValue address) {
    LLVMBasicBlockRef again = flow_new_block(e, "lock"), locked = flow_new_block(e, "locked");
    flow_continue_in(e, again);
    LlvmValue held =
        ptx(e, PTX_ORDERED, e->i64, "atom.acquire.gpu.global.cas.b64 $0, [$1], 0, 1;", ARGUMENTS(address));
    flow_leave_if(e, llvm_compare_with(e, LLVMIntEQ, held, 0), locked);
    ptx_pause(e);
    LLVMBuildBr(e->builder, again);
    LLVMPositionBuilderAtEnd(e->builder, locked);
}

void ptx_unlock(Emitter *e, LlvmValue address) {
    ptx_store_release(e, address, llvm_i64(e, 0));
}
