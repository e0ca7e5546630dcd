/* Call sites in the user's code, cheap enough to record for every message.
 *
 * A site is a hash of the file's name and a line, so it means the same in every
 * thread and process. Only turning it into text needs the name. */
#ifndef RANKLAB_CALL_SITE_H
#define RANKLAB_CALL_SITE_H

#include <lua.h>
#include <stdbool.h>
#include <stdint.h>

typedef uint64_t site;

#define NO_SITE UINT64_C(0)

/* The innermost frame at `level` or beyond that is neither C, ranklab's nor
 * LuaUnit's; else NO_SITE. */
site site_find(lua_State *L, int level);

/* The site of a frame on which lua_getinfo has filled "Sl"; NO_SITE unless it is
 * the user's. */
site site_of_frame(const lua_Debug *frame);

/* Pushes "file:line", or nil for NO_SITE. */
void site_push(lua_State *L, site where);

/* Files under `folder` are ranklab's own. Call it before any site is taken. */
void site_set_library_folder(const char *folder);

/* Pushes a list of the file names seen so far, for another process to learn. */
void site_push_files(lua_State *L);
void site_learn_file(const char *name, size_t length);

#endif
