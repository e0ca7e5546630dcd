/* Lua reports an error in a finalizer only as a warning, and by default shows none. */
#ifndef RANKLAB_LUA_WARNINGS_H
#define RANKLAB_LUA_WARNINGS_H

#include <lua.h>

/* From now on the state's finalizer errors are kept. `warn` works as in plain Lua. */
void lua_warnings_install(lua_State *L);

/* Pushes the first error since the last call and how many there were, or nothing. */
int lua_warnings_take_errors(lua_State *L);

#endif
