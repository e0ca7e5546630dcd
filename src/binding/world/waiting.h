/* What the calls that wait have in common. */
#ifndef RANKLAB_BINDING_WAITING_H
#define RANKLAB_BINDING_WAITING_H

#include "engine/events.h"
#include "engine/match/receive.h"
#include "engine/ranks.h"
#include "engine/strategy.h"
#include "host/parking.h"

/* The debugger sees each event here, and may crash the rank. */
static inline void finish_call(lua_State *L, struct rank *rank)
{
    events_publish(rank->engine);
    if (rank->engine->failed && !rank->halted) {
        rank->halted = true;
        rank_set_waiting(rank, false);
    }
    if (rank->halted)
        parking_halt(L);
}

static inline void offer_crash(lua_State *L, struct rank *rank, enum activity before)
{
    if (!rank->engine->strategy->explores || rank_is_task(rank) || rank->driven)
        return;
    struct question question = {.kind = CHOICE_CRASH,
                                .options = FATE_COUNT,
                                .where = rank->where,
                                .rank = rank->id,
                                .peer = NOBODY,
                                .detail = before};
    uint64_t fate = choose(rank->engine, &question);
    if (fate != FATE_LIVES) {
        rank_crash(rank, fate == FATE_RESTARTS ? 0 : NEVER);
        parking_halt(L);
    }
}

/* The `wait_error` hook has the words, and finds the culprits. A withdrawn wait raises false. */
static inline void push_wait_error(lua_State *L, struct rank *rank, enum receive_outcome outcome)
{
    if (rank->wait.withdrawn) {
        lua_pushboolean(L, false);
        return;
    }
    host_push_hook(host_of(rank->engine), L, "wait_error");
    lua_pushstring(L, outcome == RECEIVE_TIMED_OUT ? "recv_timeout" : "peer_lost");
    lua_pushinteger(L, rank->id);
    lua_pushnumber(L, rank->wait.timeout);
    lua_call(L, 3, 1);
}

/* As receive_try. `status` is LUA_OK for the first try of a wait. */
static inline enum receive_outcome try_wait(lua_State *L, struct rank *rank, int status)
{
    enum receive_outcome outcome = receive_try(rank);
    if (outcome != RECEIVE_MUST_PARK)
        return outcome;
    /* Where Lua cannot yield, an empty poll can still answer. */
    if (rank->wait.timeout == 0 && !strategy_arbitrates(rank->engine) && !parking_possible(L)) {
        rank->wait.expired = true;
        return receive_try(rank);
    }
    if (status == LUA_OK && rank->wait.timeout > 0)
        event_of_wait(rank, EVENT_PARK);
    return outcome;
}

/* Pushes a userdata of that size which starts with the request, and opens it. In requests.c. */
struct request *request_push(lua_State *L, struct rank *rank, size_t size, struct request request);

/* The tail of a C function, with the request on top of the stack. */
int request_await(lua_State *L, struct rank *rank, struct request *request, enum activity activity,
                  double timeout);

#endif
