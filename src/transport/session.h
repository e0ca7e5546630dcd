/* An in-process session, and the inbox of each of its ranks. */
#ifndef RANKLAB_SESSION_H
#define RANKLAB_SESSION_H

#include "queue.h"

/* Made by the first claim or message, and kept for the session's life. Senders and receivers have
 * a lock each, on separate cache lines; a receiver may take the senders' while it holds its own. */
struct inbox {
    ranklab_transport transport; /* in use while the rank is claimed and open */

    /* Senders take turns as the queue's writer, so its order is the order in real time. */
    alignas(CACHE_ALIGNMENT) struct lock send_lock;
    bool closed;
    struct waiters waiters;
    uint64_t bytes_sent, messages_sent;
    uint64_t bytes_known_taken, messages_known_taken; /* refreshed only near the limit */

    alignas(CACHE_ALIGNMENT) struct lock receive_lock;
    atomic_bool woken;
    _Atomic uint64_t bytes_taken, messages_taken;
    struct mailbox passed_over; /* older than all that is in the queue */
    struct spinner spinner;

    struct queue queue;
};

enum { PAGE_RANKS = 512 };

struct inbox_page {
    _Atomic(struct inbox *) inboxes[PAGE_RANKS];
};

struct ranklab_session {
    uint32_t size;
    _Atomic uint64_t max_payload;
    _Atomic uint64_t max_queued;
    _Atomic(struct inbox_page *) *pages;
    _Atomic uint64_t *claimed; /* a bit for each rank */
    char *key;                 /* NULL if anonymous */
    const void *scope;         /* in which `key` is its name; NULL for the process */
    struct lock growth_lock;   /* for adding pages and inboxes */
    /* Under the registry's lock. */
    size_t references;
    ranklab_session *next_named;
};

extern const struct transport_kind in_process_kind;

/* NULL if the rank has none yet. */
static inline struct inbox *session_find_inbox(const ranklab_session *session, uint32_t rank)
{
    struct inbox_page *page = atomic_load(&session->pages[rank / PAGE_RANKS]);
    return page ? atomic_load(&page->inboxes[rank % PAGE_RANKS]) : NULL;
}

/* NULL when memory runs out. */
struct inbox *session_make_inbox(ranklab_session *session, uint32_t rank);

bool session_is_claimed(const ranklab_session *session, uint32_t rank);

#endif
