/* ranklab's errors as Lua sees them: tables with `kind`, `message`, `where` and
 * the fields of their kind. Nothing may be locked or unowned at a raise. */
#ifndef RANKLAB_RAISE_H
#define RANKLAB_RAISE_H

#include "transport/ranklab.h"

#include <lua.h>

/* Pushes the metatable that every error of this state has. */
void error_push_metatable(lua_State *L);

bool error_test(lua_State *L, int index);

/* Pushes an error at the user's current line. `format` is lua_pushfstring's. */
void error_push(lua_State *L, const char *kind, const char *format, ...);

/* Pushes the library's error, with the fields of its kind. */
void error_push_library(lua_State *L, const ranklab_error *error);

_Noreturn void raise_top(lua_State *L);
_Noreturn void raise_kind(lua_State *L, const char *kind, const char *format, ...);
_Noreturn void raise_library(lua_State *L, const ranklab_error *error);

#endif
