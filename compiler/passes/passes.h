// The passes. Each rewrites a module in place, reports to its context's diagnostics, and can run alone.
#ifndef PASSES_PASSES_H
#define PASSES_PASSES_H

#include "ir/ir.h"

struct TpuOptions;

typedef struct PassOptions {
    bool forbid_consts;           // --consts=forbid
    const struct TpuOptions *tpu; // NULL when the target is the CPU
} PassOptions;

typedef struct Pass {
    const char *name, *summary;
    bool optimizes; // and so is left out at -O0
    void (*run)(Module *module, const PassOptions *options);
} Pass;

// Every pass, in the order in which they run.
const Pass *pass_list(int *count);
// NULL if there is none of that name.
const Pass *pass_find(const char *name);

void pass_outline_kernels(Module *module, const PassOptions *options);
void pass_hoist_consts(Module *module, const PassOptions *options);
void pass_order_args(Module *module, const PassOptions *options);
void pass_infer_memory(Module *module, const PassOptions *options);
void pass_fold(Module *module, const PassOptions *options);
void pass_cse(Module *module, const PassOptions *options);
void pass_elide_checks(Module *module, const PassOptions *options);
void pass_dce(Module *module, const PassOptions *options);
void pass_check_layout(Module *module, const PassOptions *options);

#endif
