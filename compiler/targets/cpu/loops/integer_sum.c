// Sums of narrow integers, and of their products, along rows.
//
// A register holds a run from each of several rows, so that short rows fill it. Widening instructions
// multiply the runs and add neighbouring products; a tree of shuffles then adds each row's lanes, for a batch
// of rows at once. With rows of 32 bytes and AVX-512:
//
//     [row 0 | row 1] ... [row 14 | row 15]      8 registers of bytes
//     [8 sums | 8 sums] ...                      8 registers of i32
//     [16 sums]                                  1 register
#include "analysis/range.h"
#include "codegen/frame.h"
#include "targets/cpu/loops/nest.h"
#include "targets/cpu/loops/patch.h"
#include "targets/cpu/loops/prefetch.h"
#include "targets/cpu/loops/shuffle.h"
#include "targets/cpu/loops/widening.h"

enum {
    MOST_BATCH = 16,
    LONG_ROW_BATCH = 4,    // long rows that go together, to share the right factor's loads
    MOST_UNROLLED = 4,     // runs of a row; with more there is a loop
    SHORT_ROW = 16,        // up to which a sum of i32 gains from the tree alone
    MOST_SHARING_ROWS = 8, // that take turns with one right factor; each is a stream from memory
    SEGMENT_LANES = 4,     // of i32: shuffles within 16 bytes are the cheap ones
};

typedef struct IntegerSum {
    Emitter *emitter;
    const Memory *to;
    const Value *left, *right; // the right factor is NULL in a plain sum
    Extents extents;
    unsigned reduced;
    int last; // the axis of the runs
    Widening widening;
    int run, runs_in_vector;
    bool unrolls;     // each row is straight-line code
    int64_t largest;  // the magnitude of a term
    int whole_axis;   // of which a batch has every row, or -1
    int strip_axis;   // of which it has a strip, or -1
    int sharing_axis; // along which the right factor does not change, or -1
    int strip;
} IntegerSum;

// Rows whose sums are found together.
typedef struct RowBatch {
    Point first;
    int rows, vectors;
} RowBatch;

// The narrowed factors for some runs of a batch's rows: `count` for each vector, those of a vector together.
typedef struct Factors {
    LlvmValue *codes;
    int count;
} Factors;

static void define_ranges(Ranges *ranges, Map *seen, const Value *value) {
    if (!type_is_tile(value->type) && !ir_defined_by(value, OP_CONSTANT))
        return;
    if (map_get(seen, value))
        return;
    map_put(ranges->arena, seen, value, value);
    for (int i = 0; i < value->op->operands.count; i++)
        define_ranges(ranges, seen, ir_operand(value->op, i));
    range_define(ranges, value->op);
}

static Interval interval_of(Arena *arena, const Value *value) {
    Ranges ranges = {.arena = arena};
    if (!value)
        return (Interval){1, 1};
    define_ranges(&ranges, &(Map){0}, value);
    Range range = range_of(&ranges, value);
    return (Interval){(int64_t)range.low, (int64_t)range.high};
}

// The axes along which a tile is only repeated.
static unsigned repeated_axes(const Value *value) {
    while (value && ir_defined_by(value, OP_ELEMENTWISE) && value->op->operands.count == 1)
        value = ir_operand(value->op, 0);
    const Op *broadcast = value ? ir_defined_by(value, OP_BROADCAST) : NULL;
    int sources[LIMIT_RANK] = {0};
    unsigned axes = 0;
    if (broadcast)
        op_source_axes(broadcast, sources);
    for (int axis = 0; broadcast && axis < value->type->rank; axis++)
        axes |= (unsigned)(sources[axis] < 0) << axis;
    return axes;
}

static int whole_rows(const IntegerSum *sum) {
    return sum->whole_axis < 0 ? 1 : (int)sum->extents.shape[sum->whole_axis];
}

static Point point_of_row(const IntegerSum *sum, const RowBatch *batch, int row) {
    Point point = batch->first;
    row = (int)least(row, batch->rows - 1);
    if (sum->whole_axis >= 0)
        point.at[sum->whole_axis].offset = row % whole_rows(sum);
    if (sum->strip_axis >= 0)
        point.at[sum->strip_axis].offset += row / whole_rows(sum);
    return point;
}

// The runs that cover `length` positions from `column`. Lanes past the end are 0 in the right factor.
static Factors evaluate_factors(const IntegerSum *sum, const RowBatch *batch, bool is_right,
                                Coordinate column, int64_t length) {
    Emitter *e = sum->emitter;
    const Value *value = is_right ? sum->right : sum->left;
    int count = (int)divide_up(length, sum->run), runs = sum->runs_in_vector, lanes = runs * sum->run;
    Factors factors = {ARENA_ARRAY(e->arena, LlvmValue, (size_t)batch->vectors * (size_t)count), count};
    for (int i = 0; i < count; i++) {
        Lanes run = {sum->run, (int)least(sum->run, length - (int64_t)i * sum->run)};
        PatchEvaluation evaluation = patch_evaluation_of(e, run);
        for (int vector = 0; vector < batch->vectors; vector++) {
            Point *points = ARENA_ARRAY(e->arena, Point, runs);
            LlvmValue masks[MAX_LANES];
            for (int j = 0; j < runs; j++) {
                points[j] = point_of_row(sum, batch, vector * runs + j);
                points[j].at[sum->last] = coordinate_moved(column, (int64_t)i * sum->run, 1);
                masks[j] = llvm_lane_mask(e, run.width, run.active);
            }
            LlvmValue code = value ? patch_evaluate(&evaluation, value, points, runs)
                                   : llvm_splat(e, LLVMConstInt(e->i32, 1, false), lanes);
            code = widening_narrow(e, &sum->widening, code);
            if (is_right && run.active < run.width)
                code = llvm_select(e, shuffle_join(e, masks, runs), code, LLVMConstNull(LLVMTypeOf(code)));
            factors.codes[vector * count + i] = code;
        }
    }
    return factors;
}

static LlvmValue zero_sums(Emitter *e) {
    return llvm_splat(e, LLVMConstNull(e->i32), native_lanes(e, 4));
}

// The right factors of some runs, and where their sums start: at minus what the left's bias will add.
typedef struct RightSide {
    Factors factors;
    LlvmValue starts[MOST_BATCH];
} RightSide;

static RightSide evaluate_right(const IntegerSum *sum, const RowBatch *batch, Coordinate column,
                                int64_t length) {
    Emitter *e = sum->emitter;
    RightSide right = {.factors = evaluate_factors(sum, batch, true, column, length)};
    for (int vector = 0, count = right.factors.count; vector < batch->vectors; vector++) {
        LlvmValue excess =
            widening_excess(e, &sum->widening, right.factors.codes + (ptrdiff_t)vector * count, count);
        right.starts[vector] = excess ? llvm_sub(e, zero_sums(e), excess) : zero_sums(e);
    }
    return right;
}

static void accumulate(const IntegerSum *sum, const RowBatch *batch, const RightSide *right,
                       Coordinate column, int64_t length, const LlvmValue *variables) {
    Emitter *e = sum->emitter;
    prefetch_step(e, batch->rows * length);
    Factors left = evaluate_factors(sum, batch, false, column, length);
    for (int vector = 0; vector < batch->vectors; vector++) {
        int at = vector * left.count;
        LlvmValue products = widening_add_products(e, &sum->widening, right->starts[vector], left.codes + at,
                                                   right->factors.codes + at, left.count);
        llvm_store(e, llvm_add(e, frame_read(e, variables[vector]), products), variables[vector]);
    }
}

// Partial sums, and the row that each lane belongs to.
typedef struct Partials {
    LlvmValue code;
    int rows[MOST_BATCH];
} Partials;

// Adds neighbouring units of `unit` lanes. In each group of lanes, the sums from `a` come before those from
// `b`.
static Partials add_neighbours(Emitter *e, const Partials *a, const Partials *b, int unit, bool are_small) {
    int lanes = llvm_lanes(a->code), group = unit == 1 ? SEGMENT_LANES : lanes, even[MOST_BATCH],
        odd[MOST_BATCH];
    Partials sums = {0};
    for (int lane = 0; lane < lanes; lane++) {
        bool from_b = lane % group >= group / 2;
        int within = lane % (group / 2),
            source = lane / group * group + within / unit * 2 * unit + within % unit;
        sums.rows[lane] = (from_b ? b : a)->rows[source];
        even[lane] = source + from_b * lanes;
        odd[lane] = even[lane] + unit;
    }
    if (are_small && unit == 1 && e->processor->architecture == ARCHITECTURE_X86) {
        sums.code = widening_add_small_pairs(e, a->code, b->code);
    } else {
        LlvmValue first = llvm_shuffle(e, a->code, b->code, even, lanes);
        sums.code = llvm_add(e, first, llvm_shuffle(e, a->code, b->code, odd, lanes));
    }
    return sums;
}

// Leaves each row's sum in one lane of the first few vectors, and returns how many those are.
static int add_lanes(const IntegerSum *sum, Partials *partials, int count) {
    Emitter *e = sum->emitter;
    int row_lanes = native_lanes(e, 4) / sum->runs_in_vector;
    bool is_one_row = sum->reduced == 1U << sum->last;
    int64_t terms = divide_up(sum->extents.shape[sum->last], sum->run) * sum->widening.group;
    for (int added = 1; added < row_lanes; added *= 2, count = (count + 1) / 2)
        for (int i = 0; i < count; i += 2)
            partials[i / 2] = add_neighbours(e, &partials[i], &partials[least(i + 1, count - 1)],
                                             added < SEGMENT_LANES ? 1 : SEGMENT_LANES,
                                             is_one_row && sum->largest <= INT16_MAX / (terms * added));
    return count;
}

static void store_sums(const IntegerSum *sum, const RowBatch *batch, const Partials *partials, int count) {
    Emitter *e = sum->emitter;
    int lanes = native_lanes(e, 4), places[MOST_BATCH] = {0}, padded = round_up_to_power_of_two(count);
    LlvmValue codes[MOST_BATCH];
    for (int i = padded - 1; i >= 0; i--) {
        codes[i] = partials[least(i, count - 1)].code;
        for (int lane = lanes - 1; i < count && lane >= 0; lane--)
            if (partials[i].rows[lane] < batch->rows)
                places[partials[i].rows[lane]] = i * lanes + lane;
    }
    LlvmValue all = shuffle_join(e, codes, padded);
    int along = sum->whole_axis >= 0 ? sum->whole_axis : sum->strip_axis;
    Lanes stored = lanes_for(sum->whole_axis >= 0 ? whole_rows(sum) : batch->rows);
    for (int row = 0; row < batch->rows; row += stored.active) {
        Point point = point_of_row(sum, batch, row), result = {0};
        int picks[MOST_BATCH];
        for (int axis = 0, kept = 0; axis < sum->extents.rank; axis++)
            if (!(sum->reduced >> axis & 1))
                result.at[kept++] = coordinate_moved(point.at[axis], 0, axis == along);
        for (int lane = 0; lane < stored.width; lane++)
            picks[lane] = places[row + least(lane, stored.active - 1)];
        memory_store(e, sum->to, &result, stored, llvm_shuffle(e, all, NULL, picks, stored.width), NULL);
    }
}

// `shared` is the right side of whole rows, if that is already evaluated.
static void sum_batch(const IntegerSum *sum, RowBatch batch, const RightSide *shared) {
    Emitter *e = sum->emitter;
    int64_t length = sum->extents.shape[sum->last];
    LlvmValue variables[MOST_BATCH];
    for (int vector = 0; vector < batch.vectors; vector++)
        variables[vector] = frame_variable_of(e, zero_sums(e));
    Nest nest = nest_begin(e, &sum->extents, sum->reduced & ~(1U << sum->last), &batch.first);
    int64_t step = sum->unrolls ? length : (int64_t)sum->run * (batch.vectors > 2 ? 2 : 4);
    for (StripLoop piece = strip_mine(e, length, step, NULL); strip_next(&piece);) {
        RightSide right = shared ? *shared : evaluate_right(sum, &batch, piece.at, piece.count);
        accumulate(sum, &batch, &right, piece.at, piece.count, variables);
    }
    nest_end(e, &nest);
    Partials partials[MOST_BATCH] = {0};
    for (int vector = 0, lanes = native_lanes(e, 4); vector < batch.vectors; vector++) {
        // Hidden from LLVM, which would take the tree for one of its own shapes and drop lanes.
        partials[vector].code = llvm_opaque(e, frame_read(e, variables[vector]));
        for (int lane = 0; lane < lanes; lane++)
            partials[vector].rows[lane] = (vector * lanes + lane) * sum->runs_in_vector / lanes;
    }
    store_sums(sum, &batch, partials, add_lanes(sum, partials, batch.vectors));
}

// The right factor stays in registers while the rows from `first` up to `end` of the sharing axis go by.
static void sum_batches(const IntegerSum *sum, RowBatch batch, LlvmValue first, LlvmValue end) {
    Emitter *e = sum->emitter;
    batch.vectors = (int)divide_up(batch.rows, sum->runs_in_vector);
    if (sum->sharing_axis < 0) {
        sum_batch(sum, batch, NULL);
        return;
    }
    RightSide right = evaluate_right(sum, &batch, (Coordinate){0}, sum->extents.shape[sum->last]);
    Loop loop = loop_begin(e, first, end, 1);
    batch.first.at[sum->sharing_axis] = coordinate_of(e, loop.index);
    sum_batch(sum, batch, &right);
    loop_end(e, &loop);
}

static unsigned axis_bit(int axis) {
    return axis < 0 ? 0 : 1U << axis;
}

static void emit_sum(const IntegerSum *sum) {
    Emitter *e = sum->emitter;
    const Extents *extents = &sum->extents;
    RowBatch batch = {0};
    unsigned inner =
        sum->reduced | axis_bit(sum->whole_axis) | axis_bit(sum->strip_axis) | axis_bit(sum->sharing_axis);
    Nest nest = nest_begin(e, extents, ~inner, &batch.first);
    LlvmValue sharers = llvm_i64(e, sum->sharing_axis < 0 ? 1 : extents->shape[sum->sharing_axis]);
    if (sum->sharing_axis >= 0 && extents->bounds[sum->sharing_axis])
        sharers = llvm_minimum(e, sharers, extents->bounds[sum->sharing_axis]);
    Loop group = loop_begin(e, llvm_i64(e, 0), sharers, MOST_SHARING_ROWS);
    LlvmValue end = llvm_minimum(e, sharers, llvm_add_integer(e, group.index, MOST_SHARING_ROWS));
    int axis = sum->strip_axis;
    for (StripLoop strip = strip_mine(e, axis < 0 ? 1 : extents->shape[axis], sum->strip,
                                      axis < 0 ? NULL : extents->bounds[axis]);
         strip_next(&strip);) {
        if (axis >= 0)
            batch.first.at[axis] = strip.at;
        batch.rows = (int)strip.count * whole_rows(sum);
        sum_batches(sum, batch, group.index, end);
    }
    loop_end(e, &group);
    nest_end(e, &nest);
}

static int take_last_axis(unsigned *axes) {
    int axis = *axes ? 31 - __builtin_clz(*axes) : -1;
    *axes &= ~axis_bit(axis);
    return axis;
}

static void choose_batch(IntegerSum *sum, const Type *type) {
    unsigned kept = type_long_axes(type) & ~sum->reduced;
    int rows =
        sum->unrolls ? (int)greatest(native_lanes(sum->emitter, 4), FUSED_CONCAT_ROWS) : LONG_ROW_BATCH;
    sum->whole_axis = -1;
    sum->strip_axis = take_last_axis(&kept);
    if (kept && type->shape[sum->strip_axis] <= rows / 2) {
        sum->whole_axis = sum->strip_axis;
        sum->strip_axis = take_last_axis(&kept);
    }
    sum->strip = rows / whole_rows(sum);
    kept &= sum->unrolls && sum->reduced == 1U << sum->last ? repeated_axes(sum->right) : 0;
    sum->sharing_axis = take_last_axis(&kept);
}

// The factor that repeats goes on the right, where it is evaluated once for many rows.
static void find_factors(IntegerSum *sum, const Value *operand) {
    const Op *product = ir_defined_by(operand, OP_ELEMENTWISE);
    sum->left = operand;
    if (!product || product->as.elementwise.operation != ELEMENTWISE_MUL)
        return;
    bool swaps = repeated_axes(ir_operand(product, 0)) && !repeated_axes(ir_operand(product, 1));
    sum->left = ir_operand(product, swaps);
    sum->right = ir_operand(product, !swaps);
}

static int64_t magnitude(Interval interval) {
    return least(greatest(-interval.low, interval.high), INT32_MAX);
}

bool emit_integer_sum(Emitter *e, const Op *op, const Memory *to) {
    const Value *operand = ir_operand(op, 0);
    if (!e->optimization || !op_sums_integer_rows(op))
        return false;
    IntegerSum sum = {
        .emitter = e, .to = to, .reduced = op->as.reduction.axes, .last = operand->type->rank - 1};
    Fusion fusion = fusion_of(e->arena, operand);
    int64_t length = operand->type->shape[sum.last];
    // A run lies within one piece of a concat.
    int longest =
        round_up_to_power_of_two(least(length, fusion.concat_grain ? fusion.concat_grain : MAX_LANES));
    find_factors(&sum, operand);
    Interval left = interval_of(e->arena, sum.left), right = interval_of(e->arena, sum.right);
    sum.widening = widening_choose(e->processor, left, right, longest);
    // Rows of 3 are better read across, with a lane for each row.
    if (!(fusion.vector_axes >> sum.last & 1) || length == 3 || fusion.has_maths ||
        (sum.widening.kind == WIDENING_NONE && !fusion.concat_grain && length > SHORT_ROW))
        return false;
    int lanes = native_lanes(e, 4) * sum.widening.group;
    sum.run = (int)least(longest, lanes);
    // Three whole runs are better than two of which one is part empty.
    while (length < 4 * (int64_t)lanes && length % sum.run && length % 16 == 0)
        sum.run /= 2;
    sum.runs_in_vector = lanes / sum.run;
    sum.unrolls = length <= (fusion.concat_grain ? FUSED_CONCAT_LENGTH : (int64_t)MOST_UNROLLED * sum.run);
    sum.largest = magnitude(left) * magnitude(right);
    sum.extents = emit_extents(e, operand);
    choose_batch(&sum, operand->type);
    const char *instruction = widening_instruction(e->processor, &sum.widening);
    diag_remark(&e->context->diagnostics, op->span, "vector",
                "this sum takes %d terms at a time, in runs of %d, with %s", lanes, sum.run,
                instruction ? instruction : "32-bit arithmetic");
    emit_sum(&sum);
    return true;
}
