/* Sockets, name resolution and listeners. */
#include "socket.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct addrinfo *socket_resolve(const struct address *address, bool numeric_only,
                                char problem[PROBLEM_CAPACITY])
{
    char port[8] = "";
    APPEND(port, "%u", (unsigned)address->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM,
                             .ai_flags = AI_NUMERICSERV | (numeric_only ? AI_NUMERICHOST : 0)};
    struct addrinfo *list = NULL;
    int code = getaddrinfo(address->host, port, &hints, &list);
    if (code == 0)
        return list;
    (void)snprintf(problem, PROBLEM_CAPACITY, "the name does not resolve (%s)",
                   code == EAI_SYSTEM ? ERRNO_TEXT(errno) : gai_strerror(code));
    return NULL;
}

void socket_format(const struct sockaddr *name, socklen_t length, char text[ADDRESS_CAPACITY])
{
    struct address address = {"?", 0};
    (void)getnameinfo(name, length, address.host, sizeof address.host, NULL, 0, NI_NUMERICHOST);
    /* The port is at the same place in both families. */
    address.port = ntohs(((const struct sockaddr_in *)name)->sin_port);
    address_format(&address, text);
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* A dialler needs SO_REUSEADDR too: the kernel may give it the port that a rank is about to listen
 * on, which it would then block until a minute after its end. */
int socket_open(const struct addrinfo *target)
{
    int fd = socket(target->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1))
        return fd;
    int code = errno;
    close(fd);
    errno = code;
    return -1;
}

int socket_tune(int fd, nanos silence)
{
    bool tuned = set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) &&
                 set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, (int)(silence / SECOND / 2)) &&
                 set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1) &&
                 set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, (int)(silence / SECOND / 2)) &&
                 set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    return tuned ? 0 : errno;
}

/* TCP_USER_TIMEOUT would do this, but it also ends a connection whose host answers and whose
 * process is merely stopped, in a debugger say, with its window full. */
enum delivery socket_delivery(int fd, nanos silence)
{
    int unacknowledged = 0;
    if (ioctl(fd, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged == 0)
        return DELIVERY_DONE;
    struct tcp_info info;
    socklen_t length = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0)
        return DELIVERY_PENDING;
    bool ignored = info.tcpi_probes > 1 || (info.tcpi_retransmits > 0 &&
                                            info.tcpi_last_data_sent <= info.tcpi_last_ack_recv);
    return ignored && info.tcpi_last_ack_recv >= silence / MILLISECOND ? DELIVERY_IGNORED
                                                                       : DELIVERY_PENDING;
}

/* These two only save time, so their failure is ignored: held frames leave within 200 ms. */

void socket_flush(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

void socket_delay_acks(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 0);
}

int socket_set_abortive(int fd, bool abortive)
{
    struct linger linger = {abortive, 0};
    return setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger) == 0 ? 0 : errno;
}

int socket_connect_result(int fd)
{
    struct sockaddr_storage near = {0};
    struct sockaddr_storage far = {0};
    socklen_t length = sizeof far;
    if (getpeername(fd, (struct sockaddr *)&far, &length) == 0) {
        if (getsockname(fd, (struct sockaddr *)&near, &length) != 0)
            return errno;
        /* TCP connects a socket to itself if it is given the very port that nobody listens on. */
        return memcmp(&near, &far, length) == 0 ? ECONNREFUSED : 0;
    }
    int code = 0;
    length = sizeof code;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &length) != 0)
        return errno;
    return code ? code : EINPROGRESS;
}

bool socket_was_reset(int fd)
{
    struct sockaddr_storage far;
    socklen_t length = sizeof far;
    return getpeername(fd, (struct sockaddr *)&far, &length) != 0 && errno == ENOTCONN;
}

/* If this fails, a peer that dials in the last microseconds of a close sees a death. */
void socket_stop_admitting(int fd)
{
    struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
    struct sock_fprog program;
    memset(&program, 0, sizeof program);
    program.len = 1;
    program.filter = &drop;
    (void)setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
}

/* Returns 0 or an errno value. */
static int bind_to(ranklab_listener *listener, const struct addrinfo *target)
{
    struct sockaddr_in6 bound = {0}; /* has room for either family */
    socklen_t length = sizeof bound;
    int fd = socket_open(target);
    if (fd < 0)
        return errno;
    if (bind(fd, target->ai_addr, target->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &length) != 0) {
        int code = errno;
        close(fd);
        return code;
    }
    socket_format((struct sockaddr *)&bound, length, listener->address);
    atomic_init(&listener->fd, fd);
    return 0;
}

/* Takes the first of the name's addresses that this host has. One that is in use is an error,
 * or two claimants of a rank would each get an address of their own. */
static ranklab_status bind_name(ranklab_listener *listener, const struct address *address,
                                struct bind_advice advice, ranklab_error *error)
{
    char problem[PROBLEM_CAPACITY] = "";
    const char *hint = NULL;
    struct addrinfo *list = socket_resolve(address, false, problem);
    int code = EADDRNOTAVAIL;
    for (const struct addrinfo *at = list; at && (code == EADDRNOTAVAIL || code == EAFNOSUPPORT);
         at = at->ai_next)
        code = bind_to(listener, at);
    if (list) {
        freeaddrinfo(list);
        if (code == 0)
            return RANKLAB_OK;
        APPEND(problem, "%s", ERRNO_TEXT(code));
        if (code == EADDRINUSE || code == EADDRNOTAVAIL)
            hint = code == EADDRINUSE ? advice.if_taken : advice.if_foreign;
    }
    char text[ADDRESS_CAPACITY];
    address_format(address, text);
    error_with_reason(error, RANKLAB_IO, "cannot listen on %s: %s%s", text, problem,
                      hint ? hint : "");
    if (error)
        APPEND(error->address, "%s", text);
    return RANKLAB_IO;
}

ranklab_status socket_listen(const char *address, struct bind_advice advice,
                             ranklab_listener **listener, ranklab_error *error)
{
    struct address parsed;
    const char *problem = address_parse(address, strlen(address), &parsed);
    if (problem)
        return error_with_reason(error, RANKLAB_INVALID_PEERS, "'%.280s' is not host:port: %s",
                                 address, problem);
    ranklab_listener *created = calloc(1, sizeof *created);
    if (!created)
        return error_no_memory(error, "a listener");
    ranklab_status status = bind_name(created, &parsed, advice, error);
    if (status != RANKLAB_OK) {
        free(created);
        return status;
    }
    atomic_init(&created->references, 1);
    *listener = created;
    return RANKLAB_OK;
}

ranklab_status ranklab_listen(const char *address, ranklab_listener **listener,
                              ranklab_error *error)
{
    if (!address || !listener)
        return error_null_argument(error, address ? "listener" : "address");
    return socket_listen(address, (struct bind_advice){0}, listener, error);
}

const char *ranklab_listener_address(const ranklab_listener *listener)
{
    return listener->address;
}

ranklab_listener *ranklab_listener_retain(ranklab_listener *listener)
{
    if (listener)
        atomic_fetch_add(&listener->references, 1);
    return listener;
}

void ranklab_listener_release(ranklab_listener *listener)
{
    if (!listener || atomic_fetch_sub(&listener->references, 1) != 1)
        return;
    if (listener->fd >= 0)
        close(listener->fd);
    free(listener);
}
