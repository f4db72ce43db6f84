// Sizes, strides and addresses, and the best load or store for how a vector's lanes lie in memory.
#include "codegen/memory.h"

#include "codegen/arithmetic.h"
#include "codegen/backend.h"
#include "codegen/frame.h"
#include "cpu/calls.h"
#include "ir/strides.h"

enum {
    MAX_SHUFFLED_STRIDE = 4,    // lanes further apart are loaded one by one
    NONTEMPORAL_ALIGNMENT = 16, // what malloc gives, and the least that a non-temporal store needs
};

int element_size(Dtype dtype) {
    return dtype_is_semaphore(dtype) ? (int)sizeof(TileSemaphore) : dtype_size(dtype);
}

static LLVMTypeRef stored_type(const Emitter *e, Dtype dtype) {
    if (dtype_is_semaphore(dtype))
        return LLVMArrayType2(e->i8, sizeof(TileSemaphore));
    return dtype == DTYPE_BOOL ? e->i8 : llvm_type(e, dtype);
}

LlvmValue emit_checked(Emitter *e, Elementwise operation, LlvmValue a, LlvmValue b, LlvmValue *overflowed) {
    const char *name =
        arena_format(e->arena, "llvm.s%s.with.overflow", elementwise_info(operation)->spelling);
    LlvmValue pair = llvm_intrinsic(e, name, ARGUMENTS(a, b));
    *overflowed = llvm_or(e, *overflowed, LLVMBuildExtractValue(e->builder, pair, 1, ""));
    return LLVMBuildExtractValue(e->builder, pair, 0, "");
}

LlvmValue emit_size(Emitter *e, const Size *size, LlvmValue *overflowed) {
    if (size->kind == SIZE_CONSTANT)
        return llvm_i64(e, size->value);
    if (size->kind == SIZE_DIM)
        return map_get(e->bound, size->dim);
    LlvmValue left = emit_size(e, size->left, overflowed), right = emit_size(e, size->right, overflowed);
    if (overflowed && size->kind <= SIZE_MUL)
        return emit_checked(e, size_operation(size->kind), left, right, overflowed);
    return emit_binary(e, size_operation(size->kind), DTYPE_I64, left, right);
}

LlvmValue emit_extent(Emitter *e, const Type *type, int axis) {
    return emit_size(e, type_extent(e->arena, type, axis), NULL);
}

LlvmValue emit_bytes(Emitter *e, const Type *type) {
    LlvmValue bytes = llvm_i64(e, dtype_size(type->dtype));
    for (int axis = 0; axis < type->rank; axis++)
        bytes = llvm_mul(e, bytes, emit_extent(e, type, axis));
    return bytes;
}

LlvmValue emit_limit(Emitter *e, const Limit *limit) {
    LlvmValue length = map_get(&e->step_lengths, limit->index);
    LlvmValue size = length ? length : llvm_i64(e, limit->size),
              index = llvm_resize(e, scalar_of(e, limit->index), e->i64, true);
    return llvm_minimum(e, size, llvm_sub(e, emit_size(e, limit->extent, NULL), llvm_mul(e, index, size)));
}

// What is demanded of a view is what is demanded of the memory under it.
static const Limit *demanded(const Emitter *e, const Value *value, int axis) {
    const Op *view = ir_defined_by(value, OP_VIEW);
    if (!view)
        return demand_of(e->demands, value).axes[axis];
    int source = view_leading_axis(view, axis);
    return source < 0 ? NULL : demanded(e, ir_operand(view, 0), source);
}

Extents emit_extents(Emitter *e, const Value *value) {
    Extents extents = {.rank = value->type->rank};
    for (int axis = 0; axis < extents.rank; axis++) {
        const Limit *limit = demanded(e, value, axis);
        extents.shape[axis] = value->type->shape[axis];
        extents.bounds[axis] = limit ? emit_limit(e, limit) : NULL;
    }
    return extents;
}

Memory memory_dense(Emitter *e, const Type *type, LlvmValue base) {
    Memory memory = {.dtype = type->dtype, .rank = type->rank, .base = base};
    for (int axis = type->rank - 1; axis >= 0; axis--)
        memory.strides[axis] = axis == type->rank - 1
                                   ? llvm_i64(e, 1)
                                   : llvm_mul(e, memory.strides[axis + 1], emit_extent(e, type, axis + 1));
    return memory;
}

void memory_bind(Emitter *e, const Value *ref, Memory memory) {
    emitter_bind(e, ref, arena_copy(e->arena, &memory, sizeof memory));
}

LlvmValue memory_global(Emitter *e, const Global *global) {
    if (!map_get(&e->constants, global)) {
        unsigned bytes = (unsigned)(type_count(global->type) * dtype_size(global->type->dtype));
        LlvmValue array = llvm_private_constant(
            e, LLVMConstStringInContext(e->llvm, global->data, bytes, true), global->name);
        LLVMSetAlignment(array, CACHE_LINE_BYTES);
        map_put(e->arena, &e->constants, global, array);
    }
    return map_get(&e->constants, global);
}

static LlvmValue advance(Emitter *e, const Memory *memory, LlvmValue pointer, LlvmValue elements) {
    if (llvm_equals(elements, 0) && !llvm_lanes(elements))
        return pointer;
    return LLVMBuildGEP2(e->builder, stored_type(e, memory->dtype), pointer, &elements, 1, "");
}

// One step for each axis, outermost first and constants last: LLVM then hoists and folds them as they are.
LlvmValue memory_address(Emitter *e, const Memory *memory, const Point *point) {
    LlvmValue pointer = memory->base, constant = llvm_i64(e, 0);
    for (int axis = 0; axis < memory->rank; axis++) {
        Coordinate at = point->at[axis];
        LlvmValue offset = llvm_mul(e, llvm_i64(e, at.offset), memory->strides[axis]);
        if (at.base)
            pointer = advance(e, memory, pointer, llvm_mul(e, at.base, memory->strides[axis]));
        if (LLVMIsConstant(offset))
            constant = llvm_add(e, constant, offset);
        else
            pointer = advance(e, memory, pointer, offset);
    }
    return advance(e, memory, pointer, constant);
}

Memory memory_rearranged(Emitter *e, const Memory *memory, const Op *op) {
    Memory result = *memory;
    int sources[LIMIT_RANK] = {0};
    op_source_axes(op, sources);
    result.rank = ir_result(op)->type->rank;
    for (int axis = 0; axis < result.rank; axis++)
        result.strides[axis] = sources[axis] < 0 ? llvm_i64(e, 0) : memory->strides[sources[axis]];
    if (op->opcode != OP_VIEW && op->opcode != OP_SLICE)
        return result;
    Point start = {0};
    for (int axis = 0; axis < memory->rank; axis++)
        start.at[axis] = coordinate_of(e, scalar_of(e, ir_operand(op, 1 + axis)));
    result.base = memory_address(e, memory, &start);
    for (int i = 0, axis = 0; i < op->as.subscripts.count; i++) {
        Subscript item = op->as.subscripts.items[i];
        if (item.kind == SUBSCRIPT_RANGE)
            result.strides[axis] = llvm_mul(e, result.strides[axis], llvm_i64(e, item.step));
        axis += item.kind != SUBSCRIPT_POINT;
    }
    return result;
}

void emit_regrouped_strides(Emitter *e, const Op *op, LlvmValue unit, LlvmValue strides[LIMIT_RANK]) {
    const Type *to = ir_result(op)->type;
    Regrouping regrouping = strides_regroup(e->arena, ir_operand(op, 0)->type, to);
    LlvmValue running[LIMIT_RANK];
    memcpy((void *)running, (const void *)strides, sizeof running);
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        int base = regrouping.innermost[axis];
        strides[axis] = base < 0 ? unit : running[base];
        if (base >= 0)
            running[base] =
                llvm_mul(e, running[base], llvm_resize(e, emit_extent(e, to, axis), LLVMTypeOf(unit), true));
    }
}

Memory memory_reinterpreted(Emitter *e, const Memory *memory, const Op *op) {
    const Type *from = ir_operand(op, 0)->type, *to = ir_result(op)->type;
    int from_size = dtype_size(from->dtype), to_size = dtype_size(to->dtype);
    Memory result = *memory;
    result.dtype = to->dtype;
    result.rank = to->rank;
    result.alignment = (int)least(memory_alignment(memory), to_size);
    if (from_size != to_size) {
        for (int axis = 0; axis < to->rank - 1; axis++)
            result.strides[axis] =
                LLVMBuildSDiv(e->builder, llvm_mul(e, memory->strides[axis], llvm_i64(e, from_size)),
                              llvm_i64(e, to_size), "");
        result.strides[to->rank - 1] = llvm_i64(e, 1);
        return result;
    }
    emit_regrouped_strides(e, op, llvm_i64(e, 1), result.strides);
    return result;
}

// Each axis of the result must lie within a run of the operand's axes that are contiguous with one another.
static bool reshape_memory(Emitter *e, Memory *memory, const Type *from, const Type *to) {
    Memory result = *memory;
    result.rank = to->rank;
    LlvmValue stride = llvm_i64(e, 0);
    int64_t left = 1; // positions of the current run that are not yet used
    for (int axis = to->rank - 1, source = from->rank; axis >= 0; axis--) {
        while (left % to->shape[axis]) {
            if (from->shape[--source] == 1)
                continue;
            if (left == 1)
                stride = memory->strides[source];
            else if (memory->strides[source] != llvm_mul(e, stride, llvm_i64(e, left)))
                return false;
            left *= from->shape[source];
        }
        result.strides[axis] = stride;
        stride = llvm_mul(e, stride, llvm_i64(e, to->shape[axis]));
        left /= to->shape[axis];
    }
    *memory = result;
    return true;
}

bool memory_of_tile(Emitter *e, const Value *tile, Memory *memory) {
    const Op *op =
        type_is_tile(tile->type) && (!e->backend->load || e->backend->binds_memory) ? tile->op : NULL;
    if (op && op->opcode == OP_LOAD && !ir_mask(op)) {
        *memory = *memory_of_ref(e, ir_operand(op, 0));
        return true;
    }
    if (!op || !op_rearranges(op) || !memory_of_tile(e, ir_operand(op, 0), memory))
        return false;
    if (op->opcode == OP_RESHAPE)
        return reshape_memory(e, memory, ir_operand(op, 0)->type, tile->type);
    *memory = memory_rearranged(e, memory, op);
    return true;
}

void memory_fetch(Emitter *e, const Memory *memory) {
    if (!memory->window)
        return;
    LLVMBasicBlockRef after = flow_if(e, memory->crosses);
    llvm_call_named(e, "tile_rt_move_window", NULL, ARGUMENTS(memory->window, llvm_i64(e, 1)));
    flow_end_if(e, after);
}

// How the lanes of an access lie: `stride` elements apart from `first`, or each at its own place.
typedef struct LaneLayout {
    LlvmValue first;
    LlvmValue stride;  // i64
    LlvmValue offsets; // a vector, or NULL
} LaneLayout;

static LaneLayout locate(Emitter *e, const Memory *memory, const Point *point) {
    LaneLayout access = {.first = memory_address(e, memory, point), .stride = llvm_i64(e, 0)};
    for (int axis = 0; axis < memory->rank; axis++) {
        Coordinate at = point->at[axis];
        access.stride = llvm_add(e, access.stride, llvm_mul(e, llvm_i64(e, at.step), memory->strides[axis]));
        if (!at.lanes)
            continue;
        LlvmValue offsets = llvm_mul(e, llvm_resize(e, at.lanes, e->i64, true),
                                     llvm_splat(e, memory->strides[axis], llvm_lanes(at.lanes)));
        access.offsets = access.offsets ? llvm_add(e, access.offsets, offsets) : offsets;
    }
    return access;
}

static const char *why_apart(LaneLayout access) {
    return access.offsets ? "each has an index of its own" : "they are not next to one another in memory";
}

static LlvmValue lane_addresses(Emitter *e, const Memory *memory, LaneLayout access, int width) {
    LlvmValue offsets = llvm_mul(e, llvm_resize(e, llvm_ramp(e, width, 1), e->i64, true),
                                 llvm_splat(e, access.stride, width));
    return advance(e, memory, access.first, access.offsets ? llvm_add(e, offsets, access.offsets) : offsets);
}

static LlvmValue active_mask(Emitter *e, Lanes lanes, LlvmValue mask) {
    LlvmValue active = llvm_lane_mask(e, lanes.width, lanes.active);
    return mask ? llvm_and(e, llvm_splat(e, mask, lanes.width), active) : active;
}

// LLVM 22 moved the alignment of these intrinsics from an argument to an attribute.
static LlvmValue masked_access(Emitter *e, const char *name, LlvmValue stored, LlvmValue address,
                               LlvmValue mask, LlvmValue other) {
    LLVMTypeRef types[] = {LLVMTypeOf(stored ? stored : other), LLVMTypeOf(address)};
    LlvmValue function =
        LLVMGetIntrinsicDeclaration(e->module, LLVMLookupIntrinsicID(name, strlen(name)), types, 2);
    LlvmValue arguments[4];
    int count = 0;
    if (stored)
        arguments[count++] = stored;
    arguments[count++] = address;
    if (LLVMCountParams(function) == 4)
        arguments[count++] = LLVMConstInt(e->i32, 1, false);
    arguments[count++] = mask;
    if (!stored)
        arguments[count++] = other;
    return llvm_call(e, function, count, arguments);
}

static LlvmValue load_contiguous(Emitter *e, const Memory *memory, LlvmValue address, int count) {
    LLVMTypeRef element = stored_type(e, memory->dtype);
    LlvmValue load = llvm_load(e, count ? LLVMVectorType(element, (unsigned)count) : element, address);
    LLVMSetAlignment(load, (unsigned)memory_alignment(memory));
    return load;
}

static void store_contiguous(Emitter *e, const Memory *memory, LlvmValue address, Lanes lanes,
                             LlvmValue value) {
    value = lanes.active == 1 ? llvm_lane(e, value, 0) : llvm_slice(e, value, 0, 1, lanes.active);
    LLVMSetAlignment(LLVMBuildStore(e->builder, value, address), (unsigned)memory_alignment(memory));
}

// Most masks are true in every lane but at an edge, and masked instructions are mostly slow or missing.
// Stores `stored`, or else loads.
static LlvmValue access_where(Emitter *e, const Memory *memory, LlvmValue address, Lanes lanes,
                              LlvmValue mask, LlvmValue stored, LlvmValue other) {
    if (e->processor->masks_accesses)
        return masked_access(e, stored ? "llvm.masked.store" : "llvm.masked.load", stored, address, mask,
                             other);
    LlvmValue result = stored ? NULL : frame_variable(e, LLVMTypeOf(other));
    LlvmValue is_partial = llvm_any(e, llvm_xor(e, mask, llvm_lane_mask(e, lanes.width, lanes.active)));
    LLVMBasicBlockRef after = flow_new_block(e, "accessed"), whole = flow_if(e, is_partial);
    LlvmValue masked =
        masked_access(e, stored ? "llvm.masked.store" : "llvm.masked.load", stored, address, mask, other);
    if (!stored)
        llvm_store(e, masked, result);
    LLVMBuildBr(e->builder, after);
    LLVMPositionBuilderAtEnd(e->builder, whole);
    if (stored)
        store_contiguous(e, memory, address, lanes, stored);
    else
        llvm_store(e, llvm_slice(e, load_contiguous(e, memory, address, lanes.active), 0, 1, lanes.width),
                   result);
    flow_continue_in(e, after);
    return stored ? NULL : frame_read(e, result);
}

// Loads whole vectors and keeps every stride-th lane. The last one overlaps, so as to end where the data
// does.
static LlvmValue load_strided(Emitter *e, const Memory *memory, LlvmValue first, int stride, int width) {
    LlvmValue result = NULL;
    for (int part = 0; part < stride; part++) {
        int begin = (int)least((int64_t)part * width, (int64_t)(width - 1) * (stride - 1)), picks[MAX_LANES];
        LlvmValue loaded = load_contiguous(e, memory, advance(e, memory, first, llvm_i64(e, begin)), width);
        for (int lane = 0; lane < width; lane++)
            picks[lane] = lane * stride >= begin && lane * stride < begin + width ? lane * stride - begin
                                                                                  : width + lane;
        result = llvm_shuffle(e, loaded, result, picks, width);
    }
    return result;
}

// The active lanes in the opposite order.
static LlvmValue reverse_lanes(Emitter *e, LlvmValue vector, Lanes lanes) {
    int picks[MAX_LANES];
    for (int lane = 0; lane < lanes.width; lane++)
        picks[lane] = lane < lanes.active ? lanes.active - 1 - lane : 0;
    return llvm_shuffle(e, vector, NULL, picks, lanes.width);
}

// Of lanes that go backwards through memory.
static LlvmValue last_lane_address(Emitter *e, const Memory *memory, LaneLayout access, Lanes lanes) {
    return advance(e, memory, access.first, llvm_i64(e, 1 - lanes.active));
}

static LlvmValue load_stored(Emitter *e, const Memory *memory, LaneLayout access, Lanes lanes, LlvmValue mask,
                             LlvmValue other) {
    int64_t stride = INT64_MAX;
    if (!access.offsets)
        llvm_is_integer(access.stride, &stride);
    if (!mask && (stride == 0 || (!access.offsets && lanes.active == 1)))
        return load_contiguous(e, memory, access.first, 0);
    if (!mask && stride == 1)
        return llvm_slice(e, load_contiguous(e, memory, access.first, lanes.active), 0, 1, lanes.width);
    if (!mask && stride == -1)
        return reverse_lanes(
            e, load_contiguous(e, memory, last_lane_address(e, memory, access, lanes), lanes.active), lanes);
    if (!mask && stride > 1 && stride <= MAX_SHUFFLED_STRIDE && lanes.active == lanes.width)
        return load_strided(e, memory, access.first, (int)stride, lanes.width);
    other = llvm_splat(e, other ? other : LLVMConstNull(stored_type(e, memory->dtype)), lanes.width);
    mask = active_mask(e, lanes, mask);
    if (stride == 1)
        return access_where(e, memory, access.first, lanes, mask, NULL, other);
    if (lanes.active > 1)
        EMITTER_REMARK(e, "gather", "%s elements are loaded one by one, since %s", dtype_name(memory->dtype),
                       why_apart(access));
    return masked_access(e, "llvm.masked.gather", NULL, lane_addresses(e, memory, access, lanes.width), mask,
                         other);
}

LlvmValue memory_load(Emitter *e, const Memory *memory, const Point *point, Lanes lanes, LlvmValue mask,
                      LlvmValue other) {
    if (memory->dtype != DTYPE_BOOL)
        return load_stored(e, memory, locate(e, memory, point), lanes, mask, other);
    other = other ? llvm_resize(e, other, e->i8, false) : NULL;
    return llvm_compare_with(e, LLVMIntNE,
                             load_stored(e, memory, locate(e, memory, point), lanes, mask, other), 0);
}

// Spreads the lanes over whole vectors, and masks out the elements between them.
static void store_strided(Emitter *e, const Memory *memory, LlvmValue first, int stride, Lanes lanes,
                          LlvmValue value) {
    LlvmValue active = llvm_lane_mask(e, lanes.width, lanes.active);
    for (int begin = 0; begin <= (lanes.active - 1) * stride; begin += lanes.width) {
        int picks[MAX_LANES];
        for (int lane = 0; lane < lanes.width; lane++)
            picks[lane] = (begin + lane) % stride ? lanes.width : (begin + lane) / stride;
        LlvmValue spread = llvm_shuffle(e, value, NULL, picks, lanes.width);
        masked_access(e, "llvm.masked.store", spread, advance(e, memory, first, llvm_i64(e, begin)),
                      llvm_shuffle(e, active, NULL, picks, lanes.width), NULL);
    }
}

void memory_store(Emitter *e, const Memory *memory, const Point *point, Lanes lanes, LlvmValue value,
                  LlvmValue mask) {
    LaneLayout access = locate(e, memory, point);
    int64_t stride = 0;
    bool contiguous = !access.offsets && (lanes.active == 1 || llvm_equals(access.stride, 1));
    value =
        llvm_splat(e, memory->dtype == DTYPE_BOOL ? llvm_resize(e, value, e->i8, false) : value, lanes.width);
    if (contiguous && !mask) {
        store_contiguous(e, memory, access.first, lanes, value);
    } else if (!mask && !access.offsets && llvm_equals(access.stride, -1)) {
        store_contiguous(e, memory, last_lane_address(e, memory, access, lanes), lanes,
                         reverse_lanes(e, value, lanes));
    } else if (!mask && !access.offsets && e->processor->masks_accesses &&
               llvm_is_integer(access.stride, &stride) && stride > 1 && stride <= MAX_SHUFFLED_STRIDE) {
        store_strided(e, memory, access.first, (int)stride, lanes, value);
    } else if (contiguous) {
        access_where(e, memory, access.first, lanes, active_mask(e, lanes, mask), value, NULL);
    } else {
        EMITTER_REMARK(e, "gather", "%s elements are stored one by one, since %s", dtype_name(memory->dtype),
                       why_apart(access));
        masked_access(e, "llvm.masked.scatter", value, lane_addresses(e, memory, access, lanes.width),
                      active_mask(e, lanes, mask), NULL);
    }
}

LlvmValue memory_can_be_nontemporal(Emitter *e, const Memory *memory, int axis) {
    if (!memory->is_nontemporal || !llvm_equals(memory->strides[axis], 1))
        return NULL;
    LlvmValue bits = llvm_cast(e, LLVMPtrToInt, memory->base, e->i64);
    for (int other = 0; other < axis; other++)
        bits = llvm_or(e, bits, llvm_mul(e, memory->strides[other], llvm_i64(e, dtype_size(memory->dtype))));
    return llvm_and(e, memory->is_nontemporal,
                    llvm_compare_with(e, LLVMIntEQ, llvm_and_integer(e, bits, NONTEMPORAL_ALIGNMENT - 1), 0));
}

void memory_store_nontemporal(Emitter *e, const Memory *memory, const Point *point, Lanes lanes,
                              LlvmValue value, LlvmValue nontemporal) {
    int step = NONTEMPORAL_ALIGNMENT / dtype_size(memory->dtype);
    if (memory->dtype == DTYPE_BOOL || lanes.active % step) {
        memory_store(e, memory, point, lanes, value, NULL);
        return;
    }
    LLVMBasicBlockRef after = flow_new_block(e, "stored"), otherwise = flow_if(e, nontemporal);
    LlvmValue address = memory_address(e, memory, point);
    LLVMMetadataRef one = LLVMValueAsMetadata(LLVMConstInt(e->i32, 1, false));
    for (int lane = 0; lane < lanes.active; lane += step) {
        LlvmValue part = llvm_slice(e, llvm_splat(e, value, lanes.width), lane, 1, step);
        LlvmValue store = LLVMBuildStore(e->builder, part, advance(e, memory, address, llvm_i64(e, lane)));
        llvm_annotate(e, store, "nontemporal", 1, &one);
    }
    LLVMBuildBr(e->builder, after);
    LLVMPositionBuilderAtEnd(e->builder, otherwise);
    memory_store(e, memory, point, lanes, value, NULL);
    flow_continue_in(e, after);
}
