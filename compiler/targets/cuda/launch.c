// Launches. A kernel is a closure: what its op uses from the host's function becomes its arguments.
//
// Arrays are promised only their elements' alignment, but 16-byte accesses need more. So a kernel that would
// gain is made twice, and the host checks the addresses and strides to pick one. Hopper's version of a
// grid is tried ahead of both.
#include "targets/cuda/host.h"

enum { MOST_ARGUMENTS = (TILE_CUDA_PARAMETER_BYTES - sizeof(TileCudaHeader)) / 8 };

typedef struct Closure {
    Emitter *emitter;
    Kernel kernel;
    Map seen;
    LlvmValues arguments;
} Closure;

static void pass(Closure *closure, LlvmValue value) {
    Emitter *e = closure->emitter;
    LLVMTypeRef type = LLVMTypeOf(value);
    value = type == e->pointer                 ? llvm_cast(e, LLVMPtrToInt, value, e->i64)
            : type == e->f32 || type == e->f64 ? llvm_bits(e, value)
                                               : value;
    VEC_PUSH(e->arena, &closure->arguments, llvm_resize(e, value, e->i64, false));
}

static LlvmValue stride_in_bytes(Emitter *e, const Memory *memory, int axis) {
    return llvm_mul(e, memory->strides[axis], llvm_i64(e, dtype_size(memory->dtype)));
}

// A tile is evaluated where it is used, so it is its operands that are captured.
static void capture(Closure *closure, const Value *value) {
    Emitter *e = closure->emitter;
    if (map_get(&closure->seen, value) || ir_is_inside(value, closure->kernel.op))
        return;
    map_put(e->arena, &closure->seen, value, value);
    KernelInput input = {.value = value};
    if (type_is_tile(value->type)) {
        for (int i = 0; i < value->op->operands.count; i++)
            capture(closure, ir_operand(value->op, i));
    } else if (ir_defined_by(value, OP_CONSTANT) || ir_defined_by(value, OP_SIZE)) {
        VEC_PUSH(e->arena, &closure->kernel.constants, (Value *)value);
    } else if (!value->type->is_ref) {
        pass(closure, scalar_of(e, value));
        VEC_PUSH(e->arena, &closure->kernel.inputs, input);
    } else if (memory_of_ref(e, value)) { // a kernel's scratch has none
        pass(closure, memory_of_ref(e, value)->base);
        input.alignment = memory_of_ref(e, value)->alignment;
        for (int axis = 0; axis < value->type->rank; axis++) {
            LlvmValue stride = stride_in_bytes(e, memory_of_ref(e, value), axis);
            input.is_fixed[axis] = llvm_is_integer(stride, &input.strides[axis]);
            if (!input.is_fixed[axis])
                pass(closure, stride);
        }
        VEC_PUSH(e->arena, &closure->kernel.inputs, input);
    }
}

static Closure close_over(Emitter *e, const Op *op) {
    Closure closure = {.emitter = e, .kernel.op = op};
    for (int i = 0; i < e->dataflow->func->dims.count; i++)
        pass(&closure, map_get(e->bound, e->dataflow->func->dims.items[i]));
    for (int at = dataflow_position(e->dataflow, op); at <= dataflow_end(e->dataflow, op); at++) {
        const Op *inner = e->dataflow->ops.items[at];
        for (int i = 0; i < inner->operands.count; i++)
            capture(&closure, ir_operand(inner, i));
        if (inner->opcode == OP_SCRATCH && !type_is_static(ir_result(inner)->type))
            VEC_PUSH(e->arena, &closure.kernel.sized_scratch, ir_result(inner));
        KernelMap map = {.op = inner};
        if (boxes_of_op(e->arena, inner, &map.boxes))
            VEC_PUSH(e->arena, &closure.kernel.maps, map);
    }
    closure.kernel.argument_count =
        closure.arguments.count + closure.kernel.sized_scratch.count + 2 + op->results.count;
    return closure;
}

static LlvmValue count_steps(Emitter *e, const Op *op) {
    LlvmValue count = llvm_i64(e, 1), overflowed = LLVMConstNull(e->i1);
    if (is_bulk_transfer(op)) {
        const Type *type = ir_operand(op, 0)->type;
        int64_t bytes = (int64_t)BULK_BLOCK_ELEMENTS * dtype_size(type->dtype);
        return llvm_udiv(e, llvm_add_integer(e, emit_bytes(e, type), bytes - 1), llvm_i64(e, bytes));
    }
    for (int axis = 0; op->opcode == OP_GRID && axis < op->as.grid->axis_count; axis++)
        count = emit_checked(e, ELEMENTWISE_MUL, count,
                             llvm_resize(e, scalar_of(e, ir_operand(op, axis)), e->i64, true), &overflowed);
    report_fault_if(e, overflowed, op->span, op->parent,
                    (Message){.code = "shape", .format = "the grid has more than 2^63 steps"}, 0, NULL);
    return count;
}

// NULL if the kernel relies on nothing.
static LlvmValue is_aligned(Emitter *e, const Kernel *kernel) {
    LlvmValue faults = NULL;
    for (int i = 0; i < kernel->inputs.count; i++) {
        const KernelInput *input = &kernel->inputs.items[i];
        if (!input->relied.bytes)
            continue;
        const Memory *memory = memory_of_ref(e, input->value);
        LlvmValue bits = llvm_cast(e, LLVMPtrToInt, memory->base, e->i64);
        for (int axis = 0; axis < memory->rank; axis++)
            if (!input->is_fixed[axis])
                bits = llvm_or(e, bits, stride_in_bytes(e, memory, axis));
        if (input->relied.of_row_length && input->value->type->sizes[memory->rank - 1])
            bits = llvm_or(e, bits,
                           llvm_mul(e, emit_extent(e, input->value->type, memory->rank - 1),
                                    llvm_i64(e, dtype_size(memory->dtype))));
        bits = llvm_and_integer(e, bits, input->relied.bytes - 1);
        faults = faults ? llvm_or(e, faults, bits) : bits;
    }
    return faults ? llvm_compare_with(e, LLVMIntEQ, faults, 0) : NULL;
}

// Passes the layout of a block's workspace, and returns its size. A mesh's own memory is ahead of them all.
static LlvmValue pass_workspace(Closure *closure) {
    Emitter *e = closure->emitter;
    const Kernel *kernel = &closure->kernel;
    int size_at = closure->arguments.count;
    LlvmValue bytes = llvm_i64(e, kernel->workspace_bytes);
    pass(closure, bytes);
    for (int i = 0; i < kernel->sized_scratch.count; i++) {
        const Value *ref = kernel->sized_scratch.items[i];
        pass(closure, llvm_add_integer(e, bytes, kernel->mesh_bytes));
        LlvmValue own =
            llvm_add_integer(e, emit_checked_bytes(e, ref, ref->op->span), WORKSPACE_ALIGNMENT - 1);
        bytes = llvm_add(e, bytes, llvm_and_integer(e, own, -WORKSPACE_ALIGNMENT));
    }
    pass(closure, llvm_i64(e, kernel->mesh_bytes));
    closure->arguments.items[size_at] = bytes;
    return bytes;
}

// A TileCudaMap.
static void pass_map(Closure *closure, const Boxes *boxes) {
    Emitter *e = closure->emitter;
    const Op *grid = closure->kernel.op;
    const Value *array = boxes->array;
    if (array->region == ir_grid_body(grid))
        array = ir_grid_source(grid, array->index - grid->as.grid->axis_count);
    const Memory *memory = memory_of_ref(e, array);
    pass(closure, memory->base);
    pass(closure, llvm_i64(e, dtype_size(memory->dtype)));
    pass(closure, llvm_i64(e, memory->rank));
    for (int axis = memory->rank - 1; axis >= memory->rank - TILE_CUDA_MAP_RANK; axis--) {
        pass(closure, axis < 0 ? llvm_i64(e, 0) : emit_extent(e, array->type, axis));
        pass(closure, axis < 0 ? llvm_i64(e, 0) : stride_in_bytes(e, memory, axis));
        pass(closure, llvm_i64(e, axis < 0 ? 0 : boxes->shape[axis]));
    }
}

// Blocks form clusters only if their steps can all be paired.
static LlvmValue cluster_size(Emitter *e, const Op *op) {
    LlvmValue one = llvm_i64(e, 1);
    if (!is_hopper_grid(op) || op->as.grid->gpu.cluster < 2)
        return one;
    LlvmValue size = llvm_i64(e, op->as.grid->gpu.cluster),
              steps = llvm_resize(e, scalar_of(e, ir_operand(op, op->as.grid->axis_count - 2)), e->i64, true);
    return llvm_select(e, llvm_compare_with(e, LLVMIntEQ, llvm_urem(e, steps, size), 0), size, one);
}

// Returns what tile_rt_cuda_launch does.
static LlvmValue emit_launch(Closure *closure, LlvmValue number, LlvmValue result) {
    Emitter *e = closure->emitter;
    const Kernel *kernel = &closure->kernel;
    LlvmValue steps = count_steps(e, kernel->op), workspace = pass_workspace(closure);
    if (result)
        pass(closure, result);
    for (int i = 0; i < kernel->maps.count; i++)
        pass_map(closure, &kernel->maps.items[i].boxes);
    // A TileCudaLaunch.
    LlvmValue fields[] = {number,
                          steps,
                          llvm_i64(e, kernel->threads),
                          llvm_i64(e, kernel->shared_bytes),
                          workspace,
                          llvm_i64(e, kernel->mesh_bytes),
                          llvm_i64(e, kernel->prints),
                          llvm_i64(e, is_hopper_grid(kernel->op) ? kernel->op->as.grid->gpu.resident : 0),
                          cluster_size(e, kernel->op),
                          llvm_i64(e, kernel->argument_count),
                          llvm_i64(e, kernel->maps.count)};
    LlvmValues words = {0};
    for (int i = 0; i < COUNT_OF(fields) + closure->arguments.count; i++)
        VEC_PUSH(e->arena, &words,
                 i < COUNT_OF(fields) ? fields[i] : closure->arguments.items[i - COUNT_OF(fields)]);
    return llvm_call_named(e, "tile_rt_cuda_launch", e->i64,
                           ARGUMENTS(frame_words(e, words.count, words.items)));
}

// Returns whether the launch was declined.
static LlvmValue try_on_hopper(Emitter *e, const Op *grid) {
    Closure closure = close_over(e, grid);
    Kernel *kernel = &closure.kernel;
    if (kernel->argument_count + (kernel->maps.count * TILE_CUDA_MAP_BYTES + TILE_CUDA_MAP_ALIGNMENT) / 8 >
        MOST_ARGUMENTS)
        return LLVMConstAllOnes(e->i1);
    kernel->assumes_alignment = true;
    kernel_define(&host_of(e)->device, e, kernel);
    LlvmValue aligned = is_aligned(e, kernel), declined = llvm_i64(e, TILE_CUDA_DECLINED),
              variable = frame_variable_of(e, declined);
    LLVMBasicBlockRef after = flow_if(e, aligned ? aligned : LLVMConstAllOnes(e->i1));
    llvm_store(e, emit_launch(&closure, llvm_i64(e, kernel->number), NULL), variable);
    flow_end_if(e, after);
    LlvmValue status = frame_read(e, variable), is_declined = llvm_compare(e, LLVMIntEQ, status, declined);
    frame_return_if_failed(e, llvm_select(e, is_declined, llvm_i64(e, TILE_OK), status));
    return is_declined;
}

static void launch_anywhere(Emitter *e, const Op *op, LlvmValue result) {
    Closure closure = close_over(e, op);
    Kernel *kernel = &closure.kernel, general = *kernel;
    if (kernel->argument_count > MOST_ARGUMENTS) {
        diag_help(diag_error(&e->context->diagnostics, op->span, "limit",
                             "this kernel needs %d addresses, sizes and scalars, and a GPU takes %d",
                             kernel->argument_count, MOST_ARGUMENTS),
                  "pass fewer, larger arrays");
        return;
    }
    kernel->assumes_alignment = e->optimization > 0;
    kernel_define(&host_of(e)->device, e, kernel);
    LlvmValue number = llvm_i64(e, kernel->number), aligned = is_aligned(e, kernel);
    if (aligned) {
        kernel_define(&host_of(e)->device, e, &general);
        number = llvm_select(e, aligned, number, llvm_i64(e, general.number));
    }
    frame_return_if_failed(e, emit_launch(&closure, number, result));
}

void host_launch(Emitter *e, const Op *op, LlvmValue result) {
    const Op *hopper = op->opcode == OP_GRID ? hopper_grid_of(e->dataflow->func) : NULL;
    LLVMBasicBlockRef after = hopper ? flow_if(e, try_on_hopper(e, hopper)) : NULL;
    launch_anywhere(e, op, result);
    if (after)
        flow_end_if(e, after);
}
