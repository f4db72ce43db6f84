// loader DOUBLES.so TRIPLES.so: opens, calls and closes two libraries whose kernels have one name.
#include "process.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { ROWS = 128, ROW = 4096 };

static void call(void *library, int factor) {
    static int32_t x[ROWS * ROW], o[ROWS * ROW];
    int (*scale)(int64_t, const int32_t *, int32_t *) = dlsym(library, "scale");
    const char *(*last_error)(void) = dlsym(library, "tile_last_error");
    for (int i = 0; i < ROWS * ROW; i++)
        x[i] = i;
    assert(scale(ROWS, x, o) == 0);
    for (int i = 0; i < ROWS * ROW; i++)
        assert(o[i] == (i + i % ROW) * factor);
    assert(scale(ROWS, x, x) != 0 && strstr(last_error(), "[alias]"));
}

int main(int count, char **paths) {
    assert(count == 3 && setenv("TILE_NUM_THREADS", "3", 1) == 0);
    for (int round = 0; round < 4; round++) {
        int mode = RTLD_NOW | (round % 2 ? RTLD_GLOBAL : RTLD_LOCAL);
        void *doubles = dlopen(paths[1], mode), *triples = dlopen(paths[2], mode);
        assert(doubles && triples);
        call(doubles, 2);
        call(triples, 3);
        assert(count_threads() > 1 && dlclose(doubles) == 0);
        call(triples, 3);
        assert(dlclose(triples) == 0 && !dlopen(paths[2], RTLD_NOW | RTLD_NOLOAD));
        expect_threads(1);
    }
    // A handler of forks that outlived its library would crash here.
    int status = -1;
    if (fork() == 0)
        _exit(0);
    assert(wait(&status) > 0 && status == 0);
    return 0;
}
