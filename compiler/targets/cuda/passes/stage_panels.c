// stage-panels: in Hopper's version of a kernel, puts the operands of products where wgmma reads them, and
// shares out the shared memory. An operand that is a block of a constant array gets a ring, for TMA to fill.
// A result goes out by TMA if there is room, so that the next step need not wait for it. If the
// operands do not fit, this version of the kernel is dropped.
//
//     for %k in 0..%n {                   %ring = panels 4;  %out = panels 1
//         %p = dot (load %x[%k]), ...     for %k in 0..%n {
//     }                            =>         tma_load %x[%k], %ring;  ring_take %ring
//     store %o, %r                            %p = dot (load %ring), ...
//                                         }
//                                         tma_wait %out;  store %out, %r;  tma_store %out, %o
#include "targets/cuda/boxes.h"
#include "targets/cuda/layout.h"
#include "targets/cuda/passes/gpu_passes.h"

enum {
    STAGES_OF_PAIR = 3, // the fewest with which two blocks share a multiprocessor
    // Rings this deep, or this large, cover the latency of memory.
    ENOUGH_STAGES = 4,
    ENOUGH_BYTES = 128 << 10,
    LONG_CHAIN = 3, // products in one region, which then share their panels
};

// Panels that the products of a long chain use one after another.
typedef struct SharedPanels {
    const Region *region;
    int side;
    bool is_ring;
    Value *panels;
} SharedPanels;

typedef struct PanelStager {
    Arena *arena;
    const Dataflow *dataflow;
    Op *grid;
    Map takes;   // tile -> the ring_take that brings it
    Ops streams; // the panels that are filled in each pass of their product's loop
    Ops results; // the stores that TMA could make
    VEC(SharedPanels) shared;
    int64_t stage_bytes, fixed_bytes;
} PanelStager;

static Value *build_panels(PanelStager *stager, const Type *tile, const char *name) {
    Builder builder = ir_builder_before(stager->arena, ir_grid_body(stager->grid)->first);
    Type type = *tile;
    type.is_ref = true;
    type.space = SPACE_VMEM;
    Value *panels = ir_result(
        IR_BUILD(&builder, OP_PANELS, type_keep(stager->arena, &type), ir_build_index(&builder, 1)));
    panels->name = name;
    return panels;
}

// The view that a tile is loaded from, if TMA can copy it from anywhere in the step. Its rows may be
// regrouped on the way.
static Value *source_of(const PanelStager *stager, const Value *tile) {
    const Op *reshape = ir_defined_by(tile, OP_RESHAPE);
    const Op *load = ir_defined_by(reshape ? ir_operand(reshape, 0) : tile, OP_LOAD);
    Value *view = load && !ir_mask(load) ? ir_operand(load, 0) : NULL;
    Boxes boxes;
    return view && boxes_of(stager->arena, view, false, &boxes) && overhangs_as_boxes_do(view) &&
                   view->type->shape[view->type->rank - 1] == tile->type->shape[tile->type->rank - 1] &&
                   dataflow_is_constant(stager->dataflow, storage_of(view)) &&
                   can_speculate(stager->dataflow, view, stager->grid)
               ? view
               : NULL;
}

// `user`, or the outermost loop around it in which the view stays the same.
static Op *hoisted_place(const PanelStager *stager, const Value *view, Op *user) {
    Op *place = user;
    for (Op *op = user->parent->parent; op != stager->grid; op = op->parent->parent) {
        if (op->opcode == OP_FOR && depends_on(view, op->regions.items[0]->arguments.items[0], stager->grid))
            break;
        place = op->opcode == OP_IF ? place : op;
    }
    return place;
}

// Whether a warp that only computes scalars can tell when the others come to `op`.
static bool is_predictable(const PanelStager *stager, const Op *op) {
    for (op = op->parent->parent; op != stager->grid; op = op->parent->parent) {
        if (op->opcode == OP_WHILE)
            return false;
        for (int i = 0; i < (op->opcode == OP_FOR ? 2 : 1); i++)
            if (!can_speculate(stager->dataflow, ir_operand(op, i), stager->grid))
                return false;
    }
    return true;
}

static bool is_within(const Op *op, const Region *region) {
    while (op && op->parent != region)
        op = op->parent->parent;
    return op;
}

static bool is_in_long_chain(const Op *dot) {
    int count = 0;
    IR_FOR_EACH_OP (op, dot->parent)
        count += op->opcode == OP_DOT;
    return count >= LONG_CHAIN;
}

// For an operand that is put in them at `place`.
static Value *panels_for(PanelStager *stager, const Op *dot, int side, const Op *place, bool is_ring) {
    const Value *tile = stored_operand(dot, side);
    bool shares = place == dot && is_in_long_chain(dot), streams = place == dot && is_ring;
    for (int i = 0; shares && i < stager->shared.count; i++) {
        SharedPanels other = stager->shared.items[i];
        if (other.region == dot->parent && other.side == side && other.is_ring == is_ring &&
            other.panels->type->dtype == tile->type->dtype && type_same_shape(other.panels->type, tile->type))
            return other.panels;
    }
    Value *panels = build_panels(stager, tile->type, is_ring ? "ring" : tile->name ? tile->name : "staged");
    if (shares)
        VEC_PUSH(stager->arena, &stager->shared, (SharedPanels){dot->parent, side, is_ring, panels});
    if (streams)
        VEC_PUSH(stager->arena, &stager->streams, panels->op);
    *(streams ? &stager->stage_bytes : &stager->fixed_bytes) += panels_of(tile->type).slot_bytes;
    stager->fixed_bytes += is_ring ? RING_BARRIER_BYTES : 0;
    return panels;
}

// NULL if TMA cannot bring the tile.
static Value *stage_in_ring(PanelStager *stager, Op *dot, int side) {
    const Value *tile = stored_operand(dot, side);
    const Op *earlier = map_get(&stager->takes, tile);
    if (earlier && is_within(dot, earlier->parent))
        return ir_operand(earlier, 0);
    Value *view = source_of(stager, tile);
    Op *place = view ? hoisted_place(stager, view, dot) : NULL;
    if (!place || !is_predictable(stager, place))
        return NULL;
    Value *ring = panels_for(stager, dot, side, place, true);
    Builder builder = ir_builder_before(stager->arena, place);
    // The indices stay as they are.
    IR_BUILD(&builder, OP_TMA_LOAD, NULL, speculate(&builder, view, place, &(Map){0}), ring);
    Op *take = IR_BUILD(&builder, OP_RING_TAKE, NULL, ring);
    if (place != dot || !is_in_long_chain(dot))
        map_put(stager->arena, &stager->takes, tile, take);
    return ring;
}

// The threads store it, outside the loops that do not compute it.
static Value *stage_by_threads(PanelStager *stager, Op *dot, int side) {
    Value *tile = stored_operand(dot, side);
    Op *loop = loop_between(tile, dot), *place = loop && loop != stager->grid ? loop : dot;
    Builder builder = ir_builder_before(stager->arena, place);
    Value *buffer = panels_for(stager, dot, side, place, false);
    ir_build_store(&builder, buffer, tile, NULL);
    return buffer;
}

static void stage_operand(PanelStager *stager, Op *dot, int side) {
    Value *tile = stored_operand(dot, side), *panels = stage_in_ring(stager, dot, side);
    panels = panels ? panels : stage_by_threads(stager, dot, side);
    Builder builder = ir_builder_before(stager->arena, dot);
    Value *staged = ir_build_load(&builder, panels), *operand = ir_operand(dot, side);
    dot->operands.items[side] =
        operand == tile ? staged : ir_build_transpose(&builder, staged, operand->op->as.permutation);
}

// Unless it is only added to something, a product gets a store of its own, which may then be asynchronous.
static void isolate_product(const PanelStager *stager, Op *dot, Map *replaced) {
    Ops users = dataflow_users(stager->dataflow, ir_result(dot));
    if (users.count == 1 && users.items[0]->opcode == OP_ELEMENTWISE &&
        users.items[0]->as.elementwise.operation == ELEMENTWISE_ADD)
        return;
    Builder builder = ir_builder_before(stager->arena, dot);
    Value *sums = lower_build_scratch(&builder, ir_result(dot)->type, ir_result(dot)->name);
    ir_build_store(&builder, sums, ir_result(ir_clone(&builder, dot, &(Map){0})), NULL);
    map_put(stager->arena, replaced, ir_result(dot), ir_build_load(&builder, sums));
}

static bool is_not_negative(const Value *value) {
    Scalar constant;
    const Op *op = value->op ? value->op : value->region->parent;
    if (ir_constant(value, &constant))
        return constant.i >= 0;
    if (!value->op)
        return op && op->opcode == OP_GRID;
    return op->opcode == OP_ELEMENTWISE && op->as.elementwise.operation == ELEMENTWISE_MUL &&
           is_not_negative(ir_operand(op, 0)) && is_not_negative(ir_operand(op, 1));
}

static int count_accesses(const Dataflow *dataflow, const Value *ref) {
    Ops users = dataflow_users(dataflow, ref);
    int count = 0;
    for (int i = 0; i < users.count; i++)
        count += op_has(users.items[i], TRAIT_VIEW) ? count_accesses(dataflow, ir_result(users.items[i])) : 1;
    return count;
}

// Nothing else may touch the array, as it would not be in order with the copy. And unlike a box that is
// loaded, one that is stored may not begin ahead of its array.
static bool can_store_by_tma(const PanelStager *stager, const Op *store) {
    const Value *view = ir_operand(store, 0);
    Boxes boxes;
    if (ir_mask(store) || !ir_defined_by(view, OP_VIEW) || ir_is_view(ir_operand(view->op, 0)) ||
        !boxes_of(stager->arena, view, false, &boxes) || count_accesses(stager->dataflow, boxes.array) != 1)
        return false;
    for (int axis = 0; axis < boxes.array->type->rank; axis++)
        if (view->op->as.subscripts.overhang >> axis & 1 && !is_not_negative(ir_operand(view->op, 1 + axis)))
            return false;
    return true;
}

// TMA regroups rows for free.
static Value *stored_rows(const Op *store) {
    Value *tile = ir_operand(store, 1),
          *rows = ir_defined_by(tile, OP_RESHAPE) ? ir_operand(tile->op, 0) : tile;
    return rows->type->rank > 1 &&
                   rows->type->shape[rows->type->rank - 1] == tile->type->shape[tile->type->rank - 1]
               ? rows
               : tile;
}

static bool needs_buffer(const Op *store) {
    return stored_rows(store) != ir_operand(store, 1);
}

static void store_by_tma(PanelStager *stager, Op *store) {
    Value *view = ir_operand(store, 0), *panels = build_panels(stager, stored_rows(store)->type, "out");
    Builder builder = ir_builder_before(stager->arena, store);
    IR_BUILD(&builder, OP_TMA_WAIT, NULL, panels);
    ir_build_store(&builder, panels, stored_rows(store), NULL);
    IR_BUILD(&builder, OP_TMA_STORE, NULL, panels, view);
    ir_remove(store);
}

static int64_t stages_within(const PanelStager *stager, int resident, int64_t more_bytes) {
    int64_t bytes = hopper_shared_bytes(resident) - RESERVED_SHARED_BYTES - stager->fixed_bytes - more_bytes;
    return bytes < 0             ? 0
           : stager->stage_bytes ? least(bytes / stager->stage_bytes, MOST_STAGES)
                                 : MOST_STAGES;
}

// A block with one warpgroup shares its multiprocessor if it can, so that one's epilogue overlaps the other's
// products.
static void share_out_memory(PanelStager *stager, int wanted) {
    GpuSettings *settings = &stager->grid->as.grid->gpu;
    bool pairs =
        settings->warpgroups == 1 && stages_within(stager, 2, 0) >= (wanted ? wanted : STAGES_OF_PAIR);
    settings->resident = 1 + pairs;
    for (int i = 0; i < stager->results.count; i++) {
        int64_t bytes = panels_of(ir_operand(stager->results.items[i], 0)->type).slot_bytes;
        int64_t left = stages_within(stager, settings->resident, bytes);
        bool is_deep = left >= ENOUGH_STAGES || left * stager->stage_bytes >= ENOUGH_BYTES;
        if (wanted ? left < wanted : left < 2 || !(is_deep || needs_buffer(stager->results.items[i])))
            continue;
        store_by_tma(stager, stager->results.items[i]);
        stager->fixed_bytes += bytes;
    }
    int64_t stages =
        least(greatest(stages_within(stager, settings->resident, 0), 1), wanted ? wanted : MOST_STAGES);
    for (int i = 0; i < stager->streams.count; i++)
        ir_operand(stager->streams.items[i], 0)->op->as.constant.i = stages;
}

// A warpgroup that is alone on its multiprocessor would leave the tensor cores idle whenever it did anything
// else.
static void add_warpgroup(GpuSettings *settings, const Ops *dots) {
    for (int i = 0; i < dots->count; i++) {
        const Type *result = ir_result(dots->items[i])->type;
        if (result->shape[result->rank - 2] % (2 * (int64_t)WGMMA_ROWS))
            return;
    }
    if (settings->resident == 1)
        settings->warpgroups = 2;
}

// Scratch that is used in parts cannot be in registers.
static int64_t bytes_in_memory(const Dataflow *dataflow, const Value *scratch) {
    Ops users = dataflow_users(dataflow, scratch);
    for (int i = 0; i < users.count && type_is_static(scratch->type); i++)
        if (users.items[i]->opcode != OP_LOAD && users.items[i]->opcode != OP_STORE)
            return least(type_count(scratch->type) * dtype_size(scratch->type->dtype),
                         HOPPER.shared_bytes / 4);
    return 0;
}

static void stage_panels(Arena *arena, Func *func, const CudaOptions *options) {
    PanelStager stager = {.arena = arena, .grid = hopper_grid_of(func)};
    if (!stager.grid || holds_op(stager.grid, OP_PANELS))
        return;
    stager.dataflow = dataflow_of(arena, func);
    Ops ops = ops_inside(stager.dataflow, stager.grid), dots = {0};
    int64_t scratch_bytes = 0; // which can go to global memory if it must
    for (int at = 0; at < ops.count; at++) {
        Op *op = ops.items[at];
        if (op->opcode == OP_SCRATCH)
            scratch_bytes += bytes_in_memory(stager.dataflow, ir_result(op));
        if (op->opcode == OP_STORE && can_store_by_tma(&stager, op))
            VEC_PUSH(arena, &stager.results, op);
        if (op->opcode != OP_DOT || !suits_warpgroups(op))
            continue;
        for (int side = stays_in_registers(op); side < 2; side++)
            stage_operand(&stager, op, side);
        VEC_PUSH(arena, &dots, op);
    }
    if (!stages_within(&stager, 1, 0)) {
        ir_remove(stager.grid);
        return;
    }
    stager.fixed_bytes += scratch_bytes;
    share_out_memory(&stager, options->stages);
    if (!options->warps)
        add_warpgroup(&stager.grid->as.grid->gpu, &dots);
    Map replaced = {0};
    for (int i = 0; i < dots.count; i++)
        isolate_product(&stager, dots.items[i], &replaced);
    ir_replace_uses(ir_grid_body(stager.grid), &replaced);
}

static void run(Module *module, const PassOptions *options) {
    lower_for_gpu(module, options, stage_panels);
}

const Pass PASS_STAGE_PANELS = {"stage-panels", "on Hopper, move the operands and results of products by TMA",
                                false, run};
