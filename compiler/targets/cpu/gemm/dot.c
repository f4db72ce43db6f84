// The loop nest of a product, and its micro-kernel.
#include "codegen/arithmetic.h"
#include "codegen/long_sum.h"
#include "targets/cpu/gemm/plan.h"
#include "targets/cpu/loops/prefetch.h"

enum { MAX_VECTORS = 4, PANEL_BYTES_AHEAD = 2048, STRETCH = 256 };

// Rows of the left operand's next strip, which a micro-tile fetches as it goes along its own.
typedef struct LaterRows {
    int count;
    LlvmValue first, pitch; // in bytes
    int word_bytes;
} LaterRows;

// Where one micro-tile is.
typedef struct MicroTile {
    const GemmPlan *gemm;
    const Store *store;
    const Value *dot;
    Point point; // of the result
    int rows, columns;
    LlvmValue left_rows[MAX_STRIP_ROWS]; // where each begins
    LlvmValue left_step;                 // from one word of depth to the next, in words
    LlvmValue panel;                     // NULL if the right operand is not packed
    LlvmValue totals;                    // of the depth blocks; NULL if the depth is not cut into any
    LaterRows later;
    LlvmValue sums[MAX_STRIP_ROWS][MAX_VECTORS];
} MicroTile;

static int vector_count(const MicroTile *tile) {
    return (int)divide_up(tile->columns, tile->gemm->lanes);
}

static Lanes lanes_of_vector(const MicroTile *tile, int vector) {
    int lanes = tile->gemm->lanes;
    return (Lanes){lanes, (int)least(tile->columns - vector * lanes, lanes)};
}

static Point point_in(const MicroTile *tile, int row, int vector) {
    const GemmPlan *gemm = tile->gemm;
    Point point = tile->point;
    point.at[gemm->row_axis].offset += row;
    point.at[gemm->column_axis] =
        coordinate_moved(point.at[gemm->column_axis], (int64_t)vector * gemm->lanes, 1);
    return point;
}

static LlvmValue right_word(const MicroTile *tile, Coordinate word, int vector) {
    const GemmPlan *gemm = tile->gemm;
    Emitter *e = gemm->emitter;
    if (tile->panel) {
        int64_t row_bytes = (int64_t)gemm->vectors * e->processor->vector_bytes;
        LlvmValue row = word.base ? llvm_advance(e, tile->panel, word.base, row_bytes) : tile->panel;
        return llvm_load(
            e, LLVMVectorType(llvm_type(e, gemm->result_type), (unsigned)gemm->lanes),
            llvm_byte_offset(e, row, word.offset * row_bytes + (int64_t)vector * e->processor->vector_bytes));
    }
    Evaluation evaluation = evaluation_of(e, lanes_of_vector(tile, vector));
    Point point = point_in(tile, 0, vector);
    point.at[gemm->row_axis] = word;
    return emit_convert(e, evaluate_vector(&evaluation, gemm->right, &point), gemm->right->type->dtype,
                        gemm->result_type);
}

static LlvmValue left_word(const MicroTile *tile, int row, Coordinate word) {
    const GemmPlan *gemm = tile->gemm;
    Emitter *e = gemm->emitter;
    Point point = {.at[0] = word};
    Memory words = {
        .dtype = gemm->result_type, .rank = 1, .base = tile->left_rows[row], .strides[0] = tile->left_step};
    LlvmValue code = llvm_load(e, llvm_type(e, gemm->result_type), memory_address(e, &words, &point));
    return llvm_splat(e, code, gemm->lanes);
}

// A core takes an AVX-512 panel from the L2 cache faster than its own prefetcher brings it.
static void prefetch_panel(const MicroTile *tile, Coordinate word) {
    Emitter *e = tile->gemm->emitter;
    int64_t row_bytes = (int64_t)tile->gemm->vectors * e->processor->vector_bytes;
    LlvmValue row = llvm_advance(e, tile->panel, coordinate_start(e, word), row_bytes);
    for (int64_t byte = 0; byte < row_bytes; byte += CACHE_LINE_BYTES)
        llvm_prefetch(e, llvm_byte_offset(e, row, PANEL_BYTES_AHEAD + byte), 3);
}

static void multiply_word(const MicroTile *tile, Coordinate word) {
    Emitter *e = tile->gemm->emitter;
    LlvmValue right[MAX_VECTORS] = {0}, next[MAX_VECTORS] = {0};
    for (int vector = 0; vector < vector_count(tile); vector++)
        right[vector] = right_word(tile, word, vector);
    if (tile->panel && tile->gemm->prefetches_panels)
        prefetch_panel(tile, word);
    for (int row = 0; row < tile->rows; row++) {
        LlvmValue left = left_word(tile, row, word);
        for (int vector = 0; vector < vector_count(tile); vector++) {
            LlvmValue sum = tile->sums[row][vector];
            next[vector] = gemm_multiply_add(tile->gemm, frame_read(e, sum), left, right[vector]);
            // LLVM would regroup a chain of integer additions, and run out of registers.
            if (!dtype_is_float(tile->gemm->result_type))
                next[vector] = llvm_opaque(e, next[vector]);
            llvm_store(e, next[vector], sum);
        }
        // It would also move later loads up to here, and spill. An x86 core does that for itself.
        if (e->processor->architecture == ARCHITECTURE_X86)
            llvm_pin(e, vector_count(tile), next);
    }
}

static void finish_tile(const MicroTile *tile) {
    Emitter *e = tile->gemm->emitter;
    for (int row = 0; row < tile->rows; row++)
        for (int vector = 0; vector < vector_count(tile); vector++) {
            Evaluation evaluation = evaluation_of(e, lanes_of_vector(tile, vector));
            Point point = point_in(tile, row, vector);
            evaluate_assume(&evaluation, tile->dot, &point, frame_read(e, tile->sums[row][vector]));
            memory_store(e, &tile->store->to, &point, evaluation.lanes,
                         evaluate_at(&evaluation, tile->store->value, &point), NULL);
        }
}

static void start_sums(MicroTile *tile) {
    const GemmPlan *gemm = tile->gemm;
    Emitter *e = gemm->emitter;
    LlvmValue zeros = llvm_splat(e, LLVMConstNull(llvm_type(e, gemm->result_type)), gemm->lanes);
    for (int vector = 0; vector < vector_count(tile); vector++) {
        LlvmValue start =
            gemm->biases_left ? right_word(tile, (Coordinate){.offset = gemm->words}, vector) : zeros;
        for (int row = 0; row < tile->rows; row++)
            tile->sums[row][vector] = frame_variable_of(e, start);
    }
}

// A burst of prefetches would overflow the queue of misses, so they are spread over the depth. The loop takes
// several passes to cross a cache line, and each of those passes sees to another row.
static void prefetch_later_strip(const MicroTile *tile, LlvmValue word) {
    Emitter *e = tile->gemm->emitter;
    const LaterRows *later = &tile->later;
    if (!later->count)
        return;
    int turns = (int)least(CACHE_LINE_BYTES / (DEPTH_UNROLL * later->word_bytes),
                           round_up_to_power_of_two(later->count));
    LlvmValue row = llvm_and_integer(e, llvm_udiv(e, word, llvm_i64(e, DEPTH_UNROLL)), turns - 1);
    LlvmValue byte =
        llvm_or(e, llvm_mul(e, word, llvm_i64(e, later->word_bytes)), llvm_i64(e, CACHE_LINE_BYTES - 1));
    LlvmValue address = llvm_advance(e, later->first, llvm_add(e, llvm_mul(e, row, later->pitch), byte), 1);
    for (int done = 0; done < later->count; done += turns)
        llvm_prefetch(e, llvm_advance(e, address, later->pitch, done), 2);
}

static void multiply_words(const MicroTile *tile, LlvmValue from, LlvmValue to, int unroll) {
    Emitter *e = tile->gemm->emitter;
    if (from == to)
        return;
    Loop loop = loop_begin(e, from, to, unroll);
    if (unroll == DEPTH_UNROLL)
        prefetch_later_strip(tile, loop.index);
    for (int i = 0; i < unroll; i++)
        multiply_word(tile, coordinate_moved(coordinate_of(e, loop.index), i, 0));
    loop_end(e, &loop);
}

typedef enum TotalStep { TOTALS_START, TOTALS_ADD, TOTALS_END } TotalStep;

static void update_totals(const MicroTile *tile, TotalStep step) {
    Emitter *e = tile->gemm->emitter;
    for (int i = 0; i < tile->rows * vector_count(tile); i++) {
        LlvmValue sum = tile->sums[i / vector_count(tile)][i % vector_count(tile)],
                  value = frame_read(e, sum);
        LlvmValue total = llvm_byte_offset(e, tile->totals, (int64_t)i * e->processor->vector_bytes);
        LlvmValue part = value, rest = LLVMConstNull(LLVMTypeOf(value));
        if (step != TOTALS_START)
            value = long_sum_add(e, llvm_load(e, LLVMTypeOf(value), total), &part);
        if (step == TOTALS_ADD && tile->gemm->words > (int64_t)STRETCH * LONG_SUM_TERMS)
            rest = part;
        if (step != TOTALS_END)
            llvm_store(e, value, total);
        llvm_store(e, step == TOTALS_END ? value : rest, sum);
    }
}

// A deep sum of floats goes in depth blocks, each added to a total in memory, which loses less to rounding.
static void compute_tile(MicroTile *tile) {
    const GemmPlan *gemm = tile->gemm;
    Emitter *e = gemm->emitter;
    int unroll = tile->panel || gemm->words <= 16 ? DEPTH_UNROLL : 1;
    LlvmValue zero = llvm_i64(e, 0), words = gemm_word_count(gemm),
              whole = llvm_and_integer(e, words, -unroll);
    start_sums(tile);
    if (tile->totals) {
        update_totals(tile, TOTALS_START);
        Loop loop = loop_begin(e, zero, whole, STRETCH);
        multiply_words(tile, loop.index, llvm_minimum(e, llvm_add_integer(e, loop.index, STRETCH), whole),
                       unroll);
        update_totals(tile, TOTALS_ADD);
        loop_end(e, &loop);
    } else {
        multiply_words(tile, zero, whole, unroll);
    }
    if (unroll > 1)
        multiply_words(tile, whole, words, 1);
    if (tile->totals)
        update_totals(tile, TOTALS_END);
    finish_tile(tile);
}

// While a strip meets its panels, each brings in the result that it adds to, and its share of the grid's
// other blocks and of the next strip. A shallow product is bound by memory as it is.
static void prefetch_for(MicroTile *tile, Coordinate column, int64_t panel_count) {
    const GemmPlan *gemm = tile->gemm;
    Emitter *e = gemm->emitter;
    if (gemm->words < 32)
        return;
    prefetch_between_tiles(e);
    for (int row = 0; row < tile->rows; row++) {
        Point point = point_in(tile, row, 0);
        point.at[gemm->column_axis].offset += tile->columns - 1;
        llvm_prefetch(e, memory_address(e, &tile->store->to, &point), 3);
    }
    Memory left;
    if (!memory_of_tile(e, gemm->left, &left) || !llvm_equals(left.strides[gemm->column_axis], 1))
        return;
    const Op *load = fusion_of(e->arena, gemm->left).loads.items[0]->op;
    if (!dataflow_is_large_array(e->dataflow, storage_of(ir_operand(load, 0))))
        return;
    int size = dtype_size(left.dtype), share = (int)divide_up(gemm->strip_rows, panel_count);
    LlvmValue panel = llvm_udiv(e, coordinate_start(e, column), llvm_i64(e, panel_width(gemm)));
    Point point = point_in(tile, tile->rows, 0);
    point.at[gemm->row_axis] =
        coordinate_add(e, point.at[gemm->row_axis], coordinate_scale(e, coordinate_of(e, panel), share));
    point.at[gemm->column_axis] = (Coordinate){0};
    tile->later =
        (LaterRows){share, memory_address(e, &left, &point),
                    llvm_mul(e, left.strides[gemm->row_axis], llvm_i64(e, size)), gemm->group * size};
}

// A run of panels that fits in the L2 cache.
typedef struct PanelRun {
    Coordinate first;
    int64_t columns;
    LlvmValue panels;
} PanelRun;

// Finds the strip's rows of the left operand, after packing them if need be.
static void locate_strip(MicroTile *tile, LlvmValue buffer) {
    const GemmPlan *gemm = tile->gemm;
    Emitter *e = gemm->emitter;
    Memory strip;
    const Op *reshape = NULL;
    if (gemm->packs_left)
        strip = pack_strip(gemm, &tile->point, tile->point.at[gemm->row_axis], tile->rows, buffer);
    else
        gemm_left_memory(gemm, &strip, &reshape);
    tile->left_step = strip.strides[strip.rank - 1];
    for (int row = 0; row < tile->rows; row++) {
        Evaluation evaluation = evaluation_of(e, lanes_for(1));
        Point point = gemm->packs_left ? (Point){0} : tile->point;
        point.at[gemm->row_axis].offset += row;
        if (reshape)
            point = evaluate_source_point(&evaluation, reshape, &point);
        tile->left_rows[row] = memory_address(e, &strip, &point);
    }
}

static void compute_strip(MicroTile *tile, const PanelRun *chunk, LlvmValue strip_buffer) {
    const GemmPlan *gemm = tile->gemm;
    Emitter *e = gemm->emitter;
    tile->point.at[gemm->column_axis] = (Coordinate){0};
    locate_strip(tile, strip_buffer);
    int width = panel_width(gemm);
    LlvmValue bound =
        gemm->column_bound ? llvm_sub(e, gemm->column_bound, coordinate_start(e, chunk->first)) : NULL;
    for (StripLoop panel = strip_mine(e, chunk->columns, width, bound); strip_next(&panel);) {
        tile->point.at[gemm->column_axis] = coordinate_add(e, chunk->first, panel.at);
        tile->columns = (int)panel.count;
        if (chunk->panels)
            tile->panel =
                llvm_advance(e, chunk->panels, coordinate_start(e, panel.at), gemm->panel_bytes / width);
        prefetch_for(tile, panel.at, divide_up(chunk->columns, width));
        compute_tile(tile);
    }
}

static void compute_chunk(MicroTile *tile, const PanelRun *chunk, LlvmValue strip_buffer) {
    const GemmPlan *gemm = tile->gemm;
    Emitter *e = gemm->emitter;
    int64_t ends[] = {0, gemm->tall_strips * gemm->strip_rows, gemm->rows};
    for (int i = 0; i < 2 && ends[i] < gemm->rows; i++) {
        LlvmValue end = llvm_i64(e, ends[i + 1]);
        tile->rows = gemm->strip_rows - i;
        Loop loop = loop_begin(e, llvm_i64(e, ends[i]),
                               gemm->row_bound ? llvm_minimum(e, gemm->row_bound, end) : end, tile->rows);
        tile->point.at[gemm->row_axis] = coordinate_of(e, loop.index);
        compute_strip(tile, chunk, strip_buffer);
        loop_end(e, &loop);
    }
}

// The batch axes along which the right operand is only repeated.
static unsigned repeated_axes(const GemmPlan *gemm) {
    const Op *broadcast = ir_defined_by(gemm->right, OP_BROADCAST);
    int sources[LIMIT_RANK] = {0};
    unsigned axes = 0;
    if (broadcast)
        op_source_axes(broadcast, sources);
    for (int axis = 0; axis < gemm->row_axis; axis++)
        axes |= (unsigned)(sources[axis] < 0) << axis;
    return axes;
}

static void remark_on_product(const GemmPlan *gemm, const Op *op, bool keeps_panels) {
    static const char *const MULTIPLIERS[] = {[MULTIPLIER_PLAIN] = "one product",
                                              [MULTIPLIER_PAIRS] = "two products of i16",
                                              [MULTIPLIER_BF16] = "two products of bf16",
                                              [MULTIPLIER_QUADS] = "four products of bytes"};
    Diagnostics *diagnostics = &gemm->emitter->context->diagnostics;
    diag_remark(diagnostics, op->span, "vector",
                "this product goes in tiles of %d x %d, and adds %s to a lane at a time", gemm->strip_rows,
                panel_width(gemm), MULTIPLIERS[gemm->multiplier]);
    if (gemm->packs_left || gemm->packs_right)
        diag_remark(diagnostics, op->span, "packed", "its left operand is %s, and its right %s",
                    gemm->packs_left ? "packed each time" : "read in place",
                    keeps_panels        ? "packed once for the steps that share it"
                    : gemm->packs_right ? "packed each time"
                                        : "read in place");
}

void emit_dot(Emitter *e, const Op *op, const Store *store) {
    GemmPlan gemm = gemm_plan(e, op, &store->extents);
    MicroTile tile = {.gemm = &gemm, .store = store, .dot = ir_result(op)};
    int width = panel_width(&gemm);
    unsigned repeated = repeated_axes(&gemm);
    if (dtype_is_float(gemm.result_type) &&
        gemm.words > (gemm.result_type == DTYPE_F32 ? 2 : LONG_SUM_TERMS) * (int64_t)STRETCH)
        tile.totals =
            frame_allocate_temporary(e, (int64_t)gemm.strip_rows * gemm.vectors * e->processor->vector_bytes);
    LlvmValue strip_buffer = gemm.packs_left ? frame_allocate_temporary(e, pack_strip_bytes(&gemm)) : NULL;
    Nest batches = nest_begin(e, &store->extents, ((1U << gemm.row_axis) - 1) & ~repeated, &tile.point);
    Point batch = tile.point;
    Panels kept = {0};
    if (gemm.packs_right)
        kept = panels_find(&gemm, &batch, divide_up(gemm.columns, width) * gemm.panel_bytes);
    remark_on_product(&gemm, op, kept.buffer);
    LlvmValue passing = gemm.packs_right && !kept.buffer
                            ? frame_allocate_temporary(e, gemm.panels_at_a_time * gemm.panel_bytes)
                            : NULL;
    for (StripLoop piece = strip_mine(e, gemm.columns, gemm.panels_at_a_time * width, gemm.column_bound);
         strip_next(&piece);) {
        PanelRun chunk = {piece.at, piece.count, passing};
        if (kept.buffer)
            chunk.panels =
                llvm_advance(e, kept.buffer, coordinate_start(e, piece.at), gemm.panel_bytes / width);
        LLVMBasicBlockRef after = flow_if(e, kept.buffer ? kept.is_stale : LLVMConstAllOnes(e->i1));
        if (underlying_load(gemm.right))
            memory_fetch(e, memory_of_ref(e, ir_operand(underlying_load(gemm.right), 0)));
        if (chunk.panels)
            pack_panels(&gemm, &batch, chunk.first, chunk.columns, chunk.panels);
        flow_end_if(e, after);
        Nest repeats = nest_begin(e, &store->extents, repeated, &tile.point);
        compute_chunk(&tile, &chunk, strip_buffer);
        nest_end(e, &repeats);
    }
    nest_end(e, &batches);
}
