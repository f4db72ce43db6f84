// What the commands need of the simulator beyond tilert.h.
#ifndef SIM_SIM_H
#define SIM_SIM_H

#include "io/call.h"
#include "tilert.h"
#include "tso/isa.h"

// For binding a command's words. It lasts as long as the object.
const IoSignature *sim_signature(const TileEntry *entry);

// As tile_object_find, but says on standard error which entries there are if `name` is not one of them.
const TileEntry *sim_choose_entry(const TileObject *object, const char *name);
// Runs a bound call as tile_entry_call does. A fault goes to standard error, and so do warnings unless `warn`
// takes them.
int sim_run(const TileEntry *entry, const IoCall *call, TileWarn warn, void *user);

void sim_disassemble(const TileObject *loaded, FILE *stream);

// A buffer at its largest; zeroed if it was never used.
typedef struct SimBuffer {
    int64_t bytes, data_bytes; // with and without padding
    Layout layout;
} SimBuffer;

typedef struct SimEstimate {
    double seconds;
    const char *bound;       // "mxu", "hbm", "vector", "xlu", "scalar", "link" or "step-overhead"
    double busy[UNIT_COUNT]; // seconds, on the core where that unit is busiest
    double step_overhead;    // likewise
    int cores;               // that had work
    int devices;
    double link_bytes; // counted on each link that they cross
    double link_busy;  // seconds, on the busiest link
    int64_t steps;
    double flops;             // of products
    double mxu_flops;         // the same, padded to whole MXU passes
    double vector_operations; // elements that the vector and cross-lane units produced or reduced
    double hbm_read_bytes, hbm_written_bytes;
    int64_t relayouts;
    double relayout_bytes;
    int64_t vmem_bytes, smem_bytes; // the peak on one core
    int64_t guesses;                // branches on data that was not given
    // Owned by the estimate.
    double *seconds_at; // for each position of the object: the time of all cores and units together
    SimBuffer *buffers; // one for each of the entry's
} SimEstimate;

// Times a call without running its tile arithmetic, unless that steers it and its inputs are all there. An
// array of `call` may have no data: bind it with IO_MISSING_ABSENT. Writes a Perfetto timeline to `trace`
// unless that is NULL. Returns as tile_entry_call does; the estimate must be freed either way.
int sim_estimate(const TileEntry *entry, const IoCall *call, FILE *trace, SimEstimate *estimate);
void sim_estimate_free(SimEstimate *estimate);

#endif
