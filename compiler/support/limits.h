// Every limit on the compiler's input. Going past one is a [limit] error.
#ifndef SUPPORT_LIMITS_H
#define SUPPORT_LIMITS_H

#include "numeric/dtype.h"

#define LIMIT_RANK DTYPE_MAX_RANK        // axes of a tile, a ref or a grid
#define LIMIT_EXTENT INT64_C(0x7FFFFFFF) // positions along one axis
#define LIMIT_TILE_ELEMENTS (1 << 28)    // elements of one value, block or kernel scratch
#define LIMIT_MESH_CORES 256             // cores of one @mesh

#endif
