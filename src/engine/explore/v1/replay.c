#include "state.h"

#include <stdlib.h>

/* The most by which the cost of polls may part two timers that still count as a tie. */
#define MOST_DRIFT (32 * POLL_COST)

/* How many polls a rank may be away from a send that is still worth waiting for. */
enum { POLLS_OF_GRACE = 16 };

/* Daemons may still send what an explored receive could have taken. */
enum { TURNS_AFTER_END = 10000 };

/* How long a receive waits for the later message that its token promises. */
#define PATIENCE (2 * SECOND + POLLS_OF_GRACE * POLL_COST)

static void release(struct engine *engine)
{
    struct replay *replay = replay_of(engine);
    pair_map_clear(&replay->last_taken);
    pair_map_clear(&replay->missed);
    pair_map_clear(&replay->passed);
    pair_map_clear(&replay->news);
    pair_map_clear(&replay->messages);
    free(replay->candidates);
    free(replay);
}

static uint64_t answer(struct engine *engine, const struct question *question)
{
    if (question->kind == CHOICE_DELAY)
        return explore_answer(engine, question, 2) * (question->options - 1);
    return question->kind == CHOICE_LATENCY ? 0
                                            : explore_answer(engine, question, question->options);
}

/* A restart comes before the messages that tie with it. */
static int64_t tie(struct engine *engine, enum tie_kind kind, uint32_t rank, uint64_t which)
{
    (void)engine, (void)rank, (void)which;
    return kind == TIE_ARRIVAL;
}

uint64_t replay_epoch_of(const struct replay *replay, const ranklab_message *message)
{
    const struct pair_entry *entry =
        pair_map_find(&replay->messages, envelope_of(message)->serial, 0);
    return entry ? entry->number : 0;
}

bool replay_has_passed(const struct replay *replay, uint32_t rank, uint32_t sender, uint32_t serial)
{
    const struct pair_entry *last = pair_map_find(&replay->last_taken, rank, sender);
    return last && last->number > serial;
}

bool replay_has_surely_arrived(const struct replay *replay, const ranklab_message *message)
{
    const struct envelope *envelope = envelope_of(message);
    return replay_epoch_of(replay, message) < replay->epoch ||
           replay_has_passed(replay, envelope->to, envelope->from, envelope->serial);
}

void replay_note_arrival(struct rank *rank, uint32_t sender, uint32_t serial)
{
    struct replay *replay = replay_of(rank->engine);
    struct pair_entry *last = pair_map_obtain(&replay->last_taken, rank->id, sender);
    if (engine_checked(rank->engine, last) && last->number <= serial)
        last->number = (uint64_t)serial + 1;
}

static bool may_fire_early(struct rank *rank)
{
    const struct schedule *schedule = rank->engine->schedule;
    const struct wait *wait = &rank->wait;
    if (wait->timeout == 0 || wait->deadline == NEVER || replay_leaves_alone(wait) ||
        schedule->early_timeouts_used == schedule->early_timeouts)
        return false;
    return !replay_has_sure_candidate(rank) && !replay_is_sure_of_death(rank);
}

/* A timeout fires early at the call. */
static void begin_wait(struct rank *rank)
{
    if (rank->wait.activity < ACTIVITY_RECV || rank_is_task(rank))
        return;
    struct replay *replay = replay_of(rank->engine);
    struct replayed_rank *state = &replay->ranks[rank->id];
    state->verdict = VERDICT_NONE;
    state->passed_over = false;
    state->restart_weighed = 0;
    if (rank->engine->failed || !may_fire_early(rank))
        return;
    struct choice offer = explore_offer(rank, CHOICE_EARLY, 1);
    offer.has_extra = true;
    offer.detail = rank->wait.activity;
    offer.peer = rank->wait.match.any_source ? NOBODY : rank->wait.match.source;
    if (!explore_ask(rank->engine, offer)->chosen)
        return;
    rank->engine->schedule->early_timeouts_used++;
    state->verdict = VERDICT_MISS;
    rank->wait.expired = true;
}

static void prune_if_deferred(struct engine *engine)
{
    const struct replay *replay = replay_of(engine);
    if (replay->deferred && engine->schedule->state == SCHEDULE_SOUND)
        engine->schedule->state = SCHEDULE_PRUNED;
}

static void pass_poll(struct engine *engine, nanos due)
{
    struct replay *replay = replay_of(engine);
    nanos drift = replay->drift + (due - engine->now);
    replay->drift = drift < MOST_DRIFT ? drift : MOST_DRIFT;
    /* A rank that polls for ever must not keep a fruitless wait alive. */
    if (due - replay->deferred_at > PATIENCE)
        prune_if_deferred(engine);
}

static void begin_epoch(struct engine *engine, nanos start)
{
    struct replay *replay = replay_of(engine);
    prune_if_deferred(engine);
    replay->epoch++;
    replay->epoch_start = start;
    replay->watching = false;
}

static void fire_timers(struct engine *engine)
{
    struct replay *replay = replay_of(engine);
    struct timers *timers = &engine->timers;
    uint64_t epoch = replay->epoch;
    for (nanos last = timers_next_due(timers); timers->count && timers_next_due(timers) <= last;) {
        nanos due = timers_next_due(timers);
        struct timer *timer = timers_pop(timers);
        if (replay->epoch == epoch && timer->brief) {
            pass_poll(engine, due);
        } else if (replay->epoch == epoch) {
            begin_epoch(engine, due);
            last = nanos_add(due, replay->drift);
        }
        engine->now = due;
        timer->fire(engine, timer);
    }
}

static bool advance(struct engine *engine)
{
    if (replay_decide(engine))
        return true;
    if (!engine->timers.count)
        return false;
    fire_timers(engine);
    return true;
}

/* A daemon may finish a poll too, in case it then sends. */
static bool lingers(struct engine *engine)
{
    struct replay *replay = replay_of(engine);
    if (replay->turns_after_end++ > TURNS_AFTER_END)
        return false;
    while (!engine->ready && !engine->failed) {
        if (replay_decide(engine))
            continue;
        if (!replay->watching || !engine->timers.count || !engine->timers.heap[0].timer->brief ||
            replay->polls_after_end++ >= POLLS_OF_GRACE)
            return false;
        fire_timers(engine);
    }
    return true;
}

static void end(struct engine *engine)
{
    prune_if_deferred(engine);
}

static void note(struct engine *engine, enum step step, const struct envelope *envelope)
{
    struct replay *replay = replay_of(engine);
    struct rank *rank = engine_rank(engine, envelope->to);
    if (step == STEP_RECEIVED) {
        replay_note_arrival(rank, envelope->from, envelope->serial);
        replay->ranks[rank->id].idle_polls = 0;
    } else if (step == STEP_DELIVERED && envelope->kind != ENVELOPE_DATA) {
        replay_told(rank, envelope);
    } else if (step == STEP_DELIVERED) {
        struct pair_entry *entry = pair_map_obtain(&replay->messages, envelope->serial, 0);
        if (engine_checked(engine, entry))
            entry->number = replay->epoch;
        if (engine->faults)
            replay_note_delivery(rank, envelope->from);
    }
}

bool replay_v1_attach(struct engine *engine)
{
    static const struct strategy strategy = {.explores = true,
                                             .choose = answer,
                                             .advance = advance,
                                             .tie = tie,
                                             .note = note,
                                             .begin_wait = begin_wait,
                                             .arbitrate = replay_arbitrate,
                                             .gave_up = explore_gave_up,
                                             .lingers = lingers,
                                             .end = end,
                                             .free = release};
    struct replay *replay = engine->strategy_state =
        calloc(1, sizeof *replay + engine->size * sizeof replay->ranks[0]);
    if (!replay)
        return false;
    engine->strategy = &strategy;
    engine->tie = INT64_MAX;
    engine->settings.bandwidth = 0;
    replay->first_listed = NOBODY;
    replay->resting_until = -1;
    replay->candidates = calloc(engine->size, sizeof(void *));
    return replay->candidates;
}
