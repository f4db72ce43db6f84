// Products on tensor cores, with mma.sync. Lane 4g + q of a warp holds, in register r:
//
//     of the left operand    row g + 8 (r % 2), the four bytes of depth from 16 (r / 2) + 4q
//     of the right operand   column g, the four bytes of depth from 16r + 4q
//     of the result          row g + 8 (r / 2), column 2q + r % 2
//
// An operand in shared memory comes by ldmatrix, four 8 x 16-byte matrices at a time, for which lane 8m + i
// gives the address of row i of matrix m. Any other is evaluated register by register.
#include "targets/cuda/device/nest.h"

enum { MOST_UNROLLED_STEPS = 8, LOOPED_STEPS = 4, HALF_DEPTH_BYTES = MMA_DEPTH_BYTES / 2, MATRIX_ROWS = 8 };
// The bits of a lane's number that make g, q and i, and the two of m.
enum { G_BITS = 28, Q_BITS = 3, I_BITS = 7, M_LOW_BIT = 8, M_HIGH_BIT = 16 };

typedef struct Fragments {
    const ProductTile *tile;
    int side; // 0 for the left operand
    const Value *operand;
    Dtype dtype;               // as the instruction takes it
    int size;                  // of that
    int line_axis, depth_axis; // of the operand
    const DeviceRef *shared;   // if ldmatrix can load it
    bool is_swapped;           // the operand is that ref transposed
} Fragments;

static Fragments describe(const ProductTile *tile, int side) {
    const Value *operand = ir_operand(tile->dot, side);
    int rank = operand->type->rank;
    Dtype dtype = multiplied_as(tile->dot, side, tile->nest->device->hopper);
    Fragments fragments = {tile,
                           side,
                           operand,
                           dtype,
                           dtype_size(dtype),
                           rank - 2 + side,
                           rank - 1 - side,
                           .is_swapped = swaps_last_axes(operand->op)};
    const Op *load = ir_defined_by(fragments.is_swapped ? ir_operand(operand->op, 0) : operand, OP_LOAD);
    const DeviceRef *ref =
        load && !ir_mask(load) ? device_ref(tile->nest->device, ir_operand(load, 0)) : NULL;
    bool depth_is_contiguous = side == fragments.is_swapped;
    if (ref && ref->dtype == dtype && ref->array->space == IN_SHARED && !ref->guards.count &&
        device_has_aligned_rows(tile->nest->device, ref) && (depth_is_contiguous || fragments.size == 2) &&
        operand->type->shape[fragments.line_axis] % MMA_ROWS == 0)
        fragments.shared = ref;
    return fragments;
}

// The point where the warp's fragment begins, given one of this lane's rows or columns of the result.
static Point corner_of(const Fragments *fragments, const NestPoint *line, Coordinate depth) {
    const ThreadNest *nest = fragments->tile->nest;
    Point point = nest_point_join(nest, &fragments->tile->batch, line).point;
    Coordinate *at = &point.at[fragments->line_axis];
    *at = (Coordinate){.base = llvm_and_integer(&nest->device->emitter, at->base, -MATRIX_ROWS),
                       .offset = at->offset};
    point.at[fragments->depth_axis] = depth;
    return point;
}

static void move(Emitter *e, Point *point, int axis, Coordinate by) {
    point->at[axis] = coordinate_add(e, point->at[axis], by);
}

static Quad load_matrices(const Fragments *fragments, Point point) {
    Device *device = fragments->tile->nest->device;
    Emitter *e = &device->emitter;
    bool transposes = fragments->side != fragments->is_swapped;
    // The left operand's matrices go down its rows first, and the right's along the depth.
    move(e, &point, fragments->line_axis,
         thread_field(device, fragments->side ? M_HIGH_BIT : M_LOW_BIT, MATRIX_ROWS));
    move(e, &point, fragments->depth_axis,
         thread_field(device, fragments->side ? M_LOW_BIT : M_HIGH_BIT, HALF_DEPTH_BYTES / fragments->size));
    move(e, &point, transposes ? fragments->depth_axis : fragments->line_axis,
         thread_field(device, I_BITS, 1));
    Point stored = point;
    if (fragments->is_swapped) {
        stored.at[fragments->line_axis] = point.at[fragments->depth_axis];
        stored.at[fragments->depth_axis] = point.at[fragments->line_axis];
    }
    Quad quad;
    const char *text = transposes ? "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {$0, $1, $2, $3}, [$4];"
                                  : "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$0, $1, $2, $3}, [$4];";
    ptx_call(e, (PtxCall){text, PTX_COLLECTIVE, e->i32, 4, .results = quad.words},
             ARGUMENTS(device_address(device, fragments->shared, &stored)));
    return quad;
}

static Quad evaluate_registers(const Fragments *fragments, const Point *corner, int count) {
    Device *device = fragments->tile->nest->device;
    Emitter *e = &device->emitter;
    int lanes = 4 / fragments->size;
    Quad quad = {0};
    for (int r = 0; r < count; r++) {
        int line_half = fragments->side ? r / 2 : r % 2, depth_half = fragments->side ? r % 2 : r / 2;
        Point point = *corner;
        move(e, &point, fragments->line_axis,
             coordinate_moved(thread_field(device, G_BITS, 1), (int64_t)line_half * MATRIX_ROWS, 0));
        move(e, &point, fragments->depth_axis,
             coordinate_moved(thread_field(device, Q_BITS, lanes),
                              depth_half * HALF_DEPTH_BYTES / fragments->size, lanes > 1));
        Evaluation evaluation = evaluation_at(device, lanes, device_true(device));
        LlvmValue elements = evaluate_at(&evaluation, fragments->operand, &point);
        quad.words[r] = ptx_pack(
            e, emit_convert(e, elements, fragments->operand->type->dtype, fragments->dtype), 0, lanes);
    }
    return quad;
}

// For `count` rows or columns of this lane's from `lines`: two, or one last column.
static Quad load_fragments(const Fragments *fragments, const NestPoint *lines, int count, Coordinate depth) {
    Emitter *e = &fragments->tile->nest->device->emitter;
    Point corner = corner_of(fragments, lines, depth);
    Quad quad = fragments->shared ? load_matrices(fragments, corner)
                                  : evaluate_registers(fragments, &corner, 2 * count);
    for (int r = 0; fragments->operand->type->dtype == DTYPE_F32 && r < 2 * count; r++)
        quad.words[r] =
            ptx(e, PTX_PURE, e->i32, "cvt.rna.tf32.f32 $0, $1;", ARGUMENTS(llvm_from_bits(e, quad.words[r])));
    return quad;
}

Quad mma_left_fragment(const ProductTile *tile, const NestPoint *rows, int64_t depth) {
    Fragments left = describe(tile, 0);
    return load_fragments(&left, rows, 2, (Coordinate){.offset = depth});
}

static const char *type_name(Dtype operand) {
    return operand == DTYPE_F32      ? "tf32"
           : operand == DTYPE_I8     ? "s8"
           : operand == DTYPE_F8E4M3 ? "e4m3"
           : operand == DTYPE_F8E5M2 ? "e5m2"
                                     : dtype_name(operand);
}

static const char *sum_type_name(const Op *dot) {
    return dtype_is_float(ir_result(dot)->type->dtype) ? "f32" : "s32";
}

const char *mma_depth_and_types(const ProductTile *tile, const char *layouts) {
    const Device *device = tile->nest->device;
    Dtype left = multiplied_as(tile->dot, 0, device->hopper),
          right = multiplied_as(tile->dot, 1, device->hopper);
    return arena_format(device->emitter.arena, "k%d%s.%s.%s.%s", MMA_DEPTH_BYTES / dtype_size(left), layouts,
                        sum_type_name(tile->dot), type_name(left), type_name(right));
}

static const char *instruction_for(const ProductTile *tile) {
    return arena_format(
        tile->nest->device->emitter.arena,
        "mma.sync.aligned.m16n8%s.%s {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$0, $1, $2, $3};",
        mma_depth_and_types(tile, ".row.col"), sum_type_name(tile->dot));
}

// `sums` are the variables of the upper row and the lower.
static void multiply(Emitter *e, const char *instruction, const Quad *left, const LlvmValue *right,
                     const LlvmValue sums[2]) {
    LlvmValue inputs[10] = {left->words[0], left->words[1], left->words[2],
                            left->words[3], right[0],       right[1]};
    LlvmValue rows[2] = {frame_read(e, sums[0]), frame_read(e, sums[1])}, results[4];
    for (int r = 0; r < 4; r++)
        inputs[6 + r] = llvm_lane(e, rows[r / 2], r % 2);
    ptx_call(e, (PtxCall){instruction, PTX_COLLECTIVE, LLVMTypeOf(inputs[6]), 4, 4, results},
             COUNT_OF(inputs), inputs);
    for (int r = 0; r < 4; r++)
        rows[r / 2] = llvm_with_lane(e, rows[r / 2], r % 2, results[r]);
    llvm_store(e, rows[0], sums[0]);
    llvm_store(e, rows[1], sums[1]);
}

static void multiply_step(const Fragments *left, const Fragments *right, Coordinate depth) {
    const ProductTile *tile = left->tile;
    Emitter *e = &tile->nest->device->emitter;
    const char *instruction = instruction_for(tile);
    int rows = tile->rows.points.count, columns = tile->columns.points.count;
    int together = (int)(tile->nest->least_periods[right->line_axis] / MMA_COLUMNS);
    Quad *lefts = ARENA_ARRAY(e->arena, Quad, rows);
    for (int row = 0; row < rows; row += 2)
        lefts[row] = load_fragments(left, &tile->rows.points.items[row], 2, depth);
    for (int column = 0; column < columns; column += together) {
        Quad rights = load_fragments(right, &tile->columns.points.items[column], together, depth);
        for (int i = 0; i < together; i++)
            for (int row = 0; row < rows; row += 2) {
                const LlvmValue *sum = &tile->sums[row * columns + column + i];
                multiply(e, instruction, &lefts[row], &rights.words[2 * (ptrdiff_t)i],
                         (LlvmValue[]){sum[0], sum[columns]});
            }
    }
}

void multiply_on_tensor_cores(const ProductTile *tile) {
    Device *device = tile->nest->device;
    Fragments left = describe(tile, 0), right = describe(tile, 1);
    int64_t depth = left.operand->type->shape[left.depth_axis], step = MMA_DEPTH_BYTES / left.size;
    bool unrolls = tile->nest->unrolls_depth || (depth <= MOST_UNROLLED_STEPS * step && right.shared);
    int64_t together = unrolls ? depth : step * (right.shared ? LOOPED_STEPS : 1);
    for (StripLoop strip = strip_mine(&device->emitter, depth, together, NULL); strip_next(&strip);) {
        if (strip.at.base)
            device_assume_multiple(device, strip.at.base, together);
        for (int64_t at = 0; at < strip.count; at += step)
            multiply_step(&left, &right, coordinate_moved(strip.at, at, 0));
    }
}
