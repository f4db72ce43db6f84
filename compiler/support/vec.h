// Growable arrays in an arena. A zeroed one is empty.
#ifndef SUPPORT_VEC_H
#define SUPPORT_VEC_H

#include "support/arena.h"

#include <string.h>

#define VEC(T)                                                                                               \
    struct {                                                                                                 \
        T *items; /* NOLINT(bugprone-macro-parentheses) */                                                   \
        int count, capacity;                                                                                 \
    }

// Makes room for one more item; returns where the items now are.
static inline void *vec_grow(Arena *arena, void *items, int count, int *capacity, size_t item_size) {
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 4;
    void *grown = arena_alloc(arena, (size_t)*capacity * item_size);
    return count ? memcpy(grown, items, (size_t)count * item_size) : grown;
}

// The item must not itself push to `vec`.
#define VEC_PUSH(arena, vec, ...)                                                                            \
    do {                                                                                                     \
        (vec)->items = vec_grow(arena, (vec)->items, (vec)->count, &(vec)->capacity, sizeof *(vec)->items);  \
        (vec)->items[(vec)->count] = (__VA_ARGS__);                                                          \
        (vec)->count++;                                                                                      \
    } while (0)

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(array)[0]))

#endif
