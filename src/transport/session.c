/* Sessions: their names, their claims and their lifetime. in_process.c moves the messages. */
#include "session.h"

#include <stdlib.h>

enum { WORD_BITS = 64 };

/* Also guards every session's count, so that a join cannot find one that is being freed. */
static struct lock registry_lock;
static ranklab_session *named_sessions;

static size_t page_count(const ranklab_session *session)
{
    return (session->size + PAGE_RANKS - 1) / PAGE_RANKS;
}

static void free_page(struct inbox_page *page)
{
    for (size_t at = 0; page && at < PAGE_RANKS; at++) {
        struct inbox *inbox = atomic_load(&page->inboxes[at]);
        if (inbox) /* its mailbox was emptied when the rank closed, or was never used */
            queue_clear(&inbox->queue);
        free(inbox);
    }
    free(page);
}

static void session_free(ranklab_session *session)
{
    for (size_t at = 0; session->pages && at < page_count(session); at++)
        free_page(atomic_load(&session->pages[at]));
    free(session->pages);
    free(session->claimed);
    free(session->key);
    free(session);
}

static ranklab_status session_create(const void *scope, const char *key, int64_t size,
                                     ranklab_session **result, ranklab_error *error)
{
    ranklab_status status = check_world_size(size, error);
    if (status != RANKLAB_OK)
        return status;
    ranklab_session *session = calloc(1, sizeof *session);
    if (!session)
        return error_no_memory(error, "a session");
    session->size = (uint32_t)size;
    session->scope = scope;
    session->references = 1;
    session_set_limits(session, RANKLAB_DEFAULT_MAX_PAYLOAD, RANKLAB_DEFAULT_MAX_QUEUED);
    session->pages = calloc(page_count(session), sizeof *session->pages);
    session->claimed = calloc((size_t)size / WORD_BITS + 1, sizeof *session->claimed);
    session->key = key ? strdup(key) : NULL;
    if (!session->pages || !session->claimed || (key && !session->key)) {
        session_free(session);
        return error_no_memory(error, "a session");
    }
    if (key) {
        session->next_named = named_sessions;
        named_sessions = session;
    }
    *result = session;
    return RANKLAB_OK;
}

ranklab_status ranklab_session_create(int64_t size, ranklab_session **session, ranklab_error *error)
{
    if (!session)
        return error_null_argument(error, "session");
    return session_create(NULL, NULL, size, session, error);
}

static ranklab_status check_belief(const ranklab_session *session, int64_t size, int64_t rank,
                                   ranklab_error *error)
{
    if (size == session->size)
        return RANKLAB_OK;
    if (size < 0) /* the error's field could not hold it */
        return check_world_size(size, error);
    return error_size_mismatch(error, ranklab_session_key(session), session->size, (uint64_t)size,
                               rank);
}

ranklab_status ranklab_session_join(const char *key, int64_t size, int64_t rank,
                                    ranklab_session **session, ranklab_error *error)
{
    return session_join_in(NULL, key, size, rank, session, error);
}

ranklab_status session_join_in(const void *scope, const char *key, int64_t size, int64_t rank,
                               ranklab_session **session, ranklab_error *error)
{
    if (!key || !session)
        return error_null_argument(error, key ? "session" : "key");
    lock_acquire(&registry_lock);
    ranklab_session *found = named_sessions;
    while (found && (found->scope != scope || strcmp(found->key, key) != 0))
        found = found->next_named;
    ranklab_status status = found ? check_belief(found, size, rank, error)
                                  : session_create(scope, key, size, session, error);
    if (found && status == RANKLAB_OK) {
        found->references++;
        *session = found;
    }
    lock_release(&registry_lock);
    return status;
}

ranklab_session *ranklab_session_retain(ranklab_session *session)
{
    if (!session)
        return NULL;
    lock_acquire(&registry_lock);
    session->references++;
    lock_release(&registry_lock);
    return session;
}

void ranklab_session_release(ranklab_session *session)
{
    if (!session)
        return;
    lock_acquire(&registry_lock);
    bool last = --session->references == 0;
    if (last && session->key) {
        ranklab_session **link = &named_sessions;
        while (*link != session)
            link = &(*link)->next_named;
        *link = session->next_named;
    }
    lock_release(&registry_lock);
    if (last)
        session_free(session);
}

int64_t ranklab_session_size(const ranklab_session *session)
{
    return session->size;
}

const char *ranklab_session_key(const ranklab_session *session)
{
    return session->key ? session->key : "<anonymous>";
}

void session_set_limits(ranklab_session *session, uint64_t max_payload, uint64_t max_queued)
{
    atomic_store(&session->max_payload, max_payload);
    atomic_store(&session->max_queued, max_queued);
}

struct inbox *session_make_inbox(ranklab_session *session, uint32_t rank)
{
    lock_acquire(&session->growth_lock);
    struct inbox_page *page = atomic_load(&session->pages[rank / PAGE_RANKS]);
    if (!page) {
        page = calloc(1, sizeof *page);
        atomic_store(&session->pages[rank / PAGE_RANKS], page);
    }
    struct inbox *inbox = session_find_inbox(session, rank);
    if (page && !inbox) {
        inbox = aligned_alloc(CACHE_ALIGNMENT, sizeof *inbox);
        if (inbox)
            memset(inbox, 0, sizeof *inbox);
        atomic_store(&page->inboxes[rank % PAGE_RANKS], inbox);
    }
    lock_release(&session->growth_lock);
    return inbox;
}

bool session_is_claimed(const ranklab_session *session, uint32_t rank)
{
    return (atomic_load(&session->claimed[rank / WORD_BITS]) >> (rank % WORD_BITS)) & 1;
}

ranklab_status session_claim(ranklab_session *session, int64_t rank, int64_t size,
                             ranklab_error *error)
{
    ranklab_status status = check_belief(session, size, rank, error);
    if (status != RANKLAB_OK)
        return status;
    if (rank < 0 || rank >= size)
        return error_rank_out_of_range(error, rank, size);
    uint64_t bit = UINT64_C(1) << (rank % WORD_BITS);
    if (atomic_fetch_or(&session->claimed[rank / WORD_BITS], bit) & bit)
        return error_duplicate_rank(error, ranklab_session_key(session), rank);
    return RANKLAB_OK;
}

ranklab_status ranklab_session_transport(ranklab_session *session, int64_t rank,
                                         ranklab_transport **transport, ranklab_error *error)
{
    if (!session || !transport)
        return error_null_argument(error, session ? "transport" : "session");
    if (rank < 0 || rank >= session->size)
        return error_rank_out_of_range(error, rank, session->size);
    /* Before the claim, so that a lack of memory does not use the rank up. */
    struct inbox *inbox = session_make_inbox(session, (uint32_t)rank);
    if (!inbox)
        return error_no_memory(error, "a rank's inbox");
    ranklab_status status = session_claim(session, rank, session->size, error);
    if (status != RANKLAB_OK)
        return status;
    inbox->transport = (ranklab_transport){.kind = &in_process_kind,
                                           .session = ranklab_session_retain(session),
                                           .rank = (uint32_t)rank,
                                           .size = session->size,
                                           .references = 1};
    *transport = &inbox->transport;
    return RANKLAB_OK;
}
