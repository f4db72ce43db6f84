// A kernel's function: takes its arguments apart, finds its step, and runs its op.
#include "targets/cuda/device/hopper.h"

enum { HEADER_WORDS = sizeof(TileCudaHeader) / 8, BULK_THREAD_BITS = 8 };

LlvmValue device_header(Device *device, size_t offset) {
    return LLVMGetParam(device->emitter.frame->function, (unsigned)(offset / 8));
}

LLVMBasicBlockRef device_if_first_thread(Device *device) {
    return flow_if(&device->emitter, llvm_compare_with(&device->emitter, LLVMIntEQ, device->thread, 0));
}

// Copies in flight must not land in the next block's shared memory.
void device_stop(Device *device) {
    if (device->hopper)
        hopper_stop(device);
    if (device->copies_ahead)
        ptx(&device->emitter, PTX_ORDERED, NULL, "cp.async.wait_all;", 0, NULL);
    LLVMBuildRetVoid(device->emitter.builder);
}

static LlvmValue take_argument(LlvmValue *next) {
    LlvmValue argument = *next;
    *next = LLVMGetNextParam(argument);
    return argument;
}

// The host checks what the kernel ends up relying on.
static void assume_alignment(Device *device, DeviceRef *ref, KernelInput *input) {
    Emitter *e = &device->emitter;
    const Type *type = input->value->type;
    ref->array->relied = &input->relied;
    device_assume_multiple(device, ref->address, VECTOR_BYTES);
    for (int axis = 0; axis < ref->rank; axis++)
        device_assume_multiple(device, ref->strides[axis], VECTOR_BYTES);
    if (type->rank && type->sizes[type->rank - 1]) {
        ref->array->row_length = LLVMBuildFreeze(e->builder, emit_extent(e, type, type->rank - 1), "row");
        device_assume_multiple(device, ref->array->row_length, VECTOR_BYTES / dtype_size(type->dtype));
    }
}

static void bind_input(Device *device, KernelInput *input, LlvmValue *next) {
    Emitter *e = &device->emitter;
    const Value *value = input->value;
    if (!value->type->is_ref) {
        bind_scalar(e, value, ptx_from_bits(e, take_argument(next), llvm_type(e, value->type->dtype)));
        return;
    }
    const Value *storage = storage_of(value);
    DeviceArray array = {IN_GLOBAL, value->type, .is_constant = dataflow_is_constant(e->dataflow, storage)};
    array.footprint = (Footprint){array.is_constant ? NULL : storage, 0, 1};
    DeviceRef ref = device_dense_ref(device, array, take_argument(next));
    for (int axis = 0; axis < ref.rank; axis++)
        ref.strides[axis] = input->is_fixed[axis] ? llvm_i64(e, input->strides[axis]) : take_argument(next);
    ref.alignment = input->alignment;
    if (device->kernel->assumes_alignment)
        assume_alignment(device, &ref, input);
    device_bind_ref(device, value, ref);
}

// Returns the argument that follows these.
static LlvmValue bind_arguments(Device *device) {
    Emitter *e = &device->emitter;
    Kernel *kernel = device->kernel;
    LlvmValue next = LLVMGetParam(e->frame->function, HEADER_WORDS);
    for (int i = 0; i < e->dataflow->func->dims.count; i++)
        emitter_bind(e, e->dataflow->func->dims.items[i], take_argument(&next));
    for (int i = 0; i < kernel->constants.count; i++)
        bind_scalar(e, kernel->constants.items[i], emit_scalar(e, kernel->constants.items[i]->op));
    for (int i = 0; i < kernel->inputs.count; i++)
        bind_input(device, &kernel->inputs.items[i], &next);
    LlvmValue block = llvm_resize(e, ptx_special_register(e, "ctaid.x"), e->i64, false);
    LlvmValue workspace = llvm_add(e, device_header(device, offsetof(TileCudaHeader, workspace)),
                                   llvm_mul(e, block, take_argument(&next)));
    for (int i = 0; i < kernel->sized_scratch.count; i++) {
        const Value *ref = kernel->sized_scratch.items[i];
        LlvmValue address = llvm_add(e, workspace, take_argument(&next));
        device_assume_multiple(device, address, WORKSPACE_ALIGNMENT);
        device_bind_ref(
            device, ref,
            device_dense_ref(device, (DeviceArray){IN_GLOBAL, ref->type, .footprint = {ref, 0, 1}}, address));
    }
    device->block_workspace = llvm_add(e, workspace, take_argument(&next));
    return next;
}

static void emit_grid(Device *device, const Op *op) {
    const Grid *grid = op->as.grid;
    const Region *body = ir_grid_body(op);
    device_enter_step(device, op);
    Scalar cores = {0};
    if (grid->kind != GRID_STEPS && ir_constant(ir_operand(op, 0), &cores) && cores.i > 1)
        mesh_begin(device, (int)cores.i);
    device_emit_statements(device, body);
    if (device->mesh)
        mesh_end(device, body);
}

static void emit_work(Device *device, const Op *op, LlvmValue result) {
    Emitter *e = &device->emitter;
    if (is_hopper_grid(op)) {
        hopper_emit_grid(device, op);
    } else if (op->opcode == OP_GRID) {
        emit_grid(device, op);
    } else if (is_bulk_transfer(op)) {
        LlvmValue first = llvm_mul(e, frame_read(e, device->step), llvm_i64(e, BULK_BLOCK_ELEMENTS));
        device_emit_bulk(device, op, first, llvm_add_integer(e, first, BULK_BLOCK_ELEMENTS));
    } else {
        device_emit_op(device, op);
    }
    if (!op->results.count)
        return;
    LLVMBasicBlockRef after = device_if_first_thread(device);
    ptx_store_release(e, result, llvm_resize(e, ptx_to_bits(e, scalar_of(e, ir_result(op))), e->i64, false));
    flow_end_if(e, after);
}

// The layouts of one kernel all have the same threads.
static void look_ahead(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    device->thread_bits = WARP_BITS;
    for (int at = dataflow_position(e->dataflow, op); at <= dataflow_end(e->dataflow, op); at++) {
        const Op *inner = e->dataflow->ops.items[at];
        if (inner->layout)
            device->thread_bits = inner->layout->thread_bits;
        device->copies_ahead |= inner->opcode == OP_ASYNC_COPY;
        for (int i = 0;
             (inner->opcode == OP_DOT || inner->opcode == OP_TRANSPOSE) && i < inner->operands.count; i++) {
            const Op *load = underlying_load(ir_operand(inner, i));
            if (load)
                map_put(e->arena, &device->read_across, storage_of(ir_operand(load, 0)), inner);
        }
    }
    if (is_bulk_transfer(op))
        device->thread_bits = BULK_THREAD_BITS;
    if (is_hopper_grid(op))
        device->thread_bits = WARPGROUP_BITS + __builtin_ctz((unsigned)op->as.grid->gpu.warpgroups);
}

static LLVMMetadataRef metadata_integer(Emitter *e, int value) {
    return LLVMValueAsMetadata(LLVMConstInt(e->i32, (unsigned)value, false));
}

static void annotate(Emitter *e, const char *name, LLVMMetadataRef value) {
    LLVMMetadataRef items[] = {LLVMValueAsMetadata(e->frame->function),
                               LLVMMDStringInContext2(e->llvm, name, strlen(name)), value};
    LLVMAddNamedMetadataOperand(
        e->module, "nvvm.annotations",
        LLVMMetadataAsValue(e->llvm, LLVMMDNodeInContext2(e->llvm, items, COUNT_OF(items))));
}

// LLVM 21 moved these from annotations to attributes.
static void set_launch_bound(Emitter *e, const char *annotation, const char *attribute, int bound) {
    annotate(e, annotation, metadata_integer(e, bound));
    LLVMAddTargetDependentFunctionAttr(e->frame->function, attribute, arena_format(e->arena, "%d", bound));
}

// Without "grid_constant", LLVM would copy them to local memory, where TMA cannot read them.
static void mark_tensor_maps(Emitter *e, int first, int count) {
    LLVMMetadataRef *numbers = ARENA_ARRAY(e->arena, LLVMMetadataRef, count);
    for (int i = 0; i < count; i++) {
        unsigned number = (unsigned)(first + i) + 1;
        LLVMAttributeRef attributes[] = {
            LLVMCreateTypeAttribute(e->llvm, LLVMGetEnumAttributeKindForName("byval", strlen("byval")),
                                    LLVMArrayType2(e->i8, TILE_CUDA_MAP_BYTES)),
            LLVMCreateEnumAttribute(e->llvm, LLVMGetEnumAttributeKindForName("align", strlen("align")),
                                    TILE_CUDA_MAP_ALIGNMENT),
            LLVMCreateStringAttribute(e->llvm, "nvvm.grid_constant", strlen("nvvm.grid_constant"), "", 0)};
        for (int j = 0; j < COUNT_OF(attributes); j++)
            LLVMAddAttributeAtIndex(e->frame->function, number, attributes[j]);
        numbers[i] = metadata_integer(e, (int)number);
    }
    annotate(e, "grid_constant", LLVMMDNodeInContext2(e->llvm, numbers, (size_t)count));
}

static void begin_kernel(Device *device, const char *name) {
    Emitter *e = &device->emitter;
    const Kernel *kernel = device->kernel;
    int words = HEADER_WORDS + kernel->argument_count, count = words + kernel->maps.count;
    LLVMTypeRef *types = ARENA_ARRAY(e->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        types[i] = i < words ? e->i64 : e->pointer;
    LlvmValue function = frame_begin_plain(e, LLVMVoidTypeInContext(e->llvm), name, count, types);
    LLVMSetLinkage(function, LLVMExternalLinkage);
    LLVMSetFunctionCallConv(function, LLVMPTXKernelCallConv);
    set_launch_bound(e, "maxntidx", "nvvm.maxntid", kernel->threads);
    if (is_hopper_grid(kernel->op))
        set_launch_bound(e, "minctasm", "nvvm.minctasm", kernel->op->as.grid->gpu.resident);
    if (kernel->maps.count)
        mark_tensor_maps(e, words, kernel->maps.count);
    LLVMBasicBlockRef body = frame_visit(e, e->frame->entry, NULL);
    device->thread = ptx_special_register(e, "tid.x");
    device->step =
        frame_variable_of(e, llvm_add(e, device_header(device, offsetof(TileCudaHeader, first_step)),
                                      llvm_resize(e, ptx_special_register(e, "ctaid.x"), e->i64, false)));
    device->is_active = device_true(device);
    frame_visit(e, body, NULL);
}

void kernel_define(DeviceModule *module, const Emitter *host, Kernel *kernel) {
    bool is_for_hopper = is_hopper_grid(kernel->op);
    DeviceImage *image = &module->images[is_for_hopper ? module->image_count - 1 : 0];
    Device device = {.emitter = image->emitter,
                     .module = module,
                     .kernel = kernel,
                     .most_shared_bytes = is_for_hopper
                                              ? hopper_shared_bytes(kernel->op->as.grid->gpu.resident)
                                              : image->gpu.shared_bytes};
    Emitter *e = &device.emitter;
    e->dataflow = host->dataflow;
    e->liveness = host->liveness;
    e->bound = ARENA_NEW(e->arena, Map);
    e->op = kernel->op;
    look_ahead(&device, kernel->op);
    kernel->number = module->kernels.count;
    kernel->threads = (1 << device.thread_bits) + (is_for_hopper ? WARPGROUP_THREADS : 0);
    const char *name = arena_format(e->arena, "tile_%s_%d", e->dataflow->func->name, kernel->number);
    VEC_PUSH(e->arena, &module->kernels, (TileCudaKernel){image - module->images, name});
    begin_kernel(&device, name);
    device_stop_after_fault(&device);
    emit_work(&device, kernel->op, bind_arguments(&device));
    LLVMBuildRetVoid(e->builder);
    device_emit_fault_exit(&device);
    frame_end_plain(e);
    kernel->shared_bytes = device.shared.bytes;
    kernel->workspace_bytes = divide_up(device.workspace.bytes, WORKSPACE_ALIGNMENT) * WORKSPACE_ALIGNMENT;
    image->shared_bytes = greatest(image->shared_bytes, kernel->shared_bytes);
}
