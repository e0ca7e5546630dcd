/* One socket: cutting its bytes into frames, writing control frames, and closing it.
 *
 * When memory runs out the connection is paused with its bytes where they are, so nothing is lost.
 * What frames mean is for tcp_accept.c and tcp_dial.c. */
#include "tcp.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    FIRST_RESERVATION = 64 << 10,
    READS_PER_ACK_DELAY = 64,
    TURN_BYTES = 8 << 20, /* read from one connection before the others have a turn */
};

_Static_assert(FRAME_HEADER_SIZE + LONGEST_CONTROL < READ_BUFFER_SIZE,
               "a control frame is parsed in the buffer");

struct connection *connection_create(struct tcp *tcp, int fd, enum phase phase)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return NULL;
    struct epoll_event event = {phase == PHASE_CONNECTING ? EPOLLOUT : EPOLLIN, {connection}};
    if (epoll_ctl(tcp->epoll, EPOLL_CTL_ADD, fd, &event) != 0) {
        int code = errno;
        free(connection);
        errno = code;
        return NULL;
    }
    connection->fd = fd;
    connection->phase = phase;
    connection->opened = clock_now();
    *tcp->connections_end = connection;
    tcp->connections_end = &connection->next;
    return connection;
}

int connection_listen_for(struct tcp *tcp, struct connection *connection, uint32_t events)
{
    struct epoll_event event = {events, {connection}};
    return epoll_ctl(tcp->epoll, EPOLL_CTL_MOD, connection->fd, &event) == 0 ? 0 : errno;
}

void connection_end(struct tcp *tcp, struct connection *connection, bool orderly)
{
    if (connection->ended)
        return;
    connection->ended = tcp->has_ended = true;
    ranklab_message_free(connection->partial);
    connection->partial = NULL;
    if (connection_is_link(connection))
        connection->peer->link = NULL;
    else if (connection->peer)
        connection->peer->inbound--;
    else
        tcp->unidentified--;
    /* Closing is not enough while a child that is about to exec has a copy of the descriptor. */
    (void)epoll_ctl(tcp->epoll, EPOLL_CTL_DEL, connection->fd, NULL);
    /* A reset leaves no TIME_WAIT behind at either end. */
    socket_set_abortive(connection->fd, !orderly);
    if (connection->writers > 0) {
        shutdown(connection->fd, SHUT_RDWR);
        return;
    }
    close(connection->fd);
    connection->fd = -1;
}

struct control control_from(const struct tcp *tcp, enum control_type type, uint32_t target)
{
    return (struct control){.type = type,
                            .rank = tcp->transport.rank,
                            .size = tcp->transport.size,
                            .target = target,
                            .incarnation = tcp->incarnation};
}

static int tell_until(struct connection *connection, const struct control *control, nanos deadline)
{
    unsigned char frame[CONTROL_FRAME_SIZE];
    control_encode(control, frame);
    for (size_t sent = 0; sent < sizeof frame;) {
        ssize_t count = send(connection->fd, frame + sent, sizeof frame - sent, MSG_NOSIGNAL);
        if (count >= 0)
            sent += (size_t)count;
        else if (errno == EAGAIN && !deadline_passed(deadline))
            (void)poll(&(struct pollfd){connection->fd, POLLOUT, 0}, 1, 10);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

int connection_tell(struct connection *connection, const struct control *control)
{
    return tell_until(connection, control, 0);
}

void connection_leave(struct tcp *tcp, struct connection *connection, nanos deadline)
{
    struct control goodbye = control_from(tcp, CONTROL_GOODBYE, 0);
    if (!connection->ended && connection->phase != PHASE_CONNECTING)
        tell_until(connection, &goodbye, deadline);
    connection_end(tcp, connection, true);
}

/* Room is earned by bytes that have arrived, not by the length that a frame claims. */
static size_t reservation(const struct connection *connection, size_t length)
{
    uint64_t earned = FIRST_RESERVATION + 2 * connection->bytes_read;
    return length < earned ? length : (size_t)earned;
}

/* Leaves room for a buffer's worth, or for all that is awaited. */
static bool make_room(struct tcp *tcp, struct connection *connection)
{
    size_t length = connection->filled + connection->awaited;
    size_t held = connection->partial->length;
    if (held == length || held - connection->filled >= READ_BUFFER_SIZE)
        return true;
    ranklab_message *grown = message_grow(connection->partial, reservation(connection, length));
    if (grown)
        connection->partial = grown;
    else
        tcp_pause(tcp, connection, ENOMEM);
    return grown != NULL;
}

static void account_payload(struct tcp *tcp, struct connection *connection, size_t count)
{
    connection->filled += count;
    connection->awaited -= (uint32_t)count;
    if (connection->awaited > 0 || !connection->partial)
        return;
    mailbox_put(&tcp->mailbox, connection->partial);
    connection->partial = NULL;
    connection->has_carried = true;
    tcp_announce(tcp);
}

/* These three return whether they have got further. */

static bool parse_payload(struct tcp *tcp, struct connection *connection)
{
    size_t count = connection->end - connection->start;
    if (count > connection->awaited)
        count = connection->awaited;
    if (count == 0 || (connection->partial && !make_room(tcp, connection)))
        return false;
    if (connection->partial)
        memcpy(connection->partial->data + connection->filled,
               connection->buffer + connection->start, count);
    connection->start += count;
    account_payload(tcp, connection, count);
    return true;
}

static bool parse_control(struct tcp *tcp, struct connection *connection,
                          struct frame_header header)
{
    size_t payload = connection->start + FRAME_HEADER_SIZE;
    if (connection->end < payload + header.length)
        return false;
    connection->start = payload + header.length;
    struct control control;
    if (!control_decode(header, connection->buffer + payload, &control))
        return true;
    if (connection_is_link(connection))
        link_on_control(tcp, connection, &control);
    else
        inbound_on_control(tcp, connection, &control);
    if (connection->paused) /* it is to be read again */
        connection->start = payload - FRAME_HEADER_SIZE;
    return true;
}

static bool parse_header(struct tcp *tcp, struct connection *connection)
{
    if (connection->end - connection->start < FRAME_HEADER_SIZE)
        return false;
    struct frame_header header = frame_header_decode(connection->buffer + connection->start);
    if (header.source == CONTROL_SOURCE && header.length <= LONGEST_CONTROL)
        return parse_control(tcp, connection, header);
    if (connection_is_link(connection)) {
        link_on_gibberish(tcp, connection);
        return false;
    }
    enum admission admission = inbound_on_header(tcp, connection, header);
    if (admission == FRAME_STOP)
        return false;
    if (admission == FRAME_KEEP) {
        connection->partial =
            message_create(header.source, header.tag, reservation(connection, header.length));
        if (!connection->partial) {
            tcp_pause(tcp, connection, ENOMEM);
            return false;
        }
    }
    connection->start += FRAME_HEADER_SIZE;
    connection->awaited = header.length;
    connection->filled = 0;
    account_payload(tcp, connection, 0);
    return true;
}

/* Returns whether the connection can take more bytes. */
static bool parse(struct tcp *tcp, struct connection *connection)
{
    for (bool further = true; further && !connection->ended && !connection->paused;)
        further = connection->awaited > 0 ? parse_payload(tcp, connection)
                                          : parse_header(tcp, connection);
    connection->end -= connection->start;
    if (connection->end > 0)
        memmove(connection->buffer, connection->buffer + connection->start, connection->end);
    connection->start = 0;
    return !connection->ended && !connection->paused;
}

void connection_on_end(struct tcp *tcp, struct connection *connection, int code)
{
    if (connection_is_link(connection))
        link_on_end(tcp, connection, code);
    else
        inbound_on_end(tcp, connection, code);
}

static void on_read_failure(struct tcp *tcp, struct connection *connection, int code)
{
    if (code == EAGAIN)
        return;
    if (code == ENOMEM || code == ENOBUFS) {
        tcp_pause(tcp, connection, ENOMEM);
        return;
    }
    bool mid_frame = connection->awaited > 0 || connection->end > 0;
    if (code == 0 && (mid_frame || socket_was_reset(connection->fd)))
        code = ECONNRESET;
    connection_on_end(tcp, connection, code);
}

/* Returns whether it filled the room it had, so that more is likely to be waiting. */
static bool read_once(struct tcp *tcp, struct connection *connection)
{
    /* The bulk of a payload goes straight to its message. */
    bool direct = connection->partial && connection->awaited >= READ_BUFFER_SIZE;
    if (direct && !make_room(tcp, connection))
        return false;
    unsigned char *into = direct ? connection->partial->data + connection->filled
                                 : connection->buffer + connection->end;
    size_t room = direct ? connection->partial->length - connection->filled
                         : READ_BUFFER_SIZE - connection->end;
    ssize_t count = 0;
    do
        count = recv(connection->fd, into, room, 0);
    while (count < 0 && errno == EINTR);
    if (count <= 0) {
        on_read_failure(tcp, connection, count < 0 ? errno : 0);
        return false;
    }
    connection->bytes_read += (size_t)count;
    if (!direct && (size_t)count < room && ++connection->small_reads % READS_PER_ACK_DELAY == 0)
        socket_delay_acks(connection->fd);
    if (direct)
        account_payload(tcp, connection, (size_t)count);
    else
        connection->end += (size_t)count;
    return (size_t)count == room;
}

void connection_read(struct tcp *tcp, struct connection *connection)
{
    uint64_t last = connection->bytes_read + TURN_BYTES;
    for (bool more = true; parse(tcp, connection) && more && connection->bytes_read < last;)
        more = read_once(tcp, connection);
}

void connection_drain(struct tcp *tcp, struct connection *connection)
{
    if (connection->phase == PHASE_CONNECTING)
        return;
    /* No more than a socket can have held, in case its peer is alive and never stops. */
    uint64_t last = connection->bytes_read + 8 * (uint64_t)TURN_BYTES;
    for (uint64_t before = UINT64_MAX;
         connection->bytes_read != before && connection->bytes_read < last;) {
        before = connection->bytes_read;
        connection_read(tcp, connection);
    }
}
