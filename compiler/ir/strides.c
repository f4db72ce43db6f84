// Monomials, and the strides of views.
#include "ir/strides.h"

static const Monomial ONE = {.coefficient = 1};

static void add_factor(Arena *arena, Monomial *monomial, const Size *factor) {
    if (monomial->count == MONOMIAL_FACTORS)
        factor = size_binary(arena, SIZE_MUL, monomial->factors[--monomial->count], factor);
    monomial->factors[monomial->count++] = factor;
}

static Monomial times(Arena *arena, Monomial a, Monomial b) {
    int64_t product;
    if (__builtin_mul_overflow(a.coefficient, b.coefficient, &product) || product == INT64_MIN)
        add_factor(arena, &a, size_constant(arena, b.coefficient));
    else
        a.coefficient = product;
    for (int i = 0; i < b.count; i++)
        add_factor(arena, &a, b.factors[i]);
    return a.coefficient ? a : (Monomial){0};
}

Monomial monomial_of(Arena *arena, const Size *size) {
    if (size->kind == SIZE_CONSTANT)
        return (Monomial){.coefficient = size->value};
    if (size->kind == SIZE_MUL)
        return times(arena, monomial_of(arena, size->left), monomial_of(arena, size->right));
    return (Monomial){.coefficient = 1, .count = 1, .factors = {size}};
}

Monomial monomial_of_extents(Arena *arena, const Type *type, int first, int end) {
    Monomial product = ONE;
    for (int axis = first; axis < end; axis++)
        product = times(arena, product, monomial_of(arena, type_extent(arena, type, axis)));
    return product;
}

static Monomial extent_of(Arena *arena, const Type *type, int axis) {
    return monomial_of_extents(arena, type, axis, axis + 1);
}

bool monomial_divide(Monomial *monomial, Monomial divisor) {
    Monomial quotient = *monomial;
    if (!divisor.coefficient || quotient.coefficient % divisor.coefficient)
        return false;
    quotient.coefficient /= divisor.coefficient;
    for (int i = 0; i < divisor.count; i++) {
        int at = 0;
        while (at < quotient.count && !size_equal(quotient.factors[at], divisor.factors[i]))
            at++;
        if (at == quotient.count)
            return false;
        for (quotient.count--; at < quotient.count; at++)
            quotient.factors[at] = quotient.factors[at + 1];
    }
    *monomial = quotient;
    return true;
}

static bool divides(Monomial divisor, Monomial monomial) {
    return monomial_divide(&monomial, divisor);
}

bool monomial_equal(Monomial a, Monomial b) {
    return a.coefficient == b.coefficient && a.count == b.count && (!a.coefficient || divides(a, b));
}

const Size *monomial_size(Arena *arena, Monomial monomial) {
    const Size *size = size_constant(arena, 1);
    for (int i = 0; i < monomial.count; i++)
        size = size_binary(arena, SIZE_MUL, size, monomial.factors[i]);
    return size_binary(arena, SIZE_MUL, size, size_constant(arena, monomial.coefficient));
}

Strides *strides_dense(Arena *arena, const Type *type) {
    Strides *strides = ARENA_NEW(arena, Strides);
    for (int axis = 0; axis < type->rank; axis++)
        strides->axes[axis] = monomial_of_extents(arena, type, axis + 1, type->rank);
    return strides;
}

// Dims are compared by address, so a fresh name is a fresh unknown.
Strides *strides_unknown(Arena *arena, const Type *type, bool has_dense_rows) {
    Strides *strides = ARENA_NEW(arena, Strides);
    for (int axis = 0; axis < type->rank; axis++)
        strides->axes[axis] = has_dense_rows && axis == type->rank - 1
                                  ? ONE
                                  : monomial_of(arena, size_dim(arena, arena_format(arena, "stride")));
    return strides;
}

bool strides_are_dense(Arena *arena, const Strides *strides, const Type *type) {
    for (int axis = 0; axis < type->rank; axis++)
        if (type->shape[axis] != 1 &&
            !monomial_equal(strides->axes[axis], monomial_of_extents(arena, type, axis + 1, type->rank)))
            return false;
    return true;
}

Strides *strides_of_view(Arena *arena, const Strides *source, const Subscript *items, int count) {
    Strides *strides = ARENA_NEW(arena, Strides);
    for (int i = 0, from = 0, to = 0; i < count; i++) {
        if (items[i].kind == SUBSCRIPT_RANGE)
            strides->axes[to] = times(arena, source->axes[from], (Monomial){.coefficient = items[i].step});
        from += items[i].kind != SUBSCRIPT_NEW;
        to += items[i].kind != SUBSCRIPT_POINT;
    }
    return strides;
}

// One shape's axes, as they are used up from the last. Axes of 1 are passed over.
typedef struct StrideWalk {
    const Type *type;
    int first, next;
} StrideWalk;

static bool has_next(StrideWalk *walk) {
    while (walk->next >= walk->first && walk->type->shape[walk->next] == 1)
        walk->next--;
    return walk->next >= walk->first;
}

// A side whose product does not hold the other's needs another axis.
static void regroup_run(Arena *arena, Regrouping *regrouping, StrideWalk *from, StrideWalk *to) {
    int innermost = from->next, outermost = innermost;
    regrouping->innermost[to->next] = innermost;
    Monomial have = extent_of(arena, from->type, from->next--), need = extent_of(arena, to->type, to->next--);
    while (!monomial_equal(have, need) && (has_next(from) || has_next(to))) {
        bool from_grows = has_next(from) && (!divides(need, have) || !has_next(to));
        bool to_grows = has_next(to) && (!divides(have, need) || !from_grows);
        if (from_grows) {
            regrouping->continues[from->next] = outermost;
            outermost = from->next--;
            have = times(arena, have, extent_of(arena, from->type, outermost));
        }
        if (to_grows) {
            regrouping->innermost[to->next] = innermost;
            need = times(arena, need, extent_of(arena, to->type, to->next--));
        }
    }
}

Regrouping strides_regroup(Arena *arena, const Type *from, const Type *to) {
    Regrouping regrouping;
    for (int axis = 0; axis < LIMIT_RANK; axis++)
        regrouping.innermost[axis] = regrouping.continues[axis] = -1;
    if (!monomial_of_extents(arena, from, 0, from->rank).coefficient)
        return regrouping;
    // Equal leading axes pair off first, since sizes such as N and N / 32 * 32 do not show where a run ends.
    int equal = 0;
    for (; equal < from->rank && equal < to->rank &&
           monomial_equal(extent_of(arena, from, equal), extent_of(arena, to, equal));
         equal++)
        regrouping.innermost[equal] = equal;
    StrideWalk source = {from, equal, from->rank - 1}, result = {to, equal, to->rank - 1};
    while (has_next(&source) && has_next(&result))
        regroup_run(arena, &regrouping, &source, &result);
    return regrouping;
}

static Strides *reshaped(Arena *arena, const Strides *source, const Type *from, const Type *to) {
    Regrouping regrouping = strides_regroup(arena, from, to);
    for (int axis = 0; axis < from->rank; axis++) {
        int next = regrouping.continues[axis];
        if (next >= 0 && !monomial_equal(source->axes[axis],
                                         times(arena, source->axes[next], extent_of(arena, from, next))))
            return NULL;
    }
    if (strides_are_dense(arena, source, from))
        return strides_dense(arena, to);
    Strides *strides = ARENA_NEW(arena, Strides), running = *source;
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        int base = regrouping.innermost[axis];
        if (base < 0)
            continue;
        strides->axes[axis] = running.axes[base];
        running.axes[base] = times(arena, running.axes[base], extent_of(arena, to, axis));
    }
    return strides;
}

// Rows must be contiguous, and start a whole number of the new elements apart.
static Strides *recut(Arena *arena, const Strides *source, const Type *from, const Type *to) {
    int last = from->rank - 1;
    if (from->shape[last] != 1 && !monomial_equal(source->axes[last], ONE))
        return NULL;
    Strides *strides = ARENA_NEW(arena, Strides);
    strides->axes[last] = ONE;
    for (int axis = 0; axis < last; axis++) {
        Monomial rows = source->axes[axis];
        Monomial bits = times(arena, rows, (Monomial){.coefficient = dtype_bits(from->dtype)});
        if (monomial_divide(&rows, extent_of(arena, from, last)))
            strides->axes[axis] = times(arena, rows, extent_of(arena, to, last));
        else if (monomial_divide(&bits, (Monomial){.coefficient = dtype_bits(to->dtype)}))
            strides->axes[axis] = bits;
        else if (from->shape[axis] != 1)
            return NULL;
    }
    return strides;
}

Strides *strides_reinterpreted(Arena *arena, const Strides *source, const Type *from, const Type *to) {
    if (dtype_bits(from->dtype) == dtype_bits(to->dtype))
        return reshaped(arena, source, from, to);
    return recut(arena, source, from, to);
}
