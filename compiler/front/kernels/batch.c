// Adds axes to a kernel's operands.
#include "front/kernels/batch.h"

#include "front/syntax/spelling.h"

static int find_operand(const Batch *batch, const Node *name) {
    const Func *func = batch->func;
    Suggestion suggestion = {.written = name->text};
    batch->lower->unit->steps += func->operands.count / 16;
    for (int i = 0; i < func->operands.count; i++)
        if (func->body->arguments.items[i]->name == name->text)
            return i;
    for (int i = 0; i < func->operands.count; i++)
        spelling_consider(&suggestion, func->body->arguments.items[i]->name);
    Diagnostic *error =
        lower_error(batch->lower, name->span, "name", "'%s' has no operand '%s'", func->name, name->text);
    if (suggestion.best)
        diag_help(error, "did you mean '%s'?", suggestion.best);
    return -1;
}

static bool read_position(Batch *batch, const Node *setting, Map *named) {
    Lower *lower = batch->lower;
    if (setting->kind != NODE_KEYWORD)
        return LOWER_REFUSE(lower, setting->span, "syntax",
                            "an operand's batch axis is written NAME = AXIS, or NAME = None");
    int index = find_operand(batch, setting->name);
    if (index < 0)
        return false;
    const char *name = setting->name->text;
    Role role = batch->func->operands.items[index].role;
    Term position = lower_static(lower, setting->value);
    if (map_get(named, name))
        return LOWER_REFUSE(lower, setting->span, "name", "'%s' is given twice", name);
    map_put(lower->arena, named, name, name);
    if (role == ROLE_SCRATCH)
        return LOWER_REFUSE(lower, setting->span, "type", "the scratch '%s' is never batched", name);
    if (position.kind != TERM_NONE)
        return term_to_axis(lower, position, batch->types[index]->rank + 1, &batch->axes[index]);
    batch->axes[index] = UNBATCHED;
    return !role_is_written(role) ||
           LOWER_REFUSE(lower, setting->span, "type",
                        "'%s' is written, so every %s needs its own: it cannot be None", name,
                        batch->element);
}

static bool is_added(const Batch *batch, int operand, int axis) {
    return axis >= batch->axes[operand] && axis < batch->axes[operand] + batch->rank;
}

static bool widen_operands(const Batch *batch, Span span) {
    Lower *lower = batch->lower;
    for (int i = 0; i < batch->func->operands.count; i++) {
        Value *operand = batch->func->body->arguments.items[i];
        const Type *old = batch->types[i];
        int at = batch->axes[i];
        if (at == UNBATCHED)
            continue;
        if (old->rank + batch->rank > LIMIT_RANK)
            return LOWER_REFUSE(lower, span, "limit", "'%s' would have more than %d axes", operand->name,
                                LIMIT_RANK);
        if (dtype_is_packed(old->dtype) && at == old->rank)
            return LOWER_REFUSE(
                lower, span, "shape",
                "the last axis of '%s' is packed two to a byte, so the batch cannot come after it",
                operand->name);
        Type type = {.is_ref = true,
                     .dtype = old->dtype,
                     .rank = old->rank + batch->rank,
                     .space = old->is_ref ? old->space : SPACE_SMEM};
        for (int axis = 0; axis < type.rank; axis++)
            type_set_extent(&type, axis,
                            is_added(batch, i, axis)
                                ? batch->sizes[axis - at]
                                : type_extent(lower->arena, old, axis < at ? axis : axis - batch->rank));
        operand->type = type_keep(lower->arena, &type);
    }
    return true;
}

bool batch_widen_operands(Batch *batch, const Node *settings, int first, Span span) {
    const Func *func = batch->func;
    batch->axes = ARENA_ARRAY(batch->lower->arena, int, func->operands.count);
    batch->types = ARENA_ARRAY(batch->lower->arena, const Type *, func->operands.count);
    for (int i = 0; i < func->operands.count; i++) {
        batch->axes[i] = func->operands.items[i].role == ROLE_SCRATCH ? UNBATCHED : 0;
        batch->types[i] = func->body->arguments.items[i]->type;
    }
    Map named = {0};
    for (int i = first; i < node_count(settings); i++)
        if (node_item(settings, i)->kind != NODE_AXIS &&
            !read_position(batch, node_item(settings, i), &named))
            return false;
    return widen_operands(batch, span);
}

int batch_operand(const Batch *batch, const Value *value) {
    return value->region == batch->func->body && batch->axes[value->index] != UNBATCHED ? value->index : -1;
}

// What operand `index` was, for one element of the batch.
static Value *emit_element(Batch *batch, Builder *builder, int index, Value *const *element) {
    Value *operand = batch->func->body->arguments.items[index], *starts[LIMIT_RANK];
    const Type *old = batch->types[index];
    Subscript items[LIMIT_RANK];
    for (int axis = 0; axis < operand->type->rank; axis++) {
        bool is_batch = is_added(batch, index, axis);
        items[axis] = is_batch ? (Subscript){SUBSCRIPT_POINT, 0} : (Subscript){SUBSCRIPT_RANGE, 1};
        starts[axis] = is_batch ? element[axis - batch->axes[index]] : ir_build_index(builder, 0);
    }
    const Type *type = old->is_ref ? old : operand_place(batch->lower, old, SPACE_SMEM, (Tiling){0});
    Value *view = ir_build_subscripts(builder, operand, type, operand->type->rank, items, starts);
    map_put(builder->arena, &batch->elements, view->op, view);
    Value *result = old->is_ref ? view : ir_build_load(builder, view);
    result->name = operand->name;
    return result;
}

typedef struct Narrowing {
    Batch *batch;
    Builder builder; // at the region's start
    Value *const *element;
    Value **narrowed; // for each operand
} Narrowing;

static void narrow_operands(Op *op, void *data) {
    Narrowing *narrowing = data;
    bool is_narrowed = op->opcode == OP_VIEW && map_get(&narrowing->batch->elements, op);
    for (int i = 0; !is_narrowed && i < op->operands.count; i++) {
        int index = batch_operand(narrowing->batch, ir_operand(op, i));
        if (index >= 0 && !narrowing->narrowed[index])
            narrowing->narrowed[index] =
                emit_element(narrowing->batch, &narrowing->builder, index, narrowing->element);
        if (index >= 0)
            op->operands.items[i] = narrowing->narrowed[index];
    }
}

void batch_narrow(Batch *batch, Region *region, Value *const *indices) {
    Arena *arena = batch->lower->arena;
    Narrowing narrowing = {batch, ir_builder_before(arena, region->first), indices,
                           ARENA_ARRAY(arena, Value *, batch->func->operands.count)};
    ir_walk(region, narrow_operands, &narrowing);
}
