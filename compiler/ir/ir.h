// The tile IR: SSA with structured regions. A region sees the values of the regions around it.
// Names are interned. ops.h lists the ops; build.h makes them.
#ifndef IR_IR_H
#define IR_IR_H

#include "ir/ops.h"
#include "ir/type.h"
#include "numeric/elementwise.h"
#include "support/context.h"

typedef struct Op Op;
typedef struct Region Region;
typedef struct Func Func;

typedef struct Value {
    const Type *type;
    const char *name; // the user's, or NULL; need not be unique. Every ref but a view has one.
    Op *op;           // that it is a result of, or NULL
    Region *region;   // that it is an argument of, or NULL
    int index;        // among those results or arguments
} Value;

typedef VEC(Value *) Values;

// A constant array.
typedef struct Global {
    const char *name; // unique in the module
    Span span;
    const Type *type; // of the value
    const void *data; // a dense host array
} Global;

typedef enum Role { ROLE_SCALAR, ROLE_CONST, ROLE_IN, ROLE_OUT, ROLE_INOUT, ROLE_SCRATCH } Role;

// What an i32 scalar add, sub or mul does with a result that does not fit.
typedef enum Overflow {
    OVERFLOW_WRAPS,
    OVERFLOW_SIZE,   // in a grid's size: a [shape] fault
    OVERFLOW_OFFSET, // in an index map: a [bounds] fault
} Overflow;

// One item of a view or slice. POINT and RANGE each take the operand's next axis and its start;
// RANGE and NEW each give the result's next axis, whose extent is in the result's type.
typedef enum SubscriptKind { SUBSCRIPT_POINT, SUBSCRIPT_RANGE, SUBSCRIPT_NEW } SubscriptKind;

typedef struct Subscript {
    SubscriptKind kind;
    int64_t step; // of a RANGE; not 0. If it is negative, the start is the highest position.
} Subscript;

// The text of a fault or a print. "{}" is a hole for a value; "{{" and "}}" are braces.
typedef struct Message {
    const char *code; // "bounds", "assert", "shape", "alias" or "parallel"; NULL for a print
    const char *format;
    int64_t reach; // of `bounds`: how many positions from the start must be inside
} Message;

typedef enum BlockKind {
    BLOCK_SIZED,    // n elements from index * n
    BLOCK_SQUEEZED, // None: the element at index, dropping the axis
    BLOCK_ELEMENT,  // elem(n): n elements from index
    BLOCK_BATCH,    // from vmap: as BLOCK_SQUEEZED, and exempt from the TPU's block-shape rule
    BLOCK_WHOLE,    // from vmap: an axis of an operand that has no @block. The index is 0.
} BlockKind;

typedef struct BlockAxis {
    BlockKind kind;
    int64_t
        size; // 1 if the axis is dropped; unused for BLOCK_WHOLE; EXTENT_DYNAMIC if the block's type has it
    const char *param; // that the source gives as the size, for advice in messages; or NULL
} BlockAxis;

// Whether the body's ref lacks this axis of the array.
static inline bool block_is_dropped(BlockAxis axis) {
    return axis.kind == BLOCK_SQUEEZED || axis.kind == BLOCK_BATCH;
}

// How a grid's body sees one ref. The body's argument has the block's shape, space and tiling.
// A ROLE_SCRATCH binding gives storage like its source's, private to each parallel index or core.
// A step whose block lies wholly outside its source is a [bounds] fault at `span`.
typedef struct Binding {
    Role role;         // not ROLE_SCALAR: those operands are used directly, or bound as ROLE_IN to leave smem
    Span span;         // of the @block, else of the operand
    Region *index_map; // (the grid's indices) yields an index for each axis of the source; NULL: no blocks
    BlockAxis block[LIMIT_RANK];
    Scalar pad;
    bool pads_with_edge; // instead: as each step starts, a position outside the source repeats the nearest
    bool accumulates;    // parallel steps share this inout, and only combine values into it,
    Elementwise combine; // by this operation. No back end sees that: see passes/split_accumulators.c.
    int buffers;         // that a TPU's pipeline gives its blocks; 0 if the source does not say
    bool is_barrier;     // a sem that other devices may signal before this one has begun the kernel
} Binding;

// The operations that are associative and commutative, and that the language lets parallel steps share.
static inline bool ir_can_accumulate(Elementwise operation) {
    return operation == ELEMENTWISE_ADD || operation == ELEMENTWISE_OR || operation == ELEMENTWISE_AND ||
           operation == ELEMENTWISE_XOR || operation == ELEMENTWISE_MAX || operation == ELEMENTWISE_MIN;
}

typedef enum GridKind {
    GRID_STEPS,        // @grid, or no annotation and so no axes
    GRID_MESH,         // @mesh: one axis of constant size, whose steps run at once
    GRID_SPARSE_MESH,  // @mesh(core = sparse_scalar)
    GRID_SUBCORE_MESH, // @mesh(core = sparse_vector)
    GRID_MIXED_MESH,   // @mesh(core = mixed)
} GridKind;

// What a TPU's products make of f32 operands.
typedef enum Precision {
    PRECISION_UNSTATED,
    PRECISION_BF16, // they may be rounded to bf16
    PRECISION_F32,  // they are kept, at the cost of more passes
} Precision;

// What @tpu says of a kernel. Other targets ignore it.
typedef struct TpuSettings {
    int64_t vmem_limit; // in bytes; 0 if it is not stated
    Precision precision;
} TpuSettings;

// How a GPU runs a kernel's grid.
typedef struct GpuSettings {
    int group; // steps go down this many of the last axis but one, then across; 0 for row-major order
    // That compute. If it is not 0, this is Hopper's version of the next grid, which runs only where this
    // one cannot. Its thread blocks are persistent: each runs many steps.
    int warpgroups;
    int resident; // thread blocks on a multiprocessor
    int cluster;  // neighbours along the last axis but one that share multicasts, where they divide it
} GpuSettings;

// A grid outside every other grid is a kernel's; one inside another is a pipeline. The body is region 0 and
// takes the indices, then a ref for each binding. The index maps follow it, in the bindings' order.
// Sizes are not negative.
typedef struct Grid {
    GridKind kind;
    int axis_count;
    int parallel_count; // the leading axes that are parallel
    VEC(Binding) bindings;
    TpuSettings tpu;
    GpuSettings gpu;
} Grid;

enum { MAX_THREAD_BITS = 10 };

// How a GPU's threads share a tile. Each bit of a thread's number is one bit of its position along an axis,
// and the position's other bits count that thread's registers. Threads that differ only in bits with no axis
// hold copies.
typedef struct ThreadLayout {
    int thread_bits;
    struct {
        int axis; // or -1
        int bit;
    } threads[MAX_THREAD_BITS];
} ThreadLayout;

typedef union Attributes {
    Scalar constant;
    const Global *global;
    const Size *size;
    struct {
        Elementwise operation;
        Overflow overflow;
    } elementwise;
    struct {
        int axis;
        bool is_fused_concat; // from fuse-concats: it is part of its user's fused expression
    };
    uint8_t permutation[LIMIT_RANK];
    struct {
        Elementwise combine; // ADD, MUL, MIN or MAX; AND or OR on bool
        unsigned axes;       // a bit for each reduced axis; not 0
    } reduction;
    struct {
        const Subscript *items;
        int count;
        // Only for a GPU: a view may reach outside its source along these axes, a bit for each. A read there
        // gives `pad`, and a write is dropped.
        unsigned overhang;
        Scalar pad;
    } subscripts;
    // `count` index tiles of one shape pick from the axes that begin at `axis`, and that shape replaces those
    // axes. Only these axes of a ref may have run-time extents.
    struct {
        int axis, count;
    } indexed;
    bool pinned;
    Message message;
    struct {
        int64_t step;
        bool over_strips;    // from fuse-rows: each pass takes the next `step` rows of the refs that it views
        bool is_grid_axis;   // from steps-to-loops: a fault names its index as part of the step
        bool is_device_axis; // of @devices: its passes run at once. See devices.h.
    };
    struct {
        bool fused;    // from fuse-stores: a store runs inside the reduction that reads it back
        bool is_async; // from overlap-products: a store of a product is done only at a product_wait
    };
    bool done; // from expand-ops: a copy_start only counts its bytes, which have been moved
    Grid *grid;
    Func *callee;
} Attributes;

struct Op {
    Opcode opcode;
    Span span;
    Values operands, results;
    VEC(Region *) regions;
    Attributes as;
    const ThreadLayout *layout; // from assign-layouts: of a loop nest, or of a scratch that is in registers
    Region *parent;
    Op *previous, *next;
};

struct Region {
    Values arguments;
    Op *first, *last;
    Op *parent; // NULL for a function's body
};

// Operand i of a function is argument i of its body: a ref, or a scalar for a rank-0 `scalar`.
// Its space is where an entry point's caller holds it: hbm, but smem for ROLE_SCALAR, and for ROLE_SCRATCH
// the space that the body sees.
typedef struct Operand {
    Role role;
    Span span;
    const Global *global; // ROLE_CONST: its contents
    bool pinned;
    // 0 if it is dense. Else an entry point's caller gives the strides of all axes but the last, counting
    // this many to an element: 1, or 2 once pack-nibbles has made bytes of the elements.
    int stride_parts;
    const struct Coverage *coverage; // from coverage_remember, or NULL; the text form drops it
} Operand;

typedef enum FuncKind { FUNC_KERNEL, FUNC_PROGRAM } FuncKind;

// A kernel's body computes its grid's sizes and runs one grid, which binds every ref operand but the
// ROLE_SCALAR ones. Sizes and index maps may also read scalars from ROLE_CONST operands. Where vmap batches a
// scalar that a size reads, the grid is inside a `for` over the batch, and its sources are views.
// A program's grids are its inline kernels, until outline-kernels makes them functions.
struct Func {
    FuncKind kind;
    const char *name;
    Span span;
    bool is_entry;          // else it is only called
    VEC(const char *) dims; // those in use, in declaration order
    VEC(Operand) operands;
    Region *body;
};

// The value that a param, or a dim that -D fixed, had. Only the C header needs it.
typedef struct Param {
    const char *name;
    Dtype dtype;
    bool is_type; // and then it is `dtype` itself
    Scalar value;
} Param;

typedef struct Module {
    Context *context;
    VEC(Param) params;
    VEC(Global *) globals;
    VEC(Func *) funcs; // a callee comes before its callers
    bool is_lowered;   // a pass of passes/lowering.h has run, so buffers and tiles may stand anywhere
    bool is_for_gpu;   // one of the cuda target's own has, so its ops and attributes may appear
} Module;

// The body may remove `op`, and is not shown ops that it inserts next to it.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define IR_FOR_EACH_OP(op, region)                                                                           \
    for (Op *op = (region)->first, *op##_next; op && (op##_next = op->next, true); op = op##_next)
// NOLINTEND(bugprone-macro-parentheses)

const char *role_name(Role role);
// Whether a name, which may be NULL, can stand as it is in C symbols, headers and extents.
bool ir_is_identifier(const char *name);

static inline bool role_is_written(Role role) {
    return role == ROLE_OUT || role == ROLE_INOUT || role == ROLE_SCRATCH;
}

static inline bool op_has(const Op *op, OpTrait trait) {
    return op_info(op->opcode)->traits & (int)trait;
}

static inline Value *ir_operand(const Op *op, int index) {
    return op->operands.items[index];
}

static inline Value *ir_result(const Op *op) {
    return op->results.items[0];
}

// The region in which a value is defined, by an op or as an argument.
static inline Region *ir_home(const Value *value) {
    return value->op ? value->op->parent : value->region;
}

// The op that defines `value`, if it has this opcode.
static inline Op *ir_defined_by(const Value *value, Opcode opcode) {
    return value->op && value->op->opcode == opcode ? value->op : NULL;
}

// Whether a ref is a view or a reinterpretation of another.
static inline bool ir_is_view(const Value *ref) {
    return ref->op && op_has(ref->op, TRAIT_VIEW);
}

static inline Region *ir_grid_body(const Op *grid) {
    return grid->regions.items[0];
}

// The ref that a binding takes its blocks from, and the one that the body sees.
static inline Value *ir_grid_source(const Op *grid, int binding) {
    return ir_operand(grid, grid->as.grid->axis_count + binding);
}

static inline Value *ir_grid_block(const Op *grid, int binding) {
    return ir_grid_body(grid)->arguments.items[grid->as.grid->axis_count + binding];
}

// Effects of an op, with those of its regions.
int ir_effects(const Op *op);
// Whether `value` is a constant scalar, or a broadcast of one; if so stores it.
bool ir_constant(const Value *value, Scalar *constant);
// The ref that a view, or a view of a view, is taken from; any other ref itself.
Value *ir_view_root(const Value *ref);
// The innermost op with this opcode around `op`, or NULL.
Op *ir_enclosing(const Op *op, Opcode opcode);
// Whether an operand or a result is a tile with a run-time extent.
bool ir_has_run_time_tile(const Op *op);
// The mask of a load, store, gather, scatter or bounds, or NULL.
Value *ir_mask(const Op *op);

// Calls `visit` on every op in order, an op before those in its regions. It may remove the op it is given.
void ir_walk(Region *region, void (*visit)(Op *op, void *data), void *data);

#endif
