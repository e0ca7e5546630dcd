#include "scheduler.h"

#include "engine/explore/explorer.h"
#include "engine/match/receive.h"
#include "engine/net/deaths.h"
#include "engine/net/faults.h"
#include "engine/net/mesh.h"
#include "events.h"
#include "external_wait.h"
#include "host/preempt.h"
#include "proxy.h"
#include "ranks.h"

/* Turns that ready ranks may take before the mesh and the timers get theirs. */
enum { TURNS_BETWEEN_CHECKS = 64 };

/* Daemons may still send what an explored receive could have taken. */
enum { EXPLORED_TURNS_AFTER_END = 10000 };

/* A worker between two messages is not worth a report to the coordinator. */
#define IDLE_GRACE (2 * MILLISECOND)

void scheduler_make_ready(struct rank *rank)
{
    struct engine *engine = rank->engine;
    rank->state = RANK_READY;
    if (rank->queued)
        return;
    rank->queued = true;
    rank->next_ready = NULL;
    *engine->ready_end = rank;
    engine->ready_end = &rank->next_ready;
}

void scheduler_wake(struct rank *rank)
{
    timers_cancel(&rank->engine->timers, &rank->timer);
    deaths_unwatch(rank);
    scheduler_make_ready(rank);
}

static void expire(struct engine *engine, struct timer *timer)
{
    (void)engine;
    struct rank *rank = TIMER_OWNER(timer, struct rank);
    if (rank->state == RANK_PARKED)
        rank->wait.expired = true;
    scheduler_wake(rank);
}

static void wake_at(struct rank *rank, nanos time, bool brief)
{
    rank->timer = (struct timer){.fire = expire, .brief = brief};
    engine_arm(rank->engine, &rank->timer, time);
}

void scheduler_park(struct rank *rank)
{
    const struct wait *wait = &rank->wait;
    rank->state = RANK_PARKED;
    if (wait->activity >= ACTIVITY_RECV)
        status_set_wait(rank->entry, wait->activity, &wait->match);
    else
        status_set(rank->entry, wait->activity);
    if (wait->deadline != NEVER)
        wake_at(rank, wait->deadline, wait->timeout == 0);
    if (rank->engine->deaths)
        deaths_watch(rank);
}

void scheduler_rest(struct rank *rank, nanos span)
{
    struct engine *engine = rank->engine;
    nanos cost = engine->settings.virtual_time ? POLL_COST : span;
    rank->wait =
        (struct wait){.activity = ACTIVITY_BUSY, .deadline = nanos_add(engine_now(engine), cost)};
    scheduler_park(rank);
}

static bool holds_still(struct rank *rank)
{
    nanos now = engine_now(rank->engine), end = faults_pause_end(rank, now);
    if (end == now)
        return false;
    rank->state = RANK_PAUSED;
    status_set(rank->entry, ACTIVITY_PAUSED);
    event_of_rank(rank, EVENT_PAUSE);
    if (rank->engine->proxies)
        proxy_note_pause(rank);
    wake_at(rank, end, false);
    return true;
}

static void run_next(struct engine *engine, enum pace pace)
{
    struct rank *rank = engine->ready;
    engine->ready = rank->next_ready;
    if (!engine->ready)
        engine->ready_end = &engine->ready;
    rank->queued = false;
    if (rank->state != RANK_READY || (rank->faulted && holds_still(rank)))
        return;
    rank->late |= pace == PACE_LAST_LOOK;
    rank_resume(rank);
}

static void fire_next(struct engine *engine)
{
    struct timer *timer = timers_pop(&engine->timers);
    timer->fire(engine, timer);
}

/* False when nothing is due, ever. */
static bool advance_virtual_time(struct engine *engine)
{
    if (!engine->timers.count)
        return false;
    if (engine->explorer) {
        explorer_fire_timers(engine);
    } else {
        engine->now = timers_next_due(&engine->timers);
        fire_next(engine);
    }
    return true;
}

static bool is_due(struct engine *engine)
{
    return engine->timers.count && timers_next_due(&engine->timers) <= engine_now(engine);
}

static void catch_up(struct engine *engine)
{
    mesh_drain(engine);
    external_wait_wake_signalled(engine);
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
        external_wait_wake_signalled(engine);
        if (!engine->ready && engine->timers.count && is_due(engine))
            fire_next(engine);
        return true;
    }
    bool unreported = !engine->timers.count && !engine->external_waits &&
                      !(engine->reported_idle && engine->reported_traffic == engine->mesh.traffic);
    if (mesh_receive(engine, 0))
        return true;
    uint32_t serial = engine->serial; /* moves if a proxy's process turns out to have died */
    external_wait_wake_signalled(engine);
    if (engine->ready || engine->serial != serial || preempt_is_called(engine->preempt))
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

static enum scheduler_result run(struct engine *engine)
{
    unsigned turns = 0, turns_after_end = 0;
    bool is_virtual = engine->settings.virtual_time;
    for (;;) {
        events_publish(engine);
        enum pace pace = preempt_pace(engine->preempt);
        if (pace == PACE_STOP || engine->failed || (engine->explorer && explorer_gave_up(engine)))
            return SCHEDULER_STOPPED;
        if (preempt_take_call(engine->preempt))
            return SCHEDULER_ATTENTION;
        bool ended = !engine->living && !engine->reported_done;
        if (ended && (!engine->explorer || turns_after_end++ > EXPLORED_TURNS_AFTER_END))
            break;
        if (engine->ready) {
            run_next(engine, pace);
            if (!is_virtual &&
                (++turns % TURNS_BETWEEN_CHECKS == 0 || preempt_ticked(engine->preempt)))
                catch_up(engine);
        } else if (engine->explorer && explorer_decide(engine)) {
            continue;
        } else if (ended && !(engine->explorer && explorer_lingers(engine))) {
            break;
        } else if (!(is_virtual ? advance_virtual_time(engine) : await_real_work(engine))) {
            return SCHEDULER_IDLE;
        }
    }
    engine->reported_done = true;
    return SCHEDULER_DONE;
}

enum scheduler_result scheduler_run(struct engine *engine)
{
    enum scheduler_result result = run(engine);
    if (engine->explorer && result <= SCHEDULER_DONE)
        explorer_end_world(engine);
    return result;
}
