// Values as Python expressions.
#include "analysis/congruence.h"
#include "targets/pallas/python/printer.h"

#include <math.h>
#include <stdlib.h>

void py_define(PyPrinter *p, const Value *value, PyExpression expression) {
    map_put(p->arena, &p->expressions, value, arena_copy(p->arena, &expression, sizeof expression));
}

PyExpression py_value(PyPrinter *p, const Value *value) {
    if (ir_defined_by(value, OP_CONSTANT))
        return py_number(p, value->type->dtype, value->op->as.constant);
    const PyExpression *known = map_get(&p->expressions, value);
    return known ? *known : py_atom("None"); // its op has been refused
}

const char *py_within(PyPrinter *p, PyExpression expression, Precedence context) {
    return expression.precedence < context ? py_format(p, "(%s)", expression.text) : expression.text;
}

const char *py_array(PyPrinter *p, const Value *value) {
    PyExpression expression = py_value(p, value);
    return expression.is_static
               ? py_format(p, "%s(%s)", py_dtype(mosaic_carrier(value->type)), expression.text)
               : expression.text;
}

// With as few digits as give the same f32 back.
static const char *float_text(PyPrinter *p, double number) {
    if (!isfinite(number))
        return isnan(number) ? "jnp.nan" : number < 0 ? "-jnp.inf" : "jnp.inf";
    if (number == floor(number) && fabs(number) < 1e7)
        return py_format(p, "%.1f", number);
    const char *text = "";
    for (int digits = 1; digits <= 17 && (float)strtod(text, NULL) != (float)number; digits++)
        text = py_format(p, "%.*g", digits, number);
    return strpbrk(text, ".e") ? text : py_format(p, "%s.0", text);
}

PyExpression py_number(PyPrinter *p, Dtype dtype, Scalar value) {
    // JAX takes a Python integer as an int32.
    if (dtype == DTYPE_U32 && value.i > INT32_MAX)
        return py_atom(py_format(p, "jnp.uint32(%" PRId64 ")", value.i));
    const char *text = dtype_is_float(dtype) ? float_text(p, value.f)
                       : dtype == DTYPE_BOOL ? (value.i ? "True" : "False")
                                             : py_format(p, "%" PRId64, value.i);
    return (PyExpression){text, *text == '-' ? PRECEDENCE_UNARY : PRECEDENCE_ATOM, true};
}

static PyExpression py_size(PyPrinter *p, const Size *size) {
    if (size->kind == SIZE_CONSTANT)
        return py_number(p, DTYPE_I32, (Scalar){.i = size->value});
    if (size->kind == SIZE_DIM)
        return (PyExpression){map_get(&p->dims, size->dim), PRECEDENCE_ATOM, true};
    PyExpression left = py_size(p, size->left), right = py_size(p, size->right);
    if (size->kind == SIZE_CDIV)
        return (PyExpression){py_format(p, "pl.cdiv(%s, %s)", left.text, right.text), PRECEDENCE_ATOM, true};
    if (size->kind == SIZE_MINIMUM || size->kind == SIZE_MAXIMUM)
        return (PyExpression){
            py_format(p, "np.%s(%s, %s).item()", size_operator(size->kind), left.text, right.text),
            PRECEDENCE_ATOM, true};
    Precedence own = size->kind == SIZE_ADD || size->kind == SIZE_SUB ? PRECEDENCE_SUM : PRECEDENCE_PRODUCT;
    const char *symbol = size->kind == SIZE_DIV ? "//" : size_operator(size->kind);
    return (PyExpression){
        py_format(p, "%s %s %s", py_within(p, left, own), symbol, py_within(p, right, own + 1)), own, true};
}

const char *py_extent(PyPrinter *p, const Type *type, int axis) {
    return py_size(p, type_extent(p->arena, type, axis)).text;
}

const char *py_shape(PyPrinter *p, const Type *type) {
    Texts extents = {0};
    for (int axis = 0; axis < type->rank; axis++)
        py_add(p, &extents, py_extent(p, type, axis));
    return py_tuple(p, extents);
}

const char *py_zeros(PyPrinter *p, const Type *type) {
    return py_format(p, "jnp.zeros(%s, %s)", py_shape(p, type), py_dtype(type->dtype));
}

// Mosaic has to be told that an address is aligned.
static const char *start_text(PyPrinter *p, const Type *whole, int axis, const Value *start) {
    PyExpression index = py_value(p, start);
    int64_t tile =
        p->launch && whole->is_ref && whole->space != SPACE_SMEM ? mosaic_tile(p->chip, whole, axis) : 1;
    if (index.is_static || tile == 1 || p->in_index_map || !is_known_multiple(start, tile))
        return index.text;
    return py_format(p, "pl.multiple_of(%s, %" PRId64 ")", index.text, tile);
}

static const char *range_text(PyPrinter *p, const Value *view, const Type *whole, int axis,
                              const PartAxis *part) {
    const Size *length = part->size ? part->size : size_constant(p->arena, part->length);
    const char *step = part->step == 1 ? "" : py_format(p, ":%" PRId64, part->step);
    int64_t start;
    bool is_known = part_axis_start(part, &start);
    if (is_known && start == 0 && part->step == 1 && size_equal(length, type_extent(p->arena, whole, axis)))
        return ":";
    if (is_known && !part->size) {
        int64_t end = start + (part->length - 1) * part->step + (part->step > 0 ? 1 : -1);
        return py_format(p, "%s:%s%s", start || part->step < 0 ? py_format(p, "%" PRId64, start) : "",
                         end < 0 ? "" : py_format(p, "%" PRId64, end), step);
    }
    const char *count = py_size(p, length).text;
    if (part->step == 1)
        return py_format(p, "pl.ds(%s, %s)", start_text(p, whole, axis, part->start), count);
    PyExpression first = py_value(p, part->start);
    if (!first.is_static || part->step < 0)
        return py_refuse(p, view->op->span,
                         "a program takes a view that has a step, and a place that is known only at run time",
                         "take that part inside a kernel")
            .text;
    return py_format(p, "%s:%s + (%s) * %" PRId64 "%s", first.text, first.text, count, part->step, step);
}

const char *py_subscripts(PyPrinter *p, Value *value) {
    Part part = part_of(value);
    const Type *whole = part.whole->type;
    Texts items = {0};
    for (int i = 0, axis = 0; !part.is_everything && i < value->op->as.subscripts.count; i++) {
        if (value->op->as.subscripts.items[i].kind == SUBSCRIPT_NEW) {
            py_add(p, &items, "None");
            continue;
        }
        const PartAxis *item = &part.axes[axis];
        py_add(p, &items,
               item->is_point ? start_text(p, whole, axis, item->start)
                              : range_text(p, value, whole, axis, item));
        axis++;
    }
    while (items.count && strcmp(items.items[items.count - 1], ":") == 0)
        items.count--;
    return items.count ? py_join(p, items) : "...";
}

// An operand that a method is called on.
static const char *subject(PyPrinter *p, const Op *op) {
    PyExpression expression = py_value(p, ir_operand(op, 0));
    return expression.is_static ? py_array(p, ir_operand(op, 0)) : py_within(p, expression, PRECEDENCE_ATOM);
}

static const char *broadcast(PyPrinter *p, const Op *op) {
    const Type *type = ir_result(op)->type;
    PyExpression source = py_value(p, ir_operand(op, 0));
    const char *shape = py_shape(p, type), *dtype = py_dtype(mosaic_carrier(type));
    Scalar constant;
    if (ir_constant(ir_result(op), &constant) && constant.i == 0)
        return py_format(p, "jnp.zeros(%s, %s)", shape, dtype);
    if (ir_operand(op, 0)->type->rank == 0)
        return py_format(p, "jnp.full(%s, %s, %s)", shape, source.text, dtype);
    return py_format(p, "jnp.broadcast_to(%s, %s)", source.text, shape);
}

static const char *reduction(PyPrinter *p, const Op *op, bool keeps_axes) {
    Elementwise combine = op->as.reduction.combine;
    const Type *type = ir_operand(op, 0)->type;
    bool is_all = combine == ELEMENTWISE_AND || combine == ELEMENTWISE_MIN;
    const char *name = type->dtype == DTYPE_BOOL    ? (is_all ? "all" : "any")
                       : combine == ELEMENTWISE_ADD ? "sum"
                       : is_all                     ? "min"
                                                    : "max";
    Texts axes = {0};
    for (int axis = 0; axis < type->rank; axis++)
        if (op->as.reduction.axes >> axis & 1)
            py_add(p, &axes, py_format(p, "%d", axis));
    return py_format(p, "jnp.%s(%s%s%s%s)", name, py_value(p, ir_operand(op, 0)).text,
                     axes.count < type->rank ? ", axis=" : "",
                     axes.count < type->rank ? py_one_or_tuple(p, axes) : "",
                     keeps_axes ? ", keepdims=True" : "");
}

// Whether a reshape puts back the axes that a reduction, which is written inside it, took away.
static bool is_keepdims(const PyPrinter *p, const Op *op) {
    const Op *source = ir_defined_by(ir_operand(op, 0), OP_REDUCE);
    if (!source || !map_get(&p->evaluated_at, source))
        return false;
    Type kept = *ir_operand(source, 0)->type;
    for (int axis = 0; axis < kept.rank; axis++)
        kept.shape[axis] = source->as.reduction.axes >> axis & 1 ? 1 : kept.shape[axis];
    return type_same_shape(&kept, ir_result(op)->type);
}

static const char *reshape(PyPrinter *p, const Op *op) {
    if (is_keepdims(p, op))
        return reduction(p, ir_operand(op, 0)->op, true);
    return py_format(p, "%s.reshape(%s)", subject(p, op), py_shape(p, ir_result(op)->type));
}

static const char *transpose(PyPrinter *p, const Op *op) {
    int rank = ir_result(op)->type->rank;
    if (rank == 2 && op->as.permutation[0] == 1)
        return py_format(p, "%s.T", subject(p, op));
    Texts axes = {0};
    for (int axis = 0; axis < rank; axis++)
        py_add(p, &axes, py_format(p, "%d", op->as.permutation[axis]));
    return py_format(p, "%s.transpose(%s)", subject(p, op), py_join(p, axes));
}

static const char *concatenation(PyPrinter *p, const Op *op) {
    Texts tiles = {0};
    for (int i = 0; i < op->operands.count; i++)
        py_add(p, &tiles, py_value(p, ir_operand(op, i)).text);
    return py_format(p, "jnp.concatenate([%s], axis=%d)", py_join(p, tiles), op->as.axis);
}

// jnp.roll, by a constant, is two slices and a concatenation.
static const char *roll(PyPrinter *p, const Op *op) {
    const Type *type = ir_result(op)->type;
    const char *tile = py_value(p, ir_operand(op, 0)).text;
    int64_t length = type->shape[op->as.axis];
    Scalar shift;
    if (!ir_constant(ir_operand(op, 1), &shift))
        return py_format(p, "pltpu.roll(%s, %s %% %" PRId64 ", %d)", tile,
                         py_within(p, py_value(p, ir_operand(op, 1)), PRECEDENCE_PRODUCT), length,
                         op->as.axis);
    bool is_native = mosaic_is_aligned(type) && op->as.axis >= type->rank - 2;
    return py_format(p, "%s.roll(%s, %" PRId64 ", %d)", is_native ? "pltpu" : "jnp", tile,
                     (shift.i % length + length) % length, op->as.axis);
}

static const char *product(PyPrinter *p, const Op *op) {
    const char *left = py_value(p, ir_operand(op, 0)).text, *right = py_value(p, ir_operand(op, 1)).text;
    Precision stated = p->launch->as.grid->tpu.precision;
    bool is_exact = ir_operand(op, 0)->type->dtype == DTYPE_F32 &&
                    (stated ? stated == PRECISION_F32 : !p->options->mxu_bf16);
    Dtype result = ir_result(op)->type->dtype;
    const char *options = is_exact ? ", precision=\"highest\"" : "";
    if (ir_operand(op, 0)->type->dtype != result)
        options = py_format(p, "%s, preferred_element_type=%s", options, py_dtype(result));
    if (ir_result(op)->type->rank == 2)
        return py_format(p, "jnp.dot(%s, %s%s)", left, right, options);
    return py_format(p, "lax.dot_general(%s, %s, (((2,), (1,)), ((0,), (0,)))%s)", left, right, options);
}

static bool has_tile(const Op *op, bool is_empty) {
    for (int i = -1; i < op->operands.count; i++) {
        const Type *type = (i < 0 ? ir_result(op) : ir_operand(op, i))->type;
        if (type_is_tile(type) && (!is_empty || type_count(type) == 0))
            return true;
    }
    return false;
}

PyExpression py_expression(PyPrinter *p, const Op *op) {
    const Type *type = ir_result(op)->type;
    if (has_tile(op, false) && (!p->launch || p->in_index_map))
        return py_refuse(p, op->span, "an index map or a grid's size computes with a tile",
                         "compute it from scalars, or pass it as a 'scalar' operand");
    if (has_tile(op, true))
        return py_refuse(p, op->span, "Mosaic has no empty tiles", "leave this out with a compile-time 'if'");
    switch (op->opcode) {
    case OP_SIZE: return py_size(p, op->as.size);
    case OP_ELEMENTWISE: return py_elementwise(p, op);
    case OP_RELAYOUT: return py_value(p, ir_operand(op, 0));
    case OP_LOAD: return py_load(p, op);
    case OP_IOTA:
        return py_atom(
            py_format(p, "lax.broadcasted_iota(jnp.int32, %s, %d)", py_shape(p, type), op->as.axis));
    case OP_BROADCAST: return py_atom(broadcast(p, op));
    case OP_RESHAPE: return py_atom(reshape(p, op));
    case OP_TRANSPOSE: return py_atom(transpose(p, op));
    case OP_SLICE: return py_atom(py_format(p, "%s[%s]", subject(p, op), py_subscripts(p, ir_result(op))));
    case OP_CONCAT: return py_atom(concatenation(p, op));
    case OP_ROLL: return py_atom(roll(p, op));
    case OP_REDUCE: return py_atom(reduction(p, op, false));
    case OP_DOT: return py_atom(product(p, op));
    default:
        return py_refuse(
            p, op->span,
            py_format(p, "Mosaic has nothing that does this '%s'", op_info(op->opcode)->spelling),
            "write it with other operations");
    }
}
