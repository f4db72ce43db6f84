// The type rule of each op that has no regions. Tilings are check-layout's concern, and are not compared.
#include "ir/devices.h"
#include "ir/verifier.h"

enum { ANY_NUMBER = INT32_MAX };

static const Type *operand_type(const Op *op, int index) {
    return ir_operand(op, index)->type;
}

// The op takes `refs` refs and then only values, and gives a value if it gives anything.
static void require_form(Verifier *verifier, const Op *op, int fewest, int most, int refs, int results) {
    REQUIRE(verifier, op->operands.count >= fewest && op->operands.count <= most,
            "have the right number of operands");
    REQUIRE(verifier, op->results.count == results, results ? "have one result" : "have no result");
    REQUIRE(verifier, op->regions.count == 0, "have no regions");
    for (int i = 0; i < op->operands.count; i++)
        REQUIRE(verifier, operand_type(op, i)->is_ref == (i < refs),
                i < refs ? "take a ref" : "take values, not refs");
    bool gives_ref = op->opcode == OP_GLOBAL || op->opcode == OP_SCRATCH || op_has(op, TRAIT_VIEW);
    REQUIRE(verifier, !results || ir_result(op)->type->is_ref == gives_ref,
            gives_ref ? "give a ref" : "give a value");
}

static bool has_type(const Value *value, Dtype dtype, const Type *shape) {
    return value->type->dtype == dtype && type_same_shape(value->type, shape);
}

static void require_result(Verifier *verifier, const Op *op, Dtype dtype, const Type *shape) {
    if (has_type(ir_result(op), dtype, shape))
        return;
    Type wanted = *shape;
    wanted.dtype = dtype;
    verify_fail(verifier,
                arena_format(verifier->tables, "give %s", type_describe(verifier->tables, &wanted)));
}

static void require_axis(Verifier *verifier, int axis, const Type *type) {
    REQUIRE(verifier, axis >= 0 && axis < type->rank, "name an axis that its tile has");
}

static void verify_elementwise(Verifier *verifier, const Op *op) {
    Elementwise operation = op->as.elementwise.operation;
    int count = elementwise_info(operation)->operands;
    require_form(verifier, op, count, count, 0, 1);
    const Type *type = operand_type(op, count - 1);
    for (int i = 0; i < count; i++)
        REQUIRE(verifier,
                has_type(ir_operand(op, i),
                         operation == ELEMENTWISE_SELECT && i == 0 ? DTYPE_BOOL : type->dtype, type),
                "take operands of one shape and element type, but for a bool condition");
    REQUIRE(verifier, elementwise_accepts(operation, type->dtype),
            "take an element type that it is defined on");
    Dtype result = ir_result(op)->type->dtype;
    if (operation == ELEMENTWISE_BITCAST)
        REQUIRE(verifier, result != DTYPE_BOOL && dtype_bits(result) == dtype_bits(type->dtype),
                "keep the width");
    else if (operation != ELEMENTWISE_CAST)
        result = elementwise_is_comparison(operation) ? DTYPE_BOOL : type->dtype;
    require_result(verifier, op, result, type);
    REQUIRE(
        verifier,
        op->as.elementwise.overflow == OVERFLOW_WRAPS ||
            (elementwise_has(operation, OPERATION_OVERFLOWS) && verify_is_scalar(ir_result(op), DTYPE_I32)),
        "be an add, sub or mul of i32 scalars to check for overflow");
}

static void verify_reshaping(Verifier *verifier, const Op *op) {
    require_form(verifier, op, 1, 1, 0, 1);
    const Type *from = operand_type(op, 0), *to = ir_result(op)->type;
    REQUIRE(verifier, from->dtype == to->dtype, "keep the element type");
    if (op->opcode == OP_RESHAPE) {
        REQUIRE(verifier,
                type_is_static(from) && type_is_static(to) ? type_count(from) == type_count(to)
                                                           : type_differs_in_unit_axes(from, to),
                "keep the number of elements");
        return;
    }
    bool fits = to->rank > 0 && from->rank <= to->rank;
    for (int back = 1; fits && back <= from->rank; back++)
        fits = from->shape[from->rank - back] == 1 ||
               (from->shape[from->rank - back] == to->shape[to->rank - back] &&
                size_equal(from->sizes[from->rank - back], to->sizes[to->rank - back]));
    REQUIRE(verifier, fits, "give a tile that its operand broadcasts to");
}

static void require_same_bits(Verifier *verifier, const Type *from, const Type *to, int axis) {
    REQUIRE(verifier,
            elementwise_accepts(ELEMENTWISE_BITCAST, from->dtype) &&
                elementwise_accepts(ELEMENTWISE_BITCAST, to->dtype),
            "take and give numbers");
    bool keeps_width = dtype_bits(from->dtype) == dtype_bits(to->dtype);
    if (!keeps_width)
        require_axis(verifier, axis, from);
    Type expected = *type_recut(verifier->tables, from, to->dtype, axis);
    if (to->rank == from->rank && axis >= 0 &&
        from->sizes[axis]) // a run-time extent may be spelt in many ways
        type_set_extent(&expected, axis, type_extent(verifier->tables, to, axis));
    REQUIRE(verifier,
            type_same_shape(&expected, to) &&
                (keeps_width || from->sizes[axis] ||
                 from->shape[axis] * dtype_bits(from->dtype) % dtype_bits(to->dtype) == 0),
            "keep the number of bits along its axis, and the other axes");
}

static void verify_bitcast_axis(Verifier *verifier, const Op *op) {
    require_form(verifier, op, 1, 1, 0, 1);
    const Type *from = operand_type(op, 0), *to = ir_result(op)->type;
    REQUIRE(verifier, dtype_bits(from->dtype) != dtype_bits(to->dtype), "change the width");
    require_same_bits(verifier, from, to, op->as.axis);
}

static void verify_reinterpret(Verifier *verifier, const Op *op) {
    require_form(verifier, op, 1, 1, 1, 1);
    const Type *from = operand_type(op, 0), *to = ir_result(op)->type;
    if (from->dtype != to->dtype)
        require_same_bits(verifier, from, to, from->rank - 1);
    else
        REQUIRE(verifier,
                !dtype_is_semaphore(from->dtype) &&
                    (!type_is_static(from) || !type_is_static(to) || type_count(from) == type_count(to)),
                "keep the number of elements, which are not semaphores");
}

static void verify_transpose(Verifier *verifier, const Op *op) {
    require_form(verifier, op, 1, 1, 0, 1);
    const Type *from = operand_type(op, 0);
    Type to = *from;
    unsigned seen = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        require_axis(verifier, op->as.permutation[axis], from);
        seen |= 1U << op->as.permutation[axis];
        to.shape[axis] = from->shape[op->as.permutation[axis]];
        to.sizes[axis] = from->sizes[op->as.permutation[axis]];
    }
    REQUIRE(verifier, from->rank > 0 && seen == (1U << from->rank) - 1, "name each axis of a tile once");
    require_result(verifier, op, from->dtype, &to);
}

static void verify_subscripts(Verifier *verifier, const Op *op) {
    int rank = op->operands.count ? operand_type(op, 0)->rank : 0;
    require_form(verifier, op, 1 + rank, 1 + rank, op->opcode == OP_VIEW, 1);
    const Type *from = operand_type(op, 0), *to = ir_result(op)->type;
    int taken = 0, given = 0;
    for (int i = 0; i < op->as.subscripts.count; i++) {
        Subscript item = op->as.subscripts.items[i];
        taken += item.kind != SUBSCRIPT_NEW;
        given += item.kind != SUBSCRIPT_POINT;
        REQUIRE(verifier, given <= to->rank && (item.kind != SUBSCRIPT_NEW || to->shape[given - 1] == 1),
                "give an axis of 1 for each None");
        REQUIRE(verifier, item.kind != SUBSCRIPT_RANGE || item.step != 0, "have steps other than 0");
    }
    REQUIRE(verifier, taken == rank && given == to->rank && from->dtype == to->dtype,
            "subscript each axis, and give the rest of its type");
    for (int i = 1; i <= rank; i++)
        REQUIRE(verifier, verify_is_scalar(ir_operand(op, i), DTYPE_I32), "start at i32 scalars");
}

// The shape that the index tiles of a take, gather or scatter pick.
static Type picked_shape(Verifier *verifier, const Op *op) {
    const Type *from = operand_type(op, 0), *index = operand_type(op, 1);
    int first = op->as.indexed.axis, count = op->as.indexed.count;
    REQUIRE(verifier,
            count > 0 && first >= 0 && first + count <= from->rank &&
                from->rank - count + index->rank <= LIMIT_RANK,
            "index axes that its operand has");
    for (int i = 1; i <= count; i++)
        REQUIRE(verifier, has_type(ir_operand(op, i), DTYPE_I32, index), "take i32 indices of one shape");
    Type picked = {.dtype = from->dtype};
    for (int axis = 0; axis < from->rank; axis++) {
        for (int i = 0; axis == first && i < index->rank; i++)
            picked.shape[picked.rank++] = index->shape[i];
        if (axis < first || axis >= first + count)
            picked.shape[picked.rank++] = from->shape[axis];
    }
    return picked;
}

// A load, store, take, gather or scatter.
static void verify_access(Verifier *verifier, const Op *op) {
    bool is_indexed = op_info(op->opcode)->attribute == ATTRIBUTE_INDEXED;
    bool writes = op_info(op->opcode)->effects & EFFECT_WRITE, is_take = op->opcode == OP_TAKE;
    int first = 1 + (is_indexed ? op->as.indexed.count : 0), plain = first + writes;
    REQUIRE(verifier, !is_indexed || first > 1, "have index tiles");
    require_form(verifier, op, plain, is_take ? plain : first + 2, !is_take, !writes);
    Type shape = is_indexed ? picked_shape(verifier, op) : *operand_type(op, 0);
    REQUIRE(verifier, (!is_indexed || type_is_static(&shape)) && !dtype_is_semaphore(shape.dtype),
            "touch a fixed number of elements that are not semaphores");
    if (writes)
        REQUIRE(verifier, has_type(ir_operand(op, first), shape.dtype, &shape),
                "store a value of the type that it writes");
    else
        require_result(verifier, op, shape.dtype, &shape);
    REQUIRE(verifier, op->opcode != OP_SCATTER_ADD || elementwise_accepts(ELEMENTWISE_ADD, shape.dtype),
            "add numbers");
    if (op->operands.count == plain)
        return;
    REQUIRE(verifier, has_type(ir_mask(op), DTYPE_BOOL, &shape),
            "have a bool mask of the shape that it touches");
    REQUIRE(verifier,
            writes ||
                (op->operands.count == first + 2 && has_type(ir_operand(op, first + 1), shape.dtype, &shape)),
            "follow its mask with a value of its result's type");
}

static void verify_concat(Verifier *verifier, const Op *op) {
    require_form(verifier, op, 1, ANY_NUMBER, 0, 1);
    Type joined = *operand_type(op, 0);
    int axis = op->as.axis;
    require_axis(verifier, axis, &joined);
    int64_t total = 0;
    for (int i = 0; i < op->operands.count; i++) {
        joined.shape[axis] = operand_type(op, i)->shape[axis];
        total += joined.shape[axis];
        REQUIRE(verifier, verify_alike(&joined, operand_type(op, i)),
                "join tiles that differ only along its axis");
    }
    joined.shape[axis] = total;
    require_result(verifier, op, joined.dtype, &joined);
}

static void verify_reduce(Verifier *verifier, const Op *op) {
    require_form(verifier, op, 1, 1, 0, 1);
    const Type *from = operand_type(op, 0);
    Elementwise combine = op->as.reduction.combine;
    unsigned axes = op->as.reduction.axes;
    bool is_logical = combine == ELEMENTWISE_AND || combine == ELEMENTWISE_OR;
    bool adds = combine == ELEMENTWISE_ADD || combine == ELEMENTWISE_MUL, is_bool = from->dtype == DTYPE_BOOL;
    REQUIRE(verifier, !dtype_is_narrow(from->dtype), "not take a narrow type");
    REQUIRE(verifier, axes && axes >> from->rank == 0, "name axes that its tile has");
    REQUIRE(verifier,
            !dtype_is_half(from->dtype) &&
                (is_logical ? is_bool
                 : adds     ? !is_bool
                            : combine == ELEMENTWISE_MIN || combine == ELEMENTWISE_MAX),
            "combine by add, mul, min or max, or bool by and or or, and never f16 or bf16");
    Type rest = type_without_axes(from, axes);
    require_result(verifier, op, from->dtype, &rest);
}

static void verify_along_axis(Verifier *verifier, const Op *op) {
    Opcode opcode = op->opcode;
    require_form(verifier, op, 1 + (opcode == OP_ROLL), 1 + (opcode == OP_ROLL), 0, 1);
    const Type *from = operand_type(op, 0);
    require_axis(verifier, op->as.axis, from);
    REQUIRE(verifier, opcode != OP_ROLL || verify_is_scalar(ir_operand(op, 1), DTYPE_I32),
            "shift by an i32 scalar");
    REQUIRE(verifier, opcode != OP_CUMSUM || (from->dtype != DTYPE_BOOL && !dtype_is_half(from->dtype)),
            "not take bool, f16 or bf16");
    REQUIRE(verifier, opcode == OP_ROLL ? !dtype_is_packed(from->dtype) : !dtype_is_narrow(from->dtype),
            "not take this narrow type");
    bool drops_axis = op_has(op, TRAIT_REDUCES);
    Type shape = type_without_axes(from, (unsigned)drops_axis << op->as.axis);
    require_result(verifier, op, drops_axis || opcode == OP_ARGSORT ? DTYPE_I32 : from->dtype, &shape);
}

static void verify_dot(Verifier *verifier, const Op *op) {
    require_form(verifier, op, 2, 2, 0, 1);
    const Type *a = operand_type(op, 0), *b = operand_type(op, 1);
    int rank = a->rank;
    bool fits = rank >= 2 && b->rank == rank && a->shape[rank - 1] == b->shape[rank - 2];
    for (int axis = 0; fits && axis < rank - 2; axis++)
        fits = a->shape[axis] == b->shape[axis];
    REQUIRE(verifier, fits, "take [batch..., M, K] and [batch..., K, N]");
    bool are_narrow = dtype_is_integer(a->dtype) && dtype_is_integer(b->dtype) && dtype_size(a->dtype) < 4 &&
                      dtype_size(b->dtype) < 4;
    are_narrow |= dtype_is_narrow(a->dtype) && dtype_is_narrow(b->dtype) && dtype_is_float(a->dtype) &&
                  dtype_is_float(b->dtype);
    REQUIRE(verifier, a->dtype != DTYPE_BOOL && (a->dtype == b->dtype || are_narrow),
            "take numbers of one type, integers under 32 bits, or floats under 16");
    Type product = *a;
    product.shape[rank - 1] = b->shape[rank - 1];
    require_result(verifier, op, dtype_widened(a->dtype), &product);
}

// -1 if a brace is neither doubled nor part of a hole.
static int count_holes(const char *format) {
    int holes = 0;
    for (const char *at = format; (at = strpbrk(at, "{}")); at += 2) {
        if (at[1] != at[0] && at[1] != '}')
            return -1;
        holes += at[1] != at[0];
    }
    return holes;
}

static void verify_message(Verifier *verifier, const Op *op) {
    static const char *const CODES[] = {"bounds", "assert", "shape", "alias", "parallel"};
    Message message = op->as.message;
    bool is_bounds = op->opcode == OP_BOUNDS, is_check = op->opcode == OP_CHECK, known = false;
    require_form(verifier, op, is_bounds ? 2 : is_check, is_bounds ? 3 : ANY_NUMBER, 0, 0);
    for (int i = 0; message.code && i < COUNT_OF(CODES); i++)
        known |= strcmp(message.code, CODES[i]) == 0;
    REQUIRE(verifier, op->opcode == OP_PRINT ? !message.code : known,
            "have the code bounds, assert, shape, alias or parallel, unless it prints");
    int holes = message.format ? count_holes(message.format) : -1;
    REQUIRE(verifier, is_bounds ? holes >= 0 && holes <= 2 : holes == op->operands.count - is_check,
            "have a message with a {} for each value");
    for (int i = 0; is_check && i < op->operands.count; i++)
        REQUIRE(verifier,
                type_is_scalar(operand_type(op, i)) && (i > 0 || operand_type(op, i)->dtype == DTYPE_BOOL),
                "take a scalar bool, then scalars");
    for (int i = 0; i < op->operands.count; i++)
        REQUIRE(verifier, !dtype_is_packed(operand_type(op, i)->dtype), "not show 4-bit elements");
    if (is_bounds)
        REQUIRE(verifier,
                operand_type(op, 0)->dtype == DTYPE_I32 && verify_is_scalar(ir_operand(op, 1), DTYPE_I32) &&
                    message.reach >= 0 &&
                    (!ir_mask(op) || has_type(ir_mask(op), DTYPE_BOOL, operand_type(op, 0))),
                "take an i32 start, an i32 scalar extent, and perhaps a bool mask of the start's shape");
}

static void require_semaphore(Verifier *verifier, const Type *type, Dtype dtype) {
    REQUIRE(verifier, type->dtype == dtype && type->rank == 0,
            dtype == DTYPE_SEM ? "take one sem" : "take one dma_sem");
}

static void verify_remote_copy(Verifier *verifier, const Op *op) {
    for (int i = REMOTE_RECEIVED; i <= REMOTE_SENT; i++)
        REQUIRE(verifier, dtype_is_semaphore(operand_type(op, i)->dtype) && operand_type(op, i)->rank == 0,
                "take one semaphore for each end");
    REQUIRE(verifier,
            verify_is_scalar(ir_operand(op, REMOTE_CORE), DTYPE_I32) &&
                verify_is_scalar(ir_operand(op, REMOTE_DEVICE), DTYPE_I32),
            "take its core and device as i32 scalars");
    const Op *kernel = op;
    while (ir_enclosing(kernel, OP_GRID))
        kernel = ir_enclosing(kernel, OP_GRID);
    REQUIRE(verifier, ir_has_fixed_address(ir_view_root(ir_operand(op, 1)), kernel),
            "write an operand without blocks, or scratch of a fixed size");
}

static void verify_copy(Verifier *verifier, const Op *op) {
    int count = op->opcode == OP_COPY ? 2 : ir_is_remote_copy(op) ? REMOTE_OPERANDS : 3;
    require_form(verifier, op, count, count, count < REMOTE_CORE ? count : REMOTE_CORE, 0);
    const Type *from = operand_type(op, 0), *to = operand_type(op, 1);
    bool fits = from->dtype == to->dtype && !dtype_is_semaphore(from->dtype) && from->rank == to->rank;
    for (int axis = 0; fits && axis < from->rank; axis++)
        fits = from->shape[axis] == to->shape[axis] || from->sizes[axis] || to->sizes[axis];
    REQUIRE(verifier, fits, "take two refs of one element type and shape");
    bool is_plain = op->opcode == OP_COPY_START && operand_type(op, 2)->dtype == DTYPE_SEM;
    if (count == 3)
        require_semaphore(verifier, operand_type(op, 2), is_plain ? DTYPE_SEM : DTYPE_DMA_SEM);
    else if (count == REMOTE_OPERANDS)
        verify_remote_copy(verifier, op);
}

static void verify_signal(Verifier *verifier, const Op *op) {
    require_form(verifier, op, 2, op->opcode == OP_SIGNAL ? 4 : 2, 1, 0);
    require_semaphore(verifier, operand_type(op, 0), DTYPE_SEM);
    for (int i = 1; i < op->operands.count; i++)
        REQUIRE(verifier, verify_is_scalar(ir_operand(op, i), DTYPE_I32),
                "take its count, core and device as i32 scalars");
}

static void verify_source(Verifier *verifier, const Op *op) {
    require_form(verifier, op, 0, 0, 0, 1);
    const Type *type = ir_result(op)->type;
    if (op->opcode == OP_CONSTANT) {
        REQUIRE(verifier, type->rank == 0, "give a scalar");
    } else if (op->opcode == OP_GLOBAL) {
        REQUIRE(verifier, map_get(&verifier->globals, op->as.global), "name one of the module's globals");
        require_result(verifier, op, op->as.global->type->dtype, op->as.global->type);
    } else if (op->opcode == OP_SIZE) {
        verify_size(verifier, op->as.size);
        require_result(verifier, op, DTYPE_I32, type_scalar(DTYPE_I32));
    } else if (op->opcode == OP_IOTA) {
        require_axis(verifier, op->as.axis, type);
        require_result(verifier, op, DTYPE_I32, type);
    }
}

void verify_op_types(Verifier *verifier, const Op *op) {
    switch (op->opcode) {
    case OP_CONSTANT:
    case OP_GLOBAL:
    case OP_SIZE:
    case OP_IOTA:
    case OP_SCRATCH: verify_source(verifier, op); break;
    case OP_ELEMENTWISE: verify_elementwise(verifier, op); break;
    case OP_BROADCAST:
    case OP_RESHAPE: verify_reshaping(verifier, op); break;
    case OP_BITCAST_AXIS: verify_bitcast_axis(verifier, op); break;
    case OP_REINTERPRET: verify_reinterpret(verifier, op); break;
    case OP_TRANSPOSE: verify_transpose(verifier, op); break;
    case OP_SLICE:
    case OP_VIEW: verify_subscripts(verifier, op); break;
    case OP_CONCAT: verify_concat(verifier, op); break;
    case OP_REDUCE: verify_reduce(verifier, op); break;
    case OP_ROLL:
    case OP_ARGMAX:
    case OP_ARGMIN:
    case OP_CUMSUM:
    case OP_SORT:
    case OP_ARGSORT: verify_along_axis(verifier, op); break;
    case OP_DOT: verify_dot(verifier, op); break;
    case OP_RELAYOUT:
        require_form(verifier, op, 1, 1, 0, 1);
        REQUIRE(verifier, type_is_tile(operand_type(op, 0)), "take a tile");
        require_result(verifier, op, operand_type(op, 0)->dtype, operand_type(op, 0));
        break;
    case OP_TAKE:
    case OP_LOAD:
    case OP_STORE:
    case OP_GATHER:
    case OP_SCATTER:
    case OP_SCATTER_ADD: verify_access(verifier, op); break;
    case OP_FILL:
        require_form(verifier, op, 2, 2, 1, 0);
        REQUIRE(verifier, verify_is_scalar(ir_operand(op, 1), operand_type(op, 0)->dtype),
                "take a scalar of its ref's type");
        break;
    case OP_BOUNDS:
    case OP_CHECK:
    case OP_PRINT: verify_message(verifier, op); break;
    case OP_COPY:
    case OP_COPY_START:
    case OP_COPY_WAIT: verify_copy(verifier, op); break;
    case ANY_GPU_OP: verify_gpu_op(verifier, op); break;
    case OP_SIGNAL:
    case OP_WAIT: verify_signal(verifier, op); break;
    case OP_BARRIER: require_form(verifier, op, 0, 0, 0, 0); break;
    case OP_YIELD: require_form(verifier, op, 0, ANY_NUMBER, 0, 0); break;
    case OP_IF: // verify.c has these
    case OP_FOR:
    case OP_WHILE:
    case OP_GRID:
    case OP_CALL: break;
    }
}
