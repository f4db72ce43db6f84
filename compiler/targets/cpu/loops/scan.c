// `cumsum`, along the lanes of a vector or across them.
#include "codegen/arithmetic.h"
#include "codegen/long_sum.h"
#include "targets/cpu/loops/nest.h"

// Each lane becomes the sum of itself and those before it, in log2(lanes) steps.
static LlvmValue scan_lanes(Emitter *e, Dtype dtype, LlvmValue vector) {
    int lanes = llvm_lanes(vector), picks[MAX_LANES];
    // Of zeros that it can see, LLVM makes AVX-512's vexpand, which on AMD waits for the register that it
    // replaces.
    LlvmValue zeros = LLVMConstNull(LLVMTypeOf(vector));
    zeros = e->processor->vector_bytes == 64 ? llvm_opaque(e, zeros) : zeros;
    for (int distance = 1; distance < lanes; distance *= 2) {
        for (int lane = 0; lane < lanes; lane++)
            picks[lane] = lanes + lane - distance;
        vector = emit_binary(e, ELEMENTWISE_ADD, dtype, vector, llvm_shuffle(e, zeros, vector, picks, lanes));
    }
    return vector;
}

static void scan_along_lanes(Emitter *e, const Value *operand, const Memory *to, Point point, int axis) {
    int width = native_lanes(e, dtype_size(to->dtype));
    LlvmValue carry = frame_variable_of(e, llvm_splat(e, LLVMConstNull(llvm_type(e, to->dtype)), width));
    LongSum sum = long_sum_begin(e, to->dtype, operand->type->shape[axis] / width, 1, &carry);
    for (StripLoop piece = strip_mine(e, operand->type->shape[axis], width, NULL); strip_next(&piece);) {
        Evaluation evaluation = evaluation_of(e, (Lanes){width, (int)piece.count});
        point.at[axis] = coordinate_moved(piece.at, 0, 1);
        LlvmValue sums = scan_lanes(e, to->dtype, evaluate_vector(&evaluation, operand, &point)),
                  before = frame_read(e, carry);
        memory_store(e, to, &point, evaluation.lanes,
                     long_sum_with_total(&sum, 0, emit_binary(e, ELEMENTWISE_ADD, to->dtype, before, sums)),
                     NULL);
        llvm_store(
            e, emit_binary(e, ELEMENTWISE_ADD, to->dtype, before, llvm_slice(e, sums, width - 1, 0, width)),
            carry);
        long_sum_step(&sum);
    }
}

static void scan_across_lanes(Emitter *e, const Value *operand, const Memory *to, Point point, int axis,
                              int inner) {
    Fusion fusion = fusion_of(e->arena, operand);
    for (StripLoop piece = strip_mine(e, operand->type->shape[inner], lanes_of_fusion(e, &fusion), NULL);
         strip_next(&piece);) {
        Evaluation evaluation = evaluation_of(e, lanes_for(piece.count));
        LlvmValue sum = frame_variable_of(
            e, llvm_splat(e, LLVMConstNull(llvm_type(e, to->dtype)), evaluation.lanes.width));
        LongSum long_sum = long_sum_begin(e, to->dtype, operand->type->shape[axis], 1, &sum);
        Loop loop = loop_begin(e, llvm_i64(e, 0), llvm_i64(e, operand->type->shape[axis]), 1);
        point.at[inner] = coordinate_moved(piece.at, 0, 1);
        point.at[axis] = coordinate_of(e, loop.index);
        LlvmValue next = evaluate_vector(&evaluation, operand, &point);
        next = emit_binary(e, ELEMENTWISE_ADD, to->dtype, frame_read(e, sum), next);
        llvm_store(e, next, sum);
        memory_store(e, to, &point, evaluation.lanes, long_sum_with_total(&long_sum, 0, next), NULL);
        long_sum_step(&long_sum);
        loop_end(e, &loop);
    }
}

void emit_cumsum(Emitter *e, const Op *op, const Memory *to) {
    const Value *operand = ir_operand(op, 0);
    int axis = op->as.axis, inner = type_inner_axis(operand->type);
    Extents extents = emit_extents(e, operand);
    Point point = {0};
    Nest nest = nest_begin(e, &extents, ~(1U << axis | 1U << inner), &point);
    if (axis == inner)
        scan_along_lanes(e, operand, to, point, axis);
    else
        scan_across_lanes(e, operand, to, point, axis, inner);
    nest_end(e, &nest);
}
