// Sweeps over a thread's points, and the nests of stores and scatters.
#include "targets/cuda/device/nest.h"

// Loads of this many vectors are issued before the first is stored, to keep memory busy.
enum { VECTORS_IN_FLIGHT = 8, COSTLY_FUSION = 32 };

ThreadNest thread_nest_of(Device *device, const Op *op) {
    ThreadNest nest = {.device = device,
                       .uses = nest_uses_of(device->emitter.arena, op),
                       .layout = op->layout ? *op->layout : layout_replicated(device->thread_bits)};
    unsigned taken = nest.uses.lane_axis < 0 ? 0 : layout_position_bits(&nest.layout, nest.uses.lane_axis);
    nest.width = taken ? (int)least(nest.uses.vector, taken & -taken) : nest.uses.vector;
    for (int i = 0; i < nest.uses.uses.count; i++) {
        const RefUse *use = &nest.uses.uses.items[i];
        if (device_ref(device, use->ref)->array->space != IN_REGISTERS)
            continue;
        for (int axis = 0; axis < use->ref->type->rank; axis++)
            if (use->kind == USE_LEFT && use->axes[axis] == nest.uses.domain->rank - 1)
                nest.unrolls_depth = true;
            else if (use->axes[axis] >= 0)
                nest.unrolled |= 1U << use->axes[axis];
    }
    if (op->opcode != OP_ASYNC_COPY)
        device_order_nest(device, &nest.uses);
    return nest;
}

// Each is computed once, at the kernel's start. Bits that are neighbours in both numbers move together.
LlvmValue thread_offset(Device *device, const ThreadLayout *layout, int axis, unsigned thread_bits) {
    Emitter *e = &device->emitter;
    unsigned by_shift[32 + MAX_THREAD_BITS] = {0}; // the thread's bits, by how far left they move
    Text name = {.arena = e->arena};
    for (int i = 0; i < layout->thread_bits; i++)
        if (thread_bits >> i & 1 && layout->threads[i].axis == axis) {
            by_shift[MAX_THREAD_BITS + layout->threads[i].bit - i] |= 1U << i;
            text_format(&name, "%d>%d ", i, layout->threads[i].bit);
        }
    const char *key = name.length ? context_name(e->context, text_string(&name)) : NULL;
    if (!key || map_get(&device->thread_offsets, key))
        return key ? map_get(&device->thread_offsets, key) : NULL;
    LLVMBasicBlockRef current = frame_visit(e, e->frame->entry, NULL);
    LlvmValue offset = NULL;
    for (int i = 0; i < COUNT_OF(by_shift); i++) {
        if (!by_shift[i])
            continue;
        LlvmValue bits = llvm_and_integer(e, device->thread, by_shift[i]);
        bits = i >= MAX_THREAD_BITS ? llvm_shift_left(e, bits, i - MAX_THREAD_BITS)
                                    : llvm_shift_right(e, bits, MAX_THREAD_BITS - i);
        device_assume_multiple(device, bits, (int64_t)by_shift[i] << i >> MAX_THREAD_BITS);
        offset = offset ? llvm_or(e, offset, bits) : bits;
    }
    offset = llvm_resize(e, offset, e->i64, false);
    frame_visit(e, current, NULL);
    map_put(e->arena, &device->thread_offsets, key, offset);
    return offset;
}

Coordinate thread_field(Device *device, unsigned thread_bits, int64_t scale) {
    ThreadLayout layout = layout_replicated(device->thread_bits);
    for (int i = 0, next = __builtin_ctzll((uint64_t)scale); i < device->thread_bits; i++)
        if (thread_bits >> i & 1) {
            layout.threads[i].axis = 0;
            layout.threads[i].bit = next++;
        }
    return (Coordinate){.base = thread_offset(device, &layout, 0, thread_bits)};
}

// Opens the loop along one axis, if it needs one, and returns the points of a pass.
static Sweep sweep_axis(const ThreadNest *nest, int axis, int most) {
    Emitter *e = &nest->device->emitter;
    int64_t extent = nest->uses.domain->shape[axis], threads = layout_position_bits(&nest->layout, axis);
    int64_t width = axis == nest->uses.lane_axis ? nest->width : 1;
    int64_t period =
        greatest(greatest(round_up_to_power_of_two(threads + 1), width), nest->least_periods[axis]);
    int64_t periods = divide_up(extent, period),
            per_period = period / width >> __builtin_popcountll((uint64_t)threads);
    int64_t together = nest->unrolled >> axis & 1 ? periods : greatest(least(periods, most / per_period), 1);
    while (periods % together)
        together--;
    Loop loop = loop_begin(e, llvm_i64(e, 0), llvm_i64(e, periods * period), together * period);
    Sweep sweep = {.loops = {{loop}, 1}, .repeats = together < periods};
    device_assume_multiple(nest->device, loop.index, period);
    Coordinate first =
        coordinate_add(e, (Coordinate){.base = thread_offset(nest->device, &nest->layout, axis, ~0U)},
                       coordinate_of(e, loop.index));
    for (int64_t offset = 0; offset < least(together * period, extent); offset += width) {
        if (offset & threads)
            continue;
        NestPoint at = {.is_inside = device_true(nest->device)};
        at.point.at[axis] = coordinate_moved(first, offset, width > 1);
        if ((periods - together) * period + offset + threads >= extent)
            at.is_inside =
                llvm_compare_with(e, LLVMIntSLT, llvm_resize(e, first.base, e->i32, true), extent - offset);
        VEC_PUSH(e->arena, &sweep.points, at);
    }
    return sweep;
}

NestPoint nest_point_join(const ThreadNest *nest, const NestPoint *a, const NestPoint *b) {
    Emitter *e = &nest->device->emitter;
    NestPoint both = {.is_inside = ptx_both(e, a->is_inside, b->is_inside)};
    for (int axis = 0; axis < nest->uses.domain->rank; axis++)
        both.point.at[axis] = coordinate_add(e, a->point.at[axis], b->point.at[axis]);
    return both;
}

// The inner axes are unrolled first, but the outer ones' loops have to be opened first.
Sweep sweep_begin(const ThreadNest *nest, unsigned axes, int most) {
    const Type *domain = nest->uses.domain;
    Arena *arena = nest->device->emitter.arena;
    Sweep sweep = {0};
    VEC_PUSH(arena, &sweep.points, (NestPoint){.is_inside = device_true(nest->device)});
    for (int axis = 0; axis < domain->rank; axis++) {
        if (!(axes >> axis & 1))
            continue;
        int64_t others = sweep.points.count;
        for (int inner = axis + 1; inner < domain->rank; inner++)
            if (axes >> inner & 1)
                others *= layout_registers_along(&nest->layout, domain, inner) /
                          (inner == nest->uses.lane_axis ? nest->width : 1);
        Sweep own = sweep_axis(nest, axis, (int)(most / others)), outer = sweep;
        sweep = (Sweep){.loops = outer.loops, .repeats = outer.repeats || own.repeats};
        sweep.loops.loops[sweep.loops.count++] = own.loops.loops[0];
        for (int i = 0; i < outer.points.count; i++)
            for (int j = 0; j < own.points.count; j++)
                VEC_PUSH(arena, &sweep.points,
                         nest_point_join(nest, &outer.points.items[i], &own.points.items[j]));
    }
    return sweep;
}

void sweep_end(const ThreadNest *nest, const Sweep *sweep) {
    nest_end(&nest->device->emitter, &sweep->loops);
    nest->device->is_active = device_true(nest->device);
}

Evaluation evaluation_at(Device *device, int width, LlvmValue is_active) {
    device->is_active = is_active;
    return evaluation_of(&device->emitter, lanes_for(width));
}

unsigned nest_copy_bits(const ThreadNest *nest) {
    return ((1U << nest->layout.thread_bits) - 1) & ~layout_thread_bits(&nest->layout, ~0U);
}

LlvmValue nest_writes(const ThreadNest *nest, const DeviceRef *ref, const NestPoint *point,
                      unsigned copy_bits) {
    Emitter *e = &nest->device->emitter;
    if (!copy_bits || ref->array->space == IN_REGISTERS)
        return point->is_inside;
    return ptx_both(e, point->is_inside,
                    llvm_compare_with(e, LLVMIntEQ, llvm_and_integer(e, nest->device->thread, copy_bits), 0));
}

// Whether two of a thread's vectors, and the same two of the next lane's, make two of twice the width. In a
// product's layout four lanes share a row, and if their vectors are narrow they fill only half a sector of
// it.
static bool can_trade(const ThreadNest *nest, const DeviceRef *to, const NestPoint pair[2]) {
    enum { SECTOR_BYTES = 32 };
    int axis = nest->uses.lane_axis, bytes = nest->width * dtype_size(to->dtype);
    unsigned lanes = layout_thread_bits(&nest->layout, 1U << axis) & (WARP_THREADS - 1);
    if (to->array->space != IN_GLOBAL || bytes != 4 || bytes << __builtin_popcount(lanes) >= SECTOR_BYTES ||
        nest->layout.threads[0].axis != axis || 1 << nest->layout.threads[0].bit != nest->width ||
        !llvm_equals(pair[0].is_inside, -1) || !llvm_equals(pair[1].is_inside, -1))
        return false;
    for (int other = 0; other < to->rank; other++)
        if (other != axis && pair[0].point.at[other].offset != pair[1].point.at[other].offset)
            return false;
    return true;
}

// The even lane stores both first vectors, and the odd lane both second ones.
static void store_traded(const ThreadNest *nest, const DeviceRef *to, const NestPoint pair[2],
                         const LlvmValue vectors[2]) {
    Device *device = nest->device;
    Emitter *e = &device->emitter;
    int axis = nest->uses.lane_axis, width = nest->width;
    LlvmValue is_odd = llvm_resize(e, device->thread, e->i1, false);
    LlvmValue first = ptx_pack(e, vectors[0], 0, width), second = ptx_pack(e, vectors[1], 0, width);
    LlvmValue traded = ptx_shuffle_xor(e, llvm_select(e, is_odd, first, second), 1);
    LlvmValue words = LLVMGetPoison(LLVMVectorType(e->i32, 2));
    words = llvm_with_lane(e, words, 0, llvm_select(e, is_odd, traded, first));
    words = llvm_with_lane(e, words, 1, llvm_select(e, is_odd, second, traded));
    Point point = pair[0].point;
    LlvmValue even = llvm_and_integer(e, point.at[axis].base, -2 * (int64_t)width);
    LlvmValue further = llvm_select(
        e, is_odd, llvm_i64(e, pair[1].point.at[axis].offset - point.at[axis].offset), llvm_i64(e, 0));
    point.at[axis] =
        (Coordinate){.base = llvm_add(e, even, further), .offset = point.at[axis].offset, .step = 1};
    LLVMTypeRef type = LLVMVectorType(llvm_type(e, to->dtype), 2 * (unsigned)width);
    device_store(device, to, &point, 2 * width, LLVMBuildBitCast(e->builder, words, type, ""), NULL);
}

void nest_store_vectors(const ThreadNest *nest, const DeviceRef *to, const NestPoint *points,
                        const LlvmValue *vectors, int count) {
    for (int i = 0; i < count; i++) {
        nest->device->is_active = nest_writes(nest, to, &points[i], nest_copy_bits(nest));
        if (i + 1 < count && to->dtype != DTYPE_BOOL && can_trade(nest, to, points + i)) {
            store_traded(nest, to, points + i, vectors + i);
            i++;
        } else {
            device_store(nest->device, to, &points[i].point, nest->width, vectors[i], NULL);
        }
    }
}

static void store_points(const ThreadNest *nest, const NestPoint *points, int count) {
    Device *device = nest->device;
    const Op *op = nest->uses.op;
    const DeviceRef *to = device_ref(device, ir_operand(op, 0));
    LlvmValue values[VECTORS_IN_FLIGHT], masks[VECTORS_IN_FLIGHT], writes[VECTORS_IN_FLIGHT];
    for (int i = 0; i < count; i++) {
        writes[i] = nest_writes(nest, to, &points[i], nest_copy_bits(nest));
        Evaluation evaluation = evaluation_at(device, nest->width, writes[i]);
        values[i] = evaluate_at(&evaluation, ir_operand(op, 1), &points[i].point);
        masks[i] = ir_mask(op) ? evaluate_at(&evaluation, ir_mask(op), &points[i].point) : NULL;
    }
    if (!ir_mask(op))
        nest_store_vectors(nest, to, points, values, count);
    for (int i = 0; ir_mask(op) && i < count; i++) {
        device->is_active = writes[i];
        device_store(device, to, &points[i].point, nest->width, values[i], masks[i]);
    }
}

void nest_emit_store(Device *device, const Op *op) {
    if (!type_count(ir_operand(op, 1)->type))
        return;
    ThreadNest nest = thread_nest_of(device, op);
    if (nest.uses.root && nest.uses.root->opcode == OP_DOT) {
        nest_emit_product(&nest);
    } else if (nest.uses.root) {
        nest_emit_reduction(&nest, device_ref(device, ir_operand(op, 0)));
    } else {
        bool is_costly = fusion_of(device->emitter.arena, ir_operand(op, 1)).cost > COSTLY_FUSION;
        Sweep sweep = sweep_begin(&nest, ~0U, is_costly ? 2 : VECTORS_IN_FLIGHT);
        for (int first = 0; first < sweep.points.count; first += VECTORS_IN_FLIGHT)
            store_points(&nest, sweep.points.items + first,
                         (int)least(sweep.points.count - first, VECTORS_IN_FLIGHT));
        sweep_end(&nest, &sweep);
    }
    // TMA and wgmma see a thread's stores only after this.
    if (ir_defined_by(ir_operand(op, 0), OP_PANELS))
        ptx(&device->emitter, PTX_ORDERED, NULL, "fence.proxy.async.shared::cta;", 0, NULL);
}

// Unless it is atomic, all that may go to one element is one thread's, which takes it in order.
void nest_emit_scatter(Device *device, const Op *op) {
    Emitter *e = &device->emitter;
    const Value *value = ir_operand(op, 1 + op->as.indexed.count);
    const DeviceRef *to = device_ref(device, ir_operand(op, 0));
    if (!type_count(value->type))
        return;
    ThreadNest nest = thread_nest_of(device, op);
    Sweep sweep = sweep_begin(&nest, ~0U, 1);
    for (const NestPoint *at = sweep.points.items; at < sweep.points.items + sweep.points.count; at++) {
        Evaluation evaluation =
            evaluation_at(device, nest.width, nest_writes(&nest, to, at, nest_copy_bits(&nest)));
        LlvmValue mask = ir_mask(op) ? evaluate_at(&evaluation, ir_mask(op), &at->point) : NULL;
        LlvmValue code = evaluate_vector(&evaluation, value, &at->point);
        Point target = evaluate_indexed(&evaluation, op, &at->point);
        if (scatter_is_atomic(op)) {
            device_atomic_add(device, to, &target, nest.width, code, mask);
            continue;
        }
        if (op->opcode == OP_SCATTER_ADD) {
            LlvmValue old = device_load(device, to, &target, nest.width, mask, NULL);
            code = emit_binary(e, ELEMENTWISE_ADD, to->dtype, llvm_splat(e, old, nest.width), code);
        }
        device_store(device, to, &target, nest.width, code, mask);
    }
    sweep_end(&nest, &sweep);
}
