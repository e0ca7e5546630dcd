/* The runner's parser and dispatcher of records. records.lua does the work, and raises at a fault.
 */
#include <lauxlib.h>
#include <lualib.h>
#include <stdint.h>
#include <stdlib.h>

int luaopen_ranklab_core(lua_State *L);

static void check(lua_State *L, int status)
{
    if (status == LUA_OK)
        return;
    (void)fprintf(stderr, "%s\n", luaL_tolstring(L, -1, NULL));
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static lua_State *L;
    if (!L) {
        L = luaL_newstate();
        luaL_openlibs(L);
        luaL_requiref(L, "ranklab.core", luaopen_ranklab_core, 0);
        check(L, luaL_dofile(L, "tests/fuzz/records.lua"));
    }
    lua_pushvalue(L, -1);
    lua_pushlstring(L, (const char *)data, size);
    check(L, lua_pcall(L, 1, 0, 0));
    return 0;
}
