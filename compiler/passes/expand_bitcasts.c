// expand-bitcasts: a bitcast between widths becomes a load through a view where its operand is in memory, and
// shifts where it is not.
//
//     %w: u16[4] = bitcast_axis %b: u8[8]        %w = u16(%b[0::2]) | u16(%b[1::2]) << 8
//     %b: u8[8] = bitcast_axis %w: u16[4]        %b = reshape(concat(u8(%w)[:, None], u8(%w >> 8)[:, None]))
#include "analysis/layout.h"
#include "passes/lowering.h"
#include "support/integer.h"

enum { MOST_PARTS = 4 }; // that are split or joined at once, as vector shuffles do well

typedef struct BitcastExpander {
    Arena *arena;
    Map strided, replaced;
} BitcastExpander;

static Dtype unsigned_of(int bits) {
    return bits == 4    ? DTYPE_U4
           : bits == 8  ? DTYPE_U8
           : bits == 16 ? DTYPE_U16
           : bits == 32 ? DTYPE_U32
                        : DTYPE_U64;
}

static Value *shift(Builder *builder, Elementwise direction, Value *bits, int count) {
    return count ? ir_build_binary_with(builder, direction, bits, count) : bits;
}

static Value *join(Builder *builder, Value *parts, Dtype to, int axis) {
    int width = dtype_bits(parts->type->dtype), count = dtype_bits(to) / width, rank = parts->type->rank;
    Type type = *parts->type;
    type.shape[axis] /= count;
    Subscript items[LIMIT_RANK];
    Value *starts[LIMIT_RANK], *joined = NULL;
    for (int part = 0; part < count; part++) {
        for (int i = 0; i < rank; i++) {
            items[i] = (Subscript){SUBSCRIPT_RANGE, i == axis ? count : 1};
            starts[i] = ir_build_index(builder, i == axis ? part : 0);
        }
        Value *every =
            ir_build_subscripts(builder, parts, type_keep(builder->arena, &type), rank, items, starts);
        Value *placed = shift(builder, ELEMENTWISE_SHL, ir_build_cast(builder, every, to), part * width);
        joined = joined ? ir_build_binary(builder, ELEMENTWISE_OR, joined, placed) : placed;
    }
    return joined;
}

// The parts are stacked on a new axis just after `axis`. Two other axes merge if there is no room for it.
static Value *split(Builder *builder, Value *wholes, Dtype to, int axis) {
    const Type *type = wholes->type, *result = type_recut(builder->arena, type, to, axis);
    int width = dtype_bits(to), count = dtype_bits(type->dtype) / width;
    Type stacked = {.rank = 0};
    for (int i = 0, merged = type->rank == LIMIT_RANK ? (axis ? 1 : 2) : -1; i < type->rank; i++) {
        if (i == merged)
            stacked.shape[stacked.rank - 1] *= type->shape[i];
        else
            stacked.shape[stacked.rank++] = type->shape[i];
        if (i == axis)
            stacked.shape[stacked.rank++] = 1;
    }
    int new_axis = axis + 1 - (type->rank == LIMIT_RANK && axis);
    Value *parts[MOST_PARTS];
    for (int part = 0; part < count; part++) {
        Value *bits = ir_build_cast(builder, shift(builder, ELEMENTWISE_SHR, wholes, part * width), to);
        parts[part] = ir_build_reshape(builder, bits, stacked.rank, stacked.shape);
    }
    return ir_build_reshape(builder, ir_build_concat(builder, count, parts, new_axis), result->rank,
                            result->shape);
}

static Value *by_shifts(Builder *builder, Value *tile, Dtype to, int axis) {
    int wanted = dtype_bits(to), width = dtype_bits(tile->type->dtype);
    if (width != wanted)
        tile = ir_build_bitcast(builder, tile, unsigned_of(width), axis);
    for (; width != wanted; width = dtype_bits(tile->type->dtype))
        tile = width < wanted
                   ? join(builder, tile, unsigned_of((int)least(wanted, (int64_t)width * MOST_PARTS)), axis)
                   : split(builder, tile, unsigned_of((int)greatest(wanted, width / MOST_PARTS)), axis);
    return ir_build_bitcast(builder, tile, to, axis);
}

// The operand's memory read as the wider of `to` and bytes; NULL if it cannot be.
static Value *by_view(const BitcastExpander *expander, const Op *op, Dtype to) {
    Op *load = ir_defined_by(ir_operand(op, 0), OP_LOAD);
    const Type *type = ir_operand(op, 0)->type;
    if (!load || ir_mask(load) || op->as.axis != type->rank - 1 || dtype_is_packed(type->dtype))
        return NULL;
    Value *ref = ir_operand(load, 0);
    const Type *seen =
        type_recut(expander->arena, ref->type, dtype_is_packed(to) ? DTYPE_U8 : to, op->as.axis);
    Arena tables = {0};
    const Strides *strides = layout_strides_of(&tables, ref, &expander->strided);
    bool fits =
        strides && seen->dtype != type->dtype && strides_reinterpreted(&tables, strides, ref->type, seen);
    arena_free(&tables);
    Builder builder = ir_builder_before(expander->arena, load);
    return fits ? ir_build_load(&builder, ir_build_reinterpret(&builder, ref, seen)) : NULL;
}

static void expand(Op *op, void *data) {
    BitcastExpander *expander = data;
    Builder builder = ir_builder_before(expander->arena, op);
    if (op->opcode != OP_BITCAST_AXIS)
        return;
    const Type *type = ir_result(op)->type;
    Value *loaded = by_view(expander, op, type->dtype);
    Value *result = type_count(type)
                        ? by_shifts(&builder, loaded ? loaded : ir_operand(op, 0), type->dtype, op->as.axis)
                        : ir_build_splat(&builder, type, (Scalar){0});
    map_put(expander->arena, &expander->replaced, ir_result(op), result);
    ir_remove(op);
}

void pass_expand_bitcasts(Module *module, const PassOptions *options) {
    (void)options;
    Arena *arena = module->context->arena;
    BitcastExpander expander = {.arena = arena, .strided = layout_strided_operands(arena, module)};
    module->is_lowered = true;
    for (int i = 0; i < module->funcs.count; i++) {
        ir_walk(module->funcs.items[i]->body, expand, &expander);
        ir_replace_uses(module->funcs.items[i]->body, &expander.replaced);
    }
}
