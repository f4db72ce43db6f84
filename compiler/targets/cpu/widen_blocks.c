// widen-blocks: memory gives long rows faster than short pieces of them. A kernel that only streams a block's
// rows into a small result, such as their sum, gets a second version whose blocks are wider, for arrays that
// are too large for the caches. If that leaves too few steps for the threads, split_steps.c cuts them again.
//
//     kernel sums: @block([64, 256], ...)   =>   kernel sums_wide: @block([64, 2048], ...)
//                                                kernel sums_steps: @block([64, 256], ...)
//                                                program sums: calls one or the other
#include "analysis/separable.h"
#include "passes/launcher.h"
#include "targets/cpu/passes.h"

enum {
    ROW_BYTES = 8 << 10, // longer pieces come no faster
    LEAST_ROWS = 8,
    MOST_BLOCK_BYTES = 4 << 20,
    LEAST_ARRAY_BYTES = 16 << 20,
    LEAST_BLOCKS = 12, // down an array, since the last one may have to be copied
};

typedef struct Widening {
    Op *grid;
    int axis, factor;
    int streamed; // the binding of the largest block
    Separable separable;
} Widening;

static int64_t bytes_of(const Value *value) {
    return type_count(value->type) * dtype_bits(value->type->dtype) / 8;
}

// Whether a value of many rows needs no memory of its own: it is read once, on its way into a reduction.
static bool is_streamed(const Dataflow *dataflow, const Value *value) {
    const Binding *binding = ir_binding_of(value);
    bool is_kept =
        value->op ? value->type->is_ref || op_has(value->op, TRAIT_FUSION_ROOT) : binding->role != ROLE_IN;
    return !is_kept && dataflow_users(dataflow, value).count <= 1;
}

static bool plan_widening(const Dataflow *dataflow, Widening *plan) {
    const Separable *separable = &plan->separable;
    if (!separable_find(dataflow, plan->grid, plan->axis, &plan->separable) ||
        separable->extent->kind == SIZE_CONSTANT)
        return false;
    const Value *largest = NULL;
    for (int i = 0; i < separable->values.count; i++) {
        const Value *value = separable->values.items[i];
        if (type_count(value->type) < LEAST_ROWS * separable->size)
            continue;
        if (!is_streamed(dataflow, value) || separable_axis_of(separable, value) != value->type->rank - 1)
            return false;
        if (!value->op && (!largest || bytes_of(value) > bytes_of(largest)))
            largest = value;
    }
    if (!largest)
        return false;
    ir_grid_of_block(largest, &plan->streamed);
    int64_t row_bytes = separable->size * dtype_bits(largest->type->dtype) / 8;
    plan->factor = 1;
    while (row_bytes * plan->factor < ROW_BYTES && bytes_of(largest) * plan->factor * 2 <= MOST_BLOCK_BYTES)
        plan->factor *= 2;
    return plan->factor > 1;
}

static void widen_value(Arena *arena, Value *value, int axis, int factor) {
    Type type = *value->type;
    type.shape[axis] *= factor;
    value->type = type_keep(arena, &type);
}

// `copies` maps the kernel's values to those of its wide version.
static void widen_grid(Arena *arena, const Widening *plan, Op *grid, const Map *copies) {
    const Separable *separable = &plan->separable;
    for (int i = 0; i < separable->values.count; i++) {
        const Value *value = separable->values.items[i];
        int axis = separable_axis_of(separable, value), number = 0;
        widen_value(arena, map_get(copies, value), axis, plan->factor);
        if (!ir_grid_of_block(value, &number))
            continue;
        Binding *binding = &grid->as.grid->bindings.items[number];
        const Region *map = binding->index_map;
        if (!map)
            widen_value(arena, ir_grid_source(grid, number), axis, plan->factor);
        for (int source = 0; map && source < map->last->operands.count; source++)
            if (ir_operand(map->last, source) == map->arguments.items[plan->axis])
                binding->block[source] = (BlockAxis){BLOCK_SIZED, separable->size * plan->factor, NULL};
    }
    Builder builder = ir_builder_before(arena, grid);
    grid->operands.items[plan->axis] =
        ir_build_binary_with(&builder, ELEMENTWISE_CDIV, ir_operand(grid, plan->axis), plan->factor);
}

static Func *add_wide_kernel(const Launcher *launcher, const Widening *plan) {
    Arena *arena = launcher->builder.arena;
    const Func *kernel = launcher->kernel;
    Func *wide = launcher_add_kernel(launcher, "wide");
    Map copies = {0};
    for (int i = 0; i < kernel->operands.count; i++) {
        const Value *operand = kernel->body->arguments.items[i];
        map_put(arena, &copies, operand,
                launcher_add_operand(arena, wide, kernel->operands.items[i], operand->type, operand->name));
    }
    Builder builder = {.arena = arena, .region = wide->body};
    for (const Op *op = kernel->body->first; op; op = op->next)
        ir_clone(&builder, op, &copies);
    widen_grid(arena, plan, ir_kernel_grid(wide), &copies);
    return wide;
}

// Whether `count` is no more than the product of the array's extents, from the first up to `end`. It divides,
// since a product might overflow.
static Value *build_has_at_least(Builder *builder, const Type *array, int end, int64_t count) {
    Value *needed = ir_build_index(builder, count);
    for (int axis = 0; axis < end - 1; axis++)
        needed = ir_build_binary(builder, ELEMENTWISE_CDIV, needed,
                                 ir_build_size(builder, type_extent(builder->arena, array, axis)));
    return ir_build_binary(builder, ELEMENTWISE_GE,
                           ir_build_size(builder, type_extent(builder->arena, array, end - 1)), needed);
}

// Whether the streamed array is large, tall, and as wide as a wide block.
static Value *build_is_large(Builder *builder, const Widening *plan) {
    const Type *array = ir_grid_source(plan->grid, plan->streamed)->type;
    int64_t size = plan->separable.size,
            rows = type_count(ir_grid_block(plan->grid, plan->streamed)->type) / size;
    Value *is_large = build_has_at_least(builder, array, array->rank,
                                         (int64_t)LEAST_ARRAY_BYTES * 8 / dtype_bits(array->dtype));
    Value *is_tall = build_has_at_least(builder, array, array->rank - 1, LEAST_BLOCKS * rows);
    Value *is_wide = ir_build_binary_with(
        builder, ELEMENTWISE_GE, ir_build_size(builder, plan->separable.extent), size * plan->factor);
    return ir_build_binary(builder, ELEMENTWISE_AND,
                           ir_build_binary(builder, ELEMENTWISE_AND, is_large, is_tall), is_wide);
}

// Whether the axis has just the steps that cover its arrays, so that wider ones cover no more.
static bool covers_exactly(const Widening *plan) {
    const Op *steps = ir_defined_by(ir_operand(plan->grid, plan->axis), OP_ELEMENTWISE);
    if (!steps || steps->as.elementwise.operation != ELEMENTWISE_CDIV)
        return false;
    const Op *extent = ir_defined_by(ir_operand(steps, 0), OP_SIZE);
    Scalar size;
    return extent && size_equal(extent->as.size, plan->separable.extent) &&
           ir_constant(ir_operand(steps, 1), &size) && size.i == plan->separable.size;
}

static void widen_kernel(Module *module, Func *kernel) {
    Widening plan = {.grid = ir_kernel_grid(kernel)};
    int parallel_count = plan.grid->as.grid->parallel_count;
    if (!parallel_count || !launcher_is_possible(kernel, plan.grid))
        return;
    Dataflow *dataflow = dataflow_of(module->context->arena, kernel);
    while (plan.axis < parallel_count && !(plan_widening(dataflow, &plan) && covers_exactly(&plan)))
        plan.axis++;
    dataflow_free(dataflow);
    if (plan.axis == parallel_count)
        return;
    diag_remark(&module->context->diagnostics, plan.grid->span, "steps",
                "on a large array, blocks are %d times as wide, since memory gives long rows faster",
                plan.factor);
    module->is_lowered = true;
    Launcher launcher = launcher_of(module, kernel);
    Func *versions[] = {add_wide_kernel(&launcher, &plan), launcher.kernel};
    Op *branch = ir_build_if(&launcher.builder, build_is_large(&launcher.builder, &plan));
    for (int i = 0; i < COUNT_OF(versions); i++) {
        Builder inside = ir_builder_inside(launcher.builder.arena, branch, i);
        launcher_call(&launcher, &inside, versions[i], NULL, launcher.kernel->operands.count,
                      launcher.operands);
        ir_build_yield(&inside, 0, NULL);
    }
}

// This is the first of the lowering, so IR that is lowered has been through it.
static void run(Module *module, const PassOptions *options) {
    (void)options;
    for (int i = module->is_lowered ? -1 : module->funcs.count - 1; i >= 0; i--)
        if (module->funcs.items[i]->kind == FUNC_KERNEL)
            widen_kernel(module, module->funcs.items[i]);
}

const Pass PASS_WIDEN_BLOCKS = {
    "widen-blocks", "give a kernel that streams short rows a version with longer ones", true, run};
