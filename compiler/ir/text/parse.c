// Makes functions and ops from the tree of a textual IR file. The verifier judges what they mean.
#include "ir/text/parse.h"

#include "ir/text/parse_tree.h"
#include "ir/verify.h"

#define ROLES "scalar const in out inout scratch"

// What a label meant before an inner definition took it.
typedef struct Shadowed {
    const char *label;
    const Value *value;
} Shadowed;

typedef struct IrParser {
    TirReader *reader;
    Arena *arena;
    Module *module;
    Map globals, funcs, values;
    VEC(Shadowed) shadowed;
} IrParser;

static void read_region(IrParser *parser, Region *region, const TirNode *block);

static void define(IrParser *parser, const TirNode *label, Value *value) {
    value->name = label->text;
    VEC_PUSH(parser->reader->nodes, &parser->shadowed,
             (Shadowed){label->label, map_get(&parser->values, label->label)});
    map_put(parser->reader->nodes, &parser->values, label->label, value);
}

static void leave_scope(IrParser *parser, int count) {
    while (parser->shadowed.count > count) {
        Shadowed last = parser->shadowed.items[--parser->shadowed.count];
        map_put(parser->reader->nodes, &parser->values, last.label, last.value);
    }
}

static void define_argument(IrParser *parser, Region *region, const TirNode *definition, Operand *operand) {
    const Type *type = tir_read_type(parser->reader, definition->parts[1], operand);
    define(parser, definition->parts[0], ir_add_argument(parser->arena, region, type, NULL));
}

static void *find(IrParser *parser, const Map *map, const TirNode *name, const char *what) {
    void *found = map_get(map, tir_read_symbol(parser->reader, name));
    if (!found)
        tir_fail(parser->reader, name, "no %s '%s' is declared above", what, name->text);
    return found;
}

// A constant or a dim becomes an op ahead of `user`.
static Value *read_value(IrParser *parser, Op *user, const TirNode *node) {
    Builder builder = ir_builder_before(parser->arena, user);
    if (node->kind == TIR_VALUE) {
        Value *value = map_get(&parser->values, node->label);
        if (!value)
            tir_fail(parser->reader, node, "%s is not defined here", node->label);
        return value;
    }
    bool is_constant = tir_is_word(node, "true") || tir_is_word(node, "false") || tir_is_word(node, "nan");
    if (node->kind == TIR_SYMBOL || (node->kind == TIR_WORD && !is_constant))
        return ir_build_size(&builder, size_dim(parser->arena, node->text));
    Dtype dtype = DTYPE_I32;
    Scalar constant = tir_read_constant(parser->reader, node, &dtype);
    Value *value = ir_build_constant(&builder, dtype, constant);
    value->op->as.constant = constant;
    return value;
}

static void add_operand(IrParser *parser, Op *op, const TirNode *node) {
    ir_add_operand(parser->arena, op, read_value(parser, op, node));
}

static void add_operands(IrParser *parser, Op *op, const TirNode *list) {
    for (int i = 0; i < list->items.count; i++)
        add_operand(parser, op, list->items.items[i]);
}

// Adds the start to the op, and gives the extent; NULL for the whole axis.
static const Size *read_range(IrParser *parser, Op *op, const TirNode *item, int64_t *step) {
    TirReader *reader = parser->reader;
    bool is_slice = item->kind == TIR_RANGE;
    const TirNode *list = is_slice ? NULL : tir_read_list(reader, item->parts[1], 2, 3);
    TirNode *const *parts = list ? list->items.items : item->parts;
    *step = (list ? list->items.count == 3 : parts[2] != NULL)
                ? tir_read_integer(reader, parts[2], is_slice ? 1 : -LIMIT_EXTENT, LIMIT_EXTENT)
                : 1;
    if (!parts[0]) {
        Builder builder = ir_builder_before(parser->arena, op);
        ir_add_operand(parser->arena, op, ir_build_index(&builder, 0));
        return NULL;
    }
    add_operand(parser, op, parts[0]);
    if (!is_slice)
        return tir_read_size(reader, parts[1]);
    int64_t first = tir_read_integer(reader, parts[0], 0, LIMIT_EXTENT);
    return size_constant(parser->arena,
                         (tir_read_integer(reader, parts[1], first + 1, INT64_MAX) - first - 1) / *step + 1);
}

static void read_subscripts(IrParser *parser, Op *op, const TirNode *node) {
    if (node->kind != TIR_INDEX || op->results.count != 1)
        tir_fail(parser->reader, node,
                 "expected one result, of a value with subscripts such as %%x[%%i, 0:8]");
    add_operand(parser, op, node->parts[0]);
    const Type *from = ir_operand(op, 0)->type, *to = ir_result(op)->type;
    int count = node->parts[1]->items.count;
    Subscript *items = ARENA_ARRAY(parser->arena, Subscript, count);
    for (int i = 0, axis = 0; i < count; i++) {
        const TirNode *item = node->parts[1]->items.items[i];
        int taken = op->operands.count - 1;
        if (tir_is_word(item, "None")) {
            items[i] = (Subscript){SUBSCRIPT_NEW, 1};
        } else if (item->kind != TIR_RANGE && !tir_applies(item, "ds")) {
            items[i] = (Subscript){SUBSCRIPT_POINT, 1};
            add_operand(parser, op, item);
        } else {
            items[i].kind = SUBSCRIPT_RANGE;
            const Size *extent = read_range(parser, op, item, &items[i].step);
            if (taken >= from->rank || axis >= to->rank ||
                !size_equal(extent ? extent : type_extent(parser->arena, from, taken),
                            type_extent(parser->arena, to, axis)))
                tir_fail(parser->reader, item, "this range does not give axis %d of the result's type", axis);
        }
        axis += items[i].kind != SUBSCRIPT_POINT;
    }
    op->as.subscripts.items = items;
    op->as.subscripts.count = count;
}

static void read_axes(TirReader *reader, Op *op, const TirNode *node) {
    const TirNode *list = tir_read_list(reader, node, 1, LIMIT_RANK);
    for (int i = 0; i < list->items.count; i++) {
        int axis = (int)tir_read_integer(reader, list->items.items[i], 0, LIMIT_RANK - 1);
        if (op->opcode == OP_TRANSPOSE)
            op->as.permutation[i] = (uint8_t)axis;
        else if (op->opcode == OP_VIEW)
            op->as.subscripts.overhang |= 1U << axis;
        else
            op->as.reduction.axes |= 1U << axis;
    }
}

static const ThreadLayout *read_layout(IrParser *parser, const TirNode *node) {
    const TirNode *list = tir_read_list(parser->reader, node, 1, MAX_THREAD_BITS);
    ThreadLayout *layout = ARENA_NEW(parser->arena, ThreadLayout);
    layout->thread_bits = list->items.count;
    for (int i = 0; i < list->items.count; i++) {
        const TirNode *item = list->items.items[i];
        layout->threads[i].axis = -1;
        if (tir_is_word(item, "None"))
            continue;
        if (item->kind != TIR_RANGE || !item->parts[0])
            tir_fail(parser->reader, item, "expected AXIS:DISTANCE or None");
        layout->threads[i].axis = (int)tir_read_integer(parser->reader, item->parts[0], 0, LIMIT_RANK - 1);
        layout->threads[i].bit =
            __builtin_ctzll(tir_read_integer(parser->reader, item->parts[1], 1, LIMIT_EXTENT));
    }
    return layout;
}

static bool find_elementwise(const char *spelling, Elementwise *operation) {
    for (int i = 0; spelling && i < ELEMENTWISE_COUNT; i++)
        if (strcmp(elementwise_info((Elementwise)i)->spelling, spelling) == 0) {
            *operation = (Elementwise)i;
            return true;
        }
    return false;
}

static void read_named(IrParser *parser, Op *op, const TirNode *name, const TirNode *term) {
    TirReader *reader = parser->reader;
    AttributeKind kind = op_info(op->opcode)->attribute;
    if (kind == ATTRIBUTE_ELEMENTWISE && tir_is_word(name, "overflow"))
        op->as.elementwise.overflow = OVERFLOW_SIZE + tir_read_choice(reader, term, "shape bounds");
    else if (kind == ATTRIBUTE_AXIS && tir_is_word(name, "axis"))
        op->as.axis = (int)tir_read_integer(reader, term, 0, LIMIT_RANK - 1);
    else if ((kind == ATTRIBUTE_PERMUTATION || kind == ATTRIBUTE_REDUCTION) && tir_is_word(name, "axes"))
        read_axes(reader, op, term);
    else if (kind == ATTRIBUTE_REDUCTION && tir_is_word(name, "by") &&
             tir_read_choice(reader, term, "add mul min max and or") >= 0)
        find_elementwise(term->text, &op->as.reduction.combine);
    else if (kind == ATTRIBUTE_INDEXED && tir_is_word(name, "axis"))
        op->as.indexed.axis = (int)tir_read_integer(reader, term, 0, LIMIT_RANK - 1);
    else if (kind == ATTRIBUTE_INDEXED && tir_is_word(name, "count"))
        op->as.indexed.count = (int)tir_read_integer(reader, term, 1, LIMIT_RANK);
    else if (op->opcode == OP_VIEW && tir_is_word(name, "overhang"))
        read_axes(reader, op, term);
    else if (op->opcode == OP_VIEW && op->as.subscripts.overhang && tir_is_word(name, "pad"))
        op->as.subscripts.pad = tir_read_number(reader, term, ir_result(op)->type->dtype);
    else if (kind != ATTRIBUTE_SUBSCRIPTS && tir_is_word(name, "threads"))
        op->layout = read_layout(parser, term);
    else if (kind == ATTRIBUTE_PINNED && tir_is_word(name, "pinned"))
        op->as.pinned = tir_read_choice(reader, term, "false true");
    else if (kind == ATTRIBUTE_FUSED && tir_is_word(name, "fused"))
        op->as.fused = tir_read_choice(reader, term, "false true");
    else if (op->opcode == OP_STORE && tir_is_word(name, "async"))
        op->as.is_async = tir_read_choice(reader, term, "false true");
    else if (op->opcode == OP_CONCAT && tir_is_word(name, "fused"))
        op->as.is_fused_concat = tir_read_choice(reader, term, "false true");
    else if (kind == ATTRIBUTE_DONE && tir_is_word(name, "done"))
        op->as.done = tir_read_choice(reader, term, "false true");
    else if (op->opcode == OP_BOUNDS && tir_is_word(name, "reach"))
        op->as.message.reach = tir_read_integer(reader, term, 0, INT64_MAX / 4);
    else if (kind == ATTRIBUTE_MESSAGE && tir_is_word(name, "code"))
        op->as.message.code = tir_read_symbol(reader, term);
    else
        tir_fail(reader, name, "this op has no attribute '%s'", name->text);
}

// The ops that are followed by one term that is not a plain operand.
static void read_sole_term(IrParser *parser, Op *op, const TirNode *term) {
    if (op->opcode == OP_CONSTANT) {
        Dtype dtype = DTYPE_I32;
        op->as.constant = tir_read_constant(parser->reader, term, &dtype);
        if (op->results.count && ir_result(op)->type->dtype != dtype)
            tir_fail(parser->reader, term, "this constant is %s, unlike the result", dtype_name(dtype));
    } else if (op->opcode == OP_GLOBAL) {
        op->as.global = find(parser, &parser->globals, term, "global");
    } else if (op->opcode == OP_SIZE) {
        op->as.size = tir_read_size(parser->reader, term);
    } else if (op->opcode != OP_CALL) {
        read_subscripts(parser, op, term);
    } else if (term->kind == TIR_APPLY) {
        op->as.callee = find(parser, &parser->funcs, term->parts[0], "kernel or program");
        add_operands(parser, op, term->parts[1]);
    } else {
        tir_fail(parser->reader, term, "expected a name and its arguments");
    }
}

static Opcode read_opcode(IrParser *parser, Op *op, const TirNode *word) {
    if (find_elementwise(word->text, &op->as.elementwise.operation))
        return OP_ELEMENTWISE;
    for (int opcode = 0; opcode < OPCODE_COUNT; opcode++)
        if (opcode != OP_ELEMENTWISE && strcmp(op_info((Opcode)opcode)->spelling, word->text) == 0)
            return (Opcode)opcode;
    tir_fail(parser->reader, word, "there is no op '%s'", word->text);
}

static void read_plain(IrParser *parser, Op *op, const TirNode *node) {
    const TirNode *list = node->parts[1];
    op->opcode = read_opcode(parser, op, node->parts[0]);
    if (node->parts[2] && op->opcode != OP_PRODUCER)
        tir_fail(parser->reader, node->parts[0], "this op has no block");
    if (node->parts[2])
        read_region(parser, ir_add_region(parser->arena, op), node->parts[2]);
    AttributeKind kind = op_info(op->opcode)->attribute;
    if (kind == ATTRIBUTE_CONSTANT || kind == ATTRIBUTE_GLOBAL || kind == ATTRIBUTE_SIZE ||
        kind == ATTRIBUTE_SUBSCRIPTS || kind == ATTRIBUTE_CALLEE) {
        tir_read_list(parser->reader, list, 1, op->opcode == OP_VIEW ? 3 : 1);
        read_sole_term(parser, op, list->items.items[0]);
        for (int i = 1; i < list->items.count; i++) {
            const TirNode *item = list->items.items[i];
            if (item->kind != TIR_NAMED)
                tir_fail(parser->reader, item, "expected NAME = VALUE");
            read_named(parser, op, item->parts[0], item->parts[1]);
        }
        return;
    }
    if (op->opcode == OP_BOUNDS)
        op->as.message = (Message){.code = "bounds", .reach = 1};
    for (int i = 0; i < list->items.count; i++) {
        const TirNode *item = list->items.items[i];
        if (item->kind == TIR_NAMED)
            read_named(parser, op, item->parts[0], item->parts[1]);
        else if (item->kind == TIR_STRING && kind == ATTRIBUTE_MESSAGE)
            op->as.message.format = item->text;
        else
            add_operand(parser, op, item);
    }
}

// A region of a loop. `index` may be NULL. The first region's list gives the initial values.
static void read_loop_region(IrParser *parser, Op *op, const TirNode *index, const TirNode *carried,
                             const TirNode *block) {
    int scope = parser->shadowed.count;
    for (int i = 0; i < carried->items.count; i++) {
        const TirNode *item = carried->items.items[i];
        if ((item->parts[1] != NULL) != (op->regions.count == 0))
            tir_fail(parser->reader, item, "a loop gives each initial value once, in its first list");
        if (item->parts[1])
            add_operand(parser, op, item->parts[1]);
    }
    Region *region = ir_add_region(parser->arena, op);
    if (index)
        define(parser, index, ir_add_argument(parser->arena, region, type_scalar(DTYPE_I32), NULL));
    for (int i = 0; i < carried->items.count; i++)
        define_argument(parser, region, carried->items.items[i]->parts[0], NULL);
    read_region(parser, region, block);
    leave_scope(parser, scope);
}

static void read_for(IrParser *parser, Op *op, const TirNode *node) {
    const TirNode *step = node->parts[4];
    tir_read_choice(parser->reader, node->parts[1], "in");
    add_operand(parser, op, node->parts[2]);
    add_operand(parser, op, node->parts[3]);
    int kind = step ? tir_read_choice(parser->reader, step->parts[0], "step strip axis devices") : 0;
    op->as.over_strips = kind == 1;
    op->as.is_grid_axis = kind == 2;
    op->as.is_device_axis = kind == 3;
    op->as.step = step ? tir_read_integer(parser->reader, step->parts[1], -INT64_MAX, INT64_MAX) : 1;
    read_loop_region(parser, op, node->parts[0], node->parts[5], node->parts[6]);
}

static void define_indices(IrParser *parser, Region *region, const TirNode *axes) {
    for (int i = 0; i < axes->items.count; i++)
        define(parser, axes->items.items[i]->parts[0],
               ir_add_argument(parser->arena, region, type_scalar(DTYPE_I32), NULL));
}

static BlockAxis read_block_axis(TirReader *reader, const TirNode *item) {
    static const BlockKind KINDS[] = {BLOCK_SQUEEZED, BLOCK_BATCH, BLOCK_WHOLE};
    if (item->kind == TIR_WORD && !tir_is_word(item, "sized"))
        return (BlockAxis){.kind = KINDS[tir_read_choice(reader, item, "None batch whole")], .size = 1};
    bool is_window = tir_applies(item, "elem");
    const TirNode *size = is_window ? tir_read_list(reader, item->parts[1], 1, 1)->items.items[0] : item;
    return (BlockAxis){.kind = is_window ? BLOCK_ELEMENT : BLOCK_SIZED,
                       .size = tir_is_word(size, "sized") ? EXTENT_DYNAMIC
                                                          : tir_read_integer(reader, size, 0, LIMIT_EXTENT)};
}

// @block(shape [, index] [, pad = N] [, buffers = N]), followed by the index map if there is no index.
static void read_block(IrParser *parser, Op *op, Binding *binding, const TirNode *node, const TirNode *axes) {
    TirReader *reader = parser->reader;
    const Type *source = ir_operand(op, op->operands.count - 1)->type;
    const TirNode *map = node->parts[4];
    int required = map ? 1 : 2, scope = parser->shadowed.count;
    tir_read_choice(reader, node->parts[3]->parts[0], "block");
    const TirNode *list = tir_read_list(reader, node->parts[3]->parts[1], required, required + 2);
    const TirNode *shape = tir_read_list(reader, list->items.items[0], source->rank, source->rank);
    for (int axis = 0; axis < source->rank; axis++)
        binding->block[axis] = read_block_axis(reader, shape->items.items[axis]);
    int count = list->items.count;
    const TirNode *last = list->items.items[count - 1];
    if (count > required && last->kind == TIR_NAMED && tir_is_word(last->parts[0], "buffers")) {
        binding->buffers = (int)tir_read_integer(reader, last->parts[1], 1, LIMIT_BLOCK_BUFFERS);
        count--;
    }
    if (count > required + 1)
        tir_fail(reader, last, "expected buffers = NUMBER");
    if (count > required) {
        const TirNode *pad = list->items.items[required];
        if (pad->kind != TIR_NAMED || !tir_is_word(pad->parts[0], "pad"))
            tir_fail(reader, pad, "expected pad = NUMBER, or pad = edge");
        binding->pads_with_edge = tir_is_word(pad->parts[1], "edge");
        if (!binding->pads_with_edge)
            binding->pad = tir_read_number(reader, pad->parts[1], source->dtype);
    }
    binding->index_map = ir_add_region(parser->arena, op);
    define_indices(parser, binding->index_map, axes);
    if (map) {
        read_region(parser, binding->index_map, map);
    } else {
        Op *yield = ir_build(&(Builder){parser->arena, binding->index_map, NULL, node->span}, OP_YIELD, NULL,
                             0, NULL);
        add_operands(parser, yield, tir_read_list(reader, list->items.items[1], source->rank, source->rank));
    }
    leave_scope(parser, scope);
}

// @accumulate(add).
// @accumulate(OPERATION) or @barrier.
static void read_binding_annotation(TirReader *reader, Binding *binding, const TirNode *node) {
    if ((binding->is_barrier = tir_read_choice(reader, node->parts[0], "accumulate barrier")))
        return;
    const TirNode *operation = tir_read_list(reader, node->parts[1], 1, 1)->items.items[0];
    for (int i = 0; i < ELEMENTWISE_COUNT; i++)
        if (ir_can_accumulate((Elementwise)i) &&
            tir_is_word(operation, elementwise_info((Elementwise)i)->spelling)) {
            binding->accumulates = true;
            binding->combine = (Elementwise)i;
        }
    if (!binding->accumulates)
        tir_fail(reader, operation, "expected add, min, max, and, or or xor");
}

// The TpuSettings and the GpuSettings.
static void read_settings(TirReader *reader, Grid *grid, const TirNode *annotations) {
    enum { VMEM_LIMIT, PRECISION, FIRST_COUNT, MOST_GPU_SETTING = 64 };
    int *counts[] = {&grid->gpu.group, &grid->gpu.warpgroups, &grid->gpu.resident, &grid->gpu.cluster};
    for (int i = 0; i < annotations->items.count; i++) {
        const TirNode *annotation = annotations->items.items[i];
        int setting = tir_read_choice(reader, annotation->parts[0],
                                      "vmem_limit precision group warpgroups resident cluster");
        const TirNode *value = tir_read_list(reader, annotation->parts[1], 1, 1)->items.items[0];
        if (setting == VMEM_LIMIT)
            grid->tpu.vmem_limit = tir_read_integer(reader, value, 1, LIMIT_EXTENT);
        else if (setting == PRECISION)
            grid->tpu.precision = tir_read_choice(reader, value, "bf16 f32") ? PRECISION_F32 : PRECISION_BF16;
        else
            *counts[setting - FIRST_COUNT] = (int)tir_read_integer(reader, value, 1, MOST_GPU_SETTING);
    }
}

static void read_grid(IrParser *parser, Op *op, const TirNode *node) {
    TirReader *reader = parser->reader;
    const TirNode *axes = node->parts[1], *bindings = node->parts[2];
    Grid *grid = op->as.grid = ARENA_NEW(parser->arena, Grid);
    grid->kind =
        (GridKind)tir_read_choice(reader, node->parts[0], "grid mesh sparse_mesh subcore_mesh mixed_mesh");
    read_settings(reader, grid, node->parts[4]);
    for (; grid->axis_count < axes->items.count; grid->axis_count++) {
        const TirNode *axis = axes->items.items[grid->axis_count];
        add_operand(parser, op, axis->parts[1]);
        if (axis->parts[2] &&
            (!tir_is_word(axis->parts[2], "parallel") || grid->parallel_count++ != grid->axis_count))
            tir_fail(reader, axis, "only the leading axes may be marked, and only as parallel");
    }
    Region *body = ir_add_region(parser->arena, op);
    for (int i = 0; i < bindings->items.count; i++) {
        const TirNode *item = bindings->items.items[i];
        Binding binding = {.role = (Role)tir_read_choice(reader, item->parts[0], ROLES), .span = item->span};
        if (!item->parts[2])
            tir_fail(reader, item, "a binding needs its source: = %%x");
        add_operand(parser, op, item->parts[2]);
        if (item->parts[3])
            read_block(parser, op, &binding, item, axes);
        if (item->parts[5])
            read_binding_annotation(reader, &binding, item->parts[5]);
        VEC_PUSH(parser->arena, &grid->bindings, binding);
    }
    int scope = parser->shadowed.count;
    define_indices(parser, body, axes);
    for (int i = 0; i < bindings->items.count; i++)
        define_argument(parser, body, bindings->items.items[i]->parts[1], NULL);
    read_region(parser, body, node->parts[3]);
    leave_scope(parser, scope);
}

static void read_statement(IrParser *parser, Builder *builder, const TirNode *statement) {
    const TirNode *results = statement->parts[0], *node = statement->parts[1];
    builder->span = node->span;
    Opcode opcode = node->kind == TIR_IF      ? OP_IF
                    : node->kind == TIR_FOR   ? OP_FOR
                    : node->kind == TIR_WHILE ? OP_WHILE
                                              : OP_GRID;
    Op *op = ir_build(builder, opcode, NULL, 0, NULL);
    for (int i = 0; i < results->items.count; i++)
        ir_add_result(parser->arena, op,
                      tir_read_type(parser->reader, results->items.items[i]->parts[1], NULL));
    if (node->kind == TIR_PLAIN) {
        read_plain(parser, op, node);
    } else if (node->kind == TIR_IF) {
        add_operand(parser, op, node->parts[0]);
        read_region(parser, ir_add_region(parser->arena, op), node->parts[1]);
        read_region(parser, ir_add_region(parser->arena, op), node->parts[2]);
    } else if (node->kind == TIR_FOR) {
        read_for(parser, op, node);
    } else if (node->kind == TIR_WHILE) {
        read_loop_region(parser, op, NULL, node->parts[0], node->parts[1]);
        read_loop_region(parser, op, NULL, node->parts[2], node->parts[3]);
    } else {
        read_grid(parser, op, node);
    }
    for (int i = 0; i < results->items.count; i++)
        define(parser, results->items.items[i]->parts[0], op->results.items[i]);
}

static void read_region(IrParser *parser, Region *region, const TirNode *block) {
    int scope = parser->shadowed.count;
    Builder builder = {parser->arena, region, NULL, block->span};
    for (int i = 0; i < block->items.count; i++)
        read_statement(parser, &builder, block->items.items[i]);
    if (!region->last || region->last->opcode != OP_YIELD)
        ir_build(&builder, OP_YIELD, NULL, 0, NULL);
    leave_scope(parser, scope);
}

static Func *read_func(IrParser *parser, const TirNode *node) {
    TirReader *reader = parser->reader;
    const TirNode *dims = node->parts[3], *operands = node->parts[4];
    Func *func = ARENA_NEW(parser->arena, Func);
    func->is_entry = tir_read_choice(reader, node->parts[0], "local entry");
    func->kind = (FuncKind)tir_read_choice(reader, node->parts[1], "kernel program");
    func->name = node->parts[2]->text;
    func->span = node->parts[2]->span;
    func->body = ir_new_region(parser->arena);
    for (int i = 0; i < dims->items.count; i++)
        VEC_PUSH(parser->arena, &func->dims, tir_read_symbol(reader, dims->items.items[i]));
    for (int i = 0; i < operands->items.count; i++) {
        const TirNode *item = operands->items.items[i];
        Operand operand = {.role = (Role)tir_read_choice(reader, item->parts[0], ROLES), .span = item->span};
        if (item->parts[3])
            tir_fail(reader, item->parts[3], "blocks belong to a grid's bindings");
        if (item->parts[2])
            operand.global = find(parser, &parser->globals, item->parts[2], "global");
        define_argument(parser, func->body, item->parts[1], &operand);
        VEC_PUSH(parser->arena, &func->operands, operand);
    }
    read_region(parser, func->body, node->parts[5]);
    leave_scope(parser, 0);
    return func;
}

static void declare(IrParser *parser, Map *map, const TirNode *name, const void *thing) {
    if (map_get(map, name->text))
        tir_fail(parser->reader, name, "'%s' is declared twice", name->text);
    map_put(parser->reader->nodes, map, name->text, thing);
}

static bool read_module(IrParser *parser) {
    if (setjmp(parser->reader->failed))
        return false;
    const TirNode *tree = parser->reader->tree, *stage = parser->reader->stage;
    parser->module->is_lowered = stage != NULL;
    parser->module->is_for_gpu = stage && tir_read_choice(parser->reader, stage, "lowered cuda") == 1;
    for (int i = 0; i < tree->items.count; i++) {
        const TirNode *node = tree->items.items[i];
        if (node->kind == TIR_GLOBAL) {
            Global *global = tir_read_global(parser->reader, node);
            declare(parser, &parser->globals, node->parts[1], global);
            VEC_PUSH(parser->arena, &parser->module->globals, global);
        } else {
            Func *func = read_func(parser, node);
            declare(parser, &parser->funcs, node->parts[2], func);
            VEC_PUSH(parser->arena, &parser->module->funcs, func);
        }
    }
    return true;
}

Module *ir_parse(Context *context, const SourceFile *file) {
    Arena nodes = {0};
    TirReader reader = {.context = context, .nodes = &nodes, .file = file};
    Module *module = ARENA_NEW(context->arena, Module);
    module->context = context;
    tir_read_tree(&reader);
    bool read =
        reader.tree && read_module(&(IrParser){.reader = &reader, .arena = context->arena, .module = module});
    arena_free(&nodes);
    return read && ir_verify(module) ? module : NULL;
}
