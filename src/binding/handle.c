#include "handle.h"

#include "arguments.h"
#include "engine/explore/schedule.h"
#include "host/host.h"
#include "host/raise.h"

#include <string.h>

/* A handle's user values. */
enum { FIELDS = 1, SESSION_HANDLE = 2 };

static const char *const TYPE_NAMES[] = {"ranklab.session", "ranklab.listener", "ranklab.transport",
                                         "ranklab.status_table", "ranklab.schedule"};
static const char *const NOUNS[] = {"session", "listener", "transport", "status table", "schedule"};

/* Registry keys: owner to the weak set of its handles, and the current scope. */
static const char OWNERS[] = "ranklab.handle_owners";
static const char SCOPE[] = "ranklab.handle_scope";

/* Points to a handle that the sharer keeps open for as long as the token is in use. */
struct token {
    void *object;
    double timeout;
    int64_t kind;
};

struct description {
    void (*describe)(lua_State *L, void *object);
};

static void *retain(enum handle_kind kind, void *object)
{
    switch (kind) {
    case HANDLE_SESSION:
        return ranklab_session_retain(object);
    case HANDLE_LISTENER:
        return ranklab_listener_retain(object);
    case HANDLE_TRANSPORT:
        return ranklab_transport_retain(object);
    case HANDLE_STATUS_TABLE:
        return status_table_retain(object);
    default:
        return schedule_retain(object);
    }
}

static void release(enum handle_kind kind, void *object)
{
    switch (kind) {
    case HANDLE_SESSION:
        ranklab_session_release(object);
        break;
    case HANDLE_LISTENER:
        ranklab_listener_release(object);
        break;
    case HANDLE_TRANSPORT:
        ranklab_transport_release(object);
        break;
    case HANDLE_STATUS_TABLE:
        status_table_release(object);
        break;
    default:
        schedule_release(object);
    }
}

static struct handle *to_handle(lua_State *L, int index)
{
    /* What may be its kind says which metatable it must have. */
    struct handle *handle = lua_touserdata(L, index);
    if (handle && lua_rawlen(L, index) == sizeof *handle &&
        (size_t)handle->kind < sizeof TYPE_NAMES / sizeof *TYPE_NAMES &&
        luaL_testudata(L, index, TYPE_NAMES[handle->kind]))
        return handle;
    raise_argument(L, index, "the first argument", "a handle (call methods with a colon)");
}

static void close_at(lua_State *L, int index)
{
    struct handle *handle = lua_touserdata(L, index);
    void *object = handle->object;
    handle->object = NULL;
    ranklab_message_free(handle->in_hand);
    handle->in_hand = NULL;
    release(handle->kind, object);
}

static int handle_close(lua_State *L)
{
    to_handle(L, 1);
    close_at(L, 1);
    if (lua_getiuservalue(L, 1, SESSION_HANDLE) == LUA_TUSERDATA)
        close_at(L, -1);
    return 0;
}

/* The session's handle may still be in use, and if not is collected by itself. */
static int handle_collect(lua_State *L)
{
    to_handle(L, 1);
    close_at(L, 1);
    return 0;
}

/* Merely reading `t.session` must not keep the session's name taken, so that handle
 * closes with the transport's. */
static int push_session_of(lua_State *L, const struct handle *handle)
{
    if (lua_getiuservalue(L, 1, SESSION_HANDLE) == LUA_TUSERDATA &&
        (((struct handle *)lua_touserdata(L, -1))->object || !handle->object))
        return 1;
    struct handle *made = handle_push(L, HANDLE_SESSION);
    ranklab_session *session = handle->object ? transport_session(handle->object) : NULL;
    if (!session)
        return 0;
    made->object = ranklab_session_retain(session);
    handle_complete(L);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, 1, SESSION_HANDLE);
    return 1;
}

static int handle_index(lua_State *L)
{
    lua_settop(L, 2);
    lua_pushvalue(L, 2);
    if (lua_rawget(L, lua_upvalueindex(1)) != LUA_TNIL)
        return 1;
    const struct handle *handle = to_handle(L, 1);
    if (handle->kind == HANDLE_TRANSPORT && lua_type(L, 2) == LUA_TSTRING &&
        strcmp(lua_tostring(L, 2), "session") == 0)
        return push_session_of(L, handle);
    if (lua_getiuservalue(L, 1, FIELDS) != LUA_TTABLE)
        return 0;
    lua_pushvalue(L, 2);
    lua_rawget(L, -2);
    return 1;
}

static int handle_equal(lua_State *L)
{
    const struct handle *one = luaL_testudata(L, 1, TYPE_NAMES[HANDLE_SESSION]);
    const struct handle *other = luaL_testudata(L, 2, TYPE_NAMES[HANDLE_SESSION]);
    lua_pushboolean(L, one && other && one->object && one->object == other->object);
    return 1;
}

static int handle_tostring(lua_State *L)
{
    static const char *const shown[] = {"key", "rank", "size", "address"};
    const struct handle *handle = to_handle(L, 1);
    lua_settop(L, 1);
    lua_pushfstring(L, "%s(", NOUNS[handle->kind]);
    const char *separator = "";
    for (size_t at = 0; at < sizeof shown / sizeof *shown; at++) {
        if (lua_getfield(L, 1, shown[at]) != LUA_TNIL) {
            lua_pushfstring(L, "%s%s%s %s", lua_tostring(L, 2), separator, shown[at],
                            lua_tostring(L, 3));
            lua_replace(L, 2);
            separator = ", ";
        }
        lua_settop(L, 2);
    }
    lua_pushfstring(L, "%s%s)", lua_tostring(L, 2), handle->object ? "" : ", closed");
    return 1;
}

static struct handle *push_with_owner(lua_State *L, enum handle_kind kind, bool owned);

/* Returns a token, and a new handle that must stay open while the token is in use. */
static int handle_share(lua_State *L)
{
    const struct handle *handle = to_handle(L, 1);
    struct handle *keeper = push_with_owner(L, handle->kind, false);
    keeper->object = handle->object ? retain(handle->kind, handle->object) : NULL;
    struct token token = {keeper->object, handle->timeout, handle->kind};
    lua_pushlstring(L, (const char *)&token, sizeof token);
    lua_insert(L, -2);
    return 2;
}

static int handle_revive(lua_State *L)
{
    size_t length = 0;
    const char *bytes = luaL_checklstring(L, 1, &length);
    struct token token;
    luaL_argcheck(L, length == sizeof token, 1, "no handle's token");
    memcpy(&token, bytes, sizeof token);
    handle_push_retained(L, token.kind, &token.object)->timeout = token.timeout;
    return 1;
}

void handle_define(lua_State *L, enum handle_kind kind, const luaL_Reg *methods,
                   void (*describe)(lua_State *L, void *object))
{
    static const luaL_Reg events[] = {{"__gc", handle_collect},  {"__close", handle_close},
                                      {"__eq", handle_equal},    {"__tostring", handle_tostring},
                                      {"__share", handle_share}, {NULL, NULL}};
    luaL_newmetatable(L, TYPE_NAMES[kind]);
    luaL_setfuncs(L, events, 0);
    ((struct description *)lua_newuserdatauv(L, sizeof(struct description), 0))->describe =
        describe;
    lua_setfield(L, -2, "describe");
    lua_newtable(L);
    luaL_setfuncs(L, methods, 0);
    lua_pushcfunction(L, handle_close);
    lua_setfield(L, -2, "close");
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, "methods");
    lua_pushcclosure(L, handle_index, 1);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
}

/* Owners are ranks, from 0 up, and scopes, from -1 down. */
static void give_to_owner(lua_State *L)
{
    struct rank *rank = calling_rank(L);
    lua_getfield(L, LUA_REGISTRYINDEX, SCOPE);
    lua_Integer owner = rank ? rank->id : lua_tointeger(L, -1);
    lua_pop(L, 1);
    if (rank)
        coroutine_of(rank)->has_handles = true;
    luaL_getsubtable(L, LUA_REGISTRYINDEX, OWNERS);
    if (lua_rawgeti(L, -1, owner) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_newtable(L);
        lua_createtable(L, 0, 1);
        lua_pushliteral(L, "k");
        lua_setfield(L, -2, "__mode");
        lua_setmetatable(L, -2);
        lua_pushvalue(L, -1);
        lua_rawseti(L, -3, owner);
    }
    lua_pushvalue(L, -3);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 2);
}

/* A dropped handle and its entry in the owner's set count as live for one more cycle, so
 * the collector would wait longer each time. Overstating their size keeps it ahead. */
static void press_collector(lua_State *L)
{
    enum { HANDLES_PER_KIB = 2 };
    static _Thread_local unsigned made;
    if (++made % HANDLES_PER_KIB == 0 && lua_gc(L, LUA_GCISRUNNING) > 0)
        lua_gc(L, LUA_GCSTEP, 1);
}

static struct handle *push_with_owner(lua_State *L, enum handle_kind kind, bool owned)
{
    if (owned)
        press_collector(L);
    struct handle *handle = lua_newuserdatauv(L, sizeof *handle, 2);
    *handle = (struct handle){.kind = kind, .timeout = RANKLAB_DEFAULT_TIMEOUT};
    luaL_setmetatable(L, TYPE_NAMES[kind]);
    if (owned)
        give_to_owner(L);
    return handle;
}

struct handle *handle_push(lua_State *L, enum handle_kind kind)
{
    return push_with_owner(L, kind, kind <= HANDLE_TRANSPORT);
}

void handle_complete(lua_State *L)
{
    const struct handle *handle = lua_touserdata(L, -1);
    luaL_getmetafield(L, -1, "describe");
    const struct description *description = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (!description->describe)
        return;
    lua_createtable(L, 0, 3);
    description->describe(L, handle->object);
    lua_setiuservalue(L, -2, FIELDS);
}

struct handle *handle_push_retained(lua_State *L, enum handle_kind kind, void *const *object)
{
    struct handle *handle = handle_push(L, kind);
    if (!*object)
        return handle;
    handle->object = retain(kind, *object);
    handle_complete(L);
    return handle;
}

struct handle *handle_check(lua_State *L, int index, enum handle_kind kind)
{
    struct handle *handle = luaL_testudata(L, index, TYPE_NAMES[kind]);
    if (!handle)
        raise_argument(L, index, index == 1 ? "the first argument" : NOUNS[kind],
                       lua_pushfstring(L, "a %s%s", NOUNS[kind],
                                       index == 1 ? " (call methods with a colon)" : ""));
    if (!handle->object)
        raise_kind(L, "closed", "this %s is closed", NOUNS[kind]);
    return handle;
}

static int set_handle_scope(lua_State *L)
{
    lua_pushinteger(L, luaL_checkinteger(L, 1));
    lua_setfield(L, LUA_REGISTRYINDEX, SCOPE);
    return 0;
}

/* Of one owner, or with no argument of all. */
static int close_handles(lua_State *L)
{
    lua_settop(L, 1);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, OWNERS);
    if (lua_isnil(L, 1)) {
        lua_pushnil(L);
        lua_setfield(L, LUA_REGISTRYINDEX, OWNERS);
    } else {
        lua_createtable(L, 1, 0);
        lua_rawgeti(L, 2, luaL_checkinteger(L, 1));
        lua_rawseti(L, 3, 1);
        lua_pushnil(L);
        lua_rawseti(L, 2, lua_tointeger(L, 1));
        lua_replace(L, 2);
    }
    for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1)) {
        for (lua_pushnil(L); lua_next(L, 4); lua_pop(L, 1))
            close_at(L, -2);
    }
    return 0;
}

void handle_register(lua_State *L)
{
    static const luaL_Reg functions[] = {{"share", handle_share},
                                         {"revive", handle_revive},
                                         {"set_handle_scope", set_handle_scope},
                                         {"close_handles", close_handles},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    lua_pushinteger(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, SCOPE);
}
