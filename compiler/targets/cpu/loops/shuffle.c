// A gather costs a load and a shuffle for every lane. Where the lanes' places are known, or all lie in one
// small table, a few whole vectors hold them all.
#include "targets/cpu/loops/shuffle.h"

#include "cpu/calls.h"

enum {
    SEGMENT_BYTES = 16,  // most shuffles of narrow elements cannot cross a boundary of this size
    MOST_WINDOWS = 4,    // vectors that are loaded and shuffled to make one
    MOST_TABLE_PARTS = 4 // registers of a table; each costs a shuffle, a comparison and a blend
};

bool shuffle_takes(const Emitter *e, Dtype dtype) {
    return e->optimization && dtype != DTYPE_BOOL && dtype_bits(dtype) >= 8 && !dtype_is_semaphore(dtype);
}

LlvmValue shuffle_join(Emitter *e, const LlvmValue *parts, int count) {
    if (count == 1)
        return parts[0];
    LlvmValue low = shuffle_join(e, parts, count / 2);
    return llvm_concat(e, low, shuffle_join(e, parts + count / 2, count / 2));
}

static LlvmValue load_as(Emitter *e, LLVMTypeRef type, Dtype dtype, LlvmValue first, int64_t offset) {
    LlvmValue load = llvm_load(e, type, llvm_byte_offset(e, first, offset * dtype_size(dtype)));
    LLVMSetAlignment(load, 1);
    return load;
}

static LLVMTypeRef vector_of(const Emitter *e, Dtype dtype, int64_t count) {
    return LLVMVectorType(llvm_type(e, dtype), (unsigned)count);
}

// The largest power of two such that every aligned group of that many lanes is contiguous in memory.
static int run_length(const int64_t *offsets, int count) {
    int run = count;
    for (int lane = 1; lane < count; lane++)
        if (offsets[lane] != offsets[lane - 1] + 1)
            run = (int)least(run, lane & -lane);
    return run;
}

// Covers the lanes with contiguous windows, lowest first. Returns how many, or 0 for more than `most`.
static int find_windows(const int64_t *offsets, int count, int most, int64_t *starts, int *width) {
    int64_t lowest = offsets[0], highest = offsets[0];
    for (int lane = 1; lane < count; lane++) {
        lowest = least(lowest, offsets[lane]);
        highest = greatest(highest, offsets[lane]);
    }
    for (*width = count; *width > highest - lowest + 1;)
        *width /= 2;
    int windows = 0;
    for (int64_t covered = lowest; covered <= highest; covered = starts[windows++] + *width) {
        if (windows == most)
            return 0;
        int64_t next = highest;
        for (int lane = 0; lane < count; lane++)
            next = offsets[lane] >= covered ? least(next, offsets[lane]) : next;
        starts[windows] = least(next, highest + 1 - *width);
    }
    return windows;
}

static LlvmValue load_windows(Emitter *e, Dtype dtype, LlvmValue first, const int64_t *offsets, int count,
                              int most) {
    int64_t starts[MOST_WINDOWS];
    int width = 0, windows = find_windows(offsets, count, most, starts, &width), picks[MAX_LANES];
    LlvmValue result = NULL;
    for (int i = 0; i < windows; i++) {
        LlvmValue window = load_as(e, vector_of(e, dtype, width), dtype, first, starts[i]);
        for (int lane = 0; lane < count; lane++) {
            int64_t place = offsets[lane] - starts[i];
            picks[lane] = place >= 0 && place < width ? (int)place : count + lane;
        }
        result = llvm_shuffle(e, llvm_slice(e, window, 0, 1, count), result, picks, count);
    }
    return result;
}

// Each run is one integer, which a single instruction loads and inserts.
static LlvmValue load_runs(Emitter *e, Dtype dtype, LlvmValue first, const int64_t *offsets, int count,
                           int run) {
    LLVMTypeRef word = LLVMIntTypeInContext(e->llvm, (unsigned)(run * dtype_bits(dtype)));
    LlvmValue words = LLVMGetPoison(LLVMVectorType(word, (unsigned)(count / run)));
    for (int lane = 0; lane < count; lane += run)
        words = LLVMBuildInsertElement(e->builder, words, load_as(e, word, dtype, first, offsets[lane]),
                                       llvm_i64(e, lane / run), "");
    return LLVMBuildBitCast(e->builder, words, vector_of(e, dtype, count), "");
}

LlvmValue shuffle_load(Emitter *e, Dtype dtype, LlvmValue first, const int64_t *offsets, int count) {
    int size = dtype_size(dtype), run = run_length(offsets, count);
    if (run == count)
        return load_as(e, vector_of(e, dtype, count), dtype, first, offsets[0]);
    bool crosses_segments = size >= 4 || e->processor->needs & TILE_FEATURE_VBMI;
    if (run * size < SEGMENT_BYTES &&
        count * size <= (crosses_segments ? e->processor->vector_bytes : SEGMENT_BYTES)) {
        LlvmValue shuffled =
            load_windows(e, dtype, first, offsets, count, (int)least(MOST_WINDOWS, count / run / 2));
        if (shuffled)
            return shuffled;
    }
    if (count * size <= SEGMENT_BYTES)
        return load_runs(e, dtype, first, offsets, count, run);
    LlvmValue low = shuffle_load(e, dtype, first, offsets, count / 2);
    return llvm_concat(e, low, shuffle_load(e, dtype, first, offsets + count / 2, count / 2));
}

// One register of indices into one register of the table, or for bytes into a segment of it.
static LlvmValue permute(Emitter *e, LlvmValue table, LlvmValue indices) {
    int lanes = llvm_lanes(indices);
    if (llvm_element_type(indices) == e->i32)
        return llvm_intrinsic(e, lanes == 16 ? "llvm.x86.avx512.permvar.si.512" : "llvm.x86.avx2.permd",
                              ARGUMENTS(table, indices));
    int picks[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++)
        picks[lane] = lane % SEGMENT_BYTES;
    const char *name = e->processor->architecture == ARCHITECTURE_AARCH64 ? "llvm.aarch64.neon.tbl1"
                       : lanes == 64                                      ? "llvm.x86.avx512.pshuf.b.512"
                       : lanes == 32                                      ? "llvm.x86.avx2.pshuf.b"
                                                                          : "llvm.x86.ssse3.pshuf.b.128";
    return llvm_intrinsic(e, name, ARGUMENTS(llvm_shuffle(e, table, NULL, picks, lanes), indices));
}

// The table and the indices are both bytes or both i32. One instruction picks from `part` elements.
static LlvmValue look_up_parts(Emitter *e, LlvmValue table, int part, LlvmValue indices, int most_lanes) {
    int lanes = llvm_lanes(indices);
    if (lanes > most_lanes) {
        LlvmValue low = look_up_parts(e, table, part, llvm_slice(e, indices, 0, 1, lanes / 2), most_lanes);
        return llvm_concat(
            e, low,
            look_up_parts(e, table, part, llvm_slice(e, indices, lanes / 2, 1, lanes / 2), most_lanes));
    }
    indices = llvm_slice(e, indices, 0, 1, (int)greatest(lanes, part));
    LlvmValue result = permute(e, llvm_slice(e, table, 0, 1, part), indices);
    for (int first = part; first < llvm_lanes(table); first += part)
        result = llvm_select(
            e, llvm_compare_with(e, LLVMIntUGE, indices, first),
            permute(e, llvm_slice(e, table, first, 1, part), llvm_and_integer(e, indices, part - 1)), result);
    return llvm_slice(e, result, 0, 1, lanes);
}

LlvmValue shuffle_look_up(Emitter *e, Dtype dtype, LlvmValue table, int64_t length, LlvmValue indices) {
    const Processor *processor = e->processor;
    int size = dtype_size(dtype), lanes = llvm_lanes(indices);
    bool by_words = size == 4 && (processor->needs & TILE_FEATURE_AVX2);
    int part = by_words ? native_lanes(e, 4) : SEGMENT_BYTES;
    // With 32 lanes or more, even a table for every byte is faster than a gather.
    int most_parts = size == 1 && least(lanes, processor->vector_bytes) >= 32 ? 16 : MOST_TABLE_PARTS;
    int64_t items = by_words ? length : length * size;
    if (size > 4 || length < 1 || items > (int64_t)most_parts * part || lanes * size > MAX_LANES ||
        (processor->architecture == ARCHITECTURE_X86 && !(processor->needs & TILE_FEATURE_SSE4)))
        return NULL;
    EMITTER_REMARK(e, "vector", "a table of %d elements is looked up in registers", (int)length);
    if (!by_words) {
        // An element's index becomes those of its bytes.
        indices = llvm_resize(e, indices, LLVMIntTypeInContext(e->llvm, 8 * (unsigned)size), false);
        indices = llvm_add_integer(
            e, llvm_mul(e, indices, llvm_integer_like(indices, INT64_C(0x01010101) * size)), 0x03020100);
        indices = LLVMBuildBitCast(e->builder, indices, vector_of(e, DTYPE_U8, (int64_t)lanes * size), "");
    }
    LlvmValue whole = load_as(e, vector_of(e, by_words ? DTYPE_I32 : DTYPE_U8, items), dtype, table, 0);
    LlvmValue found = look_up_parts(e, whole, part, indices, native_lanes(e, by_words ? 4 : 1));
    return LLVMBuildBitCast(e->builder, found, vector_of(e, dtype, lanes), "");
}

// The one axis along which a point's lanes differ, or -1.
static int varying_axis(const Point *point, int rank) {
    int found = -1;
    for (int axis = 0; axis < rank; axis++)
        if (coordinate_varies(point->at[axis])) {
            if (found >= 0)
                return -1;
            found = axis;
        }
    return found;
}

// A record is the last axis of the array or block under `ref`. Gives its length, and the place in it of the
// element at `point` if that is a constant; else returns -1.
static int64_t place_in_record(Emitter *e, const Value *ref, const Point *point, int64_t *length) {
    const Op *view = ir_defined_by(ref, OP_VIEW);
    const Value *root = view ? ir_operand(view, 0) : ref;
    int last = root->type->rank - 1;
    Scalar start = {0};
    Subscript item =
        view ? view->as.subscripts.items[view->as.subscripts.count - 1] : (Subscript){SUBSCRIPT_RANGE, 1};
    if (last < 1 || ir_view_root(root) != root || !llvm_equals(memory_of_ref(e, root)->strides[last], 1) ||
        item.kind == SUBSCRIPT_NEW || (view && !ir_constant(ir_operand(view, 1 + last), &start)))
        return -1;
    *length = root->type->shape[last];
    Coordinate at = item.kind == SUBSCRIPT_POINT ? (Coordinate){0} : point->at[ref->type->rank - 1];
    return at.base || coordinate_varies(at) ? -1 : start.i + at.offset * item.step;
}

// Loads the whole word around the field. Fields that share a word, such as the two bytes of a scale, then
// share their loads too.
static LlvmValue load_field(Emitter *e, const Value *ref, const Point *point, Lanes lanes, int axis) {
    const Memory *memory = memory_of_ref(e, ref);
    int size = dtype_size(memory->dtype), word = 4 / size;
    int64_t length = 0, stride = 0, place = place_in_record(e, ref, point, &length), offsets[MAX_LANES];
    if (word < 2 || place < 0 || length <= 4 || lanes.width * word > MAX_LANES ||
        !llvm_is_integer(memory->strides[axis], &stride))
        return NULL;
    int64_t before = place - least(place / word * word, length - word);
    for (int i = 0; i < lanes.width * word; i++)
        offsets[i] = least(i / word, lanes.active - 1) * point->at[axis].step * stride + i % word - before;
    LlvmValue words =
        shuffle_load(e, memory->dtype, memory_address(e, memory, point), offsets, lanes.width * word);
    words = LLVMBuildBitCast(e->builder, words, vector_of(e, DTYPE_I32, lanes.width), "");
    return llvm_resize(e, llvm_shift_right(e, words, (int)before * 8 * size), llvm_type(e, memory->dtype),
                       false);
}

// Narrow elements a constant distance apart.
static LlvmValue load_spaced(Emitter *e, const Memory *memory, const Point *point, Lanes lanes, int axis) {
    int64_t stride = 0, offsets[MAX_LANES];
    if (dtype_size(memory->dtype) >= 4 || !llvm_is_integer(memory->strides[axis], &stride))
        return NULL;
    stride *= point->at[axis].step;
    // LLVM packs every second element well by itself.
    if (stride >= -1 && stride <= 2)
        return NULL;
    for (int lane = 0; lane < lanes.width; lane++)
        offsets[lane] = least(lane, lanes.active - 1) * stride;
    return shuffle_load(e, memory->dtype, memory_address(e, memory, point), offsets, lanes.width);
}

static LlvmValue load_scattered(Emitter *e, const Value *ref, const Point *point, Lanes lanes) {
    const Memory *memory = memory_of_ref(e, ref);
    int axis = varying_axis(point, memory->rank);
    if (axis < 0 || lanes.active < 2 || !shuffle_takes(e, memory->dtype))
        return NULL;
    if (!point->at[axis].lanes) {
        LlvmValue field = load_field(e, ref, point, lanes, axis);
        return field ? field : load_spaced(e, memory, point, lanes, axis);
    }
    // A view may reach past its array, where only the elements that are picked have been checked.
    if (!llvm_equals(memory->strides[axis], 1) || ir_view_root(ref) != ref)
        return NULL;
    Point start = *point;
    start.at[axis] = (Coordinate){0};
    return shuffle_look_up(e, memory->dtype, memory_address(e, memory, &start), ref->type->shape[axis],
                           point->at[axis].lanes);
}

LlvmValue shuffle_or_load(const Evaluation *evaluation, const Value *ref, const Point *point, LlvmValue mask,
                          LlvmValue other) {
    Emitter *e = evaluation->emitter;
    LlvmValue shuffled = mask ? NULL : load_scattered(e, ref, point, evaluation->lanes);
    return shuffled ? shuffled : memory_load(e, memory_of_ref(e, ref), point, evaluation->lanes, mask, other);
}
