// expand-edge-pads: for a target whose blocks are padded only with a constant. Each step first repeats the
// edges itself, along the axes on which the block can cross its array.
//
//     in %x: &f32[10] = %a @block([elem(10)], [%at], pad = edge)      in %x: &f32[10] = %a @block([elem(10)],
//     [%at])
//     ... load %x                                                     %padded = scratch
//                                                                     store %padded, %x[clip(iota, -%at, N -
//                                                                     1 - %at)]
//                                                                     ... load %padded
#include "analysis/demand.h"
#include "ir/access.h"
#include "passes/lowering.h"

// Runs a binding's index map again in the body, and gives the index for each axis.
static void compute_indices(Builder *builder, const Op *grid, const Region *map, Value **indices) {
    Map values = {0};
    for (int axis = 0; axis < map->arguments.count; axis++)
        map_put(builder->arena, &values, map->arguments.items[axis],
                ir_grid_body(grid)->arguments.items[axis]);
    for (int i = 0; i < grid->as.grid->bindings.count; i++)
        if (grid->as.grid->bindings.items[i].role == ROLE_CONST)
            map_put(builder->arena, &values, ir_grid_source(grid, i), ir_grid_block(grid, i));
    for (const Op *op = map->first; op != map->last; op = op->next) {
        Op *copy = ir_clone(builder, op, &values);
        if (op_has(copy, TRAIT_VIEW)) { // of a const, which the body sees in another space
            Type type = *ir_result(copy)->type;
            type.space = ir_operand(copy, 0)->type->space;
            ir_result(copy)->type = type_keep(builder->arena, &type);
        }
    }
    for (int axis = 0; axis < map->last->operands.count; axis++) {
        Value *copy = map_get(&values, ir_operand(map->last, axis));
        indices[axis] = copy ? copy : ir_operand(map->last, axis);
    }
}

// For each position of a block that starts at `offset`, the nearest position of it that is inside the array.
static Value *nearest_inside(Builder *builder, Value *offset, Value *extent, int64_t size) {
    Value *zero = ir_build_index(builder, 0), *one = ir_build_index(builder, 1);
    Value *before = ir_build_binary(builder, ELEMENTWISE_MAX, zero,
                                    ir_build_binary(builder, ELEMENTWISE_SUB, zero, offset));
    Value *left = ir_build_binary(builder, ELEMENTWISE_SUB, extent,
                                  ir_build_binary(builder, ELEMENTWISE_MAX, offset, zero));
    Value *inside =
        ir_build_binary(builder, ELEMENTWISE_MIN, left,
                        ir_build_binary(builder, ELEMENTWISE_SUB, ir_build_index(builder, size), before));
    Value *last = ir_build_binary(builder, ELEMENTWISE_ADD, before,
                                  ir_build_binary(builder, ELEMENTWISE_SUB, inside, one));
    Value *positions = ir_build_iota(builder, 1, &size, 0);
    positions =
        ir_build_binary(builder, ELEMENTWISE_MAX, positions, ir_build_broadcast(builder, before, 1, &size));
    return ir_build_binary(builder, ELEMENTWISE_MIN, positions, ir_build_broadcast(builder, last, 1, &size));
}

static Value *load_padded(Builder *builder, const Op *grid, int index) {
    const Binding *binding = &grid->as.grid->bindings.items[index];
    const Type *source = ir_grid_source(grid, index)->type;
    Value *indices[LIMIT_RANK];
    compute_indices(builder, grid, binding->index_map, indices);
    Value *tile = ir_build_load(builder, ir_grid_block(grid, index));
    for (int axis = 0, seen = 0; axis < source->rank; seen += !block_is_dropped(binding->block[axis++])) {
        BlockAxis block = binding->block[axis];
        if (!block_may_cross(grid, index, axis))
            continue;
        Value *offset = ir_build_binary(builder, ELEMENTWISE_MUL, indices[axis],
                                        ir_build_index(builder, block.kind == BLOCK_SIZED ? block.size : 1));
        Value *extent = ir_build_size(builder, type_extent(builder->arena, source, axis));
        Op *take =
            IR_BUILD(builder, OP_TAKE, tile->type, tile, nearest_inside(builder, offset, extent, block.size));
        take->as.indexed.axis = seen;
        take->as.indexed.count = 1;
        tile = ir_result(take);
    }
    return tile;
}

static void expand_binding(Arena *arena, Op *grid, int index) {
    Region *body = ir_grid_body(grid);
    Value *block = ir_grid_block(grid, index), *padded = block;
    Builder builder = ir_builder_before(arena, body->first);
    builder.span = grid->as.grid->bindings.items[index].span;
    if (!role_is_written(grid->as.grid->bindings.items[index].role)) {
        Map replaced = {0};
        padded = ir_build_scratch(&builder, block->type, block->name);
        map_put(arena, &replaced, block, padded);
        ir_replace_uses(body, &replaced);
    }
    ir_build_store(&builder, padded, load_padded(&builder, grid, index), NULL);
}

void expand_edge_pad(Arena *arena, Op *grid, int binding) {
    if (grid->as.grid->bindings.items[binding].pads_with_edge && block_may_cross_at_all(grid, binding))
        expand_binding(arena, grid, binding);
    grid->as.grid->bindings.items[binding].pads_with_edge = false;
}

static void expand_grid(Op *op, void *data) {
    Context *context = data;
    for (int i = 0; op->opcode == OP_GRID && i < op->as.grid->bindings.count; i++) {
        const Binding *binding = &op->as.grid->bindings.items[i];
        if (!binding->pads_with_edge || type_is_static(ir_grid_block(op, i)->type))
            expand_edge_pad(context->arena, op, i);
        else
            diag_help(diag_error(&context->diagnostics, binding->span, "shape",
                                 "on this target a block with pad = edge has a fixed size"),
                      "fix its dims with -D");
    }
}

void pass_expand_edge_pads(Module *module, const PassOptions *options) {
    (void)options;
    for (int i = 0; i < module->funcs.count; i++)
        ir_walk(module->funcs.items[i]->body, expand_grid, module->context);
}
