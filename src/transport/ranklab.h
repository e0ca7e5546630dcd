/* ranklab: reliable, ordered messages between numbered ranks, in one process
 * or over TCP.
 *
 * Results. A call that can fail returns RANKLAB_OK or the kind of its failure.
 * On failure it fills `*error` (which may be NULL) and leaves its other outputs
 * untouched.
 *
 * Ownership. Whatever a call returns through an output pointer belongs to the
 * caller, who gives it back with the matching `_release` or `_free`. Those
 * accept NULL. Arguments are only borrowed for the length of the call.
 *
 * Threads. Every call is thread-safe, also on one shared session, listener or
 * transport, as long as the caller holds a reference until the call returns.
 * Nothing here may be used across fork(). */
#ifndef RANKLAB_H
#define RANKLAB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RANKLAB_API __attribute__((visibility("default")))

#define RANKLAB_VERSION "0.1.0"

/* Seconds that a receive or a dial waits unless told otherwise. */
#define RANKLAB_DEFAULT_TIMEOUT 30.0
#define RANKLAB_DEFAULT_MAX_PAYLOAD (UINT64_C(1) << 30)
/* The most that a frame's length field can say. */
#define RANKLAB_MAX_PAYLOAD UINT64_C(0xFFFFFFFF)
#define RANKLAB_DEFAULT_MAX_QUEUED (UINT64_C(8) << 30)
#define RANKLAB_MAX_WORLD_SIZE (INT64_C(1) << 24)

/* In an error or an argument: the rank is unknown or does not apply. */
#define RANKLAB_NO_RANK INT64_MIN

typedef enum ranklab_status {
    RANKLAB_OK = 0,
    RANKLAB_RANK_OUT_OF_RANGE = 1,   /* rank, size */
    RANKLAB_SELF_SEND = 2,           /* rank */
    RANKLAB_RECV_TIMEOUT = 3,        /* rank, peer, tag, timeout */
    RANKLAB_WORLD_SIZE_MISMATCH = 4, /* session, expected, actual, rank */
    RANKLAB_DUPLICATE_RANK = 5,      /* session, rank */
    RANKLAB_INVALID_PEERS = 6,       /* reason */
    RANKLAB_MALFORMED_FRAME = 7,     /* peer, reason */
    RANKLAB_IO = 8,                  /* reason; peer and address where known */
    RANKLAB_PEER_LOST = 9,           /* rank, peer */
    RANKLAB_TOO_LARGE = 10,          /* limit, actual */
    RANKLAB_INVALID_ARGUMENT = 11,
    RANKLAB_NO_MEMORY = 12,
} ranklab_status;

/* Holds no pointers, so it can be copied and needs no freeing. Fields that the
 * kind does not use are RANKLAB_NO_RANK, zero or empty. */
typedef struct ranklab_error {
    ranklab_status kind;
    bool has_tag; /* false after a receive that took any tag */
    int64_t rank;
    int64_t peer;
    int64_t size;
    uint64_t tag;
    double timeout;
    uint64_t expected;
    uint64_t actual;
    uint64_t limit;
    char session[256];
    char address[272];
    char reason[512];
    char message[1024]; /* one sentence that names the cause */
} ranklab_error;

typedef struct ranklab_session ranklab_session;
typedef struct ranklab_listener ranklab_listener;
typedef struct ranklab_transport ranklab_transport;
typedef struct ranklab_message ranklab_message;

/* The library's version, which may be later than this header's. */
RANKLAB_API const char *ranklab_version(void);

/* "recv_timeout" for RANKLAB_RECV_TIMEOUT, and so on. The text is static. */
RANKLAB_API const char *ranklab_status_name(ranklab_status status);

/* Ranks in one process */

RANKLAB_API ranklab_status ranklab_session_create(int64_t size, ranklab_session **session,
                                                  ranklab_error *error);

/* Joins the session named `key`, creating it on first use. The name is free
 * again once every reference to the session and to its transports is released.
 * `rank` (or RANKLAB_NO_RANK) only improves the error. */
RANKLAB_API ranklab_status ranklab_session_join(const char *key, int64_t size, int64_t rank,
                                                ranklab_session **session, ranklab_error *error);

/* Claims `rank`, which succeeds once in the session's life. */
RANKLAB_API ranklab_status ranklab_session_transport(ranklab_session *session, int64_t rank,
                                                     ranklab_transport **transport,
                                                     ranklab_error *error);

RANKLAB_API int64_t ranklab_session_size(const ranklab_session *session);
/* "<anonymous>" for a session with no name. Lives as long as the session. */
RANKLAB_API const char *ranklab_session_key(const ranklab_session *session);
RANKLAB_API ranklab_session *ranklab_session_retain(ranklab_session *session);
RANKLAB_API void ranklab_session_release(ranklab_session *session);

/* Ranks over TCP */

/* Binds "host:port" or "[v6]:port". Port 0 lets the kernel pick. */
RANKLAB_API ranklab_status ranklab_listen(const char *address, ranklab_listener **listener,
                                          ranklab_error *error);
/* The bound address, with its real port. Lives as long as the listener. */
RANKLAB_API const char *ranklab_listener_address(const ranklab_listener *listener);
RANKLAB_API ranklab_listener *ranklab_listener_retain(ranklab_listener *listener);
RANKLAB_API void ranklab_listener_release(ranklab_listener *listener);

/* Start from RANKLAB_TCP_OPTIONS_INIT. Ranks are found through `peers`, else
 * through `master_addr`. With no `rank`, whatever is not given here is read
 * from RANK, WORLD_SIZE, and RANKLAB_PEERS or MASTER_ADDR and MASTER_PORT. */
typedef struct ranklab_tcp_options {
    size_t struct_size; /* lets later versions add fields */
    int64_t rank;
    int64_t size;            /* 0: as many as `peers` lists */
    const char *peers;       /* "host:port,host:port,...", by rank */
    const char *master_addr; /* rank r listens on master_port + r */
    int64_t master_port;     /* if torchrun's store holds it, the ranks start at the next */
    /* Used instead of binding the rank's own entry. On success the transport
     * takes its socket; the caller still releases the listener. */
    ranklab_listener *listener;
    double connect_timeout;
    uint64_t max_payload;
    uint64_t max_queued; /* bytes that may wait in the inbox */
    const char *token;   /* peers must prove that they know it; NULL: RANKLAB_TOKEN */
} ranklab_tcp_options;

#define RANKLAB_TCP_OPTIONS_INIT                                                                   \
    {                                                                                              \
        sizeof(ranklab_tcp_options), RANKLAB_NO_RANK, 0, NULL, NULL, 0, NULL,                      \
            RANKLAB_DEFAULT_TIMEOUT, RANKLAB_DEFAULT_MAX_PAYLOAD, RANKLAB_DEFAULT_MAX_QUEUED, NULL \
    }

RANKLAB_API ranklab_status ranklab_tcp_open(const ranklab_tcp_options *options,
                                            ranklab_transport **transport, ranklab_error *error);

/* Messages */

/* Never waits for the peer to receive. One sender's messages arrive in the
 * order sent. Over TCP the first send to a peer dials it, and what a send
 * accepted arrives even if this process aborts right after. */
RANKLAB_API ranklab_status ranklab_send(ranklab_transport *transport, int64_t peer, uint64_t tag,
                                        const void *payload, size_t length, ranklab_error *error);

/* Takes the oldest message from `peer` with `tag`, waiting up to `timeout`
 * seconds on the monotonic clock. 0 polls; INFINITY waits for ever. */
RANKLAB_API ranklab_status ranklab_recv(ranklab_transport *transport, int64_t peer, uint64_t tag,
                                        double timeout, ranklab_message **message,
                                        ranklab_error *error);

/* The same, where a NULL `peer` or `tag` matches anything. */
RANKLAB_API ranklab_status ranklab_recv_any(ranklab_transport *transport, const int64_t *peer,
                                            const uint64_t *tag, double timeout,
                                            ranklab_message **message, ranklab_error *error);

/* The payload lives until the message is freed, which may be after its
 * transport is released. */
RANKLAB_API const void *ranklab_message_data(const ranklab_message *message);
RANKLAB_API size_t ranklab_message_length(const ranklab_message *message);
RANKLAB_API int64_t ranklab_message_source(const ranklab_message *message);
RANKLAB_API uint64_t ranklab_message_tag(const ranklab_message *message);
RANKLAB_API void ranklab_message_free(ranklab_message *message);

RANKLAB_API int64_t ranklab_transport_rank(const ranklab_transport *transport);
RANKLAB_API int64_t ranklab_transport_size(const ranklab_transport *transport);
/* Where it listens, or NULL in process. Lives as long as the transport. */
RANKLAB_API const char *ranklab_transport_address(const ranklab_transport *transport);
RANKLAB_API ranklab_transport *ranklab_transport_retain(ranklab_transport *transport);
/* The last release closes the rank in good order. */
RANKLAB_API void ranklab_transport_release(ranklab_transport *transport);

#ifdef __cplusplus
}
#endif

#endif
