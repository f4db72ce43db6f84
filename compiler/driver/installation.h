// Where tilec's own files are. They are found from the executable, so the tree may be moved.
#ifndef DRIVER_INSTALLATION_H
#define DRIVER_INSTALLATION_H

#include "support/arena.h"

#include <stdbool.h>

// A path such as "lib/libtilert.a" under the folder that holds bin/tilec.
const char *installation_path(Arena *arena, const char *relative);
// The answer to --cflags, --libs or both.
const char *installation_flags(Arena *arena, bool cflags, bool libs);

#endif
