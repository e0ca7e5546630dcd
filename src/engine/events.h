/* The event record: a ring of the latest things that happened on one engine. */
#ifndef RANKLAB_EVENTS_H
#define RANKLAB_EVENTS_H

#include "engine.h"

enum event_kind {
    EVENT_START, /* `detail` is whether it is a restart */
    EVENT_SEND,  /* `detail` is whether a task did it, here and in a receive */
    EVENT_DELIVER,
    EVENT_RECEIVE,
    EVENT_DISCARD, /* the message's rank was dead */
    EVENT_FAULT,   /* `detail` is the kind of fault */
    EVENT_PARK,    /* `detail` is the activity, here and in the next two */
    EVENT_TIMEOUT,
    EVENT_PEER_LOST,
    EVENT_LOG,
    EVENT_PAUSE,
    EVENT_RETURN,
    EVENT_FAIL,
    EVENT_CRASH,
    EVENT_POST,  /* a receive or a task is opened; `detail` is its kind, here and in the next two */
    EVENT_MATCH, /* a posted receive takes a message; the site is the receive's */
    EVENT_CANCEL,
    EVENT_LEAVE,
    EVENT_PUBLISH,
    EVENT_EDIT, /* by a script or the debugger; its text says what was done to the rank */
};

enum { EVENT_PREVIEW = 82 };

struct event {
    nanos time;
    site where;
    uint64_t tag;
    uint32_t rank;
    uint32_t peer; /* NOBODY for a wildcard, or where there is none */
    uint32_t serial, bytes;
    uint8_t kind, detail;
    bool has_tag, collective;
    uint16_t previewed;
    char preview[EVENT_PREVIEW];
};

void event_of_rank(struct rank *rank, enum event_kind kind);

/* Use the two below, which cost next to nothing where no history is kept. */
void events_add_wait(struct rank *rank, enum event_kind kind);
void events_add_message(struct engine *engine, enum event_kind kind, unsigned detail,
                        const struct envelope *envelope, const void *payload, size_t length);

/* Of the rank's current wait. */
static inline void event_of_wait(struct rank *rank, enum event_kind kind)
{
    if (rank->engine->settings.history && !rank_is_task(rank))
        events_add_wait(rank, kind);
}

/* Sends and faults are the sender's events, and the rest the receiver's. */
static inline void event_of_message(struct engine *engine, enum event_kind kind, unsigned detail,
                                    const struct envelope *envelope, const void *payload,
                                    size_t length)
{
    if (engine->settings.history)
        events_add_message(engine, kind, detail, envelope, payload, length);
}

/* Use `requests_note_event`. */
void events_add_request(struct rank *rank, enum event_kind kind, unsigned detail, site where,
                        const struct match *match, uint32_t serial);

void event_with_text(struct rank *rank, enum event_kind kind, site where, const char *text,
                     size_t length);

/* The index of the first event from `index` on that the ring still holds. */
static inline uint64_t events_first_kept(const struct history *history, uint64_t index)
{
    uint64_t oldest = history->count > history->capacity ? history->count - history->capacity : 0;
    return index > oldest ? index : oldest;
}

/* Shows new events to the host. Call it only where the engine is
 * consistent, since the host may send, drop and crash. */
static inline void events_publish(struct engine *engine)
{
    if (engine->history.observing)
        engine->host->observe(engine);
}

#endif
