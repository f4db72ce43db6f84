// The timeline's JSON.
#include "sim/timing/trace.h"

#include <inttypes.h>
#include <math.h>

// Names are identifiers, so a byte that is not plain ASCII can only be a damaged object's.
static void write_name(FILE *stream, const char *text) {
    for (; *text; text++)
        fputc(*text < ' ' || *text > '~' || *text == '"' || *text == '\\' ? '?' : *text, stream);
}

// Microseconds, to the picosecond, whatever the locale.
static void write_time(FILE *stream, const char *key, int64_t picoseconds) {
    fprintf(stream, ", \"%s\": %" PRId64 ".%06" PRId64, key, picoseconds / 1000000, picoseconds % 1000000);
}

static int64_t picoseconds_of(double seconds) {
    return (int64_t)fmin(round(seconds * 1e12), 9e18);
}

static void name_track(const Trace *trace, int core, int thread, const char *prefix, const char *name,
                       const char *suffix) {
    fprintf(trace->stream,
            "{\"ph\": \"M\", \"name\": \"thread_name\", \"pid\": %d, \"tid\": %d, \"args\": {\"name\": \"%s",
            core + 1, thread + 1, prefix);
    write_name(trace->stream, name);
    fprintf(trace->stream, "%s\"}},\n", suffix);
}

static void name_core(Trace *trace, int core) {
    static const char *const TRACKS[TRACK_COUNT] = {"scalar", "vector", "xlu", "mxu", "dma", "steps"};
    int tensor_cores = trace->object->chip->cores, place = core % trace->cores_of_device;
    fprintf(trace->stream, "{\"ph\": \"M\", \"name\": \"process_name\", \"pid\": %d, \"args\": {\"name\": \"",
            core + 1);
    if (trace->device_count > 1)
        fprintf(trace->stream, "Device %d ", core / trace->cores_of_device);
    fprintf(trace->stream, "%s %d\"}},\n", place < tensor_cores ? "TensorCore" : "SparseCore",
            place < tensor_cores ? place : place - tensor_cores);
    for (int track = 0; track < TRACK_COUNT; track++)
        name_track(trace, core, core * TRACK_COUNT + track, "", TRACKS[track], "");
    trace->named_cores[core] = true;
}

void trace_begin(Trace *trace, Heap *heap) {
    if (!trace->stream)
        return;
    trace->named_cores = HEAP_ARRAY(heap, bool, (int64_t)trace->device_count * trace->cores_of_device);
    trace->named_links = HEAP_ARRAY(heap, bool, (int64_t)trace->device_count *LINKS_OF_DEVICE);
    fputs("{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n", trace->stream);
}

// Returns whether the event is to be written.
static bool open_event(Trace *trace, int core) {
    if (!trace->stream || trace->events++ >= TRACE_MAX_EVENTS)
        return false;
    fputs(trace->events > 1 ? ",\n" : "", trace->stream);
    if (!trace->named_cores[core])
        name_core(trace, core);
    return true;
}

static void write_event(const Trace *trace, const TraceEvent *event, int thread) {
    FILE *stream = trace->stream;
    fprintf(stream, "{\"ph\": \"X\", \"name\": \"%s%s", event->name, *event->subject ? " " : "");
    write_name(stream, event->subject);
    fprintf(stream, "\", \"pid\": %d, \"tid\": %d", event->core + 1, thread + 1);
    write_time(stream, "ts", picoseconds_of(event->start));
    write_time(stream, "dur", picoseconds_of(event->end) - picoseconds_of(event->start));
    fprintf(stream, ", \"args\": {\"line\": %d}}", trace->object->positions[event->position].line);
}

void trace_event(Trace *trace, const TraceEvent *event) {
    if (open_event(trace, event->core))
        write_event(trace, event, event->core * TRACK_COUNT + event->track);
}

// A link is shown with its device's first core. Its thread's number follows those of all the cores.
void trace_link_event(Trace *trace, Hop hop, const char *axis, TraceEvent event) {
    int link = hop_link(hop), thread = trace->device_count * trace->cores_of_device * TRACK_COUNT + link;
    event.core = hop.device * trace->cores_of_device;
    if (!open_event(trace, event.core))
        return;
    if (!trace->named_links[link])
        name_track(trace, event.core, thread, "link ", axis, hop.goes_down ? "-" : "+");
    trace->named_links[link] = true;
    write_event(trace, &event, thread);
}

void trace_end(Trace *trace) {
    if (trace->stream)
        fprintf(trace->stream, "\n], \"otherData\": {\"chip\": \"%s\", \"events_left_out\": %" PRId64 "}}\n",
                trace->object->chip->name,
                trace->events > TRACE_MAX_EVENTS ? trace->events - TRACE_MAX_EVENTS : 0);
}
