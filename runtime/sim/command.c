// What tilec and tilesim share in running an object.
#include "sim/sim.h"

#include <errno.h> // for the program's name

const TileEntry *sim_choose_entry(const TileObject *object, const char *name) {
    const TileEntry *entry = tile_object_find(object, name);
    if (entry)
        return entry;
    fprintf(stderr, "%s: error: the object has no entry point", program_invocation_short_name);
    if (name)
        fprintf(stderr, " '%s'", name);
    for (int i = 0; i < tile_object_entry_count(object); i++)
        fprintf(stderr, "%s%s", i ? ", " : "\nnote: it has ", tile_object_entry(object, i)->name);
    fputc('\n', stderr);
    return NULL;
}

static void print_warning(void *stream, const char *code, const char *text) {
    (void)code;
    fprintf(stream, "%s\n", text);
}

int sim_run(const TileEntry *entry, const IoCall *call, TileWarn warn, void *user) {
    int status = tile_entry_call(entry, call->dims, call->arguments + entry->dim_count,
                                 warn ? warn : print_warning, warn ? user : stderr);
    fflush(stdout);
    if (status != TILE_OK)
        fprintf(stderr, "%s\n", tile_last_error());
    return status;
}
