/* Links: dialling a peer without blocking, greeting it, and what comes back.
 *
 * A link is ready as soon as its greeting is written, since a plain peer never answers. It waits
 * for an answer only with a token, or to be sure that a peer which was out of reach is back. */
#include "tcp.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define SHORTEST_BACKOFF MILLISECOND
#define LONGEST_BACKOFF (200 * MILLISECOND)
/* For one address to answer, at first. It grows with the age of the dial. */
#define ADDRESS_PATIENCE SECOND
/* A listener that keeps a connection this long without a word is alive, and plain. */
#define ANSWER_PATIENCE (250 * MILLISECOND)

/* A name is resolved on a thread of its own, because a slow resolver must hold up no other peer. */
struct lookup {
    struct tcp *tcp;
    pthread_t thread;
    struct address address;
    struct addrinfo *addresses;
    char problem[PROBLEM_CAPACITY];
    bool done; /* under the endpoint's lock */
};

static void *run_lookup(void *argument)
{
    struct lookup *lookup = argument;
    lookup->addresses = socket_resolve(&lookup->address, false, lookup->problem);
    lock_acquire(&lookup->tcp->lock);
    lookup->done = true;
    tcp_set_timer(lookup->tcp, 0);
    lock_release(&lookup->tcp->lock);
    return NULL;
}

static void set_addresses(struct dial *dial, struct addrinfo *addresses)
{
    if (dial->addresses)
        freeaddrinfo(dial->addresses);
    dial->address = dial->addresses = addresses;
}

static void collect_lookup(struct dial *dial)
{
    pthread_join(dial->lookup->thread, NULL);
    set_addresses(dial, dial->lookup->addresses);
    APPEND(dial->this_round, "%s", dial->lookup->problem);
    free(dial->lookup);
    dial->lookup = NULL;
}

void dial_free(struct dial *dial)
{
    if (dial->lookup)
        collect_lookup(dial);
    set_addresses(dial, NULL);
}

static void set_due(struct tcp *tcp, struct dial *dial, nanos due)
{
    dial->due = due;
    tcp_set_timer(tcp, due);
}

static void end_round(struct tcp *tcp, struct dial *dial)
{
    memcpy(dial->last_round, dial->this_round, FAILURES_CAPACITY);
    nanos now = clock_now();
    dial->active = now < dial->until;
    nanos backoff = nanos_min(SHORTEST_BACKOFF + (now - dial->started) / 8, LONGEST_BACKOFF);
    if (dial->active)
        set_due(tcp, dial, nanos_min(now + backoff, dial->until));
    else
        tcp_announce(tcp);
}

static void skip_address(struct dial *dial, const char *problem)
{
    char text[ADDRESS_CAPACITY];
    socket_format(dial->address->ai_addr, dial->address->ai_addrlen, text);
    APPEND(dial->this_round, "%s%s: %s", dial->this_round[0] ? ", " : "", text, problem);
    dial->address = dial->address->ai_next;
}

static void become_ready(struct tcp *tcp, struct peer *peer)
{
    peer->link->phase = PHASE_READY;
    peer->dial.active = false;
    peer->dial.last_round[0] = '\0';
    peer->give_up_at = 0;
    peer->had_link = true;
    tcp_check_acks_soon(tcp);
    if (!peer->refusal_untold)
        peer->refusal.detail = 0;
    peer_set_state(tcp, peer, PEER_ALIVE);
}

/* Returns 0, also while the connection is still being made, or an errno value. */
static int greet_if_connected(struct tcp *tcp, struct peer *peer)
{
    struct connection *link = peer->link;
    int code = socket_connect_result(link->fd);
    if (code != 0)
        return code == EINPROGRESS ? 0 : code;
    struct control *greeting = &link->handshake.greeting;
    *greeting = control_from(tcp, CONTROL_GREETING, peer->rank);
    if (tcp->token.required) {
        greeting->detail = GREETING_HAS_TOKEN;
        code = random_fill(greeting->secret, SECRET_SIZE);
    } else if (peer_is_out_of_reach(peer)) {
        greeting->detail = GREETING_ASKS;
        set_due(tcp, &peer->dial, clock_now() + ANSWER_PATIENCE);
    }
    if (code == 0)
        code = connection_listen_for(tcp, link, EPOLLIN);
    if (code == 0)
        code = connection_tell(link, greeting);
    if (code != 0)
        return code;
    link->phase = PHASE_ASKING;
    if (greeting->detail == 0)
        become_ready(tcp, peer);
    return 0;
}

/* Returns 0 or an errno value. */
static int open_link(struct tcp *tcp, struct peer *peer)
{
    const struct addrinfo *address = peer->dial.address;
    int fd = socket_open(address);
    if (fd < 0)
        return errno;
    int code = socket_tune(fd, tcp->silence_limit);
    if (code == 0 && connect(fd, address->ai_addr, address->ai_addrlen) != 0 &&
        errno != EINPROGRESS)
        code = errno;
    peer->link = code == 0 ? connection_create(tcp, fd, PHASE_CONNECTING) : NULL;
    if (!peer->link) {
        code = code != 0 ? code : errno;
        close(fd);
        return code;
    }
    peer->link->peer = peer;
    nanos now = peer->link->opened;
    peer->dial.due = now + ADDRESS_PATIENCE + (now - peer->dial.started) / 2;
    code = greet_if_connected(tcp, peer);
    if (code != 0)
        connection_end(tcp, peer->link, false);
    else if (peer->dial.active)
        tcp_set_timer(tcp, peer->dial.due);
    return code;
}

static void try_addresses(struct tcp *tcp, struct peer *peer)
{
    while (peer->dial.address && !tcp->stopping) {
        int code = open_link(tcp, peer);
        if (code == 0)
            return;
        skip_address(&peer->dial, ERRNO_TEXT(code));
    }
    end_round(tcp, &peer->dial);
}

/* For a link that is not ready. */
static void try_next_address(struct tcp *tcp, struct peer *peer, const char *problem)
{
    if (peer->link)
        connection_end(tcp, peer->link, false);
    skip_address(&peer->dial, problem);
    try_addresses(tcp, peer);
}

static void begin_round(struct tcp *tcp, struct peer *peer)
{
    struct dial *dial = &peer->dial;
    struct address address;
    char problem[PROBLEM_CAPACITY];
    peer_table_get(&tcp->table, peer->rank, &address);
    if (peer->rank == tcp->transport.rank)
        address_parse(tcp->address, strlen(tcp->address), &address);
    dial->this_round[0] = '\0';
    set_addresses(dial, socket_resolve(&address, true, problem));
    if (dial->addresses) {
        try_addresses(tcp, peer);
        return;
    }
    struct lookup *lookup = malloc(sizeof *lookup);
    if (lookup)
        *lookup = (struct lookup){.tcp = tcp, .address = address};
    int code = lookup ? thread_start(&lookup->thread, run_lookup, lookup) : ENOMEM;
    if (code == 0) {
        dial->lookup = lookup;
        return;
    }
    free(lookup);
    APPEND(dial->this_round, "cannot look the name up: %s", ERRNO_TEXT(code));
    end_round(tcp, dial);
}

void dial_start(struct tcp *tcp, struct peer *peer, nanos until)
{
    struct dial *dial = &peer->dial;
    if (peer->link && peer->link->phase == PHASE_READY)
        return;
    dial->until = dial->active ? nanos_max(dial->until, until) : until;
    if (dial->active)
        return;
    dial->active = true;
    dial->started = clock_now();
    if (!dial->lookup)
        begin_round(tcp, peer);
}

void dial_stop(struct tcp *tcp, struct peer *peer)
{
    if (peer->link) {
        peer->loss_untold |= peer->link->has_carried && peer->incarnation != 0;
        connection_end(tcp, peer->link, false);
    }
    peer->dial.active = false;
    tcp_announce(tcp);
}

static void on_overdue(struct tcp *tcp, struct peer *peer)
{
    struct connection *link = peer->link;
    enum phase phase = link->phase;
    /* An answer that is here counts, however late this thread has got to run. */
    if (phase == PHASE_CONNECTING)
        link_on_connect(tcp, link);
    else
        connection_drain(tcp, link);
    if (link->ended || link->phase != phase)
        return;
    if (phase == PHASE_ASKING && !tcp->token.required) {
        become_ready(tcp, peer);
        return;
    }
    connection_leave(tcp, link, 0);
    try_next_address(
        tcp, peer, phase == PHASE_CONNECTING ? "no answer" : "no answer to the token's handshake");
}

void dial_on_timer(struct tcp *tcp, struct peer *peer, nanos now)
{
    struct dial *dial = &peer->dial;
    if (dial->lookup && dial->lookup->done) {
        collect_lookup(dial);
        if (dial->active)
            try_addresses(tcp, peer);
    } else if (dial->active && !dial->lookup && now >= dial->due) {
        if (peer->link)
            on_overdue(tcp, peer);
        else
            begin_round(tcp, peer);
    }
    if (dial->active && !dial->lookup)
        tcp_set_timer(tcp, dial->due);
    if (peer->give_up_at > now)
        tcp_set_timer(tcp, peer->give_up_at);
    else if (peer->give_up_at != 0)
        tcp_announce(tcp);
}

void link_on_connect(struct tcp *tcp, struct connection *link)
{
    int code = link->ended ? 0 : greet_if_connected(tcp, link->peer);
    if (code != 0)
        try_next_address(tcp, link->peer, ERRNO_TEXT(code));
}

static void record_refusal(struct tcp *tcp, struct peer *peer, const struct control *refusal)
{
    peer->refusal = *refusal;
    peer->refusal_untold = true;
    dial_stop(tcp, peer);
}

void link_on_gibberish(struct tcp *tcp, struct connection *link)
{
    record_refusal(tcp, link->peer, &(struct control){.detail = REFUSAL_GIBBERISH});
}

static void on_challenge(struct tcp *tcp, struct connection *link, const struct control *challenge)
{
    struct control proof = control_from(tcp, CONTROL_PROOF, link->peer->rank);
    memcpy(link->handshake.challenge, challenge->secret, SECRET_SIZE);
    token_prove(&tcp->token, &link->handshake, &proof);
    link->phase = PHASE_PROVED;
    int code = connection_tell(link, &proof);
    if (code != 0)
        try_next_address(tcp, link->peer, ERRNO_TEXT(code));
}

static void on_welcome(struct tcp *tcp, struct connection *link, const struct control *welcome)
{
    if (tcp->token.required &&
        (link->phase != PHASE_PROVED || !token_verify(&tcp->token, &link->handshake, welcome))) {
        record_refusal(tcp, link->peer, &(struct control){.detail = REFUSAL_IMPOSTOR});
        return;
    }
    peer_identify(tcp, link->peer, welcome->incarnation);
    become_ready(tcp, link->peer);
}

void link_on_control(struct tcp *tcp, struct connection *link, const struct control *control)
{
    struct peer *peer = link->peer;
    if (control->type == CONTROL_CHALLENGE && link->phase == PHASE_ASKING && tcp->token.required) {
        on_challenge(tcp, link, control);
    } else if (control->type == CONTROL_WELCOME) {
        on_welcome(tcp, link, control);
    } else if (control->type == CONTROL_REFUSAL && control->detail != 0) {
        record_refusal(tcp, peer, control);
    } else if (control->type == CONTROL_GOODBYE && link->phase != PHASE_READY) {
        try_next_address(tcp, peer, "it is closing");
    } else if (control->type == CONTROL_GOODBYE) {
        dial_stop(tcp, peer);
        peer_set_state(tcp, peer, PEER_CLOSED);
    }
}

void link_on_end(struct tcp *tcp, struct connection *link, int code)
{
    struct peer *peer = link->peer;
    if (link->phase != PHASE_READY) {
        try_next_address(tcp, peer, code != 0 ? ERRNO_TEXT(code) : "it hung up");
        return;
    }
    dial_stop(tcp, peer);
    /* A plain peer resets a link just by leaving it unread, so only its own connection can tell. */
    bool died = peer->cut_short || (!peer->plain && (code != 0 || peer->incarnation != 0));
    if (peer->state == PEER_ALIVE)
        peer_set_state(tcp, peer, died ? PEER_LOST : PEER_CLOSED);
}
