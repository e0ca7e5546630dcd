/* The TCP transport's state, shared by the tcp_*.c files.
 *
 * Messages flow one way on a socket: out on the one *link* that this rank dials to a peer, in on
 * the connections that it accepts. One lock guards everything, and is never held while waiting.
 * Unless it says otherwise, a function here is called with that lock held. */
#ifndef RANKLAB_TCP_H
#define RANKLAB_TCP_H

#include "transport/socket.h"
#include "transport/token.h"
#include "transport/transport.h"

enum phase {
    /* Accepted connections. */
    PHASE_UNKNOWN,    /* has not said who it is */
    PHASE_CHALLENGED, /* owes its proof of the token */
    PHASE_GREETED,
    PHASE_PLAIN, /* sends frames without a greeting */
    /* Links. */
    PHASE_CONNECTING,
    PHASE_ASKING, /* has greeted, and waits for a challenge or a welcome */
    PHASE_PROVED, /* waits for the other end's proof */
    PHASE_READY,
};

enum { READ_BUFFER_SIZE = 4096 };

/* Stays on the endpoint's list after it has ended, until tcp_reap, so that anything may end any
 * connection in the middle of a walk. */
struct connection {
    struct connection *next;
    struct peer *peer; /* NULL until it is known */
    int fd;
    enum phase phase;
    bool ended;
    bool paused;      /* by a shortage of memory */
    bool has_carried; /* a whole message */
    unsigned writers; /* threads that use `fd` without the lock */
    nanos opened;
    struct handshake handshake;

    uint64_t bytes_read;
    unsigned small_reads;
    uint32_t awaited;         /* bytes still to come of the current payload */
    ranklab_message *partial; /* where they go; NULL if they are skipped */
    size_t filled;
    size_t start, end; /* of what is unparsed in `buffer` */
    unsigned char buffer[READ_BUFFER_SIZE];
};

enum { FAILURES_CAPACITY = 320 };

/* Rounds of resolving a peer's name and trying each of its addresses. */
struct dial {
    bool active;
    nanos started;
    nanos until;           /* no round begins after this */
    nanos due;             /* when to begin the next round, or give up on this address */
    struct lookup *lookup; /* a resolution under way */
    struct addrinfo *addresses;
    const struct addrinfo *address;
    char this_round[FAILURES_CAPACITY];
    char last_round[FAILURES_CAPACITY];
};

enum peer_state { PEER_ALIVE, PEER_CLOSED, PEER_LOST };

/* Refusals that the dialler makes itself. They are never on the wire. */
enum { REFUSAL_IMPOSTOR = 0x10000, REFUSAL_GIBBERISH };

/* Something wrong in what a peer sent, which one receive will be told of. */
struct fault {
    ranklab_status kind; /* RANKLAB_OK if there is none */
    const char *limit_name;
    uint64_t limit;
    uint64_t actual; /* for a malformed frame, its source */
};

/* Made on first contact, and kept for the endpoint's life. */
struct peer {
    struct peer *next;
    uint32_t rank;
    enum peer_state state;
    uint64_t incarnation; /* 0 unless its latest life has identified itself */
    bool plain;           /* its latest life sends no greetings */
    bool death_untold;    /* to transport_next */
    bool cut_short;   /* a first frame in its name was; its link will tell if that was a death */
    unsigned inbound; /* open connections from it */
    struct fault fault;

    struct connection *link;
    struct lock write_lock; /* keeps frames whole; taken without the endpoint's lock */
    struct dial dial;
    nanos give_up_at;       /* for sends that wait on the dial; 0 if none does */
    bool had_link;          /* one has been ready */
    bool loss_untold;       /* a link broke, perhaps with messages in it */
    struct control refusal; /* its `detail` is 0 if there is none */
    bool refusal_untold;
};

/* A run of small sends to one peer, with nothing else in between. */
struct burst {
    const struct peer *peer;
    unsigned length;
    nanos last_send;
    struct peer *held; /* the kernel is holding back the last of its frames; else NULL */
};

enum background_mode {
    BACKGROUND_READING,  /* the background thread watches the sockets */
    BACKGROUND_CHECKING, /* it will look soon whether a receiver still does */
    BACKGROUND_RESTING,  /* it leaves them to a receiver that is asleep on them */
};

struct tcp {
    ranklab_transport transport;
    struct peer_table table; /* its entries change only under the lock */
    /* Fixed once open. */
    struct token token;
    uint64_t incarnation;
    nanos connect_timeout;
    nanos silence_limit;
    uint64_t max_payload;
    uint64_t max_queued;
    char address[ADDRESS_CAPACITY];
    int listener; /* but tcp_stop_listening makes it -1, under the lock */
    int epoll;
    int background_bell;
    int reader_bell;
    pthread_t background;

    struct lock lock;
    struct mailbox mailbox;
    struct peer **by_rank;
    struct peer *peers;
    struct connection *connections; /* oldest first */
    struct connection **connections_end;
    size_t unidentified;
    int unadopted;   /* an accepted socket that a shortage keeps waiting, or -1 */
    bool has_ended;  /* connections to reap */
    unsigned reaped; /* changes when pointers to connections may have gone stale */
    bool has_news;   /* a peer may have a fault or an untold death */
    bool woken;
    bool stopping;
    nanos next_timer;
    nanos next_ack_check; /* NEVER while all that was written is known to have arrived */
    struct burst burst;

    /* Who reads the sockets; see tcp_progress.c. */
    enum background_mode background_mode;
    bool has_reader;
    bool recently_read;
    atomic_bool reader_asleep;
    atomic_uint changes;
    struct spinner spinner; /* the reader's */
    struct waiters waiters;

    /* A lack of memory or descriptors that holds up what peers send. */
    int shortage; /* an errno value, or 0 */
    nanos shortage_since;
    atomic_bool out_of_memory; /* that is the shortage; writers read it without the lock */
    bool listener_paused;

    /* For explaining timeouts. */
    uint64_t strangers;
    uint64_t refusals;
    struct control last_refused; /* the greeting, with the refusal as its `detail` */
};

extern const struct transport_kind tcp_kind;

static inline struct tcp *tcp_of(ranklab_transport *transport)
{
    return (struct tcp *)transport;
}

/* progress.c */

void *tcp_run_background(void *endpoint);
/* Needs no lock. */
void tcp_ring(int bell);
/* Ends every tcp_wait. */
void tcp_wake_waiters(struct tcp *tcp);
/* The same, and tells the watchers: something has changed. */
void tcp_announce(struct tcp *tcp);
/* Handles what the sockets have ready, without waiting. */
void tcp_progress(struct tcp *tcp);
/* The same, but first waits for anything to happen, with the lock released. May return early. */
void tcp_wait(struct tcp *tcp, nanos deadline);
/* Says that this thread will soon read the sockets again, or, if there are watchers, will not. */
void tcp_choose_reader(struct tcp *tcp);
void tcp_set_timer(struct tcp *tcp, nanos when);
/* Follows a write, so that a host which never acknowledges it is found out. */
void tcp_check_acks_soon(struct tcp *tcp);
/* Stops reading `connection`, or with NULL the listener, and tries again shortly. */
void tcp_pause(struct tcp *tcp, struct connection *connection, int code);
/* Frees the connections that have ended. No caller may be holding one. */
void tcp_reap(struct tcp *tcp);

/* connection.c */

/* Takes `fd` on success. NULL and errno on failure. */
struct connection *connection_create(struct tcp *tcp, int fd, enum phase phase);
/* Returns 0 or an errno value. */
int connection_listen_for(struct tcp *tcp, struct connection *connection, uint32_t events);
/* Takes in what has arrived, and acts on it. The connection may end. */
void connection_read(struct tcp *tcp, struct connection *connection);
/* The same, but goes on to an end of stream that lies behind the data. */
void connection_drain(struct tcp *tcp, struct connection *connection);
/* Acts on its end. `code` is an errno value, or 0 for an orderly end between frames. */
void connection_on_end(struct tcp *tcp, struct connection *connection, int code);
/* Fills in this rank's identity. */
struct control control_from(const struct tcp *tcp, enum control_type type, uint32_t target);
/* For a socket with room to spare. Returns 0 or an errno value. */
int connection_tell(struct connection *connection, const struct control *control);
/* Closes it, by a reset unless `orderly`. Draws no conclusion about the peer. */
void connection_end(struct tcp *tcp, struct connection *connection, bool orderly);
/* Says goodbye, waiting for room until `deadline`, and closes it. */
void connection_leave(struct tcp *tcp, struct connection *connection, nanos deadline);

static inline bool connection_is_link(const struct connection *connection)
{
    return connection->phase >= PHASE_CONNECTING;
}

/* accept.c */

enum admission { FRAME_KEEP, FRAME_SKIP, FRAME_STOP };

void accept_waiting(struct tcp *tcp);
/* Reads every connection that could yet turn out to be from a peer. */
void accept_sweep(struct tcp *tcp);
void inbound_on_control(struct tcp *tcp, struct connection *connection,
                        const struct control *control);
/* FRAME_STOP: the connection has ended or is paused. */
enum admission inbound_on_header(struct tcp *tcp, struct connection *connection,
                                 struct frame_header header);
void inbound_on_end(struct tcp *tcp, struct connection *connection, int code);

/* dial.c */

/* Dials, for one round at least and again until `until`. Does nothing to a ready link. */
void dial_start(struct tcp *tcp, struct peer *peer, nanos until);
/* Also drops the link, ready or not. */
void dial_stop(struct tcp *tcp, struct peer *peer);
void dial_on_timer(struct tcp *tcp, struct peer *peer, nanos now);
/* Waits for any resolution to end. Needs no lock. */
void dial_free(struct dial *dial);
void link_on_connect(struct tcp *tcp, struct connection *link);
void link_on_control(struct tcp *tcp, struct connection *link, const struct control *control);
void link_on_gibberish(struct tcp *tcp, struct connection *link);
void link_on_end(struct tcp *tcp, struct connection *link, int code);

/* send.c */

/* Lets go of the frames that a burst holds back. */
void burst_flush(struct tcp *tcp);

/* peer.c */

/* NULL when memory runs out. */
struct peer *peer_get(struct tcp *tcp, uint32_t rank);
void peer_set_state(struct tcp *tcp, struct peer *peer, enum peer_state state);
/* It is alive. `incarnation` is 0 for one that does not greet. */
void peer_identify(struct tcp *tcp, struct peer *peer, uint64_t incarnation);
/* Whether it is gone, or has turned this rank away, as far as is known. */
bool peer_is_out_of_reach(const struct peer *peer);

/* tcp_explain.c. Each that raises something untold marks it as told. */

ranklab_status peer_raise_lost(struct tcp *tcp, struct peer *peer, ranklab_error *error);
ranklab_status peer_raise_refusal(struct tcp *tcp, struct peer *peer, ranklab_error *error);
ranklab_status peer_raise_fault(struct tcp *tcp, struct peer *peer, ranklab_error *error);
/* Why there is no link: any of the above, a close, or a dial that failed. */
ranklab_status peer_raise_unreachable(struct tcp *tcp, struct peer *peer, ranklab_error *error);
ranklab_status peer_raise_io(struct tcp *tcp, const struct peer *peer, const char *reason,
                             ranklab_error *error);

/* Members of tcp_kind, which take the lock themselves. */

void tcp_explain(ranklab_transport *transport, const struct match *match, ranklab_error *error);
ranklab_status tcp_send(ranklab_transport *transport, uint32_t rank,
                        const struct outgoing *outgoing, ranklab_error *error);
ranklab_status tcp_prepare_send(ranklab_transport *transport, uint32_t rank, nanos deadline,
                                bool *ready, ranklab_error *error);
void tcp_close(ranklab_transport *transport);

/* How long a burst may hold a frame back. */
#define LONGEST_HOLD (500 * MICROSECOND)

/* How long a call waits to learn whether a peer that was out of reach is back. */
#define PROBE_PATIENCE (500 * MILLISECOND)

#endif
