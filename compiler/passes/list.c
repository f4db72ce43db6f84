// The passes, in order. Spaces are inferred before any code is dropped, so they do not depend on -O.
#include "passes/passes.h"

static const Pass PASSES[] = {
    {"outline-kernels", "make each inline kernel a function, with what it captures as operands", false,
     pass_outline_kernels},
    {"hoist-consts", "make each constant array an operand", false, pass_hoist_consts},
    {"order-args", "put operands in calling-convention order", false, pass_order_args},
    {"infer-memory", "give every ref a memory space", false, pass_infer_memory},
    {"fold", "compute constants, and simplify ops, branches and loops", true, pass_fold},
    {"cse", "reuse equal values, loads and checks", true, pass_cse},
    {"elide-checks", "drop the run-time checks that cannot fail", true, pass_elide_checks},
    {"dce", "drop what has no effect and no use", true, pass_dce},
    {"check-layout", "on tpu-sim, check block shapes, assign tilings and insert relayouts", false,
     pass_check_layout},
};

const Pass *pass_list(int *count) {
    *count = COUNT_OF(PASSES);
    return PASSES;
}

const Pass *pass_find(const char *name) {
    for (int i = 0; i < COUNT_OF(PASSES); i++)
        if (strcmp(PASSES[i].name, name) == 0)
            return &PASSES[i];
    return NULL;
}
