// A fused expression at a point: rearrangements change the point, elementwise ops the value, and loads end
// it.
#include "codegen/evaluate.h"

#include "codegen/arithmetic.h"
#include "codegen/backend.h"
#include "codegen/frame.h"

typedef struct Evaluated {
    struct Evaluated *next;
    LlvmValue code;
    Coordinate at[];
} Evaluated;

void evaluate_assume(Evaluation *evaluation, const Value *value, const Point *point, LlvmValue code) {
    Arena *arena = evaluation->emitter->arena;
    size_t bytes = (size_t)value->type->rank * sizeof(Coordinate);
    Evaluated *known = arena_alloc(arena, sizeof *known + bytes);
    known->next = map_get(&evaluation->known, value);
    known->code = code;
    memcpy(known->at, point->at, bytes);
    map_put(arena, &evaluation->known, value, known);
}

LlvmValue evaluate_at(Evaluation *evaluation, const Value *value, const Point *point) {
    if (type_is_scalar(value->type))
        return scalar_of(evaluation->emitter, value);
    for (const Evaluated *known = map_get(&evaluation->known, value); known; known = known->next)
        if (memcmp(known->at, point->at, (size_t)value->type->rank * sizeof(Coordinate)) == 0)
            return known->code;
    // A fused op keeps its own line in the line tables, rather than its root's.
    Emitter *e = evaluation->emitter;
    LLVMMetadataRef outer = e->frame->debug_position;
    frame_set_position(e, value->op->span);
    LlvmValue code = evaluate_op(evaluation, value->op, point);
    LLVMSetCurrentDebugLocation2(e->builder, e->frame->debug_position = outer);
    evaluate_assume(evaluation, value, point, code);
    return code;
}

LlvmValue evaluate_vector(Evaluation *evaluation, const Value *value, const Point *point) {
    return llvm_splat(evaluation->emitter, evaluate_at(evaluation, value, point), evaluation->lanes.width);
}

// The choice rests on the IR alone, so a value is the same in every nest that computes it.
const Op *fusable_product(const Emitter *e, const Value *value) {
    const Op *op = ir_defined_by(value, OP_ELEMENTWISE);
    Dtype dtype = value->type->dtype;
    bool fuses = op && op->as.elementwise.operation == ELEMENTWISE_MUL &&
                 (dtype == DTYPE_F32 || dtype == DTYPE_F64) && e->optimization > 0 &&
                 dataflow_users(e->dataflow, value).count == 1;
    return fuses ? op : NULL;
}

// Evaluates values at one point, and makes all of them vectors if any is.
static void evaluate_together(Evaluation *evaluation, Value *const *values, int count, const Point *point,
                              LlvmValue *codes) {
    int lanes = 0;
    for (int i = 0; i < count; i++) {
        codes[i] = evaluate_at(evaluation, values[i], point);
        lanes = llvm_lanes(codes[i]) ? evaluation->lanes.width : lanes;
    }
    for (int i = 0; i < count; i++)
        codes[i] = llvm_splat(evaluation->emitter, codes[i], lanes);
}

static LlvmValue evaluate_elementwise(Evaluation *evaluation, const Op *op, const Point *point) {
    Emitter *e = evaluation->emitter;
    Elementwise operation = op->as.elementwise.operation;
    LlvmValue codes[3] = {0};
    for (int i = 1; i >= 0 && (operation == ELEMENTWISE_ADD || operation == ELEMENTWISE_SUB); i--) {
        const Op *product = fusable_product(e, ir_operand(op, i));
        if (!product)
            continue;
        Value *terms[] = {ir_operand(product, 0), ir_operand(product, 1), ir_operand(op, 1 - i)};
        evaluate_together(evaluation, terms, 3, point, codes);
        if (operation == ELEMENTWISE_SUB)
            codes[i ? 0 : 2] = LLVMBuildFNeg(e->builder, codes[i ? 0 : 2], "");
        return llvm_fma(e, codes[0], codes[1], codes[2]);
    }
    evaluate_together(evaluation, op->operands.items, op->operands.count, point, codes);
    return emit_elementwise(e, operation, ir_operand(op, op->operands.count - 1)->type->dtype,
                            ir_result(op)->type->dtype, codes);
}

static Point sliced_point(Emitter *e, const Op *op, const Point *point) {
    Point source = {0};
    for (int i = 0, axis = 0, at = 0; i < op->as.subscripts.count; i++) {
        Subscript item = op->as.subscripts.items[i];
        if (item.kind != SUBSCRIPT_NEW)
            source.at[at] = coordinate_of(e, scalar_of(e, ir_operand(op, 1 + at)));
        if (item.kind == SUBSCRIPT_RANGE)
            source.at[at] = coordinate_add(e, source.at[at], coordinate_scale(e, point->at[axis], item.step));
        at += item.kind != SUBSCRIPT_NEW;
        axis += item.kind != SUBSCRIPT_POINT;
    }
    return source;
}

// Splits a position in a run of axes, [first, last], into a position along each.
static void unravel(Emitter *e, Coordinate linear, const Type *type, int first, int last, Point *point) {
    LlvmValue rest = linear.lanes ? linear.lanes : coordinate_start(e, linear);
    for (int axis = last; axis >= first; axis--) {
        LlvmValue extent = llvm_integer_like(rest, type->shape[axis]);
        point->at[axis] = coordinate_of(e, axis == first ? rest : llvm_urem(e, rest, extent));
        rest = llvm_udiv(e, rest, extent);
    }
    point->at[last].step = linear.step;
}

// Takes the two shapes in runs of axes with equally many positions.
static Point reshaped_point(Evaluation *evaluation, const Type *from, const Type *to, const Point *point) {
    Emitter *e = evaluation->emitter;
    Point source = {0};
    for (int axis = to->rank - 1, first = from->rank; axis >= 0; axis--) {
        if (to->shape[axis] == 1)
            continue;
        while (from->shape[first - 1] == 1)
            first--;
        int last = --first;
        Coordinate linear = point->at[axis];
        bool straddles = linear.step && from->shape[last] % to->shape[axis];
        for (int64_t have = to->shape[axis], need = from->shape[last]; have != need;) {
            if (need < have) {
                need *= from->shape[--first];
            } else if (to->shape[--axis] > 1) {
                straddles |= coordinate_varies(point->at[axis]);
                linear = coordinate_add(e, linear, coordinate_scale(e, point->at[axis], have));
                have *= to->shape[axis];
            }
        }
        if (first == last)
            source.at[last] = linear;
        else if (straddles)
            unravel(e, (Coordinate){.lanes = coordinate_code(e, linear, evaluation->lanes.width)}, from,
                    first, last, &source);
        else
            unravel(e, linear, from, first, last, &source);
    }
    return source;
}

Point evaluate_source_point(Evaluation *evaluation, const Op *op, const Point *point) {
    const Type *result = ir_result(op)->type;
    if (op->opcode == OP_RESHAPE)
        return reshaped_point(evaluation, ir_operand(op, 0)->type, result, point);
    if (op->opcode == OP_SLICE)
        return sliced_point(evaluation->emitter, op, point);
    Point source = {0};
    int sources[LIMIT_RANK] = {0};
    op_source_axes(op, sources);
    for (int axis = 0; axis < result->rank; axis++)
        if (sources[axis] >= 0)
            source.at[sources[axis]] = point->at[axis];
    return source;
}

static LlvmValue evaluate_rearranged(Evaluation *evaluation, const Op *op, const Point *point) {
    Emitter *e = evaluation->emitter;
    Memory memory;
    if (op->opcode == OP_RESHAPE && evaluation->mode == EVALUATE_VALUES &&
        memory_of_tile(e, ir_result(op), &memory))
        return memory_load(e, &memory, point, evaluation->lanes, NULL, NULL);
    Point source = evaluate_source_point(evaluation, op, point);
    return evaluate_at(evaluation, ir_operand(op, 0), &source);
}

const Value *evaluate_concat_piece(const Evaluation *evaluation, const Op *op, Point *point) {
    Coordinate at = point->at[op->as.axis];
    int64_t reach = at.step * (evaluation->lanes.active - 1);
    for (int i = 0; !at.base && !at.lanes && i < op->operands.count; i++) {
        int64_t length = ir_operand(op, i)->type->shape[op->as.axis];
        if (at.offset + least(reach, 0) >= 0 && at.offset + greatest(reach, 0) < length) {
            point->at[op->as.axis] = at;
            return ir_operand(op, i);
        }
        at.offset -= length;
    }
    return NULL;
}

// Where the piece is not known, each is evaluated at its nearest position, and the right one is selected.
static LlvmValue evaluate_concat(Evaluation *evaluation, const Op *op, const Point *point) {
    Emitter *e = evaluation->emitter;
    Point source = *point;
    const Value *piece = evaluate_concat_piece(evaluation, op, &source);
    if (piece)
        return evaluate_at(evaluation, piece, &source);
    int axis = op->as.axis, width = evaluation->lanes.width;
    LlvmValue at = coordinate_code(e, point->at[axis], width), zero = llvm_integer_like(at, 0), result = NULL;
    for (int i = 0; i < op->operands.count; i++) {
        int64_t length = ir_operand(op, i)->type->shape[axis];
        if (length == 0)
            continue;
        LlvmValue nearest = llvm_maximum(e, llvm_minimum(e, at, llvm_integer_like(at, length - 1)), zero);
        source.at[axis] = coordinate_of(e, nearest);
        LlvmValue code = evaluate_vector(evaluation, ir_operand(op, i), &source);
        result = result ? llvm_select(e, llvm_compare(e, LLVMIntSGE, at, zero), code, result) : code;
        at = llvm_add_integer(e, at, -length);
    }
    return result;
}

Point evaluate_indexed(Evaluation *evaluation, const Op *op, const Point *point) {
    int first = op->as.indexed.axis, count = op->as.indexed.count, rank = ir_operand(op, 1)->type->rank;
    Point inner = {0}, source = {0};
    for (int axis = 0; axis < rank; axis++)
        inner.at[axis] = point->at[first + axis];
    for (int axis = 0; axis < ir_operand(op, 0)->type->rank; axis++)
        if (axis < first || axis >= first + count)
            source.at[axis] = point->at[axis < first ? axis : axis - count + rank];
        else
            source.at[axis] = coordinate_of(
                evaluation->emitter, evaluate_at(evaluation, ir_operand(op, 1 + axis - first), &inner));
    return source;
}

static LlvmValue evaluate_load(Evaluation *evaluation, const Op *op, const Point *point) {
    Emitter *e = evaluation->emitter;
    Point source = op->opcode == OP_GATHER ? evaluate_indexed(evaluation, op, point) : *point;
    LlvmValue mask = ir_mask(op) ? evaluate_at(evaluation, ir_mask(op), point) : NULL;
    LlvmValue other = mask ? evaluate_at(evaluation, ir_operand(op, op->operands.count - 1), point) : NULL;
    if (e->backend->load)
        return e->backend->load(evaluation, ir_operand(op, 0), &source, mask, other);
    return memory_load(e, memory_of_ref(e, ir_operand(op, 0)), &source, evaluation->lanes, mask, other);
}

// Follows the fused expression to its plain loads, or to its gathers.
static void prefetch_op(Evaluation *evaluation, const Op *op, const Point *point) {
    Emitter *e = evaluation->emitter;
    for (int i = 0; op->opcode == OP_ELEMENTWISE && i < op->operands.count; i++)
        evaluate_at(evaluation, ir_operand(op, i), point);
    if (op->opcode != (evaluation->mode == PREFETCH_LOADS ? OP_LOAD : OP_GATHER) ||
        !dataflow_is_large_array(e->dataflow, storage_of(ir_operand(op, 0))))
        return;
    if (op->opcode == OP_GATHER &&
        op->as.indexed.axis + op->as.indexed.count == ir_operand(op, 0)->type->rank)
        return; // it picks single elements
    Evaluation indices = evaluation_of(e, evaluation->lanes);
    Point source = op->opcode == OP_GATHER ? evaluate_indexed(&indices, op, point) : *point;
    const Memory *memory = memory_of_ref(e, ir_operand(op, 0));
    int last = memory->rank - 1;
    if (source.at[last].step != 1 || !llvm_equals(memory->strides[last], 1))
        return;
    for (int byte = 0; byte < evaluation->lanes.active * dtype_size(memory->dtype); byte += CACHE_LINE_BYTES)
        llvm_prefetch(e, llvm_byte_offset(e, memory_address(e, memory, &source), byte), 2);
}

void evaluate_prefetch(Emitter *e, Lanes lanes, const Value *value, const Point *point) {
    Evaluation evaluation = {.emitter = e, .lanes = lanes, .mode = PREFETCH_LOADS};
    if (e->optimization)
        evaluate_at(&evaluation, value, point);
}

void evaluate_prefetch_gathers(Emitter *e, Lanes lanes, const Value *value, const Point *point) {
    Evaluation evaluation = {.emitter = e, .lanes = lanes, .mode = PREFETCH_GATHERS};
    if (e->optimization)
        evaluate_at(&evaluation, value, point);
}

LlvmValue evaluate_op(Evaluation *evaluation, const Op *op, const Point *point) {
    if (evaluation->mode != EVALUATE_VALUES && !op_rearranges(op)) {
        prefetch_op(evaluation, op, point);
        return NULL;
    }
    if (op->opcode == OP_ELEMENTWISE)
        return evaluate_elementwise(evaluation, op, point);
    if (op->opcode == OP_IOTA)
        return coordinate_code(evaluation->emitter, point->at[op->as.axis], evaluation->lanes.width);
    if (op_rearranges(op))
        return evaluate_rearranged(evaluation, op, point);
    if (op->opcode == OP_CONCAT)
        return evaluate_concat(evaluation, op, point);
    if (op->opcode != OP_TAKE)
        return evaluate_load(evaluation, op, point);
    Point source = evaluate_indexed(evaluation, op, point);
    return evaluate_at(evaluation, ir_operand(op, 0), &source);
}

// LLVM splits a wide vector into registers and interleaves their instructions, but makes a mess of wide
// masks.
int lanes_of_fusion(const Emitter *e, const Fusion *fusion) {
    int pressure = fusion->has_maths ? fusion->cost : fusion->cost / 4;
    int registers = fusion->has_masks || fusion->has_gathers || pressure > 96 ? 1 : pressure > 40 ? 2 : 4;
    return (int)least((int64_t)native_lanes(e, fusion->widest) * registers, MAX_LANES / 2);
}
