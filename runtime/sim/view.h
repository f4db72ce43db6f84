// Windows with their registers read: where each element lies, and moving elements to and from dense arrays.
#ifndef SIM_VIEW_H
#define SIM_VIEW_H

#include "sim/machine.h"

typedef struct ViewAxis {
    int64_t extent, start, step;
    int64_t limit; // the buffer's extent
    Stride stride;
} ViewAxis;

// Offsets count elements from `data`. A view of a scalar points into itself, and so cannot be copied.
//
// In a window on a reshaped or bitcast ref, they count in a dense array that is nowhere, whose bits are those
// of `source`. Its `instance` and `data` are the real buffer's, and view_locate leads there.
typedef struct WindowView {
    const Window *window;
    Instance *instance; // NULL for a scalar
    Instance *holder;   // of its bytes: the same, but for an alias
    struct WindowView *source;
    char *data;
    Dtype dtype;
    int size; // of an element
    int rank, slot;
    int64_t count;
    int64_t base; // what the slot and the dropped axes add to every offset; -1 if they are outside
    bool unknown; // in an estimate: its place or its contents
    DtypeElement scalar;
    ViewAxis axes[DTYPE_MAX_RANK];
} WindowView;

// The core that a copy is for. The axes of `buffer` that have a bit in `axes` start where its registers say.
typedef struct Peer {
    Core *core;
    int buffer;
    unsigned axes;
} Peer;

// The view of an instruction's operand. Every element is inside the buffer, or it faults.
void view_open(Machine *machine, Core *core, const Instruction *instruction, int operand, WindowView *view);
// The same place in another core's memory.
void view_open_on(Machine *machine, Core *core, const Window *window, const Peer *peer, WindowView *view);
// As view_open, but it may reach outside.
void view_open_unchecked(Machine *machine, Core *core, const Instruction *instruction, int operand,
                         WindowView *view);
_Noreturn void view_fault_outside(Machine *machine, const Core *core, const WindowView *view);

// What position `index` of an axis adds to an offset; -1 if it is outside the buffer.
int64_t view_axis_offset(const ViewAxis *axis, int64_t index);
// Whether it is all of one slot, in the buffer's own order.
bool view_is_whole(const WindowView *view);

// Gives a view its own copy of its sources, so that it outlasts the instruction; and frees that.
void view_keep(Machine *machine, WindowView *view);
void view_release(Machine *machine, WindowView *view);

// Some bits that are next to one another, from `data`.
typedef struct Stretch {
    int64_t first, count;
} Stretch;

static inline Stretch view_bits(const WindowView *view, int64_t offset, int64_t count) {
    return (Stretch){offset * dtype_bits(view->dtype), count * dtype_bits(view->dtype)};
}

// Where the beginning of a stretch of the view's offsets really is: as much of it as is contiguous there.
Stretch view_locate(const WindowView *view, Stretch stretch);

// Whether an offset is just an index into `data`, and into the shadow.
static inline bool view_is_direct(const WindowView *view) {
    return !view->source && (!view->holder || view->holder->cells == 1);
}

// Takes as much off the front of `rest` as is contiguous. Gives its first cell of the shadow, and how many it
// has.
int64_t view_next_cells(const WindowView *view, Stretch *rest, int64_t *count);
// The first cell of an element.
int64_t view_cell(const WindowView *view, int64_t offset);

// Between `count` elements from an offset, and those from `index` of a dense array.
void view_get(const WindowView *view, int64_t offset, int64_t count, void *dense, int64_t index);
void view_put(const WindowView *view, int64_t offset, int64_t count, const void *dense, int64_t index);

// What a copy of it adds to a semaphore.
static inline int64_t view_bytes(const WindowView *view) {
    return dtype_is_packed(view->dtype) ? view->count / 2 : saturating_multiply(view->count, view->size);
}

// Whether each element is `size` bytes at `data + offset * size`.
static inline bool view_has_addresses(const WindowView *view) {
    return !view->source && !dtype_is_packed(view->dtype);
}

// Elements that are evenly spaced in memory.
typedef struct Run {
    int64_t offset, stride, count;
} Run;

// Walks a view in row-major order: `for (Cursor cursor = {.view = view}; cursor_next(&cursor, &run);)`.
typedef struct Cursor {
    const WindowView *view;
    int64_t done, row;
    int64_t index[DTYPE_MAX_RANK];
} Cursor;

bool cursor_next(Cursor *cursor, Run *run);

void copy_elements(void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t count,
                   int size);
// The elements, dense, in one of the machine's work areas.
void *view_read(Machine *machine, const WindowView *view, int area);
// Only where `mask` is true, if there is one.
void view_write(const WindowView *view, const void *dense, const bool *mask);

// An operand that is a value, read into a work area. `view` may be NULL.
void *operand_read(Machine *machine, Core *core, const Instruction *instruction, int operand, int area,
                   WindowView *view);
// Checks and writes operand 0.
void result_write(Machine *machine, Core *core, const Instruction *instruction, const void *dense);

#endif
