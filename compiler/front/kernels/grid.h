// What kernels, pipelines and inline kernels share: typed operands, annotations, and the grid op.
#ifndef FRONT_KERNELS_GRID_H
#define FRONT_KERNELS_GRID_H

#include "front/refs/view.h"

// operand.c

// What the annotations of an operand or a scratch say.
typedef struct Placement {
    Space space;
    Tiling tiling;
    bool is_pinned;
    const Node *strided;
    const Node *block;
    const Node *barrier;
} Placement;

#define BARRIER_RULE "a kernel with @devices may have one operand such as scratch ready: sem @barrier"

// `is_of_entry`: it is an operand of a kernel or a program that has a name.
Placement operand_placement(Lower *lower, const Node *operand, bool is_of_entry);
// "f32[M, 128]" as a ref's type, in no space yet. NULL on error.
const Type *operand_type(Lower *lower, const Node *node, const char *name);
// An extent that may depend on dims. NULL on error.
const Size *operand_extent(Lower *lower, const Node *node, const char *what);
const Type *operand_place(Lower *lower, const Type *type, Space space, Tiling tiling);
// The type of a `scratch` operand or statement, with its annotations. NULL on error.
const Type *operand_scratch_type(Lower *lower, const Node *node, Placement placement, bool is_in_program);
// Emits a `scratch` op.
Term operand_scratch(Lower *lower, const Node *node, Placement placement, bool is_in_program);
void operand_unknown_annotation(Lower *lower, const Node *annotation, const char *allowed);

// devices.c

// What @devices says. Without it there is one device, and no axes.
typedef struct DevicePlan {
    const Node *annotation;
    int rank, count;
    const Node *names[LIMIT_RANK];
    int sizes[LIMIT_RANK];
    Value *indices[LIMIT_RANK];
} DevicePlan;

// A kernel's @devices, or NULL.
const Node *devices_annotation(const Node *kernel);
// Returns false on error.
bool devices_read(Lower *lower, DevicePlan *plan, const Node *kernel);
// Opens a loop for each axis, and declares its index.
void devices_begin(Lower *lower, DevicePlan *plan);
// Closes the loops and, unless the kernel has had an error, gives its operands the mesh's axes.
void devices_finish(Lower *lower, const DevicePlan *plan, Func *func, bool is_sound);

// grid.c

typedef struct GridAxis {
    const Node *name; // may be NULL
    Term size;
    Value *index;
} GridAxis;

// An operand as the body will see it.
typedef struct GridOperand {
    const Node *name;
    Term term;
} GridOperand;

// A grid op while it is built. It joins its region when it is finished.
typedef struct GridPlan {
    Op *op;
    Grid *grid;
    GridAxis axes[LIMIT_RANK];
    VEC(GridOperand) operands;
    const struct GridPlan *outer;
    Captures *captures;        // an inline kernel's
    const DevicePlan *devices; // a named kernel's, if it has @devices
    bool is_pipeline;
    bool has_failed;
} GridPlan;

// Reads @grid or @mesh, and computes the sizes.
void grid_begin(Lower *lower, GridPlan *plan, const Node *node);
// Binds `source`, which is NULL after an error, as the operand says.
void grid_bind(Lower *lower, GridPlan *plan, const Node *operand, Placement placement, Value *source);
void grid_finish(Lower *lower, GridPlan *plan, const Node *body);
// Until they have values, the indices that `node` declares explain themselves.
void grid_declare_early_indices(Lower *lower, const Node *node);
// Declares the indices, as the arguments of a new region of the grid op.
void grid_declare_indices(Lower *lower, GridPlan *plan, Region *region);
// Checks a number of steps, and gives it as an i32.
Term grid_size(Lower *lower, Term size);

// block.c

// Reads @block into the binding and emits its index map. Returns the block's type, or NULL on error.
const Type *block_read(Lower *lower, GridPlan *plan, const Node *operand, const Node *annotation,
                       const Type *source, Binding *binding);

// pipeline.c

// A pipeline or an inline kernel.
void lower_inner_grid(Lower *lower, const Node *node);

#endif
