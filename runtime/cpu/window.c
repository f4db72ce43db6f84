// Blocks that cross the edge of their array: fetched with padding, and written back clipped.
#include "cpu/calls.h"

#include <string.h>

static void fill(const TileWindow *window, char *to, int64_t bytes) {
    if (bytes == 0)
        return;
    if (window->pad == 0) {
        memset(to, 0, (size_t)bytes);
        return;
    }
    memcpy(to, &window->pad, (size_t)window->element_size);
    for (int64_t done = window->element_size; done < bytes; done *= 2)
        memcpy(to + done, to, (size_t)(done < bytes - done ? done : bytes - done));
}

// The positions of a block that are inside the array, along one axis.
static int64_t first_inside(const TileWindowAxis *axis) {
    return axis->held_offset < 0 ? -axis->held_offset : 0;
}

static int64_t end_inside(const TileWindowAxis *axis) {
    int64_t left = axis->extent - axis->held_offset;
    return left < axis->length ? left : axis->length;
}

// Makes `count` more copies of the `pitch` bytes at `from`, doubling the length of each move.
static void repeat(char *to, const char *from, int64_t pitch, int64_t count) {
    if (count > 0)
        memcpy(to, from, (size_t)pitch);
    for (int64_t done = 1; done < count; done *= 2)
        memcpy(to + done * pitch, to, (size_t)((done < count - done ? done : count - done) * pitch));
}

static void repeat_edges(const TileWindowAxis *axis, char *buffer, int64_t pitch) {
    int64_t first = first_inside(axis), end = end_inside(axis);
    repeat(buffer, buffer + first * pitch, pitch, first);
    if (!axis->pad_is_unused)
        repeat(buffer + end * pitch, buffer + (end - 1) * pitch, pitch, axis->size - end);
}

// The innermost axis of `count` rows, which are `row_pitch` bytes apart in the buffer and `row_stride` in the
// array.
static void transfer_rows(const TileWindow *window, char *buffer, char *array, int64_t count,
                          int64_t row_pitch, int64_t row_stride, bool outward) {
    const TileWindowAxis *axis = &window->axes[window->rank - 1];
    int64_t size = window->element_size, stride = axis->stride * size;
    int64_t first = first_inside(axis) * size, end = end_inside(axis) * size,
            run = stride == size ? end - first : size;
    int64_t pad_after = axis->pad_is_unused ? 0 : axis->size * size - end;
    array += (axis->held_offset + first_inside(axis)) * stride;
    // Whole rows that lie end to end on both sides, such as pixels, go at once.
    if (count > 1 && stride == size && run == row_pitch && row_stride == row_pitch) {
        if (outward || window->fetches)
            memcpy(outward ? array : buffer, outward ? buffer : array, (size_t)(count * run));
        return;
    }
    for (int64_t row = 0; row < count; row++, buffer += row_pitch, array += row_stride) {
        if (!outward && !window->pads_with_edge) {
            fill(window, buffer, first);
            fill(window, buffer + end, pad_after);
        }
        char *outside = array;
        for (int64_t at = first; at < end && (outward || window->fetches); at += run, outside += stride)
            memcpy(outward ? outside : buffer + at, outward ? buffer + at : outside, (size_t)run);
        if (!outward && window->pads_with_edge)
            repeat_edges(axis, buffer, size);
    }
}

// Copies between the buffer and the array from `axis` on; a position along `axis` takes `pitch` bytes of
// buffer.
static void transfer(const TileWindow *window, const TileWindowAxis *axis, char *buffer, char *array,
                     int64_t pitch, bool outward) {
    int64_t first = first_inside(axis), count = end_inside(axis) - first;
    int64_t stride = axis->stride * window->element_size;
    if (!outward && !window->pads_with_edge) {
        fill(window, buffer, first * pitch);
        if (!axis->pad_is_unused)
            fill(window, buffer + (first + count) * pitch, (axis->size - first - count) * pitch);
    }
    char *inside = buffer + first * pitch;
    array += (axis->held_offset + first) * stride;
    if (axis == &window->axes[window->rank - 2])
        transfer_rows(window, inside, array, count, pitch, stride, outward);
    else
        for (int64_t i = 0, inner = pitch / axis[1].size; i < count; i++)
            transfer(window, axis + 1, inside + i * pitch, array + i * stride, inner, outward);
    if (!outward && window->pads_with_edge)
        repeat_edges(axis, buffer, pitch);
}

static void transfer_block(const TileWindow *window, bool outward) {
    int64_t pitch = window->element_size;
    for (int i = 1; i < window->rank; i++)
        pitch *= window->axes[i].size;
    if (window->rank == 1)
        transfer_rows(window, window->buffer, window->array, 1, 0, 0, outward);
    else if (pitch) // else an axis that the block takes whole is empty
        transfer(window, window->axes, window->buffer, window->array, pitch, outward);
}

void tile_rt_move_window(TileWindow *window, int64_t crosses) {
    bool stays = window->held && crosses && !(window->pads_with_edge && window->writes_back);
    for (int i = 0; stays && i < window->rank; i++)
        stays = window->axes[i].offset == window->axes[i].held_offset;
    if (stays)
        return;
    if (window->held && window->writes_back)
        transfer_block(window, true);
    window->held = crosses;
    if (!crosses)
        return;
    for (int i = 0; i < window->rank; i++)
        window->axes[i].held_offset = window->axes[i].offset;
    transfer_block(window, false);
}
