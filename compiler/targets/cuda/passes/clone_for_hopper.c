// clone-for-hopper: gives a kernel whose products all suit wgmma a second version, for sm_90a. The first
// stays for the other GPUs, and for arrays that TMA cannot address.
//
//     grid [...] (...) { ... }      =>      grid [...] (...) @warpgroups(2) @resident(1) @cluster(1) { ... }
//                                           grid [...] (...) { ... }
#include "targets/cuda/passes/gpu_passes.h"

enum { USUAL_WARPGROUPS = 2, MOST_WARPGROUPS = 4 };

typedef struct Survey {
    bool is_unsuited;
    int64_t largest, second; // of the products' results
} Survey;

static void survey_op(Op *op, void *data) {
    Survey *survey = data;
    survey->is_unsuited |=
        op->opcode == OP_PRINT || ir_synchronises(op) || (op->opcode == OP_DOT && !suits_warpgroups(op));
    if (op->opcode != OP_DOT)
        return;
    int64_t count = type_count(ir_result(op)->type);
    survey->second = greatest(survey->second, multiplies_f8(op) ? count : least(survey->largest, count));
    survey->largest = greatest(survey->largest, count);
}

// 0 if the kernel should have no such version. The two largest results are taken to be live together.
static int choose_warpgroups(const Op *grid, const CudaOptions *options) {
    Survey survey = {0};
    ir_walk(ir_grid_body(grid), survey_op, &survey);
    int64_t sums_of_group = (int64_t)WARPGROUP_THREADS * MOST_SUMS;
    int64_t count = options->warps
                        ? options->warps * WARP_THREADS / WARPGROUP_THREADS
                        : least(divide_up(survey.largest + survey.second, sums_of_group), USUAL_WARPGROUPS);
    bool fits = count <= MOST_WARPGROUPS && survey.largest <= least(count, USUAL_WARPGROUPS) * sums_of_group;
    return survey.largest && !survey.is_unsuited && fits ? (int)count : 0;
}

static void clone_for_hopper(Arena *arena, Func *func, const CudaOptions *options) {
    Op *grid = func->kind == FUNC_KERNEL && gpus_have_hopper(arena, options) ? ir_kernel_grid(func) : NULL;
    int warpgroups = grid && grid->as.grid->kind == GRID_STEPS && !is_hopper_grid(grid)
                         ? choose_warpgroups(grid, options)
                         : 0;
    if (!warpgroups)
        return;
    Builder builder = ir_builder_before(arena, grid);
    GpuSettings *settings = &ir_clone(&builder, grid, &(Map){0})->as.grid->gpu;
    // A block stops at its first fault, which is the earliest of its steps' only if it takes them in order.
    *settings = (GpuSettings){may_fault(grid) ? 0 : settings->group, warpgroups, .resident = 1, .cluster = 1};
}

static void run(Module *module, const PassOptions *options) {
    lower_for_gpu(module, options, clone_for_hopper);
}

const Pass PASS_CLONE_FOR_HOPPER = {"clone-for-hopper",
                                    "give a kernel of large products a version for sm_90a", true, run};
