/* Opening and closing a TCP endpoint. A failed open leaves the caller's listener as it was. */
#include "options.h"
#include "tcp.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A host that is silent for the connect timeout, kept within these, is lost. */
#define SHORTEST_SILENCE (4 * SECOND)
#define LONGEST_SILENCE (20 * SECOND)
/* For room to write the goodbyes, all told. */
#define GOODBYE_PATIENCE (5 * SECOND)

static void tcp_free(struct tcp *tcp)
{
    for (struct peer *peer = tcp->peers, *next = NULL; peer; peer = next) {
        next = peer->next;
        dial_free(&peer->dial);
        free(peer);
    }
    int fds[] = {tcp->listener, tcp->unadopted, tcp->epoll, tcp->background_bell, tcp->reader_bell};
    for (size_t at = 0; at < sizeof fds / sizeof *fds; at++) {
        if (fds[at] >= 0)
            close(fds[at]);
    }
    mailbox_clear(&tcp->mailbox);
    peer_table_free(&tcp->table);
    token_forget(&tcp->token);
    free(tcp->by_rank);
    free(tcp);
}

/* Returns 0 or an errno value. */
static int start(struct tcp *tcp)
{
    tcp->by_rank = calloc(tcp->table.size, sizeof(struct peer *));
    if (!tcp->by_rank)
        return ENOMEM;
    int code = random_fill(&tcp->incarnation, sizeof tcp->incarnation);
    if (code != 0)
        return code;
    tcp->incarnation |= 1; /* 0 stands for none */
    tcp->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (tcp->epoll < 0)
        return errno;
    int *bells[] = {&tcp->background_bell, &tcp->reader_bell};
    for (size_t at = 0; at < 2; at++) {
        *bells[at] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (*bells[at] < 0)
            return errno;
    }
    struct epoll_event event = {.events = EPOLLIN};
    if (epoll_ctl(tcp->epoll, EPOLL_CTL_ADD, tcp->listener, &event) != 0)
        return errno;
    return thread_start(&tcp->background, tcp_run_background, tcp);
}

static ranklab_status start_on(struct tcp *tcp, ranklab_listener *listener, ranklab_error *error)
{
    tcp->listener = atomic_exchange(&listener->fd, -1);
    if (tcp->listener < 0)
        return error_set(error, RANKLAB_INVALID_ARGUMENT,
                         "the listener on %s already belongs to a transport", listener->address);
    memcpy(tcp->address, listener->address, ADDRESS_CAPACITY);
    int code = start(tcp);
    if (code == 0)
        return RANKLAB_OK;
    atomic_store(&listener->fd, tcp->listener);
    tcp->listener = -1;
    return error_system(error, code, "start a TCP transport");
}

static ranklab_status configure_and_start(struct tcp *tcp, const ranklab_tcp_options *given,
                                          ranklab_error *error)
{
    ranklab_tcp_options options;
    ranklab_status status = tcp_options_resolve(given, &options, &tcp->table, error);
    if (status != RANKLAB_OK)
        return status;
    tcp->transport = (ranklab_transport){.kind = &tcp_kind,
                                         .address = tcp->address,
                                         .rank = (uint32_t)options.rank,
                                         .size = (uint32_t)options.size,
                                         .references = 1};
    tcp->connect_timeout = nanos_from_seconds(options.connect_timeout);
    tcp->silence_limit =
        nanos_max(SHORTEST_SILENCE, nanos_min(tcp->connect_timeout, LONGEST_SILENCE));
    tcp->max_payload = options.max_payload;
    tcp->max_queued = options.max_queued;
    if (!token_init(&tcp->token, options.token))
        return error_with_reason(error, RANKLAB_IO, "cannot start libsodium to use the token");

    ranklab_listener *listener = ranklab_listener_retain(options.listener);
    if (!listener)
        status = socket_listen(tcp->table.entries[options.rank], tcp_options_advice(&options),
                               &listener, error);
    if (status == RANKLAB_OK)
        status = start_on(tcp, listener, error);
    ranklab_listener_release(listener);
    return status;
}

ranklab_status ranklab_tcp_open(const ranklab_tcp_options *options, ranklab_transport **transport,
                                ranklab_error *error)
{
    if (!options || !transport)
        return error_null_argument(error, options ? "transport" : "options");
    ranklab_status status = RANKLAB_OK;
    if (served_open && served_open(options, transport, &status, error))
        return status;
    struct tcp *tcp = calloc(1, sizeof *tcp);
    if (!tcp)
        return error_no_memory(error, "a TCP transport");
    tcp->listener = tcp->unadopted = tcp->epoll = tcp->background_bell = tcp->reader_bell = -1;
    tcp->connections_end = &tcp->connections;
    tcp->next_timer = tcp->next_ack_check = NEVER;
    status = configure_and_start(tcp, options, error);
    if (status == RANKLAB_OK)
        *transport = &tcp->transport;
    else
        tcp_free(tcp);
    return status;
}

/* Accepted connections go first: two ranks that close at once then free each other's links. */
static void say_goodbyes(struct tcp *tcp)
{
    nanos deadline = clock_now() + GOODBYE_PATIENCE;
    socket_stop_admitting(tcp->listener);
    accept_waiting(tcp);
    for (int links = 0; links <= 1; links++) {
        for (struct connection *at = tcp->connections; at; at = at->next) {
            if (connection_is_link(at) != links)
                continue;
            /* A peer that has gone already needs no goodbye, and leaves no TIME_WAIT. */
            connection_drain(tcp, at);
            connection_leave(tcp, at, deadline);
        }
    }
    tcp_reap(tcp);
}

void tcp_close(ranklab_transport *transport)
{
    struct tcp *tcp = tcp_of(transport);
    lock_acquire(&tcp->lock);
    tcp->stopping = true;
    tcp_ring(tcp->background_bell);
    say_goodbyes(tcp);
    lock_release(&tcp->lock);
    pthread_join(tcp->background, NULL);
    tcp_free(tcp);
}
