// The processors that code can be made for, and what the loop nests need to know of each.
#ifndef CPU_TARGET_H
#define CPU_TARGET_H

#include "cpu/cpu.h"

typedef struct Target {
    const char *name;
    const char *cpu, *tune, *features; // as LLVM spells them
    int needs;                         // TILE_FEATURE_ bits
    bool is_x86;
    int vector_bytes, registers;
    bool converts_halves; // has instructions between f16 and f32
} Target;

typedef struct Targets {
    const char *triple;
    const char *baseline; // the CPU that all processors of the architecture can stand in for
    VEC(Target) list;     // the most capable first
} Targets;

// Returns NULL, or what is wrong with the options.
const char *targets_choose(Arena *arena, const CpuOptions *options, Targets *targets);

#endif
