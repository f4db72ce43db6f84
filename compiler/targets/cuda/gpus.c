// Turns --gpu into what the code may rely on.
#include "targets/cuda/gpus.h"

#include "support/integer.h"

// A plain name also stands for the later devices that run its code, and the least of those has 99 KiB.
enum { PORTABLE_SHARED_BYTES = 99 << 10, HOPPER_SHARED_BYTES = 227 << 10 };

const Gpu HOPPER = {90, HOPPER_SHARED_BYTES, true};

int64_t hopper_shared_bytes(int resident) {
    enum { BLOCK_OVERHEAD_BYTES = 1 << 10 }; // that the hardware takes for each
    return (HOPPER_SHARED_BYTES + BLOCK_OVERHEAD_BYTES) / resident - BLOCK_OVERHEAD_BYTES;
}

static const struct {
    const char *name;
    int capability;
    bool is_hopper;
} GPUS[] = {{"sm_80", 80, false}, {"sm_86", 86, false}, {"sm_87", 87, false},  {"sm_89", 89, false},
            {"sm_90", 90, false}, {"sm_90a", 90, true}, {"sm_100", 90, false}, {"sm_120", 90, false}};

typedef struct Choice {
    Gpu common;
    bool has_hopper;
    const char *problem;
} Choice;

static const char *unknown_gpu(Arena *arena, const char *name, int length) {
    Text text = {.arena = arena};
    text_format(&text, "unknown GPU '%.*s'; the choices are", length, name);
    for (int i = 0; i < COUNT_OF(GPUS); i++)
        text_format(&text, " %s", GPUS[i].name);
    return text_string(&text);
}

static Choice choose(Arena *arena, const CudaOptions *options) {
    Choice choice = {.common = HOPPER};
    for (const char *at = options->gpus ? options->gpus : "sm_80,sm_90a";; at++) {
        size_t length = strcspn(at, ",");
        int i = 0;
        while (i < COUNT_OF(GPUS) &&
               (strlen(GPUS[i].name) != length || strncmp(GPUS[i].name, at, length) != 0))
            i++;
        if (i == COUNT_OF(GPUS))
            return (Choice){.problem = unknown_gpu(arena, at, (int)length)};
        choice.has_hopper |= GPUS[i].is_hopper;
        if (!GPUS[i].is_hopper)
            choice.common =
                (Gpu){(int)least(choice.common.capability, GPUS[i].capability), PORTABLE_SHARED_BYTES, false};
        at += length;
        if (!*at)
            return choice;
    }
}

const char *cuda_check_options(Arena *arena, const CudaOptions *options) {
    if (options->warps &&
        (!is_power_of_two(options->warps) || options->warps * WARP_THREADS > 1 << MAX_THREAD_BITS))
        return "a thread block has 1, 2, 4, 8, 16 or 32 warps";
    if (options->stages < 0 || options->stages > MOST_STAGES)
        return arena_format(arena, "a pipeline has from 1 to %d stages", MOST_STAGES);
    if (options->cluster > 2)
        return "a cluster has 1 or 2 thread blocks";
    return choose(arena, options).problem;
}

Gpu gpu_of(Arena *arena, const CudaOptions *options) {
    return choose(arena, options).common;
}

bool gpus_have_hopper(Arena *arena, const CudaOptions *options) {
    return choose(arena, options).has_hopper;
}
