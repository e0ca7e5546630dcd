#include "fault_index.h"

#include "base/vector.h"
#include "faults.h"

struct filing {
    struct fault *fault;
    size_t next;
};

static uint64_t shelf_of(enum fault_topic topic, enum fault_key key)
{
    return (uint64_t)topic * FAULT_KEYS + key;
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

/* Puts it first on its shelf. */
static bool file(struct fault_index *index, struct fault *fault, enum fault_key key, uint64_t value)
{
    struct filing *filings =
        vector_extend(index->filings, index->count, &index->capacity, sizeof *filings);
    if (!filings)
        return false;
    index->filings = filings;
    struct pair_entry *shelf =
        pair_map_obtain(&index->shelves, shelf_of(topic_of(fault), key), value);
    if (!shelf)
        return false;
    if (shelf->number && filings[shelf->number - 1].fault == fault)
        return true;
    filings[index->count++] = (struct filing){fault, shelf->number};
    shelf->number = index->count;
    index->used[topic_of(fault)][key] = true;
    return true;
}

static bool file_under_each(struct fault_index *index, struct fault *fault, enum fault_key key,
                            const struct rank_set *set)
{
    bool filed = true;
    for (size_t at = 0; at < set->count && filed; at++)
        filed = file(index, fault, key, set->sorted[at]);
    return filed;
}

static bool file_fault(struct fault_index *index, struct fault *fault)
{
    const struct rank_set *from = &fault->from, *to = &fault->to;
    if (topic_of(fault) == TOPIC_RANK)
        return file(index, fault, KEY_FROM, fault->rank);
    if (from->count == 1 && to->count == 1)
        return file(index, fault, KEY_LINK, link_of(from->sorted[0], to->sorted[0]));
    if (from->sorted && (!to->sorted || from->count <= to->count))
        return file_under_each(index, fault, KEY_FROM, from);
    if (to->sorted)
        return file_under_each(index, fault, KEY_TO, to);
    if (fault->has_tag)
        return file(index, fault, KEY_TAG, fault->tag);
    return file(index, fault, KEY_NONE, 0);
}

bool fault_index_build(struct fault_index *index, struct fault *list, size_t count)
{
    bool filed = true;
    while (count > 0 && filed)
        filed = file_fault(index, &list[--count]);
    return filed;
}

void fault_index_clear(struct fault_index *index)
{
    pair_map_clear(&index->shelves);
    free(index->filings);
}

struct fault_search fault_search_begin(const struct fault_index *index, enum fault_topic topic,
                                       uint32_t from, uint32_t to, uint64_t tag)
{
    const uint64_t values[FAULT_KEYS] = {
        [KEY_LINK] = link_of(from, to), [KEY_FROM] = from, [KEY_TO] = to, [KEY_TAG] = tag};
    struct fault_search search = {.filings = index->filings};
    for (enum fault_key key = 0; key < FAULT_KEYS; key++) {
        if (!index->used[topic][key])
            continue;
        const struct pair_entry *shelf =
            pair_map_find(&index->shelves, shelf_of(topic, key), values[key]);
        if (shelf)
            search.next[search.shelves++] = shelf->number;
    }
    return search;
}

/* The last declared was filed first, so the highest number is the earliest fault. */
struct fault *fault_search_next(struct fault_search *search)
{
    size_t *earliest = search->next;
    for (unsigned shelf = 1; shelf < search->shelves; shelf++) {
        if (search->next[shelf] > *earliest)
            earliest = &search->next[shelf];
    }
    if (!*earliest)
        return NULL;
    const struct filing *filing = &search->filings[*earliest - 1];
    *earliest = filing->next;
    return filing->fault;
}
