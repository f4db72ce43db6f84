// Types, constants, shuffles and calls in LLVM IR.
#include "codegen/builder.h"

LLVMTypeRef llvm_type(const Emitter *e, Dtype dtype) {
    if (dtype == DTYPE_F32 || dtype == DTYPE_F64)
        return dtype == DTYPE_F32 ? e->f32 : e->f64;
    return dtype == DTYPE_BOOL ? e->i1 : LLVMIntTypeInContext(e->llvm, 8 * (unsigned)dtype_size(dtype));
}

int llvm_lanes(LlvmValue code) {
    LLVMTypeRef type = LLVMTypeOf(code);
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 0;
}

LLVMTypeRef llvm_type_like(LLVMTypeRef element, LlvmValue like) {
    return llvm_lanes(like) ? LLVMVectorType(element, (unsigned)llvm_lanes(like)) : element;
}

LLVMTypeRef llvm_element_type(LlvmValue code) {
    return llvm_lanes(code) ? LLVMGetElementType(LLVMTypeOf(code)) : LLVMTypeOf(code);
}

static int element_bits(const Emitter *e, LlvmValue code) {
    LLVMTypeRef element = llvm_element_type(code);
    return element == e->f32 ? 32 : element == e->f64 ? 64 : (int)LLVMGetIntTypeWidth(element);
}

static LlvmValue integer(LLVMTypeRef type, int64_t value) {
    unsigned bits = LLVMGetIntTypeWidth(type);
    return LLVMConstInt(type, bits < 64 ? (uint64_t)value & ((UINT64_C(1) << bits) - 1) : (uint64_t)value,
                        false);
}

LlvmValue llvm_i64(const Emitter *e, int64_t value) {
    return integer(e->i64, value);
}

LlvmValue llvm_constant(const Emitter *e, Dtype dtype, Scalar value) {
    if (dtype == DTYPE_F32 || dtype == DTYPE_F64)
        return LLVMConstReal(llvm_type(e, dtype), value.f);
    return integer(llvm_type(e, dtype), (int64_t)dtype_encode(dtype, value));
}

static LlvmValue repeat(LlvmValue constant, int lanes) {
    LlvmValue elements[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++)
        elements[lane] = constant;
    return lanes ? LLVMConstVector(elements, (unsigned)lanes) : constant;
}

LlvmValue llvm_integer_like(LlvmValue like, int64_t value) {
    return repeat(integer(llvm_element_type(like), value), llvm_lanes(like));
}

LlvmValue llvm_real_like(LlvmValue like, double value) {
    return repeat(LLVMConstReal(llvm_element_type(like), value), llvm_lanes(like));
}

bool llvm_is_integer(LlvmValue code, int64_t *value) {
    LlvmValue element = llvm_lanes(code) && LLVMIsConstant(code) ? LLVMGetAggregateElement(code, 0) : code;
    if (!element || !LLVMIsAConstantInt(element) || repeat(element, llvm_lanes(code)) != code)
        return false;
    *value = LLVMConstIntGetSExtValue(element);
    return true;
}

bool llvm_equals(LlvmValue code, int64_t value) {
    int64_t known = 0;
    return llvm_is_integer(code, &known) && known == value;
}

LlvmValue llvm_ramp(const Emitter *e, int lanes, int64_t step) {
    LlvmValue elements[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++)
        elements[lane] = integer(e->i32, lane * step);
    return LLVMConstVector(elements, (unsigned)lanes);
}

LlvmValue llvm_lane_mask(const Emitter *e, int lanes, int active) {
    LlvmValue elements[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++)
        elements[lane] = integer(e->i1, lane < active);
    return LLVMConstVector(elements, (unsigned)lanes);
}

LlvmValue llvm_private_constant(Emitter *e, LlvmValue initializer, const char *name) {
    LlvmValue global =
        LLVMAddGlobal(e->module, LLVMTypeOf(initializer), arena_format(e->arena, "tile.%s", name));
    LLVMSetInitializer(global, initializer);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetUnnamedAddress(global, LLVMGlobalUnnamedAddr);
    return global;
}

LlvmValue llvm_string(Emitter *e, const char *text) {
    text = context_name(e->context, text);
    if (!map_get(&e->constants, text)) {
        LlvmValue bytes = LLVMConstStringInContext(e->llvm, text, (unsigned)strlen(text), false);
        map_put(e->arena, &e->constants, text, llvm_private_constant(e, bytes, "text"));
    }
    return map_get(&e->constants, text);
}

LlvmValue llvm_add(Emitter *e, LlvmValue a, LlvmValue b) {
    return llvm_equals(a, 0) ? b : llvm_equals(b, 0) ? a : LLVMBuildAdd(e->builder, a, b, "");
}

LlvmValue llvm_mul(Emitter *e, LlvmValue a, LlvmValue b) {
    if (llvm_equals(a, 1) || llvm_equals(b, 0))
        return b;
    return llvm_equals(b, 1) || llvm_equals(a, 0) ? a : LLVMBuildMul(e->builder, a, b, "");
}

LlvmValue llvm_compare_with(Emitter *e, LLVMIntPredicate predicate, LlvmValue a, int64_t b) {
    return llvm_compare(e, predicate, a, llvm_integer_like(a, b));
}

LlvmValue llvm_fcompare_with(Emitter *e, LLVMRealPredicate predicate, LlvmValue a, double b) {
    return llvm_fcompare(e, predicate, a, llvm_real_like(a, b));
}

LlvmValue llvm_add_integer(Emitter *e, LlvmValue a, int64_t b) {
    return llvm_add(e, a, llvm_integer_like(a, b));
}

LlvmValue llvm_and_integer(Emitter *e, LlvmValue a, int64_t b) {
    return llvm_and(e, a, llvm_integer_like(a, b));
}

LlvmValue llvm_shift_left(Emitter *e, LlvmValue a, int count) {
    return LLVMBuildShl(e->builder, a, llvm_integer_like(a, count), "");
}

LlvmValue llvm_shift_right(Emitter *e, LlvmValue a, int count) {
    return LLVMBuildLShr(e->builder, a, llvm_integer_like(a, count), "");
}

LlvmValue llvm_minimum(Emitter *e, LlvmValue a, LlvmValue b) {
    return llvm_select(e, llvm_compare(e, LLVMIntSLT, a, b), a, b);
}

LlvmValue llvm_maximum(Emitter *e, LlvmValue a, LlvmValue b) {
    return llvm_select(e, llvm_compare(e, LLVMIntSGT, a, b), a, b);
}

LlvmValue llvm_fma(Emitter *e, LlvmValue a, LlvmValue b, LlvmValue c) {
    return llvm_intrinsic(e, "llvm.fmuladd", ARGUMENTS(a, b, c));
}

LlvmValue llvm_cast(Emitter *e, LLVMOpcode opcode, LlvmValue code, LLVMTypeRef element) {
    return LLVMBuildCast(e->builder, opcode, code, llvm_type_like(element, code), "");
}

LlvmValue llvm_resize(Emitter *e, LlvmValue integer, LLVMTypeRef element, bool is_signed) {
    return LLVMBuildIntCast2(e->builder, integer, llvm_type_like(element, integer), is_signed, "");
}

LlvmValue llvm_bits(Emitter *e, LlvmValue real) {
    return llvm_cast(e, LLVMBitCast, real, llvm_element_type(real) == e->f32 ? e->i32 : e->i64);
}

LlvmValue llvm_from_bits(Emitter *e, LlvmValue bits) {
    return llvm_cast(e, LLVMBitCast, bits, llvm_element_type(bits) == e->i32 ? e->f32 : e->f64);
}

LlvmValue llvm_splat(Emitter *e, LlvmValue code, int lanes) {
    if (llvm_lanes(code) || !lanes)
        return code;
    LlvmValue empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(code), (unsigned)lanes));
    LlvmValue one = LLVMBuildInsertElement(e->builder, empty, code, llvm_i64(e, 0), "");
    return LLVMBuildShuffleVector(e->builder, one, empty, llvm_ramp(e, lanes, 0), "");
}

LlvmValue llvm_shuffle(Emitter *e, LlvmValue a, LlvmValue b, const int *picks, int count) {
    LlvmValue mask[MAX_LANES];
    for (int lane = 0; lane < count; lane++)
        mask[lane] = integer(e->i32, picks[lane]);
    return LLVMBuildShuffleVector(e->builder, a, b ? b : LLVMConstNull(LLVMTypeOf(a)),
                                  LLVMConstVector(mask, (unsigned)count), "");
}

LlvmValue llvm_slice(Emitter *e, LlvmValue vector, int first, int step, int count) {
    int picks[MAX_LANES], lanes = llvm_lanes(vector);
    if (first == 0 && step == 1 && count == lanes)
        return vector;
    for (int lane = 0; lane < count; lane++)
        picks[lane] = first + lane * step < lanes ? first + lane * step : lanes;
    return llvm_shuffle(e, vector, NULL, picks, count);
}

LlvmValue llvm_concat(Emitter *e, LlvmValue a, LlvmValue b) {
    return LLVMBuildShuffleVector(e->builder, a, b, llvm_ramp(e, 2 * llvm_lanes(a), 1), "");
}

LlvmValue llvm_concat_all(Emitter *e, LlvmValue *parts, int count) {
    for (; count > 1; count /= 2)
        for (int i = 0; i < count; i += 2)
            parts[i / 2] = llvm_concat(e, parts[i], parts[i + 1]);
    return parts[0];
}

LlvmValue llvm_lane(Emitter *e, LlvmValue vector, int lane) {
    return LLVMBuildExtractElement(e->builder, vector, llvm_i64(e, lane), "");
}

LlvmValue llvm_with_lane(Emitter *e, LlvmValue vector, int lane, LlvmValue value) {
    return LLVMBuildInsertElement(e->builder, vector, value, llvm_i64(e, lane), "");
}

// Interleaves two vectors' runs of `run` lanes, within groups of `group` lanes.
static void interleave(Emitter *e, LlvmValue *low, LlvmValue *high, LlvmValue a, LlvmValue b, int run,
                       int group) {
    int picks[2][MAX_LANES], lanes = llvm_lanes(a);
    for (int lane = 0; lane < lanes; lane++) {
        int within = lane % group;
        picks[0][lane] = lane - within + within / (2 * run) * run + within % run + within / run % 2 * lanes;
        picks[1][lane] = picks[0][lane] + group / 2;
    }
    *low = llvm_shuffle(e, a, b, picks[0], lanes);
    *high = llvm_shuffle(e, a, b, picks[1], lanes);
}

// First the squares that fit in 16 bytes, where shuffles are cheap; then those squares change places.
void llvm_transpose(Emitter *e, LlvmValue *rows, int count) {
    int bits = element_bits(e, rows[0]);
    int group = 128 / bits < count ? 128 / bits : count;
    for (int round = 1; round < group; round *= 2) {
        LlvmValue before[MAX_LANES];
        memcpy((void *)before, (void *)rows, (size_t)count * sizeof(LlvmValue));
        for (int row = 0; row < count; row += 2) {
            int source = row / group * group + row % group / 2;
            interleave(e, &rows[row], &rows[row + 1], before[source], before[source + group / 2], 1, group);
        }
    }
    for (int run = group; run < count; run *= 2)
        for (int row = 0; row < count; row++)
            if (!(row & run))
                interleave(e, &rows[row], &rows[row + run], rows[row], rows[row + run], run, 2 * run);
}

LlvmValue llvm_any(Emitter *e, LlvmValue mask) {
    return llvm_lanes(mask) ? llvm_intrinsic(e, "llvm.vector.reduce.or", ARGUMENTS(mask)) : mask;
}

LlvmValue llvm_call(Emitter *e, LlvmValue function, int count, LlvmValue *arguments) {
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function, arguments, (unsigned)count,
                          "");
}

void llvm_annotate(Emitter *e, LlvmValue instruction, const char *kind, int count, LLVMMetadataRef *items) {
    LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(e->llvm, kind, (unsigned)strlen(kind)),
                    LLVMMetadataAsValue(e->llvm, LLVMMDNodeInContext2(e->llvm, items, (size_t)count)));
}

LlvmValue llvm_opaque(Emitter *e, LlvmValue vector) {
    enum { MOST_REGISTERS = 8 };
    int lanes = native_lanes(e, element_bits(e, vector) / 8), count = llvm_lanes(vector) / lanes;
    if (count < 1 || count > MOST_REGISTERS)
        return vector;
    LlvmValue parts[MOST_REGISTERS];
    LLVMTypeRef types[MOST_REGISTERS];
    Text constraints = {.arena = e->arena};
    for (int i = 0; i < count; i++) {
        parts[i] = llvm_slice(e, vector, i * lanes, 1, lanes);
        types[i] = LLVMTypeOf(parts[i]);
        text_format(&constraints, "=%s,", e->processor->vector_constraint);
    }
    for (int i = 0; i < count; i++)
        text_format(&constraints, i ? ",%d" : "%d", i);
    LLVMTypeRef result =
        count > 1 ? LLVMStructTypeInContext(e->llvm, types, (unsigned)count, false) : types[0];
    LLVMTypeRef signature = LLVMFunctionType(result, types, (unsigned)count, false);
    LlvmValue nothing = LLVMGetInlineAsm(signature, "", 0, constraints.data, constraints.length, false, false,
                                         LLVMInlineAsmDialectATT, false);
    LlvmValue all = LLVMBuildCall2(e->builder, signature, nothing, parts, (unsigned)count, "");
    for (int i = 0; i < count; i++)
        parts[i] = count > 1 ? LLVMBuildExtractValue(e->builder, all, (unsigned)i, "") : all;
    return llvm_concat_all(e, parts, count);
}

LlvmValue llvm_opaque_any_width(Emitter *e, LlvmValue vector) {
    int lanes = llvm_lanes(vector), native = native_lanes(e, element_bits(e, vector) / 8);
    if (lanes > native)
        return llvm_concat(e, llvm_opaque_any_width(e, llvm_slice(e, vector, 0, 1, lanes / 2)),
                           llvm_opaque_any_width(e, llvm_slice(e, vector, lanes / 2, 1, lanes / 2)));
    return llvm_slice(e, llvm_opaque(e, llvm_slice(e, vector, 0, 1, native)), 0, 1, lanes);
}

void llvm_pin(Emitter *e, int count, LlvmValue *vectors) {
    LLVMTypeRef *types = ARENA_ARRAY(e->arena, LLVMTypeRef, count);
    Text constraints = {.arena = e->arena};
    for (int i = 0; i < count; i++) {
        types[i] = LLVMTypeOf(vectors[i]);
        text_format(&constraints, i ? ",%s" : "%s", e->processor->vector_constraint);
    }
    LLVMTypeRef signature = LLVMFunctionType(LLVMVoidTypeInContext(e->llvm), types, (unsigned)count, false);
    LlvmValue nothing = LLVMGetInlineAsm(signature, "", 0, constraints.data, constraints.length, true, false,
                                         LLVMInlineAsmDialectATT, false);
    LLVMBuildCall2(e->builder, signature, nothing, vectors, (unsigned)count, "");
}

LlvmValue llvm_overloaded_intrinsic(Emitter *e, const char *name, int type_count, LLVMTypeRef *types,
                                    int count, LlvmValue *arguments) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    size_t overloads = LLVMIntrinsicIsOverloaded(id) ? (size_t)type_count : 0;
    LlvmValue function = LLVMGetIntrinsicDeclaration(e->module, id, types, overloads);
    // Versions of LLVM differ on the element type that some target intrinsics take.
    for (int i = 0; i < count; i++)
        arguments[i] =
            LLVMBuildBitCast(e->builder, arguments[i], LLVMTypeOf(LLVMGetParam(function, (unsigned)i)), "");
    return llvm_call(e, function, count, arguments);
}

LlvmValue llvm_intrinsic(Emitter *e, const char *name, int count, LlvmValue *arguments) {
    return llvm_overloaded_intrinsic(e, name, 1, (LLVMTypeRef[]){LLVMTypeOf(arguments[0])}, count, arguments);
}

LlvmValue llvm_call_named(Emitter *e, const char *name, LLVMTypeRef result, int count, LlvmValue *arguments) {
    LLVMTypeRef *types = ARENA_ARRAY(e->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        types[i] = LLVMTypeOf(arguments[i]);
    LLVMTypeRef type =
        LLVMFunctionType(result ? result : LLVMVoidTypeInContext(e->llvm), types, (unsigned)count, false);
    LlvmValue function = LLVMGetNamedFunction(e->module, name);
    return LLVMBuildCall2(e->builder, type, function ? function : LLVMAddFunction(e->module, name, type),
                          arguments, (unsigned)count, "");
}

LlvmValue llvm_advance(Emitter *e, LlvmValue pointer, LlvmValue count, int64_t bytes) {
    LlvmValue offset = llvm_mul(e, count, llvm_i64(e, bytes));
    return llvm_equals(offset, 0) ? pointer : LLVMBuildGEP2(e->builder, e->i8, pointer, &offset, 1, "");
}

LlvmValue llvm_byte_offset(Emitter *e, LlvmValue pointer, int64_t bytes) {
    return llvm_advance(e, pointer, llvm_i64(e, 1), bytes);
}

LlvmValue llvm_load(Emitter *e, LLVMTypeRef type, LlvmValue pointer) {
    return LLVMBuildLoad2(e->builder, type, pointer, "");
}

void llvm_store(Emitter *e, LlvmValue value, LlvmValue pointer) {
    LLVMBuildStore(e->builder, value, pointer);
}

LlvmValue llvm_load_word(Emitter *e, LlvmValue words, int index) {
    return llvm_load(e, e->i64, llvm_byte_offset(e, words, 8 * (int64_t)index));
}

// The same address, but LLVM moves no access across this and cannot tell where the result points.
static LlvmValue barrier_through(Emitter *e, LlvmValue pointer) {
    static const char CONSTRAINTS[] = "=r,0,~{memory}";
    LLVMTypeRef signature = LLVMFunctionType(e->pointer, &e->pointer, 1, false);
    LlvmValue nothing = LLVMGetInlineAsm(signature, "", 0, CONSTRAINTS, strlen(CONSTRAINTS), true, false,
                                         LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(e->builder, signature, nothing, &pointer, 1, "");
}

static bool is_constant_word(const Emitter *e, LlvmValue value) {
    return LLVMIsConstant(value) && (LLVMTypeOf(value) == e->i64 || LLVMTypeOf(value) == e->pointer);
}

// Writes the constants among the values at once, and zeros in place of the rest. Returns how many there are.
static int copy_constant_words(Emitter *e, int count, const LlvmValue *values, LlvmValue words) {
    LlvmValue *constants = ARENA_ARRAY(e->arena, LlvmValue, count);
    int found = 0;
    for (int i = 0; i < count; i++) {
        found += is_constant_word(e, values[i]);
        constants[i] = is_constant_word(e, values[i]) ? values[i] : llvm_i64(e, 0);
    }
    LlvmValue table = LLVMConstStructInContext(e->llvm, constants, (unsigned)count, false);
    if (found)
        LLVMBuildMemCpy(e->builder, words, 8, llvm_private_constant(e, table, "words"), 8,
                        llvm_i64(e, 8 * (int64_t)count));
    return found;
}

// LLVM's time is quadratic in the stores between two barriers, and in the uses of one stack slot.
void llvm_store_words(Emitter *e, int count, const LlvmValue *values, LlvmValue words) {
    enum { WORDS_AT_A_TIME = 64 };
    bool has_constants = count > WORDS_AT_A_TIME && copy_constant_words(e, count, values, words);
    for (int i = 0, stored = 0; i < count; i++) {
        if (has_constants && is_constant_word(e, values[i]))
            continue;
        if (++stored % WORDS_AT_A_TIME == 0)
            words = barrier_through(e, words);
        llvm_store(e, values[i], llvm_byte_offset(e, words, 8 * (int64_t)i));
    }
}

void llvm_prefetch(Emitter *e, LlvmValue pointer, int locality) {
    llvm_intrinsic(e, "llvm.prefetch",
                   ARGUMENTS(pointer, integer(e->i32, 0), integer(e->i32, locality), integer(e->i32, 1)));
}
