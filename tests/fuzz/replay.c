// Gives each file on the command line to a fuzz target, without libFuzzer.
#include "fuzz.h"
#include "io/file.h"

#include <stdlib.h>

int main(int count, char **paths) {
    for (int i = 1; i < count; i++) {
        IoError error;
        size_t size = 0;
        uint8_t *data = io_read_file(paths[i], NULL, IO_ANY_SIZE, &size, &error);
        fprintf(stderr, "%s\n", data ? paths[i] : error.text);
        if (!data)
            return 2;
        LLVMFuzzerTestOneInput(data, size);
        free(data);
    }
    return 0;
}
