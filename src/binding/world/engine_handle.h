/* The Lua object for an engine, which only its worker uses. */
#ifndef RANKLAB_ENGINE_HANDLE_H
#define RANKLAB_ENGINE_HANDLE_H

#include "host/host.h"

#include <lauxlib.h>

/* The open engine at index 1. */
struct engine *engine_check(lua_State *L);

/* One of its own ranks. */
struct rank *engine_check_rank(lua_State *L, struct engine *engine, int index);

/* Reads the list of faults at `index`, as ranklab.faults makes it. In fault_list.c. */
void engine_read_faults(lua_State *L, struct engine *engine, int index);
/* Adds the one on top of the stack, without indexing it. */
struct fault *engine_read_fault(lua_State *L, struct engine *engine);

/* Pushes `{from, to, tag, bytes, site, serial, ...}`. In report.c. */
void engine_push_message(lua_State *L, const ranklab_message *message);

/* Pushes a table with `activity`, `site`, any `mark`, and for a wait `peer` and `tag`. */
void push_status(lua_State *L, struct rank_status *entry);
/* The same, with all that the engine knows of the rank or task. */
void engine_push_rank(lua_State *L, struct rank *rank);
/* Sets `requests` and `unlisted_requests` in the table on top. In request_list.c. */
void engine_set_requests(lua_State *L, struct rank *rank);

/* The methods that read what has happened. In report.c. */
extern const luaL_Reg REPORT_METHODS[];

/* The script's. In steps.c. */
extern const luaL_Reg STEP_METHODS[];

/* The debugger's. In inspection.c. */
extern const luaL_Reg INSPECTION_METHODS[];

#endif
