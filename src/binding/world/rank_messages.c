/* A rank's sends, receives and probes. */
#include "binding/arguments.h"
#include "engine/net/mesh.h"
#include "engine/net/send.h"
#include "engine/run_queue.h"
#include "host/fields.h"
#include "host/raise.h"
#include "view.h"
#include "waiting.h"

#include <math.h>

/* A rank that only sends rests this often, so that its receivers keep up. */
enum { SENDS_BETWEEN_RESTS = 4096 };

static struct match check_match(lua_State *L, const struct rank *rank, const struct view *view,
                                unsigned style, double *timeout)
{
    struct match match = check_receive(L, style, view_size(view, rank), timeout);
    match.context = view->context;
    match.source = view_to_world(view, match.source);
    return match;
}

static int push_probed(lua_State *L, struct rank *rank)
{
    const ranklab_message *message = rank->wait.found;
    lua_createtable(L, 0, 3);
    set_integer(L, "from", view_from_world(view_at(L, 1), message->source));
    set_integer(L, "tag", (lua_Integer)message->tag);
    set_integer(L, "bytes", (lua_Integer)message->length);
    return 1;
}

static int push_message(lua_State *L, struct rank *rank, unsigned style)
{
    const ranklab_message *message = rank->engine->in_hand;
    uint32_t source = style & RECEIVE_ANY ? view_from_world(view_at(L, 1), message->source) : 0;
    int results = push_received(L, style, message, source);
    host_of(rank->engine)->origin = envelope_of(message)->where;
    if (rank->wait.activity == ACTIVITY_COLLECTIVE) {
        lua_pushinteger(L, (lua_Integer)message->tag);
        results++;
    }
    receive_drop(rank->engine);
    return results;
}

static int continue_receive(lua_State *L, int status, lua_KContext style)
{
    struct rank *rank = current_rank();
    enum receive_outcome outcome = try_wait(L, rank, status);
    if (outcome == RECEIVE_MUST_PARK)
        return parking_wait(L, rank, style, continue_receive);
    int results = 1;
    if (outcome == RECEIVE_DONE) {
        results = rank->wait.peeks ? push_probed(L, rank) : push_message(L, rank, style);
    } else if (style & RECEIVE_TRY) {
        rank_set_waiting(rank, false);
        lua_pushnil(L);
    } else {
        lua_pushnil(L);
        push_wait_error(L, rank, outcome);
        results = 2;
    }
    finish_call(L, rank);
    bool raises =
        outcome != RECEIVE_DONE && results == 2 && rank->wait.activity != ACTIVITY_COLLECTIVE;
    return raises ? lua_error(L) : results;
}

static int receive(lua_State *L, unsigned style)
{
    static const enum activity activities[] = {ACTIVITY_RECV,
                                               ACTIVITY_RECV_ANY,
                                               ACTIVITY_TRY_RECV,
                                               ACTIVITY_TRY_RECV_ANY,
                                               [RECEIVE_PROBE | RECEIVE_ANY] = ACTIVITY_PROBE,
                                               [RECEIVE_PROBE | RECEIVE_ANY | RECEIVE_TRY] =
                                                   ACTIVITY_TRY_PROBE};
    const struct view *view = NULL;
    struct rank *rank = view_enter(L, &view);
    double timeout = view_timeout(view, rank);
    struct match match = check_match(L, rank, view, style, &timeout);
    offer_crash(L, rank, activities[style]);
    rank->wait = (struct wait){.match = match,
                               .timeout = timeout,
                               .activity = activities[style],
                               .peeks = style & RECEIVE_PROBE};
    receive_begin(rank);
    return continue_receive(L, LUA_OK, style);
}

static int rank_probe(lua_State *L)
{
    return receive(L, RECEIVE_PROBE | RECEIVE_ANY);
}

static int rank_try_probe(lua_State *L)
{
    return receive(L, RECEIVE_PROBE | RECEIVE_ANY | RECEIVE_TRY);
}

static int rank_recv(lua_State *L)
{
    return receive(L, 0);
}

static int rank_recv_any(lua_State *L)
{
    return receive(L, RECEIVE_ANY);
}

static int rank_try_recv(lua_State *L)
{
    return receive(L, RECEIVE_TRY);
}

static int rank_try_recv_any(lua_State *L)
{
    return receive(L, RECEIVE_TRY | RECEIVE_ANY);
}

/* Reads `peer, tag` from index 2. */
static struct envelope check_address(lua_State *L, const struct rank *rank, const struct view *view)
{
    uint32_t peer = view_to_world(view, check_rank(L, 2, "peer", view_size(view, rank)));
    return (struct envelope){.context = view->context,
                             .tag = (uint64_t)check_integer(L, 3, "tag"),
                             .where = rank->where,
                             .to = peer};
}

static inline const char *check_payload(lua_State *L, const struct rank *rank,
                                        const struct envelope *envelope, size_t *length)
{
    const char *payload = check_bytes(L, 4, "payload", length);
    bool refused = envelope->to == rank->id && !rank->engine->settings.allow_self_send;
    if (refused || *length > RANKLAB_DEFAULT_MAX_PAYLOAD) {
        ranklab_error error;
        if (refused)
            error_self_send(&error, rank->id);
        else
            error_payload_too_large(&error, RANKLAB_DEFAULT_MAX_PAYLOAD, *length);
        raise_library(L, &error);
    }
    return payload;
}

static int check_send(lua_State *L)
{
    const struct view *view = NULL;
    const struct rank *rank = view_enter(L, &view);
    struct envelope envelope = check_address(L, rank, view);
    size_t length = 0;
    check_payload(L, rank, &envelope, &length);
    return 0;
}

static const char *check_outgoing(lua_State *L, struct rank *rank, const struct envelope *envelope,
                                  size_t *length)
{
    const char *payload = check_payload(L, rank, envelope, length);
    rank_set_waiting(rank, false);
    offer_crash(L, rank, ACTIVITY_SEND);
    return payload;
}

static int rest_if_due(lua_State *L, struct rank *rank, uint32_t peer)
{
    struct engine *engine = rank->engine;
    if (++host_of(engine)->burst < SENDS_BETWEEN_RESTS || engine->strategy->explores)
        return 0;
    /* Never 0, which is how a script gives way. */
    return parking_rest(L, rank, 1 + mesh_pause_for(engine, peer));
}

enum send_style { SEND_IMMEDIATE = 1, SEND_SYNCHRONOUS = 2 };

static int send(lua_State *L, unsigned style)
{
    static const char *const calls[] = {"send", "isend", "ssend", "issend"};
    const struct view *view = NULL;
    struct rank *rank = view_enter(L, &view);
    struct envelope envelope = check_address(L, rank, view);
    size_t length = 0;
    const char *payload = check_outgoing(L, rank, &envelope, &length);
    bool awaited = (style & SEND_SYNCHRONOUS) || length >= rank->engine->settings.eager_limit;
    struct request *request = NULL;
    if (style || awaited)
        request = request_push(
            L, rank, sizeof *request,
            (struct request){.match = {envelope.context, envelope.tag, envelope.to, false, false},
                             .call = calls[style],
                             .timeout =
                                 style & SEND_SYNCHRONOUS ? view_timeout(view, rank) : INFINITY,
                             .kind = REQUEST_SEND,
                             .synchronous = style & SEND_SYNCHRONOUS});
    send_message(rank, &envelope, payload, length, awaited ? request : NULL);
    finish_call(L, rank);
    if (style & SEND_IMMEDIATE)
        return 1;
    if (request)
        return request_await(L, rank, request, style ? ACTIVITY_SSEND : ACTIVITY_SEND,
                             request->timeout);
    return rest_if_due(L, rank, envelope.to);
}

static int rank_send(lua_State *L)
{
    return send(L, 0);
}

static int rank_isend(lua_State *L)
{
    return send(L, SEND_IMMEDIATE);
}

static int rank_ssend(lua_State *L)
{
    return send(L, SEND_SYNCHRONOUS);
}

static int rank_issend(lua_State *L)
{
    return send(L, SEND_IMMEDIATE | SEND_SYNCHRONOUS);
}

/* A wildcard keeps its handle, to number the sender as that does. */
static int post_receive(lua_State *L, unsigned style)
{
    const struct view *view = NULL;
    struct rank *rank = view_enter(L, &view);
    if (style && lua_istable(L, 2) && lua_getfield(L, 2, "timeout") != LUA_TNIL)
        raise_kind(L, "invalid_argument", "irecv_any takes no timeout; give it to the wait");
    lua_settop(L, style && lua_istable(L, 2) ? lua_gettop(L) - 1 : 3);
    struct request request = {.call = style ? "irecv_any" : "irecv",
                              .timeout = view_timeout(view, rank)};
    request.match = check_match(L, rank, view, style, &request.timeout);
    request_push(L, rank, sizeof request, request);
    if (style) {
        lua_pushvalue(L, 1);
        lua_setiuservalue(L, -2, REQUEST_DETAIL);
    }
    return 1;
}

static int rank_irecv(lua_State *L)
{
    return post_receive(L, 0);
}

static int rank_irecv_any(lua_State *L)
{
    return post_receive(L, RECEIVE_ANY | RECEIVE_POSTED);
}

static int list_pending(lua_State *L, int status, lua_KContext context)
{
    (void)status, (void)context;
    struct rank *rank = current_rank();
    const struct view *view = view_at(L, 1);
    const struct timekeeper *timekeeper = rank->engine->strategy->timekeeper;
    mesh_drain(rank->engine);
    coroutine_of(rank)->next_listing = rank->engine->now + 1;
    lua_newtable(L);
    for (ranklab_message *message = rank->inbox.oldest;; message = message->arrival.newer) {
        bool arrived = timekeeper ? timekeeper->has_arrived(rank, message) : message != NULL;
        if (!message)
            return 1;
        if (arrived && message->context == view->context)
            append_pending(L, view_from_world(view, message->source), message->tag,
                           message->length);
    }
}

/* On the simulator a second look at one instant costs as much as a poll, or a loop of them
 * would stop the clock. */
static int rank_pending(lua_State *L)
{
    const struct view *view = NULL;
    struct rank *rank = view_enter(L, &view);
    struct engine *engine = rank->engine;
    if (!engine->settings.virtual_time || engine->now >= coroutine_of(rank)->next_listing ||
        !parking_possible(L) || (strategy_arbitrates(engine) && !engine->strategy->timekeeper))
        return list_pending(L, LUA_OK, 0);
    rank_rest(rank, 0);
    running_host->parking = true;
    return lua_yieldk(L, 0, 0, list_pending);
}

static int collective_post(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    host_set_site(rank, (site)luaL_checkinteger(L, 5));
    struct view view = {.context = COLLECTIVE_CONTEXT((uint64_t)luaL_checkinteger(L, 1))};
    struct envelope envelope = check_address(L, rank, &view);
    envelope.flags = ENVELOPE_COLLECTIVE;
    size_t length = 0;
    const char *payload = check_outgoing(L, rank, &envelope, &length);
    send_message(rank, &envelope, payload, length, NULL);
    finish_call(L, rank);
    return rest_if_due(L, rank, envelope.to);
}

static int collective_take(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    host_set_site(rank, (site)luaL_checkinteger(L, 5));
    struct wait wait = {
        .match = {.context = COLLECTIVE_CONTEXT((uint64_t)luaL_checkinteger(L, 1)),
                  .tag = (uint64_t)luaL_optinteger(L, 3, 0),
                  .source = check_rank(L, 2, "peer", rank->engine->size),
                  .any_tag = lua_isnil(L, 3)},
        .timeout = optional_seconds(L, 4, "timeout", INFINITY),
        .activity = ACTIVITY_COLLECTIVE,
    };
    offer_crash(L, rank, wait.activity);
    rank->wait = wait;
    receive_begin(rank);
    return continue_receive(L, LUA_OK, 0);
}

const luaL_Reg MESSAGE_METHODS[] = {{"send", rank_send},
                                    {"recv", rank_recv},
                                    {"recv_any", rank_recv_any},
                                    {"try_recv", rank_try_recv},
                                    {"try_recv_any", rank_try_recv_any},
                                    {"isend", rank_isend},
                                    {"irecv", rank_irecv},
                                    {"irecv_any", rank_irecv_any},
                                    {"ssend", rank_ssend},
                                    {"issend", rank_issend},
                                    {"probe", rank_probe},
                                    {"try_probe", rank_try_probe},
                                    {"pending", rank_pending},
                                    {NULL, NULL}};

const luaL_Reg MESSAGE_PRIMITIVES[] = {
    {"post", collective_post}, {"take", collective_take}, {"check_send", check_send}, {NULL, NULL}};
