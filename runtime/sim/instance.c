// The lives of buffers: where their data is, and the limits on those with run-time extents.
#include "sim/checks/shadow.h"
#include "sim/timing/timing.h"

#include <inttypes.h>

void *machine_work(Machine *machine, int area, int64_t count, int64_t size) {
    int64_t bytes = saturating_multiply(count, size);
    if (!machine->work[area].data || bytes > machine->work[area].size) {
        heap_release(&machine->heap, machine->work[area].data);
        machine->work[area].data = heap_allocate(&machine->heap, bytes, 1);
        machine->work[area].size = bytes;
    }
    return machine->work[area].data;
}

static bool is_on_chip(const Buffer *buffer) {
    return buffer->memory == MEMORY_VMEM || buffer->memory == MEMORY_SMEM;
}

static void set_layout(Machine *machine, Instance *instance, const Layout *layout) {
    instance->layout = *layout;
    instance->storage = layout_storage(layout);
    layout_strides(layout, instance->strides);
    if (instance->storage > INT64_MAX / 32) // so that no offset overflows
        heap_fail(&machine->heap, TILE_ERROR_MEMORY, "error: '%s' is larger than any memory [memory]",
                  instance->buffer->name);
    if (machine->timing && instance->buffer->kind != BUFFER_VIEW)
        timing_buffer(machine->timing, instance);
}

static int64_t memory_bytes(const Entry *entry, MemoryKind memory) {
    if (memory != MEMORY_REGISTERS)
        return memory == MEMORY_VMEM ? entry->vmem_bytes : entry->smem_bytes;
    int64_t bytes = 0;
    for (const Buffer *buffer = entry->buffers; buffer < entry->buffers + entry->buffer_count; buffer++) {
        if (buffer->memory != MEMORY_REGISTERS)
            continue;
        Layout layout = buffer_layout(entry, buffer);
        int64_t end = buffer->address + buffer_bytes(buffer, &layout);
        bytes = end > bytes ? end : bytes;
    }
    return bytes;
}

static void give_data(Machine *machine, const Core *core, Instance *instance) {
    const Buffer *buffer = instance->buffer;
    instance->unknown = machine->estimating && !machine->steers[buffer - machine->entry->buffers];
    instance->owns_data = !instance->unknown && buffer->memory != MEMORY_REGISTERS &&
                          !(is_on_chip(buffer) && buffer_is_static(buffer));
    if (instance->owns_data) {
        instance->data =
            heap_allocate(&machine->heap, instance->storage * buffer->slots, dtype_size(buffer->dtype));
    } else if (!instance->unknown) {
        char **memory = &machine->memories[core->id][buffer->memory];
        if (!*memory)
            *memory = heap_allocate(&machine->heap, memory_bytes(machine->entry, buffer->memory), 1);
        instance->data = *memory + buffer->address;
    }
}

static void bind_operand(Machine *machine, const Core *core, Instance *instance) {
    int index = instance->buffer->source;
    IoRole role = machine->entry->parameters[index].role;
    set_layout(machine, instance, &machine->shapes[index]);
    instance->data = machine->arrays ? machine->arrays[index] : NULL;
    if (!instance->data) {
        give_data(machine, core, instance);
        instance->unknown |= machine->estimating && role != IO_ROLE_OUT;
    }
    if (role >= IO_ROLE_OUT && !machine->timing)
        shadow_create(machine, instance, role == IO_ROLE_INOUT);
}

static Layout layout_at_run_time(Machine *machine, const Core *core, const Buffer *buffer) {
    Layout layout = {.rank = buffer->rank, .sublanes = buffer->sublanes, .lanes = buffer->lanes};
    for (int axis = 0; axis < buffer->rank; axis++) {
        layout.shape[axis] = core_value(core, buffer->extents[axis]).i;
        if (layout.shape[axis] < 0 || layout.shape[axis] > INT32_MAX)
            fault_malformed(machine, core, "allocates a buffer whose extent is out of range");
    }
    return layout;
}

static int cells_per_element(Machine *machine, int index) {
    const Entry *entry = machine->entry;
    if (!machine->cell_bits) {
        machine->cell_bits = HEAP_ARRAY(&machine->heap, int, entry->buffer_count);
        for (int i = 0; i < entry->buffer_count; i++) {
            int bits = machine->cell_bits[i] = dtype_bits(entry->buffers[i].dtype);
            int *narrowest = &machine->cell_bits[entry_viewed_buffer(entry, i)];
            *narrowest = bits < *narrowest ? bits : *narrowest;
        }
    }
    return dtype_bits(entry->buffers[index].dtype) / machine->cell_bits[index];
}

void instance_shape_view(Machine *machine, Core *core, Instance *instance) {
    Layout layout = layout_at_run_time(machine, core, instance->buffer);
    set_layout(machine, instance, &layout);
}

Instance *instance_own(Machine *machine, Core *core, int index) {
    if (core->instances[index])
        return core->instances[index];
    Instance *instance = core->instances[index] = HEAP_NEW(&machine->heap, Instance);
    const Buffer *buffer = instance->buffer = &machine->entry->buffers[index];
    instance->cells = cells_per_element(machine, index);
    instance->live = buffer->kind < BUFFER_SCRATCH || buffer->kind > BUFFER_OUT_BLOCK;
    if (buffer->kind == BUFFER_OPERAND) {
        bind_operand(machine, core, instance);
    } else if (buffer_is_static(buffer)) {
        Layout layout = buffer_layout(machine->entry, buffer);
        set_layout(machine, instance, &layout);
    }
    if (buffer->kind == BUFFER_CONSTANT)
        instance->data = (char *)machine->object->arrays[buffer->source].bytes;
    else if (buffer->kind == BUFFER_TEMPORARY)
        give_data(machine, core, instance);
    else if (buffer->kind == BUFFER_ALIAS)
        instance->unknown = machine->estimating;
    if (buffer->memory == MEMORY_SEMAPHORE) {
        // Another core may signal these before this one has allocated them.
        semaphores_create(machine, instance);
        instance->next_semaphores = core->semaphore_instances;
        core->semaphore_instances = instance;
    }
    return instance;
}

static bool has_live(const Core *core, int index) {
    return core->instances[index] && core->instances[index]->live;
}

// The core itself, or the nearest above it that has the buffer; else the root.
static Core *holder_of(Core *core, int index) {
    while (core->parent && !has_live(core, index))
        core = core->parent;
    return core;
}

Instance *instance_find(Machine *machine, Core *core, int index) {
    if (has_live(core, index))
        return core->instances[index];
    BufferKind kind = machine->entry->buffers[index].kind;
    Instance *instance =
        instance_own(machine, kind >= BUFFER_TEMPORARY ? core : holder_of(core, index), index);
    if (!instance->live)
        fault_malformed(machine, core, "uses a buffer that is not allocated");
    return instance;
}

static _Noreturn void raise_gone(Machine *machine, const Core *core, const Core *peer, const Buffer *buffer) {
    int position = machine->entry->instructions[core->next - 1].position;
    const Step *device = machine->mesh ? machine->devices[core_device(machine, peer)].step : NULL;
    fault_open(machine, position, "error");
    fault_say(machine, "this copy is never waited for: '%s' has gone out of scope on ", buffer->name);
    fault_say_core(machine, core_fork_size(peer) > 1 ? peer->index : -1, device);
    fault_close(machine, position, "semaphore-leak", core->step);
    fault_raise(machine, TILE_ERROR_SEMAPHORE_LEAK);
}

// The peer may be behind, and have yet to allocate the buffer. Its life then begins now.
Instance *instance_of_peer(Machine *machine, Core *core, Core *peer, int index) {
    Instance *own = instance_find(machine, core, index);
    const Core *holder = holder_of(core, index);
    if (!holder->parent || own->buffer->kind >= BUFFER_TEMPORARY)
        return own;
    Core *owner = holder->is_sequencer && !peer->is_sequencer ? peer->parent : peer;
    if (!has_live(owner, index)) {
        if (!machine->guesses && (peer->state == CORE_ENDED || !buffer_is_static(own->buffer)))
            raise_gone(machine, core, peer, own->buffer);
        instance_allocate(machine, owner, index);
        owner->instances[index]->is_early = true;
    }
    return owner->instances[index];
}

static void say_buffer(Machine *machine, const Instance *instance) {
    const Buffer *buffer = instance->buffer;
    fault_say(machine, "\nnote: %" PRId64 " bytes: '%s', ", buffer_bytes(buffer, &instance->layout),
              buffer->name);
    if (buffer->slots > 1)
        fault_say(machine, "%d x ", buffer->slots);
    fault_say(machine, "%s[", dtype_name(buffer->dtype));
    for (int axis = 0; axis < buffer->rank; axis++)
        fault_say(machine, "%s%" PRId64, axis ? ", " : "", instance->layout.shape[axis]);
    fault_say(machine, "]");
    if (buffer->lanes)
        fault_say(machine, " in tiles of (%d, %d)", buffer->sublanes, buffer->lanes);
}

static _Noreturn void fault_limit(Machine *machine, Core *core, const Instance *instance, int64_t total,
                                  int64_t limit) {
    const Buffer *buffer = instance->buffer;
    bool is_vmem = buffer->memory == MEMORY_VMEM;
    fault_open(machine, buffer->position, "error");
    fault_say(machine, "with '%s' this needs %" PRId64 " bytes of %s, and the limit is %" PRId64,
              buffer->name, total, is_vmem ? "VMEM" : "SMEM", limit);
    fault_close(machine, buffer->position, is_vmem ? "vmem-limit" : "smem-limit", core->step);
    for (int i = 0; i < machine->entry->buffer_count; i++) {
        const Instance *other = core->instances[i] ? core->instances[i] : holder_of(core, i)->instances[i];
        if (other && (other->live || other == instance) && other->buffer->memory == buffer->memory &&
            buffer_has_memory(other->buffer) && !buffer_is_static(other->buffer))
            say_buffer(machine, other);
    }
    fault_say(machine, "\nnote: %" PRId64 " bytes: the buffers and temporaries of constant size",
              buffer->address);
    fault_say(machine, "\nhelp: give '%s' a @block%s", buffer->name,
              is_vmem ? ", or raise --vmem-limit" : ", or copy the part that is needed from hbm");
    fault_raise(machine, is_vmem ? TILE_ERROR_VMEM_LIMIT : TILE_ERROR_SMEM_LIMIT);
}

static void size_at_run_time(Machine *machine, Core *core, Instance *instance) {
    const Buffer *buffer = instance->buffer;
    Layout layout = layout_at_run_time(machine, core, buffer);
    if (is_on_chip(buffer)) {
        instance->layout = layout;
        int64_t bytes = buffer_bytes(buffer, &layout);
        int64_t total = saturating_add(bytes, buffer->address + core->dynamic_bytes[buffer->memory]);
        for (const Core *above = core->parent; above && above->id == core->id; above = above->parent)
            total = saturating_add(total, above->dynamic_bytes[buffer->memory]);
        int64_t limit = buffer->memory == MEMORY_VMEM ? machine->object->vmem_limit : CHIP_SMEM_BYTES;
        if (total > limit)
            fault_limit(machine, core, instance, total, limit);
        core->dynamic_bytes[buffer->memory] += bytes;
        if (machine->timing)
            timing_peak(machine->timing, buffer->memory, total);
    }
    set_layout(machine, instance, &layout);
    if (buffer->memory == MEMORY_SEMAPHORE)
        semaphores_create(machine, instance);
}

void instance_allocate(Machine *machine, Core *core, int index) {
    Instance *instance = instance_own(machine, core, index);
    if (instance->is_early) {
        instance->is_early = false;
        return;
    }
    instance_free(machine, core, index);
    if (!buffer_is_static(instance->buffer))
        size_at_run_time(machine, core, instance);
    instance->live = true;
    if (instance->buffer->memory == MEMORY_SEMAPHORE)
        return;
    give_data(machine, core, instance);
    if (!machine->timing)
        shadow_create(machine, instance, false);
}

void instance_free(Machine *machine, Core *core, int index) {
    Instance *instance = core->instances[index];
    if (!instance || !instance->live)
        return;
    const Buffer *buffer = instance->buffer;
    if (buffer->memory == MEMORY_SEMAPHORE)
        semaphores_check(machine, core, instance, false);
    if (instance->copies_in_flight) {
        fault_open(machine, instance->last_copy, "error");
        fault_say(machine, "a copy is still in flight when '%s' goes out of scope", buffer->name);
        fault_close(machine, instance->last_copy, "semaphore-leak", core->step);
        fault_say(machine, "\nhelp: wait for it with copy_wait before the block ends");
        fault_raise(machine, TILE_ERROR_SEMAPHORE_LEAK);
    }
    if (is_on_chip(buffer) && !buffer_is_static(buffer))
        core->dynamic_bytes[buffer->memory] -= buffer_bytes(buffer, &instance->layout);
    if (instance->owns_data)
        heap_release(&machine->heap, instance->data);
    shadow_destroy(machine, instance);
    heap_release(&machine->heap, instance->poison);
    instance->poison = NULL;
    instance->data = NULL;
    instance->live = instance->owns_data = instance->is_early = false;
}
