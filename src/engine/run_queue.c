#include "run_queue.h"

#include "failure.h"
#include "rank_state.h"
#include "strategy.h"
#include "tasks.h"

static uint32_t awaited_peer(const struct rank *rank)
{
    return rank->wait.match.any_source ? NOBODY : rank->wait.match.source;
}

static void list_waiter(struct rank *rank)
{
    if (rank->wait.activity < ACTIVITY_RECV ||
        (rank->wait.match.any_source && rank->wait.activity != ACTIVITY_WAIT_ANY))
        return;
    struct pair_entry *head = pair_map_obtain(&rank->engine->waiters, awaited_peer(rank), 0);
    if (!engine_checked(rank->engine, head))
        return;
    rank->previous_waiter = NULL;
    rank->next_waiter = head->pointer;
    if (rank->next_waiter)
        rank->next_waiter->previous_waiter = rank;
    head->pointer = rank;
    rank->listed = true;
}

static void unlist_waiter(struct rank *rank)
{
    if (rank->next_waiter)
        rank->next_waiter->previous_waiter = rank->previous_waiter;
    if (rank->previous_waiter)
        rank->previous_waiter->next_waiter = rank->next_waiter;
    else
        pair_map_find(&rank->engine->waiters, awaited_peer(rank), 0)->pointer = rank->next_waiter;
    rank->listed = false;
}

void waiters_list_all(struct engine *engine)
{
    for (uint32_t at = engine->count; at-- > 0;) {
        if (engine->ranks[at].state == RANK_PARKED)
            list_waiter(&engine->ranks[at]);
        for (struct task *task = engine->ranks[at].newest_task; task; task = task->older) {
            if (task->rank.state == RANK_PARKED)
                list_waiter(&task->rank);
        }
    }
}

struct rank *waiters_of(struct engine *engine, uint32_t peer)
{
    const struct pair_entry *head = pair_map_find(&engine->waiters, peer, 0);
    return head ? head->pointer : NULL;
}

void rank_make_ready(struct rank *rank)
{
    struct engine *engine = rank->engine;
    rank_set_state(rank, RANK_READY);
    if (rank->queued)
        return;
    rank->queued = true;
    rank->next_ready = NULL;
    *engine->ready_end = rank;
    engine->ready_end = &rank->next_ready;
}

void rank_make_first(struct rank *rank)
{
    struct engine *engine = rank->engine;
    rank_set_state(rank, RANK_READY);
    rank->queued = true;
    rank->next_ready = engine->ready;
    if (!engine->ready)
        engine->ready_end = &rank->next_ready;
    engine->ready = rank;
}

struct rank *run_queue_take(struct engine *engine)
{
    struct rank *rank = engine->ready;
    engine->ready = rank->next_ready;
    if (!engine->ready)
        engine->ready_end = &engine->ready;
    rank->queued = false;
    return rank;
}

void rank_cancel_wait(struct rank *rank)
{
    timers_cancel(&rank->engine->timers, &rank->timer);
    if (rank->listed)
        unlist_waiter(rank);
}

void rank_wake(struct rank *rank)
{
    rank_cancel_wait(rank);
    rank_make_ready(rank);
}

static void expire(struct engine *engine, struct timer *timer)
{
    (void)engine;
    struct rank *rank = TIMER_OWNER(timer, struct rank);
    if (rank->state == RANK_PARKED)
        rank->wait.expired = true;
    rank_wake(rank);
}

static void wake_at(struct rank *rank, nanos time, enum tie_kind kind, uint64_t which)
{
    rank->timer = (struct timer){.fire = expire,
                                 .tie = strategy_tie(rank->engine, kind, rank->id, which),
                                 .brief = kind == TIE_WAIT && rank->wait.timeout == 0};
    engine_arm(rank->engine, &rank->timer, time);
}

void rank_park(struct rank *rank)
{
    rank_set_state(rank, RANK_PARKED);
    if (rank->engine->strategy->timekeeper)
        rank->engine->strategy->timekeeper->park(rank);
    else if (rank->wait.deadline != NEVER)
        wake_at(rank, rank->wait.deadline, TIE_WAIT, rank->waits);
    if (rank->engine->deaths)
        list_waiter(rank);
}

void rank_rest(struct rank *rank, nanos span)
{
    struct engine *engine = rank->engine;
    nanos cost = engine->settings.virtual_time ? POLL_COST : span;
    rank->wait = (struct wait){.activity = ACTIVITY_BUSY,
                               .deadline = nanos_add(engine_now(engine), cost),
                               .internal = span > 0};
    strategy_begin_wait(rank);
    rank_park(rank);
}

void rank_pause_until(struct rank *rank, nanos time)
{
    rank_set_state(rank, RANK_PAUSED);
    if (!rank_is_task(rank))
        rank->engine->host->paused(rank);
    wake_at(rank, time, TIE_PAUSE, (uint64_t)time);
}

void rank_end_pause(struct rank *rank)
{
    struct engine *engine = rank->engine;
    rank_cancel_wait(rank);
    if (strategy_orders_starts(engine))
        wake_at(rank, engine->now, TIE_RESUME, engine->steps.count);
    else
        rank_make_ready(rank);
}
