/* `core.registry`: what sessions on the simulator need of the engine. See worker/sessions.lua. */
#include "binding/arguments.h"
#include "binding/handle.h"
#include "binding/modules.h"
#include "engine/net/faults.h"
#include "engine/net/send.h"
#include "host/fields.h"
#include "host/raise.h"
#include "view.h"
#include "waiting.h"

#include <math.h>

static struct engine *simulator(lua_State *L)
{
    luaL_argcheck(L, running_host && running_host->engine.settings.virtual_time, 1,
                  "no simulator is running");
    return &running_host->engine;
}

static int return_all(lua_State *L, int status, lua_KContext context)
{
    (void)status, (void)context;
    return lua_gettop(L);
}

static int call_method(lua_State *L)
{
    host_set_site(view_running_rank(L), site_find(L, 1));
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, return_all);
    return lua_gettop(L);
}

static int wrap_method(lua_State *L)
{
    lua_settop(L, 1);
    lua_pushcclosure(L, call_method, 1);
    return 1;
}

static int begin_call(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    coroutine_of(rank)->has_handles = true;
    rank_set_waiting(rank, false);
    offer_crash(L, rank, ACTIVITY_SESSION);
    lua_pushinteger(L, (lua_Integer)rank->where);
    lua_pushinteger(L, rank->restarts);
    return 2;
}

static int start_service(lua_State *L)
{
    struct engine *engine = simulator(L);
    struct rank *registry = engine_registry(engine);
    registry->state = RANK_RETURNED; /* only its tasks run */
    registry->daemon = true;
    struct request request = {.match = {.any_source = true, .any_tag = true},
                              .call = "task",
                              .timeout = INFINITY,
                              .kind = REQUEST_TASK};
    struct task *task = (struct task *)request_push(L, registry, sizeof(struct lua_task), request);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, REQUEST_RESULT);
    task_add(task, NULL);
    return 0;
}

/* Reads `from, to, context, tag`. */
static struct envelope read_envelope(lua_State *L, const struct engine *engine, uint16_t flags)
{
    return (struct envelope){.from = check_rank(L, 1, "from", (int64_t)engine->size + 1),
                             .to = check_rank(L, 2, "to", (int64_t)engine->size + 1),
                             .context = (uint64_t)luaL_checkinteger(L, 3),
                             .tag = (uint64_t)luaL_checkinteger(L, 4),
                             .flags = flags};
}

static int signal_to(lua_State *L)
{
    struct engine *engine = simulator(L);
    struct envelope envelope = read_envelope(L, engine, ENVELOPE_REGISTRY);
    if (envelope.from == engine->size)
        envelope.flags |= ENVELOPE_FROM_TASK;
    send_on_behalf(engine, &envelope, NULL, 0);
    return 0;
}

/* A fault may make copies, and the send may be the rank's last act, so the labels are set here. */
static int send_data(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    struct engine *engine = simulator(L);
    struct envelope envelope = read_envelope(L, engine, ENVELOPE_SESSION);
    size_t length = 0;
    const char *payload = luaL_checklstring(L, 5, &length);
    envelope.where = (site)luaL_checkinteger(L, 6);
    uint32_t serial = engine->serial;
    if (rank_is_task(rank)) {
        envelope.flags |= ENVELOPE_HANDED_OVER | ENVELOPE_FROM_TASK;
        send_on_behalf(engine, &envelope, payload, length);
    } else {
        send_message(rank, &envelope, payload, length, NULL);
    }
    for (; serial != engine->serial; serial++) {
        lua_pushvalue(L, 8);
        lua_rawseti(L, 7, serial);
    }
    finish_call(L, rank);
    return 0;
}

static int count_send(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    rank->sends++;
    if (rank->faulted)
        faults_count_sends(rank);
    finish_call(L, rank);
    return 0;
}

static int continue_take(lua_State *L, int status, lua_KContext context)
{
    struct rank *rank = current_rank();
    enum receive_outcome outcome = try_wait(L, rank, status);
    if (outcome == RECEIVE_MUST_PARK)
        return parking_wait(L, rank, context, continue_take);
    int results = 0;
    if (outcome == RECEIVE_DONE) {
        const ranklab_message *message = rank->engine->in_hand;
        lua_Integer serial = envelope_of(message)->serial;
        results = push_received(L, RECEIVE_ANY, message, message->source) + 1;
        lua_pushinteger(L, serial);
        receive_drop(rank->engine);
    }
    rank_set_waiting(rank, false);
    finish_call(L, rank);
    return results;
}

static int take(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    nanos deadline = rank->wait.deadline, now = engine_now(rank->engine);
    double timeout = optional_seconds(L, 2, "timeout", INFINITY);
    enum activity activity = timeout > 0 ? ACTIVITY_SESSION : ACTIVITY_TRY_RECV_ANY;
    rank->wait = (struct wait){.match = {.context = (uint64_t)luaL_checkinteger(L, 1),
                                         .any_source = true,
                                         .any_tag = true},
                               .timeout = timeout,
                               .activity = rank_is_task(rank) ? ACTIVITY_REGISTRY : activity,
                               .resumed = timeout > 0 && lua_toboolean(L, 3)};
    if (rank->wait.resumed) {
        rank->wait.deadline = deadline > now ? deadline : now;
        strategy_begin_wait(rank);
    } else {
        receive_begin(rank);
    }
    return continue_take(L, LUA_OK, 0);
}

static int read_receive(lua_State *L)
{
    unsigned style =
        (field_flag(L, 1, "any") ? RECEIVE_ANY : 0) | (field_flag(L, 1, "try") ? RECEIVE_TRY : 0);
    double timeout = field_number(L, 1, "timeout", 0);
    struct match match = check_receive(L, style, field_integer(L, 1, "size", 0), &timeout);
    lua_createtable(L, 0, 2);
    if (!match.any_source)
        set_integer(L, "from", match.source);
    if (!match.any_tag)
        set_integer(L, "tag", (lua_Integer)match.tag);
    lua_pushnumber(L, timeout);
    return 2;
}

static int read_send(lua_State *L)
{
    ranklab_transport *transport = handle_check(L, 1, HANDLE_TRANSPORT)->object;
    lua_Integer peer = check_integer(L, 2, "peer"), tag = check_integer(L, 3, "tag");
    size_t length = 0;
    bool ready = false;
    ranklab_error error;
    check_bytes(L, 4, "payload", &length);
    if (transport_prepare_send(transport, peer, 0, &ready, &error) != RANKLAB_OK)
        raise_library(L, &error);
    if (length > RANKLAB_DEFAULT_MAX_PAYLOAD) {
        error_payload_too_large(&error, RANKLAB_DEFAULT_MAX_PAYLOAD, length);
        raise_library(L, &error);
    }
    lua_pushinteger(L, peer);
    lua_pushinteger(L, tag);
    return 2;
}

static int deliver(lua_State *L)
{
    ranklab_transport *transport = handle_check(L, 1, HANDLE_TRANSPORT)->object;
    uint32_t source = check_rank(L, 2, "from", ranklab_transport_size(transport));
    size_t length = 0;
    const char *payload = luaL_checklstring(L, 4, &length);
    ranklab_error error;
    if (session_deliver(transport, source, (uint64_t)luaL_checkinteger(L, 3), payload, length,
                        &error) != RANKLAB_OK)
        raise_library(L, &error);
    return 0;
}

void registry_register(lua_State *L)
{
    static const luaL_Reg functions[] = {{"method", wrap_method},
                                         {"begin_call", begin_call},
                                         {"start_service", start_service},
                                         {"signal", signal_to},
                                         {"send", send_data},
                                         {"count_send", count_send},
                                         {"take", take},
                                         {"read_receive", read_receive},
                                         {"read_send", read_send},
                                         {"deliver", deliver},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    lua_setfield(L, -2, "registry");
}
