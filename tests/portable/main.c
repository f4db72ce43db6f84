// Usage: main M N K INPUT OUTPUT. Runs kernels.tile on raw arrays.
#include "kernels.h"
#include "tilert.h"

#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words) {
    if (count != 6)
        return 2;
    size_t m = strtoul(words[1], NULL, 10), n = strtoul(words[2], NULL, 10), k = strtoul(words[3], NULL, 10);
    size_t inputs = m * k + k * n, outputs = 4 * m * n;
    float *x = malloc(5 * inputs), *reals = malloc(8 * outputs);
    FILE *in = fopen(words[4], "rb"), *out = fopen(words[5], "wb");
    if (!x || !reals || !in || !out || fread(x, 5, inputs, in) != inputs)
        return 2;
    const int8_t *a = (const int8_t *)(x + inputs);
    int32_t *integers = (int32_t *)(reals + outputs);
    if (products((int64_t)m, (int64_t)n, (int64_t)k, x, x + m * k, a, a + m * k, reals, integers) ||
        finish(reals, integers)) {
        fprintf(stderr, "%s\n", tile_last_error());
        return 1;
    }
    return fwrite(reals, 8, outputs, out) != outputs || fclose(out) ? 2 : 0;
}
