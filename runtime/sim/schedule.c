// Gives the cores their turns, in a fixed order, and finds deadlocks.
#include "sim/machine.h"

#include <inttypes.h>
#include <string.h>

typedef struct Leaves {
    Core **cores;
    int count;
} Leaves;

static void add_leaves(Leaves *leaves, Core *core) {
    if (core->state != CORE_FORKED)
        leaves->cores[leaves->count++] = core;
    for (int i = 0; core->state == CORE_FORKED && i < core->child_count; i++)
        add_leaves(leaves, &core->children[i]);
}

static Leaves list_leaves(Machine *machine) {
    Leaves leaves = {machine->leaves, 0};
    add_leaves(&leaves, &machine->sequencer);
    return leaves;
}

static int waiting_position(const Machine *machine, const Core *core) {
    return machine->entry->instructions[core->next - 1].position;
}

static void describe_core(Machine *machine, const Core *core) {
    fault_say(machine, "\nnote: ");
    fault_say_core(machine, core_fork_size(core) > 1 ? core->index : -1, core->step);
    if (core->state == CORE_ENDED) {
        fault_say(machine, " has ended");
        return;
    }
    fault_say(machine, core->state == CORE_AT_BARRIER ? " waits at the barrier at " : " waits at ");
    fault_say_position(machine, waiting_position(machine, core));
    if (core->state == CORE_WAITING)
        fault_say(machine, " for %" PRId64 " on '%s', which holds %" PRId64, core->wanted,
                  core->awaited->buffer->name, core->held);
}

static _Noreturn void raise_deadlock(Machine *machine, Leaves leaves) {
    const Core *first = leaves.cores[0];
    for (int i = 1; i < leaves.count; i++)
        first = leaves.cores[i]->state < first->state ? leaves.cores[i] : first;
    int position = waiting_position(machine, first);
    fault_open(machine, position, "error");
    fault_say(machine, "nothing can end this wait: ");
    bool is_copy = machine->entry->instructions[first->next - 1].mnemonic == ISA_DMA_WAIT;
    if (leaves.count > 1)
        fault_say(machine, "no %s can go on", machine->mesh ? "device" : "core");
    else
        fault_say(machine, "'%s' holds %" PRId64 ", and %" PRId64 " %s needed", first->awaited->buffer->name,
                  first->held, first->wanted, is_copy ? "bytes are" : "is");
    fault_close(machine, position, "deadlock", leaves.count > 1 ? NULL : first->step);
    for (int i = 0; leaves.count > 1 && i < leaves.count; i++)
        describe_core(machine, leaves.cores[i]);
    fault_raise(machine, TILE_ERROR_DEADLOCK);
}

// Whether an instruction may add to another core's semaphore in this buffer.
static bool signals(const Entry *entry, const Instruction *instruction, const Buffer *buffer) {
    bool is_copy = instruction->mnemonic == ISA_DMA_SEND;
    return (is_copy || instruction->mnemonic == ISA_SIGNAL) &&
           &entry->buffers[instruction_window(entry, instruction, is_copy ? 2 : 0)->buffer] == buffer;
}

// Whether the code that a core has yet to run holds such an instruction.
static bool may_signal(Machine *machine, const Core *core, const Buffer *buffer) {
    const Entry *entry = machine->entry;
    bool *seen =
        memset(machine_work(machine, 0, entry->instruction_count, 1), 0, (size_t)entry->instruction_count);
    int *pending = machine_work(machine, 1, entry->instruction_count + 1, sizeof *pending), count = 0;
    for (pending[count++] = core->next; count;) {
        for (int at = pending[--count]; at < entry->instruction_count && !seen[at]; at++) {
            const Instruction *instruction = &entry->instructions[at];
            Mnemonic mnemonic = instruction->mnemonic;
            seen[at] = true;
            if (signals(entry, instruction, buffer))
                return true;
            if (instruction->count && isa_operand_kind(mnemonic, instruction->count - 1) == 'j')
                pending[count++] = instruction->operands[instruction->count - 1];
            // A barrier holds up only the cores of one device.
            if (mnemonic == ISA_JUMP || mnemonic == ISA_JOIN || (mnemonic == ISA_BARRIER && !machine->mesh))
                break;
        }
    }
    return false;
}

static bool can_take(const Core *core) {
    return core->state == CORE_WAITING && core->held >= core->wanted;
}

// A wait ends as late as it can, so that it sees every signal that could have ended it. Of the cores that can
// go on, this picks one whose semaphore the others cannot go on to signal. Returns false if none can.
static bool release_a_waiter(Machine *machine, Leaves leaves) {
    Core *chosen = NULL;
    for (int i = leaves.count - 1; i >= 0; i--) {
        Core *core = leaves.cores[i];
        bool is_last_word = can_take(core);
        for (int j = 0; is_last_word && j < leaves.count; j++)
            is_last_word = j == i || !can_take(leaves.cores[j]) ||
                           !may_signal(machine, leaves.cores[j], core->awaited->buffer);
        if (is_last_word || (!chosen && can_take(core)))
            chosen = core;
    }
    if (chosen)
        chosen->may_take = true;
    return chosen;
}

// Returns false if no core can go on.
static bool release(Machine *machine, Leaves leaves) {
    int beginning = 0, ended = 0;
    for (int i = 0; i < leaves.count; i++) {
        beginning += leaves.cores[i]->state == CORE_BEGINNING;
        ended += leaves.cores[i]->state == CORE_ENDED;
    }
    if (!beginning || beginning + ended < leaves.count)
        return release_a_waiter(machine, leaves);
    cores_begin(machine, leaves.cores, leaves.count);
    return true;
}

// Gives a core its turn, or each of its children theirs. Returns whether any got further.
static bool take_turn(Machine *machine, Core *core) {
    if (core->state != CORE_FORKED)
        return (core->state == CORE_RUNNING || core->state == CORE_WAITING) && core_run(machine, core);
    bool progress = false, ended = true;
    for (Core *child = core->children; child < core->children + core->child_count; child++) {
        progress |= take_turn(machine, child);
        ended &= child->state == CORE_ENDED;
    }
    if (ended)
        cores_join(machine, core);
    return progress || ended;
}

void schedule_run(Machine *machine) {
    enum { PATIENCE = 1 << 14 }; // turns; a core that polls memory never stops to let a waiter go
    for (int64_t turn = 1;; turn++) {
        bool progress = take_turn(machine, &machine->sequencer),
             ended = machine->sequencer.state == CORE_ENDED;
        if (machine->taking_turns && (!progress || turn % PATIENCE == 0))
            progress |= release(machine, list_leaves(machine));
        if (machine->suspicion && (ended || !progress))
            fault_raise(machine, TILE_ERROR_UNINITIALIZED);
        if (ended || (!progress && machine->guesses))
            return;
        if (!progress)
            raise_deadlock(machine, list_leaves(machine));
    }
}
