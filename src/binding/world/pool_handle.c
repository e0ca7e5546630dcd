/* Both ends of the control session: `core.pool` for the coordinator, and
 * `core.worker` for a worker's own state. */
#include "binding/arguments.h"
#include "binding/handle.h"
#include "binding/modules.h"
#include "host/interrupt.h"
#include "host/parking.h"
#include "host/pool.h"
#include "host/raise.h"

#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

static const char METATABLE[] = "ranklab.pool";

static int add_traceback(lua_State *L)
{
    luaL_traceback(L, L, luaL_tolstring(L, 1, NULL), 1);
    return 1;
}

static int load_and_serve(lua_State *L)
{
    luaL_requiref(L, "ranklab.core", luaopen_ranklab_core, false);
    parking_wrap_coroutines(L);
    /* Loaded now, or the first rank to use it would spend its timeouts on the loading. */
    lua_getglobal(L, "require");
    lua_pushliteral(L, "ranklab");
    lua_call(L, 1, 0);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "ranklab.worker");
    lua_call(L, 1, 1);
    lua_getfield(L, -1, "serve");
    lua_call(L, 0, 0);
    return 0;
}

static int serve(lua_State *L)
{
    lua_pushcfunction(L, add_traceback);
    lua_pushcfunction(L, load_and_serve);
    return lua_pcall(L, 0, 0, 1) == LUA_OK ? 0 : lua_error(L);
}

static struct pool *check_pool(lua_State *L)
{
    struct pool *pool = luaL_checkudata(L, 1, METATABLE);
    if (!pool->control)
        raise_kind(L, "closed", "the workers have been shut down");
    return pool;
}

static uint32_t check_slot(lua_State *L, const struct pool *pool)
{
    lua_Integer slot = luaL_checkinteger(L, 2);
    luaL_argcheck(L, slot >= 1 && slot <= pool->slots_used && pool->workers[slot], 2, "no worker");
    return (uint32_t)slot;
}

static struct preempt *check_preempt(lua_State *L)
{
    struct pool *pool = check_pool(L);
    return &pool->workers[check_slot(L, pool)]->preempt;
}

static int create_pool(lua_State *L)
{
    struct pool *pool = lua_newuserdatauv(L, sizeof *pool, 0);
    memset(pool, 0, sizeof *pool);
    luaL_setmetatable(L, METATABLE);
    ranklab_error error;
    if (pool_open(pool, &error) != RANKLAB_OK)
        raise_library(L, &error);
    return 1;
}

static int close_pool(lua_State *L)
{
    pool_close(luaL_checkudata(L, 1, METATABLE));
    return 0;
}

/* start(path, cpath) returns the new worker's slot. */
static int start_worker(lua_State *L)
{
    struct pool *pool = check_pool(L);
    ranklab_error error;
    if (pool_start_worker(pool, serve, luaL_checkstring(L, 2), luaL_checkstring(L, 3), &error) !=
        RANKLAB_OK)
        raise_library(L, &error);
    lua_pushinteger(L, pool->slots_used);
    return 1;
}

static void send_data(lua_State *L, ranklab_transport *control, uint32_t peer, int index)
{
    size_t length = 0;
    const char *bytes = luaL_checklstring(L, index, &length);
    ranklab_error error;
    if (ranklab_send(control, peer, CONTROL_DATA, bytes, length, &error) != RANKLAB_OK)
        raise_library(L, &error);
}

static int send_to_worker(lua_State *L)
{
    struct pool *pool = check_pool(L);
    send_data(L, pool->control, check_slot(L, pool), 3);
    preempt_call(check_preempt(L));
    return 0;
}

static int push_control_message(lua_State *L)
{
    static const char *const kinds[] = {"data", "quit", "died"};
    const ranklab_message *message = lua_touserdata(L, 1);
    lua_pushstring(L, kinds[message->tag]);
    lua_pushlstring(L, (const char *)message->data, message->length);
    lua_pushinteger(L, message->source);
    return 3;
}

struct alarm {
    struct watcher watcher;
    ranklab_transport *sleeper;
};

static void sound(struct watcher *watcher)
{
    transport_wake(((struct alarm *)watcher)->sleeper);
}

/* As transport_next on `control`, but a message for `rival` ends the wait too. */
static ranklab_status next_unless(ranklab_transport *control, ranklab_transport *rival,
                                  nanos deadline, ranklab_message **message, ranklab_error *error)
{
    struct alarm alarm = {.watcher.notify = sound, .sleeper = control};
    struct pending *list = NULL;
    size_t waiting = 0;
    transport_watch(rival, &alarm.watcher);
    ranklab_status status = transport_pending(rival, &list, &waiting, error);
    free(list);
    if (status == RANKLAB_OK)
        status = transport_next(control, waiting ? 0 : deadline, message, error);
    transport_unwatch(rival, &alarm.watcher);
    return status;
}

/* Returns the kind, the bytes and the sender's slot, or nothing after the time. */
static int receive_control(lua_State *L, ranklab_transport *control, ranklab_transport *rival,
                           double seconds)
{
    nanos deadline = seconds > 0 ? nanos_add(clock_now(), nanos_from_seconds(seconds)) : 0;
    ranklab_message *message = NULL;
    ranklab_error error;
    ranklab_status status = rival ? next_unless(control, rival, deadline, &message, &error)
                                  : transport_next(control, deadline, &message, &error);
    if (status != RANKLAB_OK)
        raise_library(L, &error);
    if (!message)
        return 0;
    lua_pushcfunction(L, push_control_message);
    lua_pushlightuserdata(L, message);
    int pushed = lua_pcall(L, 1, 3, 0);
    ranklab_message_free(message);
    return pushed == LUA_OK ? 3 : lua_error(L);
}

/* receive(seconds, rival?) may return early, so that the caller can look for an interrupt, or
 * at the rival transport. */
static int receive_from_workers(lua_State *L)
{
    double seconds = check_duration(L, 2, "seconds"), most = nanos_to_seconds(INTERRUPT_INTERVAL);
    void *rival = lua_isnoneornil(L, 3) ? NULL : handle_check(L, 3, HANDLE_TRANSPORT)->object;
    return receive_control(L, check_pool(L)->control, rival, seconds < most ? seconds : most);
}

static int set_phase(lua_State *L)
{
    static const char *const phases[] = {"normal", "overtime", "last_look", "stop", NULL};
    preempt_set_phase(check_preempt(L), luaL_checkoption(L, 3, NULL, phases));
    return 0;
}

/* running(slot) returns the rank that the worker is in, or nothing between ranks. */
static int running(lua_State *L)
{
    struct preempt *preempt = check_preempt(L);
    uint32_t rank = atomic_load(&preempt->rank);
    if (rank == PREEMPT_BETWEEN_RANKS)
        return 0;
    lua_pushinteger(L, rank);
    return 1;
}

static int locate(lua_State *L)
{
    lua_pushstring(L, preempt_locate(check_preempt(L)));
    return 1;
}

static int abandon(lua_State *L)
{
    struct pool *pool = check_pool(L);
    pool_abandon(pool, check_slot(L, pool), (time_t)luaL_checkinteger(L, 3));
    return 0;
}

static int timer_failure(lua_State *L)
{
    int code = preempt_timer_failure();
    lua_pushstring(L, code ? strerrordesc_np(code) : NULL);
    return 1;
}

static int count_abandoned(lua_State *L)
{
    lua_pushinteger(L, pool_abandoned_count());
    return 1;
}

static int worker_receive(lua_State *L)
{
    return receive_control(L, own_worker()->control, NULL, check_duration(L, 1, "seconds"));
}

static int worker_reply(lua_State *L)
{
    send_data(L, own_worker()->control, 0, 1);
    return 0;
}

void pool_register(lua_State *L)
{
    static const luaL_Reg methods[] = {{"start", start_worker},
                                       {"send", send_to_worker},
                                       {"receive", receive_from_workers},
                                       {"set_phase", set_phase},
                                       {"running", running},
                                       {"locate", locate},
                                       {"abandon", abandon},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {{"pool", create_pool},
                                         {"abandoned_workers", count_abandoned},
                                         {"timer_failure", timer_failure},
                                         {NULL, NULL}};
    static const luaL_Reg worker_functions[] = {
        {"receive", worker_receive}, {"reply", worker_reply}, {NULL, NULL}};
    luaL_newmetatable(L, METATABLE);
    lua_pushcfunction(L, close_pool);
    lua_setfield(L, -2, "__gc");
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
    luaL_setfuncs(L, functions, 0);
    if (own_worker()) {
        luaL_newlib(L, worker_functions);
        lua_setfield(L, -2, "worker");
    }
}
