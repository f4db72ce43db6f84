// What generated code calls. Every argument and field is 64 bits wide, so the compiler
// needs no knowledge of C's layout rules.
#ifndef CPU_CALLS_H
#define CPU_CALLS_H

#include "numeric/dtype.h"
#include "tilert.h"

enum { TILE_WORKSPACE_ALIGNMENT = 64 };

// A place in the source.
typedef struct TileSite {
    const char *position, *excerpt;
    const char *name; // of the array or semaphore there, if any
} TileSite;

// Of an array with strides: `count` positions, `pitch` bytes apart. The last axis counts the bytes of a row.
typedef struct TileArrayAxis {
    int64_t count, pitch;
} TileArrayAxis;

typedef struct TileArray {
    uint64_t address, bytes; // from its lowest byte to its highest
    int64_t is_written;
    const TileSite *site;
    int64_t rank; // 0 if it is dense
    const TileArrayAxis *axes;
} TileArray;

// Refuses a null array that has elements, and a written array that overlaps itself or another. Returns a
// status.
int64_t tile_rt_check_operands(const TileArray *arrays, int64_t count);

// Sets the calling thread's error text and returns `status`. The format's holes take one value each:
// %d and %u integers, %f the bits of a double, %s a string. %% is a percent sign.
int64_t tile_rt_fault(int64_t status, const char *format, const int64_t *values);

// Prints one line. The format's holes are %a, and take an element type, a rank, the extents and the address
// of a dense array.
void tile_rt_print(const char *format, const int64_t *values);

// Uninitialized memory, or NULL with the error text set. Releasing NULL does nothing.
void *tile_rt_acquire(int64_t bytes);
void tile_rt_release(void *memory);

// What the processor and the system support, for objects that hold code for several.
enum {
    TILE_FEATURE_SSE4 = 1,   // x86-64-v2
    TILE_FEATURE_AVX2 = 2,   // x86-64-v3
    TILE_FEATURE_AVX512 = 4, // x86-64-v4
    TILE_FEATURE_VNNI = 8,   // AVX512-VNNI
    TILE_FEATURE_AVX_VNNI = 16,
    TILE_FEATURE_DOTPROD = 32, // AArch64
    TILE_FEATURE_BF16 = 64,    // AVX512-BF16, or AArch64's
    TILE_FEATURE_VBMI = 128,   // AVX512-VBMI, whose shuffles of bytes cross a whole vector
};
int64_t tile_rt_features(void);

// Whether an output of this size should be stored past the caches; never if it is under the least.
enum { TILE_LEAST_UNCACHED_BYTES = 8 << 20 };
int64_t tile_rt_is_too_large_to_cache(int64_t bytes);

// Returns a status, which the code must return if it is not 0. See tile_set_cancel.
int64_t tile_rt_poll_cancel(void);

// One thread's share of a grid, or one core of a mesh. Returns a status.
typedef int64_t (*TileTask)(void *environment, void *worker, void *workspace, int64_t index);

// Shares `steps` steps, each of about `cycles`, among threads. Of several faults, the earliest step's stands.
int64_t tile_rt_parallel(TileTask task, void *environment, int64_t workspace_bytes, int64_t steps,
                         double cycles);
// Gives the task its next steps, [range[0], range[1]); returns 0 when none are left.
int64_t tile_rt_next(void *worker, int64_t range[2]);

// A parallel axis along which a step may take less than a block, in multiples of `granule`.
typedef struct TileSplitAxis {
    int64_t extent, size, granule;
    int64_t length, steps; // the block's and the grid's to begin with
} TileSplitAxis;

// Makes the steps more and shorter, if the threads would then be done sooner. The grid's other parallel axes
// have `other_steps` between them. A whole step takes about `cycles`, and `edge_cycles` more if its blocks
// pass the ends of their arrays.
enum { TILE_MAX_SPLIT_AXES = 4 };
void tile_rt_split_steps(TileSplitAxis *axes, int64_t count, double other_steps, double cycles,
                         double edge_cycles);

typedef struct TileSemaphore {
    int64_t count;
    const TileSite *last_added; // the latest signal or copy
} TileSemaphore;

// Runs a thread for each core. Each workspace begins with `semaphore_bytes` of zeroed semaphores.
int64_t tile_rt_mesh(TileTask task, void *environment, int64_t workspace_bytes, int64_t cores,
                     int64_t semaphore_bytes);
// The same for the cores of each of several devices, which are numbered one device after another. `names` has
// each device's coordinates, for faults.
int64_t tile_rt_devices(TileTask task, void *environment, int64_t workspace_bytes, int64_t cores,
                        int64_t semaphore_bytes, int64_t devices, const char *const *names);
// What is in the target core's workspace where `address` is in this one's.
void *tile_rt_peer_address(void *worker, void *address, int64_t target);
void tile_rt_signal(void *worker, TileSemaphore *semaphore, int64_t count, int64_t target,
                    const TileSite *site);
// These return a status, which the core must return if it is not 0.
int64_t tile_rt_wait(void *worker, TileSemaphore *semaphore, int64_t count, const TileSite *site);
// Among the cores of one device.
int64_t tile_rt_barrier(void *worker, const TileSite *site);
// Waits until every core of every device has called it.
int64_t tile_rt_begin(void *worker);
// Only asks whether another core has failed.
int64_t tile_rt_poll(void *worker);
// Waits until every core has run its body, so that no signal is still to come.
int64_t tile_rt_finish(void *worker);

// A block that crosses the edge of its array lives in a buffer for as long as its offsets stay the same.
typedef struct TileWindowAxis {
    int64_t extent, stride; // of the array, in elements
    int64_t size;           // of the block, which is dense in its buffer
    int64_t length;         // the positions that are the step's own; those after them count as outside
    int64_t pad_is_unused;  // nothing depends on the positions past the array's end
    int64_t offset;         // set before each move
    int64_t held_offset;
} TileWindowAxis;

typedef struct TileWindow {
    int64_t held; // the buffer has a block
    char *array, *buffer;
    int64_t element_size, pad; // the pad's bits
    int64_t pads_with_edge;
    int64_t fetches, writes_back;
    int64_t rank;
    TileWindowAxis axes[];
} TileWindow;

// Moves to the new offsets: into the buffer if `crosses`, else out of it.
void tile_rt_move_window(TileWindow *window, int64_t crosses);

// Sorts `count` elements that lie `stride` apart. Stores the values, or their i32 indices if `wants_indices`.
// `work` has TILE_SORT_WORK_BYTES for each element.
enum { TILE_SORT_WORK_BYTES = 32 };
void tile_rt_sort(int64_t dtype, int64_t count, const void *values, int64_t stride, void *result,
                  int64_t result_stride, int64_t wants_indices, void *work);
// `result` is `values` sorted, floats both, with any zero for a zero and any NaN for a NaN. Puts in their
// own.
void tile_rt_restore_ties(int64_t dtype, int64_t count, const void *values, int64_t stride, void *result,
                          int64_t result_stride);

// For whoever links generated code into a running process.
// clang-format off
#define TILE_RT_CALLS(X) \
    X(tile_rt_check_operands) X(tile_rt_fault) X(tile_rt_print) X(tile_rt_acquire) X(tile_rt_release) \
    X(tile_rt_features) X(tile_rt_is_too_large_to_cache) X(tile_rt_parallel) X(tile_rt_next) \
    X(tile_rt_mesh) X(tile_rt_signal) X(tile_rt_wait) X(tile_rt_barrier) X(tile_rt_poll) \
    X(tile_rt_poll_cancel) X(tile_rt_finish) X(tile_rt_move_window) X(tile_rt_sort) X(tile_rt_restore_ties) \
    X(tile_rt_devices) X(tile_rt_peer_address) X(tile_rt_begin) X(tile_rt_split_steps)
// clang-format on

#endif
