// The loop nest of a product, and its micro-kernel.
#include "cpu/arithmetic.h"
#include "cpu/frame.h"
#include "cpu/product.h"

enum { MAX_VECTORS = 4, MAX_PREFETCHED_LINES = 4, STRETCH = 256 };

// Where one micro-tile is.
typedef struct MicroTile {
    const Product *product;
    const Store *store;
    const Value *dot;
    Point point; // of the result
    int rows, columns;
    Memory strip; // the left operand, from the tile's first row
    Code panel;   // NULL if the right operand is not packed
    Code totals;  // of the stretches; NULL if the depth is not cut into any
    Code sums[MAX_STRIP_ROWS][MAX_VECTORS];
} MicroTile;

static int vector_count(const MicroTile *tile) {
    return (int)divide_up(tile->columns, tile->product->lanes);
}

static Lanes lanes_of_vector(const MicroTile *tile, int vector) {
    int lanes = tile->product->lanes;
    return (Lanes){lanes, (int)least(tile->columns - vector * lanes, lanes)};
}

static Point point_in(const MicroTile *tile, int row, int vector) {
    const Product *product = tile->product;
    Point point = tile->point;
    point.at[product->row_axis].offset += row;
    point.at[product->column_axis] =
        coordinate_moved(point.at[product->column_axis], (int64_t)vector * product->lanes, 1);
    return point;
}

static Code right_word(const MicroTile *tile, Coordinate word, int vector) {
    const Product *product = tile->product;
    Emitter *e = product->emitter;
    if (tile->panel) {
        int64_t row_bytes = (int64_t)product->vectors * e->target->vector_bytes;
        Code row = word.base ? code_advance(e, tile->panel, word.base, row_bytes) : tile->panel;
        return code_load(
            e, LLVMVectorType(code_type(e, product->result_type), (unsigned)product->lanes),
            code_byte_offset(e, row, word.offset * row_bytes + (int64_t)vector * e->target->vector_bytes));
    }
    Evaluation evaluation = evaluation_of(e, lanes_of_vector(tile, vector));
    Point point = point_in(tile, 0, vector);
    point.at[product->row_axis] = word;
    return emit_convert(e, evaluate_vector(&evaluation, product->right, &point), product->right->type->dtype,
                        product->result_type);
}

static Code left_word(const MicroTile *tile, int row, Coordinate word) {
    const Product *product = tile->product;
    Emitter *e = product->emitter;
    Point point = {0};
    point.at[product->row_axis].offset = row;
    point.at[product->column_axis] = coordinate_scale(e, word, product->group);
    Code code = code_load(e, code_type(e, product->result_type), memory_address(e, &tile->strip, &point));
    return code_splat(e, code, product->lanes);
}

static void multiply_word(const MicroTile *tile, Coordinate word) {
    Emitter *e = tile->product->emitter;
    Code right[MAX_VECTORS] = {0};
    for (int vector = 0; vector < vector_count(tile); vector++)
        right[vector] = right_word(tile, word, vector);
    for (int row = 0; row < tile->rows; row++) {
        Code left = left_word(tile, row, word);
        for (int vector = 0; vector < vector_count(tile); vector++) {
            Code sum = tile->sums[row][vector];
            Code next = product_multiply_add(tile->product, frame_read(e, sum), left, right[vector]);
            // LLVM would regroup a chain of integer additions, and run out of registers.
            if (!dtype_is_float(tile->product->result_type))
                next = code_opaque(e, next);
            code_store(e, next, sum);
        }
    }
}

static void finish_tile(const MicroTile *tile) {
    Emitter *e = tile->product->emitter;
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
    const Product *product = tile->product;
    Emitter *e = product->emitter;
    Code zeros = code_splat(e, LLVMConstNull(code_type(e, product->result_type)), product->lanes);
    for (int vector = 0; vector < vector_count(tile); vector++) {
        Code start =
            product->biases_left ? right_word(tile, (Coordinate){.offset = product->words}, vector) : zeros;
        for (int row = 0; row < tile->rows; row++)
            tile->sums[row][vector] = frame_variable_of(e, start);
    }
}

static void multiply_words(const MicroTile *tile, Code from, Code to, int unroll) {
    Emitter *e = tile->product->emitter;
    if (from == to)
        return;
    Loop loop = loop_begin(e, from, to, unroll);
    for (int i = 0; i < unroll; i++)
        multiply_word(tile, coordinate_moved(coordinate_of(e, loop.index), i, 0));
    loop_end(e, &loop);
}

typedef enum TotalStep { TOTALS_START, TOTALS_ADD, TOTALS_END } TotalStep;

static void update_totals(const MicroTile *tile, TotalStep step) {
    Emitter *e = tile->product->emitter;
    for (int i = 0; i < tile->rows * vector_count(tile); i++) {
        Code sum = tile->sums[i / vector_count(tile)][i % vector_count(tile)], value = frame_read(e, sum);
        Code total = code_byte_offset(e, tile->totals, (int64_t)i * e->target->vector_bytes);
        if (step != TOTALS_START)
            value = code_fadd(e, value, code_load(e, LLVMTypeOf(value), total));
        if (step != TOTALS_END)
            code_store(e, value, total);
        code_store(e, step == TOTALS_END ? value : LLVMConstNull(LLVMTypeOf(value)), sum);
    }
}

// A deep sum of floats goes in stretches, each added to a total in memory, which loses less to rounding.
static void compute_tile(MicroTile *tile) {
    const Product *product = tile->product;
    Emitter *e = product->emitter;
    int unroll = tile->panel || product->words <= 16 ? DEPTH_UNROLL : 1;
    Code zero = code_i64(e, 0), words = product_word_count(product),
         whole = code_and_integer(e, words, -unroll);
    start_sums(tile);
    if (tile->totals) {
        update_totals(tile, TOTALS_START);
        Loop loop = loop_begin(e, zero, whole, STRETCH);
        multiply_words(tile, loop.index, code_minimum(e, code_add_integer(e, loop.index, STRETCH), whole),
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

// While a strip meets its panels, each brings in its share of the next strip, and the result that it adds to.
static void prefetch_for(const MicroTile *tile, Coordinate column, int64_t panel_count) {
    const Product *product = tile->product;
    Emitter *e = product->emitter;
    if (product->words < 32)
        return;
    for (int row = 0; row < tile->rows; row++) {
        Point point = point_in(tile, row, 0);
        point.at[product->column_axis].offset += tile->columns - 1;
        code_prefetch(e, memory_address(e, &tile->store->to, &point), 3);
    }
    Memory left;
    if (!memory_of_tile(e, product->left, &left) || !code_equals(left.strides[product->column_axis], 1))
        return;
    int64_t lines = divide_up(product->depth * dtype_size(left.dtype), CACHE_LINE_BYTES * panel_count);
    Code panel = code_udiv(e, coordinate_start(e, column), code_i64(e, panel_width(product)));
    for (int row = 0; lines <= MAX_PREFETCHED_LINES && row < product->strip_rows; row++) {
        Point point = point_in(tile, tile->rows + row, 0);
        point.at[product->column_axis] = (Coordinate){0};
        Code share = code_advance(e, memory_address(e, &left, &point), panel, lines * CACHE_LINE_BYTES);
        for (int line = 0; line < lines; line++)
            code_prefetch(e, code_byte_offset(e, share, (int64_t)line * CACHE_LINE_BYTES), 3);
    }
}

// A run of panels that fits in the L2 cache.
typedef struct Chunk {
    Coordinate first;
    int64_t columns;
    Code panels;
} Chunk;

static void compute_strip(MicroTile *tile, const Chunk *chunk, Code strip_buffer) {
    const Product *product = tile->product;
    Emitter *e = product->emitter;
    tile->point.at[product->column_axis] = (Coordinate){0};
    if (product->packs_left) {
        tile->strip =
            pack_strip(product, &tile->point, tile->point.at[product->row_axis], tile->rows, strip_buffer);
    } else {
        memory_of_tile(e, product->left, &tile->strip);
        tile->strip.base = memory_address(e, &tile->strip, &tile->point);
    }
    int width = panel_width(product);
    Code bound =
        product->column_bound ? code_sub(e, product->column_bound, coordinate_start(e, chunk->first)) : NULL;
    for (Pieces panel = pieces_of(e, chunk->columns, width, bound); pieces_next(&panel);) {
        tile->point.at[product->column_axis] = coordinate_add(e, chunk->first, panel.at);
        tile->columns = (int)panel.count;
        if (chunk->panels)
            tile->panel =
                code_advance(e, chunk->panels, coordinate_start(e, panel.at), product->panel_bytes / width);
        prefetch_for(tile, panel.at, divide_up(chunk->columns, width));
        compute_tile(tile);
    }
}

static void compute_chunk(MicroTile *tile, const Chunk *chunk, Code strip_buffer) {
    const Product *product = tile->product;
    Emitter *e = product->emitter;
    int64_t ends[] = {0, product->tall_strips * product->strip_rows, product->rows};
    for (int i = 0; i < 2 && ends[i] < product->rows; i++) {
        Code end = code_i64(e, ends[i + 1]);
        tile->rows = product->strip_rows - i;
        Loop loop =
            loop_begin(e, code_i64(e, ends[i]),
                       product->row_bound ? code_minimum(e, product->row_bound, end) : end, tile->rows);
        tile->point.at[product->row_axis] = coordinate_of(e, loop.index);
        compute_strip(tile, chunk, strip_buffer);
        loop_end(e, &loop);
    }
}

// The batch axes along which the right operand is only repeated.
static unsigned repeated_axes(const Product *product) {
    const Op *broadcast = ir_defined_by(product->right, OP_BROADCAST);
    int sources[LIMIT_RANK] = {0};
    unsigned axes = 0;
    if (broadcast)
        op_source_axes(broadcast, sources);
    for (int axis = 0; axis < product->row_axis; axis++)
        axes |= (unsigned)(sources[axis] < 0) << axis;
    return axes;
}

void emit_dot(Emitter *e, const Op *op, const Store *store) {
    Product product = product_plan(e, op, &store->extents);
    MicroTile tile = {.product = &product, .store = store, .dot = ir_result(op)};
    int width = panel_width(&product);
    unsigned repeated = repeated_axes(&product);
    if (product.result_type == DTYPE_F32 && product.words > 2 * (int64_t)STRETCH)
        tile.totals = frame_allocate_temporary(e, (int64_t)product.strip_rows * product.vectors *
                                                      e->target->vector_bytes);
    Code strip_buffer = product.packs_left ? frame_allocate_temporary(e, pack_strip_bytes(&product)) : NULL;
    Nest batches = nest_begin(e, &store->extents, ((1U << product.row_axis) - 1) & ~repeated, &tile.point);
    Point batch = tile.point;
    Panels kept = {0};
    if (product.packs_right)
        kept = panels_find(&product, &batch, divide_up(product.columns, width) * product.panel_bytes);
    Code passing = product.packs_right && !kept.buffer
                       ? frame_allocate_temporary(e, product.panels_at_a_time * product.panel_bytes)
                       : NULL;
    for (Pieces piece = pieces_of(e, product.columns, product.panels_at_a_time * width, product.column_bound);
         pieces_next(&piece);) {
        Chunk chunk = {piece.at, piece.count, passing};
        if (kept.buffer)
            chunk.panels =
                code_advance(e, kept.buffer, coordinate_start(e, piece.at), product.panel_bytes / width);
        LLVMBasicBlockRef after = flow_if(e, kept.buffer ? kept.is_stale : LLVMConstAllOnes(e->i1));
        if (underlying_load(product.right))
            memory_fetch(e, memory_of_ref(e, ir_operand(underlying_load(product.right), 0)));
        if (chunk.panels)
            pack_panels(&product, &batch, chunk.first, chunk.columns, chunk.panels);
        flow_end_if(e, after);
        Nest repeats = nest_begin(e, &store->extents, repeated, &tile.point);
        compute_chunk(&tile, &chunk, strip_buffer);
        nest_end(e, &repeats);
    }
    nest_end(e, &batches);
}
