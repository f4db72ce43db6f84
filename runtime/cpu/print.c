// A kernel's `print`.
#include "io/print.h"
#include "cpu/calls.h"

#include <string.h>

void tile_rt_print(const char *format, const int64_t *values) {
    flockfile(stdout);
    for (const char *hole; (hole = strchr(format, '%')); format = hole + 2) {
        fwrite(format, 1, (size_t)(hole - format) + (hole[1] == '%'), stdout);
        if (hole[1] == '%')
            continue;
        int rank = (int)values[1];
        const void *data = NULL;
        memcpy((void *)&data, &values[2 + rank], sizeof data);
        io_print_array(stdout, (Dtype)values[0], rank, &values[2], data);
        values += 3 + rank;
    }
    puts(format);
    funlockfile(stdout);
}
