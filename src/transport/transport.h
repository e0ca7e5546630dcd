/* What a kind of transport supplies. transport.c has checked the arguments. */
#ifndef RANKLAB_TRANSPORT_H
#define RANKLAB_TRANSPORT_H

#include "error.h"
#include "waiting.h"

#include <string.h>

/* A message on its way out, in two pieces that arrive as one. */
struct outgoing {
    uint64_t tag;
    uint32_t source;
    const void *head;
    size_t head_length;
    const void *body;
    size_t body_length;
};

static inline size_t outgoing_length(const struct outgoing *outgoing)
{
    return outgoing->head_length + outgoing->body_length;
}

static inline void outgoing_copy(const struct outgoing *outgoing, unsigned char *to)
{
    if (outgoing->head_length > 0)
        memcpy(to, outgoing->head, outgoing->head_length);
    if (outgoing->body_length > 0)
        memcpy(to + outgoing->head_length, outgoing->body, outgoing->body_length);
}

/* A call of the public header, and the address that it returns to. */
struct call {
    const char *name;
    const void *caller;
};

/* Each does what its namesake in embedding.h promises. */
struct transport_kind {
    ranklab_status (*send)(ranklab_transport *, uint32_t peer, const struct outgoing *,
                           ranklab_error *);
    ranklab_status (*prepare_send)(ranklab_transport *, uint32_t peer, nanos deadline, bool *ready,
                                   ranklab_error *);
    ranklab_status (*receive)(ranklab_transport *, const struct match *, nanos deadline,
                              bool patient, ranklab_message **, ranklab_error *);
    ranklab_status (*next)(ranklab_transport *, nanos deadline, ranklab_message **,
                           ranklab_error *);
    void (*wake)(ranklab_transport *);
    void (*watch)(ranklab_transport *, struct watcher *);
    void (*unwatch)(ranklab_transport *, struct watcher *);
    void (*lift_limits)(ranklab_transport *);
    /* Locks the mailbox with all that has arrived in it, or fails and leaves it unlocked. */
    ranklab_status (*open_mailbox)(ranklab_transport *, struct mailbox **, ranklab_error *);
    void (*close_mailbox)(ranklab_transport *);
    /* Appends to the message, as "; clause"s, what may have kept a match from coming. */
    void (*explain)(ranklab_transport *, const struct match *, ranklab_error *);
    void (*close)(ranklab_transport *);

    /* A transport that a runner serves has only these and `close`. They do all that the public
     * calls do, since the runner keeps the time and wants the program's line. */
    ranklab_status (*served_send)(ranklab_transport *, const struct call *, uint32_t peer,
                                  const struct outgoing *, ranklab_error *);
    ranklab_status (*served_receive)(ranklab_transport *, const struct call *, const struct match *,
                                     double timeout, ranklab_message **, ranklab_error *);
};

/* The first member of each kind's own struct. */
struct ranklab_transport {
    const struct transport_kind *kind;
    ranklab_session *session; /* NULL over TCP */
    const char *address;      /* NULL in process */
    uint32_t rank;
    uint32_t size;
    atomic_size_t references;
};

/* The part of transport_explain_timeout that needs no look at the mailbox or the peers. */
ranklab_status transport_raise_timeout(const ranklab_transport *transport,
                                       const struct match *match, double timeout,
                                       ranklab_error *error);

/* Does the work of ranklab_tcp_open, and returns true, if the options ask for a rank that a runner
 * offers to serve. Only libranklab has it; in the Lua module its address is NULL. */
__attribute__((weak, visibility("hidden"))) bool served_open(const ranklab_tcp_options *given,
                                                             ranklab_transport **transport,
                                                             ranklab_status *status,
                                                             ranklab_error *error);

#endif
