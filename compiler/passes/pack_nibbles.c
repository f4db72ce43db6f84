// pack-nibbles: memory has no address for half a byte, so each ref of 4-bit elements becomes a ref of bytes.
//
//     %t: i4[8, 64] = load %x: &i4[8, 64]         %t = bitcast_axis (load %x: &u8[8, 32])
//
// An access that may not cover whole bytes goes element by element. A store of that kind rewrites the low
// nibbles and then the high ones, so that no two elements of one scatter share a byte.
//
// A 4-bit ref that is left, or that a later pass makes, is the compiler's own and has a byte for each
// element.
#include "ir/access.h"
#include "passes/lowering.h"

enum { PARITY_DEPTH = 8 }; // how far an index's definition is followed

typedef struct NibblePacker {
    Context *context;
    Arena *arena;
    Map replaced;
    Values refs; // all that are packed
} NibblePacker;

static bool is_packed(const Value *ref) {
    return ref->type->is_ref && dtype_is_packed(ref->type->dtype) &&
           type_fills_bytes(ir_view_root(ref)->type);
}

static bool is_even(const Value *index, int depth) {
    Scalar constant;
    if (ir_constant(index, &constant))
        return constant.i % 2 == 0;
    const Op *loop = index->region ? index->region->parent : NULL, *op = ir_defined_by(index, OP_ELEMENTWISE);
    if (depth && loop && loop->opcode == OP_FOR && index->index == 0)
        return loop->as.step % 2 == 0 && is_even(ir_operand(loop, 0), depth - 1);
    if (!depth || !op || !elementwise_has(op->as.elementwise.operation, OPERATION_OVERFLOWS))
        return false;
    bool left = is_even(ir_operand(op, 0), depth - 1), right = is_even(ir_operand(op, 1), depth - 1);
    return op->as.elementwise.operation == ELEMENTWISE_MUL ? left || right : left && right;
}

static bool covers_bytes(const Value *ref) {
    const Op *view = ir_defined_by(ref, OP_VIEW);
    if (!view)
        return true;
    Subscript last = view->as.subscripts.items[view->as.subscripts.count - 1];
    const Type *type = ref->type, *source = ir_operand(view, 0)->type;
    if (last.kind != SUBSCRIPT_RANGE || last.step != 1 || !covers_bytes(ir_operand(view, 0)))
        return false;
    const Size *length = type->sizes[type->rank - 1];
    return is_even(ir_operand(view, source->rank), PARITY_DEPTH) &&
           (length ? size_equal(length, source->sizes[source->rank - 1]) : type_fills_bytes(type));
}

static const Type *as_bytes(Arena *arena, const Type *type) {
    return type_recut(arena, type, DTYPE_U8, type->rank - 1);
}

static Value *bytes_of(Builder *builder, Value *ref) {
    return ir_build_reinterpret(builder, ref, as_bytes(builder->arena, ref->type));
}

static bool is_indexed(const Op *op) {
    return op_info(op->opcode)->attribute == ATTRIBUTE_INDEXED;
}

// The operand that a store or a scatter writes.
static Value **stored(const Op *op) {
    return &op->operands.items[1 + (is_indexed(op) ? op->as.indexed.count : 0)];
}

static void access_bytes(NibblePacker *packer, Builder *builder, Op *op) {
    op->operands.items[0] = bytes_of(builder, ir_operand(op, 0));
    if (!op->results.count) {
        *stored(op) = ir_build_bitcast(builder, *stored(op), DTYPE_U8, (*stored(op))->type->rank - 1);
        return;
    }
    const Type *type = ir_result(op)->type;
    Op *load =
        ir_build(builder, op->opcode, as_bytes(packer->arena, type), op->operands.count, op->operands.items);
    load->as = op->as;
    map_put(packer->arena, &packer->replaced, ir_result(op),
            ir_build_bitcast(builder, ir_result(load), type->dtype, type->rank - 1));
    ir_remove(op);
}

// Where each element of an access is: a byte of a ref, and the shift of its nibble.
typedef struct Nibbles {
    const Type *shape;
    Value *bytes, *coordinates[LIMIT_RANK], *shift;
} Nibbles;

// Along each axis of the op's ref.
static void find_coordinates(Builder *builder, const Op *op, Nibbles *nibbles) {
    const Type *shape = nibbles->shape;
    int rank = ir_operand(op, 0)->type->rank;
    int first = is_indexed(op) ? op->as.indexed.axis : rank,
        end = is_indexed(op) ? first + op->as.indexed.count : rank;
    for (int axis = 0; axis < rank; axis++) {
        if (axis < first || axis >= end) {
            nibbles->coordinates[axis] = ir_build_iota(builder, shape->rank, shape->shape,
                                                       axis < first ? axis : axis + shape->rank - rank);
            continue;
        }
        Value *tile = ir_operand(op, 1 + axis - first);
        Type spread = *tile->type;
        for (int later = end; later < rank; later++)
            spread.shape[spread.rank++] = 1;
        nibbles->coordinates[axis] = ir_build_broadcast(
            builder, ir_build_reshape(builder, tile, spread.rank, spread.shape), shape->rank, shape->shape);
    }
}

// From a view's axes to those of its source.
static void leave_view(Builder *builder, const Op *view, Nibbles *nibbles) {
    Nibbles inner = *nibbles;
    for (int i = 0, from = 0, to = 0; i < view->as.subscripts.count; i++) {
        Subscript item = view->as.subscripts.items[i];
        Value *position = item.kind == SUBSCRIPT_POINT ? NULL : inner.coordinates[to++];
        if (item.kind == SUBSCRIPT_NEW)
            continue;
        Value *start =
            ir_build_broadcast(builder, ir_operand(view, 1 + from), inner.shape->rank, inner.shape->shape);
        nibbles->coordinates[from++] =
            position ? ir_build_binary(builder, ELEMENTWISE_ADD, start,
                                       ir_build_binary_with(builder, ELEMENTWISE_MUL, position, item.step))
                     : start;
    }
}

static Nibbles locate(Builder *builder, const Op *op) {
    Nibbles nibbles = {.shape = op->results.count ? ir_result(op)->type : (*stored(op))->type};
    Value *ref = ir_operand(op, 0);
    find_coordinates(builder, op, &nibbles);
    for (; !covers_bytes(ref); ref = ir_operand(ref->op, 0))
        leave_view(builder, ref->op, &nibbles);
    Value **last = &nibbles.coordinates[ref->type->rank - 1];
    nibbles.shift = ir_build_binary_with(
        builder, ELEMENTWISE_SHL,
        ir_build_cast(builder, ir_build_binary_with(builder, ELEMENTWISE_AND, *last, 1), DTYPE_U8), 2);
    *last = ir_build_binary_with(builder, ELEMENTWISE_SHR, *last, 1);
    nibbles.bytes = bytes_of(builder, ref);
    return nibbles;
}

// A load or a store of a scalar, else a gather or a scatter. `rest` are the operands after the indices.
static Op *build_access(Builder *builder, const Nibbles *nibbles, bool writes, int count,
                        Value *const *rest) {
    int rank = nibbles->bytes->type->rank;
    const Type *type = writes ? NULL : nibbles->shift->type;
    Op *op = NULL;
    if (nibbles->shape->rank == 0) {
        Subscript points[LIMIT_RANK] = {{SUBSCRIPT_POINT, 0}};
        Type byte = {.is_ref = true, .dtype = DTYPE_U8, .space = nibbles->bytes->type->space};
        Value *ref = ir_build_subscripts(builder, nibbles->bytes, type_keep(builder->arena, &byte), rank,
                                         points, nibbles->coordinates);
        op = IR_BUILD(builder, writes ? OP_STORE : OP_LOAD, type, ref);
    } else {
        op = IR_BUILD(builder, writes ? OP_SCATTER : OP_GATHER, type, nibbles->bytes);
        op->as.indexed.count = rank;
        for (int axis = 0; axis < rank; axis++)
            ir_add_operand(builder->arena, op, nibbles->coordinates[axis]);
    }
    for (int i = 0; i < count; i++)
        ir_add_operand(builder->arena, op, rest[i]);
    return op;
}

static Value *fetch(Builder *builder, const Nibbles *nibbles, Value *mask) {
    Value *rest[] = {mask, mask ? ir_build_splat(builder, nibbles->shift->type, (Scalar){0}) : NULL};
    return ir_result(build_access(builder, nibbles, false, mask ? 2 : 0, rest));
}

static void load_nibbles(NibblePacker *packer, Builder *builder, Op *op) {
    Nibbles nibbles = locate(builder, op);
    Value *low =
        ir_build_binary(builder, ELEMENTWISE_SHR, fetch(builder, &nibbles, ir_mask(op)), nibbles.shift);
    Value *tile = ir_build_bitcast(builder, ir_build_cast(builder, low, DTYPE_U4), nibbles.shape->dtype, 0);
    if (ir_mask(op))
        tile = ir_build_select(builder, ir_mask(op), tile, ir_operand(op, op->operands.count - 1));
    map_put(packer->arena, &packer->replaced, ir_result(op), tile);
    ir_remove(op);
}

static Value *code_of(Builder *builder, Value *value) {
    return ir_build_cast(builder, ir_build_bitcast(builder, value, DTYPE_U4, 0), DTYPE_U8);
}

static void store_nibbles(NibblePacker *packer, Builder *builder, Op *op) {
    if (!serialize_sharers(ir_operand(op, 0)))
        diag_help(diag_error(&packer->context->diagnostics, op->span, "parallel",
                             "the cores share '%s', and this may write half of a byte of it",
                             ir_view_root(ir_operand(op, 0))->name),
                  "write slices of the last axis that start and end at even positions");
    Nibbles nibbles = locate(builder, op);
    Value *codes = code_of(builder, *stored(op));
    for (int shift = 0; shift <= 4; shift += 4) {
        Value *mask = ir_build_binary_with(builder, ELEMENTWISE_EQ, nibbles.shift, shift);
        mask = ir_mask(op) ? ir_build_binary(builder, ELEMENTWISE_AND, mask, ir_mask(op)) : mask;
        Value *kept =
            ir_build_binary_with(builder, ELEMENTWISE_AND, fetch(builder, &nibbles, mask), 0xF0 >> shift);
        Value *merged = ir_build_binary(builder, ELEMENTWISE_OR, kept,
                                        ir_build_binary_with(builder, ELEMENTWISE_SHL, codes, shift));
        build_access(builder, &nibbles, true, 2, (Value *[]){merged, mask});
    }
    ir_remove(op);
}

static void rewrite_access(Op *op, void *data) {
    NibblePacker *packer = data;
    for (int i = 0; op->opcode == OP_GRID && i < op->as.grid->bindings.count; i++)
        if (is_packed(ir_grid_block(op, i)))
            expand_edge_pad(packer->arena, op, i);
    if (!op_has(op, TRAIT_ACCESSES) || !is_packed(ir_operand(op, 0)))
        return;
    Builder builder = ir_builder_before(packer->arena, op);
    const Value *ref = ir_operand(op, 0);
    bool takes_rows = !is_indexed(op) || op->as.indexed.axis + op->as.indexed.count < ref->type->rank;
    if (takes_rows && !ir_mask(op) && covers_bytes(ref))
        access_bytes(packer, &builder, op);
    else if (op->results.count)
        load_nibbles(packer, &builder, op);
    else
        store_nibbles(packer, &builder, op);
}

// ---- What is left covers whole bytes, and only changes its type.

static void note_refs(NibblePacker *packer, const Values *values) {
    for (int i = 0; i < values->count; i++)
        if (is_packed(values->items[i]))
            VEC_PUSH(packer->arena, &packer->refs, values->items[i]);
}

static void halve_block(Op *grid, int index) {
    Binding *binding = &grid->as.grid->bindings.items[index];
    const Type *source = ir_grid_source(grid, index)->type;
    if (binding->block[source->rank - 1].kind == BLOCK_SIZED)
        binding->block[source->rank - 1].size /= 2;
    binding->pad.i = (int64_t)dtype_encode(source->dtype, binding->pad) * 0x11;
}

static void halve_positions(Op *op, void *data) {
    NibblePacker *packer = data;
    Builder builder = ir_builder_before(packer->arena, op);
    note_refs(packer, &op->results);
    for (int i = 0; op->opcode == OP_GRID && i < op->as.grid->bindings.count; i++)
        if (is_packed(ir_grid_block(op, i)))
            halve_block(op, i);
    if (op->opcode == OP_GRID)
        note_refs(packer, &ir_grid_body(op)->arguments);
    if ((op->opcode == OP_VIEW || op->opcode == OP_FILL) && is_packed(ir_operand(op, 0))) {
        Value **last = &op->operands.items[op->operands.count - 1];
        Scalar start;
        if (op->opcode == OP_FILL)
            *last = ir_build_binary_with(&builder, ELEMENTWISE_MUL, code_of(&builder, *last), 0x11);
        else
            *last = ir_constant(*last, &start) ? ir_build_index(&builder, start.i / 2)
                                               : ir_build_binary_with(&builder, ELEMENTWISE_SHR, *last, 1);
    }
}

// A bitcast from bytes to nibbles is now none at all, and one from a wider type gives bytes.
static void mend_reinterpret(Op *op, void *data) {
    NibblePacker *packer = data;
    if (op->opcode != OP_REINTERPRET)
        return;
    const Type *from = ir_operand(op, 0)->type, *to = ir_result(op)->type;
    if (from->dtype == to->dtype && type_same_shape(from, to)) {
        map_put(packer->arena, &packer->replaced, ir_result(op), ir_operand(op, 0));
        ir_remove(op);
    }
}

static bool has_packed_ref(const Values *values) {
    for (int i = 0; i < values->count; i++)
        if (is_packed(values->items[i]))
            return true;
    return false;
}

static void find_packed_ref(Op *op, void *found) {
    *(bool *)found |= has_packed_ref(&op->results);
}

static void pack_function(Context *context, Func *func) {
    NibblePacker packer = {.context = context, .arena = context->arena};
    bool has_any = has_packed_ref(&func->body->arguments);
    ir_walk(func->body, find_packed_ref, &has_any);
    if (!has_any)
        return;
    ir_walk(func->body, rewrite_access, &packer);
    ir_replace_uses(func->body, &packer.replaced);
    drop_unused_ops(packer.arena, func);
    for (int i = 0; i < func->operands.count; i++)
        func->operands.items[i].stride_parts *= is_packed(func->body->arguments.items[i]) ? 2 : 1;
    note_refs(&packer, &func->body->arguments);
    ir_walk(func->body, halve_positions, &packer);
    for (int i = 0; i < packer.refs.count; i++)
        packer.refs.items[i]->type = as_bytes(packer.arena, packer.refs.items[i]->type);
    ir_walk(func->body, mend_reinterpret, &packer);
    ir_replace_uses(func->body, &packer.replaced);
}

void pass_pack_nibbles(Module *module, const PassOptions *options) {
    (void)options;
    module->is_lowered = true;
    for (int i = 0; i < module->funcs.count; i++)
        pack_function(module->context, module->funcs.items[i]);
    for (int i = 0; i < module->globals.count; i++)
        if (dtype_is_packed(module->globals.items[i]->type->dtype))
            module->globals.items[i]->type = as_bytes(module->context->arena, module->globals.items[i]->type);
}
