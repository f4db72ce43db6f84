// The passes. Each rewrites a module in place, reports to its context's diagnostics, and can run alone.
#ifndef PASSES_PASSES_H
#define PASSES_PASSES_H

#include "ir/ir.h"

typedef struct PassOptions {
    int optimization;                     // 0 to 3
    bool forbid_consts;                   // --consts=forbid
    const struct BackendOptions *backend; // only a target's own passes look inside
} PassOptions;

typedef struct Pass {
    const char *name, *summary;
    bool optimizes; // and so is left out at -O0
    void (*run)(Module *module, const PassOptions *options);
} Pass;

// Passes in the order in which they run, and then NULL.
typedef const Pass *const *PassList;

// What every target runs first.
extern const Pass *const COMMON_PASSES[];
// NULL if the list has none of that name.
const Pass *pass_find(PassList list, const char *name);

extern const Pass PASS_OUTLINE_KERNELS, PASS_HOIST_CONSTS, PASS_ORDER_ARGS, PASS_INFER_MEMORY,
    PASS_STRIP_MINE, PASS_FOLD, PASS_CSE, PASS_ELIDE_CHECKS, PASS_DCE, PASS_DROP_TILINGS;
// These put parts of the language in simpler terms, for the targets that lack them.
extern const Pass PASS_EXPAND_EDGE_PADS, PASS_PACK_NIBBLES, PASS_DENSIFY_VIEWS, PASS_EXPAND_BITCASTS,
    PASS_WIDEN_FACTORS;
// For the targets that generate loops; see lowering.h.
extern const Pass PASS_EXPAND_OPS, PASS_MERGE_UPDATES, PASS_BUFFERIZE_CARRIES, PASS_DROP_UNUSED,
    PASS_FUSE_ROWS, PASS_BUFFERIZE, PASS_SINK_SCRATCH, PASS_FUSE_STORES;

extern const Pass PASS_CHECK_UNSET, PASS_KEEP_UNWRITTEN;
// For parallel steps that share memory. Every target lists split-accumulators or order-accumulators; one that
// runs steps at once has guard-steps before that.
extern const Pass PASS_CHECK_PARALLEL, PASS_GUARD_STEPS, PASS_SPLIT_ACCUMULATORS, PASS_ORDER_ACCUMULATORS;

void pass_outline_kernels(Module *module, const PassOptions *options);
void pass_hoist_consts(Module *module, const PassOptions *options);
void pass_order_args(Module *module, const PassOptions *options);
void pass_infer_memory(Module *module, const PassOptions *options);
void pass_check_parallel(Module *module, const PassOptions *options);
void pass_check_unset(Module *module, const PassOptions *options);
void pass_keep_unwritten(Module *module, const PassOptions *options);
void pass_guard_steps(Module *module, const PassOptions *options);
void pass_split_accumulators(Module *module, const PassOptions *options);
void pass_order_accumulators(Module *module, const PassOptions *options);
void pass_strip_mine(Module *module, const PassOptions *options);
void pass_fold(Module *module, const PassOptions *options);
void pass_cse(Module *module, const PassOptions *options);
void pass_elide_checks(Module *module, const PassOptions *options);
void pass_dce(Module *module, const PassOptions *options);
void pass_expand_edge_pads(Module *module, const PassOptions *options);
void pass_pack_nibbles(Module *module, const PassOptions *options);
void pass_densify_views(Module *module, const PassOptions *options);
void pass_expand_bitcasts(Module *module, const PassOptions *options);
void pass_drop_tilings(Module *module, const PassOptions *options);

#endif
