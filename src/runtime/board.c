#include "board.h"

#include "fields.h"

#include <stdlib.h>

/* Unused entries between two workers' blocks keep them off each other's cache lines. */
enum { GAP = 6 };
enum { ACTIVITY_MASK = 0xFF, NAMES_PEER = 0x100, NAMES_TAG = 0x200, PEER_SHIFT = 32 };

const char *const ACTIVITY_NAMES[] = {
    "unknown",  "absent",       "unstarted", "busy",    "paused",     "returned",
    "failed",   "crashed",      "sleep",     "foreign", "recv",       "recv_any",
    "try_recv", "try_recv_any", "send",      "wait",    "collective",
};

struct board {
    atomic_uint references;
    uint32_t size, workers;
    atomic_bool *behind; /* by worker; it follows the entries */
    struct board_entry entries[];
};

struct board *board_create(uint32_t size, uint32_t workers)
{
    size_t entries = size + (size_t)workers * GAP;
    struct board *board = calloc(1, sizeof *board + entries * sizeof board->entries[0] +
                                        workers * sizeof *board->behind);
    if (!board)
        return NULL;
    atomic_init(&board->references, 1);
    board->size = size;
    board->workers = workers;
    board->behind = (atomic_bool *)(void *)(board->entries + entries);
    return board;
}

struct board *board_retain(struct board *board)
{
    atomic_fetch_add(&board->references, 1);
    return board;
}

void board_release(struct board *board)
{
    if (board && atomic_fetch_sub(&board->references, 1) == 1)
        free(board);
}

uint32_t board_size(const struct board *board)
{
    return board->size;
}

uint32_t board_workers(const struct board *board)
{
    return board->workers;
}

uint32_t board_worker_of(const struct board *board, uint32_t rank)
{
    return (uint32_t)((uint64_t)rank * board->workers / board->size);
}

uint32_t board_first_rank(const struct board *board, uint32_t worker)
{
    return (uint32_t)(((uint64_t)worker * board->size + board->workers - 1) / board->workers);
}

struct board_entry *board_entry(struct board *board, uint32_t rank)
{
    return &board->entries[rank + ((size_t)board_worker_of(board, rank) + 1) * GAP];
}

bool board_is_behind(const struct board *board, uint32_t worker)
{
    return atomic_load_explicit(&board->behind[worker], memory_order_relaxed);
}

void board_set_behind(struct board *board, uint32_t worker, bool behind)
{
    atomic_store_explicit(&board->behind[worker], behind, memory_order_relaxed);
}

void board_set_wait(struct board_entry *entry, enum activity activity, const struct match *match)
{
    uint64_t summary = activity | (match->any_source ? 0 : NAMES_PEER) |
                       (match->any_tag ? 0 : NAMES_TAG) | (uint64_t)match->source << PEER_SHIFT;
    atomic_store_explicit(&entry->tag, match->tag, memory_order_relaxed);
    atomic_store_explicit(&entry->summary, summary, memory_order_relaxed);
}

bool board_is_summary(uint64_t summary, uint32_t size)
{
    return (summary & ACTIVITY_MASK) < sizeof ACTIVITY_NAMES / sizeof *ACTIVITY_NAMES &&
           (!(summary & NAMES_PEER) || summary >> PEER_SHIFT < size);
}

uint32_t board_chain_end(struct board *board, uint32_t start, uint32_t *length)
{
    uint32_t rank = start;
    for (*length = 0; *length < board->size; ++*length) {
        uint64_t summary = atomic_load(&board_entry(board, rank)->summary);
        enum activity activity = summary & ACTIVITY_MASK;
        if (activity < ACTIVITY_RECV)
            return rank;
        rank = (uint32_t)(summary >> PEER_SHIFT);
        if (activity == ACTIVITY_COLLECTIVE || !(summary & NAMES_PEER) || rank == start)
            break;
    }
    return start;
}

void board_push(lua_State *L, struct board *board, uint32_t rank)
{
    struct board_entry *entry = board_entry(board, rank);
    uint64_t summary = atomic_load(&entry->summary);
    enum activity activity = summary & ACTIVITY_MASK;
    lua_createtable(L, 0, 4);
    set_text(L, "activity", ACTIVITY_NAMES[activity]);
    set_integer(L, "site", (lua_Integer)atomic_load(&entry->where));
    uint64_t mark = atomic_load(&entry->mark);
    if (mark)
        set_integer(L, "mark", (lua_Integer)mark);
    if (summary & NAMES_PEER)
        set_integer(L, "peer", (lua_Integer)(summary >> PEER_SHIFT));
    if ((summary & NAMES_TAG) && activity != ACTIVITY_COLLECTIVE)
        set_integer(L, "tag", (lua_Integer)atomic_load(&entry->tag));
}
