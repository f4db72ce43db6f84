// The builtins that work along axes: reductions, scans, sorting and products.
#include "front/builtins/builtin.h"

#include <inttypes.h>

// Which axes go, and the shape that is left.
typedef struct ReductionRequest {
    unsigned axes;
    int64_t terms; // along the axes of fixed extent
    Shape result;
} ReductionRequest;

static bool read_axes(Lower *lower, Term written, int rank, unsigned *axes) {
    *axes = written.kind == TERM_NONE ? (1u << rank) - 1 : 0;
    const TermList *list = written.kind == TERM_NONE ? NULL : term_to_list(lower, written, "axis");
    for (int i = 0, axis; list && i < list->count; i++) {
        if (!term_to_axis(lower, list->items[i], rank, &axis))
            return false;
        if (*axes >> axis & 1)
            return LOWER_REFUSE(lower, list->items[i].span, "shape", "axis %d is named twice", axis);
        *axes |= 1u << axis;
    }
    return list || written.kind == TERM_NONE;
}

static bool read_reduction(Lower *lower, const Builtin *builtin, const Term *arguments,
                           ReductionRequest *reduction) {
    const Type *type = arguments[0].type;
    bool keeps_dims = false;
    *reduction = (ReductionRequest){.terms = 1};
    bool is_pair = arguments[1].kind == TERM_VALUE &&
                   (!term_is_known(arguments[1]) || dtype_is_float(arguments[1].type->dtype));
    bool is_extreme = builtin->operation == ELEMENTWISE_MAX || builtin->operation == ELEMENTWISE_MIN;
    if (builtin->function == builtin_reduce && is_extreme &&
        (is_pair || (type->rank == 0 && arguments[1].kind == TERM_VALUE))) {
        diag_help(lower_error(lower, arguments[1].span, "type", "'%s' reduces one value along an axis",
                              builtin->name),
                  "to compare two values, write %simum(a, b)", builtin->name);
        return false;
    }
    if (!builtin_check_arithmetic(lower, builtin, arguments[0]) ||
        !read_axes(lower, arguments[1], type->rank, &reduction->axes) ||
        (arguments[2].kind != TERM_NONE && !term_to_truth(lower, arguments[2], "keepdims", &keeps_dims)))
        return false;
    for (int axis = 0; axis < type->rank; axis++) {
        bool goes = reduction->axes >> axis & 1;
        if (goes && !type->sizes[axis] &&
            __builtin_mul_overflow(reduction->terms, type->shape[axis], &reduction->terms))
            reduction->terms = 0; // another axis is empty
        if (goes && !keeps_dims)
            continue;
        reduction->result.sizes[reduction->result.rank] = goes ? NULL : type->sizes[axis];
        reduction->result.extents[reduction->result.rank++] = goes ? 1 : type->shape[axis];
    }
    return true;
}

static Term reduce(Lower *lower, Term x, Elementwise combine, const ReductionRequest *reduction) {
    if (term_failed(x) || !reduction->axes)
        return x;
    return term_of(lower, ir_build_reduce(term_builder(lower, x.traits), combine, x.value, reduction->axes),
                   x.traits);
}

static bool check_not_empty(Lower *lower, const Builtin *builtin, const Type *type,
                            const ReductionRequest *reduction) {
    const char *message = arena_format(lower->arena, "'%s' of no elements", builtin->name);
    bool is_sound = reduction->terms > 0 || LOWER_REFUSE(lower, lower->builder.span, "shape", "%s", message);
    for (int axis = 0; axis < type->rank && is_sound; axis++)
        if (reduction->axes >> axis & 1 && type->sizes[axis])
            is_sound = lower_check(
                lower, TERM_OP(lower, GT, term_extent(lower, type, axis), term_weak_integer(lower, 0)),
                "shape", message, 0, NULL);
    return is_sound;
}

Term builtin_reduce(Lower *lower, const Builtin *builtin, Term *arguments) {
    Elementwise combine = (Elementwise)builtin->operation;
    bool is_extreme = combine == ELEMENTWISE_MAX || combine == ELEMENTWISE_MIN;
    ReductionRequest reduction;
    if (!read_reduction(lower, builtin, arguments, &reduction) ||
        (is_extreme && !check_not_empty(lower, builtin, arguments[0].type, &reduction)))
        return TERM_FAILED;
    Dtype dtype = arguments[0].type->dtype, working = dtype_widened(dtype);
    if (is_extreme && dtype == DTYPE_BOOL)
        combine = combine == ELEMENTWISE_MAX ? ELEMENTWISE_OR : ELEMENTWISE_AND;
    if (combine == ELEMENTWISE_OR || combine == ELEMENTWISE_AND)
        working = DTYPE_BOOL;
    else if (is_extreme && !dtype_is_half(dtype))
        working = dtype;
    Term result = reduce(lower, term_convert(lower, arguments[0], working), combine, &reduction);
    if (dtype_is_half(dtype) && working == DTYPE_F32)
        result = term_convert(lower, result, dtype);
    return term_reshape(lower, result, reduction.result);
}

Term builtin_mean(Lower *lower, const Builtin *builtin, Term *arguments) {
    Term x = builtin_float_argument(lower, builtin, arguments[0]);
    ReductionRequest reduction;
    if (term_failed(x) || !read_reduction(lower, builtin, arguments, &reduction))
        return TERM_FAILED;
    Term total =
        reduce(lower, term_convert(lower, x, dtype_widened(x.type->dtype)), ELEMENTWISE_ADD, &reduction);
    Term count = term_weak_integer(lower, reduction.terms);
    for (int axis = 0; axis < x.type->rank; axis++)
        if (reduction.axes >> axis & 1 && x.type->sizes[axis])
            count = TERM_OP(lower, MUL,
                            term_cast(lower, term_extent(lower, x.type, axis), dtype_widened(x.type->dtype)),
                            count);
    Term mean = TERM_OP(lower, DIV, total, count);
    return term_reshape(lower, term_convert(lower, mean, x.type->dtype), reduction.result);
}

static Term along_axis(Lower *lower, Opcode opcode, Term x, int axis) {
    if (term_failed(x))
        return x;
    return term_of(lower, ir_build_along_axis(term_builder(lower, x.traits), opcode, x.value, axis),
                   x.traits);
}

// Truth values are ordered as the integers 0 and 1.
static Term ordered(Lower *lower, Term x) {
    return x.type->dtype == DTYPE_BOOL ? term_convert(lower, x, DTYPE_I32) : x;
}

// The same by two reductions, which take run-time extents: the least position that holds the extreme or a
// NaN.
static Term first_extreme(Lower *lower, Term x, bool is_largest, const ReductionRequest *reduction) {
    int axis = __builtin_ctz(reduction->axes);
    if (term_failed(x = term_convert(lower, x, dtype_info(x.type->dtype)->compute)))
        return x;
    Shape kept = shape_of(x.type);
    kept.extents[axis] = 1;
    kept.sizes[axis] = NULL;
    Term best = term_reshape(
        lower, reduce(lower, x, is_largest ? ELEMENTWISE_MAX : ELEMENTWISE_MIN, reduction), kept);
    Term is_hit = TERM_OP(lower, EQ, x, best);
    if (dtype_is_float(x.type->dtype))
        is_hit = TERM_OP(lower, OR, is_hit, TERM_OP(lower, NE, x, x));
    Term positions = term_of(lower, ir_build_iota_like(&lower->builder, x.type, axis), TRAITS_RUN_TIME);
    Term hits = term_select(lower, is_hit, positions, term_weak_integer(lower, INT32_MAX));
    return term_reshape(lower, reduce(lower, hits, ELEMENTWISE_MIN, reduction), reduction->result);
}

Term builtin_extreme_index(Lower *lower, const Builtin *builtin, Term *arguments) {
    ReductionRequest reduction;
    if (!read_reduction(lower, builtin, arguments, &reduction) ||
        !check_not_empty(lower, builtin, arguments[0].type, &reduction))
        return TERM_FAILED;
    Term x = ordered(lower, arguments[0]);
    int axis = 0;
    if (term_failed(x))
        return x;
    if (!type_is_static(x.type) && __builtin_popcount(reduction.axes) == 1)
        return first_extreme(lower, x, builtin->operation == OP_ARGMAX, &reduction);
    if (!lower_need_static(lower, x.type, x.span, "the shape of a tile that is flattened"))
        return TERM_FAILED;
    if (arguments[1].kind == TERM_NONE)
        x = term_reshape(lower, x, (Shape){.rank = 1, .extents = {reduction.terms}});
    else if (__builtin_popcount(reduction.axes) == 1)
        axis = __builtin_ctz(reduction.axes);
    else
        return LOWER_FAIL(lower, arguments[1].span, "shape", "'%s' takes one axis", builtin->name);
    return term_reshape(lower, along_axis(lower, (Opcode)builtin->operation, x, axis), reduction.result);
}

Term builtin_cumsum(Lower *lower, const Builtin *builtin, Term *arguments) {
    if (!builtin_check_arithmetic(lower, builtin, arguments[0]))
        return TERM_FAILED;
    const Type *type = arguments[0].type;
    Term x = term_convert(lower, arguments[0], dtype_widened(type->dtype));
    int axis;
    if (term_failed(x) || !builtin_axis(lower, arguments[1], 1, &x, &axis))
        return TERM_FAILED;
    Term sums = along_axis(lower, OP_CUMSUM, x, axis);
    return dtype_is_half(type->dtype) ? term_convert(lower, sums, type->dtype) : sums;
}

Term builtin_sort(Lower *lower, const Builtin *builtin, Term *arguments) {
    if (!builtin_check_arithmetic(lower, builtin, arguments[0]))
        return TERM_FAILED;
    const Type *type = arguments[0].type;
    Term x = ordered(lower, arguments[0]);
    int axis;
    if (term_failed(x) || !builtin_axis(lower, arguments[1], 1, &x, &axis))
        return TERM_FAILED;
    if (builtin->operation == OP_ARGSORT)
        return along_axis(lower, OP_ARGSORT, x, axis);
    return term_convert(lower, along_axis(lower, OP_SORT, x, axis), type->dtype);
}

// The narrowest type that holds every value of two float types, of which at most one is narrow.
static Dtype wider_float(Dtype a, Dtype b) {
    return dtype_bits(a) > dtype_bits(b) ? a : dtype_bits(b) > dtype_bits(a) || a == b ? b : DTYPE_F32;
}

// Integers under 32 bits, and floats under 16, meet as they are.
static bool unify_factors(Lower *lower, Term *factors) {
    Dtype a = factors[0].type->dtype, b = factors[1].type->dtype;
    if (a == DTYPE_BOOL || b == DTYPE_BOOL)
        return LOWER_REFUSE(lower, lower->builder.span, "type", "'dot' takes numbers, not bool");
    bool are_typed = !factors[0].traits.is_weak && !factors[1].traits.is_weak;
    if (dtype_is_integer(a) && dtype_is_integer(b) && dtype_bits(a) < 32 && dtype_bits(b) < 32)
        return true;
    if (!are_typed || !dtype_is_float(a) || !dtype_is_float(b))
        return term_unify(lower, factors, 2, "'dot'");
    for (int i = 0; i < 2 && !(dtype_is_narrow(a) && dtype_is_narrow(b)); i++)
        factors[i] = term_cast(lower, factors[i], wider_float(a, b));
    return !term_failed(factors[0]) && !term_failed(factors[1]);
}

static Shape leading(Shape shape, int dropped) {
    shape.rank = shape.rank > dropped ? shape.rank - dropped : 0;
    return shape;
}

static Shape matrices(Shape batch, int64_t rows, int64_t columns) {
    batch.extents[batch.rank++] = rows;
    batch.extents[batch.rank++] = columns;
    return batch;
}

static Term product(Lower *lower, Term a, Term b) {
    if (term_failed(a) || term_failed(b))
        return TERM_FAILED;
    Traits traits = traits_join(a.traits, b.traits);
    Value *result = ir_build_dot(term_builder(lower, traits), a.value, b.value, dtype_widened(a.type->dtype));
    return term_of(lower, result, traits);
}

Term builtin_dot(Lower *lower, const Builtin *builtin, Term *arguments) {
    (void)builtin;
    Shape a = shape_of(arguments[0].type), b = shape_of(arguments[1].type), batch;
    Span span = lower->builder.span;
    if (a.rank == 0 || b.rank == 0)
        return LOWER_FAIL(lower, span, "shape",
                          "'dot' takes vectors and matrices; multiply by a scalar with *");
    int64_t rows = a.rank > 1 ? a.extents[a.rank - 2] : 1, depth = a.extents[a.rank - 1];
    int64_t columns = b.rank > 1 ? b.extents[b.rank - 1] : 1,
            b_depth = b.extents[b.rank > 1 ? b.rank - 2 : 0];
    if (depth != b_depth || !shape_broadcast(leading(a, 2), leading(b, 2), &batch)) {
        Diagnostic *error =
            lower_error(lower, span, "shape", "'dot' cannot multiply %s by %s: %s", shape_describe(lower, a),
                        shape_describe(lower, b),
                        depth == b_depth ? "the batch axes do not broadcast" : "the inner sizes differ");
        if (depth != b_depth && depth == columns)
            diag_help(error, "did you mean dot(a, transpose(b))?");
        return TERM_FAILED;
    }
    if (!unify_factors(lower, arguments))
        return TERM_FAILED;
    Shape result = batch;
    if (a.rank > 1)
        result.extents[result.rank++] = rows;
    if (b.rank > 1)
        result.extents[result.rank++] = columns;
    Term left = arguments[0],
         right = b.rank > 1 ? arguments[1]
                            : term_reshape(lower, arguments[1], (Shape){.rank = 2, .extents = {depth, 1}});
    if (b.rank <= 2 && depth > 0) { // one matrix on the right: the batch is just more rows
        rows = type_count(left.type) / depth;
        batch.rank = 0;
        left = term_reshape(lower, left, matrices(batch, rows, depth));
    }
    left = term_broadcast(lower, left, matrices(batch, rows, depth));
    right = term_broadcast(lower, right, matrices(batch, depth, columns));
    return term_reshape(lower, product(lower, left, right), result);
}
