// mosaic-bitcasts: a bitcast between widths becomes shifts, and a ref that is still seen in another shape or
// type is used through a copy of all of it.
//
//     %r = reinterpret %x            store %copy, reshape (load %x)
//     store %r[%i], %v         =>    store %copy[%i], %v
//                                    store %x, reshape (load %copy)
#include "targets/pallas/passes/rewrite.h"

static Dtype unsigned_like(Dtype dtype) {
    int bits = dtype_bits(dtype);
    return bits == 4 ? DTYPE_U4 : bits == 8 ? DTYPE_U8 : bits == 16 ? DTYPE_U16 : DTYPE_I32;
}

// Where each of `pieces` neighbours lies in the wider element.
static Value *piece_shifts(Rewriter *r, const Type *narrow, int axis, int pieces, int bits) {
    return MAKE_WITH(r, MUL, MAKE_WITH(r, AND, make_positions(r, narrow, axis), pieces - 1), bits);
}

static Value *change_width(Rewriter *r, Value *x, Dtype to, int axis) {
    int from_bits = dtype_bits(x->type->dtype), to_bits = dtype_bits(to);
    if (from_bits == to_bits)
        return make_bitcast(r, x, to);
    int64_t length = x->type->shape[axis];
    x = make_cast(r, make_bitcast(r, x, unsigned_like(x->type->dtype)), DTYPE_I32);
    if (from_bits > to_bits) {
        int pieces = from_bits / to_bits;
        x = make_padded(r, x, axis, length * pieces, 0);
        x = make_expanded(r, x, axis, MAKE_WITH(r, DIV, make_positions(r, x->type, axis), pieces),
                          length * (pieces - 1));
        x = MAKE(r, SHR, x, piece_shifts(r, x->type, axis, pieces, to_bits));
    } else {
        int pieces = to_bits / from_bits;
        x = MAKE(r, SHL, x, piece_shifts(r, x->type, axis, pieces, from_bits));
        for (int distance = 1; distance < pieces; distance *= 2)
            x = MAKE(r, OR, x, make_roll(r, x, axis, -distance));
        x = make_strided(r, x, axis, length / pieces, pieces);
    }
    return make_bitcast(r, make_cast(r, x, unsigned_like(to)), to);
}

// A reinterpretation changes either the shape, or the type and with it the last extent.
static Value *reinterpreted(Rewriter *r, Value *x, const Type *type) {
    if (x->type->dtype != type->dtype)
        x = change_width(r, x, type->dtype, x->type->rank - 1);
    return make_reshape(r, x, type);
}

static bool fits_a_tile(const Type *type) {
    return type_is_static(type) && type_count(type) > 0 && type_count(type) <= LIMIT_TILE_ELEMENTS;
}

static bool access_a_copy(Rewriter *r, const Op *op) {
    Value *ref = ir_operand(op, 0), *whole = part_of(ref).whole;
    Value *source = ir_defined_by(whole, OP_REINTERPRET) ? ir_operand(whole->op, 0) : NULL;
    if (!source || !fits_a_tile(source->type) || !fits_a_tile(whole->type))
        return false;
    Value *copy = make_scratch(r, whole->type, SPACE_VMEM, "seen_as");
    ir_build_store(&r->builder, copy, reinterpreted(r, ir_build_load(&r->builder, source), whole->type),
                   NULL);
    Map values = {0};
    map_put(r->arena, &values, whole, copy);
    if (ref != whole)
        ir_clone(&r->builder, ref->op, &values);
    Op *access = ir_clone(&r->builder, op, &values);
    if (op->results.count)
        return rewrite_replace(r, ir_result(op), ir_result(access));
    ir_build_store(&r->builder, source, reinterpreted(r, ir_build_load(&r->builder, copy), source->type),
                   NULL);
    return true;
}

// Another core may be writing the rest of what the copy holds.
static bool may_store_all(Rewriter *r, const Op *op) {
    if (op->results.count || !ir_defined_by(part_of(ir_operand(op, 0)).whole, OP_REINTERPRET))
        return true;
    if (map_get(&r->exposed, storage_of(ir_operand(op, 0))))
        return false;
    if (ir_operand(op, 0)->type->space != SPACE_HBM)
        return true;
    r->launch->as.grid->parallel_count = 0;
    return r->launch->as.grid->kind == GRID_STEPS;
}

static bool rewrite_bits(Rewriter *r, Op *op) {
    if (!r->in_body)
        return false;
    if (op->opcode == OP_BITCAST_AXIS && type_count(ir_result(op)->type) > 0)
        return rewrite_replace(r, ir_result(op),
                               change_width(r, ir_operand(op, 0), ir_result(op)->type->dtype, op->as.axis));
    return op_has(op, TRAIT_ACCESSES) && may_store_all(r, op) && access_a_copy(r, op);
}

static void run(Module *module, const PassOptions *options) {
    rewrite_module(module, options, rewrite_bits);
}

const Pass PASS_MOSAIC_BITCASTS = {
    "mosaic-bitcasts", "make bitcasts between widths of shifts, and use reshaped refs through a copy", false,
    run};
