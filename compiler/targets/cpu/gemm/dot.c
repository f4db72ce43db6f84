// The loop nest of a product, around its micro-tiles.
#include "codegen/frame.h"
#include "targets/cpu/gemm/micro_tile.h"
#include "targets/cpu/loops/prefetch.h"

// While a strip meets its panels, each brings in the result that it adds to, and its share of the grid's
// other blocks and of the next strip. A shallow product is bound by memory as it is.
static void prefetch_for(MicroTile *tile, Coordinate column, int64_t panel_count) {
    const GemmPlan *gemm = tile->gemm;
    Emitter *e = gemm->emitter;
    if (gemm->words < 32)
        return;
    prefetch_between_tiles(e);
    for (int row = 0; row < tile->rows; row++) {
        Point point = micro_tile_point(tile, row, 0);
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
    Point point = micro_tile_point(tile, tile->rows, 0);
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

static void compute_strip(MicroTile *tile, const PanelRun *run, LlvmValue strip_buffer) {
    const GemmPlan *gemm = tile->gemm;
    Emitter *e = gemm->emitter;
    tile->point.at[gemm->column_axis] = (Coordinate){0};
    locate_strip(tile, strip_buffer);
    int width = panel_width(gemm);
    LlvmValue bound =
        gemm->column_bound ? llvm_sub(e, gemm->column_bound, coordinate_start(e, run->first)) : NULL;
    for (StripLoop panel = strip_mine(e, run->columns, width, bound); strip_next(&panel);) {
        tile->point.at[gemm->column_axis] = coordinate_add(e, run->first, panel.at);
        tile->columns = (int)panel.count;
        if (run->panels)
            tile->panel =
                llvm_advance(e, run->panels, coordinate_start(e, panel.at), gemm->panel_bytes / width);
        prefetch_for(tile, panel.at, divide_up(run->columns, width));
        micro_tile_compute(tile);
    }
}

static void compute_panel_run(MicroTile *tile, const PanelRun *run, LlvmValue strip_buffer) {
    const GemmPlan *gemm = tile->gemm;
    Emitter *e = gemm->emitter;
    int64_t ends[] = {0, gemm->tall_strips * gemm->strip_rows, gemm->rows};
    for (int i = 0; i < 2 && ends[i] < gemm->rows; i++) {
        LlvmValue end = llvm_i64(e, ends[i + 1]);
        tile->rows = gemm->strip_rows - i;
        Loop loop = loop_begin(e, llvm_i64(e, ends[i]),
                               gemm->row_bound ? llvm_minimum(e, gemm->row_bound, end) : end, tile->rows);
        tile->point.at[gemm->row_axis] = coordinate_of(e, loop.index);
        compute_strip(tile, run, strip_buffer);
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
    tile.totals = micro_tile_allocate_totals(&gemm);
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
        PanelRun run = {piece.at, piece.count, passing};
        if (kept.buffer)
            run.panels =
                llvm_advance(e, kept.buffer, coordinate_start(e, piece.at), gemm.panel_bytes / width);
        LLVMBasicBlockRef after = flow_if(e, kept.buffer ? kept.is_stale : LLVMConstAllOnes(e->i1));
        if (underlying_load(gemm.right))
            memory_fetch(e, memory_of_ref(e, ir_operand(underlying_load(gemm.right), 0)));
        if (run.panels)
            pack_panels(&gemm, &batch, run.first, run.columns, run.panels);
        flow_end_if(e, after);
        Nest repeats = nest_begin(e, &store->extents, repeated, &tile.point);
        compute_panel_run(&tile, &run, strip_buffer);
        nest_end(e, &repeats);
    }
    nest_end(e, &batches);
}
