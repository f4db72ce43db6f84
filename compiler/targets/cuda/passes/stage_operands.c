// stage-operands: puts the operands of products in shared memory. One that a loop loads from global memory is
// software-pipelined: it is copied, several passes ahead, into a ring of buffers.
//
//     for %k in 0..%n {                   async_copy %x[0], %ring[0];  async_copy %x[1], %ring[1]
//         %a = load %x[%k]                for %k in 0..%n carry (%slot = 0) {
//         %p = dot %a, %b          =>         async_wait 1, %ring
//     }                                       async_copy %x[%k + 2], %ring[%slot - 1]
//                                             %p = dot (load %ring[%slot]), %b
//
// A loop with no product has its large loads copied ahead too. A grid may have too few parallel steps to keep
// memory busy with one load in each.
//
// A tile that is transposed on its way from global memory goes through shared memory too, so that both its
// load and its store coalesce.
#include "targets/cuda/layout.h"
#include "targets/cuda/passes/gpu_passes.h"

enum {
    USUAL_STAGES = 3,
    SMALL_STAGE_BYTES = 12 << 10, // a ring of such stages gets one more
    LEAST_TRANSPOSED_SIDE = 16,
    // A streamed tile has at least the first, and a ring of them about the second.
    LEAST_STREAMED_BYTES = 2 << 10,
    STREAM_RING_BYTES = 64 << 10,
};

// Operand `index` of `user`: a product's operand, less any transposes. If `user` is a load, it is that tile,
// wherever it is used.
typedef struct StagedOperand {
    Op *user;
    int index;
    Value *ring;
} StagedOperand;

typedef struct Pipeline {
    Op *loop;
    VEC(StagedOperand) operands;
    int64_t stage_bytes;
} Pipeline;

typedef struct Stager {
    Arena *arena;
    const Dataflow *dataflow;
    const CudaOptions *options;
    int64_t budget;      // of shared memory
    int64_t fixed_bytes; // of the operands that are in no ring
    VEC(Pipeline) pipelines;
} Stager;

static bool is_stream(StagedOperand operand) {
    return operand.user->opcode == OP_LOAD;
}

static Value *tile_of(StagedOperand operand) {
    return is_stream(operand) ? ir_result(operand.user) : ir_operand(operand.user, operand.index);
}

static int64_t bytes_of(const Value *tile) {
    return type_count(tile->type) * dtype_size(tile->type->dtype);
}

// Whether a ref is scratch of the kernel's, rather than global memory.
static bool is_on_chip(const Value *ref) {
    const Op *scratch = storage_of(ref)->op;
    return scratch && ir_enclosing(scratch, OP_GRID);
}

// An asynchronous copy fills what is outside the array with zeros, and with nothing else.
static bool pads_with_zeros(const Value *ref) {
    for (; ir_defined_by(ref, OP_VIEW); ref = ir_operand(ref->op, 0))
        if (ref->op->as.subscripts.pad.i)
            return false;
    return true;
}

static void stage_at(Stager *stager, Builder builder, StagedOperand operand, Value *tile) {
    Value *buffer = lower_build_scratch(&builder, tile->type, tile->name ? tile->name : "staged");
    ir_build_store(&builder, buffer, tile, NULL);
    builder = ir_builder_before(stager->arena, operand.user);
    operand.user->operands.items[operand.index] = ir_build_load(&builder, buffer);
}

// Outside the loops that do not compute it.
static void stage_in_place(Stager *stager, StagedOperand operand) {
    Op *loop = loop_between(tile_of(operand), operand.user);
    bool is_outside = loop && ir_enclosing(loop, OP_GRID);
    stage_at(stager, ir_builder_before(stager->arena, is_outside ? loop : operand.user), operand,
             tile_of(operand));
}

static void add_to_pipeline(Stager *stager, Op *loop, StagedOperand operand) {
    int at = stager->pipelines.count - 1;
    while (at >= 0 && stager->pipelines.items[at].loop != loop)
        at--;
    if (at < 0) {
        at = stager->pipelines.count;
        VEC_PUSH(stager->arena, &stager->pipelines, (Pipeline){.loop = loop});
    }
    VEC_PUSH(stager->arena, &stager->pipelines.items[at].operands, operand);
    stager->pipelines.items[at].stage_bytes += bytes_of(tile_of(operand));
}

// The loop around an operand that could load it ahead of time, or NULL.
static Op *loop_to_load_ahead(const Stager *stager, StagedOperand operand) {
    const Op *load = ir_defined_by(tile_of(operand), OP_LOAD);
    Op *loop = ir_enclosing(operand.user, OP_FOR), *inner = ir_enclosing(operand.user, OP_WHILE);
    if (!load || ir_mask(load) || !loop || !ir_enclosing(loop, OP_GRID) || loop->as.step < 0 ||
        loop->as.step > LIMIT_TILE_ELEMENTS / 8 || (inner && ir_enclosing(inner, OP_FOR) == loop))
        return NULL;
    const Value *ref = ir_operand(load, 0);
    return dataflow_is_constant(stager->dataflow, storage_of(ref)) &&
                   can_speculate(stager->dataflow, ref, loop)
               ? loop
               : NULL;
}

static void stage_operand(Stager *stager, StagedOperand operand) {
    Value *tile = tile_of(operand);
    const Op *load = ir_defined_by(tile, OP_LOAD);
    if (bytes_of(tile) > stager->budget / 2 || (load && !ir_mask(load) && is_on_chip(ir_operand(load, 0))))
        return;
    Op *loop = loop_to_load_ahead(stager, operand);
    bool moves = loop && depends_on(ir_operand(load, 0), loop->regions.items[0]->arguments.items[0], loop);
    if (moves && pads_with_zeros(ir_operand(load, 0))) {
        add_to_pipeline(stager, loop, operand);
        return;
    }
    stager->fixed_bytes += bytes_of(tile);
    if (loop && !moves) {
        Builder builder = ir_builder_before(stager->arena, loop);
        Value *ref = speculate(&builder, ir_operand(load, 0), loop, &(Map){0});
        stage_at(stager, builder, operand, ir_build_load(&builder, ref));
    } else {
        stage_in_place(stager, operand);
    }
}

// A left operand that is made from another product's result stays in the tensor cores' registers.
static void stage_product(Stager *stager, Op *dot) {
    for (int side = 0; side < 2; side++) {
        StagedOperand operand = {.user = dot, .index = side};
        Builder builder = ir_builder_before(stager->arena, dot);
        if (swaps_last_axes(tile_of(operand)->op)) {
            operand = (StagedOperand){.user = ir_clone(&builder, tile_of(operand)->op, &(Map){0})};
            dot->operands.items[side] = ir_result(operand.user);
        } else if (side == 0 && uses_tensor_cores(dot, stager->options) && stays_in_registers(dot)) {
            continue;
        }
        stage_operand(stager, operand);
    }
}

static void stage_transpose(Stager *stager, Op *op) {
    const Type *from = ir_operand(op, 0)->type, *to = ir_result(op)->type;
    const Op *load = underlying_load(ir_operand(op, 0));
    Ops users = dataflow_users(stager->dataflow, ir_result(op));
    int inner = type_inner_axis(to);
    if (load && !is_on_chip(ir_operand(load, 0)) && users.count && users.items[0]->opcode != OP_DOT &&
        op->as.permutation[inner] != type_inner_axis(from) &&
        least(to->shape[inner], from->shape[type_inner_axis(from)]) >= LEAST_TRANSPOSED_SIDE &&
        bytes_of(ir_operand(op, 0)) <= stager->budget / 2)
        stage_in_place(stager, (StagedOperand){.user = op});
}

static void stage_stream(Stager *stager, Op *load) {
    StagedOperand operand = {.user = load};
    const Type *type = ir_result(load)->type;
    const Op *grid = ir_enclosing(load, OP_GRID);
    Op *loop = type_is_tile(type) && type_is_static(type) && grid && grid->as.grid->kind == GRID_STEPS
                   ? loop_to_load_ahead(stager, operand)
                   : NULL;
    if (!loop || load->parent->parent != loop || holds_op(loop, OP_DOT) || holds_op(loop, OP_ASYNC_COPY) ||
        bytes_of(tile_of(operand)) < LEAST_STREAMED_BYTES ||
        type->shape[type->rank - 1] * dtype_size(type->dtype) % VECTOR_BYTES)
        return;
    const Value *ref = ir_operand(load, 0);
    if (pads_with_zeros(ref) && depends_on(ref, loop->regions.items[0]->arguments.items[0], loop))
        add_to_pipeline(stager, loop, operand);
}

static Value *build_slot(Builder *builder, const StagedOperand *operand, Value *slot) {
    const Type *ring = operand->ring->type;
    Type type = *ring;
    Subscript items[LIMIT_RANK];
    Value *starts[LIMIT_RANK];
    type.rank--;
    for (int axis = 0; axis < ring->rank; axis++) {
        items[axis] = (Subscript){.kind = axis ? SUBSCRIPT_RANGE : SUBSCRIPT_POINT, .step = 1};
        starts[axis] = axis ? ir_build_index(builder, 0) : slot;
        type.shape[axis] = axis < type.rank ? ring->shape[axis + 1] : 0;
    }
    return ir_build_subscripts(builder, operand->ring, type_keep(builder->arena, &type), ring->rank, items,
                               starts);
}

// Starts the copies for the pass that is `ahead` after the one at `index`, if the loop gets that far.
static void copy_ahead(Builder *builder, const Pipeline *pipeline, Value *index, int ahead, Value *slot) {
    const Op *loop = pipeline->loop;
    Value *distance = ir_build_index(builder, ahead * loop->as.step), *end = ir_operand(loop, 1);
    Value *left = ir_build_cast(builder, ir_build_binary(builder, ELEMENTWISE_SUB, end, index), DTYPE_U32);
    Value *happens = ir_build_binary(
        builder, ELEMENTWISE_AND, ir_build_binary(builder, ELEMENTWISE_LT, index, end),
        ir_build_binary(builder, ELEMENTWISE_GT, left, ir_build_cast(builder, distance, DTYPE_U32)));
    Map values = {0};
    map_put(builder->arena, &values, loop->regions.items[0]->arguments.items[0],
            ir_build_binary(builder, ELEMENTWISE_ADD, index, distance));
    for (int i = 0; i < pipeline->operands.count; i++) {
        const StagedOperand *operand = &pipeline->operands.items[i];
        Value *source = speculate(builder, ir_operand(tile_of(*operand)->op, 0), loop, &values);
        IR_BUILD(builder, OP_ASYNC_COPY, NULL, source, build_slot(builder, operand, slot), happens);
    }
}

// `slot`, or `wrapped` if that is `end`.
static Value *wrap(Builder *builder, Value *slot, int step, int end, int wrapped) {
    Value *next = ir_build_binary(builder, ELEMENTWISE_ADD, slot, ir_build_index(builder, step));
    return ir_build_select(builder,
                           ir_build_binary(builder, ELEMENTWISE_EQ, next, ir_build_index(builder, end)),
                           ir_build_index(builder, wrapped), next);
}

static void build_pipeline(Arena *arena, Pipeline *pipeline, int stages) {
    Op *loop = pipeline->loop;
    Region *body = loop->regions.items[0];
    Builder before = ir_builder_before(arena, loop), top = ir_builder_before(arena, body->first);
    Op *wait = IR_BUILD(&top, OP_ASYNC_WAIT, NULL,
                        ir_build_index(&top, (int64_t)(stages - 2) * pipeline->operands.count));
    for (int i = 0; i < pipeline->operands.count; i++) {
        const Type *tile = tile_of(pipeline->operands.items[i])->type;
        int64_t shape[LIMIT_RANK + 1] = {stages};
        memcpy(shape + 1, tile->shape, sizeof tile->shape);
        pipeline->operands.items[i].ring =
            lower_build_scratch(&before, type_tile(arena, tile->dtype, tile->rank + 1, shape), "ring");
        ir_add_operand(arena, wait, pipeline->operands.items[i].ring);
    }
    for (int ahead = 0; ahead < stages - 1; ahead++)
        copy_ahead(&before, pipeline, ir_operand(loop, 0), ahead, ir_build_index(&before, ahead));

    Value *slot = ir_add_argument(arena, body, type_scalar(DTYPE_I32), "slot");
    ir_add_operand(arena, loop, ir_build_index(&before, 0));
    ir_add_result(arena, loop, slot->type);
    copy_ahead(&top, pipeline, body->arguments.items[0], stages - 1, wrap(&top, slot, -1, -1, stages - 1));
    ir_add_operand(arena, body->last, wrap(&top, slot, 1, stages, 0));
    for (int i = 0; i < pipeline->operands.count; i++) {
        const StagedOperand *operand = &pipeline->operands.items[i];
        Builder use = ir_builder_before(arena, operand->user);
        Value *view = build_slot(&use, operand, slot);
        operand->user->operands.items[operand->index] =
            is_stream(*operand) ? view : ir_build_load(&use, view);
    }
}

// A count of copies in flight means nothing to one loop if a loop inside it starts its own.
static bool holds_pipeline(const Stager *stager, const Op *loop) {
    for (int i = 0; i < stager->pipelines.count; i++)
        if (stager->pipelines.items[i].loop != loop &&
            ir_is_inside(stager->pipelines.items[i].loop->regions.items[0]->arguments.items[0], loop))
            return true;
    return false;
}

static int choose_stages(const Stager *stager, const Pipeline *pipeline) {
    Scalar from, to;
    int64_t stages = stager->options->stages ? stager->options->stages
                     : is_stream(pipeline->operands.items[0])
                         ? least(STREAM_RING_BYTES / pipeline->stage_bytes, MOST_STAGES)
                         : USUAL_STAGES + (pipeline->stage_bytes <= SMALL_STAGE_BYTES);
    if (ir_constant(ir_operand(pipeline->loop, 0), &from) && ir_constant(ir_operand(pipeline->loop, 1), &to))
        stages = least(stages, divide_up(greatest(to.i - from.i, 0), pipeline->loop->as.step));
    for (int i = 0; i < pipeline->operands.count; i++)
        if (tile_of(pipeline->operands.items[i])->type->rank == LIMIT_RANK)
            return 1;
    return holds_pipeline(stager, pipeline->loop)
               ? 1
               : (int)least(stages, (stager->budget - stager->fixed_bytes) / pipeline->stage_bytes);
}

static void stage_operands(Arena *arena, Func *func, const CudaOptions *options) {
    Stager stager = {.arena = arena,
                     .dataflow = dataflow_of(arena, func),
                     .options = options,
                     .budget = gpu_of(arena, options).shared_bytes - RESERVED_SHARED_BYTES};
    for (int at = 0; at < stager.dataflow->ops.count; at++) {
        Op *op = stager.dataflow->ops.items[at];
        if (is_hopper_grid(op))
            at = dataflow_end(stager.dataflow, op);
        else if (op->opcode == OP_DOT && type_count(ir_result(op)->type) &&
                 type_count(ir_operand(op, 0)->type) && ir_enclosing(op, OP_GRID))
            stage_product(&stager, op);
        else if (op->opcode == OP_TRANSPOSE && ir_enclosing(op, OP_GRID))
            stage_transpose(&stager, op);
        else if (op->opcode == OP_LOAD)
            stage_stream(&stager, op);
    }
    for (int i = 0; i < stager.pipelines.count; i++) {
        Pipeline *pipeline = &stager.pipelines.items[i];
        int stages = choose_stages(&stager, pipeline);
        if (stages > 1)
            build_pipeline(arena, pipeline, stages);
        for (int j = 0;
             stages <= 1 && j < pipeline->operands.count && !is_stream(pipeline->operands.items[j]); j++)
            stage_in_place(&stager, pipeline->operands.items[j]);
    }
}

static void run(Module *module, const PassOptions *options) {
    lower_for_gpu(module, options, stage_operands);
}

const Pass PASS_STAGE_OPERANDS = {
    "stage-operands", "put the operands of products in shared memory, some passes of a loop ahead", true,
    run};
