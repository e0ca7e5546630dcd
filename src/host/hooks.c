/* Calling the Lua functions that hold a world's policy. */
#include "host.h"

_Thread_local struct host *running_host;
_Thread_local struct determinism *selected_determinism;

void host_push_request(struct host *host, lua_State *L, const struct request *request)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, host->anchors);
    lua_rawgetp(L, -1, request);
    lua_remove(L, -2);
}

bool host_push_hook(struct host *host, lua_State *L, const char *name)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, host->hooks);
    bool present = lua_getfield(L, -1, name) == LUA_TFUNCTION;
    lua_remove(L, -2);
    if (!present)
        lua_pop(L, 1);
    return present;
}

void host_call_hook(struct host *host, int arguments)
{
    int status = lua_pcall(host->L, arguments, 0, 0);
    if (status == LUA_OK)
        return;
    const char *text = lua_tostring(host->L, -1);
    engine_fail_with(&host->engine, status == LUA_ERRMEM ? RANKLAB_NO_MEMORY : RANKLAB_IO,
                     text ? text : "a hook of the runtime failed");
    lua_pop(host->L, 1);
}
