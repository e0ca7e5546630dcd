#include "steps.h"

#include "failure.h"
#include "rank_state.h"
#include "run_queue.h"
#include "strategy.h"

static void reach(struct engine *engine, struct timer *timer)
{
    (void)timer;
    engine->steps.reached = true;
}

void steps_begin(struct engine *engine, nanos span, bool may_stop)
{
    struct steps *steps = &engine->steps;
    steps->phase = STEP_UNDER_WAY;
    steps->reached = false;
    steps->count++;
    if (engine->strategy->timekeeper) {
        engine->strategy->timekeeper->begin_step(engine, span, may_stop);
        return;
    }
    /* All that is due at the limit happens within the step. */
    bool recorded = engine->strategy->tie && !strategy_arbitrates(engine);
    int64_t tie = recorded ? strategy_tie(engine, TIE_STEP, 0, steps->count) : INT64_MAX;
    steps->timer = (struct timer){.fire = reach, .tie = tie};
    engine_arm(engine, &steps->timer, nanos_add(engine->now, span));
}

void steps_stop(struct engine *engine, bool for_good)
{
    engine->steps.phase = STEP_UNDER_WAY;
    if (engine->strategy->timekeeper)
        engine->strategy->timekeeper->stop_step(engine, for_good);
    else
        engine->steps.reached = true;
}

void steps_finish(struct engine *engine)
{
    if (engine->steps.phase == STEP_BETWEEN && engine->strategy->timekeeper)
        engine->strategy->timekeeper->begin_step(engine, NEVER, false);
    engine->steps.phase = STEP_NONE;
}

bool steps_end(struct engine *engine)
{
    struct steps *steps = &engine->steps;
    bool reached = steps->reached;
    timers_cancel(&engine->timers, &steps->timer);
    if (engine->strategy->timekeeper)
        reached = engine->strategy->timekeeper->end_step(engine);
    if (engine->tie == INT64_MAX && !strategy_arbitrates(engine))
        engine->tie = 0;
    steps->reached = false;
    steps->phase = STEP_BETWEEN;
    return reached;
}

bool steps_can_move(const struct engine *engine)
{
    if (engine->ready)
        return true;
    return engine->strategy->timekeeper ? !engine->steps.at_rest
                                        : timers_next_due(&engine->timers) != NEVER;
}

void steps_add_change(struct engine *engine, struct change change)
{
    if (engine_checked(engine, VECTOR_PUSH(engine->steps.changes)))
        engine->steps.changes.items[engine->steps.changes.count - 1] = change;
}

static void note_change(struct rank *rank, bool crashed)
{
    struct engine *engine = rank->engine;
    struct change change = {rank->id, crashed};
    if (engine->strategy->timekeeper && engine->steps.phase != STEP_BETWEEN)
        engine->strategy->timekeeper->order_change(engine, change);
    else
        steps_add_change(engine, change);
}

void steps_suspend(struct rank *rank)
{
    rank->wait = (struct wait){.activity = ACTIVITY_BUSY, .deadline = NEVER};
    rank_set_state(rank, RANK_PARKED);
    rank->suspended = true;
    note_change(rank, false);
}

/* It goes first, so that being watched does not change a run. */
void steps_resume(struct rank *rank)
{
    struct engine *engine = rank->engine;
    if (!rank->suspended)
        return;
    rank->suspended = false;
    if (engine->strategy->timekeeper && engine->steps.phase == STEP_BETWEEN)
        engine->strategy->timekeeper->resume(rank);
    else
        rank_make_first(rank);
}

void steps_withdraw(struct rank *rank)
{
    if (rank->state != RANK_PARKED || rank->suspended)
        return;
    rank->wait.withdrawn = rank->wait.expired = true;
    if (rank->engine->strategy->timekeeper)
        rank->engine->strategy->timekeeper->resume(rank);
    else
        rank_make_first(rank);
}

void steps_note_crash(struct rank *rank)
{
    if ((rank->has_published || rank->driven) && rank->engine->steps.watching)
        note_change(rank, true);
    rank->has_published = rank->suspended = false;
}
