/* Setting fields of the table on top of a Lua stack. */
#ifndef RANKLAB_FIELDS_H
#define RANKLAB_FIELDS_H

#include "call_site.h"

static inline void set_integer(lua_State *L, const char *name, lua_Integer value)
{
    lua_pushinteger(L, value);
    lua_setfield(L, -2, name);
}

static inline void set_number(lua_State *L, const char *name, double value)
{
    lua_pushnumber(L, value);
    lua_setfield(L, -2, name);
}

static inline void set_text(lua_State *L, const char *name, const char *value)
{
    lua_pushstring(L, value);
    lua_setfield(L, -2, name);
}

static inline void set_site(lua_State *L, const char *name, site where)
{
    site_push(L, where);
    lua_setfield(L, -2, name);
}

/* Sets the field to true, or leaves it nil. */
static inline void set_flag(lua_State *L, const char *name, bool value)
{
    if (!value)
        return;
    lua_pushboolean(L, true);
    lua_setfield(L, -2, name);
}

#endif
