// The code generator for one kernel. Every thread of a block runs the same statements with the same scalars,
// so all control flow is uniform; the threads differ only in which points of each loop nest they take.
#ifndef TARGETS_CUDA_DEVICE_DEVICE_H
#define TARGETS_CUDA_DEVICE_DEVICE_H

#include "analysis/buffers.h"
#include "codegen/arithmetic.h"
#include "codegen/control.h"
#include "codegen/report.h"
#include "targets/cuda/device/ptx.h"
#include "targets/cuda/kernel.h"
#include "targets/cuda/layout.h"

typedef enum DeviceSpace {
    IN_GLOBAL,
    IN_SHARED,
    IN_REGISTERS,
    IN_LOCAL, // semaphores, of which each thread keeps its own copy
} DeviceSpace;

// A range of bytes in one memory, as barriers see it.
typedef struct Footprint {
    const void *memory; // an array's storage, or a BufferPool; NULL if no other thread can change it
    int64_t begin, end;
} Footprint;

// An array that the host passes, or a buffer.
typedef struct DeviceArray {
    DeviceSpace space;
    const Type *type;
    Footprint footprint;
    bool is_constant;
    // Shared memory's 16-byte pieces are permuted within each row, so that a column is in eight banks: the
    // address is xor-ed with (address >> swizzle_shift) & swizzle_mask.
    int swizzle_shift, swizzle_mask;
    Panels panels;              // if it is laid out so; its strides are then those within one panel
    const ThreadLayout *layout; // in registers
    LlvmValue *variables;       // the same: one for each of a thread's elements
    LlvmValue local;            // in local memory
    int64_t core_bytes;         // a mesh's semaphores: from one core's to the next's
    Alignment *relied;          // what the code relies on the host to check; NULL for a buffer
    LlvmValue row_length;       // its last extent, of which that is assumed; NULL if it is fixed
} DeviceArray;

// A limit of an overhanging view: `start + step * position` along `axis` must be from 0 to `extent`.
typedef struct Guard {
    int axis; // or -1, if it is the same for the whole view
    int64_t step;
    LlvmValue start, extent; // i32
    Scalar pad;
} Guard;

typedef struct DeviceRef {
    DeviceArray *array;
    Dtype dtype;
    int rank;
    int alignment; // of each element, in bytes, if a bitcast has left it under its size; else 0
    LlvmValue address, strides[LIMIT_RANK]; // in bytes: i32 in shared memory, else i64
    VEC(Guard) guards;                      // from the array outwards
} DeviceRef;

typedef struct Touch {
    Footprint where;
    bool is_write;
} Touch;

typedef VEC(Touch) Touches;

// What has happened since the last barrier.
typedef struct Hazards {
    Touches pending;
    int covered_loops; // how many of the open loops, from the outermost, have had a barrier in this pass
} Hazards;

typedef struct OpenPass {
    Touches exposed; // what it touches before its first barrier
    bool is_only;    // no other pass follows it
} OpenPass;

typedef struct Device {
    Emitter emitter; // first, so that a Backend's functions find the rest
    DeviceModule *module;
    Kernel *kernel;
    int thread_bits;           // less Hopper's producer
    int64_t most_shared_bytes; // that the block may take
    bool copies_ahead;         // it has asynchronous copies
    LlvmValue thread;          // i32
    LlvmValue step;            // a variable: its number in row-major order, as i64
    LlvmValue is_active;       // whether the current point is this thread's to touch
    Map refs;                  // ref -> DeviceRef
    Map multiples;             // LlvmValue -> what is known of its low bits
    Map thread_offsets;        // interned description -> LlvmValue
    Map read_across;           // the storages that are read across their rows

    BufferPool shared, workspace;
    LlvmValue block_workspace;

    Hazards hazards, *branches; // `branches` gathers the ends of the regions of the current `if` or loop
    VEC(OpenPass) passes;       // of the open loops

    LLVMBasicBlockRef faulted; // NULL until a fault needs it
    LlvmValues fault_words;    // variables: the message, then its values
    struct DeviceMesh *mesh;   // NULL unless there are several cores
    struct Hopper *hopper;     // NULL unless this is Hopper's version of a grid
} Device;

static inline Device *device_of(Emitter *e) {
    return (Device *)e;
}

static inline LlvmValue device_true(const Device *device) {
    return LLVMConstAllOnes(device->emitter.i1);
}

// statements.c
void device_emit_op(Device *device, const Op *op);
void device_emit_statements(Device *device, const Region *region);

// kernel.c. A field of the TileCudaHeader.
LlvmValue device_header(Device *device, size_t offset);
// Runs what is emitted up to flow_end_if on thread 0 alone.
LLVMBasicBlockRef device_if_first_thread(Device *device);
// Ends the current block by ending the thread, ahead of time.
void device_stop(Device *device);

// steps.c. Both bind a grid's indices and its blocks.

// To the step that is this thread block's.
void device_enter_step(Device *device, const Op *grid);
// A loop over the steps of a persistent block.
typedef struct StepLoop {
    LLVMBasicBlockRef again, done;
} StepLoop;
StepLoop device_begin_steps(Device *device, const Op *grid);
void device_end_steps(Device *device, StepLoop loop);

// refs.c
static inline const DeviceRef *device_ref(const Device *device, const Value *ref) {
    return map_get(&device->refs, ref);
}

static inline int device_alignment(const DeviceRef *ref) {
    return ref->alignment ? ref->alignment : dtype_size(ref->dtype);
}

void device_bind_ref(Device *device, const Value *ref, DeviceRef to);
DeviceRef device_dense_ref(Device *device, DeviceArray array, LlvmValue address);
void device_emit_scratch(Device *device, const Op *op);
void device_emit_view(Device *device, const Op *op);
// Shared memory for as long as the kernel runs, next to what was last reserved. Returns the offset.
int64_t device_reserve_shared(Device *device, int64_t bytes);
// The start of shared memory, as i32.
LlvmValue device_shared_memory(Device *device);
// A buffer for as long as the current op.
DeviceRef device_temporary(Device *device, Dtype dtype, int64_t count);
// As i64.
LlvmValue device_extent(Device *device, const Value *ref, int axis);

// alignment.c. The largest power of two, up to a page, that is known to divide an integer.
int device_multiple(Device *device, LlvmValue value);
void device_assume_multiple(Device *device, LlvmValue value, int64_t multiple);
// The same ref, for code that runs only if `*holds`: its rows then begin and end at multiples of `bytes`.
DeviceRef device_assume_rows(Device *device, const DeviceRef *ref, int bytes, LlvmValue *holds);

// access.c. All heed `is_active`. Loads and stores are as memory_load and memory_store.
LlvmValue device_load(Device *device, const DeviceRef *ref, const Point *point, int width, LlvmValue mask,
                      LlvmValue other);
void device_store(Device *device, const DeviceRef *ref, const Point *point, int width, LlvmValue value,
                  LlvmValue mask);
void device_atomic_add(Device *device, const DeviceRef *ref, const Point *point, int width, LlvmValue value,
                       LlvmValue mask);
// Starts the copy if the hardware can, and else does it. What is outside `from` becomes zeros.
void device_copy_async(Device *device, const DeviceRef *from, const DeviceRef *to, const Point *point,
                       int width);
// Of the first lane, as an integer.
LlvmValue device_address(Device *device, const DeviceRef *ref, const Point *point);
// The same, before any swizzle. Its constant part is kept apart, since instructions add one for free.
typedef struct SplitAddress {
    LlvmValue base;
    int64_t offset;
} SplitAddress;
SplitAddress device_locate(Device *device, const DeviceRef *ref, const Point *point);
// Whether each row of a ref starts on a vector's boundary.
bool device_has_aligned_rows(Device *device, const DeviceRef *ref);

// barriers.c
void device_barrier(Device *device);
// Puts a barrier ahead of an access if another thread may still be at one that conflicts.
void device_await(Device *device, const DeviceRef *ref, bool is_write);
// The same, for a read of anything.
void device_await_writes(Device *device);
// Notes an access, for those that follow.
void device_touch(Device *device, const DeviceRef *ref, bool is_write);
// Both, for all that a nest does.
void device_order_nest(Device *device, const NestUses *uses);
// An `if`, `for` or `while`, and each of its passes and regions.
void device_emit_control(Device *device, const Op *op);
void device_begin_pass(Emitter *e, const Op *loop, int64_t trips);
void device_end_pass(Emitter *e, const Op *loop);
void device_emit_region(Emitter *e, const Region *region);

// copy.c. A `copy`, a `fill`, or a store of a plain load, of the elements from `first` up to `end` in
// row-major order. Both are NULL for all of them.
void device_emit_bulk(Device *device, const Op *op, LlvmValue first, LlvmValue end);

// messages.c
int64_t device_message(Device *device, int status, const char *format);
LlvmValue device_text(Emitter *e, const char *text);
void device_fault(Emitter *e, int status, const char *format, LlvmValues words);
// Ends the kernel at once if an earlier launch of the same call has faulted.
void device_stop_after_fault(Device *device);
// Emits the code that all of a kernel's faults jump to.
void device_emit_fault_exit(Device *device);
// For one thread. What is emitted between the two runs if this fault is the one to report.
LLVMBasicBlockRef device_begin_fault_record(Device *device, LlvmValue message);
void device_set_fault_value(Device *device, LlvmValue index, LlvmValue value);
void device_end_fault_record(Device *device, LLVMBasicBlockRef after);
// A place in the source as one word, and its two texts.
LlvmValue device_site(Device *device, Span span);
LlvmValue device_site_position(Device *device, LlvmValue site);
LlvmValue device_site_excerpt(Device *device, LlvmValue site);
void device_emit_print(Device *device, const Op *op);

// semaphores.c
void device_emit_semaphores(Device *device, const Value *ref);
void device_emit_synchronization(Device *device, const Op *op);
// Faults unless all of a ref's semaphores are 0.
void device_check_semaphores(Device *device, const Value *ref, const Region *region);

// mesh.c
void mesh_begin(Device *device, int cores);
void mesh_end(Device *device, const Region *body);
void mesh_add_semaphores(Device *device, const Value *ref);
void mesh_emit_synchronization(Device *device, const Op *op);
// Ends this core if another has faulted.
void mesh_poll(Device *device);
// For one thread: tells the other cores that this one has faulted.
void mesh_fail(Device *device);

// maths.c. The GPU's own instructions for an elementwise op; NULL if the shared code serves.
LlvmValue device_elementwise(Emitter *e, Elementwise operation, Dtype from, Dtype to,
                             const LlvmValue *operands);

#endif
