// Plans a product: its instruction, the shape of its micro-tile, and what is worth packing.
#include "targets/cpu/gemm/plan.h"

#include "codegen/arithmetic.h"
#include "cpu/calls.h"
#include "targets/cpu/loops/widening.h"

enum {
    L1_BYTES = 24 << 10,      // that may be counted on
    PANELS_BYTES = 256 << 10, // of the L2 cache
    IN_PLACE_BYTES = 4 << 10, // a right operand this small is read where it is
    MULTIPLY_LATENCY = 5,     // with a cycle to spare
};

static bool fits_i16(Dtype dtype) {
    return dtype_is_integer(dtype) && (dtype_size(dtype) == 1 || dtype == DTYPE_I16);
}

static void choose_multiplier(GemmPlan *gemm) {
    const Processor *processor = gemm->emitter->processor;
    Dtype left = gemm->left->type->dtype, right = gemm->right->type->dtype;
    bool are_bytes = dtype_size(left) == 1 && dtype_size(right) == 1 && fits_i16(left) && fits_i16(right);
    bool has_vnni = processor_has_vnni(processor);
    gemm->multiplier = MULTIPLIER_PLAIN;
    gemm->left_type = gemm->right_type = gemm->result_type;
    if (are_bytes &&
        (has_vnni ? right == DTYPE_I8 : (processor->needs & TILE_FEATURE_DOTPROD) && left == right)) {
        gemm->multiplier = MULTIPLIER_QUADS;
        gemm->left_type = left;
        gemm->right_type = right;
        gemm->biases_left = has_vnni && left == DTYPE_I8;
    } else if (processor->architecture == ARCHITECTURE_X86 && fits_i16(left) && fits_i16(right)) {
        gemm->multiplier = MULTIPLIER_PAIRS;
        gemm->left_type = gemm->right_type = DTYPE_I16;
    } else if (left == DTYPE_BF16 && right == DTYPE_BF16 && processor->multiplies_bf16) {
        gemm->multiplier = MULTIPLIER_BF16;
        gemm->left_type = gemm->right_type = DTYPE_BF16;
    }
    gemm->group = dtype_size(gemm->result_type) / dtype_size(gemm->left_type);
    gemm->words = divide_up(gemm->depth, gemm->group);
}

LlvmValue gemm_multiply_add(const GemmPlan *gemm, LlvmValue sum, LlvmValue left, LlvmValue right) {
    Emitter *e = gemm->emitter;
    if (gemm->multiplier == MULTIPLIER_PLAIN)
        return dtype_is_float(gemm->result_type) ? llvm_fma(e, left, right, sum)
                                                 : llvm_add(e, sum, llvm_mul(e, left, right));
    if (gemm->multiplier == MULTIPLIER_PAIRS)
        return llvm_add(e, sum, widening_multiply_words(e, left, right));
    if (gemm->multiplier == MULTIPLIER_QUADS)
        return widening_dot(e, gemm->left_type == DTYPE_I8, sum, left, right);
    if (e->processor->architecture == ARCHITECTURE_X86)
        return llvm_intrinsic(e, "llvm.x86.avx512bf16.dpbf16ps.512", ARGUMENTS(sum, left, right));
    LLVMTypeRef types[] = {LLVMTypeOf(sum), LLVMVectorType(LLVMBFloatTypeInContext(e->llvm), 8)};
    return llvm_overloaded_intrinsic(e, "llvm.aarch64.neon.bfdot", 2, types, ARGUMENTS(sum, left, right));
}

// Cycles for one word of depth: two multiplies and two loads a cycle, the latency of a sum, and the L2's
// bandwidth.
static double tile_cycles(const GemmPlan *gemm, int64_t rows, int64_t vectors, bool streams) {
    double cycles =
        (double)greatest(greatest(rows * vectors, rows + vectors), 2 * (int64_t)MULTIPLY_LATENCY) / 2;
    int bytes = gemm->emitter->processor->vector_bytes;
    double fetching = streams ? (double)(vectors * bytes) / (bytes == 64 ? 32 : 12) : 0;
    return vectors ? (cycles > fetching ? cycles : fetching) + 0.02 * (double)(rows + vectors) : 0;
}

// Strips are as even as can be, so that none is too short to keep the multipliers busy.
static void choose_micro_tile(GemmPlan *gemm) {
    const Processor *processor = gemm->emitter->processor;
    bool needs_temporary = gemm->multiplier == MULTIPLIER_PAIRS || !dtype_is_float(gemm->result_type) ||
                           (processor->architecture == ARCHITECTURE_X86 && processor->vector_bytes == 16);
    int64_t all_vectors = divide_up(gemm->columns, gemm->lanes);
    bool streams = all_vectors * gemm->words * processor->vector_bytes > L1_BYTES;
    gemm->prefetches_panels = streams && processor->vector_bytes == 64;
    double best = 0;
    for (int vectors = 1; vectors <= 4 && vectors <= all_vectors; vectors++) {
        int64_t tallest =
            least((processor->registers - vectors - 1 - needs_temporary) / vectors, MAX_STRIP_ROWS);
        int64_t strips = divide_up(gemm->rows, tallest), rows = divide_up(gemm->rows, strips);
        int64_t tall = gemm->rows - strips * (rows - 1), panels = all_vectors / vectors;
        double cycles = 0;
        for (int is_short = 0; is_short <= 1; is_short++)
            cycles += (double)(is_short ? strips - tall : tall) *
                      ((double)panels * tile_cycles(gemm, rows - is_short, vectors, streams) +
                       tile_cycles(gemm, rows - is_short, all_vectors % vectors, streams));
        if (vectors == 1 || cycles < best) {
            best = cycles;
            gemm->vectors = vectors;
            gemm->strip_rows = (int)rows;
            gemm->tall_strips = tall;
        }
    }
}

bool gemm_left_memory(const GemmPlan *gemm, Memory *memory, const Op **reshape) {
    *reshape = NULL;
    if (memory_of_tile(gemm->emitter, gemm->left, memory))
        return true;
    *reshape = ir_defined_by(gemm->left, OP_RESHAPE);
    const Value *source = *reshape ? ir_operand(*reshape, 0) : NULL;
    return source && source->type->rank && source->type->shape[source->type->rank - 1] == gemm->depth &&
           memory_of_tile(gemm->emitter, source, memory);
}

static void choose_packing(GemmPlan *gemm) {
    Emitter *e = gemm->emitter;
    int64_t panels = divide_up(gemm->columns, panel_width(gemm));
    gemm->panel_bytes = (gemm->words + gemm->biases_left) * gemm->vectors * e->processor->vector_bytes;
    gemm->panels_at_a_time =
        divide_up(panels, divide_up(panels * gemm->panel_bytes, PANELS_BYTES + PANELS_BYTES / 8));

    Memory memory;
    Fusion fusion = fusion_of(e->arena, gemm->right);
    bool is_small = panels * gemm->panel_bytes <= IN_PLACE_BYTES && memory_of_tile(e, gemm->right, &memory);
    gemm->packs_right = gemm->group > 1 || !(fusion.vector_axes >> gemm->column_axis & 1) ||
                        !(is_small || gemm->rows <= gemm->strip_rows);
    // Rows that are a run-time distance apart may all fall in one set of the L1 cache.
    const Op *reshape = NULL;
    gemm->packs_left =
        gemm->group > 1 || gemm->left->type->dtype != gemm->result_type ||
        !gemm_left_memory(gemm, &memory, &reshape) ||
        (!llvm_equals(memory.strides[memory.rank - 1], 1) && panels > 1) ||
        (!reshape && !LLVMIsConstant(memory.strides[gemm->row_axis]) && gemm->panels_at_a_time >= 4);
}

// Products of pairs or quads stop at a whole word, whose rest is the pad. Others stop exactly, and need no
// pad.
static LlvmValue bound_depth(const GemmPlan *gemm, const Op *op) {
    Emitter *e = gemm->emitter;
    const Limit *limit = e->optimization ? limit_of_depth(e->arena, op) : NULL;
    return limit
               ? llvm_and_integer(e, llvm_add_integer(e, emit_limit(e, limit), gemm->group - 1), -gemm->group)
               : NULL;
}

LlvmValue gemm_word_count(const GemmPlan *gemm) {
    Emitter *e = gemm->emitter;
    LlvmValue words = llvm_i64(e, gemm->words);
    return gemm->depth_bound
               ? llvm_minimum(e, words, llvm_udiv(e, gemm->depth_bound, llvm_i64(e, gemm->group)))
               : words;
}

GemmPlan gemm_plan(Emitter *e, const Op *op, const Extents *extents) {
    GemmPlan gemm = {.emitter = e,
                     .left = ir_operand(op, 0),
                     .right = ir_operand(op, 1),
                     .row_axis = extents->rank - 2,
                     .column_axis = extents->rank - 1,
                     .result_type = ir_result(op)->type->dtype};
    gemm.rows = extents->shape[gemm.row_axis];
    gemm.columns = extents->shape[gemm.column_axis];
    gemm.depth = gemm.left->type->shape[gemm.column_axis];
    gemm.row_bound = extents->bounds[gemm.row_axis];
    gemm.column_bound = extents->bounds[gemm.column_axis];
    gemm.lanes = native_lanes(e, dtype_size(gemm.result_type));
    choose_multiplier(&gemm);
    choose_micro_tile(&gemm);
    choose_packing(&gemm);
    gemm.depth_bound = bound_depth(&gemm, op);
    return gemm;
}
