// Plans a product: its instruction, the shape of its micro-tile, and what is worth packing.
#include "cpu/product.h"

#include "cpu/arithmetic.h"
#include "cpu/calls.h"

enum {
    L1_BYTES = 24 << 10,      // that may be counted on
    PANELS_BYTES = 256 << 10, // of the L2 cache
    IN_PLACE_BYTES = 4 << 10, // a right operand this small is read where it is
    MULTIPLY_LATENCY = 5,     // with a cycle to spare
};

static bool fits_i16(Dtype dtype) {
    return dtype_is_integer(dtype) && (dtype_size(dtype) == 1 || dtype == DTYPE_I16);
}

// bf16 is widened instead of using the processors' bf16 dot products, which flush subnormals to zero.
static void choose_multiplier(Product *product) {
    const Target *target = product->emitter->target;
    Dtype left = product->left->type->dtype, right = product->right->type->dtype;
    bool are_bytes = dtype_size(left) == 1 && dtype_size(right) == 1 && fits_i16(left) && fits_i16(right);
    bool has_vnni = target->needs & (target->vector_bytes == 64 ? TILE_FEATURE_VNNI : TILE_FEATURE_AVX_VNNI);
    product->multiplier = MULTIPLIER_PLAIN;
    product->left_type = product->right_type = product->result_type;
    if (are_bytes &&
        (has_vnni ? right == DTYPE_I8 : (target->needs & TILE_FEATURE_DOTPROD) && left == right)) {
        product->multiplier = MULTIPLIER_QUADS;
        product->left_type = left;
        product->right_type = right;
        product->biases_left = has_vnni && left == DTYPE_I8;
    } else if (target->is_x86 && fits_i16(left) && fits_i16(right)) {
        product->multiplier = MULTIPLIER_PAIRS;
        product->left_type = product->right_type = DTYPE_I16;
    }
    product->group = dtype_size(product->result_type) / dtype_size(product->left_type);
    product->words = divide_up(product->depth, product->group);
}

Code product_multiply_add(const Product *product, Code sum, Code left, Code right) {
    Emitter *e = product->emitter;
    int bits = 8 * e->target->vector_bytes;
    if (product->multiplier == MULTIPLIER_PLAIN)
        return dtype_is_float(product->result_type) ? code_fma(e, left, right, sum)
                                                    : code_add(e, sum, code_mul(e, left, right));
    if (product->multiplier == MULTIPLIER_PAIRS) {
        const char *name = bits == 512   ? "llvm.x86.avx512.pmaddw.d.512"
                           : bits == 256 ? "llvm.x86.avx2.pmadd.wd"
                                         : "llvm.x86.sse2.pmadd.wd";
        return code_add(e, sum, code_intrinsic(e, name, CODE_LIST(left, right)));
    }
    if (e->target->is_x86)
        return code_intrinsic(e, arena_format(e->arena, "llvm.x86.avx512.vpdpbusd.%d", bits),
                              CODE_LIST(sum, left, right));
    const char *name = product->left_type == DTYPE_I8 ? "llvm.aarch64.neon.sdot" : "llvm.aarch64.neon.udot";
    return code_overloaded_intrinsic(e, name, 2, (LLVMTypeRef[]){LLVMTypeOf(sum), LLVMVectorType(e->i8, 16)},
                                     CODE_LIST(sum, left, right));
}

// Cycles for one word of depth: two multiplies and two loads a cycle, the latency of a sum, and the L2's
// bandwidth.
static double tile_cycles(const Product *product, int64_t rows, int64_t vectors, bool streams) {
    double cycles =
        (double)greatest(greatest(rows * vectors, rows + vectors), 2 * (int64_t)MULTIPLY_LATENCY) / 2;
    int bytes = product->emitter->target->vector_bytes;
    double fetching = streams ? (double)(vectors * bytes) / (bytes == 64 ? 16 : 12) : 0;
    return vectors ? (cycles > fetching ? cycles : fetching) + 0.02 * (double)(rows + vectors) : 0;
}

// Strips are as even as can be, so that none is too short to keep the multipliers busy.
static void choose_micro_tile(Product *product) {
    const Target *target = product->emitter->target;
    bool needs_temporary = product->multiplier == MULTIPLIER_PAIRS || !dtype_is_float(product->result_type) ||
                           (target->is_x86 && target->vector_bytes == 16);
    int64_t all_vectors = divide_up(product->columns, product->lanes);
    bool streams = all_vectors * product->words * target->vector_bytes > L1_BYTES;
    double best = 0;
    for (int vectors = 1; vectors <= 4 && vectors <= all_vectors; vectors++) {
        int64_t tallest =
            least((target->registers - vectors - 1 - needs_temporary) / vectors, MAX_STRIP_ROWS);
        int64_t strips = divide_up(product->rows, tallest), rows = divide_up(product->rows, strips);
        int64_t tall = product->rows - strips * (rows - 1), panels = all_vectors / vectors;
        double cycles = 0;
        for (int is_short = 0; is_short <= 1; is_short++)
            cycles += (double)(is_short ? strips - tall : tall) *
                      ((double)panels * tile_cycles(product, rows - is_short, vectors, streams) +
                       tile_cycles(product, rows - is_short, all_vectors % vectors, streams));
        if (vectors == 1 || cycles < best) {
            best = cycles;
            product->vectors = vectors;
            product->strip_rows = (int)rows;
            product->tall_strips = tall;
        }
    }
}

static void choose_packing(Product *product) {
    Emitter *e = product->emitter;
    int64_t panels = divide_up(product->columns, panel_width(product));
    product->panel_bytes =
        (product->words + product->biases_left) * product->vectors * e->target->vector_bytes;
    product->panels_at_a_time =
        divide_up(panels, divide_up(panels * product->panel_bytes, PANELS_BYTES + PANELS_BYTES / 8));

    Memory memory;
    Recipe recipe = recipe_of(e->arena, product->right);
    bool is_small =
        panels * product->panel_bytes <= IN_PLACE_BYTES && memory_of_tile(e, product->right, &memory);
    product->packs_right = product->group > 1 || !(recipe.vector_axes >> product->column_axis & 1) ||
                           !(is_small || product->rows <= product->strip_rows);
    // Rows that are a run-time distance apart may all fall in one set of the L1 cache.
    product->packs_left =
        product->group > 1 || product->left->type->dtype != product->result_type ||
        !memory_of_tile(e, product->left, &memory) ||
        (!code_equals(memory.strides[product->column_axis], 1) && panels > 1) ||
        (!LLVMIsConstant(memory.strides[product->row_axis]) && product->panels_at_a_time >= 4);
}

// Integer products stop at a whole word, whose rest is the pad. Others stop exactly, and need no pad.
static Code bound_depth(const Product *product, const Op *op) {
    Emitter *e = product->emitter;
    const Limit *limit = e->options->optimization ? limit_of_depth(e->arena, op) : NULL;
    return limit ? code_and_integer(e, code_add_integer(e, emit_limit(e, limit), product->group - 1),
                                    -product->group)
                 : NULL;
}

Code product_word_count(const Product *product) {
    Emitter *e = product->emitter;
    Code words = code_i64(e, product->words);
    return product->depth_bound
               ? code_minimum(e, words, code_udiv(e, product->depth_bound, code_i64(e, product->group)))
               : words;
}

Product product_plan(Emitter *e, const Op *op, const Extents *extents) {
    Product product = {.emitter = e,
                       .left = ir_operand(op, 0),
                       .right = ir_operand(op, 1),
                       .row_axis = extents->rank - 2,
                       .column_axis = extents->rank - 1,
                       .result_type = ir_result(op)->type->dtype};
    product.rows = extents->shape[product.row_axis];
    product.columns = extents->shape[product.column_axis];
    product.depth = product.left->type->shape[product.column_axis];
    product.row_bound = extents->bounds[product.row_axis];
    product.column_bound = extents->bounds[product.column_axis];
    product.lanes = native_lanes(e, dtype_size(product.result_type));
    choose_multiplier(&product);
    choose_micro_tile(&product);
    choose_packing(&product);
    product.depth_bound = bound_depth(&product, op);
    return product;
}
