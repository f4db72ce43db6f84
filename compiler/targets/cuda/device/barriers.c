// Places barriers, in the one pass that emits the code. A statement that reads what another thread may still
// be writing, or writes what it may still be using, waits for the whole block first. At the end of a loop's
// body, what is pending is checked against what the next pass does before its own first barrier.
#include "targets/cuda/device/hopper.h"

// A longer list is ended by a barrier, which keeps the checks linear.
enum { MOST_PENDING = 64 };

void device_barrier(Device *device) {
    if (device->hopper)
        hopper_barrier(device);
    else
        ptx(&device->emitter, PTX_COLLECTIVE, NULL, "bar.sync 0;", 0, NULL);
    device->hazards = (Hazards){.covered_loops = device->passes.count};
}

static bool conflicts(const Touches *touches, Touch touch) {
    for (int i = 0; i < touches->count; i++) {
        Touch other = touches->items[i];
        if ((touch.is_write || other.is_write) && touch.where.memory == other.where.memory &&
            touch.where.begin < other.where.end && other.where.begin < touch.where.end)
            return true;
    }
    return false;
}

static void add_touch(Arena *arena, Touches *touches, Touch touch) {
    for (int i = 0; i < touches->count; i++)
        if (memcmp(&touches->items[i].where, &touch.where, sizeof touch.where) == 0) {
            touches->items[i].is_write |= touch.is_write;
            return;
        }
    VEC_PUSH(arena, touches, touch);
}

void device_await_writes(Device *device) {
    for (int i = 0; i < device->hazards.pending.count; i++)
        if (device->hazards.pending.items[i].is_write)
            device_barrier(device);
}

void device_await(Device *device, const DeviceRef *ref, bool is_write) {
    Touch touch = {ref->array->footprint, is_write};
    if (!touch.where.memory)
        return;
    if (conflicts(&device->hazards.pending, touch) || device->hazards.pending.count > MOST_PENDING)
        device_barrier(device);
    for (int loop = device->hazards.covered_loops; loop < device->passes.count; loop++)
        add_touch(device->emitter.arena, &device->passes.items[loop].exposed, touch);
}

void device_touch(Device *device, const DeviceRef *ref, bool is_write) {
    if (ref->array->footprint.memory)
        add_touch(device->emitter.arena, &device->hazards.pending, (Touch){ref->array->footprint, is_write});
}

void device_order_nest(Device *device, const NestUses *uses) {
    for (int i = 0; i < uses->uses.count; i++)
        device_await(device, device_ref(device, uses->uses.items[i].ref), uses->uses.items[i].is_write);
    for (int i = 0; i < uses->uses.count; i++)
        device_touch(device, device_ref(device, uses->uses.items[i].ref), uses->uses.items[i].is_write);
}

static void join(Arena *arena, Hazards *into, const Hazards *other) {
    for (int i = 0; i < other->pending.count; i++)
        add_touch(arena, &into->pending, other->pending.items[i]);
    into->covered_loops = (int)least(into->covered_loops, other->covered_loops);
}

void device_emit_control(Device *device, const Op *op) {
    Hazards *outer = device->branches, ends = {.covered_loops = device->passes.count};
    if (op->opcode == OP_FOR) // it may not run at all
        join(device->emitter.arena, &ends, &device->hazards);
    device->branches = &ends;
    emit_control(&device->emitter, op);
    device->branches = outer;
    device->hazards = ends;
}

// A `while` ends after its test, and an `if` after either branch.
void device_emit_region(Emitter *e, const Region *region) {
    Device *device = device_of(e);
    const Op *op = region->parent;
    Hazards at_start = {.covered_loops = device->hazards.covered_loops};
    join(e->arena, &at_start, &device->hazards);
    device_emit_statements(device, region);
    if (op->opcode == OP_IF || (op->opcode == OP_WHILE && region == op->regions.items[0]))
        join(e->arena, device->branches, &device->hazards);
    if (op->opcode == OP_IF)
        device->hazards = at_start;
}

void device_begin_pass(Emitter *e, const Op *loop, int64_t trips) {
    Device *device = device_of(e);
    VEC_PUSH(e->arena, &device->passes, (OpenPass){.is_only = trips == 1});
    if (device->mesh && loop->opcode == OP_WHILE)
        mesh_poll(device);
}

void device_end_pass(Emitter *e, const Op *loop) {
    (void)loop;
    Device *device = device_of(e);
    const OpenPass *pass = &device->passes.items[device->passes.count - 1];
    for (int i = 0; i < pass->exposed.count && !pass->is_only; i++)
        if (conflicts(&device->hazards.pending, pass->exposed.items[i]))
            device_barrier(device);
    device->passes.count--;
    if (device->branches)
        join(e->arena, device->branches, &device->hazards);
}
