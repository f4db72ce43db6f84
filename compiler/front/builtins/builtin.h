// The builtins: one table, and a function for each.
#ifndef FRONT_BUILTINS_BUILTIN_H
#define FRONT_BUILTINS_BUILTIN_H

#include "front/lower.h"
#include "front/syntax/spelling.h"

enum { BUILTIN_PARAMETERS = 6 };

// No argument is an error. One that was left out is None.
typedef Term BuiltinFunction(Lower *lower, const Builtin *builtin, Term *arguments);

typedef enum Passing {
    PASS_VALUE,    // a ref is read, and a list is an array
    PASS_SETTING,  // a ref is read, and anything else is as written
    PASS_AXIS,     // a setting that is `axis` if it is left out
    PASS_UNREAD,   // as written
    PASS_REF,      // as written, where a ref is needed
    PASS_VIEWED,   // as written, where a ref is needed if one is needed of the call
    PASS_VARIADIC, // all the arguments, as a list of settings
} Passing;

typedef struct BuiltinParameter {
    const char *name;
    Passing passing;
    bool is_optional;
    int axis;
} BuiltinParameter;

struct Builtin {
    const char *name;
    BuiltinFunction *function;
    int operation; // an Elementwise, an Opcode or a number, for a function that serves several builtins
    BuiltinParameter parameters[BUILTIN_PARAMETERS];
};

const Builtin *builtin_find(const char *name);
// NULL past the last.
const Builtin *builtin_at(int index);
void builtin_suggest(Suggestion *suggestion);
Term builtin_call(Lower *lower, const Builtin *builtin, const Node *call);
// "'sum'".
const char *builtin_quoted(Lower *lower, const Builtin *builtin);
// What a call without results gives.
Term builtin_nothing(Lower *lower);
// Refuses a narrow type.
bool builtin_check_arithmetic(Lower *lower, const Builtin *builtin, Term argument);
// A weak integer becomes a float, and a typed one is an error.
Term builtin_float_argument(Lower *lower, const Builtin *builtin, Term argument);
// The axis that `written` names. None is axis 0 of the values, which are flattened.
bool builtin_axis(Lower *lower, Term written, int count, Term *values, int *axis);

// maths.c
BuiltinFunction builtin_elementwise, builtin_count_bits, builtin_cdiv, builtin_clip, builtin_classify;
// reductions.c
BuiltinFunction builtin_reduce, builtin_mean, builtin_extreme_index, builtin_cumsum, builtin_sort,
    builtin_dot;
// shapes.c
BuiltinFunction builtin_filled, builtin_full, builtin_arange, builtin_iota, builtin_broadcast,
    builtin_transpose, builtin_concat, builtin_roll, builtin_take_along_axis, builtin_shape, builtin_dtype,
    builtin_window, builtin_element;
// reinterpret.c
BuiltinFunction builtin_reshape, builtin_bitcast;
// copies.c
BuiltinFunction builtin_copy, builtin_signal, builtin_barrier;
// effects.c
BuiltinFunction builtin_load, builtin_store, builtin_print, builtin_assert, builtin_embed, builtin_program_id,
    builtin_num_programs;

#endif
