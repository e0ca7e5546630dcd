/* What every rank of a world is doing, readable from any thread.
 *
 * A timeout must name its culprits as they were when it fired, and they may be
 * on other workers. Each entry is written only by its rank's worker. A reader
 * may see a mixture of two successive states, which only a diagnosis sees. */
#ifndef RANKLAB_STATUS_TABLE_H
#define RANKLAB_STATUS_TABLE_H

#include "site.h"
#include "transport/mailbox.h"

#include <stdatomic.h>

enum activity {
    ACTIVITY_UNKNOWN, /* the rank is in another process */
    ACTIVITY_ABSENT,
    ACTIVITY_UNSTARTED,
    ACTIVITY_BUSY,
    ACTIVITY_PAUSED,
    ACTIVITY_RETURNED,
    ACTIVITY_FAILED,
    ACTIVITY_CRASHED,
    ACTIVITY_LEFT,
    ACTIVITY_SLEEP,
    ACTIVITY_EXTERNAL, /* waiting on a transport from outside the world */
    /* The rest wait for another rank. */
    ACTIVITY_RECV,
    ACTIVITY_RECV_ANY,
    ACTIVITY_TRY_RECV,
    ACTIVITY_TRY_RECV_ANY,
    ACTIVITY_SEND,
    ACTIVITY_WAIT,
    ACTIVITY_COLLECTIVE,
    ACTIVITY_SSEND,
    ACTIVITY_PROBE,
    ACTIVITY_TRY_PROBE,
    ACTIVITY_TEST,
    ACTIVITY_CANCEL,
    ACTIVITY_WAIT_ANY,
    ACTIVITY_WAIT_ALL,
    ACTIVITY_SESSION,  /* in a simulated session; reports show it as ACTIVITY_EXTERNAL */
    ACTIVITY_REGISTRY, /* a task of the registry */
};

extern const char *const ACTIVITY_NAMES[];

struct rank_status {
    _Atomic uint64_t summary; /* the activity, the wildcards and the peer */
    _Atomic uint64_t tag;
    _Atomic site where;
    _Atomic uint64_t mark; /* of its latest collective; see collectives/stragglers.lua */
};

struct status_table;

/* NULL without memory. */
struct status_table *status_table_create(uint32_t size, uint32_t workers);
struct status_table *status_table_retain(struct status_table *status_table);
void status_table_release(struct status_table *status_table);

/* For another run of its world, on its one worker. */
void status_table_clear(struct status_table *status_table);
uint64_t status_table_clearings(const struct status_table *status_table);

uint32_t status_table_size(const struct status_table *status_table);
uint32_t status_table_workers(const struct status_table *status_table);

/* Neighbouring ranks share a worker. */
uint32_t status_table_worker_of(const struct status_table *status_table, uint32_t rank);
uint32_t status_table_first_rank(const struct status_table *status_table, uint32_t worker);

struct rank_status *status_table_entry(struct status_table *status_table, uint32_t rank);

/* Whether a worker's ranks are receiving more slowly than messages come. */
bool status_table_is_behind(const struct status_table *status_table, uint32_t worker);
void status_table_set_behind(struct status_table *status_table, uint32_t worker, bool behind);

static inline void status_set_site(struct rank_status *entry, site where)
{
    atomic_store_explicit(&entry->where, where, memory_order_relaxed);
}

/* The parts of a summary. */
enum { ACTIVITY_MASK = 0xFF, NAMES_PEER = 0x100, NAMES_TAG = 0x200, PEER_SHIFT = 32 };

/* `match` counts only for a wait on another rank. The site stays, as the line at which
 * the rank was last seen. */
static inline void status_write(struct rank_status *entry, enum activity activity,
                                const struct match *match)
{
    uint64_t summary = activity;
    if (activity >= ACTIVITY_RECV) {
        summary |= (match->any_source ? 0 : NAMES_PEER) | (match->any_tag ? 0 : NAMES_TAG) |
                   (uint64_t)match->source << PEER_SHIFT;
        atomic_store_explicit(&entry->tag, match->tag, memory_order_relaxed);
    }
    atomic_store_explicit(&entry->summary, summary, memory_order_relaxed);
}

/* Whether an entry of a world of that size could hold it. */
bool status_table_is_summary(uint64_t summary, uint32_t size);

/* Follows waits that name their peer, to the first rank that waits for none. Returns
 * `start` instead where they meet a cycle, a wildcard or a collective. */
uint32_t status_table_chain_end(struct status_table *status_table, uint32_t start,
                                uint32_t *length);

#endif
