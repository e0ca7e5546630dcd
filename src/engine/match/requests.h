/* Sends and receives that a rank has started and not yet waited for. */
#ifndef RANKLAB_REQUESTS_H
#define RANKLAB_REQUESTS_H

#include "engine/engine.h"

/* The host's memory, which it keeps until the engine releases it. */
struct request {
    ranklab_message posting; /* what it asks for, in the form that a mailbox can match */
    struct rank *rank;       /* NULL once it is closed */
    struct request *older, *newer;
    ranklab_message *message; /* of a matched receive; owned */
    site where;
    double timeout;  /* of the handle that made it */
    uint32_t serial; /* of a send's message; a timekeeper numbers receives here */
    bool sending, matched;
    bool awaited; /* a send that was not complete at once */
};

/* Opens the zeroed request, whose `posting`, `where` and `sending` are
 * set. A receive is posted behind the rank's others. False without memory. */
bool requests_open(struct rank *rank, struct request *request);

/* Gives a delivered message to the oldest posted receive that asks for it, if any. */
bool requests_match(struct rank *rank, ranklab_message *message);

/* Makes a send's request wait until requests_release_sender sees this envelope. */
void requests_await_receipt(struct engine *engine, struct request *request,
                            struct envelope *envelope);
void requests_release_sender(struct engine *engine, const struct envelope *envelope);

/* Closes a request. Its message passes to the caller. */
void requests_finish(struct rank *rank, struct request *request);

/* Closes the requests of a rank that has ended; if it returned, with a warning. */
void requests_abandon(struct rank *rank);

void requests_free(struct rank *rank);

#endif
