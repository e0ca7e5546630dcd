#include "ranks.h"

#include "base/hash.h"
#include "engine/match/receive.h"
#include "engine/match/requests.h"
#include "engine/net/deaths.h"
#include "engine/net/faults.h"
#include "events.h"
#include "external_wait.h"
#include "host/parking.h"
#include "host/preempt.h"
#include "scheduler.h"
#include "warnings.h"

#include <lauxlib.h>

static void start_on_time(struct engine *engine, struct timer *timer)
{
    (void)engine;
    struct rank *rank = TIMER_OWNER(timer, struct rank);
    if (rank->state == RANK_CRASHED) {
        rank->restarts++;
        deaths_announce(rank, ENVELOPE_RESTART);
    }
    rank->halted = false;
    scheduler_make_ready(rank);
}

static void start_at(struct rank *rank, nanos time)
{
    rank->timer = (struct timer){.fire = start_on_time};
    engine_arm(rank->engine, &rank->timer, time);
}

void rank_add(struct rank *rank, nanos after, bool daemon)
{
    rank->state = RANK_UNSTARTED;
    rank->daemon = daemon;
    rank->engine->living += !daemon;
    status_set(rank->entry, ACTIVITY_UNSTARTED);
    if (after)
        start_at(rank, after);
    else
        scheduler_make_ready(rank);
}

/* Anchors the value on top of the worker's stack as the rank's thread. */
static void anchor_thread(struct rank *rank)
{
    lua_State *L = rank->engine->L;
    lua_rawgeti(L, LUA_REGISTRYINDEX, rank->engine->anchors);
    lua_insert(L, -2);
    lua_rawseti(L, -2, (lua_Integer)(rank - rank->engine->ranks) + 1);
    lua_pop(L, 1);
}

/* Leaves the `main` hook and its two arguments on the new thread. */
static void make_thread(struct rank *rank)
{
    struct engine *engine = rank->engine;
    rank->thread = rank->innermost = lua_newthread(engine->L);
    *parking_hold(rank->thread) = true;
    anchor_thread(rank);
    engine_push_hook(engine, rank->thread, "main");
    lua_pushinteger(rank->thread, rank->id);
    lua_pushinteger(rank->thread, rank->restarts);
    uint64_t life = (uint64_t)rank->restarts << 32 | rank->id;
    rank->determinism = (struct determinism){
        .random = hash_combine(hash_scramble(engine->settings.seed), life),
        .clock = engine->settings.virtual_time ? &engine->now : NULL,
    };
    rank->unyieldable = 0;
    rank->lost_peer = NOBODY;
    rank->polls.last = 0;
    rank->where = NO_SITE;
    status_set(rank->entry, ACTIVITY_BUSY);
    event_of_rank(rank, EVENT_START);
}

/* Nothing on the thread is closed: a crash does no clean-up. */
static void drop_thread(struct rank *rank)
{
    struct engine *engine = rank->engine;
    if (!rank->thread)
        return;
    rank->thread = rank->innermost = NULL;
    lua_pushnil(engine->L);
    anchor_thread(rank);
    if ((rank->has_handles || rank->halted) && engine_push_hook(engine, engine->L, "ended")) {
        lua_pushinteger(engine->L, rank->id);
        engine_call_hook(engine, 1);
    }
}

static void note_determinism(struct rank *rank)
{
    struct determinism *context = &rank->determinism;
    rank->engine->drew_from_seed |= context->drew_random;
    if (context->unordered_keys != NO_SITE)
        warning_add(rank->engine, (struct warning){.kind = WARNING_UNORDERED_KEYS,
                                                   .rank = rank->id,
                                                   .where = context->unordered_keys});
    context->unordered_keys = NO_SITE;
}

static void end(struct rank *rank, enum rank_state state, bool for_good)
{
    struct engine *engine = rank->engine;
    timers_cancel(&engine->timers, &rank->timer);
    deaths_unwatch(rank);
    external_wait_unwatch(rank);
    rank->state = state;
    requests_abandon(rank);
    if (for_good && rank->faulted)
        faults_retire(rank);
    if (for_good && !rank->daemon)
        engine->living--;
    if (rank_is_dead(rank)) {
        for (ranklab_message *message; (message = rank->inbox.oldest);) {
            mailbox_remove(&rank->inbox, message);
            receive_discard(engine, message);
        }
        deaths_announce(rank, ENVELOPE_DEATH);
    }
    if (rank != engine->current)
        drop_thread(rank);
}

void rank_crash(struct rank *rank, nanos restart_after)
{
    rank->halted = true;
    status_set(rank->entry, ACTIVITY_CRASHED);
    event_of_rank(rank, EVENT_CRASH);
    end(rank, RANK_CRASHED, restart_after == NEVER);
    start_at(rank, nanos_add(engine_now(rank->engine), restart_after));
}

/* One that dies of a wait stays on the status table as waiting, a link in the chain. */
static void fail(struct rank *rank, bool of_a_wait)
{
    if (!of_a_wait)
        status_set(rank->entry, ACTIVITY_FAILED);
    event_of_rank(rank, EVENT_FAIL);
    end(rank, RANK_FAILED, true);
}

void rank_abort(struct rank *rank)
{
    rank->halted = true;
    fail(rank, false);
}

/* The `main` hook catches the rank's errors, but the rank can break that too, with a
 * debug hook or by the error that it raises. */
static void fail_uncaught(struct rank *rank)
{
    struct engine *engine = rank->engine;
    engine_push_hook(engine, engine->L, "uncaught");
    lua_pushinteger(engine->L, rank->id);
    lua_xmove(rank->thread, engine->L, 1);
    engine_call_hook(engine, 2);
    fail(rank, false);
}

/* The `main` hook returns whether the rank succeeded, and if not, whether it died of a wait. */
static void finish(struct rank *rank, int status, int results)
{
    lua_State *thread = rank->thread;
    if (status == LUA_ERRMEM || (status == LUA_OK && results != 2)) {
        engine_out_of_memory(rank->engine);
    } else if (status != LUA_OK) {
        fail_uncaught(rank);
    } else if (lua_toboolean(thread, -2)) {
        status_set(rank->entry, ACTIVITY_RETURNED);
        event_of_rank(rank, EVENT_RETURN);
        end(rank, RANK_RETURNED, true);
    } else {
        fail(rank, lua_toboolean(thread, -1));
    }
}

void rank_resume(struct rank *rank)
{
    struct engine *engine = rank->engine;
    bool starting = !rank->thread;
    rank->state = RANK_RUNNING;
    if (starting) {
        make_thread(rank);
        if (rank->faulted)
            faults_count_sends(rank);
        events_publish(engine);
        if (rank->halted)
            return;
    }
    engine->current = rank;
    engine->parking = false;
    engine->burst = 0;
    determinism_select(&rank->determinism);
    preempt_begin_turn(engine->preempt, rank->id);
    parking_enter(rank, rank->thread);
    int results = 0;
    int status = lua_resume(rank->thread, engine->L, starting ? 2 : 0, &results);
    preempt_leave(engine->preempt);
    determinism_select(NULL);
    engine->current = NULL;
    note_determinism(rank);

    if (rank->halted) {
        if (rank_is_dead(rank))
            drop_thread(rank);
    } else if (status != LUA_YIELD) {
        finish(rank, status, results);
    } else if (!engine->parking) {
        /* The script's own coroutine.yield, outside any coroutine of its own. */
        lua_pop(rank->thread, results);
        scheduler_rest(rank, 0);
    }
}
