// Open addressing with linear probing, for maps and for interned names.
#include "support/map.h"

#include <stdint.h>
#include <string.h>

typedef struct MapSlot {
    const void *key, *value;
    uint64_t hash;
} MapSlot;

static uint64_t mix(uint64_t bits) {
    bits *= UINT64_C(0x9E3779B97F4A7C15);
    return bits ^ bits >> 32;
}

static MapSlot *probe(const Map *map, const void *key, uint64_t hash) {
    size_t at = hash & (map->capacity - 1);
    while (map->slots[at].key && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static void reserve_one(Arena *arena, Map *map) {
    if (2 * map->count < map->capacity)
        return;
    Map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    grown.slots = ARENA_ARRAY(arena, MapSlot, grown.capacity);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].key)
            *probe(&grown, map->slots[i].key, map->slots[i].hash) = map->slots[i];
    *map = grown;
}

void *map_get(const Map *map, const void *key) {
    return map->capacity ? (void *)probe(map, key, mix((uintptr_t)key))->value : NULL;
}

void map_put(Arena *arena, Map *map, const void *key, const void *value) {
    reserve_one(arena, map);
    uint64_t hash = mix((uintptr_t)key);
    MapSlot *slot = probe(map, key, hash);
    map->count += !slot->key;
    *slot = (MapSlot){key, value, hash};
}

const char *names_intern(Arena *arena, Names *names, const char *text, size_t length) {
    Map *map = &names->table;
    reserve_one(arena, map);
    uint64_t hash = length;
    for (size_t i = 0; i < length; i++)
        hash = mix(hash + (unsigned char)text[i]);
    size_t at = hash & (map->capacity - 1);
    for (; map->slots[at].key; at = (at + 1) & (map->capacity - 1)) {
        const char *name = map->slots[at].key;
        if (map->slots[at].hash == hash && strlen(name) == length && memcmp(name, text, length) == 0)
            return name;
    }
    map->slots[at] = (MapSlot){.key = arena_string(arena, text, length), .hash = hash};
    map->count++;
    return map->slots[at].key;
}
