/* Tells quickly whether any of some tables has changed. */
#include "values/parts.h"

#include "base/hash.h"

#include <lauxlib.h>
#include <string.h>

static uint64_t bits_of_top(lua_State *L)
{
    uint64_t bits = (uintptr_t)lua_topointer(L, -1);
    if (bits)
        return bits;
    if (lua_isinteger(L, -1))
        return hash_combine((uint64_t)lua_tointeger(L, -1), LUA_TNUMBER);
    lua_Number number = lua_tonumber(L, -1);
    memcpy(&bits, &number, sizeof bits);
    return hash_combine(bits, (uint64_t)(lua_type(L, -1) + lua_toboolean(L, -1) * LUA_NUMTYPES));
}

/* digest(tables) is made of addresses, so the caller keeps the keys and values alive. */
static int digest(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    uint64_t sum = 0;
    for (lua_Integer at = 1; lua_settop(L, 1), lua_rawgeti(L, 1, at) == LUA_TTABLE; at++) {
        for (lua_pushnil(L); lua_next(L, 2); lua_settop(L, 3))
            sum = (sum + (uintptr_t)lua_topointer(L, 3)) * HASH_STEP + bits_of_top(L);
        sum = hash_combine(sum, lua_getmetatable(L, 2) ? bits_of_top(L) : 0);
    }
    lua_pushinteger(L, (lua_Integer)sum);
    return 1;
}

void digest_register(lua_State *L)
{
    lua_pushcfunction(L, digest);
    lua_setfield(L, -2, "digest");
}
