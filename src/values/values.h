/* What crosses from one Lua state to another, and what makes a state repeat
 * itself: encoded data, snapshots of functions, and the deterministic library. */
#ifndef RANKLAB_VALUES_H
#define RANKLAB_VALUES_H

#include "base/clock.h"
#include "host/call_site.h"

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

/* What the deterministic library reads and advances: one for each rank. */
struct determinism {
    uint64_t random;     /* the generator's state; any value is a seed */
    const nanos *clock;  /* virtual time, or NULL for the real clocks */
    uint32_t identities; /* serial numbers handed out */
    bool drew_random;    /* math.random was used before any randomseed */
    bool seeded;         /* math.randomseed was called; starts false */
    site unordered_keys; /* where keys were first iterated that only an address could order */
};

/* Selects this thread's context; NULL is the running state's own default one. */
void determinism_select(struct determinism *context);

#endif
