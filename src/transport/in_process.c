/* The in-process transport.
 *
 * A send appends to the peer's queue. A receive reads the queue until it meets a match, and keeps
 * what it passes over in a mailbox. With nothing to read it spins, and then sleeps. A send fails
 * only on a limit or for lack of memory, and then changes nothing. */
#include "session.h"

#include <inttypes.h>

/* Longer than it takes to wake a sleeping peer, or two ranks would keep each other asleep. */
#define SPIN_BUDGET (100 * MICROSECOND)
enum { SPINS_PER_CLOCK_READ = 64 };

static const struct match anything = {.any_source = true, .any_tag = true};

static struct inbox *inbox_of(ranklab_transport *transport)
{
    return (struct inbox *)transport;
}

static void unlock_and_wake(struct inbox *inbox)
{
    bool sleepers = inbox->waiters.sleeping && waiters_dismiss(&inbox->waiters);
    lock_release(&inbox->send_lock);
    if (sleepers)
        waiters_wake(&inbox->waiters);
}

/* At least the size of what is unread, once one more message brings the bytes to `sent`. */
static uint64_t known_unread(const struct inbox *inbox, uint64_t sent)
{
    return queued_size(sent - inbox->bytes_known_taken,
                       inbox->messages_sent + 1 - inbox->messages_known_taken);
}

/* Under the send lock. */
static ranklab_status append(struct inbox *inbox, uint64_t limit, const struct outgoing *outgoing,
                             ranklab_message *boxed, ranklab_error *error)
{
    if (inbox->closed) {
        ranklab_message_free(boxed);
        return RANKLAB_OK;
    }
    uint64_t sent = inbox->bytes_sent + outgoing_length(outgoing);
    if (known_unread(inbox, sent) > limit) {
        inbox->bytes_known_taken = atomic_load(&inbox->bytes_taken);
        inbox->messages_known_taken = atomic_load(&inbox->messages_taken);
        if (known_unread(inbox, sent) > limit)
            return error_too_large(error, "the number of bytes that the peer would have unread",
                                   "the max_queued", limit, known_unread(inbox, sent));
    }
    if (!queue_push(&inbox->queue, outgoing, boxed))
        return error_no_memory(error, "a message");
    inbox->bytes_sent = sent;
    inbox->messages_sent++;
    if (inbox->waiters.watchers)
        waiters_tell_watchers(&inbox->waiters);
    return RANKLAB_OK;
}

static ranklab_status send_in_process(ranklab_transport *transport, uint32_t peer,
                                      const struct outgoing *outgoing, ranklab_error *error)
{
    ranklab_session *session = transport->session;
    size_t length = outgoing_length(outgoing);
    uint64_t max_payload = atomic_load(&session->max_payload);
    if (length > max_payload)
        return error_payload_too_large(error, max_payload, length);
    struct inbox *inbox = session_find_inbox(session, peer);
    if (!inbox)
        inbox = session_make_inbox(session, peer);
    if (!inbox)
        return error_no_memory(error, "a rank's inbox");
    ranklab_message *boxed = NULL;
    if (length > INLINE_PAYLOAD) {
        boxed = message_create(outgoing->source, outgoing->tag, length);
        if (!boxed)
            return error_no_memory(error, "a message");
        outgoing_copy(outgoing, boxed->data);
    }
    lock_acquire(&inbox->send_lock);
    ranklab_status status =
        append(inbox, atomic_load(&session->max_queued), outgoing, boxed, error);
    unlock_and_wake(inbox);
    if (status != RANKLAB_OK)
        ranklab_message_free(boxed);
    return status;
}

ranklab_status session_deliver(ranklab_transport *receiver, uint32_t source, uint64_t tag,
                               const void *payload, size_t length, ranklab_error *error)
{
    struct outgoing outgoing = {tag, source, NULL, 0, payload, length};
    return send_in_process(receiver, receiver->rank, &outgoing, error);
}

static ranklab_status always_ready(ranklab_transport *transport, uint32_t peer, nanos deadline,
                                   bool *ready, ranklab_error *error)
{
    (void)transport, (void)peer, (void)deadline, (void)error;
    *ready = true;
    return RANKLAB_OK;
}

static uint64_t count_sent(struct inbox *inbox)
{
    lock_acquire(&inbox->send_lock);
    uint64_t count = inbox->queue.writer.count;
    lock_release(&inbox->send_lock);
    return count;
}

/* Reads the queue up to the first match, which a NULL `match` never is. It stops at what had been
 * sent when it began, so that a flood cannot keep it. False when memory runs out. */
static bool read_queue(struct inbox *inbox, const struct match *match, ranklab_message **found)
{
    uint64_t last = UINT64_MAX;
    while (inbox->queue.reader.count < last && queue_has_message(&inbox->queue)) {
        ranklab_message *message = queue_pop(&inbox->queue);
        if (!message)
            return false;
        if (match && match_accepts(match, message)) {
            *found = message;
            break;
        }
        mailbox_put(&inbox->passed_over, message);
        if (last == UINT64_MAX)
            last = count_sent(inbox);
    }
    return true;
}

static bool has_news(struct inbox *inbox, bool wakeable)
{
    return queue_has_message(&inbox->queue) || (wakeable && atomic_load(&inbox->woken));
}

/* Keeps the receive lock while it spins, and gives that up as soon as it is wanted. */
static bool spin_for_news(struct inbox *inbox, bool wakeable, nanos deadline)
{
    if (!spinner_start(&inbox->spinner))
        return false;
    while (!has_news(inbox, wakeable)) {
        if (lock_is_wanted(&inbox->receive_lock) ||
            !spinner_turn(&inbox->spinner, SPINS_PER_CLOCK_READ, SPIN_BUDGET, deadline))
            return false;
    }
    spinner_succeed(&inbox->spinner);
    return true;
}

static void sleep_for_news(struct inbox *inbox, bool wakeable, nanos deadline)
{
    lock_acquire(&inbox->send_lock);
    bool idle = !has_news(inbox, wakeable);
    unsigned ticket = idle ? waiters_enlist(&inbox->waiters) : 0;
    lock_release(&inbox->send_lock);
    if (!idle)
        return;
    lock_release(&inbox->receive_lock);
    waiters_sleep(&inbox->waiters, ticket, deadline);
    lock_acquire(&inbox->receive_lock);
}

static ranklab_status take(struct inbox *inbox, const struct match *match, nanos deadline,
                           bool wakeable, ranklab_message **message, ranklab_error *error)
{
    ranklab_message *found = NULL;
    bool enough_memory = true;
    lock_acquire(&inbox->receive_lock);
    for (bool first = true, expired = deadline == 0;; first = false) {
        if (inbox->passed_over.oldest)
            found = mailbox_take(&inbox->passed_over, match);
        if (!found)
            enough_memory = read_queue(inbox, match, &found);
        if (found || !enough_memory || expired)
            break;
        if (wakeable && atomic_load(&inbox->woken) && atomic_exchange(&inbox->woken, false))
            break;
        expired = !first && deadline_passed(deadline);
        if (!expired && !spin_for_news(inbox, wakeable, deadline))
            sleep_for_news(inbox, wakeable, deadline);
    }
    if (found) { /* the lock makes this the only writer */
        atomic_store_explicit(&inbox->bytes_taken, atomic_load(&inbox->bytes_taken) + found->length,
                              memory_order_release);
        atomic_store_explicit(&inbox->messages_taken, atomic_load(&inbox->messages_taken) + 1,
                              memory_order_release);
    }
    lock_release(&inbox->receive_lock);
    if (!enough_memory)
        return error_no_memory(error, "a message");
    *message = found;
    return RANKLAB_OK;
}

static ranklab_status receive(ranklab_transport *transport, const struct match *match,
                              nanos deadline, bool patient, ranklab_message **message,
                              ranklab_error *error)
{
    (void)patient;
    return take(inbox_of(transport), match, deadline, false, message, error);
}

static ranklab_status next(ranklab_transport *transport, nanos deadline, ranklab_message **message,
                           ranklab_error *error)
{
    struct inbox *inbox = inbox_of(transport);
    /* No lock is needed to look: the caller is the only receiver. */
    if (deadline == 0 && !inbox->passed_over.oldest && !queue_has_message(&inbox->queue)) {
        *message = NULL;
        return RANKLAB_OK;
    }
    return take(inbox, &anything, deadline, true, message, error);
}

static void wake(ranklab_transport *transport)
{
    struct inbox *inbox = inbox_of(transport);
    lock_acquire(&inbox->send_lock);
    atomic_store(&inbox->woken, true);
    unlock_and_wake(inbox);
}

static void watch(ranklab_transport *transport, struct watcher *watcher)
{
    struct inbox *inbox = inbox_of(transport);
    lock_acquire(&inbox->send_lock);
    waiters_watch(&inbox->waiters, watcher);
    lock_release(&inbox->send_lock);
}

static void unwatch(ranklab_transport *transport, struct watcher *watcher)
{
    lock_acquire(&inbox_of(transport)->send_lock);
    waiters_unwatch(watcher);
    lock_release(&inbox_of(transport)->send_lock);
}

static void lift_limits(ranklab_transport *transport)
{
    session_set_limits(transport->session, UINT64_MAX, UINT64_MAX);
}

static void close_mailbox(ranklab_transport *transport)
{
    lock_release(&inbox_of(transport)->receive_lock);
}

static ranklab_status open_mailbox(ranklab_transport *transport, struct mailbox **box,
                                   ranklab_error *error)
{
    struct inbox *inbox = inbox_of(transport);
    lock_acquire(&inbox->receive_lock);
    if (!read_queue(inbox, NULL, NULL)) {
        close_mailbox(transport);
        return error_no_memory(error, "a message");
    }
    *box = &inbox->passed_over;
    return RANKLAB_OK;
}

static void explain(ranklab_transport *transport, const struct match *match, ranklab_error *error)
{
    if (match->any_source)
        return;
    if (!session_is_claimed(transport->session, match->source))
        APPEND(error->message, "; rank %" PRIu32 " has never joined the session", match->source);
    struct inbox *peer = session_find_inbox(transport->session, match->source);
    if (!peer)
        return;
    lock_acquire(&peer->send_lock);
    if (peer->closed)
        APPEND(error->message, "; rank %" PRIu32 " has closed", match->source);
    lock_release(&peer->send_lock);
}

static void close_rank(ranklab_transport *transport)
{
    struct inbox *inbox = inbox_of(transport);
    lock_acquire(&inbox->send_lock);
    inbox->closed = true;
    lock_release(&inbox->send_lock);
    queue_clear(&inbox->queue);
    mailbox_clear(&inbox->passed_over);
    ranklab_session_release(transport->session);
}

const struct transport_kind in_process_kind = {
    .send = send_in_process,
    .prepare_send = always_ready,
    .receive = receive,
    .next = next,
    .wake = wake,
    .watch = watch,
    .unwatch = unwatch,
    .lift_limits = lift_limits,
    .open_mailbox = open_mailbox,
    .close_mailbox = close_mailbox,
    .explain = explain,
    .close = close_rank,
};
