// Grids: plain loops, a task whose parallel steps the pool shares, or a task for each core of a mesh.
#include "targets/cpu/gemm/plan.h"
#include "targets/cpu/loops/prefetch.h"
#include "targets/cpu/region.h"

enum {
    SHARED_CYCLES = 12000, // a grid that is known to take less runs as plain loops
    GUESSED_TRIPS = 8,
    CYCLES_BETWEEN_POLLS = 1 << 20,
    POLLED_LOOP_CYCLES = 200, // in a `for` whose passes take less, counting them would show
};

typedef struct Steps {
    const Op *op;
    const Grid *grid;
    LlvmValue sizes[LIMIT_RANK]; // i64
    int order[LIMIT_RANK];       // of the axes, outermost first
    BlockCursor *blocks;
} Steps;

static double trips_of(const Value *from, const Value *to, int64_t step) {
    Scalar first = {0}, end;
    if ((from && !ir_constant(from, &first)) || !ir_constant(to, &end))
        return GUESSED_TRIPS;
    double trips = (double)(end.i - first.i) / (double)step;
    return trips > 1 ? trips : 1;
}

// A rough estimate, which only decides how finely work is shared.
static double cycles_of(const Emitter *e, const Region *region) {
    double cycles = 0;
    IR_FOR_EACH_OP (op, region) {
        const Type *type = op->results.count ? ir_result(op)->type : NULL;
        if (op->operands.count && !op->regions.count && (!type || op_is_fusion_root(op)))
            type = ir_operand(op, 0)->type;
        double vectors =
            type && type_is_static(type) ? (double)type_count(type) / native_lanes(e, 4) : SHARED_CYCLES;
        if (op->opcode == OP_DOT)
            cycles += vectors * (double)ir_result(op)->type->shape[type->rank - 1] / 2;
        else if (op->opcode == OP_SORT || op->opcode == OP_ARGSORT)
            cycles += vectors * 32;
        else if (written_ref(op) || op_is_fusion_root(op) || op->opcode == OP_LOAD)
            cycles += vectors + 1;
        else if (op_cost(op))
            cycles += vectors * op_cost(op) / 2;
        double trips = op->opcode == OP_FOR     ? trips_of(ir_operand(op, 0), ir_operand(op, 1), op->as.step)
                       : op->opcode == OP_WHILE ? GUESSED_TRIPS
                                                : 1;
        for (int axis = 0; op->opcode == OP_GRID && axis < op->as.grid->axis_count; axis++)
            trips *= trips_of(NULL, ir_operand(op, axis), 1);
        for (int i = 0; i < op->regions.count; i++)
            cycles += trips * cycles_of(e, op->regions.items[i]);
    }
    return cycles;
}

// Counts a pass's work, and now and then asks whether the caller has cancelled the call.
static void poll_after(Emitter *e, double cycles) {
    LlvmValue *left = &e->frame->cycles_until_poll;
    if (!*left) {
        *left = frame_variable(e, e->i64);
        LLVMBasicBlockRef here = frame_visit(e, e->frame->entry, NULL);
        llvm_store(e, llvm_i64(e, CYCLES_BETWEEN_POLLS), *left);
        frame_visit(e, here, NULL);
    }
    LlvmValue rest =
        llvm_add_integer(e, frame_read(e, *left),
                         cycles < CYCLES_BETWEEN_POLLS ? -1 - (int64_t)cycles : -CYCLES_BETWEEN_POLLS);
    llvm_store(e, rest, *left);
    LLVMBasicBlockRef after = flow_if_unlikely(e, llvm_compare_with(e, LLVMIntSLT, rest, 0));
    llvm_store(e, llvm_i64(e, CYCLES_BETWEEN_POLLS), *left);
    frame_return_if_failed(e, llvm_call_named(e, "tile_rt_poll_cancel", e->i64, 0, NULL));
    flow_end_if(e, after);
}

void emit_loop_poll(Emitter *e, const Op *loop, int64_t trips) {
    double cycles = e->dataflow->func->kind == FUNC_PROGRAM ? SHARED_CYCLES : 0;
    for (int i = 0; i < loop->regions.count; i++)
        cycles += cycles_of(e, loop->regions.items[i]);
    if (loop->opcode == OP_WHILE ||
        (cycles >= POLLED_LOOP_CYCLES && (!trips || cycles * (double)trips > CYCLES_BETWEEN_POLLS)))
        poll_after(e, cycles);
}

// Whether threads may share the parallel steps. Prints keep their order, semaphores of a wider scope are not
// made for it, and the steps of a pipeline often take turns with a scratch of the kernel's.
static bool is_shareable(const Emitter *e, const Op *grid) {
    const Dataflow *dataflow = e->dataflow;
    if (!grid->as.grid->parallel_count || e->frame->owner->is_task)
        return false;
    for (int at = dataflow_position(dataflow, grid) + 1; at <= dataflow_end(dataflow, grid); at++) {
        const Op *op = dataflow->ops.items[at];
        if (op->opcode == OP_PRINT || (written_ref(op) && !ir_is_inside(ir_view_root(written_ref(op)), grid)))
            return false;
        for (int i = 0; i < op->operands.count; i++) {
            const Value *operand = ir_operand(op, i);
            int binding = 0;
            const Op *owner =
                dtype_is_semaphore(operand->type->dtype) ? ir_grid_of_block(operand, &binding) : NULL;
            if (dtype_is_semaphore(operand->type->dtype) &&
                (!ir_is_inside(operand, grid) ||
                 (owner && owner->as.grid->bindings.items[binding].role != ROLE_SCRATCH)))
                return false;
        }
    }
    return true;
}

static void begin_blocks(Emitter *e, Steps *steps) {
    steps->blocks = ARENA_ARRAY(e->arena, BlockCursor, steps->grid->bindings.count);
    for (int i = 0; i < steps->grid->bindings.count; i++)
        steps->blocks[i] = block_begin(e, steps->op, i);
}

static void end_blocks(Emitter *e, const Steps *steps) {
    for (int i = 0; i < steps->grid->bindings.count; i++)
        block_end(e, &steps->blocks[i]);
}

static void enter_axis(Emitter *e, const Steps *steps, int axis, LlvmValue index) {
    const Value *argument = ir_grid_body(steps->op)->arguments.items[axis];
    int64_t trips = 0;
    llvm_is_integer(steps->sizes[axis], &trips);
    frame_open_loop(e, argument, trips);
    emitter_bind(e, argument, llvm_resize(e, index, e->i32, true));
}

// Products fetch a block that is read or written outside them. One that stays for several steps is fetched in
// the last of those: if it is first used after the products, that is the step's own, and else the next.
static void prefetch_around_products(Emitter *e, const Steps *steps, Prefetch *prefetch,
                                     const LlvmValue *next) {
    const Dataflow *dataflow = e->dataflow;
    LlvmValue now[LIMIT_RANK] = {0};
    for (int axis = 0; axis < steps->grid->axis_count; axis++)
        now[axis] = scalar_of(e, ir_grid_body(steps->op)->arguments.items[axis]);
    int first_product = dataflow_position(dataflow, steps->op);
    while (dataflow->ops.items[first_product]->opcode != OP_DOT)
        first_product++;
    for (int i = 0; i < steps->grid->bindings.count; i++) {
        const Value *block = ir_grid_block(steps->op, i);
        Ops users = dataflow_users(dataflow, block);
        Memory present, coming;
        if (!users.count || gemm_fetches_block(e, block) ||
            !block_foresee(e, &steps->blocks[i], now, &present) ||
            !block_foresee(e, &steps->blocks[i], next, &coming))
            continue;
        LlvmValue stays = llvm_compare(e, LLVMIntEQ, present.base, coming.base);
        prefetch_add(e, prefetch, block,
                     dataflow_position(dataflow, users.items[0]) > first_product ? &present : &coming,
                     present.is_nontemporal ? llvm_or(e, stays, present.is_nontemporal) : stays);
    }
}

static void prefetch_next_blocks(Emitter *e, const Steps *steps) {
    const Region *body = ir_grid_body(steps->op);
    bool sweeps = false;
    for (int i = 0; i < steps->grid->bindings.count; i++)
        sweeps |=
            steps->grid->bindings.items[i].index_map && !type_is_static(ir_grid_block(steps->op, i)->type);
    Prefetch *prefetch = steps->grid->kind != GRID_STEPS ? NULL
                         : sweeps                        ? prefetch_begin_sweep(e, body)
                                                         : prefetch_begin(e, body);
    if (!prefetch && steps->grid->kind == GRID_STEPS)
        prefetch = prefetch_begin_products(e, steps->op);
    LlvmValue next[LIMIT_RANK] = {0}, carries = LLVMConstAllOnes(e->i1);
    for (int level = steps->grid->axis_count - 1; prefetch && level >= 0; level--) {
        int axis = steps->order[level];
        LlvmValue index =
            llvm_add(e, scalar_of(e, body->arguments.items[axis]), llvm_resize(e, carries, e->i32, false));
        carries = llvm_compare(e, LLVMIntEQ, index, llvm_resize(e, steps->sizes[axis], e->i32, true));
        next[axis] = llvm_select(e, carries, LLVMConstNull(e->i32), index);
    }
    if (prefetch && prefetch->grid)
        prefetch_around_products(e, steps, prefetch, next);
    for (int i = 0; prefetch && !prefetch->grid && i < steps->grid->bindings.count; i++) {
        Memory memory;
        if (block_foresee(e, &steps->blocks[i], next, &memory))
            prefetch_add(e, prefetch, ir_grid_block(steps->op, i), &memory, memory.is_nontemporal);
    }
}

// Loops over the axes from the `level`-th on, around the body.
static void emit_steps(Emitter *e, const Steps *steps, int level) {
    if (level == steps->grid->axis_count) {
        if (steps->grid->axis_count)
            poll_after(e, cycles_of(e, ir_grid_body(steps->op)));
        for (int i = 0; i < steps->grid->bindings.count; i++)
            block_move(e, &steps->blocks[i]);
        const Prefetch *outer = e->frame->prefetch;
        prefetch_next_blocks(e, steps);
        emit_region(e, ir_grid_body(steps->op));
        e->frame->prefetch = outer;
    } else {
        Loop loop = loop_begin(e, llvm_i64(e, 0), steps->sizes[steps->order[level]], 1);
        enter_axis(e, steps, steps->order[level], loop.index);
        emit_steps(e, steps, level + 1);
        frame_close_loop(e);
        loop_end(e, &loop);
    }
    // Scratch lasts while the parallel indices stay the same.
    bool has_indices = level == steps->grid->axis_count;
    int lasting = steps->grid->kind == GRID_STEPS ? steps->grid->parallel_count : 1;
    for (int i = 0; level == lasting && i < steps->grid->bindings.count; i++)
        if (steps->grid->bindings.items[i].role == ROLE_SCRATCH)
            emit_end_of_scope(e, ir_grid_block(steps->op, i),
                              has_indices ? ir_grid_body(steps->op) : steps->op->parent);
}

static void emit_shared_steps(Emitter *e, const Steps *steps, LlvmValue worker) {
    int count = steps->grid->parallel_count;
    LlvmValue range = frame_variable(e, LLVMArrayType2(e->i64, 2)), indices[LIMIT_RANK] = {0};
    LLVMBasicBlockRef top = flow_new_block(e, "next");
    flow_continue_in(e, top);
    LlvmValue has_more = llvm_call_named(e, "tile_rt_next", e->i64, ARGUMENTS(worker, range));
    LLVMBasicBlockRef done = flow_if(e, llvm_compare_with(e, LLVMIntNE, has_more, 0));
    Loop loop = loop_begin(e, llvm_load_word(e, range, 0), llvm_load_word(e, range, 1), 1);
    LlvmValue rest = loop.index;
    for (int level = count - 1; level >= 0; level--) {
        LlvmValue size = steps->sizes[steps->order[level]];
        indices[level] = level ? llvm_urem(e, rest, size) : rest;
        rest = level ? llvm_udiv(e, rest, size) : NULL;
    }
    for (int level = 0; level < count; level++)
        enter_axis(e, steps, steps->order[level], indices[level]);
    emit_steps(e, steps, count);
    for (int level = 0; level < count; level++)
        frame_close_loop(e);
    loop_end(e, &loop);
    LLVMBuildBr(e->builder, top);
    LLVMPositionBuilderAtEnd(e->builder, done);
}

static void emit_shared(Emitter *e, Steps *steps, double step_cycles) {
    LlvmValue count = llvm_i64(e, 1), overflowed = LLVMConstNull(e->i1),
              cycles = LLVMConstReal(e->f64, step_cycles);
    for (int axis = 0; axis < steps->grid->axis_count; axis++)
        if (axis < steps->grid->parallel_count)
            count = emit_checked(e, ELEMENTWISE_MUL, count, steps->sizes[axis], &overflowed);
        else
            cycles = llvm_fmul(e, cycles, llvm_cast(e, LLVMSIToFP, steps->sizes[axis], e->f64));
    report_fault_if(e, overflowed, steps->op->span, steps->op->parent,
                    (Message){.code = "shape", .format = "the grid has more than 2^63 steps"}, 0, NULL);
    LlvmValue function = frame_begin_task(e, "steps", steps->op->span);
    begin_blocks(e, steps);
    emit_shared_steps(e, steps, LLVMGetParam(function, 1));
    end_blocks(e, steps);
    Task task = frame_end_task(e);
    frame_return_if_failed(e, llvm_call_named(e, "tile_rt_parallel", e->i64,
                                              ARGUMENTS(task.function, task.environment,
                                                        llvm_i64(e, task.workspace_bytes), count, cycles)));
}

// The threads of a kernel's @devices have begun already.
static void emit_mesh(Emitter *e, Steps *steps) {
    bool has_threads = e->frame->owner->core;
    if (!has_threads)
        threads_begin(e, steps->op);
    mesh_publish_operands(e, steps->op);
    begin_blocks(e, steps);
    emit_steps(e, steps, 1);
    end_blocks(e, steps);
    if (!has_threads)
        threads_end(e, steps->op);
}

void emit_grid(Emitter *e, const Op *op) {
    Steps steps = {.op = op, .grid = op->as.grid};
    double step_cycles = cycles_of(e, ir_grid_body(op)) + 10, all_cycles = step_cycles, parallel_steps = 1;
    for (int axis = 0; axis < steps.grid->axis_count; axis++) {
        int64_t size = LIMIT_EXTENT;
        steps.sizes[axis] = llvm_resize(e, scalar_of(e, ir_operand(op, axis)), e->i64, true);
        steps.order[axis] = axis;
        llvm_is_integer(steps.sizes[axis], &size);
        all_cycles *= (double)size;
        parallel_steps *= axis < steps.grid->parallel_count ? (double)size : 1;
    }
    bool is_shared = all_cycles >= SHARED_CYCLES && is_shareable(e, op);
    StepSplit split = is_shared ? split_plan(e, op, step_cycles) : (StepSplit){0};
    if (steps.grid->kind != GRID_STEPS && (e->frame->owner->core || !llvm_equals(steps.sizes[0], 1))) {
        emit_mesh(e, &steps);
    } else if (is_shared && (parallel_steps > 1 || split.count)) {
        order_parallel_axes(e, op, steps.order);
        split_emit(e, op, &split, step_cycles, steps.sizes);
        emit_shared(e, &steps, step_cycles);
        split_end(e);
    } else {
        if (all_cycles >= SHARED_CYCLES && steps.grid->axis_count && !e->frame->owner->is_task)
            EMITTER_REMARK(e, "serial", "this grid runs on one thread, since %s",
                           parallel_steps > 1 ? "its steps print, or share semaphores or scratch"
                                              : "it has no parallel steps to share");
        mesh_publish_operands(e, op);
        begin_blocks(e, &steps);
        emit_steps(e, &steps, 0);
        end_blocks(e, &steps);
    }
}
