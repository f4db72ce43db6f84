// The order of the cuda target's passes.
#include "targets/cuda/passes/gpu_passes.h"
#include "targets/target.h"

const Pass *const CUDA_LOWERING[] = {
    &PASS_KEEP_UNWRITTEN, &PASS_EXPAND_EDGE_PADS, &PASS_GUARD_STEPS,       &PASS_SPLIT_ACCUMULATORS,
    &PASS_PACK_NIBBLES,   &PASS_DENSIFY_VIEWS,    &PASS_EXPAND_BITCASTS,   &PASS_EXPAND_OPS,
    &PASS_MERGE_UPDATES,  &PASS_EXPAND_FOR_GPU,   &PASS_BUFFERIZE_CARRIES, &PASS_STEPS_TO_LOOPS,
    &PASS_PEEL_LOOPS,     &PASS_ORDER_STEPS,      &PASS_CLONE_FOR_HOPPER,  &PASS_STAGE_OPERANDS,
    &PASS_STAGE_PANELS,   &PASS_SPECIALIZE_WARPS, &PASS_SPLIT_MASKS,       &PASS_BUFFERIZE,
    &PASS_SINK_SCRATCH,   &PASS_ASSIGN_LAYOUTS,   &PASS_OVERLAP_PRODUCTS,  NULL};

void lower_for_gpu(Module *module, const PassOptions *options,
                   void (*rewrite)(Arena *arena, Func *func, const CudaOptions *options)) {
    module->is_lowered = module->is_for_gpu = true;
    for (int i = 0; i < module->funcs.count; i++) {
        rewrite(module->context->arena, module->funcs.items[i], &options->backend->cuda);
        drop_unused_ops(module->context->arena, module->funcs.items[i]);
    }
}
