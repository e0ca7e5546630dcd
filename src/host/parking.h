/* Suspending a rank from inside its Lua code: for a wait, at the end of its time
 * slice, or for good. It works within the rank's own coroutines too. */
#ifndef RANKLAB_PARKING_H
#define RANKLAB_PARKING_H

#include "engine/rank_state.h"
#include "host.h"

/* Call it whenever `L`, a coroutine of the current rank, is about to run. */
void parking_enter(struct rank *rank, lua_State *L);

static inline bool parking_possible(lua_State *L)
{
    return !running_host->current->unyieldable && lua_isyieldable(L);
}

/* Set on a coroutine that only the engine may resume. */
static inline bool *parking_hold(lua_State *L)
{
    return lua_getextraspace(L);
}

/* The rest are the tail of a C function: `return parking_...`. */

/* Parks on `rank->wait`, and goes on in `resume` after a wake-up. Raises where Lua
 * cannot yield. */
int parking_wait(lua_State *L, struct rank *rank, lua_KContext context, lua_KFunction resume);

/* Lets all else have a turn, as rank_rest does, where Lua can yield. Returns no values. */
int parking_rest(lua_State *L, struct rank *rank, nanos span);

/* Leaves a halted rank, which no pcall can prevent. */
int parking_halt(lua_State *L);

/* Suspends every coroutine that the rank is in, for good, which no pcall can prevent. The
 * outermost yields a mark, and the list of them all, innermost first, for its resumer to close. */
int parking_leave(lua_State *L);

/* Whether the results of a yield are those. */
bool parking_has_left(lua_State *coroutine, int results);

/* Replaces coroutine.resume, wrap and close with versions that pass the engine's yields
 * on, and whose code can be interrupted. The rest of the library hides that a rank is itself
 * a coroutine. */
void parking_wrap_coroutines(lua_State *L);

/* A rank that has a process to itself, and no engine there. */
struct lone_rank {
    const lua_State *main;       /* the coroutine that it starts in */
    lua_State *volatile running; /* the coroutine that it is in */
    uint32_t unyieldable;        /* as in struct coroutine */
};

/* Makes those versions keep `rank` up to date, for the rest of the process's life. */
void parking_follow(struct lone_rank *rank);

/* In the registry: a function that gets the error and the coroutine when one from
 * coroutine.wrap has failed, before it is closed. */
#define PARKING_WRAP_WATCHER "ranklab.wrap_watcher"

#endif
