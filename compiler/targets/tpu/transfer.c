// Lowers copies and semaphores: the user's, and the compiler's own.
#include "ir/devices.h"
#include "targets/tpu/select.h"

TsoPlace transfer_semaphores(Selector *selector, int count) {
    Type type = {.is_ref = true, .dtype = DTYPE_DMA_SEM, .rank = 1, .shape = {count}};
    TsoPlace place = tso_buffer(selector->builder, BUFFER_SCRATCH, MEMORY_SEMAPHORE, "dma", &type, NULL);
    TSO_EMIT(selector->builder, ISA_ALLOCATE, place.buffer);
    place_drop_axis(&place, 0);
    return place;
}

void transfer_wait(Selector *selector, const TsoPlace *semaphore, Register bytes) {
    TSO_EMIT(selector->builder, ISA_DMA_WAIT, tso_window(selector->builder, semaphore), bytes);
}

void transfer_add(Selector *selector, Transfer *transfer, const TsoPlace *to, const TsoPlace *from) {
    TsoBuilder *builder = selector->builder;
    if (!transfer->begun)
        *transfer = (Transfer){transfer_semaphores(selector, 1), ZERO, true};
    TSO_EMIT_ON(builder, ISA_DMA_START, to, from, &transfer->semaphore);
    transfer->bytes = tso_arithmetic(builder, ISA_ADD, transfer->bytes, place_bytes(builder, to));
}

void transfer_finish(Selector *selector, Transfer *transfer) {
    if (!transfer->begun)
        return;
    transfer_wait(selector, &transfer->semaphore, transfer->bytes);
    tso_free(selector->builder, transfer->semaphore.buffer);
    transfer->begun = false;
}

static void select_copy(Selector *selector, const Op *op) {
    const TsoPlace *from = select_place(selector, ir_operand(op, 0)),
                   *to = select_place(selector, ir_operand(op, 1));
    if (op->operands.count < 3) {
        Transfer transfer = {0};
        transfer_add(selector, &transfer, to, from);
        transfer_finish(selector, &transfer);
        return;
    }
    const TsoPlace *semaphore = select_place(selector, ir_operand(op, 2));
    if (op->opcode != OP_COPY_WAIT)
        TSO_EMIT_ON(selector->builder, ISA_DMA_START, to, from, semaphore);
    if (op->opcode != OP_COPY_START)
        transfer_wait(selector, semaphore, place_bytes(selector->builder, to));
}

// The axes of its buffer that a kernel's operand lacks are those that choose a device's part.
static int32_t dropped_axes(const Selector *selector, const TsoPlace *whole) {
    int32_t axes = (1 << selector->builder->buffers.items[whole->buffer].rank) - 1;
    for (int axis = 0; axis < whole->rank; axis++)
        axes &= whole->axes[axis].along < 0 ? ~0 : ~(1 << whole->axes[axis].along);
    return axes;
}

static void select_remote_copy(Selector *selector, const Op *op) {
    const TsoPlace *places[] = {select_place(selector, ir_operand(op, 1)),
                                select_place(selector, ir_operand(op, 0)),
                                select_place(selector, ir_operand(op, REMOTE_RECEIVED)),
                                select_place(selector, ir_operand(op, REMOTE_SENT))};
    const TsoPlace *whole = select_place(selector, ir_view_root(ir_operand(op, 1)));
    int32_t numbers[] = {select_scalar(selector, ir_operand(op, REMOTE_CORE)),
                         select_scalar(selector, ir_operand(op, REMOTE_DEVICE)), whole->buffer,
                         dropped_axes(selector, whole)};
    tso_emit_on(selector->builder, ISA_DMA_SEND, COUNT_OF(places), places, COUNT_OF(places),
                COUNT_OF(numbers), numbers);
}

void select_sync_op(Selector *selector, const Op *op) {
    TsoBuilder *builder = selector->builder;
    if (op->opcode == OP_BARRIER) {
        if (selector->in_mesh)
            tso_emit(builder, ISA_BARRIER, 0, NULL);
    } else if (op->opcode == OP_SIGNAL || op->opcode == OP_WAIT) {
        // Outside a mesh, the only core of a device is this one.
        int count = selector->in_mesh || op->operands.count > SIGNAL_DEVICE ? op->operands.count : 2;
        int32_t operands[SIGNAL_DEVICE + 1] = {
            tso_window(builder, select_place(selector, ir_operand(op, 0)))};
        for (int i = 1; i < count; i++)
            operands[i] = select_scalar(selector, ir_operand(op, i));
        tso_emit(builder, op->opcode == OP_SIGNAL ? ISA_SIGNAL : ISA_WAIT, count, operands);
    } else if (ir_is_remote_copy(op)) {
        select_remote_copy(selector, op);
    } else {
        select_copy(selector, op);
    }
}
