/* Accepted connections: who is let in, and what their frames and their ends mean.
 *
 * A connection is a greeted peer, a plain one (no greeting, but frames with a valid source), or a
 * stranger, which is dropped and counted. Nothing is written to it unless it waits for an answer or
 * is being closed: unread bytes would make a dying dialler lose what it had sent. */
#include "tcp.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    SPARE_UNIDENTIFIED = 256, /* connections yet to say who they are, beyond one a rank */
    MOST_PLAIN_PER_PEER = 16,
    ACCEPTS_PER_TURN = 4096,
};

/* A silent connection this old gives way when descriptors run out. */
#define SILENT_GRACE (500 * MILLISECOND)

static void drop_stranger(struct tcp *tcp, struct connection *connection)
{
    tcp->strangers++;
    connection_end(tcp, connection, false);
}

static bool is_unidentified(const struct connection *connection)
{
    return !connection->ended && !connection->peer;
}

static void evict_oldest_silent(struct tcp *tcp, nanos opened_before)
{
    for (struct connection *at = tcp->connections; at && at->opened <= opened_before;
         at = at->next) {
        if (!is_unidentified(at))
            continue;
        connection_drain(tcp, at);
        if (is_unidentified(at) && !at->paused) {
            drop_stranger(tcp, at);
            return;
        }
    }
}

/* Returns 0 or an errno value. A socket that cannot be taken in yet waits in `unadopted`. */
static int accept_one(struct tcp *tcp)
{
    if (tcp->unadopted < 0)
        tcp->unadopted = accept4(tcp->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (tcp->unadopted < 0)
        return errno;
    /* If this process dies, the dialler sees a reset, and so can tell a death from the orderly
     * exit of a program that says no goodbyes. */
    int code = socket_set_abortive(tcp->unadopted, true);
    if (code == 0)
        code = socket_tune(tcp->unadopted, tcp->silence_limit);
    if (code != 0)
        return code;
    struct connection *connection = connection_create(tcp, tcp->unadopted, PHASE_UNKNOWN);
    if (!connection)
        return errno;
    tcp->unadopted = -1;
    tcp->unidentified++;
    connection_read(tcp, connection);
    if (tcp->unidentified > SPARE_UNIDENTIFIED + (size_t)tcp->transport.size)
        evict_oldest_silent(tcp, NEVER);
    return 0;
}

void tcp_stop_listening(ranklab_transport *transport)
{
    struct tcp *tcp = tcp_of(transport);
    lock_acquire(&tcp->lock);
    if (tcp->listener >= 0) {
        /* Unlike a close, these also end the copy that a child has until its exec. */
        (void)epoll_ctl(tcp->epoll, EPOLL_CTL_DEL, tcp->listener, NULL);
        (void)shutdown(tcp->listener, SHUT_RDWR);
        close(tcp->listener);
    }
    tcp->listener = -1;
    tcp->listener_paused = false;
    lock_release(&tcp->lock);
}

void accept_waiting(struct tcp *tcp)
{
    if (tcp->listener < 0)
        return;
    for (int turn = 0; turn < ACCEPTS_PER_TURN && !tcp->listener_paused; turn++) {
        int code = accept_one(tcp);
        if (code == EAGAIN && tcp->unadopted < 0)
            return;
        if (code == EMFILE || code == ENFILE)
            evict_oldest_silent(tcp, clock_now() - SILENT_GRACE);
        if (code != 0 && code != EINTR && code != ECONNABORTED)
            tcp_pause(tcp, NULL, code);
    }
}

void accept_sweep(struct tcp *tcp)
{
    accept_waiting(tcp);
    for (struct connection *at = tcp->connections; at; at = at->next) {
        if (is_unidentified(at))
            connection_drain(tcp, at);
    }
}

static void refuse(struct tcp *tcp, struct connection *connection, enum refusal reason)
{
    const struct control *greeting = &connection->handshake.greeting;
    struct control refusal = control_from(tcp, CONTROL_REFUSAL, greeting->rank);
    refusal.detail = reason;
    tcp->refusals++;
    tcp->last_refused = *greeting;
    tcp->last_refused.detail = reason;
    connection_tell(connection, &refusal);
    connection_end(tcp, connection, true);
}

/* The peer that a connection claims to be, brought up to date so that its last life's messages and
 * end come before the newcomer's. NULL, with the connection paused, if that must wait. */
static struct peer *catch_up_with(struct tcp *tcp, struct connection *connection, uint32_t rank)
{
    struct peer *peer = peer_get(tcp, rank);
    bool held_up = !peer;
    bool older = true;
    for (struct connection *at = tcp->connections; peer && at; at = at->next) {
        older &= at != connection;
        /* One that was silent when it was accepted may be the peer's too. */
        if (at->peer != peer && !(older && is_unidentified(at)))
            continue;
        connection_drain(tcp, at);
        held_up |= at->paused && !at->ended;
    }
    if (held_up)
        tcp_pause(tcp, connection, ENOMEM);
    return held_up ? NULL : peer;
}

static bool is_open_from(const struct connection *connection, const struct peer *peer)
{
    return connection->peer == peer && !connection->ended && !connection_is_link(connection);
}

static void attach(struct tcp *tcp, struct connection *connection, struct peer *peer,
                   uint64_t incarnation)
{
    connection->peer = peer;
    connection->phase = incarnation != 0 ? PHASE_GREETED : PHASE_PLAIN;
    peer->inbound++;
    tcp->unidentified--;
    tcp_check_acks_soon(tcp);
    peer_identify(tcp, peer, incarnation);
    if (peer->dial.active && !peer->link) { /* it is up, so one more round will reach it */
        peer->dial.until = peer->give_up_at;
        peer->dial.due = 0;
        tcp_set_timer(tcp, 0);
    }
}

/* Whether another life holds the rank. A plain connection holds it by a whole message. */
static bool is_taken(const struct tcp *tcp, const struct peer *peer, uint64_t incarnation)
{
    if (peer->rank == tcp->transport.rank)
        return incarnation != tcp->incarnation;
    for (const struct connection *at = tcp->connections; at; at = at->next) {
        if (is_open_from(at, peer) &&
            (at->phase == PHASE_PLAIN ? at->has_carried
                                      : at->handshake.greeting.incarnation != incarnation))
            return true;
    }
    return false;
}

/* Follows the proof of the token, if there is one, so that strangers cannot disturb a rank. */
static void admit(struct tcp *tcp, struct connection *connection)
{
    const struct control *greeting = &connection->handshake.greeting;
    if (greeting->size != tcp->transport.size || greeting->target != tcp->transport.rank) {
        refuse(tcp, connection,
               greeting->size != tcp->transport.size ? REFUSAL_SIZE : REFUSAL_WRONG_RANK);
        return;
    }
    struct peer *peer = catch_up_with(tcp, connection, greeting->rank);
    if (!peer)
        return;
    if (is_taken(tcp, peer, greeting->incarnation)) {
        refuse(tcp, connection, REFUSAL_DUPLICATE);
        return;
    }
    struct control welcome = control_from(tcp, CONTROL_WELCOME, greeting->rank);
    if (tcp->token.required)
        token_prove(&tcp->token, &connection->handshake, &welcome);
    if ((greeting->detail & (GREETING_ASKS | GREETING_HAS_TOKEN)) &&
        connection_tell(connection, &welcome) != 0) {
        connection_end(tcp, connection, false);
        return;
    }
    for (struct connection *at = tcp->connections; at; at = at->next) {
        if (is_open_from(at, peer))
            connection_end(tcp, at, false);
    }
    attach(tcp, connection, peer, greeting->incarnation);
}

static void challenge(struct tcp *tcp, struct connection *connection)
{
    struct control control =
        control_from(tcp, CONTROL_CHALLENGE, connection->handshake.greeting.rank);
    connection->phase = PHASE_CHALLENGED;
    if (random_fill(control.secret, SECRET_SIZE) != 0 || connection_tell(connection, &control) != 0)
        connection_end(tcp, connection, false); /* the dialler tries again */
    memcpy(connection->handshake.challenge, control.secret, SECRET_SIZE);
}

static void on_greeting(struct tcp *tcp, struct connection *connection,
                        const struct control *greeting)
{
    connection->handshake.greeting = *greeting;
    bool has_token = greeting->detail & GREETING_HAS_TOKEN;
    if (greeting->rank >= greeting->size || greeting->incarnation == 0)
        drop_stranger(tcp, connection);
    else if (has_token != tcp->token.required)
        refuse(tcp, connection, has_token ? REFUSAL_TOKEN_UNEXPECTED : REFUSAL_TOKEN_NEEDED);
    else if (has_token)
        challenge(tcp, connection);
    else
        admit(tcp, connection);
}

/* The connection's peer has gone, unless a later life of it has been heard from since. */
static void conclude(struct tcp *tcp, struct connection *connection, enum peer_state state)
{
    struct peer *peer = connection->peer;
    bool greeted = connection->phase == PHASE_GREETED;
    connection_end(tcp, connection, false);
    if (peer->link) /* it may hold a refusal */
        connection_drain(tcp, peer->link);
    uint64_t incarnation = greeted ? connection->handshake.greeting.incarnation : 0;
    if (peer->inbound == 0 && peer->incarnation == incarnation) {
        /* A plain program may close its own connection and still read from ours. */
        if (greeted || state == PEER_LOST)
            dial_stop(tcp, peer);
        peer_set_state(tcp, peer, state);
    }
}

void inbound_on_control(struct tcp *tcp, struct connection *connection,
                        const struct control *control)
{
    if (control->type == CONTROL_GREETING && connection->phase == PHASE_UNKNOWN) {
        on_greeting(tcp, connection, control);
    } else if (control->type == CONTROL_PROOF && connection->phase == PHASE_CHALLENGED) {
        if (token_verify(&tcp->token, &connection->handshake, control))
            admit(tcp, connection);
        else
            refuse(tcp, connection, REFUSAL_TOKEN_WRONG);
    } else if (control->type == CONTROL_GOODBYE) {
        if (connection->peer)
            conclude(tcp, connection, PEER_CLOSED);
        else
            connection_end(tcp, connection, false);
    }
}

/* Junk can begin like a frame from a peer. That is no reason to give up a link that still works. */
static bool may_be_junk(const struct connection *connection)
{
    const struct connection *link = connection->peer->link;
    return connection->phase == PHASE_PLAIN && !connection->has_carried && link &&
           link->phase == PHASE_READY;
}

void inbound_on_end(struct tcp *tcp, struct connection *connection, int code)
{
    if (!connection->peer) {
        drop_stranger(tcp, connection);
    } else if (code != 0 && may_be_junk(connection)) {
        connection->peer->cut_short = true;
        drop_stranger(tcp, connection);
    } else {
        conclude(tcp, connection,
                 code == 0 && connection->phase == PHASE_PLAIN ? PEER_CLOSED : PEER_LOST);
    }
}

static bool admit_plain(struct tcp *tcp, struct connection *connection, uint32_t source)
{
    if (!tcp->token.required && source < tcp->transport.size && source != tcp->transport.rank) {
        struct peer *peer = catch_up_with(tcp, connection, source);
        if (!peer)
            return false;
        if (peer->inbound == 0 || (peer->plain && peer->inbound < MOST_PLAIN_PER_PEER)) {
            attach(tcp, connection, peer, 0);
            return true;
        }
    }
    drop_stranger(tcp, connection);
    return false;
}

static void record_fault(struct tcp *tcp, struct peer *peer, struct fault fault)
{
    if (peer->fault.kind == RANKLAB_OK)
        peer->fault = fault;
    tcp->has_news = true;
    tcp_announce(tcp);
}

enum admission inbound_on_header(struct tcp *tcp, struct connection *connection,
                                 struct frame_header header)
{
    if (!connection->peer && !admit_plain(tcp, connection, header.source))
        return FRAME_STOP;
    struct peer *peer = connection->peer;
    if (header.source != peer->rank) {
        record_fault(tcp, peer, (struct fault){RANKLAB_MALFORMED_FRAME, NULL, 0, header.source});
        conclude(tcp, connection, PEER_LOST);
        return FRAME_STOP;
    }
    uint64_t queued =
        queued_size(tcp->mailbox.bytes + (uint64_t)header.length, tcp->mailbox.count + 1);
    if (header.length > tcp->max_payload)
        record_fault(
            tcp, peer,
            (struct fault){RANKLAB_TOO_LARGE, "max_payload", tcp->max_payload, header.length});
    else if (queued > tcp->max_queued)
        record_fault(tcp, peer,
                     (struct fault){RANKLAB_TOO_LARGE, "max_queued", tcp->max_queued, queued});
    /* Until a receive has been told, later messages go too, so that none hides the gap. */
    return peer->fault.kind == RANKLAB_TOO_LARGE || tcp->stopping ? FRAME_SKIP : FRAME_KEEP;
}
