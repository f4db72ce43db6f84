// Times the host's share of a call of a small kernel, beside a bare cuLaunchKernel of an empty one. It links
// to the driver itself, and so needs no toolkit.
#include "tilert.h"

#include <stdio.h>
#include <time.h>

int cuInit(unsigned flags), cuDevicePrimaryCtxRetain(void **context, int device),
    cuCtxSetCurrent(void *context), cuModuleLoadData(void **module, const char *ptx),
    cuModuleGetFunction(void **function, void *module, const char *name),
    cuMemAlloc_v2(float **memory, size_t bytes),
    cuLaunchKernel(void *function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   void *, void **, void **);
// From kernels.tile.
int gelu(int64_t count, const float *x, float *o, void *stream);

// Few enough calls that the driver's queue never fills.
enum { COUNT = 64, CALLS = 200, ROUNDS = 20 };

static const char EMPTY[] =
    ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry empty() { ret; }\n";
static void *empty;
static float *x, *o;

static int launch_bare(void) {
    return cuLaunchKernel(empty, 1, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL);
}

static int launch_ours(void) {
    return gelu(COUNT, x, o, NULL);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec * 1e-3;
}

// The microseconds of one call in the best round, or -1.
static double time_calls(int (*launch)(void)) {
    double best = -1;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        int failed = 0;
        for (int i = 0; i < CALLS; i++)
            failed |= launch();
        double each = (now() - start) / CALLS;
        if (failed || tile_synchronize(NULL))
            return -1;
        best = round && best < each ? best : each;
    }
    return best;
}

int main(void) {
    void *context = NULL, *module = NULL;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuModuleLoadData(&module, EMPTY) || cuModuleGetFunction(&empty, module, "empty") ||
        cuMemAlloc_v2(&x, sizeof *x * COUNT) || cuMemAlloc_v2(&o, sizeof *o * COUNT)) {
        fputs("cannot open a GPU\n", stderr);
        return 1;
    }
    double bare = time_calls(launch_bare), ours = time_calls(launch_ours);
    if (bare < 0 || ours < 0) {
        fprintf(stderr, "a launch failed\n%s\n", tile_last_error());
        return 1;
    }
    printf("a call takes %.2f us, and cuLaunchKernel %.2f us: %.2f times as long\n", ours, bare, ours / bare);
    return 0;
}
