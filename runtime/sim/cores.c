// Devices and their cores: forks, joins, barriers, and what each core knows of the others.
#include "sim/machine.h"
#include "sim/timing/timing.h"

#include <math.h>
#include <string.h>

void clock_merge(const Machine *machine, int64_t *clock, const int64_t *other) {
    for (int id = 0; id < machine->core_count; id++)
        if (other[id] > clock[id])
            clock[id] = other[id];
}

static void prepare(Machine *machine, Core *core, int id) {
    const Entry *entry = machine->entry;
    core->id = id;
    core->handler = -1;
    core->state = CORE_RUNNING;
    core->child_count = 0;
    if (core->registers)
        return;
    core->instances = heap_allocate(&machine->heap, entry->buffer_count, sizeof(Instance *));
    core->registers =
        HEAP_ARRAY(&machine->heap, Cell, (int64_t)entry->constant_count + entry->register_count) +
        entry->constant_count;
    for (int i = 0; i < entry->constant_count; i++)
        core->registers[~i].value.i = entry->constants[i];
    core->clock = HEAP_ARRAY(&machine->heap, int64_t, machine->core_count);
    core->clock[id] = 1;
}

// The first of a fork's cores, counted on their chip.
static int first_core(const Machine *machine, const Instruction *fork) {
    bool is_sparse = fork->operands[2] == CORE_SPARSE_SCALAR || fork->operands[2] == CORE_SPARSE_VECTOR;
    return is_sparse ? machine->object->chip->cores : 0;
}

void cores_prepare(Machine *machine) {
    const Entry *entry = machine->entry;
    machine->device_count = machine->cores_of_device = 1;
    machine->receives = HEAP_ARRAY(&machine->heap, bool, entry->buffer_count);
    for (const Instruction *at = entry->instructions; at < entry->instructions + entry->instruction_count;
         at++) {
        if (at->mnemonic == ISA_FORK && first_core(machine, at) + at->operands[1] > machine->cores_of_device)
            machine->cores_of_device = first_core(machine, at) + at->operands[1];
        else if (at->mnemonic == ISA_DEVICES && instruction_devices(at) > machine->device_count)
            machine->device_count = (int)instruction_devices(at);
        else if (at->mnemonic == ISA_DMA_SEND)
            machine->receives[instruction_window(entry, at, 2)->buffer] = true;
    }
    machine->core_count = machine->device_count * machine->cores_of_device;
    machine->devices = HEAP_ARRAY(&machine->heap, Core, machine->device_count);
    machine->cores = HEAP_ARRAY(&machine->heap, Core, machine->core_count);
    machine->leaves = heap_allocate(&machine->heap, machine->core_count, sizeof(Core *));
    machine->memories = heap_allocate(&machine->heap, machine->core_count, sizeof *machine->memories);
    machine->sequencer.is_sequencer = true;
    prepare(machine, &machine->sequencer, 0);
}

// Each of the cores learns all that the others have done, and starts a new tick.
static void synchronize(Machine *machine, Core *const *cores, int count) {
    double time = 0;
    for (int i = 0; i < count; i++) {
        clock_merge(machine, cores[0]->clock, cores[i]->clock);
        time = machine->timing ? fmax(time, timing_now(machine->timing, cores[i])) : 0;
    }
    for (int i = count - 1; i >= 0; i--) {
        clock_merge(machine, cores[i]->clock, cores[0]->clock);
        cores[i]->clock[cores[i]->id]++;
        if (machine->timing)
            timing_wait_until(machine->timing, cores[i], time);
    }
}

static void synchronize_children(Machine *machine, Core *parent, bool with_parent) {
    Core *cores[CHIP_MAX_DEVICES + 1];
    for (int i = 0; i < parent->child_count; i++)
        cores[i] = &parent->children[i];
    cores[parent->child_count] = parent;
    synchronize(machine, cores, parent->child_count + with_parent);
}

// Child `i` gets the id `first + i * stride`, and finds `i` in the register `index`.
static void start_children(Machine *machine, Core *parent, int first, int stride, Register index) {
    for (int i = 0; i < parent->child_count; i++) {
        Core *child = &parent->children[i];
        prepare(machine, child, first + i * stride);
        child->parent = parent;
        child->index = i;
        child->next = parent->next;
        memcpy(child->registers, parent->registers, (size_t)machine->entry->register_count * sizeof(Cell));
        child->registers[index] = (Cell){.value.i = i};
    }
    synchronize_children(machine, parent, true);
    parent->state = CORE_FORKED;
}

void cores_fork(Machine *machine, Core *parent, const Instruction *instruction) {
    if (!parent->is_sequencer)
        fault_malformed(machine, parent, "forks inside a fork");
    int first = parent->id + first_core(machine, instruction), count = instruction->operands[1];
    parent->children = &machine->cores[first];
    parent->child_count = count;
    machine->taking_turns |= count > 1 && parent->step && parent->step->grid->parallel_count == 0;
    for (int i = 0; i < count; i++)
        parent->children[i].step = step_retain(parent->step);
    start_children(machine, parent, first, 1, instruction->operands[0]);
}

void cores_fork_devices(Machine *machine, Core *parent, const Instruction *instruction) {
    if (parent->parent)
        fault_malformed(machine, parent, "forks inside a fork");
    parent->children = machine->devices;
    parent->child_count = (int)instruction_devices(instruction);
    machine->mesh = instruction;
    machine->taking_turns = true;
    for (int i = 0; i < parent->child_count; i++) {
        parent->children[i].is_sequencer = true;
        parent->children[i].step = step_of_device(machine, instruction, i);
    }
    start_children(machine, parent, 0, machine->cores_of_device, instruction->operands[1]);
}

// A core may be signalled until the last of all has ended.
static void check_semaphores(Machine *machine, const Core *parent) {
    for (const Core *core = parent->children; core < parent->children + parent->child_count; core++) {
        for (const Instance *instance = core->semaphore_instances; instance;
             instance = instance->next_semaphores)
            semaphores_check(machine, core, instance, true);
        check_semaphores(machine, core);
    }
}

void cores_join(Machine *machine, Core *parent) {
    if (!parent->parent) {
        check_semaphores(machine, parent);
        machine->taking_turns = false;
        machine->mesh = NULL;
        machine->barrier = NULL;
    }
    synchronize_children(machine, parent, true);
    parent->next = parent->children->next;
    parent->state = CORE_RUNNING;
    for (Core *core = parent->children; core < parent->children + parent->child_count; core++) {
        step_release(machine, core->step);
        core->step = NULL;
        if (machine->entry->instructions[core->next - 1].mnemonic != ISA_JOIN)
            parent->state = CORE_ENDED;
    }
}

void cores_barrier(Machine *machine, Core *core) {
    if (core->is_sequencer)
        return;
    Core *parent = core->parent;
    core->state = CORE_AT_BARRIER;
    for (int i = 0; i < parent->child_count; i++)
        if (parent->children[i].state != CORE_AT_BARRIER)
            return;
    synchronize_children(machine, parent, false);
    for (int i = 0; i < parent->child_count; i++)
        parent->children[i].state = CORE_RUNNING;
}

// They do begin together, which lets each find the others' buffers. With a barrier semaphore their clocks do
// not show it.
void cores_begin(Machine *machine, Core *const *cores, int count) {
    for (int i = 0; i < count; i++) {
        Core *core = cores[i];
        if (core->state == CORE_ENDED)
            continue;
        const Instruction *begin = &machine->entry->instructions[core->next - 1];
        machine->barrier = begin->count ? &machine->entry->buffers[begin->operands[0]] : NULL;
        core->state = CORE_RUNNING;
        core->begun_at = ++core->clock[core->id];
    }
    if (!machine->barrier)
        synchronize(machine, cores, count);
}

Core *cores_find_peer(Machine *machine, Core *core, Register index, const Register *device) {
    int64_t number = device ? core_value(core, *device).i : core_device(machine, core);
    int64_t place = core_value(core, index).i;
    if (number >= 0 && number < (machine->mesh ? machine->sequencer.child_count : 1)) {
        Core *sequencer = machine->mesh ? &machine->devices[number] : &machine->sequencer;
        // A device whose grid is empty forks no cores.
        if (core->is_sequencer || !sequencer->child_count)
            return sequencer;
        if (place >= 0 && place < sequencer->child_count)
            return &sequencer->children[place];
    }
    if (!machine->estimating)
        fault_malformed(machine, core, "names a core that is not there");
    return NULL;
}

// Only a warning, since the harm is to whatever that device ran before, which the call does not show.
void cores_check_begun(Machine *machine, const Core *core, const Core *peer, const Buffer *buffer) {
    if (!machine->barrier || machine->barrier == buffer || machine->timing || machine->early_access ||
        core_device(machine, core) == core_device(machine, peer))
        return;
    const Core *first = peer->is_sequencer ? peer : peer->parent->children;
    for (const Core *other = first; other < first + core_fork_size(peer); other++)
        if (core->clock[other->id] >= other->begun_at)
            return;
    int position = machine->entry->instructions[core->next - 1].position;
    fault_open(machine, position, "warning");
    fault_say(machine, "this reaches '%s' on ", buffer->name);
    fault_say_device(machine, "device ", machine->devices[core_device(machine, peer)].step);
    fault_say(machine, ", which may still be in an earlier kernel");
    fault_close(machine, position, "early-access", core->step);
    fault_say(machine, "\nhelp: have that device signal this one's '%s', and wait for that first",
              machine->barrier->name);
    machine->early_access = fault_keep(machine);
}
