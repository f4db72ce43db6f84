// Stores of tiles whose rows are a few elements long, such as pixels. A vector holds several rows, and begins
// wherever the last one ended:
//
//     [r g b r g b r g] [b r g b r g b r] [g b r g b r g b]
#include "codegen/arithmetic.h"
#include "targets/cpu/loops/nest.h"
#include "targets/cpu/loops/patch.h"
#include "targets/cpu/loops/prefetch.h"
#include "targets/cpu/loops/shuffle.h"

enum {
    LONGEST_ROW = 8,
    LEAST_ROWS = 16,
    LEAST_STORED_BYTES = 16, // of a vector: a shuffle of fewer costs as much
    MOST_COST = 64,          // of the fused expression, which is emitted once for each element of a row
};

bool loads_have_constant_strides(const Emitter *e, const Fusion *fusion) {
    for (int i = 0; i < fusion->loads.count; i++) {
        const Op *load = fusion->loads.items[i]->op;
        const Memory *memory = memory_of_ref(e, ir_operand(load, 0));
        if (ir_mask(load) || !shuffle_takes(e, memory->dtype))
            return false;
        for (int axis = (int)greatest(memory->rank - 2, 0); axis < memory->rank; axis++)
            if (!LLVMIsAConstantInt(memory->strides[axis]))
                return false;
    }
    return true;
}

// `count` elements from the `first`-th of the rows at `start`.
static void store_elements(Emitter *e, const Store *store, const Point *start, int first, int count) {
    int inner = store->inner_axis, length = (int)store->extents.shape[inner];
    Lanes lanes = lanes_for(count);
    Point *points = ARENA_ARRAY(e->arena, Point, lanes.width), source = {0}, place = *start;
    for (int axis = 0; axis <= inner; axis++)
        source.at[axis] = coordinate_add(e, store->origin.at[axis], start->at[axis]);
    for (int lane = 0; lane < lanes.width; lane++) {
        int element = first + (int)least(lane, count - 1);
        points[lane] = source;
        points[lane].at[inner - 1].offset += element / length;
        points[lane].at[inner].offset += element % length;
    }
    PatchEvaluation evaluation = patch_evaluation_of(e, lanes_for(1));
    LlvmValue code = patch_evaluate(&evaluation, store->value, points, lanes.width);
    place.at[inner] = (Coordinate){.offset = first, .step = 1};
    memory_store(e, &store->to, &place, lanes,
                 emit_convert(e, code, store->value->type->dtype, store->to.dtype), NULL);
}

bool emit_short_rows(Emitter *e, const Store *store, const Fusion *fusion) {
    const Extents *extents = &store->extents;
    int inner = store->inner_axis;
    int64_t length = extents->shape[inner];
    if (inner < 1 || inner != extents->rank - 1 || length < 2 || length > LONGEST_ROW ||
        extents->shape[inner - 1] < LEAST_ROWS || store->mask || fusion->cost > MOST_COST ||
        !shuffle_takes(e, store->to.dtype) || !llvm_equals(store->to.strides[inner], 1) ||
        !llvm_equals(store->to.strides[inner - 1], length) || !loads_have_constant_strides(e, fusion))
        return false;
    int lanes =
        (int)greatest(native_lanes(e, fusion->widest), LEAST_STORED_BYTES / dtype_size(store->to.dtype));
    int rows = (int)greatest(lanes / (length & -length), 1);
    EMITTER_REMARK(e, "vector", "rows of %d are shuffled into vectors of %d", (int)length, lanes);
    Point point = {0};
    Nest nest = nest_begin(e, extents, ~(3U << (inner - 1)), &point);
    for (StripLoop strip = strip_mine(e, extents->shape[inner - 1], rows, extents->bounds[inner - 1]);
         strip_next(&strip);) {
        point.at[inner - 1] = strip.at;
        prefetch_step(e, rows * length);
        for (int first = 0; first < strip.count * length; first += lanes)
            store_elements(e, store, &point, first, (int)least(lanes, strip.count * length - first));
    }
    nest_end(e, &nest);
    return true;
}
