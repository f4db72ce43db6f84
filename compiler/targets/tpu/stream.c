// The pipeline of one binding. A wait for 0 bytes does nothing, so registers that count the bytes in flight
// take the place of branches around the waits.
#include "targets/tpu/stream.h"

#include "ir/access.h"
#include "ir/fault.h"

enum { WRITE_BACK_SEMAPHORE = 2 };

typedef struct Dependence {
    const Op *grid;
    const Region *map;
    bool found;
} Dependence;

static void find_varying_index(Op *op, void *data) {
    Dependence *dependence = data;
    for (int i = 0; i < op->operands.count; i++) {
        const Value *operand = ir_operand(op, i);
        Scalar size;
        if (operand->region == dependence->map)
            dependence->found |=
                !ir_constant(ir_operand(dependence->grid, operand->index), &size) || size.i > 1;
    }
}

static bool can_change(const BlockStream *stream) {
    Dependence dependence = {stream->grid, stream->binding->index_map, false};
    ir_walk(stream->binding->index_map, find_varying_index, &dependence);
    return dependence.found;
}

static void open_blocks(Selector *selector, BlockStream *stream) {
    TsoBuilder *builder = selector->builder;
    const Value *block = ir_grid_block(stream->grid, stream->index);
    int buffers = stream->binding->buffers ? stream->binding->buffers : 2;
    stream->can_change = can_change(stream);
    stream->is_double = stream->can_change && buffers > 1;
    stream->buffer =
        select_buffer(selector, stream->binding->role == ROLE_OUT ? BUFFER_OUT_BLOCK : BUFFER_BLOCK,
                      select_memory(block->type), block->name, block->type);
    builder->buffers.items[stream->buffer.buffer].slots = stream->can_change ? buffers : 1;
    builder->live_ranges.items[stream->buffer.buffer].grid = stream->grid;
    builder->live_ranges.items[stream->buffer.buffer].binding = stream->index;
    TSO_EMIT(builder, ISA_ALLOCATE, stream->buffer.buffer);
    stream->semaphores = transfer_semaphores(selector, WRITE_BACK_SEMAPHORE + 1);
    stream->slot = stream->is_double ? tso_variable(builder, ONE) : ZERO;
    stream->next_slot = stream->is_double ? tso_variable(builder, ONE) : ZERO;
    stream->changes = tso_variable(builder, ZERO);
    if (stream->binding->role != ROLE_OUT) {
        stream->due = tso_variable(builder, ZERO);
        stream->incoming = tso_variable(builder, ZERO);
    }
    if (role_is_written(stream->binding->role))
        stream->outgoing = tso_variable(builder, ZERO);
}

void stream_open(Selector *selector, BlockStream *stream) {
    for (int axis = 0; stream->binding->index_map && axis < stream->source.rank; axis++)
        stream->current[axis] = tso_variable(selector->builder, ZERO);
    for (int axis = 0; stream->binding->index_map && axis < stream->source.rank; axis++)
        stream->next[axis] = tso_register(selector->builder);
    if (stream->route == ROUTE_BLOCKS)
        open_blocks(selector, stream);
}

static void check_inside(Selector *selector, const BlockStream *stream, int axis) {
    TsoBuilder *builder = selector->builder;
    BlockAxis block = stream->binding->block[axis];
    if (block.kind == BLOCK_BATCH || block.kind == BLOCK_WHOLE || block.size == 0)
        return;
    Register index = stream->next[axis], extent = stream->source.axes[axis].extent;
    Register last = tso_arithmetic(builder, ISA_SUB, extent, ONE), inside;
    if (block.kind == BLOCK_ELEMENT) {
        inside = tso_within(builder, index, 1 - block.size, last);
        inside = tso_arithmetic(builder, ISA_AND, inside, tso_arithmetic(builder, ISA_LT, ZERO, extent));
    } else {
        inside = tso_within(builder, index, 0, tso_with_constant(builder, ISA_DIV, last, block.size));
    }
    tso_require(builder, inside, fault_block_outside(builder->arena, stream->grid, stream->index, axis), 2,
                (Register[]){index, extent});
}

void stream_locate(Selector *selector, BlockStream *stream, const Walk *walk) {
    const Region *map = stream->binding->index_map;
    if (!map)
        return;
    TsoPlace indices[LIMIT_RANK];
    for (int axis = 0; axis < stream->source.rank; axis++)
        indices[axis] = place_scalar(DTYPE_I32, stream->next[axis]);
    for (int axis = 0; axis < walk->axis_count; axis++)
        select_define(selector, map->arguments.items[axis], place_scalar(DTYPE_I32, walk->next[axis]));
    select_region(selector, map, indices);
    tso_at(selector->builder, stream->binding->span);
    for (int axis = 0; axis < stream->source.rank; axis++)
        check_inside(selector, stream, axis);
}

// The part of a block that is inside its array.
typedef struct BlockOverlap {
    TsoPlace in_array, in_buffer;
    Register is_partial;
} BlockOverlap;

static void clip_axis(TsoBuilder *builder, BlockOverlap *overlap, BlockAxis block, int axis, int buffer_axis,
                      Register index) {
    Register extent = overlap->in_array.axes[axis].extent, size = tso_constant(builder, block.size);
    Register begin = block.kind == BLOCK_SIZED ? tso_arithmetic(builder, ISA_MUL, index, size) : index;
    if (block.kind == BLOCK_SIZED && extent < 0 &&
        isa_arithmetic(ISA_MOD, builder->constants.items[~extent], block.size) == 0) {
        place_narrow(builder, &overlap->in_array, axis, begin, size, 1);
        return;
    }
    Register low = block.kind == BLOCK_ELEMENT ? tso_arithmetic(builder, ISA_MAX, begin, ZERO) : begin;
    Register high = tso_arithmetic(builder, ISA_MIN, tso_arithmetic(builder, ISA_ADD, begin, size), extent);
    Register count = tso_arithmetic(builder, ISA_SUB, high, low);
    Register skipped = low == begin ? ZERO : tso_arithmetic(builder, ISA_SUB, low, begin);
    place_narrow(builder, &overlap->in_array, axis, low, count, 1);
    place_narrow(builder, &overlap->in_buffer, buffer_axis, skipped, count, 1);
    overlap->is_partial =
        tso_arithmetic(builder, ISA_OR, overlap->is_partial, tso_arithmetic(builder, ISA_NE, count, size));
}

static BlockOverlap overlap_of(TsoBuilder *builder, const BlockStream *stream, const Register *indices,
                               Register slot) {
    BlockOverlap overlap = {stream->source, stream->buffer, ZERO};
    overlap.in_buffer.slot = slot;
    overlap.in_buffer.is_staging = true;
    int kept = stream->buffer.rank;
    for (int axis = stream->source.rank - 1; axis >= 0; axis--) {
        BlockAxis block = stream->binding->block[axis];
        if (block_is_dropped(block)) {
            place_narrow(builder, &overlap.in_array, axis, indices[axis], ONE, 1);
            place_drop_axis(&overlap.in_array, axis);
            continue;
        }
        kept--;
        if (block.kind != BLOCK_WHOLE)
            clip_axis(builder, &overlap, block, axis, kept, indices[axis]);
    }
    return overlap;
}

static TsoPlace semaphore_at(const BlockStream *stream, Register index) {
    TsoPlace semaphore = stream->semaphores;
    semaphore.starts[0] = index;
    return semaphore;
}

// Its one buffer is in use until the body has run.
static bool lacks_a_spare(const BlockStream *stream) {
    return stream->can_change && !stream->is_double;
}

// Gives the other slot to the next step's block: its pad, and its contents or the lack of them.
static void prepare_next(Selector *selector, BlockStream *stream) {
    TsoBuilder *builder = selector->builder;
    if (stream->is_double)
        TSO_EMIT(builder, ISA_SUB, stream->next_slot, ONE, stream->slot);
    BlockOverlap overlap = overlap_of(builder, stream, stream->next, stream->next_slot);
    if (overlap.is_partial != ZERO) {
        int skip = tso_if(builder, overlap.is_partial);
        TsoPlace whole = stream->buffer,
                 pad = place_scalar(whole.dtype, tso_constant(builder, stream->binding->pad.i));
        whole.slot = stream->next_slot;
        whole.is_staging = true;
        TSO_EMIT_ON(builder, ISA_FILL, &whole, &pad);
        tso_land(builder, skip);
    }
    if (role_is_written(stream->binding->role))
        TSO_EMIT_ON(builder, ISA_CLAIM, &overlap.in_buffer, &overlap.in_array);
    if (stream->binding->role == ROLE_OUT)
        return;
    TsoPlace semaphore = semaphore_at(stream, stream->next_slot);
    TSO_EMIT_ON(builder, ISA_DMA_START, &overlap.in_buffer, &overlap.in_array, &semaphore);
    TSO_EMIT(builder, ISA_MOVE, stream->incoming, place_bytes(builder, &overlap.in_buffer));
}

void stream_prefetch(Selector *selector, BlockStream *stream, const Walk *walk) {
    TsoBuilder *builder = selector->builder;
    if (stream->route != ROUTE_BLOCKS)
        return;
    // Steps with other parallel indices might be on other cores, so they never share an output's buffer: a
    // false promise then shows in the same way whichever cores they run on.
    bool is_written = role_is_written(stream->binding->role);
    Register changes = is_written && ir_binding_has_block(stream->grid, stream->index)
                           ? walk->regroups
                           : tso_arithmetic(builder, ISA_EQ, walk->has_current, ZERO);
    for (int axis = 0; stream->can_change && axis < stream->source.rank; axis++)
        changes = tso_arithmetic(builder, ISA_OR, changes,
                                 tso_arithmetic(builder, ISA_NE, stream->next[axis], stream->current[axis]));
    if (is_written || lacks_a_spare(stream)) {
        TSO_EMIT(builder, ISA_MOVE, stream->changes, changes);
        return;
    }
    int skip = tso_if(builder, changes);
    prepare_next(selector, stream);
    tso_land(builder, skip);
}

TsoPlace stream_receive(Selector *selector, BlockStream *stream) {
    if (stream->route == ROUTE_SCRATCH)
        return stream->buffer;
    if (stream->route != ROUTE_BLOCKS)
        return stream->binding->index_map
                   ? overlap_of(selector->builder, stream, stream->current, ZERO).in_array
                   : stream->source;
    if (stream->binding->role != ROLE_OUT) {
        TsoPlace semaphore = semaphore_at(stream, stream->slot);
        transfer_wait(selector, &semaphore, stream->due);
    }
    TsoPlace block = stream->buffer;
    block.slot = stream->slot;
    return block;
}

static void start_write_back(Selector *selector, const BlockStream *stream) {
    TsoBuilder *builder = selector->builder;
    BlockOverlap overlap = overlap_of(builder, stream, stream->current, stream->slot);
    TsoPlace semaphore = semaphore_at(stream, tso_constant(builder, WRITE_BACK_SEMAPHORE));
    TSO_EMIT_ON(builder, ISA_DMA_START, &overlap.in_array, &overlap.in_buffer, &semaphore);
    TSO_EMIT(builder, ISA_MOVE, stream->outgoing, place_bytes(builder, &overlap.in_buffer));
}

static void finish_write_back(Selector *selector, const BlockStream *stream) {
    TsoPlace semaphore = semaphore_at(stream, tso_constant(selector->builder, WRITE_BACK_SEMAPHORE));
    transfer_wait(selector, &semaphore, stream->outgoing);
    TSO_EMIT(selector->builder, ISA_MOVE, stream->outgoing, ZERO);
}

static Register blocks_meet(TsoBuilder *builder, const BlockStream *stream, const Walk *walk) {
    Register meet = tso_arithmetic(builder, ISA_AND, walk->has_current, walk->has_next);
    for (int axis = 0; !lacks_a_spare(stream) && axis < stream->source.rank; axis++) {
        BlockAxis block = stream->binding->block[axis];
        int64_t reach = block.kind == BLOCK_ELEMENT ? block.size - 1 : 0;
        Register distance = tso_arithmetic(builder, ISA_SUB, stream->next[axis], stream->current[axis]);
        meet = tso_arithmetic(builder, ISA_AND, meet,
                              tso_within(builder, distance, -reach, tso_constant(builder, reach)));
    }
    return meet;
}

static void prepare_as_next_step(Selector *selector, BlockStream *stream, const Walk *walk,
                                 Register condition) {
    TsoBuilder *builder = selector->builder;
    int skip = tso_if(builder, condition);
    tso_emit(builder, ISA_STEP, walk->axis_count, walk->next);
    prepare_next(selector, stream);
    tso_emit(builder, ISA_STEP, walk->axis_count, walk->current);
    tso_land(builder, skip);
}

// The next block is fetched first, since the next step waits for it, unless it overlaps the one going back.
void stream_exchange(Selector *selector, BlockStream *stream, const Walk *walk) {
    TsoBuilder *builder = selector->builder;
    if (stream->route != ROUTE_BLOCKS)
        return;
    if (!role_is_written(stream->binding->role)) {
        if (lacks_a_spare(stream))
            prepare_as_next_step(selector, stream, walk,
                                 tso_arithmetic(builder, ISA_AND, stream->changes, walk->has_next));
        return;
    }
    Register is_last = tso_arithmetic(builder, ISA_EQ, walk->has_next, ZERO);
    int stays = tso_if(builder, tso_arithmetic(builder, ISA_OR, stream->changes, is_last));
    finish_write_back(selector, stream);
    Register unwritten = tso_variable(builder, walk->has_current);
    int skip = tso_if(builder, blocks_meet(builder, stream, walk));
    start_write_back(selector, stream);
    finish_write_back(selector, stream);
    TSO_EMIT(builder, ISA_MOVE, unwritten, ZERO);
    tso_land(builder, skip);

    prepare_as_next_step(selector, stream, walk, walk->has_next);

    skip = tso_if(builder, unwritten);
    start_write_back(selector, stream);
    tso_land(builder, skip);
    tso_land(builder, stays);
}

void stream_advance(Selector *selector, BlockStream *stream) {
    TsoBuilder *builder = selector->builder;
    for (int axis = 0; stream->binding->index_map && axis < stream->source.rank; axis++)
        TSO_EMIT(builder, ISA_MOVE, stream->current[axis], stream->next[axis]);
    if (stream->route != ROUTE_BLOCKS)
        return;
    if (stream->is_double)
        TSO_EMIT(builder, ISA_MOVE, stream->slot, stream->next_slot);
    if (stream->binding->role != ROLE_OUT) {
        TSO_EMIT(builder, ISA_MOVE, stream->due, stream->incoming);
        TSO_EMIT(builder, ISA_MOVE, stream->incoming, ZERO);
    }
}

void stream_close(Selector *selector, BlockStream *stream) {
    if (stream->route != ROUTE_BLOCKS)
        return;
    if (role_is_written(stream->binding->role))
        finish_write_back(selector, stream);
    tso_free(selector->builder, stream->semaphores.buffer);
    tso_free(selector->builder, stream->buffer.buffer);
}
