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

/* schedule{early_timeouts, crashes, restarts, most_states, departures} */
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
    schedule->visits.most_states = (size_t)field_integer(L, 1, "most_states", MOST_STATES);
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

static int enter(lua_State *L)
{
    struct schedule *schedule = check_schedule(L);
    schedule_restart(schedule, UINT64_MAX);
    schedule->last_of_part = (uint64_t)field_integer(L, 2, "last", 0);
    lua_getfield(L, 2, "departures");
    prescribe(L, schedule, lua_gettop(L));
    if (schedule->prescribed_count)
        schedule->part_length = schedule->prescribed[schedule->prescribed_count - 1].position + 1;
    return 0;
}

static void append_departure(lua_State *L, size_t position, uint64_t option)
{
    lua_createtable(L, 0, 2);
    set_integer(L, "position", (lua_Integer)position);
    set_integer(L, "option", (lua_Integer)option);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

struct range {
    uint64_t first, end;
};

/* The list is on top of the stack, above the departures before `position`. `share` is of one
 * option. */
static void append_part(lua_State *L, size_t position, struct range options, double share,
                        bool extra)
{
    if (options.first >= options.end)
        return;
    lua_Integer count = (lua_Integer)lua_rawlen(L, -2);
    lua_createtable(L, 0, 3);
    lua_createtable(L, (int)count + 1, 0);
    for (lua_Integer at = 1; at <= count; at++) {
        lua_rawgeti(L, -4, at);
        lua_rawseti(L, -2, at);
    }
    append_departure(L, position, options.first);
    lua_setfield(L, -2, "departures");
    set_integer(L, "last", (lua_Integer)options.end - 1);
    set_number(L, "share", share * (double)(options.end - options.first));
    set_flag(L, "extra", extra);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

/* rest(more) lists what is left of the present part, outermost first. With `more`, the trail
 * itself has yet to be run. Shares are estimated as if each choice's options led to equally many
 * schedules (Knuth, "Estimating the efficiency of backtrack programs", 1975). */
static int rest(lua_State *L)
{
    const struct schedule *schedule = check_schedule(L);
    bool more = lua_toboolean(L, 2);
    double share = 1;
    lua_newtable(L);
    lua_newtable(L);
    for (size_t at = 0; at < schedule->length; at++) {
        const struct choice *choice = &schedule->trail[at];
        uint64_t next = choice->chosen + !(more && at + 1 == schedule->length);
        share /= (double)(choice->options + choice->extra_wanted);
        uint64_t end = choice->options;
        if (choice->extra_wanted && next <= end)
            append_part(L, at, (struct range){end, end + 1}, share, true);
        if (at + 1 == schedule->part_length && schedule->last_of_part < end)
            end = schedule->last_of_part + 1;
        if (at + 1 >= schedule->part_length && next < end) {
            uint64_t middle = next + (end - next) / 2;
            append_part(L, at, (struct range){middle, end}, share, false);
            append_part(L, at, (struct range){next, middle}, share, false);
        }
        lua_pushvalue(L, -2);
        if (choice->chosen)
            append_departure(L, at, choice->chosen);
        lua_pop(L, 1);
    }
    return 1;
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

/* Returns nothing unless a rank has made a checkpoint. */
static int checkpoints(lua_State *L)
{
    const struct schedule *schedule = check_schedule(L);
    if (!schedule->visits.wanted)
        return 0;
    lua_createtable(L, 0, 3);
    set_integer(L, "states", (lua_Integer)schedule->visits.explored.count);
    set_integer(L, "repeats", (lua_Integer)schedule->visits.repeats);
    set_flag(L, "full", schedule->visits.full);
    return 1;
}

/* Returns the rank, its checkpoint's site, and where it did something else; or nothing. */
static int omission(lua_State *L)
{
    const struct omission *found = &check_schedule(L)->omission;
    lua_pushinteger(L, found->rank);
    lua_pushinteger(L, (lua_Integer)found->checkpoint);
    lua_pushinteger(L, (lua_Integer)found->where);
    return found->checkpoint ? 3 : 0;
}

static int note_script_remembers(lua_State *L)
{
    check_schedule(L)->script_remembers = true;
    return 0;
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
                                       {"overflowed", overflowed},
                                       {"gap", gap},
                                       {"enter", enter},
                                       {"rest", rest},
                                       {"checkpoints", checkpoints},
                                       {"omission", omission},
                                       {"note_script_remembers", note_script_remembers},
                                       {NULL, NULL}};
    handle_define(L, HANDLE_SCHEDULE, methods, NULL);
    lua_pushcfunction(L, create_schedule);
    lua_setfield(L, -2, "schedule");
}
