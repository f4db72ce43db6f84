// Questions about thread layouts, and those that the tensor cores dictate.
#include "targets/cuda/layout.h"

#include "support/integer.h"

ThreadLayout layout_replicated(int thread_bits) {
    ThreadLayout layout = {.thread_bits = thread_bits};
    for (int i = 0; i < thread_bits; i++)
        layout.threads[i].axis = -1;
    return layout;
}

unsigned layout_position_bits(const ThreadLayout *layout, int axis) {
    unsigned bits = 0;
    for (int i = 0; i < layout->thread_bits; i++)
        bits |= (unsigned)(layout->threads[i].axis == axis) << layout->threads[i].bit;
    return bits;
}

unsigned layout_thread_bits(const ThreadLayout *layout, unsigned axes) {
    unsigned bits = 0;
    for (int i = 0; i < layout->thread_bits; i++)
        bits |= (unsigned)(layout->threads[i].axis >= 0 && (axes >> layout->threads[i].axis & 1)) << i;
    return bits;
}

int64_t layout_register(const ThreadLayout *layout, int axis, int64_t offset) {
    unsigned threads = layout_position_bits(layout, axis);
    for (int bit = 31; bit >= 0; bit--)
        if (threads >> bit & 1)
            offset = (offset >> (bit + 1) << bit) | (offset & ((INT64_C(1) << bit) - 1));
    return offset;
}

// The last position that thread 0 has is the highest below the extent with no thread's bit set.
int64_t layout_registers_along(const ThreadLayout *layout, const Type *type, int axis) {
    int64_t last = type->shape[axis] - 1, clashes = last & layout_position_bits(layout, axis);
    if (last < 0)
        return 0;
    if (clashes)
        last |= (INT64_C(1) << (63 - __builtin_clzll((uint64_t)clashes))) - 1;
    return layout_register(layout, axis, last) + 1;
}

int64_t layout_registers(const ThreadLayout *layout, const Type *type) {
    int64_t count = 1;
    for (int axis = 0; axis < type->rank; axis++)
        count *= layout_registers_along(layout, type, axis);
    return count;
}

ThreadLayout layout_project(const ThreadLayout *layout, int rank, const int *axes) {
    ThreadLayout result = layout_replicated(layout->thread_bits);
    for (int i = 0; i < layout->thread_bits; i++)
        for (int axis = 0; axis < rank; axis++)
            if (axes[axis] >= 0 && axes[axis] == layout->threads[i].axis) {
                result.threads[i].axis = axis;
                result.threads[i].bit = layout->threads[i].bit;
            }
    return result;
}

bool layout_equal(const ThreadLayout *a, const ThreadLayout *b) {
    for (int i = 0; i < a->thread_bits; i++)
        if (a->threads[i].axis != b->threads[i].axis || a->threads[i].bit != b->threads[i].bit)
            return false;
    return true;
}

// Four neighbouring lanes share a row, in which each has `run` elements together.
static void place_lanes(ThreadLayout *layout, int rank, int run) {
    for (int i = 0; i < WARP_BITS; i++) {
        layout->threads[i].axis = i < 2 ? rank - 1 : rank - 2;
        layout->threads[i].bit = i < 2 ? __builtin_ctz((unsigned)run) + i : i - 2;
    }
}

ThreadLayout layout_of_accumulator(int thread_bits, int rank) {
    ThreadLayout layout = layout_replicated(thread_bits);
    place_lanes(&layout, rank, 2);
    return layout;
}

ThreadLayout layout_of_left_operand(const ThreadLayout *result, const Op *dot, bool in_warpgroups) {
    const Type *left = ir_operand(dot, 0)->type;
    int axes[LIMIT_RANK];
    for (int axis = 0; axis < left->rank; axis++)
        axes[axis] = axis < left->rank - 1 ? axis : -1;
    ThreadLayout layout = layout_project(result, left->rank, axes);
    place_lanes(&layout, left->rank, 4 / dtype_size(multiplied_as(dot, 0, in_warpgroups)));
    return layout;
}
