/* The host's side of a rank's life: making its coroutine, resuming it, and reading how it ended. */
#include "base/hash.h"
#include "engine/ranks.h"
#include "engine/run_queue.h"
#include "engine/warnings.h"
#include "event_tables.h"
#include "parking.h"

static void call_with_rank(const struct rank *rank, const char *name)
{
    struct host *host = host_of(rank->engine);
    if (!host_push_hook(host, host->L, name))
        return;
    lua_pushinteger(host->L, rank->id);
    host_call_hook(host, 1);
}

/* Anchors the value on top of the worker's stack as the rank's thread. */
static void anchor_thread(struct host *host, const struct rank *rank)
{
    lua_rawgeti(host->L, LUA_REGISTRYINDEX, host->anchors);
    lua_insert(host->L, -2);
    if (rank_is_task(rank))
        lua_rawsetp(host->L, -2, rank);
    else
        lua_rawseti(host->L, -2, (lua_Integer)(rank - host->engine.ranks) + 1);
    lua_pop(host->L, 1);
}

/* Leaves the `task` hook on the thread, with the function and its request. */
static void start_task(struct rank *rank, lua_State *thread)
{
    const struct request *request = &task_of(rank)->request;
    host_push_hook(host_of(rank->engine), thread, "task");
    host_push_request(host_of(rank->engine), thread, request);
    lua_getiuservalue(thread, -1, REQUEST_RESULT);
    lua_insert(thread, -2);
    coroutine_of(rank)->spoken_for = rank->where = request->where;
    status_set_site(rank->entry, rank->where);
}

/* Leaves the `main` hook and its two arguments on the new thread. */
static void start(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct host *host = host_of(engine);
    struct coroutine *coroutine = coroutine_of(rank);
    lua_State *thread = coroutine->thread = coroutine->innermost = lua_newthread(host->L);
    *parking_hold(thread) = true;
    anchor_thread(host, rank);
    if (rank_is_task(rank)) {
        start_task(rank, thread);
        return;
    }
    host_push_hook(host, thread, "main");
    lua_pushinteger(thread, rank->id);
    lua_pushinteger(thread, rank->restarts);
    uint64_t life = (uint64_t)rank->restarts << 32 | rank->id;
    coroutine->determinism = (struct determinism){
        .random = hash_combine(hash_scramble(engine->settings.seed), life),
        .clock = engine->settings.virtual_time ? &engine->now : NULL,
        .clock_was_read = &engine->clock_was_read,
    };
    if (engine->settings.shuffle_keys)
        coroutine->determinism.key_shuffle = hash_scramble(~coroutine->determinism.random) | 1;
    coroutine->unyieldable = 0;
}

/* Nothing on the thread is closed: a crash does no clean-up. */
static void discard(struct rank *rank)
{
    struct host *host = host_of(rank->engine);
    struct coroutine *coroutine = coroutine_of(rank);
    if (!coroutine->thread)
        return;
    coroutine->thread = coroutine->innermost = NULL;
    lua_pushnil(host->L);
    anchor_thread(host, rank);
    if (!rank_is_task(rank) && (coroutine->has_handles || rank->halted))
        call_with_rank(rank, "ended");
}

static void note_determinism(struct rank *rank, struct determinism *determinism)
{
    rank->engine->drew_from_seed |= determinism->drew_random;
    if (determinism->unordered_keys != NO_SITE)
        warning_add(rank->engine, (struct warning){.kind = WARNING_UNORDERED_KEYS,
                                                   .rank = rank->id,
                                                   .where = determinism->unordered_keys});
    determinism->unordered_keys = NO_SITE;
}

/* The `main` hook catches the rank's errors, but the rank can break that too, with a
 * debug hook or by the error that it raises. */
static void fail_uncaught(struct rank *rank, lua_State *thread)
{
    struct host *host = host_of(rank->engine);
    host_push_hook(host, host->L, "uncaught");
    lua_pushinteger(host->L, rank->id);
    lua_xmove(thread, host->L, 1);
    host_call_hook(host, 2);
    rank_fail(rank, false);
}

/* The `main` hook returns whether the rank succeeded, or "left", and whether it died of a wait. */
static void finish(struct rank *rank, lua_State *thread, int status, int results)
{
    if (status == LUA_ERRMEM || (status == LUA_OK && results != 2))
        engine_out_of_memory(rank->engine);
    else if (status != LUA_OK)
        fail_uncaught(rank, thread);
    else if (lua_type(thread, -2) == LUA_TSTRING)
        rank_leave(rank);
    else if (lua_toboolean(thread, -2))
        rank_return(rank);
    else
        rank_fail(rank, lua_toboolean(thread, -1));
}

static void finish_task(struct rank *rank, lua_State *thread, int status)
{
    struct host *host = host_of(rank->engine);
    if (status != LUA_OK) {
        engine_out_of_memory(rank->engine);
        return;
    }
    host_push_request(host, host->L, &task_of(rank)->request);
    lua_xmove(thread, host->L, 1);
    lua_setiuservalue(host->L, -2, REQUEST_RESULT);
    lua_pop(host->L, 1);
    task_finish(task_of(rank));
}

/* The rank goes on in a new thread, where the `leave` hook closes those that it was in. */
static lua_State *begin_leaving(struct rank *rank, lua_State *old)
{
    struct host *host = host_of(rank->engine);
    struct coroutine *coroutine = coroutine_of(rank);
    lua_State *thread = coroutine->thread = coroutine->innermost = lua_newthread(host->L);
    *parking_hold(thread) = true;
    host_push_hook(host, thread, "leave");
    lua_pushinteger(thread, rank->id);
    lua_xmove(old, thread, 1);
    anchor_thread(host, rank);
    parking_enter(rank, thread);
    return thread;
}

static void resume(struct rank *rank)
{
    struct host *host = host_of(rank->engine);
    struct coroutine *coroutine = host->current = coroutine_of(rank);
    lua_State *thread = coroutine->thread;
    host->engine.current = rank;
    host->parking = false;
    host->burst = 0;
    struct determinism *determinism = &coroutine_of(rank->owner)->determinism;
    determinism_select(determinism);
    preempt_begin_turn(host->preempt, rank->id);
    parking_enter(rank, thread);
    int results = 0;
    int status = lua_resume(thread, host->L, lua_status(thread) == LUA_OK ? 2 : 0, &results);
    if (status == LUA_YIELD && parking_has_left(thread, results)) {
        thread = begin_leaving(rank, thread);
        status = lua_resume(thread, host->L, 2, &results);
    }
    preempt_leave(host->preempt);
    determinism_select(NULL);
    host->engine.current = NULL;
    note_determinism(rank, determinism);

    if (rank->halted) {
        if (rank_is_dead(rank))
            discard(rank);
    } else if (status != LUA_YIELD && rank_is_task(rank)) {
        finish_task(rank, thread, status);
    } else if (status != LUA_YIELD) {
        finish(rank, thread, status, results);
    } else if (!host->parking) {
        /* A C module's lua_yield, outside any coroutine of the rank's own. */
        lua_pop(thread, results);
        rank_rest(rank, 0);
    }
}

static void paused(struct rank *rank)
{
    if (rank->engine->proxies)
        call_with_rank(rank, "paused");
}

static void hung_up(struct rank *rank)
{
    call_with_rank(rank, "hung_up");
}

static void release(struct engine *engine, struct request *request)
{
    const struct host *host = host_of(engine);
    lua_rawgeti(host->L, LUA_REGISTRYINDEX, host->anchors);
    lua_pushnil(host->L);
    lua_rawsetp(host->L, -2, request);
    lua_pop(host->L, 1);
}

const struct host_calls LUA_HOST_CALLS = {.start = start,
                                          .resume = resume,
                                          .discard = discard,
                                          .paused = paused,
                                          .hung_up = hung_up,
                                          .release = release,
                                          .observe = events_show};
