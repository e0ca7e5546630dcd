/* `core.rank`: the methods of `me` that move no messages, and the table that gathers all. */
#include "base/hash.h"
#include "binding/arguments.h"
#include "binding/modules.h"
#include "engine/events.h"
#include "engine/ranks.h"
#include "engine/steps.h"
#include "engine/strategy.h"
#include "host/fields.h"
#include "host/parking.h"
#include "host/raise.h"
#include "view.h"

static int continue_sleep(lua_State *L, int status, lua_KContext context)
{
    (void)status;
    struct rank *rank = current_rank();
    if (!rank->wait.expired)
        return parking_wait(L, rank, context, continue_sleep);
    rank_set_waiting(rank, false);
    return 0;
}

static int rank_sleep(lua_State *L)
{
    const struct view *view = NULL;
    struct rank *rank = view_enter(L, &view);
    double seconds = check_duration(L, 2, "the time to sleep");
    nanos span = nanos_from_seconds(seconds);
    if (!span)
        return parking_rest(L, rank, 0);
    rank->wait = (struct wait){.timeout = seconds,
                               .deadline = nanos_add(engine_now(rank->engine), span),
                               .activity = ACTIVITY_SLEEP};
    strategy_begin_wait(rank);
    event_of_wait(rank, EVENT_PARK);
    return continue_sleep(L, LUA_OK, 0);
}

static int world_now(lua_State *L)
{
    lua_pushnumber(L, nanos_to_seconds(engine_now(view_running_rank(L)->engine)));
    return 1;
}

static int rank_now(lua_State *L)
{
    view_running_rank(L)->engine->clock_was_read = true;
    return world_now(L);
}

static int rank_choose(lua_State *L)
{
    const struct view *view = NULL;
    struct rank *rank = view_enter(L, &view);
    struct engine *engine = rank->engine;
    lua_Integer options = check_integer(L, 2, "the number of options");
    if (options < 1)
        raise_argument(L, 2, "the number of options", "1 or more");
    uint64_t stream = hash_combine(~engine->settings.seed, rank->id);
    struct question question = {.kind = CHOICE_CHOOSE,
                                .options = (uint64_t)options,
                                .random = hash_combine(stream, rank->choices++),
                                .where = rank->where,
                                .rank = rank->id,
                                .peer = NOBODY};
    lua_pushinteger(L, (lua_Integer)choose(engine, &question) + 1);
    return 1;
}

static int return_all(lua_State *L, int status, lua_KContext context)
{
    (void)status;
    (void)context;
    return lua_gettop(L);
}

static int call_method(lua_State *L)
{
    const struct view *view = NULL;
    const struct rank *rank = view_enter(L, &view);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushinteger(L, (lua_Integer)rank->where);
    lua_rotate(L, 1, 2);
    lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, return_all);
    return lua_gettop(L);
}

static int wrap_method(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_settop(L, 1);
    lua_pushcclosure(L, call_method, 1);
    return 1;
}

static int current(lua_State *L)
{
    const struct rank *rank = calling_rank(L);
    if (rank)
        lua_pushinteger(L, rank->id);
    else
        lua_pushnil(L);
    return 1;
}

/* Whether the running rank has been crashed or stopped, and is only leaving its code. */
static int halted(lua_State *L)
{
    const struct rank *rank = current_rank();
    lua_pushboolean(L, rank && rank->halted);
    return 1;
}

static int own_thread(lua_State *L)
{
    lua_State *thread = coroutine_of(view_running_rank(L))->thread;
    luaL_argcheck(L, lua_checkstack(thread, 1), 1, "the rank's stack is full");
    lua_pushthread(thread);
    lua_xmove(thread, L, 1);
    return 1;
}

static int watch_wraps(lua_State *L)
{
    lua_settop(L, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, PARKING_WRAP_WATCHER);
    return 0;
}

static int note_loss(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    rank_note_loss(rank, check_rank(L, 1, "peer", rank->engine->size));
    return 0;
}

static int has_left(lua_State *L)
{
    const struct engine *engine = view_running_rank(L)->engine;
    uint32_t peer = check_rank(L, 1, "peer", engine->size);
    uint64_t summary = status_table_entry(engine->status_table, peer)->summary;
    lua_pushboolean(L, (summary & ACTIVITY_MASK) == ACTIVITY_LEFT);
    return 1;
}

/* show_mark(mark, signature) */
static int show_mark(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    struct rank_call call = {.kind = CALL_COLLECTIVE, .facts = {(uint64_t)luaL_checkinteger(L, 1)}};
    call.bytes = luaL_checklstring(L, 2, &call.length);
    atomic_store_explicit(&rank->entry->mark, call.facts[0], memory_order_relaxed);
    strategy_note_call(rank, &call);
    return 0;
}

/* note_call(kind, bytes) */
static int note_call(lua_State *L)
{
    static const char *const kinds[] = {"checkpoint", "record", "publish",
                                        "result",     "mishap", NULL};
    struct rank_call call = {.kind = luaL_checkoption(L, 1, NULL, kinds)};
    /* A mishap must not keep a rank that is being stopped from handling its error. */
    struct rank *rank = call.kind == CALL_MISHAP ? calling_rank(L) : view_running_rank(L);
    if (!rank)
        return 0;
    call.bytes = luaL_checklstring(L, 2, &call.length);
    if (call.kind == CALL_CHECKPOINT)
        call.facts[0] = coroutine_of(rank->owner)->determinism.random;
    strategy_note_call(rank, &call);
    return 0;
}

static int resumed(lua_State *L, int status, lua_KContext context)
{
    (void)L, (void)status, (void)context;
    rank_set_waiting(current_rank(), false);
    return 0;
}

/* The first argument, if there is one, is a state as the event record shows it. */
static void record_publish(lua_State *L, struct rank *rank)
{
    size_t length = 0;
    const char *shown = lua_tolstring(L, 1, &length);
    if (shown)
        event_with_text(rank, EVENT_PUBLISH, rank->where, shown, length);
}

/* The state is queued only now, or a rank that died on the way here would leave it behind. */
static int suspend_now(lua_State *L, int status, lua_KContext context)
{
    (void)status;
    if (lua_istable(L, 2)) {
        lua_pushvalue(L, 3);
        lua_rawseti(L, 2, (lua_Integer)lua_rawlen(L, 2) + 1);
    }
    record_publish(L, current_rank());
    steps_suspend(current_rank());
    running_host->parking = true;
    return lua_yieldk(L, 0, context, resumed);
}

/* Under exploration it first waits within its nanosecond, so that it can change places with others.
 */
static int suspend(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    if (!parking_possible(L) || rank_is_task(rank))
        raise_kind(L, "unsupported",
                   "rank %d cannot publish here: Lua cannot suspend a function that table.sort, "
                   "string.gsub, require or another C function called",
                   (int)rank->id);
    if (!rank->engine->strategy->explores)
        return suspend_now(L, LUA_OK, 0);
    rank->wait =
        (struct wait){.timeout = 1, .deadline = rank->engine->now, .activity = ACTIVITY_BUSY};
    strategy_begin_wait(rank);
    return parking_wait(L, rank, 0, suspend_now);
}

/* Returns whether the script must hear of it. */
static int note_publish(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    rank->has_published = true;
    lua_pushboolean(L, rank->engine->steps.watching);
    return 1;
}

static int show_publish(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    record_publish(L, rank);
    events_publish(rank->engine);
    return rank->halted ? parking_halt(L) : 0;
}

static int note_driven(lua_State *L)
{
    view_running_rank(L)->driven = true;
    return 0;
}

static int speak_for(lua_State *L)
{
    coroutine_of(view_running_rank(L))->spoken_for = (site)luaL_checkinteger(L, 1);
    return 0;
}

static int abort_rank(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    rank_abort(rank);
    return parking_halt(L);
}

static int note(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    size_t length = 0;
    const char *text = luaL_checklstring(L, 1, &length);
    host_set_site(rank, (site)luaL_checkinteger(L, 2));
    event_with_text(rank, EVENT_LOG, rank->where, text, length);
    events_publish(rank->engine);
    return rank->halted ? parking_halt(L) : 0;
}

static int rank_tostring(lua_State *L)
{
    lua_pushfstring(L, "rank %I of %I", field_integer(L, 1, "rank", -1),
                    field_integer(L, 1, "size", -1));
    return 1;
}

void rank_register(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"sleep", rank_sleep}, {"now", rank_now}, {"choose", rank_choose}, {NULL, NULL}};
    static const luaL_Reg primitives[] = {{"method", wrap_method},
                                          {"current", current},
                                          {"note_loss", note_loss},
                                          {"has_left", has_left},
                                          {"now", world_now},
                                          {"speak_for", speak_for},
                                          {"abort", abort_rank},
                                          {"leave", parking_leave},
                                          {"note", note},
                                          {"show_mark", show_mark},
                                          {"note_call", note_call},
                                          {"halted", halted},
                                          {"thread", own_thread},
                                          {"watch_wraps", watch_wraps},
                                          {"suspend", suspend},
                                          {"note_publish", note_publish},
                                          {"show_publish", show_publish},
                                          {"note_driven", note_driven},
                                          {NULL, NULL}};
    request_define(L);
    luaL_newlib(L, primitives);
    luaL_setfuncs(L, VIEW_PRIMITIVES, 0);
    luaL_setfuncs(L, MESSAGE_PRIMITIVES, 0);
    luaL_setfuncs(L, REQUEST_PRIMITIVES, 0);

    view_define(L);
    /* A change to it would outlive its rank and its world. */
    set_text(L, "__metatable", RANK_METATABLE);
    set_text(L, "__uncopyable", "a rank's handle");
    lua_pushcfunction(L, rank_tostring);
    lua_setfield(L, -2, "__tostring");
    luaL_newlib(L, methods);
    luaL_setfuncs(L, VIEW_METHODS, 0);
    luaL_setfuncs(L, MESSAGE_METHODS, 0);
    luaL_setfuncs(L, REQUEST_METHODS, 0);
    lua_getfield(L, -1, "close");
    lua_setfield(L, -3, "__close");
    lua_pushvalue(L, -1);
    lua_setfield(L, -4, "methods");
    lua_setfield(L, -2, "__index");
    lua_setfield(L, -2, "metatable");
    lua_setfield(L, -2, "rank");
}
