// Loops, branches and the coordinates that loops give.
#include "cpu/flow.h"

LLVMBasicBlockRef flow_new_block(Emitter *e, const char *name) {
    return LLVMAppendBasicBlockInContext(e->llvm, LLVMGetBasicBlockParent(LLVMGetInsertBlock(e->builder)),
                                         name);
}

void flow_continue_in(Emitter *e, LLVMBasicBlockRef block) {
    LLVMBuildBr(e->builder, block);
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(e->builder));
    LLVMPositionBuilderAtEnd(e->builder, block);
}

LLVMBasicBlockRef flow_if(Emitter *e, Code condition) {
    LLVMBasicBlockRef then = flow_new_block(e, "then"), after = flow_new_block(e, "after");
    LLVMBuildCondBr(e->builder, condition, then, after);
    LLVMPositionBuilderAtEnd(e->builder, then);
    return after;
}

LLVMBasicBlockRef flow_if_unlikely(Emitter *e, Code condition) {
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder), after = flow_if(e, condition);
    LLVMMetadataRef weights[] = {LLVMMDStringInContext2(e->llvm, "branch_weights", strlen("branch_weights")),
                                 LLVMValueAsMetadata(LLVMConstInt(e->i32, 1, false)),
                                 LLVMValueAsMetadata(LLVMConstInt(e->i32, 2000, false))};
    code_annotate(e, LLVMGetBasicBlockTerminator(before), "prof", COUNT_OF(weights), weights);
    return after;
}

void flow_end_if(Emitter *e, LLVMBasicBlockRef after) {
    flow_continue_in(e, after);
}

static Code is_before_end(Emitter *e, const Loop *loop, Code index) {
    return code_compare(e, loop->step > 0 ? LLVMIntSLT : LLVMIntSGT, index, loop->to);
}

Loop loop_begin(Emitter *e, Code from, Code to, int64_t step) {
    Loop loop = {.index = from, .to = to, .step = step};
    int64_t first = 0, end = 0;
    if (step > 0 && code_is_integer(from, &first) && code_is_integer(to, &end) && first < end &&
        end - first <= step)
        return loop;
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    loop.body = flow_new_block(e, "loop");
    loop.after = flow_new_block(e, "done");
    LLVMBuildCondBr(e->builder, is_before_end(e, &loop, from), loop.body, loop.after);
    LLVMPositionBuilderAtEnd(e->builder, loop.body);
    loop.index = LLVMBuildPhi(e->builder, e->i64, "at");
    LLVMAddIncoming(loop.index, &from, &before, 1);
    return loop;
}

void loop_end(Emitter *e, const Loop *loop) {
    if (!loop->body)
        return;
    LLVMBasicBlockRef latch = LLVMGetInsertBlock(e->builder);
    Code next = LLVMBuildNSWAdd(e->builder, loop->index, code_i64(e, loop->step), "");
    LLVMAddIncoming(loop->index, &next, &latch, 1);
    LLVMBuildCondBr(e->builder, is_before_end(e, loop, next), loop->body, loop->after);
    LLVMMoveBasicBlockAfter(loop->after, latch);
    LLVMPositionBuilderAtEnd(e->builder, loop->after);
}

Coordinate coordinate_of(Emitter *e, Code integer) {
    int64_t value = 0;
    if (code_is_integer(integer, &value))
        return (Coordinate){.offset = value};
    if (code_lanes(integer))
        return (Coordinate){.lanes = integer};
    return (Coordinate){.base = code_resize(e, integer, e->i64, true)};
}

Code coordinate_start(Emitter *e, Coordinate a) {
    return a.base ? code_add_integer(e, a.base, a.offset) : code_i64(e, a.offset);
}

Code coordinate_code(Emitter *e, Coordinate a, int width) {
    if (a.lanes)
        return a.lanes;
    Code start = code_resize(e, coordinate_start(e, a), e->i32, true);
    return a.step ? code_add(e, code_splat(e, start, width), code_ramp(e, width, a.step)) : start;
}

Coordinate coordinate_add(Emitter *e, Coordinate a, Coordinate b) {
    if (a.lanes || b.lanes) {
        int width = code_lanes(a.lanes ? a.lanes : b.lanes);
        return (Coordinate){.lanes = code_add(e, code_splat(e, coordinate_code(e, a, width), width),
                                              code_splat(e, coordinate_code(e, b, width), width))};
    }
    Code base = a.base && b.base ? code_add(e, a.base, b.base) : a.base ? a.base : b.base;
    return (Coordinate){.base = base, .offset = a.offset + b.offset, .step = a.step + b.step};
}

Coordinate coordinate_scale(Emitter *e, Coordinate a, int64_t factor) {
    if (a.lanes)
        return (Coordinate){.lanes = code_mul(e, a.lanes, code_integer_like(a.lanes, factor))};
    return (Coordinate){.base = a.base ? code_mul(e, a.base, code_i64(e, factor)) : NULL,
                        .offset = a.offset * factor,
                        .step = a.step * factor};
}

static Code end_within(Emitter *e, int64_t extent, Code bound) {
    return bound && extent > 1 ? code_minimum(e, bound, code_i64(e, extent)) : code_i64(e, extent);
}

bool pieces_next(Pieces *pieces) {
    Emitter *e = pieces->emitter;
    int64_t remainder = pieces->extent % pieces->size, whole = pieces->extent - remainder;
    if (pieces->stage == PIECES_START && whole) {
        Code end = end_within(e, whole, whole > pieces->size ? pieces->bound : NULL);
        pieces->loop = loop_begin(e, code_i64(e, 0), end, pieces->size);
        pieces->at = coordinate_of(e, pieces->loop.index);
        pieces->count = pieces->size;
        pieces->stage = PIECES_WHOLE;
        return true;
    }
    if (pieces->stage != PIECES_START)
        loop_end(e, &pieces->loop);
    if (pieces->stage == PIECES_REMAINDER || !remainder)
        return false;
    Code end = end_within(e, pieces->extent, whole ? pieces->bound : NULL);
    pieces->loop = loop_begin(e, code_i64(e, whole), end, pieces->size);
    pieces->at = (Coordinate){.offset = whole};
    pieces->count = remainder;
    pieces->stage = PIECES_REMAINDER;
    return true;
}

Nest nest_begin(Emitter *e, const Extents *extents, unsigned axes, Point *point) {
    Nest nest = {.count = 0};
    for (int axis = 0; axis < extents->rank; axis++)
        if (axes >> axis & 1) {
            Loop loop =
                loop_begin(e, code_i64(e, 0), end_within(e, extents->shape[axis], extents->bounds[axis]), 1);
            point->at[axis] = coordinate_of(e, loop.index);
            nest.loops[nest.count++] = loop;
        }
    return nest;
}

void nest_end(Emitter *e, const Nest *nest) {
    for (int i = nest->count - 1; i >= 0; i--)
        loop_end(e, &nest->loops[i]);
}
