/* An explored run as plain numbers: each message's latency, the order of timers that tie,
 * and each other answer. The explorer writes it, and the performer plays it on the simulator.
 *
 * The two meet things in different orders, so an answer is kept under what it is about. */
#ifndef RANKLAB_RECORDING_H
#define RANKLAB_RECORDING_H

#include "base/hash.h"
#include "strategies.h"

struct recording_key {
    uint64_t subject, number;
};

static inline struct recording_key tie_key(const struct engine *engine, enum tie_kind kind,
                                           uint32_t rank, uint64_t which)
{
    uint64_t world = hash_combine(engine->schedule->worlds, ~(uint64_t)kind);
    return (struct recording_key){hash_combine(world, rank), which};
}

/* The key of the next question of its kind about its ranks and lane, counted in `counts`. */
static inline struct recording_key question_key(struct engine *engine, struct pair_map *counts,
                                                const struct question *question)
{
    uint64_t lane =
        hash_combine(hash_combine(engine->schedule->worlds, question->kind), question->lane);
    uint64_t subject = hash_combine(lane, (uint64_t)question->rank << 32 | question->peer);
    struct pair_entry *count = engine_checked(engine, pair_map_obtain(counts, subject, 0));
    return (struct recording_key){subject, count ? count->number++ : 0};
}

/* Where the tie of a message is kept, given the key of its latency. */
static inline struct recording_key arrival_key(struct recording_key latency)
{
    return (struct recording_key){~latency.subject, latency.number};
}

/* Where it is kept that a wait's timeout fired early, given the key of its tie. */
#define early_key arrival_key

static inline void recording_put(struct engine *engine, struct recording_key key, uint64_t value)
{
    struct pair_entry *entry =
        pair_map_obtain(&engine->schedule->recording, key.subject, key.number);
    if (engine_checked(engine, entry))
        entry->number = value;
}

static inline uint64_t recording_get(const struct engine *engine, struct recording_key key,
                                     uint64_t otherwise)
{
    const struct pair_entry *entry =
        pair_map_find(&engine->schedule->recording, key.subject, key.number);
    return entry ? entry->number : otherwise;
}

#endif
