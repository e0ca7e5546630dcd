#include "raise.h"

#include "call_site.h"
#include "fields.h"

#include <lauxlib.h>
#include <stdlib.h>

static const char METATABLE[] = "ranklab.error";

static const char *text_field(lua_State *L, int index, const char *name)
{
    lua_getfield(L, index, name);
    return lua_tostring(L, -1);
}

static int error_tostring(lua_State *L)
{
    const char *where = text_field(L, 1, "where");
    const char *kind = text_field(L, 1, "kind");
    const char *message = text_field(L, 1, "message");
    lua_pushfstring(L, "%s%s%s: %s", where ? where : "", where ? ": " : "", kind ? kind : "error",
                    message ? message : "");
    return 1;
}

/* Scripts join errors to text as they would a string error. */
static int error_concat(lua_State *L)
{
    luaL_tolstring(L, 1, NULL);
    luaL_tolstring(L, 2, NULL);
    lua_concat(L, 2);
    return 1;
}

void error_push_metatable(lua_State *L)
{
    static const luaL_Reg events[] = {
        {"__tostring", error_tostring}, {"__concat", error_concat}, {NULL, NULL}};
    if (luaL_newmetatable(L, METATABLE))
        luaL_setfuncs(L, events, 0);
}

bool error_test(lua_State *L, int index)
{
    if (!lua_istable(L, index) || !lua_getmetatable(L, index))
        return false;
    error_push_metatable(L);
    bool same = lua_rawequal(L, -1, -2);
    lua_pop(L, 2);
    return same;
}

static void push_formatted(lua_State *L, const char *kind, const char *format, va_list arguments)
{
    luaL_checkstack(L, 4, "raising an error");
    lua_createtable(L, 0, 8);
    error_push_metatable(L);
    lua_setmetatable(L, -2);
    set_text(L, "kind", kind);
    lua_pushvfstring(L, format, arguments);
    lua_setfield(L, -2, "message");
    set_site(L, "where", site_find(L, 0));
}

void error_push(lua_State *L, const char *kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    push_formatted(L, kind, format, arguments);
    va_end(arguments);
}

static void set_rank(lua_State *L, const char *name, int64_t rank)
{
    if (rank != RANKLAB_NO_RANK)
        set_integer(L, name, rank);
}

static void set_known_text(lua_State *L, const char *name, const char *text)
{
    if (text[0])
        set_text(L, name, text);
}

void error_push_library(lua_State *L, const ranklab_error *error)
{
    error_push(L, ranklab_status_name(error->kind), "%s", error->message);
    set_rank(L, "rank", error->rank);
    set_rank(L, "peer", error->peer);
    set_known_text(L, "address", error->address);
    set_known_text(L, "reason", error->reason);
    switch (error->kind) {
    case RANKLAB_RANK_OUT_OF_RANGE:
        set_integer(L, "rank", error->rank);
        set_integer(L, "size", error->size);
        break;
    case RANKLAB_RECV_TIMEOUT:
        if (error->has_tag)
            set_integer(L, "tag", (lua_Integer)error->tag);
        set_number(L, "timeout", error->timeout);
        break;
    case RANKLAB_WORLD_SIZE_MISMATCH:
        set_text(L, "session", error->session);
        set_integer(L, "expected", (lua_Integer)error->expected);
        set_integer(L, "actual", (lua_Integer)error->actual);
        break;
    case RANKLAB_DUPLICATE_RANK:
        set_text(L, "session", error->session);
        break;
    case RANKLAB_TOO_LARGE:
        set_integer(L, "limit", (lua_Integer)error->limit);
        set_integer(L, "actual", (lua_Integer)error->actual);
        break;
    default:
        break;
    }
}

void raise_top(lua_State *L)
{
    lua_error(L);
    abort(); /* lua_error does not return, but is not declared so */
}

void raise_kind(lua_State *L, const char *kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    push_formatted(L, kind, format, arguments);
    va_end(arguments);
    raise_top(L);
}

void raise_library(lua_State *L, const ranklab_error *error)
{
    error_push_library(L, error);
    raise_top(L);
}
