// Emits the depth loop of a micro-tile, and its epilogue.
#include "targets/cpu/gemm/micro_tile.h"

#include "codegen/arithmetic.h"
#include "codegen/frame.h"
#include "codegen/long_sum.h"

enum { PANEL_BYTES_AHEAD = 2048, STRETCH = 256 };

static int vector_count(const MicroTile *tile) {
    return (int)divide_up(tile->columns, tile->gemm->lanes);
}

static Lanes lanes_of_vector(const MicroTile *tile, int vector) {
    int lanes = tile->gemm->lanes;
    return (Lanes){lanes, (int)least(tile->columns - vector * lanes, lanes)};
}

Point micro_tile_point(const MicroTile *tile, int row, int vector) {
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
    Point point = micro_tile_point(tile, 0, vector);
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
            Point point = micro_tile_point(tile, row, vector);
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
void micro_tile_compute(MicroTile *tile) {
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

LlvmValue micro_tile_allocate_totals(const GemmPlan *gemm) {
    if (!dtype_is_float(gemm->result_type) ||
        gemm->words <= (gemm->result_type == DTYPE_F32 ? 2 : LONG_SUM_TERMS) * (int64_t)STRETCH)
        return NULL;
    Emitter *e = gemm->emitter;
    return frame_allocate_temporary(e,
                                    (int64_t)gemm->strip_rows * gemm->vectors * e->processor->vector_bytes);
}
