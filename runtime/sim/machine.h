// The state of one call in the simulator: devices and cores, their registers, and the buffers that are alive.
// Whatever faults here jumps out through the machine's heap.
#ifndef SIM_MACHINE_H
#define SIM_MACHINE_H

#include "core/error.h"
#include "sim/sim.h"
#include "tso/object.h"

// A step of a grid, inside the steps of the grids around it. It never changes, and is shared by counting.
typedef struct Step {
    int64_t references;
    struct Step *parent;
    const GridInfo *grid;
    int64_t launch; // tells this run of the grid from every other
    int depth;
    bool begun;     // else the grid is between its `enter` and its first step
    bool is_device; // it is no step, but where a device is in its mesh
    int32_t index[DTYPE_MAX_RANK];
} Step;

// What is computed from an unset element says which it was; 0 stands for a proper value. See checks/poison.h.
typedef uint64_t Poison;

// A register's contents. In an estimate, what comes from data that is not there is unknown.
typedef struct Cell {
    Scalar value;
    bool unknown;
    Poison poison;
} Cell;

// A buffer as one core has it.
typedef struct Instance {
    const Buffer *buffer;
    bool live;
    bool unknown; // in an estimate: `data` does not hold its contents
    Layout layout;
    Stride strides[DTYPE_MAX_RANK];
    int64_t storage; // elements of one slot
    // The shadow and the poison have this many cells for each element: more than 1 if a view sees parts of
    // one.
    int cells;
    struct WindowView *viewed; // of a view: its window, as it was last opened
    char *data;
    bool owns_data;
    struct Shadow *shadow;        // NULL if it needs no checks
    Poison *poison;               // for each cell; NULL until it has held any
    struct Semaphore *semaphores; // in place of data
    struct Instance *next_semaphores;
    int64_t copies_in_flight;
    int last_copy; // the position of the last that was started
    bool is_early; // another core has begun to copy to it, and its own has yet to allocate it
} Instance;

typedef enum CoreState {
    CORE_RUNNING,
    CORE_WAITING,
    CORE_AT_BARRIER,
    CORE_BEGINNING,
    CORE_FORKED,
    CORE_ENDED
} CoreState;

// Cores form a tree. Its root is the machine's sequencer, which runs all that is outside a fork. That forks
// cores, or a sequencer for each device, which may fork cores in turn. Only the leaves run. A sequencer runs
// on its device's TensorCore 0, and so has that one's `id`.
typedef struct Core {
    int id;    // one device after another, and on each the TensorCores, then the SparseCores
    int index; // in its fork
    struct Core *parent, *children; // those of its latest fork
    int child_count;
    bool is_sequencer;
    CoreState state;
    int next;         // instruction
    Cell *registers;  // the constants lie before the first
    int64_t *clock;   // a vector clock: for each `id`, how far this core knows that one to have got
    int64_t begun_at; // its own tick after `begin`
    Step *step;
    Instance **instances; // one for each buffer, made when first needed
    Instance *semaphore_instances;
    int64_t dynamic_bytes[MEMORY_COUNT]; // of its buffers with run-time extents
    int handler;                         // where a failed check jumps; -1 outside a `try`
    char *postponed;                     // the text of that fault
    int postponed_status;
    const Instance *awaited; // while it waits: the semaphore, what it wants and what is there
    int64_t wanted, held;
    bool may_take; // it is this core's turn to take signals, if there are enough
} Core;

enum { WORK_AREA_POISON = 6, WORK_AREAS = WORK_AREA_POISON + 3 }; // those before it are the units'

typedef struct Machine {
    Heap heap;
    const Object *object;
    const Entry *entry;
    struct Timeline *timing; // NULL unless the call is timed
    bool estimating;         // tile data is not touched, and nothing is checked that needs it
    bool *steers;            // in an estimate: the buffers that scalars come from
    bool *guessed;           // and the loops that have had their one guessed pass
    int64_t guesses;
    int64_t fuel; // jumps and waits left before the call is given up
    uint64_t jumps;
    void *const *arrays;
    Layout *shapes; // of the arrays
    int *cell_bits; // for each buffer, the narrowest element that it is seen as

    int device_count, cores_of_device, core_count; // the most that any of the entry's forks has
    Core sequencer, *devices, *cores;
    Core **leaves;           // room for a list of them
    const Instruction *mesh; // the `devices` that is under way, or NULL
    const Buffer *barrier;   // its barrier semaphore, or NULL
    char *early_access;      // the first warning of cores_check_begun
    bool *receives;          // for each buffer, whether it counts copies from other cores
    // A mesh's cores give way to each other at every jump and wait. Those that share a grid's steps run one
    // after the other, so that the earliest step's fault is the one seen.
    bool taking_turns;
    struct PoisonState *poison;      // NULL until an unset element is read
    char *suspicion;                 // an [uninitialized] fault that another core may yet show to be a race
    char *(*memories)[MEMORY_COUNT]; // for each `id`
    int64_t launches, touches;
    struct {
        void *data;
        int64_t size;
    } work[WORK_AREAS];
    char text[ERROR_TEXT_BYTES]; // of the fault or warning being composed
} Machine;

// ---- call.c

typedef struct CallOptions {
    TileWarn warn;
    void *user;
    SimEstimate *estimate; // times the call, and lets arrays be NULL
    bool estimating;
    FILE *trace;
    int64_t fuel; // 0 for no limit
} CallOptions;

int machine_call(const Entry *entry, const int64_t *dims, void *const *arrays, const CallOptions *options);

// ---- execute.c

// Runs until the core ends, has to wait or gives way. Returns whether it got any further.
bool core_run(Machine *machine, Core *core);

static inline Scalar core_value(const Core *core, Register name) {
    return core->registers[name].value;
}

// ---- cores.c

// Makes room for the cores that the entry forks, and readies the sequencer.
void cores_prepare(Machine *machine);
// Run `fork` and `devices`.
void cores_fork(Machine *machine, Core *parent, const Instruction *instruction);
void cores_fork_devices(Machine *machine, Core *parent, const Instruction *instruction);
// Once all its children have ended.
void cores_join(Machine *machine, Core *parent);
void cores_barrier(Machine *machine, Core *core);
// Lets go the cores that are at `begin`, which are all that have not ended.
void cores_begin(Machine *machine, Core *const *cores, int count);
// The core that these registers name; `device` may be NULL for this core's own. NULL if an estimate has lost
// track of it.
Core *cores_find_peer(Machine *machine, Core *core, Register index, const Register *device);
// Warns unless `core` can know that the peer's device has begun the kernel, and so has `buffer` to offer.
void cores_check_begun(Machine *machine, const Core *core, const Core *peer, const Buffer *buffer);
void clock_merge(const Machine *machine, int64_t *clock, const int64_t *other);

static inline int core_device(const Machine *machine, const Core *core) {
    return core->id / machine->cores_of_device;
}

// How many cores its device runs at once.
static inline int core_fork_size(const Core *core) {
    return core->is_sequencer ? 1 : core->parent->child_count;
}

// ---- schedule.c

// Runs the sequencer and all that it forks until they have ended, or faults if they cannot.
void schedule_run(Machine *machine);

// ---- steps.c

Step *step_retain(Step *step);
void step_release(Machine *machine, Step *step);
// Runs `enter`, `step` or `leave`.
void step_execute(Machine *machine, Core *core, const Instruction *instruction);
// Where device `number` is in the mesh that a `devices` starts.
Step *step_of_device(Machine *machine, const Instruction *mesh, int number);
// Returns the one of `a`'s steps that differs from `b`'s in a parallel
// index, and that axis, or NULL if they promise nothing about each other.
const Step *step_rival(const Step *a, const Step *b, int *axis);

// ---- instance.c

// `index` is a buffer's. The core's own, whether or not it is alive.
Instance *instance_own(Machine *machine, Core *core, int index);
// The one that the core sees, which is alive.
Instance *instance_find(Machine *machine, Core *core, int index);
// The same buffer as another core sees it, for a copy to there.
Instance *instance_of_peer(Machine *machine, Core *core, Core *peer, int index);
// Gives a view the extents that its registers now hold.
void instance_shape_view(Machine *machine, Core *core, Instance *instance);
void instance_allocate(Machine *machine, Core *core, int index);
void instance_free(Machine *machine, Core *core, int index);
// Uninitialized memory that lasts until the area is asked for again.
void *machine_work(Machine *machine, int area, int64_t count, int64_t size);

// ---- steering.c, for estimates.

// Sets `steers`.
void steering_find(Machine *machine);
// Whether an instruction on tiles writes what steers the call, from what is known.
bool steering_can_compute(Machine *machine, Core *core, const Instruction *instruction);
// After it has run, or been left out.
void steering_note_write(Machine *machine, Core *core, const Instruction *instruction, bool is_known);

// ---- semaphore.c

void semaphores_create(Machine *machine, Instance *instance);
// Faults if anything is left in them. `is_last`: every core has ended, and not only their scope on `core`.
void semaphores_check(Machine *machine, const Core *core, const Instance *instance, bool is_last);
// Runs `dma.start` and `dma.send`.
void semaphore_start_copy(Machine *machine, Core *core, const Instruction *instruction);
void semaphore_signal(Machine *machine, Core *core, const Instruction *instruction);
// Returns false if the core has to wait. One that other cores may end does so until `may_take`.
bool semaphore_wait(Machine *machine, Core *core, const Instruction *instruction);

// ---- vector.c, indexed.c, crosslane.c and mxu.c

void vector_move(Machine *machine, Core *core, const Instruction *instruction);
void vector_fill(Machine *machine, Core *core, const Instruction *instruction);
void vector_elementwise(Machine *machine, Core *core, const Instruction *instruction);
void vector_bitcast(Machine *machine, Core *core, const Instruction *instruction);
void vector_iota(Machine *machine, Core *core, const Instruction *instruction);
void indexed_gather(Machine *machine, Core *core, const Instruction *instruction);
void indexed_scatter(Machine *machine, Core *core, const Instruction *instruction);
void crosslane_reduce(Machine *machine, Core *core, const Instruction *instruction);
void crosslane_along_axis(Machine *machine, Core *core, const Instruction *instruction);
void mxu_multiply(Machine *machine, Core *core, const Instruction *instruction);

// ---- fault.c. A fault is opened, said, closed, given its notes, and raised.

void fault_open(Machine *machine, int position, const char *severity);
void fault_say(Machine *machine, const char *format, ...) __attribute__((format(printf, 2, 3)));
void fault_say_position(Machine *machine, int index);
void fault_say_excerpt(Machine *machine, int position);
// "'name'[3, 5]".
void fault_say_element(Machine *machine, const Instance *instance, int64_t offset);
// `before`, then "i = 1, k = 0"; nothing outside a grid that has axes.
void fault_say_step(Machine *machine, const char *before, const Step *innermost);
// `before`, then "x = 1, y = 0"; nothing outside a mesh of devices. Returns whether it said anything.
bool fault_say_device(Machine *machine, const char *before, const Step *step);
// "core 1", "device x = 2" or "core 1 of device x = 2". `index` is -1 for a device's only core.
void fault_say_core(Machine *machine, int index, const Step *step);
void fault_close(Machine *machine, int position, const char *code, const Step *step);
_Noreturn void fault_raise(Machine *machine, int status);
// A copy of the text composed so far.
char *fault_keep(Machine *machine);
// For what no compiler would have emitted.
_Noreturn void fault_malformed(Machine *machine, const Core *core, const char *problem);

// ---- notice.c

// Run `check`, `bounds`, `raise` and `print`.
void notice_check(Machine *machine, Core *core, const Instruction *instruction);
void notice_bounds(Machine *machine, Core *core, const Instruction *instruction);
void notice_raise(Machine *machine, Core *core);
void notice_print(Machine *machine, Core *core, const Instruction *instruction);

#endif
