// One LLVM function while it is emitted: its exit, its variables and its workspace. It returns a status.
#ifndef CODEGEN_FRAME_H
#define CODEGEN_FRAME_H

#include "analysis/buffers.h"
#include "codegen/flow.h"

// The parts of a workspace, in order.
typedef enum Area {
    AREA_ZEROED,  // semaphores and cache tags
    AREA_LASTING, // shares storage with nothing
    AREA_SHARED,  // by buffers whose lives do not overlap
} Area;

enum { AREA_COUNT = AREA_SHARED + 1 };

typedef struct Allocation {
    int last_use;
    LlvmValue pointer; // a variable, for memory of run-time size
    const char *allocator;
} Allocation;

// An allocator is the runtime's two functions whose names go on with _acquire and _release.
#define HOST_ALLOCATOR "tile_rt"

// A loop of the user's that is open: a grid axis or a `for`.
typedef struct OpenLoop {
    const Value *index;
    int64_t trips;           // 0 if not known
    LLVMBasicBlockRef start; // of each pass
} OpenLoop;

typedef struct Frame {
    struct Frame *outer;

    LLVMBasicBlockRef resume; // where the outer function goes on
    LlvmValue function, status, words;
    LLVMBasicBlockRef entry, start, exit;
    LLVMMetadataRef debug_scope, debug_position;
    LlvmValue cycles_until_poll;     // a variable, once a loop needs it
    const struct Prefetch *prefetch; // of the innermost loop that has one

    struct Frame *owner; // itself, unless it is a part: the rest is only kept there
    LlvmValue areas[AREA_COUNT];
    int64_t area_bytes[AREA_COUNT], stack_bytes;
    BufferPool shared;        // AREA_SHARED
    VEC(Allocation) acquired; // at run time

    VEC(OpenLoop) loops;

    bool is_task;
    LlvmValue core;         // the runtime's handle, in a mesh of several cores or on devices
    int cores_of_device;    // of that mesh
    Values core_semaphores; // to check when every core is done
} Frame;

// Starts an internal function, wherever the builder was; frame_end goes back there.
LlvmValue frame_begin_returning(Emitter *e, LLVMTypeRef result, const char *name, int count,
                                LLVMTypeRef *parameters, Span span);
void frame_end(Emitter *e);

static inline LlvmValue frame_begin(Emitter *e, const char *name, int count, LLVMTypeRef *parameters,
                                    Span span) {
    return frame_begin_returning(e, e->i64, name, count, parameters, span);
}

// The same for one that has only variables: no status and no workspace. Its code returns for itself.
LlvmValue frame_begin_plain(Emitter *e, LLVMTypeRef result, const char *name, int count,
                            LLVMTypeRef *parameters);
void frame_end_plain(Emitter *e);

typedef struct Task {
    LlvmValue function, environment;
    int64_t workspace_bytes, zeroed_bytes;
} Task;

// Starts a TileTask. Its code may use the outer function's values: they travel in its environment.
LlvmValue frame_begin_task(Emitter *e, const char *kind, Span span);
Task frame_end_task(Emitter *e);

// What is emitted between the two goes to a function of its own, which is called. Its values end with it.
void frame_begin_outlined(Emitter *e, Span span);
void frame_end_outlined(Emitter *e);
// Loads a word that stays as it is for as long as the result is in use. A task or a part loads it again for
// itself, so that the outer function does not have to keep it.
LlvmValue frame_load_lasting(Emitter *e, LLVMTypeRef type, LlvmValue words, int index);

// Moves the builder before an instruction, or to a block's end; returns the block that it was in.
LLVMBasicBlockRef frame_visit(Emitter *e, LLVMBasicBlockRef block, LlvmValue before);
void frame_set_position(Emitter *e, Span span);
// Leaves the function with `status`, ending the current block.
void frame_return(Emitter *e, LlvmValue status);
void frame_return_if_failed(Emitter *e, LlvmValue status);

LlvmValue frame_variable(Emitter *e, LLVMTypeRef type);
LlvmValue frame_variable_in(Emitter *e, const Frame *frame, LLVMTypeRef type);
// A variable with its first value.
LlvmValue frame_variable_of(Emitter *e, LlvmValue initial);
LlvmValue frame_read(Emitter *e, LlvmValue variable);
// An array that holds these 64-bit values until the next one is asked for.
LlvmValue frame_words(Emitter *e, int count, const LlvmValue *values);

// Memory that is free again after the op at position `last_use`.
LlvmValue frame_allocate(Emitter *e, int64_t bytes, int last_use);
// Memory for as long as the current op.
LlvmValue frame_allocate_temporary(Emitter *e, int64_t bytes);
LlvmValue frame_allocate_in(Emitter *e, Area area, int64_t bytes);
// Memory of run-time size, and giving back what the op at `position` was the last to use.
LlvmValue frame_acquire(Emitter *e, const char *allocator, LlvmValue bytes, int last_use);
void frame_release_after(Emitter *e, int position);

// Call both in the body of a loop of the user's.
void frame_open_loop(Emitter *e, const Value *index, int64_t trips);
void frame_close_loop(Emitter *e);

#endif
