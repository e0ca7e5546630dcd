/* Tells whether any of some tables has changed, without copying them. */
#include "values/parts.h"

#include "base/hash.h"

#include <lauxlib.h>

static uint64_t identity_of(lua_State *L, int index)
{
    const void *address = lua_topointer(L, index);
    if (address)
        return (uintptr_t)address;
    if (lua_isinteger(L, index))
        return (uint64_t)lua_tointeger(L, index) * HASH_STEP;
    union {
        lua_Number number;
        uint64_t bits;
    } value = {.number = lua_tonumber(L, index)};
    return ~value.bits + (uint64_t)lua_toboolean(L, index);
}

/* digest(tables) is made of addresses, so the caller keeps the keys and values alive. */
static int digest(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    uint64_t sum = 0;
    for (lua_Integer at = 1; lua_rawgeti(L, 1, at) == LUA_TTABLE; at++) {
        for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1))
            sum += hash_combine(identity_of(L, 3), identity_of(L, 4));
        sum = hash_combine(sum, lua_getmetatable(L, 2) ? identity_of(L, 3) : 0);
        lua_settop(L, 1);
    }
    lua_pushinteger(L, (lua_Integer)sum);
    return 1;
}

void digest_register(lua_State *L)
{
    lua_pushcfunction(L, digest);
    lua_setfield(L, -2, "digest");
}
