// Chooses what to prefetch, and spreads it over a nest.
#include "targets/cpu/loops/prefetch.h"

#include "codegen/evaluate.h"
#include "codegen/frame.h"

enum {
    LEAST_BYTES = 1 << 10,
    MOST_BYTES = 128 << 10, // more would push out of the L2 cache what is still needed
    BYTES_AHEAD = 16 << 10, // within a larger tile
    MOST_STREAMS = 6,
    MOST_LINES = 16, // of one stream in one pass
};

// The tile that an op's nest goes through, if it is a nest that prefetches.
static const Value *traversed_by(const Emitter *e, const Op *op) {
    if (fused_store_host(e->fused_stores, op))
        return NULL;
    const Value *value = op->opcode == OP_STORE ? ir_operand(op, 1) : NULL;
    const Op *last = value && type_is_tile(value->type) ? value->op : op;
    if (last->opcode == OP_REDUCE || last->opcode == OP_ARGMAX || last->opcode == OP_ARGMIN) {
        const Op *fused_store = fused_store_in(e->fused_stores, last);
        bool runs_here = last != op || type_is_scalar(ir_result(op)->type);
        return !runs_here ? NULL : fused_store ? ir_operand(fused_store, 1) : ir_operand(last, 0);
    }
    return last != op && !op_is_fusion_root(last) ? value : NULL;
}

static Prefetch *start(Emitter *e, Prefetch *prefetch) {
    if (!e->optimization || !(prefetch->nest || prefetch->grid))
        return NULL;
    prefetch->passes = frame_variable_of(e, llvm_i64(e, 0));
    e->frame->prefetch = prefetch;
    return prefetch;
}

Prefetch *prefetch_begin(Emitter *e, const Region *body) {
    Prefetch *prefetch = ARENA_NEW(e->arena, Prefetch);
    int64_t most = 0;
    IR_FOR_EACH_OP (op, body) {
        if (op->opcode == OP_DOT || op->opcode == OP_FOR || op->opcode == OP_WHILE || op->opcode == OP_GRID) {
            prefetch->nest = NULL; // the time goes elsewhere
            break;
        }
        const Value *tile = traversed_by(e, op);
        int64_t work = tile ? type_count(tile->type) * (fusion_of(e->arena, tile).cost + 1) : 0;
        prefetch->has_phases |= work && most &&
                                least(type_count(tile->type), prefetch->elements) * 4 >=
                                    greatest(type_count(tile->type), prefetch->elements);
        if (work > most) {
            most = work;
            prefetch->nest = op;
            prefetch->is_busy = op_sums_integer_rows(op->opcode == OP_STORE ? ir_operand(op, 1)->op : op);
            prefetch->elements = type_count(tile->type);
        }
    }
    return start(e, prefetch);
}

Prefetch *prefetch_begin_sweep(Emitter *e, const Region *body) {
    Prefetch *prefetch = ARENA_NEW(e->arena, Prefetch);

    int64_t most = -1;
    IR_FOR_EACH_OP (loop, body) {
        if (loop->opcode != OP_FOR)
            continue;
        IR_FOR_EACH_OP (op, loop->regions.items[0]) {
            const Value *tile = traversed_by(e, op);
            int64_t cost =
                tile && type_count(tile->type) >= loop->as.step ? fusion_of(e->arena, tile).cost : -1;
            if (cost > most)
                *prefetch = (Prefetch){.nest = op, .is_sweep = true};
            else if (tile && cost == most && !prefetch->sequel && op->parent != prefetch->nest->parent)
                prefetch->sequel = op;
            most = greatest(most, cost);
        }
    }
    return start(e, prefetch);
}

Prefetch *prefetch_begin_products(Emitter *e, const Op *grid) {
    const Dataflow *dataflow = e->dataflow;
    Prefetch *prefetch = ARENA_NEW(e->arena, Prefetch);
    for (int at = dataflow_position(dataflow, grid); at <= dataflow_end(dataflow, grid); at++)
        if (dataflow->ops.items[at]->opcode == OP_DOT)
            prefetch->elements += type_count(ir_result(dataflow->ops.items[at])->type);
    prefetch->grid = prefetch->elements ? grid : NULL;
    prefetch->has_phases = true;
    return start(e, prefetch);
}

// A dense block is fetched from end to end, as fast as the nests go through elements.
static void add_to_sweep(Emitter *e, Prefetch *prefetch, const Type *type, const Memory *next,
                         LlvmValue is_unwanted) {
    Memory dense = memory_dense(e, type, NULL);
    int size = dtype_size(type->dtype);
    LlvmValue count = llvm_mul(e, dense.strides[0], emit_extent(e, type, 0));
    LlvmValue is_skipped = llvm_compare_with(e, LLVMIntUGT, count, MOST_BYTES / size);
    for (int axis = 0; axis < type->rank; axis++)
        is_skipped =
            llvm_or(e, is_skipped, llvm_compare(e, LLVMIntNE, next->strides[axis], dense.strides[axis]));
    is_skipped = is_unwanted ? llvm_or(e, is_skipped, is_unwanted) : is_skipped;
    VEC_PUSH(e->arena, &prefetch->streams, (PrefetchStream){next->base, NULL, 1, size, is_skipped});
}

void prefetch_add(Emitter *e, Prefetch *prefetch, const Value *ref, const Memory *next,
                  LlvmValue is_skipped) {
    const Type *type = ref->type;
    int size = dtype_size(type->dtype), axis = type->rank - 1;
    if (!dataflow_is_large_array(e->dataflow, storage_of(ref)) || prefetch->streams.count == MOST_STREAMS)
        return;
    if (prefetch->is_sweep && !type_is_static(type))
        add_to_sweep(e, prefetch, type, next, is_skipped);
    if (prefetch->is_sweep || !type_is_static(type) || type_count(type) < LEAST_BYTES / size ||
        type_count(type) > MOST_BYTES / size)
        return;
    int64_t run = 1;
    while (axis >= 0 && (type->shape[axis] == 1 || llvm_equals(next->strides[axis], run)))
        run *= type->shape[axis--];
    PrefetchStream stream = {next->base, NULL, type_count(type) / run, run * size, is_skipped};
    if (axis >= 0)
        stream.pitch = llvm_mul(e, next->strides[axis], llvm_i64(e, size));
    // Most hardware keeps up with a single nest that goes along long rows, unless that spends so many
    // instructions on a cache line that few of its loads are in flight at once. A block without gaps mostly
    // runs on into the next, as one long row.
    if (!prefetch->has_phases && !prefetch->is_busy &&
        (stream.pitch ? stream.row_bytes : MOST_BYTES) >= e->processor->streamed_row_bytes)
        return;
    if (stream.row_bytes >= CACHE_LINE_BYTES && (axis < 0 || stream.rows == type->shape[axis]))
        VEC_PUSH(e->arena, &prefetch->streams, stream);
}

// A line's last byte is named, so a row that is not aligned is covered but for the start, which the row or
// block before it brought in.
static void fetch_share(Emitter *e, const PrefetchStream *stream, LlvmValue pass, int64_t passes) {
    int64_t row_lines = divide_up(stream->row_bytes, CACHE_LINE_BYTES);
    int64_t lines = least(divide_up(stream->rows * row_lines, passes), MOST_LINES);
    int64_t rows = stream->pitch ? divide_up(lines, row_lines) : 1, shares = divide_up(row_lines, lines);
    lines = least(lines, row_lines);
    LlvmValue first = stream->base;
    if (stream->pitch) {
        LlvmValue row = llvm_mul(e, llvm_udiv(e, pass, llvm_i64(e, shares)), llvm_i64(e, rows));
        first = llvm_advance(e, first, llvm_mul(e, row, stream->pitch), 1);
        pass = llvm_urem(e, pass, llvm_i64(e, shares));
    }
    first = llvm_advance(e, first, pass, lines * CACHE_LINE_BYTES);
    for (int64_t row = 0; row < rows;
         row++, first = stream->pitch ? llvm_advance(e, first, stream->pitch, 1) : first)
        for (int64_t line = 1; line <= lines; line++)
            llvm_prefetch(e, llvm_byte_offset(e, first, line * CACHE_LINE_BYTES - 1), 2);
}

static void fetch_in_sweep(Emitter *e, const PrefetchStream *stream, LlvmValue done, int64_t elements) {
    LlvmValue first = llvm_advance(e, stream->base, done, stream->row_bytes);
    for (int64_t line = 1;
         line <= least(divide_up(elements * stream->row_bytes, CACHE_LINE_BYTES), MOST_LINES); line++)
        llvm_prefetch(e, llvm_byte_offset(e, first, line * CACHE_LINE_BYTES - 1), 2);
}

bool prefetch_is_planned(const Emitter *e) {
    const Prefetch *prefetch = e->frame->prefetch;
    return prefetch && (prefetch->nest == e->op || prefetch->sequel == e->op) && prefetch->streams.count;
}

static void fetch_streams(Emitter *e, const Prefetch *prefetch, int64_t elements) {
    LlvmValue pass = frame_read(e, prefetch->passes);
    llvm_store(e, llvm_add_integer(e, pass, prefetch->is_sweep ? elements : 1), prefetch->passes);
    for (int i = 0; i < prefetch->streams.count; i++) {
        const PrefetchStream *stream = &prefetch->streams.items[i];
        LLVMBasicBlockRef after = stream->is_skipped ? flow_if(e, llvm_not(e, stream->is_skipped)) : NULL;
        if (prefetch->is_sweep)
            fetch_in_sweep(e, stream, pass, elements);
        else
            fetch_share(e, stream, pass, divide_up(prefetch->elements, elements));
        if (after)
            flow_end_if(e, after);
    }
}

void prefetch_step(Emitter *e, int64_t elements) {
    if (prefetch_is_planned(e))
        fetch_streams(e, e->frame->prefetch, elements);
}

// Products in a loop go on after all has been fetched.
void prefetch_between_tiles(Emitter *e) {
    const Prefetch *prefetch = e->frame->prefetch;
    if (!prefetch || !prefetch->grid || !prefetch->streams.count)
        return;
    // All products count in the same unit: a micro-tile that fills three quarters of the registers.
    int64_t elements = (int64_t)native_lanes(e, sizeof(float)) * e->processor->registers * 3 / 4;
    LLVMBasicBlockRef after = flow_if(e, llvm_compare_with(e, LLVMIntSLT, frame_read(e, prefetch->passes),
                                                           divide_up(prefetch->elements, elements)));
    fetch_streams(e, prefetch, elements);
    flow_end_if(e, after);
}

void prefetch_later_rows(Emitter *e, Lanes lanes, const Value *tile, const Point *point, int row_axis,
                         int rows_at_once) {
    const Type *type = tile->type;
    int size = dtype_size(type->dtype), inner = type_inner_axis(type);
    int64_t row_bytes = type->shape[inner] * size;
    if (type_count(type) <= MOST_BYTES / size || prefetch_is_planned(e) || row_axis == inner ||
        row_bytes < LEAST_BYTES || row_bytes >= e->processor->streamed_row_bytes)
        return;
    Point later = *point;
    later.at[row_axis].offset += greatest(rows_at_once, BYTES_AHEAD / row_bytes);
    evaluate_prefetch(e, lanes, tile, &later);
}
