/* `core.proxy`: what a rank needs to act for another process; see engine/proxy.h. */
#include "base/hash.h"
#include "binding/arguments.h"
#include "binding/modules.h"
#include "binding/os/streams.h"
#include "engine/explore/schedule.h"
#include "engine/net/deaths.h"
#include "engine/proxy.h"
#include "engine/rank_state.h"
#include "engine/ranks.h"
#include "host/parking.h"
#include "view.h"

#include <string.h>

static int watch(lua_State *L)
{
    return stream_result(L, proxy_watch(view_running_rank(L), stream_check(L, 1)));
}

static int relay(lua_State *L)
{
    return stream_result(L, proxy_relay(view_running_rank(L)));
}

static int woken(lua_State *L, int status, lua_KContext context)
{
    (void)L;
    (void)status;
    (void)context;
    proxy_take_news(current_rank());
    return 0;
}

/* The wait always has a deadline, which makes the rank count as able to move. */
static int await(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    double seconds = optional_seconds(L, 1, "the time to wait", 3600);
    if (seconds > 0 && proxy_take_news(rank))
        return 0;
    nanos deadline = nanos_add(engine_now(rank->engine), nanos_from_seconds(seconds));
    rank->wait = (struct wait){
        .timeout = seconds, .deadline = deadline, .activity = ACTIVITY_BUSY, .internal = true};
    host_set_site(rank, rank->where);
    return parking_wait(L, rank, 0, woken);
}

/* As when the simulator slices a busy coroutine: the rank stays running, and gets no more turns. */
static int step_aside(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    host_set_site(rank, rank->where);
    rank_set_waiting(rank, false);
    running_host->parking = true;
    return lua_yield(L, 0);
}

static int note_unvaried(lua_State *L)
{
    const struct rank *rank = view_running_rank(L);
    if (rank->engine->schedule)
        schedule_note_gap(rank->engine->schedule, GAP_STORE, rank->where);
    return 0;
}

static int origin(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)host_of(view_running_rank(L)->engine)->origin);
    return 1;
}

static int digest(lua_State *L)
{
    size_t length = 0;
    const char *bytes = luaL_checklstring(L, 1, &length);
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, length - at < sizeof word ? length - at : sizeof word);
        hash = hash_combine(hash, word);
    }
    lua_pushinteger(L, (lua_Integer)hash);
    return 1;
}

static int dead_peers(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    if (!rank->engine->deaths)
        return 0;
    lua_newtable(L);
    for (uint32_t peer = 0; peer < rank->engine->size; peer++) {
        if (!deaths_known(rank, peer))
            continue;
        lua_pushboolean(L, true);
        lua_rawseti(L, -2, peer);
    }
    return 1;
}

static int random_state(lua_State *L)
{
    const struct determinism *determinism = &coroutine_of(view_running_rank(L))->determinism;
    lua_pushinteger(L, (lua_Integer)determinism->random);
    lua_pushinteger(L, (lua_Integer)determinism->key_shuffle);
    return 2;
}

static int abort_parked(lua_State *L)
{
    struct rank *rank =
        running_host ? engine_rank(&running_host->engine, (uint32_t)luaL_checkinteger(L, 1)) : NULL;
    luaL_argcheck(L, rank && rank->state == RANK_PARKED, 1, "no parked rank");
    rank_abort(rank);
    return 0;
}

void proxy_register(lua_State *L)
{
    static const luaL_Reg functions[] = {{"watch", watch},
                                         {"relay", relay},
                                         {"await", await},
                                         {"step_aside", step_aside},
                                         {"origin", origin},
                                         {"note_unvaried", note_unvaried},
                                         {"digest", digest},
                                         {"dead_peers", dead_peers},
                                         {"random_state", random_state},
                                         {"abort", abort_parked},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    lua_setfield(L, -2, "proxy");
}
