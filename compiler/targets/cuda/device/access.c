// Loads and stores. A vector is cut into the widest pieces that are known to be contiguous, aligned, and
// wholly inside or outside every guard. Each piece is one instruction, predicated rather than branched
// around.
#include "targets/cuda/device/device.h"

enum { MOST_WORDS = 4 }; // that one instruction moves

// One instruction's share of a vector.
typedef struct Piece {
    Point point;
    int first, count; // lanes
    LlvmValue predicate;
} Piece;

static LlvmValue lane_of(Emitter *e, LlvmValue value, int lane) {
    return value && llvm_lanes(value) ? llvm_lane(e, value, lane) : value;
}

static Point point_of_lane(Emitter *e, const Point *point, int rank, int lane) {
    Point result = {0};
    for (int axis = 0; axis < rank; axis++) {
        Coordinate at = point->at[axis];
        result.at[axis] = at.lanes ? coordinate_of(e, llvm_lane(e, at.lanes, lane))
                                   : coordinate_moved(at, at.step * lane, 0);
    }
    return result;
}

// How much further on a column is than if the rows were not cut into panels.
static SplitAddress panel_offset(Emitter *e, const DeviceRef *ref, Coordinate column) {
    Panels panels = ref->array->panels;
    int64_t width = panels.span / dtype_size(ref->dtype), gap = panels.bytes_each - panels.span;
    SplitAddress offset = {LLVMConstNull(e->i32), panels.count > 1 ? column.offset / width * gap : 0};
    if (panels.count > 1 && column.base) {
        LlvmValue rest =
            llvm_add_integer(e, llvm_resize(e, column.base, e->i32, true), column.offset % width);
        offset.base = llvm_mul(e, llvm_shift_right(e, rest, __builtin_ctzll((uint64_t)width)),
                               llvm_integer_like(rest, gap));
    }
    return offset;
}

SplitAddress device_locate(Device *device, const DeviceRef *ref, const Point *point) {
    Emitter *e = &device->emitter;
    LLVMTypeRef type = LLVMTypeOf(ref->address);
    LlvmValue own = LLVMConstNull(type), uniform = own;
    int64_t offset = 0;
    for (int axis = 0; axis < ref->rank; axis++) {
        Coordinate at = point->at[axis];
        int64_t stride = 0;
        if (at.base)
            own = llvm_add(e, own, llvm_mul(e, llvm_resize(e, at.base, type, true), ref->strides[axis]));
        if (llvm_is_integer(ref->strides[axis], &stride))
            offset += at.offset * stride;
        else
            uniform =
                llvm_add(e, uniform, llvm_mul(e, llvm_integer_like(own, at.offset), ref->strides[axis]));
    }
    if (ref->array->panels.span) {
        SplitAddress further = panel_offset(e, ref, point->at[ref->rank - 1]);
        own = llvm_add(e, own, further.base);
        offset += further.offset;
    }
    return (SplitAddress){llvm_add(e, llvm_add(e, ref->address, own), uniform), offset};
}

// The swizzle repeats every eight rows, so only that much of the constant has to go through it.
static SplitAddress swizzled(Device *device, const DeviceRef *ref, const Point *point) {
    Emitter *e = &device->emitter;
    const DeviceArray *array = ref->array;
    SplitAddress address = device_locate(device, ref, point);
    if (!array->swizzle_mask)
        return address;
    int64_t low = address.offset & ((INT64_C(8) * VECTOR_BYTES << array->swizzle_shift) - 1);
    LlvmValue plain = llvm_add_integer(e, address.base, low);
    LlvmValue flips =
        llvm_and_integer(e, llvm_shift_right(e, plain, array->swizzle_shift), array->swizzle_mask);
    return (SplitAddress){llvm_xor(e, plain, flips), address.offset - low};
}

LlvmValue device_address(Device *device, const DeviceRef *ref, const Point *point) {
    SplitAddress address = swizzled(device, ref, point);
    return llvm_add_integer(&device->emitter, address.base, address.offset);
}

static LlvmValue pointer_to(Device *device, const DeviceRef *ref, const Point *point) {
    Emitter *e = &device->emitter;
    SplitAddress address = swizzled(device, ref, point);
    LLVMTypeRef pointer = LLVMPointerTypeInContext(
        e->llvm, ref->array->space == IN_SHARED ? SHARED_ADDRESS_SPACE : GLOBAL_ADDRESS_SPACE);
    // In 32 bits, the base alone may be below the start of shared memory.
    if (ref->array->space == IN_SHARED)
        address = (SplitAddress){llvm_add_integer(e, address.base, address.offset), 0};
    return llvm_byte_offset(e, LLVMBuildIntToPtr(e->builder, address.base, pointer, ""), address.offset);
}

static LlvmValue guarded_position(Emitter *e, const Guard *guard, const Point *point) {
    if (guard->axis < 0)
        return guard->start;
    Coordinate at = coordinate_scale(e, coordinate_moved(point->at[guard->axis], 0, 0), guard->step);
    LlvmValue own = at.base ? llvm_add(e, guard->start, llvm_resize(e, at.base, e->i32, true)) : guard->start;
    return llvm_add_integer(e, own, at.offset);
}

static LlvmValue passes(Emitter *e, const Guard *guard, const Point *point) {
    return llvm_compare(e, LLVMIntULT, guarded_position(e, guard, point), guard->extent);
}

static void rely_on(const DeviceRef *ref, int bytes, bool on_row_length) {
    Alignment *relied = ref->array->relied;
    if (relied)
        *relied = (Alignment){(int)greatest(relied->bytes, bytes), relied->of_row_length || on_row_length};
}

static int lanes_per_piece(Device *device, const DeviceRef *ref, const Point *point, int width,
                           LlvmValue mask) {
    Emitter *e = &device->emitter;
    int size = dtype_size(ref->dtype), lane_axis = -1;
    for (int axis = 0; axis < ref->rank; axis++) {
        Coordinate at = point->at[axis];
        if (at.lanes ||
            (at.step && (at.step != 1 || lane_axis >= 0 || !llvm_equals(ref->strides[axis], size))))
            return 1;
        lane_axis = at.step ? axis : lane_axis;
    }
    if (lane_axis < 0 || (mask && llvm_lanes(mask)))
        return 1;
    SplitAddress address = device_locate(device, ref, point);
    int64_t count = least(least(width, VECTOR_BYTES / size),
                          device_multiple(device, llvm_add_integer(e, address.base, address.offset)) / size);
    bool is_guarded = false;
    for (int i = 0; i < ref->guards.count; i++) {
        const Guard *guard = &ref->guards.items[i];
        if (guard->axis != lane_axis)
            continue;
        count = least(count, least(device_multiple(device, guarded_position(e, guard, point)),
                                   device_multiple(device, guard->extent)));
        count = guard->step == 1 ? count : 1;
        is_guarded = true;
    }
    if (count > 1)
        rely_on(ref, (int)count * size, is_guarded);
    return (int)greatest(count, 1);
}

bool device_has_aligned_rows(Device *device, const DeviceRef *ref) {
    bool is_aligned = ref->rank && ref->address &&
                      llvm_equals(ref->strides[ref->rank - 1], dtype_size(ref->dtype)) &&
                      device_multiple(device, ref->address) >= VECTOR_BYTES;
    for (int axis = 0; is_aligned && axis < ref->rank - 1; axis++)
        is_aligned = device_multiple(device, ref->strides[axis]) >= VECTOR_BYTES;
    return is_aligned;
}

static Piece piece_at(Device *device, const DeviceRef *ref, const Point *point, int first, int count,
                      LlvmValue mask) {
    Emitter *e = &device->emitter;
    Piece piece = {point_of_lane(e, point, ref->rank, first), first, count,
                   ptx_both(e, device->is_active, lane_of(e, mask, first))};
    for (int i = 0; i < ref->guards.count; i++)
        piece.predicate = ptx_both(e, piece.predicate, passes(e, &ref->guards.items[i], &piece.point));
    return piece;
}

// A piece travels as up to four words. A lone byte has a 16-bit register, as PTX has none smaller.
typedef struct PieceWords {
    int count, lanes, bits; // how many; the lanes and the bits of each
    LLVMTypeRef in_memory, in_register;
    const char *suffix;
} PieceWords;

static PieceWords words_of(Emitter *e, const DeviceRef *ref, int lanes) {
    int size = dtype_size(ref->dtype);
    PieceWords words = {.lanes = (int)least(lanes, greatest(4 / size, 1))};
    words.count = lanes / words.lanes;
    words.bits = 8 * size * words.lanes;
    words.in_memory = LLVMIntTypeInContext(e->llvm, (unsigned)words.bits);
    words.in_register = words.bits == 8 ? e->i16 : words.in_memory;
    words.suffix = arena_format(e->arena, "%s.%s%d",
                                words.count == 4   ? ".v4"
                                : words.count == 2 ? ".v2"
                                                   : "",
                                words.bits == 8 ? "u" : "b", words.bits);
    return words;
}

static const char *space_of(const DeviceRef *ref) {
    return ref->array->space == IN_SHARED ? "shared" : "global";
}

// What a lane of a load gives where it does not touch memory.
static LlvmValue fallback(Emitter *e, const DeviceRef *ref, const Piece *piece, int lane, LlvmValue mask,
                          LlvmValue other) {
    LlvmValue value = LLVMConstNull(llvm_type(e, ref->dtype));
    for (int i = 0; i < ref->guards.count; i++) {
        LlvmValue pad = llvm_constant(e, ref->dtype, ref->guards.items[i].pad);
        value = i == 0 || pad == value
                    ? pad
                    : llvm_select(e, passes(e, &ref->guards.items[i], &piece->point), value, pad);
    }
    if (!mask || !other)
        return value;
    return ref->guards.count ? llvm_select(e, lane_of(e, mask, lane), value, lane_of(e, other, lane))
                             : lane_of(e, other, lane);
}

static void load_words(Device *device, const DeviceRef *ref, const Piece *piece, PieceWords words,
                       LlvmValue fallbacks, LlvmValue *loaded) {
    Emitter *e = &device->emitter;
    bool is_constant = ref->array->is_constant;
    if (llvm_equals(piece->predicate, -1)) {
        LLVMTypeRef type =
            words.count > 1 ? LLVMVectorType(words.in_memory, (unsigned)words.count) : words.in_memory;
        LlvmValue load = llvm_load(e, type, pointer_to(device, ref, &piece->point));
        LLVMSetAlignment(load, (unsigned)(words.count * words.bits / 8));
        if (is_constant)
            llvm_annotate(e, load, "invariant.load", 0, NULL);
        for (int i = 0; i < words.count; i++)
            loaded[i] = lane_of(e, load, i);
        return;
    }
    LlvmValue inputs[2 + MOST_WORDS] = {piece->predicate, device_address(device, ref, &piece->point)};
    for (int i = 0; i < words.count; i++)
        inputs[2 + i] =
            llvm_resize(e, ptx_pack(e, fallbacks, i * words.lanes, words.lanes), words.in_register, false);
    const char *text = arena_format(e->arena, "@$%d ld.%s%s%s %s, [$%d];", words.count, space_of(ref),
                                    is_constant ? ".nc" : "", words.suffix,
                                    ptx_operand_list(e, 0, words.count), words.count + 1);
    ptx_call(e,
             (PtxCall){text, is_constant ? PTX_PURE : PTX_ORDERED, words.in_register, words.count,
                       words.count, loaded},
             2 + words.count, inputs);
}

// The layouts agree, so the constant part of a point says which register it is.
static LlvmValue register_at(const DeviceRef *ref, const Point *point, int lane) {
    const DeviceArray *array = ref->array;
    int64_t index = 0;
    for (int axis = 0; axis < ref->rank; axis++) {
        Coordinate at = point->at[axis];
        int64_t offset = array->type->shape[axis] > 1 ? at.offset + at.step * lane : 0;
        index = index * layout_registers_along(array->layout, array->type, axis) +
                layout_register(array->layout, axis, offset);
    }
    return array->variables[index];
}

static LlvmValue load_registers(Emitter *e, const DeviceRef *ref, const Point *point, int width,
                                LlvmValue mask, LlvmValue other) {
    LlvmValue vector = LLVMGetPoison(LLVMVectorType(llvm_type(e, ref->dtype), (unsigned)width));
    for (int lane = 0; lane < width; lane++)
        vector = llvm_with_lane(e, vector, lane, frame_read(e, register_at(ref, point, lane)));
    return mask && other ? llvm_select(e, llvm_splat(e, mask, width), vector, llvm_splat(e, other, width))
                         : vector;
}

// Whether a ref's elements may lie at addresses that their size does not divide.
static bool is_misaligned(Device *device, const DeviceRef *ref) {
    int size = dtype_size(ref->dtype),
        multiple = device_alignment(ref) < size ? device_multiple(device, ref->address) : 0;
    for (int axis = 0; multiple && axis < ref->rank; axis++)
        multiple = (int)least(multiple, device_multiple(device, ref->strides[axis]));
    if (multiple >= size)
        rely_on(ref, size, false);
    return multiple && multiple < size;
}

// Such an element is touched a byte at a time, through this view of it.
static DeviceRef byte_of(Device *device, const DeviceRef *ref, int byte) {
    Emitter *e = &device->emitter;
    DeviceRef bytes = {.array = ref->array,
                       .dtype = DTYPE_U8,
                       .rank = ref->rank,
                       .address = llvm_add_integer(e, ref->address, byte)};
    memcpy((void *)bytes.strides, (const void *)ref->strides, sizeof bytes.strides);
    for (int i = 0; i < ref->guards.count; i++) {
        uint8_t pad[sizeof(Scalar)];
        dtype_store(ref->dtype, pad, 0, ref->guards.items[i].pad);
        VEC_PUSH(e->arena, &bytes.guards, ref->guards.items[i]);
        bytes.guards.items[i].pad.i = pad[byte];
    }
    return bytes;
}

static LlvmValue take_byte(Emitter *e, LlvmValue value, int byte) {
    LlvmValue bits =
        llvm_cast(e, LLVMBitCast, value, LLVMTypeOf(ptx_to_bits(e, LLVMConstNull(llvm_element_type(value)))));
    return llvm_resize(e, llvm_shift_right(e, bits, 8 * byte), e->i8, false);
}

static LlvmValue load_bytes(Device *device, const DeviceRef *ref, const Point *point, int width,
                            LlvmValue mask, LlvmValue other) {
    Emitter *e = &device->emitter;
    LLVMTypeRef type = LLVMIntTypeInContext(e->llvm, (unsigned)dtype_bits(ref->dtype));
    LlvmValue bits = NULL;
    for (int byte = 0; byte < dtype_size(ref->dtype); byte++) {
        DeviceRef bytes = byte_of(device, ref, byte);
        LlvmValue part = llvm_resize(
            e, device_load(device, &bytes, point, width, mask, other ? take_byte(e, other, byte) : NULL),
            type, false);
        bits = byte ? llvm_or(e, bits, llvm_shift_left(e, part, 8 * byte)) : part;
    }
    return llvm_cast(e, LLVMBitCast, bits, llvm_type(e, ref->dtype));
}

static LlvmValue load_memory(Device *device, const DeviceRef *ref, const Point *point, int width,
                             LlvmValue mask, LlvmValue other) {
    Emitter *e = &device->emitter;
    LLVMTypeRef element = llvm_type(e, ref->dtype);
    int count = lanes_per_piece(device, ref, point, width, mask);
    PieceWords words = words_of(e, ref, count);
    LlvmValue vector = LLVMGetPoison(LLVMVectorType(element, (unsigned)width));
    for (int first = 0; first < width; first += count) {
        Piece piece = piece_at(device, ref, point, first, count, mask);
        LlvmValue fallbacks = LLVMGetPoison(LLVMVectorType(element, (unsigned)count)), loaded[MOST_WORDS];
        for (int lane = 0; lane < count; lane++)
            fallbacks =
                llvm_with_lane(e, fallbacks, lane, fallback(e, ref, &piece, first + lane, mask, other));
        load_words(device, ref, &piece, words, fallbacks, loaded);
        for (int lane = 0; lane < count; lane++) {
            LlvmValue bits = llvm_shift_right(e, loaded[lane / words.lanes],
                                              lane % words.lanes * 8 * dtype_size(ref->dtype));
            vector = llvm_with_lane(e, vector, first + lane, ptx_from_bits(e, bits, element));
        }
    }
    return vector;
}

LlvmValue device_load(Device *device, const DeviceRef *ref, const Point *point, int width, LlvmValue mask,
                      LlvmValue other) {
    Emitter *e = &device->emitter;
    if (is_misaligned(device, ref))
        return load_bytes(device, ref, point, width, mask, other);
    bool varies = (mask && llvm_lanes(mask)) || (other && llvm_lanes(other));
    for (int axis = 0; axis < ref->rank; axis++)
        varies |= coordinate_varies(point->at[axis]);
    LlvmValue vector = ref->array->space == IN_REGISTERS
                           ? load_registers(e, ref, point, varies ? width : 1, mask, other)
                           : load_memory(device, ref, point, varies ? width : 1, mask, other);
    return varies ? vector : llvm_lane(e, vector, 0);
}

static void store_piece(Device *device, const DeviceRef *ref, const Piece *piece, LlvmValue value) {
    Emitter *e = &device->emitter;
    PieceWords words = words_of(e, ref, piece->count);
    LlvmValue inputs[2 + MOST_WORDS] = {piece->predicate, device_address(device, ref, &piece->point)};
    for (int i = 0; i < words.count; i++)
        inputs[2 + i] = llvm_resize(e, ptx_pack(e, value, piece->first + i * words.lanes, words.lanes),
                                    words.in_register, false);
    bool always = llvm_equals(piece->predicate, -1);
    const char *text = arena_format(e->arena, "%sst.%s%s [$%d], %s;", always ? "" : "@$0 ", space_of(ref),
                                    words.suffix, !always, ptx_operand_list(e, 1 + !always, words.count));
    ptx(e, PTX_ORDERED, NULL, text, 2 + words.count - always, inputs + always);
}

void device_store(Device *device, const DeviceRef *ref, const Point *point, int width, LlvmValue value,
                  LlvmValue mask) {
    Emitter *e = &device->emitter;
    if (ref->array->space == IN_REGISTERS) {
        for (int lane = 0; lane < width; lane++) {
            LlvmValue variable = register_at(ref, point, lane), fresh = lane_of(e, value, lane);
            llvm_store(e,
                       mask ? llvm_select(e, lane_of(e, mask, lane), fresh, frame_read(e, variable)) : fresh,
                       variable);
        }
        return;
    }
    if (is_misaligned(device, ref)) {
        for (int byte = 0; byte < dtype_size(ref->dtype); byte++) {
            DeviceRef bytes = byte_of(device, ref, byte);
            device_store(device, &bytes, point, width, take_byte(e, value, byte), mask);
        }
        return;
    }
    int count = lanes_per_piece(device, ref, point, width, mask);
    for (int first = 0; first < width; first += count) {
        Piece piece = piece_at(device, ref, point, first, count, mask);
        store_piece(device, ref, &piece, value);
    }
}

void device_atomic_add(Device *device, const DeviceRef *ref, const Point *point, int width, LlvmValue value,
                       LlvmValue mask) {
    Emitter *e = &device->emitter;
    const char *text =
        arena_format(e->arena, "@$0 red.%s.add.u%d [$1], $2;", space_of(ref), dtype_bits(ref->dtype));
    for (int lane = 0; lane < width; lane++) {
        Piece piece = piece_at(device, ref, point, lane, 1, mask);
        ptx(e, PTX_ORDERED, NULL, text,
            ARGUMENTS(piece.predicate, device_address(device, ref, &piece.point), lane_of(e, value, lane)));
    }
}

void device_copy_async(Device *device, const DeviceRef *from, const DeviceRef *to, const Point *point,
                       int width) {
    enum { LEAST_BYTES = 4 };
    Emitter *e = &device->emitter;
    int count = (int)least(lanes_per_piece(device, from, point, width, NULL),
                           lanes_per_piece(device, to, point, width, NULL));
    int bytes = count * dtype_size(to->dtype);
    if (to->array->space != IN_SHARED || bytes < LEAST_BYTES || is_misaligned(device, from)) {
        device_store(device, to, point, width, device_load(device, from, point, width, NULL, NULL), NULL);
        return;
    }
    // Only a copy of a whole vector can go past the L1 cache.
    const char *text = arena_format(e->arena, "@$0 cp.async.%s.shared.global [$1], [$2], %d, $3;",
                                    bytes == VECTOR_BYTES ? "cg" : "ca", bytes);
    for (int first = 0; first < width; first += count) {
        Piece piece = piece_at(device, from, point, first, count, NULL);
        LlvmValue taken = llvm_select(e, piece.predicate, LLVMConstInt(e->i32, (unsigned)bytes, false),
                                      LLVMConstNull(e->i32));
        ptx(e, PTX_ORDERED, NULL, text,
            ARGUMENTS(device->is_active, device_address(device, to, &piece.point),
                      device_address(device, from, &piece.point), taken));
    }
}
