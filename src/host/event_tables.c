#include "event_tables.h"

#include "engine/events.h"
#include "engine/match/requests.h"
#include "engine/net/faults.h"
#include "fields.h"

static const char *const KIND_NAMES[] = {
    "start",   "send",      "deliver", "receive", "discard", "fault", "park",
    "timeout", "peer_lost", "log",     "pause",   "return",  "fail",  "crash",
    "post",    "match",     "cancel",  "leave",   "publish", "edit",
};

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
    set_flag(L, "restart", event->kind == EVENT_START && event->detail);
    set_flag(L, "by_task",
             (event->kind == EVENT_SEND || event->kind == EVENT_RECEIVE) && event->detail);
    if (event->peer != NOBODY)
        set_integer(L, "peer", event->peer);
    if (event->has_tag)
        set_integer(L, "tag", (lua_Integer)event->tag);
    if (event->kind >= EVENT_POST && event->kind <= EVENT_CANCEL)
        set_text(L, "request", event->detail == REQUEST_TASK ? "task" : "receive");
    if (of_message || event->kind == EVENT_MATCH)
        set_integer(L, "serial", event->serial);
    if (of_message || event->kind == EVENT_LOG || event->kind >= EVENT_PUBLISH)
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

void events_push(lua_State *L, struct engine *engine, uint64_t after)
{
    const struct history *history = &engine->history;
    lua_newtable(L);
    lua_Integer count = 0;
    for (uint64_t index = events_first_kept(history, after); index < history->count; index++) {
        push_event(L, history, index);
        lua_rawseti(L, -2, ++count);
    }
}

/* Runs under host_call_hook, since making the event's table can fail. */
static int show_next(lua_State *L)
{
    struct engine *engine = lua_touserdata(L, 1);
    struct history *history = &engine->history;
    uint64_t index = events_first_kept(history, history->observed);
    history->observed = index + 1;
    if (host_push_hook(host_of(engine), L, "event")) {
        push_event(L, history, index);
        lua_call(L, 1, 0);
    }
    return 0;
}

void events_show(struct engine *engine)
{
    while (engine->history.observed < engine->history.count && !engine->failed) {
        lua_pushcfunction(host_of(engine)->L, show_next);
        lua_pushlightuserdata(host_of(engine)->L, engine);
        host_call_hook(host_of(engine), 1);
    }
}
