// Lowers a grid, whether a kernel's, a pipeline's or a mesh's: shares its steps among cores, and runs them in
// a loop that stays one step ahead with its copies.
#include "ir/access.h"
#include "ir/devices.h"
#include "support/integer.h"
#include "targets/tpu/stream.h"
#include "targets/tpu/tiling.h"

typedef struct GridLowering {
    Selector *selector;
    TsoBuilder *builder;
    const Op *op;
    const Grid *grid;
    BlockStream *streams;
    int stream_count;
    bool has_maps;
    Register sizes[LIMIT_RANK];
    BufferList scratch;
} GridLowering;

// Gives the statement that follows each stream in turn, at its binding's position.
#define FOR_EACH_STREAM(stream, launch)                                                                      \
    for (BlockStream *stream = (launch)->streams; /* NOLINT(bugprone-macro-parentheses) */                   \
         (stream) < (launch)->streams + (launch)->stream_count &&                                            \
         (tso_at((launch)->builder, (stream)->binding->span), true);                                         \
         (stream)++)

static Route choose_route(const GridLowering *launch, const BlockStream *stream) {
    if (ir_binding_has_block(launch->op, stream->index))
        return ROUTE_BLOCKS;
    MemoryKind memory = select_memory(ir_grid_block(launch->op, stream->index)->type);
    if (memory == place_memory(launch->builder, &stream->home))
        return ROUTE_DIRECT;
    if (memory == MEMORY_HBM || launch->grid->kind != GRID_STEPS)
        return ROUTE_SHARED;
    return stream->binding->index_map ? ROUTE_BLOCKS : ROUTE_STAGED;
}

static void plan_streams(GridLowering *launch) {
    launch->stream_count = launch->grid->bindings.count;
    launch->streams = ARENA_ARRAY(launch->builder->arena, BlockStream, launch->stream_count);
    for (int i = 0; i < launch->stream_count; i++) {
        BlockStream *stream = &launch->streams[i];
        *stream = (BlockStream){.grid = launch->op, .index = i, .binding = &launch->grid->bindings.items[i]};
        if (stream->binding->role == ROLE_SCRATCH)
            continue;
        stream->home = stream->source = *select_place(launch->selector, ir_grid_source(launch->op, i));
        stream->route = choose_route(launch, stream);
        launch->has_maps |= stream->binding->index_map != NULL;
    }
}

static int core_count(const GridLowering *launch) {
    if (launch->grid->kind != GRID_STEPS)
        return (int)launch->builder->constants.items[~launch->sizes[0]];
    if (launch->selector->grid_depth > 0 || launch->grid->parallel_count == 0)
        return 1;
    // Each core would write back its own copy of an output that has no blocks.
    for (const BlockStream *stream = launch->streams; stream < launch->streams + launch->stream_count;
         stream++)
        if (stream->route != ROUTE_SCRATCH && role_is_written(stream->binding->role) &&
            !ir_binding_has_block(launch->op, stream->index) &&
            ir_grid_block(launch->op, stream->index)->type->space != SPACE_HBM)
            return 1;
    return launch->builder->tables->chip->cores;
}

static void stage_in(GridLowering *launch, Route route) {
    TsoBuilder *builder = launch->builder;
    Transfer transfer = {0};
    FOR_EACH_STREAM (stream, launch) {
        if (stream->route != route)
            continue;
        const Value *block = ir_grid_block(launch->op, stream->index);
        const Type *type =
            stream->binding->index_map ? ir_grid_source(launch->op, stream->index)->type : block->type;
        bool is_out = stream->binding->role == ROLE_OUT;
        stream->source = select_buffer(launch->selector, is_out ? BUFFER_OUT_BLOCK : BUFFER_BLOCK,
                                       select_memory(block->type), block->name, type);
        builder->live_ranges.items[stream->source.buffer].grid = route == ROUTE_STAGED ? launch->op : NULL;
        builder->live_ranges.items[stream->source.buffer].binding = stream->index;
        TSO_EMIT(builder, ISA_ALLOCATE, stream->source.buffer);
        if (!is_out)
            transfer_add(launch->selector, &transfer, &stream->source, &stream->home);
    }
    transfer_finish(launch->selector, &transfer);
}

static void stage_out(GridLowering *launch, Route route) {
    Transfer transfer = {0};
    FOR_EACH_STREAM (stream, launch) {
        stream->source.is_staging |= stream->route == route;
        if (stream->route == route && role_is_written(stream->binding->role))
            transfer_add(launch->selector, &transfer, &stream->home, &stream->source);
    }
    transfer_finish(launch->selector, &transfer);
    FOR_EACH_STREAM (stream, launch)
        if (stream->route == route)
            tso_free(launch->builder, stream->source.buffer);
}

// An `out` starts uninitialized even where it need not be copied.
static void clear_outputs(GridLowering *launch) {
    FOR_EACH_STREAM (stream, launch)
        if (stream->route == ROUTE_DIRECT && stream->binding->role == ROLE_OUT &&
            place_memory(launch->builder, &stream->home) != MEMORY_HBM &&
            !dtype_is_semaphore(stream->home.dtype))
            TSO_EMIT_ON(launch->builder, ISA_CLAIM, &stream->home);
}

static void declare_scratch(GridLowering *launch) {
    FOR_EACH_STREAM (stream, launch) {
        if (stream->route != ROUTE_SCRATCH)
            continue;
        const Value *ref = ir_grid_block(launch->op, stream->index);
        stream->buffer =
            select_buffer(launch->selector, BUFFER_SCRATCH, select_memory(ref->type), ref->name, ref->type);
        VEC_PUSH(launch->builder->arena, &launch->scratch, stream->buffer.buffer);
    }
}

// It also ends the life that it had for other parallel indices.
static void allocate_scratch(GridLowering *launch) {
    for (int semaphores = 1; semaphores >= 0; semaphores--)
        FOR_EACH_STREAM (stream, launch)
            if (stream->route == ROUTE_SCRATCH && dtype_is_semaphore(stream->buffer.dtype) == semaphores)
                TSO_EMIT(launch->builder, ISA_ALLOCATE, stream->buffer.buffer);
}

// Once each device has its operands in place.
static void begin_together(GridLowering *launch) {
    int32_t barrier = NO_BUFFER;
    FOR_EACH_STREAM (stream, launch)
        barrier = stream->binding->is_barrier ? stream->buffer.buffer : barrier;
    tso_at(launch->builder, launch->op->span);
    tso_emit(launch->builder, ISA_BEGIN, barrier != NO_BUFFER, &barrier);
}

static void run_body(GridLowering *launch, const Register *indices) {
    Selector *selector = launch->selector;
    const Region *body = ir_grid_body(launch->op);
    for (int axis = 0; axis < launch->grid->axis_count; axis++)
        select_define(selector, body->arguments.items[axis], place_scalar(DTYPE_I32, indices[axis]));
    tso_at(launch->builder, launch->op->span);
    tso_emit(launch->builder, ISA_STEP, launch->grid->axis_count, indices);
    FOR_EACH_STREAM (stream, launch)
        select_define(selector, ir_grid_block(launch->op, stream->index), stream_receive(selector, stream));
    bool was_in_mesh = selector->in_mesh;
    selector->in_mesh |= launch->grid->kind != GRID_STEPS;
    selector->grid_depth++;
    select_region(selector, body, NULL);
    selector->grid_depth--;
    selector->in_mesh = was_in_mesh;
    tso_at(launch->builder, launch->op->span);
    tso_emit(launch->builder, ISA_RETIRE, 0, NULL);
}

// Works out the next step's blocks and starts to fetch them. A fault in doing so only sets `failed`.
static void look_ahead(GridLowering *launch, const Walk *walk, Register failed) {
    TsoBuilder *builder = launch->builder;
    Register regroups = tso_arithmetic(builder, ISA_EQ, walk->has_current, ZERO);
    for (int axis = 0; axis < launch->grid->parallel_count; axis++)
        regroups = tso_arithmetic(builder, ISA_OR, regroups,
                                  tso_arithmetic(builder, ISA_NE, walk->next[axis], walk->current[axis]));
    TSO_EMIT(builder, ISA_MOVE, walk->regroups, regroups);
    if (!launch->has_maps)
        return;
    int none = tso_if(builder, walk->has_next), handler = TSO_EMIT(builder, ISA_TRY, 0);
    tso_emit(builder, ISA_STEP, walk->axis_count, walk->next);
    FOR_EACH_STREAM (stream, launch)
        stream_locate(launch->selector, stream, walk);
    tso_emit(builder, ISA_COMMIT, 0, NULL);
    FOR_EACH_STREAM (stream, launch)
        stream_prefetch(launch->selector, stream, walk);
    tso_at(builder, launch->op->span);
    int done = TSO_EMIT(builder, ISA_JUMP, 0);
    tso_land(builder, handler);
    TSO_EMIT(builder, ISA_MOVE, failed, ONE);
    tso_land(builder, done);
    tso_land(builder, none);
}

// The last axis is fastest.
static void advance(GridLowering *launch, const Walk *walk) {
    TsoBuilder *builder = launch->builder;
    FOR_EACH_STREAM (stream, launch)
        stream_advance(launch->selector, stream);
    tso_at(builder, launch->op->span);
    TSO_EMIT(builder, ISA_MOVE, walk->has_current, ONE);
    for (int axis = 0; axis < walk->axis_count; axis++)
        TSO_EMIT(builder, ISA_MOVE, walk->current[axis], walk->next[axis]);
    int carries[LIMIT_RANK];
    for (int axis = walk->axis_count - 1; axis >= 0; axis--) {
        TSO_EMIT(builder, ISA_ADD, walk->next[axis], walk->next[axis], ONE);
        if (axis == 0)
            break;
        carries[axis] =
            tso_if(builder, tso_arithmetic(builder, ISA_EQ, walk->next[axis], launch->sizes[axis]));
        TSO_EMIT(builder, ISA_MOVE, walk->next[axis], ZERO);
    }
    for (int axis = 1; axis < walk->axis_count; axis++)
        tso_land(builder, carries[axis]);
}

static Walk start_walk(GridLowering *launch, Register first) {
    TsoBuilder *builder = launch->builder;
    Walk walk = {.axis_count = launch->grid->axis_count};
    for (int axis = walk.axis_count - 1; axis >= 0; axis--) {
        Register index = first == ZERO ? ZERO : tso_arithmetic(builder, ISA_MOD, first, launch->sizes[axis]);
        first = first == ZERO ? ZERO : tso_arithmetic(builder, ISA_DIV, first, launch->sizes[axis]);
        walk.next[axis] = tso_variable(builder, index);
        walk.current[axis] = tso_variable(builder, index);
    }
    walk.has_current = tso_variable(builder, ZERO);
    walk.has_next = tso_register(builder);
    walk.regroups = tso_register(builder);
    return walk;
}

// The first pass has no current step, and the last no next one.
static void run_steps(GridLowering *launch, Register first, Register count) {
    TsoBuilder *builder = launch->builder;
    Walk walk = start_walk(launch, first);
    Register left = tso_variable(builder, count), failed = tso_variable(builder, ZERO);
    Register regrouped = tso_variable(builder, ZERO);
    FOR_EACH_STREAM (stream, launch)
        stream_open(launch->selector, stream);
    tso_at(builder, launch->op->span);
    tso_loop_begin(builder);
    TSO_EMIT(builder, ISA_LT, walk.has_next, ZERO, left);
    look_ahead(launch, &walk, failed);

    int skip = tso_if(builder, walk.has_current);
    if (launch->scratch.count) {
        int keeps = tso_if(builder, regrouped);
        allocate_scratch(launch);
        tso_land(builder, keeps);
    }
    run_body(launch, walk.current);
    tso_land(builder, skip);
    if (launch->has_maps) {
        skip = tso_if(builder, failed);
        tso_emit(builder, ISA_RAISE, 0, NULL);
        tso_land(builder, skip);
    }
    FOR_EACH_STREAM (stream, launch)
        stream_exchange(launch->selector, stream, &walk);

    tso_at(builder, launch->op->span);
    int exit = TSO_EMIT(builder, ISA_WHILE, walk.has_next, 0);
    TSO_EMIT(builder, ISA_SUB, left, left, ONE);
    TSO_EMIT(builder, ISA_MOVE, regrouped, walk.regroups);
    advance(launch, &walk);
    tso_loop_end(builder);
    tso_land(builder, exit);
}

static Register product(GridLowering *launch, int first, int end) {
    Register result = ONE;
    for (int axis = first; axis < end; axis++)
        result = tso_arithmetic(launch->builder, ISA_MUL, result, launch->sizes[axis]);
    return result;
}

// Each core takes an equal run of the parallel indices, with all the steps under them.
static void run_share(GridLowering *launch, Register core, int cores, Register total) {
    TsoBuilder *builder = launch->builder;
    bool is_mesh = launch->grid->kind != GRID_STEPS;
    Register first = is_mesh ? core : ZERO, count = is_mesh ? ONE : total, has_work = ONE;
    if (cores > 1 && !is_mesh) {
        Register groups = product(launch, 0, launch->grid->parallel_count);
        Register share = tso_with_constant(builder, ISA_DIV,
                                           tso_with_constant(builder, ISA_ADD, groups, cores - 1), cores);
        share = tso_arithmetic(builder, ISA_MUL, share,
                               product(launch, launch->grid->parallel_count, launch->grid->axis_count));
        first = tso_arithmetic(builder, ISA_MUL, core, share);
        count = tso_arithmetic(builder, ISA_MIN, share, tso_arithmetic(builder, ISA_SUB, total, first));
        has_work = tso_arithmetic(builder, ISA_LT, ZERO, count);
    }
    int idle = tso_if(builder, has_work);
    stage_in(launch, ROUTE_STAGED);
    declare_scratch(launch);
    if (ir_is_device_loop(launch->op->parent->parent))
        begin_together(launch);
    if (count == ONE && !launch->has_maps) {
        Register indices[LIMIT_RANK];
        for (int axis = 0; axis < launch->grid->axis_count; axis++)
            indices[axis] = first;
        allocate_scratch(launch);
        run_body(launch, indices);
    } else {
        run_steps(launch, first, count);
    }
    select_free_all(launch->selector, &launch->scratch);
    FOR_EACH_STREAM (stream, launch)
        stream_close(launch->selector, stream);
    stage_out(launch, ROUTE_STAGED);
    tso_at(builder, launch->op->span);
    tso_land(builder, idle);
}

static void find_grid(Op *op, void *found) {
    *(bool *)found |= op->opcode == OP_GRID;
}

static int describe_grid(const GridLowering *launch) {
    TsoBuilder *builder = launch->builder;
    bool holds_grid = false;
    ir_walk(ir_grid_body(launch->op), find_grid, &holds_grid);
    GridInfo info = {builder->position, launch->grid->axis_count,
                     launch->grid->kind == GRID_STEPS ? launch->grid->parallel_count : 0, !holds_grid,
                     ARENA_ARRAY(builder->arena, const char *, launch->grid->axis_count)};
    for (int axis = 0; axis < info.axis_count; axis++) {
        const char *name = ir_grid_body(launch->op)->arguments.items[axis]->name;
        info.names[axis] = name ? name : "index";
    }
    VEC_PUSH(builder->arena, &builder->grids, info);
    return builder->grids.count - 1;
}

void select_grid(Selector *selector, const Op *op) {
    TsoBuilder *builder = selector->builder;
    GridLowering launch = {.selector = selector, .builder = builder, .op = op, .grid = op->as.grid};
    int registers = builder->next_register;
    for (int axis = 0; axis < launch.grid->axis_count; axis++)
        launch.sizes[axis] = select_scalar(selector, ir_operand(op, axis));
    TpuSettings outer = builder->settings;
    if (selector->grid_depth == 0)
        builder->settings = launch.grid->tpu;
    TsoTables *tables = builder->tables;
    tables->vmem_limit = greatest(tables->vmem_limit, tpu_vmem_limit(tables->options, builder->settings));
    plan_streams(&launch);
    Register total = product(&launch, 0, launch.grid->axis_count);
    int cores = core_count(&launch), empty = tso_if(builder, tso_arithmetic(builder, ISA_LT, ZERO, total));
    TSO_EMIT(builder, ISA_ENTER, describe_grid(&launch));
    stage_in(&launch, ROUTE_SHARED);
    clear_outputs(&launch);
    tso_at(builder, op->span);
    bool forks = cores > 1 || (cores == 1 && launch.grid->kind != GRID_STEPS);
    Register core = forks ? tso_register(builder) : ZERO;
    if (forks)
        TSO_EMIT(builder, ISA_FORK, core, cores, tpu_core_kind(launch.grid));
    run_share(&launch, core, cores, total);
    if (forks)
        tso_emit(builder, ISA_JOIN, 0, NULL);
    stage_out(&launch, ROUTE_SHARED);
    tso_at(builder, op->span);
    tso_emit(builder, ISA_LEAVE, 0, NULL);
    tso_land(builder, empty);
    builder->settings = outer;
    builder->next_register = registers;
}
