/* `core.coverage`: see host/coverage.h. Failures return nil and a reason. */
#include "binding/modules.h"
#include "host/coverage.h"
#include "streams.h"

#include <errno.h>
#include <lauxlib.h>
#include <sys/file.h>
#include <unistd.h>

static int start(lua_State *L)
{
    return stream_result(L, coverage_start(luaL_optstring(L, 1, NULL)));
}

static int address(lua_State *L)
{
    lua_pushstring(L, coverage_address());
    return 1;
}

static int follow(lua_State *L)
{
    if (coverage_address() && !lua_gethook(L))
        lua_sethook(L, coverage_count, LUA_MASKLINE, 0);
    return 0;
}

static int take(lua_State *L)
{
    if (coverage_take(L))
        return 1;
    lua_pushnil(L);
    lua_pushliteral(L, "too many different lines have run");
    return 2;
}

/* LuaFileSystem's lock does not wait. */
static int lock(lua_State *L)
{
    const luaL_Stream *file = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    luaL_argcheck(L, file->closef, 1, "closed");
    return stream_result(L, TEMP_FAILURE_RETRY(flock(fileno(file->f), LOCK_EX)) == 0 ? 0 : errno);
}

void line_counts_register(lua_State *L)
{
    static const luaL_Reg functions[] = {{"start", start}, {"address", address}, {"follow", follow},
                                         {"take", take},   {"lock", lock},       {NULL, NULL}};
    luaL_newlib(L, functions);
    lua_setfield(L, -2, "coverage");
}
