// mosaic-scratch: makes each `scratch` statement an operand of its kernel, which Pallas lists in
// scratch_shapes. Those of one type whose lives do not overlap become the same operand.
#include "analysis/dataflow.h"
#include "support/integer.h"
#include "targets/pallas/passes/rewrite.h"

#include <limits.h>

typedef struct SharedScratch {
    Value *ref;
    int last_use;
} SharedScratch;

typedef struct ScratchPool {
    const Dataflow *dataflow;
    VEC(SharedScratch) buffers;
} ScratchPool;

// A copy or another core may use it after its last mention.
static int last_use(const Dataflow *dataflow, const Value *scratch, const Value *ref) {
    Ops users = dataflow_users(dataflow, ref);
    int last = dtype_is_semaphore(ref->type->dtype) ? INT_MAX : 0;
    for (int i = 0; i < users.count; i++) {
        const Op *user = users.items[i];
        last = (int)greatest(last, user->opcode == OP_COPY_START ? INT_MAX
                                   : op_has(user, TRAIT_VIEW) ? last_use(dataflow, scratch, ir_result(user))
                                                              : dataflow_reach(dataflow, scratch, user));
    }
    return last;
}

static Value *find_buffer(Rewriter *r, ScratchPool *pool, const Op *op) {
    const Value *scratch = ir_result(op);
    int last = last_use(pool->dataflow, scratch, scratch);
    // A core that runs ahead may copy to it before its first mention.
    for (int i = 0; !map_get(&pool->dataflow->receivers, scratch) && i < pool->buffers.count; i++) {
        SharedScratch *buffer = &pool->buffers.items[i];
        const Type *type = buffer->ref->type;
        if (buffer->last_use < dataflow_position(pool->dataflow, op) && type->dtype == scratch->type->dtype &&
            type->space == scratch->type->space && type_same_shape(type, scratch->type)) {
            buffer->last_use = last;
            return buffer->ref;
        }
    }
    Value *ref = make_lasting_scratch(r, r->launch, scratch->type, scratch->type->space, scratch->name);
    VEC_PUSH(r->arena, &pool->buffers, (SharedScratch){ref, last});
    return ref;
}

static bool hoist(Rewriter *r, Op *op) {
    if (op->opcode == OP_GRID && !r->launch) {
        ScratchPool *pool = ARENA_NEW(r->arena, ScratchPool);
        pool->dataflow = dataflow_of(r->arena, r->func);
        map_put(r->arena, &r->notes, op, pool);
    }
    return op->opcode == OP_SCRATCH && r->in_body &&
           rewrite_replace(r, ir_result(op), find_buffer(r, map_get(&r->notes, r->launch), op));
}

static void run(Module *module, const PassOptions *options) {
    rewrite_module(module, options, hoist);
}

const Pass PASS_MOSAIC_SCRATCH = {"mosaic-scratch", "make each scratch statement an operand of its kernel",
                                  false, run};
