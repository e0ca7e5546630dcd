#include "daemons.h"

#include "engine/net/links.h"
#include "engine/net/mesh.h"
#include "events.h"
#include "failure.h"
#include "proxy.h"
#include "run_queue.h"
#include "scheduler.h"
#include "strategy.h"
#include "wakeups.h"
#include "warnings.h"

/* How long daemons may run while none starts or gets a message. */
#define PATIENCE (1000 * MILLISECOND)
#define SIMULATED_TURN (MILLISECOND / 10)

/* The simulator counts turns, so that its verdict is the same on every machine. */
static nanos patience_clock(const struct engine *engine, nanos turns)
{
    return engine->settings.virtual_time ? turns * SIMULATED_TURN : clock_now();
}

static void start_if_due(struct rank *rank, nanos now)
{
    struct timers *timers = &rank->engine->timers;
    bool unstarted = rank->state == RANK_UNSTARTED || rank->state == RANK_CRASHED;
    if (!unstarted || !rank->timer.slot || timers->heap[rank->timer.slot - 1].due > now)
        return;
    timers_cancel(timers, &rank->timer);
    rank->timer.fire(rank->engine, &rank->timer);
}

/* A message comes without the wait for it. Any other timer stays armed, for the report's
 * sake, but is never due. Returns whether a message came. */
static bool take_next_timer(struct engine *engine)
{
    nanos due = timers_next_due(&engine->timers);
    struct timer *timer = timers_pop(&engine->timers);
    const struct envelope *envelope = links_awaited_by(timer);
    if (!envelope || (envelope->flags & ENVELOPE_FROM_DAEMON) ||
        !engine_receiver(engine, envelope)->daemon) {
        if (!timers_arm(&engine->timers, timer, NEVER))
            engine_out_of_memory(engine);
        return false;
    }
    if (engine->settings.virtual_time && due > engine->now)
        engine->now = due;
    timer->fire(engine, timer);
    return true;
}

/* A user's program never tells that it waits, so nobody can wait for that. */
static bool is_busy(const struct rank *rank)
{
    bool computing = rank->state == RANK_READY || rank->state == RANK_RUNNING ||
                     (rank->state == RANK_PARKED && rank->wait.internal);
    return computing && !proxy_relays(rank);
}

/* Returns whether the rank started or took a message. */
static bool take_turn(struct rank *rank)
{
    struct engine *engine = rank->engine;
    uint64_t progress = engine->progress;
    bool starting = !rank->started;
    scheduler_give_turn(rank);
    /* The simulator leaves a sliced rank where it is. */
    if (rank->state == RANK_RUNNING && !rank->halted)
        rank_make_ready(rank);
    return starting || engine->progress != progress;
}

/* Wakes the ranks that only rest, or else waits for a rank's process. False if there is neither. */
static bool await_busy(struct engine *engine, nanos deadline)
{
    bool computing = false;
    for (uint32_t at = 0; at < engine->count; at++) {
        struct rank *rank = &engine->ranks[at];
        if (rank->state != RANK_PARKED || !is_busy(rank))
            continue;
        computing = true;
        if (rank->wait.timeout == 0)
            rank_wake(rank);
    }
    if (computing && !engine->ready && !engine->settings.virtual_time)
        mesh_receive(engine, deadline);
    return computing;
}

static void run_until_all_wait(struct engine *engine)
{
    nanos turns = 0, deadline = patience_clock(engine, turns) + PATIENCE;
    while (!engine->failed && control_phase(engine->control) != PHASE_STOP) {
        wakeups_run(engine);
        events_publish(engine);
        bool patient = patience_clock(engine, turns++) < deadline, advanced = false;
        if (engine->ready) {
            struct rank *rank = run_queue_take(engine);
            advanced = patient && !proxy_relays(rank) && take_turn(rank);
        } else if (timers_next_due(&engine->timers) != NEVER) {
            advanced = take_next_timer(engine);
        } else if (!patient || !await_busy(engine, deadline)) {
            return;
        }
        if (advanced)
            deadline = patience_clock(engine, turns) + PATIENCE;
    }
}

/* A message from an ordinary rank that the daemon might have taken once its timer had fired. */
static const struct envelope *slept_past(const struct rank *rank)
{
    if (!rank->timer.slot || !rank->started)
        return NULL;
    for (const ranklab_message *at = rank->inbox.oldest; at; at = at->arrival.newer) {
        if (!(envelope_of(at)->flags & ENVELOPE_FROM_DAEMON))
            return envelope_of(at);
    }
    return NULL;
}

static void warn_if_cut_short(struct rank *rank)
{
    const struct envelope *missed = strategy_arbitrates(rank->engine) ? NULL : slept_past(rank);
    if (missed || is_busy(rank))
        warning_add(rank->engine, (struct warning){.kind = WARNING_BUSY_DAEMON,
                                                   .rank = rank->id,
                                                   .where = atomic_load(&rank->entry->where),
                                                   .other = missed ? missed->where : NO_SITE});
}

static void give_last_turns(struct engine *engine)
{
    nanos end = engine_now(engine);
    engine->mesh.closed = true;
    for (uint32_t at = 0; at < engine->count; at++)
        start_if_due(&engine->ranks[at], end);
    run_until_all_wait(engine);
    engine->now = end;
}

void daemons_finish(struct engine *engine)
{
    if (!strategy_arbitrates(engine))
        give_last_turns(engine);
    for (uint32_t at = 0; at < engine->count; at++)
        warn_if_cut_short(&engine->ranks[at]);
}
