// Follows a view back to its array, and cuts it into boxes within TMA's limits.
#include "targets/cuda/boxes.h"

#include "analysis/congruence.h"
#include "support/integer.h"
#include "targets/cuda/layout.h"

enum { WIDEST_SPAN = 128, NARROWEST_SPAN = 32, LONGEST_BOX = 256 };

Panels panels_of(const Type *tile) {
    int64_t row_bytes = tile->rank ? tile->shape[tile->rank - 1] * dtype_size(tile->dtype) : 0;
    int64_t bytes = type_count(tile) * dtype_size(tile->dtype);
    if (!bytes || tile->rank < 2 || row_bytes % NARROWEST_SPAN || bytes / row_bytes % SWIZZLED_ROWS)
        return (Panels){0};
    int span = (int)least(row_bytes & -row_bytes, WIDEST_SPAN), count = (int)(row_bytes / span);
    return (Panels){span, count, bytes / count, divide_up(bytes, PANELS_ALIGNMENT) * PANELS_ALIGNMENT};
}

// Sets, for each axis of a view, the array's axis that it runs along.
static bool follow(Arena *arena, const Value *view, Boxes *boxes, int *axes) {
    const Op *op = ir_defined_by(view, OP_VIEW);
    if (!op) {
        boxes->array = view;
        for (int axis = 0; axis < view->type->rank; axis++)
            axes[axis] = axis;
        return !view->op && view->type->rank <= TILE_CUDA_MAP_RANK;
    }
    int source_axes[LIMIT_RANK] = {0};
    if (!follow(arena, ir_operand(op, 0), boxes, source_axes))
        return false;
    for (int i = 0, count = 0; i < op->as.subscripts.count; i++) {
        Subscript item = op->as.subscripts.items[i];
        if (item.kind == SUBSCRIPT_NEW || (item.kind == SUBSCRIPT_RANGE && item.step != 1))
            return false;
        VEC_PUSH(arena, &boxes->starts[source_axes[i]], ir_operand(op, 1 + i));
        if (item.kind == SUBSCRIPT_RANGE)
            axes[count++] = source_axes[i];
    }
    return true;
}

// Only the outermost long axis can be cut, since each box must be a run of a panel's rows.
static bool cut_into_parts(Boxes *boxes, int last, bool in_halves) {
    while (boxes->parted_axis < last && boxes->shape[boxes->parted_axis] == 1)
        boxes->parted_axis++;
    int64_t *extent = &boxes->shape[boxes->parted_axis];
    for (boxes->parts = 1; *extent > LONGEST_BOX || (in_halves && boxes->parts * boxes->panels.count % 2);) {
        boxes->parts *= 2;
        if (*extent % 2 || boxes->panels.bytes_each / boxes->panels.span % (boxes->parts * SWIZZLED_ROWS))
            return false;
        *extent /= 2;
    }
    for (int axis = 0; axis < last; axis++)
        if (boxes->shape[axis] > LONGEST_BOX)
            return false;
    return true;
}

bool boxes_of(Arena *arena, const Value *view, bool in_halves, Boxes *boxes) {
    const Type *type = view->type;
    int axes[LIMIT_RANK] = {0}, size = dtype_size(type->dtype);
    *boxes = (Boxes){.panels = type_is_static(type) ? panels_of(type) : (Panels){0}};
    if (!boxes->panels.span || !follow(arena, view, boxes, axes))
        return false;
    int last = boxes->array->type->rank - 1;
    for (int i = 0; i < boxes->starts[last].count; i++)
        if (!is_known_multiple(boxes->starts[last].items[i], VECTOR_BYTES / size))
            return false;
    for (int axis = 0; axis < last; axis++)
        boxes->shape[axis] = 1;
    for (int axis = 0; axis < type->rank; axis++)
        boxes->shape[axes[axis]] = type->shape[axis];
    boxes->shape[last] = boxes->panels.span / size;
    return axes[type->rank - 1] == last && cut_into_parts(boxes, last, in_halves);
}

bool boxes_of_op(Arena *arena, const Op *op, Boxes *boxes) {
    return (op->opcode == OP_TMA_LOAD || op->opcode == OP_TMA_MULTICAST || op->opcode == OP_TMA_STORE) &&
           boxes_of(arena, ir_operand(op, op->opcode == OP_TMA_STORE), op->opcode == OP_TMA_MULTICAST, boxes);
}

bool overhangs_as_boxes_do(const Value *view) {
    for (const Op *op; (op = ir_defined_by(view, OP_VIEW)); view = ir_operand(op, 0))
        if (op->as.subscripts.pad.i || (op->as.subscripts.overhang && ir_operand(op, 0)->op))
            return false;
    return true;
}
