/* Descriptors that Lua owns. Each closes when it is collected, and on exec. */
#ifndef RANKLAB_STREAMS_H
#define RANKLAB_STREAMS_H

#include <lua.h>

/* Pushes a closed stream, and returns where its descriptor goes. */
int *stream_push(lua_State *L);

/* The descriptor of the stream at `index`; -1 once it is closed. */
int stream_check(lua_State *L, int index);

/* Returns true for 0, and else nil and the words for that errno value. */
int stream_result(lua_State *L, int code);

#endif
