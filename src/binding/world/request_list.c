/* A rank's open requests, as plain tables for a diagnosis. */
#include "engine_handle.h"
#include "host/fields.h"

/* Of those that the rank is not waiting for. The oldest tell the most. */
enum { MOST_OTHERS = 256 };

static void set_task(lua_State *L, struct task *task)
{
    host_push_request(host_of(task->rank.engine), L, &task->request);
    lua_getiuservalue(L, -1, REQUEST_DETAIL);
    lua_setfield(L, -3, "detail");
    lua_pop(L, 1);
    if (task->predecessor) {
        set_integer(L, "behind", (lua_Integer)task->predecessor->request.number);
    } else if (!task->request.complete) {
        engine_push_rank(L, &task->rank);
        lua_setfield(L, -2, "task");
    }
}

static void push_request(lua_State *L, struct request *request, bool waited)
{
    static const char *const kinds[] = {"receive", "send", "task"};
    lua_createtable(L, 0, 10);
    set_text(L, "kind", kinds[request->kind]);
    set_text(L, "call", request->call);
    set_integer(L, "number", (lua_Integer)request->number);
    set_integer(L, "site", (lua_Integer)request->where);
    set_flag(L, "waited", waited);
    set_flag(L, "complete", request->complete);
    if (!request->match.any_source)
        set_integer(L, "peer", request->match.source);
    if (!request->match.any_tag)
        set_integer(L, "tag", (lua_Integer)request->match.tag);
    if (request->match.context)
        set_integer(L, "context", (lua_Integer)request->match.context);
    if (request->polled) {
        set_number(L, "polled", nanos_to_seconds(request->polled));
        set_integer(L, "poll_site", (lua_Integer)request->poll_site);
    }
    if (request->message) {
        engine_push_message(L, request->message);
        lua_setfield(L, -2, "message");
    }
    if (request->kind == REQUEST_TASK)
        set_task(L, (struct task *)request);
}

/* Pushes the set of those that its wait, or the one that has just failed, is for. */
static void push_waited(lua_State *L, const struct rank *rank)
{
    const struct wait *wait = &rank->wait;
    lua_newtable(L);
    for (uint32_t at = 0; rank->waiting && at <= wait->count; at++) {
        lua_pushboolean(L, true);
        lua_rawsetp(L, -2, at < wait->count ? wait->listed[at] : wait->request);
    }
}

void engine_set_requests(lua_State *L, struct rank *rank)
{
    luaL_checkstack(L, 16, "listing requests");
    struct request *request = rank->newest_request;
    while (request->older)
        request = request->older;
    push_waited(L, rank);
    lua_newtable(L);
    lua_Integer count = 0, others = 0, unlisted = 0;
    for (; request; request = request->newer) {
        bool waited = lua_rawgetp(L, -2, request) != LUA_TNIL;
        lua_pop(L, 1);
        bool runs = request->kind == REQUEST_TASK && !request->complete;
        if (!waited && !runs && !request->polled && ++others > MOST_OTHERS) {
            unlisted++;
            continue;
        }
        push_request(L, request, waited);
        lua_rawseti(L, -2, ++count);
    }
    lua_setfield(L, -3, "requests");
    lua_pop(L, 1);
    if (unlisted)
        set_integer(L, "unlisted_requests", unlisted);
}
