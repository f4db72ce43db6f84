// The nest of a product: a thread keeps a tile of sums in registers for the whole depth, and then applies the
// elementwise ops that follow. Types and shapes that tensor cores cannot take use multiply-adds.
#include "targets/cuda/device/hopper.h"

enum {
    MMA_COLUMN_VECTORS = 16,
    FMA_SIDE = 8,  // of a thread's tile
    FMA_DEPTH = 4, // that one load of the left operand covers
    FMA_UNROLLED_DEPTH = 16,
};

static LlvmValue multiply_add(Emitter *e, Dtype dtype, LlvmValue a, LlvmValue b, LlvmValue sum) {
    return dtype_is_float(dtype) ? llvm_fma(e, a, b, sum) : llvm_add(e, llvm_mul(e, a, b), sum);
}

// An operand at a row or a column of the result, and a position along the depth.
static LlvmValue operand_at(const ProductTile *tile, int side, const NestPoint *line, Coordinate depth,
                            int width) {
    const Value *operand = ir_operand(tile->dot, side);
    NestPoint at = nest_point_join(tile->nest, &tile->batch, line);
    at.point.at[operand->type->rank - 1 - side] = depth;
    Evaluation evaluation = evaluation_at(tile->nest->device, width, at.is_inside);
    return emit_convert(evaluation.emitter, evaluate_vector(&evaluation, operand, &at.point),
                        operand->type->dtype, ir_result(tile->dot)->type->dtype);
}

static void multiply_run(const ProductTile *tile, Coordinate first, int run) {
    Emitter *e = &tile->nest->device->emitter;
    int rows = tile->rows.points.count, columns = tile->columns.points.count;
    LlvmValue *lefts = ARENA_ARRAY(e->arena, LlvmValue, rows);
    for (int row = 0; row < rows; row++)
        lefts[row] =
            operand_at(tile, 0, &tile->rows.points.items[row], coordinate_moved(first, 0, run > 1), run);
    for (int k = 0; k < run; k++)
        for (int column = 0; column < columns; column++) {
            LlvmValue right = operand_at(tile, 1, &tile->columns.points.items[column],
                                         coordinate_moved(first, k, 0), tile->nest->width);
            for (int row = 0; row < rows; row++) {
                LlvmValue sum = tile->sums[row * columns + column],
                          factor = llvm_splat(e, llvm_lane(e, lefts[row], k), tile->nest->width);
                llvm_store(
                    e, multiply_add(e, ir_result(tile->dot)->type->dtype, factor, right, frame_read(e, sum)),
                    sum);
            }
        }
}

// A pass of a pipelined product has several runs, so that ptxas can load one's operands during the one
// before.
static void multiply_in_lanes(const ProductTile *tile) {
    Device *device = tile->nest->device;
    Emitter *e = &device->emitter;
    const Type *left = ir_operand(tile->dot, 0)->type;
    int64_t depth = left->shape[left->rank - 1];
    bool is_hot = device->copies_ahead && device->kernel->assumes_alignment;
    int run = (int)least(depth & -depth, FMA_DEPTH),
        together = is_hot ? (int)least(depth & -depth, FMA_UNROLLED_DEPTH) : run;
    Loop loop = loop_begin(e, llvm_i64(e, 0), llvm_i64(e, depth), together);
    device_assume_multiple(device, loop.index, together);
    for (int at = 0; at < together; at += run)
        multiply_run(tile, coordinate_moved(coordinate_of(e, loop.index), at, 0), run);
    loop_end(e, &loop);
}

static NestPoint point_of_sum(const ProductTile *tile, int index) {
    int columns = tile->columns.points.count;
    NestPoint row = nest_point_join(tile->nest, &tile->batch, &tile->rows.points.items[index / columns]);
    return nest_point_join(tile->nest, &row, &tile->columns.points.items[index % columns]);
}

static void emit_tile(const ProductTile *tile, bool on_tensor_cores) {
    const ThreadNest *nest = tile->nest;
    Device *device = nest->device;
    Emitter *e = &device->emitter;
    const Op *store = nest->uses.op;
    const DeviceRef *to = device_ref(device, ir_operand(store, 0));
    const Value *addend = on_tensor_cores ? addend_of(e->arena, store, tile->dot) : NULL;
    int count = tile->rows.points.count * tile->columns.points.count;
    LlvmValue zeros =
        LLVMConstNull(LLVMVectorType(llvm_type(e, ir_result(tile->dot)->type->dtype), (unsigned)nest->width));
    for (int i = 0; i < count; i++) {
        NestPoint at = point_of_sum(tile, i);
        Evaluation evaluation =
            evaluation_at(device, nest->width, nest_writes(nest, to, &at, nest_copy_bits(nest)));
        tile->sums[i] =
            frame_variable_of(e, addend ? evaluate_vector(&evaluation, addend, &at.point) : zeros);
    }
    if (device->hopper)
        wgmma_multiply(tile, addend != NULL);
    else
        (on_tensor_cores ? multiply_on_tensor_cores : multiply_in_lanes)(tile);
    for (int first = 0; first < count; first += 2) {
        NestPoint points[2];
        LlvmValue values[2];
        int together = (int)least(count - first, 2);
        for (int i = 0; i < together; i++) {
            points[i] = point_of_sum(tile, first + i);
            Evaluation evaluation =
                evaluation_at(device, nest->width, nest_writes(nest, to, &points[i], nest_copy_bits(nest)));
            evaluate_assume(&evaluation, addend ? ir_operand(store, 1) : ir_result(tile->dot),
                            &points[i].point, frame_read(e, tile->sums[first + i]));
            values[i] = evaluate_at(&evaluation, ir_operand(store, 1), &points[i].point);
        }
        nest_store_vectors(nest, to, points, values, together);
    }
}

static void remark_on_product(Emitter *e, bool on_tensor_cores, bool in_warpgroups) {
    if (in_warpgroups)
        EMITTER_REMARK(e, "vector", "on Hopper, this product uses wgmma");
    else if (on_tensor_cores)
        EMITTER_REMARK(e, "vector", "this product runs on tensor cores");
    else
        EMITTER_REMARK(e, "scalar",
                       "this product uses multiply-adds; tensor cores take bf16, f16 or bytes, in multiples "
                       "of %d rows, %d columns and %d bytes of depth",
                       MMA_ROWS, MMA_COLUMNS, MMA_DEPTH_BYTES);
}

void nest_emit_product(ThreadNest *nest) {
    ProductTile tile = {.nest = nest, .dot = nest->uses.root};
    bool on_tensor_cores = uses_tensor_cores(tile.dot, nest->device->module->options);
    int rows = nest->uses.domain->rank - 2;
    bool in_warpgroups = nest->device->hopper != NULL;
    remark_on_product(&nest->device->emitter, on_tensor_cores, in_warpgroups);
    if (on_tensor_cores) { // one instruction has 8 or 16 columns, or on Hopper whole panels
        int64_t columns = nest->uses.domain->shape[rows + 1];
        nest->least_periods[rows] = MMA_ROWS;
        nest->least_periods[rows + 1] =
            least(columns & -columns, in_warpgroups ? WGMMA_PANEL_COLUMNS : 2 * MMA_COLUMNS);
    }
    Sweep batches = sweep_begin(nest, (1U << rows) - 1, 1);
    tile.columns = sweep_begin(nest, 2U << rows,
                               in_warpgroups     ? WGMMA_MOST_COLUMNS / MMA_COLUMNS
                               : on_tensor_cores ? MMA_COLUMN_VECTORS
                                                 : FMA_SIDE / nest->width);
    tile.rows = sweep_begin(nest, 1U << rows,
                            on_tensor_cores ? MOST_SUMS / nest->width / tile.columns.points.count : FMA_SIDE);
    tile.sums = ARENA_ARRAY(nest->device->emitter.arena, LlvmValue,
                            (size_t)tile.rows.points.count * tile.columns.points.count);
    for (int i = 0; i < batches.points.count; i++) {
        tile.batch = batches.points.items[i];
        emit_tile(&tile, on_tensor_cores);
    }
    sweep_end(nest, &tile.rows);
    sweep_end(nest, &tile.columns);
    sweep_end(nest, &batches);
    if (nest->uses.op->as.is_async)
        wgmma_commit(nest->device);
}
