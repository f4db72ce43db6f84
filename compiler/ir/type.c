// Makes, compares and describes types.
#include "ir/type.h"

const Type *type_keep(Arena *arena, const Type *type) {
    return arena_copy(arena, type, sizeof *type);
}

const Type *type_scalar(Dtype dtype) {
    static const Type SCALARS[DTYPE_COUNT] = {
#define X(NAME, ...) {.dtype = DTYPE_##NAME},
        DTYPES(X)
#undef X
    };
    return &SCALARS[dtype];
}

const Type *type_tile(Arena *arena, Dtype dtype, int rank, const int64_t *shape) {
    if (rank == 0)
        return type_scalar(dtype);
    Type type = {.dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++)
        type.shape[axis] = shape[axis];
    return type_keep(arena, &type);
}

const Type *type_like(Arena *arena, Dtype dtype, const Type *shape) {
    Type type = {.dtype = dtype, .rank = shape->rank};
    for (int axis = 0; axis < type.rank; axis++) {
        type.shape[axis] = shape->shape[axis];
        type.sizes[axis] = shape->sizes[axis];
    }
    return type.rank ? type_keep(arena, &type) : type_scalar(dtype);
}

const Type *type_recut(Arena *arena, const Type *type, Dtype dtype, int axis) {
    Type recut = *type;
    int from = dtype_bits(type->dtype), to = dtype_bits(dtype);
    recut.dtype = dtype;
    recut.tiling = (Tiling){0};
    if (from != to)
        type_set_extent(&recut, axis,
                        size_binary(arena, from > to ? SIZE_MUL : SIZE_DIV, type_extent(arena, type, axis),
                                    size_constant(arena, from > to ? from / to : to / from)));
    return type_keep(arena, &recut);
}

const Size *type_extent(Arena *arena, const Type *type, int axis) {
    return type->shape[axis] == EXTENT_DYNAMIC ? type->sizes[axis] : size_constant(arena, type->shape[axis]);
}

void type_set_extent(Type *type, int axis, const Size *size) {
    bool known = size->kind == SIZE_CONSTANT && size->value >= 0;
    type->shape[axis] = known ? size->value : EXTENT_DYNAMIC;
    type->sizes[axis] = known ? NULL : size;
}

bool type_is_static(const Type *type) {
    for (int axis = 0; axis < type->rank; axis++)
        if (type->shape[axis] == EXTENT_DYNAMIC)
            return false;
    return true;
}

int64_t type_count(const Type *type) {
    int64_t count = 1;
    for (int axis = 0; axis < type->rank; axis++)
        if (__builtin_mul_overflow(count, type->shape[axis], &count))
            count = INT64_MAX;
    return count;
}

int64_t type_fixed_count(const Type *type) {
    Type fixed = *type;
    for (int axis = 0; axis < type->rank; axis++)
        fixed.shape[axis] = type->shape[axis] == EXTENT_DYNAMIC ? 1 : type->shape[axis];
    return type_count(&fixed);
}

Type type_without_axes(const Type *type, unsigned axes) {
    Type rest = {.dtype = type->dtype};
    for (int axis = 0; axis < type->rank; axis++)
        if (!(axes >> axis & 1)) {
            rest.sizes[rest.rank] = type->sizes[axis];
            rest.shape[rest.rank++] = type->shape[axis];
        }
    return rest;
}

unsigned type_long_axes(const Type *type) {
    unsigned axes = 0;
    for (int axis = 0; axis < type->rank; axis++)
        axes |= (unsigned)(type->shape[axis] != 1) << axis;
    return axes;
}

Type type_squeezed(const Type *type) {
    return type_without_axes(type, ~type_long_axes(type));
}

bool type_differs_in_unit_axes(const Type *a, const Type *b) {
    Type left = type_squeezed(a), right = type_squeezed(b);
    return type_same_shape(&left, &right);
}

bool type_same_shape(const Type *a, const Type *b) {
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] != b->shape[axis] ||
            (a->shape[axis] == EXTENT_DYNAMIC && !size_equal(a->sizes[axis], b->sizes[axis])))
            return false;
    return true;
}

bool type_equal(const Type *a, const Type *b) {
    return a->is_ref == b->is_ref && a->dtype == b->dtype && a->space == b->space &&
           a->tiling.sublanes == b->tiling.sublanes && a->tiling.lanes == b->tiling.lanes &&
           type_same_shape(a, b);
}

const char *space_name(Space space) {
    static const char *const NAMES[] = {"?", "hbm", "vmem", "smem", "semaphore"};
    return NAMES[space];
}

void type_print_shape(Text *out, const Type *type) {
    text_add(out, "[");
    for (int axis = 0; axis < type->rank; axis++) {
        text_add(out, axis ? ", " : "");
        size_print(out, type_extent(out->arena, type, axis));
    }
    text_add(out, "]");
}

const char *type_describe(Arena *arena, const Type *type) {
    Text text = {.arena = arena};
    text_add(&text, dtype_name(type->dtype));
    if (type->rank)
        type_print_shape(&text, type);
    return text_string(&text);
}
