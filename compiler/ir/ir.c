// Questions about ops and values.
#include "ir/ir.h"

#include <ctype.h>

const OpInfo *op_info(Opcode opcode) {
    static const OpInfo TABLE[OPCODE_COUNT] = {
#define X(NAME, spelling, attribute, effects, traits) {spelling, ATTRIBUTE_##attribute, effects, traits},
        IR_OPS(X)
#undef X
    };
    return &TABLE[opcode];
}

const char *role_name(Role role) {
    static const char *const NAMES[] = {"scalar", "const", "in", "out", "inout", "scratch"};
    return NAMES[role];
}

bool ir_is_identifier(const char *name) {
    for (const char *at = name; at && *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_')
            return false;
    return name && *name && !isdigit((unsigned char)*name);
}

int ir_effects(const Op *op) {
    int effects = op_info(op->opcode)->effects;
    if (op->opcode == OP_ELEMENTWISE && op->as.elementwise.overflow != OVERFLOW_WRAPS)
        effects |= EFFECT_OBSERVED;
    for (int i = 0; i < op->regions.count; i++)
        IR_FOR_EACH_OP (inner, op->regions.items[i])
            effects |= ir_effects(inner);
    return effects;
}

bool ir_constant(const Value *value, Scalar *constant) {
    while (ir_defined_by(value, OP_BROADCAST))
        value = ir_operand(value->op, 0);
    if (!ir_defined_by(value, OP_CONSTANT))
        return false;
    *constant = value->op->as.constant;
    return true;
}

Value *ir_view_root(const Value *ref) {
    while (ir_is_view(ref))
        ref = ir_operand(ref->op, 0);
    return (Value *)ref;
}

Op *ir_enclosing(const Op *op, Opcode opcode) {
    Op *outer = op->parent->parent;
    while (outer && outer->opcode != opcode)
        outer = outer->parent ? outer->parent->parent : NULL;
    return outer;
}

static bool any_run_time_tile(const Values *values) {
    for (int i = 0; i < values->count; i++)
        if (type_is_tile(values->items[i]->type) && !type_is_static(values->items[i]->type))
            return true;
    return false;
}

bool ir_has_run_time_tile(const Op *op) {
    return any_run_time_tile(&op->operands) || any_run_time_tile(&op->results);
}

Value *ir_mask(const Op *op) {
    int at = op->operands.count;
    if (op->opcode == OP_LOAD)
        at = 1;
    else if (op->opcode == OP_STORE || op->opcode == OP_BOUNDS)
        at = 2;
    else if (op->opcode == OP_GATHER)
        at = 1 + op->as.indexed.count;
    else if (op->opcode == OP_SCATTER || op->opcode == OP_SCATTER_ADD)
        at = 2 + op->as.indexed.count;
    return at < op->operands.count ? ir_operand(op, at) : NULL;
}

void ir_walk(Region *region, void (*visit)(Op *op, void *data), void *data) {
    IR_FOR_EACH_OP (op, region) {
        visit(op, data);
        for (int i = 0; op->parent && i < op->regions.count; i++)
            ir_walk(op->regions.items[i], visit, data);
    }
}
