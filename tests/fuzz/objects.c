// Runs simulator objects that may hold anything.
#include "fuzz.h"
#include "io/extent.h"
#include "sim/machine.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { HEADER = 24, MOST_ITEMS = 16, DIM = 5, MOST_BYTES = 1 << 20, FUEL = 1000 };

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
        *(char *)array = operand->dtype == DTYPE_BOOL ? 1 : 2;
    return array;
}

static Outcome call(const TileEntry *entry, FILE *sink) {
    if (!entry || entry->dim_count > MOST_ITEMS || entry->operand_count > MOST_ITEMS)
        return OUTCOME_FAULTED;
    const Entry *inside = (const Entry *)entry;
    int64_t dims[MOST_ITEMS];
    void *arrays[MOST_ITEMS];
    for (int i = 0; i < MOST_ITEMS; i++)
        dims[i] = DIM;
    for (int i = 0; i < entry->operand_count; i++)
        arrays[i] = make_array(&inside->signature, &inside->signature.operands[i], dims);
    int status = machine_call(inside, dims, arrays, &(CallOptions){.warn = ignore, .fuel = FUEL});
    SimEstimate estimate = {.seconds_at = calloc((size_t)inside->object->position_count + 1, sizeof(double)),
                            .buffers = calloc((size_t)inside->buffer_count + 1, sizeof(SimBuffer))};
    for (int i = 0; i < entry->operand_count; i++)
        free(arrays[i]);
    machine_call(inside, dims, NULL,
                 &(CallOptions){.estimate = &estimate, .estimating = true, .trace = sink, .fuel = FUEL});
    sim_estimate_free(&estimate);
    return status == TILE_OK ? OUTCOME_RAN : OUTCOME_FAULTED;
}

Outcome fuzz_object(const void *bytes, size_t size) {
    static FILE *sink;
    if (!sink)
        sink = fopen("/dev/null", "w");
    tile_set_allocator(NULL);
    TileObject *object;
    if (tile_object_from_memory(bytes, size, &object) != TILE_OK)
        return OUTCOME_REFUSED;
    sim_disassemble(object, sink);
    tile_set_allocator(&(TileAllocator){allocate_little, release, NULL});
    Outcome outcome = call(tile_object_find(object, NULL), sink);
    tile_set_allocator(NULL);
    tile_object_free(object);
    return outcome;
}

static void put(uint8_t *at, uLong value) {
    for (int i = 0; i < 4; i++)
        at[i] = (uint8_t)(value >> 8 * i);
}

Outcome fuzz_payload(const uint8_t *payload, size_t size) {
    static const uint8_t MAGIC[] = {0x89, 'T', 'S', 'O', '\r', '\n', 0x1A, '\n'};
    uLongf stored = compressBound(size);
    uint8_t *file = malloc(HEADER + stored);
    compress2(file + HEADER, &stored, payload, size, Z_NO_COMPRESSION);
    memcpy(file, MAGIC, sizeof MAGIC);
    put(file + 8, 1);
    put(file + 16, size);
    put(file + 20, stored);
    put(file + 12, crc32(0, file + 16, (uInt)stored + 8));
    Outcome outcome = fuzz_object(file, HEADER + stored);
    free(file);
    return outcome;
}
