// Reductions. The lanes of a vector go along whichever axis is contiguous in memory. If that axis is reduced,
// several rows go at once and their lanes are folded together at the end; if it is kept, nothing is folded.
#include "codegen/arithmetic.h"
#include "codegen/long_sum.h"
#include "codegen/partial.h"
#include "targets/cpu/loops/nest.h"
#include "targets/cpu/loops/prefetch.h"

enum {
    MAX_ROWS = 8,
    SHORT_ROW = 4,
    STREAMED_BYTES = 64 << 10,
    STREAMS = 4,
    WIDE_BAND_ROWS = 8,
    NARROW_BAND_ROWS = 128,
    MOST_PLAIN_BANDS = 2 * LONG_SUM_TERMS, // compensating between bands costs a load and a store
};

typedef struct Reduction {
    Emitter *emitter;
    const Memory *to;
    const Value *operand;
    const Memory *fused_store; // where the operand is also stored, or NULL
    Fusion fusion;
    Extents extents;
    Reducer reducer;
    unsigned reduced, kept; // axes
    int lane_axis;
    int streams;    // equal parts of the reduced axis that are read side by side
    LlvmValue lost; // for each column, what adding the bands so far has rounded away; or NULL
} Reduction;

static LlvmValue identity_of(const Reduction *reduction, int lanes) {
    Emitter *e = reduction->emitter;
    return llvm_splat(e,
                      llvm_constant(e, reduction->reducer.dtype,
                                    reduction_identity(reduction->reducer.combine, reduction->reducer.dtype)),
                      lanes);
}

static Partial begin_partial(const Reduction *reduction, int lanes) {
    Emitter *e = reduction->emitter;
    LlvmValue zeros = llvm_splat(e, LLVMConstNull(e->i32), lanes);
    return (Partial){frame_variable_of(e, identity_of(reduction, lanes)),
                     reduction->reducer.finds_index ? frame_variable_of(e, zeros) : NULL};
}

// Each of the partials takes `terms` terms along `axis`, for each position of the other reduced axes.
static LongSum begin_long_sum(const Reduction *reduction, const Partial *partials, int count, int axis,
                              int64_t terms) {
    LlvmValue variables[MAX_ROWS];
    for (int i = 0; i < count; i++)
        variables[i] = partials[i].value;
    for (int other = 0; other < reduction->extents.rank; other++)
        terms *= other != axis && reduction->reduced >> other & 1 ? reduction->extents.shape[other] : 1;
    return long_sum_begin(reduction->emitter, reduction->reducer.dtype,
                          reduction->reducer.combine == ELEMENTWISE_ADD ? terms : 0, count, variables);
}

static Partial combine(const Reduction *reduction, Partial earlier, Partial later, bool in_order) {
    return partial_combine(reduction->emitter, &reduction->reducer, earlier, later, in_order);
}

// Inactive lanes keep what they hold.
static void accumulate(const Reduction *reduction, Evaluation *evaluation, const Point *point,
                       Partial variables) {
    Emitter *e = reduction->emitter;
    Lanes lanes = evaluation->lanes;
    const Op *product = reduction->reducer.combine == ELEMENTWISE_ADD && !reduction->fused_store
                            ? fusable_product(e, reduction->operand)
                            : NULL;
    Partial old = partial_read(e, variables), fresh = {0};
    if (product) {
        LlvmValue left = evaluate_vector(evaluation, ir_operand(product, 0), point);
        fresh.value =
            llvm_fma(e, left, evaluate_vector(evaluation, ir_operand(product, 1), point), old.value);
    } else {
        fresh.value = evaluate_vector(evaluation, reduction->operand, point);
        if (reduction->fused_store)
            memory_store(e, reduction->fused_store, point, lanes, fresh.value, NULL);
        fresh.value = emit_convert(e, fresh.value, reduction->operand->type->dtype, reduction->reducer.dtype);
        if (reduction->reducer.finds_index)
            fresh.index =
                llvm_splat(e, coordinate_code(e, point->at[__builtin_ctz(reduction->reduced)], lanes.width),
                           lanes.width);
        fresh = combine(reduction, old, fresh, true);
    }
    LlvmValue active = llvm_lane_mask(e, lanes.width, lanes.active);
    llvm_store(e, llvm_select(e, active, fresh.value, old.value), variables.value);
    if (variables.index)
        llvm_store(e, llvm_select(e, active, fresh.index, old.index), variables.index);
}

static Point result_point(const Reduction *reduction, const Point *point) {
    Point result = {0};
    for (int axis = 0, count = 0; axis < reduction->extents.rank; axis++)
        if (reduction->kept >> axis & 1)
            result.at[count++] = point->at[axis];
    return result;
}

static void store_result(const Reduction *reduction, const Point *point, Lanes lanes, Partial partial) {
    Point result = result_point(reduction, point);
    memory_store(reduction->emitter, reduction->to, &result, lanes,
                 partial.index ? partial.index : partial.value, NULL);
}

static Partial shuffle_partials(Emitter *e, Partial a, Partial b, const int *picks, int count) {
    return (Partial){llvm_shuffle(e, a.value, b.value, picks, count),
                     a.index ? llvm_shuffle(e, a.index, b.index, picks, count) : NULL};
}

static Partial slice_partial(Emitter *e, Partial partial, int first, int step, int count) {
    return (Partial){llvm_slice(e, partial.value, first, step, count),
                     partial.index ? llvm_slice(e, partial.index, first, step, count) : NULL};
}

// LLVM's x86 back end turns a tree of integer adds over bytes into psadbw or vpdpbusd, and takes every level
// of the tree to be as wide as the last. Ours narrows, so it would drop lanes: hide where they come from.
static Partial fold_halves(const Reduction *reduction, Partial partial, int lanes) {
    Emitter *e = reduction->emitter;
    if (reduction->reducer.combine == ELEMENTWISE_ADD && !dtype_is_float(reduction->reducer.dtype) &&
        llvm_lanes(partial.value) > 1)
        partial.value = llvm_opaque_any_width(e, partial.value);
    for (int half = llvm_lanes(partial.value) / 2; half >= lanes; half /= 2)
        partial = combine(reduction, slice_partial(e, partial, 0, 1, half),
                          slice_partial(e, partial, half, 1, half), false);
    return partial;
}

// Folds the lanes of `count` rows, a power of two, into a vector with a lane for each. Each step halves the
// lanes of two vectors and packs them into one.
static Partial fold_rows(const Reduction *reduction, Partial *rows, int count) {
    Emitter *e = reduction->emitter;
    for (int row = 0; row < count; row++)
        rows[row] = fold_halves(reduction, rows[row], count);
    for (int half = count / 2; half >= 1; half /= 2) {
        int stay[MAX_ROWS], cross[MAX_ROWS];
        for (int lane = 0; lane < count; lane++) {
            stay[lane] = lane & half ? count + lane : lane;
            cross[lane] = lane & half ? count + lane - half : lane + half;
        }
        for (int row = 0; row < half; row++)
            rows[row] = combine(reduction, shuffle_partials(e, rows[row], rows[row + half], stay, count),
                                shuffle_partials(e, rows[row], rows[row + half], cross, count), false);
    }
    return rows[0];
}

// Reduces `count` rows from `point` on, which lie along `row_axis`.
static void reduce_rows(const Reduction *reduction, Point point, int row_axis, int count, int width) {
    Emitter *e = reduction->emitter;
    int lane_axis = reduction->lane_axis;
    Coordinate first_row = point.at[row_axis];
    Partial rows[MAX_ROWS] = {0};
    for (int row = 0; row < count; row++)
        rows[row] = begin_partial(reduction, width);
    LongSum sum = begin_long_sum(reduction, rows, count, lane_axis,
                                 divide_up(reduction->extents.shape[lane_axis], width));
    Nest nest = nest_begin(e, &reduction->extents, reduction->reduced & ~(1U << lane_axis), &point);
    for (StripLoop piece = strip_mine(e, reduction->extents.shape[lane_axis], width, NULL);
         strip_next(&piece);) {
        Evaluation evaluation = evaluation_of(e, (Lanes){width, (int)piece.count});
        prefetch_step(e, (int64_t)count * width);
        for (int row = 0; row < count; row++) {
            point.at[lane_axis] = coordinate_moved(piece.at, 0, 1);
            if (count > 1)
                point.at[row_axis] = coordinate_moved(first_row, row, 0);
            accumulate(reduction, &evaluation, &point, rows[row]);
            if (count > 1)
                prefetch_later_rows(e, evaluation.lanes, reduction->operand, &point, row_axis, count);
        }
        long_sum_step(&sum);
    }
    nest_end(e, &nest);
    long_sum_end(&sum);
    Lanes lanes = lanes_for(count);
    for (int row = 0; row < lanes.width; row++)
        rows[row] = row < count ? partial_read(e, rows[row]) : rows[0];
    if (count > 1)
        point.at[row_axis] = coordinate_moved(first_row, 0, 1);
    store_result(reduction, &point, lanes, fold_rows(reduction, rows, lanes.width));
}

static int last_long_axis(const Reduction *reduction, unsigned axes) {
    axes &= type_long_axes(reduction->operand->type);
    return axes ? 31 - __builtin_clz(axes) : -1;
}

// Rows that go together share their loads of broadcast operands, and the cost of folding.
static void reduce_along_lanes(const Reduction *reduction) {
    Emitter *e = reduction->emitter;
    const Extents *extents = &reduction->extents;
    int row_axis = last_long_axis(reduction, reduction->kept),
        native = native_lanes(e, reduction->fusion.widest);
    int64_t length = extents->shape[reduction->lane_axis];
    int rows = row_axis < 0 || reduction->fusion.cost > 8                         ? 1
               : length <= 4 * (int64_t)native && !reduction->reducer.finds_index ? 8
                                                                                  : 4;
    int width = lanes_of_fusion(e, &reduction->fusion);
    if (row_axis >= 0 && extents->shape[row_axis] < rows)
        rows = round_up_to_power_of_two(extents->shape[row_axis]);
    if (rows > 1)
        width = (int)least(width, reduction->reducer.finds_index ? native : native * 8 / rows);
    width = (int)least(width, round_up_to_power_of_two(least(length, width)));
    rows = (int)least(rows, width);

    Point point = {0};
    Nest nest =
        nest_begin(e, extents, rows > 1 ? reduction->kept & ~(1U << row_axis) : reduction->kept, &point);
    if (rows == 1)
        reduce_rows(reduction, point, 0, 1, width);
    else
        for (StripLoop piece = strip_mine(e, extents->shape[row_axis], rows, extents->bounds[row_axis]);
             strip_next(&piece);) {
            point.at[row_axis] = piece.at;
            reduce_rows(reduction, point, row_axis, (int)piece.count, width);
        }
    nest_end(e, &nest);
}

// Reduces the lanes at `point` over `count` positions of `axis` from `first`, and over all of the other
// reduced axes. Narrow vectors take turns among several accumulators, to hide the latency.
static Partial reduce_columns(const Reduction *reduction, Point point, Lanes lanes, int axis,
                              Coordinate first, int64_t count) {
    Emitter *e = reduction->emitter;
    int registers = (int)divide_up(lanes.width, native_lanes(e, reduction->fusion.widest));
    int turns =
        reduction->fusion.cost > 8 || registers > 4 ? 1 : (int)greatest(least(count, 4 / registers), 1);
    Partial partials[4] = {0};
    for (int turn = 0; turn < turns; turn++)
        partials[turn] = begin_partial(reduction, lanes.width);
    LongSum sum =
        begin_long_sum(reduction, partials, turns, axis, divide_up(count, turns) * reduction->streams);
    Nest nest = nest_begin(e, &reduction->extents, reduction->reduced & ~(1U << axis), &point);
    for (StripLoop piece = strip_mine(e, count, turns, NULL); strip_next(&piece);) {
        Evaluation evaluation = evaluation_of(e, lanes);
        prefetch_step(e, (int64_t)turns * reduction->streams * lanes.width);
        Coordinate at = coordinate_add(e, first, piece.at);
        for (int i = 0; i < piece.count * reduction->streams; i++) {
            int turn = i / reduction->streams;
            int64_t stream_start =
                i % reduction->streams * (reduction->extents.shape[axis] / reduction->streams);
            point.at[axis] = coordinate_moved(at, stream_start + turn, 0);
            accumulate(reduction, &evaluation, &point, partials[turn]);
            prefetch_later_rows(e, lanes, reduction->operand, &point, axis, WIDE_BAND_ROWS);
        }
        long_sum_step(&sum);
    }
    nest_end(e, &nest);
    long_sum_end(&sum);
    Partial total = partial_read(e, partials[0]);
    for (int turn = 1; turn < turns; turn++)
        total = combine(reduction, total, partial_read(e, partials[turn]), false);
    return total;
}

// Adds a band's sums to those of the bands before it, with what their additions rounded away.
static LlvmValue add_band(const Reduction *reduction, Coordinate column, LlvmValue is_first,
                          LlvmValue earlier, LlvmValue band) {
    Emitter *e = reduction->emitter;
    LlvmValue address =
        llvm_advance(e, reduction->lost, coordinate_start(e, column), dtype_size(reduction->reducer.dtype));
    LlvmValue lost =
        llvm_select(e, is_first, llvm_real_like(band, 0), llvm_load(e, LLVMTypeOf(band), address));
    band = llvm_fadd(e, band, lost);
    LlvmValue total = long_sum_add(e, earlier, &band);
    llvm_store(e, band, address);
    return total;
}

// A band of rows at a time; the result is the accumulator between bands.
static void reduce_band(const Reduction *reduction, Point point, int width, int axis, const StripLoop *band) {
    Emitter *e = reduction->emitter;
    int lane_axis = reduction->lane_axis;
    const Extents *extents = &reduction->extents;
    for (StripLoop piece = strip_mine(e, extents->shape[lane_axis], width, extents->bounds[lane_axis]);
         strip_next(&piece);) {
        Lanes lanes = lanes_for(piece.count);
        point.at[lane_axis] = coordinate_moved(piece.at, 0, 1);
        Partial total = reduce_columns(reduction, point, lanes, axis, band->at, band->count);
        if (band->at.base || band->at.offset) {
            Point result = result_point(reduction, &point);
            LlvmValue is_first = llvm_compare_with(e, LLVMIntEQ, coordinate_start(e, band->at), 0);
            LlvmValue so_far =
                llvm_splat(e, memory_load(e, reduction->to, &result, lanes, NULL, NULL), lanes.width);
            Partial earlier = {llvm_select(e, is_first, identity_of(reduction, lanes.width), so_far), NULL};
            if (reduction->lost)
                total.value = add_band(reduction, piece.at, is_first, earlier.value, total.value);
            else
                total = combine(reduction, earlier, total, true);
        }
        store_result(reduction, &point, lanes, total);
    }
}

static void reduce_across_lanes(Reduction *reduction) {
    Emitter *e = reduction->emitter;
    const Extents *extents = &reduction->extents;
    int axis = last_long_axis(reduction, reduction->reduced), width = lanes_of_fusion(e, &reduction->fusion);
    axis = axis < 0 ? __builtin_ctz(reduction->reduced) : axis;
    int64_t length = extents->shape[reduction->lane_axis], height = extents->shape[axis];
    if (!reduction->reducer.finds_index && reduction->fusion.cost <= FUSION_CHEAP &&
        width == 4 * native_lanes(e, reduction->fusion.widest))
        width = (int)least(2 * (int64_t)width, MAX_LANES / 2);
    // Memory gives a large tile fastest as a few streams: its rows if they are long, else parts of its
    // height. Summing it in bands also loses less to rounding.
    int64_t band_height = height;
    if (!reduction->reducer.finds_index &&
        length * height * dtype_size(reduction->reducer.dtype) > STREAMED_BYTES) {
        bool is_narrow = length <= 2 * (int64_t)width;
        reduction->streams = is_narrow && height % STREAMS == 0 && reduction->fusion.cost <= 8 ? STREAMS : 1;
        height /= reduction->streams;
        band_height = is_narrow ? NARROW_BAND_ROWS / reduction->streams : WIDE_BAND_ROWS;
    }
    if (reduction->reducer.combine == ELEMENTWISE_ADD && dtype_is_float(reduction->reducer.dtype) &&
        height > MOST_PLAIN_BANDS * band_height)
        reduction->lost =
            frame_allocate_temporary(e, (length + width) * dtype_size(reduction->reducer.dtype));
    Point point = {0};
    Nest nest = nest_begin(e, extents, reduction->kept & ~(1U << reduction->lane_axis), &point);
    for (StripLoop band = strip_mine(e, height, band_height, NULL); strip_next(&band);)
        reduce_band(reduction, point, width, axis, &band);
    nest_end(e, &nest);
}

void emit_reduction(Emitter *e, const Op *op, const Memory *to) {
    const Op *fused_store = fused_store_in(e->fused_stores, op);
    if (!fused_store && emit_integer_sum(e, op, to))
        return;
    const Value *operand = fused_store ? ir_operand(fused_store, 1) : ir_operand(op, 0);
    Reduction reduction = {
        .emitter = e,
        .to = to,
        .operand = operand,
        .fused_store = fused_store ? memory_of_ref(e, ir_operand(fused_store, 0)) : NULL,
        .fusion = fusion_of(e->arena, operand),
        .extents = emit_extents(e, ir_operand(fused_store ? fused_store : op, 0)),
        .reducer = reducer_of(op),
        .streams = 1,
    };
    reduction.reduced = op->opcode == OP_REDUCE ? op->as.reduction.axes : 1U << op->as.axis;
    reduction.kept = ((1U << operand->type->rank) - 1) & ~reduction.reduced;
    reduction.lane_axis = fusion_lane_axis(&reduction.fusion, operand);
    // Rows too short to fill a vector are read across, by loading several vectors and shuffling.
    int across = last_long_axis(&reduction, reduction.kept);
    if (operand->type->shape[reduction.lane_axis] <= SHORT_ROW && across == reduction.lane_axis - 1 &&
        across >= 0 && !fused_store)
        reduction.lane_axis = across;
    if (reduction.reducer.finds_index)
        reduction.fusion.widest = (int)greatest(reduction.fusion.widest, 4);
    if (reduction.reduced >> reduction.lane_axis & 1)
        reduce_along_lanes(&reduction);
    else
        reduce_across_lanes(&reduction);
}
