/* Sending and receiving on a transport. Outside a world a wait blocks the thread, in
 * slices so that it can be interrupted. Inside a rank it parks only that rank. */
#include "binding/arguments.h"
#include "binding/handle.h"
#include "binding/modules.h"
#include "engine/external_wait.h"
#include "host/fields.h"
#include "host/interrupt.h"
#include "host/parking.h"
#include "host/raise.h"

#include <stdlib.h>

static void watch(lua_State *L, struct rank *rank, ranklab_transport *transport)
{
    if (!external_wait_watch(rank, transport))
        raise_kind(L, "no_memory", "no memory to wait on a transport");
}

static void begin_external_wait(lua_State *L, struct rank *rank, struct match match, double timeout)
{
    host_set_site(rank, site_find(L, 1));
    rank->wait = (struct wait){
        .match = match,
        .timeout = timeout,
        .deadline = nanos_add(engine_now(rank->engine), nanos_from_seconds(timeout)),
        .activity = ACTIVITY_EXTERNAL,
    };
}

static int park(lua_State *L, struct rank *rank, lua_KContext context, lua_KFunction resume)
{
    if (!parking_possible(L))
        external_wait_unwatch(rank);
    return parking_wait(L, rank, context, resume);
}

static void end_external_wait(struct rank *rank)
{
    external_wait_unwatch(rank);
    rank_set_waiting(rank, false);
}

static bool prepare_send(lua_State *L, ranklab_transport *transport, nanos deadline)
{
    bool ready = false;
    ranklab_error error;
    if (transport_prepare_send(transport, lua_tointeger(L, 2), deadline, &ready, &error) ==
        RANKLAB_OK)
        return ready;
    struct rank *rank = calling_rank(L);
    if (rank)
        end_external_wait(rank);
    raise_library(L, &error);
}

static int send_now(lua_State *L, ranklab_transport *transport)
{
    size_t length = 0;
    const char *payload = lua_tolstring(L, 4, &length);
    ranklab_error error;
    if (ranklab_send(transport, lua_tointeger(L, 2), (uint64_t)lua_tointeger(L, 3), payload, length,
                     &error) != RANKLAB_OK)
        raise_library(L, &error);
    return 0;
}

static int send_once_dialled(lua_State *L, int status, lua_KContext context)
{
    (void)status;
    struct rank *rank = current_rank();
    ranklab_transport *transport = handle_check(L, 1, HANDLE_TRANSPORT)->object;
    begin_external_wait(L, rank, (struct match){0}, nanos_to_seconds(INTERRUPT_INTERVAL));
    watch(L, rank, transport);
    if (!prepare_send(L, transport, 0))
        return park(L, rank, context, send_once_dialled);
    end_external_wait(rank);
    return send_now(L, transport);
}

static int transport_send(lua_State *L)
{
    ranklab_transport *transport = handle_check(L, 1, HANDLE_TRANSPORT)->object;
    size_t length = 0;
    check_integer(L, 2, "peer");
    check_integer(L, 3, "tag");
    check_bytes(L, 4, "payload", &length);
    if (prepare_send(L, transport, 0))
        return send_now(L, transport);
    if (calling_rank(L))
        return send_once_dialled(L, LUA_OK, 0);
    while (!prepare_send(L, transport, clock_now() + INTERRUPT_INTERVAL))
        interrupt_check(L);
    return send_now(L, transport);
}

/* Leaves a message in the handle, or none by `deadline`. To a `try_`, a dead peer is
 * only one that sends nothing. */
static ranklab_status take(struct handle *handle, const struct wait *wait, unsigned style,
                           nanos deadline, ranklab_error *error)
{
    ranklab_message_free(handle->in_hand);
    handle->in_hand = NULL;
    ranklab_status status = transport_receive(handle->object, &wait->match, deadline,
                                              wait->timeout > 0, &handle->in_hand, error);
    if (status != RANKLAB_PEER_LOST || !(style & RECEIVE_TRY))
        return status;
    nanos left = deadline - clock_now();
    if (left > 0)
        nanosleep(&(struct timespec){0, left < 5 * MILLISECOND ? left : 5 * MILLISECOND}, NULL);
    return RANKLAB_OK;
}

static int conclude(lua_State *L, struct handle *handle, const struct wait *wait, unsigned style)
{
    if (handle->in_hand) {
        int results = push_received(L, style, handle->in_hand, handle->in_hand->source);
        ranklab_message_free(handle->in_hand);
        handle->in_hand = NULL;
        return results;
    }
    if (style & RECEIVE_TRY) {
        lua_pushnil(L);
        return 1;
    }
    ranklab_error error;
    transport_explain_timeout(handle->object, &wait->match, wait->timeout, &error);
    raise_library(L, &error);
}

static int receive_in_rank(lua_State *L, int woken, lua_KContext style)
{
    (void)woken;
    struct rank *rank = current_rank();
    struct handle *handle = handle_check(L, 1, HANDLE_TRANSPORT);
    ranklab_error error;
    watch(L, rank, handle->object);
    ranklab_status status = take(handle, &rank->wait, style, 0, &error);
    if (status == RANKLAB_OK && !handle->in_hand && !rank->wait.expired &&
        (rank->wait.timeout > 0 || parking_possible(L)))
        return park(L, rank, style, receive_in_rank);
    end_external_wait(rank);
    if (status != RANKLAB_OK)
        raise_library(L, &error);
    return conclude(L, handle, &rank->wait, style);
}

static int receive_blocking(lua_State *L, const struct wait *wait, unsigned style)
{
    nanos now = wait->timeout > 0 ? clock_now() : 0;
    nanos deadline = nanos_add(now, nanos_from_seconds(wait->timeout));
    for (;;) {
        struct handle *handle = handle_check(L, 1, HANDLE_TRANSPORT);
        nanos slice_end = deadline - now > INTERRUPT_INTERVAL ? now + INTERRUPT_INTERVAL : deadline;
        ranklab_error error;
        if (take(handle, wait, style, slice_end, &error) != RANKLAB_OK)
            raise_library(L, &error);
        if (handle->in_hand || (now = clock_now()) >= deadline)
            return conclude(L, handle, wait, style);
        interrupt_check(L);
    }
}

static int receive(lua_State *L, unsigned style)
{
    const struct handle *handle = handle_check(L, 1, HANDLE_TRANSPORT);
    struct wait wait = {.timeout = handle->timeout};
    wait.match = check_receive(L, style, ranklab_transport_size(handle->object), &wait.timeout);
    struct rank *rank = calling_rank(L);
    if (!rank)
        return receive_blocking(L, &wait, style);
    begin_external_wait(L, rank, wait.match, wait.timeout);
    return receive_in_rank(L, LUA_OK, style);
}

static int transport_recv(lua_State *L)
{
    return receive(L, 0);
}

static int transport_recv_any(lua_State *L)
{
    return receive(L, RECEIVE_ANY);
}

static int transport_try_recv(lua_State *L)
{
    return receive(L, RECEIVE_TRY);
}

static int transport_try_recv_any(lua_State *L)
{
    return receive(L, RECEIVE_TRY | RECEIVE_ANY);
}

static int transport_with_timeout(lua_State *L)
{
    const struct handle *handle = handle_check(L, 1, HANDLE_TRANSPORT);
    double timeout = check_duration(L, 2, "timeout");
    handle_push_retained(L, HANDLE_TRANSPORT, &handle->object)->timeout = timeout;
    return 1;
}

static int push_pending_list(lua_State *L)
{
    const struct pending *list = lua_touserdata(L, 1);
    lua_Integer count = lua_tointeger(L, 2);
    lua_newtable(L);
    for (lua_Integer at = 0; at < count; at++)
        append_pending(L, list[at].source, list[at].tag, list[at].length);
    return 1;
}

static int transport_list_pending(lua_State *L)
{
    struct pending *list = NULL;
    size_t count = 0;
    ranklab_error error;
    if (transport_pending(handle_check(L, 1, HANDLE_TRANSPORT)->object, &list, &count, &error) !=
        RANKLAB_OK)
        raise_library(L, &error);
    lua_pushcfunction(L, push_pending_list);
    lua_pushlightuserdata(L, list);
    lua_pushinteger(L, (lua_Integer)count);
    int status = lua_pcall(L, 2, 1, 0);
    free(list);
    return status == LUA_OK ? 1 : lua_error(L);
}

static void describe(lua_State *L, void *transport)
{
    set_integer(L, "rank", ranklab_transport_rank(transport));
    set_integer(L, "size", ranklab_transport_size(transport));
    set_text(L, "address", ranklab_transport_address(transport));
}

void transport_methods_register(lua_State *L)
{
    static const luaL_Reg methods[] = {{"send", transport_send},
                                       {"recv", transport_recv},
                                       {"recv_any", transport_recv_any},
                                       {"try_recv", transport_try_recv},
                                       {"try_recv_any", transport_try_recv_any},
                                       {"with_timeout", transport_with_timeout},
                                       {"pending", transport_list_pending},
                                       {NULL, NULL}};
    handle_define(L, HANDLE_TRANSPORT, methods, describe);
}
