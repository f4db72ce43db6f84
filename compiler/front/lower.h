// Checks names, types and shapes, and emits IR, in one walk over the syntax tree. This header has the state
// of that walk and the functions that call one another across the folders:
//
//   syntax/    the parser and the tree
//   values/    what an expression stands for (term.h), its conversions and arithmetic
//   refs/      views, their reads and writes, and their checks (view.h)
//   kernels/   entry points, grids, blocks and calls of kernels (grid.h)
//   builtins/  calls, and the table of builtins (builtin.h)
#ifndef FRONT_LOWER_H
#define FRONT_LOWER_H

#include "front/syntax/syntax.h"
#include "front/values/term.h"
#include "ir/interpret/evaluate.h"

// An entry point compiled with some of its dims fixed.
typedef struct Specialization {
    Func *func;
    VEC(KnownDim) fixed;
    int call_depth;
} Specialization;

// A file-level name.
struct Declaration {
    const Node *node;
    int order;
    bool is_active;        // it is being checked or inlined
    Term term;             // a param's, const's or fixed dim's, once known, unless it depends on an instance
    int failed_in;         // the unit's generation in which it was refused
    const Func *signature; // an entry point's
    VEC(Specialization) instances;
};

// What lasts for the whole source.
typedef struct TranslationUnit {
    Context *context;
    Module *module;
    struct Outline *outline; // may be NULL
    Map names;               // to declarations
    VEC(Declaration *) declarations;
    Map literals;     // from a hash of the contents to a Global
    Map taken_names;  // of globals and functions
    Evaluator folder; // of constant terms
    int64_t steps, ops, constant_bytes;
    int depth;
    int failures;   // errors met, whether new or remembered
    int generation; // counts the times that errors were taken back
    bool stopped;   // by a limit
    bool fixes_extents;
    bool is_partial; // after a syntax error, when a name or a dim's value may be missing through no fault
} TranslationUnit;

typedef enum Place {
    PLACE_CONSTANT, // what is computed at compile time
    PLACE_PROGRAM,
    PLACE_KERNEL,
    PLACE_SPARSE_KERNEL,
    PLACE_INDEX_MAP, // and a grid's size
} Place;

typedef enum SymbolKind { SYMBOL_FIXED, SYMBOL_VARIABLE, SYMBOL_EARLY_INDEX } SymbolKind;

// A local name.
typedef struct Symbol {
    SymbolKind kind;
    const Node *name;
    Term term;         // a variable's is its latest value
    const View *home;  // where a variable lives if it has run-time extents, or while a pipeline assigns it
    bool is_in_kernel; // declared inside an inline kernel
    const void *mark;
    int scope;
    struct Symbol *shadowed, *previous;
} Symbol;

// The declaration whose text is being checked. It sees only the scopes past `base_scope`.
typedef struct InlinedCall {
    const Declaration *declaration;
    int base_scope;
    Span call;
    const struct InlinedCall *caller; // of an inlined fn
} InlinedCall;

// The state of checking one entry point.
struct Lower {
    TranslationUnit *unit;
    Arena *arena;
    Builder builder; // its span is the position being checked
    Builder pad;     // for ops on weak values, in no function
    Place place;
    Overflow overflow;
    const struct GridPlan *grid; // the innermost
    struct Captures *captures;   // inside an inline kernel
    struct LoopFlags *loop;      // of the innermost for or while
    const Node *wanted_ref;      // the expression that has to name memory; see lower_ref_expression
    int branches;                // run-time ifs and loops around

    Map symbols;
    Symbol *newest;
    int scope;
    const InlinedCall *frame;
    Map unknown_names; // reported already

    Lower *caller;
    Map given;     // from a dim to its Size in the caller, or to its known value
    Map fixed;     // from a dim to a constant Size
    Map constants; // from a Declaration that depends on dims to its Term
    Map is_used;   // of the following
    VEC(const Declaration *) used_dims;
    const char *wanted;           // a dim to fix before starting again
    VEC(const char *) loose_dims; // left run-time in the shape of a tile, a block or a scratch
    int dim_reads;
    bool is_signature;
    int call_depth;
};

// lower.c

Lower *lower_new(TranslationUnit *unit, const Declaration *declaration);
Diagnostic *lower_error(Lower *lower, Span span, const char *code, const char *format, ...) DIAG_PRINTF(4);
// Reports an error, and is a failed term.
#define LOWER_FAIL(lower, span, code, ...) (lower_error(lower, span, code, __VA_ARGS__), TERM_FAILED)
// Reports an error, and is false.
#define LOWER_REFUSE(lower, span, code, ...) (lower_error(lower, span, code, __VA_ARGS__), false)
// Ends all checking.
void lower_limit(Lower *lower, Span span, const char *what, int64_t limit);
bool lower_is_stopped(const Lower *lower);
// Counts a step and a level of nesting. Unless it returns false, lower_leave must follow.
bool lower_enter(Lower *lower, Span span);
void lower_leave(Lower *lower);
bool lower_count_op(Lower *lower);

// The errors since a checkpoint can be taken back.
typedef struct Checkpoint {
    int pending, errors, failures;
} Checkpoint;

Checkpoint lower_checkpoint(const TranslationUnit *unit);
void lower_take_back(TranslationUnit *unit, Checkpoint checkpoint);

// The value of a dim, which is then in use.
Term lower_dim(Lower *lower, const char *name);
// `dim` is needed at compile time: starts again with it fixed, or reports that it cannot be.
void lower_need_dim(Lower *lower, const char *dim, Span span, const char *what);
// The same for the run-time extents of a type. Returns whether it has none.
bool lower_need_static(Lower *lower, const Type *type, Span span, const char *what);
// Whether a tile, a block or a kernel's scratch may have this extent, or those of a type. A dim that the
// target or a constant argument fixes is asked for, as by lower_need_dim.
bool lower_allow_extent(Lower *lower, const Size *size, Span span, const char *what);
bool lower_allow_extents(Lower *lower, const Type *type, Span span, const char *what);
// After an error, starts again with one of those dims fixed, if the value of one is known.
void lower_fix_loose_dim(Lower *lower);
// Reports `what` unless the code being checked runs in a kernel.
bool lower_need_kernel(Lower *lower, Span span, const char *what);
// Faults unless `condition` holds: now, if it is a constant. Each "{}" in the message shows one of `holes`.
bool lower_check(Lower *lower, Term condition, const char *code, const char *message, int count,
                 const Term *holes);
// `base`, or that with a number, which no global or function has yet.
const char *lower_unique_name(TranslationUnit *unit, const char *base);

// scope.c

void scope_open(Lower *lower);
void scope_close(Lower *lower);
Symbol *scope_declare(Lower *lower, const Node *name, SymbolKind kind, Term term);
Symbol *scope_find(const Lower *lower, const char *name);
// The file-level declaration of `name` if it comes before what is being checked.
Declaration *scope_find_declaration(const Lower *lower, const char *name);
// Moves a variable to scratch.
void scope_house_variable(Lower *lower, Symbol *variable);
Term scope_resolve(Lower *lower, const Node *name);

// tools/outline.c

// Notes what an expression or a declared name stands for, if an editor is asking.
void lower_note_meaning(Lower *lower, const Node *node, Term term);

// values/expression.c

Term lower_expression(Lower *lower, const Node *node);
Term lower_value(Lower *lower, const Node *node);
// Where a ref is needed, a reshape or a bitcast of a ref is a view. Elsewhere it reads the ref first.
Term lower_ref_expression(Lower *lower, const Node *node);
// The items of a group, each as `let` would bind it.
Term lower_items(Lower *lower, TermKind kind, const Node *group, Span span);

// values/logic.c

Term lower_logic(Lower *lower, Term left, const Node *operation);

// builtins/call.c

typedef struct FormalParameter {
    const char *name;
    bool is_optional;
} FormalParameter;

// The argument for each parameter, or NULL for one left out. NULL on error.
const Node **call_match(Lower *lower, const Node *call, const char *callee, int count,
                        const FormalParameter *parameters);
Term lower_call(Lower *lower, const Node *call);

// values/constant.c

// An expression that is computed at compile time, control flow and all, as far as it can be.
Term lower_static(Lower *lower, const Node *node);
// A param's or const's term.
Term constant_of(Lower *lower, Declaration *declaration);
// A ref to a constant array that has no declaration. Equal ones are shared.
Term constant_literal(Lower *lower, const Type *type, const void *data);
Term constant_embed(Lower *lower, Term name);
// Room for a constant array's elements; NULL past the limit.
void *constant_allocate(Lower *lower, const Type *type);

// statement.c

void lower_statement(Lower *lower, const Node *node);
// Gives a value that has no name this one.
void lower_name_value(Term term, const char *name);

// control.c

void lower_if(Lower *lower, const Node *node);
void lower_for(Lower *lower, const Node *node);
void lower_while(Lower *lower, const Node *node);
// Whether a statement is `break;` or `continue;`, which are names anywhere else.
bool control_is_jump(const Node *node);
void lower_jump(Lower *lower, const Node *node);
// The statements of a block from `first` on. Those after a jump run only if it is not taken.
void lower_statements(Lower *lower, const Node *block, int first);

typedef VEC(Symbol *) Variables;

// The variables in scope that `node` may assign, but for those that live in memory.
Variables control_assigned_variables(Lower *lower, const Node *node);

// kernels/entry.c, kernels/vmap.c: a kernel, a program or a vmap. Only its operands if a signature is wanted.

Func *lower_entry(Lower *lower, Declaration *declaration);
Func *lower_vmap(Lower *lower, const Node *node);

// kernels/instance.c

// NULL if it is refused.
const Func *instance_signature(TranslationUnit *unit, Declaration *declaration);
// `given` maps dims to Sizes. NULL if it is refused, or if the caller must start again.
const Specialization *instance_get(TranslationUnit *unit, Declaration *declaration, Lower *caller, Map given);

// kernels/launch.c

// A program's call of a kernel or a program.
Term launch_call(Lower *lower, Declaration *callee, const Node *call);

#endif
