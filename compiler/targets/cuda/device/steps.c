// Which steps of a grid a thread block runs. The steps have an order, which is row-major unless the grid has
// a group. Blocks take them by their position in it.
#include "targets/cuda/device/device.h"

// Takes the last digit, in base `size`, off a number.
static LlvmValue take_digit(Emitter *e, LlvmValue *number, LlvmValue size) {
    LlvmValue digit = llvm_urem(e, *number, size);
    *number = llvm_udiv(e, *number, size);
    return digit;
}

// Turns a row and a column in row-major order into those that have the same position in grouped order. The
// last group may have fewer rows.
static void regroup(Emitter *e, int group, const LlvmValue sizes[2], LlvmValue indices[2]) {
    LlvmValue most = llvm_integer_like(sizes[0], group), row = llvm_urem(e, indices[0], most);
    LlvmValue first = llvm_sub(e, indices[0], row),
              rest = llvm_add(e, llvm_mul(e, row, sizes[1]), indices[1]);
    indices[0] =
        llvm_add(e, first, take_digit(e, &rest, llvm_minimum(e, most, llvm_sub(e, sizes[0], first))));
    indices[1] = rest;
}

static void enter_step_at(Device *device, const Op *op, LlvmValue position) {
    Emitter *e = &device->emitter;
    const Grid *grid = op->as.grid;
    int count = grid->axis_count;
    LlvmValue *sizes = ARENA_ARRAY(e->arena, LlvmValue, count),
              *indices = ARENA_ARRAY(e->arena, LlvmValue, count);
    LlvmValue step = llvm_integer_like(position, 0);
    for (int axis = count - 1; axis >= 0; axis--) {
        sizes[axis] = llvm_resize(e, scalar_of(e, ir_operand(op, axis)), LLVMTypeOf(position), false);
        indices[axis] = axis ? take_digit(e, &position, sizes[axis]) : position;
    }
    if (grid->gpu.group && count > 1)
        regroup(e, grid->gpu.group, sizes + count - 2, indices + count - 2);
    for (int axis = 0; axis < count; axis++) {
        bind_scalar(e, ir_grid_body(op)->arguments.items[axis], llvm_resize(e, indices[axis], e->i32, false));
        step = llvm_add(e, llvm_mul(e, step, sizes[axis]), indices[axis]);
    }
    llvm_store(e, llvm_resize(e, step, e->i64, false), device->step);
    for (int i = 0; i < grid->bindings.count; i++)
        if (grid->bindings.items[i].role != ROLE_SCRATCH)
            device_bind_ref(device, ir_grid_block(op, i), *device_ref(device, ir_grid_source(op, i)));
}

void device_enter_step(Device *device, const Op *grid) {
    enter_step_at(device, grid, frame_read(&device->emitter, device->step));
}

// In each round the blocks take the next steps, one each. Every other round goes backwards, which evens out
// the work where later steps have more. The blocks of a cluster keep their own order.
StepLoop device_begin_steps(Device *device, const Op *grid) {
    Emitter *e = &device->emitter;
    LlvmValue blocks = ptx_special_register(e, "nctaid.x"), own = ptx_special_register(e, "ctaid.x");
    LlvmValue total = llvm_integer_like(own, 1), mirrored = llvm_sub(e, llvm_add_integer(e, blocks, -1), own);
    for (int axis = 0; axis < grid->as.grid->axis_count; axis++)
        total = llvm_mul(e, total, scalar_of(e, ir_operand(grid, axis)));
    if (grid->as.grid->gpu.cluster > 1)
        mirrored =
            llvm_xor(e, mirrored, llvm_add_integer(e, ptx_special_register(e, "cluster.nctarank"), -1));
    LlvmValue rounds = frame_variable_of(e, llvm_integer_like(own, 0));
    StepLoop loop = {flow_new_block(e, "step"), flow_new_block(e, "steps_done")};
    flow_continue_in(e, loop.again);
    LlvmValue round = frame_read(e, rounds);
    LlvmValue position = llvm_add(e, llvm_mul(e, round, blocks),
                                  llvm_select(e, llvm_resize(e, round, e->i1, false), mirrored, own));
    flow_leave_if(e, llvm_compare(e, LLVMIntUGE, position, total), loop.done);
    llvm_store(e, llvm_add_integer(e, round, 1), rounds);
    enter_step_at(device, grid, position);
    device_begin_pass(e, grid, 0);
    return loop;
}

void device_end_steps(Device *device, StepLoop loop) {
    Emitter *e = &device->emitter;
    device_end_pass(e, device->kernel->op);
    LLVMBuildBr(e->builder, loop.again);
    LLVMMoveBasicBlockAfter(loop.done, LLVMGetInsertBlock(e->builder));
    LLVMPositionBuilderAtEnd(e->builder, loop.done);
}
