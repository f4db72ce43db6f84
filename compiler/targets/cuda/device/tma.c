// TMA's copies. One thread starts each box, by giving a tensor map and the box's corner in the array.
#include "targets/cuda/device/hopper.h"

// A view, as the operands of the instructions that copy its boxes.
typedef struct Transfer {
    const Boxes *boxes;
    int rank;
    LlvmValue map, corner[TILE_CUDA_MAP_RANK];
    LlvmValue shared; // where its panels begin
} Transfer;

static LlvmValue map_parameter(Device *device, int index) {
    Emitter *e = &device->emitter;
    return LLVMGetParam(e->frame->function,
                        LLVMCountParams(e->frame->function) - (unsigned)(device->kernel->maps.count - index));
}

void tma_prefetch_maps(Device *device) {
    for (int i = 0; i < device->kernel->maps.count; i++)
        ptx(&device->emitter, PTX_ORDERED, NULL, "prefetch.tensormap [$0];",
            ARGUMENTS(map_parameter(device, i)));
}

static Transfer transfer_of(Device *device, const Op *op, LlvmValue shared) {
    Emitter *e = &device->emitter;
    int index = 0;
    while (device->kernel->maps.items[index].op != op)
        index++;
    const Boxes *boxes = &device->kernel->maps.items[index].boxes;
    Transfer transfer = {boxes, boxes->array->type->rank, map_parameter(device, index), .shared = shared};
    for (int axis = 0; axis < transfer.rank; axis++) {
        transfer.corner[axis] = LLVMConstNull(e->i32);
        for (int i = 0; i < boxes->starts[axis].count; i++)
            transfer.corner[axis] =
                llvm_add(e, transfer.corner[axis], scalar_of(e, boxes->starts[axis].items[i]));
    }
    return transfer;
}

static int box_count(const Transfer *transfer) {
    return transfer->boxes->panels.count * transfer->boxes->parts;
}

// `before` and `after` are the instruction's text around the box in the array. In them, $0 is the box in
// shared memory, and `more` are the operands from $2 on.
static void copy_box(Emitter *e, const Transfer *transfer, int box, const char *before, const char *after,
                     int count, const LlvmValue *more) {
    const Boxes *boxes = transfer->boxes;
    int last = transfer->rank - 1;
    LlvmValues inputs = {0};
    VEC_PUSH(e->arena, &inputs,
             llvm_add_integer(e, transfer->shared, box * (boxes->panels.bytes_each / boxes->parts)));
    VEC_PUSH(e->arena, &inputs, transfer->map);
    for (int i = 0; i < count; i++)
        VEC_PUSH(e->arena, &inputs, more[i]);
    const char *corner = ptx_operand_list(e, inputs.count, transfer->rank);
    for (int axis = last; axis >= 0; axis--) {
        int earlier = axis == last ? box / boxes->parts : axis == boxes->parted_axis ? box % boxes->parts : 0;
        VEC_PUSH(e->arena, &inputs,
                 llvm_add_integer(e, transfer->corner[axis], earlier * boxes->shape[axis]));
    }
    ptx(e, PTX_ORDERED, NULL,
        arena_format(e->arena, "cp.async.bulk.tensor.%dd.%s[$1, %s]%s;", transfer->rank, before, corner,
                     after),
        inputs.count, inputs.items);
}

// A multicast's boxes are dealt out to the blocks of the cluster, and each goes to all of them.
void tma_emit_load(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    RingSlot slot = ring_acquire(device, ir_operand(op, 1));
    Transfer transfer = transfer_of(device, op, slot.address);
    if (op->opcode == OP_TMA_LOAD) {
        for (int box = 0; box < box_count(&transfer); box++)
            copy_box(e, &transfer, box, "shared::cluster.global.mbarrier::complete_tx::bytes [$0], ",
                     ", [$2]", ARGUMENTS(slot.barrier));
        return;
    }
    LlvmValue blocks = ptx_special_register(e, "cluster.nctarank"),
              rank = ptx_special_register(e, "cluster.ctarank");
    LlvmValue all =
        llvm_add_integer(e, LLVMBuildShl(e->builder, llvm_integer_like(blocks, 1), blocks, ""), -1);
    for (int box = 0; box < box_count(&transfer); box++) {
        LlvmValue loader = llvm_and_integer(e, llvm_add_integer(e, blocks, -1), box);
        LLVMBasicBlockRef after = flow_if(e, llvm_compare(e, LLVMIntEQ, loader, rank));
        copy_box(e, &transfer, box,
                 "shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [$0], ",
                 ", [$2], $3", ARGUMENTS(slot.barrier, llvm_resize(e, all, e->i16, false)));
        flow_end_if(e, after);
    }
}

void tma_emit_store(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    const DeviceRef *panels = device_ref(device, ir_operand(op, 0));
    device_await(device, panels, false);
    LLVMBasicBlockRef after = device_if_first_thread(device);
    Transfer transfer = transfer_of(device, op, panels->address);
    for (int box = 0; box < box_count(&transfer); box++)
        copy_box(e, &transfer, box, "global.shared::cta.bulk_group ", ", [$0]", 0, NULL);
    ptx(e, PTX_ORDERED, NULL, "cp.async.bulk.commit_group;", 0, NULL);
    flow_end_if(e, after);
}

// A thread that has started none does not wait.
void tma_wait_for_stores(Device *device) {
    ptx(&device->emitter, PTX_ORDERED, NULL, "cp.async.bulk.wait_group 0;", 0, NULL);
}
