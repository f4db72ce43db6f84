/* libtilert: what compiled tile kernels need at run time. Valid C99 and C++. */
#ifndef TILERT_H
#define TILERT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What an entry point returns. The numbers never change. */
enum {
    TILE_OK = 0,
    TILE_ERROR_ARGUMENT = 1, /* a null array */
    TILE_ERROR_SHAPE = 2,    /* a negative, overflowing or mismatched size */
    TILE_ERROR_ALIAS = 3,    /* a written array overlaps another */
    TILE_ERROR_BOUNDS = 4,
    TILE_ERROR_ASSERT = 5,
    TILE_ERROR_DEADLOCK = 6,
    TILE_ERROR_SEMAPHORE_LEAK = 7,
    TILE_ERROR_MEMORY = 8 /* no memory or no thread to be had */
};

/* The text of the calling thread's last error; "" before the first. Valid until its next failing call. */
const char *tile_last_error(void);

/* How many threads share a grid's parallel steps. 0 restores the default: TILE_NUM_THREADS, else the
 * processors that the process may use. */
void tile_set_num_threads(int count);
int tile_num_threads(void);

/* The application's own pool. `run` calls task(argument, i) once for each i in [0, count), on any threads and
 * in any order, and returns when all have returned. `count` is at most `threads`. */
typedef struct TilePool {
    void (*run)(void *user, int count, void (*task)(void *argument, int index), void *argument);
    int threads;
    void *user;
} TilePool;

/* The application's own allocator. `allocate` may return NULL: the call then fails with TILE_ERROR_MEMORY. */
typedef struct TileAllocator {
    void *(*allocate)(void *user, size_t size, size_t alignment);
    void (*release)(void *user, void *memory);
    void *user;
} TileAllocator;

/* Both copy their argument; NULL restores the default. Call them while no kernel runs. */
void tile_set_pool(const TilePool *pool);
void tile_set_allocator(const TileAllocator *allocator);

/* Stops the pool's threads and frees cached memory; a later call starts afresh. It happens by itself at exit
 * and at dlclose. Call it while no kernel runs. */
void tile_shutdown(void);

#ifdef __cplusplus
}
#endif

#endif
