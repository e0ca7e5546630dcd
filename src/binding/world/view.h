/* A rank's handles: `me`, and those that with_timeout and group make from it.
 *
 * A handle is a table with `rank` and `size`. It does not point to its rank, which is
 * simply the one that is running. All but the plain `me` hide a view. */
#ifndef RANKLAB_VIEW_H
#define RANKLAB_VIEW_H

#include "host/host.h"

#include <lauxlib.h>

#define RANK_METATABLE "ranklab.rank"

struct member {
    uint32_t world_rank, position;
};

/* `size` members in the group's order, then the same sorted by world rank. */
struct roster {
    uint32_t size;
    struct member members[];
};

struct view {
    uint64_t context;
    const struct roster *roster; /* NULL for the whole world */
    double timeout;              /* negative: the world's */
    bool closed;
};

/* Pushes the handles' metatable, which it makes. */
void view_define(lua_State *L);

/* Raises the error for a handle that is used by no rank. */
_Noreturn void view_refuse_outsider(lua_State *L);

/* The running rank. Raises if there is none, and leaves one that is halted. */
struct rank *view_running_rank(lua_State *L);

/* The same for a method: checks the handle at index 1 and records the caller's site. */
struct rank *view_enter(lua_State *L, const struct view **view);

static inline double view_timeout(const struct view *view, const struct rank *rank)
{
    return view->timeout < 0 ? rank->engine->settings.timeout : view->timeout;
}

static inline uint32_t view_size(const struct view *view, const struct rank *rank)
{
    return view->roster ? view->roster->size : rank->engine->size;
}

static inline uint32_t view_to_world(const struct view *view, uint32_t member)
{
    return view->roster ? view->roster->members[member].world_rank : member;
}

uint32_t view_from_world(const struct view *view, uint32_t world_rank);

/* The view of the handle at `index`, which has been checked. */
const struct view *view_at(lua_State *L, int index);

/* The methods that make and close handles, and the primitives for groups. */
extern const luaL_Reg VIEW_METHODS[];
extern const luaL_Reg VIEW_PRIMITIVES[];

/* In rank_messages.c. */
extern const luaL_Reg MESSAGE_METHODS[];
extern const luaL_Reg MESSAGE_PRIMITIVES[];

/* In requests.c. */
extern const luaL_Reg REQUEST_METHODS[];
extern const luaL_Reg REQUEST_PRIMITIVES[];
void request_define(lua_State *L);

#endif
