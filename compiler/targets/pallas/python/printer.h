// Prints legalised IR as Python. A function becomes a Python function of JAX arrays, and its kernel a
// function inside that one, which sees the dims as Python's own integers.
#ifndef TARGETS_PALLAS_PYTHON_PRINTER_H
#define TARGETS_PALLAS_PYTHON_PRINTER_H

#include "analysis/range.h"
#include "ir/devices.h"
#include "targets/pallas/mosaic.h"
#include "targets/pallas/pallas.h"

#include <inttypes.h>

// Python's, from the loosest.
typedef enum Precedence {
    PRECEDENCE_NOT,
    PRECEDENCE_COMPARISON,
    PRECEDENCE_OR,
    PRECEDENCE_XOR,
    PRECEDENCE_AND,
    PRECEDENCE_SHIFT,
    PRECEDENCE_SUM,
    PRECEDENCE_PRODUCT,
    PRECEDENCE_UNARY,
    PRECEDENCE_ATOM,
} Precedence;

typedef struct PyExpression {
    const char *text;
    Precedence precedence;
    bool is_static; // a number of Python's own: known while JAX traces, and without a type
} PyExpression;

// The functions that a module may define for itself.
typedef enum Helper {
    HELPER_OPERAND,
    HELPER_PAD_TO_BLOCKS,
    HELPER_TO_BLOCKS,
    HELPER_FROM_BLOCKS,
    HELPER_ON_CORES,
    HELPER_ON_DEVICES,
    HELPER_DIVIDE,
    HELPER_MODULO,
    HELPER_CDIV,
    HELPER_SHIFT_LEFT,
    HELPER_SHIFT_RIGHT,
    HELPER_SATURATE,
    HELPER_ROUND_TO,
    HELPER_EXPM1,
    HELPER_COUNT,
} Helper;

typedef VEC(const char *) Texts;

typedef struct PyPrinter {
    Arena *arena;
    Module *module;
    const TpuOptions *options;
    const Chip *chip;
    bool only_warns, has_refused;
    bool uses_helper[HELPER_COUNT];
    Map module_names; // of functions and constant arrays
    Map kept;         // the `out` operands whose earlier contents a caller passes in

    const char *device_axes[LIMIT_RANK]; // the names of the current mesh's, quoted
    int barriers;                        // kernels so far that have a barrier semaphore

    Text *out;
    int depth;
    Map taken;   // names, interned
    Texts scope; // the same, in order
    // Of one function:
    const Func *func;
    Map users, expressions, dims;
    Map evaluated_at; // an op that is written inside another's statement -> that op
    Map filled;       // the arrays outside kernels that have been assigned
    Map shards;       // the views that are a device's own part of an operand, and are variables too
    Ranges ranges;
    const Op *launch; // the kernel's grid, while it is printed
    bool in_index_map;
} PyPrinter;

// ---- writer.c

const char *py_format(PyPrinter *p, const char *format, ...) DIAG_PRINTF(2);
void py_line(PyPrinter *p, const char *format, ...) DIAG_PRINTF(2);
void py_blank_line(PyPrinter *p);
void py_add(PyPrinter *p, Texts *texts, const char *text);
const char *py_join(PyPrinter *p, Texts texts);
// "(a,)", "(a, b)"; and the only one, or else that.
const char *py_tuple(PyPrinter *p, Texts texts);
const char *py_one_or_tuple(PyPrinter *p, Texts texts);
const char *py_string(PyPrinter *p, const char *text);
const char *py_dtype(Dtype dtype);
const char *py_helper(PyPrinter *p, Helper helper);

void py_reserve_names(PyPrinter *p);
// A name like `wanted` that hides no other.
const char *py_name(PyPrinter *p, const char *wanted);
// Frees the names that were taken since there were this many.
void py_leave_scope(PyPrinter *p, int count);

// Reports [mosaic], and returns something to go on with.
PyExpression py_refuse(PyPrinter *p, Span span, const char *reason, const char *way_out);

// ---- helpers.c

const char *helper_name(Helper helper);
const char *helper_source(Helper helper);

// ---- expression.c

static inline PyExpression py_atom(const char *text) {
    return (PyExpression){text, PRECEDENCE_ATOM, false};
}

void py_define(PyPrinter *p, const Value *value, PyExpression expression);
PyExpression py_value(PyPrinter *p, const Value *value);
// In brackets if it binds more loosely than `context`.
const char *py_within(PyPrinter *p, PyExpression expression, Precedence context);
// As an array of JAX's, of its own type and shape.
const char *py_array(PyPrinter *p, const Value *value);
PyExpression py_number(PyPrinter *p, Dtype dtype, Scalar value);
const char *py_extent(PyPrinter *p, const Type *type, int axis);
const char *py_shape(PyPrinter *p, const Type *type);
const char *py_zeros(PyPrinter *p, const Type *type);
// What goes between the brackets for a view or a slice.
const char *py_subscripts(PyPrinter *p, Value *value);
// Of an op with one result and no regions.
PyExpression py_expression(PyPrinter *p, const Op *op);

// ---- elementwise.c

PyExpression py_elementwise(PyPrinter *p, const Op *op);

// ---- statement.c

// Prints all but its yield.
void py_region(PyPrinter *p, const Region *region);
// The same as the body of a `def`, which may not be empty.
void py_body(PyPrinter *p, const Region *region);

// ---- memory.c: what is done with refs inside kernels.

const char *py_ref(PyPrinter *p, Value *ref);
PyExpression py_load(PyPrinter *p, const Op *op);
void py_effect(PyPrinter *p, const Op *op);

// ---- host.c: outside kernels, a ref is a variable that holds an array, and a write assigns it.

const char *host_variable(PyPrinter *p, const Value *root);
const char *host_read(PyPrinter *p, Value *ref);
void host_write(PyPrinter *p, Value *ref, const char *contents);
bool host_is_filled(const PyPrinter *p, const Value *ref);
// Assigns each of the refs from the results of a call. A NULL ref drops its result. `forms` says how each
// result becomes an array of its ref's type, with a $ in its place.
void host_assign(PyPrinter *p, Values refs, Texts forms, const char *call);
// The variables from outside a branch or a loop that it assigns. Each gets a value first.
Texts host_state(PyPrinter *p, const Op *op);
void host_effect(PyPrinter *p, const Op *op);

// ---- function.c

// Fills `kept`, for the whole module.
void py_find_kept(PyPrinter *p);
void py_function(PyPrinter *p, const Func *func);
void py_call(PyPrinter *p, const Op *op);

// ---- parameters.c

// Refuses a mesh whose cores wait for each other, if Pallas cannot run it.
void py_check_mesh(PyPrinter *p, const Op *grid);
// What goes between the brackets of pltpu.CompilerParams.
const char *py_compiler_parameters(PyPrinter *p, const Op *grid, bool has_barrier, bool has_print);

// ---- devices.c

void py_device_loop(PyPrinter *p, const Op *loop);
void py_remote_copy(PyPrinter *p, const Op *op);
// The arguments that say whose semaphore a signal is for, each after a comma.
const char *py_signal_target(PyPrinter *p, const Op *signal);

// ---- launch.c and specs.c

void py_launch(PyPrinter *p, const Op *grid);
void py_pipeline(PyPrinter *p, const Op *grid);

// How an array gets to a kernel, and back.
typedef struct Passage {
    const char *spec;
    const char *before, *after; // what is done to it, with a $ in its place
    bool is_reshaped;           // to blocks of its own
} Passage;

// `prefetched` has the names that an index map takes after the grid's indices. An `out` is only padded if it
// `has_contents`.
Passage passage_of(PyPrinter *p, const Op *grid, int index, bool has_contents, Texts prefetched);
const char *py_substitute(PyPrinter *p, const char *form, const char *text);

#endif
