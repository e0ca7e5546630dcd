#include "scheduler.h"

#include "engine/net/faults.h"
#include "engine/net/mesh.h"
#include "events.h"
#include "ranks.h"
#include "run_queue.h"
#include "steps.h"
#include "strategy.h"
#include "wakeups.h"

/* Turns that ready ranks may take before the mesh and the timers get theirs. */
enum { TURNS_BETWEEN_CHECKS = 64 };

/* A worker between two messages is not worth a report to the coordinator. */
#define IDLE_GRACE (2 * MILLISECOND)

static bool is_paused(struct rank *rank)
{
    if (rank->engine->strategy->timekeeper)
        return false;
    nanos now = engine_now(rank->engine), end = faults_pause_end(rank, now);
    if (end == now)
        return false;
    rank_pause_until(rank, end);
    return true;
}

void scheduler_give_turn(struct rank *rank)
{
    if (rank->state != RANK_READY || (rank->faulted && is_paused(rank)))
        return;
    rank->late |= control_phase(rank->engine->control) == PHASE_LAST_LOOK;
    rank_resume(rank);
}

static void fire_next(struct engine *engine)
{
    struct timer *timer = timers_pop(&engine->timers);
    timer->fire(engine, timer);
}

static bool is_due(struct engine *engine)
{
    return engine->timers.count && timers_next_due(&engine->timers) <= engine_now(engine);
}

static void catch_up(struct engine *engine)
{
    mesh_drain(engine);
    wakeups_run(engine);
    nanos now = engine->timers.count ? engine_now(engine) : 0;
    while (timers_next_due(&engine->timers) <= now)
        fire_next(engine);
}

/* With no rank ready. False when it is time to tell the coordinator so. */
static bool await_real_work(struct engine *engine)
{
    if (is_due(engine)) {
        /* What has arrived beats a timeout. Timers then fire one at a time, so that
         * a worker that was held up replays them in their order. */
        mesh_drain(engine);
        wakeups_run(engine);
        if (!engine->ready && engine->timers.count && is_due(engine))
            fire_next(engine);
        return true;
    }
    bool unreported = !engine->timers.count && !engine->external_waits &&
                      !(engine->reported_idle && engine->reported_traffic == engine->mesh.traffic);
    if (mesh_receive(engine, 0))
        return true;
    uint32_t serial = engine->serial; /* moves if a proxy's process turns out to have died */
    wakeups_run(engine);
    if (engine->ready || engine->serial != serial || control_is_called(engine->control))
        return true;
    mesh_note_idle(engine);
    nanos deadline = nanos_add(engine->origin, timers_next_due(&engine->timers));
    if (!unreported) {
        mesh_receive(engine, deadline);
        return true;
    }
    bool alone = status_table_workers(engine->status_table) == 1 && !engine->settings.sockets;
    if (engine->living && !alone && mesh_receive(engine, clock_now() + IDLE_GRACE))
        return true;
    engine->reported_idle = true;
    engine->reported_traffic = engine->mesh.traffic;
    return false;
}

static enum scheduler_result end_step(struct engine *engine)
{
    return steps_end(engine) ? SCHEDULER_STEP_REACHED : SCHEDULER_STEP_IDLE;
}

static enum scheduler_result run(struct engine *engine)
{
    const struct strategy *strategy = engine->strategy;
    bool is_virtual = engine->settings.virtual_time;
    for (unsigned turns = 0;;) {
        events_publish(engine);
        enum phase phase = control_phase(engine->control);
        if (phase == PHASE_STOP || engine->failed ||
            (strategy->gave_up && strategy->gave_up(engine)))
            return SCHEDULER_STOPPED;
        if (control_take_call(engine->control))
            return SCHEDULER_ATTENTION;
        if (engine->steps.changes.count)
            return SCHEDULER_CHANGED;
        if (engine->steps.reached)
            return end_step(engine);
        if (!engine->living && !engine->reported_done && engine->steps.phase == STEP_NONE &&
            !(strategy->lingers && strategy->lingers(engine))) {
            engine->reported_done = true;
            return SCHEDULER_DONE;
        }
        if (engine->steps.changes.count)
            continue;
        if (engine->ready) {
            scheduler_give_turn(run_queue_take(engine));
            if (!is_virtual &&
                (++turns % TURNS_BETWEEN_CHECKS == 0 || control_take_tick(engine->control)))
                catch_up(engine);
        } else if (!(is_virtual ? strategy->advance(engine) : await_real_work(engine))) {
            return engine->steps.phase == STEP_NONE ? SCHEDULER_IDLE : end_step(engine);
        }
    }
}

enum scheduler_result scheduler_run(struct engine *engine)
{
    enum scheduler_result result = run(engine);
    if (engine->strategy->end && result <= SCHEDULER_DONE)
        engine->strategy->end(engine);
    return result;
}
