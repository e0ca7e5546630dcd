#include "fault_index.h"

#include "base/vector.h"
#include "faults.h"

/* ANY_TIME is a further scale, which has every fault in its one span. */
enum { FEW_FAULTS = 8, FINEST_SHIFT = 12, SHIFT_A_SCALE = 4, ANY_TIME = TIME_SCALES };

struct index_entry {
    struct fault *fault;
    uint32_t next;
};

static unsigned shift_of(unsigned scale)
{
    return scale < TIME_SCALES - 1 ? FINEST_SHIFT + SHIFT_A_SCALE * scale : 63;
}

static uint64_t bucket_of(enum fault_topic topic, enum fault_key key, unsigned scale, nanos time)
{
    uint64_t span = (uint64_t)time >> shift_of(scale);
    return ((span * (ANY_TIME + 1) + scale) * FAULT_TOPICS + topic) * FAULT_KEYS + key;
}

static uint64_t link_of(uint32_t from, uint32_t to)
{
    return (uint64_t)from << 32 | to;
}

static enum fault_topic topic_of(const struct fault *fault)
{
    if (fault->kind == FAULT_PARTITION)
        return TOPIC_PARTITION;
    return fault->kind < FAULT_PARTITION ? TOPIC_MESSAGE : TOPIC_RANK;
}

/* Puts it first on its bucket. */
static bool add_to_span(struct fault_index *index, struct fault *fault, enum fault_key key,
                        uint64_t value, unsigned scale, nanos time)
{
    struct index_entry *entries =
        vector_extend(index->entries, index->count, &index->capacity, sizeof *entries);
    if (!entries)
        return false;
    index->entries = entries;
    if (index->count == UINT32_MAX)
        return false;
    struct pair_entry *bucket =
        pair_map_obtain(&index->buckets, bucket_of(topic_of(fault), key, scale, time), value);
    if (!bucket)
        return false;
    if (bucket->number && entries[bucket->number - 1].fault == fault)
        return true;
    entries[index->count++] = (struct index_entry){fault, (uint32_t)bucket->number};
    bucket->number = index->count;
    index->scales[topic_of(fault)][key] |= 1U << scale;
    return true;
}

static bool add(struct fault_index *index, struct fault *fault, enum fault_key key, uint64_t value)
{
    if (!add_to_span(index, fault, key, value, ANY_TIME, 0))
        return false;
    if (!index->by_time)
        return true;
    unsigned scale = 0;
    while ((uint64_t)(fault->end - fault->start) >> shift_of(scale))
        scale++;
    return add_to_span(index, fault, key, value, scale, fault->start) &&
           add_to_span(index, fault, key, value, scale, fault->end);
}

static bool add_under_each(struct fault_index *index, struct fault *fault, enum fault_key key,
                           const struct rank_set *set)
{
    bool indexed = true;
    for (size_t at = 0; at < set->count && indexed; at++)
        indexed = add(index, fault, key, set->sorted[at]);
    return indexed;
}

static bool add_fault(struct fault_index *index, struct fault *fault)
{
    const struct rank_set *from = &fault->from, *to = &fault->to;
    if (topic_of(fault) == TOPIC_RANK)
        return add(index, fault, KEY_FROM, fault->rank);
    if (from->count == 1 && to->count == 1)
        return add(index, fault, KEY_LINK, link_of(from->sorted[0], to->sorted[0]));
    if (from->sorted && (!to->sorted || from->count <= to->count))
        return add_under_each(index, fault, KEY_FROM, from);
    if (to->sorted)
        return add_under_each(index, fault, KEY_TO, to);
    if (fault->has_tag)
        return add(index, fault, KEY_TAG, fault->tag);
    return add(index, fault, KEY_NONE, 0);
}

bool fault_index_build(struct fault_index *index, struct fault **list, size_t count)
{
    bool indexed = true;
    index->by_time = count > FEW_FAULTS;
    while (count > 0 && indexed)
        indexed = add_fault(index, list[--count]);
    return indexed;
}

void fault_index_clear(struct fault_index *index)
{
    pair_map_clear(&index->buckets);
    free(index->entries);
    *index = (struct fault_index){0};
}

static struct fault_search search_scales(const struct fault_index *index, enum fault_topic topic,
                                         uint32_t from, uint32_t to, uint64_t tag, nanos time,
                                         unsigned wanted)
{
    const uint64_t values[FAULT_KEYS] = {
        [KEY_LINK] = link_of(from, to), [KEY_FROM] = from, [KEY_TO] = to, [KEY_TAG] = tag};
    struct fault_search search;
    search.entries = index->entries;
    search.next[0] = search.buckets = 0;
    for (enum fault_key key = 0; key < FAULT_KEYS; key++) {
        for (unsigned left = index->scales[topic][key] & wanted; left; left &= left - 1) {
            unsigned scale = (unsigned)__builtin_ctz(left);
            const struct pair_entry *bucket =
                pair_map_find(&index->buckets, bucket_of(topic, key, scale, time), values[key]);
            if (bucket)
                search.next[search.buckets++] = (uint32_t)bucket->number;
        }
    }
    return search;
}

struct fault_search fault_search_begin(const struct fault_index *index, enum fault_topic topic,
                                       uint32_t from, uint32_t to, uint64_t tag)
{
    return search_scales(index, topic, from, to, tag, 0, 1U << ANY_TIME);
}

struct fault_search fault_search_at(const struct fault_index *index, enum fault_topic topic,
                                    uint32_t from, uint32_t to, uint64_t tag, nanos time)
{
    unsigned wanted = index->by_time ? (1U << TIME_SCALES) - 1 : 1U << ANY_TIME;
    return search_scales(index, topic, from, to, tag, time, wanted);
}

/* The last declared was indexed first, so the highest number is the earliest fault. */
struct fault *fault_search_next(struct fault_search *search)
{
    uint32_t *earliest = search->next;
    for (unsigned bucket = 1; bucket < search->buckets; bucket++) {
        if (search->next[bucket] > *earliest)
            earliest = &search->next[bucket];
    }
    if (!*earliest)
        return NULL;
    const struct index_entry *entry = &search->entries[*earliest - 1];
    *earliest = entry->next;
    return entry->fault;
}
