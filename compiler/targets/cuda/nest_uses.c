// Follows a nest's fused expressions down to the refs that they load, keeping track of which of the nest's
// axes each tile's axes run along.
#include "analysis/dataflow.h"
#include "support/integer.h"
#include "targets/cuda/layout.h"

// How a tile was reached; its `ref` is unused.
typedef struct Visit {
    RefUse path;
    struct Visit *next;
} Visit;

typedef struct UseFinder {
    Arena *arena;
    NestUses *nest;
    Map visits;
} UseFinder;

static const RefUse IRREGULAR = {.kind = USE_IRREGULAR};

static RefUse identity(const Type *type, UseKind kind) {
    RefUse path = {.kind = kind};
    for (int axis = 0; axis < type->rank; axis++)
        path.axes[axis] = type->shape[axis] == 1 ? -1 : axis;
    return path;
}

static void add_use(UseFinder *finder, const Value *ref, RefUse use, bool is_write) {
    use.ref = ref;
    use.is_write = is_write;
    VEC_PUSH(finder->arena, &finder->nest->uses, use);
}

// An operand's long axis that no axis of the result runs along has been split, merged or indexed.
static RefUse through_rearrangement(const Op *op, const RefUse *path) {
    const Type *from = ir_operand(op, 0)->type, *to = ir_result(op)->type;
    RefUse inner = identity(from, path->kind);
    unsigned found = 0;
    int sources[LIMIT_RANK] = {0};
    op_source_axes(op, sources);
    for (int axis = 0; axis < to->rank; axis++)
        if (sources[axis] >= 0 && to->shape[axis] > 1) {
            inner.axes[sources[axis]] = path->axes[axis];
            found |= 1U << sources[axis];
        }
    return path->kind == USE_IRREGULAR || op->opcode == OP_SLICE || found != type_long_axes(from) ? IRREGULAR
                                                                                                  : inner;
}

static bool is_new_visit(UseFinder *finder, const Value *value, const RefUse *path) {
    Visit *first = map_get(&finder->visits, value);
    for (const Visit *visit = first; visit; visit = visit->next)
        if (visit->path.kind == path->kind && memcmp(visit->path.axes, path->axes, sizeof path->axes) == 0)
            return false;
    map_put(finder->arena, &finder->visits, value,
            arena_copy(finder->arena, &(Visit){*path, first}, sizeof(Visit)));
    return true;
}

static void visit_operands(UseFinder *finder, const Op *op, RefUse path);

static void visit(UseFinder *finder, const Value *value, RefUse path) {
    if (value->type->is_ref)
        add_use(finder, value, path, false);
    else if (type_is_tile(value->type) && value->op && is_new_visit(finder, value, &path))
        visit_operands(finder, value->op, path);
}

static void visit_operands(UseFinder *finder, const Op *op, RefUse path) {
    bool is_pointwise = op->opcode == OP_ELEMENTWISE || op->opcode == OP_LOAD;
    if (op->opcode == OP_DOT)
        finder->nest->root = op;
    for (int i = 0; i < op->operands.count; i++)
        visit(finder, ir_operand(op, i),
              is_pointwise                     ? path
              : op_rearranges(op) && i == 0    ? through_rearrangement(op, &path)
              : op->opcode == OP_DOT && i == 0 ? identity(ir_operand(op, 0)->type, USE_LEFT)
                                               : IRREGULAR);
}

static void visit_reduction(UseFinder *finder, const Op *op, const Value *destination) {
    NestUses *nest = finder->nest;
    nest->root = op;
    nest->domain = ir_operand(op, 0)->type;
    nest->reduced = op->opcode == OP_REDUCE ? op->as.reduction.axes : 1U << op->as.axis;
    RefUse all = identity(nest->domain, USE_POINTWISE), kept = {.kind = USE_POINTWISE};
    visit(finder, ir_operand(op, 0), all);
    for (int axis = 0, count = 0; axis < nest->domain->rank; axis++)
        if (!(nest->reduced >> axis & 1))
            kept.axes[count++] = all.axes[axis];
    if (destination)
        add_use(finder, destination, kept, true);
    Fusion fusion = fusion_of(finder->arena, ir_operand(op, 0));
    nest->lane_axis = fusion_lane_axis(&fusion, ir_operand(op, 0));
}

static void visit_store(UseFinder *finder, const Op *op) {
    const Value *value = ir_operand(op, 1);
    if (type_is_tile(value->type) && value->op && op_has(value->op, TRAIT_REDUCES)) {
        visit_reduction(finder, value->op, ir_operand(op, 0));
        return;
    }
    RefUse path = identity(value->type, USE_POINTWISE);
    finder->nest->domain = value->type;
    finder->nest->lane_axis = type_inner_axis(value->type);
    for (int i = 1; i < op->operands.count; i++)
        visit(finder, ir_operand(op, i), path);
    add_use(finder, ir_operand(op, 0), path, true);
}

bool scatter_is_atomic(const Op *op) {
    Dtype dtype = ir_operand(op, 0)->type->dtype;
    bool is_aligned = storage_of(ir_operand(op, 0))->type->dtype == dtype; // a bitcast view may not be
    return op->opcode == OP_SCATTER_ADD && dtype_is_integer(dtype) && dtype_bits(dtype) >= 32 && is_aligned;
}

// Two positions of the index tiles may name one element, and then their order matters.
static void describe_scatter(NestUses *nest, const Op *op) {
    nest->domain = ir_operand(op, 1 + op->as.indexed.count)->type;
    nest->lane_axis = type_inner_axis(nest->domain);
    if (!scatter_is_atomic(op))
        nest->sequential = ((1U << ir_operand(op, 1)->type->rank) - 1) << op->as.indexed.axis;
}

// The arrays in global memory decide, since scratch may turn out to be registers. One that is much smaller
// than the nest, such as a gather's indices, has little traffic and no say.
static int choose_vector(NestUses *nest) {
    int widest[2] = {0, 1};
    for (int i = 0; i < nest->uses.count; i++) {
        const Value *ref = nest->uses.items[i].ref;
        bool is_small =
            type_is_static(ref->type) && type_count(ref->type) * VECTOR_BYTES <= type_count(nest->domain);
        int *size = &widest[storage_of(ref)->op || is_small];
        *size = (int)greatest(*size, dtype_size(ref->type->dtype));
    }
    nest->moves_arrays = widest[0];
    if (nest->lane_axis < 0 || nest->sequential >> nest->lane_axis & 1)
        return 1;
    int64_t extent = nest->domain->shape[nest->lane_axis];
    return (int)least(VECTOR_BYTES / (widest[0] ? widest[0] : widest[1]), greatest(extent & -extent, 1));
}

NestUses nest_uses_of(Arena *arena, const Op *op) {
    NestUses nest = {.op = op, .domain = type_scalar(DTYPE_BOOL), .lane_axis = -1};
    UseFinder finder = {.arena = arena, .nest = &nest};
    if (!op_runs_in_place(op) || op->regions.count || ir_synchronises(op) ||
        (op_has(op, TRAIT_GPU) && op->opcode != OP_ASYNC_COPY))
        return nest;
    if (op->opcode == OP_STORE) {
        visit_store(&finder, op);
    } else if (op_has(op, TRAIT_REDUCES)) {
        visit_reduction(&finder, op, NULL);
    } else if (op->results.count) {
        visit_operands(&finder, op, identity(nest.domain, USE_POINTWISE));
    } else {
        for (int i = 0; i < op->operands.count; i++)
            if (ir_writes_operand(op, i))
                add_use(&finder, ir_operand(op, i), IRREGULAR, true);
            else
                visit(&finder, ir_operand(op, i), IRREGULAR);
    }
    if (op->opcode == OP_SCATTER || op->opcode == OP_SCATTER_ADD)
        describe_scatter(&nest, op);
    if (op->opcode == OP_ASYNC_COPY) {
        nest.domain = ir_operand(op, 0)->type;
        nest.lane_axis = type_inner_axis(nest.domain);
    }
    nest.vector = choose_vector(&nest);
    return nest;
}
