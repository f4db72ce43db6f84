// Turns --cpu and --triple into targets. LLVM's C API cannot list a named CPU's features, hence the table.
#include "targets/cpu/processor.h"

#include "cpu/calls.h"

#include <limits.h>
#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

enum {
    V2 = TILE_FEATURE_SSE4,
    V3 = V2 | TILE_FEATURE_AVX2,
    V4 = V3 | TILE_FEATURE_AVX512,
};

static const struct Family {
    bool is_x86;
    int features;
    const char *names;
} FAMILIES[] = {
    {true, 0, "x86-64 core2"},
    {true, V2, "x86-64-v2 nehalem westmere sandybridge ivybridge silvermont goldmont tremont"},
    {true, V3, "x86-64-v3 haswell broadwell skylake znver1 znver2 znver3"},
    {true, V3 | TILE_FEATURE_AVX_VNNI, "alderlake raptorlake meteorlake arrowlake lunarlake sierraforest"},
    {true, V4, "x86-64-v4 skylake-avx512 cannonlake"},
    {true, V4 | TILE_FEATURE_VNNI,
     "cascadelake cooperlake icelake-client icelake-server tigerlake rocketlake sapphirerapids emeraldrapids "
     "graniterapids"},
    {true, V4 | TILE_FEATURE_VNNI | TILE_FEATURE_BF16, "znver4"},
    {false, 0, "generic cortex-a53 cortex-a57 cortex-a72 cortex-a73"},
    {false, TILE_FEATURE_DOTPROD,
     "cortex-a55 cortex-a76 cortex-a78 cortex-x1 neoverse-n1 ampere1 apple-m1 apple-m2 apple-m3"},
    {false, TILE_FEATURE_DOTPROD | TILE_FEATURE_BF16, "neoverse-n2 neoverse-v1 neoverse-v2"},
};

static const char *take_message(Arena *arena, char *message) {
    const char *copy = arena_string(arena, message, strlen(message));
    LLVMDisposeMessage(message);
    return copy;
}

static const struct Family *family_of(bool is_x86, const char *name) {
    size_t length = strlen(name);
    for (int i = 0; length && !strchr(name, ' ') && i < COUNT_OF(FAMILIES); i++)
        for (const char *at = FAMILIES[i].names; FAMILIES[i].is_x86 == is_x86 && (at = strstr(at, name));
             at++)
            if ((at == FAMILIES[i].names || at[-1] == ' ') && (at[length] == ' ' || at[length] == 0))
                return &FAMILIES[i];
    return NULL;
}

// The instructions are those of a level and a few extensions, which is just what tile_rt_features can vouch
// for at run time. The name only tunes.
static Processor describe(Arena *arena, const char *name, const char *tune, bool is_x86, int needs) {
    // Intel's vdpbf16ps does no more products in a cycle than its multiply-adds of f32; AMD's does twice as
    // many.
    bool is_amd = strncmp(tune, "znver", strlen("znver")) == 0;
    if (is_x86 && !is_amd)
        needs &= ~TILE_FEATURE_BF16;
    bool bf16 = needs & TILE_FEATURE_BF16;
    Processor processor = {
        .name = name, .tune = tune, .needs = needs, .vector_bytes = 16, .multiplies_bf16 = bf16};
    // On Intel's servers, prefetching by software makes a loop along any row up to a third faster. AMD's
    // cores with AVX-512 outrun their prefetcher in rows of under a page, and cope well with half-written
    // lines.
    bool has_avx512 = needs & TILE_FEATURE_AVX512;
    processor.streamed_row_bytes = !has_avx512 ? 1 << 10 : is_amd ? 4 << 10 : INT_MAX;
    processor.nontemporal_row_bytes = has_avx512 && is_amd ? 128 : 512;
    if (!is_x86) {
        processor.architecture = ARCHITECTURE_AARCH64;
        processor.vector_constraint = "w";
        processor.has_nan_extrema = true;
        processor.cpu = "generic";
        processor.features = arena_format(arena, "+neon%s%s", needs & TILE_FEATURE_DOTPROD ? ",+dotprod" : "",
                                          bf16 ? ",+bf16" : "");
        processor.registers = 32;
        processor.converts_halves = true;
        return processor;
    }
    processor.architecture = ARCHITECTURE_X86;
    processor.vector_constraint = "v";
    int level = needs & TILE_FEATURE_AVX512 ? 4 : needs & TILE_FEATURE_AVX2 ? 3 : needs ? 2 : 1;
    processor.cpu = level > 1 ? arena_format(arena, "x86-64-v%d", level) : "x86-64";
    processor.features = bf16                            ? "+avx512vnni,+avx512bf16"
                         : needs & TILE_FEATURE_VNNI     ? "+avx512vnni"
                         : needs & TILE_FEATURE_AVX_VNNI ? "+avxvnni"
                                                         : "";
    if (needs & TILE_FEATURE_VBMI)
        processor.features =
            arena_format(arena, "+avx512vbmi%s%s", *processor.features ? "," : "", processor.features);
    processor.vector_bytes = level == 4 ? 64 : level == 3 ? 32 : 16;
    processor.registers = level == 4 ? 32 : 16;
    processor.converts_halves = level >= 3;
    processor.masks_accesses = processor.scales_by_powers = level == 4;
    return processor;
}

static const char *unknown_cpu(Arena *arena, bool is_x86, const char *name) {
    Text text = {.arena = arena};
    text_format(&text, "unknown CPU '%s' for %s; the choices are native", name,
                is_x86 ? "x86-64" : "AArch64");
    for (int i = 0; i < COUNT_OF(FAMILIES); i++)
        if (FAMILIES[i].is_x86 == is_x86)
            text_format(&text, " %s", FAMILIES[i].names);
    return text_string(&text);
}

static void insert_by_rank(Arena *arena, Processors *processors, Processor processor) {
    VEC_PUSH(arena, &processors->list, processor);
    Processor *items = processors->list.items;
    int at = processors->list.count - 1;
    for (; at > 0 && (items[at - 1].vector_bytes - processor.vector_bytes) * 256 + items[at - 1].needs <
                         processor.needs;
         at--)
        items[at] = items[at - 1];
    items[at] = processor;
}

static bool has_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

const char *processors_choose(Arena *arena, const CpuOptions *options, Processors *processors) {
    const char *host = take_message(arena, LLVMGetDefaultTargetTriple());
    const char *triple =
        options->triple ? take_message(arena, LLVMNormalizeTargetTriple(options->triple)) : host;
    bool is_x86 = has_prefix(triple, "x86_64-"), is_host = is_x86 == has_prefix(host, "x86_64-");
    if ((!is_x86 && !has_prefix(triple, "aarch64-")) || !strstr(triple, "-linux") || strstr(triple, "32"))
        return arena_format(arena, "cannot make code for '%s'; try x86_64-linux-gnu or aarch64-linux-gnu",
                            options->triple ? options->triple : host);
    *processors = (Processors){.triple = triple, .baseline = is_x86 ? "x86-64" : "generic"};
    for (const char *at = options->cpus ? options->cpus : "native"; at;) {
        const char *comma = strchr(at, ',');
        const char *name = arena_string(arena, at, comma ? (size_t)(comma - at) : strlen(at));
        at = comma ? comma + 1 : NULL;
        bool is_native = strcmp(name, "native") == 0;
        const struct Family *family = family_of(is_x86, is_native ? processors->baseline : name);
        if (!family)
            return unknown_cpu(arena, is_x86, name);
        const char *tune = is_native || has_prefix(name, "x86-64") ? "generic" : name;
        int needs = family->features;
        if (is_native && is_host) {
            tune = take_message(arena, LLVMGetHostCPUName());
            needs = (int)tile_rt_features();
        }
        insert_by_rank(arena, processors, describe(arena, name, tune, is_x86, needs));
    }
    return NULL;
}

const char *cpu_check_options(Arena *arena, const CpuOptions *options) {
    Processors processors;
    return processors_choose(arena, options, &processors);
}

const char *cpu_check_runnable(Arena *arena, const CpuOptions *options) {
    Processors processors, host;
    if (!options->cpus && !options->triple)
        return NULL;
    const char *problem = processors_choose(arena, options, &processors);
    if (problem || (problem = processors_choose(arena, &(CpuOptions){0}, &host)))
        return problem;
    if (strcmp(processors.baseline, host.baseline) != 0)
        return arena_format(arena, "code for %s cannot run on this processor; leave out --triple",
                            options->triple);
    for (int i = 0; i < processors.list.count; i++)
        if (!(processors.list.items[i].needs & ~host.list.items[0].needs))
            return NULL;
    return arena_format(arena, "this processor cannot run code for %s; leave out --cpu, or add an older one",
                        options->cpus);
}
