/* Checks of what scripts pass. Each raises `invalid_argument`, naming the value.
 * Nothing is coerced: "7" is no tag, and 7 is no payload. */
#ifndef RANKLAB_ARGUMENTS_H
#define RANKLAB_ARGUMENTS_H

#include "transport/mailbox.h"

#include <lua.h>

_Noreturn void raise_argument(lua_State *L, int index, const char *name, const char *wanted);

lua_Integer check_integer(lua_State *L, int index, const char *name);
const char *check_bytes(lua_State *L, int index, const char *name, size_t *length);

/* A string with no zero byte. */
const char *check_text(lua_State *L, int index, const char *name);

/* From 0 to infinity. */
double check_duration(lua_State *L, int index, const char *name);
double optional_seconds(lua_State *L, int index, const char *name, double otherwise);

/* From 0 to `size - 1`; else `rank_out_of_range`. */
uint32_t check_rank(lua_State *L, int index, const char *name, int64_t size);

/* The ways to receive. Transports have only the first two. */
enum receive_style { RECEIVE_ANY = 1, RECEIVE_TRY = 2, RECEIVE_PROBE = 4, RECEIVE_POSTED = 8 };

/* Reads a receive's arguments, from index 2 on. `*timeout` holds the handle's on entry. */
struct match check_receive(lua_State *L, unsigned style, int64_t size, double *timeout);

/* Pushes the payload, and for RECEIVE_ANY the source and tag; returns how many. */
int push_received(lua_State *L, unsigned style, const ranklab_message *message, uint32_t source);

/* Appends `{from, tag, bytes}` to the list on top of the stack. */
void append_pending(lua_State *L, uint32_t source, uint64_t tag, size_t length);

/* Takes the Lua function on top as the one that refuses misspelt options. */
void arguments_set_option_checker(lua_State *L);

/* For tables that ranklab's own Lua code fills. */
lua_Integer field_integer(lua_State *L, int index, const char *name, lua_Integer otherwise);
double field_number(lua_State *L, int index, const char *name, double otherwise);
bool field_flag(lua_State *L, int index, const char *name);

#endif
