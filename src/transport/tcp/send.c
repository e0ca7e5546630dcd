/* Sending over TCP.
 *
 * A send returns only once the kernel has every byte, which is what lets them outlive the process.
 * It may wait for room in the socket, but the peer's background thread makes that room whatever the
 * peer's program is doing. It holds only that one peer's write lock meanwhile.
 *
 * Deep in a burst of small sends the kernel is asked to put several frames in a packet. It has them
 * all the same, and they leave as soon as this rank does anything else, or pauses. */
#include "tcp.h"
#include "transport/frame_writer.h"

#include <errno.h>

/* For a peer that closed in good order to come back. */
#define RESTART_PATIENCE SECOND

/* Sends this close together are a burst. After its first BURST_FRAMES, that many share a packet. */
#define BURST_GAP (100 * MICROSECOND)
enum { BURST_FRAMES = 64 };

static bool link_is_ready(const struct peer *peer)
{
    return peer->link && peer->link->phase == PHASE_READY;
}

/* Sends that wait for the same dial share its deadline. */
static nanos join_dial(struct tcp *tcp, struct peer *peer)
{
    if (peer->give_up_at != 0)
        return peer->give_up_at;
    nanos now = clock_now();
    bool one_round = peer->state == PEER_LOST || peer->refusal.detail != 0;
    nanos patience = tcp->connect_timeout;
    if (peer_is_out_of_reach(peer))
        patience = nanos_min(patience, one_round ? PROBE_PATIENCE : RESTART_PATIENCE);
    nanos give_up_at = peer->give_up_at = nanos_add(now, patience);
    if (peer->dial.active && !peer->link) /* a receive's dial may have backed off far */
        peer->dial.active = false;
    dial_start(tcp, peer, one_round ? now : give_up_at);
    if (!link_is_ready(peer))
        tcp_set_timer(tcp, give_up_at);
    return give_up_at;
}

/* Succeeds once the link is ready, or at `deadline` without it. */
static ranklab_status await_link(struct tcp *tcp, struct peer *peer, nanos deadline,
                                 ranklab_error *error)
{
    nanos give_up_at = 0;
    for (bool waited = false; !peer->refusal_untold && !link_is_ready(peer); waited = true) {
        if (give_up_at == 0)
            give_up_at = join_dial(tcp, peer);
        else if (!peer->dial.active && !peer_is_out_of_reach(peer) && clock_now() < give_up_at)
            dial_start(tcp, peer, give_up_at);
        if (link_is_ready(peer))
            break;
        bool hopeless = !peer->dial.active && peer_is_out_of_reach(peer);
        if (hopeless || (waited && deadline_passed(give_up_at)))
            return peer_raise_unreachable(tcp, peer, error);
        if (waited && deadline_passed(deadline))
            return RANKLAB_OK;
        tcp_wait(tcp, nanos_min(deadline, give_up_at));
    }
    if (peer->refusal_untold)
        return peer_raise_unreachable(tcp, peer, error);
    if (!peer->loss_untold)
        return RANKLAB_OK;
    peer->loss_untold = false;
    return peer_raise_io(tcp, peer, "the last connection broke, and may have lost messages", error);
}

ranklab_status tcp_prepare_send(ranklab_transport *transport, uint32_t rank, nanos deadline,
                                bool *ready, ranklab_error *error)
{
    struct tcp *tcp = tcp_of(transport);
    lock_acquire(&tcp->lock);
    struct peer *peer = peer_get(tcp, rank);
    ranklab_status status =
        peer ? await_link(tcp, peer, deadline, error) : error_no_memory(error, "a peer");
    if (peer && status == RANKLAB_OK)
        *ready = link_is_ready(peer);
    lock_release(&tcp->lock);
    return status;
}

void burst_flush(struct tcp *tcp)
{
    if (tcp->burst.held && tcp->burst.held->link)
        socket_flush(tcp->burst.held->link->fd);
    tcp->burst.held = NULL;
}

/* Whether this frame may wait for the next. */
static bool burst_holds(struct tcp *tcp, const struct peer *peer, size_t length)
{
    struct burst *burst = &tcp->burst;
    nanos now = clock_now();
    if (burst->peer != peer || length > SMALL_FRAME || now - burst->last_send > BURST_GAP) {
        burst_flush(tcp);
        burst->length = 0;
    }
    burst->peer = peer;
    burst->last_send = now;
    burst->length++;
    return burst->length > BURST_FRAMES && burst->length % BURST_FRAMES != 0;
}

static void burst_note_held(struct tcp *tcp, struct peer *peer)
{
    if (tcp->burst.held != peer) /* another thread's */
        burst_flush(tcp);
    tcp->burst.held = peer;
    tcp_set_timer(tcp, tcp->burst.last_send + LONGEST_HOLD);
}

/* Releases the lock while it writes. */
static ranklab_status send_on_link(struct tcp *tcp, struct peer *peer,
                                   const struct outgoing *outgoing, ranklab_error *error)
{
    struct connection *link = peer->link;
    bool hold = burst_holds(tcp, peer, outgoing_length(outgoing));
    link->writers++;
    link->has_carried = true;
    tcp_check_acks_soon(tcp);
    lock_release(&tcp->lock);
    lock_acquire(&peer->write_lock);
    nanos patience = nanos_max(tcp->connect_timeout, tcp->silence_limit);
    int code = frame_write(link->fd, outgoing, hold, patience, &tcp->out_of_memory);
    if (code != 0 && code != ENOMEM) /* no other writer may add to half a frame */
        shutdown(link->fd, SHUT_WR);
    lock_release(&peer->write_lock);
    lock_acquire(&tcp->lock);
    link->writers--;
    if (hold)
        burst_note_held(tcp, peer);
    ranklab_status status = RANKLAB_OK;
    if (code == ENOMEM) {
        status = error_system(error, code, "send a message");
    } else if (code == ENOBUFS) {
        if (!link->ended)
            link_on_end(tcp, link, code);
        status = error_system(error, ENOMEM, "send a message");
    } else if (code != 0) {
        connection_drain(tcp, link); /* for a refusal or a goodbye */
        if (!link->ended)
            link_on_end(tcp, link, code);
        status = peer_is_out_of_reach(peer) ? peer_raise_unreachable(tcp, peer, error)
                                            : peer_raise_io(tcp, peer, ERRNO_TEXT(code), error);
        if (code == EAGAIN && error)
            APPEND(error->message, "; it took no bytes for %g s, so it may only have been stopped",
                   nanos_to_seconds(patience));
    }
    tcp_reap(tcp);
    return status;
}

ranklab_status tcp_send(ranklab_transport *transport, uint32_t rank,
                        const struct outgoing *outgoing, ranklab_error *error)
{
    struct tcp *tcp = tcp_of(transport);
    if (outgoing_length(outgoing) > tcp->max_payload)
        return error_payload_too_large(error, tcp->max_payload, outgoing_length(outgoing));
    lock_acquire(&tcp->lock);
    struct peer *peer = peer_get(tcp, rank);
    ranklab_status status =
        peer ? await_link(tcp, peer, NEVER, error) : error_no_memory(error, "a peer");
    if (peer && status == RANKLAB_OK)
        status = send_on_link(tcp, peer, outgoing, error);
    lock_release(&tcp->lock);
    return status;
}
