// widen-factors: casts the narrow operands of a dot to types that a processor multiplies, which hold them
// exactly.
//
//     %p = dot %a: i4[8, 32], %b: i8[32, 8]      =>      %p = dot (cast %a: i8[8, 32]), %b
#include "passes/lowering.h"

static void widen(Op *op, void *arena) {
    Builder builder = ir_builder_before(arena, op);
    for (int i = 0; op->opcode == OP_DOT && i < 2; i++) {
        Dtype dtype = ir_operand(op, i)->type->dtype;
        if (dtype_is_narrow(dtype))
            op->operands.items[i] =
                ir_build_cast(&builder, ir_operand(op, i), dtype_is_float(dtype) ? DTYPE_F16 : DTYPE_I8);
    }
}

static void run(Module *module, const PassOptions *options) {
    (void)options;
    module->is_lowered = true;
    for (int i = 0; i < module->funcs.count; i++)
        ir_walk(module->funcs.items[i]->body, widen, module->context->arena);
}

const Pass PASS_WIDEN_FACTORS = {"widen-factors", "cast a dot's narrow operands to f16 or i8", false, run};
