// Prints functions and ops in the text form.
#include "ir/text/print.h"

#include "ir/access.h"
#include "ir/text/print_literal.h"

#include <inttypes.h>

typedef struct Printer {
    Text *out;
    Arena *arena;
    IrOrigins *origins;
    Map uses, labels;
    Names names;
    Map in_scope;      // name -> how many values in scope have it
    VEC(int *) scoped; // those counts, once for each value
    int temporaries, depth;
} Printer;

static void print_region(Printer *printer, const Region *region);

static void put(const Printer *printer, const char *text) {
    text_add(printer->out, text);
}

static void note_origin(const Printer *printer, Span span) {
    if (printer->origins && span.file)
        VEC_PUSH(printer->out->arena, printer->origins, (IrOrigin){printer->out->length, span});
}

static void new_line(const Printer *printer) {
    text_format(printer->out, "\n%*s", 4 * printer->depth, "");
}

// Values in scope that share a name are %x, %x.1, and so on. Those without one are numbered.
static void give_label(Printer *printer, const Value *value) {
    Text label = {.arena = printer->arena};
    if (value->name) {
        const char *name = names_intern(printer->arena, &printer->names, value->name, strlen(value->name));
        int *count = map_get(&printer->in_scope, name);
        if (!count) {
            count = ARENA_NEW(printer->arena, int);
            map_put(printer->arena, &printer->in_scope, name, count);
        }
        print_name(&label, "%", name);
        if ((*count)++)
            text_format(&label, ".%d", *count - 1);
        VEC_PUSH(printer->arena, &printer->scoped, count);
    } else {
        text_format(&label, "%%%d", printer->temporaries++);
    }
    map_put(printer->arena, &printer->labels, value, text_string(&label));
}

static void leave_scope(Printer *printer, int count) {
    while (printer->scoped.count > count)
        --*printer->scoped.items[--printer->scoped.count];
}

// A constant or a dim is written where it is used.
static bool is_inline(const Op *op) {
    return op && (op->opcode == OP_CONSTANT || (op->opcode == OP_SIZE && op->as.size->kind == SIZE_DIM));
}

static void print_value(const Printer *printer, const Value *value) {
    const char *label = map_get(&printer->labels, value);
    if (!is_inline(value->op))
        put(printer, label ? label : "%?");
    else if (value->op->opcode == OP_CONSTANT)
        print_constant(printer->out, value->type->dtype, value->op->as.constant);
    else
        print_symbol(printer->out, value->op->as.size->dim);
}

static void print_operands(const Printer *printer, const Op *op) {
    for (int i = 0; i < op->operands.count; i++) {
        put(printer, i ? ", " : "");
        print_value(printer, ir_operand(op, i));
    }
}

// Indices are so common that i32 goes without saying.
static void print_definition(Printer *printer, const Value *value) {
    if (!map_get(&printer->labels, value))
        give_label(printer, value);
    print_value(printer, value);
    if (!type_equal(value->type, type_scalar(DTYPE_I32))) {
        put(printer, ": ");
        print_type(printer->out, value->type);
    }
}

static void print_range(const Printer *printer, const Value *start, const Size *extent, const Size *whole,
                        int64_t step) {
    int64_t first = ir_defined_by(start, OP_CONSTANT) ? start->op->as.constant.i : -1;
    if (first == 0 && step == 1 && size_equal(extent, whole)) {
        put(printer, ":");
    } else if (first >= 0 && step > 0 && extent->kind == SIZE_CONSTANT && extent->value > 0) {
        text_format(printer->out, "%" PRId64 ":%" PRId64, first, first + (extent->value - 1) * step + 1);
        if (step != 1)
            text_format(printer->out, ":%" PRId64, step);
    } else {
        put(printer, "ds(");
        print_value(printer, start);
        put(printer, ", ");
        print_size(printer->out, extent);
        if (step != 1)
            text_format(printer->out, ", %" PRId64, step);
        put(printer, ")");
    }
}

static void print_subscripts(const Printer *printer, const Op *op) {
    print_value(printer, ir_operand(op, 0));
    put(printer, "[");
    for (int i = 0, from = 0, to = 0; i < op->as.subscripts.count; i++) {
        Subscript item = op->as.subscripts.items[i];
        put(printer, i ? ", " : "");
        if (item.kind == SUBSCRIPT_NEW)
            put(printer, "None");
        else if (item.kind == SUBSCRIPT_POINT)
            print_value(printer, ir_operand(op, 1 + from));
        else
            print_range(printer, ir_operand(op, 1 + from),
                        type_extent(printer->arena, ir_result(op)->type, to),
                        type_extent(printer->arena, ir_operand(op, 0)->type, from), item.step);
        from += item.kind != SUBSCRIPT_NEW;
        to += item.kind != SUBSCRIPT_POINT;
    }
    put(printer, "]");
}

static void print_message(Text *out, const Op *op) {
    Message message = op->as.message;
    if (op->opcode == OP_BOUNDS)
        text_format(out, "reach = %" PRId64 ", ", message.reach);
    if (message.code && (op->opcode != OP_BOUNDS || strcmp(message.code, "bounds") != 0))
        text_format(out, "code = %s, ", message.code);
    print_string(out, message.format);
}

static void print_axes(Text *out, const char *name, unsigned axes) {
    text_format(out, ", %s = [", name);
    for (int axis = 0, count = 0; axis < LIMIT_RANK; axis++)
        if (axes >> axis & 1)
            text_format(out, count++ ? ", %d" : "%d", axis);
    text_add(out, "]");
}

static void print_reduction(Text *out, const Op *op) {
    text_format(out, "by = %s", elementwise_info(op->as.reduction.combine)->spelling);
    print_axes(out, "axes", op->as.reduction.axes);
}

static void print_overhang(Text *out, const Op *op) {
    if (!op->as.subscripts.overhang)
        return;
    print_axes(out, "overhang", op->as.subscripts.overhang);
    text_add(out, ", pad = ");
    print_number(out, ir_result(op)->type->dtype, op->as.subscripts.pad);
}

// For each bit of a thread's number, the axis along which it moves the thread, and how far.
static void print_layout(Text *out, const ThreadLayout *layout) {
    for (int i = 0; i < layout->thread_bits; i++) {
        text_add(out, i ? ", " : "threads = [");
        if (layout->threads[i].axis < 0)
            text_add(out, "None");
        else
            text_format(out, "%d:%d", layout->threads[i].axis, 1 << layout->threads[i].bit);
    }
    text_add(out, "]");
}

// What follows the operands.
static void print_attribute(Text *out, const Op *op) {
    switch (op_info(op->opcode)->attribute) {
    case ATTRIBUTE_CONSTANT: print_constant(out, ir_result(op)->type->dtype, op->as.constant); break;
    case ATTRIBUTE_GLOBAL: print_symbol(out, op->as.global->name); break;
    case ATTRIBUTE_SIZE: print_size(out, op->as.size); break;
    case ATTRIBUTE_ELEMENTWISE:
        if (op->as.elementwise.overflow != OVERFLOW_WRAPS)
            text_format(out, "overflow = %s",
                        op->as.elementwise.overflow == OVERFLOW_SIZE ? "shape" : "bounds");
        break;
    case ATTRIBUTE_AXIS:
        text_format(out, "axis = %d%s", op->as.axis,
                    op->opcode == OP_CONCAT && op->as.is_fused_concat ? ", fused = true" : "");
        break;
    case ATTRIBUTE_PERMUTATION:
        for (int axis = 0; axis < ir_result(op)->type->rank; axis++)
            text_format(out, axis ? ", %d" : "axes = [%d", op->as.permutation[axis]);
        text_add(out, "]");
        break;
    case ATTRIBUTE_REDUCTION: print_reduction(out, op); break;
    case ATTRIBUTE_INDEXED:
        text_format(out, "axis = %d, count = %d", op->as.indexed.axis, op->as.indexed.count);
        break;
    case ATTRIBUTE_PINNED: text_add(out, op->as.pinned ? "pinned = true" : ""); break;
    case ATTRIBUTE_FUSED:
        text_add(out, op->as.fused ? "fused = true" : op->as.is_async ? "async = true" : "");
        break;
    case ATTRIBUTE_DONE: text_add(out, op->as.done ? "done = true" : ""); break;
    case ATTRIBUTE_MESSAGE: print_message(out, op); break;
    case ATTRIBUTE_NONE:
    case ATTRIBUTE_SUBSCRIPTS:
    case ATTRIBUTE_STEP:
    case ATTRIBUTE_GRID:
    case ATTRIBUTE_CALLEE: break;
    }
}

static void print_plain(Printer *printer, const Op *op) {
    put(printer, op->opcode == OP_ELEMENTWISE ? elementwise_info(op->as.elementwise.operation)->spelling
                                              : op_info(op->opcode)->spelling);
    put(printer, op->operands.count || op->opcode == OP_CALL ? " " : "");
    if (op->opcode == OP_VIEW || op->opcode == OP_SLICE) {
        print_subscripts(printer, op);
        print_overhang(printer->out, op);
    } else if (op->opcode == OP_PRODUCER) {
        print_region(printer, op->regions.items[0]);
    } else if (op->opcode == OP_CALL) {
        print_symbol(printer->out, op->as.callee->name);
        put(printer, "(");
        print_operands(printer, op);
        put(printer, ")");
    } else {
        Text attribute = {.arena = printer->arena};
        print_operands(printer, op);
        print_attribute(&attribute, op);
        if (op->layout) {
            text_add(&attribute, attribute.length ? ", " : "");
            print_layout(&attribute, op->layout);
        }
        if (attribute.length)
            text_format(printer->out, op->operands.count ? ", %s" : " %s", text_string(&attribute));
    }
}

static bool is_hidden(const Op *op) {
    return is_inline(op) || (op->opcode == OP_YIELD && op->operands.count == 0);
}

// The first op that gets a line, or NULL.
static const Op *first_shown(const Region *region) {
    const Op *op = region->first;
    while (op && is_hidden(op))
        op = op->next;
    return op;
}

static void print_if(Printer *printer, const Op *op) {
    put(printer, "if ");
    print_value(printer, ir_operand(op, 0));
    print_region(printer, op->regions.items[0]);
    if (first_shown(op->regions.items[1])) {
        put(printer, " else");
        print_region(printer, op->regions.items[1]);
    }
}

// The values that a loop carries, with those of `loop` that they start from unless it is NULL.
static void print_carried(Printer *printer, const Region *region, int count, const Op *loop) {
    for (int i = 0; i < count; i++) {
        put(printer, i ? ", " : " carry (");
        print_definition(printer, region->arguments.items[region->arguments.count - count + i]);
        if (loop) {
            put(printer, " = ");
            print_value(printer, ir_operand(loop, loop->operands.count - count + i));
        }
    }
    put(printer, count ? ")" : "");
    print_region(printer, region);
}

static void print_for(Printer *printer, const Op *op) {
    put(printer, "for ");
    print_definition(printer, op->regions.items[0]->arguments.items[0]);
    put(printer, " in ");
    print_value(printer, ir_operand(op, 0));
    put(printer, "..");
    print_value(printer, ir_operand(op, 1));
    const char *kind = op->as.over_strips      ? "strip"
                       : op->as.is_grid_axis   ? "axis"
                       : op->as.is_device_axis ? "devices"
                                               : NULL;
    if (op->as.step != 1 || kind)
        text_format(printer->out, " %s %" PRId64, kind ? kind : "step", op->as.step);
    print_carried(printer, op->regions.items[0], op->results.count, op);
}

static void print_while(Printer *printer, const Op *op) {
    int scope = printer->scoped.count;
    put(printer, "while");
    print_carried(printer, op->regions.items[0], op->results.count, op);
    leave_scope(printer, scope);
    put(printer, " do");
    print_carried(printer, op->regions.items[1], op->results.count, NULL);
}

static void print_block(Printer *printer, const Op *grid, int index) {
    static const char *const FORMS[] = {
        [BLOCK_SQUEEZED] = "None", [BLOCK_BATCH] = "batch", [BLOCK_WHOLE] = "whole"};
    const Binding *binding = &grid->as.grid->bindings.items[index];
    const Type *source = ir_grid_source(grid, index)->type;
    put(printer, " @block([");
    for (int axis = 0; axis < source->rank; axis++) {
        BlockAxis block = binding->block[axis];
        put(printer, axis ? ", " : "");
        if (FORMS[block.kind]) {
            put(printer, FORMS[block.kind]);
            continue;
        }
        put(printer, block.kind == BLOCK_ELEMENT ? "elem(" : "");
        if (block.size == EXTENT_DYNAMIC)
            put(printer, "sized");
        else
            text_format(printer->out, "%" PRId64, block.size);
        put(printer, block.kind == BLOCK_ELEMENT ? ")" : "");
    }
    put(printer, "]");
    // An index map's arguments go by the names of the grid's indices.
    const Region *map = binding->index_map;
    for (int axis = 0; axis < map->arguments.count; axis++)
        map_put(printer->arena, &printer->labels, map->arguments.items[axis],
                map_get(&printer->labels, ir_grid_body(grid)->arguments.items[axis]));
    bool only_yields = !first_shown(map) || first_shown(map) == map->last;
    if (only_yields) {
        put(printer, ", [");
        print_operands(printer, map->last);
        put(printer, "]");
    }
    if (binding->pads_with_edge) {
        put(printer, ", pad = edge");
    } else if (binding->pad.i) {
        put(printer, ", pad = ");
        print_number(printer->out, source->dtype, binding->pad);
    }
    if (binding->buffers)
        text_format(printer->out, ", buffers = %d", binding->buffers);
    put(printer, ")");
    if (!only_yields)
        print_region(printer, map);
}

static void print_binding(Printer *printer, const Op *grid, int index) {
    const Binding *binding = &grid->as.grid->bindings.items[index];
    const Value *source = ir_grid_source(grid, index), *block = ir_grid_block(grid, index);
    // The block takes over the label of a source that has no other use.
    if (ir_use_count(&printer->uses, source) == 1 && source->name && block->name &&
        strcmp(source->name, block->name) == 0)
        map_put(printer->arena, &printer->labels, block, map_get(&printer->labels, source));
    new_line(printer);
    if (binding->accumulates)
        text_format(printer->out, "@accumulate(%s) ", elementwise_info(binding->combine)->spelling);
    text_format(printer->out, "%s%s ", binding->is_barrier ? "@barrier " : "", role_name(binding->role));
    note_origin(printer, binding->span);
    print_definition(printer, block);
    put(printer, " = ");
    print_value(printer, source);
    if (binding->index_map)
        print_block(printer, grid, index);
    put(printer, ",");
}

static void print_grid(Printer *printer, const Op *op) {
    static const char *const KINDS[] = {"grid [", "mesh [", "sparse_mesh [", "subcore_mesh [",
                                        "mixed_mesh ["};
    const Grid *grid = op->as.grid;
    put(printer, KINDS[grid->kind]);
    for (int axis = 0; axis < grid->axis_count; axis++) {
        put(printer, axis ? ", " : "");
        put(printer, axis < grid->parallel_count ? "parallel " : "");
        print_definition(printer, ir_grid_body(op)->arguments.items[axis]);
        put(printer, ": ");
        print_value(printer, ir_operand(op, axis));
    }
    put(printer, "] (");
    printer->depth++;
    for (int i = 0; i < grid->bindings.count; i++)
        print_binding(printer, op, i);
    printer->depth--;
    if (grid->bindings.count)
        new_line(printer);
    put(printer, ")");
    if (grid->tpu.vmem_limit)
        text_format(printer->out, " @vmem_limit(%" PRId64 ")", grid->tpu.vmem_limit);
    if (grid->tpu.precision)
        put(printer, grid->tpu.precision == PRECISION_F32 ? " @precision(f32)" : " @precision(bf16)");
    if (grid->gpu.group)
        text_format(printer->out, " @group(%d)", grid->gpu.group);
    if (grid->gpu.warpgroups)
        text_format(printer->out, " @warpgroups(%d) @resident(%d) @cluster(%d)", grid->gpu.warpgroups,
                    grid->gpu.resident, grid->gpu.cluster);
    print_region(printer, ir_grid_body(op));
}

static void print_op(Printer *printer, const Op *op) {
    new_line(printer);
    note_origin(printer, op->span);
    for (int i = 0; i < op->results.count; i++) {
        print_definition(printer, op->results.items[i]);
        put(printer, i + 1 < op->results.count ? ", " : " = ");
    }
    int scope = printer->scoped.count;
    if (op->opcode == OP_IF)
        print_if(printer, op);
    else if (op->opcode == OP_FOR)
        print_for(printer, op);
    else if (op->opcode == OP_WHILE)
        print_while(printer, op);
    else if (op->opcode == OP_GRID)
        print_grid(printer, op);
    else
        print_plain(printer, op);
    leave_scope(printer, scope);
}

static void print_region(Printer *printer, const Region *region) {
    int scope = printer->scoped.count;
    put(printer, " {");
    printer->depth++;
    IR_FOR_EACH_OP (op, region)
        if (!is_hidden(op))
            print_op(printer, op);
    printer->depth--;
    new_line(printer);
    put(printer, "}");
    leave_scope(printer, scope);
}

static void print_func(Printer *printer, const Func *func) {
    text_format(printer->out, "\n%s %s ", func->is_entry ? "entry" : "local",
                func->kind == FUNC_KERNEL ? "kernel" : "program");
    note_origin(printer, func->span);
    print_symbol(printer->out, func->name);
    for (int i = 0; i < func->dims.count; i++) {
        put(printer, i ? ", " : "[");
        print_symbol(printer->out, func->dims.items[i]);
    }
    put(printer, func->dims.count ? "](" : "(");
    for (int i = 0; i < func->operands.count; i++) {
        const Operand *operand = &func->operands.items[i];
        text_format(printer->out, "\n    %s ", role_name(operand->role));
        print_definition(printer, func->body->arguments.items[i]);
        put(printer, operand->pinned ? " @pinned" : "");
        put(printer, operand->stride_parts == 2 ? " @strided_by_nibbles"
                     : operand->stride_parts    ? " @strided"
                                                : "");
        if (operand->global) {
            put(printer, " = ");
            print_symbol(printer->out, operand->global->name);
        }
        put(printer, ",");
    }
    put(printer, func->operands.count ? "\n)" : ")");
    print_region(printer, func->body);
    put(printer, "\n");
}

void ir_print(Text *out, const Module *module) {
    ir_print_with_origins(out, module, NULL);
}

void ir_print_with_origins(Text *out, const Module *module, IrOrigins *origins) {
    text_format(out, "tir %d%s\n%s", IR_TEXT_VERSION,
                module->is_for_gpu   ? " cuda"
                : module->is_lowered ? " lowered"
                                     : "",
                module->globals.count ? "\n" : "");
    for (int i = 0; i < module->globals.count; i++)
        print_global(out, module->globals.items[i]);
    for (int i = 0; i < module->funcs.count; i++) {
        Arena tables = {0};
        const Func *func = module->funcs.items[i];
        print_func(
            &(Printer){
                .out = out, .arena = &tables, .origins = origins, .uses = ir_find_users(&tables, func->body)},
            func);
        arena_free(&tables);
    }
}
