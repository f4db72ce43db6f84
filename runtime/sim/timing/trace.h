// Writes a timeline in the Trace Event format that Perfetto opens: a process for each core, a thread for each
// track.
#ifndef SIM_TIMING_TRACE_H
#define SIM_TIMING_TRACE_H

#include "sim/timing/links.h"

enum { TRACK_STEPS = UNIT_COUNT, TRACK_COUNT, TRACE_MAX_EVENTS = 500000 };

typedef struct Trace {
    FILE *stream; // NULL: nothing is written
    const Object *object;
    int device_count, cores_of_device;
    int64_t events;
    bool *named_cores, *named_links;
} Trace;

typedef struct TraceEvent {
    int core, track;
    const char *name, *subject; // the subject may be ""
    int position;
    double start, end;
} TraceEvent;

void trace_begin(Trace *trace, Heap *heap);
// Those past TRACE_MAX_EVENTS are only counted.
void trace_event(Trace *trace, const TraceEvent *event);
// The same on a track of the link's own, in place of the event's core and track.
void trace_link_event(Trace *trace, Hop hop, const char *axis, TraceEvent event);
void trace_end(Trace *trace);

#endif
