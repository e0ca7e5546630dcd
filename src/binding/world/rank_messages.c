/* A rank's sends, receives and requests. */
#include "binding/arguments.h"
#include "engine/events.h"
#include "engine/match/receive.h"
#include "engine/match/requests.h"
#include "engine/net/mesh.h"
#include "engine/net/send.h"
#include "engine/ranks.h"
#include "engine/run_queue.h"
#include "engine/strategy.h"
#include "host/parking.h"
#include "host/raise.h"
#include "view.h"

#include <math.h>

/* A rank that only sends rests this often, so that its receivers keep up. */
enum { SENDS_BETWEEN_RESTS = 4096 };

static const char REQUEST_METATABLE[] = "ranklab.request";

/* The debugger sees each event here, and may crash the rank. */
static void finish_call(lua_State *L, struct rank *rank)
{
    events_publish(rank->engine);
    if (rank->engine->failed && !rank->halted) {
        rank->halted = true;
        rank_set_waiting(rank, false);
    }
    if (rank->halted)
        parking_halt(L);
}

static void offer_crash(lua_State *L, struct rank *rank, enum activity before)
{
    if (!rank->engine->strategy->explores)
        return;
    struct question question = {.kind = CHOICE_CRASH,
                                .options = 2,
                                .where = rank->where,
                                .rank = rank->id,
                                .peer = NOBODY,
                                .detail = before};
    if (choose(rank->engine, &question)) {
        rank_crash(rank, NEVER);
        parking_halt(L);
    }
}

/* The `wait_error` hook has the words, and finds the culprits. */
static void push_wait_error(lua_State *L, struct rank *rank, enum receive_outcome outcome)
{
    host_push_hook(host_of(rank->engine), L, "wait_error");
    lua_pushstring(L, outcome == RECEIVE_TIMED_OUT ? "recv_timeout" : "peer_lost");
    lua_pushinteger(L, rank->id);
    lua_pushnumber(L, rank->wait.timeout);
    lua_call(L, 3, 1);
}

static int push_message(lua_State *L, struct rank *rank, unsigned style)
{
    const ranklab_message *message = rank->engine->in_hand;
    enum activity activity = rank->wait.activity;
    if (!message)
        return 0;
    uint32_t source = style & RECEIVE_ANY ? view_from_world(view_at(L, 1), message->source) : 0;
    int results = push_received(L, style, message, source);
    if (activity == ACTIVITY_COLLECTIVE) {
        lua_pushinteger(L, (lua_Integer)message->tag);
        results++;
    } else if (activity == ACTIVITY_WAIT) {
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, 1, 1);
    }
    receive_drop(rank->engine);
    return results;
}

static int continue_wait(lua_State *L, int status, lua_KContext style)
{
    struct rank *rank = current_rank();
    enum receive_outcome outcome = receive_try(rank);
    /* Where Lua cannot yield, an empty poll can still answer. */
    if (outcome == RECEIVE_MUST_PARK && rank->wait.timeout == 0 &&
        !strategy_arbitrates(rank->engine) && !parking_possible(L)) {
        rank->wait.expired = true;
        outcome = receive_try(rank);
    }
    if (outcome == RECEIVE_MUST_PARK) {
        if (status == LUA_OK && rank->wait.timeout > 0)
            event_of_wait(rank, EVENT_PARK);
        return parking_wait(L, rank, style, continue_wait);
    }
    int results = 1;
    bool raises = false;
    if (outcome == RECEIVE_DONE) {
        results = push_message(L, rank, style);
    } else if (style & RECEIVE_TRY) {
        rank_set_waiting(rank, false);
        lua_pushnil(L);
    } else {
        raises = rank->wait.activity != ACTIVITY_COLLECTIVE;
        lua_pushnil(L);
        push_wait_error(L, rank, outcome);
        results = 2;
    }
    finish_call(L, rank);
    return raises ? lua_error(L) : results;
}

static int start_wait(lua_State *L, struct rank *rank, struct wait wait, unsigned style)
{
    if (wait.activity != ACTIVITY_SEND)
        offer_crash(L, rank, wait.activity);
    rank->wait = wait;
    receive_begin(rank);
    return continue_wait(L, LUA_OK, style);
}

static int receive(lua_State *L, unsigned style)
{
    static const enum activity activities[] = {ACTIVITY_RECV, ACTIVITY_RECV_ANY, ACTIVITY_TRY_RECV,
                                               ACTIVITY_TRY_RECV_ANY};
    const struct view *view = NULL;
    struct rank *rank = view_enter(L, &view);
    struct wait wait = {.timeout = view_timeout(view, rank), .activity = activities[style]};
    wait.match = check_receive(L, style, view_size(view, rank), &wait.timeout);
    wait.match.context = view->context;
    wait.match.source = view_to_world(view, wait.match.source);
    return start_wait(L, rank, wait, style);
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

static const char *check_outgoing(lua_State *L, struct rank *rank, const struct envelope *envelope,
                                  size_t *length)
{
    const char *payload = check_bytes(L, 4, "payload", length);
    if (envelope->to == rank->id || *length > RANKLAB_DEFAULT_MAX_PAYLOAD) {
        ranklab_error error;
        if (envelope->to == rank->id)
            error_self_send(&error, rank->id);
        else
            error_payload_too_large(&error, RANKLAB_DEFAULT_MAX_PAYLOAD, *length);
        raise_library(L, &error);
    }
    rank_set_waiting(rank, false);
    offer_crash(L, rank, ACTIVITY_SEND);
    return payload;
}

static struct request *push_request(lua_State *L, struct rank *rank, const struct envelope *address,
                                    bool sending, double timeout)
{
    struct request *request = lua_newuserdatauv(L, sizeof *request, 1);
    *request = (struct request){
        .posting = {.context = address->context, .tag = address->tag, .source = address->to},
        .where = rank->where,
        .timeout = timeout,
        .sending = sending,
    };
    luaL_setmetatable(L, REQUEST_METATABLE);
    lua_rawgeti(L, LUA_REGISTRYINDEX, host_of(rank->engine)->anchors);
    lua_pushvalue(L, -2);
    lua_rawsetp(L, -2, request);
    lua_pop(L, 1);
    if (!requests_open(rank, request))
        raise_kind(L, "no_memory", "no memory for a request");
    return request;
}

static int wait_for_request(lua_State *L, struct rank *rank, struct request *request,
                            enum activity activity, double timeout)
{
    const ranklab_message *posting = &request->posting;
    struct wait wait = {.match = {posting->context, posting->tag, posting->source, false, false},
                        .request = request,
                        .timeout = timeout,
                        .activity = activity};
    return start_wait(L, rank, wait, 0);
}

static int rest_if_due(lua_State *L, struct rank *rank, uint32_t peer)
{
    struct engine *engine = rank->engine;
    if (++host_of(engine)->burst < SENDS_BETWEEN_RESTS || engine->strategy->explores)
        return 0;
    /* Never 0, which is how a script gives way. */
    return parking_rest(L, rank, 1 + mesh_pause_for(engine, peer));
}

static int send(lua_State *L, bool immediate)
{
    const struct view *view = NULL;
    struct rank *rank = view_enter(L, &view);
    struct engine *engine = rank->engine;
    struct envelope envelope = check_address(L, rank, view);
    size_t length = 0;
    const char *payload = check_outgoing(L, rank, &envelope, &length);
    bool awaited = length >= engine->settings.eager_limit;
    struct request *request =
        immediate || awaited ? push_request(L, rank, &envelope, true, INFINITY) : NULL;
    send_message(rank, &envelope, payload, length, awaited ? request : NULL);
    finish_call(L, rank);
    if (immediate)
        return 1;
    if (request)
        return wait_for_request(L, rank, request, ACTIVITY_SEND, INFINITY);
    return rest_if_due(L, rank, envelope.to);
}

static int rank_send(lua_State *L)
{
    return send(L, false);
}

static int rank_isend(lua_State *L)
{
    return send(L, true);
}

static int rank_irecv(lua_State *L)
{
    const struct view *view = NULL;
    struct rank *rank = view_enter(L, &view);
    struct envelope address = check_address(L, rank, view);
    push_request(L, rank, &address, false, view_timeout(view, rank));
    return 1;
}

/* A request that is complete gives the same answer again. */
static int request_wait(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    struct request *request = luaL_testudata(L, 1, REQUEST_METATABLE);
    if (!request)
        raise_argument(L, 1, "the first argument", "a request (call methods with a colon)");
    double timeout = optional_seconds(L, 2, "timeout", request->timeout);
    if (request->rank != rank)
        return lua_getiuservalue(L, 1, 1) != LUA_TNIL;
    host_set_site(rank, site_find(L, 1));
    return wait_for_request(L, rank, request, ACTIVITY_WAIT, timeout);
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
    return start_wait(L, rank, wait, 0);
}

void request_define(lua_State *L)
{
    static const luaL_Reg methods[] = {{"wait", request_wait}, {NULL, NULL}};
    luaL_newmetatable(L, REQUEST_METATABLE);
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    lua_pushliteral(L, "a request");
    lua_setfield(L, -2, "__uncopyable");
    lua_pushstring(L, REQUEST_METATABLE);
    lua_setfield(L, -2, "__metatable");
    lua_pop(L, 1);
}

const luaL_Reg MESSAGE_METHODS[] = {{"send", rank_send},
                                    {"recv", rank_recv},
                                    {"recv_any", rank_recv_any},
                                    {"try_recv", rank_try_recv},
                                    {"try_recv_any", rank_try_recv_any},
                                    {"isend", rank_isend},
                                    {"irecv", rank_irecv},
                                    {"pending", rank_pending},
                                    {NULL, NULL}};

const luaL_Reg MESSAGE_PRIMITIVES[] = {
    {"post", collective_post}, {"take", collective_take}, {NULL, NULL}};
