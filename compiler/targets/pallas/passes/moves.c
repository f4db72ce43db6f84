// mosaic-moves: Mosaic slices a tile at constant positions with no stride, rolls whole registers, and
// reshapes where no element changes its tile. Every other slice, roll and reshape is made of those and of
// concatenations.
//
//     %y: f32[22, 128] = reshape %x (of [2, 11, 128])     =>     %y = concat %x[0], %x[1]
#include "support/integer.h"
#include "targets/pallas/passes/rewrite.h"
#include "targets/tpu/tiling.h"
#include "tso/layout.h"

#include <stdlib.h>

enum { MOST_PIECES = 16 };     // that a reshape is cut into; with more, rolls make less code
enum { MOST_RECOMPUTED = 32 }; // ops, in place of a reshape that takes dozens

// ---- Slices and rolls

// Position p goes to p ^ (n - 1), one bit at a time.
static Value *reverse(Rewriter *r, Value *x, int axis) {
    int64_t length = x->type->shape[axis], padded = round_up_to_power_of_two(length);
    x = make_padded(r, x, axis, padded, 0);
    Value *positions = make_positions(r, x->type, axis);
    for (int64_t bit = 1; bit < padded; bit *= 2) {
        Value *is_upper = MAKE_WITH(r, NE, MAKE_WITH(r, AND, positions, bit), 0),
              *below = make_roll(r, x, axis, bit);
        x = make_select(r, is_upper, below, make_roll(r, x, axis, -bit));
    }
    return make_strip(r, x, axis, padded - length, length);
}

// Keeps the first `kept` of every `period` positions.
static Value *drop_gaps(Rewriter *r, Value *x, int axis, int64_t period, int64_t kept) {
    int64_t groups = divide_up(x->type->shape[axis], period);
    if (kept == period)
        return x;
    Value *positions = make_positions(r, x->type, axis), *zero = make_index(r, 0);
    Value *is_kept = MAKE_WITH(r, LT, MAKE_WITH(r, MOD, positions, period), kept);
    Value *distance =
        make_select(r, is_kept, MAKE_WITH(r, MUL, MAKE_WITH(r, DIV, positions, period), period - kept), zero);
    return make_strip(r, make_compressed(r, x, axis, distance, (groups - 1) * (period - kept)), axis, 0,
                      groups * kept);
}

// The inverse of that. The gaps get anything.
static Value *insert_gaps(Rewriter *r, Value *x, int axis, int64_t period, int64_t kept) {
    int64_t groups = x->type->shape[axis] / kept;
    if (kept == period)
        return x;
    x = make_padded(r, x, axis, groups * period, 0);
    Value *positions = make_positions(r, x->type, axis),
          *within = MAKE_WITH(r, MIN, MAKE_WITH(r, MOD, positions, period), kept - 1);
    Value *source = MAKE(r, ADD, MAKE_WITH(r, MUL, MAKE_WITH(r, DIV, positions, period), kept), within);
    return make_expanded(r, x, axis, source, groups * (period - kept));
}

static Value *slice(Rewriter *r, const Op *op) {
    Part part = part_of(ir_result(op));
    Value *x = part.whole;
    bool is_plain = true;
    int64_t start;
    for (int axis = 0; axis < x->type->rank; axis++)
        is_plain &= part_axis_start(&part.axes[axis], &start) && part.axes[axis].step == 1;
    if (is_plain)
        return NULL;
    for (int axis = 0; axis < x->type->rank; axis++) {
        const PartAxis *item = &part.axes[axis];
        int64_t span = part_axis_span(item);
        if (span < x->type->shape[axis])
            x = make_shifted(r, x, axis,
                             item->step < 0 ? MAKE_WITH(r, SUB, item->start, span - 1) : item->start, span);
        x = drop_gaps(r, x, axis, llabs(item->step), 1);
        x = item->step < 0 ? reverse(r, x, axis) : x;
    }
    return make_reshape(r, x, ir_result(op)->type);
}

static Value *roll(Rewriter *r, const Op *op) {
    Value *x = ir_operand(op, 0), *shift = ir_operand(op, 1);
    const Type *type = x->type;
    int axis = op->as.axis;
    int64_t length = type->shape[axis];
    Scalar known;
    if (length == 1 || (ir_constant(shift, &known) && known.i % length == 0))
        return x;
    if (ir_constant(shift, &known) || mosaic_is_aligned(type))
        return NULL;
    if (type->rank == 1) {
        x = make_reshape(r, x, &(Type){.rank = 2, .shape = {1, length}});
        return make_reshape(r, ir_build_roll(&r->builder, x, shift, 1), type);
    }
    Value *aligned = make_aligned(r, x);
    if (aligned->type->shape[axis] == length)
        return make_cropped(r, ir_build_roll(&r->builder, aligned, shift, axis), type);
    // The padding would come round too, so this takes a window on two copies.
    Value *twice = ir_build_concat(&r->builder, 2, (Value *[]){x, x}, axis),
          *wrapped = MAKE_WITH(r, MOD, shift, length);
    return make_shifted(r, twice, axis, MAKE(r, SUB, make_index(r, length), wrapped), length);
}

// ---- Reshapes

// A shape as planes of rows of lanes.
typedef struct Planes {
    int64_t count, rows, lanes;
} Planes;

static Planes planes_of(const Type *type, bool skips_unit_axes) {
    Planes planes = {1, 1, 1};
    for (int axis = type->rank - 1, found = 0; axis >= 0; axis--)
        if (type->shape[axis] != 1 || !skips_unit_axes)
            *(++found == 1 ? &planes.lanes : found == 2 ? &planes.rows : &planes.count) *= type->shape[axis];
    return planes;
}

static Value *as_planes(Rewriter *r, Value *x, int64_t count, int64_t rows, int64_t lanes) {
    return make_reshape(r, x, &(Type){.rank = 3, .shape = {count, rows, lanes}});
}

static bool keeps_tiles(Planes from, Planes to) {
    return from.lanes == to.lanes &&
           (from.rows == to.rows || (from.rows % CHIP_SUBLANES == 0 && to.rows % CHIP_SUBLANES == 0));
}

// Whether each row of `wide` is cut into the rows of a plane, all in whole registers' widths.
static bool cuts_whole_lanes(Planes wide, Planes narrow) {
    return narrow.lanes % CHIP_LANES == 0 && narrow.rows > MOST_PIECES &&
           wide.lanes == narrow.rows * narrow.lanes;
}

// Cuts one axis into equal pieces, and joins those along another.
static Value *rejoin(Rewriter *r, Value *x, int cut, int64_t pieces, int joined) {
    Value *tiles[MOST_PIECES];
    int64_t length = x->type->shape[cut] / pieces;
    for (int64_t i = 0; i < pieces; i++)
        tiles[i] = make_strip(r, x, cut, i * length, length);
    return pieces == 1 ? x : ir_build_concat(&r->builder, (int)pieces, tiles, joined);
}

// From planes to [1, all rows, lanes].
static Value *merge_planes(Rewriter *r, Value *x, Planes from) {
    int64_t padded = round_up(from.rows, CHIP_SUBLANES);
    if (from.count <= MOST_PIECES && padded != from.rows)
        return rejoin(r, x, 0, from.count, 1);
    x = as_planes(r, make_padded(r, x, 1, padded, 0), 1, from.count * padded, from.lanes);
    return drop_gaps(r, x, 1, padded, from.rows);
}

static Value *split_planes(Rewriter *r, Value *x, Planes to) {
    int64_t padded = round_up(to.rows, CHIP_SUBLANES);
    if (to.count <= MOST_PIECES && padded != to.rows)
        return rejoin(r, x, 1, to.count, 0);
    x = as_planes(r, insert_gaps(r, x, 1, padded, to.rows), to.count, padded, to.lanes);
    return make_strip(r, x, 1, 0, to.rows);
}

// From [rows, 1, pieces * lanes] to [rows, pieces, lanes].
static Value *split_lanes(Rewriter *r, Value *x, int64_t lanes) {
    int64_t pieces = x->type->shape[2] / lanes, padded = round_up(lanes, CHIP_LANES);
    if (pieces <= MOST_PIECES)
        return rejoin(r, x, 2, pieces, 1);
    x = as_planes(r, insert_gaps(r, x, 2, padded, lanes), x->type->shape[0], pieces, padded);
    return make_strip(r, x, 2, 0, lanes);
}

static Value *merge_lanes(Rewriter *r, Value *x) {
    int64_t pieces = x->type->shape[1], lanes = x->type->shape[2], padded = round_up(lanes, CHIP_LANES);
    if (pieces <= MOST_PIECES)
        return rejoin(r, x, 1, pieces, 2);
    x = as_planes(r, make_padded(r, x, 2, padded, 0), x->type->shape[0], 1, pieces * padded);
    return drop_gaps(r, x, 2, padded, lanes);
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

// The reshapes that this makes change only the rows, and come back here.
static Value *change_lanes(Rewriter *r, Value *x, Planes from, Planes to) {
    int64_t lanes = common_divisor(from.lanes, to.lanes);
    if (lanes < from.lanes)
        x = split_lanes(r,
                        as_planes(r, as_planes(r, x, 1, from.count * from.rows, from.lanes),
                                  from.count * from.rows, 1, from.lanes),
                        lanes);
    if (lanes < to.lanes)
        x = merge_lanes(r, as_planes(r, x, to.count * to.rows, to.lanes / lanes, lanes));
    return x;
}

// Whether a tile is arithmetic on an `arange` and on scalars, of at most `budget` ops.
static bool follows_from_position(const Value *x, int *budget) {
    const Op *op = x->op;
    if (!op || --*budget < 0)
        return false;
    if (op->opcode == OP_IOTA)
        return type_long_axes(x->type) == 1u << op->as.axis;
    if (op->opcode == OP_BROADCAST)
        return ir_operand(op, 0)->type->rank == 0;
    bool follows = op->opcode == OP_ELEMENTWISE;
    for (int i = 0; follows && i < op->operands.count; i++)
        follows = follows_from_position(ir_operand(op, i), budget);
    return follows;
}

// Such a tile is computed again in its new shape, from the row-major `positions`, and nothing moves.
static Value *recompute(Rewriter *r, Value *x, Value *positions) {
    const Op *op = x->op;
    if (op->opcode != OP_ELEMENTWISE)
        return op->opcode == OP_IOTA ? positions : make_like(r, ir_operand(op, 0), positions->type);
    Map operands = {0};
    for (int i = 0; i < op->operands.count; i++)
        map_put(r->arena, &operands, ir_operand(op, i), recompute(r, ir_operand(op, i), positions));
    Value *result = ir_result(ir_clone(&r->builder, op, &operands));
    result->type = type_like(r->arena, x->type->dtype, positions->type);
    return result;
}

static Value *row_major_positions(Rewriter *r, const Type *type) {
    Value *positions = make_positions(r, type, 0);
    for (int axis = 1; axis < type->rank; axis++) {
        Value *before = MAKE_WITH(r, MUL, positions, type->shape[axis]);
        positions = MAKE(r, ADD, before, make_positions(r, type, axis));
    }
    return make_like(r, positions, type);
}

static Value *reshape(Rewriter *r, const Op *op) {
    Value *x = ir_operand(op, 0);
    const Type *type = ir_result(op)->type;
    Planes from = planes_of(x->type, false), to = planes_of(type, false);
    if (type_differs_in_unit_axes(x->type, type) || keeps_tiles(from, to) || cuts_whole_lanes(from, to) ||
        cuts_whole_lanes(to, from))
        return NULL;
    if (follows_from_position(x, &(int){MOST_RECOMPUTED}))
        return recompute(r, x, row_major_positions(r, type));
    // Axes of 1 come and go freely, but a last one is where a change of lanes ends.
    if (from.lanes != to.lanes || from.lanes > 1) {
        // Merging several axes into planes is free only once no axis of 1 stands among the rest.
        Type before = type_squeezed(x->type), after = type_squeezed(type);
        if (before.rank > 3 && before.rank < x->type->rank)
            return make_reshape(r, make_reshape(r, x, &before), type);
        if (after.rank > 3 && after.rank < type->rank)
            return make_reshape(r, make_reshape(r, x, &after), type);
        from = planes_of(x->type, true);
        to = planes_of(type, true);
    }
    if (from.lanes != to.lanes)
        return make_reshape(r, change_lanes(r, as_planes(r, x, from.count, from.rows, from.lanes), from, to),
                            type);
    x = as_planes(r, x, from.count, from.rows, from.lanes);
    if (!keeps_tiles(from, to)) {
        x = from.rows == 1 ? as_planes(r, x, 1, from.count, from.lanes) : merge_planes(r, x, from);
        x = to.rows == 1 ? x : split_planes(r, x, to);
    }
    return make_reshape(r, as_planes(r, x, to.count, to.rows, to.lanes), type);
}

static bool rewrite_move(Rewriter *r, Op *op) {
    if (!r->in_body || op->results.count != 1 || ir_result(op)->type->is_ref ||
        type_count(ir_result(op)->type) == 0)
        return false;
    Value *result = op->opcode == OP_SLICE     ? slice(r, op)
                    : op->opcode == OP_ROLL    ? roll(r, op)
                    : op->opcode == OP_RESHAPE ? reshape(r, op)
                                               : NULL;
    return result && rewrite_replace(r, ir_result(op), result);
}

static void run(Module *module, const PassOptions *options) {
    rewrite_module(module, options, rewrite_move);
}

const Pass PASS_MOSAIC_MOVES = {
    "mosaic-moves", "make run-time slices, strides and awkward reshapes of rolls and slices", false, run};
