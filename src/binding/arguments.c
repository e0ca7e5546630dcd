#include "arguments.h"

#include "host/fields.h"
#include "host/raise.h"
#include "transport/embedding.h"
#include "transport/error.h"

#include <lauxlib.h>
#include <string.h>

enum { LONGEST_QUOTED = 40 };

static const char OPTION_CHECKER[] = "ranklab.option_checker";

static bool is_quotable(const char *text, size_t length)
{
    for (size_t at = 0; at < length; at++) {
        if (text[at] < ' ' || text[at] > '~')
            return false;
    }
    return length <= LONGEST_QUOTED;
}

static const char *describe(lua_State *L, int index)
{
    size_t length = 0;
    const char *text = NULL;
    switch (lua_type(L, index)) {
    case LUA_TNONE:
    case LUA_TNIL:
        return "nil";
    case LUA_TBOOLEAN:
        return luaL_tolstring(L, index, NULL);
    case LUA_TNUMBER:
        return lua_pushfstring(L, "the number %s", luaL_tolstring(L, index, NULL));
    case LUA_TSTRING:
        text = lua_tolstring(L, index, &length);
        return is_quotable(text, length)
                   ? lua_pushfstring(L, "the string \"%s\"", text)
                   : lua_pushfstring(L, "a string of %I bytes", (lua_Integer)length);
    default:
        return lua_pushfstring(L, "a %s", luaL_typename(L, index));
    }
}

void raise_argument(lua_State *L, int index, const char *name, const char *wanted)
{
    raise_kind(L, "invalid_argument", "%s must be %s, not %s", name, wanted,
               describe(L, lua_absindex(L, index)));
}

lua_Integer check_integer(lua_State *L, int index, const char *name)
{
    int exact = 0;
    lua_Integer value = lua_type(L, index) == LUA_TNUMBER ? lua_tointegerx(L, index, &exact) : 0;
    if (!exact)
        raise_argument(L, index, name, "an integer");
    return value;
}

const char *check_bytes(lua_State *L, int index, const char *name, size_t *length)
{
    if (lua_type(L, index) != LUA_TSTRING)
        raise_argument(L, index, name, "a string (ranklab.encode makes one of plain data)");
    return lua_tolstring(L, index, length);
}

const char *check_text(lua_State *L, int index, const char *name)
{
    size_t length = 0;
    const char *text = lua_type(L, index) == LUA_TSTRING ? lua_tolstring(L, index, &length) : NULL;
    if (!text || strlen(text) != length)
        raise_argument(L, index, name, text ? "a string with no zero byte" : "a string");
    return text;
}

double check_duration(lua_State *L, int index, const char *name)
{
    if (lua_type(L, index) != LUA_TNUMBER || !(lua_tonumber(L, index) >= 0))
        raise_argument(L, index, name, "a number of seconds, 0 or more");
    return lua_tonumber(L, index);
}

double optional_seconds(lua_State *L, int index, const char *name, double otherwise)
{
    return lua_isnoneornil(L, index) ? otherwise : check_duration(L, index, name);
}

uint32_t check_rank(lua_State *L, int index, const char *name, int64_t size)
{
    lua_Integer rank = check_integer(L, index, name);
    if (rank < 0 || rank >= size) {
        ranklab_error error;
        error_rank_out_of_range(&error, rank, size);
        /* A group's handle says whose numbers these are. */
        if (lua_istable(L, 1) && luaL_getmetafield(L, 1, "__numbering") != LUA_TNIL) {
            lua_pushvalue(L, 1);
            lua_pushinteger(L, rank);
            lua_call(L, 2, 1);
            APPEND(error.message, "%s", luaL_checkstring(L, -1));
        }
        raise_library(L, &error);
    }
    return (uint32_t)rank;
}

void arguments_set_option_checker(lua_State *L)
{
    lua_setfield(L, LUA_REGISTRYINDEX, OPTION_CHECKER);
}

static const char *const RECEIVE_OPTIONS[] = {"from", "tag", "timeout"};
enum { RECEIVE_OPTION_COUNT = sizeof RECEIVE_OPTIONS / sizeof *RECEIVE_OPTIONS };

static void refuse_options(lua_State *L, unsigned style)
{
    lua_getfield(L, LUA_REGISTRYINDEX, OPTION_CHECKER);
    lua_pushvalue(L, 2);
    lua_createtable(L, RECEIVE_OPTION_COUNT, 0);
    for (int at = 0; at < RECEIVE_OPTION_COUNT; at++) {
        lua_pushstring(L, RECEIVE_OPTIONS[at]);
        lua_rawseti(L, -2, at + 1);
    }
    const char *call = style & RECEIVE_PROBE ? "probe" : "recv_any";
    lua_pushfstring(L, "%s%s",
                    style & RECEIVE_TRY      ? "try_"
                    : style & RECEIVE_POSTED ? "i"
                                             : "",
                    call);
    lua_call(L, 3, 0);
}

/* Replaces the table at index 2 by its three fields. */
static void spread_options(lua_State *L, unsigned style)
{
    if (!lua_isnoneornil(L, 2) && !lua_istable(L, 2))
        raise_argument(L, 2, "the argument", "a table with any of from, tag and timeout");
    if (!lua_isnoneornil(L, 3))
        raise_argument(L, 3, "a second argument", "left out (a timeout goes in the table)");
    lua_settop(L, 2);
    if (lua_isnil(L, 2))
        return;
    int unknown = 0;
    for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1))
        unknown++;
    for (int at = 0; at < RECEIVE_OPTION_COUNT; at++)
        unknown -= lua_getfield(L, 2, RECEIVE_OPTIONS[at]) != LUA_TNIL;
    if (unknown > 0)
        refuse_options(L, style);
    lua_remove(L, 2);
}

struct match check_receive(lua_State *L, unsigned style, int64_t size, double *timeout)
{
    struct match match = {0};
    if (style & RECEIVE_ANY) {
        spread_options(L, style);
        match.any_source = lua_isnoneornil(L, 2);
        match.any_tag = lua_isnoneornil(L, 3);
    }
    if (!match.any_source)
        match.source = check_rank(L, 2, style & RECEIVE_ANY ? "from" : "peer", size);
    if (!match.any_tag)
        match.tag = (uint64_t)check_integer(L, 3, "tag");
    *timeout = optional_seconds(L, 4, "timeout", style & RECEIVE_TRY ? 0 : *timeout);
    return match;
}

int push_received(lua_State *L, unsigned style, const ranklab_message *message, uint32_t source)
{
    uint64_t tag = message->tag; /* a finalizer may free the message once it is copied */
    lua_pushlstring(L, (const char *)message->data, message->length);
    if (!(style & RECEIVE_ANY))
        return 1;
    lua_pushinteger(L, source);
    lua_pushinteger(L, (lua_Integer)tag);
    return 3;
}

void append_pending(lua_State *L, uint32_t source, uint64_t tag, size_t length)
{
    lua_createtable(L, 0, 3);
    set_integer(L, "from", source);
    set_integer(L, "tag", (lua_Integer)tag);
    set_integer(L, "bytes", (lua_Integer)length);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

lua_Integer field_integer(lua_State *L, int index, const char *name, lua_Integer otherwise)
{
    if (lua_getfield(L, index, name) != LUA_TNIL)
        otherwise = check_integer(L, -1, name);
    lua_pop(L, 1);
    return otherwise;
}

double field_number(lua_State *L, int index, const char *name, double otherwise)
{
    if (lua_getfield(L, index, name) != LUA_TNIL)
        otherwise = check_duration(L, -1, name);
    lua_pop(L, 1);
    return otherwise;
}

bool field_flag(lua_State *L, int index, const char *name)
{
    lua_getfield(L, index, name);
    bool value = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return value;
}
