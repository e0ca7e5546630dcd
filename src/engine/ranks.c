#include "ranks.h"

#include "engine/match/receive.h"
#include "engine/match/requests.h"
#include "engine/net/deaths.h"
#include "engine/net/faults.h"
#include "events.h"
#include "external_wait.h"
#include "failure.h"
#include "rank_state.h"
#include "run_queue.h"
#include "steps.h"
#include "strategy.h"
#include "tasks.h"

void rank_start(struct rank *rank)
{
    rank->restarts += rank->state == RANK_CRASHED;
    rank->halted = rank->restarting = false;
    rank_make_ready(rank);
}

static void start_on_time(struct engine *engine, struct timer *timer)
{
    (void)engine;
    struct rank *rank = TIMER_OWNER(timer, struct rank);
    if (rank->state == RANK_CRASHED)
        deaths_announce(rank, ENVELOPE_RESTART);
    rank_start(rank);
}

static void start_after(struct rank *rank, nanos span)
{
    struct engine *engine = rank->engine;
    bool again = rank->state == RANK_CRASHED;
    if (engine->strategy->timekeeper) {
        engine->strategy->timekeeper->start(rank, span);
    } else if (span || again || strategy_orders_starts(engine)) {
        int64_t tie = strategy_tie(engine, TIE_START, rank->id, rank->restarts + again);
        rank->timer = (struct timer){.fire = start_on_time, .tie = tie};
        engine_arm(engine, &rank->timer, nanos_add(again ? engine_now(engine) : engine->now, span));
    } else {
        rank_make_ready(rank);
    }
}

void rank_add(struct rank *rank, nanos after, bool daemon)
{
    rank_set_state(rank, RANK_UNSTARTED);
    rank->daemon = daemon;
    rank->engine->living += !daemon;
    start_after(rank, after);
}

static void end(struct rank *rank, enum rank_state state, bool for_good)
{
    struct engine *engine = rank->engine;
    rank_set_state(rank, state);
    rank_cancel_wait(rank);
    external_wait_unwatch(rank);
    if (engine->strategy->timekeeper)
        engine->strategy->timekeeper->end_life(rank);
    if (rank_is_dead(rank))
        tasks_kill(rank);
    else if (rank->tasks_made)
        tasks_outlive(rank);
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
        engine->host->discard(rank);
}

void rank_crash(struct rank *rank, nanos restart_after)
{
    rank->halted = true;
    rank->restarting = restart_after != NEVER;
    end(rank, RANK_CRASHED, restart_after == NEVER);
    steps_note_crash(rank);
    start_after(rank, restart_after);
}

void rank_restart(struct rank *rank)
{
    struct engine *engine = rank->engine;
    if (rank->restarting && engine->strategy->timekeeper) {
        engine->strategy->timekeeper->resume(rank);
        return;
    }
    engine->living += !rank->restarting && !rank->daemon;
    timers_cancel(&engine->timers, &rank->timer);
    rank->restarting = true;
    start_after(rank, 0);
}

void rank_return(struct rank *rank)
{
    end(rank, RANK_RETURNED, true);
}

void rank_leave(struct rank *rank)
{
    end(rank, RANK_LEFT, true);
}

void rank_fail(struct rank *rank, bool of_a_wait)
{
    rank->waiting &= of_a_wait;
    end(rank, RANK_FAILED, true);
    if (rank->engine->steps.phase == STEP_UNDER_WAY)
        steps_stop(rank->engine, true);
}

void rank_abort(struct rank *rank)
{
    rank = rank->owner;
    rank->halted = true;
    rank_fail(rank, false);
}

void rank_resume(struct rank *rank)
{
    struct engine *engine = rank->engine;
    bool starting = !rank->started;
    if (starting) {
        rank->lost_peer = NOBODY;
        rank->gave_up = false;
        rank->polls.last = 0;
        rank->where = NO_SITE;
        engine->host->start(rank);
    }
    rank_set_state(rank, RANK_RUNNING);
    if (starting) {
        if (rank->faulted && !rank_is_task(rank))
            faults_count_sends(rank);
        events_publish(engine);
    }
    if (!starting || !rank->halted)
        engine->host->resume(rank);
}
