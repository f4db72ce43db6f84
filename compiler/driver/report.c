// `tilec report`: the simulator's estimate, as a table or as JSON.
#include "driver/report.h"

#include "driver/pages/page.h"
#include "io/file.h"
#include "sim/sim.h"
#include "support/json.h"
#include "support/vec.h"
#include "tso/object.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LINES_SHOWN = 5 };

static const char *const UNIT_NAMES[UNIT_COUNT] = {"scalar", "vector", "xlu", "mxu", "dma"};

typedef struct LineCost {
    const SourcePosition *position;
    double seconds;
} LineCost;

typedef struct Report {
    Arena *arena;
    const Entry *entry;
    const SimEstimate *estimate;
    VEC(LineCost) lines;                  // the costliest first
    int64_t on_chip_bytes, padding_bytes; // of all the buffers in VMEM but the temporaries
    int64_t temporaries, largest_temporary;
    Text text;
} Report;

static int compare_lines(const void *left, const void *right) {
    const SourcePosition *a = ((const LineCost *)left)->position, *b = ((const LineCost *)right)->position;
    return a->file != b->file   ? a->file - b->file
           : a->line != b->line ? a->line - b->line
                                : (a > b) - (a < b);
}

static int compare_costs(const void *left, const void *right) {
    const LineCost *a = left, *b = right;
    return a->seconds != b->seconds ? (a->seconds < b->seconds ? 1 : -1) : compare_lines(left, right);
}

static void total_lines(Report *report) {
    const Object *object = report->entry->object;
    LineCost *costs = ARENA_ARRAY(report->arena, LineCost, object->position_count);
    for (int i = 0; i < object->position_count; i++)
        costs[i] = (LineCost){&object->positions[i], report->estimate->seconds_at[i]};
    qsort(costs, (size_t)object->position_count, sizeof *costs, compare_lines);
    for (const LineCost *cost = costs; cost < costs + object->position_count; cost++) {
        LineCost *last = report->lines.count ? &report->lines.items[report->lines.count - 1] : NULL;
        if (last && last->position->file == cost->position->file &&
            last->position->line == cost->position->line)
            last->seconds += cost->seconds;
        else if (cost->seconds > 0 && cost->position->line)
            VEC_PUSH(report->arena, &report->lines, *cost);
    }
    if (report->lines.count)
        qsort(report->lines.items, (size_t)report->lines.count, sizeof(LineCost), compare_costs);
}

// The memory that the user declared or that holds their operands, if it was ever in use.
static bool is_listed(const Report *report, int index) {
    const Buffer *buffer = &report->entry->buffers[index];
    return buffer->kind >= BUFFER_SCRATCH && buffer->kind <= BUFFER_OUT_BLOCK &&
           buffer->memory != MEMORY_SEMAPHORE && report->estimate->buffers[index].bytes > 0;
}

static void total_memory(Report *report) {
    for (int i = 0; i < report->entry->buffer_count; i++) {
        const SimBuffer *used = &report->estimate->buffers[i];
        if (report->entry->buffers[i].kind == BUFFER_TEMPORARY &&
            report->entry->buffers[i].memory == MEMORY_VMEM && used->bytes) {
            report->temporaries++;
            report->largest_temporary =
                used->bytes > report->largest_temporary ? used->bytes : report->largest_temporary;
        } else if (is_listed(report, i) && report->entry->buffers[i].memory == MEMORY_VMEM) {
            report->on_chip_bytes += used->bytes;
            report->padding_bytes += used->bytes - used->data_bytes;
        }
    }
}

static double share(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

static const char *shape_text(const Report *report, const Layout *layout) {
    Text text = {.arena = report->arena};
    for (int axis = 0; axis < layout->rank; axis++)
        text_format(&text, "%s%" PRId64, axis ? ", " : "", layout->shape[axis]);
    return arena_format(report->arena, "[%s]", text_string(&text));
}

// Three digits or so, in the unit that suits.
static const char *scaled(const Report *report, double value, double base, const char *const units[5]) {
    int unit = 0;
    for (; unit < 4 && value >= base; unit++)
        value /= base;
    return arena_format(report->arena, "%.*f %s",
                        value >= 100 || value == (int)value ? 0
                        : value >= 10                       ? 1
                                                            : 2,
                        value, units[unit]);
}

static const char *bytes_text(const Report *report, double bytes) {
    return scaled(report, bytes, 1024, (const char *[]){"B", "KiB", "MiB", "GiB", "TiB"});
}

static const char *time_text(const Report *report, double seconds) {
    return scaled(report, seconds * 1e9, 1000, (const char *[]){"ns", "us", "ms", "s", "ks"});
}

static const char *flops_text(const Report *report, double flops) {
    return scaled(report, flops, 1000, (const char *[]){"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"});
}

static void print_summary(Report *report) {
    const SimEstimate *estimate = report->estimate;
    const Object *object = report->entry->object;
    Text *out = &report->text;
    double traffic = estimate->hbm_read_bytes + estimate->hbm_written_bytes;
    text_format(out, "%s on %s%s: %s, bound by %s\n\n", report->entry->name,
                estimate->devices > 1 ? arena_format(report->arena, "%d x ", estimate->devices) : "",
                object->chip->name, time_text(report, estimate->seconds), estimate->bound);
    text_format(out, "steps      %" PRId64 " on %d core%s\n", estimate->steps, estimate->cores,
                estimate->cores == 1 ? "" : "s");
    if (estimate->flops > 0)
        text_format(out, "products   %s at %s/s; padding is %.0f%% of the MXU's work\n",
                    flops_text(report, estimate->flops),
                    flops_text(report, share(estimate->flops, estimate->seconds)),
                    100 * (1 - share(estimate->flops, estimate->mxu_flops)));
    text_format(out, "hbm        %s read and %s written, at %.0f of %.0f GB/s\n",
                bytes_text(report, estimate->hbm_read_bytes), bytes_text(report, estimate->hbm_written_bytes),
                share(traffic, estimate->seconds) / 1e9, object->chip->hbm_rate * estimate->devices / 1e9);
    if (estimate->devices > 1)
        text_format(out, "links      %s in all, the busiest at %.0f of %.0f GB/s\n",
                    bytes_text(report, estimate->link_bytes),
                    share(estimate->link_busy, estimate->seconds) * object->chip->link_rate / 1e9,
                    object->chip->link_rate / 1e9);
    text_format(out, "vmem       %s of %s at the peak; padding is %.0f%% of the buffers\n",
                bytes_text(report, (double)estimate->vmem_bytes),
                bytes_text(report, (double)object->vmem_limit),
                100 * share((double)report->padding_bytes, (double)report->on_chip_bytes));
    text_format(out, "smem       %s of %s\n", bytes_text(report, (double)estimate->smem_bytes),
                bytes_text(report, CHIP_SMEM_BYTES));
    text_format(out, "relayouts  %" PRId64 ", moving %s\n", estimate->relayouts,
                bytes_text(report, estimate->relayout_bytes));
}

static void print_unit(Report *report, const char *name, double seconds) {
    text_format(&report->text, "%-14s %10s %4.0f%%\n", name, time_text(report, seconds),
                100 * share(seconds, report->estimate->seconds));
}

static void print_units(Report *report) {
    const SimEstimate *estimate = report->estimate;
    text_format(&report->text, "\n%-14s %10s\n", "unit", "busy");
    for (int unit = 0; unit < UNIT_COUNT; unit++)
        print_unit(report, UNIT_NAMES[unit], estimate->busy[unit]);
    if (estimate->devices > 1)
        print_unit(report, "link", estimate->link_busy);
    print_unit(report, "step-overhead", estimate->step_overhead);
}

static void print_buffers(Report *report) {
    text_format(&report->text, "\n%-14s %-5s %-26s %-9s %10s %8s\n", "buffer", "space", "shape", "tiling",
                "size", "padding");
    for (int i = 0; i < report->entry->buffer_count; i++) {
        const Buffer *buffer = &report->entry->buffers[i];
        const SimBuffer *used = &report->estimate->buffers[i];
        if (!is_listed(report, i))
            continue;
        const char *shape =
            arena_format(report->arena, "%s%s%s",
                         buffer->slots > 1 ? arena_format(report->arena, "%d x ", buffer->slots) : "",
                         dtype_name(buffer->dtype), shape_text(report, &used->layout));
        const char *tiling =
            buffer->lanes ? arena_format(report->arena, "(%d, %d)", buffer->sublanes, buffer->lanes) : "";
        text_format(&report->text, "%-14s %-5s %-26s %-9s %10s %7.0f%%\n", buffer->name,
                    memory_name(buffer->memory), shape, tiling, bytes_text(report, (double)used->bytes),
                    100 * (1 - share((double)used->data_bytes, (double)used->bytes)));
    }
    if (report->temporaries)
        text_format(&report->text, "and %" PRId64 " temporar%s in vmem, of up to %s\n", report->temporaries,
                    report->temporaries == 1 ? "y" : "ies",
                    bytes_text(report, (double)report->largest_temporary));
}

static void print_lines(Report *report) {
    text_add(&report->text, "\ncostliest lines, over all units and cores\n");
    for (int i = 0; i < report->lines.count && i < LINES_SHOWN; i++) {
        const SourcePosition *position = report->lines.items[i].position;
        const char *source = position->excerpt + strcspn(position->excerpt, "|");
        source += strspn(source, "| ");
        text_format(&report->text, "%10s  %s:%d  %.*s\n", time_text(report, report->lines.items[i].seconds),
                    report->entry->object->files[position->file], position->line, (int)strcspn(source, "\n"),
                    source);
    }
}

static void print_json_buffers(const Report *report, Json *json) {
    json_new_line(json);
    json_begin_array(json, "buffers");
    for (int i = 0; i < report->entry->buffer_count; i++) {
        const Buffer *buffer = &report->entry->buffers[i];
        const SimBuffer *used = &report->estimate->buffers[i];
        if (!is_listed(report, i))
            continue;
        json_new_line(json);
        json_begin_object(json, NULL);
        json_string(json, "name", buffer->name);
        json_string(json, "space", memory_name(buffer->memory));
        json_string(json, "dtype", dtype_name(buffer->dtype));
        json_begin_array(json, "shape");
        for (int axis = 0; axis < used->layout.rank; axis++)
            json_integer(json, NULL, used->layout.shape[axis]);
        json_end_array(json);
        json_integer(json, "slots", buffer->slots);
        json_integer(json, "bytes", used->bytes);
        json_integer(json, "padding_bytes", used->bytes - used->data_bytes);
        json_end_object(json);
    }
    json_end_array(json);
}

static void print_json_lines(const Report *report, Json *json) {
    json_new_line(json);
    json_begin_array(json, "lines");
    for (int i = 0; i < report->lines.count; i++) {
        const LineCost *line = &report->lines.items[i];
        json_new_line(json);
        json_begin_object(json, NULL);
        json_string(json, "file", report->entry->object->files[line->position->file]);
        json_integer(json, "line", line->position->line);
        json_number(json, "seconds", line->seconds);
        json_end_object(json);
    }
    json_end_array(json);
}

static void print_json_totals(const Report *report, Json *json) {
    const SimEstimate *estimate = report->estimate;
    json_new_line(json);
    json_number(json, "seconds", estimate->seconds);
    json_integer(json, "steps", estimate->steps);
    json_count(json, "flops", estimate->flops);
    json_count(json, "hbm_bytes", estimate->hbm_read_bytes + estimate->hbm_written_bytes);
    json_integer(json, "vmem_bytes", estimate->vmem_bytes);
    json_string(json, "bound", estimate->bound);
    json_new_line(json);
    json_count(json, "hbm_read_bytes", estimate->hbm_read_bytes);
    json_count(json, "hbm_written_bytes", estimate->hbm_written_bytes);
    json_count(json, "link_bytes", estimate->link_bytes);
    json_integer(json, "smem_bytes", estimate->smem_bytes);
    json_integer(json, "padding_bytes", report->padding_bytes);
    json_new_line(json);
    json_count(json, "mxu_flops", estimate->mxu_flops);
    json_count(json, "vector_operations", estimate->vector_operations);
    json_integer(json, "relayouts", estimate->relayouts);
    json_count(json, "relayout_bytes", estimate->relayout_bytes);
}

static void print_json(Report *report) {
    const SimEstimate *estimate = report->estimate;
    Json json = {.out = &report->text};
    json_begin_object(&json, NULL);
    json_string(&json, "entry", report->entry->name);
    json_string(&json, "chip", report->entry->object->chip->name);
    json_integer(&json, "devices", estimate->devices);
    json_integer(&json, "cores", estimate->cores);
    json_integer(&json, "guesses", estimate->guesses);
    print_json_totals(report, &json);
    json_new_line(&json);
    json_begin_object(&json, "busy_seconds");
    for (int unit = 0; unit < UNIT_COUNT; unit++)
        json_number(&json, UNIT_NAMES[unit], estimate->busy[unit]);
    json_number(&json, "link", estimate->link_busy);
    json_number(&json, "step-overhead", estimate->step_overhead);
    json_end_object(&json);
    print_json_buffers(report, &json);
    print_json_lines(report, &json);
    json_end_object(&json);
}

static const char *report_text(Arena *arena, const Entry *entry, const SimEstimate *estimate, bool json) {
    Report report = {.arena = arena, .entry = entry, .estimate = estimate, .text = {.arena = arena}};
    total_lines(&report);
    total_memory(&report);
    if (json) {
        print_json(&report);
    } else {
        print_summary(&report);
        print_units(&report);
        print_buffers(&report);
        print_lines(&report);
    }
    return text_string(&report.text);
}

// Writes the files, all or none.
static bool write_files(Arena *arena, const TileEntry *entry, const SimEstimate *estimate, const char *trace,
                        ReportOptions options, IoError *error) {
    Text page = {.arena = arena};
    if (options.page_path)
        page_of_report(&page, entry, estimate, report_text(arena, (const Entry *)entry, estimate, false),
                       report_text(arena, (const Entry *)entry, estimate, true), trace);
    const char *paths[] = {options.trace_path, options.page_path}, *texts[] = {trace, text_string(&page)};
    OutputFile files[COUNT_OF(paths)];
    int count = 0;
    for (int i = 0; i < COUNT_OF(paths); i++) {
        if (paths[i] && !output_open(&files[count], paths[i], error)) {
            output_discard(files, count);
            return false;
        }
        if (paths[i])
            fputs(texts[i], files[count++].stream);
    }
    return output_commit(files, count, error);
}

int report_entry(Arena *arena, const TileEntry *entry, const IoCall *call, ReportOptions options) {
    char *trace = NULL;
    size_t length = 0;
    FILE *stream = options.trace_path || options.page_path ? open_memstream(&trace, &length) : NULL;
    SimEstimate estimate = {0};
    IoError error = {.text = "there is no memory for the timeline"};
    Status status = sim_estimate(entry, call, stream, &estimate) == TILE_OK ? STATUS_DONE : STATUS_FAULT;
    bool has_trace = stream && fclose(stream) == 0;
    if (status) {
        fprintf(stderr, "%s\n", tile_last_error());
    } else if ((options.trace_path || options.page_path) &&
               !(has_trace && write_files(arena, entry, &estimate, trace, options, &error))) {
        fprintf(stderr, "tilec: error: %s [io]\n", error.text);
        status = STATUS_USAGE;
    } else if (!options.page_path || options.json) {
        fputs(report_text(arena, (const Entry *)entry, &estimate, options.json), stdout);
    }
    if (!status && estimate.guesses)
        fputs("note: the control flow depends on arrays that were not given, so each such branch counts as "
              "taken and each such loop as run once\nhelp: give the inputs as NAME=VALUE\n",
              stderr);
    sim_estimate_free(&estimate);
    free(trace);
    return (int)status;
}
