// The names of the passes that belong to no one target, and the order of those that every target runs.
#include "passes/passes.h"

const Pass PASS_OUTLINE_KERNELS = {"outline-kernels",
                                   "make each inline kernel a function, with what it captures as operands",
                                   false, pass_outline_kernels};
const Pass PASS_HOIST_CONSTS = {"hoist-consts", "make each constant array an operand", false,
                                pass_hoist_consts};
const Pass PASS_ORDER_ARGS = {"order-args", "put operands in calling-convention order", false,
                              pass_order_args};
const Pass PASS_INFER_MEMORY = {"infer-memory", "give every ref a memory space", false, pass_infer_memory};
const Pass PASS_CHECK_UNSET = {"check-unset", "refuse arithmetic on memory that is certainly unset", false,
                               pass_check_unset};
const Pass PASS_KEEP_UNWRITTEN = {"keep-unwritten",
                                  "fetch the out blocks at an array's edge that may be only partly written",
                                  false, pass_keep_unwritten};
const Pass PASS_CHECK_PARALLEL = {"check-parallel",
                                  "mark what parallel steps accumulate into, and refuse other sharing", false,
                                  pass_check_parallel};
const Pass PASS_GUARD_STEPS = {"guard-steps", "test at run time that parallel steps write different blocks",
                               false, pass_guard_steps};
const Pass PASS_SPLIT_ACCUMULATORS = {
    "split-accumulators", "give chunks of parallel steps partial results, and combine those in order", false,
    pass_split_accumulators};
const Pass PASS_ORDER_ACCUMULATORS = {"order-accumulators",
                                      "run the steps that accumulate into one ref in order", false,
                                      pass_order_accumulators};
const Pass PASS_STRIP_MINE = {"strip-mine", "make ops on tiles of run-time extents loops over fixed tiles",
                              false, pass_strip_mine};
const Pass PASS_FOLD = {"fold", "compute constants, and simplify ops, branches and loops", true, pass_fold};
const Pass PASS_CSE = {"cse", "reuse equal values, loads and checks", true, pass_cse};
const Pass PASS_ELIDE_CHECKS = {"elide-checks", "drop the run-time checks that cannot fail", true,
                                pass_elide_checks};
const Pass PASS_DCE = {"dce", "drop what has no effect and no use", true, pass_dce};
const Pass PASS_DROP_TILINGS = {"drop-tilings", "forget the tilings, which only a TPU has", false,
                                pass_drop_tilings};

const Pass PASS_EXPAND_EDGE_PADS = {"expand-edge-pads", "make each step repeat the edges of its own blocks",
                                    false, pass_expand_edge_pads};
const Pass PASS_PACK_NIBBLES = {"pack-nibbles", "make each ref of 4-bit elements a ref of bytes", false,
                                pass_pack_nibbles};
const Pass PASS_DENSIFY_VIEWS = {"densify-views", "copy a strided block or argument that is reshaped", false,
                                 pass_densify_views};
const Pass PASS_EXPAND_BITCASTS = {"expand-bitcasts", "make bitcasts between widths views, or shifts", false,
                                   pass_expand_bitcasts};

// Spaces are inferred before any code is dropped, so they do not depend on -O.
const Pass *const COMMON_PASSES[] = {&PASS_OUTLINE_KERNELS,
                                     &PASS_HOIST_CONSTS,
                                     &PASS_ORDER_ARGS,
                                     &PASS_INFER_MEMORY,
                                     &PASS_CHECK_PARALLEL,
                                     &PASS_CHECK_UNSET,
                                     &PASS_STRIP_MINE,
                                     &PASS_FOLD,
                                     &PASS_CSE,
                                     &PASS_ELIDE_CHECKS,
                                     &PASS_DCE,
                                     NULL};

const Pass *pass_find(PassList list, const char *name) {
    while (*list && strcmp((*list)->name, name) != 0)
        list++;
    return *list;
}
