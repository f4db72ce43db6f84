// The shadow of a buffer. Elements with the same history share one record, and a line of 128 elements that
// all share one stores it once. So an access to a tile costs a few operations for each row of lanes, and
// checks each distinct history once, while single elements are still told apart.
#include "sim/checks/shadow.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { LINE = CHIP_LANES };

// A history. It never changes, but for the note of what the latest touch turned it into.
typedef struct Record {
    int64_t references;
    int64_t touched_by;
    struct Record *successor;
    bool initialized;
    Access *write;
    int read_count; // since the write, without those that a later one stands for
    Access *reads[];
} Record;

typedef struct Line {
    Record *record; // NULL stands for the shadow's first
    Record **cells; // if its elements differ
} Line;

// Another step's access to the memory that a slot now stands for.
typedef struct Rival {
    Access *access;
    char element[160];
} Rival;

typedef struct Shadow {
    Record *first;
    Rival rivals[2]; // a pipeline takes turns with two slots, however many it has room for
    int64_t line_count;
    Line lines[];
} Shadow;

static Access *access_retain(Access *access) {
    if (access)
        access->references++;
    return access;
}

static void access_release(Machine *machine, Access *access) {
    if (!access || --access->references)
        return;
    step_release(machine, access->step);
    heap_release(&machine->heap, access);
}

static Record *record_new(Machine *machine, bool initialized, Access *write, int reads) {
    Record *record =
        heap_allocate(&machine->heap, 1, (int64_t)(sizeof(Record) + (size_t)reads * sizeof(Access *)));
    record->initialized = initialized;
    record->write = access_retain(write);
    return record;
}

static void record_release(Machine *machine, Record *record, int64_t count) {
    if (!record || (record->references -= count))
        return;
    access_release(machine, record->write);
    for (int i = 0; i < record->read_count; i++)
        access_release(machine, record->reads[i]);
    heap_release(&machine->heap, record);
}

void shadow_create(Machine *machine, Instance *instance, bool initialized) {
    int64_t lines = (instance->storage * instance->cells * instance->buffer->slots + LINE - 1) / LINE;
    instance->shadow =
        heap_allocate(&machine->heap, 1, (int64_t)sizeof(Shadow) + lines * (int64_t)sizeof(Line));
    instance->shadow->line_count = lines;
    instance->shadow->first = record_new(machine, initialized, NULL, 0);
    instance->shadow->first->references = 1;
}

// How many cells from `at` on, up to `end`, are the same.
static int same_cells(Record *const *cells, int at, int end) {
    int next = at + 1;
    while (next < end && cells[next] == cells[at])
        next++;
    return next - at;
}

void shadow_destroy(Machine *machine, Instance *instance) {
    Shadow *shadow = instance->shadow;
    if (!shadow)
        return;
    for (Line *line = shadow->lines; line < shadow->lines + shadow->line_count; line++) {
        record_release(machine, line->record, 1);
        for (int at = 0, count; line->cells && at < LINE; at += count) {
            count = same_cells(line->cells, at, LINE);
            record_release(machine, line->cells[at], count);
        }
        heap_release(&machine->heap, line->cells);
    }
    record_release(machine, shadow->first, 1);
    access_release(machine, shadow->rivals[0].access);
    access_release(machine, shadow->rivals[1].access);
    heap_release(&machine->heap, shadow);
    instance->shadow = NULL;
}

static const Record *record_at(const Shadow *shadow, int64_t offset) {
    const Line *line = &shadow->lines[offset / LINE];
    const Record *record = line->cells ? line->cells[offset % LINE] : line->record;
    return record ? record : shadow->first;
}

static bool is_writing(const Touch *touch) {
    return touch->kind == TOUCH_WRITE || touch->kind == TOUCH_CLEAR;
}

static Access *touch_access(Touch *touch) {
    if (touch->access)
        return touch->access;
    Core *core = touch->core;
    touch->access = HEAP_NEW(&touch->machine->heap, Access);
    *touch->access = (Access){.references = 1,
                              .position = touch->view->window->position,
                              .step = step_retain(core->step),
                              .is_staging = touch->view->window->is_staging,
                              .core = core->id,
                              .core_index = core_fork_size(core) > 1 ? core->index : -1,
                              .tick = core->clock[core->id]};
    return touch->access;
}

static bool is_ordered(const Touch *touch, const Access *earlier) {
    const int64_t *clock = touch->core->clock;
    return (!earlier->in_flight && earlier->tick <= clock[earlier->core]) ||
           (earlier->received_at && earlier->received_at <= clock[earlier->receiver]);
}

static const Step *rival_step(const Touch *touch, const Access *earlier, int *axis) {
    if (earlier->is_staging || touch->view->window->is_staging)
        return NULL;
    return step_rival(touch->core->step, earlier->step, axis);
}

static void open_race(Touch *touch) {
    const Access *own = touch_access(touch);
    fault_open(touch->machine, own->position, "error");
    fault_say(touch->machine, "this %s%s ", own->is_copy ? "copy's " : "",
              is_writing(touch) ? "write to" : "read of");
}

// A block that parallel steps share has the code that it has on every target.
static _Noreturn void raise_race(Touch *touch, const Access *other, bool shares_block) {
    Machine *machine = touch->machine;
    fault_close(machine, touch->access->position, shares_block ? "parallel" : "race", touch->core->step);
    fault_say(machine, "\nnote: the other access is at ");
    fault_say_position(machine, other->position);
    if (machine->mesh || (other->core_index >= 0 && other->core != touch->core->id)) {
        fault_say(machine, ", on ");
        fault_say_core(machine, other->core_index, other->step);
    }
    fault_say_step(machine, ", at grid step ", other->step);
    fault_say_excerpt(machine, other->position);
    int axis;
    const Step *step = rival_step(touch, other, &axis);
    if (step)
        fault_say(machine,
                  "\nhelp: the steps differ in '%s', which is declared parallel: drop 'parallel', or give "
                  "each step elements of its own",
                  step->grid->names[axis]);
    else if (touch->access->is_remote && is_writing(touch))
        fault_say(machine,
                  "\nhelp: have the receiver signal when it is ready for this copy, and copy_wait for "
                  "it before it uses the data");
    else if (other->in_flight)
        fault_say(machine, "\nhelp: that copy is still in flight: copy_wait for it first, and for every "
                           "other copy on its semaphore");
    else
        fault_say(machine, "\nhelp: order the two with %ssignal and wait",
                  machine->mesh ? "" : "barrier(), or with ");
    fault_raise(machine, shares_block ? TILE_ERROR_PARALLEL : TILE_ERROR_RACE);
}

// The kernel is over, and its own copies are writing back a buffer that a copy from elsewhere has yet to
// fill.
static _Noreturn void raise_unawaited(const Touch *touch, const Access *copy) {
    Machine *machine = touch->machine;
    fault_open(machine, copy->position, "error");
    fault_say(machine, "this copy is never waited for: '%s' goes out of scope on ",
              touch->view->instance->buffer->name);
    fault_say_core(machine, core_fork_size(touch->core) > 1 ? touch->core->index : -1, touch->core->step);
    fault_close(machine, copy->position, "semaphore-leak", copy->step);
    fault_raise(machine, TILE_ERROR_SEMAPHORE_LEAK);
}

static void check_against(Touch *touch, Access *other, bool other_writes, int64_t offset) {
    int axis;
    if (!other || other == touch->twin || other == touch->access || touch->forgives)
        return;
    bool is_rival = rival_step(touch, other, &axis);
    if (touch->kind == TOUCH_PROBE && is_rival && !touch->rival) {
        touch->rival = other;
        touch->rival_offset = offset;
    }
    if (touch->kind == TOUCH_PROBE || (!is_rival && is_ordered(touch, other)))
        return;
    if (other->is_remote && other->in_flight && other_writes && touch->view->window->is_staging &&
        touch->view->instance->buffer->memory != MEMORY_HBM)
        raise_unawaited(touch, other);
    open_race(touch);
    fault_say_element(touch->machine, touch->view->instance, offset);
    fault_say(touch->machine, " races with a %s%s", other->is_copy ? "copy's " : "",
              other_writes || other->is_repeat ? "write" : "read");
    raise_race(touch, other, false);
}

// Whether an earlier read makes this one not worth remembering.
static bool repeats_read(const Touch *touch, const Access *read) {
    const Core *core = touch->core;
    return read == touch->access ||
           (touch->kind == TOUCH_READ && !read->is_copy && read->step == core->step &&
            read->core == core->id && read->tick == core->clock[core->id]);
}

// A write that races with a read that is ordered before this one races with this one too. But it may share
// this one's parallel indices, so one read with other indices stays, for each grid.
static Record *add_read(Touch *touch, Record *record) {
    for (int i = 0; i < record->read_count; i++)
        if (repeats_read(touch, record->reads[i]))
            return record;
    Record *next = record_new(touch->machine, record->initialized, record->write, record->read_count + 1);
    const Step *kept = NULL;
    for (int i = 0, axis; i < record->read_count; i++) {
        Access *read = record->reads[i];
        const Step *rival = rival_step(touch, read, &axis);
        bool vouches = read->is_repeat && !touch->changes_nothing;
        if (is_ordered(touch, read) && !vouches && (!rival || rival == kept))
            continue;
        kept = rival ? rival : kept;
        next->reads[next->read_count++] = access_retain(read);
    }
    next->reads[next->read_count++] = access_retain(touch_access(touch));
    return next;
}

// Whether the touch only repeats what another copy writes, so that their order cannot matter.
static bool repeats_write(const Touch *touch, const Record *record) {
    const Access *write = record->write;
    return touch->changes_nothing && write && write->is_copy && !is_ordered(touch, write) &&
           record->initialized == (touch->kind == TOUCH_WRITE);
}

// Whether a read follows a repeat of the last write, which is as good as following that write.
static bool follows_repeat(const Touch *touch, const Record *record) {
    for (int i = 0; touch->kind <= TOUCH_FETCH && i < record->read_count; i++)
        if (record->reads[i]->is_repeat && is_ordered(touch, record->reads[i]))
            return true;
    return false;
}

// Checks the touch against a history, and returns the history that follows. NULL stands for the first in
// both.
static Record *advance(Touch *touch, Record *stored, int64_t offset) {
    Record *record = stored ? stored : touch->view->instance->shadow->first;
    bool repeats = repeats_write(touch, record);
    if (record->touched_by != touch->serial) {
        if (!repeats && !follows_repeat(touch, record))
            check_against(touch, record->write, true, offset);
        for (int i = 0; touch->kind >= TOUCH_WRITE && !repeats && i < record->read_count; i++)
            check_against(touch, record->reads[i], false, offset);
        touch->met_uninitialized |= !record->initialized;
        record->touched_by = touch->serial;
        record->successor = touch->kind <= TOUCH_FETCH || repeats ? add_read(touch, record) : record;
    }
    if (!is_writing(touch) || repeats)
        return record->successor == record ? stored : record->successor;
    Record **written = &touch->written[touch->kind == TOUCH_WRITE];
    if (!*written) {
        *written = record_new(touch->machine, touch->kind == TOUCH_WRITE, touch_access(touch), 0);
        (*written)->references = 1;
    }
    return *written;
}

static void split(Machine *machine, Line *line) {
    line->cells = heap_allocate(&machine->heap, LINE, sizeof(Record *));
    for (int i = 0; i < LINE; i++)
        line->cells[i] = line->record;
    if (line->record)
        line->record->references += LINE - 1;
    line->record = NULL;
}

static void touch_cells(Touch *touch, Line *line, int64_t line_offset, int begin, int end) {
    for (int at = begin, count; at < end; at += count) {
        count = same_cells(line->cells, at, end);
        Record *old = line->cells[at], *next = advance(touch, old, line_offset + at);
        if (next == old)
            continue;
        next->references += count;
        for (int i = at; i < at + count; i++)
            line->cells[i] = next;
        record_release(touch->machine, old, count);
    }
    if (end - begin == LINE && line->cells[0] && same_cells(line->cells, 0, LINE) == LINE) {
        line->record = line->cells[0];
        line->record->references -= LINE - 1;
        heap_release(&touch->machine->heap, line->cells);
        line->cells = NULL;
    }
}

static void touch_range(Touch *touch, int64_t offset, int64_t count) {
    Shadow *shadow = touch->view->instance->shadow;
    while (count > 0) {
        Line *line = &shadow->lines[offset / LINE];
        int begin = (int)(offset % LINE), length = count < LINE - begin ? (int)count : LINE - begin;
        Record *next = line->cells ? NULL : advance(touch, line->record, offset);
        if (next && next != line->record && length == LINE) {
            next->references++;
            record_release(touch->machine, line->record, 1);
            line->record = next;
        } else if (line->cells || next != line->record) {
            if (!line->cells)
                split(touch->machine, line);
            touch_cells(touch, line, offset - begin, begin, begin + length);
        }
        offset += length;
        count -= length;
    }
}

static bool has_shadow(const WindowView *view) {
    return view->instance && view->instance->shadow;
}

Touch touch_begin(Machine *machine, Core *core, const WindowView *view, TouchKind kind) {
    Touch touch = {
        .machine = machine, .core = core, .view = view, .kind = kind, .serial = ++machine->touches};
    const Rival *rival = has_shadow(view) ? &view->instance->shadow->rivals[view->slot % 2] : NULL;
    if (rival && rival->access && !view->window->is_staging && kind != TOUCH_PROBE) {
        open_race(&touch);
        fault_say(machine, "'%s' races with another step, which has used %s of the same block",
                  view->instance->buffer->name, rival->element);
        raise_race(&touch, rival->access, true);
    }
    return touch;
}

static void touch_flush(Touch *touch) {
    const WindowView *view = touch->view;
    if (touch->pending.count && view_is_direct(view))
        touch_range(touch, touch->pending.offset, touch->pending.count);
    else
        for (Stretch rest = view_bits(view, touch->pending.offset, touch->pending.count); rest.count;) {
            int64_t count, first = view_next_cells(view, &rest, &count);
            touch_range(touch, first, count);
        }
    touch->pending.count = 0;
}

// Neighbours wait for each other, so that they go as one range.
static void touch_run(Touch *touch, int64_t offset, int64_t count) {
    if (offset != touch->pending.offset + touch->pending.count) {
        touch_flush(touch);
        touch->pending.offset = offset;
    }
    touch->pending.count += count;
}

void touch_element(Touch *touch, int64_t offset) {
    if (has_shadow(touch->view))
        touch_run(touch, offset, 1);
}

void touch_end(Touch *touch) {
    touch_flush(touch);
    record_release(touch->machine, touch->written[0], 1);
    record_release(touch->machine, touch->written[1], 1);
    access_release(touch->machine, touch->access);
}

static void touch_view(Touch *touch) {
    Run run;
    for (Cursor cursor = {.view = touch->view}; cursor_next(&cursor, &run);) {
        bool is_solid = run.stride == 0 || run.stride == 1;
        if (is_solid)
            touch_run(touch, run.offset, run.stride ? run.count : 1);
        for (int64_t i = 0; !is_solid && i < run.count; i++)
            touch_run(touch, run.offset + i * run.stride, 1);
    }
    touch_flush(touch);
}

bool shadow_access(Machine *machine, Core *core, const WindowView *view, TouchKind kind) {
    if (!has_shadow(view))
        return false;
    Touch touch = touch_begin(machine, core, view, kind);
    touch_view(&touch);
    touch_end(&touch);
    return touch.met_uninitialized;
}

bool shadow_is_unset(const WindowView *view, int64_t offset, int *copied_at) {
    for (Stretch rest = view_bits(view, offset, 1); rest.count;)
        for (int64_t count, cell = view_next_cells(view, &rest, &count); count > 0; count--, cell++) {
            const Record *record = record_at(view->instance->shadow, cell);
            *copied_at = record->write && record->write->is_copy ? record->write->position : -1;
            if (!record->initialized)
                return true;
        }
    return false;
}

static bool *initialized_elements(Machine *machine, const WindowView *view) {
    bool *initialized = HEAP_ARRAY(&machine->heap, bool, view->count), *next = initialized;
    Run run;
    for (Cursor cursor = {.view = view}; cursor_next(&cursor, &run);)
        for (int64_t i = 0; i < run.count; i++)
            *next++ = !shadow_is_unset(view, run.offset + i * run.stride, &(int){0});
    return initialized;
}

static void write_each(Touch *touch, const bool *initialized) {
    Run run;
    for (Cursor cursor = {.view = touch->view}; cursor_next(&cursor, &run);) {
        for (int64_t i = 0; i < run.count; i++) {
            TouchKind kind = *initialized++ ? TOUCH_WRITE : TOUCH_CLEAR;
            if (kind != touch->kind) {
                touch_flush(touch);
                touch->serial = ++touch->machine->touches;
            }
            touch->kind = kind;
            touch_run(touch, run.offset + i * run.stride, 1);
        }
    }
}

static Access *begin_flight(Touch *touch, bool is_remote) {
    Access *access = touch_access(touch);
    access->is_copy = access->in_flight = true;
    access->is_remote = is_remote;
    return access_retain(access);
}

static bool holds_the_same(Machine *machine, const WindowView *to, const WindowView *from,
                           const bool *counts) {
    const char *old = view_read(machine, to, 0), *new = view_read(machine, from, 1);
    for (int64_t i = 0; i < to->count; i++)
        if ((!counts || counts[i]) && memcmp(old + i * to->size, new + i * to->size, (size_t)to->size) != 0)
            return false;
    return true;
}

// Nothing may touch the source while the copy is in flight, so what has a value is known from the start.
CopyAccess shadow_start_copy(Machine *machine, Core *core, const WindowView *to, const WindowView *from,
                             CopyKind kind) {
    CopyAccess copy = {0};
    if (has_shadow(from)) {
        Touch touch = touch_begin(machine, core, from, TOUCH_FETCH);
        touch.forgives =
            has_shadow(to) && to->window->is_staging && to->instance->shadow->rivals[to->slot % 2].access;
        copy.read = begin_flight(&touch, kind.is_remote);
        touch_view(&touch);
        copy.initialized = touch.met_uninitialized ? initialized_elements(machine, from) : NULL;
        touch_end(&touch);
    }
    if (has_shadow(to)) {
        Touch touch = touch_begin(machine, core, to, TOUCH_WRITE);
        touch.twin = copy.read;
        touch.changes_nothing = kind.may_repeat && holds_the_same(machine, to, from, copy.initialized);
        copy.write = begin_flight(&touch, kind.is_remote);
        copy.write->is_repeat = touch.changes_nothing;
        if (copy.initialized)
            write_each(&touch, copy.initialized);
        else
            touch_view(&touch);
        touch_end(&touch);
    }
    return copy;
}

static void end_flight(Machine *machine, const Core *core, Access *access) {
    if (!access)
        return;
    access->in_flight = false;
    access->core = core->id;
    access->tick = core->clock[core->id];
    access_release(machine, access);
}

void shadow_finish_read(Machine *machine, const Core *core, CopyAccess *copy) {
    end_flight(machine, core, copy->read);
    copy->read = NULL;
}

void shadow_finish_write(Machine *machine, const Core *core, CopyAccess *copy) {
    if (copy->read) {
        copy->read->receiver = core->id;
        copy->read->received_at = core->clock[core->id];
    }
    end_flight(machine, core, copy->write);
    heap_release(&machine->heap, copy->initialized);
}

// The race is reported at the body's first access to the block, which is the line that the user can mend.
void shadow_claim(Machine *machine, Core *core, const Instruction *instruction) {
    WindowView block, home;
    view_open(machine, core, instruction, 0, &block);
    shadow_access(machine, core, &block, TOUCH_CLEAR);
    if (instruction->count < 2 || !has_shadow(&block))
        return;
    Rival *rival = &block.instance->shadow->rivals[block.slot % 2];
    access_release(machine, rival->access);
    rival->access = NULL;
    view_open(machine, core, instruction, 1, &home);
    if (!has_shadow(&home))
        return;
    Touch probe = touch_begin(machine, core, &home, TOUCH_PROBE);
    touch_view(&probe);
    touch_end(&probe);
    rival->access = access_retain(probe.rival);
    if (rival->access) {
        machine->text[0] = 0;
        fault_say_element(machine, home.instance, probe.rival_offset);
        snprintf(rival->element, sizeof rival->element, "%.150s", machine->text);
    }
}

bool shadow_describe_unwritten(Machine *machine, const Instance *instance) {
    const Shadow *shadow = instance->shadow;
    int64_t first = -1, missing = 0;
    for (int64_t offset = 0, count, last = -1; offset < instance->storage * instance->cells;
         offset += count) {
        int64_t rest = instance->storage * instance->cells - offset;
        count = shadow->lines[offset / LINE].cells ? 1 : rest < LINE ? rest : LINE;
        if (record_at(shadow, offset)->initialized)
            continue;
        first = missing ? first : offset;
        missing += (offset + count - 1) / instance->cells - offset / instance->cells +
                   (offset / instance->cells != last);
        last = (offset + count - 1) / instance->cells;
    }
    if (!missing)
        return false;
    int position = instance->buffer->position;
    fault_open(machine, position, "warning");
    fault_say(machine, "%" PRId64 " of the %" PRId64 " elements of '%s' %s %s; the first is ", missing,
              instance->storage, instance->buffer->name, missing == 1 ? "is" : "are",
              shadow->first->initialized ? "left with no value" : "never written");
    fault_say_element(machine, instance, first);
    const Access *write = record_at(shadow, first)->write;
    fault_close(machine, position, "unwritten-output", write ? write->step : NULL);
    if (write) {
        fault_say(machine, "\nnote: it was last copied from memory that had no value, at ");
        fault_say_position(machine, write->position);
    } else {
        fault_say(machine, "\nnote: no step stores or copies anything to it");
        fault_say(machine, "\nhelp: if the blocks do not divide the array, size the grid with cdiv");
    }
    return true;
}
