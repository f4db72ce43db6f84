// What the processor and the operating system support.
#include "cpu/calls.h"

#include <stdatomic.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_all(unsigned word, unsigned bits) {
    return (word & bits) == bits;
}

static int detect(void) {
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xE6, AVX_VNNI = 1 << 4, AVX512_BF16 = 1 << 5 };
    unsigned eax = 0, ebx = 0, edx = 0, basic = 0, extended = 0, seven_b = 0, seven_c = 0, saved = 0;
    __get_cpuid(1, &eax, &ebx, &basic, &edx);
    __get_cpuid(0x80000001, &eax, &ebx, &extended, &edx);
    __get_cpuid_count(7, 0, &eax, &seven_b, &seven_c, &edx);
    if (!has_all(basic, bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B))
        return 0;
    int features = TILE_FEATURE_SSE4;
    if (basic & bit_OSXSAVE)
        __asm__("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
    if (!has_all(saved, SAVES_YMM) || !has_all(basic, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) ||
        !has_all(seven_b, bit_AVX2 | bit_BMI | bit_BMI2) || !(extended & bit_LZCNT))
        return features;
    features |= TILE_FEATURE_AVX2;
    unsigned seven_one = 0;
    __get_cpuid_count(7, 1, &seven_one, &ebx, &basic, &edx);
    if (seven_one & AVX_VNNI)
        features |= TILE_FEATURE_AVX_VNNI;
    if (has_all(saved, SAVES_ZMM) &&
        has_all(seven_b, bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL))
        features |= TILE_FEATURE_AVX512 | (seven_c & bit_AVX512VNNI ? TILE_FEATURE_VNNI : 0) |
                    (seven_c & bit_AVX512VBMI ? TILE_FEATURE_VBMI : 0) |
                    (seven_one & AVX512_BF16 ? TILE_FEATURE_BF16 : 0);
    return features;
}
#elif defined(__aarch64__)
#include <sys/auxv.h>

static int detect(void) {
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? TILE_FEATURE_DOTPROD : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_BF16 ? TILE_FEATURE_BF16 : 0);
}
#else
static int detect(void) {
    return 0;
}
#endif

int64_t tile_rt_features(void) {
    static atomic_int known = -1;
    int features = atomic_load_explicit(&known, memory_order_relaxed);
    if (features < 0) {
        features = detect();
        atomic_store_explicit(&known, features, memory_order_relaxed);
    }
    return features;
}

// The last cache is shared with the inputs and with other programs. On AMD's processors a core can use one
// die's part of what the system reports. On others, a core streams to memory no faster than it writes to that
// cache.
static long least_uncached_bytes(void) {
    long cache_bytes = sysconf(_SC_LEVEL3_CACHE_SIZE);
#if defined(__x86_64__)
    enum { DIE_BYTES = 32 << 20 };
    unsigned vendor = 0;
    __get_cpuid_max(0, &vendor);
    if (vendor == signature_AMD_ebx)
        return (cache_bytes < DIE_BYTES ? cache_bytes : DIE_BYTES) / 4;
#endif
    return cache_bytes;
}

int64_t tile_rt_is_too_large_to_cache(int64_t bytes) {
    static atomic_long least;
    if (bytes < TILE_LEAST_UNCACHED_BYTES)
        return false;
    if (!least)
        least = least_uncached_bytes() - 1;
    return bytes > least;
}
