// Packs a product's operands. They are evaluated as recipes, so casts, transposes and scalings fold in.
#include "cpu/arithmetic.h"
#include "cpu/frame.h"
#include "cpu/product.h"

#define BYTE_BIASES 0x80808080

enum { BYTES_AHEAD = 4096 }; // of the right operand, that are prefetched

// Rows of a strip are an odd number of cache lines apart, so that they do not contend for one set.
static int64_t strip_pitch(const Product *product) {
    int64_t lines = divide_up(product->words * dtype_size(product->result_type), CACHE_LINE_BYTES) | 1;
    return lines * CACHE_LINE_BYTES / dtype_size(product->left_type);
}

int64_t pack_strip_bytes(const Product *product) {
    return round_up_to_power_of_two(product->strip_rows) * strip_pitch(product) *
           dtype_size(product->left_type);
}

static void bias_strip(const Product *product, Code buffer, int rows) {
    Emitter *e = product->emitter;
    Loop loop =
        loop_begin(e, code_i64(e, 0), code_i64(e, rows * strip_pitch(product)), e->target->vector_bytes);
    Code address = code_advance(e, buffer, loop.index, 1);
    Code words = code_load(e, LLVMVectorType(e->i32, (unsigned)product->lanes), address);
    code_store(e, code_xor(e, words, code_integer_like(words, BYTE_BIASES)), address);
    loop_end(e, &loop);
}

// An operand whose columns are contiguous keeps them so.
Memory pack_strip(const Product *product, const Point *at, Coordinate first, int count, Code buffer) {
    Emitter *e = product->emitter;
    int rows = product->row_axis, depth = product->column_axis;
    Recipe recipe = recipe_of(e->arena, product->left);
    bool by_columns = product->group == 1 && recipe_lane_axis(&recipe, product->left) == rows;
    Store store = {.to = {.dtype = product->left_type, .rank = depth + 1, .base = buffer},
                   .value = product->left,
                   .origin = *at,
                   .extents.rank = depth + 1,
                   .inner_axis = by_columns ? rows : depth};
    for (int axis = 0; axis < rows; axis++) {
        store.to.strides[axis] = code_i64(e, 0);
        store.extents.shape[axis] = 1;
    }
    store.to.strides[rows] = code_i64(e, by_columns ? 1 : strip_pitch(product));
    store.to.strides[depth] = code_i64(e, by_columns ? round_up_to_power_of_two(count) : 1);
    store.origin.at[rows] = first;
    store.origin.at[depth] = (Coordinate){0};
    store.extents.shape[rows] = count;
    store.extents.shape[depth] = product->depth;
    store.extents.bounds[depth] = product->depth_bound;
    emit_store_nest(e, &store);

    // Zeros complete the last word.
    Point end = {0};
    end.at[depth] = (Coordinate){.offset = product->depth, .step = 1};
    for (int row = 0; product->depth % product->group && row < count; row++) {
        end.at[rows].offset = row;
        memory_store(e, &store.to, &end, lanes_for(product->words * product->group - product->depth),
                     LLVMConstNull(code_type(e, product->left_type)), NULL);
    }
    if (product->biases_left)
        bias_strip(product, buffer, count);
    return store.to;
}

typedef struct Packer {
    const Product *product;
    Point point; // of the right operand, at the first column
    int64_t columns;
    Code column_bound;
    Code panels;
} Packer;

static Point right_point(const Packer *packer, Coordinate depth, Coordinate column) {
    const Product *product = packer->product;
    Point point = packer->point;
    point.at[product->row_axis] = depth;
    point.at[product->column_axis] = coordinate_add(product->emitter, point.at[product->column_axis], column);
    return point;
}

static Code evaluate_right(const Packer *packer, Evaluation *evaluation, Coordinate depth,
                           Coordinate column) {
    const Product *product = packer->product;
    Point point = right_point(packer, depth, column);
    return emit_convert(product->emitter, evaluate_vector(evaluation, product->right, &point),
                        product->right->type->dtype, product->right_type);
}

static void prefetch_right(const Packer *packer, Lanes lanes, Coordinate depth, Coordinate column) {
    Point point = right_point(packer, depth, column);
    evaluate_prefetch(packer->product->emitter, lanes, packer->product->right, &point);
}

static Code as_words(const Product *product, Code elements) {
    Emitter *e = product->emitter;
    unsigned count = (unsigned)(code_lanes(elements) / product->group);
    return LLVMBuildBitCast(e->builder, elements, LLVMVectorType(code_type(e, product->result_type), count),
                            "");
}

// Where a register's worth of columns is, in one word's row of its panel.
static Code packed_address(const Packer *packer, Coordinate word, Coordinate panel_column, int vector) {
    const Product *product = packer->product;
    Emitter *e = product->emitter;
    Code panel = code_advance(e, packer->panels, coordinate_start(e, panel_column),
                              product->panel_bytes / panel_width(product));
    Code row = code_advance(e, panel, coordinate_start(e, word),
                            (int64_t)product->vectors * e->target->vector_bytes);
    return code_byte_offset(e, row, (int64_t)vector * e->target->vector_bytes);
}

// One word of depth, from `count` rows of the operand.
static Code gather_word(const Packer *packer, Coordinate depth, int count, Coordinate column, int active) {
    const Product *product = packer->product;
    Emitter *e = product->emitter;
    Evaluation evaluation = evaluation_of(e, (Lanes){product->lanes, active});
    Code rows[4] = {0};
    for (int i = 0; i < product->group; i++)
        rows[i] = i < count ? evaluate_right(packer, &evaluation, coordinate_moved(depth, i, 0), column)
                            : LLVMConstNull(LLVMTypeOf(rows[0]));
    if (product->group == 1)
        return rows[0];
    Code all = code_concat(e, rows[0], rows[1]);
    all = product->group == 4 ? code_concat(e, all, code_concat(e, rows[2], rows[3])) : all;
    int picks[MAX_LANES];
    for (int lane = 0; lane < code_lanes(all); lane++)
        picks[lane] = lane % product->group * product->lanes + lane / product->group;
    return as_words(product, code_shuffle(e, all, NULL, picks, code_lanes(all)));
}

static Coordinate word_at(const Product *product, Coordinate depth) {
    Emitter *e = product->emitter;
    return (Coordinate){.base = depth.base ? code_udiv(e, depth.base, code_i64(e, product->group)) : NULL,
                        .offset = depth.offset / product->group};
}

static Pieces panel_pieces(const Packer *packer) {
    return pieces_of(packer->product->emitter, packer->columns, panel_width(packer->product),
                     packer->column_bound);
}

// The operand's rows are contiguous, and are read in order.
static void pack_from_rows(const Packer *packer) {
    const Product *product = packer->product;
    Emitter *e = product->emitter;
    int64_t ahead = divide_up(
        BYTES_AHEAD, least(packer->columns * dtype_size(product->right->type->dtype), BYTES_AHEAD / 4));
    for (Pieces rows = pieces_of(e, product->depth, product->group, product->depth_bound);
         pieces_next(&rows);)
        for (Pieces panel = panel_pieces(packer); pieces_next(&panel);)
            for (int vector = 0, first = 0; first < panel.count; vector++, first += product->lanes) {
                for (int row = 0; vector == 0 && row < rows.count; row++)
                    prefetch_right(packer, lanes_for(panel.count), coordinate_moved(rows.at, row + ahead, 0),
                                   coordinate_moved(panel.at, 0, 1));
                Code word =
                    gather_word(packer, rows.at, (int)rows.count, coordinate_moved(panel.at, first, 1),
                                (int)least(panel.count - first, product->lanes));
                code_store(e, word, packed_address(packer, word_at(product, rows.at), panel.at, vector));
            }
}

static void pack_square(const Packer *packer, const Pieces *depth, const Pieces *panel, int vector) {
    const Product *product = packer->product;
    Emitter *e = product->emitter;
    Evaluation evaluation = evaluation_of(e, (Lanes){product->lanes * product->group, (int)depth->count});
    Code rows[MAX_SQUARE] = {0};
    for (int i = 0, column = vector * product->lanes; i < product->lanes; i++, column++) {
        if (column >= panel->count) {
            rows[i] = LLVMConstNull(LLVMTypeOf(rows[0]));
            continue;
        }
        Code line = evaluate_right(packer, &evaluation, coordinate_moved(depth->at, 0, 1),
                                   coordinate_moved(panel->at, column, 0));

        prefetch_right(packer, evaluation.lanes, coordinate_moved(depth->at, 0, 1),
                       coordinate_moved(panel->at, column + product->lanes, 0));
        if (depth->count % product->group)
            line = code_select(e, code_lane_mask(e, evaluation.lanes.width, evaluation.lanes.active), line,
                               LLVMConstNull(LLVMTypeOf(line)));
        rows[i] = as_words(product, line);
    }
    code_transpose(e, rows, product->lanes);
    Coordinate word = word_at(product, depth->at);
    for (int i = 0; i < divide_up(depth->count, product->group); i++)
        code_store(e, rows[i], packed_address(packer, coordinate_moved(word, i, 0), panel->at, vector));
}

// The operand's columns are contiguous, so squares of it are transposed in registers.
static void pack_from_columns(const Packer *packer) {
    const Product *product = packer->product;
    int side = product->lanes * product->group;
    for (Pieces panel = panel_pieces(packer); pieces_next(&panel);)
        for (int vector = 0; (int64_t)vector * product->lanes < panel.count; vector++)
            for (Pieces depth = pieces_of(product->emitter, product->depth, side, product->depth_bound);
                 pieces_next(&depth);)
                pack_square(packer, &depth, &panel, vector);
}

// The row after a panel's last is where accumulators start: at minus what the left's bias will add.
static void pack_corrections(const Packer *packer) {
    const Product *product = packer->product;
    Emitter *e = product->emitter;
    Code zeros = code_splat(e, LLVMConstNull(e->i32), product->lanes),
         bias = code_integer_like(zeros, BYTE_BIASES);
    for (Pieces panel = panel_pieces(packer); pieces_next(&panel);)
        for (int vector = 0; (int64_t)vector * product->lanes < panel.count; vector++) {
            Code sum = frame_variable_of(e, zeros);
            Loop loop = loop_begin(e, code_i64(e, 0), product_word_count(product), 1);
            Code word = code_load(e, LLVMTypeOf(zeros),
                                  packed_address(packer, coordinate_of(e, loop.index), panel.at, vector));
            code_store(e, product_multiply_add(product, frame_read(e, sum), bias, word), sum);
            loop_end(e, &loop);
            code_store(e, code_sub(e, zeros, frame_read(e, sum)),
                       packed_address(packer, (Coordinate){.offset = product->words}, panel.at, vector));
        }
}

void pack_panels(const Product *product, const Point *at, Coordinate first, int64_t count, Code panels) {
    Emitter *e = product->emitter;
    Packer packer = {.product = product, .point = *at, .columns = count, .panels = panels};
    packer.point.at[product->column_axis] = first;
    if (product->column_bound)
        packer.column_bound = code_sub(e, product->column_bound, coordinate_start(e, first));
    Recipe recipe = recipe_of(e->arena, product->right);
    if (recipe_lane_axis(&recipe, product->right) == product->row_axis)
        pack_from_columns(&packer);
    else
        pack_from_rows(&packer);
    if (product->biases_left)
        pack_corrections(&packer);
}
