#include "status_table.h"

#include <stdlib.h>

/* Unused entries between two workers' blocks keep them off each other's cache lines. */
enum { GAP = 6 };
const char *const ACTIVITY_NAMES[] = {
    "unknown",      "absent", "unstarted", "busy",       "paused",   "returned", "failed",
    "crashed",      "left",   "sleep",     "external",   "recv",     "recv_any", "try_recv",
    "try_recv_any", "send",   "wait",      "collective", "ssend",    "probe",    "try_probe",
    "test",         "cancel", "wait_any",  "wait_all",   "external", "registry",
};

struct status_table {
    atomic_uint references;
    uint32_t size, workers;
    _Atomic uint64_t clearings;
    atomic_bool *behind; /* by worker; it follows the entries */
    struct rank_status entries[];
};

struct status_table *status_table_create(uint32_t size, uint32_t workers)
{
    size_t entries = size + (size_t)workers * GAP;
    struct status_table *status_table =
        calloc(1, sizeof *status_table + entries * sizeof status_table->entries[0] +
                      workers * sizeof *status_table->behind);
    if (!status_table)
        return NULL;
    atomic_init(&status_table->references, 1);
    status_table->size = size;
    status_table->workers = workers;
    status_table->behind = (atomic_bool *)(void *)(status_table->entries + entries);
    return status_table;
}

struct status_table *status_table_retain(struct status_table *status_table)
{
    atomic_fetch_add(&status_table->references, 1);
    return status_table;
}

void status_table_release(struct status_table *status_table)
{
    if (status_table && atomic_fetch_sub(&status_table->references, 1) == 1)
        free(status_table);
}

void status_table_clear(struct status_table *status_table)
{
    struct rank_status *entry = status_table_entry(status_table, 0);
    for (uint32_t rank = 0; rank < status_table->size; rank++, entry++) {
        status_set_site(entry, NO_SITE);
        atomic_store_explicit(&entry->mark, 0, memory_order_relaxed);
    }
    status_table->clearings++;
}

uint64_t status_table_clearings(const struct status_table *status_table)
{
    return status_table->clearings;
}

uint32_t status_table_size(const struct status_table *status_table)
{
    return status_table->size;
}

uint32_t status_table_workers(const struct status_table *status_table)
{
    return status_table->workers;
}

uint32_t status_table_worker_of(const struct status_table *status_table, uint32_t rank)
{
    return (uint32_t)((uint64_t)rank * status_table->workers / status_table->size);
}

uint32_t status_table_first_rank(const struct status_table *status_table, uint32_t worker)
{
    return (uint32_t)(((uint64_t)worker * status_table->size + status_table->workers - 1) /
                      status_table->workers);
}

struct rank_status *status_table_entry(struct status_table *status_table, uint32_t rank)
{
    return &status_table
                ->entries[rank + ((size_t)status_table_worker_of(status_table, rank) + 1) * GAP];
}

bool status_table_is_behind(const struct status_table *status_table, uint32_t worker)
{
    return atomic_load_explicit(&status_table->behind[worker], memory_order_relaxed);
}

void status_table_set_behind(struct status_table *status_table, uint32_t worker, bool behind)
{
    atomic_store_explicit(&status_table->behind[worker], behind, memory_order_relaxed);
}

bool status_table_is_summary(uint64_t summary, uint32_t size)
{
    return (summary & ACTIVITY_MASK) < sizeof ACTIVITY_NAMES / sizeof *ACTIVITY_NAMES &&
           (!(summary & NAMES_PEER) || summary >> PEER_SHIFT < size);
}

uint32_t status_table_chain_end(struct status_table *status_table, uint32_t start, uint32_t *length)
{
    uint32_t rank = start;
    for (*length = 0; *length < status_table->size; ++*length) {
        uint64_t summary = atomic_load(&status_table_entry(status_table, rank)->summary);
        enum activity activity = summary & ACTIVITY_MASK;
        if (activity < ACTIVITY_RECV)
            return rank;
        rank = (uint32_t)(summary >> PEER_SHIFT);
        if (activity == ACTIVITY_COLLECTIVE || !(summary & NAMES_PEER) || rank == start)
            break;
    }
    return start;
}
