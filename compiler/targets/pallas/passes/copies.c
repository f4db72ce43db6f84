// mosaic-copies: a TPU copies whole refs, or whole tiles of them. Any other copy becomes a load and a store,
// which mosaic-accesses does through an aligned buffer. So that there is always such a buffer, an array in
// hbm that is taken in parts is first padded to whole tiles.
//
//     copy_start %x[3:14], %t, %s         %v = load %x[3:14]
//     copy_wait %x[3:14], %t, %s     =>   store %t, %v
//
// A wait counts bytes and not copies, so one such copy makes all those on its semaphores end at once.
#include "targets/pallas/passes/rewrite.h"
#include "tso/layout.h"

static bool is_copy(const Op *op) {
    return op->opcode == OP_COPY || op->opcode == OP_COPY_START || op->opcode == OP_COPY_WAIT;
}

// A ref that is seen in another shape has to stay dense.
static bool is_taken_in_parts(Ops users) {
    bool found = false;
    for (int i = 0; i < users.count; i++) {
        if (users.items[i]->opcode == OP_REINTERPRET)
            return false;
        found |= !is_copy(users.items[i]);
    }
    return found;
}

static void pad_array(Rewriter *r, Op *grid, int index) {
    Value *seen = ir_grid_block(grid, index);
    Type type = *seen->type;
    for (int axis = 0; axis < type.rank; axis++)
        if (type.shape[axis] != EXTENT_DYNAMIC)
            type.shape[axis] = round_up(type.shape[axis], mosaic_tile(r->chip, seen->type, axis));
    if (type_same_shape(&type, seen->type))
        return;
    Region *body = ir_grid_body(grid);
    r->builder = (Builder){r->arena, body, body->first, grid->as.grid->bindings.items[index].span};
    rewrite_replace(r, seen, make_cropped(r, make_padded_operand(r, grid, index, &type), seen->type));
}

static bool pad_arrays(Rewriter *r, Op *op) {
    if (op->opcode != OP_GRID || r->launch)
        return false;
    Map users = ir_find_users(r->arena, ir_grid_body(op));
    for (int i = 0; i < op->as.grid->bindings.count; i++)
        if (ir_grid_block(op, i)->type->space == SPACE_HBM &&
            is_taken_in_parts(ir_users(&users, ir_grid_block(op, i))))
            pad_array(r, op, i);
    return false;
}

static void note_covered_write(Op *op, void *data) {
    Rewriter *r = data;
    bool is_plain =
        is_copy(op) ? mosaic_can_copy(r->chip, op) : op->opcode == OP_STORE && mosaic_can_access(r->chip, op);
    const Value *written = is_copy(op) ? ir_operand(op, 1) : written_ref(op);
    if (written && !is_plain)
        map_put(r->arena, &r->notes, storage_of(written), op);
}

// A store through a cover writes back the elements around its own, and would undo a copy to those.
static void note_awkward_copy(Op *op, void *data) {
    Rewriter *r = data;
    if (is_copy(op) && op->operands.count > 2 && map_get(&r->notes, storage_of(ir_operand(op, 1))) &&
        !map_get(&r->exposed, storage_of(ir_operand(op, 2))))
        map_put(r->arena, &r->notes, storage_of(ir_operand(op, 2)), op);
}

static bool rewrite_copy(Rewriter *r, Op *op) {
    if (op->opcode == OP_GRID && !r->launch) {
        ir_walk(ir_grid_body(op), note_covered_write, r);
        ir_walk(ir_grid_body(op), note_awkward_copy, r);
    }
    if (!r->in_body || !is_copy(op))
        return false;
    // Only the newer chips let a copy signal a plain sem.
    ir_split_signalling_copy(r->arena, op);
    Value *from = ir_operand(op, 0), *to = ir_operand(op, 1);
    if (op->operands.count > 2) {
        bool ends_at_once = map_get(&r->notes, storage_of(ir_operand(op, 2)));
        if (ends_at_once && op->opcode != OP_COPY_WAIT)
            ir_build_copy(&r->builder, from, to);
        return ends_at_once;
    }
    // The bytes of a copy move in no order, so one within a buffer has to read them all first.
    bool may_overlap = ir_view_root(from) == ir_view_root(to) && from->type->space != SPACE_HBM;
    if ((mosaic_can_copy(r->chip, op) && !may_overlap) || !type_is_static(from->type) ||
        !type_is_static(to->type) || type_count(from->type) > LIMIT_TILE_ELEMENTS)
        return false;
    if (type_count(from->type))
        ir_build_store(&r->builder, to, ir_build_load(&r->builder, from), NULL);
    return true;
}

static void run(Module *module, const PassOptions *options) {
    rewrite_module(module, options, pad_arrays);
    rewrite_module(module, options, rewrite_copy);
}

const Pass PASS_MOSAIC_COPIES = {"mosaic-copies",
                                 "make each copy that is not of whole tiles a load and a store", false, run};
