// Emits functions, regions and the ops that are statements.
#ifndef TARGETS_CPU_REGION_H
#define TARGETS_CPU_REGION_H

#include "codegen/control.h"
#include "codegen/memory.h"
#include "codegen/report.h"
#include "targets/cpu/processor.h"

extern const Backend CPU_BACKEND;

// How another target has this one write its host code. The arrays are then that device's.
typedef struct Offload {
    const char *allocator; // of scratch; see frame_acquire
    // Around an entry point's work. Both give a status. `arrays` are its TileArrays.
    LlvmValue (*enter)(Emitter *e, LlvmValue stream, LlvmValue arrays, LlvmValue count);
    LlvmValue (*leave)(Emitter *e, LlvmValue status);
    LlvmValue (*constant)(Emitter *e, const Global *global);
    // Returns whether it has emitted the op.
    bool (*emit_op)(Emitter *e, const Op *op);
} Offload;

// compile.c. The two halves of cpu_compile. If the first succeeds, close the module. `offload` may be NULL.
bool cpu_emit(Emitter *e, Module *module, const CpuOptions *options, const Offload *offload);
bool cpu_write(Emitter *e, CodeFormat format, Text *out);

// region.c. Emits all but the yield.
void emit_region(Emitter *e, const Region *region);
void emit_ops(Emitter *e, const Op *first, const Op *end);
// Gives a scratch ref memory until the op at `last_use`.
void emit_scratch(Emitter *e, const Value *ref, Span span, int last_use);
// Whether a scratch ref needs memory of its own, rather than only telling grids what to give each thread.
bool scratch_is_used(const Emitter *e, const Value *ref);
// A ref's bytes, after a check that its extents are in range.
LlvmValue emit_checked_bytes(Emitter *e, const Value *ref, Span span);

// messages.c. A TileSite.
LlvmValue report_site(Emitter *e, Span span, const char *name);
// As report_fault_if, at the position that `site` points to at run time.
void report_fault_at_site_if(Emitter *e, LlvmValue failed, LlvmValue site, const Region *region,
                             Message message, int count, const Hole *holes);
void report_to_runtime(Emitter *e, int status, const char *format, LlvmValues words);
void emit_print(Emitter *e, const Op *op);

// outline.c. Emits all but the yield, as several functions if there are many.
void emit_ops_outlined(Emitter *e, const Region *region);

// function.c. Calls a kernel or program for the current target, and returns its status. `arguments` has a
// value or a Memory for each operand but scratch.
LlvmValue emit_call(Emitter *e, const Func *callee, const LlvmValue *dims, const void *const *arguments);

// entry.c. Defines an entry point's C function.
void emit_entry(Emitter *e, const Func *func, const CpuOptions *options, const Processors *processors);

// grid.c
void emit_grid(Emitter *e, const Op *op);
// Lets the caller cancel a loop that may be long, as each pass begins. `trips` is 0 if it is not known.
void emit_loop_poll(Emitter *e, const Op *loop, int64_t trips);

// split_steps.c. The parallel axes along which a step may take less than its blocks.
typedef struct SplitAxis {
    int axis;
    int64_t size, granule;
    const Size *extent;
} SplitAxis;

typedef struct StepSplit {
    int count;
    SplitAxis axes[LIMIT_RANK];
} StepSplit;

StepSplit split_plan(const Emitter *e, const Op *grid, double step_cycles);
// Has the runtime choose the steps' lengths, which hold until split_end. Replaces the grid's i64 `sizes`.
void split_emit(Emitter *e, const Op *grid, const StepSplit *split, double step_cycles, LlvmValue *sizes);
void split_end(Emitter *e);

// mesh.c. What is emitted between the first two runs on each core of a kernel's grid, on each of its devices.
void threads_begin(Emitter *e, const Op *grid);
void threads_end(Emitter *e, const Op *grid);
void emit_device_loop(Emitter *e, const Op *loop);
// Tells the other cores where the operands are that they copy to, and waits to learn theirs.
void mesh_publish_operands(Emitter *e, const Op *grid);
// The runtime's number of a core. NULL stands for this core, or for this device.
LlvmValue mesh_peer(Emitter *e, const Value *core, const Value *device);
Memory mesh_memory_of_peer(Emitter *e, const Value *ref, LlvmValue peer);

// block.c. A binding's state from step to step.
typedef struct BlockCursor {
    const Op *grid;
    int binding;
    LlvmValue window, buffer; // NULL if it never crosses its array's edge
    LlvmValue is_nontemporal; // as in Memory
} BlockCursor;

BlockCursor block_begin(Emitter *e, const Op *grid, int binding);
// Binds the body's ref for the current step.
void block_move(Emitter *e, const BlockCursor *block);
// Where the block will be at the step with these i32 indices; false if that cannot be told ahead of time.
bool block_foresee(Emitter *e, const BlockCursor *block, const LlvmValue *indices, Memory *memory);
void block_end(Emitter *e, const BlockCursor *block);

// sync.c: fills, copies of run-time size, semaphores and barriers.
void emit_fill_or_copy(Emitter *e, const Op *op);
void emit_synchronization(Emitter *e, const Op *op);
// Faults unless all of a ref's semaphores are 0; does nothing for other refs.
void emit_end_of_scope(Emitter *e, const Value *ref, const Region *region);
// Waits for the other cores, and then checks the semaphores that they could signal.
void emit_end_of_core(Emitter *e, const Region *body);

#endif
