// An estimate touches no tile data, but for what steers it: the scalars that are loaded, and the small arrays
// that those are computed from, such as the group offsets of a grouped product.
#include "sim/view.h"

enum { MOST_ELEMENTS = 1 << 16 }; // of a tile that an estimate computes

// The buffer whose bytes an operand's are, or NO_BUFFER.
static int holder_of(const Entry *entry, const Instruction *instruction, int operand) {
    int buffer = entry_viewed_buffer(entry, instruction_window(entry, instruction, operand)->buffer);
    return buffer != NO_BUFFER && entry->buffers[buffer].kind == BUFFER_ALIAS ? entry->buffers[buffer].source
                                                                              : buffer;
}

static bool has_small_tiles(const Entry *entry, const Instruction *instruction) {
    for (int i = 0; i < instruction->count; i++) {
        char kind = isa_operand_kind(instruction->mnemonic, i);
        if (kind != 'w' && kind != 'W')
            continue;
        Layout shape = window_shape(entry, instruction_window(entry, instruction, i));
        if (layout_count(&shape) > MOST_ELEMENTS)
            return false;
    }
    return true;
}

static bool feeds_what_steers(const Machine *machine, const Instruction *instruction) {
    char kind = instruction->count ? isa_operand_kind(instruction->mnemonic, 0) : 0;
    return (kind == 'W' || kind == 'X') && instruction->mnemonic != ISA_CLAIM &&
           machine->steers[holder_of(machine->entry, instruction, 0)] &&
           has_small_tiles(machine->entry, instruction);
}

void steering_find(Machine *machine) {
    const Entry *entry = machine->entry;
    machine->steers = HEAP_ARRAY(&machine->heap, bool, entry->buffer_count);
    // Backwards, since a buffer is filled before it is read; and again, for what comes round a loop.
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (int at = entry->instruction_count - 1; at >= 0; at--) {
            const Instruction *instruction = &entry->instructions[at];
            bool matters = instruction->mnemonic == ISA_LOAD || feeds_what_steers(machine, instruction);
            for (int i = 1; matters && i < instruction->count; i++) {
                int buffer = isa_is_data_window(isa_operand_kind(instruction->mnemonic, i))
                                 ? holder_of(entry, instruction, i)
                                 : NO_BUFFER;
                if (buffer != NO_BUFFER && !machine->steers[buffer])
                    has_grown = machine->steers[buffer] = true;
            }
        }
    }
}

bool steering_can_compute(Machine *machine, Core *core, const Instruction *instruction) {
    // After a guess, an index may be one that the real call never has.
    if (!feeds_what_steers(machine, instruction) ||
        (machine->guesses && instruction->mnemonic >= ISA_GATHER && instruction->mnemonic <= ISA_SCATTER_ADD))
        return false;
    for (int i = 0; i < instruction->count; i++) {
        char kind = isa_operand_kind(instruction->mnemonic, i);
        if (kind == 'r' && core->registers[instruction->operands[i]].unknown)
            return false;
        if (!isa_is_data_window(kind))
            continue;
        WindowView view;
        view_open(machine, core, instruction, i, &view);
        bool is_read = i > 0 || instruction->mnemonic == ISA_SCATTER_ADD;
        if (view.unknown || !view.data || (is_read && view.holder && view.holder->unknown))
            return false;
    }
    return true;
}

void steering_note_write(Machine *machine, Core *core, const Instruction *instruction, bool is_known) {
    Instance *holder = instance_find(machine, core, holder_of(machine->entry, instruction, 0));
    if (is_known && holder->unknown) {
        WindowView to;
        view_open(machine, core, instruction, 0, &to);
        is_known =
            !to.source && instruction->mnemonic != ISA_SCATTER && to.count >= layout_count(&holder->layout);
    }
    holder->unknown = !is_known;
}
