#include "parts.h"

#include <lauxlib.h>
#include <lualib.h>

static int raw_next(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 2);
    if (lua_next(L, 1))
        return 2;
    lua_pushnil(L);
    return 1;
}

/* Pops a value, and sets it in `table` at the key below it, which stays. */
static void set_at_key(lua_State *L, int table)
{
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
    lua_rawset(L, table);
}

static int raw_copy(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    int count = 0;
    for (lua_pushnil(L); lua_next(L, 1); lua_settop(L, 2))
        count++;
    lua_createtable(L, 0, count);
    for (lua_pushnil(L); lua_next(L, 1);)
        set_at_key(L, 2);
    return 1;
}

/* raw_refill(target, fields) -> whether the target differed */
static int raw_refill(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_checktype(L, 2, LUA_TTABLE);
    lua_settop(L, 2);
    bool changed = false;
    for (lua_pushnil(L); lua_next(L, 1); lua_settop(L, 3)) {
        lua_copy(L, 3, 4);
        if (lua_rawget(L, 2) == LUA_TNIL) {
            changed = true;
            set_at_key(L, 1);
        }
    }
    for (lua_pushnil(L); lua_next(L, 2); lua_settop(L, 3)) {
        lua_pushvalue(L, 3);
        lua_rawget(L, 1);
        if (!lua_rawequal(L, 4, 5)) {
            changed = true;
            lua_settop(L, 4);
            set_at_key(L, 1);
        }
    }
    lua_pushboolean(L, changed);
    return 1;
}

/* Pushes a table of the C functions that a loaded module has now. */
static void push_functions(lua_State *L, const char *module)
{
    lua_newtable(L);
    int functions = lua_gettop(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    if (lua_getfield(L, -1, module) == LUA_TTABLE) {
        for (lua_pushnil(L); lua_next(L, functions + 2); lua_settop(L, functions + 3)) {
            if (lua_iscfunction(L, -1))
                set_at_key(L, functions);
        }
    }
    lua_settop(L, functions);
}

/* The library before anything is patched. A script may hold these functions in
 * locals, and a snapshot must still know them. */
static void push_stock(lua_State *L)
{
    static const char *const patched[] = {LUA_GNAME, "debug", "io", "math", "string", "table"};
    if (luaL_getsubtable(L, LUA_REGISTRYINDEX, "ranklab.stock"))
        return;
    for (size_t at = 0; at < sizeof patched / sizeof *patched; at++) {
        push_functions(L, patched[at]);
        lua_setfield(L, -2, patched[at]);
    }
    /* Others may have wrapped these two already, and opening them has no side effect. */
    luaopen_coroutine(L);
    lua_setfield(L, -2, "coroutine");
    luaopen_os(L);
    lua_setfield(L, -2, "os");
}

int values_open(lua_State *L)
{
    luaL_checkstack(L, LUA_MINSTACK, "opening ranklab");
    lua_newtable(L);
    codec_register(L);
    determinism_register(L);
    finalizers_register(L);
    digest_register(L);
    lua_pushcfunction(L, raw_next);
    lua_setfield(L, -2, "raw_next");
    lua_pushcfunction(L, raw_copy);
    lua_setfield(L, -2, "raw_copy");
    lua_pushcfunction(L, raw_refill);
    lua_setfield(L, -2, "raw_refill");

    lua_newtable(L);
    capture_register(L);
    instance_register(L);
    changes_register(L);
    loaders_register(L);
    push_stock(L);
    lua_setfield(L, -2, "stock");
    lua_setfield(L, -2, "snapshots");
    return 1;
}
