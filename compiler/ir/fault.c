// The words of run-time faults.
#include "ir/fault.h"

#include "ir/access.h"
#include "ir/devices.h"

#include <inttypes.h>

Message fault_block_outside(Arena *arena, const Op *grid, int binding, int axis) {
    BlockAxis block = grid->as.grid->bindings.items[binding].block[axis];
    const char *what = "index {}", *length = size_text(arena, ir_block_length(arena, grid, binding, axis));
    if (block.kind == BLOCK_SIZED)
        what = arena_format(arena, "block {} of size %s", length);
    else if (block.kind == BLOCK_ELEMENT)
        what = arena_format(arena, "the window of %s from {}", length);
    return (Message){.code = "bounds",
                     .format = arena_format(arena, "%s is outside axis %d of '%s', whose extent is {}", what,
                                            axis, ir_grid_block(grid, binding)->name)};
}

Message fault_overflow(Arena *arena, const Op *op) {
    Elementwise operation = op->as.elementwise.operation;
    bool is_size = op->as.elementwise.overflow == OVERFLOW_SIZE;
    int sign = operation == ELEMENTWISE_ADD ? '+' : operation == ELEMENTWISE_SUB ? '-' : '*';
    return (Message){.code = is_size ? "shape" : "bounds",
                     .format = arena_format(arena, "{} %c {} overflows i32 in %s", sign,
                                            is_size ? "a size" : "an index map")};
}

Message fault_bad_extent(Arena *arena, const Value *ref, int axis) {
    const char *format = arena_format(arena, "axis %d of '%s', %s, has extent {}, outside 0 to %" PRId64,
                                      axis, ref->name, type_describe(arena, ref->type), LIMIT_EXTENT);
    return (Message){.code = "shape", .format = format};
}

static void print_index(Text *out, const char *name, Value *index, Values *indices) {
    text_format(out, "%s%s = {}", out->length ? ", " : "", name);
    VEC_PUSH(out->arena, indices, index);
}

// Only the ops that come before any that can fault are searched. An index that nothing uses may be gone.
static void print_replaced_indices(Text *out, const Region *region, const char *names, Values *indices) {
    for (const char *end; (end = strchr(names, FAULT_INDEX_SEPARATOR)); names = end + 1) {
        const char *name = arena_string(out->arena, names, (size_t)(end - names));
        for (const Op *op = region->first; op->results.count == 1 && !op->regions.count && !ir_effects(op);
             op = op->next)
            if (ir_result(op)->name && strcmp(ir_result(op)->name, name) == 0 &&
                ir_result(op)->type->dtype == DTYPE_I32 && type_is_scalar(ir_result(op)->type)) {
                print_index(out, name, ir_result(op), indices);
                break;
            }
    }
}

static void print_step(Text *out, const Region *region, Values *indices) {
    const Op *op = region->parent;
    if (!op)
        return;
    print_step(out, op->parent, indices);
    int count = op->opcode == OP_GRID ? op->as.grid->axis_count : op->opcode == OP_FOR && op->as.is_grid_axis;
    for (int axis = 0; axis < count; axis++) {
        const char *name = op->regions.items[0]->arguments.items[axis]->name;
        if (name && strchr(name, FAULT_INDEX_SEPARATOR))
            print_replaced_indices(out, region, name, indices);
        else
            print_index(out, name ? name : "index", region->arguments.items[axis], indices);
    }
}

const char *fault_grid_step(Arena *arena, const Region *region, Values *indices) {
    Text text = {.arena = arena};
    print_step(&text, region, indices);
    return text_string(&text);
}

const char *fault_device(Arena *arena, const Region *region, Values *indices) {
    Text text = {.arena = arena};
    Devices mesh = region->parent ? ir_devices_of(region->parent) : (Devices){0};
    for (int axis = 0; axis < mesh.rank; axis++) {
        Value *index = ir_device_index(&mesh, axis);
        print_index(&text, index->name ? index->name : "index", index, indices);
    }
    return text_string(&text);
}

Message fault_endless_wait(Arena *arena, const Value *semaphore) {
    return (Message){.code = "deadlock",
                     .format =
                         arena_format(arena, "nothing can end this wait: '%s' holds {}, and {} %s needed",
                                      ir_view_root(semaphore)->name,
                                      semaphore->type->dtype == DTYPE_SEM ? "is" : "bytes are")};
}

Message fault_semaphore_leak(Arena *arena, const Value *semaphore) {
    const char *format = semaphore->type->dtype == DTYPE_SEM
                             ? "this signal is never waited for: '%s' holds {} when it goes out of scope"
                             : "this copy is never waited for: '%s' holds {} bytes when it goes out of scope";
    return (Message){.code = "semaphore-leak", .format = arena_format(arena, format, semaphore->name)};
}
