// mutate FILE.tso SEED COUNT: alters an object's contents, repairs its checksum, and lists, runs and
// estimates whatever still loads. Prints how many were refused, faulted and ran.
#include "io/extent.h"
#include "sim/machine.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { HEADER = 24, CAPACITY = 1 << 18, MOST_ITEMS = 16, DIM = 5, MOST_BYTES = 1 << 22, FUEL = 2000 };
typedef enum Outcome { REFUSED, FAULTED, RAN } Outcome;

static void *allocate_little(void *user, size_t size, size_t alignment) {
    (void)user;
    (void)alignment;
    return size <= MOST_BYTES ? malloc(size) : NULL;
}

static void release(void *user, void *memory) {
    (void)user;
    free(memory);
}

static void ignore(void *user, const char *code, const char *text) {
    (void)user;
    (void)code;
    (void)text;
}

// Exactly as large as the entry says, so that a sanitizer sees one byte too many.
static void *make_array(const IoSignature *signature, const IoOperand *operand, const int64_t *dims) {
    int64_t bytes = dtype_size(operand->dtype), extent;
    for (int axis = 0; axis < operand->rank; axis++) {
        if (extent_evaluate(operand->extents[axis], signature->dim_count, signature->dims, dims, &extent))
            return NULL;
        bytes = saturating_multiply(bytes, extent);
    }
    void *array = bytes > 0 && bytes <= MOST_BYTES ? calloc((size_t)bytes, 1) : NULL;
    if (array && operand->rank == 0)
        *(char *)array = 2;
    return array;
}

static Outcome call(const TileEntry *entry, FILE *sink) {
    if (!entry || entry->dim_count > MOST_ITEMS || entry->operand_count > MOST_ITEMS)
        return REFUSED;
    const Entry *inside = (const Entry *)entry;
    int64_t dims[MOST_ITEMS];
    void *arrays[MOST_ITEMS];
    for (int i = 0; i < MOST_ITEMS; i++)
        dims[i] = DIM;
    for (int i = 0; i < entry->operand_count; i++)
        arrays[i] = make_array(&inside->signature, &inside->signature.operands[i], dims);
    int status = machine_call(inside, dims, arrays, &(CallOptions){.warn = ignore, .fuel = FUEL});
    SimEstimate estimate = {.seconds_at = calloc((size_t)inside->object->position_count, sizeof(double)),
                            .buffers = calloc((size_t)inside->buffer_count + 1, sizeof(SimBuffer))};
    for (int i = 0; i < entry->operand_count; i++)
        free(arrays[i]);
    machine_call(inside, dims, NULL,
                 &(CallOptions){.estimate = &estimate, .estimating = true, .trace = sink, .fuel = FUEL});
    sim_estimate_free(&estimate);
    return status == TILE_OK ? RAN : FAULTED;
}

static void put(unsigned char *at, unsigned long value) {
    for (int i = 0; i < 4; i++)
        at[i] = (unsigned char)(value >> 8 * i);
}

static Outcome attempt(unsigned char *file, const unsigned char *payload, uLong size, FILE *sink) {
    uLongf stored = CAPACITY - HEADER;
    compress2(file + HEADER, &stored, payload, size, Z_NO_COMPRESSION);
    put(file + 20, stored);
    put(file + 12, crc32(0, file + 16, (uInt)stored + 8));
    TileObject *object;
    if (tile_object_from_memory(file, HEADER + stored, &object) != TILE_OK)
        return REFUSED;
    sim_disassemble(object, sink);
    Outcome outcome = call(tile_object_find(object, NULL), sink);
    tile_object_free(object);
    return outcome;
}

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 33);
}

int main(int count, char **arguments) {
    static unsigned char file[CAPACITY], original[CAPACITY], payload[CAPACITY];
    FILE *stream = count == 4 ? fopen(arguments[1], "rb") : NULL, *sink = fopen("/dev/null", "w");
    size_t file_size = stream ? fread(file, 1, sizeof file, stream) : 0;
    uLongf size = sizeof original;
    if (file_size < HEADER || !sink || uncompress(original, &size, file + HEADER, file_size - HEADER) != Z_OK)
        return 2;
    tile_set_allocator(&(TileAllocator){allocate_little, release, NULL});
    if (attempt(file, original, size, sink) != RAN)
        return fprintf(stderr, "%s\n", tile_last_error()), 1;
    uint64_t state = strtoull(arguments[2], NULL, 10);
    int outcomes[RAN + 1] = {0};
    for (long left = strtol(arguments[3], NULL, 10); left > 0; left--) {
        memcpy(payload, original, size);
        // Mostly in the last entry, which is the one that runs, and mostly to a nearby number.
        for (uint32_t changes = 1 + next_random(&state) % 3; changes > 0; changes--) {
            uLong reach = next_random(&state) % 8 ? size / 2 : size;
            unsigned char *byte = &payload[size - 1 - next_random(&state) % reach];
            uint32_t choice = next_random(&state);
            *byte = (unsigned char)(choice % 8 ? *byte + choice / 8 % 9 - 4 : choice / 8);
        }
        outcomes[attempt(file, payload, size, sink)]++;
    }
    printf("%d %d %d\n", outcomes[REFUSED], outcomes[FAULTED], outcomes[RAN]);
    return fclose(stream) || fclose(sink);
}
