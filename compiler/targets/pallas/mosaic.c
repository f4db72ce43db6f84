// Mosaic's rules for types, addresses and blocks.
#include "targets/pallas/mosaic.h"

#include "analysis/congruence.h"
#include "support/integer.h"
#include "tso/layout.h"

#include <stdlib.h>

bool mosaic_is_narrow(Dtype dtype) {
    return dtype != DTYPE_BOOL && dtype_bits(dtype) < 32;
}

Dtype mosaic_carrier(const Type *type) {
    Dtype dtype = type->dtype;
    if (dtype == DTYPE_BOOL)
        return type->is_ref ? DTYPE_I32 : dtype;
    if (type->rank == 0 || type->space == SPACE_SMEM || dtype == DTYPE_F16)
        return dtype_widened(dtype);
    return dtype_bits(dtype) >= 8 ? dtype : dtype_is_float(dtype) ? DTYPE_F32 : DTYPE_I8;
}

Part part_of(Value *value) {
    const Op *op = ir_defined_by(value, value->type->is_ref ? OP_VIEW : OP_SLICE);
    const Type *type = value->type;
    Part part = {.whole = op ? ir_operand(op, 0) : value, .is_everything = !op};
    for (int axis = 0; !op && axis < type->rank; axis++)
        part.axes[axis] = (PartAxis){.length = type->shape[axis], .size = type->sizes[axis], .step = 1};
    for (int i = 0, from = 0, to = 0; op && i < op->as.subscripts.count; i++) {
        Subscript item = op->as.subscripts.items[i];
        part.has_new_axes |= item.kind == SUBSCRIPT_NEW;
        if (item.kind == SUBSCRIPT_POINT)
            part.axes[from] =
                (PartAxis){.start = ir_operand(op, 1 + from), .length = 1, .step = 1, .is_point = true};
        else if (item.kind == SUBSCRIPT_RANGE)
            part.axes[from] = (PartAxis){.start = ir_operand(op, 1 + from),
                                         .length = type->shape[to],
                                         .size = type->sizes[to],
                                         .step = type->shape[to] == 1 ? 1 : item.step};
        from += item.kind != SUBSCRIPT_NEW;
        to += item.kind != SUBSCRIPT_POINT;
    }
    return part;
}

bool part_axis_start(const PartAxis *axis, int64_t *start) {
    Scalar constant = {.i = 0};
    bool is_known = !axis->start || ir_constant(axis->start, &constant);
    *start = constant.i;
    return is_known;
}

int64_t part_axis_span(const PartAxis *axis) {
    return (axis->length - 1) * llabs(axis->step) + 1;
}

static int packing_of(const Type *ref) {
    return 32 / (int)least(dtype_bits(mosaic_carrier(ref)), 32);
}

int64_t mosaic_tile(const Chip *chip, const Type *ref, int axis) {
    int packing = packing_of(ref);
    if (axis < ref->rank - 2 || dtype_is_semaphore(ref->dtype))
        return 1;
    if (axis == ref->rank - 1)
        return (int64_t)CHIP_LANES * (ref->rank == 1 ? packing : 1);
    int64_t most = (int64_t)CHIP_SUBLANES * (packing == 2 && !chip->has_tall_tiles ? 1 : packing);
    int64_t rows = ref->shape[axis];
    return rows == EXTENT_DYNAMIC || rows >= most ? most : greatest(round_up_to_power_of_two(rows), packing);
}

static bool starts_at_multiple(const PartAxis *part, int64_t tile) {
    return !part->start || is_known_multiple(part->start, tile);
}

bool mosaic_can_address(const Chip *chip, const Type *ref, int axis, const PartAxis *part) {
    int64_t start;
    bool is_row_of_words = axis == ref->rank - 2 && packing_of(ref) == 1;
    return part->step == 1 && (part_axis_start(part, &start) || is_row_of_words ||
                               starts_at_multiple(part, mosaic_tile(chip, ref, axis)));
}

bool mosaic_can_copy_axis(const Chip *chip, const Type *ref, int axis, const PartAxis *part) {
    // Words in rows of one tile's width lie one row after another, whatever the tile's height.
    bool is_dense = axis == ref->rank - 2 && packing_of(ref) == 1 && ref->shape[axis + 1] == CHIP_LANES;
    int64_t tile = is_dense ? 1 : mosaic_tile(chip, ref, axis);
    return part->step == 1 && starts_at_multiple(part, tile) &&
           (tile == 1 || (part->length != EXTENT_DYNAMIC && part->length % tile == 0));
}

bool mosaic_can_access(const Chip *chip, const Op *op) {
    Part part = part_of(ir_operand(op, 0));
    const Type *whole = part.whole->type, *taken = ir_operand(op, 0)->type;
    if (ir_mask(op) || part.has_new_axes || part.whole != ir_view_root(part.whole))
        return false;
    if (whole->space != SPACE_VMEM)
        return whole->space == SPACE_SMEM && taken->rank == 0;
    if (taken->rank == 0 && (op->opcode == OP_STORE || whole->rank == 0 || packing_of(whole) > 1))
        return false;
    for (int axis = 0; axis < whole->rank; axis++)
        if (!mosaic_can_address(chip, whole, axis, &part.axes[axis]))
            return false;
    return true;
}

bool mosaic_is_in_squeezed_block(const Value *ref) {
    int binding = 0;
    const Value *block = ir_view_root(ref);
    const Op *grid = ir_grid_of_block(block, &binding);
    if (!grid || ir_enclosing(grid, OP_GRID) || !grid->as.grid->bindings.items[binding].index_map)
        return false;
    return block->type->rank < ir_grid_source(grid, binding)->type->rank ||
           mosaic_block_is_reshaped(grid, binding);
}

static bool can_copy_end(const Chip *chip, Value *ref) {
    Part part = part_of(ref);
    if (part.has_new_axes || part.whole != ir_view_root(part.whole) || mosaic_is_in_squeezed_block(ref))
        return false;
    for (int axis = 0; !part.is_everything && axis < part.whole->type->rank; axis++)
        if (!mosaic_can_copy_axis(chip, part.whole->type, axis, &part.axes[axis]))
            return false;
    // A ref of rank 0 is held as one element of rank 1.
    return part.is_everything || ref->type->rank > 0;
}

bool mosaic_can_copy(const Chip *chip, const Op *op) {
    Value *from = ir_operand(op, 0), *to = ir_operand(op, 1);
    return can_copy_end(chip, from) && can_copy_end(chip, to) &&
           mosaic_carrier(from->type) == mosaic_carrier(to->type);
}

bool mosaic_is_aligned(const Type *tile) {
    return tile->rank >= 2 && tile->shape[tile->rank - 1] % CHIP_LANES == 0 &&
           tile->shape[tile->rank - 2] % CHIP_SUBLANES == 0;
}

static const Binding *binding_at(const Op *grid, int binding) {
    return &grid->as.grid->bindings.items[binding];
}

bool mosaic_block_may_cross(const Op *grid, int binding) {
    const Type *array = ir_grid_source(grid, binding)->type;
    for (int axis = 0; binding_at(grid, binding)->index_map && axis < array->rank; axis++) {
        BlockAxis block = binding_at(grid, binding)->block[axis];
        bool divides =
            block.size <= 1 || (array->shape[axis] != EXTENT_DYNAMIC && array->shape[axis] % block.size == 0);
        if (block.kind == BLOCK_SIZED ? !divides : block.kind == BLOCK_ELEMENT && block.size > 1)
            return true;
    }
    return false;
}

bool mosaic_block_has_windows(const Op *grid, int binding) {
    for (int axis = 0;
         binding_at(grid, binding)->index_map && axis < ir_grid_source(grid, binding)->type->rank; axis++)
        if (binding_at(grid, binding)->block[axis].kind == BLOCK_ELEMENT)
            return true;
    return false;
}

bool mosaic_block_fits(const Op *grid, int binding) {
    const Type *array = ir_grid_source(grid, binding)->type, *seen = ir_grid_block(grid, binding)->type;
    for (int axis = (int)greatest(array->rank - 2, 0); axis < array->rank; axis++) {
        BlockAxis block = binding_at(grid, binding)->block[axis];
        if (block.kind == BLOCK_WHOLE || (block.size == array->shape[axis] && block.kind != BLOCK_ELEMENT))
            continue;
        bool fits = array->rank > 1 ? block.size % (axis == array->rank - 1 ? CHIP_LANES : CHIP_SUBLANES) == 0
                                    : block.size % ((int64_t)CHIP_SUBLANES * CHIP_LANES) == 0 ||
                                          (is_power_of_two(block.size) &&
                                           block.size >= (int64_t)CHIP_LANES * packing_of(seen));
        if (!fits)
            return false;
    }
    return seen->rank > 0;
}

bool mosaic_block_is_reshaped(const Op *grid, int binding) {
    return binding_at(grid, binding)->index_map && ir_grid_source(grid, binding)->type->rank > 0 &&
           !ir_enclosing(grid, OP_GRID) && !mosaic_block_has_windows(grid, binding) &&
           !mosaic_block_fits(grid, binding);
}

int64_t mosaic_window_margin(const Chip *chip, const Op *grid, int binding, int axis) {
    int64_t size = binding_at(grid, binding)->block[axis].size;
    Type array = *ir_grid_source(grid, binding)->type;
    array.shape[axis] = EXTENT_DYNAMIC;
    int64_t tile = mosaic_tile(chip, &array, axis);
    Congruence index = congruence_of(ir_operand(binding_at(grid, binding)->index_map->last, axis));
    if (index.modulus % tile || size % tile)
        return -1;
    return round_up(size - 1 + index.residue % tile, tile) - index.residue % tile;
}

static bool is_fixed(const Value *value) {
    return ir_defined_by(value, OP_CONSTANT) || ir_defined_by(value, OP_SIZE);
}

// The grid axis that `index` is a one-to-one function of, or -1.
static int injective_axis(const Value *index, const Region *map) {
    while (ir_defined_by(index, OP_ELEMENTWISE) && index->op->operands.count == 2) {
        Elementwise operation = index->op->as.elementwise.operation;
        bool is_first = is_fixed(ir_operand(index->op, 1));
        const Value *other = ir_operand(index->op, is_first);
        Scalar factor;
        bool scales = operation == ELEMENTWISE_MUL && ir_constant(other, &factor) && factor.i != 0;
        if (!scales && !(is_fixed(other) && (operation == ELEMENTWISE_ADD || operation == ELEMENTWISE_SUB)))
            return -1;
        index = ir_operand(index->op, !is_first);
    }
    return index->region == map ? index->index : -1;
}

int mosaic_block_axes(Arena *arena, const Op *grid, int binding) {
    Region *map = binding_at(grid, binding)->index_map;
    if (!map)
        return 0;
    unsigned decided = 0;
    for (int i = 0; i < map->last->operands.count; i++) {
        int axis = injective_axis(ir_operand(map->last, i), map);
        decided |= axis < 0 ? 0 : 1u << axis;
    }
    Map users = ir_find_users(arena, map);
    int count = 0;
    bool has_gap = false;
    for (int axis = 0; axis < grid->as.grid->axis_count; axis++) {
        Scalar size;
        if (ir_constant(ir_operand(grid, axis), &size) && size.i <= 1)
            continue;
        if (!ir_use_count(&users, map->arguments.items[axis]))
            has_gap = true;
        else if (has_gap || !(decided >> axis & 1))
            return -1;
        else
            count = axis + 1;
    }
    return count;
}
