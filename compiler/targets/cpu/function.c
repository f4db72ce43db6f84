// A kernel or program as an internal function. There is one for each target, and for each set of constant
// strides that it is called with; strides that are known only at run time are arguments.
#include "codegen/memory.h"
#include "targets/cpu/region.h"

#include <inttypes.h>

typedef struct CallSite {
    const Func *callee;
    const void *const *arguments;
    LlvmValues passed;
} CallSite;

static void name_parameter(LlvmValue parameter, const char *name) {
    if (name)
        LLVMSetValueName2(parameter, name, strlen(name));
}

// Takes the parameters in the order that emit_call passes them.
static void bind_parameters(Emitter *e, const CallSite *call, LlvmValue function) {
    const Func *func = call->callee;
    LlvmValue parameter = LLVMGetFirstParam(function);
    for (int i = 0; i < func->dims.count; i++, parameter = LLVMGetNextParam(parameter)) {
        name_parameter(parameter, func->dims.items[i]);
        emitter_bind(e, func->dims.items[i], parameter);
    }
    for (int i = 0, given = 0; i < func->operands.count; i++) {
        const Value *operand = func->body->arguments.items[i];
        if (func->operands.items[i].role == ROLE_SCRATCH)
            continue;
        LlvmValue first = parameter;
        const void *argument = call->arguments[given++];
        name_parameter(first, operand->name);
        parameter = LLVMGetNextParam(parameter);
        if (!operand->type->is_ref) {
            emitter_bind(e, operand, first);
            continue;
        }
        Memory memory = *(const Memory *)argument;
        memory.base = first;
        memory.origin = NULL;
        memory.is_nontemporal = NULL;
        for (int axis = 0; axis < memory.rank; axis++)
            if (!LLVMIsAConstantInt(memory.strides[axis])) {
                memory.strides[axis] = parameter;
                parameter = LLVMGetNextParam(parameter);
            }
        memory_bind(e, operand, memory);
    }
}

static void emit_body(Emitter *e, const Func *func) {
    Values scratch = {0};
    for (int i = 0; i < func->operands.count; i++) {
        Value *operand = func->body->arguments.items[i];
        if (func->operands.items[i].role == ROLE_SCRATCH && scratch_is_used(e, operand)) {
            emit_scratch(e, operand, func->operands.items[i].span, e->dataflow->ops.count);
            VEC_PUSH(e->arena, &scratch, operand);
        }
    }
    emit_region(e, func->body);
    for (int i = 0; i < scratch.count; i++)
        emit_end_of_scope(e, scratch.items[i], NULL);
}

static void analyze(Emitter *e, const Func *func) {
    e->dataflow = dataflow_of(e->arena, func);
    e->fused_stores = fused_stores_of(e->dataflow);
    e->liveness = liveness_of(e->dataflow, e->fused_stores);
    e->demands = e->optimization && !e->offload ? demands_of(e->dataflow) : NULL;
    e->nest_count = 0;
    for (int at = 0; at < e->dataflow->ops.count; at++) {
        const Op *op = e->dataflow->ops.items[at];
        e->nest_count += op->opcode == OP_STORE && type_is_tile(ir_operand(op, 1)->type);
    }
}

static LlvmValue define(Emitter *e, const CallSite *call) {
    const Func *func = call->callee;
    const Emitter caller = *e;
    LLVMTypeRef *types = ARENA_ARRAY(e->arena, LLVMTypeRef, call->passed.count);
    for (int i = 0; i < call->passed.count; i++)
        types[i] = LLVMTypeOf(call->passed.items[i]);
    LlvmValue function = frame_begin(e, arena_format(e->arena, "%s.%s", func->name, e->processor->name),
                                     call->passed.count, types, func->span);
    analyze(e, func);
    e->bound = ARENA_NEW(e->arena, Map);
    e->op = NULL;
    bind_parameters(e, call, function);
    emit_body(e, func);
    e->dataflow = caller.dataflow;
    e->fused_stores = caller.fused_stores;
    e->liveness = caller.liveness;
    e->demands = caller.demands;
    e->nest_count = caller.nest_count;
    e->bound = caller.bound;
    e->op = caller.op;
    frame_end(e);
    return function;
}

LlvmValue emit_call(Emitter *e, const Func *callee, const LlvmValue *dims, const void *const *arguments) {
    CallSite call = {.callee = callee, .arguments = arguments};
    Text signature = {.arena = e->arena};
    text_format(&signature, "%p %p", (const void *)callee, (const void *)e->processor);
    for (int i = 0; i < callee->dims.count; i++)
        VEC_PUSH(e->arena, &call.passed, dims[i]);
    for (int i = 0, given = 0; i < callee->operands.count; i++) {
        if (callee->operands.items[i].role == ROLE_SCRATCH)
            continue;
        const Memory *memory = callee->body->arguments.items[i]->type->is_ref ? arguments[given] : NULL;
        VEC_PUSH(e->arena, &call.passed, memory ? memory->base : (LlvmValue)arguments[given]);
        given++;
        for (int axis = 0; memory && axis < memory->rank; axis++) {
            int64_t stride = -1;
            if (!llvm_is_integer(memory->strides[axis], &stride))
                VEC_PUSH(e->arena, &call.passed, memory->strides[axis]);
            text_format(&signature, " %" PRId64, stride);
        }
    }
    const char *key = context_name(e->context, text_string(&signature));
    if (!map_get(&e->functions, key)) {
        LlvmValue function = define(e, &call);
        map_put(e->arena, &e->functions, key, function);
    }
    return llvm_call(e, map_get(&e->functions, key), call.passed.count, call.passed.items);
}
