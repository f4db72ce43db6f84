// mutate PAYLOAD SEED COUNT: a quick, repeatable stand-in for fuzzing .tso files. Prints how many of the
// altered objects were refused, faulted and ran.
#include "fuzz.h"
#include "io/file.h"

#include <stdlib.h>
#include <string.h>

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 33);
}

int main(int count, char **arguments) {
    IoError error;
    size_t size = 0;
    uint8_t *original = count == 4 ? io_read_file(arguments[1], NULL, IO_ANY_SIZE, &size, &error) : NULL;
    if (!original || fuzz_payload(original, size) != OUTCOME_RAN)
        return 2;
    uint8_t *payload = malloc(size);
    uint64_t state = strtoull(arguments[2], NULL, 10);
    int outcomes[OUTCOME_RAN + 1] = {0};
    for (long left = strtol(arguments[3], NULL, 10); left > 0; left--) {
        memcpy(payload, original, size);
        // Mostly in the last entry, which is the one that runs, and mostly to a nearby number.
        for (uint32_t changes = 1 + next_random(&state) % 3; changes > 0; changes--) {
            size_t reach = next_random(&state) % 8 ? size / 2 : size;
            uint8_t *byte = &payload[size - 1 - next_random(&state) % reach];
            uint32_t choice = next_random(&state);
            *byte = (uint8_t)(choice % 8 ? *byte + choice / 8 % 9 - 4 : choice / 8);
        }
        outcomes[fuzz_payload(payload, size)]++;
    }
    printf("%d %d %d\n", outcomes[OUTCOME_REFUSED], outcomes[OUTCOME_FAULTED], outcomes[OUTCOME_RAN]);
    free(payload);
    free(original);
    return 0;
}
