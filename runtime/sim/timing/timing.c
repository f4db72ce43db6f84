// A chip's compiler interleaves the instructions of straight-line code register by register. So an
// instruction on tiles starts when its unit is free and the first of its operands' registers are there, and
// ends no sooner than the last are. Nothing overlaps across a branch. Copies queue for their core's DMA
// engine.
#include "sim/timing/timing.h"

#include "numeric/elementwise.h"
#include "sim/timing/cost.h"
#include "sim/timing/links.h"
#include "sim/timing/trace.h"

// When the first and the last of a buffer's latest contents are there.
typedef struct Arrival {
    double first, last;
} Arrival;

typedef struct CoreTiming {
    double free[UNIT_COUNT]; // when each unit can take more
    double busy[UNIT_COUNT], step_overhead;
    double step_start;
    double drained; // when all the results so far are there
    Arrival *ready; // for each buffer
} CoreTiming;

// What is the same each time that an instruction runs.
typedef struct Profile {
    Cost cost;
    bool branches;
    bool is_plain; // it only takes the scalar unit's time
    int64_t runs;
} Profile;

typedef struct LinkTiming {
    double free, busy;
} LinkTiming;

struct Timeline {
    Machine *machine;
    SimEstimate *estimate;
    Trace trace;
    Profile *profiles;
    CoreTiming *cores; // by `id`
    LinkTiming *links; // by hop_link
};

static double later(double a, double b) {
    return a > b ? a : b;
}

Timeline *timing_new(Machine *machine, SimEstimate *estimate, FILE *trace) {
    const Entry *entry = machine->entry;
    Timeline *timing = HEAP_NEW(&machine->heap, Timeline);
    *timing = (Timeline){
        .machine = machine,
        .estimate = estimate,
        .trace = {.stream = trace,
                  .object = machine->object,
                  .device_count = machine->device_count,
                  .cores_of_device = machine->cores_of_device},
        .cores = HEAP_ARRAY(&machine->heap, CoreTiming, machine->core_count),
        .links = HEAP_ARRAY(&machine->heap, LinkTiming, (int64_t)machine->device_count * LINKS_OF_DEVICE),
        .profiles = HEAP_ARRAY(&machine->heap, Profile, entry->instruction_count)};
    for (int i = 0; i < entry->instruction_count; i++) {
        Mnemonic mnemonic = entry->instructions[i].mnemonic;
        timing->profiles[i].cost = cost_of(entry, &entry->instructions[i]);
        timing->profiles[i].branches =
            mnemonic == ISA_JUMP || mnemonic == ISA_UNLESS || mnemonic == ISA_WHILE;
        timing->profiles[i].is_plain = isa_info(mnemonic)->unit == UNIT_SCALAR && mnemonic != ISA_LOAD &&
                                       mnemonic != ISA_ENTER && mnemonic != ISA_RETIRE &&
                                       mnemonic != ISA_FORK;
    }
    for (int id = 0; id < machine->core_count; id++)
        timing->cores[id].ready = HEAP_ARRAY(&machine->heap, Arrival, entry->buffer_count);
    estimate->vmem_bytes = entry->vmem_bytes;
    estimate->smem_bytes = entry->smem_bytes;
    trace_begin(&timing->trace, &machine->heap);
    return timing;
}

double timing_now(Timeline *timing, const Core *core) {
    return later(timing->cores[core->id].free[UNIT_SCALAR], timing->cores[core->id].drained);
}

static void record(Timeline *timing, const Core *core, int track, const char *name, const char *subject,
                   double start, double end) {
    if (!timing->trace.stream || end <= start || core->next == 0)
        return;
    int position = timing->machine->entry->instructions[core->next - 1].position;
    trace_event(&timing->trace, &(TraceEvent){core->id, track, name, subject, position, start, end});
}

void timing_wait_until(Timeline *timing, const Core *core, double time) {
    double *scalar = &timing->cores[core->id].free[UNIT_SCALAR];
    record(timing, core, UNIT_SCALAR, "wait", "", *scalar, time);
    *scalar = later(*scalar, time);
}

static const Buffer *buffer_at(const Timeline *timing, const Instruction *instruction, int operand) {
    const Entry *entry = timing->machine->entry;
    int index = entry_viewed_buffer(entry, instruction_window(entry, instruction, operand)->buffer);
    if (index == NO_BUFFER)
        return NULL;
    return &entry->buffers[entry->buffers[index].kind == BUFFER_ALIAS ? entry->buffers[index].source : index];
}

// Returns when the unit starts on it.
static double occupy(Timeline *timing, const Core *core, const Instruction *instruction, Unit unit,
                     double earliest, double seconds) {
    CoreTiming *own = &timing->cores[core->id];
    double start = later(earliest, own->free[unit]);
    own->free[unit] = start + seconds;
    own->busy[unit] += seconds;
    if (instruction->mnemonic != ISA_LOAD)
        record(timing, core, (int)unit,
               instruction->mnemonic == ISA_VECTOR ? elementwise_info(instruction->operands[1])->spelling
                                                   : isa_info(instruction->mnemonic)->spelling,
               "", start, start + seconds);
    return start;
}

static void issue_on_unit(Timeline *timing, const Core *core, const Instruction *instruction,
                          const Cost *cost) {
    CoreTiming *own = &timing->cores[core->id];
    const Buffer *buffers = timing->machine->entry->buffers, *written = NULL;
    Arrival operands = {own->free[UNIT_SCALAR], 0};
    for (int i = 0; i < instruction->count; i++) {
        char kind = isa_operand_kind(instruction->mnemonic, i);
        const Buffer *buffer = isa_is_data_window(kind) ? buffer_at(timing, instruction, i) : NULL;
        if (buffer)
            operands = (Arrival){later(operands.first, own->ready[buffer - buffers].first),
                                 later(operands.last, own->ready[buffer - buffers].last)};
        written = kind == 'W' || kind == 'X' ? buffer : written;
    }
    if (cost->unit == UNIT_SCALAR)
        operands.first = later(operands.first, operands.last);
    if (cost->vector_seconds > 0) {
        operands.first = occupy(timing, core, instruction, UNIT_VECTOR, operands.first, cost->vector_seconds);
        operands.last = later(operands.last, own->free[UNIT_VECTOR]);
    }
    double start = occupy(timing, core, instruction, cost->unit, operands.first, cost->seconds);
    Arrival result = {start + cost->latency, later(start + cost->seconds, operands.last) + cost->latency};
    own->drained = later(own->drained, result.last);
    if (written)
        own->ready[written - buffers] = result;
}

// A fixed cost, once the core's work so far is done.
static void pay_overhead(Timeline *timing, const Core *core, const char *name, int position, double seconds) {
    CoreTiming *own = &timing->cores[core->id];
    double start = timing_now(timing, core);
    own->free[UNIT_SCALAR] = start + seconds;
    own->step_overhead += seconds;
    timing->estimate->seconds_at[position] += seconds;
    record(timing, core, UNIT_SCALAR, name, "", start, start + seconds);
}

static void retire_step(Timeline *timing, const Core *core, const Instruction *instruction) {
    CoreTiming *own = &timing->cores[core->id];
    pay_overhead(timing, core, "step overhead", instruction->position,
                 CYCLES_STEP / timing->machine->object->chip->hertz);
    if (!core->step || !core->step->grid->is_innermost)
        return;
    timing->estimate->steps++;
    if (timing->trace.stream) {
        timing->machine->text[0] = 0;
        fault_say_step(timing->machine, "", core->step);
        record(timing, core, TRACK_STEPS, "step", timing->machine->text, own->step_start,
               own->free[UNIT_SCALAR]);
    }
    own->step_start = own->free[UNIT_SCALAR];
}

void timing_issue(Timeline *timing, const Core *core, const Instruction *instruction) {
    Profile *profile = &timing->profiles[instruction - timing->machine->entry->instructions];
    CoreTiming *own = &timing->cores[core->id];
    profile->runs++;
    if (profile->branches)
        own->free[UNIT_SCALAR] = timing_now(timing, core);
    if (profile->is_plain) {
        own->free[UNIT_SCALAR] += profile->cost.seconds;
        own->busy[UNIT_SCALAR] += profile->cost.seconds;
    } else if (instruction->mnemonic == ISA_RETIRE) {
        retire_step(timing, core, instruction);
    } else if (instruction->mnemonic == ISA_ENTER) {
        own->free[UNIT_SCALAR] = timing_now(timing, core);
        own->step_start = own->free[UNIT_SCALAR];
        bool is_kernel = core->is_sequencer && (!core->step || core->step->is_device);
        for (int id = core->id; is_kernel && id < core->id + timing->machine->cores_of_device; id++)
            timing->cores[id].step_start = own->step_start;
    } else if (instruction->mnemonic != ISA_FORK) {
        issue_on_unit(timing, core, instruction, &profile->cost);
    }
}

// Returns the bytes that it reads from HBM and writes there.
static double count_traffic(Timeline *timing, const Instruction *copy, int64_t bytes) {
    const Buffer *to = buffer_at(timing, copy, 0), *from = buffer_at(timing, copy, 1);
    double read = from && from->memory == MEMORY_HBM ? (double)bytes : 0,
           written = to->memory == MEMORY_HBM ? (double)bytes : 0;
    timing->estimate->hbm_read_bytes += read;
    timing->estimate->hbm_written_bytes += written;
    return read + written;
}

double timing_copy(Timeline *timing, const Core *core, const Instruction *instruction, int64_t bytes) {
    const Chip *chip = timing->machine->object->chip;
    double traffic = count_traffic(timing, instruction, bytes);
    double seconds = traffic > 0 ? traffic * chip->cores / chip->hbm_rate
                                 : (double)bytes / (CHIP_SUBLANES * CHIP_LANES * 4) / chip->hertz;
    CoreTiming *own = &timing->cores[core->id];
    double start = later(timing_now(timing, core), own->free[UNIT_DMA]);
    own->free[UNIT_DMA] = start + seconds;
    own->busy[UNIT_DMA] += seconds;
    timing->estimate->seconds_at[instruction->position] += seconds;
    record(timing, core, UNIT_DMA, "copy to", buffer_at(timing, instruction, 0)->name, start,
           start + seconds);
    return start + seconds + SECONDS_DMA_LATENCY;
}

static void find_route(const Machine *machine, const Core *core, const Core *receiver, Route *route) {
    route->count = 0;
    if (machine->mesh)
        links_route(machine->mesh, core_device(machine, core), core_device(machine, receiver), route);
}

// Cut-through routing: a copy goes on to the next link of its route as soon as that is free. HBM is many
// times as fast as a link, so the copy waits for no DMA engine.
CopyTimes timing_send(Timeline *timing, const Core *core, const Core *receiver,
                      const Instruction *instruction, int64_t bytes) {
    const Machine *machine = timing->machine;
    Route route;
    find_route(machine, core, receiver, &route);
    if (!route.count) {
        double end = timing_copy(timing, core, instruction, bytes);
        return (CopyTimes){end, end};
    }
    double seconds = (double)bytes / machine->object->chip->link_rate, sent = 0;
    TraceEvent event = {.name = "copy to",
                        .subject = buffer_at(timing, instruction, 0)->name,
                        .position = instruction->position,
                        .start = timing_now(timing, core)};
    for (const Hop *hop = route.hops; hop < route.hops + route.count; hop++) {
        LinkTiming *link = &timing->links[hop_link(*hop)];
        event.start = later(event.start, link->free);
        event.end = event.start + seconds;
        sent = hop == route.hops ? event.end : sent;
        *link = (LinkTiming){event.end, link->busy + seconds};
        timing->estimate->link_busy = later(timing->estimate->link_busy, link->busy);
        trace_link_event(&timing->trace, *hop,
                         machine->entry->grids[machine->mesh->operands[0]].names[hop->axis], event);
    }
    count_traffic(timing, instruction, bytes);
    timing->estimate->link_bytes += (double)bytes * route.count;
    timing->estimate->seconds_at[instruction->position] += seconds * route.count;
    return (CopyTimes){sent + SECONDS_DMA_LATENCY, event.end + route.count * SECONDS_HOP};
}

double timing_signal(Timeline *timing, const Core *core, const Core *receiver) {
    Route route;
    find_route(timing->machine, core, receiver, &route);
    return timing_now(timing, core) + route.count * SECONDS_HOP;
}

void timing_buffer(Timeline *timing, const Instance *instance) {
    const Buffer *buffer = instance->buffer;
    ptrdiff_t index = buffer - timing->machine->entry->buffers;
    int64_t bytes = buffer_bytes(buffer, &instance->layout);
    if (bytes < timing->estimate->buffers[index].bytes)
        return;
    timing->estimate->buffers[index] = (SimBuffer){
        bytes, dtype_bytes(buffer->dtype, layout_count(&instance->layout) * buffer->slots), instance->layout};
}

void timing_peak(Timeline *timing, MemoryKind memory, int64_t bytes) {
    int64_t *peak = memory == MEMORY_VMEM ? &timing->estimate->vmem_bytes : &timing->estimate->smem_bytes;
    *peak = bytes > *peak ? bytes : *peak;
}

static void total_instruction(Timeline *timing, const Instruction *instruction, const Profile *profile) {
    SimEstimate *estimate = timing->estimate;
    const Cost *cost = &profile->cost;
    double runs = (double)profile->runs;
    estimate->seconds_at[instruction->position] += runs * (cost->seconds + cost->vector_seconds);
    *(cost->unit == UNIT_MXU ? &estimate->flops : &estimate->vector_operations) += runs * cost->operations;
    estimate->mxu_flops += runs * cost->padded_operations;
    estimate->hbm_read_bytes += runs * cost->hbm_read_bytes;
    estimate->hbm_written_bytes += runs * cost->hbm_written_bytes;
    if (instruction->mnemonic == ISA_RELAYOUT) {
        estimate->relayouts += profile->runs;
        estimate->relayout_bytes +=
            runs * cost->operations *
            dtype_bits(instruction_window(timing->machine->entry, instruction, 0)->dtype) / 8;
    }
}

void timing_finish(Timeline *timing) {
    static const char *const BOUNDS[UNIT_COUNT] = {"scalar", "vector", "xlu", "mxu", "hbm"};
    const Entry *entry = timing->machine->entry;
    SimEstimate *estimate = timing->estimate;
    for (int i = 0; i < entry->instruction_count; i++)
        total_instruction(timing, &entry->instructions[i], &timing->profiles[i]);
    estimate->seconds = timing_now(timing, &timing->machine->sequencer);
    estimate->guesses = timing->machine->guesses;
    estimate->cores = 0;
    estimate->devices = timing->machine->device_count;
    for (const CoreTiming *core = timing->cores; core < timing->cores + timing->machine->core_count; core++) {
        for (int unit = 0; unit < UNIT_COUNT; unit++)
            estimate->busy[unit] = later(estimate->busy[unit], core->busy[unit]);
        estimate->step_overhead = later(estimate->step_overhead, core->step_overhead);
        estimate->cores += core == timing->cores || core->step_overhead > 0;
    }
    estimate->bound = estimate->link_busy > estimate->step_overhead ? "link" : "step-overhead";
    double longest = later(estimate->step_overhead, estimate->link_busy);
    for (int unit = 0; unit < UNIT_COUNT; unit++) {
        estimate->bound = estimate->busy[unit] > longest ? BOUNDS[unit] : estimate->bound;
        longest = later(longest, estimate->busy[unit]);
    }
    trace_end(&timing->trace);
}
