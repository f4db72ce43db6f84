// vmap: gives a kernel's operands a batch axis, and its grid an axis, or a loop, that walks it.
#include "front/kernels/batch.h"
#include "ir/access.h"
#include "ir/build_grid.h"

// The element is the region's first argument.
static void narrow_region(Batch *batch, Region *region) {
    batch_narrow(batch, region, region->arguments.items);
}

static void insert_value(Arena *arena, Values *values, int at, Value *value) {
    VEC_PUSH(arena, values, value);
    memmove(values->items + at + 1, values->items + at, sizeof(Value *) * (size_t)(values->count - 1 - at));
    values->items[at] = value;
}

static void prepend_index(Arena *arena, Region *region, const char *name) {
    Value *index = ir_add_argument(arena, region, type_scalar(DTYPE_I32), name);
    region->arguments.count--;
    insert_value(arena, &region->arguments, 0, index);
    for (int i = 0; i < region->arguments.count; i++)
        region->arguments.items[i]->index = i;
}

static void extend_grid(Batch *batch, Op *op, Value *size, const char *name) {
    Arena *arena = batch->lower->arena;
    Grid *grid = op->as.grid;
    op->regions.count = 1;
    for (int i = 0; i < grid->bindings.count; i++) {
        Binding *binding = &grid->bindings.items[i];
        int operand = batch_operand(batch, ir_grid_source(op, i));
        if (operand >= 0 && !binding->index_map)
            ir_add_whole_index_map(arena, op, binding, batch->types[operand]->rank);
        if (!binding->index_map)
            continue;
        VEC_PUSH(arena, &op->regions, binding->index_map);
        prepend_index(arena, binding->index_map, name);
        narrow_region(batch, binding->index_map);
        if (operand < 0)
            continue;
        int at = batch->axes[operand];
        memmove(binding->block + at + 1, binding->block + at,
                sizeof(BlockAxis) * (size_t)(batch->types[operand]->rank - at));
        binding->block[at] = (BlockAxis){.kind = BLOCK_BATCH, .size = 1};
        insert_value(arena, &binding->index_map->last->operands, at, binding->index_map->arguments.items[0]);
    }
    prepend_index(arena, ir_grid_body(op), name);
    narrow_region(batch, ir_grid_body(op));
    insert_value(arena, &op->operands, 0, size);
    grid->axis_count++;
    grid->parallel_count++;
}

// The batch can be an axis of the grid unless the grid's size differs from one element to the next.
static Op *extensible_grid(const Batch *batch) {
    Op *grid = batch->func->body->last->previous;
    if (grid->opcode != OP_GRID || grid->as.grid->kind != GRID_STEPS ||
        grid->as.grid->axis_count == LIMIT_RANK)
        return NULL;
    for (int axis = 0; axis < grid->as.grid->axis_count; axis++)
        if (batch_operand(batch, ir_operand(grid, axis)) >= 0)
            return NULL;
    Builder builder = ir_builder_before(batch->lower->arena, grid->next);
    ir_remove(grid);
    Map uses = ir_find_users(builder.arena, batch->func->body);
    ir_insert(&builder, grid);
    for (int i = 0; i < batch->func->operands.count; i++)
        if (batch->axes[i] != UNBATCHED && ir_use_count(&uses, batch->func->body->arguments.items[i]))
            return NULL;
    return grid;
}

static void rewrite(Batch *batch, Span span) {
    Lower *lower = batch->lower;
    Region *body = batch->func->body;
    const char *name = context_name(lower->unit->context, "batch");
    Op *grid = extensible_grid(batch), *first = body->first;
    lower->builder = (Builder){lower->arena, body, first, span};
    lower->overflow = OVERFLOW_SIZE;
    Term size = grid_size(lower, term_size(lower, batch->sizes[0]));
    Value *steps = term_failed(size) ? NULL : term_emit(lower, size);
    lower->overflow = OVERFLOW_WRAPS;
    if (grid && steps) {
        extend_grid(batch, grid, steps, name);
    } else if (steps) {
        Op *loop = ir_build_for(&lower->builder, name, ir_build_index(&lower->builder, 0), steps, 1, 0, NULL);
        Builder inside = ir_builder_inside(lower->arena, loop, 0);
        while (loop->next != body->last) {
            Op *op = loop->next;
            ir_remove(op);
            ir_insert(&inside, op);
        }
        ir_build_yield(&inside, 0, NULL);
        narrow_region(batch, inside.region);
    }
    lower->builder.before = NULL;
}

static Declaration *find_kernel(Lower *lower, const Node *node) {
    if (node_count(node->list) < 2 || node_item(node->list, 0)->kind != NODE_NAME ||
        node_item(node->list, 1)->kind == NODE_KEYWORD)
        return lower_error(lower, node->span, "syntax",
                           "vmap is written vmap(KERNEL, SIZE, OPERAND = AXIS, ...)"),
               NULL;
    const Node *name = node_item(node->list, 0);
    Declaration *kernel = scope_find_declaration(lower, name->text);
    if (kernel && devices_annotation(kernel->node)) {
        diag_help(lower_error(lower, name->span, "unsupported", "'%s' has @devices, and so cannot be batched",
                              name->text),
                  "give its operands the batch axis, and its grid an axis for that");
        return NULL;
    }
    if (kernel && (kernel->node->kind == NODE_KERNEL || kernel->node->kind == NODE_VMAP))
        return kernel;
    int failures = lower->unit->failures;
    if (kernel || (!term_failed(scope_resolve(lower, name)) && lower->unit->failures == failures))
        lower_error(lower, name->span, "type", "vmap batches another kernel, which '%s' is not", name->text);
    return NULL;
}

Func *lower_vmap(Lower *lower, const Node *node) {
    Declaration *kernel = find_kernel(lower, node);
    Batch batch = {.lower = lower,
                   .func = kernel ? lower_entry(lower, kernel) : NULL,
                   .rank = 1,
                   .element = "batch element"};
    Func *func = batch.func;
    if (!func || !(batch.sizes[0] = operand_extent(lower, node_item(node->list, 1), "the size of a batch")))
        return NULL;
    if (!batch_widen_operands(&batch, node->list, 2, node->span))
        return NULL;
    if (!lower->is_signature)
        rewrite(&batch, node_item(node->list, 1)->span);
    func->name = node->name->text;
    func->span = node->name->span;
    return func;
}
