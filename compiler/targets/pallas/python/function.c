// Kernels and programs as Python functions of arrays: their signatures, the checks of their arguments, and
// calls.
#include "analysis/dataflow.h"
#include "targets/pallas/python/printer.h"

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

void py_call(PyPrinter *p, const Op *op) {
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
        if (!starts_empty || ir_users(&p->users, root).items[0] != op || loop_between(root, op))
            map_put(p->arena, &p->kept, operand, operand);
    }
}

// A callee may write only part of an `out`, and the rest stays what its caller had there.
void py_find_kept(PyPrinter *p) {
    for (int i = p->module->funcs.count - 1; i >= 0; i--) {
        p->func = p->module->funcs.items[i];
        p->users = ir_find_users(p->arena, p->func->body);
        ir_walk(p->func->body, note_kept, p);
    }
}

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
            map_put(p->arena, &p->module_names, operand, host_variable(p, argument));
        if (is_argument(operand->role))
            py_add(p, &parameters, host_variable(p, argument));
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
            py_add(p, &parameters, py_format(p, "%s=None", host_variable(p, func->body->arguments.items[i])));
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
        py_line(p, "if %s is None:\n    %s = %s", host_variable(p, argument), host_variable(p, argument),
                py_zeros(p, type));
    if (is_kept || is_argument(operand->role) || operand->role == ROLE_CONST)
        map_put(p->arena, &p->filled, argument, argument);
    if (!is_argument(operand->role))
        return;
    const char *name = host_variable(p, argument);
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
        py_add(p, &extents, py_format(p, "np.shape(%s)[%d]", host_variable(p, source), axis));
    }
    if (names.count)
        py_line(p, "%s = %s", py_join(p, names), py_join(p, extents));
}

void py_function(PyPrinter *p, const Func *func) {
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
