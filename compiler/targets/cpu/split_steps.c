// Lets a grid with too few steps for the threads take more and shorter ones, along its separable axes. A
// shorter step needs no code of its own: it runs as one at the arrays' edge does, where only the first
// positions of each block count.
#include "analysis/separable.h"
#include "codegen/frame.h"
#include "cpu/calls.h"
#include "targets/cpu/region.h"

enum {
    LEAST_CYCLES_PER_BYTE = 1, // that a step writes, since a short step's blocks go through their buffers
    COPIED_BYTES_PER_CYCLE = 8,
    LANE_GRANULE = 64, // along a block's last axis, a step's length is whole vectors of any type
};

static double block_bytes(const Op *grid, bool are_written) {
    double bytes = 0;
    for (int i = 0; i < grid->as.grid->bindings.count; i++) {
        const Binding *binding = &grid->as.grid->bindings.items[i];
        const Type *type = ir_grid_block(grid, i)->type;
        if (binding->index_map && role_is_written(binding->role) == are_written)
            bytes += (double)type_fixed_count(type) * dtype_size(type->dtype);
    }
    return bytes;
}

// What the length of a step along an axis must be a multiple of; 0 if shorter steps would be no use, because
// some loop nest would do a whole block's work all the same.
static int64_t granule_of(const Emitter *e, const Op *grid, const Separable *separable) {
    int64_t granule = 1;
    for (int i = 0; i < separable->values.count; i++) {
        const Value *value = separable->values.items[i];
        int axis = separable_axis_of(separable, value), binding = 0;
        // A reduction groups the terms of its last few results in another way, so that a result would be
        // rounded differently on another number of threads. A power of two has no such remainder.
        if (ir_defined_by(value, OP_REDUCE) && dtype_is_float(value->type->dtype) &&
            separable->size != round_up_to_power_of_two(separable->size))
            return 0;
        if (!ir_grid_of_block(value, &binding) || !grid->as.grid->bindings.items[binding].index_map)
            continue;
        const Limit *limit = limit_of_block(e->arena, value, axis);
        bool is_used = dataflow_users(e->dataflow, value).count;
        if (!limit || (is_used && !limit_equal(limit, demand_of(e->demands, value).axes[axis])))
            return 0;
        if (axis == value->type->rank - 1 && type_count(value->type) > separable->size)
            granule = LANE_GRANULE;
    }
    return granule < separable->size ? granule : 0;
}

StepSplit split_plan(const Emitter *e, const Op *grid, double step_cycles) {
    StepSplit split = {0};
    if (!e->demands || step_cycles < block_bytes(grid, true) * LEAST_CYCLES_PER_BYTE)
        return split;
    for (int axis = 0; axis < grid->as.grid->parallel_count && split.count < TILE_MAX_SPLIT_AXES; axis++) {
        Separable separable;
        int64_t granule =
            separable_find(e->dataflow, grid, axis, &separable) ? granule_of(e, grid, &separable) : 0;
        if (granule)
            split.axes[split.count++] = (SplitAxis){axis, separable.size, granule, separable.extent};
    }
    return split;
}

static LlvmValue as_real(Emitter *e, LlvmValue count) {
    return llvm_cast(e, LLVMSIToFP, count, e->f64);
}

// The steps of a sequential axis, with one that crosses the arrays' edge counted by the part that is inside.
static LlvmValue filled_steps(Emitter *e, const Op *grid, int axis, LlvmValue steps) {
    const Value *index = ir_grid_body(grid)->arguments.items[axis];
    for (int i = 0; i < grid->as.grid->bindings.count; i++) {
        const Value *block = ir_grid_block(grid, i);
        for (int along = 0; along < block->type->rank; along++) {
            const Limit *limit = limit_of_block(e->arena, block, along);
            if (limit && limit->index == index)
                return llvm_fmul(e, as_real(e, emit_size(e, limit->extent, NULL)),
                                 LLVMConstReal(e->f64, 1 / (double)limit->size));
        }
    }
    return as_real(e, steps);
}

static LlvmValue field_of(Emitter *e, LlvmValue axes, int number, size_t offset) {
    return llvm_byte_offset(e, axes, (int64_t)((size_t)number * sizeof(TileSplitAxis) + offset));
}

void split_emit(Emitter *e, const Op *grid, const StepSplit *split, double step_cycles, LlvmValue *sizes) {
    if (!split->count)
        return;
    LlvmValue others = LLVMConstReal(e->f64, 1), cycles = LLVMConstReal(e->f64, step_cycles);
    LlvmValue edge_cycles = LLVMConstReal(e->f64, block_bytes(grid, false) / COPIED_BYTES_PER_CYCLE);
    LlvmValue axes = frame_variable(
        e, LLVMArrayType2(e->i64, (size_t)split->count * sizeof(TileSplitAxis) / sizeof(int64_t)));
    for (int axis = 0, number = 0; axis < grid->as.grid->axis_count; axis++) {
        if (number < split->count && split->axes[number].axis == axis) {
            const SplitAxis *along = &split->axes[number];
            llvm_store_words(e,
                             ARGUMENTS(emit_size(e, along->extent, NULL), llvm_i64(e, along->size),
                                       llvm_i64(e, along->granule), llvm_i64(e, along->size), sizes[axis]),
                             field_of(e, axes, number++, 0));
        } else if (axis < grid->as.grid->parallel_count) {
            others = llvm_fmul(e, others, as_real(e, sizes[axis]));
        } else {
            cycles = llvm_fmul(e, cycles, filled_steps(e, grid, axis, sizes[axis]));
        }
    }
    llvm_call_named(e, "tile_rt_split_steps", NULL,
                    ARGUMENTS(axes, llvm_i64(e, split->count), others, cycles, edge_cycles));
    for (int number = 0; number < split->count; number++) {
        int axis = split->axes[number].axis;
        const Value *index = ir_grid_body(grid)->arguments.items[axis];
        EMITTER_REMARK(e, "steps",
                       "if there are too few steps for the threads, those along '%s' are made shorter",
                       index->name ? index->name : "index");
        sizes[axis] = llvm_load(e, e->i64, field_of(e, axes, number, offsetof(TileSplitAxis, steps)));
        map_put(e->arena, &e->step_lengths, index,
                llvm_load(e, e->i64, field_of(e, axes, number, offsetof(TileSplitAxis, length))));
    }
}

void split_end(Emitter *e) {
    e->step_lengths = (Map){0};
}
