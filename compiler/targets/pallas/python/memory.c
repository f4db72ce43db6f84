// Loads, stores, copies, semaphores and prints inside a kernel.
#include "targets/pallas/python/printer.h"

static const char *const FIX_DIMS = "fix the dims of its array with -D";

const char *py_ref(PyPrinter *p, Value *ref) {
    Part part = part_of(ref);
    const char *whole = py_value(p, part.whole).text, *subscripts = py_subscripts(p, ref);
    if (part.whole != ir_view_root(ref))
        return py_refuse(p, ref->op->span, "Mosaic cannot take this view",
                         "reshape or bitcast the operand outside the kernel, and fix its dims with -D")
            .text;
    return strcmp(subscripts, "...") == 0 ? whole : py_format(p, "%s.at[%s]", whole, subscripts);
}

// A ref of rank 0 has one element here.
static const char *elements(PyPrinter *p, Value *ref) {
    Value *whole = part_of(ref).whole;
    return py_format(p, "%s[%s]", py_value(p, whole).text, whole->type->rank ? py_subscripts(p, ref) : "0");
}

static bool check_access(PyPrinter *p, const Op *op) {
    const Value *whole = ir_view_root(ir_operand(op, 0));
    bool is_prefetched = !ir_binding_of(whole) && part_of(ir_operand(op, 0)).whole == whole &&
                         ir_operand(op, 0)->type->rank == 0 && !ir_mask(op);
    if (is_prefetched || mosaic_can_access(p->chip, op))
        return true;
    if (part_of(ir_operand(op, 0)).whole != whole)
        py_ref(p, ir_operand(op, 0));
    else if (!type_is_static(whole->type))
        py_refuse(
            p, op->span,
            py_format(
                p,
                "this part of '%s' is not known to be whole tiles, and the extents around it are not known",
                whole->name),
            FIX_DIMS);
    else if (op->opcode == OP_STORE && ir_receives(ir_grid_body(p->launch), whole))
        py_refuse(
            p, op->span,
            py_format(p, "this writes part of a tile of '%s', and a copy from elsewhere may write the rest",
                      whole->name),
            "write whole tiles of 8 x 128, or another buffer");
    else if (whole->type->space == SPACE_HBM)
        py_refuse(
            p, op->span,
            py_format(p,
                      "a core of a mesh writes part of a tile of '%s', and another core may write the rest",
                      whole->name),
            "give each core whole tiles of 8 x 128, or a matrix of its own, as in o[c, :, :]");
    else
        py_refuse(p, op->span, py_format(p, "Mosaic cannot address this part of '%s'", whole->name),
                  "take a plain slice of it that is not empty");
    return false;
}

PyExpression py_load(PyPrinter *p, const Op *op) {
    Value *ref = ir_operand(op, 0);
    const Type *type = ir_result(op)->type;
    if (!p->launch) {
        const char *array = host_read(p, ref);
        return py_atom(mosaic_carrier(type) == type->dtype
                           ? array
                           : py_format(p, "%s.astype(%s)", array, py_dtype(mosaic_carrier(type))));
    }
    if (!check_access(p, op))
        return py_atom("None");
    if (type->dtype == DTYPE_BOOL)
        return (PyExpression){py_format(p, "%s != 0", elements(p, ref)), PRECEDENCE_COMPARISON, false};
    return py_atom(elements(p, ref));
}

// If the store is `ref += x`, the text of x.
static const char *added_in_place(PyPrinter *p, const Op *store) {
    const Op *sum = ir_defined_by(ir_operand(store, 1), OP_ELEMENTWISE);
    if (!sum || sum->as.elementwise.operation != ELEMENTWISE_ADD || !map_get(&p->evaluated_at, sum))
        return NULL;
    const Op *load = ir_defined_by(ir_operand(sum, 0), OP_LOAD);
    if (!load || !map_get(&p->evaluated_at, load) || ir_operand(load, 0) != ir_operand(store, 0))
        return NULL;
    const Value *term = ir_operand(sum, 1);
    return py_value(p, ir_defined_by(term, OP_BROADCAST) ? ir_operand(term->op, 0) : term).text;
}

static void print_store(PyPrinter *p, const Op *op) {
    Value *ref = ir_operand(op, 0);
    if (!check_access(p, op))
        return;
    const char *value = py_array(p, ir_operand(op, 1)), *term = added_in_place(p, op);
    if (ref->type->dtype == DTYPE_BOOL)
        value = py_format(p, "jnp.int32(%s)", value);
    py_line(p, "%s %s= %s", elements(p, ref), term ? "+" : "", term ? term : value);
}

static void print_copy(PyPrinter *p, const Op *op) {
    if (!mosaic_can_copy(p->chip, op)) {
        py_refuse(p, op->span, "this copy is not known to be of whole tiles, and its extents are not known",
                  FIX_DIMS);
        return;
    }
    const char *from = py_ref(p, ir_operand(op, 0)), *to = py_ref(p, ir_operand(op, 1));
    if (op->operands.count < 3) {
        py_line(p, "pltpu.sync_copy(%s, %s)", from, to);
        return;
    }
    const char *arguments = py_format(p, "%s, %s, %s", from, to, py_ref(p, ir_operand(op, 2)));
    if (op->opcode == OP_COPY)
        py_line(p, "pltpu.async_copy(%s).wait()", arguments);
    else
        py_line(p, "pltpu.make_async_copy(%s).%s()", arguments,
                op->opcode == OP_COPY_START ? "start" : "wait");
}

static void print_semaphore_op(PyPrinter *p, const Op *op) {
    py_line(p, "pl.semaphore_%s(%s, %s%s)", op_info(op->opcode)->spelling, py_ref(p, ir_operand(op, 0)),
            py_value(p, ir_operand(op, 1)).text, py_signal_target(p, op));
}

static void flush_print(PyPrinter *p, Text *format, Texts *values) {
    if (format->length || values->count)
        py_line(p, "pl.debug_print(%s%s%s)", py_string(p, text_string(format)), values->count ? ", " : "",
                py_join(p, *values));
    *format = (Text){.arena = p->arena};
    *values = (Texts){0};
}

// A TPU formats only integer scalars, or one tile at a line's end. A float follows its text.
static void print_print(PyPrinter *p, const Op *op) {
    Text format = {.arena = p->arena};
    Texts values = {0};
    int next = 0;
    for (const char *at = op->as.message.format; *at; at++) {
        if (at[0] != '{' || at[1] != '}') {
            at += (*at == '{' || *at == '}') && at[1] == *at;
            text_format(&format, "%c", *at == '{' ? '(' : *at == '}' ? ')' : *at);
            continue;
        }
        at++;
        const Value *value = ir_operand(op, next++);
        bool stands_alone = value->type->rank > 0 || dtype_is_float(value->type->dtype);
        if (stands_alone && values.count)
            flush_print(p, &format, &values);
        text_add(&format, stands_alone && !value->type->rank ? "" : "{}");
        py_add(p, &values,
               value->type->dtype == DTYPE_BOOL ? py_format(p, "jnp.int32(%s)", py_array(p, value))
                                                : py_array(p, value));
        if (stands_alone)
            flush_print(p, &format, &values);
    }
    flush_print(p, &format, &values);
}

void py_effect(PyPrinter *p, const Op *op) {
    switch (op->opcode) {
    case OP_STORE: print_store(p, op); break;
    case OP_COPY:
    case OP_COPY_START:
    case OP_COPY_WAIT: (ir_is_remote_copy(op) ? py_remote_copy : print_copy)(p, op); break;
    case OP_SIGNAL:
    case OP_WAIT: print_semaphore_op(p, op); break;
    case OP_PRINT: print_print(p, op); break;
    case OP_CHECK:
        py_line(p, "pl.debug_check(%s, %s)", py_array(p, ir_operand(op, 0)),
                py_string(p, strpbrk(op->as.message.format, "{}") ? "an assertion fails"
                                                                  : op->as.message.format));
        break;
    case OP_BARRIER: break; // of a mesh that has been refused
    default:
        py_refuse(p, op->span,
                  py_format(p, "Mosaic has nothing that does this '%s'", op_info(op->opcode)->spelling),
                  "write it with other operations");
    }
}
