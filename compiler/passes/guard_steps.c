// guard-steps: deals with the sharing among parallel steps that can be neither proved nor ruled out.
//
// Written blocks are tested before any step runs. Two small grids walk the same index map over an array of
// owners, which has an element for each block and needs no clearing:
//
//     grid [%i: n] (out %owner = %owners @block([None], [to[%i]])) { owner = i }
//     grid [parallel %i: n] (in %owner = %owners @block([None], [to[%i]])) { check owner == i }
//     grid [parallel %i: n] (out %o = %o @block([8], [to[%i]])) { ... }
//
// Otherwise the steps run in order, unless the addresses are computed from data: those are the user's
// promise.
#include "analysis/sharing.h"
#include "ir/build_grid.h"
#include "ir/fault.h"
#include "passes/launcher.h"
#include "passes/steps.h"

enum {
    MOST_PIPELINE_OWNERS = 1 << 16, // they are scratch of the kernel
    NO_OWNER = -1,
};

typedef struct BlockTest {
    Arena *arena;
    const Op *grid;
    int binding;
    bool stamps_in_parallel;
} BlockTest;

static const Binding *binding_in(const BlockTest *test) {
    return &test->grid->as.grid->bindings.items[test->binding];
}

// Windows may overlap in part, so along their axes every position has an owner.
static const Type *owners_type(const BlockTest *test, Space space) {
    const Type *array = ir_grid_source(test->grid, test->binding)->type;
    Type type = {.is_ref = true, .dtype = DTYPE_I32, .rank = array->rank, .space = space};
    for (int axis = 0; axis < array->rank; axis++) {
        BlockKind kind = binding_in(test)->block[axis].kind;
        const Size *extent = type_extent(test->arena, array, axis);
        if (kind == BLOCK_SIZED)
            extent = size_binary(test->arena, SIZE_CDIV, extent,
                                 ir_block_length(test->arena, test->grid, test->binding, axis));
        type_set_extent(&type, axis, kind == BLOCK_WHOLE ? size_constant(test->arena, 1) : extent);
    }
    return type_keep(test->arena, &type);
}

// A block outside its array gives the fault that it would have given in its own step.
static void check_inside(const BlockTest *test, Builder *builder, int axis, Value *index,
                         const Type *owners) {
    BlockAxis along = binding_in(test)->block[axis];
    Value *extent = ir_build_size(
        builder, type_extent(test->arena, ir_grid_source(test->grid, test->binding)->type, axis));
    Value *end = ir_build_size(builder, type_extent(test->arena, owners, axis));
    Value *lowest = ir_build_index(builder, along.kind == BLOCK_ELEMENT ? 1 - along.size : 0);
    Value *is_past_start = ir_build_binary(builder, ELEMENTWISE_GE, index, lowest);
    Value *is_inside = ir_build_binary(builder, ELEMENTWISE_AND, is_past_start,
                                       ir_build_binary(builder, ELEMENTWISE_LT, index, end));
    ir_build_check(builder, is_inside, fault_block_outside(test->arena, test->grid, test->binding, axis), 2,
                   (Value *[]){index, extent});
}

static Value *mapped(const Map *values, Value *value) {
    Value *replacement = map_get(values, value);
    return replacement ? replacement : value;
}

static Value *bind_owner(const BlockTest *test, Op *grid, Value *owners, Role role, Map *values) {
    const Region *map = binding_in(test)->index_map;
    Binding binding = {.role = role, .span = binding_in(test)->span, .pad.i = NO_OWNER};
    Builder builder = ir_add_index_map(test->arena, grid, &binding);
    for (int axis = 0; axis < map->arguments.count; axis++)
        map_put(test->arena, values, map->arguments.items[axis], binding.index_map->arguments.items[axis]);
    IR_FOR_EACH_OP (op, map)
        ir_clone(&builder, op, values);
    builder.before = binding.index_map->last;
    for (int axis = 0; axis < owners->type->rank; axis++) {
        BlockAxis along = binding_in(test)->block[axis];
        binding.block[axis] =
            along.kind == BLOCK_ELEMENT ? along : (BlockAxis){.kind = BLOCK_SQUEEZED, .size = 1};
        if (role == ROLE_OUT && along.kind != BLOCK_WHOLE)
            check_inside(test, &builder, axis, ir_operand(builder.before, axis), owners->type);
    }
    return ir_bind_blocks(test->arena, grid, owners, binding);
}

static void check_owner(const BlockTest *test, Builder *builder, Value *owner, Value *step) {
    Value *found = ir_build_load(builder, owner),
          *is_own = ir_build_binary(builder, ELEMENTWISE_EQ, found, step);
    if (found->type->rank) {
        Value *is_pad = ir_build_binary_with(builder, ELEMENTWISE_EQ, found, NO_OWNER);
        is_own = ir_build_reduce(builder, ELEMENTWISE_AND,
                                 ir_build_binary(builder, ELEMENTWISE_OR, is_own, is_pad),
                                 (1U << found->type->rank) - 1);
    }
    const char *format =
        arena_format(test->arena, "another parallel step also writes to this step's block of '%s'",
                     ir_grid_block(test->grid, test->binding)->name);
    ir_build_check(builder, is_own, (Message){.code = "parallel", .format = format}, 0, NULL);
}

// Builds the grid that stamps the owners if `role` is out, else the one that checks them. `values` maps what
// the sizes and the index map use.
static Op *build_walk(const BlockTest *test, Builder *builder, Value *owners, Role role, Map *values) {
    const Grid *original = test->grid->as.grid;
    Map users = ir_find_users(test->arena, binding_in(test)->index_map);
    Value *sizes[LIMIT_RANK];
    for (int axis = 0; axis < original->axis_count; axis++) {
        sizes[axis] = mapped(values, ir_operand(test->grid, axis));
        if (axis >= original->parallel_count &&
            !ir_use_count(&users, binding_in(test)->index_map->arguments.items[axis]))
            sizes[axis] = ir_build_binary(builder, ELEMENTWISE_MIN, sizes[axis], ir_build_index(builder, 1));
    }
    Op *grid = ir_build_grid(builder);
    Builder body = {test->arena, ir_grid_body(grid), NULL, binding_in(test)->span};
    Value *step = NULL;
    for (int axis = 0; axis < original->axis_count; axis++) {
        bool is_parallel = axis < original->parallel_count;
        Value *index = ir_add_grid_axis(test->arena, grid, sizes[axis],
                                        ir_grid_body(test->grid)->arguments.items[axis]->name,
                                        is_parallel && (role == ROLE_IN || test->stamps_in_parallel));
        if (is_parallel)
            step = step ? ir_build_binary(&body, ELEMENTWISE_ADD,
                                          ir_build_binary(&body, ELEMENTWISE_MUL, step, sizes[axis]), index)
                        : index;
    }
    Value *owner = bind_owner(test, grid, owners, role, values);
    step = ir_build_broadcast(&body, step, owner->type->rank, owner->type->shape);
    if (role == ROLE_OUT)
        ir_build_store(&body, owner, step, NULL);
    else
        check_owner(test, &body, owner, step);
    ir_build_yield(&body, 0, NULL);
    return grid;
}

// The walk is a kernel that has the scalars and consts of the one that it tests, and works out the same
// sizes.
static void launch_walk(const BlockTest *test, Launcher *launcher, Value *owners, Role role) {
    Arena *arena = test->arena;
    const Func *original = launcher->kernel;
    Func *kernel = launcher_add_kernel(launcher, role == ROLE_OUT ? "stamp" : "check");
    Map values = {0};
    Values passed = {0};
    for (int i = 0; i < original->operands.count; i++) {
        const Value *operand = original->body->arguments.items[i];
        if (original->operands.items[i].role != ROLE_SCALAR && original->operands.items[i].role != ROLE_CONST)
            continue;
        map_put(
            arena, &values, operand,
            launcher_add_operand(arena, kernel, original->operands.items[i], operand->type, operand->name));
        VEC_PUSH(arena, &passed, launcher->operands[i]);
    }
    VEC_PUSH(arena, &passed, owners);
    owners = launcher_add_operand(arena, kernel, (Operand){.role = role, .span = binding_in(test)->span},
                                  owners->type, owners->name);
    Builder builder = {arena, kernel->body, NULL, test->grid->span};
    for (const Op *op = original->body->first; op != test->grid; op = op->next)
        ir_clone(&builder, op, &values);
    Op *grid = build_walk(test, &builder, owners, role, &values);
    ir_build_yield(&builder, 0, NULL);
    for (int i = 0; i < kernel->operands.count; i++)
        if (kernel->operands.items[i].role == ROLE_CONST)
            ir_bind_whole(arena, grid, kernel->body->arguments.items[i], ROLE_CONST, SPACE_HBM);
    launcher_call(launcher, &launcher->builder, kernel, NULL, passed.count, passed.items);
}

typedef VEC(BlockTest) BlockTests;

static void test_in_launcher(Module *module, Func *kernel, const BlockTests *tests) {
    Launcher launcher = launcher_of(module, kernel);
    for (int i = 0; i < tests->count; i++) {
        Value *owners = ir_build_scratch(&launcher.builder, owners_type(&tests->items[i], SPACE_HBM),
                                         context_name(module->context, "owners"));
        launch_walk(&tests->items[i], &launcher, owners, ROLE_OUT);
        launch_walk(&tests->items[i], &launcher, owners, ROLE_IN);
    }
    launcher_call(&launcher, &launcher.builder, launcher.kernel, NULL, launcher.kernel->operands.count,
                  launcher.operands);
}

static void test_in_place(Context *context, Op *pipeline, const BlockTest *test) {
    Builder builder = ir_builder_before(test->arena, pipeline);
    Value *owners =
        ir_build_scratch(&builder, owners_type(test, SPACE_VMEM), context_name(context, "owners"));
    build_walk(test, &builder, owners, ROLE_OUT, &(Map){0});
    build_walk(test, &builder, owners, ROLE_IN, &(Map){0});
}

static bool can_test(const Func *func, const BlockTest *test) {
    const Type *owners = owners_type(test, SPACE_VMEM),
               *block = ir_grid_block(test->grid, test->binding)->type;
    for (int axis = 0; axis < owners->rank; axis++)
        if (binding_in(test)->block[axis].kind == BLOCK_ELEMENT && !type_is_static(block))
            return false;
    if (!ir_enclosing(test->grid, OP_GRID))
        return launcher_is_possible(func, test->grid);
    return type_is_static(owners) && type_count(owners) <= MOST_PIPELINE_OWNERS;
}

static void put_in_order(Context *context, Op *grid, unsigned axes, const Value *root) {
    const char *name = axes ? ir_grid_body(grid)->arguments.items[__builtin_ctz(axes)]->name : NULL;
    if (axes)
        diag_remark(&context->diagnostics, grid->span, "serial",
                    "the steps along '%s' run in order, since they may share elements of '%s'",
                    name ? name : "index", root->name);
    steps_serialize(grid, axes);
}

// Serialises what cannot be tested, and returns the tests for the rest.
static BlockTests plan_tests(Context *context, const Dataflow *dataflow, Op *grid, bool stamps_in_parallel) {
    Arena *arena = context->arena;
    Variance variance = variance_analyze(dataflow, grid);
    Values roots = sharing_candidates(&variance);
    BlockTests tests = {0};
    for (int i = 0; i < roots.count; i++) {
        const Value *root = roots.items[i];
        if (root->region == ir_grid_body(grid) && ir_binding_of(root)->accumulates)
            continue;
        Sharing sharing = sharing_of(&variance, root);
        BlockTest test = {arena, grid, root->index - grid->as.grid->axis_count, stamps_in_parallel};
        if (!sharing_is_blocked(&variance, root))
            put_in_order(context, grid, sharing.unpromised, root);
        else if (sharing.possible && can_test(dataflow->func, &test))
            VEC_PUSH(arena, &tests, test);
        else
            put_in_order(context, grid, sharing.possible, root);
    }
    return grid->as.grid->parallel_count ? tests : (BlockTests){0};
}

static void guard_func(Module *module, Func *func, bool stamps_in_parallel) {
    Arena tables = {0};
    Ops grids = steps_parallel_grids(&tables, func);
    const Dataflow *dataflow = grids.count ? dataflow_of(&tables, func) : NULL;
    BlockTests *tests = ARENA_ARRAY(&tables, BlockTests, grids.count);
    for (int i = 0; i < grids.count; i++)
        tests[i] = plan_tests(module->context, dataflow, grids.items[i], stamps_in_parallel);
    for (int i = 0; i < grids.count; i++) {
        bool is_pipeline = ir_enclosing(grids.items[i], OP_GRID);
        for (int j = 0; is_pipeline && j < tests[i].count; j++)
            test_in_place(module->context, grids.items[i], &tests[i].items[j]);
        module->is_lowered |= tests[i].count > 0;
        if (!is_pipeline && tests[i].count)
            test_in_launcher(module, func, &tests[i]);
    }
    arena_free(&tables);
}

// Lowered IR has been through this before. The functions that are added on the way are left alone.
void guard_steps(Module *module, bool stamps_in_parallel) {
    for (int i = module->is_lowered ? -1 : module->funcs.count - 1; i >= 0; i--)
        guard_func(module, module->funcs.items[i], stamps_in_parallel);
}

void pass_guard_steps(Module *module, const PassOptions *options) {
    (void)options;
    guard_steps(module, false);
}
