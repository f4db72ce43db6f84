// Composes faults and warnings in the form of the compiler's diagnostics.
#include "sim/machine.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

void fault_say(Machine *machine, const char *format, ...) {
    size_t used = strlen(machine->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(machine->text + used, sizeof machine->text - used, format, arguments);
    va_end(arguments);
}

void fault_say_position(Machine *machine, int index) {
    const SourcePosition *position = &machine->object->positions[index];
    if (position->line)
        fault_say(machine, "%s:%d:%d", machine->object->files[position->file], position->line,
                  position->column);
    else
        fault_say(machine, "tilec");
}

void fault_say_excerpt(Machine *machine, int position) {
    const char *excerpt = machine->object->positions[position].excerpt;
    if (*excerpt)
        fault_say(machine, "\n%.*s", (int)strlen(excerpt) - 1, excerpt);
}

void fault_say_element(Machine *machine, const Instance *instance, int64_t offset) {
    int64_t coordinates[DTYPE_MAX_RANK];
    layout_coordinates(&instance->layout, offset / instance->cells % instance->storage, coordinates);
    fault_say(machine, "'%s'", instance->buffer->name);
    for (int axis = 0; axis < instance->layout.rank; axis++)
        fault_say(machine, "%s%" PRId64 "%s", axis ? ", " : "[", coordinates[axis],
                  axis == instance->layout.rank - 1 ? "]" : "");
}

static void say_indices(Machine *machine, const char *before, const Step *step) {
    for (int axis = 0; axis < step->grid->axis_count; axis++)
        fault_say(machine, "%s%s = %d", axis ? ", " : before, step->grid->names[axis], step->index[axis]);
}

bool fault_say_device(Machine *machine, const char *before, const Step *step) {
    while (step && !step->is_device)
        step = step->parent;
    if (step)
        say_indices(machine, before, step);
    return step;
}

void fault_say_core(Machine *machine, int index, const Step *step) {
    if (index >= 0)
        fault_say(machine, "core %d", index);
    fault_say_device(machine, index >= 0 ? " of device " : "device ", step);
}

void fault_say_step(Machine *machine, const char *before, const Step *innermost) {
    for (int depth = 0; innermost && depth <= innermost->depth; depth++) {
        const Step *step = innermost;
        while (step->depth > depth)
            step = step->parent;
        if (step->begun && step->grid->axis_count) {
            say_indices(machine, before, step);
            before = ", ";
        }
    }
}

void fault_open(Machine *machine, int position, const char *severity) {
    machine->text[0] = 0;
    fault_say_position(machine, position);
    fault_say(machine, ": %s: ", severity);
}

void fault_close(Machine *machine, int position, const char *code, const Step *step) {
    fault_say(machine, " [%s]", code);
    fault_say_excerpt(machine, position);
    bool has_device = fault_say_device(machine, "\nnote: on device ", step);
    fault_say_step(machine, has_device ? ", at grid step " : "\nnote: at grid step ", step);
}

char *fault_keep(Machine *machine) {
    size_t size = strlen(machine->text) + 1;
    return memcpy(heap_allocate(&machine->heap, (int64_t)size, 1), machine->text, size);
}

void fault_raise(Machine *machine, int status) {
    bool is_later = machine->suspicion && status != TILE_ERROR_RACE;
    tile_error_set(is_later ? machine->suspicion : machine->text);
    heap_unwind(&machine->heap, is_later ? TILE_ERROR_UNINITIALIZED : status);
}

void fault_malformed(Machine *machine, const Core *core, const char *problem) {
    heap_fail(&machine->heap, TILE_ERROR_OBJECT, "error: the object is malformed: instruction %d %s [io]",
              core->next - 1, problem);
}
