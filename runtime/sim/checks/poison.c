// Follows poison through the instructions. A buffer that has held any gets a second array beside its data,
// with a Poison for each element.
#include "sim/checks/poison.h"

#include "numeric/elementwise.h"
#include "sim/checks/shadow.h"

#include <string.h>

// A Poison holds, from the lowest bit: the element that was read, whether arithmetic has touched it, whether
// it has been stored in scratch, and which read it was, from 1.
enum { OFFSET_BITS = 38, READ_SHIFT = OFFSET_BITS + 2, MOST_READS = (1 << 24) - 1 };
#define COMPUTED (UINT64_C(1) << OFFSET_BITS)
#define STORED (COMPUTED << 1)

enum { AREA_RESULT = WORK_AREA_POISON, AREA_OPERAND, AREA_DATA };

typedef struct UnsetRead {
    const Instance *instance;
    int position;
    int copied_at; // the copy that left the first of its elements unset, or -1
    Step *step;
} UnsetRead;

typedef struct PoisonState {
    UnsetRead *reads;
    int64_t count, capacity;
    Poison *result; // of the instruction at hand, dense; NULL if it has none
    Poison scalar;
} PoisonState;

static const UnsetRead *read_of(const Machine *machine, Poison poison) {
    return &machine->poison->reads[(poison >> READ_SHIFT) - 1];
}

static int64_t offset_of(Poison poison) {
    return (int64_t)(poison & (COMPUTED - 1));
}

static Poison computed(Poison poison) {
    return poison ? poison | COMPUTED : 0;
}

static void poison_raise(Machine *machine, Core *core, Poison poison) {
    const UnsetRead *read = read_of(machine, poison);
    fault_open(machine, read->position, "error");
    fault_say_element(machine, read->instance, offset_of(poison));
    fault_say(machine, " is read, but nothing has been written to it");
    fault_close(machine, read->position, "uninitialized", read->step);
    int used_at = machine->entry->instructions[core->next - 1].position;
    if (machine->object->positions[used_at].line != machine->object->positions[read->position].line) {
        fault_say(machine, "\nnote: nothing discards it before it is used at ");
        fault_say_position(machine, used_at);
    }
    if (read->copied_at >= 0) {
        fault_say(machine, "\nnote: it was copied from memory that was never written, at ");
        fault_say_position(machine, read->copied_at);
    } else if (read->instance->buffer->kind == BUFFER_OUT_BLOCK) {
        fault_say(machine, "\nnote: an 'out' block starts with no contents, and loses them whenever the grid "
                           "moves to another");
        fault_say(
            machine,
            "\nhelp: write it first, put the axes that revisit it last in the grid, or make it 'inout'");
    }
    // The other cores go on: one of them may be about to write this, unordered, which is a race.
    if (!machine->taking_turns)
        fault_raise(machine, TILE_ERROR_UNINITIALIZED);
    machine->suspicion = machine->suspicion ? machine->suspicion : fault_keep(machine);
    core->state = CORE_ENDED;
}

// ---- The arrays of poison

static Poison *poison_array(Machine *machine, const WindowView *view) {
    Instance *holder = view->holder;
    if (!holder->poison)
        holder->poison =
            HEAP_ARRAY(&machine->heap, Poison, holder->storage * holder->cells * holder->buffer->slots);
    return holder->poison;
}

Poison poison_at(const WindowView *view, int64_t offset) {
    return view->holder && view->holder->poison ? view->holder->poison[view_cell(view, offset)] : 0;
}

static WindowView poison_view(const WindowView *view, Poison *array) {
    WindowView twin = *view;
    twin.data = (char *)array;
    twin.dtype = DTYPE_U64;
    twin.size = sizeof(Poison);
    return twin;
}

// An operand's poison, dense; NULL if it can have none.
static Poison *operand_poison(Machine *machine, Core *core, const Instruction *instruction, int operand,
                              int area) {
    WindowView view;
    view_open(machine, core, instruction, operand, &view);
    Poison *array = view.holder ? view.holder->poison : &core->registers[view.window->slot].poison;
    if (!array || (!view.holder && !*array))
        return NULL;
    WindowView twin = poison_view(&view, array);
    if (view_is_direct(&view))
        return view_read(machine, &twin, area);
    Poison *dense = machine_work(machine, area, view.count, sizeof(Poison)), *next = dense;
    Run run;
    for (Cursor cursor = {.view = &view}; cursor_next(&cursor, &run);)
        for (int64_t i = 0; i < run.count; i++)
            *next++ = poison_at(&view, run.offset + i * run.stride);
    return dense;
}

static Layout operand_shape(const Machine *machine, const Instruction *instruction, int operand) {
    return window_shape(machine->entry, instruction_window(machine->entry, instruction, operand));
}

static int64_t operand_count(const Machine *machine, const Instruction *instruction, int operand) {
    Layout shape = operand_shape(machine, instruction, operand);
    return layout_count(&shape);
}

// The result's poison, which starts as none.
static Poison *start_result(Machine *machine, const Instruction *instruction) {
    int64_t count = operand_count(machine, instruction, 0);
    if (!machine->poison->result)
        machine->poison->result = memset(machine_work(machine, AREA_RESULT, count, sizeof(Poison)), 0,
                                         (size_t)count * sizeof(Poison));
    return machine->poison->result;
}

// ---- Reads

static Poison new_read(Machine *machine, const Core *core, const WindowView *view, int copied_at) {
    if (!machine->poison)
        machine->poison = HEAP_NEW(&machine->heap, PoisonState);
    PoisonState *state = machine->poison;
    if (state->count == state->capacity) {
        state->capacity = 2 * state->capacity + 16;
        UnsetRead *grown = HEAP_ARRAY(&machine->heap, UnsetRead, state->capacity);
        if (state->count)
            memcpy(grown, state->reads, (size_t)state->count * sizeof *grown);
        heap_release(&machine->heap, state->reads);
        state->reads = grown;
    }
    // Past the limit, the last entry stands for the latest read.
    if (state->count == MOST_READS)
        step_release(machine, state->reads[--state->count].step);
    state->reads[state->count++] =
        (UnsetRead){view->instance, view->window->position, copied_at, step_retain(core->step)};
    return (Poison)state->count << READ_SHIFT;
}

// The poison that a store has left in an element; 0 if there is none, or something else has been put there.
static Poison stored_at(const WindowView *view, int64_t offset) {
    Poison poison = poison_at(view, offset);
    int copied_at;
    return poison & STORED && shadow_is_unset(view, offset, &copied_at) && copied_at < 0 ? poison : 0;
}

// `read` is 0 until the first unset element.
static void mark_element(Machine *machine, const Core *core, const WindowView *view, int64_t offset,
                         Poison *read) {
    if (stored_at(view, offset))
        return;
    int copied_at;
    bool is_unset = shadow_is_unset(view, offset, &copied_at);
    if (is_unset && !*read)
        *read = new_read(machine, core, view, copied_at);
    int64_t cell = view_cell(view, offset);
    poison_array(machine, view)[cell] = is_unset ? *read | (Poison)cell : 0;
}

static bool needs_marks(const WindowView *view, bool met_unset) {
    return met_unset || (view->instance && view->instance->shadow && view->holder->poison);
}

void poison_note_read(Machine *machine, const Core *core, const WindowView *view, bool met_unset) {
    if (!needs_marks(view, met_unset))
        return;
    Poison read = 0;
    Run run;
    for (Cursor cursor = {.view = view}; cursor_next(&cursor, &run);)
        for (int64_t i = 0; i < run.count; i++)
            mark_element(machine, core, view, run.offset + i * run.stride, &read);
}

void poison_note_gather(Machine *machine, const Core *core, const WindowView *view, const int64_t *offsets,
                        int64_t count, bool met_unset) {
    Poison read = 0;
    for (int64_t i = 0; needs_marks(view, met_unset) && i < count; i++)
        if (offsets[i] >= 0)
            mark_element(machine, core, view, offsets[i], &read);
    if (!machine->poison || !view->holder || !view->holder->poison)
        return;
    Poison *result = start_result(machine, &machine->entry->instructions[core->next - 1]);
    for (int64_t i = 0; i < count; i++)
        if (offsets[i] >= 0)
            result[i] = poison_at(view, offsets[i]);
}

void poison_refuse_elements(Machine *machine, Core *core, const WindowView *view, const int64_t *offsets,
                            int64_t count) {
    Poison read = 0;
    for (int64_t i = 0; i < count; i++) {
        if (offsets[i] < 0)
            continue;
        mark_element(machine, core, view, offsets[i], &read);
        if (poison_at(view, offsets[i])) {
            poison_raise(machine, core, poison_at(view, offsets[i]));
            return;
        }
    }
}

void poison_refuse_stored(Machine *machine, Core *core, const WindowView *view) {
    Run run;
    for (Cursor cursor = {.view = view}; view->holder && view->holder->poison && cursor_next(&cursor, &run);)
        for (int64_t i = 0; i < run.count; i++) {
            Poison found = stored_at(view, run.offset + i * run.stride);
            if (found) {
                poison_raise(machine, core, found);
                return;
            }
        }
}

// ---- How each kind of instruction passes poison on

// Whether a result does not depend on an operand, given the value of the `deciding` one.
static bool is_discarded(Elementwise operation, int operand, bool deciding) {
    if (operation == ELEMENTWISE_SELECT)
        return operand == (deciding ? 2 : 1);
    return operation == ELEMENTWISE_AND ? !deciding : deciding;
}

// The operand whose value may discard `operand`, or -1: `where`'s condition, or the other side of && and ||.
static int deciding_operand(Elementwise operation, Dtype dtype, int operand) {
    if (operation == ELEMENTWISE_SELECT)
        return operand ? 0 : -1;
    return dtype == DTYPE_BOOL && (operation == ELEMENTWISE_AND || operation == ELEMENTWISE_OR) ? !operand
                                                                                                : -1;
}

static Poison after_operation(Elementwise operation, int operand, Poison poison) {
    bool only_moves = operation == ELEMENTWISE_CAST || operation == ELEMENTWISE_BITCAST ||
                      (operation == ELEMENTWISE_SELECT && operand > 0);
    return only_moves ? poison : computed(poison);
}

static void through_vector(Machine *machine, Core *core, const Instruction *instruction) {
    Elementwise operation = instruction->operands[1];
    Dtype dtype = instruction_window(machine->entry, instruction, 0)->dtype;
    int64_t count = operand_count(machine, instruction, 0);
    for (int operand = 0; operand < instruction->count - 2; operand++) {
        const Poison *poison = operand_poison(machine, core, instruction, 2 + operand, AREA_OPERAND);
        if (!poison)
            continue;
        int decider = deciding_operand(operation, dtype, operand);
        const Poison *doubt = decider < 0 ? NULL : operand_poison(machine, core, instruction, 2 + decider, 0);
        const uint8_t *deciding =
            decider < 0 ? NULL : operand_read(machine, core, instruction, 2 + decider, AREA_DATA, NULL);
        Poison *result = start_result(machine, instruction);
        for (int64_t i = 0; i < count; i++) {
            bool is_decided =
                deciding && !(doubt && doubt[i]) && is_discarded(operation, operand, deciding[i]);
            if (!result[i] && !is_decided)
                result[i] = after_operation(operation, operand, poison[i]);
        }
    }
}

static Poison through_scalar(const Core *core, const Instruction *instruction) {
    Elementwise operation = instruction->operands[1];
    const int32_t *operands = instruction->operands + 4;
    for (int operand = 0; operand < instruction->count - 4; operand++) {
        int decider = deciding_operand(operation, instruction->operands[3], operand);
        const Cell *deciding = decider < 0 ? NULL : &core->registers[operands[decider]];
        Poison poison = core->registers[operands[operand]].poison;
        if (poison && !(deciding && !deciding->poison && is_discarded(operation, operand, deciding->value.i)))
            return after_operation(operation, operand, poison);
    }
    return 0;
}

static int64_t extents_after(const Layout *shape, int axis) {
    int64_t count = 1;
    for (int later = axis + 1; later < shape->rank; later++)
        count *= shape->shape[later];
    return count;
}

// Where an element goes once the axes with a bit in `axes` are reduced.
static int64_t reduced_position(const Layout *shape, unsigned axes, int64_t at) {
    int64_t position = 0, stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; at /= shape->shape[axis--])
        if (!(axes >> axis & 1)) {
            position += at % shape->shape[axis] * stride;
            stride *= shape->shape[axis];
        }
    return position;
}

static void through_reduction(Machine *machine, Core *core, const Instruction *instruction, unsigned axes) {
    const Poison *poison = operand_poison(machine, core, instruction, 1, AREA_OPERAND);
    Layout shape = operand_shape(machine, instruction, 1);
    for (int64_t at = layout_count(&shape) - 1; poison && at >= 0; at--)
        if (poison[at])
            start_result(machine, instruction)[reduced_position(&shape, axes, at)] = computed(poison[at]);
}

// A roll moves poison, a running sum spreads it onwards, and a sort spreads it over the whole line.
static void through_line(Machine *machine, Core *core, const Instruction *instruction) {
    const Poison *poison = operand_poison(machine, core, instruction, 1, AREA_OPERAND);
    Layout shape = operand_shape(machine, instruction, 1);
    int axis = instruction->operands[2];
    int64_t length = shape.shape[axis], inner = extents_after(&shape, axis), count = layout_count(&shape);
    for (int64_t at = 0; poison && at < count; at++) {
        if (!poison[at])
            continue;
        int64_t index = at / inner % length;
        Poison *line = start_result(machine, instruction) + at - index * inner;
        if (instruction->mnemonic == ISA_ROLL) {
            int64_t shift = isa_arithmetic(ISA_MOD, core_value(core, instruction->operands[3]).i, length);
            line[(index + shift) % length * inner] = poison[at];
            continue;
        }
        for (int64_t i = instruction->mnemonic == ISA_CUMSUM ? index : 0; i < length && !line[i * inner]; i++)
            line[i * inner] = computed(poison[at]);
    }
}

// A wider element is poison if any of its parts is, and each part of one that is.
static void through_bitcast(Machine *machine, Core *core, const Instruction *instruction) {
    const Poison *poison = operand_poison(machine, core, instruction, 1, AREA_OPERAND);
    Layout shape = operand_shape(machine, instruction, 1);
    int64_t given = layout_count(&shape), made = operand_count(machine, instruction, 0);
    int64_t inner = extents_after(&shape, instruction->operands[2]), most = given > made ? given : made;
    for (int64_t part = 0; poison && part < most; part++) {
        int64_t whole = part / inner / (most / (given + made - most)) * inner + part % inner;
        Poison found = poison[given > made ? part : whole];
        if (found)
            start_result(machine, instruction)[given > made ? whole : part] = found;
    }
}

static void spread(Poison *result, int64_t count, int64_t stride, Poison poison) {
    for (int64_t i = 0; i < count; i++)
        if (!result[i * stride])
            result[i * stride] = computed(poison);
}

// An element of the left spoils a row, and one of the right a column.
static void through_product(Machine *machine, Core *core, const Instruction *instruction) {
    Layout shape = operand_shape(machine, instruction, 0);
    int64_t rows = shape.shape[shape.rank - 2], columns = shape.shape[shape.rank - 1];
    int64_t depth = operand_shape(machine, instruction, 1).shape[shape.rank - 1],
            count = layout_count(&shape);
    const Poison *left = operand_poison(machine, core, instruction, 1, AREA_OPERAND);
    for (int64_t row = 0; left && row * columns < count; row++) {
        Poison first = 0;
        for (int64_t k = 0; k < depth && !first; k++)
            first = left[row * depth + k];
        if (first)
            spread(start_result(machine, instruction) + row * columns, columns, 1, first);
    }
    const Poison *right = operand_poison(machine, core, instruction, 2, AREA_OPERAND);
    for (int64_t column = 0; right && column * rows < count; column++) {
        int64_t batch = column / columns, at = column % columns;
        Poison first = 0;
        for (int64_t k = 0; k < depth && !first; k++)
            first = right[(batch * depth + k) * columns + at];
        if (first)
            spread(start_result(machine, instruction) + batch * rows * columns + at, rows, columns, first);
    }
    const Poison *addend =
        instruction->count > 3 ? operand_poison(machine, core, instruction, 3, AREA_OPERAND) : NULL;
    for (int64_t at = 0; addend && at < count; at++)
        if (addend[at])
            start_result(machine, instruction)[at] = computed(addend[at]);
}

// ---- What may not be poison

// The first poison of an operand among `count` positions whose mask is true. Each of its elements stands for
// `inner` positions in a row.
static Poison first_poison(Machine *machine, Core *core, const Instruction *instruction, int operand,
                           const uint8_t *mask, int64_t count, int64_t inner) {
    const Poison *poison = operand_poison(machine, core, instruction, operand, AREA_OPERAND);
    int64_t own = poison ? operand_count(machine, instruction, operand) : 0;
    for (int64_t at = 0; own && at < (mask ? count : own); at++) {
        Poison found = !mask ? poison[at] : mask[at] ? poison[at / inner % own] : 0;
        if (found)
            return found;
    }
    return 0;
}

static Poison any_poison(Machine *machine, Core *core, const Instruction *instruction, int operand) {
    return first_poison(machine, core, instruction, operand, NULL, 0, 1);
}

// A gather's or a scatter's mask, its indices where the mask is true, and the values that a scatter stores.
static Poison check_indexed(Machine *machine, Core *core, const Instruction *instruction) {
    bool gathers = instruction->mnemonic == ISA_GATHER;
    int tiles = instruction->operands[3], mask_at = 4 + tiles;
    bool is_masked = instruction->count > mask_at;
    Poison found = is_masked ? any_poison(machine, core, instruction, mask_at) : 0;
    const uint8_t *mask =
        is_masked ? operand_read(machine, core, instruction, mask_at, AREA_DATA, NULL) : NULL;
    Layout shape = operand_shape(machine, instruction, !gathers);
    int64_t count = layout_count(&shape);
    for (int i = 0; i < tiles && !found; i++) {
        int last = instruction->operands[2] + operand_shape(machine, instruction, 4 + i).rank - 1;
        found = first_poison(machine, core, instruction, 4 + i, mask, count, extents_after(&shape, last));
    }
    if (found || !gathers)
        return found ? found : first_poison(machine, core, instruction, 1, mask, count, 1);
    const Poison *other = instruction->count > mask_at + 1
                              ? operand_poison(machine, core, instruction, mask_at + 1, AREA_OPERAND)
                              : NULL;
    for (int64_t at = 0; other && mask && at < count; at++)
        start_result(machine, instruction)[at] = mask[at] ? 0 : other[at];
    return 0;
}

static Poison check_bounds(Machine *machine, Core *core, const Instruction *instruction) {
    bool is_masked = instruction->count > 4;
    Poison found = is_masked ? any_poison(machine, core, instruction, 4) : 0;
    const uint8_t *mask = is_masked ? operand_read(machine, core, instruction, 4, AREA_DATA, NULL) : NULL;
    return found
               ? found
               : first_poison(machine, core, instruction, 0, mask, operand_count(machine, instruction, 0), 1);
}

static Poison check_values(Machine *machine, Core *core, const Instruction *instruction) {
    Poison found = 0;
    for (int i = 0; i < instruction->count && !found; i++)
        if (isa_operand_kind(instruction->mnemonic, i) == 'w')
            found = any_poison(machine, core, instruction, i);
    return found;
}

// Conditions, counts and addresses.
static Poison check_registers(const Machine *machine, const Core *core, const Instruction *instruction) {
    Poison found = 0;
    for (int i = 0; i < instruction->count && !found; i++) {
        char kind = isa_operand_kind(instruction->mnemonic, i);
        if (kind == 'r')
            found = core->registers[instruction->operands[i]].poison;
        const Window *window =
            strchr("wWxXs", kind) ? instruction_window(machine->entry, instruction, i) : NULL;
        for (int axis = 0; window && axis < window->start_count && !found; axis++)
            found = core->registers[window->starts[axis]].poison;
    }
    return found;
}

// Scratch keeps poison, which may yet be discarded, and any ref takes its own unset element back, as in
// `o = where(mask, x, o)`. Returns the first poison that is neither, or that is an update such as `o += x`.
static Poison store_poison(Machine *machine, const WindowView *to, const Poison *result) {
    const Buffer *buffer = to->instance->buffer;
    bool keeps = buffer->kind == BUFFER_SCRATCH && buffer->memory != MEMORY_HBM && to->instance->shadow;
    Run run;
    for (Cursor cursor = {.view = to}; cursor_next(&cursor, &run);)
        for (int64_t i = 0; i < run.count; i++, result++) {
            int64_t cell = view_cell(to, run.offset + i * run.stride);
            bool is_own =
                *result && read_of(machine, *result)->instance == to->instance && offset_of(*result) == cell;
            if (is_own ? *result & COMPUTED : *result && !keeps)
                return *result;
            if (keeps)
                poison_array(machine, to)[cell] = *result && !is_own ? *result | STORED : *result;
        }
    return 0;
}

// Works out the poison of the result, and returns any that is a fault.
static Poison follow(Machine *machine, Core *core, const Instruction *instruction) {
    switch (instruction->mnemonic) {
    case ISA_VMOVE:
    case ISA_TRANSPOSE:
    case ISA_RELAYOUT:
        machine->poison->result = operand_poison(machine, core, instruction, 1, AREA_RESULT);
        break;
    case ISA_VECTOR: through_vector(machine, core, instruction); break;
    case ISA_REDUCE: through_reduction(machine, core, instruction, (unsigned)instruction->operands[2]); break;
    case ISA_ARGMAX:
    case ISA_ARGMIN: through_reduction(machine, core, instruction, 1u << instruction->operands[2]); break;
    case ISA_ROLL:
    case ISA_CUMSUM:
    case ISA_SORT:
    case ISA_ARGSORT: through_line(machine, core, instruction); break;
    case ISA_BITCAST: through_bitcast(machine, core, instruction); break;
    case ISA_MATMUL_F32:
    case ISA_MATMUL: through_product(machine, core, instruction); break;
    case ISA_GATHER:
    case ISA_SCATTER:
    case ISA_SCATTER_ADD: return check_indexed(machine, core, instruction);
    case ISA_BOUNDS: return check_bounds(machine, core, instruction);
    default: return check_values(machine, core, instruction);
    }
    return 0;
}

static bool is_register_arithmetic(Mnemonic mnemonic) {
    return mnemonic >= ISA_ADD && mnemonic <= ISA_OR;
}

bool poison_before(Machine *machine, Core *core, const Instruction *instruction) {
    PoisonState *state = machine->poison;
    const int32_t *at = instruction->operands;
    Poison found = 0;
    state->result = NULL;
    state->scalar = 0;
    if (instruction->mnemonic == ISA_SCALAR) {
        state->scalar = through_scalar(core, instruction);
    } else if (is_register_arithmetic(instruction->mnemonic)) {
        Poison left = core->registers[at[1]].poison;
        state->scalar = computed(left ? left : core->registers[at[2]].poison);
    } else if (instruction->mnemonic != ISA_MOVE) {
        found = check_registers(machine, core, instruction);
        found = found ? found : follow(machine, core, instruction);
    }
    if (found)
        poison_raise(machine, core, found);
    return !found;
}

static void clear_unset(Machine *machine, Core *core, const WindowView *to, const Poison *result) {
    Touch touch = touch_begin(machine, core, to, TOUCH_CLEAR);
    Run run;
    for (Cursor cursor = {.view = to}; cursor_next(&cursor, &run);)
        for (int64_t i = 0; i < run.count; i++)
            if (*result++)
                touch_element(&touch, run.offset + i * run.stride);
    touch_end(&touch);
}

void poison_after(Machine *machine, Core *core, const Instruction *instruction) {
    const PoisonState *state = machine->poison;
    if (instruction->mnemonic == ISA_SCALAR || is_register_arithmetic(instruction->mnemonic))
        core->registers[instruction->operands[0]].poison = state->scalar;
    if (isa_operand_kind(instruction->mnemonic, 0) != 'W')
        return;
    WindowView to;
    view_open(machine, core, instruction, 0, &to);
    if (!to.instance->shadow && view_is_direct(&to) && (state->result || to.holder->poison)) {
        WindowView twin = poison_view(&to, poison_array(machine, &to));
        view_write(&twin, start_result(machine, instruction), NULL);
    } else if (state->result) {
        Poison found = store_poison(machine, &to, state->result);
        if (found)
            poison_raise(machine, core, found);
        else
            clear_unset(machine, core, &to, state->result);
    }
}
