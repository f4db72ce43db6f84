// What an expression stands for while it is checked. A function that is given an error returns one and
// reports nothing more, so that one mistake makes one diagnostic.
#ifndef FRONT_VALUES_TERM_H
#define FRONT_VALUES_TERM_H

#include "ir/build.h"

typedef struct Lower Lower;
typedef struct View View;
typedef struct Declaration Declaration;
typedef struct Builtin Builtin;

typedef enum TermKind {
    TERM_ERROR,
    TERM_VALUE,
    TERM_REF,
    TERM_LIST,
    TERM_RESULTS, // of a call that gives none, or several
    TERM_WINDOW,  // ds(start, size), as a list of the two
    TERM_ELEMENT, // elem(n), with n as its constant, or as its size
    TERM_DTYPE,
    TERM_STRING,
    TERM_NONE,
    TERM_FUNCTION, // a fn, a kernel or a program
    TERM_BUILTIN,
} TermKind;

// What a value depends on. Of two origins, a result has the later.
typedef enum Origin { ORIGIN_CONSTANT, ORIGIN_DIMS, ORIGIN_RUN_TIME } Origin;

typedef struct Traits {
    Origin origin;
    bool is_weak;     // then it is a constant of bool, i64, u64 or f64, and its ops are not in the function
    bool is_listed;   // it comes from an array literal
    bool overflowed;  // it is a constant whose arithmetic wrapped, so it is no size
    bool is_too_long; // it would be a Size of dims, but for the limit on terms
    const char *dim;  // ORIGIN_DIMS: one of them
} Traits;

// A constant scalar has only `constant`. An i32 scalar that is a Size of dims may have only `size`.
// Either gets its ops where it is used. Any other value has `value`.
typedef struct Term {
    TermKind kind;
    bool is_extent; // `size` is one that a ref has
    Span span;
    Traits traits;
    const Type *type; // of a value or a ref; a TERM_DTYPE's is a scalar
    Value *value;
    const Size *size;
    union {
        Scalar constant;
        const View *view;
        const struct TermList *list;
        const char *text;
        Declaration *declaration;
        const Builtin *builtin;
    };
} Term;

typedef struct TermList {
    int count;
    int depth;      // 1 if no item is a list
    int64_t leaves; // items that are not lists, at any depth
    Term items[];
} TermList;

typedef struct Shape {
    int rank;
    int64_t extents[LIMIT_RANK];
    const Size *sizes[LIMIT_RANK]; // where an extent is EXTENT_DYNAMIC, else NULL
} Shape;

#define TERM_FAILED ((Term){.kind = TERM_ERROR})
#define TRAITS_RUN_TIME ((Traits){.origin = ORIGIN_RUN_TIME})

static inline bool term_failed(Term term) {
    return term.kind == TERM_ERROR;
}

static inline bool term_is_scalar(Term term) {
    return term.kind == TERM_VALUE && term.type->rank == 0;
}

// Whether it is a constant scalar.
static inline bool term_is_known(Term term) {
    return term_is_scalar(term) && term.traits.origin == ORIGIN_CONSTANT;
}

static inline Term term_at(Term term, Span span) {
    term.span = span;
    return term;
}

// term.c: making terms. Those that take no span get the position that is being checked.

Traits traits_join(Traits a, Traits b);
Shape shape_of(const Type *type);
const Type *shape_type(Lower *lower, Dtype dtype, Shape shape);
bool shape_equal(Shape a, Shape b);
const char *shape_describe(Lower *lower, Shape shape);
Term term_constant(Span span, Dtype dtype, Scalar constant, bool is_weak);
Term term_weak_integer(Lower *lower, int64_t value);
Term term_size(Lower *lower, const Size *size);
// Weak where it is known at compile time.
Term term_extent(Lower *lower, const Type *type, int axis);
// Faults unless each run-time extent of a type is from 0 to the limit.
bool term_check_extents(Lower *lower, const Type *type);
// Whether a tile of this type may be made here.
bool term_check_tile(Lower *lower, const Type *type, Traits traits);
// The result of an op. Refuses a tile that is too large or out of place, and folds a constant scalar.
Term term_of(Lower *lower, Value *value, Traits traits);
// Where the ops on values with these traits go.
Builder *term_builder(Lower *lower, Traits traits);
// A value's IR.
Value *term_emit(Lower *lower, Term term);
// The elements of a constant tile; NULL if they cost too much, which is an error only for a weak one.
const void *term_elements(Lower *lower, Term term);
// A Size for an integer scalar, or NULL.
const Size *term_as_size(Lower *lower, Term term);
// For messages: "f32[8]", "a list".
const char *term_describe(Lower *lower, Term term);

// convert.c

// What `let` binds: a ref is read, and anything else is left as it is.
Term term_snapshot(Lower *lower, Term term);
// A value: a ref is read and a list becomes an array.
Term term_value(Lower *lower, Term term);
// These take values. A weak one takes the type, or its default; a typed one stays as it is.
Term term_adopt(Lower *lower, Term term, Dtype dtype);
Term term_settle(Lower *lower, Term term);
// The same, but another type is an error; `target` is what wants it: "'o'", "the mask".
Term term_require(Lower *lower, Term term, Dtype dtype, const char *target);
Term term_cast(Lower *lower, Term term, Dtype dtype);
// A cast that keeps a weak value weak, in the 64-bit type of that kind.
Term term_convert(Lower *lower, Term term, Dtype dtype);
// Gives values one element type. `what` is what takes them: "'+'".
bool term_unify(Lower *lower, Term *terms, int count, const char *what);
bool shape_broadcast(Shape a, Shape b, Shape *result);
Term term_broadcast(Lower *lower, Term term, Shape shape);
Term term_reshape(Lower *lower, Term term, Shape shape);
// An integer value as an i32, saturating.
Term term_index(Lower *lower, Term term, const char *what);

// These take any term, and return false if it is an error or they report one. `what` is "a block's size".
bool term_need_constant(Lower *lower, Term term, const char *what);
bool term_to_integer(Lower *lower, Term term, const char *what, int64_t *integer);
bool term_to_extent(Lower *lower, Term term, const char *what, int64_t smallest, int64_t *extent);
bool term_to_axis(Lower *lower, Term term, int rank, int *axis);
bool term_to_truth(Lower *lower, Term term, const char *what, bool *truth);
bool term_to_dtype(Lower *lower, Term term, Dtype *dtype);
// A scalar bool.
Term term_condition(Lower *lower, Term term, const char *what);

// list.c

// Its items are still to be set; then it is given to term_list.
TermList *list_new(Lower *lower, int count);
Term term_list(Lower *lower, TermKind kind, TermList *list);
Term list_to_array(Lower *lower, Term list);
// A list itself; the elements of a vector; a scalar alone. NULL on error.
const TermList *term_to_list(Lower *lower, Term term, const char *what);
Term term_concat(Lower *lower, const Term *parts, int count, int axis);

// arithmetic.c. Operands are values; they are unified and broadcast, and folded where they are constants.

// Refuses a narrow type.
bool term_check_arithmetic(Lower *lower, Term operand, const char *what);
// `what` is how the user wrote the operation: "'+'".
Term term_elementwise(Lower *lower, Elementwise operation, const char *what, Term *operands);
Term term_unary(Lower *lower, Elementwise operation, Term operand);
Term term_binary(Lower *lower, Elementwise operation, Term left, Term right);
Term term_select(Lower *lower, Term condition, Term yes, Term no);
// Emits an operation on i32 scalars, with the treatment of overflow that is in force.
Value *arithmetic_emit_index(Lower *lower, Elementwise operation, Value *left, Value *right);
const char *size_first_dim(const Size *size);

#define TERM_OP(lower, OPERATION, left, right) term_binary(lower, ELEMENTWISE_##OPERATION, left, right)

#endif
