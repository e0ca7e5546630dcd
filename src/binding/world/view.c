#include "view.h"

#include "binding/arguments.h"
#include "host/fields.h"
#include "host/parking.h"
#include "host/raise.h"

#include <math.h>
#include <stdlib.h>

static const char ROSTER_METATABLE[] = "ranklab.roster";

/* Its address is the key of a handle's view. */
static const struct view WHOLE_WORLD = {.timeout = -1};

/* Of this thread's state. */
static _Thread_local const void *handle_metatable;

void view_define(lua_State *L)
{
    luaL_newmetatable(L, RANK_METATABLE);
    handle_metatable = lua_topointer(L, -1);
}

void view_refuse_outsider(lua_State *L)
{
    raise_kind(L, "closed", "a rank's handle works only while its rank runs, and not in __gc");
}

struct rank *view_running_rank(lua_State *L)
{
    struct rank *rank = calling_rank(L);
    if (!rank)
        view_refuse_outsider(L);
    if (rank->halted)
        parking_halt(L);
    return rank;
}

const struct view *view_at(lua_State *L, int index)
{
    const struct view *view =
        lua_rawgetp(L, index, &WHOLE_WORLD) == LUA_TUSERDATA ? lua_touserdata(L, -1) : &WHOLE_WORLD;
    lua_pop(L, 1);
    return view;
}

/* A table that only inherits from a handle has no view, and would act on the whole world. */
static void check_handle(lua_State *L)
{
    if (!lua_istable(L, 1) || !lua_getmetatable(L, 1) || lua_topointer(L, -1) != handle_metatable)
        raise_argument(L, 1, "the first argument",
                       "a rank's handle (call methods with a colon, as in me:send)");
    lua_pop(L, 1);
}

struct rank *view_enter(lua_State *L, const struct view **view)
{
    struct rank *rank = view_running_rank(L);
    check_handle(L);
    *view = running_host->has_views ? view_at(L, 1) : &WHOLE_WORLD;
    if ((*view)->closed)
        raise_kind(L, "closed", "this handle of rank %d is closed", (int)rank->id);
    host_set_site(rank, site_find(L, 1));
    return rank;
}

static int by_world_rank(const void *one, const void *other)
{
    uint32_t first = ((const struct member *)one)->world_rank;
    uint32_t second = ((const struct member *)other)->world_rank;
    return (first > second) - (first < second);
}

uint32_t view_from_world(const struct view *view, uint32_t world_rank)
{
    const struct roster *roster = view->roster;
    if (!roster)
        return world_rank;
    const struct member *member =
        bsearch(&(struct member){world_rank, 0}, roster->members + roster->size, roster->size,
                sizeof *member, by_world_rank);
    return member ? member->position : NOBODY;
}

/* Gives the handle at `handle` a view, which keeps the value at `keep` alive. */
static void attach(lua_State *L, int handle, struct view view, int keep)
{
    if (running_host)
        running_host->has_views = true;
    *(struct view *)lua_newuserdatauv(L, sizeof view, 1) = view;
    lua_pushvalue(L, keep);
    lua_setiuservalue(L, -2, 1);
    lua_rawsetp(L, handle, &WHOLE_WORLD);
}

static int push_handle(lua_State *L, const struct rank *rank, struct view view, int keep)
{
    lua_createtable(L, 0, 4);
    set_integer(L, "rank", view_from_world(&view, rank->id));
    set_integer(L, "size", view_size(&view, rank));
    set_integer(L, "restarts", rank->restarts);
    luaL_setmetatable(L, RANK_METATABLE);
    attach(L, lua_gettop(L), view, keep);
    return 1;
}

static int with_timeout(lua_State *L)
{
    const struct view *parent = NULL;
    const struct rank *rank = view_enter(L, &parent);
    struct view view = *parent;
    view.timeout = check_duration(L, 2, "timeout");
    lua_rawgetp(L, 1, &WHOLE_WORLD);
    return push_handle(L, rank, view, lua_gettop(L));
}

/* The inbox stays, as it does for a rank that has returned. */
static int close_handle(lua_State *L)
{
    check_handle(L);
    lua_rawgetp(L, 1, &WHOLE_WORLD);
    struct view view = *view_at(L, 1);
    view.closed = true;
    attach(L, 1, view, lua_gettop(L));
    return 0;
}

static int read_view(lua_State *L)
{
    const struct rank *rank = view_running_rank(L);
    check_handle(L);
    const struct view *view = view_at(L, 1);
    lua_pushinteger(L, (lua_Integer)view->context);
    if (isinf(view_timeout(view, rank)))
        return 1;
    lua_pushnumber(L, view_timeout(view, rank));
    return 2;
}

static int make_roster(lua_State *L)
{
    const struct rank *rank = view_running_rank(L);
    luaL_checktype(L, 1, LUA_TTABLE);
    size_t size = lua_rawlen(L, 1);
    luaL_argcheck(L, size <= rank->engine->size, 1, "more members than ranks");
    struct roster *roster =
        lua_newuserdatauv(L, sizeof *roster + 2 * size * sizeof roster->members[0], 0);
    roster->size = (uint32_t)size;
    for (uint32_t at = 0; at < size; at++) {
        lua_rawgeti(L, 1, (lua_Integer)at + 1);
        struct member member = {check_rank(L, -1, "a member", rank->engine->size), at};
        roster->members[at] = roster->members[size + at] = member;
        lua_pop(L, 1);
    }
    qsort(roster->members + size, size, sizeof roster->members[0], by_world_rank);
    luaL_newmetatable(L, ROSTER_METATABLE);
    lua_setmetatable(L, -2);
    return 1;
}

static int make_group(lua_State *L)
{
    const struct rank *rank = view_running_rank(L);
    check_handle(L);
    struct view view = {.context = (uint64_t)luaL_checkinteger(L, 3),
                        .roster = luaL_checkudata(L, 2, ROSTER_METATABLE),
                        .timeout = view_at(L, 1)->timeout};
    luaL_argcheck(L, view_from_world(&view, rank->id) != NOBODY, 2, "the rank is no member");
    return push_handle(L, rank, view, 2);
}

const luaL_Reg VIEW_METHODS[] = {
    {"with_timeout", with_timeout}, {"close", close_handle}, {NULL, NULL}};

const luaL_Reg VIEW_PRIMITIVES[] = {
    {"view", read_view}, {"roster", make_roster}, {"group", make_group}, {NULL, NULL}};
