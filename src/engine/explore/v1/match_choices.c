/* Deciding what an explored receive finds. Its options are, in order: the oldest
 * message of each sender; nothing, if it is a poll or its timeout ties with them;
 * and, as the extra, whatever comes later. */
#include "state.h"

#include "engine/match/receive.h"

#include <stdlib.h>

/* Past this many empty polls in a row, a rank is only waiting, and sees a message when it is
 * there or one poll later. Otherwise each turn of its loop would be a choice. */
enum { MOST_RACING_POLLS = 1000 };

static bool may_find_nothing(const struct wait *wait)
{
    return wait->timeout == 0 || wait->expired;
}

static void list_for_decision(struct replay *replay, uint32_t rank)
{
    struct replayed_rank *state = &replay->ranks[rank];
    if (state->listed)
        return;
    state->listed = true;
    state->next_listed = NOBODY;
    if (replay->first_listed == NOBODY)
        replay->first_listed = rank;
    else
        replay->ranks[replay->last_listed].next_listed = rank;
    replay->last_listed = rank;
}

/* A poll that finds nothing still takes its time. */
static void rule_miss(struct rank *rank)
{
    struct engine *engine = rank->engine;
    if (!rank->wait.expired)
        rank->wait.deadline = replay_of(engine)->resting_until = nanos_add(engine->now, POLL_COST);
    replay_of(engine)->ranks[rank->id].verdict = VERDICT_MISS;
}

/* `peer` is whose message, or death, the receive was waiting for. */
static void end_deferral(struct rank *rank, uint32_t peer, bool by_death)
{
    struct replay *replay = replay_of(rank->engine);
    struct replayed_rank *state = &replay->ranks[rank->id];
    if (!state->passed_over)
        return;
    replay->deferred--;
    rank->engine->schedule->trail[state->deferred_position].peer = peer;
    rank->engine->schedule->trail[state->deferred_position].outcome =
        by_death ? OUTCOME_DEATH : OUTCOME_MESSAGE;
}

/* The news is the last thing on its link, so there is nothing else to wait for. */
static void rule_on_death(struct rank *rank)
{
    struct replayed_rank *state = &replay_of(rank->engine)->ranks[rank->id];
    if (!state->passed_over && may_find_nothing(&rank->wait) && replay_misses_death(rank)) {
        rule_miss(rank);
        return;
    }
    end_deferral(rank, rank->wait.match.source, true);
    replay_heard_death(rank);
    state->verdict = VERDICT_LOST;
}

struct finding replay_arbitrate(struct rank *rank, struct finding found)
{
    struct replay *replay = replay_of(rank->engine);
    struct replayed_rank *state = &replay->ranks[rank->id];
    struct wait *wait = &rank->wait;
    if (replay_leaves_alone(wait) || rank_is_task(rank))
        return found;
    /* What woke the rank may have tied with its timer, and cancelled it. */
    wait->expired |= rank->engine->now >= wait->deadline;
    if (found.lost && state->verdict <= VERDICT_WANTED)
        rule_on_death(rank);
    if (state->verdict <= VERDICT_WANTED && !state->passed_over && replay_misses_restart(rank)) {
        replay_heard_death(rank);
        state->verdict = VERDICT_LOST;
    }
    if (state->verdict == VERDICT_TAKE)
        return (struct finding){.message = state->taken};
    if (state->verdict == VERDICT_LOST)
        return (struct finding){.lost = true};
    if (state->verdict == VERDICT_MISS)
        return (struct finding){.expired = wait->expired};
    if (!wait->match.any_source && !may_find_nothing(wait))
        return found;
    if (found.message || may_find_nothing(wait))
        list_for_decision(replay, rank->id);
    if (may_find_nothing(wait))
        wait->deadline = NEVER;
    state->verdict = VERDICT_WANTED;
    return (struct finding){0};
}

static int by_serial(const void *one, const void *other)
{
    uint32_t first = envelope_of(*(ranklab_message *const *)one)->serial;
    uint32_t second = envelope_of(*(ranklab_message *const *)other)->serial;
    return (first > second) - (first < second);
}

/* Adds the message if it is its sender's first and as early as any. */
static void consider(struct replay *replay, ranklab_message *message, uint64_t epoch, size_t *count)
{
    if (!message || replay_epoch_of(replay, message) != epoch)
        return;
    struct replayed_rank *sender = &replay->ranks[message->source];
    if (sender->mark == replay->mark)
        return;
    sender->mark = replay->mark;
    replay->candidates[(*count)++] = message;
}

/* Fills `replay->candidates`, and returns how many there are. */
static size_t find_candidates(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct replay *replay = replay_of(engine);
    const struct replayed_rank *state = &replay->ranks[rank->id];
    replay->mark++;
    for (uint32_t sender = 0; state->passed_over && sender < engine->size; sender++) {
        const struct pair_entry *passed = pair_map_find(&replay->passed, rank->id, sender);
        if (passed && passed->number == state->deferred_position + 1)
            replay->ranks[sender].mark = replay->mark;
    }
    struct match match = receive_match(rank);
    ranklab_message *message = receive_peek(rank);
    if (!message)
        return 0;
    uint64_t epoch = replay_epoch_of(replay, message);
    size_t count = 0;
    consider(replay, message, epoch, &count);
    if (!match.any_source)
        return count;
    for (uint32_t seen = 0; message && seen < engine->size; seen++) {
        if (match_accepts(&match, message))
            consider(replay, message, epoch, &count);
        message = message->arrival.newer;
    }
    /* In an inbox longer than the world is wide, asking for each sender is quicker. */
    match.any_source = false;
    for (match.source = 0; message && match.source < engine->size; match.source++)
        consider(replay, mailbox_find(&rank->inbox, &match), epoch, &count);
    qsort(replay->candidates, count, sizeof(void *), by_serial);
    return count;
}

bool replay_has_sure_candidate(struct rank *rank)
{
    const struct replay *replay = replay_of(rank->engine);
    for (size_t count = find_candidates(rank); count--;) {
        if (replay_has_surely_arrived(replay, replay->candidates[count]))
            return true;
    }
    return false;
}

static bool may_miss(const struct rank *rank, size_t count)
{
    const struct replay *replay = replay_of(rank->engine);
    if (!may_find_nothing(&rank->wait) || replay->ranks[rank->id].passed_over)
        return false;
    for (size_t at = 0; at < count; at++) {
        const ranklab_message *message = replay->candidates[at];
        if (replay_has_surely_arrived(replay, message) ||
            pair_map_find(&replay->missed, envelope_of(message)->serial, rank->where))
            return false;
    }
    return true;
}

/* Only another undecided receive, or a rank between two polls, can lead to a message
 * that does not depend on this decision. */
static bool may_get_later_message(const struct rank *rank, size_t count)
{
    const struct replay *replay = replay_of(rank->engine);
    const struct timers *timers = &rank->engine->timers;
    if (count && (!rank->wait.match.any_source ||
                  replay_epoch_of(replay, replay->candidates[0]) != replay->epoch))
        return false;
    if (replay->first_listed != NOBODY)
        return true;
    return replay->resting_until > rank->engine->now ||
           (timers->count && timers->heap[0].timer->brief);
}

static bool spins(struct rank *rank, size_t count)
{
    struct replay *replay = replay_of(rank->engine);
    struct replayed_rank *state = &replay->ranks[rank->id];
    if (state->idle_epoch != replay->epoch)
        state->idle_polls = 0;
    state->idle_epoch = replay->epoch;
    return !count && !state->passed_over && ++state->idle_polls > MOST_RACING_POLLS;
}

static void defer(struct rank *rank, size_t count, size_t position)
{
    struct replay *replay = replay_of(rank->engine);
    struct replayed_rank *state = &replay->ranks[rank->id];
    if (!state->passed_over) {
        replay->deferred++;
        state->deferred_position = position;
    }
    replay->deferred_at = rank->engine->now;
    state->passed_over = true;
    for (size_t at = 0; at < count; at++) {
        struct pair_entry *passed =
            pair_map_obtain(&replay->passed, rank->id, replay->candidates[at]->source);
        if (engine_checked(rank->engine, passed))
            passed->number = state->deferred_position + 1;
    }
}

static void take(struct rank *rank, ranklab_message *message)
{
    struct replayed_rank *state = &replay_of(rank->engine)->ranks[rank->id];
    end_deferral(rank, message->source, false);
    state->verdict = VERDICT_TAKE;
    state->taken = message;
    rank_wake(rank);
}

static void miss(struct rank *rank, size_t count)
{
    struct engine *engine = rank->engine;
    struct replay *replay = replay_of(engine);
    for (size_t at = 0; at < count; at++) {
        uint32_t serial = envelope_of(replay->candidates[at])->serial;
        engine_checked(engine, pair_map_obtain(&replay->missed, serial, rank->where));
    }
    rule_miss(rank);
    rank_wake(rank);
}

static bool decide(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct replay *replay = replay_of(engine);
    size_t count = find_candidates(rank);
    struct choice offer = {.where = rank->where,
                           .options = count + may_miss(rank, count),
                           .rank = rank->id,
                           .usual_peer = count ? replay->candidates[0]->source : NOBODY,
                           .kind = CHOICE_MATCH,
                           .detail = rank->wait.activity,
                           .has_extra = !spins(rank, count) && may_get_later_message(rank, count)};
    if (!offer.options)
        return false;
    size_t position = engine->schedule->position;
    struct choice *choice =
        offer.options > 1 || offer.has_extra ? explore_ask(engine, offer) : &offer;
    if (engine->failed)
        return true;
    choice->peer = choice->chosen < count ? replay->candidates[choice->chosen]->source : NOBODY;
    if (choice->chosen == offer.options) {
        defer(rank, count, position);
        return true;
    }
    replay->watching |= offer.has_extra;
    if (choice->chosen < count)
        take(rank, replay->candidates[choice->chosen]);
    else
        miss(rank, count);
    return true;
}

bool replay_decide(struct engine *engine)
{
    struct replay *replay = replay_of(engine);
    while (replay->first_listed != NOBODY) {
        struct rank *rank = engine_rank(engine, replay->first_listed);
        struct replayed_rank *state = &replay->ranks[rank->id];
        replay->first_listed = state->next_listed;
        state->listed = false;
        if (rank->state == RANK_PARKED && rank->wait.activity >= ACTIVITY_RECV &&
            state->verdict == VERDICT_WANTED && decide(rank))
            return true;
    }
    return false;
}
