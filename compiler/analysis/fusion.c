// Costs, shapes and leaves of fused expressions.
#include "analysis/fusion.h"

#include "analysis/dataflow.h"

#include <math.h>

bool op_is_fusion_root(const Op *op) {
    return op_has(op, TRAIT_FUSION_ROOT) && !(op->opcode == OP_CONCAT && op->as.is_fused_concat);
}

bool op_sums_integer_rows(const Op *op) {
    if (op->opcode != OP_REDUCE || op->as.reduction.combine != ELEMENTWISE_ADD)
        return false;
    const Type *type = ir_operand(op, 0)->type;
    return (type->dtype == DTYPE_I32 || type->dtype == DTYPE_U32) &&
           op->as.reduction.axes >> (type->rank - 1) && type->shape[type->rank - 1] > 1;
}

int op_concat_grain(const Op *concat) {
    int64_t lengths = FUSED_CONCAT_LENGTH;
    for (int i = 0; i < concat->operands.count; i++)
        lengths |= ir_operand(concat, i)->type->shape[concat->as.axis];
    return (int)(lengths & -lengths);
}

bool op_interleaves(const Op *op) {
    const Op *concat = op->opcode == OP_RESHAPE ? ir_defined_by(ir_operand(op, 0), OP_CONCAT) : NULL;
    if (!concat)
        return false;
    const Type *from = ir_result(concat)->type, *to = ir_result(op)->type;
    int count = concat->operands.count;
    bool interleaves = to->rank > 0 && from->rank == to->rank + 1 && concat->as.axis == to->rank &&
                       count <= MOST_INTERLEAVED;
    for (int i = 0; interleaves && i < count; i++)
        interleaves = ir_operand(concat, i)->type->shape[to->rank] == 1;
    for (int axis = 0; interleaves && axis < to->rank - 1; axis++)
        interleaves = from->shape[axis] == to->shape[axis];
    return interleaves;
}

bool op_runs_in_place(const Op *op) {
    return op->results.count != 1 || op->regions.count || type_is_scalar(ir_result(op)->type);
}

Scalar reduction_identity(Elementwise combine, Dtype dtype) {
    bool highest = combine == ELEMENTWISE_MIN || combine == ELEMENTWISE_AND;
    if (combine == ELEMENTWISE_ADD || combine == ELEMENTWISE_MUL) {
        int neutral = combine == ELEMENTWISE_MUL;
        return dtype_is_float(dtype) ? (Scalar){.f = neutral} : (Scalar){.i = neutral};
    }
    if (dtype_is_float(dtype))
        return (Scalar){.f = highest ? INFINITY : -INFINITY};
    uint64_t sign = dtype_is_signed(dtype) ? UINT64_C(1) << (8 * dtype_size(dtype) - 1) : 0;
    return dtype_round(dtype, (Scalar){.i = (int64_t)(sign - highest)});
}

bool op_rearranges(const Op *op) {
    return op_has(op, TRAIT_REARRANGES);
}

int op_cost(const Op *op) {
    if (op->opcode == OP_GATHER || op->opcode == OP_TAKE)
        return 4;
    if (op->opcode != OP_ELEMENTWISE)
        return op->opcode == OP_LOAD && ir_mask(op);
    static const int INSTRUCTIONS[] = {
        [COST_FREE] = 0,       [COST_SIMPLE] = 1,       [COST_DIVISION] = 6,
        [COST_REMAINDER] = 10, [COST_EXPONENTIAL] = 16, [COST_TRIGONOMETRIC] = 48};
    return INSTRUCTIONS[elementwise_info(op->as.elementwise.operation)->cost];
}

static void reshape_source_axes(const Type *from, const Type *to, int axes[]) {
    int64_t before = 1, source_before = 1;
    for (int axis = 0, source = 0; axis < to->rank; before *= to->shape[axis++]) {
        while (source < from->rank && (source_before < before || from->shape[source] == 1))
            source_before *= from->shape[source++];
        bool same = source < from->rank && source_before == before && from->shape[source] == to->shape[axis];
        axes[axis] = same ? source : -1;
    }
}

void op_source_axes(const Op *op, int axes[LIMIT_RANK]) {
    const Type *from = ir_operand(op, 0)->type, *to = ir_result(op)->type;
    if (op->opcode == OP_RESHAPE) {
        reshape_source_axes(from, to, axes);
    } else if (op->opcode == OP_TRANSPOSE) {
        for (int axis = 0; axis < to->rank; axis++)
            axes[axis] = op->as.permutation[axis];
    } else if (op->opcode == OP_BROADCAST) {
        for (int axis = 0, source = from->rank - to->rank; axis < to->rank; axis++, source++)
            axes[axis] = source >= 0 && from->shape[source] == to->shape[axis] ? source : -1;
    } else {
        for (int i = 0, axis = 0, source = 0; i < op->as.subscripts.count; i++) {
            SubscriptKind kind = op->as.subscripts.items[i].kind;
            if (kind != SUBSCRIPT_POINT)
                axes[axis++] = kind == SUBSCRIPT_RANGE ? source : -1;
            source += kind != SUBSCRIPT_NEW;
        }
    }
}

int view_leading_axis(const Op *op, int axis) {
    int sources[LIMIT_RANK] = {0};
    op_source_axes(op, sources);
    const Subscript *item = op->as.subscripts.items;
    for (int seen = 0; item->kind == SUBSCRIPT_POINT || seen++ < axis;)
        item++;
    Scalar start;
    bool leads = item->kind == SUBSCRIPT_RANGE && item->step == 1 &&
                 ir_constant(ir_operand(op, 1 + sources[axis]), &start) && start.i == 0;
    return leads ? sources[axis] : -1;
}

void op_followed_axes(const Op *op, int operand, int axes[LIMIT_RANK]) {
    Opcode opcode = op->opcode;
    int rank = ir_result(op)->type->rank;
    for (int axis = 0; axis < rank; axis++)
        axes[axis] =
            opcode == OP_ELEMENTWISE || opcode == OP_DOT || (opcode == OP_LOAD && !ir_mask(op)) ? axis : -1;
    if (opcode == OP_DOT)
        axes[rank - 1 - operand] = -1;
    if (opcode == OP_REDUCE)
        for (int source = 0, axis = 0; axis < rank; source++)
            if (!(op->as.reduction.axes >> source & 1))
                axes[axis++] = source;
    if (opcode == OP_BROADCAST || opcode == OP_RESHAPE || opcode == OP_TRANSPOSE)
        op_source_axes(op, axes);
    for (int axis = 0; (opcode == OP_VIEW || opcode == OP_SLICE) && axis < rank; axis++)
        axes[axis] = view_leading_axis(op, axis);
}

static int last_of(unsigned axes, int otherwise) {
    return axes ? 31 - __builtin_clz(axes) : otherwise;
}

int type_inner_axis(const Type *type) {
    return last_of(type_long_axes(type), type->rank - 1);
}

unsigned op_vector_axes(const Op *op, unsigned (*of_operand)(void *data, const Value *operand), void *data) {
    const Type *type = ir_result(op)->type;
    unsigned all = type_long_axes(type), inner = all & 1U << last_of(all, 0), axes = all;
    if (op->opcode == OP_IOTA || (op->opcode == OP_BROADCAST && ir_operand(op, 0)->type->rank == 0))
        return all;
    if (op->opcode == OP_ELEMENTWISE) {
        for (int i = 0; i < op->operands.count; i++)
            axes &= of_operand(data, ir_operand(op, i));
        return axes;
    }
    if (!op_rearranges(op))
        return inner;
    int sources[LIMIT_RANK] = {0};
    op_source_axes(op, sources);
    unsigned good = ir_operand(op, 0)->type->rank ? of_operand(data, ir_operand(op, 0)) : 0;
    for (int axis = 0; axis < type->rank; axis++)
        if (sources[axis] < 0 ? op->opcode == OP_RESHAPE : !(good >> sources[axis] & 1))
            axes &= ~(1U << axis);
    return axes ? axes : inner;
}

typedef struct FusionWalk {
    Arena *arena;
    Fusion fusion;
    Map seen; // value -> its vector axes
} FusionWalk;

static void note_type(FusionWalk *walk, const Op *op) {
    Dtype dtype = ir_result(op)->type->dtype;
    bool computes = op->opcode == OP_ELEMENTWISE && op->as.elementwise.operation != ELEMENTWISE_BITCAST;
    int size = dtype_size(computes ? dtype_info(dtype)->compute : dtype);
    if (size > walk->fusion.widest)
        walk->fusion.widest = size;
    if (dtype == DTYPE_BOOL && !(computes && elementwise_is_comparison(op->as.elementwise.operation)))
        walk->fusion.has_masks = true;
}

static bool is_byte_table(const Type *type) {
    return type->rank == 1 && dtype_is_integer(type->dtype) && dtype_bits(type->dtype) == 8 &&
           type->shape[0] >= 0 && type->shape[0] <= 256;
}

static unsigned visit(void *data, const Value *value) {
    FusionWalk *walk = data;
    const Op *op = value->op;
    unsigned *axes = map_get(&walk->seen, value);
    if (axes || !op || !type_is_tile(value->type)) // a loop may carry a tile, until bufferize-carries
        return axes ? *axes : 0;
    note_type(walk, op);
    walk->fusion.cost += op_cost(op);
    walk->fusion.uses_positions |= op->opcode != OP_ELEMENTWISE && op->opcode != OP_LOAD &&
                                   (op->opcode != OP_BROADCAST || ir_operand(op, 0)->type->rank > 0);
    walk->fusion.has_maths |= op_cost(op) > 8;
    if (op->opcode == OP_LOAD || op->opcode == OP_GATHER)
        VEC_PUSH(walk->arena, &walk->fusion.loads, (Value *)value);
    walk->fusion.has_gathers |=
        (op->opcode == OP_GATHER || op->opcode == OP_TAKE) && !is_byte_table(ir_operand(op, 0)->type);
    if (op->opcode == OP_CONCAT &&
        (!walk->fusion.concat_grain || op_concat_grain(op) < walk->fusion.concat_grain))
        walk->fusion.concat_grain = op_concat_grain(op);
    if (op->opcode == OP_DOT)
        walk->fusion.dot = (Value *)value;
    for (int i = 0; i < op->operands.count; i++)
        visit(walk, ir_operand(op, i));
    axes = ARENA_NEW(walk->arena, unsigned);
    *axes = op_vector_axes(op, visit, walk);
    map_put(walk->arena, &walk->seen, value, axes);
    return *axes;
}

Fusion fusion_of(Arena *arena, const Value *value) {
    FusionWalk walk = {.arena = arena, .fusion.widest = dtype_size(value->type->dtype)};
    unsigned axes = visit(&walk, value);
    walk.fusion.vector_axes = axes;
    walk.fusion.has_masks |= value->type->dtype == DTYPE_BOOL;
    return walk.fusion;
}

int fusion_lane_axis(const Fusion *fusion, const Value *value) {
    return last_of(fusion->vector_axes, type_inner_axis(value->type));
}

bool fusion_reads(const Fusion *fusion, const Value *storage) {
    for (int i = 0; i < fusion->loads.count; i++)
        if (storage_of(ir_operand(fusion->loads.items[i]->op, 0)) == storage)
            return true;
    return false;
}

const Op *underlying_load(const Value *tile) {
    for (const Op *op = tile->op; op && op->results.count == 1 && type_is_tile(ir_result(op)->type);
         op = ir_operand(op, 0)->op) {
        if (op->opcode == OP_LOAD)
            return ir_mask(op) ? NULL : op;
        bool is_unary = op->opcode == OP_ELEMENTWISE ? op->operands.count == 1 : op_rearranges(op);
        if (!is_unary || op->opcode == OP_SLICE || !type_is_tile(ir_operand(op, 0)->type))
            break;
    }
    return NULL;
}
