// mosaic-accesses: a load or a store that Mosaic cannot address takes a *cover* instead: the smallest part of
// the ref around it that Mosaic can. Rolls and slices then get from the cover to the elements, and a store
// selects between those and what the cover held. A cover of hbm goes through a buffer.
//
//     store %o[%i], %v      =>     %old: i32[8] = load %o
//                                  store %o, select (eq (iota), %i), (broadcast %v), %old
#include "analysis/congruence.h"
#include "support/integer.h"
#include "targets/pallas/passes/rewrite.h"
#include "tso/layout.h"

#include <stdlib.h>

typedef struct Cover {
    Part wanted;
    PartAxis axes[LIMIT_RANK];  // of the ref; none is a point
    Value *offsets[LIMIT_RANK]; // of the lowest position that is wanted; NULL where the two are the same
    bool is_larger;
} Cover;

static bool can_take(const Rewriter *r, const Type *ref, int axis, const PartAxis *part) {
    return ref->space == SPACE_HBM ? mosaic_can_copy_axis(r->chip, ref, axis, part)
                                   : mosaic_can_address(r->chip, ref, axis, part);
}

// A mask lets a view reach past its ref.
static bool is_inside(const Type *ref, int axis, const PartAxis *part) {
    int64_t start;
    return part_axis_start(part, &start) && start >= 0 && start + part->length <= ref->shape[axis];
}

// What a cover along this axis starts and ends at a multiple of.
static int64_t granule(const Rewriter *r, const Type *ref, int axis, const PartAxis *part) {
    PartAxis one = {.start = part->start, .length = 1, .step = 1};
    return can_take(r, ref, axis, &one) && (ref->space != SPACE_HBM || axis < ref->rank - 2)
               ? 1
               : mosaic_tile(r->chip, ref, axis);
}

static Value *lowest_position(Rewriter *r, const PartAxis *part) {
    Value *start = part->start ? part->start : make_index(r, 0);
    return part->step < 0 ? MAKE_WITH(r, SUB, start, part_axis_span(part) - 1) : start;
}

// Returns false if that needs an extent that is not known.
static bool cover_axis(Rewriter *r, Cover *cover, int axis) {
    const Type *ref = cover->wanted.whole->type;
    const PartAxis *part = &cover->wanted.axes[axis];
    Value *low = lowest_position(r, part), *start;
    int64_t extent = ref->shape[axis], span = part_axis_span(part);
    int64_t unit = granule(r, ref, axis, &(PartAxis){.start = low});
    Scalar known;
    int64_t slack = ir_constant(low, &known)       ? known.i & (unit - 1)
                    : is_known_multiple(low, unit) ? 0
                                                   : unit - 1;
    int64_t length = round_up(span + slack, unit);
    if (extent == EXTENT_DYNAMIC && length > 1)
        return false;
    if (extent != EXTENT_DYNAMIC && (length >= extent || extent % unit)) {
        start = make_index(r, 0);
        length = extent;
    } else {
        Value *last = MAKE_WITH(r, SUB, ir_build_size(&r->builder, type_extent(r->arena, ref, axis)), length);
        start = MAKE_WITH(r, MAX, MAKE(r, MIN, MAKE_WITH(r, AND, low, -unit), last), 0);
    }
    cover->axes[axis] = (PartAxis){.start = start, .length = length, .step = 1};
    cover->offsets[axis] = length > 1 || span > 1 ? MAKE(r, SUB, low, start) : NULL;
    cover->is_larger |= cover->offsets[axis] != NULL;
    return true;
}

static bool is_covered_already(const Rewriter *r, const Part *wanted, int axis, bool is_masked) {
    const Type *ref = wanted->whole->type;
    return wanted->is_everything || (can_take(r, ref, axis, &wanted->axes[axis]) &&
                                     (!is_masked || is_inside(ref, axis, &wanted->axes[axis])));
}

static bool find_cover(Rewriter *r, const Op *op, Cover *cover) {
    *cover = (Cover){.wanted = part_of(ir_operand(op, 0))};
    const Type *ref = cover->wanted.whole->type;
    for (int axis = 0; axis < ref->rank; axis++) {
        cover->axes[axis] = cover->wanted.axes[axis];
        cover->axes[axis].is_point = false;
        if (!is_covered_already(r, &cover->wanted, axis, ir_mask(op)) && !cover_axis(r, cover, axis))
            return false;
    }
    return true;
}

static Value *make_buffer(Rewriter *r, const Value *covered) {
    return make_scratch(r, covered->type, covered->type->rank ? SPACE_VMEM : SPACE_SMEM, "staged");
}

static Value *load_cover(Rewriter *r, Value *covered) {
    if (covered->type->space != SPACE_HBM)
        return ir_build_load(&r->builder, covered);
    Value *buffer = make_buffer(r, covered);
    ir_build_copy(&r->builder, covered, buffer);
    return ir_build_load(&r->builder, buffer);
}

// The IR does not roll the types that are only for storing.
static Value *movable(Rewriter *r, Value *x) {
    return dtype_is_narrow(x->type->dtype) ? make_cast(r, x, dtype_widened(x->type->dtype)) : x;
}

static Value *load_through(Rewriter *r, const Op *op, const Cover *cover) {
    Value *x = load_cover(r, make_part(r, cover->wanted.whole, cover->axes));
    x = cover->is_larger ? movable(r, x) : x;
    for (int axis = 0; axis < cover->wanted.whole->type->rank; axis++) {
        const PartAxis *part = &cover->wanted.axes[axis];
        if (cover->offsets[axis])
            x = make_strided(r, make_shifted(r, x, axis, cover->offsets[axis], part_axis_span(part)), axis,
                             part->length, part->step);
    }
    x = make_cast(r, make_reshape(r, x, ir_result(op)->type), ir_result(op)->type->dtype);
    return ir_mask(op) ? make_select(r, ir_mask(op), x, ir_operand(op, 2)) : x;
}

// Puts each element where it belongs in the cover. The other positions get anything.
static Value *spread_over(Rewriter *r, Value *x, const Cover *cover, const Type *covered) {
    Type wanted = {.rank = covered->rank};
    for (int axis = 0; axis < covered->rank; axis++)
        wanted.shape[axis] = cover->wanted.axes[axis].length;
    Value *source = ir_defined_by(x, OP_BROADCAST) ? ir_operand(x->op, 0) : x;
    if (source->type->rank == 0)
        return make_like(r, source, covered);
    Dtype dtype = x->type->dtype;
    x = make_reshape(r, cover->is_larger ? movable(r, x) : x, &wanted);
    for (int axis = 0; axis < covered->rank; axis++) {
        const PartAxis *part = &cover->wanted.axes[axis];
        int64_t span = part_axis_span(part);
        if (!cover->offsets[axis])
            continue;
        if (part->step < 0)
            x = make_strided(r, x, axis, part->length, -1);
        if (span > part->length) {
            x = make_padded(r, x, axis, span, 0);
            x = make_expanded(r, x, axis,
                              MAKE_WITH(r, DIV, make_positions(r, x->type, axis), llabs(part->step)),
                              span - part->length);
        }
        x = make_shifted(r, x, axis, MAKE(r, SUB, make_index(r, 0), cover->offsets[axis]),
                         covered->shape[axis]);
    }
    return make_cast(r, x, dtype);
}

// Which of the cover's elements are stored; NULL for all.
static Value *stored_positions(Rewriter *r, const Op *op, const Cover *cover, const Type *covered) {
    Value *mask = ir_mask(op) ? spread_over(r, ir_mask(op), cover, covered) : NULL;
    for (int axis = 0; axis < covered->rank; axis++) {
        const PartAxis *part = &cover->wanted.axes[axis];
        if (!cover->offsets[axis])
            continue;
        Value *positions = make_positions(r, covered, axis);
        if (part->length == 1) {
            mask = make_both(r, mask, MAKE(r, EQ, positions, cover->offsets[axis]));
            continue;
        }
        Value *at = MAKE(r, SUB, positions, cover->offsets[axis]);
        mask = make_both(r, mask, MAKE_WITH(r, GE, at, 0));
        mask = make_both(r, mask, MAKE_WITH(r, LT, at, part_axis_span(part)));
        if (llabs(part->step) > 1)
            mask = make_both(r, mask, MAKE_WITH(r, EQ, MAKE_WITH(r, MOD, at, llabs(part->step)), 0));
    }
    return mask ? make_like(r, mask, covered) : NULL;
}

static void store_through(Rewriter *r, const Op *op, const Cover *cover) {
    Value *covered = make_part(r, cover->wanted.whole, cover->axes);
    Value *x = spread_over(r, ir_operand(op, 1), cover, covered->type);
    Value *mask = stored_positions(r, op, cover, covered->type);
    Value *target = covered->type->space == SPACE_HBM ? make_buffer(r, covered) : covered;
    if (mask && target != covered)
        ir_build_copy(&r->builder, covered, target);
    ir_build_store(&r->builder, target,
                   mask ? make_select(r, mask, x, ir_build_load(&r->builder, target)) : x, NULL);
    if (target != covered)
        ir_build_copy(&r->builder, target, covered);
}

// A mask on one element is a branch.
static bool branch_on_mask(Rewriter *r, const Op *op) {
    Op *branch = ir_build_if(&r->builder, ir_mask(op));
    int results = op->results.count;
    Builder outer = rewrite_enter(r, branch, 0);
    Value *loaded = results ? ir_build_load(&r->builder, ir_operand(op, 0)) : NULL;
    if (!results)
        ir_build_store(&r->builder, ir_operand(op, 0), ir_operand(op, 1), NULL);
    rewrite_leave(r, outer, results, &loaded);
    rewrite_leave(r, rewrite_enter(r, branch, 1), results, op->operands.items + 2);
    return !results ||
           rewrite_replace(r, ir_result(op), ir_add_result(r->arena, branch, ir_result(op)->type));
}

// The axes of an array along which every write so far has been at the core's own index.
typedef struct OwnAxes {
    const Value *array, *core;
    unsigned axes;
} OwnAxes;

static void narrow_own_axes(Op *op, void *data) {
    OwnAxes *own = data;
    for (int i = 0; i < op->operands.count; i++) {
        if (!ir_writes_operand(op, i) || ir_view_root(ir_operand(op, i)) != own->array)
            continue;
        Part part = part_of(ir_operand(op, i));
        for (int axis = 0; axis < own->array->type->rank; axis++)
            if (part.whole != own->array || part.axes[axis].start != own->core || part.axes[axis].length != 1)
                own->axes &= ~(1u << axis);
    }
}

// Notes each array that core c only writes as `array[c]`, along an axis that is not tiled. Two cores' covers
// of it never meet.
static void note_arrays_apart(Rewriter *r, const Op *mesh) {
    Scalar cores;
    if (!ir_constant(ir_operand(mesh, 0), &cores))
        return;
    for (int i = 0; i < mesh->as.grid->bindings.count; i++) {
        Value *array = ir_grid_block(mesh, i);
        OwnAxes own = {array, ir_grid_body(mesh)->arguments.items[0], 0};
        for (int axis = 0; axis < array->type->rank - 2; axis++)
            own.axes |= (unsigned)(array->type->shape[axis] >= cores.i) << axis;
        ir_walk(ir_grid_body(mesh), narrow_own_axes, &own);
        if (own.axes)
            map_put(r->arena, &r->notes, array, array);
    }
}

static bool rewrite_access(Rewriter *r, Op *op) {
    if (op->opcode == OP_GRID && op->as.grid->kind != GRID_STEPS)
        note_arrays_apart(r, op);
    if (op->opcode != OP_LOAD && op->opcode != OP_STORE)
        return false;
    Value *ref = ir_operand(op, 0), *whole = part_of(ref).whole;
    if (ir_mask(op) && ref->type->rank == 0)
        return branch_on_mask(r, op);
    bool is_hopeless = whole != ir_view_root(ref) || type_count(ref->type) == 0 ||
                       type_count(whole->type) == 0 ||
                       (whole->type->space == SPACE_SMEM && whole->type->rank > 0);
    Cover cover;
    if (!r->in_body || is_hopeless || mosaic_can_access(r->chip, op) || !find_cover(r, op, &cover))
        return false;
    if (op->opcode == OP_LOAD)
        return rewrite_replace(r, ir_result(op), load_through(r, op, &cover));
    // Another core may be writing the rest of the cover.
    if ((cover.is_larger || ir_mask(op)) && map_get(&r->exposed, storage_of(whole)))
        return false;
    if (whole->type->space == SPACE_HBM && (cover.is_larger || ir_mask(op)) && !map_get(&r->notes, whole)) {
        if (r->launch->as.grid->kind != GRID_STEPS)
            return false;
        r->launch->as.grid->parallel_count = 0;
    }
    store_through(r, op, &cover);
    return true;
}

static void run(Module *module, const PassOptions *options) {
    rewrite_module(module, options, rewrite_access);
}

const Pass PASS_MOSAIC_ACCESSES = {
    "mosaic-accesses", "load and store aligned parts of refs, and roll or mask the rest", false, run};
