/* What the runtime and the Lua module need beyond the public header: ways to
 * wait that do not block a thread, and to carry ranks' messages between
 * workers. Not installed, and not exported. */
#ifndef RANKLAB_EMBEDDING_H
#define RANKLAB_EMBEDDING_H

#include "base/clock.h"
#include "mailbox.h"

/* Carrying messages between workers */

/* Sends `head` and then `body` as one payload. Over TCP `peer` may be the
 * sender itself, and the message then really crosses a socket. */
ranklab_status transport_send_parts(ranklab_transport *transport, uint32_t peer, uint64_t tag,
                                    const void *head, size_t head_length, const void *body,
                                    size_t body_length, ranklab_error *error);

/* Takes the oldest message of any source and tag, waiting as a receive does.
 * Succeeds with NULL at `deadline` (on clock_now; 0 polls without reading the
 * clock) or after transport_wake. Fails once for each peer that died or broke
 * the protocol, after that peer's messages. No other thread may receive from
 * or inspect the transport during the call. */
ranklab_status transport_next(ranklab_transport *transport, nanos deadline,
                              ranklab_message **message, ranklab_error *error);

/* Makes the current or else the next waiting transport_next return. Any thread
 * may call it, also from a watcher. */
void transport_wake(ranklab_transport *transport);

/* Lifts max_payload and max_queued, for a user that applies its own limits.
 * Call it before any traffic. */
void transport_lift_limits(ranklab_transport *transport);

/* Replaces a peer's entry in a TCP transport's table, for the dials that follow. */
ranklab_status tcp_set_address(ranklab_transport *transport, uint32_t peer, const char *address,
                               ranklab_error *error);

/* Frees a TCP transport's port. The connections that it has accepted stay. */
void tcp_stop_listening(ranklab_transport *transport);

/* Waiting without blocking */

/* Told, at most once for each transport_watch, that a message has arrived or a
 * peer's state has changed. `notify` runs on any thread, under a lock of the
 * watched transport. It may call transport_wake on another, unwatched one. */
struct watcher {
    void (*notify)(struct watcher *watcher);
    struct watcher *next; /* these two are the transport's; start them as NULL */
    struct watcher **link;
};

/* Watch, then try again, then sleep: in that order no wake-up is lost. */
void transport_watch(ranklab_transport *transport, struct watcher *watcher);
/* Harmless if it has fired. On return `notify` is not running and will not run. */
void transport_unwatch(ranklab_transport *transport, struct watcher *watcher);

/* A receive that waits until `deadline` (0 polls), and then succeeds with NULL,
 * so that a long wait can be made of several. The source is in range. With
 * `patient`, more calls will follow, so a named peer is dialled to learn of its
 * death even if this call does not wait. */
ranklab_status transport_receive(ranklab_transport *transport, const struct match *match,
                                 nanos deadline, bool patient, ranklab_message **message,
                                 ranklab_error *error);

/* Fills in the RANKLAB_RECV_TIMEOUT for a receive that waited `timeout` seconds,
 * with all that is known of why nothing came. */
void transport_explain_timeout(ranklab_transport *transport, const struct match *match,
                               double timeout, ranklab_error *error);

/* Starts to dial `peer` if a send would have to, and waits until `deadline`.
 * `*ready` says that a send will not wait for a dial. Fails as that send would:
 * for a bad peer, a refusal or the connect timeout. Cheap once connected. */
ranklab_status transport_prepare_send(ranklab_transport *transport, int64_t peer, nanos deadline,
                                      bool *ready, ranklab_error *error);

/* Inspection */

struct pending {
    uint64_t tag;
    size_t length;
    uint32_t source;
};

/* Lists the queued messages, oldest first. The caller frees `*list`. */
ranklab_status transport_pending(ranklab_transport *transport, struct pending **list, size_t *count,
                                 ranklab_error *error);

/* Borrowed from the transport; NULL over TCP. */
ranklab_session *transport_session(const ranklab_transport *transport);

/* Sessions and peer tables */

/* As ranklab_session_join, among names that only callers with the same `scope` see. */
ranklab_status session_join_in(const void *scope, const char *key, int64_t size, int64_t rank,
                               ranklab_session **session, ranklab_error *error);

/* Queues, for an in-process transport, a message from `source` that travelled some other way. */
ranklab_status session_deliver(ranklab_transport *receiver, uint32_t source, uint64_t tag,
                               const void *payload, size_t length, ranklab_error *error);

/* Claims `rank` for someone who believes in `size`, without making a transport.
 * Checks the size, then the range, then that the rank is free. A session costs
 * next to nothing for ranks that have no transport and get no message. */
ranklab_status session_claim(ranklab_session *session, int64_t rank, int64_t size,
                             ranklab_error *error);

/* Sets the limits that sends within the session are held to. */
void session_set_limits(ranklab_session *session, uint64_t max_payload, uint64_t max_queued);

/* "host:port,host:port+1,..." for `size` ranks. The caller frees `*peers`. */
ranklab_status peer_table_format(int64_t size, const char *host, int64_t port, char **peers,
                                 ranklab_error *error);

/* Errors that the runtime raises in the library's words. Each returns its kind. */

ranklab_status error_rank_out_of_range(ranklab_error *error, int64_t rank, int64_t size);
ranklab_status error_self_send(ranklab_error *error, int64_t rank);
ranklab_status error_payload_too_large(ranklab_error *error, uint64_t limit, uint64_t actual);

#endif
