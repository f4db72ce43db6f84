// specialize-warps: moves a Hopper kernel's TMA loads to a producer warp, with as much of the control flow as
// they need. It runs ahead of the other warps as far as the rings allow, and on into the block's next step.
//
//     for %k in 0..%n {                   producer {
//         tma_load %x[%k], %ring              for %k in 0..%n { tma_load %x[%k], %ring }
//         ring_take %ring          =>     }
//         ...                             for %k in 0..%n { ring_take %ring ... }
//     }
//
// Two neighbouring steps become a cluster if they go the same way and load some of the same blocks.
#include "targets/cuda/boxes.h"
#include "targets/cuda/passes/gpu_passes.h"

enum { CLUSTER_BLOCKS = 2 };

// A loop of the consumers', and the producer's copy.
typedef struct MirroredLoop {
    const Op *original, *copy;
    const struct MirroredLoop *outer;
} MirroredLoop;

typedef struct Specializer {
    Arena *arena;
    Op *grid;
    const Value *paired; // the index in which the steps of a cluster differ; NULL if there can be none
    Ops shared_loads;
} Specializer;

// Each is computed anew, since an earlier copy may be in a region that has ended.
static Value *mirror_value(const Specializer *specializer, Builder *builder, Value *value,
                           const MirroredLoop *loops) {
    Map values = {0};
    for (; loops; loops = loops->outer)
        map_put(builder->arena, &values, loops->original->regions.items[0]->arguments.items[0],
                loops->copy->regions.items[0]->arguments.items[0]);
    return speculate(builder, value, specializer->grid, &values);
}

static bool differs_in_cluster(const Specializer *specializer, const Value *value) {
    return !specializer->paired || depends_on(value, specializer->paired, specializer->grid);
}

static void move_load(Specializer *specializer, Builder *builder, Op *load, const MirroredLoop *loops) {
    Value *view = ir_operand(load, 0);
    Boxes boxes;
    if (!differs_in_cluster(specializer, view) && boxes_of(builder->arena, view, true, &boxes))
        VEC_PUSH(builder->arena, &specializer->shared_loads, load);
    load->operands.items[0] = mirror_value(specializer, builder, view, loops);
    ir_remove(load);
    ir_insert(builder, load);
}

static void mirror_region(Specializer *specializer, Builder builder, Region *region,
                          const MirroredLoop *loops);

static void mirror_control(Specializer *specializer, Builder *builder, const Op *op,
                           const MirroredLoop *loops) {
    Value *operands[2] = {0};
    for (int i = 0; i < (op->opcode == OP_FOR ? 2 : 1); i++) {
        operands[i] = mirror_value(specializer, builder, ir_operand(op, i), loops);
        if (differs_in_cluster(specializer, ir_operand(op, i)))
            specializer->paired = NULL;
    }
    MirroredLoop loop = {op, .outer = loops};
    loop.copy = op->opcode == OP_IF ? ir_build_if(builder, operands[0])
                                    : ir_build_for(builder, op->regions.items[0]->arguments.items[0]->name,
                                                   operands[0], operands[1], op->as.step, 0, NULL);
    for (int i = 0; i < op->regions.count; i++)
        mirror_region(specializer, ir_builder_inside(builder->arena, loop.copy, i), op->regions.items[i],
                      op->opcode == OP_FOR ? &loop : loops);
}

static void mirror_region(Specializer *specializer, Builder builder, Region *region,
                          const MirroredLoop *loops) {
    IR_FOR_EACH_OP (op, region) {
        builder.span = op->span;
        if (op->opcode == OP_TMA_LOAD)
            move_load(specializer, &builder, op, loops);
        else if ((op->opcode == OP_IF || op->opcode == OP_FOR) && holds_op(op, OP_TMA_LOAD))
            mirror_control(specializer, &builder, op, loops);
    }
    ir_build_yield(&builder, 0, NULL);
}

static void specialize_warps(Arena *arena, Func *func, const CudaOptions *options) {
    Specializer specializer = {.arena = arena, .grid = hopper_grid_of(func)};
    if (!specializer.grid || holds_op(specializer.grid, OP_PRODUCER))
        return;
    Grid *grid = specializer.grid->as.grid;
    Region *body = ir_grid_body(specializer.grid);
    if (grid->gpu.group && grid->axis_count > 1 && options->cluster != 1)
        specializer.paired = body->arguments.items[grid->axis_count - 2];
    Op *first = body->first;
    while (first->opcode == OP_CONSTANT || first->opcode == OP_PANELS)
        first = first->next;
    Builder builder = ir_builder_before(arena, first);
    Op *producer = ir_build(&builder, OP_PRODUCER, NULL, 0, NULL);
    ir_add_region(arena, producer);
    mirror_region(&specializer, ir_builder_inside(arena, producer, 0), body, NULL);
    for (int i = 0; specializer.paired && i < specializer.shared_loads.count; i++) {
        specializer.shared_loads.items[i]->opcode = OP_TMA_MULTICAST;
        grid->gpu.cluster = CLUSTER_BLOCKS;
    }
}

static void run(Module *module, const PassOptions *options) {
    lower_for_gpu(module, options, specialize_warps);
}

const Pass PASS_SPECIALIZE_WARPS = {"specialize-warps",
                                    "on Hopper, give the loads of operands a warp of their own", false, run};
