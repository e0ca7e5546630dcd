/* Finds the faults that may concern a link or a rank, so that a world with a
 * fault for each of its ranks does not look through all of them for each message. */
#ifndef RANKLAB_FAULT_INDEX_H
#define RANKLAB_FAULT_INDEX_H

#include "base/pair_map.h"

struct fault;

enum fault_topic { TOPIC_MESSAGE, TOPIC_PARTITION, TOPIC_RANK, FAULT_TOPICS };

/* What a fault is indexed under. Each has one, whichever narrows it most. */
enum fault_key { KEY_LINK, KEY_FROM, KEY_TO, KEY_TAG, KEY_NONE, FAULT_KEYS };

/* Starts zeroed. */
struct fault_index {
    struct pair_map buckets;     /* (topic and key, value): its first entry */
    struct index_entry *entries; /* numbered from 1; 0 ends a bucket */
    size_t count, capacity;
    bool used[FAULT_TOPICS][FAULT_KEYS];
};

struct fault_search {
    const struct index_entry *entries;
    size_t next[FAULT_KEYS];
    unsigned buckets;
};

/* Borrows the list. False without memory. */
bool fault_index_build(struct fault_index *index, struct fault *list, size_t count);
void fault_index_clear(struct fault_index *index);

/* A pause or a crash is found by its rank as `from`. */
struct fault_search fault_search_begin(const struct fault_index *index, enum fault_topic topic,
                                       uint32_t from, uint32_t to, uint64_t tag);

/* The next in the order declared, or NULL. It may still not match. */
struct fault *fault_search_next(struct fault_search *search);

#endif
