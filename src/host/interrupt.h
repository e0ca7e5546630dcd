/* Ctrl-C and SIGTERM, for a program that asks to catch them. */
#ifndef RANKLAB_INTERRUPT_H
#define RANKLAB_INTERRUPT_H

#include "base/clock.h"

#include <lua.h>
#include <stdbool.h>

/* A wait that blocks its thread looks for an interrupt this often. */
#define INTERRUPT_INTERVAL (100 * MILLISECOND)

/* From now on either signal is noted, and raises `interrupted` in the user's code on
 * the main thread of `L`: once, and after two seconds at every step until it is cleared.
 * With `fatal_when_repeated`, another signal after that time ends the process, which
 * may be stuck in C. Call it on that thread. */
void interrupt_catch(lua_State *L, bool fatal_when_repeated);

/* The signal that was caught, or 0. */
int interrupt_pending(void);
void interrupt_clear(void);

/* Between two slices of a blocking wait. Raises after an interrupt, whether it was
 * caught here or by the stand-alone interpreter. */
void interrupt_check(lua_State *L);

#endif
