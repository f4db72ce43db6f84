// Kernels and programs, as functions.
#include "front/kernels/grid.h"

// An operand's type, as its caller holds it. NULL on error.
static const Type *declared_type(Lower *lower, const Node *operand, Placement placement, bool is_program) {
    const char *name = operand->name->text;
    Role role = (Role)operand->tag;
    if (role == ROLE_SCRATCH)
        return lower->is_signature ? NULL : operand_scratch_type(lower, operand, placement, is_program);
    if (!operand->type)
        return lower_error(lower, operand->span, "syntax",
                           "an operand takes a type, as in %s %s: f32[8, 128]", role_name(role), name),
               NULL;
    const Type *type = operand_type(lower, operand->type, name);
    Space space = role == ROLE_SCALAR ? SPACE_SMEM : SPACE_HBM;
    bool is_placed = role == ROLE_SCALAR || is_program;
    if (!type ||
        !view_check_packing(lower, type, operand->type->span, arena_format(lower->arena, "'%s'", name)))
        return NULL;
    bool is_fixed = is_program || (role == ROLE_SCALAR && type->rank == 0);
    if (dtype_is_semaphore(type->dtype))
        lower_error(lower, operand->span, "type", "the semaphore '%s' must be scratch", name);
    else if (is_placed && placement.block)
        lower_error(lower, placement.block->span, "index-map", "%s takes no @block",
                    is_program ? "a program's operand" : "a scalar operand");
    else if (is_fixed && placement.space && placement.space != space)
        lower_error(lower, operand->annotations->span, "memory-space", "%s is in %s",
                    is_program ? "this operand of a program" : "a scalar operand of rank 0",
                    space_name(space));
    else if (role == ROLE_SCALAR && type->rank == 0)
        return type_scalar(type->dtype);
    else
        return operand_place(lower, type, space,
                             is_program && role != ROLE_SCALAR ? placement.tiling : (Tiling){0});
    return NULL;
}

// Gives operand `index` its type and declares it. Returns its value, or NULL on error.
static Value *declare_operand(Lower *lower, Func *func, const Node *operand, int index, Placement placement) {
    bool is_program = func->kind == FUNC_PROGRAM;
    Value *value = func->body->arguments.items[index];
    const Type *type = declared_type(lower, operand, placement, is_program);
    Term term = TERM_FAILED;
    func->operands.items[index].pinned = placement.is_pinned;
    if (type) {
        func->operands.items[index].stride_parts = placement.strided && type->rank;
        value->type = type;
        Storage storage = {.name = value->name,
                           .span = operand->span,
                           .role = (Role)operand->tag,
                           .value = value,
                           .is_pinned = placement.is_pinned,
                           .is_strided = placement.strided != NULL,
                           .is_unready = !is_program && operand->tag != ROLE_SCALAR};
        term = type->is_ref ? view_of_storage(lower, storage, type) : term_of(lower, value, TRAITS_RUN_TIME);
    }
    scope_declare(lower, operand->name, SYMBOL_FIXED, term);
    return type ? value : NULL;
}

// Declares the scalar operands, or the others, which a grid then binds. It also binds a scalar operand that
// the body is to see outside smem, while sizes and index maps read the operand itself.
static void declare_operands(Lower *lower, Func *func, const Node *list, bool are_scalars,
                             Placement *placements, GridPlan *plan) {
    for (int i = 0; i < node_count(list) && !lower_is_stopped(lower); i++) {
        const Node *operand = node_item(list, i);
        Value *value = func->body->arguments.items[i];
        lower->builder.span = operand->span;
        if ((operand->tag == ROLE_SCALAR) == are_scalars) {
            if (!lower->is_signature)
                placements[i] = operand_placement(lower, operand, true);
            value = declare_operand(lower, func, operand, i, placements[i]);
        }
        bool is_moved = placements[i].space && placements[i].space != SPACE_SMEM;
        if (plan && (operand->tag != ROLE_SCALAR || (is_moved && value->type->is_ref)))
            grid_bind(lower, plan, operand, placements[i], value);
    }
}

static Func *new_func(Lower *lower, const Node *node) {
    Func *func = ARENA_NEW(lower->arena, Func);
    *func = (Func){.kind = node->kind == NODE_PROGRAM ? FUNC_PROGRAM : FUNC_KERNEL,
                   .name = node->name->text,
                   .span = node->name->span,
                   .body = ir_new_region(lower->arena)};
    for (int i = 0; i < node_count(node->list); i++) {
        const Node *operand = node_item(node->list, i);
        VEC_PUSH(lower->arena, &func->operands, (Operand){.role = (Role)operand->tag, .span = operand->span});
        ir_add_argument(lower->arena, func->body, type_scalar(DTYPE_I32), operand->name->text);
    }
    return func;
}

// The body sees the scalars where they are declared and the other operands in a scope inside, so it is here
// that an index and a scalar may clash.
static void check_index_names(Lower *lower, const GridPlan *plan) {
    for (int axis = 0; axis < plan->grid->axis_count; axis++) {
        const Node *name = plan->axes[axis].name;
        const Symbol *scalar = name ? scope_find(lower, name->text) : NULL;
        if (scalar && scalar->scope == lower->scope)
            scope_declare(lower, name, SYMBOL_FIXED, TERM_FAILED);
    }
}

static Func *lower_function(Lower *lower, const Node *node) {
    Func *func = new_func(lower, node);
    bool has_grid = func->kind == FUNC_KERNEL && !lower->is_signature;
    int failures = lower->unit->failures;
    DevicePlan devices;
    GridPlan plan = {0};
    Placement *placements = ARENA_ARRAY(lower->arena, Placement, node_count(node->list));
    lower->builder.region = func->body;
    lower->place = func->kind == FUNC_KERNEL ? PLACE_INDEX_MAP : PLACE_PROGRAM;
    scope_open(lower);
    grid_declare_early_indices(lower, node);
    scope_open(lower);
    plan.has_failed = !devices_read(lower, &devices, node);
    plan.devices = devices.annotation ? &devices : NULL;
    if (has_grid)
        devices_begin(lower, &devices);
    declare_operands(lower, func, node->list, true, placements, NULL);
    if (has_grid) {
        grid_begin(lower, &plan, node);
        check_index_names(lower, &plan);
    }
    declare_operands(lower, func, node->list, false, placements, has_grid ? &plan : NULL);
    lower->builder.span = func->span;
    if (has_grid)
        grid_finish(lower, &plan, node->body);
    else if (!lower->is_signature)
        lower_statement(lower, node->body);
    devices_finish(lower, &devices, func, lower->unit->failures == failures && !lower_is_stopped(lower));
    if (!lower->is_signature)
        ir_build_yield(&lower->builder, 0, NULL);
    scope_close(lower);
    scope_close(lower);
    return func;
}

Func *lower_entry(Lower *lower, Declaration *declaration) {
    const Node *node = declaration->node;
    if (!lower_enter(lower, node->name->span))
        return NULL;
    const InlinedCall *outer = lower->frame;
    int failures = lower->unit->failures;
    lower->frame = &(InlinedCall){.declaration = declaration, .base_scope = lower->scope};
    declaration->is_active = true;
    if (node->kind != NODE_KERNEL && node->annotations)
        operand_unknown_annotation(lower, node_item(node->annotations, 0),
                                   node->kind == NODE_VMAP ? "a vmap has its kernel's grid"
                                                           : "a program has no grid: its kernels do");
    Func *func = node->kind == NODE_VMAP ? lower_vmap(lower, node) : lower_function(lower, node);
    declaration->is_active = false;
    lower->frame = outer;
    lower_leave(lower);
    return lower->unit->failures == failures && !lower_is_stopped(lower) ? func : NULL;
}
