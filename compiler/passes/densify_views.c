// densify-views: the language lets a kernel reshape its blocks and operands as if they were dense, but this
// target leaves them in their arrays. Where a reinterpretation then cannot be had by strides, the block goes
// through scratch for each step, or the argument for the call.
//
//     inout %x = %a @block([8, 128], ...) {       %dense = scratch;  copy %x, %dense
//         %flat = reinterpret %x                  %flat = reinterpret %dense
//     }                                           copy %dense, %x
#include "analysis/alias.h"
#include "analysis/layout.h"
#include "ir/access.h"
#include "passes/lowering.h"

typedef struct Densifier {
    Context *context;
    Map declared, all; // the operands that are @strided, and all of them
    Map needed;        // the operands that must be dense
} Densifier;

bool serialize_sharers(const Value *ref) {
    int binding = 0;
    for (Op *grid; (grid = ir_grid_of_block(ir_view_root(ref), &binding));
         ref = ir_grid_source(grid, binding)) {
        if (grid->as.grid->bindings.items[binding].role == ROLE_SCRATCH ||
            ir_binding_has_block(grid, binding))
            return true;
        if (grid->as.grid->kind != GRID_STEPS)
            return false;
        grid->as.grid->parallel_count = 0;
    }
    return true;
}

static void densify_block(Densifier *densifier, Op *grid, Value *block) {
    Arena *arena = densifier->context->arena;
    Region *body = ir_grid_body(grid);
    if (ir_receives(body, block))
        return;
    Builder start = ir_builder_before(arena, body->first), end = ir_builder_before(arena, body->last);
    start.span = end.span = ir_binding_of(block)->span;
    Value *dense = lower_build_scratch(&start, block->type, block->name);
    Map replaced = {0};
    map_put(arena, &replaced, block, dense);
    ir_replace_uses(body, &replaced);
    ir_build_copy(&start, block, dense);
    if (!role_is_written(ir_binding_of(block)->role))
        return;
    ir_build_copy(&end, dense, block);
    if (!serialize_sharers(block))
        diag_help(diag_error(&densifier->context->diagnostics, start.span, "shape",
                             "the cores share '%s', whose rows are apart, so it cannot be reshaped",
                             block->name),
                  "put its batch axis first");
}

static void check_reinterpret(Densifier *densifier, const Op *op) {
    Arena tables = {0};
    int binding = 0;
    Value *root = ir_view_root(ir_result(op));
    Op *grid = ir_grid_of_block(root, &binding);
    if (grid && !layout_strides_of(&tables, ir_result(op), &densifier->declared))
        densify_block(densifier, grid, root);
    if (!layout_strides_of(&tables, ir_result(op), &densifier->declared))
        diag_error(&densifier->context->diagnostics, op->span, "shape",
                   "strides cannot express this view of '%s'", root->name);
    else if (!layout_strides_of(&tables, ir_result(op), &densifier->all))
        map_put(densifier->context->arena, &densifier->needed, storage_of(ir_result(op)), op);
    arena_free(&tables);
}

static void check_argument(Densifier *densifier, Op *call, int index) {
    Arena *arena = densifier->context->arena;
    Value *ref = ir_operand(call, index);
    if (layout_is_dense(arena, ref, &densifier->declared)) {
        map_put(arena, &densifier->needed, storage_of(ref), call);
        return;
    }
    Builder before = ir_builder_before(arena, call), after = {arena, call->parent, call->next, call->span};
    Value *dense = call->operands.items[index] =
        ir_build_scratch(&before, ref->type, ir_view_root(ref)->name);
    ir_build_copy(&before, ref, dense);
    if (ir_writes_operand(call, index))
        ir_build_copy(&after, dense, ref);
}

static void visit(Op *op, void *data) {
    Densifier *densifier = data;
    if (op->opcode == OP_REINTERPRET)
        check_reinterpret(densifier, op);
    for (int i = 0; op->opcode == OP_CALL && i < op->operands.count; i++)
        if (ir_operand(op, i)->type->is_ref && map_get(&densifier->needed, ir_call_parameter(op, i)))
            check_argument(densifier, op, i);
}

void pass_densify_views(Module *module, const PassOptions *options) {
    (void)options;
    Densifier densifier = {.context = module->context,
                           .declared = layout_declared_strided(module->context->arena, module)};
    module->is_lowered = true;
    for (int i = 0; i < module->funcs.count; i++) {
        Func *func = module->funcs.items[i];
        for (int j = 0; j < func->operands.count; j++)
            map_put(module->context->arena, &densifier.all, func->body->arguments.items[j], func);
        ir_walk(func->body, visit, &densifier);
    }
}
