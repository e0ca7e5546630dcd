/* Receiving over TCP. What has arrived always comes before any bad news about its sender. */
#include "tcp.h"

#include <errno.h>

/* A shortage that outlasts this is a receive's error. */
#define SHORTAGE_PATIENCE SECOND
/* Between the dials with which polls look for a dead peer's next life. */
#define PROBE_INTERVAL (20 * MILLISECOND)

static const struct match anything = {.any_source = true, .any_tag = true};

/* One call's progress. */
struct receive {
    const struct match *match;
    struct peer *peer; /* NULL for any source, and for this rank itself */
    nanos deadline;
    bool patient;
    bool takes_news;   /* it is transport_next */
    nanos probed_till; /* 0 until it has looked for the next life of a peer */
};

/* Dead, with nothing of it left to read. */
static bool is_surely_lost(const struct tcp *tcp, const struct peer *peer)
{
    return peer->state == PEER_LOST && peer->inbound == 0 && tcp->shortage == 0;
}

/* A wildcard is told of any peer's fault, but only transport_next of a death. */
static ranklab_status raise_news(struct tcp *tcp, bool deaths, ranklab_error *error)
{
    bool remains = false;
    for (struct peer *peer = tcp->peers; peer; peer = peer->next) {
        if (peer->fault.kind != RANKLAB_OK) {
            peer->death_untold &= peer->fault.kind != RANKLAB_MALFORMED_FRAME;
            return peer_raise_fault(tcp, peer, error);
        }
        if (deaths && peer->death_untold &&
            (peer->state != PEER_LOST || is_surely_lost(tcp, peer))) {
            peer->death_untold = false;
            return peer_raise_lost(tcp, peer, error);
        }
        remains |= peer->death_untold;
    }
    tcp->has_news = remains;
    return RANKLAB_OK;
}

static ranklab_status raise_shortage(struct tcp *tcp, const struct peer *peer, ranklab_error *error)
{
    nanos now = clock_now();
    bool unaffected = peer && peer->inbound > 0 && tcp->shortage != ENOMEM;
    if (unaffected || now - tcp->shortage_since < SHORTAGE_PATIENCE)
        return RANKLAB_OK;
    tcp->shortage_since = now;
    return error_system(error, tcp->shortage, "take in what peers send");
}

/* Before a death or an old refusal is raised, one dial looks for the peer's next life. Returns
 * whether to wait for that. */
static bool awaits_probe(struct tcp *tcp, struct receive *receive)
{
    struct peer *peer = receive->peer;
    nanos now = clock_now();
    if (receive->probed_till == 0) {
        receive->probed_till = nanos_min(receive->deadline, now + PROBE_PATIENCE);
        if (receive->deadline != 0 || now - peer->dial.started > PROBE_INTERVAL)
            dial_start(tcp, peer, now);
    }
    return peer->dial.active && now < receive->probed_till;
}

/* Why waiting is of no use, if it is not. */
static ranklab_status find_obstacle(struct tcp *tcp, struct receive *receive, ranklab_error *error)
{
    struct peer *peer = receive->peer;
    if (peer && peer->fault.kind != RANKLAB_OK)
        return peer_raise_fault(tcp, peer, error);
    if (peer && peer->refusal_untold)
        return peer_raise_refusal(tcp, peer, error);
    if (peer && peer->refusal.detail != 0 && !awaits_probe(tcp, receive))
        return peer_raise_refusal(tcp, peer, error);
    if (peer && is_surely_lost(tcp, peer) && !awaits_probe(tcp, receive))
        return peer_raise_lost(tcp, peer, error);
    ranklab_status status = RANKLAB_OK;
    if (receive->match->any_source && tcp->has_news)
        status = raise_news(tcp, receive->takes_news, error);
    if (status == RANKLAB_OK && tcp->shortage != 0)
        status = raise_shortage(tcp, peer, error);
    return status;
}

/* With no connection to or from the peer, nothing would tell of its death. */
static void watch_for_death(struct tcp *tcp, const struct receive *receive)
{
    struct peer *peer = receive->peer;
    if (!peer || peer->inbound > 0 || peer->state != PEER_ALIVE || peer->refusal.detail != 0)
        return;
    if (receive->patient)
        dial_start(tcp, peer,
                   nanos_max(receive->deadline, nanos_add(clock_now(), tcp->connect_timeout)));
    else if (receive->deadline != 0)
        dial_start(tcp, peer, receive->deadline);
}

static ranklab_status await_match(struct tcp *tcp, struct receive *receive,
                                  ranklab_message **message, ranklab_error *error)
{
    ranklab_message *found = NULL;
    burst_flush(tcp);
    tcp->burst.length = 0;
    for (bool waited = false; !(found = mailbox_take(&tcp->mailbox, receive->match));
         waited = true) {
        /* A link can break before the dead peer's own connection has even been accepted. */
        if (receive->peer ? receive->peer->state == PEER_LOST
                          : receive->takes_news && tcp->has_news) {
            accept_sweep(tcp);
            found = mailbox_take(&tcp->mailbox, receive->match);
            if (found)
                break;
        }
        ranklab_status status = find_obstacle(tcp, receive, error);
        if (status != RANKLAB_OK)
            return status;
        if (receive->takes_news && receive->deadline != 0 && tcp->woken) {
            tcp->woken = false;
            break;
        }
        if (waited && deadline_passed(receive->deadline))
            break;
        watch_for_death(tcp, receive);
        bool probing = receive->probed_till != 0 && !deadline_passed(receive->probed_till);
        tcp_wait(tcp, probing ? receive->probed_till : receive->deadline);
    }
    *message = found;
    return RANKLAB_OK;
}

static ranklab_status receive_match(ranklab_transport *transport, const struct match *match,
                                    nanos deadline, bool patient, ranklab_message **message,
                                    ranklab_error *error)
{
    struct tcp *tcp = tcp_of(transport);
    struct receive receive = {.match = match, .deadline = deadline, .patient = patient};
    bool named = !match->any_source && match->source != transport->rank;
    lock_acquire(&tcp->lock);
    if (named)
        receive.peer = peer_get(tcp, match->source);
    ranklab_status status = named && !receive.peer ? error_no_memory(error, "a peer")
                                                   : await_match(tcp, &receive, message, error);
    tcp_reap(tcp);
    lock_release(&tcp->lock);
    return status;
}

static ranklab_status next(ranklab_transport *transport, nanos deadline, ranklab_message **message,
                           ranklab_error *error)
{
    struct tcp *tcp = tcp_of(transport);
    struct receive receive = {.match = &anything, .deadline = deadline, .takes_news = true};
    lock_acquire(&tcp->lock);
    tcp_choose_reader(tcp);
    ranklab_status status = await_match(tcp, &receive, message, error);
    lock_release(&tcp->lock);
    return status;
}

static void wake(ranklab_transport *transport)
{
    struct tcp *tcp = tcp_of(transport);
    lock_acquire(&tcp->lock);
    tcp->woken = true;
    tcp_wake_waiters(tcp);
    lock_release(&tcp->lock);
}

static void watch(ranklab_transport *transport, struct watcher *watcher)
{
    struct tcp *tcp = tcp_of(transport);
    lock_acquire(&tcp->lock);
    waiters_watch(&tcp->waiters, watcher);
    tcp_choose_reader(tcp);
    lock_release(&tcp->lock);
}

static void unlock(ranklab_transport *transport)
{
    lock_release(&tcp_of(transport)->lock);
}

static void unwatch(ranklab_transport *transport, struct watcher *watcher)
{
    lock_acquire(&tcp_of(transport)->lock);
    waiters_unwatch(watcher);
    unlock(transport);
}

static void lift_limits(ranklab_transport *transport)
{
    struct tcp *tcp = tcp_of(transport);
    lock_acquire(&tcp->lock);
    tcp->max_payload = RANKLAB_MAX_PAYLOAD;
    tcp->max_queued = UINT64_MAX;
    unlock(transport);
}

static ranklab_status open_mailbox(ranklab_transport *transport, struct mailbox **box,
                                   ranklab_error *error)
{
    (void)error;
    struct tcp *tcp = tcp_of(transport);
    lock_acquire(&tcp->lock);
    tcp_progress(tcp);
    *box = &tcp->mailbox;
    return RANKLAB_OK;
}

const struct transport_kind tcp_kind = {
    .send = tcp_send,
    .prepare_send = tcp_prepare_send,
    .receive = receive_match,
    .next = next,
    .wake = wake,
    .watch = watch,
    .unwatch = unwatch,
    .lift_limits = lift_limits,
    .open_mailbox = open_mailbox,
    .close_mailbox = unlock,
    .explain = tcp_explain,
    .close = tcp_close,
};
