/* libranklab in a program that `world:exec` has started: the runner serves its transport. */
#ifndef RANKLAB_LIBRARY_SERVED_H
#define RANKLAB_LIBRARY_SERVED_H

#include "adapters/client/client.h"
#include "transport/address.h"
#include "transport/transport.h"

#include <sys/types.h>

/* A limit that a peer's message broke. `actual` is 0 if there is none to tell of. */
struct excess {
    uint64_t limit, actual;
    const char *name;
};

struct served {
    ranklab_transport transport;
    char address[ADDRESS_CAPACITY];
    pid_t process;
    bool simulated, sends_block;
    uint64_t max_payload, max_queued;
    struct lock lock;        /* over the client, and the rest */
    struct mailbox kept;     /* taken from the world, to reach a message that broke a limit */
    struct excess *excesses; /* by peer; NULL unless the limits are tighter than the world's */
};

static inline struct served *served_of(ranklab_transport *transport)
{
    return (struct served *)transport;
}

/* Takes the lock, and gives the site of the call. Fails in a child of the process that opened. */
ranklab_status served_enter(struct served *served, const void *caller, const char *call,
                            int64_t *site, ranklab_error *error);

/* Whether this is the only thread, so that nothing can happen in the process while it waits. */
bool served_is_alone(void);

ranklab_status served_receive(ranklab_transport *transport, const struct call *call,
                              const struct match *match, double timeout, ranklab_message **message,
                              ranklab_error *error);

#endif
