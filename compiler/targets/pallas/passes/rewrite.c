// The walk, and the builders.
#include "targets/pallas/passes/rewrite.h"

#include "passes/simplify.h"
#include "support/integer.h"
#include "targets/target.h"
#include "tso/layout.h"

bool rewrite_replace(Rewriter *r, const Value *old, Value *value) {
    if (!value->name && value->op && !value->type->is_ref)
        value->name = old->name;
    map_put(r->arena, &r->replacements, old, value);
    return true;
}

static bool merge_views(Rewriter *r, Op *op) {
    Value *view = ir_result(op);
    if (view->type->space != ir_operand(op, 0)->type->space)
        rewrite_set_space(r->arena, view, ir_operand(op, 0)->type->space);
    Value *merged = op->opcode == OP_VIEW ? simplify(r->arena, op) : view;
    return merged != view && rewrite_replace(r, view, merged);
}

static void expose_semaphores(Op *op, void *data) {
    Rewriter *r = data;
    for (int i = REMOTE_RECEIVED; ir_is_remote_copy(op) && i <= REMOTE_SENT; i++)
        map_put(r->arena, &r->exposed, storage_of(ir_operand(op, i)), op);
}

static void expose_destination(Op *op, void *data) {
    Rewriter *r = data;
    if (op->opcode == OP_COPY_START && map_get(&r->exposed, storage_of(ir_operand(op, 2))))
        map_put(r->arena, &r->exposed, storage_of(ir_operand(op, 1)), op);
}

static void walk(Rewriter *r, Region *region, Rule *rule) {
    for (Op *op = region->first, *next; op; op = next) {
        for (int i = 0; i < op->operands.count; i++)
            for (Value *mapped; (mapped = map_get(&r->replacements, ir_operand(op, i)));)
                op->operands.items[i] = mapped;
        if (op->opcode == OP_GRID && !r->launch) {
            ir_walk(ir_grid_body(op), expose_semaphores, r);
            ir_walk(ir_grid_body(op), expose_destination, r);
        }
        const Op *previous = op->previous;
        r->builder = ir_builder_before(r->arena, op);
        if ((op_has(op, TRAIT_VIEW) && merge_views(r, op)) || rule(r, op)) {
            ir_remove(op);
            next = previous ? previous->next : region->first;
            continue;
        }
        Op *launch = r->launch;
        bool in_body = r->in_body;
        for (int i = 0; i < op->regions.count; i++) {
            r->launch = !launch && op->opcode == OP_GRID ? op : launch;
            r->in_body = op->opcode == OP_GRID ? i == 0 : in_body;
            walk(r, op->regions.items[i], rule);
        }
        r->launch = launch;
        r->in_body = in_body;
        next = op->next;
    }
}

void rewrite_module(Module *module, const PassOptions *options, Rule *rule) {
    module->is_lowered = true;
    for (int i = 0; i < module->funcs.count; i++)
        walk(&(Rewriter){.arena = module->context->arena,
                         .func = module->funcs.items[i],
                         .chip = chip_find(options->backend->tpu.chip)},
             module->funcs.items[i]->body, rule);
}

void rewrite_inline(Rewriter *r, Region *region) {
    while (region->first != region->last) {
        Op *op = region->first;
        ir_remove(op);
        ir_insert(&r->builder, op);
    }
}

Builder rewrite_enter(Rewriter *r, const Op *op, int region) {
    Builder outer = r->builder;
    r->builder = ir_builder_inside(r->arena, op, region);
    return outer;
}

void rewrite_leave(Rewriter *r, Builder outer, int count, Value *const *yielded) {
    ir_build_yield(&r->builder, count, yielded);
    r->builder = outer;
}

// ---- Arithmetic

Value *make_number(Rewriter *r, Dtype dtype, double number) {
    return ir_build_constant(&r->builder, dtype,
                             dtype_is_float(dtype) ? (Scalar){.f = number} : (Scalar){.i = (int64_t)number});
}

Value *make_index(Rewriter *r, int64_t index) {
    return ir_build_index(&r->builder, index);
}

Value *make_cast(Rewriter *r, Value *x, Dtype dtype) {
    return x->type->dtype == dtype ? x : simplify_built(r->arena, ir_build_cast(&r->builder, x, dtype));
}

Value *make_bitcast(Rewriter *r, Value *x, Dtype dtype) {
    return x->type->dtype == dtype
               ? x
               : ir_build_elementwise(&r->builder, ELEMENTWISE_BITCAST, dtype, (Value *[3]){x});
}

static void broadcast_together(Rewriter *r, int count, Value **values) {
    Type joint = {.rank = 0};
    for (int i = 0; i < count; i++)
        joint.rank = (int)greatest(joint.rank, values[i]->type->rank);
    for (int back = 1; back <= joint.rank; back++) {
        joint.shape[joint.rank - back] = 1;
        for (int i = 0; i < count; i++) {
            const Type *type = values[i]->type;
            if (back <= type->rank && type->shape[type->rank - back] != 1)
                joint.shape[joint.rank - back] = type->shape[type->rank - back];
        }
    }
    for (int i = 0; i < count; i++)
        values[i] = make_like(r, values[i], &joint);
}

Value *make_binary(Rewriter *r, Elementwise operation, Value *a, Value *b) {
    Value *operands[] = {a, b};
    broadcast_together(r, 2, operands);
    return simplify_built(r->arena, ir_build_binary(&r->builder, operation, operands[0], operands[1]));
}

Value *make_with(Rewriter *r, Elementwise operation, Value *a, double number) {
    return make_binary(r, operation, a, make_number(r, a->type->dtype, number));
}

Value *make_select(Rewriter *r, Value *condition, Value *yes, Value *no) {
    Value *operands[] = {condition, yes, no};
    broadcast_together(r, 3, operands);
    return simplify_built(r->arena, ir_build_select(&r->builder, operands[0], operands[1], operands[2]));
}

Value *make_both(Rewriter *r, Value *a, Value *b) {
    return a ? MAKE(r, AND, a, b) : b;
}

// ---- Shapes

Value *make_like(Rewriter *r, Value *x, const Type *type) {
    return type_same_shape(x->type, type)
               ? x
               : simplify_built(r->arena, ir_build_broadcast(&r->builder, x, type->rank, type->shape));
}

Value *make_reshape(Rewriter *r, Value *x, const Type *type) {
    Scalar constant;
    if (ir_constant(x, &constant))
        return ir_build_splat(&r->builder, type_tile(r->arena, x->type->dtype, type->rank, type->shape),
                              constant);
    return ir_build_reshape(&r->builder, x, type->rank, type->shape);
}

Value *make_positions(Rewriter *r, const Type *type, int axis) {
    int64_t shape[LIMIT_RANK];
    for (int i = 0; i < type->rank; i++)
        shape[i] = i == axis ? type->shape[i] : 1;
    return ir_build_iota(&r->builder, type->rank, shape, axis);
}

static Part all_of(Value *x) {
    Part part = {.whole = x};
    for (int axis = 0; axis < x->type->rank; axis++)
        part.axes[axis] = (PartAxis){.length = x->type->shape[axis], .size = x->type->sizes[axis], .step = 1};
    return part;
}

Value *make_strip(Rewriter *r, Value *x, int axis, int64_t start, int64_t length) {
    Part part = all_of(x);
    part.axes[axis] = (PartAxis){.start = make_index(r, start), .length = length, .step = 1};
    return make_part(r, x, part.axes);
}

Value *make_strided(Rewriter *r, Value *x, int axis, int64_t length, int64_t step) {
    Part part = all_of(x);
    part.axes[axis] = (PartAxis){
        .start = make_index(r, step < 0 ? (1 - length) * step : 0), .length = length, .step = step};
    return step == 1 ? make_strip(r, x, axis, 0, length) : make_part(r, x, part.axes);
}

Value *make_padded(Rewriter *r, Value *x, int axis, int64_t length, double fill) {
    Type rest = *x->type;
    rest.shape[axis] = length - rest.shape[axis];
    if (rest.shape[axis] <= 0)
        return x;
    Value *tiles[] = {x, make_like(r, make_number(r, rest.dtype, fill), &rest)};
    return ir_build_concat(&r->builder, 2, tiles, axis);
}

static int64_t register_extent(const Type *type, int axis) {
    return axis == type->rank - 1 ? CHIP_LANES : axis == type->rank - 2 ? CHIP_SUBLANES : 1;
}

Value *make_aligned(Rewriter *r, Value *x) {
    for (int axis = x->type->rank - 1; axis >= 0; axis--)
        x = make_padded(r, x, axis, round_up(x->type->shape[axis], register_extent(x->type, axis)), 0);
    return x;
}

Value *make_cropped(Rewriter *r, Value *x, const Type *type) {
    Part part = all_of(x);
    for (int axis = 0; axis < type->rank; axis++)
        part.axes[axis] = (PartAxis){.length = type->shape[axis], .size = type->sizes[axis], .step = 1};
    return make_part(r, x, part.axes);
}

Value *make_roll(Rewriter *r, Value *x, int axis, int64_t shift) {
    return simplify_built(r->arena, ir_build_roll(&r->builder, x, make_index(r, shift), axis));
}

Value *make_shifted(Rewriter *r, Value *x, int axis, Value *start, int64_t length) {
    int64_t extent = x->type->shape[axis];
    Scalar known;
    if (extent == 1) {
        Type type = *x->type;
        type.shape[axis] = length;
        return make_like(r, x, &type);
    }
    bool is_known = ir_constant(start, &known);
    if (is_known && known.i >= 0 && known.i + length <= extent)
        return make_strip(r, x, axis, known.i, length);
    x = make_padded(r, x, axis,
                    round_up(greatest(extent, length), is_known ? 1 : register_extent(x->type, axis)), 0);
    x = ir_build_roll(&r->builder, x, MAKE(r, SUB, make_index(r, 0), start), axis);
    return make_strip(r, x, axis, 0, length);
}

static Value *has_bit(Rewriter *r, Value *x, int64_t bit) {
    return MAKE_WITH(r, NE, MAKE_WITH(r, AND, x, bit), 0);
}

// Both of these move by one power of two at a time, as the compress and expand networks for bits do. In that
// order, no element lands on one that is still needed.
Value *make_expanded(Rewriter *r, Value *x, int axis, Value *source, int64_t furthest) {
    Value *distance = MAKE(r, SUB, make_positions(r, x->type, axis), source);
    for (int64_t bit = round_up_to_power_of_two(furthest + 1) / 2; bit > 0; bit /= 2) {
        Value *moves = has_bit(r, distance, bit);
        x = make_select(r, moves, make_roll(r, x, axis, bit), x);
    }
    return x;
}

Value *make_compressed(Rewriter *r, Value *x, int axis, Value *distance, int64_t furthest) {
    for (int64_t bit = 1; bit <= furthest; bit *= 2) {
        Value *arriving = make_roll(r, distance, axis, -bit), *arrives = has_bit(r, arriving, bit);
        x = make_select(r, arrives, make_roll(r, x, axis, -bit), x);
        Value *leaves = has_bit(r, distance, bit);
        distance = make_select(r, arrives, arriving, make_select(r, leaves, make_index(r, 0), distance));
    }
    return x;
}

// ---- Memory

Value *make_part(Rewriter *r, Value *whole, const PartAxis *axes) {
    Type type = {.is_ref = whole->type->is_ref, .dtype = whole->type->dtype, .space = whole->type->space};
    Subscript items[LIMIT_RANK];
    Value *starts[LIMIT_RANK];
    for (int axis = 0; axis < whole->type->rank; axis++) {
        items[axis] = (Subscript){axes[axis].is_point ? SUBSCRIPT_POINT : SUBSCRIPT_RANGE, axes[axis].step};
        starts[axis] = axes[axis].start ? axes[axis].start : make_index(r, 0);
        if (!axes[axis].is_point) {
            type.sizes[type.rank] = axes[axis].size;
            type.shape[type.rank++] = axes[axis].length;
        }
    }
    if (whole->type->rank == 0)
        return whole;
    return simplify_built(r->arena, ir_build_subscripts(&r->builder, whole, type_keep(r->arena, &type),
                                                        whole->type->rank, items, starts));
}

static const Type *ref_type(Arena *arena, const Type *type, Space space) {
    Type ref = *type;
    ref.is_ref = true;
    ref.space = space;
    ref.tiling = (Tiling){0, 0};
    return type_keep(arena, &ref);
}

Value *make_scratch(Rewriter *r, const Type *type, Space space, const char *name) {
    return ir_build_scratch(&r->builder, ref_type(r->arena, type, space), name);
}

Value *make_lasting_scratch(Rewriter *r, Op *launch, const Type *type, Space space, const char *name) {
    Builder outside = ir_builder_before(r->arena, launch);
    Value *pattern = ir_build_scratch(&outside, ref_type(r->arena, type, space), name);
    Value *ref = ir_bind_whole(r->arena, launch, pattern, ROLE_SCRATCH, space);
    launch->as.grid->bindings.items[launch->as.grid->bindings.count - 1].span = r->builder.span;
    return ref;
}

Value *make_padded_operand(Rewriter *r, Op *launch, int binding, const Type *type) {
    Value *seen = ir_grid_block(launch, binding), *source = ir_grid_source(launch, binding);
    Role role = launch->as.grid->bindings.items[binding].role;
    Builder outer = r->builder;
    r->builder = (Builder){r->arena, launch->parent, launch, launch->as.grid->bindings.items[binding].span};
    Value *padded = make_scratch(r, type, SPACE_HBM, arena_format(r->arena, "%s_padded", seen->name));
    launch->operands.items[launch->as.grid->axis_count + binding] = padded;
    if (role != ROLE_SCRATCH)
        ir_build_copy(&r->builder, source, make_cropped(r, padded, source->type));
    r->builder.before = launch->next;
    if (role == ROLE_OUT || role == ROLE_INOUT)
        ir_build_copy(&r->builder, make_cropped(r, padded, source->type), source);
    r->builder = outer;
    Value *larger = ir_grid_body(launch)->arguments.items[seen->index] =
        arena_copy(r->arena, seen, sizeof *seen);
    larger->type = padded->type;
    return larger;
}

void rewrite_set_space(Arena *arena, Value *ref, Space space) {
    ref->type = ref_type(arena, ref->type, space);
}
