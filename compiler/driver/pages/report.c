// The data of report -o FILE.html: what the report and the timeline already say, and what the drawings add.
#include "driver/pages/page.h"
#include "sim/sim.h"
#include "support/json.h"
#include "tso/object.h"

#include <stdlib.h>

// More would make a page that is slow to open. --trace has them all.
enum { MOST_EVENTS_OF_CORE = 20000 };

static void add_buffers(Json *json, const Entry *entry, const SimEstimate *estimate) {
    json_begin_array(json, "vmem");
    for (int i = 0; i < entry->buffer_count; i++) {
        const Buffer *buffer = &entry->buffers[i];
        if (buffer->memory != MEMORY_VMEM || buffer->kind == BUFFER_ALIAS || !estimate->buffers[i].bytes)
            continue;
        json_new_line(json);
        json_begin_object(json, NULL);
        json_string(json, "name", buffer->name);
        json_bool(json, "is_temporary", buffer->kind == BUFFER_TEMPORARY);
        json_integer(json, "address", buffer->address);
        json_integer(json, "slots", buffer->slots);
        json_integer(json, "bytes", estimate->buffers[i].bytes);
        json_integer(json, "data_bytes", estimate->buffers[i].data_bytes);
        json_end_object(json);
    }
    json_end_array(json);
}

// The trace has an event on each line. Returns whether any is left out.
static bool add_events(Text *out, const char *trace) {
    int *counts = ARENA_ARRAY(out->arena, int, CHIP_MAX_DEVICES *CHIP_MAX_CORES + 1);
    bool is_cut = !strstr(trace, "\"events_left_out\": 0}");
    text_add(out, "[");
    for (const char *line = trace, *separator = "\n"; (line = strstr(line, "\n{\"ph\""));) {
        size_t length = strcspn(++line, "\n");
        long process = strtol(strstr(line, "\"pid\": ") + strlen("\"pid\": "), NULL, 10);
        if (counts[process]++ >= MOST_EVENTS_OF_CORE) {
            is_cut = true;
            continue;
        }
        text_add(out, separator);
        text_append(out, line, length - (line[length - 1] == ','));
        separator = ",\n";
    }
    text_add(out, "]");
    return is_cut;
}

void page_of_report(Text *out, const TileEntry *loaded, const SimEstimate *estimate, const char *summary,
                    const char *totals, const char *trace) {
    const Entry *entry = (const Entry *)loaded;
    const Chip *chip = entry->object->chip;
    Text data = {.arena = out->arena};
    text_format(&data, "{\"totals\": %s, \"events\": ", totals);
    bool is_cut = add_events(&data, trace);
    text_add(&data, ", \"more\": ");
    Json json = {.out = &data};
    json_begin_object(&json, NULL);
    json_bool(&json, "is_cut", is_cut);
    json_string(&json, "summary", summary);
    json_number(&json, "hbm_rate", chip->hbm_rate * estimate->devices);
    json_number(&json, "bf16_rate", chip->bf16_rate * estimate->devices);
    json_number(&json, "f32_rate", chip->bf16_rate * estimate->devices / PASSES_F32);
    json_integer(&json, "vmem_limit", entry->object->vmem_limit);
    add_buffers(&json, entry, estimate);
    json_end_object(&json);
    text_add(&data, "}\n");
    page_print(out, PAGE_REPORT, text_string(&data));
}
