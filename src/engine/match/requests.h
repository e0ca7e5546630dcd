/* What a rank has started and not yet waited for: sends, receives and tasks. */
#ifndef RANKLAB_REQUESTS_H
#define RANKLAB_REQUESTS_H

#include "engine/engine.h"
#include "engine/events.h"

enum request_kind { REQUEST_RECEIVE, REQUEST_SEND, REQUEST_TASK };

/* The host's memory, which it keeps until the engine releases it. */
struct request {
    ranklab_message posting; /* what a receive asks for, in the form that a mailbox can hold */
    struct match match;      /* as the script gave it; a send's peer is its `source` */
    struct rank *rank;       /* that made it, and alone may wait for it */
    struct request *older, *newer;
    ranklab_message *message; /* of a complete receive; owned */
    const char *call;         /* that made it */
    site where;
    site origin;     /* of the send whose message a closed receive took */
    site poll_site;  /* of the last wait for it that gave up */
    nanos polled;    /* that wait's deadline, or 0 */
    double timeout;  /* of the handle that made it */
    uint64_t number; /* in the order made */
    uint32_t serial; /* of a send's message */
    uint32_t life;
    enum request_kind kind;
    bool open, complete;
    bool awaited;     /* a send that was not complete at once */
    bool synchronous; /* a send that only a receive completes */
    bool excused;     /* nobody need wait: it is ranklab's own, or has raised peer_lost */
};

/* Opens the zeroed request, whose `kind`, `match`, `call` and `where` are set. A receive
 * is posted behind the rank's others. False without memory. */
bool requests_open(struct rank *rank, struct request *request);

/* Records its post, match or cancel, if a history is kept. A task's own requests have none. */
void requests_note_event(const struct request *request, enum event_kind kind);

/* A request's match as the inbox applies it. */
struct match request_match(const struct request *request);

/* The receive that was posted first of those that ask for the message, or NULL. */
struct request *requests_find(struct rank *rank, const ranklab_message *message);
/* Completes it, with a message if it is a receive, and wakes its rank. */
void requests_complete(struct request *request, ranklab_message *message);
/* Posts a complete receive again, in its old place. Its message passes to the caller. */
void requests_unmatch(struct request *request);

/* Makes a send's request wait until one of the two below sees this envelope. */
void requests_await_receipt(struct engine *engine, struct request *request,
                            struct envelope *envelope);
void requests_release_sender(struct engine *engine, const struct envelope *envelope);
static inline void requests_note_loss(struct engine *engine, const struct envelope *envelope)
{
    if (!(envelope->flags & ENVELOPE_SYNCHRONOUS))
        requests_release_sender(engine, envelope);
}
void requests_complete_send(struct engine *engine, uint32_t serial);

/* Closes a request. Its message passes to the caller. */
void requests_close(struct request *request);

/* Closes the requests of a rank that has ended; if it returned, with a warning. */
void requests_abandon(struct rank *rank);
void requests_free(struct rank *rank);

#endif
