// Builds the grid op of a kernel, a pipeline or an inline kernel.
#include "front/kernels/grid.h"

static bool is_never_negative(const Size *size) {
    if (size->kind == SIZE_CONSTANT || size->kind == SIZE_DIM)
        return size->value >= 0;
    if (size->kind == SIZE_MAXIMUM)
        return is_never_negative(size->left) || is_never_negative(size->right);
    return size->kind != SIZE_SUB && is_never_negative(size->left) && is_never_negative(size->right);
}

Term grid_size(Lower *lower, Term size) {
    const char *what = "a grid's size";
    int64_t steps;
    size = term_value(lower, size);
    if (!term_is_scalar(size) || term_is_known(size))
        return term_to_extent(lower, size, what, 0, &steps) ? term_index(lower, size, what) : TERM_FAILED;
    Term index = term_index(lower, size, what);
    if (term_failed(index) || (index.size && is_never_negative(index.size)))
        return index;
    index = term_of(lower, term_emit(lower, index), index.traits);
    Term is_valid = TERM_OP(lower, GE, index, term_weak_integer(lower, 0));
    if (size.type->dtype != DTYPE_I32)
        is_valid = TERM_OP(lower, AND, is_valid,
                           TERM_OP(lower, EQ, term_cast(lower, index, size.type->dtype), size));
    lower_check(lower, is_valid, "shape", "a grid's size is {}, but must be from 0 to 2147483647", 1,
                size.type->dtype == DTYPE_I32 ? &index : &size);
    return index;
}

static Term mesh_size(Lower *lower, const GridPlan *plan, const Node *node) {
    int64_t cores;
    if (!term_to_extent(lower, lower_static(lower, node), "a mesh's size", 1, &cores))
        return TERM_FAILED;
    if (cores * (plan->devices ? plan->devices->count : 1) > LIMIT_MESH_CORES)
        return LOWER_FAIL(lower, node->span, "limit", "a mesh of more than %d cores%s", LIMIT_MESH_CORES,
                          plan->devices ? " over all its devices" : "");
    return term_settle(lower, term_weak_integer(lower, cores));
}

static void read_core(Lower *lower, Grid *grid, const Node *setting) {
    bool is_core = grid->kind != GRID_STEPS && node_is_named(setting, "core");
    const char *kind = is_core && setting->value->kind == NODE_NAME ? setting->value->text : "";
    if (strcmp(kind, "sparse_scalar") == 0)
        grid->kind = GRID_SPARSE_MESH;
    else if (strcmp(kind, "sparse_vector") == 0)
        grid->kind = GRID_SUBCORE_MESH;
    else if (strcmp(kind, "mixed") == 0)
        grid->kind = GRID_MIXED_MESH;
    else if (is_core)
        lower_error(lower, setting->value->span, "unsupported",
                    "the other kinds of core are sparse_scalar, sparse_vector and mixed");
    else
        lower_error(lower, setting->span, "syntax", "an axis is written %s: SIZE", setting->name->text);
}

static void add_axis(Lower *lower, GridPlan *plan, const Node *setting) {
    Grid *grid = plan->grid;
    bool is_named = setting->kind == NODE_AXIS, is_mesh = grid->kind != GRID_STEPS;
    const Node *size = is_named ? setting->value : setting;
    if (grid->axis_count == (is_mesh ? 1 : LIMIT_RANK)) {
        lower_error(lower, setting->span, is_mesh ? "unsupported" : "limit", "a %s has at most %d ax%s",
                    is_mesh ? "mesh" : "grid", grid->axis_count, is_mesh ? "is" : "es");
        plan->has_failed = true;
        return;
    }
    if (is_named && setting->tag && !is_mesh && grid->parallel_count < grid->axis_count)
        diag_help(lower_error(lower, setting->span, "parallel",
                              "the parallel axis '%s' follows one that is not", setting->name->text),
                  "put the parallel axes first");
    else if (is_named && setting->tag && !is_mesh)
        grid->parallel_count++;
    lower->builder.span = size->span;
    GridAxis *axis = &plan->axes[grid->axis_count++];
    axis->name = is_named ? setting->name : NULL;
    axis->size = is_mesh ? mesh_size(lower, plan, size) : grid_size(lower, lower_expression(lower, size));
    if (!term_failed(axis->size))
        ir_add_operand(lower->arena, plan->op, term_emit(lower, axis->size));
    else
        ir_add_operand(lower->arena, plan->op, ir_build_index(&lower->builder, 1));
}

static void read_axes(Lower *lower, GridPlan *plan, const Node *annotation) {
    plan->grid->kind = node_is_named(annotation, "mesh") ? GRID_MESH : GRID_STEPS;
    for (int i = 0; i < node_count(annotation->list); i++) {
        const Node *setting = node_item(annotation->list, i);
        if (setting->kind == NODE_KEYWORD)
            read_core(lower, plan->grid, setting);
        else
            add_axis(lower, plan, setting);
    }
    if (plan->grid->kind != GRID_STEPS && plan->grid->axis_count == 0) {
        lower_error(lower, annotation->span, "syntax", "a mesh is written @mesh(c: CORES)");
        plan->has_failed = true;
    }
}

static void read_tpu_settings(Lower *lower, TpuSettings *settings, const Node *annotation) {
    static const FormalParameter PARAMETERS[] = {{.name = "vmem_limit", .is_optional = true},
                                                 {.name = "precision", .is_optional = true}};
    const Node **arguments = call_match(lower, annotation, "@tpu", COUNT_OF(PARAMETERS), PARAMETERS);
    if (arguments && arguments[0])
        term_to_extent(lower, lower_static(lower, arguments[0]), "a VMEM limit", 1, &settings->vmem_limit);
    Dtype dtype;
    if (!arguments || !arguments[1] || !term_to_dtype(lower, lower_static(lower, arguments[1]), &dtype))
        return;
    if (dtype != DTYPE_F32 && dtype != DTYPE_BF16)
        lower_error(lower, arguments[1]->span, "type", "a precision is f32 or bf16, not %s",
                    dtype_name(dtype));
    settings->precision = dtype == DTYPE_F32 ? PRECISION_F32 : PRECISION_BF16;
}

void grid_declare_early_indices(Lower *lower, const Node *node) {
    for (int i = 0; i < node_count(node->annotations); i++) {
        const Node *settings = node_item(node->annotations, i)->list;
        for (int j = 0; j < node_count(settings); j++) {
            const Node *name =
                node_item(settings, j)->kind == NODE_AXIS ? node_item(settings, j)->name : NULL;
            if (name && !scope_find(lower, name->text) && !scope_find_declaration(lower, name->text))
                scope_declare(lower, name, SYMBOL_EARLY_INDEX, TERM_FAILED);
        }
    }
}

void grid_begin(Lower *lower, GridPlan *plan, const Node *node) {
    Span span = lower->builder.span = node->name ? node->name->span : node->span;
    plan->op = ir_build(&lower->builder, OP_GRID, NULL, 0, NULL);
    plan->op->as.grid = plan->grid = ARENA_NEW(lower->arena, Grid);
    plan->outer = lower->grid;
    ir_remove(plan->op);
    Region *body = ir_add_region(lower->arena, plan->op);
    lower->overflow = OVERFLOW_SIZE;
    bool has_axes = false, has_settings = false;
    for (int i = 0; i < node_count(node->annotations); i++) {
        const Node *annotation = node_item(node->annotations, i);
        if (plan->devices && annotation == plan->devices->annotation)
            continue;
        if (!has_settings && !plan->is_pipeline && node_is_named(annotation, "tpu")) {
            has_settings = true;
            read_tpu_settings(lower, &plan->grid->tpu, annotation);
        } else if (!has_axes && (node_is_named(annotation, "grid") ||
                                 (node_is_named(annotation, "mesh") && !plan->is_pipeline))) {
            has_axes = true;
            plan->op->span = annotation->span;
            read_axes(lower, plan, annotation);
        } else {
            operand_unknown_annotation(
                lower, annotation,
                plan->is_pipeline
                    ? "a pipeline takes one @grid"
                    : "a kernel takes one @grid or one @mesh, one @tpu, and if it has a name one @devices");
            plan->has_failed = true;
        }
    }
    lower->overflow = OVERFLOW_WRAPS;
    lower->builder.span = span;
    for (int axis = 0; axis < plan->grid->axis_count; axis++)
        ir_add_argument(lower->arena, body, type_scalar(DTYPE_I32),
                        plan->axes[axis].name ? plan->axes[axis].name->text : NULL);
}

void grid_declare_indices(Lower *lower, GridPlan *plan, Region *region) {
    for (int axis = 0; axis < plan->grid->axis_count; axis++) {
        plan->axes[axis].index = region->arguments.items[axis];
        if (plan->axes[axis].name)
            scope_declare(lower, plan->axes[axis].name, SYMBOL_FIXED,
                          term_of(lower, plan->axes[axis].index, TRAITS_RUN_TIME));
    }
    lower->grid = plan;
}

// The type of the body's ref; NULL on error.
static const Type *bind_block(Lower *lower, GridPlan *plan, const Node *operand, Placement placement,
                              const Type *source, Binding *binding) {
    if (binding->role == ROLE_SCRATCH)
        return source;
    if (placement.block && plan->grid->kind != GRID_STEPS) {
        diag_help(
            lower_error(lower, placement.block->span, "index-map", "an operand of a mesh takes no @block"),
            "each core copies its part, or gives it to a pipeline");
        return NULL;
    }
    const Type *type =
        placement.block ? block_read(lower, plan, operand, placement.block, source, binding) : source;
    return type ? operand_place(lower, type, placement.space, placement.tiling) : NULL;
}

static bool may_be_barrier(Lower *lower, const GridPlan *plan, const Node *annotation, const Type *type) {
    bool is_first = true;
    for (int i = 0; i < plan->grid->bindings.count; i++)
        is_first &= !plan->grid->bindings.items[i].is_barrier;
    if (plan->devices && is_first && type->dtype == DTYPE_SEM && type->rank == 0)
        return true;
    operand_unknown_annotation(lower, annotation, BARRIER_RULE);
    return false;
}

void grid_bind(Lower *lower, GridPlan *plan, const Node *operand, Placement placement, Value *source) {
    Binding binding = {.role = operand->tag == ROLE_SCALAR ? ROLE_IN : (Role)operand->tag,
                       .span = placement.block ? placement.block->span : operand->span};
    const Type *type = source && !plan->has_failed
                           ? bind_block(lower, plan, operand, placement, source->type, &binding)
                           : NULL;
    GridOperand seen = {.name = operand->name};
    if (type) {
        binding.is_barrier = placement.barrier && may_be_barrier(lower, plan, placement.barrier, type);
        VEC_PUSH(lower->arena, &plan->grid->bindings, binding);
        ir_add_operand(lower->arena, plan->op, source);
        Storage storage = {
            .name = operand->name->text,
            .span = operand->span,
            .role = (Role)operand->tag,
            .is_strided = placement.strided && !placement.block,
            .value = ir_add_argument(lower->arena, ir_grid_body(plan->op), type, operand->name->text)};
        Captures *captures = lower->captures;
        lower->captures = plan->captures ? plan->captures : captures; // the body's ref is made inside
        seen.term = view_of_storage(lower, storage, type);
        lower->captures = captures;
    }
    VEC_PUSH(lower->arena, &plan->operands, seen);
}

void grid_finish(Lower *lower, GridPlan *plan, const Node *body) {
    Builder outer = lower->builder;
    Place place = lower->place;
    Captures *captures = lower->captures;
    if (!plan->is_pipeline)
        lower->place = plan->grid->kind == GRID_SPARSE_MESH ? PLACE_SPARSE_KERNEL : PLACE_KERNEL;
    lower->captures = plan->captures ? plan->captures : captures;
    lower->builder.region = ir_grid_body(plan->op);
    scope_open(lower);
    grid_declare_indices(lower, plan, lower->builder.region);
    for (int i = 0; i < plan->operands.count; i++)
        scope_declare(lower, plan->operands.items[i].name, SYMBOL_FIXED, plan->operands.items[i].term);
    if (!plan->has_failed)
        lower_statement(lower, body);
    scope_close(lower);
    ir_build_yield(&lower->builder, 0, NULL);
    lower->builder = outer;
    lower->place = place;
    lower->captures = captures;
    lower->grid = plan->outer;
    if (plan->captures)
        alias_check(lower, &plan->captures->arguments);
    ir_insert(&lower->builder, plan->op);
}
