// Statements, but for control flow and grids.
#include "front/kernels/grid.h"

void lower_name_value(Term term, const char *name) {
    if (term.kind == TERM_VALUE && term.value && !term.value->name)
        term.value->name = name;
}

// A variable holds an op's result, even of a constant.
static Term variable_value(Lower *lower, Term term, const char *name) {
    if (term_failed(term))
        return term;
    term = term_of(lower, term_emit(lower, term), TRAITS_RUN_TIME);
    lower_name_value(term, name);
    return term;
}

// One term for each name of a let or var; NULL on error.
static const Term *unpack(Lower *lower, const Node *node) {
    int count = node_count(node->list);
    Term values = lower_items(lower, TERM_RESULTS, node->value, node->value->span);
    if (term_failed(values))
        return NULL;
    const TermList *list = values.list;
    Term only = list->items[0];
    if (list->count == 1 && (only.kind == TERM_RESULTS || (only.kind == TERM_LIST && count > 1)))
        list = only.list;
    if (list->count == count)
        return list->items;
    if (list->count == 0)
        lower_error(lower, values.span, "type", "this gives no value to bind");
    else
        lower_error(lower, values.span, "type", "this gives %d value%s, for %d name%s", list->count,
                    list->count == 1 ? "" : "s", count, count == 1 ? "" : "s");
    return NULL;
}

static void lower_binding(Lower *lower, const Node *node) {
    const Term *values = unpack(lower, node);
    for (int i = 0; i < node_count(node->list); i++) {
        const Node *name = node_item(node->list, i);
        Term term = values ? values[i] : TERM_FAILED;
        if (node->kind == NODE_VAR)
            term = variable_value(lower, term_settle(lower, term_value(lower, term)), name->text);
        lower_name_value(term, name->text);
        Symbol *symbol =
            scope_declare(lower, name, node->kind == NODE_VAR ? SYMBOL_VARIABLE : SYMBOL_FIXED, term);
        // No region carries a tile of run-time extents.
        if (node->kind == NODE_VAR && !term_failed(symbol->term) && !type_is_static(term.type) &&
            view_check_packing(lower, term.type, name->span, "this var"))
            scope_house_variable(lower, symbol);
    }
}

static void lower_ref(Lower *lower, const Node *node) {
    Term term = lower_ref_expression(lower, node->value);
    scope_declare(lower, node->name, SYMBOL_FIXED,
                  view_require(lower, term, "what ref binds") ? term : TERM_FAILED);
}

static void lower_scratch(Lower *lower, const Node *node) {
    Term term = TERM_FAILED;
    if (lower->place == PLACE_INDEX_MAP)
        lower_error(lower, node->span, "index-map", "an index map or a grid's size cannot have scratch");
    else
        term = operand_scratch(lower, node, operand_placement(lower, node, false),
                               lower->place == PLACE_PROGRAM);
    scope_declare(lower, node->name, SYMBOL_FIXED, term);
}

static void assign_variable(Lower *lower, Symbol *variable, const Node *node, const char *what, Term value) {
    const char *name = variable->name->text;
    if (term_failed(variable->term))
        return;
    if (lower->captures && !variable->is_in_kernel) {
        diag_help(lower_error(lower, node->left->span, "read-only",
                              "a kernel cannot assign its program's var '%s'", name),
                  "declare it as scratch, which the kernel may write");
        return;
    }
    if (node->kind == NODE_UPDATE)
        value = term_elementwise(lower, (Elementwise)node->tag, what,
                                 (Term[3]){lower_value(lower, node->left), value});
    const Type *type = variable->term.type;
    const char *target = arena_format(lower->arena, "the var '%s'", name);
    value = view_fit(lower, term_require(lower, value, type->dtype, target), shape_of(type), target);
    if (variable->home)
        view_store(
            lower,
            (Term){
                .kind = TERM_REF, .span = node->span, .type = variable->home->type, .view = variable->home},
            value, TERM_FAILED);
    else if (!term_failed(value = variable_value(lower, value, name)))
        variable->term = value;
}

static void refuse_target(Lower *lower, const Node *target) {
    const Node *root = target;
    while (root->kind == NODE_INDEX)
        root = root->left;
    const Symbol *symbol = root->kind == NODE_NAME ? scope_find(lower, root->text) : NULL;
    if (root->kind != NODE_NAME || (symbol && symbol->term.kind == TERM_REF)) {
        lower_error(lower, target->span, "read-only", "this is a value: only a ref or a var can be assigned");
    } else if (symbol && symbol->kind == SYMBOL_VARIABLE) {
        diag_help(lower_error(lower, target->span, "read-only",
                              "the var '%s' is assigned whole, never by index", root->text),
                  "write %s = where(...), or make it scratch", root->text);
    } else {
        Diagnostic *error = lower_error(lower, target->span, "read-only", "'%s' is read-only", root->text);
        if (symbol)
            diag_help(error,
                      "to change a value, declare it with var; to write through a name, bind it with ref");
    }
}

static void lower_assignment(Lower *lower, const Node *node) {
    char what[8];
    snprintf(what, sizeof what, "'%s='", node->text ? node->text : "");
    Term value = lower_value(lower, node->value);
    Symbol *variable = node->left->kind == NODE_NAME ? scope_find(lower, node->left->text) : NULL;
    if (variable && variable->kind == SYMBOL_VARIABLE) {
        assign_variable(lower, variable, node, what, value);
        return;
    }
    Term target = lower_ref_expression(lower, node->left);
    if (target.kind == TERM_REF && node->kind == NODE_ASSIGN)
        view_store(lower, target, value, TERM_FAILED);
    else if (target.kind == TERM_REF)
        view_update(lower, target, (Elementwise)node->tag, what, value);
    else if (!term_failed(target))
        refuse_target(lower, node->left);
}

static void lower_evaluation(Lower *lower, const Node *node) {
    if (control_is_jump(node))
        lower_jump(lower, node);
    else if (!term_failed(lower_expression(lower, node->value)) && node->value->kind != NODE_CALL)
        diag_help(lower_error(lower, node->value->span, "syntax", "this expression does nothing"),
                  "store it with =, or name it with let");
}

static void lower_block(Lower *lower, const Node *block) {
    scope_open(lower);
    lower_statements(lower, block, 0);
    scope_close(lower);
}

void lower_statement(Lower *lower, const Node *node) {
    if (!lower_enter(lower, node->span))
        return;
    Span outer = lower->builder.span;
    lower->builder.span = node->span;
    switch (node->kind) {
    case NODE_BLOCK: lower_block(lower, node); break;
    case NODE_LET:
    case NODE_VAR: lower_binding(lower, node); break;
    case NODE_REF: lower_ref(lower, node); break;
    case NODE_SCRATCH: lower_scratch(lower, node); break;
    case NODE_ASSIGN:
    case NODE_UPDATE: lower_assignment(lower, node); break;
    case NODE_EVALUATE: lower_evaluation(lower, node); break;
    case NODE_IF: lower_if(lower, node); break;
    case NODE_FOR: lower_for(lower, node); break;
    case NODE_WHILE: lower_while(lower, node); break;
    case NODE_PIPELINE:
    case NODE_KERNEL: lower_inner_grid(lower, node); break;
    default: lower_error(lower, node->span, "syntax", "expected a statement"); break;
    }
    lower->builder.span = outer;
    lower_leave(lower);
}
