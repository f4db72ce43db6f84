// What verify.c, which checks structure, shares with verify_op.c, which has each op's type rule.
#ifndef IR_VERIFIER_H
#define IR_VERIFIER_H

#include "ir/ir.h"

#include <setjmp.h>

typedef struct Verifier {
    Context *context;
    Arena *tables;
    const Func *func;
    bool is_lowered, is_for_gpu;
    Span span;         // of what is being checked
    const char *where; // its name, for messages
    Map visible, dims, globals, funcs;
    int *call_depth; // of this function; `funcs` has that of each earlier one
    const Op *kernel_grid;
    jmp_buf failed;
} Verifier;

// Unless `holds`, reports that the op "must ..." and jumps to `failed`.
#define REQUIRE(verifier, holds, must) ((holds) ? (void)0 : verify_fail(verifier, must))
_Noreturn void verify_fail(Verifier *verifier, const char *must);

void verify_size(Verifier *verifier, const Size *size);
// The op's operands and results are known to be visible and of valid types.
void verify_op_types(Verifier *verifier, const Op *op);
// verify_gpu.c: the same for one of IR_GPU_OPS.
void verify_gpu_op(Verifier *verifier, const Op *op);

// Whether the two are values, or refs, of one element type and shape.
static inline bool verify_alike(const Type *a, const Type *b) {
    return a->is_ref == b->is_ref && a->dtype == b->dtype && type_same_shape(a, b);
}

static inline bool verify_is_scalar(const Value *value, Dtype dtype) {
    return type_is_scalar(value->type) && value->type->dtype == dtype;
}

#endif
