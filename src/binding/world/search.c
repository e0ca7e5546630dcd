/* `core.schedule`: the coordinator's side of exploration and replay. */
#include "binding/arguments.h"
#include "binding/handle.h"
#include "binding/modules.h"
#include "engine/explore/schedule.h"
#include "engine/net/faults.h"
#include "host/fields.h"
#include "host/raise.h"

#include <stdlib.h>

static struct schedule *check_schedule(lua_State *L)
{
    return handle_check(L, 1, HANDLE_SCHEDULE)->object;
}

static void prescribe(lua_State *L, struct schedule *schedule, int list)
{
    size_t count = lua_rawlen(L, list);
    if (!(schedule->prescribed = calloc(count + 1, sizeof *schedule->prescribed)))
        raise_kind(L, "no_memory", "no memory for a schedule");
    schedule->prescribed_count = count;
    for (size_t at = 0; at < count; at++) {
        lua_rawgeti(L, list, (lua_Integer)at + 1);
        schedule->prescribed[at] = (struct departure){(uint64_t)field_integer(L, -1, "position", 0),
                                                      (uint64_t)field_integer(L, -1, "option", 0)};
        lua_pop(L, 1);
    }
}

/* schedule{early_timeouts, crashes, restarts, departures} */
static int create_schedule(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    lua_getfield(L, 1, "departures");
    struct handle *handle = handle_push(L, HANDLE_SCHEDULE);
    struct schedule *schedule = handle->object = schedule_create();
    if (!schedule)
        raise_kind(L, "no_memory", "no memory for a schedule");
    schedule->early_timeouts = (uint64_t)field_integer(L, 1, "early_timeouts", 0);
    schedule->crashes = (uint64_t)field_integer(L, 1, "crashes", 0);
    schedule->restarts = (uint64_t)field_integer(L, 1, "restarts", 0);
    schedule->max_departures = UINT64_MAX;
    if (lua_istable(L, 2))
        prescribe(L, schedule, 2);
    return 1;
}

static int begin_run(lua_State *L)
{
    static const char *const modes[] = {"explore", "record", "perform", "version_1", NULL};
    schedule_begin_run(check_schedule(L), luaL_checkoption(L, 2, "explore", modes));
    return 0;
}

static int read_state(lua_State *L)
{
    static const char *const states[] = {"sound", "pruned", "diverged"};
    lua_pushstring(L, states[check_schedule(L)->state]);
    return 1;
}

static int end_run(lua_State *L)
{
    schedule_end_run(check_schedule(L));
    return read_state(L);
}

static int advance(lua_State *L)
{
    lua_pushboolean(L, schedule_advance(check_schedule(L)));
    return 1;
}

static int restart(lua_State *L)
{
    schedule_restart(check_schedule(L), (uint64_t)luaL_checkinteger(L, 2));
    return 0;
}

static int overflowed(lua_State *L)
{
    lua_pushboolean(L, check_schedule(L)->overflowed);
    return 1;
}

/* Returns what no run could vary, and its site; or nothing. */
static int gap(lua_State *L)
{
    static const char *const gaps[] = {NULL,          "pending",      "release",        "endless",
                                       "too_large",   "busy_daemons", "daemon_output",  "restart",
                                       "failed_step", "tasks",        "open_wildcards", "store"};
    const struct schedule *schedule = check_schedule(L);
    lua_pushstring(L, gaps[schedule->gap]);
    lua_pushinteger(L, (lua_Integer)schedule->gap_where);
    return 2;
}

static int fraction_done(lua_State *L)
{
    lua_pushnumber(L, schedule_fraction_done(check_schedule(L)));
    return 1;
}

static void push_departure(lua_State *L, const struct choice *choice, size_t position)
{
    static const char *const kinds[] = {"match", "early",  "crash",   "choose",  "chance",
                                        "delay", "death",  "restart", "latency", "window",
                                        "life",  "change", "step"};
    static const char *const outcomes[] = {"message", "death", "timer",  "crash",
                                           "before",  "after", "restart"};
    lua_createtable(L, 0, 10);
    set_integer(L, "position", (lua_Integer)position);
    set_integer(L, "option", (lua_Integer)choice->chosen);
    set_integer(L, "options", (lua_Integer)choice->options);
    set_text(L, "kind", kinds[choice->kind]);
    set_integer(L, "rank", choice->rank);
    set_integer(L, "site", (lua_Integer)choice->where);
    if (choice->peer != NOBODY)
        set_integer(L, "peer", choice->peer);
    if (choice->usual_peer != NOBODY)
        set_integer(L, "usual_peer", choice->usual_peer);
    set_text(L, "outcome", outcomes[choice->outcome]);
    set_text(L, "usual_outcome", outcomes[choice->usual_outcome]);
    set_flag(L, "window_end", choice->window_end);
    if (choice->kind == CHOICE_CHANCE || choice->kind == CHOICE_DELAY ||
        choice->kind == CHOICE_WINDOW)
        set_text(L, "fault", FAULT_NAMES[choice->detail]);
    else if (choice->kind < CHOICE_CHOOSE)
        set_text(L, "call", ACTIVITY_NAMES[choice->detail]);
}

/* Returns those of the last run, and the fingerprint of its choices. */
static int departures(lua_State *L)
{
    const struct schedule *schedule = check_schedule(L);
    lua_newtable(L);
    lua_Integer count = 0;
    for (size_t at = 0; at < schedule->position; at++) {
        if (!schedule->trail[at].chosen)
            continue;
        push_departure(L, &schedule->trail[at], at);
        lua_rawseti(L, -2, ++count);
    }
    lua_pushinteger(L, (lua_Integer)schedule_fingerprint(schedule));
    return 2;
}

void search_register(lua_State *L)
{
    static const luaL_Reg methods[] = {{"begin_run", begin_run},
                                       {"end_run", end_run},
                                       {"state", read_state},
                                       {"advance", advance},
                                       {"departures", departures},
                                       {"restart", restart},
                                       {"fraction_done", fraction_done},
                                       {"overflowed", overflowed},
                                       {"gap", gap},
                                       {NULL, NULL}};
    handle_define(L, HANDLE_SCHEDULE, methods, NULL);
    lua_pushcfunction(L, create_schedule);
    lua_setfield(L, -2, "schedule");
}
