// The table of chips.
#include "tso/chip.h"

#include <string.h>

#define MIB (INT64_C(1) << 20)

// JAX sees each of a 7x's two TensorCores as a device of its own, and so does this.
// clang-format off
static const Chip CHIPS[] = {
    {"v4", 2, 0, 128, 2, false, 16 * MIB, 16 * MIB, 34.4e9, 1.05e9, 1230e9, 275e12, 275e12, 275e12, 275e12, 45e9},
    {"v5e", 1, 0, 128, 4, false, 128 * MIB, 16 * MIB, 17.2e9, 1.5e9, 820e9, 197e12, 394e12, 788e12, 197e12, 45e9},
    {"v5p", 2, 4, 128, 4, false, 64 * MIB, 16 * MIB, 103e9, 1.75e9, 2460e9, 459e12, 918e12, 1840e12, 459e12, 90e9},
    {"v6e", 1, 2, 256, 4, false, 128 * MIB, 32 * MIB, 34.4e9, 1.75e9, 1640e9, 920e12, 1840e12, 3680e12, 920e12, 90e9},
    {"7x", 1, 2, 256, 4, true, 64 * MIB, 32 * MIB, 103e9, 2.2e9, 3700e9, 1155e12, 1155e12, 1155e12, 2300e12, 90e9},
};
// clang-format on

const Chip *chip_at(int index) {
    return index >= 0 && index < (int)(sizeof CHIPS / sizeof CHIPS[0]) ? &CHIPS[index] : NULL;
}

const Chip *chip_find(const char *name) {
    for (int i = 0; chip_at(i); i++)
        if (strcmp(CHIPS[i].name, name ? name : "v5p") == 0)
            return &CHIPS[i];
    return NULL;
}
