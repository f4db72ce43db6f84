// Faults and prints. A kernel records a message's number and its values, and the runtime has the text.
// Control flow is uniform, so a block that faults ends as one, before any bad access.
#include "targets/cuda/device/hopper.h"

int64_t device_message(Device *device, int status, const char *format) {
    DeviceModule *module = device->module;
    Emitter *e = &device->emitter;
    const char *key = context_name(e->context, arena_format(e->arena, "%d %s", status, format));
    if (!map_get(&module->message_numbers, key)) {
        map_put(e->arena, &module->message_numbers, key,
                arena_copy(e->arena, &(int64_t){module->messages.count}, sizeof(int64_t)));
        VEC_PUSH(e->arena, &module->messages, (TileCudaMessage){status, format});
    }
    return *(const int64_t *)map_get(&module->message_numbers, key);
}

LlvmValue device_text(Emitter *e, const char *text) {
    return llvm_i64(e, device_message(device_of(e), TILE_OK, report_literal(e->arena, text)));
}

LlvmValue device_site(Device *device, Span span) {
    Emitter *e = &device->emitter;
    return llvm_or(e, report_position(e, span), llvm_shift_left(e, report_excerpt(e, span), 32));
}

LlvmValue device_site_position(Device *device, LlvmValue site) {
    return llvm_and_integer(&device->emitter, site, UINT32_MAX);
}

LlvmValue device_site_excerpt(Device *device, LlvmValue site) {
    return llvm_shift_right(&device->emitter, site, 32);
}

static void set_fault_word(Device *device, int index, LlvmValue word) {
    Emitter *e = &device->emitter;
    if (index == device->fault_words.count) {
        LLVMBasicBlockRef current = frame_visit(e, e->frame->entry, NULL);
        VEC_PUSH(e->arena, &device->fault_words, frame_variable_of(e, llvm_i64(e, 0)));
        frame_visit(e, current, NULL);
    }
    llvm_store(e, ptx_to_bits(e, word), device->fault_words.items[index]);
}

// A text that is known now goes into the format, and any other is a message inside this one.
void device_fault(Emitter *e, int status, const char *format, LlvmValues words) {
    Device *device = device_of(e);
    Text text = {.arena = e->arena};
    LlvmValues values = {0};
    const LlvmValue *word = words.items;
    for (const char *hole; (hole = strchr(format, '%')); format = hole + 2, word += hole[1] != '%') {
        int64_t number = 0;
        text_append(&text, format, (size_t)(hole - format));
        if (hole[1] == 's' && llvm_is_integer(*word, &number)) {
            text_add(&text, device->module->messages.items[number].format);
            continue;
        }
        text_append(&text, hole[1] == 's' ? "%m" : hole, 2);
        for (int i = 0; i < (hole[1] == 's' ? 3 : hole[1] != '%'); i++)
            VEC_PUSH(e->arena, &values, *word);
    }
    text_add(&text, format);
    set_fault_word(device, 0, llvm_i64(e, device_message(device, status, text_string(&text))));
    for (int i = 0; i < values.count && i < TILE_CUDA_FAULT_VALUES; i++)
        set_fault_word(device, 1 + i, values.items[i]);
    if (!device->faulted)
        device->faulted = flow_new_block(e, "faulted");
    if (hopper_has_turn(device))
        hopper_pass_turn(device);
    LLVMBuildBr(e->builder, device->faulted);
}

static LlvmValue fault_field(Device *device, size_t offset) {
    return llvm_add_integer(&device->emitter, device_header(device, offsetof(TileCudaHeader, fault)),
                            (int64_t)offset);
}

LLVMBasicBlockRef device_begin_fault_record(Device *device, LlvmValue message) {
    Emitter *e = &device->emitter;
    LlvmValue token_field = fault_field(device, offsetof(TileCudaFault, token)),
              step_field = fault_field(device, offsetof(TileCudaFault, step));
    ptx_lock(e, fault_field(device, offsetof(TileCudaFault, lock)));
    LlvmValue token = device_header(device, offsetof(TileCudaHeader, token)),
              held = ptx_load_acquire(e, token_field);
    LlvmValue step = frame_read(e, device->step);
    LlvmValue is_earlier = llvm_compare(e, LLVMIntSLT, step, ptx_load_acquire(e, step_field));
    is_earlier = llvm_and(e, is_earlier, llvm_compare(e, LLVMIntEQ, held, token));
    LLVMBasicBlockRef after = flow_if(e, llvm_or(e, llvm_compare_with(e, LLVMIntEQ, held, 0), is_earlier));
    ptx_store_release(e, token_field, token);
    ptx_store_release(e, step_field, step);
    ptx_store_release(e, fault_field(device, offsetof(TileCudaFault, message)), message);
    return after;
}

void device_stop_after_fault(Device *device) {
    Emitter *e = &device->emitter;
    LlvmValue first = device_header(device, offsetof(TileCudaHeader, first_token));
    LlvmValue earlier = llvm_sub(e, device_header(device, offsetof(TileCudaHeader, token)), first);
    LLVMBasicBlockRef runs = flow_if(e, llvm_compare_with(e, LLVMIntNE, earlier, 0));
    LlvmValue held = ptx_load_acquire(e, fault_field(device, offsetof(TileCudaFault, token)));
    flow_leave_if(e,
                  llvm_or(e, llvm_compare_with(e, LLVMIntEQ, held, 0),
                          llvm_compare(e, LLVMIntUGE, llvm_sub(e, held, first), earlier)),
                  runs);
    LLVMBuildRetVoid(e->builder);
    LLVMPositionBuilderAtEnd(e->builder, runs);
}

void device_set_fault_value(Device *device, LlvmValue index, LlvmValue value) {
    Emitter *e = &device->emitter;
    ptx_store_release(
        e,
        llvm_add(e, fault_field(device, offsetof(TileCudaFault, values)), llvm_mul(e, index, llvm_i64(e, 8))),
        value);
}

void device_end_fault_record(Device *device, LLVMBasicBlockRef after) {
    flow_end_if(&device->emitter, after);
    ptx_unlock(&device->emitter, fault_field(device, offsetof(TileCudaFault, lock)));
    if (device->mesh)
        mesh_fail(device);
}

void device_emit_fault_exit(Device *device) {
    Emitter *e = &device->emitter;
    if (!device->faulted)
        return;
    LLVMMoveBasicBlockAfter(device->faulted, LLVMGetInsertBlock(e->builder));
    LLVMPositionBuilderAtEnd(e->builder, device->faulted);
    LLVMBasicBlockRef done = device_if_first_thread(device);
    LLVMBasicBlockRef after = device_begin_fault_record(device, frame_read(e, device->fault_words.items[0]));
    for (int i = 1; i < device->fault_words.count; i++)
        device_set_fault_value(device, llvm_i64(e, i - 1), frame_read(e, device->fault_words.items[i]));
    device_end_fault_record(device, after);
    flow_end_if(e, done);
    device_stop(device);
}

static int64_t logged_words(const Type *type) {
    return 2 + type->rank + divide_up(type_count(type) * dtype_size(type->dtype), 8);
}

static void log_word(Emitter *e, LlvmValue *next, int64_t word) {
    ptx_store_release(e, *next, llvm_i64(e, word));
    *next = llvm_add_integer(e, *next, 8);
}

static void log_value(Device *device, LlvmValue next, const Value *value) {
    Emitter *e = &device->emitter;
    const Type *type = value->type;
    Extents extents = {.rank = type->rank};
    log_word(e, &next, type->dtype);
    log_word(e, &next, type->rank);
    for (int axis = 0; axis < type->rank; axis++) {
        extents.shape[axis] = type->shape[axis];
        log_word(e, &next, type->shape[axis]);
    }
    if (!type_count(type))
        return;
    DeviceRef elements = device_dense_ref(device, (DeviceArray){.space = IN_GLOBAL, .type = type}, next);
    Point point = {0};
    Nest nest = nest_begin(e, &extents, ~0U, &point);
    Evaluation evaluation = evaluation_at(device, 1, device_true(device));
    device_store(device, &elements, &point, 1, evaluate_at(&evaluation, value, &point), NULL);
    nest_end(e, &nest);
}

// The cores of a mesh may print at once, so room is taken by an atomic add.
void device_emit_print(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    RuntimeFormat report = {.emitter = e, .format.arena = e->arena};
    const char *message = op->as.message.format;
    int64_t words = 1;
    int count = 0;
    for (; (message = report_add_until_hole(&report, message)) && count < op->operands.count; count++) {
        text_add(&report.format, "%a");
        words += logged_words(ir_operand(op, count)->type);
    }
    device->kernel->prints = true;
    NestUses uses = nest_uses_of(e->arena, op);
    device_order_nest(device, &uses);
    LLVMBasicBlockRef done = device_if_first_thread(device);
    LlvmValue log = device_header(device, offsetof(TileCudaHeader, log)),
              used = llvm_add_integer(e, log, offsetof(TileCudaLog, used));
    LlvmValue first = ptx_atomic_add(e, used, llvm_i64(e, words));
    LLVMBasicBlockRef fits =
        flow_if(e, llvm_compare_with(e, LLVMIntSGT, first, TILE_CUDA_LOG_BYTES / 8 - words));
    ptx_atomic_add(e, used, llvm_i64(e, -words));
    ptx_store_release(e, llvm_add_integer(e, log, offsetof(TileCudaLog, is_full)), llvm_i64(e, 1));
    LLVMBuildBr(e->builder, done);
    LLVMPositionBuilderAtEnd(e->builder, fits);
    LlvmValue next = llvm_add(e, llvm_add_integer(e, log, offsetof(TileCudaLog, words)),
                              llvm_mul(e, first, llvm_i64(e, 8)));
    log_word(e, &next, device_message(device, TILE_OK, text_string(&report.format)));
    for (int i = 0; i < count; i++) {
        log_value(device, next, ir_operand(op, i));
        next = llvm_add_integer(e, next, 8 * logged_words(ir_operand(op, i)->type));
    }
    flow_end_if(e, done);
}
