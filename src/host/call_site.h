/* Finding sites on a Lua stack, and turning them into text. */
#ifndef RANKLAB_CALL_SITE_H
#define RANKLAB_CALL_SITE_H

#include "engine/site.h"

#include <lua.h>
#include <stdbool.h>

/* The innermost frame at `level` or beyond that is neither C, ranklab's nor
 * LuaUnit's; else NO_SITE. */
site site_find(lua_State *L, int level);

/* The site of a frame on which lua_getinfo has filled "Sl"; NO_SITE unless it is
 * the user's. */
site site_of_frame(const lua_Debug *frame);

/* A program's site. After the file, its name may have the call that is made there, the type
 * that it sends and the library code that makes it, each after a zero byte. So whatever carries a
 * site can tell those too. Line 0 is for a place that has no lines. */
site site_of_line(const char *name, size_t length, uint64_t line);

/* Pushes "file:line", or nil for NO_SITE. */
void site_push(lua_State *L, site where);

/* Pushes those three, as far as the site has them. Returns how many. */
int site_push_call(lua_State *L, site where);

/* Pushes the user's lines that led to a rank's current one, as "a.lua:9, from a.lua:20", or nil.
 * `innermost` is the coroutine that the rank is in, and may be its own. */
void site_push_callers(lua_State *L, lua_State *own, lua_State *innermost);

/* Files under `folder` are ranklab's own. Call it before any site is taken. */
void site_set_library_folder(const char *folder);

/* Pushes a list of the file names seen so far, for another process to learn. */
void site_push_files(lua_State *L);
void site_learn_file(const char *name, size_t length);

#endif
