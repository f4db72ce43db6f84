// Builds the program and the kernels that guard-steps and split-accumulators put around a kernel.
#include "passes/launcher.h"

#include "ir/access.h"

bool launcher_is_possible(const Func *func, const Op *grid) {
    bool possible = func->kind == FUNC_KERNEL && grid->parent == func->body;
    for (const Op *op = func->body->first; possible && op != grid; op = op->next)
        possible = op->opcode != OP_FOR &&
                   !(op_has(op, TRAIT_VIEW) && ir_view_root(ir_result(op))->region &&
                     func->operands.items[ir_view_root(ir_result(op))->index].role > ROLE_CONST);
    return possible;
}

static bool has_func(const Module *module, const char *name) {
    for (int i = 0; i < module->funcs.count; i++)
        if (module->funcs.items[i]->name == name)
            return true;
    return false;
}

// Lists `func` just before the program, under a name of its own.
static void add_callee(Module *module, const Func *program, Func *func, const char *suffix) {
    Context *context = module->context;
    func->is_entry = false;
    func->name = context_name(context, arena_format(context->arena, "%s_%s", program->name, suffix));
    for (int number = 2; has_func(module, func->name); number++)
        func->name =
            context_name(context, arena_format(context->arena, "%s_%s%d", program->name, suffix, number));
    VEC_PUSH(context->arena, &module->funcs, func);
    int at = module->funcs.count - 1;
    do
        module->funcs.items[at] = module->funcs.items[at - 1];
    while (module->funcs.items[at--] != program);
    module->funcs.items[at] = func;
}

static void copy_dims(Arena *arena, Func *to, const Func *from) {
    for (int i = 0; i < from->dims.count; i++)
        VEC_PUSH(arena, &to->dims, from->dims.items[i]);
}

Value *launcher_add_operand(Arena *arena, Func *func, Operand operand, const Type *type, const char *name) {
    VEC_PUSH(arena, &func->operands, operand);
    return ir_add_argument(arena, func->body, type, name);
}

// Calls point at the old Func, so that is the one that becomes the program.
Launcher launcher_of(Module *module, Func *kernel) {
    Arena *arena = module->context->arena;
    Func *program = kernel;
    kernel = arena_copy(arena, kernel, sizeof *kernel);
    *program = (Func){.kind = FUNC_PROGRAM,
                      .name = kernel->name,
                      .span = kernel->span,
                      .is_entry = kernel->is_entry,
                      .body = ir_new_region(arena)};
    copy_dims(arena, program, kernel);
    add_callee(module, program, kernel, "steps");
    Launcher launcher = {module,
                         program,
                         kernel,
                         {arena, program->body, NULL, ir_kernel_grid(kernel)->span},
                         ARENA_ARRAY(arena, Value *, kernel->operands.count)};
    for (int i = 0; i < kernel->operands.count; i++) {
        const Value *operand = kernel->body->arguments.items[i];
        if (kernel->operands.items[i].role != ROLE_SCRATCH)
            launcher.operands[i] =
                launcher_add_operand(arena, program, kernel->operands.items[i], operand->type, operand->name);
    }
    launcher.builder.before = ir_build_yield(&launcher.builder, 0, NULL);
    return launcher;
}

Func *launcher_add_kernel(const Launcher *launcher, const char *suffix) {
    Arena *arena = launcher->builder.arena;
    Func *kernel = ARENA_NEW(arena, Func);
    *kernel = (Func){.kind = FUNC_KERNEL, .span = launcher->program->span, .body = ir_new_region(arena)};
    copy_dims(arena, kernel, launcher->program);
    add_callee(launcher->module, launcher->program, kernel, suffix);
    return kernel;
}

void launcher_call(const Launcher *launcher, Builder *builder, Func *callee, Value *extra_dim, int count,
                   Value *const *operands) {
    Arena *arena = builder->arena;
    Values passed = {0};
    for (int i = 0; i < launcher->program->dims.count; i++)
        VEC_PUSH(arena, &passed, ir_build_size(builder, size_dim(arena, launcher->program->dims.items[i])));
    if (extra_dim)
        VEC_PUSH(arena, &passed, extra_dim);
    for (int i = 0; i < count; i++)
        if (operands[i])
            VEC_PUSH(arena, &passed, operands[i]);
    ir_build_call(builder, callee, passed.count, passed.items);
}
