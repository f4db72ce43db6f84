// Resolves windows, and walks them. Every access to a buffer's data goes through the checks here.
#include "sim/view.h"

#include "sim/checks/shadow.h"

#include <string.h>

#define FAR (INT64_C(1) << 40) // outside any buffer, yet safe to add a step times an extent to

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

static int64_t read_register(const Core *core, Register name, WindowView *view) {
    view->unknown |= core->registers[name].unknown;
    return core->registers[name].value.i;
}

static void open_checked(Machine *machine, Core *core, const Window *window, const Peer *peer,
                         WindowView *view);

// A window on a view is really on the buffer under it.
static void see_through(Machine *machine, Core *core, Instance *lens, const Peer *peer, WindowView *view) {
    WindowView *source = view->source = lens->viewed =
        lens->viewed ? lens->viewed : HEAP_NEW(&machine->heap, WindowView);
    open_checked(machine, core, &machine->entry->windows[lens->buffer->source], peer, source);
    instance_shape_view(machine, core, lens);
    view->unknown |= source->unknown;
    if (!view->unknown && saturating_multiply(lens->storage, dtype_bits(view->dtype)) >
                              saturating_multiply(source->count, dtype_bits(source->dtype)))
        fault_malformed(machine, core, "has a view that is larger than its window");
    view->instance = view->holder = source->instance;
    view->data = source->data;
    view->slot = source->slot;
}

static void place_in_buffer(Machine *machine, Core *core, const Peer *peer, WindowView *view) {
    const Window *window = view->window;
    const Buffer *buffer = &machine->entry->buffers[window->buffer];
    Instance *instance = view->instance = peer ? instance_of_peer(machine, core, peer->core, window->buffer)
                                               : instance_find(machine, core, window->buffer);
    int64_t slot = core_value(core, window->slot).i;
    const Instance *holder = view->holder =
        buffer->kind == BUFFER_ALIAS ? instance_find(machine, core, buffer->source) : instance;
    if (slot < 0 || slot >= holder->buffer->slots)
        fault_malformed(machine, core, "names a slot that its buffer does not have");
    view->slot = (int)slot;
    view->data = holder->data;
    view->base = slot * holder->storage;
    if (buffer->kind == BUFFER_VIEW)
        see_through(machine, core, instance, peer, view);
    unsigned kept = 0;
    for (int i = 0; i < window->rank; i++) {
        int along = window->axes[i].along;
        if (along < 0)
            continue;
        kept |= 1u << along;
        view->axes[i].start = clamp(read_register(core, window->starts[along], view), -FAR, FAR);
        view->axes[i].step = window->axes[i].step;
        view->axes[i].limit = instance->layout.shape[along];
        view->axes[i].stride = instance->strides[along];
    }
    for (int axis = 0; axis < buffer->rank && view->base >= 0; axis++) {
        if (kept >> axis & 1)
            continue;
        bool is_peers = peer && window->buffer == peer->buffer && peer->axes >> axis & 1;
        int64_t start = read_register(is_peers ? peer->core : core, window->starts[axis], view);
        bool inside = start >= 0 && start < instance->layout.shape[axis] && instance->storage > 0;
        view->base = inside ? view->base + stride_offset(instance->strides[axis], start) : -1;
    }
    if (instance->storage == 0)
        view->base = -1;
}

static void open_unchecked(Machine *machine, Core *core, const Window *window, const Peer *peer,
                           WindowView *view) {
    memset(view, 0, offsetof(WindowView, axes));
    view->window = window;
    view->dtype = window->dtype;
    view->size = dtype_size(view->dtype);
    view->rank = window->rank;
    view->count = 1;
    for (int i = 0; i < window->rank; i++) {
        int64_t extent = clamp(read_register(core, window->axes[i].extent, view), 0, INT32_MAX);
        view->axes[i] = (ViewAxis){.extent = extent, .limit = 1, .stride = {.tile = 1}};
        view->count = saturating_multiply(view->count, extent);
    }
    if (window->buffer != NO_BUFFER) {
        place_in_buffer(machine, core, peer, view);
        return;
    }
    view->unknown |= core->registers[window->slot].unknown;
    view->data = (char *)&view->scalar;
    dtype_store(view->dtype, view->data, 0, core_value(core, window->slot));
}

void view_open_unchecked(Machine *machine, Core *core, const Instruction *instruction, int operand,
                         WindowView *view) {
    open_unchecked(machine, core, instruction_window(machine->entry, instruction, operand), NULL, view);
}

void view_fault_outside(Machine *machine, const Core *core, const WindowView *view) {
    fault_open(machine, view->window->position, "error");
    fault_say(machine, "this reaches outside '%s'",
              view->instance ? view->instance->buffer->name : "a value");
    fault_close(machine, view->window->position, "bounds", core->step);
    fault_raise(machine, TILE_ERROR_BOUNDS);
}

static void open_checked(Machine *machine, Core *core, const Window *window, const Peer *peer,
                         WindowView *view) {
    open_unchecked(machine, core, window, peer, view);
    if (view->count == 0 || view->unknown)
        return;
    bool inside = view->base >= 0;
    for (const ViewAxis *axis = view->axes; axis < view->axes + view->rank; axis++) {
        int64_t end = axis->start + (axis->extent - 1) * axis->step;
        inside &= axis->start >= 0 && axis->start < axis->limit && end >= 0 && end < axis->limit;
    }
    if (!inside && !machine->guesses)
        view_fault_outside(machine, core, view);
    view->unknown = !inside;
    // Only repeated elements could make it larger than its buffer, and only values have those.
    if (view->count > OBJECT_MAX_TILE &&
        (!view->instance || view->count > view->instance->storage * view->instance->cells) && inside)
        fault_malformed(machine, core, "has a window that is too large");
}

void view_open(Machine *machine, Core *core, const Instruction *instruction, int operand, WindowView *view) {
    open_checked(machine, core, instruction_window(machine->entry, instruction, operand), NULL, view);
}

void view_open_on(Machine *machine, Core *core, const Window *window, const Peer *peer, WindowView *view) {
    open_checked(machine, core, window, peer, view);
}

int64_t view_axis_offset(const ViewAxis *axis, int64_t index) {
    int64_t position = axis->start + index * axis->step;
    return position >= 0 && position < axis->limit ? stride_offset(axis->stride, position) : -1;
}

bool view_is_whole(const WindowView *view) {
    if (!view->instance || !view_has_addresses(view) || view->rank != view->instance->layout.rank)
        return false;
    for (int i = 0; i < view->rank; i++)
        if (view->window->axes[i].along != i || view->axes[i].step < 0 ||
            view->axes[i].extent != view->axes[i].limit)
            return false;
    return true;
}

// Whether each position of the axis lies just after a row of `length` elements at the one before.
static bool rows_follow(const ViewAxis *axis, int64_t length) {
    Stride stride = axis->stride;
    return axis->step == 1 && stride.outer == stride.tile * length &&
           (stride.tile == 1 || stride.inner == length);
}

bool cursor_next(Cursor *cursor, Run *run) {
    const WindowView *view = cursor->view;
    if (cursor->done == view->count)
        return false;
    int last = view->rank - 1;
    if (last < 0) {
        *run = (Run){view->base, 1, cursor->done = 1};
        return true;
    }
    if (cursor->index[last] == 0) {
        cursor->row = view->base;
        for (int i = 0; i < last; i++)
            cursor->row += stride_offset(view->axes[i].stride,
                                         view->axes[i].start + cursor->index[i] * view->axes[i].step);
    }
    const ViewAxis *axis = &view->axes[last];
    int64_t position = axis->start + cursor->index[last] * axis->step, tile = axis->stride.tile;
    *run = (Run){cursor->row + stride_offset(axis->stride, position), 1, axis->extent - cursor->index[last]};
    if (tile > 1) {
        int64_t lane = position & (tile - 1), step = axis->step < 0 ? -axis->step : axis->step;
        int64_t in_tile = axis->step < 0 ? lane + 1 : tile - lane;
        run->count = clamp(step == 1 ? in_tile : (in_tile + step - 1) / step, 1, run->count);
    }
    if (run->count > 1)
        run->stride = axis->step * (tile > 1 ? axis->stride.inner : axis->stride.outer);
    cursor->index[last] += run->count;
    if (last > 0 && run->count == axis->extent && run->stride == 1 && rows_follow(axis - 1, run->count)) {
        run->count *= axis[-1].extent - cursor->index[last - 1];
        cursor->index[last - 1] = axis[-1].extent - 1;
    }
    cursor->done += run->count;
    for (int i = last; i > 0 && cursor->index[i] == view->axes[i].extent; i--) {
        cursor->index[i] = 0;
        cursor->index[i - 1]++;
    }
    return true;
}

// With a constant `size`, each memcpy is one move.
static inline void copy_spaced(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                               int64_t count, int size) {
    if (from_stride == 0 && to_stride == 1) {
        char element[8];
        memcpy(element, from, (size_t)size);
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * size, element, (size_t)size);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride * size, from + i * from_stride * size, (size_t)size);
}

void copy_elements(void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t count,
                   int size) {
    if (to_stride == 1 && from_stride == 1)
        memcpy(to, from, (size_t)(count * size));
    else if (size == 4)
        copy_spaced(to, to_stride, from, from_stride, count, 4);
    else if (size == 2)
        copy_spaced(to, to_stride, from, from_stride, count, 2);
    else if (size == 1)
        copy_spaced(to, to_stride, from, from_stride, count, 1);
    else
        copy_spaced(to, to_stride, from, from_stride, count, 8);
}

void *view_read(Machine *machine, const WindowView *view, int area) {
    char *dense = machine_work(machine, area, view->count, view->size), *next = dense;
    Run run;
    if (!view_has_addresses(view)) {
        for (Cursor cursor = {.view = view}; cursor_next(&cursor, &run);)
            for (int64_t i = 0, together = run.stride == 1 ? run.count : 1; i < run.count; i += together)
                view_get(view, run.offset + i * run.stride, together, dense, cursor.done - run.count + i);
        return dense;
    }
    for (Cursor cursor = {.view = view}; cursor_next(&cursor, &run); next += run.count * view->size)
        copy_elements(next, 1, view->data + run.offset * view->size, run.stride, run.count, view->size);
    return dense;
}

static void write_bits(const WindowView *view, const void *dense, const bool *mask) {
    Run run;
    for (Cursor cursor = {.view = view}; cursor_next(&cursor, &run);)
        for (int64_t i = 0, together = run.stride == 1 && !mask ? run.count : 1; i < run.count; i += together)
            if (!mask || mask[cursor.done - run.count + i])
                view_put(view, run.offset + i * run.stride, together, dense, cursor.done - run.count + i);
}

void view_write(const WindowView *view, const void *dense, const bool *mask) {
    if (!view_has_addresses(view)) {
        write_bits(view, dense, mask);
        return;
    }
    int64_t size = view->size, done = 0;
    Run run;
    for (Cursor cursor = {.view = view}; cursor_next(&cursor, &run); done += run.count) {
        char *to = view->data + run.offset * size;
        const char *from = (const char *)dense + done * size;
        if (!mask)
            copy_elements(to, run.stride, from, 1, run.count, view->size);
        for (int64_t i = 0; mask && i < run.count; i++)
            if (mask[done + i])
                memcpy(to + i * run.stride * size, from + i * size, (size_t)size);
    }
}

void *operand_read(Machine *machine, Core *core, const Instruction *instruction, int operand, int area,
                   WindowView *view) {
    WindowView own;
    view = view ? view : &own;
    view_open(machine, core, instruction, operand, view);
    return view_read(machine, view, area);
}

void result_write(Machine *machine, Core *core, const Instruction *instruction, const void *dense) {
    WindowView view;
    view_open(machine, core, instruction, 0, &view);
    shadow_access(machine, core, &view, TOUCH_WRITE);
    view_write(&view, dense, NULL);
}
