/* An engine's events as Lua tables. */
#ifndef RANKLAB_EVENT_TABLES_H
#define RANKLAB_EVENT_TABLES_H

#include "host.h"

/* Pushes a list of the events still kept whose `index` is above `after`. */
void events_push(lua_State *L, struct engine *engine, uint64_t after);

/* Calls the `event` hook with each that it has not seen. */
void events_show(struct engine *engine);

#endif
