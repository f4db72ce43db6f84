// Elementwise operations on terms: folded if constant, kept as Sizes if of dims, and otherwise emitted.
#include "front/lower.h"
#include "support/integer.h"

const char *size_first_dim(const Size *size) {
    if (!size || size->kind == SIZE_DIM)
        return size ? size->dim : NULL;
    const char *dim = size_first_dim(size->left);
    return dim ? dim : size_first_dim(size->right);
}

static int size_terms(const Size *size) {
    return size->left ? size_terms(size->left) + size_terms(size->right) : 1;
}

Value *arithmetic_emit_index(Lower *lower, Elementwise operation, Value *left, Value *right) {
    Value *result = ir_build_binary(&lower->builder, operation, left, right);
    if (elementwise_has(operation, OPERATION_OVERFLOWS))
        result->op->as.elementwise.overflow = lower->overflow;
    return result;
}

static bool wraps(Elementwise operation, Dtype dtype, const Scalar *operands, Scalar result) {
    if (!dtype_is_integer(dtype) ||
        (!elementwise_has(operation, OPERATION_OVERFLOWS) && operation != ELEMENTWISE_SHL))
        return false;
    if (operation == ELEMENTWISE_SHL)
        return elementwise_scalar(ELEMENTWISE_SHR, dtype, dtype, (Scalar[]){result, operands[1]}).i !=
               operands[0].i;
    int64_t a = operands[0].i, b = operands[1].i, exact;
    bool is_lost = operation == ELEMENTWISE_ADD   ? __builtin_add_overflow(a, b, &exact)
                   : operation == ELEMENTWISE_SUB ? __builtin_sub_overflow(a, b, &exact)
                                                  : __builtin_mul_overflow(a, b, &exact);
    return is_lost || exact != result.i || (dtype == DTYPE_U64 && (a < 0 || b < 0));
}

static Term fold(Lower *lower, Elementwise operation, const Term *operands, int count, Traits traits) {
    Scalar scalars[3] = {{0}};
    for (int i = 0; i < count; i++)
        scalars[i] = operands[i].constant;
    Dtype from = operands[count - 1].type->dtype,
          to = elementwise_is_comparison(operation) ? DTYPE_BOOL : from;
    Scalar result = elementwise_scalar(operation, from, to, scalars);
    if (traits.is_weak && operation == ELEMENTWISE_NEG && from == DTYPE_U64 && result.i < 0)
        to = DTYPE_I64; // -9223372036854775808
    Term term = term_constant(lower->builder.span, to, result, traits.is_weak);
    term.traits.overflowed = traits.overflowed || wraps(operation, from, scalars, result);
    return term;
}

static bool is_i32_power_of_two(int64_t value) {
    return is_power_of_two(value) && value <= INT32_MAX;
}

// Says an operation on i32 scalars with those that a Size has, and that can be watched for overflow.
static Term restate(Lower *lower, Elementwise operation, const Term *operands) {
    Term x = operands[0];
    if (operation == ELEMENTWISE_NEG)
        return TERM_OP(lower, SUB, term_weak_integer(lower, 0), x);
    if (operation == ELEMENTWISE_ABS)
        return TERM_OP(lower, MAX, x, term_unary(lower, ELEMENTWISE_NEG, x));
    if (elementwise_info(operation)->operands != 2 || !term_is_known(operands[1]))
        return TERM_FAILED;
    int64_t known = operands[1].constant.i;
    if ((operation == ELEMENTWISE_SHL || operation == ELEMENTWISE_SHR) && known >= 0 && known < 31)
        return term_binary(lower, operation == ELEMENTWISE_SHL ? ELEMENTWISE_MUL : ELEMENTWISE_DIV, x,
                           term_weak_integer(lower, INT64_C(1) << known));
    if (operation == ELEMENTWISE_AND && is_i32_power_of_two(known + 1))
        return TERM_OP(lower, MOD, x, term_weak_integer(lower, known + 1));
    if (operation == ELEMENTWISE_AND && is_i32_power_of_two(-known)) {
        Term unit = term_weak_integer(lower, -known);
        return TERM_OP(lower, MUL, TERM_OP(lower, DIV, x, unit), unit);
    }
    return TERM_FAILED;
}

// An operation on i32 scalars that are not all constants. A failed term if it needs no special care.
static Term index_operation(Lower *lower, Elementwise operation, const Term *operands, Traits traits) {
    bool may_overflow = operation == ELEMENTWISE_NEG || operation == ELEMENTWISE_SHL;
    if (operands[0].size || (lower->overflow != OVERFLOW_WRAPS && may_overflow)) {
        Term restated = restate(lower, operation, operands);
        if (!term_failed(restated))
            return restated;
    }
    SizeKind kind;
    if (size_kind_of(operation, &kind)) {
        const Size *left = traits.origin == ORIGIN_DIMS ? term_as_size(lower, operands[0]) : NULL;
        const Size *right = left ? term_as_size(lower, operands[1]) : NULL;
        if (right && size_terms(left) + size_terms(right) <= LIMIT_SIZE_TERMS)
            return term_size(lower, size_binary(lower->arena, kind, left, right));
        traits.is_too_long |= right != NULL;
        Value *first = term_emit(lower, operands[0]);
        return term_of(lower, arithmetic_emit_index(lower, operation, first, term_emit(lower, operands[1])),
                       traits);
    }
    return TERM_FAILED;
}

bool term_check_arithmetic(Lower *lower, Term operand, const char *what) {
    Dtype dtype = operand.type->dtype;
    if (!dtype_is_narrow(dtype))
        return true;
    Diagnostic *error = lower_error(lower, lower->builder.span, "type",
                                    "%s does not take %s, which is only for storing, moving, casting and dot",
                                    what, dtype_name(dtype));
    diag_help(error, "cast it, as in %s(x)", dtype_name(dtype_info(dtype)->compute));
    return false;
}

static bool check_domain(Lower *lower, Elementwise operation, const char *what, Term operand) {
    static const char *const DOMAINS[] = {
        [DOMAIN_ANY] = "values",       [DOMAIN_NUMBER] = "numbers",
        [DOMAIN_INTEGER] = "integers", [DOMAIN_BITS] = "integers or bool",
        [DOMAIN_FLOAT] = "floats",
    };
    Domain domain = elementwise_info(operation)->domain;
    if (elementwise_accepts(operation, operand.type->dtype))
        return true;
    if (!term_check_arithmetic(lower, operand, what))
        return false;
    Diagnostic *error = lower_error(lower, lower->builder.span, "type", "%s takes %s, not %s", what,
                                    DOMAINS[domain], term_describe(lower, operand));
    diag_help(error, "cast it, as in %s(x)", domain == DOMAIN_FLOAT ? "f32" : "i32");
    return false;
}

static bool common_shape(Lower *lower, const Term *operands, int count, Shape *shape) {
    *shape = shape_of(operands[0].type);
    for (int i = 1; i < count; i++) {
        Shape so_far = *shape, next = shape_of(operands[i].type);
        if (shape_broadcast(so_far, next, shape))
            continue;
        Diagnostic *error =
            lower_error(lower, lower->builder.span, "shape", "the shapes %s and %s do not broadcast",
                        shape_describe(lower, so_far), shape_describe(lower, next));
        if (so_far.rank != next.rank && so_far.extents[0] == next.extents[0])
            diag_help(error, "shapes line up from the last axis: add one with [:, None], or keepdims = true");
        else if (!type_is_static(operands[0].type) || !type_is_static(operands[i].type))
            diag_note(error, "a run-time extent broadcasts only against 1, and against the same expression");
        return false;
    }
    return true;
}

// Gives the operands their types. Select's condition takes no part, but if it is typed the others must be.
static bool unify_operands(Lower *lower, Elementwise operation, const char *what, Term *operands, int count) {
    int first = operation == ELEMENTWISE_SELECT;
    for (int i = 0; i < count; i++)
        if (term_failed(operands[i]))
            return false;
    for (int i = first; i < count; i++) // before a weak operand fails to fit a type that would not do anyway
        if (!operands[i].traits.is_weak && !check_domain(lower, operation, what, operands[i]))
            return false;
    if (!term_unify(lower, operands + first, count - first, what))
        return false;
    bool must_settle = first && operands[0].traits.is_weak != operands[1].traits.is_weak;
    for (int i = 0; i < count && must_settle; i++)
        if (term_failed(operands[i] = term_settle(lower, operands[i])))
            return false;
    return check_domain(lower, operation, what, operands[count - 1]);
}

Term term_elementwise(Lower *lower, Elementwise operation, const char *what, Term *operands) {
    int count = elementwise_info(operation)->operands;
    Shape shape;
    if (!unify_operands(lower, operation, what, operands, count) ||
        !common_shape(lower, operands, count, &shape))
        return TERM_FAILED;
    Traits traits = operands[0].traits;
    for (int i = 1; i < count; i++)
        traits = traits_join(traits, operands[i].traits);
    Dtype dtype = operands[count - 1].type->dtype;
    if (shape.rank == 0 && traits.origin == ORIGIN_CONSTANT)
        return fold(lower, operation, operands, count, traits);
    Term special = shape.rank == 0 && dtype == DTYPE_I32 ? index_operation(lower, operation, operands, traits)
                                                         : TERM_FAILED;
    if (!term_failed(special))
        return special;
    Value *values[3] = {NULL};
    for (int i = 0; i < count; i++) {
        Term operand = term_broadcast(lower, operands[i], shape);
        if (term_failed(operand))
            return operand;
        values[i] = term_emit(lower, operand);
    }
    Dtype result = elementwise_is_comparison(operation) ? DTYPE_BOOL : dtype;
    return term_of(lower, ir_build_elementwise(term_builder(lower, traits), operation, result, values),
                   traits);
}

Term term_unary(Lower *lower, Elementwise operation, Term operand) {
    return term_elementwise(lower, operation, elementwise_info(operation)->spelling, (Term[3]){operand});
}

Term term_binary(Lower *lower, Elementwise operation, Term left, Term right) {
    return term_elementwise(lower, operation, elementwise_info(operation)->spelling, (Term[3]){left, right});
}

Term term_select(Lower *lower, Term condition, Term yes, Term no) {
    return term_elementwise(lower, ELEMENTWISE_SELECT, "'where'", (Term[]){condition, yes, no});
}
