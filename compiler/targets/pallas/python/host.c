// Functions, and all that is outside kernels. JAX's arrays never change, so a write assigns a new array to
// the variable, and a branch or a loop passes the variables that it assigns in and out.
#include "targets/pallas/python/printer.h"

static const char *variable_of(PyPrinter *p, const Value *root) {
    if (!map_get(&p->expressions, root))
        py_define(p, root, py_atom(py_name(p, root->name)));
    return py_value(p, root).text;
}

static bool is_variable(const PyPrinter *p, const Value *ref) {
    return !ir_is_view(ref) || map_get(&p->shards, ref);
}

static const char *zeros(PyPrinter *p, const Type *type) {
    return py_format(p, "jnp.zeros(%s, %s)", py_shape(p, type), py_dtype(type->dtype));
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
        return zeros(p, ref->type);
    if (is_variable(p, ref))
        return variable_of(p, ref);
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
    if (strcmp(variable_of(p, ref), contents) != 0)
        py_line(p, "%s = %s", variable_of(p, ref), contents);
    map_put(p->arena, &p->filled, ref, ref);
}

void host_assign(PyPrinter *p, Values refs, Texts forms, const char *call) {
    Texts names = {0};
    for (int i = 0; i < refs.count; i++) {
        const Value *ref = refs.items[i];
        py_add(p, &names, !ref ? "_" : is_variable(p, ref) ? variable_of(p, ref) : py_name(p, "part"));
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
        py_add(p, state, variable_of(p, root));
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

// ---- Signatures and calls

static bool is_argument(Role role) {
    return role == ROLE_SCALAR || role == ROLE_IN || role == ROLE_INOUT;
}

static bool is_result(Role role) {
    return role == ROLE_OUT || role == ROLE_INOUT;
}

// The argument that has this dim as an extent, and its axis; or NULL.
static const Value *source_of_dim(const Func *func, const char *dim, int *axis) {
    for (int i = 0; i < func->operands.count; i++) {
        const Value *argument = func->body->arguments.items[i];
        for (*axis = 0; is_argument(func->operands.items[i].role) && *axis < argument->type->rank; ++*axis)
            if (argument->type->sizes[*axis] && argument->type->sizes[*axis]->kind == SIZE_DIM &&
                argument->type->sizes[*axis]->dim == dim)
                return argument;
    }
    return NULL;
}

static void print_call(PyPrinter *p, const Op *op) {
    const Func *callee = op->as.callee;
    Texts arguments = {0}, named = {0}, forms = {0};
    Values results = {0};
    for (int i = 0, axis; i < op->operands.count; i++) {
        Value *given = ir_operand(op, i);
        const Operand *operand = ir_call_operand(op, i);
        if (!operand && !source_of_dim(callee, callee->dims.items[i], &axis))
            py_add(p, &named,
                   py_format(p, "%s=%s", (const char *)map_get(&p->module_names, &callee->dims.items[i]),
                             py_value(p, given).text));
        if (!operand)
            continue;
        if (!given->type->is_ref)
            py_add(p, &arguments,
                   given->type->dtype == mosaic_carrier(given->type)
                       ? py_value(p, given).text
                       : py_format(p, "%s(%s)", py_dtype(given->type->dtype), py_value(p, given).text));
        else if (is_argument(operand->role))
            py_add(p, &arguments, host_read(p, given));
        else if (map_get(&p->kept, operand) && host_is_filled(p, given))
            py_add(
                p, &named,
                py_format(p, "%s=%s", (const char *)map_get(&p->module_names, operand), host_read(p, given)));
        if (is_result(operand->role)) {
            VEC_PUSH(p->arena, &results, given);
            py_add(p, &forms, "$");
        }
    }
    for (int i = 0; i < named.count; i++)
        py_add(p, &arguments, named.items[i]);
    py_add(p, &arguments, "interpret=interpret");
    host_assign(
        p, results, forms,
        py_format(p, "%s(%s)", (const char *)map_get(&p->module_names, callee), py_join(p, arguments)));
}

static bool is_in_loop(const Op *op, const Value *root) {
    const Region *home = root->op ? root->op->parent : root->region;
    for (const Region *region = op->parent; region != home; region = region->parent->parent)
        if (region->parent->opcode != OP_IF)
            return true;
    return false;
}

static void note_kept(Op *op, void *data) {
    PyPrinter *p = data;
    for (int i = 0; op->opcode == OP_CALL && i < op->operands.count; i++) {
        const Operand *operand = ir_call_operand(op, i);
        if (!operand || operand->role != ROLE_OUT)
            continue;
        const Value *root = ir_view_root(ir_operand(op, i));
        const Operand *own = root->op ? NULL : &p->func->operands.items[root->index];
        bool starts_empty =
            !own || own->role == ROLE_SCRATCH || (own->role == ROLE_OUT && !map_get(&p->kept, own));
        if (!starts_empty || ir_users(&p->users, root).items[0] != op || is_in_loop(op, root))
            map_put(p->arena, &p->kept, operand, operand);
    }
}

// A callee may write only part of an `out`, and the rest stays what its caller had there.
void host_find_kept(PyPrinter *p) {
    for (int i = p->module->funcs.count - 1; i >= 0; i--) {
        p->func = p->module->funcs.items[i];
        p->users = ir_find_users(p->arena, p->func->body);
        ir_walk(p->func->body, note_kept, p);
    }
}

// ---- Statements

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
    case OP_CALL: print_call(p, op); break;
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

// ---- Functions

static void note_callee(Op *op, void *data) {
    PyPrinter *p = data;
    const char *name = op->opcode == OP_CALL ? map_get(&p->module_names, op->as.callee) : NULL;
    if (name && !map_get(&p->taken, name))
        py_name(p, name);
}

static void print_signature(PyPrinter *p, const Func *func) {
    Texts parameters = {0};
    for (int i = 0; i < func->operands.count; i++) {
        const Operand *operand = &func->operands.items[i];
        const Value *argument = func->body->arguments.items[i];
        if (operand->role == ROLE_CONST)
            py_define(p, argument,
                      py_atom(py_format(p, "jnp.asarray(%s)",
                                        (const char *)map_get(&p->module_names, operand->global))));
        else if (operand->role != ROLE_SCRATCH)
            map_put(p->arena, &p->module_names, operand, variable_of(p, argument));
        if (is_argument(operand->role))
            py_add(p, &parameters, variable_of(p, argument));
    }
    py_add(p, &parameters, "*");
    for (int i = 0, axis; i < func->dims.count; i++) {
        const char *name = py_name(p, func->dims.items[i]);
        map_put(p->arena, &p->dims, func->dims.items[i], name);
        map_put(p->arena, &p->module_names, &func->dims.items[i], name);
        if (!source_of_dim(func, func->dims.items[i], &axis))
            py_add(p, &parameters, name);
    }
    for (int i = 0; i < func->operands.count; i++)
        if (map_get(&p->kept, &func->operands.items[i]))
            py_add(p, &parameters, py_format(p, "%s=None", variable_of(p, func->body->arguments.items[i])));
    py_line(p, "def %s(%s, interpret=False):", (const char *)map_get(&p->module_names, func),
            py_join(p, parameters));
}

static void receive(PyPrinter *p, const Operand *operand, const Value *argument) {
    const Type *type = argument->type;
    bool is_kept = map_get(&p->kept, operand);
    if (dtype_is_semaphore(type->dtype) && operand->role != ROLE_SCRATCH)
        py_refuse(p, operand->span,
                  py_format(p, "the semaphore '%s' passes from a program to a kernel", argument->name),
                  "declare it in the kernel");
    if (is_kept)
        py_line(p, "if %s is None:\n    %s = %s", variable_of(p, argument), variable_of(p, argument),
                zeros(p, type));
    if (is_kept || is_argument(operand->role) || operand->role == ROLE_CONST)
        map_put(p->arena, &p->filled, argument, argument);
    if (!is_argument(operand->role))
        return;
    const char *name = variable_of(p, argument);
    bool is_widened = !type->is_ref && mosaic_carrier(type) != type->dtype;
    py_line(p, "%s = %s(%s, %s, %s, %s)%s", name, py_helper(p, HELPER_OPERAND), py_string(p, argument->name),
            name, py_dtype(type->dtype), py_shape(p, type),
            is_widened ? py_format(p, ".astype(%s)", py_dtype(mosaic_carrier(type))) : "");
}

static void print_dims(PyPrinter *p, const Func *func) {
    Texts names = {0}, extents = {0};
    for (int i = 0, axis; i < func->dims.count; i++) {
        const Value *source = source_of_dim(func, func->dims.items[i], &axis);
        if (!source)
            continue;
        py_add(p, &names, map_get(&p->dims, func->dims.items[i]));
        py_add(p, &extents, py_format(p, "np.shape(%s)[%d]", variable_of(p, source), axis));
    }
    if (names.count)
        py_line(p, "%s = %s", py_join(p, names), py_join(p, extents));
}

void host_function(PyPrinter *p, const Func *func) {
    int scope = p->scope.count;
    p->func = func;
    p->users = ir_find_users(p->arena, func->body);
    p->ranges = (Ranges){.arena = p->arena};
    ir_walk(func->body, note_callee, p);
    print_signature(p, func);
    p->depth++;
    print_dims(p, func);
    for (int i = 0; i < func->operands.count; i++)
        receive(p, &func->operands.items[i], func->body->arguments.items[i]);
    py_region(p, func->body);
    Texts results = {0};
    for (int i = 0; i < func->operands.count; i++)
        if (is_result(func->operands.items[i].role))
            py_add(p, &results, host_read(p, func->body->arguments.items[i]));
    py_line(p, "return %s", results.count ? py_join(p, results) : "None");
    p->depth--;
    py_leave_scope(p, scope);
}
