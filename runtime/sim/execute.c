// Fetches and dispatches instructions, and runs the scalar unit's.
#include "core/cancel.h"
#include "numeric/elementwise.h"
#include "sim/checks/poison.h"
#include "sim/checks/shadow.h"
#include "sim/timing/timing.h"

enum { JUMPS_BETWEEN_POLLS = 64 };

static void execute_scalar(Core *core, const Instruction *instruction) {
    const int32_t *at = instruction->operands;
    Scalar operands[3];
    bool unknown = false;
    for (int i = 4; i < instruction->count; i++) {
        operands[i - 4] = core->registers[at[i]].value;
        unknown |= core->registers[at[i]].unknown;
    }
    core->registers[at[0]] =
        (Cell){.value = elementwise_scalar(at[1], at[2], at[3], operands), .unknown = unknown};
}

static void execute_load(Machine *machine, Core *core, const Instruction *instruction) {
    WindowView view;
    view_open(machine, core, instruction, 1, &view);
    poison_note_read(machine, core, &view, shadow_access(machine, core, &view, TOUCH_READ));
    Cell cell = {.unknown = view.unknown || (view.holder && view.holder->unknown)};
    if (!cell.unknown) {
        Scalar element = {0};
        view_get(&view, view.base, 1, &element, 0);
        cell.value = dtype_load(view.dtype, &element, 0);
        cell.poison = poison_at(&view, view.base);
    }
    core->registers[instruction->operands[0]] = cell;
}

// Stores and fills.
static void execute_store(Machine *machine, Core *core, const Instruction *instruction) {
    if (machine->timing) {
        WindowView to;
        view_open(machine, core, instruction, 0, &to);
        if (instruction->mnemonic == ISA_FILL && to.instance->buffer->memory == MEMORY_HBM)
            timing_wait_until(machine->timing, core,
                              timing_copy(machine->timing, core, instruction, view_bytes(&to)));
    }
    bool is_known = !machine->estimating || steering_can_compute(machine, core, instruction);
    if (is_known)
        vector_fill(machine, core, instruction);
    if (machine->estimating)
        steering_note_write(machine, core, instruction, is_known);
}

static void execute_read(Machine *machine, Core *core, const Instruction *instruction) {
    WindowView view;
    view_open(machine, core, instruction, 0, &view);
    poison_note_read(machine, core, &view, shadow_access(machine, core, &view, TOUCH_READ));
}

// Without the data, a branch is entered and a loop runs once.
static bool guess_jump(Machine *machine, const Core *core, const Instruction *instruction) {
    machine->guesses++;
    bool *guessed = &machine->guessed[core->next - 1];
    return instruction->mnemonic == ISA_WHILE && !(*guessed = !*guessed);
}

typedef void Handler(Machine *machine, Core *core, const Instruction *instruction);

// An estimate computes only what steers it.
static void execute_on_tiles(Machine *machine, Core *core, const Instruction *instruction, Handler *handler) {
    if (!machine->estimating) {
        handler(machine, core, instruction);
    } else if (instruction->mnemonic != ISA_READ && instruction->mnemonic != ISA_BOUNDS &&
               instruction->mnemonic != ISA_CLAIM) {
        bool is_known = steering_can_compute(machine, core, instruction);
        if (is_known)
            handler(machine, core, instruction);
        steering_note_write(machine, core, instruction, is_known);
    }
}

static void execute_arithmetic(Core *core, const Instruction *instruction, Mnemonic mnemonic) {
    const Cell *left = &core->registers[instruction->operands[1]],
               *right = &core->registers[instruction->operands[2]];
    core->registers[instruction->operands[0]] =
        (Cell){.value.i = isa_arithmetic(mnemonic, left->value.i, right->value.i),
               .unknown = left->unknown || right->unknown};
}

// Returns whether it jumped or waited.
static bool execute(Machine *machine, Core *core, const Instruction *instruction) {
    const int32_t *at = instruction->operands;
    Handler *on_tiles = NULL;
    switch ((Mnemonic)instruction->mnemonic) {
    case ISA_HALT:
    case ISA_JOIN: core->state = CORE_ENDED; break;
    case ISA_MOVE: core->registers[at[0]] = core->registers[at[1]]; break;
    case ISA_ADD:
    case ISA_SUB:
    case ISA_MUL:
    case ISA_DIV:
    case ISA_MOD:
    case ISA_MIN:
    case ISA_MAX:
    case ISA_EQ:
    case ISA_NE:
    case ISA_LT:
    case ISA_LE:
    case ISA_AND:
    case ISA_OR: execute_arithmetic(core, instruction, instruction->mnemonic); break;
    case ISA_SCALAR: execute_scalar(core, instruction); break;
    case ISA_LOAD: execute_load(machine, core, instruction); break;
    case ISA_STORE:
    case ISA_FILL: execute_store(machine, core, instruction); break;
    case ISA_JUMP: core->next = at[0]; return true;
    case ISA_UNLESS:
    case ISA_WHILE:
        if (core->registers[at[0]].unknown ? !guess_jump(machine, core, instruction)
                                           : core_value(core, at[0]).i)
            break;
        core->next = at[1];
        return true;
    case ISA_TRY: core->handler = at[0]; return true;
    case ISA_COMMIT: core->handler = -1; break;
    case ISA_RAISE: notice_raise(machine, core); break;
    case ISA_CHECK: notice_check(machine, core, instruction); break;
    case ISA_PRINT: notice_print(machine, core, instruction); break;
    case ISA_BOUNDS: on_tiles = notice_bounds; break;
    case ISA_READ: on_tiles = execute_read; break;
    case ISA_CLAIM: on_tiles = shadow_claim; break;
    case ISA_VMOVE:
    case ISA_TRANSPOSE:
    case ISA_RELAYOUT: on_tiles = vector_move; break;
    case ISA_VECTOR: on_tiles = vector_elementwise; break;
    case ISA_BITCAST: on_tiles = vector_bitcast; break;
    case ISA_IOTA: on_tiles = vector_iota; break;
    case ISA_GATHER: on_tiles = indexed_gather; break;
    case ISA_SCATTER:
    case ISA_SCATTER_ADD: on_tiles = indexed_scatter; break;
    case ISA_REDUCE: on_tiles = crosslane_reduce; break;
    case ISA_ROLL:
    case ISA_ARGMAX:
    case ISA_ARGMIN:
    case ISA_CUMSUM:
    case ISA_SORT:
    case ISA_ARGSORT: on_tiles = crosslane_along_axis; break;
    case ISA_MATMUL_F32:
    case ISA_MATMUL: on_tiles = mxu_multiply; break;
    case ISA_ALLOCATE: instance_allocate(machine, core, at[0]); break;
    case ISA_FREE: instance_free(machine, core, at[0]); break;
    case ISA_DMA_SEND:
    case ISA_DMA_START: semaphore_start_copy(machine, core, instruction); break;
    case ISA_SIGNAL: semaphore_signal(machine, core, instruction); break;
    case ISA_DMA_WAIT:
    case ISA_WAIT:
        core->state = semaphore_wait(machine, core, instruction) ? CORE_RUNNING : CORE_WAITING;
        return true;
    case ISA_BARRIER: cores_barrier(machine, core); break;
    case ISA_FORK: cores_fork(machine, core, instruction); break;
    case ISA_DEVICES: cores_fork_devices(machine, core, instruction); break;
    case ISA_BEGIN: core->state = machine->mesh ? CORE_BEGINNING : CORE_RUNNING; break;
    case ISA_ENTER:
    case ISA_STEP:
    case ISA_LEAVE: step_execute(machine, core, instruction); break;
    case ISA_RETIRE: break;
    }
    if (on_tiles)
        execute_on_tiles(machine, core, instruction, on_tiles);
    return false;
}

bool core_run(Machine *machine, Core *core) {
    const Instruction *instructions = machine->entry->instructions;
    if (core->state == CORE_WAITING && !semaphore_wait(machine, core, &instructions[core->next - 1]))
        return false;
    core->state = CORE_RUNNING;
    while (core->state == CORE_RUNNING) {
        const Instruction *instruction = &instructions[core->next++];
        if (machine->timing)
            timing_issue(machine->timing, core, instruction);
        if (machine->poison && !poison_before(machine, core, instruction))
            break;
        bool gives_way = execute(machine, core, instruction);
        if (machine->poison)
            poison_after(machine, core, instruction);
        if (!gives_way)
            continue;
        if (++machine->jumps % JUMPS_BETWEEN_POLLS == 0 && cancel_is_requested())
            heap_unwind(&machine->heap, cancel_fail());
        if (machine->fuel && --machine->fuel == 0)
            fault_malformed(machine, core, "is reached when the call has run for as long as it may");
        if (machine->taking_turns)
            break;
    }
    return true;
}
