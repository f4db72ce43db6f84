// Every limit on the compiler's input. Going past one is a [limit] error.
#ifndef SUPPORT_LIMITS_H
#define SUPPORT_LIMITS_H

#include "numeric/dtype.h"

#define LIMIT_RANK DTYPE_MAX_RANK        // axes of a tile, a ref or a grid
#define LIMIT_EXTENT INT64_C(0x7FFFFFFF) // positions along one axis
#define LIMIT_TILE_ELEMENTS (1 << 28)    // elements of one value, block or kernel scratch
#define LIMIT_MESH_CORES 256             // cores of one @mesh, over all its @devices
#define LIMIT_BLOCK_BUFFERS 16           // buffers of one @block
#define LIMIT_SOURCE_BYTES (64 << 20)    // bytes of one source file
#define LIMIT_SYNTAX_NODES 3000000       // names, numbers and operators in one source file
#define LIMIT_NESTING 256                // brackets, blocks or imports inside one another
#define LIMIT_DEPTH 1000                 // expressions and statements inside one another, through calls too
#define LIMIT_UNROLL 65536               // passes of one @unroll loop
#define LIMIT_OPS 500000                 // ops of one module, after inlining and unrolling
#define LIMIT_CHECK_STEPS 5000000        // expressions and statements of one module, likewise
#define LIMIT_SIZE_TERMS 256             // terms of one run-time extent
#define LIMIT_CONST_BYTES (256 << 20)    // bytes of all constant arrays, and of working on one
#define LIMIT_CONST_WORK 200000000       // element operations to compute one constant
#define LIMIT_DIAGNOSTICS 50             // errors, or warnings, that are shown
#define LIMIT_REMARKS 2000               // that one stage shows

#endif
