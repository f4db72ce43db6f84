// Regions as Python statements. A value that has no name and one use is written where it is used, so that a
// statement of the source is about one statement here. Branches and loops are JAX's, around local functions.
#include "targets/pallas/python/printer.h"

enum { LONGEST_INLINED = 96, DEEPEST = 90 }; // Python allows 100 levels of indentation

// Such as `j * 128`, which the source wrote out each time, and which is clearer than a made-up name for it.
static bool is_scaled_index(const Op *op) {
    if (op->opcode != OP_ELEMENTWISE || op->as.elementwise.operation != ELEMENTWISE_MUL ||
        ir_result(op)->name)
        return false;
    const Value *index = ir_operand(op, 0);
    return !index->op && index->region->parent && index->region->parent->opcode == OP_GRID &&
           ir_defined_by(ir_operand(op, 1), OP_CONSTANT);
}

// These have no statement, however often they are used.
static bool is_always_inlined(const Op *op) {
    return op->opcode == OP_CONSTANT || op->opcode == OP_BROADCAST || op_has(op, TRAIT_VIEW) ||
           is_scaled_index(op) || (op->opcode == OP_SIZE && op->as.size->kind == SIZE_DIM);
}

// Whether the op's Python has an operand's text more than once, or in a function of its own.
static bool repeats_operands(const Op *op) {
    if (op->opcode == OP_IF)
        return op->regions.items[1]->first != op->regions.items[1]->last;
    return op->opcode == OP_GRID && ir_enclosing(op, OP_GRID);
}

// Goes backwards, so that it knows which statement each user is part of. A load may move down as far as the
// next op that changes memory.
static void choose_inlined(PyPrinter *p, const Region *region) {
    Map epochs = {0}; // of each statement: the next op, from it on, that has effects
    const Op *epoch = region->last;
    for (const Op *op = region->last; op; op = op->previous) {
        bool is_pure =
            op->results.count == 1 && !op->regions.count && !(op_info(op->opcode)->effects & ~EFFECT_READ);
        epoch = is_pure ? epoch : op;
        map_put(p->arena, &epochs, op, epoch);
        Ops users = is_pure ? ir_users(&p->users, ir_result(op)) : (Ops){0};
        if (users.count != 1 || users.items[0]->parent != region || repeats_operands(users.items[0]) ||
            (ir_result(op)->name && !is_always_inlined(op)))
            continue;
        const Op *user = users.items[0], *statement = map_get(&p->evaluated_at, user);
        if (!statement && is_always_inlined(user))
            continue;
        statement = statement ? statement : user;
        if (op->opcode != OP_LOAD || (p->launch && map_get(&epochs, statement) == epoch))
            map_put(p->arena, &p->evaluated_at, op, statement);
    }
}

static const char *name_for(PyPrinter *p, const Value *value, const char *otherwise) {
    const Op *load = ir_defined_by(value, OP_LOAD);
    if (value->name || !load)
        return py_name(p, value->name ? value->name : otherwise);
    return py_name(p, ir_view_root(ir_operand(load, 0))->name);
}

static void print_value(PyPrinter *p, const Op *op) {
    const Value *result = ir_result(op);
    if (op->opcode == OP_CONSTANT || op->opcode == OP_SIZE)
        range_define(&p->ranges, op);
    if (op->opcode == OP_CONSTANT || op_has(op, TRAIT_VIEW) || !ir_use_count(&p->users, result))
        return;
    PyExpression expression = py_expression(p, op);
    bool is_short = strlen(expression.text) <= LONGEST_INLINED;
    if (!is_always_inlined(op) &&
        !(is_short && (map_get(&p->evaluated_at, op) || (expression.is_static && !result->name)))) {
        const char *name = name_for(p, result, "t");
        map_put(p->arena, &p->evaluated_at, op, NULL);
        py_line(p, "%s = %s", name, expression.text);
        expression = (PyExpression){name, PRECEDENCE_ATOM, expression.is_static};
    }
    py_define(p, result, expression);
}

// ---- Control flow

static Texts define_all(PyPrinter *p, const Values *values, int first, Texts state) {
    Texts names = {0};
    for (int i = first; i < values->count; i++) {
        py_add(p, &names, name_for(p, values->items[i], "t"));
        py_define(p, values->items[i], py_atom(names.items[names.count - 1]));
    }
    for (int i = 0; i < state.count; i++)
        py_add(p, &names, state.items[i]);
    return names;
}

static Texts arrays_of(PyPrinter *p, const Values *values, int first, Texts state) {
    Texts arrays = {0};
    for (int i = first; i < values->count; i++)
        py_add(p, &arrays, py_array(p, values->items[i]));
    for (int i = 0; i < state.count; i++)
        py_add(p, &arrays, state.items[i]);
    return arrays;
}

void py_body(PyPrinter *p, const Region *region) {
    size_t length = p->out->length;
    py_region(p, region);
    if (p->out->length == length)
        py_line(p, "pass");
}

// A function of `leading`, if there is one, and of what is carried, which is one argument. It returns what
// the region yields, and `returned`.
static const char *print_function(PyPrinter *p, const char *wanted, const Region *region, int leading,
                                  Texts state, Texts returned) {
    const char *name = py_name(p, wanted);
    int scope = p->scope.count;
    Texts parameters =
        define_all(p, &(Values){.items = region->arguments.items, .count = leading}, 0, (Texts){0});
    Texts carried = define_all(p, &region->arguments, leading, state);
    if (carried.count || region->parent->opcode == OP_WHILE)
        py_add(p, &parameters, carried.count == 1 ? carried.items[0] : py_name(p, "carry"));
    py_blank_line(p);
    py_line(p, "def %s(%s):", name, py_join(p, parameters));
    p->depth++;
    if (carried.count > 1)
        py_line(p, "%s = %s", py_join(p, carried), parameters.items[leading]);
    py_region(p, region);
    Texts results = arrays_of(p, &region->last->operands, 0, returned);
    py_line(p, "return %s", results.count ? py_join(p, results) : "()");
    p->depth--;
    py_blank_line(p);
    py_leave_scope(p, scope);
    return name;
}

static void assign_results(PyPrinter *p, const Op *op, Texts state, const char *call) {
    Texts names = define_all(p, &op->results, 0, state);
    py_line(p, "%s%s%s", py_join(p, names), names.count ? " = " : "", call);
}

static void print_decorated(PyPrinter *p, const char *decorator, const Region *region) {
    int scope = p->scope.count;
    py_blank_line(p);
    py_line(p, "@%s\ndef _(%s):", decorator, py_join(p, define_all(p, &region->arguments, 0, (Texts){0})));
    p->depth++;
    py_body(p, region);
    p->depth--;
    py_blank_line(p);
    py_leave_scope(p, scope);
}

static void print_if(PyPrinter *p, const Op *op, Texts state) {
    PyExpression condition = py_value(p, ir_operand(op, 0));
    const Region *then = op->regions.items[0], *otherwise = op->regions.items[1];
    if (op->results.count || state.count) {
        const char *yes = print_function(p, "if_true", then, 0, state, state);
        const char *no = print_function(p, "if_false", otherwise, 0, state, state);
        assign_results(p, op, state,
                       py_format(p, "lax.cond(%s, %s, %s%s%s)", condition.text, yes, no,
                                 state.count ? ", " : "", state.count ? py_one_or_tuple(p, state) : ""));
        return;
    }
    if (then->first != then->last)
        print_decorated(p, py_format(p, "pl.when(%s)", condition.text), then);
    if (otherwise->first != otherwise->last)
        print_decorated(p,
                        py_format(p, "pl.when(%s%s)", condition.is_static ? "not " : "~",
                                  py_within(p, condition, PRECEDENCE_UNARY)),
                        otherwise);
}

static void print_for(PyPrinter *p, const Op *op, Texts state) {
    const char *bounds =
        py_format(p, "%s, %s", py_value(p, ir_operand(op, 0)).text, py_value(p, ir_operand(op, 1)).text);
    if (!op->results.count && !state.count) {
        print_decorated(p, py_format(p, "pl.loop(%s)", bounds), op->regions.items[0]);
        return;
    }
    const char *body = print_function(p, "body", op->regions.items[0], 1, state, state);
    assign_results(p, op, state,
                   py_format(p, "lax.fori_loop(%s, %s, %s)", bounds, body,
                             py_one_or_tuple(p, arrays_of(p, &op->operands, 2, state))));
}

static void print_while(PyPrinter *p, const Op *op, Texts state) {
    IR_FOR_EACH_OP (inner, op->regions.items[0])
        if (inner->opcode != OP_CHECK && (ir_effects(inner) & (EFFECT_WRITE | EFFECT_SYNC)))
            py_refuse(p, inner->span, "the condition of a 'while' writes memory",
                      "do that at the end of the loop's body, and test a var");
    const char *test = print_function(p, "goes_on", op->regions.items[0], 0, state, (Texts){0});
    const char *body = print_function(p, "body", op->regions.items[1], 0, state, state);
    assign_results(p, op, state,
                   py_format(p, "lax.while_loop(%s, %s, %s)", test, body,
                             py_one_or_tuple(p, arrays_of(p, &op->operands, 0, state))));
}

static void print_control(PyPrinter *p, const Op *op) {
    if (p->depth > DEEPEST) {
        py_refuse(p, op->span, "it is nested more deeply than Python allows",
                  "flatten the branches and loops around it");
        return;
    }
    Texts state = p->launch ? (Texts){0} : host_state(p, op);
    if (op->opcode == OP_IF)
        print_if(p, op, state);
    else if (op->opcode == OP_FOR)
        print_for(p, op, state);
    else
        print_while(p, op, state);
}

void py_region(PyPrinter *p, const Region *region) {
    choose_inlined(p, region);
    for (const Op *op = region->first; op != region->last; op = op->next) {
        if (op->opcode == OP_GRID)
            (p->launch ? py_pipeline : py_launch)(p, op);
        else if (ir_is_device_loop(op))
            py_device_loop(p, op);
        else if (op->regions.count)
            print_control(p, op);
        else if (op->results.count == 1 && op->opcode != OP_SCRATCH)
            print_value(p, op);
        else
            (p->launch ? py_effect : host_effect)(p, op);
    }
}
