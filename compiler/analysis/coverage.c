// Looks for one write that sweeps the ref: from the write outwards, each view or block must take an axis
// whole, or step along it with an index of its own; and the loops and branches around the write must let all
// that happen.
#include "analysis/coverage.h"

#include "analysis/accesses.h"
#include "analysis/symbolic.h"

enum { MOST_CONDITIONS = 32, MOST_TERMS = 64 };

typedef struct CoverageSweep {
    CoverageAnalysis *analysis;
    Arena *arena;
    const Dataflow *dataflow;
    const Value *root;
    Map taken; // the indices that step along an axis, or that a branch fixes
    Sizes conditions;
} CoverageSweep;

static int term_count(const Size *size) {
    return size->left ? term_count(size->left) + term_count(size->right) : 1;
}

// Notes that `a` must be at least `b`. False if it never is, or if either is unknown.
static bool require(CoverageSweep *sweep, const Size *a, const Size *b) {
    if (!a || !b)
        return false;
    const Size *condition = size_binary(sweep->arena, SIZE_SUB, a, b);
    if (condition->kind == SIZE_CONSTANT || size_equal(a, b))
        return size_equal(a, b) || condition->value >= 0;
    for (int i = 0; i < sweep->conditions.count; i++)
        if (size_equal(sweep->conditions.items[i], condition))
            return true;
    VEC_PUSH(sweep->arena, &sweep->conditions, condition);
    return sweep->conditions.count <= MOST_CONDITIONS && term_count(condition) <= MOST_TERMS;
}

// Claims an index that counts up from 0 and is bound within the root's life. An index map's stands for the
// body's.
static const Value *take_index(CoverageSweep *sweep, const Value *index) {
    const Op *loop = symbolic_index_end(index) ? index->region->parent : NULL;
    Scalar first = {0};
    if (!loop || (loop != sweep->root->region->parent && !region_holds(sweep->root->region, loop)))
        return NULL;
    if (loop->opcode == OP_GRID)
        index = ir_grid_body(loop)->arguments.items[index->index];
    else if (!ir_constant(ir_operand(loop, 0), &first) || first.i != 0 || loop->as.step <= 0)
        return NULL;
    if (map_get(&sweep->taken, index))
        return NULL;
    map_put(sweep->arena, &sweep->taken, index, index);
    return index;
}

// Whether pieces of `length`, which begin at `start` times `unit`, cover `extent`.
static bool covers_axis(CoverageSweep *sweep, const Value *start, int64_t unit, const Size *length,
                        const Size *extent) {
    Scalar constant = {.i = 1};
    if (ir_constant(start, &constant))
        return constant.i == 0 && require(sweep, length, extent);
    const Op *product = ir_defined_by(start, OP_ELEMENTWISE);
    for (int i = 0; product && product->as.elementwise.operation == ELEMENTWISE_MUL && i < 2; i++)
        if (ir_constant(ir_operand(product, i), &constant))
            start = ir_operand(product, !i);
    const Value *index = take_index(sweep, start);
    if (!index || index->region == sweep->root->region || length->kind != SIZE_CONSTANT)
        return false;
    const Op *loop = index->region->parent;
    int64_t step = loop->opcode == OP_FOR ? loop->as.step : 1;
    const Size *end = symbolic_size(sweep->arena, symbolic_index_end(index));
    if (!end || step > LIMIT_EXTENT || length->value % step || constant.i * unit != length->value / step ||
        length->value == 0)
        return false;
    return require(sweep, size_binary(sweep->arena, SIZE_CDIV, end, size_constant(sweep->arena, step)),
                   size_binary(sweep->arena, SIZE_CDIV, extent, length));
}

static bool covers_by_view(CoverageSweep *sweep, const Op *view) {
    const Type *whole = ir_operand(view, 0)->type, *part = ir_result(view)->type;
    for (int i = 0, from = 0, to = 0; i < view->as.subscripts.count; i++) {
        Subscript item = view->as.subscripts.items[i];
        const Size *length = item.kind == SUBSCRIPT_POINT ? size_constant(sweep->arena, 1)
                                                          : type_extent(sweep->arena, part, to++);
        if (item.kind == SUBSCRIPT_NEW)
            continue;
        if ((item.kind == SUBSCRIPT_RANGE && item.step != 1) ||
            !covers_axis(sweep, ir_operand(view, 1 + from), 1, length,
                         type_extent(sweep->arena, whole, from)))
            return false;
        from++;
    }
    return true;
}

static bool covers_by_block(CoverageSweep *sweep, const Binding *binding, const Type *whole,
                            const Type *part) {
    for (int from = 0, to = 0; binding->index_map && from < whole->rank; from++) {
        BlockAxis along = binding->block[from];
        const Size *length =
            block_is_dropped(along) ? size_constant(sweep->arena, 1) : type_extent(sweep->arena, part, to++);
        if (along.size == EXTENT_DYNAMIC || !covers_axis(sweep, ir_operand(binding->index_map->last, from),
                                                         along.kind == BLOCK_SIZED ? along.size : 1, length,
                                                         type_extent(sweep->arena, whole, from)))
            return false;
    }
    return true;
}

static bool covers_root(CoverageSweep *sweep, const Value *ref) {
    while (ref != sweep->root) {
        int binding = 0;
        const Op *grid = ir_grid_of_block(ref, &binding);
        const Value *whole = grid ? ir_grid_source(grid, binding) : ir_operand(ref->op, 0);
        // Any other view only rearranges all of its source.
        if (grid ? !covers_by_block(sweep, ir_binding_of(ref), whole->type, ref->type)
                 : ref->op->opcode == OP_VIEW && !covers_by_view(sweep, ref->op))
            return false;
        ref = whole;
    }
    return true;
}

// Whether `value` is the first or the last that an index with this end takes.
static bool is_first_or_last(const CoverageSweep *sweep, const Value *value, const Value *end) {
    Scalar a, b;
    if (ir_constant(value, &a))
        return a.i == 0 || (ir_constant(end, &b) && a.i == b.i - 1);
    const Op *op = ir_defined_by(value, OP_ELEMENTWISE);
    Elementwise operation = op ? op->as.elementwise.operation : ELEMENTWISE_MUL;
    if ((operation != ELEMENTWISE_SUB && operation != ELEMENTWISE_ADD) ||
        !ir_constant(ir_operand(op, 1), &a) || a.i != (operation == ELEMENTWISE_SUB ? 1 : -1))
        return false;
    const Size *left = symbolic_size(sweep->arena, ir_operand(op, 0));
    return ir_operand(op, 0) == end || (left && size_equal(left, symbolic_size(sweep->arena, end)));
}

// Whether no block that is written moves with this axis of its grid, or with a later one.
static bool keeps_blocks(const CoverageSweep *sweep, const Op *grid, int axis) {
    for (int i = 0; i < grid->as.grid->bindings.count; i++) {
        const Binding *binding = &grid->as.grid->bindings.items[i];
        bool matters = binding->index_map && storage_of(ir_grid_block(grid, i)) == storage_of(sweep->root);
        for (int later = axis; matters && later < grid->as.grid->axis_count; later++)
            if (dataflow_users(sweep->dataflow, binding->index_map->arguments.items[later]).count)
                return false;
    }
    return true;
}

// Whether the condition is `k == 0` or the like, for an index that walks one block.
static bool holds_once(CoverageSweep *sweep, const Value *condition) {
    const Op *test = ir_defined_by(condition, OP_ELEMENTWISE);
    for (int i = 0; test && test->as.elementwise.operation == ELEMENTWISE_EQ && i < 2; i++) {
        const Value *index = ir_operand(test, i), *end = symbolic_index_end(index);
        const Op *grid = end ? index->region->parent : NULL;
        if (grid && grid->opcode == OP_GRID && is_first_or_last(sweep, ir_operand(test, !i), end) &&
            keeps_blocks(sweep, grid, index->index) && take_index(sweep, index))
            return index->region == sweep->root->region ||
                   require(sweep, symbolic_size(sweep->arena, end), size_constant(sweep->arena, 1));
    }
    return false;
}

// Whether the region's first access to the ref's storage is a store to the ref, whichever branches it takes.
static bool begins_with_store(const CoverageSweep *sweep, const Region *region, const Value *ref) {
    IR_FOR_EACH_OP (op, region) {
        if (op->opcode == OP_IF && begins_with_store(sweep, op->regions.items[0], ref))
            return begins_with_store(sweep, op->regions.items[1], ref);
        if (op->regions.count && ir_effects(op) & EFFECT_READ)
            return false;
        if (ir_is_direct_access(op) && storage_of(ir_operand(op, 0)) == storage_of(ref))
            return op->opcode == OP_STORE && !ir_mask(op) &&
                   symbolic_equal(sweep->dataflow, ir_operand(op, 0), ref);
    }
    return false;
}

// Each index that is not taken needs a step.
static bool lets_happen(CoverageSweep *sweep, const Op *op, const Region *region, const Value *ref) {
    if (op->opcode == OP_IF)
        return (region == op->regions.items[0] && holds_once(sweep, ir_operand(op, 0))) ||
               (begins_with_store(sweep, op->regions.items[0], ref) &&
                begins_with_store(sweep, op->regions.items[1], ref));
    int count = op->opcode == OP_GRID ? op->as.grid->axis_count : op->opcode == OP_FOR;
    for (int i = 0; i < count; i++) {
        const Value *index = region->arguments.items[i];
        if (!map_get(&sweep->taken, index) &&
            !(take_index(sweep, index) &&
              require(sweep, symbolic_size(sweep->arena, symbolic_index_end(index)),
                      size_constant(sweep->arena, 1))))
            return false;
    }
    return op->opcode != OP_WHILE;
}

// A size in the callee's dims, in those of the caller; NULL if the call's arguments are not known.
static const Size *at_call(Arena *arena, const Size *size, const Op *call) {
    for (int i = 0; size->kind == SIZE_DIM && i < call->as.callee->dims.count; i++)
        if (call->as.callee->dims.items[i] == size->dim)
            return symbolic_size(arena, ir_operand(call, i));
    if (!size->left)
        return size;
    const Size *left = at_call(arena, size->left, call), *right = at_call(arena, size->right, call);
    return left && right ? size_binary(arena, size->kind, left, right) : NULL;
}

static bool writes_whole_operand(CoverageSweep *sweep, const RefAccess *access) {
    const Op *op = access->op;
    if (op->opcode != OP_CALL)
        return op->opcode == OP_STORE ? !ir_mask(op) : !ir_is_direct_access(op) && !ir_is_remote_copy(op);
    Coverage inner =
        coverage_of(sweep->analysis, op->as.callee, ir_call_parameter(access->op, access->operand));
    for (int i = 0; inner.is_whole && i < inner.conditions.count; i++)
        inner.is_whole = require(sweep, at_call(sweep->arena, inner.conditions.items[i], op),
                                 size_constant(sweep->arena, 0));
    return inner.is_whole;
}

static bool sweeps(CoverageSweep *sweep, const RefAccess *access) {
    if (!writes_whole_operand(sweep, access) || !covers_root(sweep, access->ref))
        return false;
    for (const Region *region = access->op->parent; region != sweep->root->region;
         region = region->parent->parent)
        if (!lets_happen(sweep, region->parent, region, access->ref))
            return false;
    return true;
}

static bool may_read(const RefAccess *access) {
    const Op *op = access->op;
    return !access->writes || op->opcode == OP_SCATTER_ADD ||
           (op->opcode == OP_CALL && ir_call_operand(op, access->operand)->role != ROLE_OUT);
}

Coverage coverage_of(CoverageAnalysis *analysis, const Func *func, const Value *ref) {
    Arena *arena = analysis->arena;
    if (ref->region == func->body && func->operands.items[ref->index].coverage)
        return *func->operands.items[ref->index].coverage;
    if (map_get(&analysis->of_operand, ref))
        return *(const Coverage *)map_get(&analysis->of_operand, ref);
    if (!map_get(&analysis->dataflows, func))
        map_put(arena, &analysis->dataflows, func, dataflow_of(arena, func));
    const Dataflow *dataflow = map_get(&analysis->dataflows, func);
    RefAccesses accesses = accesses_of(dataflow, ref, NULL, ENTER_EVERY_GRID);
    Coverage coverage = {0};
    for (int i = 0; i < accesses.count && !coverage.is_whole; i++) {
        CoverageSweep sweep = {.analysis = analysis, .arena = arena, .dataflow = dataflow, .root = ref};
        if (accesses.items[i].writes && sweeps(&sweep, &accesses.items[i]))
            coverage = (Coverage){true, sweep.conditions};
        else if (may_read(&accesses.items[i]))
            break;
    }
    map_put(arena, &analysis->of_operand, ref, arena_copy(arena, &coverage, sizeof coverage));
    return coverage;
}

void coverage_remember(Arena *arena, Func *func) {
    CoverageAnalysis analysis = {.arena = arena};
    for (int i = 0; i < func->operands.count; i++) {
        Operand *operand = &func->operands.items[i];
        Coverage coverage = role_is_written(operand->role)
                                ? coverage_of(&analysis, func, func->body->arguments.items[i])
                                : (Coverage){0};
        if (coverage.is_whole)
            operand->coverage = arena_copy(arena, &coverage, sizeof coverage);
    }
}
