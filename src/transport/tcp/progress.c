/* Who reads the sockets.
 *
 * A thread that waits for something reads them itself, which saves a wake-up for each message;
 * further waiters sleep behind that reader. The background thread keeps away while there has been a
 * reader lately, and takes over within two checks when there is none, so that a peer's send never
 * waits for this rank to receive. It also runs the timers. */
#include "tcp.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define CHECK_INTERVAL (2 * MILLISECOND)
#define ACK_CHECK_INTERVAL SECOND
#define SHORTAGE_RETRY (5 * MILLISECOND)
#define SPIN_BUDGET (250 * MICROSECOND)
enum { EVENT_BATCH = 64, SPINS_PER_CLOCK_READ = 4 };

void tcp_ring(int bell)
{
    (void)eventfd_write(bell, 1);
}

/* Without the lock. `fd` may be -1. */
static void sleep_on(int bell, int fd, nanos deadline)
{
    struct pollfd watched[] = {{bell, POLLIN, 0}, {fd, POLLIN, 0}};
    struct timespec span = timespec_from_nanos(nanos_max(deadline - clock_now(), 0));
    eventfd_t rings = 0;
    if (ppoll(watched, 2, deadline == NEVER ? NULL : &span, NULL) > 0 && watched[0].revents)
        (void)eventfd_read(bell, &rings);
}

static void wake_sleepers(struct tcp *tcp)
{
    if (tcp->waiters.sleeping && waiters_dismiss(&tcp->waiters))
        waiters_wake(&tcp->waiters);
}

void tcp_wake_waiters(struct tcp *tcp)
{
    if (tcp->has_reader) {
        atomic_fetch_add(&tcp->changes, 1);
        if (atomic_exchange(&tcp->reader_asleep, false))
            tcp_ring(tcp->reader_bell);
    }
    wake_sleepers(tcp);
}

void tcp_announce(struct tcp *tcp)
{
    tcp_wake_waiters(tcp);
    waiters_tell_watchers(&tcp->waiters);
}

void tcp_reap(struct tcp *tcp)
{
    if (!tcp->has_ended)
        return;
    tcp->has_ended = false;
    tcp->reaped++;
    struct connection **at = &tcp->connections;
    while (*at) {
        struct connection *connection = *at;
        if (!connection->ended || connection->writers > 0) {
            tcp->has_ended |= connection->ended;
            at = &connection->next;
            continue;
        }
        *at = connection->next;
        if (connection->fd >= 0)
            close(connection->fd);
        free(connection);
    }
    tcp->connections_end = at;
}

static void handle(struct tcp *tcp, const struct epoll_event *events, int count)
{
    for (int at = 0; at < count; at++) {
        struct connection *connection = events[at].data.ptr;
        if (!connection)
            accept_waiting(tcp);
        else if (connection->phase == PHASE_CONNECTING)
            link_on_connect(tcp, connection);
        else
            connection_read(tcp, connection);
    }
    tcp_reap(tcp);
}

void tcp_progress(struct tcp *tcp)
{
    struct epoll_event events[EVENT_BATCH];
    /* Enough batches for a turn of every connection, and no more, however busy they are. */
    size_t batches = 1 + 2 * (size_t)tcp->transport.size / EVENT_BATCH;
    for (int count = EVENT_BATCH; count == EVENT_BATCH && batches > 0; batches--) {
        count = epoll_wait(tcp->epoll, events, EVENT_BATCH, 0);
        handle(tcp, events, count);
    }
}

void tcp_choose_reader(struct tcp *tcp)
{
    tcp->recently_read = tcp->has_reader || !tcp->waiters.watchers;
    enum background_mode wanted = tcp->recently_read ? BACKGROUND_CHECKING : BACKGROUND_READING;
    if (tcp->background_mode != wanted) {
        tcp->background_mode = wanted;
        tcp_ring(tcp->background_bell);
    }
}

/* Without the lock. Returns how many events it has fetched; there may be others. */
static int await_events(struct tcp *tcp, unsigned changes, nanos deadline,
                        struct epoll_event *events)
{
    for (bool spinning = spinner_start(&tcp->spinner); spinning;
         spinning = spinner_turn(&tcp->spinner, SPINS_PER_CLOCK_READ, SPIN_BUDGET, deadline)) {
        int count = epoll_wait(tcp->epoll, events, EVENT_BATCH, 0);
        if (count > 0 || atomic_load(&tcp->changes) != changes) {
            spinner_succeed(&tcp->spinner);
            return count;
        }
    }
    atomic_store(&tcp->reader_asleep, true);
    if (atomic_load(&tcp->changes) == changes)
        sleep_on(tcp->reader_bell, tcp->epoll, deadline);
    atomic_store(&tcp->reader_asleep, false);
    return 0;
}

void tcp_wait(struct tcp *tcp, nanos deadline)
{
    if (deadline == 0) {
        tcp_progress(tcp);
        return;
    }
    if (tcp->has_reader) {
        unsigned ticket = waiters_enlist(&tcp->waiters);
        lock_release(&tcp->lock);
        waiters_sleep(&tcp->waiters, ticket, deadline);
        lock_acquire(&tcp->lock);
        return;
    }
    tcp->has_reader = true;
    tcp_choose_reader(tcp);
    unsigned changes = atomic_load(&tcp->changes);
    unsigned reaped = tcp->reaped;
    lock_release(&tcp->lock);
    struct epoll_event events[EVENT_BATCH];
    int count = await_events(tcp, changes, deadline, events);
    lock_acquire(&tcp->lock);
    tcp->has_reader = false;
    if (count > 0 && reaped == tcp->reaped)
        handle(tcp, events, count);
    else
        tcp_progress(tcp);
    tcp_choose_reader(tcp);
    wake_sleepers(tcp); /* one of them is the next reader */
}

void tcp_set_timer(struct tcp *tcp, nanos when)
{
    if (when >= tcp->next_timer)
        return;
    tcp->next_timer = when;
    tcp_ring(tcp->background_bell);
}

void tcp_check_acks_soon(struct tcp *tcp)
{
    if (tcp->next_ack_check != NEVER)
        return;
    tcp->next_ack_check = clock_now() + ACK_CHECK_INTERVAL;
    tcp_set_timer(tcp, tcp->next_ack_check);
}

static void check_acks(struct tcp *tcp)
{
    tcp->next_ack_check = NEVER;
    for (struct connection *at = tcp->connections; at; at = at->next) {
        if (at->ended || !at->peer || (connection_is_link(at) && at->phase != PHASE_READY))
            continue;
        enum delivery delivery = socket_delivery(at->fd, tcp->silence_limit);
        if (delivery == DELIVERY_IGNORED)
            connection_drain(tcp, at);
        if (delivery == DELIVERY_IGNORED && !at->ended && !at->paused)
            connection_on_end(tcp, at, ETIMEDOUT);
        else if (delivery != DELIVERY_DONE || at->writers > 0)
            tcp_check_acks_soon(tcp);
    }
}

static int listen_for(struct tcp *tcp, struct connection *connection, uint32_t events)
{
    if (connection)
        return connection_listen_for(tcp, connection, events);
    struct epoll_event event = {.events = events};
    return epoll_ctl(tcp->epoll, EPOLL_CTL_MOD, tcp->listener, &event) == 0 ? 0 : errno;
}

void tcp_pause(struct tcp *tcp, struct connection *connection, int code)
{
    nanos now = clock_now();
    *(connection ? &connection->paused : &tcp->listener_paused) = true;
    /* A hang-up cannot be masked, but this way it is reported only once. */
    listen_for(tcp, connection, EPOLLONESHOT);
    if (tcp->shortage_since == 0)
        tcp->shortage_since = now;
    tcp->shortage = code;
    atomic_store(&tcp->out_of_memory, code == ENOMEM);
    tcp_set_timer(tcp, now + SHORTAGE_RETRY);
}

static bool resume(struct tcp *tcp, struct connection *connection)
{
    *(connection ? &connection->paused : &tcp->listener_paused) = false;
    int code = listen_for(tcp, connection, EPOLLIN);
    if (code != 0)
        tcp_pause(tcp, connection, code);
    return code == 0;
}

static void retry_after_shortage(struct tcp *tcp)
{
    tcp->shortage = 0;
    for (struct connection *at = tcp->connections; at; at = at->next) {
        if (at->paused && !at->ended && resume(tcp, at))
            connection_read(tcp, at);
    }
    if (tcp->listener_paused && resume(tcp, NULL))
        accept_waiting(tcp);
    atomic_store(&tcp->out_of_memory, tcp->shortage == ENOMEM);
    if (tcp->shortage == 0)
        tcp->shortage_since = 0;
    tcp_announce(tcp);
}

static void run_timers(struct tcp *tcp, nanos now)
{
    /* A burst that is under way would only wake this thread to set the timer again. */
    tcp->next_timer = tcp->burst.held ? now + LONGEST_HOLD : NEVER;
    burst_flush(tcp);
    if (tcp->shortage != 0)
        retry_after_shortage(tcp);
    if (now >= tcp->next_ack_check)
        check_acks(tcp);
    tcp->next_timer = nanos_min(tcp->next_timer, tcp->next_ack_check);
    for (struct peer *peer = tcp->peers; peer; peer = peer->next)
        dial_on_timer(tcp, peer, now);
    tcp_reap(tcp);
}

void *tcp_run_background(void *endpoint)
{
    struct tcp *tcp = endpoint;
    (void)pthread_setname_np(pthread_self(), "ranklab-tcp");
    lock_acquire(&tcp->lock);
    while (!tcp->stopping) {
        enum background_mode idle = tcp->has_reader ? BACKGROUND_RESTING : BACKGROUND_READING;
        tcp->background_mode = tcp->recently_read ? BACKGROUND_CHECKING : idle;
        tcp->recently_read = false;
        if (tcp->background_mode == BACKGROUND_READING)
            tcp_progress(tcp);
        nanos now = clock_now();
        if (now >= tcp->next_timer)
            run_timers(tcp, now);
        nanos until =
            nanos_min(tcp->next_timer,
                      tcp->background_mode == BACKGROUND_CHECKING ? now + CHECK_INTERVAL : NEVER);
        int sockets = tcp->background_mode == BACKGROUND_READING ? tcp->epoll : -1;
        lock_release(&tcp->lock);
        sleep_on(tcp->background_bell, sockets, until);
        lock_acquire(&tcp->lock);
    }
    lock_release(&tcp->lock);
    return NULL;
}
