// Describes an array to Hopper's TMA.
#include "cuda/context.h"

enum { TMA_ALIGNMENT = 16, STRIDE_BITS = 40, PROMOTE_TO_128_BYTES = 2 };

static bool is_addressable(const TileCudaMap *map) {
    int64_t bits = map->address | map->axes[0].extent * map->element_bytes;
    bool fits = map->axes[0].stride_bytes == map->element_bytes;
    for (int axis = 0; axis < map->rank; axis++) {
        int64_t stride = map->axes[axis].stride_bytes;
        fits &= map->axes[axis].extent > 0 && stride > 0 && stride >> STRIDE_BITS == 0;
        bits |= axis ? stride : 0;
    }
    return fits && bits % TMA_ALIGNMENT == 0;
}

// The elements are only moved, so their type is the unsigned one of their size. A box's rows are as long as
// the span of its swizzle.
bool cuda_encode_map(const TileCudaMap *map, CudaTensorMap *encoded) {
    static const int UNSIGNED_TYPES[] = {[1] = 0, [2] = 1, [4] = 2, [8] = 4};
    uint64_t extents[TILE_CUDA_MAP_RANK], strides[TILE_CUDA_MAP_RANK];
    uint32_t box[TILE_CUDA_MAP_RANK], steps[TILE_CUDA_MAP_RANK];
    for (int axis = 0; axis < map->rank; axis++) {
        extents[axis] = (uint64_t)map->axes[axis].extent;
        strides[axis] = (uint64_t)map->axes[axis].stride_bytes;
        box[axis] = (uint32_t)map->axes[axis].box;
        steps[axis] = 1;
    }
    int swizzle = __builtin_ctzll((uint64_t)(map->axes[0].box * map->element_bytes / TMA_ALIGNMENT));
    return is_addressable(map) &&
           cuda.encode_map(encoded, UNSIGNED_TYPES[map->element_bytes], (uint32_t)map->rank,
                           (uint64_t)map->address, extents, strides + 1, box, steps, 0, swizzle,
                           PROMOTE_TO_128_BYTES, 0) == 0;
}
