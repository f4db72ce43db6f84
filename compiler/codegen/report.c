// Turns messages into the runtime's formats, and emits the ops that check.
#include "codegen/report.h"

#include "codegen/arithmetic.h"
#include "codegen/backend.h"
#include "core/error.h"
#include "ir/fault.h"
#include "tilert.h"

static LlvmValue span_text(Emitter *e, Span span, void (*print)(Text *, Span), const char *otherwise) {
    Text text = {.arena = e->arena};
    if (span.file)
        print(&text, span);
    return e->backend->text(e, span.file ? text_string(&text) : otherwise);
}

LlvmValue report_position(Emitter *e, Span span) {
    return span_text(e, span, source_print_position, "tilec");
}

LlvmValue report_excerpt(Emitter *e, Span span) {
    return span_text(e, span, source_print_excerpt, "");
}

const char *report_literal(Arena *arena, const char *text) {
    Text format = {.arena = arena};
    for (; *text; text++)
        text_append(&format, *text == '%' ? "%%" : text, 1 + (*text == '%'));
    return text_string(&format);
}

void report_add_word(RuntimeFormat *report, const char *hole, LlvmValue word) {
    text_add(&report->format, hole);
    VEC_PUSH(report->emitter->arena, &report->words, word);
}

const char *report_add_until_hole(RuntimeFormat *report, const char *message) {
    for (; *message; message++) {
        if (message[0] == '{' && message[1] == '}')
            return message + 2;
        message += (message[0] == '{' || message[0] == '}') && message[1] == message[0];
        text_append(&report->format, message, 1);
        text_add(&report->format, *message == '%' ? "%" : "");
    }
    return NULL;
}

static void add_message(RuntimeFormat *report, const char *message, int count, const Hole *holes) {
    Emitter *e = report->emitter;
    for (int i = 0; (message = report_add_until_hole(report, message)) && i < count; i++) {
        Dtype dtype = holes[i].dtype;
        bool is_real = dtype_is_float(dtype);
        report_add_word(report,
                        is_real                  ? "%f"
                        : dtype_is_signed(dtype) ? "%d"
                                                 : "%u",
                        emit_convert(e, holes[i].code, dtype, is_real ? DTYPE_F64 : DTYPE_I64));
    }
}

static Hole *holes_of(Emitter *e, int count, Value *const *values) {
    Hole *holes = ARENA_ARRAY(e->arena, Hole, count);
    for (int i = 0; i < count; i++)
        holes[i] = (Hole){scalar_of(e, values[i]), values[i]->type->dtype};
    return holes;
}

void report_fault(Emitter *e, LlvmValue position, LlvmValue excerpt, const Region *region, Message message,
                  int count, const Hole *holes) {
    RuntimeFormat report = {.emitter = e, .format.arena = e->arena};
    report_add_word(&report, "%s: error: ", position);
    add_message(&report, message.format, count, holes);
    add_message(&report, arena_format(e->arena, " [%s]\n", message.code), 0, NULL);
    report_add_word(&report, "%s", excerpt);
    Values indices = {0};
    const char *device = region ? fault_device(e->arena, region, &indices) : "";
    const char *step = region ? fault_grid_step(e->arena, region, &indices) : "";
    if (*device || *step)
        add_message(&report,
                    arena_format(e->arena, "note: %s%s%s%s%s", *device ? "on device " : "", device,
                                 *device && *step ? ", " : "", *step ? "at grid step " : "", step),
                    indices.count, holes_of(e, indices.count, indices.items));
    int status = fault_status(message.code) ? fault_status(message.code) : TILE_ERROR_ARGUMENT;
    e->backend->fault(e, status, text_string(&report.format), report.words);
}

void report_fault_if(Emitter *e, LlvmValue failed, Span span, const Region *region, Message message,
                     int count, const Hole *holes) {
    if (llvm_equals(failed, 0))
        return;
    LLVMBasicBlockRef after = flow_if_unlikely(e, failed);
    report_fault(e, report_position(e, span), report_excerpt(e, span), region, message, count, holes);
    LLVMPositionBuilderAtEnd(e->builder, after);
}

static void check_starts(Evaluation *evaluation, const Op *op, const Point *point) {
    Emitter *e = evaluation->emitter;
    LlvmValue extent = scalar_of(e, ir_operand(op, 1)),
              start = evaluate_at(evaluation, ir_operand(op, 0), point);
    LlvmValue mask = ir_mask(op) ? evaluate_at(evaluation, ir_mask(op), point) : LLVMConstAllOnes(e->i1);
    int lanes = (int)greatest(llvm_lanes(start), llvm_lanes(mask));
    // How many starts are allowed. A negative one compares as too large.
    LlvmValue room = llvm_add_integer(e, llvm_resize(e, extent, e->i64, true), 1 - op->as.message.reach);
    room = llvm_resize(e, llvm_maximum(e, room, llvm_i64(e, 0)), e->i32, false);
    start = llvm_splat(e, start, lanes);
    LlvmValue outside = llvm_and(e, llvm_compare(e, LLVMIntUGE, start, llvm_splat(e, room, lanes)),
                                 llvm_splat(e, mask, lanes));
    if (!lanes) {
        report_fault_if(e, outside, op->span, op->parent, op->as.message, 2,
                        (Hole[]){{start, DTYPE_I32}, {extent, DTYPE_I32}});
        return;
    }
    outside = llvm_and(e, outside, llvm_lane_mask(e, lanes, evaluation->lanes.active));
    LLVMBasicBlockRef after = flow_if_unlikely(e, llvm_any(e, outside));
    LlvmValue bits =
        LLVMBuildBitCast(e->builder, outside, LLVMIntTypeInContext(e->llvm, (unsigned)lanes), "");
    LlvmValue first = LLVMBuildExtractElement(
        e->builder, start, llvm_intrinsic(e, "llvm.cttz", ARGUMENTS(bits, LLVMConstNull(e->i1))), "");
    report_fault(e, report_position(e, op->span), report_excerpt(e, op->span), op->parent, op->as.message, 2,
                 (Hole[]){{first, DTYPE_I32}, {extent, DTYPE_I32}});
    LLVMPositionBuilderAtEnd(e->builder, after);
}

void emit_bounds(Emitter *e, const Op *op) {
    const Value *start = ir_operand(op, 0);
    Point point = {0};
    if (type_is_scalar(start->type)) {
        Evaluation evaluation = evaluation_of(e, lanes_for(1));
        check_starts(&evaluation, op, &point);
        return;
    }
    Extents extents = emit_extents(e, start);
    int inner = type_inner_axis(start->type);
    Nest nest = nest_begin(e, &extents, ~(1U << inner), &point);
    for (StripLoop piece = strip_mine(e, extents.shape[inner], native_lanes(e, 4), NULL);
         strip_next(&piece);) {
        Evaluation evaluation = evaluation_of(e, lanes_for(piece.count));
        point.at[inner] = coordinate_moved(piece.at, 0, 1);
        check_starts(&evaluation, op, &point);
    }
    nest_end(e, &nest);
}

void emit_check(Emitter *e, const Op *op) {
    int count = op->operands.count - 1;
    report_fault_if(e, llvm_not(e, scalar_of(e, ir_operand(op, 0))), op->span, op->parent, op->as.message,
                    count, holes_of(e, count, op->operands.items + 1));
}
