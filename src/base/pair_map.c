/* Open addressing with linear probing, at most half full. */
#include "pair_map.h"

#include "hash.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 16 };

static uint32_t hash_of(uint64_t first, uint64_t second)
{
    return (uint32_t)hash_combine(first, second) | UINT32_C(1) << 31;
}

static struct pair_entry *probe(const struct pair_map *map, uint64_t first, uint64_t second,
                                uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct pair_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->hash || (entry->first == first && entry->second == second))
            return entry;
    }
}

struct pair_entry *pair_map_find(const struct pair_map *map, uint64_t first, uint64_t second)
{
    if (!map->count)
        return NULL;
    struct pair_entry *entry = probe(map, first, second, hash_of(first, second));
    return entry->hash ? entry : NULL;
}

static bool grow(struct pair_map *map)
{
    struct pair_map larger = {NULL, map->capacity ? map->capacity * 2 : FIRST_CAPACITY, map->count};
    larger.entries = calloc(larger.capacity, sizeof *larger.entries);
    if (!larger.entries)
        return false;
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(map, entry));)
        *probe(&larger, entry->first, entry->second, entry->hash) = *entry;
    free(map->entries);
    *map = larger;
    return true;
}

struct pair_entry *pair_map_obtain(struct pair_map *map, uint64_t first, uint64_t second)
{
    if (map->count * 2 >= map->capacity && !grow(map))
        return NULL;
    uint32_t hash = hash_of(first, second);
    struct pair_entry *entry = probe(map, first, second, hash);
    if (!entry->hash) {
        *entry = (struct pair_entry){first, second, {0}, hash};
        map->count++;
    }
    return entry;
}

void pair_map_remove(struct pair_map *map, struct pair_entry *entry)
{
    size_t mask = map->capacity - 1;
    size_t gap = (size_t)(entry - map->entries);
    /* Entries that probed past the gap move into it, so no later probe ends early. */
    for (size_t step = 1;; step++) {
        size_t at = (gap + step) & mask;
        if (!map->entries[at].hash)
            break;
        if (((at - map->entries[at].hash) & mask) >= step) {
            map->entries[gap] = map->entries[at];
            gap = at;
            step = 0;
        }
    }
    map->entries[gap].hash = 0;
    map->count--;
}

struct pair_entry *pair_map_next(const struct pair_map *map, struct pair_entry *entry)
{
    for (size_t at = entry ? (size_t)(entry - map->entries) + 1 : 0; at < map->capacity; at++) {
        if (map->entries[at].hash)
            return &map->entries[at];
    }
    return NULL;
}

void pair_map_clear(struct pair_map *map)
{
    free(map->entries);
    *map = (struct pair_map){0};
}

void pair_map_free_values(struct pair_map *map)
{
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(map, entry));)
        free(entry->pointer);
    pair_map_clear(map);
}
