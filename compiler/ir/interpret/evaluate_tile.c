// The evaluator's ops that only compute or move elements.
#include "ir/interpret/evaluate_tile.h"

#include "ir/strides.h"
#include "numeric/bits.h"

#include <math.h>
#include <stdlib.h>

Array array_dense(const Type *type, void *data) {
    Array array = {.dtype = type->dtype, .rank = type->rank, .data = data};
    int64_t stride = type_count(type) > 0;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        array.shape[axis] = type->shape[axis];
        array.strides[axis] = stride;
        stride = (int64_t)((uint64_t)stride * (uint64_t)type->shape[axis]);
    }
    return array;
}

static int64_t product(const Array *array, int from, int to) {
    uint64_t count = 1;
    for (int axis = from; axis < to; axis++)
        count *= (uint64_t)array->shape[axis];
    return (int64_t)count;
}

int64_t array_count(const Array *array) {
    return product(array, 0, array->rank);
}

Scalar array_get(const Array *array, int64_t index) {
    return dtype_load(array->dtype, array->data, (size_t)index);
}

static void move(const Array *target, int64_t to, const Array *source, int64_t from, int64_t count) {
    bits_copy_elements(target->dtype, target->data, to, source->data, from, count);
}

// Not of a 4-bit element.
static char *address(const Array *array, int64_t index) {
    return array->data + index * dtype_size(array->dtype);
}

// Where the element that is `index`th in row-major order lies, counting only the axes [from, to).
static int64_t locate(const Array *array, int from, int to, int64_t index) {
    int64_t offset = 0;
    for (int axis = to - 1; axis >= from; axis--) {
        offset += index % array->shape[axis] * array->strides[axis];
        index /= array->shape[axis];
    }
    return offset;
}

static void copy_axis(const Array *target, const Array *source, int axis, int64_t to, int64_t from) {
    if (axis == target->rank)
        move(target, to, source, from, 1);
    else if (axis + 1 == target->rank && target->strides[axis] == 1 && source->strides[axis] == 1)
        move(target, to, source, from, target->shape[axis]);
    else
        for (int64_t i = 0; i < target->shape[axis]; i++)
            copy_axis(target, source, axis + 1, to + i * target->strides[axis],
                      from + i * source->strides[axis]);
}

void array_copy(const Array *target, const Array *source) {
    if (array_count(target))
        copy_axis(target, source, 0, target->offset, source->offset);
}

static void *allocate(int64_t count, size_t size) {
    void *memory = calloc((size_t)count + 1, size);
    if (!memory) {
        fputs("tilec: out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

static Array subscripted(const Op *op, const Array *const *operands) {
    const Array *source = operands[0];
    Array view = array_dense(ir_result(op)->type, source->data);
    view.offset = source->offset;
    for (int i = 0, from = 0, to = 0; i < op->as.subscripts.count; i++) {
        Subscript item = op->as.subscripts.items[i];
        if (item.kind != SUBSCRIPT_POINT)
            view.strides[to++] = item.kind == SUBSCRIPT_RANGE ? item.step * source->strides[from] : 0;
        if (item.kind != SUBSCRIPT_NEW) {
            view.offset += array_get(operands[1 + from], 0).i * source->strides[from];
            from++;
        }
    }
    return view;
}

static Array reinterpreted(const Op *op, const Array *source) {
    const Type *from = ir_operand(op, 0)->type, *to = ir_result(op)->type;
    int from_bits = dtype_bits(from->dtype), to_bits = dtype_bits(to->dtype);
    Array view = array_dense(to, source->data + source->offset * from_bits / 8);
    if (from_bits != to_bits) {
        for (int axis = 0; axis < to->rank - 1; axis++)
            view.strides[axis] = source->strides[axis] * from_bits / to_bits;
        return view;
    }
    Arena arena = {0};
    Regrouping regrouping = strides_regroup(&arena, from, to);
    arena_free(&arena);
    Array running = *source;
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        int base = regrouping.innermost[axis];
        if (base < 0)
            continue;
        view.strides[axis] = running.strides[base];
        running.strides[base] *= to->shape[axis];
    }
    return view;
}

static void recut(const Op *op, const Array *source, const Array *result) {
    const Array *wider = dtype_bits(source->dtype) > dtype_bits(result->dtype) ? source : result;
    bits_recut(source->dtype, result->dtype, array_count(wider), product(wider, op->as.axis + 1, wider->rank),
               source->data, result->data);
}

// Broadcasts, transposes and slices read their operand through other strides.
static void restride(const Op *op, const Array *const *operands, const Array *result) {
    const Array *source = operands[0];
    Array view = op->opcode == OP_SLICE ? subscripted(op, operands) : *source;
    for (int axis = 0; axis < result->rank && op->opcode != OP_SLICE; axis++) {
        int from = op->opcode == OP_TRANSPOSE ? op->as.permutation[axis] : axis - result->rank + source->rank;
        view.strides[axis] = from >= 0 && source->shape[from] > 1 ? source->strides[from] : 0;
    }
    array_copy(result, &view);
}

static void concatenate(const Op *op, const Array *const *operands, const Array *result) {
    Array part = *result;
    for (int i = 0, axis = op->as.axis; i < op->operands.count; i++) {
        part.shape[axis] = operands[i]->shape[axis];
        array_copy(&part, operands[i]);
        part.offset += part.shape[axis] * part.strides[axis];
    }
}

// Where element `index` of the `tile` that a load, store, take, gather or scatter moves lies in its source.
static int64_t locate_moved(const Op *op, const Array *const *operands, int64_t index) {
    const Array *source = operands[0];
    if (op_info(op->opcode)->attribute != ATTRIBUTE_INDEXED)
        return source->offset + locate(source, 0, source->rank, index);
    int axis = op->as.indexed.axis, end = axis + op->as.indexed.count;
    int64_t inner = product(source, end, source->rank), picks = array_count(operands[1]);
    int64_t offset =
        locate(source, 0, axis, index / inner / picks) + locate(source, end, source->rank, index % inner);
    for (int i = axis; i < end; i++)
        offset += array_get(operands[1 + i - axis], index / inner % picks).i * source->strides[i];
    return source->offset + offset;
}

static void read_elements(const Op *op, const Array *const *operands, const Array *result) {
    int last = op->operands.count - 1;
    for (int64_t i = 0, count = array_count(result); i < count; i++) {
        bool is_live = !ir_mask(op) || array_get(operands[last - 1], i).i;
        if (is_live)
            move(result, i, operands[0], locate_moved(op, operands, i), 1);
        else
            move(result, i, operands[last], i, 1);
    }
}

static void write_elements(const Op *op, const Array *const *operands) {
    int last = op->operands.count - 1;
    const Array *value = operands[last - (ir_mask(op) != NULL)];
    for (int64_t i = 0, count = array_count(value); i < count; i++) {
        if (ir_mask(op) && !array_get(operands[last], i).i)
            continue;
        int64_t at = locate_moved(op, operands, i);
        if (op->opcode == OP_SCATTER_ADD)
            elementwise_apply(ELEMENTWISE_ADD, value->dtype, value->dtype, 1,
                              (const void *[]){address(operands[0], at), address(value, i)},
                              address(operands[0], at));
        else
            move(operands[0], at, value, i, 1);
    }
}

// Through a buffer, since the two may overlap.
static void copy_refs(const Op *op, const Array *const *operands) {
    void *data = allocate(array_count(operands[0]), (size_t)dtype_size(operands[0]->dtype));
    Array buffer = array_dense(ir_operand(op, 0)->type, data);
    array_copy(&buffer, operands[0]);
    array_copy(operands[1], &buffer);
    free(data);
}

// Floats are combined in f64, which is as close to any order of the terms as that order is to another.
static Scalar combine(Elementwise operation, Dtype dtype, Scalar total, Scalar term) {
    dtype = dtype_is_float(dtype) ? DTYPE_F64 : dtype;
    return elementwise_scalar(operation, dtype, dtype, (Scalar[]){total, term});
}

static void reduce(const Op *op, const Array *source, const Array *result) {
    Array ordered = *source; // the reduced axes last
    for (int pass = 0, at = 0; pass < 2; pass++)
        for (int axis = 0; axis < source->rank; axis++)
            if ((int)(op->as.reduction.axes >> axis & 1) == pass) {
                ordered.shape[at] = source->shape[axis];
                ordered.strides[at++] = source->strides[axis];
            }
    Elementwise operation = op->as.reduction.combine;
    int64_t terms = product(&ordered, result->rank, ordered.rank);
    bool is_one = operation == ELEMENTWISE_MUL || operation == ELEMENTWISE_AND;
    for (int64_t i = 0, count = array_count(result); i < count; i++) {
        Scalar total = dtype_is_float(source->dtype) ? (Scalar){.f = is_one} : (Scalar){.i = is_one};
        for (int64_t j = 0; j < terms; j++) {
            Scalar term = array_get(source, locate(&ordered, 0, ordered.rank, i * terms + j));
            total = j ? combine(operation, source->dtype, total, term) : term;
        }
        dtype_store(result->dtype, result->data, (size_t)i, total);
    }
}

typedef struct RankedElement {
    uint64_t key; // ascending as the elements are, with NaN last
    int64_t index;
} RankedElement;

static uint64_t key_of(Dtype dtype, Scalar element) {
    const uint64_t sign = UINT64_C(1) << 63;
    if (!dtype_is_float(dtype))
        return (uint64_t)element.i ^ (dtype == DTYPE_U64 ? 0 : sign);
    if (isnan(element.f) || element.f == 0)
        return element.f == 0 ? sign : UINT64_MAX;
    return element.f < 0 ? ~(uint64_t)element.i : (uint64_t)element.i | sign;
}

static int compare_ranked(const void *left, const void *right) {
    const RankedElement *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key)
                            : (a->index > b->index) - (a->index < b->index);
}

// The elements along an op's axis that share their other indices.
typedef struct AxisLine {
    const Array *source;
    int64_t first, stride, length;
} AxisLine;

static Scalar line_get(AxisLine line, int64_t index) {
    return array_get(line.source, line.first + index * line.stride);
}

static void line_put(AxisLine line, const Array *result, int64_t index, Scalar element) {
    dtype_store(result->dtype, result->data, (size_t)(line.first + index * line.stride), element);
}

static int64_t find_extreme(AxisLine line, bool is_largest) {
    int64_t best = 0;
    for (int64_t i = 0; i < line.length; i++) {
        Dtype dtype = line.source->dtype;
        uint64_t key = key_of(dtype, line_get(line, i)), so_far = key_of(dtype, line_get(line, best));
        if (dtype_is_float(dtype) && key == UINT64_MAX)
            return i;
        if (is_largest ? key > so_far : key < so_far)
            best = i;
    }
    return best;
}

static void sort_line(AxisLine line, const Array *result, bool gives_indices) {
    RankedElement *ranked = allocate(line.length, sizeof *ranked);
    for (int64_t i = 0; i < line.length; i++)
        ranked[i] = (RankedElement){key_of(line.source->dtype, line_get(line, i)), i};
    qsort(ranked, (size_t)line.length, sizeof *ranked, compare_ranked);
    for (int64_t i = 0; i < line.length; i++)
        line_put(line, result, i,
                 gives_indices ? (Scalar){.i = ranked[i].index} : line_get(line, ranked[i].index));
    free(ranked);
}

static void map_line(const Op *op, const Array *const *operands, AxisLine line, const Array *result) {
    Scalar element = {0};
    for (int64_t i = 0; i < line.length; i++) {
        if (op->opcode == OP_IOTA)
            element.i = i;
        else if (op->opcode == OP_ROLL)
            element =
                line_get(line, (i - array_get(operands[1], 0).i % line.length + line.length) % line.length);
        else
            element =
                i ? combine(ELEMENTWISE_ADD, result->dtype, element, line_get(line, i)) : line_get(line, i);
        line_put(line, result, i, element);
    }
}

static void along_axis(const Op *op, const Array *const *operands, const Array *result) {
    const Array *source = op->operands.count ? operands[0] : result;
    AxisLine line = {source, 0, source->strides[op->as.axis], source->shape[op->as.axis]};
    for (int64_t i = 0, count = line.length ? array_count(source) / line.length : 0; i < count; i++) {
        line.first = i / line.stride * line.stride * line.length + i % line.stride;
        if (op->opcode == OP_ARGMAX || op->opcode == OP_ARGMIN)
            dtype_store(DTYPE_I32, result->data, (size_t)i,
                        (Scalar){.i = find_extreme(line, op->opcode == OP_ARGMAX)});
        else if (op->opcode == OP_SORT || op->opcode == OP_ARGSORT)
            sort_line(line, result, op->opcode == OP_ARGSORT);
        else
            map_line(op, operands, line, result);
    }
}

static Scalar *widened(const Array *array) {
    Scalar *elements = allocate(array_count(array), sizeof *elements);
    for (int64_t i = 0, count = array_count(array); i < count; i++)
        elements[i] = array_get(array, i);
    return elements;
}

static void dot(const Array *left, const Array *right, const Array *result) {
    int rank = result->rank;
    int64_t rows = result->shape[rank - 2], columns = result->shape[rank - 1], depth = left->shape[rank - 1];
    Scalar *a = widened(left), *b = widened(right);
    for (int64_t i = 0, count = array_count(result); i < count; i++) {
        int64_t row = i / columns * depth, column = i / columns / rows * depth * columns + i % columns;
        Scalar total = {0};
        for (int64_t k = 0; k < depth; k++) {
            Scalar x = a[row + k], y = b[column + k * columns];
            if (dtype_is_float(result->dtype))
                total.f += x.f * y.f;
            else
                total.i = (int64_t)((uint64_t)total.i + (uint64_t)x.i * (uint64_t)y.i);
        }
        dtype_store(result->dtype, result->data, (size_t)i, total);
    }
    free(a);
    free(b);
}

static void elementwise(const Op *op, const Array *const *operands, const Array *result) {
    const void *data[3] = {NULL};
    for (int i = 0; i < op->operands.count; i++)
        data[i] = operands[i]->data;
    elementwise_apply(op->as.elementwise.operation, operands[op->operands.count - 1]->dtype, result->dtype,
                      (size_t)array_count(result), data, result->data);
}

bool evaluate_tile_op(const Op *op, const Array *const *operands, Array *result) {
    switch (op->opcode) {
    case OP_CONSTANT: dtype_store(result->dtype, result->data, 0, op->as.constant); break;
    case OP_GLOBAL: result->data = (char *)op->as.global->data; break;
    case OP_VIEW: *result = subscripted(op, operands); break;
    case OP_ELEMENTWISE: elementwise(op, operands, result); break;
    case OP_RESHAPE:
    case OP_RELAYOUT: move(result, 0, operands[0], 0, array_count(result)); break;
    case OP_BITCAST_AXIS: recut(op, operands[0], result); break;
    case OP_REINTERPRET: *result = reinterpreted(op, operands[0]); break;
    case OP_BROADCAST:
    case OP_TRANSPOSE:
    case OP_SLICE: restride(op, operands, result); break;
    case OP_CONCAT: concatenate(op, operands, result); break;
    case OP_REDUCE: reduce(op, operands[0], result); break;
    case OP_DOT: dot(operands[0], operands[1], result); break;
    case OP_IOTA:
    case OP_ROLL:
    case OP_ARGMAX:
    case OP_ARGMIN:
    case OP_CUMSUM:
    case OP_SORT:
    case OP_ARGSORT: along_axis(op, operands, result); break;
    case OP_LOAD: ir_mask(op) ? read_elements(op, operands, result) : array_copy(result, operands[0]); break;
    case OP_STORE: ir_mask(op) ? write_elements(op, operands) : array_copy(operands[0], operands[1]); break;
    case OP_TAKE:
    case OP_GATHER: read_elements(op, operands, result); break;
    case OP_SCATTER:
    case OP_SCATTER_ADD: write_elements(op, operands); break;
    case OP_COPY: copy_refs(op, operands); break;
    case OP_SCRATCH:
    case OP_PRINT:
    case OP_YIELD: break;
    case OP_SIZE:
    case OP_FILL:
    case OP_BOUNDS:
    case OP_CHECK:
    case OP_COPY_START:
    case OP_COPY_WAIT:
    case OP_SIGNAL:
    case OP_WAIT:
    case OP_BARRIER:
    case ANY_GPU_OP:
    case OP_IF:
    case OP_FOR:
    case OP_WHILE:
    case OP_GRID:
    case OP_CALL: return false;
    }
    return true;
}
