// fold: simplifies each op, and takes apart branches and loops whose course is known.
#include "passes/passes.h"
#include "passes/simplify.h"

typedef struct Folder {
    Arena *arena;
    Map replacements;
} Folder;

static Value *resolve(const Folder *folder, Value *value) {
    for (Value *mapped; (mapped = map_get(&folder->replacements, value));)
        value = mapped;
    return value;
}

static void replace(Folder *folder, const Value *old, Value *value) {
    if (!value->name && value->op)
        value->name = old->name;
    map_put(folder->arena, &folder->replacements, old, value);
}

// Puts the ops of one of `op`'s regions in its place, unless that would make a scratch buffer live longer.
static bool inline_region(Folder *folder, Op *op, Region *region) {
    IR_FOR_EACH_OP (inner, region)
        if (inner->opcode == OP_SCRATCH)
            return false;
    Builder builder = ir_builder_before(folder->arena, op);
    while (region->first != region->last) {
        Op *inner = region->first;
        ir_remove(inner);
        ir_insert(&builder, inner);
    }
    for (int i = 0; i < op->results.count; i++)
        replace(folder, op->results.items[i], ir_operand(region->last, i));
    return true;
}

static bool dissolve_if(Folder *folder, Op *op) {
    Scalar condition;
    return ir_constant(ir_operand(op, 0), &condition) &&
           inline_region(folder, op, op->regions.items[!condition.i]);
}

static bool dissolve_for(Folder *folder, Op *op) {
    Scalar from, to;
    if (!ir_constant(ir_operand(op, 0), &from) || !ir_constant(ir_operand(op, 1), &to))
        return false;
    int64_t distance = op->as.step > 0 ? to.i - from.i : from.i - to.i;
    Region *body = op->regions.items[0];
    if (distance <= 0) {
        for (int i = 0; i < op->results.count; i++)
            replace(folder, op->results.items[i], ir_operand(op, 2 + i));
        return true;
    }
    if (distance > (op->as.step > 0 ? op->as.step : -op->as.step) || !inline_region(folder, op, body))
        return false;
    for (int i = 0; i < body->arguments.count; i++)
        replace(folder, body->arguments.items[i], ir_operand(op, i ? 1 + i : 0));
    return true;
}

// Along an axis of one step the index is 0.
static void fold_indices(Folder *folder, const Op *grid) {
    Scalar size;
    for (int axis = 0; axis < grid->as.grid->axis_count; axis++) {
        if (!ir_constant(ir_operand(grid, axis), &size) || size.i != 1)
            continue;
        for (int i = 0; i < grid->regions.count; i++) {
            Region *region = grid->regions.items[i];
            Builder builder = ir_builder_before(folder->arena, region->first);
            replace(folder, region->arguments.items[axis], ir_build_index(&builder, 0));
        }
    }
}

// `holds_grid`: a loop here may be the one around a kernel's grid, which has to stay.
static void fold_region(Folder *folder, Region *region, bool holds_grid) {
    for (Op *op = region->first, *next; op; op = next) {
        next = op->next;
        for (int i = 0; i < op->operands.count; i++)
            op->operands.items[i] = resolve(folder, ir_operand(op, i));
        const Op *previous = op->previous;
        if ((op->opcode == OP_IF && dissolve_if(folder, op)) ||
            (op->opcode == OP_FOR && !holds_grid && dissolve_for(folder, op))) {
            ir_remove(op);
            next = previous ? previous->next : region->first;
            continue;
        }
        if (op->opcode == OP_GRID)
            fold_indices(folder, op);
        for (int i = 0; i < op->regions.count; i++)
            fold_region(folder, op->regions.items[i], holds_grid && op->opcode == OP_FOR);
        Value *simpler = op->results.count == 1 ? simplify(folder->arena, op) : NULL;
        if (simpler && simpler != ir_result(op)) {
            replace(folder, ir_result(op), simpler);
            ir_remove(op);
        }
    }
}

void pass_fold(Module *module, const PassOptions *options) {
    (void)options;
    for (int i = 0; i < module->funcs.count; i++) {
        const Func *func = module->funcs.items[i];
        fold_region(&(Folder){.arena = module->context->arena}, func->body, func->kind == FUNC_KERNEL);
    }
}
