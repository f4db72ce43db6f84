// Finds tilec's own files.
#include "driver/installation.h"

#include "support/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

const char *installation_path(Arena *arena, const char *relative) {
    char *root = realpath("/proc/self/exe", NULL);
    if (!root)
        root = realpath((const char *)getauxval(AT_EXECFN), NULL); // NOLINT(performance-no-int-to-ptr)
    for (int level = 0; root && level < 2 && strrchr(root, '/'); level++)
        *strrchr(root, '/') = 0;
    const char *path = arena_format(arena, "%s/%s", root ? root : ".", relative);
    free(root);
    return path;
}

// With backslashes where a shell needs them, as pkg-config does.
static void add_path(Text *out, const char *relative) {
    for (const char *at = installation_path(out->arena, relative); *at; at++) {
        if ((unsigned char)*at < 0x80 && !isalnum((unsigned char)*at) && !strchr("/._-+,:@=", *at))
            text_add(out, "\\");
        text_append(out, at, 1);
    }
}

const char *installation_flags(Arena *arena, bool cflags, bool libs) {
    Text flags = {.arena = arena};
    if (cflags) {
        text_add(&flags, "-I");
        add_path(&flags, "include");
    }
    if (libs) {
        text_add(&flags, cflags ? " " : "");
        add_path(&flags, "lib/libtilert.a");
        text_add(&flags, " -lz -lm -pthread");
    }
    return text_string(&flags);
}
