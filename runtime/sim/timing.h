// The timing model: an observer of the instructions that run, with a clock for each unit of each core. It
// changes nothing, and needs no tile data. Times are in seconds.
#ifndef SIM_TIMING_H
#define SIM_TIMING_H

#include "sim/machine.h"

typedef struct Timing Timing;

// It fills in `estimate`, whose arrays are there and zeroed. `trace` may be NULL.
Timing *timing_new(Machine *machine, SimEstimate *estimate, FILE *trace);
void timing_finish(Timing *timing);

// Just before the instruction runs.
void timing_issue(Timing *timing, const Core *core, const Instruction *instruction);
// When the copy or fill that an instruction starts will have arrived.
double timing_copy(Timing *timing, const Core *core, const Instruction *instruction, int64_t bytes);
// When all that the core has issued is done, copies aside.
double timing_now(Timing *timing, const Core *core);
void timing_wait_until(Timing *timing, const Core *core, double time);

// A buffer has got its size; a memory has this much in use.
void timing_buffer(Timing *timing, const Instance *instance);
void timing_peak(Timing *timing, Memory memory, int64_t bytes);

#endif
