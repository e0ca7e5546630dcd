/* Finds the faults that may concern a link or a rank, so that a world with a
 * fault for each of its ranks does not look through all of them for each message. */
#ifndef RANKLAB_FAULT_INDEX_H
#define RANKLAB_FAULT_INDEX_H

#include "base/clock.h"
#include "base/pair_map.h"

struct fault;

enum fault_topic { TOPIC_MESSAGE, TOPIC_PARTITION, TOPIC_RANK, FAULT_TOPICS };

/* What a fault is indexed under. Each has one, whichever narrows it most. */
enum fault_key { KEY_LINK, KEY_FROM, KEY_TO, KEY_TAG, KEY_NONE, FAULT_KEYS };

/* A long list is also indexed by time. At each scale time is cut into equal spans, 16 times as long
 * as at the one before. A fault is under the one or two that its window touches, at the finest
 * scale whose spans are no shorter than the window. The last scale has one span, for all time. */
enum { TIME_SCALES = 10 };

/* Starts zeroed. */
struct fault_index {
    struct pair_map buckets;     /* (topic, key and span; value): its first entry */
    struct index_entry *entries; /* numbered from 1; 0 ends a bucket */
    size_t count, capacity;
    uint16_t scales[FAULT_TOPICS][FAULT_KEYS]; /* a bit for each that is in use */
    bool by_time;
};

struct fault_search {
    const struct index_entry *entries;
    uint32_t next[FAULT_KEYS * TIME_SCALES];
    unsigned buckets;
};

/* Borrows the list. False without memory. */
bool fault_index_build(struct fault_index *index, struct fault **list, size_t count);
void fault_index_clear(struct fault_index *index);

/* A pause or a crash is found by its rank as `from`. */
struct fault_search fault_search_begin(const struct fault_index *index, enum fault_topic topic,
                                       uint32_t from, uint32_t to, uint64_t tag);

/* Likewise, but it may leave out those whose window does not hold `time`. */
struct fault_search fault_search_at(const struct fault_index *index, enum fault_topic topic,
                                    uint32_t from, uint32_t to, uint64_t tag, nanos time);

/* The next in the order declared, or NULL. It may still not match. */
struct fault *fault_search_next(struct fault_search *search);

#endif
