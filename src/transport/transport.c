/* The transport handle: argument checks, timeouts and inspection, the same for every kind. */
#include "transport.h"

#include <inttypes.h>
#include <stdlib.h>

#define THIS_CALL (&(struct call){__func__, __builtin_return_address(0)})

static ranklab_status check_peer(const ranklab_transport *transport, int64_t peer,
                                 ranklab_error *error)
{
    if (peer < 0 || peer >= transport->size)
        return error_rank_out_of_range(error, peer, transport->size);
    return RANKLAB_OK;
}

static ranklab_status check_destination(const ranklab_transport *transport, int64_t peer,
                                        ranklab_error *error)
{
    if (peer == transport->rank)
        return error_self_send(error, peer);
    return check_peer(transport, peer, error);
}

ranklab_status ranklab_send(ranklab_transport *transport, int64_t peer, uint64_t tag,
                            const void *payload, size_t length, ranklab_error *error)
{
    if (!transport || (!payload && length > 0))
        return error_null_argument(error, transport ? "payload" : "transport");
    ranklab_status status = check_destination(transport, peer, error);
    if (status != RANKLAB_OK)
        return status;
    struct outgoing outgoing = {tag, transport->rank, NULL, 0, payload, length};
    if (transport->kind->served_send)
        return transport->kind->served_send(transport, THIS_CALL, (uint32_t)peer, &outgoing, error);
    return transport->kind->send(transport, (uint32_t)peer, &outgoing, error);
}

ranklab_status transport_send_parts(ranklab_transport *transport, uint32_t peer, uint64_t tag,
                                    const void *head, size_t head_length, const void *body,
                                    size_t body_length, ranklab_error *error)
{
    ranklab_status status = check_peer(transport, peer, error);
    if (status != RANKLAB_OK)
        return status;
    struct outgoing outgoing = {tag, transport->rank, head, head_length, body, body_length};
    return transport->kind->send(transport, peer, &outgoing, error);
}

ranklab_status transport_prepare_send(ranklab_transport *transport, int64_t peer, nanos deadline,
                                      bool *ready, ranklab_error *error)
{
    ranklab_status status = check_destination(transport, peer, error);
    if (status != RANKLAB_OK)
        return status;
    return transport->kind->prepare_send(transport, (uint32_t)peer, deadline, ready, error);
}

static ranklab_status receive(ranklab_transport *transport, const struct call *call,
                              const int64_t *peer, const uint64_t *tag, double timeout,
                              ranklab_message **message, ranklab_error *error)
{
    if (!transport || !message)
        return error_null_argument(error, transport ? "message" : "transport");
    ranklab_status status = peer ? check_peer(transport, *peer, error) : RANKLAB_OK;
    if (status != RANKLAB_OK)
        return status;
    if (!(timeout >= 0))
        return check_seconds("timeout", timeout, error);

    struct match match = {0, tag ? *tag : 0, peer ? (uint32_t)*peer : 0, !peer, !tag};
    if (transport->kind->served_receive)
        return transport->kind->served_receive(transport, call, &match, timeout, message, error);
    ranklab_message *found = NULL;
    /* A poll comes first, since the clock costs more than a message that is already here. */
    status = transport->kind->receive(transport, &match, 0, false, &found, error);
    /* Only a receive that may wait can find out whether a lost peer has restarted. */
    if ((status == RANKLAB_OK || status == RANKLAB_PEER_LOST) && !found && timeout > 0) {
        nanos deadline = nanos_add(clock_now(), nanos_from_seconds(timeout));
        status = transport->kind->receive(transport, &match, deadline, false, &found, error);
    }
    if (status != RANKLAB_OK)
        return status;
    if (!found) {
        transport_explain_timeout(transport, &match, timeout, error);
        return RANKLAB_RECV_TIMEOUT;
    }
    *message = found;
    return RANKLAB_OK;
}

ranklab_status ranklab_recv(ranklab_transport *transport, int64_t peer, uint64_t tag,
                            double timeout, ranklab_message **message, ranklab_error *error)
{
    return receive(transport, THIS_CALL, &peer, &tag, timeout, message, error);
}

ranklab_status ranklab_recv_any(ranklab_transport *transport, const int64_t *peer,
                                const uint64_t *tag, double timeout, ranklab_message **message,
                                ranklab_error *error)
{
    return receive(transport, THIS_CALL, peer, tag, timeout, message, error);
}

ranklab_status transport_receive(ranklab_transport *transport, const struct match *match,
                                 nanos deadline, bool patient, ranklab_message **message,
                                 ranklab_error *error)
{
    return transport->kind->receive(transport, match, deadline, patient, message, error);
}

ranklab_status transport_next(ranklab_transport *transport, nanos deadline,
                              ranklab_message **message, ranklab_error *error)
{
    return transport->kind->next(transport, deadline, message, error);
}

/* Points at a message that misses the match by its tag alone, or else by its source alone. */
static void explain_near_miss(struct mailbox *box, const struct match *match, ranklab_error *error)
{
    struct match other_tag = *match;
    struct match other_source = *match;
    other_tag.any_tag = true;
    other_source.any_source = true;
    const ranklab_message *near = mailbox_find(box, &other_tag);
    if (!near)
        near = mailbox_find(box, &other_source);
    if (near)
        APPEND(error->message, "; a message from rank %" PRIu32 " with tag %" PRIu64 " is unread",
               near->source, near->tag);
}

ranklab_status transport_raise_timeout(const ranklab_transport *transport,
                                       const struct match *match, double timeout,
                                       ranklab_error *error)
{
    if (!error)
        return RANKLAB_RECV_TIMEOUT;
    error_set(error, RANKLAB_RECV_TIMEOUT, "rank %" PRIu32 " timed out after %g s waiting for ",
              transport->rank, timeout);
    error->rank = transport->rank;
    error->timeout = timeout;
    if (match->any_source) {
        APPEND(error->message, "any rank");
    } else {
        error->peer = match->source;
        APPEND(error->message, "rank %" PRIu32, match->source);
    }
    if (match->any_tag) {
        APPEND(error->message, ", any tag");
    } else {
        error->has_tag = true;
        error->tag = match->tag;
        APPEND(error->message, ", tag %" PRIu64, match->tag);
    }
    if (error->peer == error->rank)
        APPEND(error->message, "; that is itself, and a rank cannot send to itself");
    return RANKLAB_RECV_TIMEOUT;
}

void transport_explain_timeout(ranklab_transport *transport, const struct match *match,
                               double timeout, ranklab_error *error)
{
    transport_raise_timeout(transport, match, timeout, error);
    if (!error || error->peer == error->rank)
        return;
    struct mailbox *box = NULL;
    if (transport->kind->open_mailbox(transport, &box, NULL) == RANKLAB_OK) {
        explain_near_miss(box, match, error);
        transport->kind->close_mailbox(transport);
    }
    transport->kind->explain(transport, match, error);
}

ranklab_status transport_pending(ranklab_transport *transport, struct pending **list, size_t *count,
                                 ranklab_error *error)
{
    struct mailbox *box = NULL;
    ranklab_status status = transport->kind->open_mailbox(transport, &box, error);
    if (status != RANKLAB_OK)
        return status;
    size_t total = 0;
    for (const ranklab_message *at = box->oldest; at; at = at->arrival.newer)
        total++;
    struct pending *entries = calloc(total + 1, sizeof *entries);
    struct pending *entry = entries;
    for (const ranklab_message *at = box->oldest; entries && at; at = at->arrival.newer)
        *entry++ = (struct pending){at->tag, at->length, at->source};
    transport->kind->close_mailbox(transport);
    if (!entries)
        return error_no_memory(error, "the list of pending messages");
    *list = entries;
    *count = total;
    return RANKLAB_OK;
}

void transport_wake(ranklab_transport *transport)
{
    transport->kind->wake(transport);
}

void transport_lift_limits(ranklab_transport *transport)
{
    transport->kind->lift_limits(transport);
}

void transport_watch(ranklab_transport *transport, struct watcher *watcher)
{
    transport->kind->watch(transport, watcher);
}

void transport_unwatch(ranklab_transport *transport, struct watcher *watcher)
{
    transport->kind->unwatch(transport, watcher);
}

ranklab_session *transport_session(const ranklab_transport *transport)
{
    return transport->session;
}

int64_t ranklab_transport_rank(const ranklab_transport *transport)
{
    return transport->rank;
}

int64_t ranklab_transport_size(const ranklab_transport *transport)
{
    return transport->size;
}

const char *ranklab_transport_address(const ranklab_transport *transport)
{
    return transport->address;
}

ranklab_transport *ranklab_transport_retain(ranklab_transport *transport)
{
    if (transport)
        atomic_fetch_add(&transport->references, 1);
    return transport;
}

void ranklab_transport_release(ranklab_transport *transport)
{
    if (transport && atomic_fetch_sub(&transport->references, 1) == 1)
        transport->kind->close(transport);
}
