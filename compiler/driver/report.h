// Shows what the simulator estimates for an entry point.
#ifndef DRIVER_REPORT_H
#define DRIVER_REPORT_H

#include "io/call.h"
#include "support/arena.h"
#include "tilert.h"

// Prints the report, as a table or as JSON, and writes the timeline unless `trace_path` is NULL. `call` was
// bound with IO_MISSING_ABSENT. Returns the command's exit status.
int report_entry(Arena *arena, const TileEntry *entry, const IoCall *call, bool json, const char *trace_path);

#endif
