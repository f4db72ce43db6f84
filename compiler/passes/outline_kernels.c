// outline-kernels: each grid in a program becomes a kernel and a call. A captured scalar becomes a `scalar`
// operand, and a captured ref an `in`, or an `inout` if it is written. The front end has checked that the
// refs do not overlap.
#include "ir/access.h"
#include "ir/build.h"
#include "passes/passes.h"

// A scalar computed from dims and constants in this many ops is computed again rather than passed.
enum { RECOMPUTED_OPS = 24 };

// A ref of the program that the grid's body uses.
typedef struct Capture {
    Value *ref;
    bool written;
} Capture;

typedef struct Outliner {
    Arena *arena;
    Op *grid;
    Func *kernel;
    Builder prologue;
    Values arguments; // of the call
    Map inside;       // the grid's regions, at any depth
    VEC(Capture *) captures;
    Map capture_of;
    Map at_top, in_body; // what stands for a value of the program outside the grid's body, and in it
    Map dims;
} Outliner;

static bool is_outside(const Outliner *outliner, const Value *value) {
    return !map_get(&outliner->inside, ir_home(value));
}

static bool is_recomputed(const Value *value, int *budget) {
    const Op *op = value->op;
    if (!op || --*budget < 0)
        return false;
    for (int i = 0; op->opcode == OP_ELEMENTWISE && i < op->operands.count; i++)
        if (!is_recomputed(ir_operand(op, i), budget))
            return false;
    return op->opcode == OP_ELEMENTWISE || op->opcode == OP_CONSTANT || op->opcode == OP_SIZE ||
           op->opcode == OP_GLOBAL;
}

static Value *add_operand(Outliner *outliner, Value *value, Role role, const char *name) {
    Type type = *value->type;
    if (type.is_ref && role != ROLE_SCRATCH)
        type.space = dtype_is_semaphore(type.dtype) ? SPACE_SEMAPHORE
                     : role == ROLE_SCALAR          ? SPACE_SMEM
                                                    : SPACE_HBM;
    const Op *scratch = type.is_ref ? ir_defined_by(ir_view_root(value), OP_SCRATCH) : NULL;
    Operand operand = {.role = role, .span = outliner->grid->span};
    operand.pinned = role == ROLE_INOUT && scratch && scratch->as.pinned;
    VEC_PUSH(outliner->arena, &outliner->kernel->operands, operand);
    if (role != ROLE_SCRATCH)
        VEC_PUSH(outliner->arena, &outliner->arguments, value);
    if (!name)
        name = type.is_ref ? ir_view_root(value)->name : "captured";
    return ir_add_argument(outliner->arena, outliner->kernel->body, type_keep(outliner->arena, &type), name);
}

// A scalar, or a ref that an index map reads, as the kernel has it before its grid starts.
static Value *import_at_top(Outliner *outliner, Value *value) {
    Value *known = map_get(&outliner->at_top, value);
    if (known)
        return known;
    if (is_recomputed(value, &(int){RECOMPUTED_OPS})) {
        for (int i = 0; i < value->op->operands.count; i++)
            import_at_top(outliner, ir_operand(value->op, i));
        return ir_result(ir_clone(&outliner->prologue, value->op, &outliner->at_top));
    }
    Value *argument = add_operand(outliner, value, ROLE_SCALAR, value->name);
    map_put(outliner->arena, &outliner->at_top, value, argument);
    return argument;
}

static void mark_inside(Op *op, void *data) {
    Outliner *outliner = data;
    for (int i = 0; i < op->regions.count; i++)
        map_put(outliner->arena, &outliner->inside, op->regions.items[i], op);
}

static Capture *capture(Outliner *outliner, Value *ref) {
    Capture *found = map_get(&outliner->capture_of, ref);
    if (!found) {
        found = ARENA_NEW(outliner->arena, Capture);
        const Op *scratch = ir_defined_by(ir_view_root(ref), OP_SCRATCH);
        *found = (Capture){.ref = ref, .written = scratch && scratch->as.pinned};
        map_put(outliner->arena, &outliner->capture_of, ref, found);
        VEC_PUSH(outliner->arena, &outliner->captures, found);
    }
    return found;
}

static void find_captures(Op *op, void *data) {
    Outliner *outliner = data;
    for (int i = 0; i < op->operands.count; i++) {
        Value *ref = ir_operand(op, i);
        while (ir_is_view(ref) && !is_outside(outliner, ref))
            ref = ir_operand(ref->op, 0);
        if (ref->type->is_ref && is_outside(outliner, ref) && !ir_defined_by(ref, OP_GLOBAL))
            capture(outliner, ref)->written |= ir_writes_operand(op, i);
    }
}

static void bind_captures(Outliner *outliner) {
    for (int i = 0; i < outliner->captures.count; i++) {
        const Capture *captured = outliner->captures.items[i];
        Role role = captured->written ? ROLE_INOUT : ROLE_IN;
        Space given = ir_view_root(captured->ref)->type->space;
        Value *source = add_operand(outliner, captured->ref, role, captured->ref->name);
        Value *block = ir_bind_whole(outliner->arena, outliner->grid, source, role,
                                     given == SPACE_HBM ? SPACE_UNKNOWN : given);
        map_put(outliner->arena, &outliner->in_body, captured->ref, block);
    }
}

static Value *import_in_body(Outliner *outliner, Builder *builder, Value *value) {
    Value *known = map_get(&outliner->in_body, value);
    if (known)
        return known;
    if (!value->type->is_ref && !is_recomputed(value, &(int){RECOMPUTED_OPS}))
        return import_at_top(outliner, value);
    for (int i = 0; i < value->op->operands.count; i++) {
        Value *operand = ir_operand(value->op, i);
        map_put(outliner->arena, &outliner->in_body, operand, import_in_body(outliner, builder, operand));
    }
    return ir_result(ir_clone(builder, value->op, &outliner->in_body));
}

// What the body needs is made ahead of the outermost op that holds the use.
static void rewrite_body(Outliner *outliner, Region *region, Op *outermost) {
    IR_FOR_EACH_OP (op, region) {
        Builder builder = ir_builder_before(outliner->arena, outermost ? outermost : op);
        for (int i = 0; i < op->operands.count; i++) {
            Value *value = ir_operand(op, i);
            if (is_outside(outliner, value))
                op->operands.items[i] = import_in_body(outliner, &builder, value);
        }
        for (int i = 0; i < op->regions.count; i++)
            rewrite_body(outliner, op->regions.items[i], builder.before);
    }
}

static void rewrite_index_map(Op *op, void *data) {
    for (int i = 0; i < op->operands.count; i++)
        if (is_outside(data, ir_operand(op, i)))
            op->operands.items[i] = import_at_top(data, ir_operand(op, i));
}

static void pass_sources(Outliner *outliner, const Map *uses) {
    Op *grid = outliner->grid;
    for (int i = 0; i < grid->as.grid->bindings.count; i++) {
        const Binding *binding = &grid->as.grid->bindings.items[i];
        Value *source = ir_grid_source(grid, i);
        grid->operands.items[grid->as.grid->axis_count + i] =
            add_operand(outliner, source, binding->role, ir_grid_block(grid, i)->name);
        outliner->kernel->operands.items[outliner->kernel->operands.count - 1].span = binding->span;
        if (binding->role == ROLE_SCRATCH && ir_defined_by(source, OP_SCRATCH) &&
            ir_use_count(uses, source) == 1)
            ir_remove(source->op);
    }
}

static void note_dims(Outliner *outliner, const Size *size) {
    if (size && size->kind == SIZE_DIM) {
        map_put(outliner->arena, &outliner->dims, size->dim, size);
    } else if (size) {
        note_dims(outliner, size->left);
        note_dims(outliner, size->right);
    }
}

static void note_dims_of(Outliner *outliner, const Values *values) {
    for (int i = 0; i < values->count; i++)
        for (int axis = 0; axis < values->items[i]->type->rank; axis++)
            note_dims(outliner, values->items[i]->type->sizes[axis]);
}

// Also brings each view to the space of the kernel's own ref.
static void finish_op(Op *op, void *data) {
    Outliner *outliner = data;
    note_dims_of(outliner, &op->results);
    if (op->opcode == OP_SIZE)
        note_dims(outliner, op->as.size);
    if (op_has(op, TRAIT_VIEW)) {
        Type type = *ir_result(op)->type;
        type.space = ir_operand(op, 0)->type->space;
        ir_result(op)->type = type_keep(outliner->arena, &type);
    }
}

static void build_call(Outliner *outliner, const Func *program, Builder *builder) {
    Values operands = {0};
    note_dims_of(outliner, &outliner->kernel->body->arguments);
    ir_walk(outliner->kernel->body, finish_op, outliner);
    for (int i = 0; i < program->dims.count; i++) {
        const Size *dim = map_get(&outliner->dims, program->dims.items[i]);
        if (dim) {
            VEC_PUSH(outliner->arena, &outliner->kernel->dims, dim->dim);
            VEC_PUSH(outliner->arena, &operands, ir_build_size(builder, dim));
        }
    }
    for (int i = 0; i < outliner->arguments.count; i++)
        VEC_PUSH(outliner->arena, &operands, outliner->arguments.items[i]);
    ir_build_call(builder, outliner->kernel, operands.count, operands.items);
}

static Func *outline(Arena *arena, const Func *program, Op *grid, const Map *uses) {
    Func *kernel = ARENA_NEW(arena, Func);
    *kernel = (Func){.kind = FUNC_KERNEL, .span = grid->span, .body = ir_new_region(arena)};
    Outliner outliner = {.arena = arena, .grid = grid, .kernel = kernel};
    outliner.prologue = (Builder){arena, kernel->body, NULL, grid->span};
    mark_inside(grid, &outliner);
    for (int i = 0; i < grid->regions.count; i++)
        ir_walk(grid->regions.items[i], mark_inside, &outliner);

    pass_sources(&outliner, uses);
    for (int axis = 0; axis < grid->as.grid->axis_count; axis++)
        grid->operands.items[axis] = import_at_top(&outliner, ir_operand(grid, axis));
    for (int i = 1; i < grid->regions.count; i++)
        ir_walk(grid->regions.items[i], rewrite_index_map, &outliner);
    ir_walk(ir_grid_body(grid), find_captures, &outliner);
    bind_captures(&outliner);
    rewrite_body(&outliner, ir_grid_body(grid), NULL);

    Builder caller = {arena, grid->parent, grid->next, grid->span};
    ir_remove(grid);
    ir_insert(&outliner.prologue, grid);
    ir_build_yield(&outliner.prologue, 0, NULL);
    build_call(&outliner, program, &caller);
    return kernel;
}

typedef struct Program {
    Module *module;
    const Func *func;
    Map uses, names;
    int kernel_count;
} Program;

static void outline_grids(Program *program, Region *region) {
    Context *context = program->module->context;
    IR_FOR_EACH_OP (op, region) {
        for (int i = 0; op->opcode != OP_GRID && i < op->regions.count; i++)
            outline_grids(program, op->regions.items[i]);
        if (op->opcode != OP_GRID)
            continue;
        Func *kernel = outline(context->arena, program->func, op, &program->uses);
        do
            kernel->name = context_name(context, arena_format(context->arena, "%s_kernel%d",
                                                              program->func->name, ++program->kernel_count));
        while (map_get(&program->names, kernel->name));
        map_put(context->arena, &program->names, kernel->name, kernel);
        VEC_PUSH(context->arena, &program->module->funcs, kernel);
    }
}

void pass_outline_kernels(Module *module, const PassOptions *options) {
    (void)options;
    Arena *arena = module->context->arena;
    Module before = *module;
    Program program = {.module = module};
    for (int i = 0; i < before.funcs.count; i++)
        map_put(arena, &program.names, before.funcs.items[i]->name, before.funcs.items[i]);
    memset(&module->funcs, 0, sizeof module->funcs);
    for (int i = 0; i < before.funcs.count; i++) {
        Func *func = before.funcs.items[i];
        if (func->kind == FUNC_PROGRAM) {
            program.func = func;
            program.uses = ir_find_users(arena, func->body);
            program.kernel_count = 0;
            outline_grids(&program, func->body);
        }
        VEC_PUSH(arena, &module->funcs, func);
    }
}
