// Reads expressions back from the ops that compute them. Each search is bounded, and gives up safely.
#include "analysis/symbolic.h"

enum { MOST_TERMS = 32, DEEPEST = 200 };

static const Size *size_within(Arena *arena, const Value *value, int *budget) {
    const Op *op = value->op;
    SizeKind kind;
    if (!op || --*budget < 0 || !type_is_scalar(value->type) || value->type->dtype != DTYPE_I32)
        return NULL;
    if (op->opcode == OP_CONSTANT)
        return size_constant(arena, op->as.constant.i);
    if (op->opcode == OP_SIZE)
        return op->as.size;
    if (op->opcode != OP_ELEMENTWISE || !size_kind_of(op->as.elementwise.operation, &kind))
        return NULL;
    const Size *left = size_within(arena, ir_operand(op, 0), budget);
    const Size *right = size_within(arena, ir_operand(op, 1), budget);
    return left && right ? size_binary(arena, kind, left, right) : NULL;
}

const Size *symbolic_size(Arena *arena, const Value *value) {
    return size_within(arena, value, &(int){MOST_TERMS});
}

static bool have_equal_attributes(const Op *a, const Op *b) {
    AttributeKind kind = op_info(a->opcode)->attribute;
    if (kind == ATTRIBUTE_SIZE)
        return size_equal(a->as.size, b->as.size);
    if (kind != ATTRIBUTE_SUBSCRIPTS)
        return memcmp((const char *)&a->as, (const char *)&b->as, sizeof a->as) == 0;
    bool equal = a->as.subscripts.count == b->as.subscripts.count;
    for (int i = 0; equal && i < a->as.subscripts.count; i++)
        equal = a->as.subscripts.items[i].kind == b->as.subscripts.items[i].kind &&
                a->as.subscripts.items[i].step == b->as.subscripts.items[i].step;
    return equal;
}

// Whether two reads of one ref find the same contents.
static bool read_alike(const Dataflow *dataflow, const Op *a, const Op *b) {
    const Value *storage = storage_of(ir_operand(a, 0));
    int first = dataflow_position(dataflow, a), second = dataflow_position(dataflow, b);
    return dataflow_is_constant(dataflow, storage) ||
           (a->parent == b->parent && !dataflow_is_written(dataflow, storage, first < second ? first : second,
                                                           first < second ? second : first));
}

// `known` maps a value to one that has been found equal to it.
static bool equal_within(const Dataflow *dataflow, Map *known, const Value *a, const Value *b, int depth) {
    if (a == b || map_get(known, a) == b)
        return true;
    const Op *x = a->op, *y = b->op;
    if (!x || !y || depth == DEEPEST || x->opcode != y->opcode || x->regions.count ||
        x->operands.count != y->operands.count || !type_equal(a->type, b->type) ||
        !have_equal_attributes(x, y))
        return false;
    int effects = op_info(x->opcode)->effects;
    if (effects && (effects != EFFECT_READ || !read_alike(dataflow, x, y)))
        return false;
    for (int i = 0; i < x->operands.count; i++)
        if (!equal_within(dataflow, known, ir_operand(x, i), ir_operand(y, i), depth + 1))
            return false;
    map_put(dataflow->arena, known, a, b);
    return true;
}

bool symbolic_equal(const Dataflow *dataflow, const Value *a, const Value *b) {
    return equal_within(dataflow, &(Map){0}, a, b, 0);
}

const Value *symbolic_index_end(const Value *value) {
    const Op *op = value->region ? value->region->parent : NULL;
    if (op && op->opcode == OP_GRID && value->index < op->as.grid->axis_count)
        return ir_operand(op, value->index);
    return op && op->opcode == OP_FOR && value->index == 0 ? ir_operand(op, 1) : NULL;
}

static const Value *pinned_within(const Value *condition, const Value *index, int *budget) {
    const Op *op = condition->op;
    Scalar otherwise;
    if (!op || --*budget < 0)
        return NULL;
    const Value *terms[2] = {NULL};
    if (op->opcode == OP_IF &&
        ir_constant(ir_operand(op->regions.items[1]->last, condition->index), &otherwise) &&
        !otherwise.i) { // a && b, which short-circuits
        terms[0] = ir_operand(op, 0);
        terms[1] = ir_operand(op->regions.items[0]->last, condition->index);
    } else if (op->opcode == OP_ELEMENTWISE && op->as.elementwise.operation == ELEMENTWISE_AND) {
        terms[0] = ir_operand(op, 0);
        terms[1] = ir_operand(op, 1);
    } else if (op->opcode == OP_ELEMENTWISE && op->as.elementwise.operation == ELEMENTWISE_EQ) {
        return ir_operand(op, 0) == index   ? ir_operand(op, 1)
               : ir_operand(op, 1) == index ? ir_operand(op, 0)
                                            : NULL;
    } else {
        return NULL;
    }
    const Value *first = pinned_within(terms[0], index, budget);
    return first ? first : pinned_within(terms[1], index, budget);
}

const Value *symbolic_pinned(const Value *condition, const Value *index) {
    return pinned_within(condition, index, &(int){MOST_TERMS});
}
