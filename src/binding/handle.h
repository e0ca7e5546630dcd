/* Lua's references to C objects that several states may share.
 *
 * A handle holds one reference, until it is closed or collected. It belongs to the
 * rank that made it, or else to the current scope, and can be closed with the rest
 * of its owner's.
 *
 * Whatever allocates may run a finalizer that closes a handle, so no copy of `object`
 * may be kept across an allocation. */
#ifndef RANKLAB_HANDLE_H
#define RANKLAB_HANDLE_H

#include "transport/ranklab.h"

#include <lauxlib.h>

enum handle_kind {
    HANDLE_SESSION,
    HANDLE_LISTENER,
    HANDLE_TRANSPORT,
    HANDLE_STATUS_TABLE,
    HANDLE_SCHEDULE,
};

struct handle {
    enum handle_kind kind;
    void *object;             /* NULL until it is set, and once closed */
    double timeout;           /* of a transport's receives */
    ranklab_message *in_hand; /* being copied to Lua, which may raise */
};

/* Makes the kind's metatable. `describe` fills the table on top with the fields that
 * scripts may read, and may be NULL. */
void handle_define(lua_State *L, enum handle_kind kind, const luaL_Reg *methods,
                   void (*describe)(lua_State *L, void *object));

/* Pushes an empty handle, so that no object is ever without an owner. Set its
 * `object`, and then call handle_complete while it is on top. */
struct handle *handle_push(lua_State *L, enum handle_kind kind);
void handle_complete(lua_State *L);

/* Pushes a handle with a new reference to `*object`, or a closed one if that is NULL by then. */
struct handle *handle_push_retained(lua_State *L, enum handle_kind kind, void *const *object);

/* Raises unless the value is an open handle of that kind. */
struct handle *handle_check(lua_State *L, int index, enum handle_kind kind);

/* Adds `share`, `revive`, `set_handle_scope` and `close_handles` to the table on top. */
void handle_register(lua_State *L);

#endif
