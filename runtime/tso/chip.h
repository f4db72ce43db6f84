// The simulated chips, and every constant of the timing model. docs/simulator.md says where each comes from.
#ifndef TSO_CHIP_H
#define TSO_CHIP_H

#include <stdbool.h>
#include <stdint.h>

enum {
    CHIP_SUBCORES = 16,                           // vector subcores in a SparseCore
    CHIP_MAX_CORES = 2 + 4 * (1 + CHIP_SUBCORES), // TensorCores, and the subcores of SparseCores
    CHIP_MAX_DEVICES = 256,
    CHIP_SUBLANES = 8,
    CHIP_LANES = 128,
    CHIP_SMEM_BYTES = 1 << 20,
};

// Costs in cycles, the same on every chip. A register is 8 sublanes x 128 lanes x 32 bits.
#define CYCLES_SCALAR 0.5      // a scalar instruction
#define CYCLES_SCALAR_VMEM 8.0 // a scalar read from VMEM, or stored there
#define CYCLES_MOVE 0.5        // a register from VMEM to VMEM
#define CYCLES_CROSS_LANE 2.0  // moving a register's elements among its lanes
#define CYCLES_STEP 320.0      // what a grid step costs besides its instructions
#define LATENCY_VECTOR 2.0     // from an instruction's first operands to its first results
#define LATENCY_CROSS_LANE 80.0
#define LATENCY_MXU 128.0
#define PASSES_F32 6 // of the MXU, for a product that keeps the precision of f32
#define SECONDS_DMA_LATENCY 250e-9
#define SECONDS_HOP 1e-6 // from a device to its neighbour

// The vector unit's slots that an operation takes for each register; simple arithmetic takes one.
enum { SLOTS_EXPONENTIAL = 3, SLOTS_DIVISION = 4, SLOTS_EXPANDED = 24 }; // the last: sin, or integer division

typedef struct Chip {
    const char *name;
    int cores, sparse_cores;
    int mxu_size;
    int vector_slots;                       // operations on registers that start in a cycle
    bool has_tall_tiles;                    // of 16 rows for 16-bit types
    int64_t vmem_bytes, default_vmem_limit; // for each core
    double hbm_bytes, hertz;
    double hbm_rate, bf16_rate, int8_rate, int4_rate,
        fp8_rate;     // bytes and operations a second, for the whole chip
    double link_rate; // bytes a second, one way along one link to another chip
} Chip;

// What a fork starts. Objects store these numbers.
typedef enum CoreKind {
    CORE_TENSOR,
    CORE_SPARSE_SCALAR,
    CORE_SPARSE_VECTOR,
    CORE_MIXED,
    CORE_KIND_COUNT
} CoreKind;

static inline int chip_count_cores(const Chip *chip, CoreKind kind) {
    if (kind == CORE_MIXED)
        return chip->cores + chip->sparse_cores * (1 + CHIP_SUBCORES);
    return kind == CORE_TENSOR ? chip->cores
                               : chip->sparse_cores * (kind == CORE_SPARSE_VECTOR ? CHIP_SUBCORES : 1);
}

// NULL past the last.
const Chip *chip_at(int index);
// NULL if there is none of that name; a NULL name finds the default.
const Chip *chip_find(const char *name);

#endif
