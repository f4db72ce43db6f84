// Products on Hopper's tensor cores. The four warps of a warpgroup multiply 64 rows together, with the sums
// in their registers as mma.sync has them. The right operand is in panels, and so is the left unless it is in
// registers. A descriptor says where an operand begins, and how its groups of eight rows follow one another.
//
// The instructions are asynchronous, and LLVM does not know that. So all those of one tile are one piece of
// inline assembly, and a later wait takes the sums and gives them back.
#include "targets/cuda/device/hopper.h"

enum {
    DESCRIPTOR_UNIT_BITS = 4, // it counts 16 bytes at a time
    DESCRIPTOR_ADDRESS_MASK = (1 << 18) - 1,
};

// The inline assembly, as it grows. Its first operands are the sums, by rows of instructions.
typedef struct Sequence {
    const ProductTile *tile;
    Emitter *emitter;
    Text text;
    int sum_count;
    LlvmValues inputs;
} Sequence;

static void add_input(Sequence *sequence, LlvmValue input) {
    VEC_PUSH(sequence->emitter->arena, &sequence->inputs, input);
}

static int next_operand(const Sequence *sequence) {
    return sequence->sum_count + sequence->inputs.count;
}

// Where the warpgroup's instruction begins, given one of this thread's rows or columns of the result. It is
// made from the warpgroup's number, so that ptxas keeps descriptors in its uniform registers.
static Point warpgroup_corner(const ProductTile *tile, const NestPoint *line) {
    const ThreadNest *nest = tile->nest;
    Device *device = nest->device;
    Emitter *e = &device->emitter;
    Point corner = nest_point_join(nest, &tile->batch, line).point;
    for (int axis = 0; axis < nest->uses.domain->rank; axis++) {
        LlvmValue base = corner.at[axis].base, own = thread_offset(device, &nest->layout, axis, ~0U);
        if (!base)
            continue;
        base = own ? llvm_sub(e, base, own) : base;
        for (int i = WARPGROUP_BITS; i < nest->layout.thread_bits; i++) {
            if (nest->layout.threads[i].axis != axis)
                continue;
            LlvmValue bit =
                llvm_and_integer(e, llvm_shift_right(e, device->hopper->warpgroup, i - WARPGROUP_BITS), 1);
            base = llvm_add(
                e, base, llvm_shift_left(e, llvm_resize(e, bit, e->i64, false), nest->layout.threads[i].bit));
        }
        corner.at[axis].base = base;
    }
    return corner;
}

// Of the part of an operand that goes with one of this thread's rows or columns of the result.
static LlvmValue describe_operand(const ProductTile *tile, int side, const NestPoint *line, int64_t depth) {
    Device *device = tile->nest->device;
    Emitter *e = &device->emitter;
    const DeviceRef *ref = device_ref(device, panels_operand(tile->dot, side));
    Point corner = warpgroup_corner(tile, line);
    bool is_deep = depth_is_along_rows(tile->dot, side);
    Coordinate along = corner.at[ref->rank - 2 + side];
    corner.at[ref->rank - 2] = is_deep ? along : (Coordinate){.offset = depth};
    corner.at[ref->rank - 1] = is_deep ? (Coordinate){.offset = depth} : along;
    SplitAddress address = device_locate(device, ref, &corner);
    Panels panels = ref->array->panels;
    // From a panel to the next, if one instruction crosses them, and from eight rows to the next.
    int64_t leading = is_deep || panels.count == 1 ? 1 : panels.bytes_each >> DESCRIPTOR_UNIT_BITS,
            stride = SWIZZLED_ROWS * panels.span >> DESCRIPTOR_UNIT_BITS;
    uint64_t swizzle = panels.span == 128 ? 1 : panels.span == 64 ? 2 : 3;
    LlvmValue low =
        llvm_shift_right(e, llvm_and_integer(e, address.base, DESCRIPTOR_ADDRESS_MASK), DESCRIPTOR_UNIT_BITS);
    low = llvm_add_integer(e, low, (address.offset >> DESCRIPTOR_UNIT_BITS) + (leading << 16));
    return llvm_or(e, llvm_resize(e, low, e->i64, false),
                   llvm_i64(e, (int64_t)(swizzle << 62 | (uint64_t)stride << 32)));
}

static const char *add_descriptor(Sequence *sequence, int side, const NestPoint *line, int64_t depth) {
    const char *operand = ptx_operand_list(sequence->emitter, next_operand(sequence), 1);
    add_input(sequence, describe_operand(sequence->tile, side, line, depth));
    return operand;
}

static const char *add_left_operand(Sequence *sequence, const NestPoint *rows, int64_t depth) {
    if (panels_operand(sequence->tile->dot, 0))
        return add_descriptor(sequence, 0, rows, depth);
    Quad quad = mma_left_fragment(sequence->tile, rows, depth);
    const char *operand = ptx_operand_list(sequence->emitter, next_operand(sequence), COUNT_OF(quad.words));
    for (int i = 0; i < COUNT_OF(quad.words); i++)
        add_input(sequence, quad.words[i]);
    return operand;
}

// What follows the operands: the signs of both, and whether each that is in panels has its depth down them.
static const char *settings_of(Arena *arena, const Op *dot) {
    if (!dtype_is_float(ir_result(dot)->type->dtype))
        return "";
    if (multiplies_f8(dot))
        return ", 1, 1";
    const char *left = !panels_operand(dot, 0) ? "" : depth_is_along_rows(dot, 0) ? ", 0" : ", 1";
    return arena_format(arena, ", 1, 1%s, %d", left, !depth_is_along_rows(dot, 1));
}

// ptxas refuses an instruction that would not fit in the registers that its thread started with, even if it
// has been given more since.
static int most_column_vectors(const Device *device) {
    enum { OTHER_REGISTERS = 40 };
    int columns = WGMMA_MOST_COLUMNS;
    while (columns / 2 + OTHER_REGISTERS > device->hopper->registers)
        columns /= 2;
    return columns / MMA_COLUMNS;
}

static void add_step(Sequence *sequence, int64_t depth, bool adds) {
    const ProductTile *tile = sequence->tile;
    Emitter *e = sequence->emitter;
    int columns = tile->columns.points.count, most = most_column_vectors(tile->nest->device);
    for (int row = 0; row < tile->rows.points.count; row += 2) {
        const char *left = add_left_operand(sequence, &tile->rows.points.items[row], depth);
        for (int column = 0; column < columns; column += most) {
            int count = (int)least(columns - column, most);
            text_format(&sequence->text, "\n\twgmma.mma_async.sync.aligned.m64n%d%s %s, %s, %s, %d%s;",
                        count * MMA_COLUMNS, mma_depth_and_types(tile, ""),
                        ptx_operand_list(e, 2 * row * columns + 4 * column, 4 * count), left,
                        add_descriptor(sequence, 1, &tile->columns.points.items[column], depth), adds,
                        settings_of(e->arena, tile->dot));
        }
    }
}

// An instruction has the sums of eight columns together: two of the upper row, and two of the lower.
static LlvmValue variable_of_sum(const ProductTile *tile, int index) {
    int columns = tile->columns.points.count;
    return tile->sums[(index / (4 * columns) * 2 + index / 2 % 2) * columns + index / 4 % columns];
}

void wgmma_multiply(const ProductTile *tile, bool adds) {
    Emitter *e = &tile->nest->device->emitter;
    const Type *left = ir_operand(tile->dot, 0)->type;
    int count = 2 * tile->rows.points.count * tile->columns.points.count;
    Sequence sequence = {.tile = tile, .emitter = e, .text.arena = e->arena, .sum_count = count};
    text_add(&sequence.text, "wgmma.fence.sync.aligned;");
    for (int64_t depth = 0; depth < left->shape[left->rank - 1];
         depth += MMA_DEPTH_BYTES / dtype_size(left->dtype))
        add_step(&sequence, depth, adds || depth);
    if (!tile->nest->uses.op->as.is_async)
        text_add(&sequence.text, "\n\twgmma.commit_group.sync.aligned;\n\twgmma.wait_group.sync.aligned 0;");
    for (int i = 0; adds && i < count; i++)
        add_input(&sequence, llvm_lane(e, frame_read(e, variable_of_sum(tile, i)), i % 2));
    LlvmValue *sums = ARENA_ARRAY(e->arena, LlvmValue, count);
    ptx_call(e,
             (PtxCall){text_string(&sequence.text), PTX_COLLECTIVE,
                       llvm_type(e, ir_result(tile->dot)->type->dtype), count, adds ? count : 0, sums},
             sequence.inputs.count, sequence.inputs.items);
    for (int i = 0; i < count; i++)
        llvm_store(e, llvm_with_lane(e, frame_read(e, variable_of_sum(tile, i)), i % 2, sums[i]),
                   variable_of_sum(tile, i));
}

void wgmma_commit(Device *device) {
    ptx(&device->emitter, PTX_COLLECTIVE, NULL, "wgmma.commit_group.sync.aligned;", 0, NULL);
}

// Keeps every use of some registers after this point.
static void pin_registers(Emitter *e, const DeviceArray *array) {
    int count = (int)layout_registers(array->layout, array->type);
    LlvmValue *before = ARENA_ARRAY(e->arena, LlvmValue, count),
              *after = ARENA_ARRAY(e->arena, LlvmValue, count);
    for (int i = 0; i < count; i++)
        before[i] = frame_read(e, array->variables[i]);
    ptx_call(e, (PtxCall){"", PTX_ORDERED, LLVMTypeOf(before[0]), count, count, after}, count, before);
    for (int i = 0; i < count; i++)
        llvm_store(e, after[i], array->variables[i]);
}

// Panels have been read until now, whatever barriers came between.
void wgmma_emit_wait(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    ptx(e, PTX_COLLECTIVE, NULL,
        arena_format(e->arena, "wgmma.wait_group.sync.aligned %d;",
                     (int)ir_operand(op, 0)->op->as.constant.i),
        0, NULL);
    for (int i = 1; i < op->operands.count; i++) {
        const DeviceRef *ref = device_ref(device, ir_operand(op, i));
        if (ref->array->space == IN_REGISTERS)
            pin_registers(e, ref->array);
        device_touch(device, ref, false);
    }
}
