// What the shared emitters may ask of the processor that they write for.
#ifndef CODEGEN_PROCESSOR_H
#define CODEGEN_PROCESSOR_H

#include <stdbool.h>

typedef enum Architecture { ARCHITECTURE_X86, ARCHITECTURE_AARCH64, ARCHITECTURE_PTX } Architecture;

typedef struct Processor {
    const char *name;
    const char *cpu, *tune, *features; // as LLVM spells them
    int needs;                         // TILE_FEATURE_ bits
    Architecture architecture;
    int vector_bytes, registers;
    int streamed_row_bytes;    // the shortest rows of a larger array along which its own prefetcher keeps up
    int nontemporal_row_bytes; // the shortest that are stored past the caches: their ends leave lines half
                               // written
    const char *vector_constraint; // a vector register, in inline assembly
    bool converts_halves;          // has instructions between f16 and f32
    bool multiplies_bf16;          // has a dot product of bf16 that is faster than widening to f32
    bool masks_accesses;           // has fast masked loads and stores, for elements of every size
    bool has_nan_extrema;          // has a minimum and a maximum that propagate NaN
    bool scales_by_powers;         // has AVX-512's vscalefps, and its look-up in a table of 32 f32
    bool lacks_libm;               // soft_libm.c stands in
} Processor;

#endif
