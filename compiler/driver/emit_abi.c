// --emit=abi.
#include "driver/emit.h"
#include "ir/access.h"

#include <inttypes.h>

static void print_extent(Text *out, const Type *type, int axis) {
    Text size = {.arena = out->arena};
    size_print(&size, type_extent(out->arena, type, axis));
    if (type->shape[axis] == EXTENT_DYNAMIC)
        diag_print_json_string(out, text_string(&size));
    else
        text_add(out, text_string(&size));
}

// An axis that the block drops is null, and so is one that vmap took before the grid.
static void print_block(Text *out, const Op *grid, int binding, int rank) {
    const Type *source = ir_grid_source(grid, binding)->type;
    text_add(out, "[");
    for (int i = 0; i < rank; i++) {
        int axis = i - (rank - source->rank);
        BlockAxis block =
            axis < 0 ? (BlockAxis){BLOCK_BATCH, 1} : grid->as.grid->bindings.items[binding].block[axis];
        text_add(out, i ? ", " : "");
        if (block.kind == BLOCK_WHOLE)
            print_extent(out, source, axis);
        else if (block.kind == BLOCK_SIZED || block.kind == BLOCK_ELEMENT)
            text_format(out, "%" PRId64, block.size);
        else
            text_add(out, "null");
    }
    text_add(out, "]");
}

// The space and tiling are those that the body sees.
static void print_placement(Text *out, const Value *operand, const Op *grid, Target target) {
    static const int COLORS[] = {[SPACE_HBM] = 0, [SPACE_VMEM] = 1, [SPACE_SEMAPHORE] = 2, [SPACE_SMEM] = 4};
    int binding = grid ? grid->as.grid->bindings.count - 1 : -1;
    while (binding >= 0 && ir_view_root(ir_grid_source(grid, binding)) != operand)
        binding--;
    text_add(out, "\"block\": ");
    if (binding >= 0 && ir_binding_has_block(grid, binding))
        print_block(out, grid, binding, operand->type->rank);
    else
        text_add(out, "null");
    const Type *seen = binding >= 0 ? ir_grid_block(grid, binding)->type : operand->type;
    Space space = seen->is_ref ? seen->space : SPACE_SMEM;
    text_format(out, ", \"space\": \"%s\", \"color\": %d, \"tiling\": ", space_name(space), COLORS[space]);
    if (target == TARGET_TPU && seen->tiling.lanes)
        text_format(out, "[%d, %d]", seen->tiling.sublanes, seen->tiling.lanes);
    else
        text_add(out, "null");
}

static void print_entry(Text *out, const Func *entry, Target target) {
    text_add(out, "{\"name\": ");
    diag_print_json_string(out, entry->name);
    text_add(out, ", \"dims\": [");
    for (int i = 0; i < entry->dims.count; i++) {
        text_add(out, i ? ", " : "");
        diag_print_json_string(out, entry->dims.items[i]);
    }
    text_add(out, "], \"operands\": [");
    const Op *grid = entry->kind == FUNC_KERNEL ? ir_kernel_grid(entry) : NULL;
    for (int i = 0; i < entry->operands.count; i++) {
        const Value *operand = entry->body->arguments.items[i];
        text_format(out, "%s\n    {\"name\": ", i ? "," : "");
        diag_print_json_string(out, operand->name);
        text_format(out, ", \"role\": \"%s\", \"dtype\": \"%s\", \"shape\": [",
                    role_name(entry->operands.items[i].role), dtype_name(operand->type->dtype));
        for (int axis = 0; axis < operand->type->rank; axis++) {
            text_add(out, axis ? ", " : "");
            print_extent(out, operand->type, axis);
        }
        text_add(out, "], ");
        print_placement(out, operand, grid, target);
        text_add(out, "}");
    }
    text_add(out, "]}");
}

void emit_abi(Text *out, const Module *module, Target target) {
    text_add(out, "{\"entries\": [");
    for (int i = 0, count = 0; i < module->funcs.count; i++)
        if (module->funcs.items[i]->is_entry) {
            text_add(out, count++ ? ",\n  " : "\n  ");
            print_entry(out, module->funcs.items[i], target);
        }
    text_add(out, "\n]}\n");
}
