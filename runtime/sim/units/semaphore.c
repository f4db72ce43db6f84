// Semaphores, and the copies that count on them. A semaphore is a queue of what has been added to it, so a
// wait knows which signals may have ended it, and a leak can name its cause.
#include "sim/timing/timing.h"
#include "sim/units/copy.h"

#include <inttypes.h>
#include <string.h>

// One signal, or one copy in flight.
typedef struct Credit {
    struct Credit *next;
    int64_t amount, left; // `left` is not yet taken
    int position, core;
    Step *step;
    double time; // when it arrives
    Copy *copy;
    CopyEnds ends; // of the copy, that are over when this is taken
    int64_t clock[];
} Credit;

typedef struct Semaphore {
    int64_t count;
    int64_t taken;   // of the credits from `first` on
    bool has_rivals; // they are not all one core's
    Credit *first, *untaken, *last;
} Semaphore;

void semaphores_create(Machine *machine, Instance *instance) {
    heap_release(&machine->heap, instance->semaphores);
    instance->semaphores =
        HEAP_ARRAY(&machine->heap, Semaphore, instance->storage * instance->buffer->slots + 1);
}

// In an estimate that has lost track of an index, any one will do.
static int64_t semaphore_index(const WindowView *view) {
    return view->base < 0 ? 0 : view->base;
}

static Credit *add_credit(Machine *machine, Core *core, Semaphore *semaphore, int64_t amount, int position) {
    size_t clock_bytes = (size_t)machine->core_count * sizeof *core->clock;
    Credit *credit = heap_allocate(&machine->heap, 1, (int64_t)(sizeof(Credit) + clock_bytes));
    *credit = (Credit){.amount = amount,
                       .left = amount,
                       .position = position,
                       .core = core->id,
                       .step = step_retain(core->step)};
    memcpy(credit->clock, core->clock, clock_bytes);
    core->clock[core->id]++;
    semaphore->has_rivals = semaphore->first && (semaphore->has_rivals || semaphore->last->core != core->id);
    *(semaphore->first ? &semaphore->last->next : &semaphore->first) = credit;
    semaphore->last = credit;
    semaphore->untaken = semaphore->untaken ? semaphore->untaken : credit;
    if (__builtin_add_overflow(semaphore->count, amount, &semaphore->count))
        fault_malformed(machine, core, "makes a semaphore overflow");
    return credit;
}

// The semaphore that an operand names, as `owner` has it. One that is a program's is shared by all.
static Semaphore *find_semaphore(Machine *machine, Core *core, const Instruction *instruction, int operand,
                                 Core *owner) {
    WindowView view;
    view_open(machine, core, instruction, operand, &view);
    Instance *instance = view.instance;
    if (owner != core && instance == core->instances[view.window->buffer]) {
        if (!buffer_is_static(instance->buffer))
            fault_malformed(machine, core, "signals a semaphore that is not there");
        cores_check_begun(machine, core, owner, instance->buffer);
        instance = instance_own(machine, owner, view.window->buffer);
    }
    return &instance->semaphores[semaphore_index(&view)];
}

// A plain `sem` counts copies, and not their bytes. NULL if there is nothing to count.
static Credit *count_copy(Machine *machine, Core *core, const Instruction *instruction, int operand,
                          Core *owner, int64_t bytes) {
    bool is_plain = instruction_window(machine->entry, instruction, operand)->dtype == DTYPE_SEM;
    Semaphore *semaphore = find_semaphore(machine, core, instruction, operand, owner);
    return is_plain || bytes
               ? add_credit(machine, core, semaphore, is_plain ? 1 : bytes, instruction->position)
               : NULL;
}

static Core *peer_or_self(Machine *machine, Core *core, Register index, const Register *device) {
    Core *peer = cores_find_peer(machine, core, index, device);
    return peer ? peer : core;
}

void semaphore_start_copy(Machine *machine, Core *core, const Instruction *instruction) {
    const int32_t *at = instruction->operands;
    bool is_remote = instruction->mnemonic == ISA_DMA_SEND;
    Core *receiver = is_remote ? peer_or_self(machine, core, at[4], &at[5]) : core;
    WindowView to, from;
    if (is_remote)
        view_open_on(machine, core, instruction_window(machine->entry, instruction, 0),
                     &(Peer){receiver, at[6], (unsigned)at[7]}, &to);
    else
        view_open(machine, core, instruction, 0, &to);
    view_open(machine, core, instruction, 1, &from);
    if (to.count != from.count && !machine->estimating)
        fault_malformed(machine, core, "copies between windows of different sizes");
    cores_check_begun(machine, core, receiver, to.instance->buffer);
    int64_t bytes = view_bytes(&to);
    Credit *received = count_copy(machine, core, instruction, 2, receiver, bytes);
    Credit *sent = is_remote ? count_copy(machine, core, instruction, 3, core, bytes) : received;
    if (!bytes)
        return;
    if (machine->timing) {
        CopyTimes times = timing_send(machine->timing, core, receiver, instruction, bytes);
        sent->time = times.sent;
        received->time = times.received;
    }
    sent->ends |= COPY_SOURCE;
    received->ends |= COPY_DESTINATION;
    sent->copy = received->copy = copy_start(machine, core, instruction, &to, &from);
}

void semaphore_signal(Machine *machine, Core *core, const Instruction *instruction) {
    const int32_t *at = instruction->operands;
    Core *owner = instruction->count > 2
                      ? peer_or_self(machine, core, at[2], instruction->count > 3 ? &at[3] : NULL)
                      : core;
    Semaphore *semaphore = find_semaphore(machine, core, instruction, 0, owner);
    int64_t amount = core_value(core, at[1]).i;
    if (amount <= 0)
        return;
    Credit *credit = add_credit(machine, core, semaphore, amount, instruction->position);
    if (machine->timing)
        credit->time = timing_signal(machine->timing, core, owner);
}

static void take(Machine *machine, Core *core, Semaphore *semaphore, int64_t amount) {
    semaphore->count -= amount;
    semaphore->taken = saturating_add(semaphore->taken, amount);
    while (amount > 0) {
        Credit *credit = semaphore->untaken;
        int64_t part = amount < credit->left ? amount : credit->left;
        amount -= part;
        credit->left -= part;
        semaphore->untaken = credit->left ? credit : credit->next;
        if (!semaphore->has_rivals)
            clock_merge(machine, core->clock, credit->clock);
        if (machine->timing)
            timing_wait_until(machine->timing, core, credit->time);
    }
}

// Signals from several cores arrive in any order, so what has been taken may be any of them that add up to as
// much. The waiter then knows core `id` to have got only as far as the least informed such set says.
static int64_t certain_tick(const Semaphore *semaphore, int id, int64_t tick) {
    for (;;) {
        int64_t known = 0, next = INT64_MAX;
        for (const Credit *credit = semaphore->first; credit; credit = credit->next)
            if (credit->clock[id] <= tick)
                known = saturating_add(known, credit->amount);
            else if (credit->clock[id] < next)
                next = credit->clock[id];
        if (known >= semaphore->taken || next == INT64_MAX)
            return tick;
        tick = next;
    }
}

static bool is_known_to(const Core *core, const Credit *credit) {
    return credit->clock[credit->core] <= core->clock[credit->core];
}

// The bytes of copies in flight together arrive in any order, so one has ended only when all have been taken
// that may have overtaken it. Those do not include what its core started after it had waited for it to be
// sent.
static bool has_arrived(const Semaphore *semaphore, const Credit *credit) {
    if (!credit->copy || semaphore->count == 0)
        return true;
    int64_t sent_at = copy_sent_at(credit->copy), bytes = 0;
    for (const Credit *other = credit; sent_at && other; other = other->next)
        if (other->core != credit->core || other->clock[other->core] < sent_at)
            bytes = saturating_add(bytes, other->amount);
    return sent_at && bytes <= semaphore->taken;
}

// Forgets the credits that have certainly been taken.
static void retire_credits(Machine *machine, const Core *core, Semaphore *semaphore) {
    while (semaphore->first != semaphore->untaken && is_known_to(core, semaphore->first) &&
           has_arrived(semaphore, semaphore->first)) {
        Credit *credit = semaphore->first;
        semaphore->first = credit->next;
        semaphore->taken -= credit->amount;
        if (credit->copy)
            copy_finish(machine, core, credit->copy, credit->ends);
        step_release(machine, credit->step);
        heap_release(&machine->heap, credit);
    }
}

bool semaphore_wait(Machine *machine, Core *core, const Instruction *instruction) {
    int64_t wanted = core_value(core, instruction->operands[1]).i;
    if (wanted <= 0)
        return true;
    WindowView view;
    view_open(machine, core, instruction, 0, &view);
    Semaphore *semaphore = &view.instance->semaphores[semaphore_index(&view)];
    bool is_shared = instruction->mnemonic == ISA_WAIT || machine->receives[view.window->buffer];
    bool holds_back = is_shared && machine->taking_turns && !core->may_take;
    if ((semaphore->count < wanted || holds_back) && !machine->guesses) {
        core->awaited = view.instance;
        core->wanted = wanted;
        core->held = semaphore->count;
        return false;
    }
    take(machine, core, semaphore, wanted < semaphore->count ? wanted : semaphore->count);
    core->may_take = false;
    for (int id = 0; semaphore->has_rivals && id < machine->core_count; id++)
        core->clock[id] = certain_tick(semaphore, id, core->clock[id]);
    retire_credits(machine, core, semaphore);
    return true;
}

static _Noreturn void raise_leak(Machine *machine, const Core *owner, const Instance *instance,
                                 const Semaphore *semaphore) {
    bool is_bytes = instance->buffer->dtype == DTYPE_DMA_SEM;
    const Credit *credit = semaphore->last;
    fault_open(machine, credit->position, "error");
    fault_say(machine, "this %s is never waited for: '%s' holds %" PRId64 "%s when it goes out of scope",
              credit->ends ? "copy" : "signal", instance->buffer->name, semaphore->count,
              is_bytes ? " bytes" : "");
    fault_say_device(machine, " on device ",
                     machine->mesh ? machine->devices[core_device(machine, owner)].step : NULL);
    fault_close(machine, credit->position, "semaphore-leak", credit->step);
    if (instance->layout.rank) {
        fault_say(machine, "\nnote: the semaphore is ");
        fault_say_element(machine, instance, semaphore - instance->semaphores);
    }
    fault_raise(machine, TILE_ERROR_SEMAPHORE_LEAK);
}

void semaphores_check(Machine *machine, const Core *core, const Instance *instance, bool is_last) {
    for (int64_t index = 0; index < instance->storage && !machine->guesses; index++) {
        const Credit *credit = instance->semaphores[index].untaken;
        // A signal from a core that is running ahead may be meant for the semaphore's next life.
        if (credit && (is_last || is_known_to(core, credit)))
            raise_leak(machine, core, instance, &instance->semaphores[index]);
    }
}
