// The timing model: an observer of the instructions that run, with a clock for each unit of each core. It
// changes nothing, and needs no tile data. Times are in seconds.
#ifndef SIM_TIMING_TIMING_H
#define SIM_TIMING_TIMING_H

#include "sim/machine.h"

typedef struct Timeline Timeline;

// It fills in `estimate`, whose arrays are there and zeroed. `trace` may be NULL.
Timeline *timing_new(Machine *machine, SimEstimate *estimate, FILE *trace);
void timing_finish(Timeline *timing);

// Just before the instruction runs.
void timing_issue(Timeline *timing, const Core *core, const Instruction *instruction);
// When the copy or fill that an instruction starts will have arrived.
double timing_copy(Timeline *timing, const Core *core, const Instruction *instruction, int64_t bytes);

typedef struct CopyTimes {
    double sent, received;
} CopyTimes;

// The same of a copy to any core.
CopyTimes timing_send(Timeline *timing, const Core *core, const Core *receiver,
                      const Instruction *instruction, int64_t bytes);
// When a signal that the core gives now will have arrived.
double timing_signal(Timeline *timing, const Core *core, const Core *receiver);
// When all that the core has issued is done, copies aside.
double timing_now(Timeline *timing, const Core *core);
void timing_wait_until(Timeline *timing, const Core *core, double time);

// A buffer has got its size; a memory has this much in use.
void timing_buffer(Timeline *timing, const Instance *instance);
void timing_peak(Timeline *timing, MemoryKind memory, int64_t bytes);

#endif
