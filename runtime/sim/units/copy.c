// Starts and finishes copies.
#include "sim/units/copy.h"

#include "sim/checks/poison.h"
#include "sim/checks/shadow.h"

#include <string.h>

struct Copy {
    WindowView to, from;
    CopyAccess access;
    int position;
    int64_t sent_at;
    bool has_moved, has_arrived;
    void *on_the_wire; // its elements, while they have been sent and not received
};

static void estimate(Machine *machine, const WindowView *to, const WindowView *from) {
    Instance *destination = to->instance;
    bool known =
        to->data && !to->unknown && !from->unknown && !from->instance->unknown && to->count == from->count;
    if (known)
        view_write(to, view_read(machine, from, 0), NULL);
    destination->unknown = !known || (destination->unknown && to->count < layout_count(&destination->layout));
}

// An element with no value leaves the destination's bytes alone, so no run shows what memory happened to
// hold.
static void move_data(Machine *machine, Copy *copy) {
    const void *elements = copy->on_the_wire ? copy->on_the_wire : view_read(machine, &copy->from, 0);
    view_write(&copy->to, elements, copy->access.initialized);
    copy->has_moved = true;
}

Copy *copy_start(Machine *machine, Core *core, const Instruction *instruction, const WindowView *to,
                 const WindowView *from) {
    if (machine->estimating) {
        estimate(machine, to, from);
        return NULL;
    }
    if (from->instance->buffer->kind == BUFFER_ALIAS)
        fault_malformed(machine, core, "copies from an alias");
    Copy *copy = HEAP_NEW(&machine->heap, Copy);
    copy->to = *to;
    copy->from = *from;
    copy->position = instruction->position;
    // SparseCore kernels often let every core write the same result. Such a copy's data moves at once, for
    // the next to be compared with; the shadow still keeps anyone from using it before the wait.
    bool is_sparse = core->id % machine->cores_of_device >= machine->object->chip->cores;
    CopyKind kind = {.is_remote = instruction->mnemonic == ISA_DMA_SEND, .may_repeat = is_sparse};
    copy->access = shadow_start_copy(machine, core, to, from, kind);
    if (copy->access.initialized)
        poison_refuse_stored(machine, core, from);
    if (kind.may_repeat)
        move_data(machine, copy);
    view_keep(machine, &copy->to);
    view_keep(machine, &copy->from);
    to->instance->copies_in_flight++;
    from->instance->copies_in_flight++;
    to->instance->last_copy = from->instance->last_copy = instruction->position;
    return copy;
}

int64_t copy_sent_at(const Copy *copy) {
    return copy->sent_at;
}

static _Noreturn void raise_too_early(Machine *machine, const Core *core, const Copy *copy) {
    int position = machine->entry->instructions[core->next - 1].position;
    fault_open(machine, position, "error");
    fault_say(machine, "this waits for a copy to '%s', which is not in scope here",
              copy->to.instance->buffer->name);
    fault_close(machine, position, "race", core->step);
    fault_say(machine, "\nnote: the copy is at ");
    fault_say_position(machine, copy->position);
    fault_say(machine, "\nhelp: declare that scratch as an operand of the kernel");
    fault_raise(machine, TILE_ERROR_RACE);
}

static void finish_destination(Machine *machine, const Core *core, Copy *copy) {
    if (copy->to.instance->is_early)
        raise_too_early(machine, core, copy);
    if (!copy->has_moved)
        move_data(machine, copy);
    shadow_finish_write(machine, core, &copy->access);
    copy->to.instance->copies_in_flight--;
    copy->has_arrived = true;
}

static void finish_source(Machine *machine, const Core *core, Copy *copy) {
    const WindowView *from = &copy->from;
    if (!copy->has_arrived)
        copy->on_the_wire = memcpy(heap_allocate(&machine->heap, from->count, from->size),
                                   view_read(machine, from, 0), (size_t)(from->count * from->size));
    shadow_finish_read(machine, core, &copy->access);
    from->instance->copies_in_flight--;
    copy->sent_at = core->clock[core->id];
}

void copy_finish(Machine *machine, const Core *core, Copy *copy, CopyEnds ends) {
    if (ends & COPY_DESTINATION)
        finish_destination(machine, core, copy);
    if (ends & COPY_SOURCE)
        finish_source(machine, core, copy);
    if (!copy->has_arrived || !copy->sent_at)
        return;
    view_release(machine, &copy->to);
    view_release(machine, &copy->from);
    heap_release(&machine->heap, copy->on_the_wire);
    heap_release(&machine->heap, copy);
}
