// Hash maps from pointers to pointers, and interned names. Zeroed ones are empty.
// Neither can be iterated, so no output depends on an address.
#ifndef SUPPORT_MAP_H
#define SUPPORT_MAP_H

#include "support/arena.h"

typedef struct Map {
    struct MapSlot *slots;
    size_t count, capacity;
} Map;

// NULL if `key` is absent.
void *map_get(const Map *map, const void *key);
void map_put(Arena *arena, Map *map, const void *key, const void *value);

// Equal names are the same pointer, so they compare with == and serve as map keys.
typedef struct Names {
    Map table;
} Names;

const char *names_intern(Arena *arena, Names *names, const char *text, size_t length);

#endif
