// Loads tests/stored/version1.tso through tilert.h and calls it: rightly, wrongly, and with memory running
// out.
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <tilert.h>

enum { ROWS = 9, COLUMNS = 128 };

typedef struct Budget {
    int left, held;
} Budget;

static void *allocate(void *user, size_t size, size_t alignment) {
    Budget *budget = user;
    if (budget->left-- <= 0)
        return NULL;
    budget->held++;
    return aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

static void release(void *user, void *memory) {
    ((Budget *)user)->held--;
    free(memory);
}

static float x[ROWS][COLUMNS], o[ROWS][COLUMNS];
static int32_t n = 2;

static int call(const TileEntry *entry, int64_t rows, void *input) {
    return tile_entry_call(entry, &rows, (void *[]){&n, input, o}, NULL, NULL);
}

static void check_description(const TileObject *object) {
    const TileEntry *entry = tile_object_entry(object, 0);
    assert(strcmp(tile_object_chip(object), "v5p") == 0 && tile_object_entry_count(object) == 1);
    assert(entry == tile_object_find(object, "repeat") && entry == tile_object_find(object, NULL));
    assert(!tile_object_entry(object, 1) && !tile_object_find(object, "other"));
    assert(entry->dim_count == 1 && strcmp(entry->dims[0], "M") == 0 && entry->operand_count == 3);
    const TileOperand *last = &entry->operands[2];
    assert(strcmp(last->name, "o") == 0 && strcmp(last->role, "out") == 0 && strcmp(last->dtype, "f32") == 0);
    assert(last->rank == 2 && strcmp(last->extents[0], "M") == 0 && strcmp(last->extents[1], "128") == 0);
}

static void check_calls(const TileEntry *entry) {
    x[8][5] = 1.5f;
    assert(call(entry, ROWS, x) == TILE_OK && o[8][5] == 2 * 1.5f * 5 && o[8][6] == 0);
    assert(call(entry, -1, x) == TILE_ERROR_SHAPE && strstr(tile_last_error(), "'M'"));
    assert(call(entry, ROWS, NULL) == TILE_ERROR_ARGUMENT && strstr(tile_last_error(), "'x'"));
    assert(call(entry, ROWS, o[1]) == TILE_ERROR_ALIAS);
    assert(call(entry, 0, NULL) == TILE_OK);
    assert(call(NULL, ROWS, x) == TILE_ERROR_ARGUMENT);
}

// Each allocation in turn is the one that fails.
static void check_running_out(const char *path) {
    int status = TILE_ERROR_MEMORY;
    for (int allowed = 0; status != TILE_OK; allowed++) {
        Budget budget = {allowed, 0};
        tile_set_allocator(&(TileAllocator){allocate, release, &budget});
        TileObject *object;
        status = tile_object_load(path, &object);
        if (status == TILE_OK)
            status = call(tile_object_find(object, NULL), ROWS, x);
        tile_object_free(object);
        tile_set_allocator(NULL);
        assert((status == TILE_ERROR_MEMORY || (status == TILE_OK && allowed > 0)) && budget.held == 0);
    }
}

int main(int count, char **arguments) {
    TileObject *object;
    assert(tile_object_load("no such file.tso", &object) == TILE_ERROR_OBJECT && !object);
    assert(tile_object_from_memory("text", 4, &object) == TILE_ERROR_OBJECT && !object);
    assert(count == 2 && tile_object_load(arguments[1], &object) == TILE_OK);
    check_description(object);
    check_calls(tile_object_find(object, "repeat"));
    tile_object_free(object);
    check_running_out(arguments[1]);
    return 0;
}
