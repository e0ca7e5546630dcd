/* The engine's methods for a script that takes part in its world; see engine/steps.h. */
#include "engine/steps.h"
#include "binding/arguments.h"
#include "engine/net/faults.h"
#include "engine/ranks.h"
#include "engine_handle.h"

#include <string.h>

/* begin_step(seconds, may_stop) */
static int begin_step(lua_State *L)
{
    steps_begin(engine_check(L), nanos_from_seconds(check_duration(L, 2, "seconds")),
                lua_toboolean(L, 3));
    return 0;
}

static int stop_step(lua_State *L)
{
    steps_stop(engine_check(L), lua_toboolean(L, 2));
    return 0;
}

static int finish_steps(lua_State *L)
{
    steps_finish(engine_check(L));
    return 0;
}

static int watch_changes(lua_State *L)
{
    engine_check(L)->steps.watching = lua_toboolean(L, 2);
    return 0;
}

/* Returns the oldest change's rank, whether that crashed, and the site of its latest call. */
static int take_change(lua_State *L)
{
    struct engine *engine = engine_check(L);
    if (!engine->steps.changes.count)
        return 0;
    struct change *changes = engine->steps.changes.items;
    lua_pushinteger(L, changes->rank);
    lua_pushboolean(L, changes->crashed);
    lua_pushinteger(L, (lua_Integer)engine_rank(engine, changes->rank)->where);
    memmove(changes, changes + 1, --engine->steps.changes.count * sizeof *changes);
    return 3;
}

static int resume(lua_State *L)
{
    steps_resume(engine_check_rank(L, engine_check(L), 2));
    return 0;
}

static int withdraw(lua_State *L)
{
    steps_withdraw(engine_check_rank(L, engine_check(L), 2));
    return 0;
}

static int can_move(lua_State *L)
{
    lua_pushboolean(L, steps_can_move(engine_check(L)));
    return 1;
}

static int now(lua_State *L)
{
    lua_pushnumber(L, nanos_to_seconds(engine_now(engine_check(L))));
    return 1;
}

static int add_fault(lua_State *L)
{
    struct engine *engine = engine_check(L);
    lua_settop(L, 2);
    faults_begin(engine, engine_read_fault(L, engine));
    return 0;
}

/* stop_fault(number), from 1 */
static int stop_fault(lua_State *L)
{
    struct engine *engine = engine_check(L);
    lua_Integer number = luaL_checkinteger(L, 2);
    luaL_argcheck(L, engine->faults && number >= 1 && (size_t)number <= engine->faults->list.count,
                  2, "no such fault");
    faults_stop(engine, engine->faults->list.items[number - 1]);
    return 0;
}

/* restart(rank) returns whether it had crashed. */
static int restart(lua_State *L)
{
    struct rank *rank = engine_check_rank(L, engine_check(L), 2);
    lua_pushboolean(L, rank->state == RANK_CRASHED);
    if (rank->state == RANK_CRASHED) {
        rank_restart(rank);
        faults_arm_rank(rank);
    }
    return 1;
}

/* add_late_rank(rank, after, daemon) */
static int add_late_rank(lua_State *L)
{
    struct rank *rank = engine_check_rank(L, engine_check(L), 2);
    luaL_argcheck(L, rank->state == RANK_ABSENT, 2, "the rank is there already");
    rank_add(rank, nanos_from_seconds(check_duration(L, 3, "after")), lua_toboolean(L, 4));
    faults_arm_rank(rank);
    return 0;
}

const luaL_Reg STEP_METHODS[] = {{"begin_step", begin_step},
                                 {"stop_step", stop_step},
                                 {"finish_steps", finish_steps},
                                 {"watch_changes", watch_changes},
                                 {"take_change", take_change},
                                 {"resume", resume},
                                 {"withdraw", withdraw},
                                 {"can_move", can_move},
                                 {"now", now},
                                 {"add_fault", add_fault},
                                 {"stop_fault", stop_fault},
                                 {"restart", restart},
                                 {"add_late_rank", add_late_rank},
                                 {NULL, NULL}};
