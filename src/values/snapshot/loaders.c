/* A rank's load, loadfile and dofile, which give chunks the rank's globals. They are C, as
 * Lua's are, so that errors name the caller's line and debug hooks see no line of theirs. */
#include "values/parts.h"

#include <lauxlib.h>

#define GLOBALS lua_upvalueindex(1)
#define ORIGINAL lua_upvalueindex(2)

/* An environment that is passed, even as nil, wins over the rank's. The call is protected, or
 * the rank's message handler would see errors that the original catches and returns. */
static int call_original(lua_State *L, int environment)
{
    (void)luaL_optstring(L, environment - 2, NULL); /* the chunk's name, or the file's */
    (void)luaL_optstring(L, environment - 1, NULL); /* the mode */
    if (lua_isnone(L, environment)) {
        lua_settop(L, environment - 1);
        lua_pushvalue(L, GLOBALS);
    }
    lua_pushvalue(L, ORIGINAL);
    lua_insert(L, 1);
    if (lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0) != LUA_OK)
        return lua_error(L);
    return lua_gettop(L);
}

static int own_load(lua_State *L)
{
    luaL_argexpected(L, lua_isstring(L, 1) || lua_isfunction(L, 1), 1, "function");
    return call_original(L, 4);
}

static int own_loadfile(lua_State *L)
{
    return call_original(L, 3);
}

static int finish_dofile(lua_State *L, int status, lua_KContext context)
{
    (void)status, (void)context;
    return lua_gettop(L) - 1;
}

static int own_dofile(lua_State *L)
{
    const char *file = luaL_optstring(L, 1, NULL);
    lua_settop(L, 1);
    if (luaL_loadfile(L, file) != LUA_OK)
        return lua_error(L);
    lua_pushvalue(L, GLOBALS);
    if (!lua_setupvalue(L, 2, 1))
        lua_pop(L, 1);
    lua_callk(L, 0, LUA_MULTRET, 0, finish_dofile);
    return finish_dofile(L, LUA_OK, 0);
}

/* loader(name, globals, original) -> function */
static int make_loader(lua_State *L)
{
    static const char *const names[] = {"load", "loadfile", "dofile", NULL};
    static const lua_CFunction functions[] = {own_load, own_loadfile, own_dofile};
    int which = luaL_checkoption(L, 1, NULL, names);
    lua_settop(L, 3);
    lua_pushcclosure(L, functions[which], 2);
    return 1;
}

void loaders_register(lua_State *L)
{
    lua_pushcfunction(L, make_loader);
    lua_setfield(L, -2, "loader");
}
