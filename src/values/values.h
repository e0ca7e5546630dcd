/* What crosses from one Lua state to another, and what makes a state repeat
 * itself: encoded data, snapshots of functions, and the deterministic library. */
#ifndef RANKLAB_VALUES_H
#define RANKLAB_VALUES_H

#include "base/clock.h"
#include "host/call_site.h"
#include "host/rank_determinism.h"

#include <lua.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Pushes the table that the module keeps as `core.values`. */
int values_open(lua_State *L);

/* Pushes the plain data at `index` as a string, or raises `not_copyable`. */
void values_push_encoded(lua_State *L, int index);

/* Pushes the value that `bytes` hold, or raises `invalid_argument`. */
void values_push_decoded(lua_State *L, const void *bytes, size_t length);

#endif
