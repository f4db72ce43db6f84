// The fuzz target for .tir files.
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_source(LANGUAGE_TIR, data, size);
    return 0;
}
