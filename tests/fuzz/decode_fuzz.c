/* Any bytes either decode or raise a ranklab error, and what decodes has one
 * encoding, which decodes to the same again. */
#include "host/raise.h"
#include "values/values.h"

#include <lauxlib.h>
#include <stdlib.h>

static int decode_input(lua_State *L)
{
    values_push_decoded(L, lua_touserdata(L, 1), (size_t)lua_tointeger(L, 2));
    return 1;
}

/* Unprotected, so that a raise aborts. */
static void check_round_trip(lua_State *L, size_t input_length)
{
    size_t length;
    values_push_encoded(L, -1);
    const char *bytes = lua_tolstring(L, -1, &length);
    values_push_decoded(L, bytes, length);
    values_push_encoded(L, -1);
    if (length > input_length || !lua_rawequal(L, -1, -3))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static lua_State *L;
    if (!L)
        L = luaL_newstate();
    lua_pushcfunction(L, decode_input);
    lua_pushlightuserdata(L, (void *)data);
    lua_pushinteger(L, (lua_Integer)size);
    if (lua_pcall(L, 2, 1, 0) == LUA_OK)
        check_round_trip(L, size);
    else if (!error_test(L, -1))
        abort();
    lua_settop(L, 0);
    return 0;
}
