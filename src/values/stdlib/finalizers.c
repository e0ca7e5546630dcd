/* Notices when code makes an object whose finalizer does something, so that only such code pays
 * for the full collection that keeps the finalizer out of a later run. */
#include "values/parts.h"

#include <lauxlib.h>
#include <lualib.h>
#include <string.h>

/* A thread has one Lua state that runs scripts. */
static _Thread_local bool pending, finishing;

void finalizers_set_metatable(lua_State *L, int index)
{
    lua_pushliteral(L, "__gc");
    pending |= lua_rawget(L, -2) != LUA_TNIL;
    lua_pop(L, 1);
    lua_setmetatable(L, index);
}

static int patched_setmetatable(lua_State *L)
{
    if (!lua_istable(L, 2))
        return patch_delegate(L);
    lua_settop(L, 2);
    lua_pushliteral(L, "__gc");
    if (lua_rawget(L, 2) == LUA_TNIL || !finishing || !lua_istable(L, 1)) {
        pending |= !lua_isnil(L, 3);
        lua_settop(L, 2);
        return patch_delegate(L);
    }
    /* As when a state closes, a finalizer cannot ask for another: the metatable is set while it
     * has no __gc. */
    lua_pushliteral(L, "__gc");
    lua_pushnil(L);
    lua_rawset(L, 2);
    lua_pushvalue(L, 2);
    lua_setmetatable(L, 1);
    lua_pushliteral(L, "__gc");
    lua_insert(L, 3);
    lua_rawset(L, 2);
    lua_settop(L, 1);
    return 1;
}

/* The finalizer of a file writes what is in its buffer. */
static int patched_open(lua_State *L)
{
    pending |= lua_type(L, 2) == LUA_TSTRING && strpbrk(lua_tostring(L, 2), "wa+");
    return patch_delegate(L);
}

/* The finalizer of a pipe waits for its process. */
static int patched_popen(lua_State *L)
{
    pending = true;
    return patch_delegate(L);
}

/* run_finalizers([anyway]) -> whether it collected */
static int run_finalizers(lua_State *L)
{
    bool wanted = pending || lua_toboolean(L, 1);
    if (wanted) {
        finishing = true;
        lua_gc(L, LUA_GCCOLLECT);
        finishing = pending = false;
    }
    lua_pushboolean(L, wanted);
    return 1;
}

static int expects_finalizers(lua_State *L)
{
    lua_pushboolean(L, pending);
    return 1;
}

void finalizers_patch(lua_State *L)
{
    patch_install(L, LUA_GNAME, "setmetatable", patched_setmetatable);
    patch_install(L, "debug", "setmetatable", patched_setmetatable);
    patch_install(L, "io", "open", patched_open);
    patch_install(L, "io", "popen", patched_popen);
}

void finalizers_register(lua_State *L)
{
    static const luaL_Reg functions[] = {{"run_finalizers", run_finalizers},
                                         {"expects_finalizers", expects_finalizers},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
