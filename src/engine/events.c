#include "events.h"

#include "base/vector.h"
#include "failure.h"

#include <string.h>

/* The ring grows until it holds the history asked for, and only then wraps. */
static struct event *append(struct engine *engine, enum event_kind kind, uint32_t rank, site where)
{
    struct history *history = &engine->history;
    if (rank == engine->size) /* the registry */
        return NULL;
    if (history->count == history->capacity && history->capacity < engine->settings.history) {
        struct event *ring =
            vector_extend(history->ring, history->count, &history->capacity, sizeof *ring);
        if (!engine_checked(engine, ring))
            return NULL;
        history->ring = ring;
    }
    if (!history->ring)
        return NULL;
    struct event *event = &history->ring[history->count++ & (history->capacity - 1)];
    event->time = engine->settings.tracing ? engine_now(engine) : engine->now;
    event->where = where;
    event->rank = rank;
    event->peer = NOBODY;
    event->kind = (uint8_t)kind;
    event->has_tag = event->collective = false;
    event->previewed = 0;
    return event;
}

static void keep_preview(struct event *event, const void *payload, size_t length)
{
    event->previewed = length < EVENT_PREVIEW ? (uint16_t)length : EVENT_PREVIEW;
    if (length)
        memcpy(event->preview, payload, event->previewed);
}

void event_of_rank(struct rank *rank, enum event_kind kind)
{
    struct event *event = append(rank->engine, kind, rank->id, rank->where);
    if (event)
        event->detail = rank->restarts > 0;
}

void events_add_wait(struct rank *rank, enum event_kind kind)
{
    struct event *event = append(rank->engine, kind, rank->id, rank->where);
    if (!event)
        return;
    const struct wait *wait = &rank->wait;
    event->detail = (uint8_t)wait->activity;
    if (wait->activity < ACTIVITY_RECV)
        return;
    event->collective = wait->activity == ACTIVITY_COLLECTIVE;
    event->peer = wait->match.any_source ? NOBODY : wait->match.source;
    event->has_tag = !wait->match.any_tag && !event->collective;
    event->tag = wait->match.tag;
}

void events_add_message(struct engine *engine, enum event_kind kind, unsigned detail,
                        const struct envelope *envelope, const void *payload, size_t length)
{
    if (envelope->flags & ENVELOPE_REGISTRY)
        return;
    bool outgoing = kind == EVENT_SEND || kind == EVENT_FAULT;
    site where = envelope->where;
    if (kind == EVENT_RECEIVE)
        where = (engine->current ? engine->current : engine_rank(engine, envelope->to))->where;
    struct event *event = append(engine, kind, outgoing ? envelope->from : envelope->to, where);
    if (!event)
        return;
    event->peer = outgoing ? envelope->to : envelope->from;
    bool is_call = kind == EVENT_SEND || kind == EVENT_RECEIVE;
    event->detail = is_call ? engine->current && rank_is_task(engine->current) : (uint8_t)detail;
    event->collective = envelope->flags & ENVELOPE_COLLECTIVE;
    event->has_tag = !event->collective;
    event->tag = envelope->tag;
    event->serial = envelope->serial;
    event->bytes = (uint32_t)length;
    if (engine->settings.tracing && !event->collective)
        keep_preview(event, payload, length);
}

void events_add_request(struct rank *rank, enum event_kind kind, unsigned detail, site where,
                        const struct match *match, uint32_t serial)
{
    struct event *event = append(rank->engine, kind, rank->id, where);
    if (!event)
        return;
    event->detail = (uint8_t)detail;
    event->peer = match->any_source ? NOBODY : match->source;
    event->has_tag = !match->any_tag;
    event->tag = match->tag;
    event->serial = serial;
}

void event_with_text(struct rank *rank, enum event_kind kind, site where, const char *text,
                     size_t length)
{
    struct event *event = append(rank->engine, kind, rank->id, where);
    if (!event)
        return;
    event->bytes = (uint32_t)length;
    keep_preview(event, text, length);
}
