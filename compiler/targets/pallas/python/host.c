// Refs and statements outside kernels. JAX's arrays never change, so a write assigns a new array to
// the variable, and a branch or a loop passes the variables that it assigns in and out.
#include "targets/pallas/python/printer.h"

const char *host_variable(PyPrinter *p, const Value *root) {
    if (!map_get(&p->expressions, root))
        py_define(p, root, py_atom(py_name(p, root->name)));
    return py_value(p, root).text;
}

static bool is_variable(const PyPrinter *p, const Value *ref) {
    return !ir_is_view(ref) || map_get(&p->shards, ref);
}

bool host_is_filled(const PyPrinter *p, const Value *ref) {
    while (!is_variable(p, ref))
        ref = ir_operand(ref->op, 0);
    return map_get(&p->filled, ref);
}

static const char *reinterpreted(PyPrinter *p, const char *array, const Type *from, const Type *to) {
    return from->dtype == to->dtype ? py_format(p, "%s.reshape(%s)", array, py_shape(p, to))
                                    : py_format(p, "%s.view(%s)", array, py_dtype(to->dtype));
}

const char *host_read(PyPrinter *p, Value *ref) {
    if (!host_is_filled(p, ref))
        return py_zeros(p, ref->type);
    if (is_variable(p, ref))
        return host_variable(p, ref);
    Value *source = ir_operand(ref->op, 0);
    if (ref->op->opcode == OP_REINTERPRET)
        return reinterpreted(p, host_read(p, source), source->type, ref->type);
    return py_format(p, "%s[%s]", host_read(p, source), py_subscripts(p, ref));
}

void host_write(PyPrinter *p, Value *ref, const char *contents) {
    for (Value *source; !is_variable(p, ref); ref = source) {
        source = ir_operand(ref->op, 0);
        contents = ref->op->opcode == OP_REINTERPRET ? reinterpreted(p, contents, ref->type, source->type)
                                                     : py_format(p, "%s.at[%s].set(%s)", host_read(p, source),
                                                                 py_subscripts(p, ref), contents);
    }
    if (strcmp(host_variable(p, ref), contents) != 0)
        py_line(p, "%s = %s", host_variable(p, ref), contents);
    map_put(p->arena, &p->filled, ref, ref);
}

void host_assign(PyPrinter *p, Values refs, Texts forms, const char *call) {
    Texts names = {0};
    for (int i = 0; i < refs.count; i++) {
        const Value *ref = refs.items[i];
        py_add(p, &names, !ref ? "_" : is_variable(p, ref) ? host_variable(p, ref) : py_name(p, "part"));
    }
    py_line(p, "%s%s%s", py_join(p, names), names.count ? " = " : "", call);
    for (int i = 0; i < refs.count; i++)
        if (refs.items[i])
            host_write(p, refs.items[i], py_substitute(p, forms.items[i], names.items[i]));
}

static void find_written(PyPrinter *p, const Op *outer, const Op *op, Map *seen, Texts *state) {
    for (int i = 0; i < op->operands.count; i++) {
        Value *root = ir_writes_operand(op, i) ? ir_view_root(ir_operand(op, i)) : NULL;
        bool is_pattern = root && op->opcode == OP_GRID &&
                          op->as.grid->bindings.items[i - op->as.grid->axis_count].role == ROLE_SCRATCH;
        if (!root || is_pattern || ir_is_inside(root, outer) || map_get(seen, root))
            continue;
        map_put(p->arena, seen, root, root);
        host_write(p, root, host_read(p, root));
        py_add(p, state, host_variable(p, root));
    }
    for (int i = 0; op->opcode != OP_GRID && i < op->regions.count; i++)
        IR_FOR_EACH_OP (inner, op->regions.items[i])
            find_written(p, outer, inner, seen, state);
}

Texts host_state(PyPrinter *p, const Op *op) {
    Texts state = {0};
    find_written(p, op, op, &(Map){0}, &state);
    return state;
}

static const char *formatted(PyPrinter *p, const Op *op, int first) {
    Texts arguments = {0};
    for (int i = first; i < op->operands.count; i++)
        py_add(p, &arguments, py_value(p, ir_operand(op, i)).text);
    return py_join(p, arguments);
}

// Only a check of sizes that surely runs can be made while JAX traces.
static void print_check(PyPrinter *p, const Op *op) {
    PyExpression condition = py_value(p, ir_operand(op, 0));
    if (condition.is_static && !op->parent->parent)
        py_line(p, "if not %s:\n    raise ValueError(%s.format(%s))",
                py_within(p, condition, PRECEDENCE_UNARY), py_string(p, op->as.message.format),
                formatted(p, op, 1));
}

static void print_fill(PyPrinter *p, const Op *op) {
    Value *ref = ir_operand(op, 0);
    const char *value = py_value(p, ir_operand(op, 1)).text;
    host_write(
        p, ref,
        py_format(p, "jnp.full(%s, %s, %s)", py_shape(p, ref->type), value, py_dtype(ref->type->dtype)));
}

void host_effect(PyPrinter *p, const Op *op) {
    switch (op->opcode) {
    case OP_CALL: py_call(p, op); break;
    case OP_CHECK: print_check(p, op); break;
    case OP_STORE:
    case OP_FILL: print_fill(p, op); break;
    case OP_COPY:
        if (host_is_filled(p, ir_operand(op, 0)))
            host_write(p, ir_operand(op, 1), host_read(p, ir_operand(op, 0)));
        break;
    case OP_PRINT:
        py_line(p, "jax.debug.print(%s, %s%sordered=True)", py_string(p, op->as.message.format),
                formatted(p, op, 0), op->operands.count ? ", " : "");
        break;
    case OP_SCRATCH: break;
    default:
        py_refuse(p, op->span,
                  py_format(p, "JAX has nothing that does this '%s' outside a kernel",
                            op_info(op->opcode)->spelling),
                  "do it in a kernel");
    }
}
