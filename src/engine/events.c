#include "events.h"

#include "base/vector.h"
#include "engine/net/faults.h"
#include "host/fields.h"

#include <string.h>

static const char *const KIND_NAMES[] = {
    "start",   "send",      "deliver", "receive", "discard", "fault", "park",
    "timeout", "peer_lost", "log",     "pause",   "return",  "fail",  "crash",
};

/* The ring grows until it holds the history asked for, and only then wraps. */
static struct event *append(struct engine *engine, enum event_kind kind, uint32_t rank, site where)
{
    struct history *history = &engine->history;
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
    append(rank->engine, kind, rank->id, rank->where);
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
    bool outgoing = kind == EVENT_SEND || kind == EVENT_FAULT;
    site where = kind == EVENT_RECEIVE ? engine_rank(engine, envelope->to)->where : envelope->where;
    struct event *event = append(engine, kind, outgoing ? envelope->from : envelope->to, where);
    if (!event)
        return;
    event->peer = outgoing ? envelope->to : envelope->from;
    event->detail = (uint8_t)detail;
    event->collective = envelope->flags & ENVELOPE_COLLECTIVE;
    event->has_tag = !event->collective;
    event->tag = envelope->tag;
    event->serial = envelope->serial;
    event->bytes = (uint32_t)length;
    if (engine->settings.tracing && !event->collective)
        keep_preview(event, payload, length);
}

void event_of_log(struct rank *rank, const char *text, size_t length)
{
    struct event *event = append(rank->engine, EVENT_LOG, rank->id, rank->where);
    if (!event)
        return;
    event->bytes = (uint32_t)length;
    keep_preview(event, text, length);
}

static void push_event(lua_State *L, const struct history *history, uint64_t index)
{
    const struct event *event = &history->ring[index & (history->capacity - 1)];
    bool of_message = event->kind >= EVENT_SEND && event->kind <= EVENT_FAULT;
    lua_createtable(L, 0, 10);
    set_integer(L, "index", (lua_Integer)index + 1);
    set_text(L, "kind", KIND_NAMES[event->kind]);
    set_number(L, "time", nanos_to_seconds(event->time));
    set_integer(L, "rank", event->rank);
    set_integer(L, "site", (lua_Integer)event->where);
    set_flag(L, "collective", event->collective);
    if (event->peer != NOBODY)
        set_integer(L, "peer", event->peer);
    if (event->has_tag)
        set_integer(L, "tag", (lua_Integer)event->tag);
    if (of_message)
        set_integer(L, "serial", event->serial);
    if (of_message || event->kind == EVENT_LOG)
        set_integer(L, "bytes", event->bytes);
    if (event->kind == EVENT_FAULT)
        set_text(L, "fault", FAULT_NAMES[event->detail]);
    if (event->kind >= EVENT_PARK && event->kind <= EVENT_PEER_LOST)
        set_text(L, "call", ACTIVITY_NAMES[event->detail]);
    if (event->previewed) {
        lua_pushlstring(L, event->preview, event->previewed);
        lua_setfield(L, -2, "preview");
    }
}

static uint64_t oldest_kept(const struct history *history, uint64_t after)
{
    uint64_t oldest = history->count > history->capacity ? history->count - history->capacity : 0;
    return after > oldest ? after : oldest;
}

void events_push(lua_State *L, struct engine *engine, uint64_t after)
{
    const struct history *history = &engine->history;
    lua_newtable(L);
    lua_Integer count = 0;
    for (uint64_t index = oldest_kept(history, after); index < history->count; index++) {
        push_event(L, history, index);
        lua_rawseti(L, -2, ++count);
    }
}

/* Runs under engine_call_hook, since making the event's table can fail. */
static int show_next(lua_State *L)
{
    struct engine *engine = lua_touserdata(L, 1);
    struct history *history = &engine->history;
    uint64_t index = oldest_kept(history, history->observed);
    history->observed = index + 1;
    if (engine_push_hook(engine, L, "event")) {
        push_event(L, history, index);
        lua_call(L, 1, 0);
    }
    return 0;
}

void events_call_observer(struct engine *engine)
{
    while (engine->history.observed < engine->history.count && !engine->failed) {
        lua_pushcfunction(engine->L, show_next);
        lua_pushlightuserdata(engine->L, engine);
        engine_call_hook(engine, 1);
    }
}
