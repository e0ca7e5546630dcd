/* Sockets and name resolution. Every descriptor is non-blocking and closes on exec. */
#ifndef RANKLAB_SOCKET_H
#define RANKLAB_SOCKET_H

#include "address.h"

#include <netdb.h>
#include <stdatomic.h>

struct ranklab_listener {
    atomic_size_t references;
    atomic_int fd; /* -1 once a transport has taken it */
    char address[ADDRESS_CAPACITY];
};

enum { PROBLEM_CAPACITY = 128 };

/* Blocks, unless `numeric_only`. NULL on failure, with the reason in `problem`. The caller gives
 * the list to freeaddrinfo. */
struct addrinfo *socket_resolve(const struct address *address, bool numeric_only,
                                char problem[PROBLEM_CAPACITY]);

void socket_format(const struct sockaddr *name, socklen_t length, char text[ADDRESS_CAPACITY]);

/* A new socket, or -1 and errno. */
int socket_open(const struct addrinfo *target);

/* What to add to the error if the port is taken, and if the address is another host's. */
struct bind_advice {
    const char *if_taken, *if_foreign;
};

/* ranklab_listen, for a caller that knows where the address came from. */
ranklab_status socket_listen(const char *address, struct bind_advice advice,
                             ranklab_listener **listener, ranklab_error *error);

/* No delay for small writes, and, while none is outstanding, an error once the other host has been
 * silent for `silence`. Returns 0 or an errno value. */
int socket_tune(int fd, nanos silence);

enum delivery { DELIVERY_DONE, DELIVERY_PENDING, DELIVERY_IGNORED };

/* What has become of the bytes written. Ignored: the other host has been silent for `silence`. */
enum delivery socket_delivery(int fd, nanos silence);

/* Transmits what MSG_MORE has held back. */
void socket_flush(int fd);

/* Has the kernel acknowledge every second small segment instead of each, as it does by itself on a
 * socket that is written to as well. It goes back to each after an idle spell. */
void socket_delay_acks(int fd);

/* Whether closing the socket, or dying, resets the connection instead of ending it in order.
 * Returns 0 or an errno value. */
int socket_set_abortive(int fd, bool abortive);

/* 0 if connected, EINPROGRESS if not yet, or else why it never will be. */
int socket_connect_result(int fd);

/* Tells a reset from an orderly end after a read of 0, whichever thread was given the error. */
bool socket_was_reset(int fd);

/* Lets no more connections be made to a listener, and keeps those that wait to be accepted. */
void socket_stop_admitting(int fd);

#endif
