// The table of ops: each one's name, attribute, effects and traits, and what it means.
//
// Indices, extents and grid sizes are i32. Broadcasts are explicit: the operands of an elementwise op, a
// mask and a stored value all have the shape that they need. No op checks an index: `bounds` does, ahead of
// it, so that all targets fault alike and one pass can drop the checks that cannot fail.
//
// A ref of 4-bit elements covers whole bytes, unless it is only the operand of loads, stores, gathers and
// scatters.
#ifndef IR_OPS_H
#define IR_OPS_H

#include "numeric/dtype.h"

// The member of Attributes that an op uses.
typedef enum AttributeKind {
    ATTRIBUTE_NONE,
    ATTRIBUTE_CONSTANT,
    ATTRIBUTE_GLOBAL,
    ATTRIBUTE_SIZE,
    ATTRIBUTE_ELEMENTWISE,
    ATTRIBUTE_AXIS,
    ATTRIBUTE_PERMUTATION,
    ATTRIBUTE_REDUCTION,
    ATTRIBUTE_SUBSCRIPTS,
    ATTRIBUTE_INDEXED,
    ATTRIBUTE_PINNED,
    ATTRIBUTE_FUSED,
    ATTRIBUTE_DONE,
    ATTRIBUTE_MESSAGE,
    ATTRIBUTE_STEP,
    ATTRIBUTE_GRID,
    ATTRIBUTE_CALLEE,
} AttributeKind;

typedef enum Effect {
    EFFECT_NONE = 0,
    EFFECT_READ = 1,      // reads a ref
    EFFECT_WRITE = 2,     // writes a ref
    EFFECT_SYNC = 4,      // lets a copy or another core read and write any ref
    EFFECT_OBSERVED = 8,  // faults, prints or may not end: stays, in order, even if its results are unused
    EFFECT_ALLOCATE = 16, // each one is distinct
    EFFECT_ALL = EFFECT_READ | EFFECT_WRITE | EFFECT_SYNC | EFFECT_OBSERVED,
} Effect;

// The classes of ops that analyses and back ends ask about, so that none keeps a list of its own.
typedef enum OpTrait {
    TRAIT_COMPUTES = 1 << 0,     // its result is new data, not a window on an operand or on memory
    TRAIT_MOVES = 1 << 1,        // each element of its result is an element of its first operand
    TRAIT_REARRANGES = 1 << 2,   // it moves elements by a fixed map of indices, so it fuses at no cost
    TRAIT_FUSION_ROOT = 1 << 3,  // its result needs a loop nest of its own
    TRAIT_REDUCES = 1 << 4,      // it combines the elements along axes that its result lacks
    TRAIT_VIEW = 1 << 5,         // its result is a ref into the storage of its first operand
    TRAIT_ACCESSES = 1 << 6,     // it reads or writes elements of its first operand, perhaps under a mask
    TRAIT_SYNCHRONISES = 1 << 7, // what another core has written may be seen after it
    TRAIT_CONTROL = 1 << 8,      // its regions are branches or a loop, and yield its results
    TRAIT_ANY_EXTENT = 1 << 9,   // its tiles may have run-time extents, until strip-mine
    TRAIT_GPU = 1 << 10,         // it is one of IR_GPU_OPS
} OpTrait;

// X(NAME, spelling, attribute, effects, traits). An op with regions also has the effects of the ops in them.
// clang-format off
#define IR_OPS(X) \
    /* () -> scalar */ \
    X(CONSTANT, "constant", CONSTANT, EFFECT_NONE, 0) \
    /* () -> a read-only ref to a constant array. Gone after hoist-consts. */ \
    X(GLOBAL, "global", GLOBAL, EFFECT_NONE, 0) \
    /* () -> i32: a dim, or an extent that a ref in scope has. */ \
    X(SIZE, "size", SIZE, EFFECT_NONE, 0) \
    /* (values...) -> value. Spelt as its operation. Observed if it must not overflow. */ \
    X(ELEMENTWISE, "elementwise", ELEMENTWISE, EFFECT_NONE, TRAIT_COMPUTES | TRAIT_ANY_EXTENT) \
    /* () -> i32 tile: each element's index along the axis. */ \
    X(IOTA, "iota", AXIS, EFFECT_NONE, TRAIT_COMPUTES | TRAIT_ANY_EXTENT) \
    /* (value) -> tile, by NumPy's rules. */ \
    X(BROADCAST, "broadcast", NONE, EFFECT_NONE, TRAIT_MOVES | TRAIT_REARRANGES | TRAIT_ANY_EXTENT) \
    /* (value) -> value with as many elements. With run-time extents, only axes of 1 come and go. */ \
    X(RESHAPE, "reshape", NONE, EFFECT_NONE, TRAIT_MOVES | TRAIT_REARRANGES | TRAIT_ANY_EXTENT) \
    /* (tile) -> tile of a type of another width: that axis grows or shrinks, low bits first. */ \
    X(BITCAST_AXIS, "bitcast_axis", AXIS, EFFECT_NONE, TRAIT_COMPUTES) \
    /* (tile) -> tile: result axis i is the operand's axis permutation[i]. */ \
    X(TRANSPOSE, "transpose", PERMUTATION, EFFECT_NONE, TRAIT_COMPUTES | TRAIT_MOVES | TRAIT_REARRANGES | TRAIT_ANY_EXTENT) \
    /* (tile, a start for each of its axes) -> value. */ \
    X(SLICE, "slice", SUBSCRIPTS, EFFECT_NONE, TRAIT_MOVES | TRAIT_REARRANGES | TRAIT_ANY_EXTENT) \
    /* (tile, index tiles...) -> tile. */ \
    X(TAKE, "take", INDEXED, EFFECT_NONE, TRAIT_COMPUTES | TRAIT_MOVES) \
    /* (tiles...) -> tile. */ \
    X(CONCAT, "concat", AXIS, EFFECT_NONE, TRAIT_FUSION_ROOT) \
    /* (tile, i32 shift of any size or sign) -> tile. */ \
    X(ROLL, "roll", AXIS, EFFECT_NONE, TRAIT_COMPUTES | TRAIT_MOVES) \
    /* (tile) -> value of the same type without the reduced axes. Never on f16 or bf16. */ \
    X(REDUCE, "reduce", REDUCTION, EFFECT_NONE, TRAIT_COMPUTES | TRAIT_FUSION_ROOT | TRAIT_REDUCES | TRAIT_ANY_EXTENT) \
    /* (tile) -> i32 value without the axis: the first hit, and a NaN is a hit. */ \
    X(ARGMAX, "argmax", AXIS, EFFECT_NONE, TRAIT_COMPUTES | TRAIT_FUSION_ROOT | TRAIT_REDUCES) \
    X(ARGMIN, "argmin", AXIS, EFFECT_NONE, TRAIT_COMPUTES | TRAIT_FUSION_ROOT | TRAIT_REDUCES) \
    /* (tile) -> tile of the same type. Never on bool, f16 or bf16. */ \
    X(CUMSUM, "cumsum", AXIS, EFFECT_NONE, TRAIT_COMPUTES | TRAIT_FUSION_ROOT) \
    /* (tile) -> tile: ascending, stable, NaN last. */ \
    X(SORT, "sort", AXIS, EFFECT_NONE, TRAIT_COMPUTES | TRAIT_FUSION_ROOT) \
    X(ARGSORT, "argsort", AXIS, EFFECT_NONE, TRAIT_COMPUTES | TRAIT_FUSION_ROOT) \
    /* ([batch..., M, K], [batch..., K, N]) -> [batch..., M, N] in the accumulator's type. */ \
    X(DOT, "dot", NONE, EFFECT_NONE, TRAIT_COMPUTES | TRAIT_FUSION_ROOT) \
    /* (tile) -> the same elements in the result's tiling. Only check-layout makes it, on tpu-sim. */ \
    X(RELAYOUT, "relayout", NONE, EFFECT_NONE, TRAIT_COMPUTES) \
    /* () -> an uninitialized ref that lives to the end of the region. */ \
    X(SCRATCH, "scratch", PINNED, EFFECT_ALLOCATE, 0) \
    /* (ref, a start for each of its axes) -> ref in the same space. */ \
    X(VIEW, "view", SUBSCRIPTS, EFFECT_NONE, TRAIT_VIEW) \
    /* (ref) -> ref to the same bits in row-major order: in another shape, or as another type with another last \
       extent. Strides can express it if operands and blocks are dense; see strides.h. */ \
    X(REINTERPRET, "reinterpret", NONE, EFFECT_NONE, TRAIT_VIEW) \
    /* (ref [, mask, other]) -> value. Where the mask is false no memory is touched. */ \
    X(LOAD, "load", NONE, EFFECT_READ, TRAIT_ACCESSES | TRAIT_ANY_EXTENT) \
    /* (ref, value [, mask]) */ \
    X(STORE, "store", FUSED, EFFECT_WRITE, TRAIT_ACCESSES | TRAIT_ANY_EXTENT) \
    /* (ref, index tiles... [, mask, other]) -> tile. */ \
    X(GATHER, "gather", INDEXED, EFFECT_READ, TRAIT_ACCESSES) \
    /* (ref, index tiles..., value [, mask]): the last duplicate wins, or all are added. */ \
    X(SCATTER, "scatter", INDEXED, EFFECT_WRITE, TRAIT_ACCESSES) \
    X(SCATTER_ADD, "scatter_add", INDEXED, EFFECT_READ | EFFECT_WRITE, TRAIT_ACCESSES) \
    /* (ref, scalar): sets every element. Only in programs; the ref may have run-time extents. */ \
    X(FILL, "fill", NONE, EFFECT_WRITE, 0) \
    /* (start, scalar extent [, mask]): faults unless 0 <= start and start + reach <= extent, wherever the \
       mask is true. The start may be a tile. The message's holes: the first bad start, the extent. */ \
    X(BOUNDS, "bounds", MESSAGE, EFFECT_OBSERVED, TRAIT_ANY_EXTENT) \
    /* (scalar bool, a scalar for each hole): faults if the first is false. */ \
    X(CHECK, "check", MESSAGE, EFFECT_OBSERVED, 0) \
    /* (a value for each hole): prints the message and a newline. */ \
    X(PRINT, "print", MESSAGE, EFFECT_OBSERVED, 0) \
    /* (source ref, destination ref [, dma_sem]). The extents are equal, and may be run-time. A copy_start \
       to another core or device goes on with (the sender's semaphore, core, device); see devices.h. */ \
    X(COPY, "copy", NONE, EFFECT_READ | EFFECT_WRITE, 0) \
    X(COPY_START, "copy_start", DONE, EFFECT_ALL, 0) \
    X(COPY_WAIT, "copy_wait", NONE, EFFECT_ALL, 0) \
    /* (sem, count [, core [, device]]) and (sem, count). The count is not negative, and the others exist. */ \
    X(SIGNAL, "signal", NONE, EFFECT_ALL, TRAIT_SYNCHRONISES) \
    X(WAIT, "wait", NONE, EFFECT_ALL, TRAIT_SYNCHRONISES) \
    /* (): waits for every core of the enclosing mesh, if there is one. */ \
    X(BARRIER, "barrier", NONE, EFFECT_ALL, TRAIT_SYNCHRONISES) \
    /* (scalar bool) {then} {else} -> what they yield. Refs are never yielded or carried. */ \
    X(IF, "if", NONE, EFFECT_NONE, TRAIT_CONTROL) \
    /* (from, to, initial...) {(index, carried...) yields next...} -> final... The index never wraps. */ \
    X(FOR, "for", STEP, EFFECT_NONE, TRAIT_CONTROL) \
    /* (initial...) {(carried...) yields bool} {(carried...) yields next...} -> final... */ \
    X(WHILE, "while", NONE, EFFECT_OBSERVED, TRAIT_CONTROL) \
    /* (values...): ends every region. */ \
    X(YIELD, "yield", NONE, EFFECT_NONE, 0) \
    /* (a size for each axis, a source ref for each binding) {body} {index maps...}. See Grid. */ \
    X(GRID, "grid", GRID, EFFECT_ALL, 0) \
    /* (an i32 for each of the callee's dims, its operands but scratch). Only in programs. Shapes and \
       aliasing are checked ahead of it. A ref may be strided, and in any space. */ \
    X(CALL, "call", CALLEE, EFFECT_ALL, TRAIT_SYNCHRONISES) \
    IR_GPU_OPS(X)

// The ops that only the cuda target's passes make.
#define IR_GPU_OPS(X) \
    /* (source ref, destination ref, scalar bool): starts a copy if the last is true. */ \
    X(ASYNC_COPY, "async_copy", NONE, EFFECT_READ | EFFECT_WRITE, TRAIT_GPU) \
    /* (constant count, refs...): waits for all but the last `count` of those, which fill these refs. */ \
    X(ASYNC_WAIT, "async_wait", NONE, EFFECT_OBSERVED, TRAIT_GPU) \
    /* The rest are Hopper's. (constant slots) -> ref: shared memory, laid out for TMA and wgmma. If the \
       producer fills it, it is a ring of that many slots, and the ref is the slot that was last taken. */ \
    X(PANELS, "panels", NONE, EFFECT_ALLOCATE, TRAIT_GPU) \
    /* () {body}: what the producer warp does in a step, while the other warps do the rest of it. */ \
    X(PRODUCER, "producer", NONE, EFFECT_OBSERVED, TRAIT_GPU) \
    /* (source ref, ring): waits for a free slot, and starts to fill it. The blocks of a cluster make the \
       same multicasts, so each loads a share for all. */ \
    X(TMA_LOAD, "tma_load", NONE, EFFECT_READ | EFFECT_WRITE, TRAIT_GPU) \
    X(TMA_MULTICAST, "tma_multicast", NONE, EFFECT_READ | EFFECT_WRITE, TRAIT_GPU) \
    /* (ring): waits until its next slot is full. */ \
    X(RING_TAKE, "ring_take", NONE, EFFECT_WRITE | EFFECT_OBSERVED, TRAIT_GPU) \
    /* (ring, scalar bool): if the last is true, frees the slot that has been taken for longest. */ \
    X(RING_FREE, "ring_free", NONE, EFFECT_OBSERVED, TRAIT_GPU) \
    /* (panels, destination ref): starts a copy. (panels): waits for that copy. */ \
    X(TMA_STORE, "tma_store", NONE, EFFECT_READ | EFFECT_WRITE, TRAIT_GPU) \
    X(TMA_WAIT, "tma_wait", NONE, EFFECT_OBSERVED, TRAIT_GPU) \
    /* (constant count, refs...): waits for all but the last `count` asynchronous stores of products, \
       which use these refs. */ \
    X(PRODUCT_WAIT, "product_wait", NONE, EFFECT_OBSERVED, TRAIT_GPU) \
    /* (): two warpgroups take turns to be between these two. */ \
    X(TURN_BEGIN, "turn_begin", NONE, EFFECT_OBSERVED, TRAIT_GPU) \
    X(TURN_END, "turn_end", NONE, EFFECT_OBSERVED, TRAIT_GPU)

// For `case ANY_GPU_OP:`.
#define ANY_GPU_OP \
    OP_ASYNC_COPY: case OP_ASYNC_WAIT: case OP_PANELS: case OP_PRODUCER: case OP_TMA_LOAD: case OP_TMA_MULTICAST: \
    case OP_RING_TAKE: case OP_RING_FREE: case OP_TMA_STORE: case OP_TMA_WAIT: case OP_PRODUCT_WAIT: \
    case OP_TURN_BEGIN: case OP_TURN_END
// clang-format on

typedef enum Opcode {
#define X(NAME, ...) OP_##NAME,
    IR_OPS(X)
#undef X
} Opcode;

enum { OPCODE_COUNT = 0 IR_OPS(COUNT_ROW) };

typedef struct OpInfo {
    const char *spelling;
    AttributeKind attribute;
    int effects;
    int traits;
} OpInfo;

const OpInfo *op_info(Opcode opcode);

#endif
