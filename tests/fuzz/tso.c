// The fuzz target for .tso files. Its input is the payload, since no mutation gets past the checksum.
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_object(data, size);
    fuzz_payload(data, size);
    return 0;
}
