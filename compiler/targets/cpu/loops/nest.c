// The loop nests of stores and scatters.
#include "targets/cpu/loops/nest.h"

#include "codegen/arithmetic.h"
#include "codegen/frame.h"
#include "targets/cpu/loops/prefetch.h"

enum { PATCH_ROWS = 64, PATCH_ROW_BYTES = 512 }; // of a transpose that is stored past the caches

Store store_to_ref(Emitter *e, const Value *ref, const Value *value) {
    return (Store){.to = *memory_of_ref(e, ref),
                   .value = value,
                   .extents = emit_extents(e, ref),
                   .inner_axis = type_inner_axis(value->type),
                   .is_to_array = dataflow_is_large_array(e->dataflow, storage_of(ref))};
}

static Point source_point(Emitter *e, const Store *store, const Point *point) {
    Point source = {0};
    for (int axis = 0; axis < store->extents.rank; axis++)
        source.at[axis] = coordinate_add(e, store->origin.at[axis], point->at[axis]);
    return source;
}

static LlvmValue evaluate_stored(Evaluation *evaluation, const Store *store, const Point *point) {
    Emitter *e = evaluation->emitter;
    Point source = source_point(e, store, point);
    return emit_convert(e, evaluate_at(evaluation, store->value, &source), store->value->type->dtype,
                        store->to.dtype);
}

static StripLoop strips_along(Emitter *e, const Store *store, int axis, int size) {
    return strip_mine(e, store->extents.shape[axis], size, store->extents.bounds[axis]);
}

// Where the vectors of one row go.
typedef struct Row {
    const Store *store;
    Point point;
    LlvmValue nontemporal;       // the caches; may be NULL
    LlvmValue held, held_column; // variables for a vector whose store is put off; NULL if none is
} Row;

static void store_vector(Emitter *e, const Row *row, Coordinate column, Lanes lanes, LlvmValue value,
                         LlvmValue mask) {
    Point point = row->point;
    point.at[row->store->inner_axis] = coordinate_moved(column, 0, lanes.active > 1);
    if (row->nontemporal)
        memory_store_nontemporal(e, &row->store->to, &point, lanes, value, row->nontemporal);
    else
        memory_store(e, &row->store->to, &point, lanes, value, mask);
}

static void store_held(Emitter *e, const Row *row, int width) {
    LlvmValue column = frame_read(e, row->held_column);
    LLVMBasicBlockRef after = flow_if(e, llvm_compare_with(e, LLVMIntSGE, column, 0));
    store_vector(e, row, coordinate_of(e, column), lanes_for(width), frame_read(e, row->held), NULL);
    flow_end_if(e, after);
}

// No hardware can foresee which rows a gather will take, so those of a later row of the store are fetched.
static void prefetch_gathered(Emitter *e, const Row *row, Lanes lanes) {
    enum { BYTES_AHEAD = 4 << 10, MOST_ROWS_AHEAD = 16 };
    const Store *store = row->store;
    int64_t row_bytes = store->extents.shape[store->inner_axis] * dtype_size(store->value->type->dtype);
    int axis = store->inner_axis - 1;
    if (axis < 0 || store->extents.shape[axis] == 1)
        return;
    Point later = row->point;
    LlvmValue position = llvm_add_integer(e, coordinate_start(e, later.at[axis]),
                                          least(divide_up(BYTES_AHEAD, row_bytes), MOST_ROWS_AHEAD));
    later.at[axis] = coordinate_of(e, llvm_minimum(e, position, llvm_i64(e, store->extents.shape[axis] - 1)));
    later = source_point(e, store, &later);
    evaluate_prefetch_gathers(e, lanes, store->value, &later);
}

// A load waits for an earlier store at the same offset in another page, and malloc puts an output just there.
// Where a value takes long to compute, its store therefore comes after the next one's loads.
static void store_row(Emitter *e, Row *row, const Fusion *fusion, int width) {
    const Store *store = row->store;
    int inner = store->inner_axis;
    if (fusion->has_maths && store->is_to_array && !store->mask &&
        store->extents.shape[inner] >= 4 * (int64_t)width) {
        row->held = frame_variable_of(e, llvm_splat(e, LLVMConstNull(llvm_type(e, store->to.dtype)), width));
        row->held_column = frame_variable_of(e, llvm_i64(e, -1));
    }
    for (StripLoop piece = strips_along(e, store, inner, width); strip_next(&piece);) {
        Evaluation evaluation = evaluation_of(e, lanes_for(piece.count));
        row->point.at[inner] = coordinate_moved(piece.at, 0, piece.count > 1);
        prefetch_step(e, least(width, store->extents.shape[inner]));
        if (fusion->has_gathers)
            prefetch_gathered(e, row, evaluation.lanes);
        LlvmValue value = evaluate_stored(&evaluation, store, &row->point);
        LlvmValue mask = store->mask ? evaluate_at(&evaluation, store->mask, &row->point) : NULL;
        if (row->held && piece.count == width) {
            store_held(e, row, width);
            llvm_store(e, llvm_splat(e, value, width), row->held);
            llvm_store(e, coordinate_start(e, piece.at), row->held_column);
        } else {
            store_vector(e, row, piece.at, evaluation.lanes, value, mask);
        }
    }
    if (row->held)
        store_held(e, row, width);
}

static void store_rows(Emitter *e, const Store *store, const Fusion *fusion) {
    int inner = store->inner_axis, size = dtype_size(store->to.dtype), width = lanes_of_fusion(e, fusion);
    Row row = {.store = store};
    if (store->extents.shape[inner] * size >= e->processor->nontemporal_row_bytes && !store->mask &&
        width * size % 16 == 0)
        row.nontemporal = memory_can_be_nontemporal(e, &store->to, inner);
    Nest nest = nest_begin(e, &store->extents, ~(1U << inner), &row.point);
    store_row(e, &row, fusion, width);
    nest_end(e, &nest);
}

// Reads a square along `across`, and writes it along the destination's rows.
static void store_square(Emitter *e, const Store *store, Point point, int across, int side, int reads,
                         int writes) {
    int inner = store->inner_axis;
    Coordinate along_inner = point.at[inner], along_across = point.at[across];
    Evaluation evaluation = evaluation_of(e, (Lanes){side, writes});
    LlvmValue rows[MAX_SQUARE] = {0};
    point.at[across].step = 1;
    for (int i = 0; i < side; i++) {
        point.at[inner] = coordinate_moved(along_inner, i, 0);
        rows[i] = i < reads ? llvm_splat(e, evaluate_stored(&evaluation, store, &point), side) : rows[0];
    }
    for (int i = 0; i < reads && !store->is_to_array && !prefetch_is_planned(e); i++) {
        point.at[inner] = coordinate_moved(along_inner, side + i, 0);
        Point source = source_point(e, store, &point);
        evaluate_prefetch(e, evaluation.lanes, store->value, &source);
    }
    llvm_transpose(e, rows, side);
    point.at[inner] = coordinate_moved(along_inner, 0, 1);
    for (int i = 0; i < writes; i++) {
        point.at[across] = coordinate_moved(along_across, i, 0);
        memory_store(e, &store->to, &point, (Lanes){side, reads}, rows[i], NULL);
    }
}

static void store_transposed(Emitter *e, const Store *store, int across, bool prefetches) {
    int inner = store->inner_axis,
        side = (int)least(native_lanes(e, dtype_size(store->to.dtype)), MAX_SQUARE);
    Point point = {0};
    Nest nest = nest_begin(e, &store->extents, ~(1U << inner | 1U << across), &point);
    // The side that is far from the processor is the one to go through in order.
    bool reads_in_order = !store->is_to_array;
    int first = reads_in_order ? inner : across, second = reads_in_order ? across : inner;
    for (StripLoop slow = strips_along(e, store, first, side); strip_next(&slow);)
        for (StripLoop fast = strips_along(e, store, second, side); strip_next(&fast);) {
            point.at[first] = slow.at;
            point.at[second] = fast.at;
            if (prefetches)
                prefetch_step(e, (int64_t)side * side);
            store_square(e, store, point, across, side, (int)(reads_in_order ? slow : fast).count,
                         (int)(reads_in_order ? fast : slow).count);
        }
    nest_end(e, &nest);
}

// Copies what `buffered` has stored to the row's own store, from the row's point on.
static void stream_rows(Emitter *e, Row row, const Store *buffered, int across) {
    int inner = buffered->inner_axis, width = 4 * native_lanes(e, dtype_size(buffered->to.dtype));
    Loop loop = loop_begin(e, llvm_i64(e, 0), llvm_i64(e, buffered->extents.shape[across]), 1);
    Point from = {0};
    from.at[across] = coordinate_of(e, loop.index);
    row.point.at[across] = coordinate_add(e, row.point.at[across], from.at[across]);
    for (StripLoop piece = strips_along(e, buffered, inner, width); strip_next(&piece);) {
        Lanes lanes = lanes_for(piece.count);
        prefetch_step(e, piece.count);
        from.at[inner] = coordinate_moved(piece.at, 0, 1);
        store_vector(e, &row, coordinate_add(e, row.point.at[inner], piece.at), lanes,
                     memory_load(e, &buffered->to, &from, lanes, NULL, NULL), NULL);
    }
    loop_end(e, &loop);
}

// Squares would leave many lines half written at once, which non-temporal stores cannot combine. So a patch
// is transposed into a buffer in the L1 cache, and then streamed out a row at a time. That second nest loads
// nothing from afar, so it is the one to prefetch.
static void store_transposed_patches(Emitter *e, const Store *store, int across) {
    int inner = store->inner_axis, size = dtype_size(store->to.dtype);
    int64_t width = least(PATCH_ROW_BYTES / size,
                          round_up_to_power_of_two(least(store->extents.shape[inner], PATCH_ROW_BYTES)));
    Store patch = *store;
    patch.is_to_array = false;
    patch.to = (Memory){.dtype = store->to.dtype,
                        .rank = store->to.rank,
                        .base = frame_allocate_temporary(e, PATCH_ROWS * width * size)};
    for (int axis = 0; axis < patch.to.rank; axis++) {
        patch.to.strides[axis] = llvm_i64(e, axis == inner ? 1 : axis == across ? width : 0);
        patch.extents.shape[axis] = 1;
        patch.extents.bounds[axis] = NULL;
    }
    Row row = {.store = store, .nontemporal = memory_can_be_nontemporal(e, &store->to, inner)};
    Nest nest = nest_begin(e, &store->extents, ~(1U << inner | 1U << across), &row.point);
    for (StripLoop columns = strips_along(e, store, inner, (int)width); strip_next(&columns);)
        for (StripLoop rows = strips_along(e, store, across, PATCH_ROWS); strip_next(&rows);) {
            row.point.at[inner] = columns.at;
            row.point.at[across] = rows.at;
            patch.origin = source_point(e, store, &row.point);
            patch.extents.shape[inner] = columns.count;
            patch.extents.shape[across] = rows.count;
            store_transposed(e, &patch, across, false);
            stream_rows(e, row, &patch, across);
        }
    nest_end(e, &nest);
}

bool store_can_stream(const Emitter *e, const Value *value) {
    Fusion fusion = fusion_of(e->arena, value);
    int inner = type_inner_axis(value->type), across = fusion_lane_axis(&fusion, value);
    int64_t row_bytes = value->type->shape[inner] * dtype_size(value->type->dtype);
    bool goes_in_patches = across != inner && value->type->shape[across] > MOST_INTERLEAVED;
    return !fusion.dot && (fusion.vector_axes >> inner & 1 || goes_in_patches) &&
           row_bytes >= e->processor->nontemporal_row_bytes;
}

static bool rows_adjoin(const Memory *memory, const Extents *extents, int inner) {
    return llvm_equals(memory->strides[inner], 1) &&
           llvm_equals(memory->strides[inner - 1], extents->shape[inner]);
}

// Short rows that lie end to end, in the destination and in all that is loaded, go as one long row.
static Store join_rows(Emitter *e, const Store *store, const Fusion *fusion) {
    Store joined = *store;
    int inner = store->inner_axis;
    const Extents *extents = &store->extents;
    if (inner == 0 || store->mask || fusion->uses_positions || extents->bounds[inner] ||
        extents->shape[inner] != store->value->type->shape[inner] || !rows_adjoin(&store->to, extents, inner))
        return joined;
    for (int i = 0; i < fusion->loads.count; i++)
        if (!rows_adjoin(memory_of_ref(e, ir_operand(fusion->loads.items[i]->op, 0)), extents, inner))
            return joined;
    joined.extents.shape[inner] *= extents->shape[inner - 1];
    joined.extents.shape[inner - 1] = 1;
    if (extents->bounds[inner - 1])
        joined.extents.bounds[inner] =
            llvm_mul(e, extents->bounds[inner - 1], llvm_i64(e, extents->shape[inner]));
    return joined;
}

void emit_store_nest(Emitter *e, const Store *store) {
    Fusion fusion = fusion_of(e->arena, store->value);
    int across = fusion_lane_axis(&fusion, store->value);
    fusion.has_masks |= store->mask != NULL;
    fusion.widest = (int)greatest(fusion.widest, dtype_size(store->to.dtype));
    if (!store->mask && across != store->inner_axis && store->extents.shape[across] > 1 &&
        store->extents.shape[store->inner_axis] > 1 && !(fusion.vector_axes >> store->inner_axis & 1)) {
        // A few channels are shuffled apart or together, as a square would be mostly empty.
        if (store->extents.shape[across] <= MOST_INTERLEAVED &&
            store->extents.shape[store->inner_axis] >= MAX_SQUARE && loads_have_constant_strides(e, &fusion))
            store_rows(e, store, &fusion);
        else if (store->to.is_nontemporal && store_can_stream(e, store->value))
            store_transposed_patches(e, store, across);
        else if (store->extents.shape[store->inner_axis] > MOST_INTERLEAVED ||
                 !emit_short_rows(e, store, &fusion))
            store_transposed(e, store, across, true);
        return;
    }
    Store joined = join_rows(e, store, &fusion);
    bool is_joined = joined.extents.shape[store->inner_axis] != store->extents.shape[store->inner_axis];
    if (is_joined || !emit_short_rows(e, store, &fusion))
        store_rows(e, &joined, &fusion);
}

// Columns that are joined side by side are interleaved in registers.
static void store_interleaved(Emitter *e, const Op *op, const Store *store, int along) {
    int count = op->operands.count, axis = op->as.axis, width = native_lanes(e, dtype_size(store->to.dtype));
    Memory flat = store->to;
    flat.strides[along] = llvm_i64(e, 1);
    Point point = {0};
    Nest nest = nest_begin(e, &store->extents, ~(1U << axis | 1U << along), &point);
    for (StripLoop piece = strips_along(e, store, along, width); strip_next(&piece);) {
        Evaluation evaluation = evaluation_of(e, lanes_for(piece.count));
        int lanes = evaluation.lanes.width, picks[MAX_LANES];
        point.at[along] = coordinate_moved(piece.at, 0, 1);
        LlvmValue all = NULL;
        for (int i = 0; i < count; i++) {
            for (int lane = 0; lane < count * lanes; lane++)
                picks[lane] = lane % count == i ? lane / count : count * lanes + lane;
            LlvmValue column =
                llvm_slice(e, evaluate_vector(&evaluation, ir_operand(op, i), &point), 0, 1, count * lanes);
            all = llvm_shuffle(e, column, all, picks, count * lanes);
        }
        point.at[along] = coordinate_moved(coordinate_scale(e, piece.at, count), 0, 1);
        memory_store(e, &flat, &point, (Lanes){count * lanes, count * (int)piece.count}, all, NULL);
    }
    nest_end(e, &nest);
}

static void store_concat(Emitter *e, const Op *op, const Store *store) {
    int axis = op->as.axis, count = op->operands.count, along = type_inner_axis(ir_operand(op, 0)->type);
    bool are_columns = count <= MOST_INTERLEAVED && along < axis && llvm_equals(store->to.strides[axis], 1) &&
                       llvm_equals(store->to.strides[along], count);
    for (int i = 0; i < count; i++)
        are_columns &= ir_operand(op, i)->type->shape[axis] == 1;
    if (are_columns) {
        store_interleaved(e, op, store, along);
        return;
    }
    Fusion fusion = fusion_of(e->arena, store->value);
    if (axis == store->inner_axis && count <= MOST_INTERLEAVED && emit_short_rows(e, store, &fusion))
        return;
    Point start = {0};
    for (int i = 0; i < count; i++) {
        Store part = *store;
        part.value = ir_operand(op, i);
        part.to.base = memory_address(e, &store->to, &start);
        part.extents.shape[axis] = part.value->type->shape[axis];
        part.extents.bounds[axis] = NULL;
        part.inner_axis = type_inner_axis(part.value->type);
        emit_store_nest(e, &part);
        start.at[axis].offset += part.extents.shape[axis];
    }
}

// The store of a reshape that joins a concat's last two axes, as a store of the concat itself.
static void store_unreshaped(Emitter *e, const Op *concat, const Store *store) {
    Store split = *store;
    int last = store->extents.rank - 1, count = concat->operands.count;
    split.value = ir_result(concat);
    split.to.rank = split.extents.rank = last + 2;
    split.to.strides[last + 1] = store->to.strides[last];
    split.to.strides[last] = llvm_mul(e, store->to.strides[last], llvm_i64(e, count));
    split.extents.shape[last + 1] = count;
    split.extents.shape[last] /= count;
    split.extents.bounds[last] = NULL;
    store_concat(e, concat, &split);
}

void emit_store(Emitter *e, const Store *store) {
    if (type_is_scalar(store->value->type)) {
        memory_store(e, &store->to, &store->origin, lanes_for(1), scalar_of(e, store->value),
                     store->mask ? scalar_of(e, store->mask) : NULL);
        return;
    }
    const Op *op = store->value->op;
    if (op->opcode == OP_REDUCE || op->opcode == OP_ARGMAX || op->opcode == OP_ARGMIN) {
        emit_reduction(e, op, &store->to);
    } else if (op->opcode == OP_CUMSUM) {
        emit_cumsum(e, op, &store->to);
    } else if (op->opcode == OP_SORT || op->opcode == OP_ARGSORT) {
        emit_sort(e, op, &store->to);
    } else if (op->opcode == OP_CONCAT && !store->mask) {
        store_concat(e, op, store);
    } else if (op_interleaves(op) && !store->mask) {
        store_unreshaped(e, ir_operand(op, 0)->op, store);
    } else {
        const Value *dot = fusion_of(e->arena, store->value).dot;
        if (dot)
            emit_dot(e, dot->op, store);
        else
            emit_store_nest(e, store);
    }
}

// Lanes go along the rows that are scattered. Where the indices pick single elements, one goes at a time.
void emit_scatter(Emitter *e, const Op *op) {
    const Value *value = ir_operand(op, 1 + op->as.indexed.count);
    const Memory *to = memory_of_ref(e, ir_operand(op, 0));
    Extents extents = emit_extents(e, value);
    int inner = type_inner_axis(value->type);
    bool has_rows = inner >= op->as.indexed.axis + ir_operand(op, 1)->type->rank;
    Point point = {0};
    Nest nest = nest_begin(e, &extents, ~(1U << inner), &point);
    if (!has_rows)
        EMITTER_REMARK(e, "scalar",
                       "this scatter stores one element at a time, since its indices pick single elements");
    int width = has_rows ? native_lanes(e, dtype_size(to->dtype)) : 1;
    for (StripLoop piece = strip_mine(e, extents.shape[inner], width, NULL); strip_next(&piece);) {
        Evaluation evaluation = evaluation_of(e, lanes_for(piece.count));
        point.at[inner] = coordinate_moved(piece.at, 0, piece.count > 1);
        LlvmValue mask = ir_mask(op) ? evaluate_at(&evaluation, ir_mask(op), &point) : NULL;
        LlvmValue code = evaluate_vector(&evaluation, value, &point);
        Point target = evaluate_indexed(&evaluation, op, &point);
        if (op->opcode == OP_SCATTER_ADD) {
            LlvmValue old = memory_load(e, to, &target, evaluation.lanes, mask, NULL);
            code =
                emit_binary(e, ELEMENTWISE_ADD, to->dtype, llvm_splat(e, old, evaluation.lanes.width), code);
        }
        memory_store(e, to, &target, evaluation.lanes, code, mask);
    }
    nest_end(e, &nest);
}
