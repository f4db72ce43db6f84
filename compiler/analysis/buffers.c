// First fit over live ranges.
#include "analysis/buffers.h"

#include "numeric/saturating.h"
#include "support/integer.h"

#include <stdlib.h>

static void drop_dead(BufferPool *pool, int now) {
    int kept = 0;
    for (int i = 0; i < pool->live.count; i++)
        if (pool->live.items[i].last >= now)
            pool->live.items[kept++] = pool->live.items[i];
    pool->live.count = kept;
}

static int64_t end_of(const LiveBuffer *buffer) {
    return saturating_add(buffer->offset, buffer->bytes);
}

int64_t buffers_place(Arena *arena, BufferPool *pool, int64_t bytes, int first, int last) {
    drop_dead(pool, first);
    LiveBuffer fresh = {.first = first, .last = last, .bytes = bytes};
    int count = pool->live.count, at = 0;
    for (; at < count && pool->live.items[at].offset < end_of(&fresh); at++)
        fresh.offset = end_of(&pool->live.items[at]);
    pool->bytes = greatest(pool->bytes, end_of(&fresh));
    if (bytes) {
        VEC_PUSH(arena, &pool->live, fresh);
        memmove(&pool->live.items[at + 1], &pool->live.items[at], (size_t)(count - at) * sizeof fresh);
        pool->live.items[at] = fresh;
    }
    return fresh.offset;
}

static int compare_beginnings(const void *left, const void *right) {
    const LiveBuffer *a = left, *b = right;
    return a->first != b->first ? (a->first > b->first) - (a->first < b->first) : a->id - b->id;
}

BufferPool buffers_assign(Arena *arena, LiveBuffer *buffers, int count) {
    BufferPool pool = {0};
    if (count)
        qsort(buffers, (size_t)count, sizeof *buffers, compare_beginnings);
    for (LiveBuffer *buffer = buffers; count--; buffer++)
        buffer->offset = buffers_place(arena, &pool, buffer->bytes, buffer->first, buffer->last);
    return pool;
}
