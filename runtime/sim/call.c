// One call of an entry point: checks its arguments, runs it or estimates it, and warns of what it left
// unwritten.
#include "cpu/calls.h"
#include "cpu/workspace.h"
#include "io/extent.h"
#include "sim/checks/shadow.h"
#include "sim/timing/timing.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void check_dims(Machine *machine, const int64_t *dims) {
    const Entry *entry = machine->entry;
    if (entry->dim_count && !dims)
        heap_fail(&machine->heap, TILE_ERROR_ARGUMENT, "error: '%s' is given no dims [argument]",
                  entry->name);
    for (int i = 0; i < entry->dim_count; i++)
        if (dims[i] < 0 || dims[i] > INT32_MAX)
            heap_fail(&machine->heap, TILE_ERROR_SHAPE,
                      "error: dim '%s' is %" PRId64 ", outside 0 to %d [shape]", entry->dims[i], dims[i],
                      INT32_MAX);
}

// The shapes come from the same text that the caller reads, so no instruction can make an array seem larger.
static void find_shapes(Machine *machine, const int64_t *dims) {
    const Entry *entry = machine->entry;
    machine->shapes = HEAP_ARRAY(&machine->heap, Layout, entry->parameter_count);
    for (int i = 0; i < entry->parameter_count; i++) {
        const Parameter *parameter = &entry->parameters[i];
        Layout *shape = &machine->shapes[i];
        shape->rank = parameter->rank;
        for (int axis = 0; axis < shape->rank; axis++)
            if (extent_evaluate(parameter->extents[axis], entry->dim_count, entry->dims, dims,
                                &shape->shape[axis]))
                heap_fail(&machine->heap, TILE_ERROR_SHAPE,
                          "error: axis %d of '%s' has extent %s, which is outside 0 to %d [shape]", axis,
                          parameter->name, parameter->extents[axis], INT32_MAX);
        if (layout_count(shape) > INT64_MAX / 32)
            heap_fail(&machine->heap, TILE_ERROR_SHAPE, "error: the size of '%s' overflows [shape]",
                      parameter->name);
    }
}

// By the same rules, and in the same words, as a compiled function.
static void check_arrays(Machine *machine) {
    const Entry *entry = machine->entry;
    TileArray *arrays = HEAP_ARRAY(&machine->heap, TileArray, entry->buffer_count);
    int count = 0;
    for (const Buffer *buffer = entry->buffers; buffer < entry->buffers + entry->buffer_count; buffer++) {
        if (buffer->kind != BUFFER_OPERAND)
            continue;
        machine->text[0] = 0;
        fault_say_position(machine, buffer->position);
        TileSite *site = HEAP_NEW(&machine->heap, TileSite);
        *site = (TileSite){fault_keep(machine), machine->object->positions[buffer->position].excerpt,
                           buffer->name};
        arrays[count++] = (TileArray){
            machine->arrays ? (uintptr_t)machine->arrays[buffer->source] : 0,
            (uint64_t)(dtype_bytes(buffer->dtype, layout_count(&machine->shapes[buffer->source]))),
            entry->parameters[buffer->source].role >= IO_ROLE_OUT,
            site,
            0,
            NULL};
    }
    int status = (int)tile_rt_check_operands(arrays, count);
    if (status != TILE_OK)
        heap_unwind(&machine->heap, status);
}

static void prepare_estimate(Machine *machine) {
    const Entry *entry = machine->entry;
    machine->estimating = true;
    machine->guessed = HEAP_ARRAY(&machine->heap, bool, entry->instruction_count);
    steering_find(machine);
}

static void warn_of_unwritten(Machine *machine, const CallOptions *options) {
    const Entry *entry = machine->entry;
    for (int i = 0; i < entry->buffer_count; i++) {
        const Buffer *buffer = &entry->buffers[i];
        if (buffer->kind == BUFFER_OPERAND && entry->parameters[buffer->source].role >= IO_ROLE_OUT &&
            shadow_describe_unwritten(machine, instance_own(machine, &machine->sequencer, i)))
            options->warn(options->user, "unwritten-output", machine->text);
    }
}

static void run(Machine *machine, const int64_t *dims, const CallOptions *options) {
    check_dims(machine, dims);
    find_shapes(machine, dims);
    cores_prepare(machine);
    if (options->estimate)
        machine->timing = timing_new(machine, options->estimate, options->trace);
    else
        check_arrays(machine);
    if (options->estimating)
        prepare_estimate(machine);
    for (int i = 0; i < machine->entry->dim_count; i++)
        machine->sequencer.registers[i].value.i = dims[i];
    schedule_run(machine);
    if (machine->early_access && options->warn)
        options->warn(options->user, "early-access", machine->early_access);
    if (machine->timing)
        timing_finish(machine->timing);
    else if (options->warn)
        warn_of_unwritten(machine, options);
}

static int out_of_memory(void) {
    tile_error_set("error: cannot allocate the simulator's state [memory]");
    return TILE_ERROR_MEMORY;
}

static void run_guarded(Machine *machine, const int64_t *dims, const CallOptions *options) {
    if (!setjmp(machine->heap.failure))
        run(machine, dims, options);
}

int machine_call(const Entry *entry, const int64_t *dims, void *const *arrays, const CallOptions *options) {
    Machine *machine = workspace_allocate_zeroed(sizeof *machine);
    if (!machine)
        return out_of_memory();
    machine->object = entry->object;
    machine->entry = entry;
    machine->arrays = arrays;
    machine->fuel = options->fuel;
    run_guarded(machine, dims, options);
    int status = machine->heap.status;
    heap_free(&machine->heap);
    workspace_free(machine);
    return status;
}

int tile_entry_call(const TileEntry *entry, const int64_t *dims, void *const *arrays, TileWarn warn,
                    void *user) {
    if (!entry) {
        tile_error_set("error: the entry point is null [argument]");
        return TILE_ERROR_ARGUMENT;
    }
    return machine_call((const Entry *)entry, dims, arrays, &(CallOptions){.warn = warn, .user = user});
}

void sim_estimate_free(SimEstimate *estimate) {
    free(estimate->seconds_at);
    free(estimate->buffers);
    *estimate = (SimEstimate){0};
}

static int time_call(const Entry *entry, const IoCall *call, void *const *arrays, CallOptions options) {
    SimEstimate *estimate = options.estimate;
    sim_estimate_free(estimate);
    estimate->seconds_at = calloc((size_t)entry->object->position_count + 1, sizeof *estimate->seconds_at);
    estimate->buffers = calloc((size_t)entry->buffer_count + 1, sizeof *estimate->buffers);
    if (!estimate->seconds_at || !estimate->buffers)
        return out_of_memory();
    return machine_call(entry, call->dims, arrays, &options);
}

// Estimates on copies of the arrays that it might write, so that they are still there to run on.
static int estimate_without_tiles(const Entry *entry, const IoCall *call, FILE *trace,
                                  SimEstimate *estimate) {
    int count = entry->parameter_count;
    void **arrays = calloc((size_t)count + 1, sizeof *arrays);
    bool enough = arrays;
    for (int i = 0; enough && i < count; i++) {
        const HostArray *array = &call->arrays[i];
        if (entry->parameters[i].role < IO_ROLE_OUT)
            arrays[i] = array->data;
        else if (entry->parameters[i].role == IO_ROLE_INOUT && array->data &&
                 (enough = (arrays[i] = malloc(host_array_bytes(array) + 1))))
            memcpy(arrays[i], array->data, host_array_bytes(array));
    }
    CallOptions options = {.estimate = estimate, .estimating = true, .trace = trace};
    int status = enough ? time_call(entry, call, arrays, options) : out_of_memory();
    for (int i = 0; arrays && i < count; i++)
        if (entry->parameters[i].role == IO_ROLE_INOUT)
            free(arrays[i]);
    free(arrays);
    return status;
}

static int estimate_call(const Entry *entry, const IoCall *call, FILE *trace, SimEstimate *estimate) {
    bool has_inputs = true;
    for (int i = 0; i < entry->parameter_count; i++)
        has_inputs &= entry->parameters[i].role == IO_ROLE_OUT || call->arrays[i].data;
    *estimate = (SimEstimate){0};
    int status = estimate_without_tiles(entry, call, has_inputs ? NULL : trace, estimate);
    if (status != TILE_OK || !has_inputs)
        return status;
    if (estimate->guesses)
        return time_call(entry, call, call->arguments + entry->dim_count,
                         (CallOptions){.estimate = estimate, .trace = trace});
    return trace ? estimate_without_tiles(entry, call, trace, estimate) : status;
}

int sim_estimate(const TileEntry *entry, const IoCall *call, FILE *trace, SimEstimate *estimate) {
    return estimate_call((const Entry *)entry, call, trace, estimate);
}
