// Calls a compiled kernel as it would any C function.
#include "dense.h"

#include <stdio.h>

int main(void) {
    const float x[2][3] = {{1, 2, 3}, {-4, -5, -6}};
    const float w[3][2] = {{1, 0}, {0, 1}, {1, 1}};
    const float bias[2] = {0.5F, 20};
    float o[2][2];
    if (dense(2, 2, 3, &x[0][0], &w[0][0], bias, &o[0][0]) != 0) {
        fprintf(stderr, "%s\n", tile_last_error());
        return 1;
    }
    printf("%g %g\n%g %g\n", o[0][0], o[0][1], o[1][0], o[1][1]);
    return 0;
}
