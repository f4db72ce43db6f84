// The fuzz target for .tile files.
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_source(LANGUAGE_TILE, data, size);
    return 0;
}
