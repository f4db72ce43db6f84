// Measures the machine's limits and the cost of calls, and prints them as JSON. Each figure is the best of
// several turns, and contenders take turns.
#include "machine.h"
#include "tilert.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef __AVX512F__
typedef float Vector __attribute__((vector_size(64)));
#elif defined(__AVX__)
typedef float Vector __attribute__((vector_size(32)));
#else
typedef float Vector __attribute__((vector_size(16)));
#endif

enum {
    TURNS = 40,
    SIDE = 1024,
    CALLS = 10000,
    CHAINS = 12,
    PASSES = 1000000,
    STREAMED = 64 << 20,
    MAX_THREADS = 256
};

static float *x, *y, *o, *streamed;
static volatile float sink;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void *multiply(void *unused) {
    Vector sums[CHAINS], factor = (Vector){0} + sink;
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = factor + (float)chain;
    for (int pass = 0; pass < PASSES; pass++)
#pragma GCC unroll 12
        for (int chain = 0; chain < CHAINS; chain++)
            sums[chain] = sums[chain] * factor + factor;
    for (int chain = 0; chain < CHAINS; chain++)
        sink = sums[chain][0] * 0;
    return unused;
}

// Several streams at once keep the most reads in flight.
static void *read_share(void *index) {
    size_t count = STREAMED / sizeof(Vector) / (size_t)tile_num_threads() / 4;
    const Vector *first = (const Vector *)streamed + *(size_t *)index * 4 * count;
    Vector sum = {0};
    for (size_t i = 0; i < count; i++)
        sum += (first[i] + first[count + i]) + (first[2 * count + i] + first[3 * count + i]);
    sink = sum[0] * 0;
    return NULL;
}

static void on_every_thread(void *(*work)(void *)) {
    pthread_t threads[MAX_THREADS];
    size_t indices[MAX_THREADS] = {0};
    for (int i = 1; i < tile_num_threads(); i++) {
        indices[i] = (size_t)i;
        if (pthread_create(&threads[i], NULL, work, &indices[i]))
            exit(1);
    }
    work(&indices[0]);
    for (int i = 1; i < tile_num_threads(); i++)
        pthread_join(threads[i], NULL);
}

static void check(int status) {
    if (status) {
        fprintf(stderr, "%s\n", tile_last_error());
        exit(1);
    }
}

__attribute__((noinline)) static void plain_add(const float *restrict a, const float *restrict b,
                                                float *restrict sum) {
    for (int i = 0; i < 8 * 128; i++)
        sum[i] = a[i] + b[i];
    __asm__ volatile("" ::: "memory");
}

static void time_peak(void) {
    on_every_thread(multiply);
}

static void time_read(void) {
    on_every_thread(read_share);
}

static void time_add(void) {
    for (int call = 0; call < CALLS; call++)
        check(add(x, y, o));
}

static void time_plain_add(void) {
    for (int call = 0; call < CALLS; call++)
        plain_add(x, y, o);
}

static void time_loop(void) {
    check(bump_often(CALLS, o));
}

static void time_grid(void) {
    check(by_grid(SIDE, SIDE, SIDE, x, y, o));
}

static void time_pipeline(void) {
    check(by_pipeline(SIDE, SIDE, SIDE, x, y, o));
}

static float *filled(size_t bytes) {
    float *array = aligned_alloc(64, bytes);
    if (!array)
        exit(1);
    for (size_t i = 0; i < bytes / sizeof *array; i++)
        array[i] = (float)(i % 7);
    return array;
}

int main(void) {
    size_t bytes = sizeof(float) * SIDE * SIDE;
    x = filled(bytes), y = filled(bytes), o = filled(bytes), streamed = filled(STREAMED);
    double flops = 2.0 * CHAINS * PASSES * sizeof(Vector) / sizeof(float) * tile_num_threads();
    struct {
        const char *name;
        void (*run)(void);
        double units, best;
    } figures[] = {
        {"flop", time_peak, flops, 1e9},         {"byte", time_read, STREAMED, 1e9},
        {"add", time_add, CALLS, 1e9},           {"plain_add", time_plain_add, CALLS, 1e9},
        {"call_in_loop", time_loop, CALLS, 1e9}, {"grid", time_grid, 1, 1e9},
        {"pipeline", time_pipeline, 1, 1e9},
    };
    size_t count = sizeof figures / sizeof *figures;
    for (size_t turn = 0; turn < TURNS * count; turn++) {
        double start = now();
        figures[turn % count].run();
        double seconds = (now() - start) / figures[turn % count].units;
        if (seconds < figures[turn % count].best)
            figures[turn % count].best = seconds;
    }
    for (size_t i = 0; i < count; i++)
        printf("%s\"%s\": %g%s", i ? ", " : "{", figures[i].name, figures[i].best,
               i + 1 < count ? "" : "}\n");
    return 0;
}
