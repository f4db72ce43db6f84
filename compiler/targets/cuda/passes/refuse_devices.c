// refuse-devices: this target runs a call on one GPU, whose blocks cannot write each other's shared memory.
#include "ir/devices.h"
#include "targets/cuda/passes/gpu_passes.h"

static void refuse(Op *op, void *diagnostics) {
    if (ir_is_device_loop(op) && !op->parent->parent)
        diag_help(diag_error(diagnostics, op->span, "unsupported",
                             "on cuda a kernel runs on one GPU, and so cannot have @devices"),
                  "use --target=cpu or tpu-sim; or call a kernel on each GPU, and exchange the arrays "
                  "between calls");
    else if (ir_is_remote_copy(op) && !ir_devices_of(op).rank)
        diag_help(diag_error(diagnostics, op->span, "unsupported", "on cuda a core cannot copy to another"),
                  "copy() to an operand in hbm, and then signal the other core");
}

static void run(Module *module, const PassOptions *options) {
    (void)options;
    for (int i = 0; i < module->funcs.count; i++)
        ir_walk(module->funcs.items[i]->body, refuse, &module->context->diagnostics);
}

const Pass PASS_REFUSE_DEVICES = {"refuse-devices", "refuse @devices, and copies between cores", false, run};
