/* A hash table from two integers to one, or to a pointer. A zeroed map is empty. */
#ifndef RANKLAB_PAIR_MAP_H
#define RANKLAB_PAIR_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pair_entry {
    uint64_t first, second;
    union {
        uint64_t number;
        void *pointer;
    };
    uint32_t hash; /* 0 marks a free entry */
};

struct pair_map {
    struct pair_entry *entries;
    size_t capacity; /* 0 or a power of two */
    size_t count;
};

/* An entry stays where it is until the next insertion or removal. */
struct pair_entry *pair_map_find(const struct pair_map *map, uint64_t first, uint64_t second);

/* The entry, made with the value 0 if it is new; NULL without memory. */
struct pair_entry *pair_map_obtain(struct pair_map *map, uint64_t first, uint64_t second);

void pair_map_remove(struct pair_map *map, struct pair_entry *entry);

/* The entry after `entry` (NULL starts), or NULL at the end. */
struct pair_entry *pair_map_next(const struct pair_map *map, struct pair_entry *entry);

void pair_map_clear(struct pair_map *map);

/* For a map whose values it owns: frees each, then clears the map. */
void pair_map_free_values(struct pair_map *map);

#endif
