// Inputs are small whole numbers, so that every result is exact.
#include "calls.h"
#include "kernels.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <tilert.h>

enum { ROWS = 70, SIZE = 130, STEPS = 6, ROW = 512, STEP = 8 * ROW, CORES = 4, PART = 8 * 128 };

typedef struct Matrices {
    float x[ROWS][SIZE], y[SIZE][SIZE], o[ROWS][SIZE];
} Matrices;

// Multiplying by y doubles x and moves its columns one to the right.
static Matrices *make_matrices(void) {
    Matrices *matrices = calloc(1, sizeof *matrices);
    for (int j = 0; j < SIZE; j++) {
        matrices->y[j][(j + 1) % SIZE] = 2;
        for (int i = 0; i < ROWS; i++)
            matrices->x[i][j] = (float)(i * SIZE + j);
    }
    return matrices;
}

static int check_matrices(Matrices *matrices, int products, int status) {
    for (int i = 0; status == TILE_OK && i < ROWS; i++)
        for (int j = 0; j < SIZE; j++)
            assert(matrices->o[i][(j + products) % SIZE] == (float)((i * SIZE + j) << products));
    free(matrices);
    return status;
}

int call_product(void) {
    Matrices *matrices = make_matrices();
    return check_matrices(matrices, 1, product(ROWS, SIZE, SIZE, *matrices->x, *matrices->y, *matrices->o));
}

int call_chain(int fails) {
    Matrices *matrices = make_matrices();
    return check_matrices(matrices, 2, chain(ROWS, SIZE, fails, *matrices->x, *matrices->y, *matrices->o));
}

int call_sort(int bad_step) {
    int32_t *x = calloc(2 * STEPS * STEP, sizeof *x), *o = x + STEPS * STEP;
    for (int i = 0; i < STEPS * STEP; i++)
        x[i] = i / ROW * ROW + i * 37 % ROW;
    int status = sort_rows(STEPS, bad_step, x, o);
    for (int i = 0; status == TILE_OK && i < STEPS * STEP; i++)
        assert(o[i] == i);
    free(x);
    return status;
}

int call_ring(int bad_core, int idle_core) {
    int32_t *x = calloc(3 * CORES * PART, sizeof *x), *o = x + CORES * PART;
    for (int i = 0; i < CORES * PART; i++)
        x[i] = i;
    int status = ring(bad_core, idle_core, x, o, o + CORES * PART);
    for (int i = 0; status == TILE_OK && i < CORES * PART; i++)
        assert(o[i] == CORES * (i % PART) + (0 + 1 + 2 + 3) * PART);
    free(x);
    return status;
}

void call_everything(void) {
    assert(call_product() == TILE_OK);
    assert(call_sort(2) == TILE_ERROR_ASSERT && strstr(tile_last_error(), "grid step i = 2"));
    assert(call_sort(NONE) == TILE_OK);
    assert(call_ring(3, NONE) == TILE_ERROR_ASSERT && strstr(tile_last_error(), "a bad core"));
    assert(call_ring(NONE, 1) == TILE_ERROR_DEADLOCK && strstr(tile_last_error(), "core 2 waits"));
    assert(call_ring(NONE, NONE) == TILE_OK);
    assert(call_chain(1) == TILE_ERROR_ASSERT && strstr(tile_last_error(), "a bad program"));
    assert(call_chain(0) == TILE_OK);
}
