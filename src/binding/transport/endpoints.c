/* Making sessions, listeners and transports. */
#include "binding/arguments.h"
#include "binding/handle.h"
#include "binding/modules.h"
#include "host/fields.h"
#include "host/raise.h"
#include "transport/embedding.h"

#include <stdlib.h>

static int complete(lua_State *L, struct handle *handle, ranklab_status status, void *object,
                    const ranklab_error *error)
{
    if (status != RANKLAB_OK)
        raise_library(L, error);
    handle->object = object;
    handle_complete(L);
    return 1;
}

static int create_session(lua_State *L)
{
    lua_Integer size = check_integer(L, 1, "size");
    struct handle *handle = handle_push(L, HANDLE_SESSION);
    ranklab_session *session = NULL;
    ranklab_error error;
    ranklab_status status = ranklab_session_create(size, &session, &error);
    return complete(L, handle, status, session, &error);
}

static int join_session(lua_State *L)
{
    const char *key = check_text(L, 1, "key");
    lua_Integer size = check_integer(L, 2, "size");
    lua_Integer rank = lua_isnoneornil(L, 3) ? RANKLAB_NO_RANK : check_integer(L, 3, "rank");
    const void *scope = lua_topointer(L, 4);
    struct handle *handle = handle_push(L, HANDLE_SESSION);
    ranklab_session *session = NULL;
    ranklab_error error;
    ranklab_status status = session_join_in(scope, key, size, rank, &session, &error);
    return complete(L, handle, status, session, &error);
}

static int session_transport(lua_State *L)
{
    handle_check(L, 1, HANDLE_SESSION);
    lua_Integer rank = check_integer(L, 2, "rank");
    struct handle *handle = handle_push(L, HANDLE_TRANSPORT);
    ranklab_session *session = handle_check(L, 1, HANDLE_SESSION)->object;
    ranklab_transport *transport = NULL;
    ranklab_error error;
    ranklab_status status = ranklab_session_transport(session, rank, &transport, &error);
    return complete(L, handle, status, transport, &error);
}

/* claim(session, first, last, size) claims ranks in turn, up to one that is refused.
 * Returns that rank and its error, or nothing. */
static int claim(lua_State *L)
{
    ranklab_session *session = handle_check(L, 1, HANDLE_SESSION)->object;
    lua_Integer last = luaL_checkinteger(L, 3), size = luaL_checkinteger(L, 4);
    for (lua_Integer rank = luaL_checkinteger(L, 2); rank <= last; rank++) {
        ranklab_error error;
        if (session_claim(session, rank, size, &error) != RANKLAB_OK) {
            lua_pushinteger(L, rank);
            error_push_library(L, &error);
            return 2;
        }
    }
    return 0;
}

static int listen_at(lua_State *L)
{
    const char *address = check_text(L, 1, "address");
    struct handle *handle = handle_push(L, HANDLE_LISTENER);
    ranklab_listener *listener = NULL;
    ranklab_error error;
    ranklab_status status = ranklab_listen(address, &listener, &error);
    return complete(L, handle, status, listener, &error);
}

/* The text stays on the stack. */
static const char *text_option(lua_State *L, const char *name)
{
    return lua_getfield(L, 1, name) == LUA_TNIL ? NULL : check_text(L, -1, name);
}

static int open_tcp(lua_State *L)
{
    ranklab_tcp_options options = RANKLAB_TCP_OPTIONS_INIT;
    options.rank = field_integer(L, 1, "rank", RANKLAB_NO_RANK);
    options.size = field_integer(L, 1, "size", 0);
    options.master_port = field_integer(L, 1, "master_port", 0);
    options.connect_timeout = field_number(L, 1, "connect_timeout", options.connect_timeout);
    options.max_payload = field_integer(L, 1, "max_payload", (lua_Integer)options.max_payload);
    options.max_queued = field_integer(L, 1, "max_queued", (lua_Integer)options.max_queued);
    options.peers = text_option(L, "peers");
    options.master_addr = text_option(L, "master_addr");
    options.token = text_option(L, "token");
    int listener = lua_getfield(L, 1, "listener") != LUA_TNIL ? lua_gettop(L) : 0;
    double timeout = field_number(L, 1, "timeout", RANKLAB_DEFAULT_TIMEOUT);

    struct handle *handle = handle_push(L, HANDLE_TRANSPORT);
    handle->timeout = timeout;
    if (listener)
        options.listener = handle_check(L, listener, HANDLE_LISTENER)->object;
    ranklab_transport *transport = NULL;
    ranklab_error error;
    ranklab_status status = ranklab_tcp_open(&options, &transport, &error);
    return complete(L, handle, status, transport, &error);
}

static int push_text(lua_State *L)
{
    lua_pushstring(L, lua_touserdata(L, 1));
    return 1;
}

/* Returns the table as one comma-separated string. */
static int peer_table(lua_State *L)
{
    lua_Integer size = check_integer(L, 1, "size");
    const char *host = check_text(L, 2, "host");
    lua_Integer port = check_integer(L, 3, "port");
    char *peers = NULL;
    ranklab_error error;
    if (peer_table_format(size, host, port, &peers, &error) != RANKLAB_OK)
        raise_library(L, &error);
    lua_pushcfunction(L, push_text);
    lua_pushlightuserdata(L, peers);
    int status = lua_pcall(L, 1, 1, 0);
    free(peers);
    return status == LUA_OK ? 1 : lua_error(L);
}

static int lift_limits(lua_State *L)
{
    transport_lift_limits(handle_check(L, 1, HANDLE_TRANSPORT)->object);
    return 0;
}

static void describe_session(lua_State *L, void *session)
{
    set_integer(L, "size", ranklab_session_size(session));
    set_text(L, "key", ranklab_session_key(session));
}

static void describe_listener(lua_State *L, void *listener)
{
    set_text(L, "address", ranklab_listener_address(listener));
}

void endpoints_register(lua_State *L)
{
    static const luaL_Reg session_methods[] = {{"transport", session_transport}, {NULL, NULL}};
    static const luaL_Reg no_methods[] = {{NULL, NULL}};
    static const luaL_Reg functions[] = {{"session", create_session},
                                         {"join", join_session},
                                         {"claim", claim},
                                         {"listen", listen_at},
                                         {"tcp", open_tcp},
                                         {"peer_table", peer_table},
                                         {"lift_limits", lift_limits},
                                         {NULL, NULL}};
    handle_define(L, HANDLE_SESSION, session_methods, describe_session);
    handle_define(L, HANDLE_LISTENER, no_methods, describe_listener);
    luaL_setfuncs(L, functions, 0);
}
