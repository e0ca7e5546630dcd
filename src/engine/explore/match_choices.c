/* Deciding what an explored receive finds. Its options are, in order: the oldest
 * message of each sender; nothing, if it is a poll or its timeout ties with them;
 * and, as the extra, whatever comes later. */
#include "explorer_state.h"

#include "engine/match/receive.h"

#include <stdlib.h>

/* Past this many empty polls in a row, a rank is only waiting, and sees a message when it is
 * there or one poll later. Otherwise each turn of its loop would be a choice. */
enum { MOST_RACING_POLLS = 1000 };

static bool may_find_nothing(const struct wait *wait)
{
    return wait->timeout == 0 || wait->expired;
}

static void list_for_decision(struct explorer *explorer, uint32_t rank)
{
    struct explored_rank *state = &explorer->ranks[rank];
    if (state->listed)
        return;
    state->listed = true;
    state->next_listed = NOBODY;
    if (explorer->first_listed == NOBODY)
        explorer->first_listed = rank;
    else
        explorer->ranks[explorer->last_listed].next_listed = rank;
    explorer->last_listed = rank;
}

/* A poll that finds nothing still takes its time. */
static void rule_miss(struct rank *rank)
{
    struct engine *engine = rank->engine;
    if (!rank->wait.expired)
        rank->wait.deadline = engine->explorer->resting_until = nanos_add(engine->now, POLL_COST);
    engine->explorer->ranks[rank->id].verdict = VERDICT_MISS;
}

/* `peer` is whose message, or death, the receive was waiting for. */
static void end_deferral(struct rank *rank, uint32_t peer, bool by_death)
{
    struct explorer *explorer = rank->engine->explorer;
    struct explored_rank *state = &explorer->ranks[rank->id];
    if (!state->passed_over)
        return;
    explorer->deferred--;
    explorer->schedule->trail[state->deferred_position].peer = peer;
    explorer->schedule->trail[state->deferred_position].by_death = by_death;
}

/* The news is the last thing on its link, so there is nothing else to wait for. */
static void rule_on_death(struct rank *rank)
{
    struct explored_rank *state = &rank->engine->explorer->ranks[rank->id];
    if (!state->passed_over && may_find_nothing(&rank->wait) && explorer_misses_death(rank)) {
        rule_miss(rank);
        return;
    }
    end_deferral(rank, rank->wait.match.source, true);
    explorer_heard_death(rank);
    state->verdict = VERDICT_LOST;
}

struct finding explorer_arbitrate(struct rank *rank, struct finding found)
{
    struct explorer *explorer = rank->engine->explorer;
    struct explored_rank *state = &explorer->ranks[rank->id];
    struct wait *wait = &rank->wait;
    /* What woke the rank may have tied with its timer, and cancelled it. */
    wait->expired |= rank->engine->now >= wait->deadline;
    if (found.lost && state->verdict <= VERDICT_WANTED)
        rule_on_death(rank);
    if (state->verdict <= VERDICT_WANTED && !state->passed_over && explorer_misses_restart(rank)) {
        explorer_heard_death(rank);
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
        list_for_decision(explorer, rank->id);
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

static uint64_t epoch_of(const struct explorer *explorer, const ranklab_message *message)
{
    return explorer_note_of(explorer, envelope_of(message))->epoch;
}

/* Adds the message if it is its sender's first and as early as any. */
static void consider(struct explorer *explorer, ranklab_message *message, uint64_t epoch,
                     size_t *count)
{
    if (!message || epoch_of(explorer, message) != epoch)
        return;
    struct explored_rank *sender = &explorer->ranks[message->source];
    if (sender->mark == explorer->mark)
        return;
    sender->mark = explorer->mark;
    explorer->candidates[(*count)++] = message;
}

/* Fills `explorer->candidates`, and returns how many there are. */
static size_t find_candidates(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct explorer *explorer = engine->explorer;
    const struct senders *passed_over = explorer->ranks[rank->id].passed_over;
    explorer->mark++;
    for (size_t at = 0; passed_over && at < passed_over->count; at++)
        explorer->ranks[passed_over->ranks[at]].mark = explorer->mark;

    struct match match = receive_match(rank);
    ranklab_message *message = receive_peek(rank);
    if (!message)
        return 0;
    uint64_t epoch = epoch_of(explorer, message);
    size_t count = 0;
    consider(explorer, message, epoch, &count);
    if (!match.any_source)
        return count;
    for (uint32_t seen = 0; message && seen < engine->size; seen++) {
        if (match_accepts(&match, message))
            consider(explorer, message, epoch, &count);
        message = message->arrival.newer;
    }
    /* In an inbox longer than the world is wide, asking for each sender is quicker. */
    match.any_source = false;
    for (match.source = 0; message && match.source < engine->size; match.source++)
        consider(explorer, mailbox_find(&rank->inbox, &match), epoch, &count);
    qsort(explorer->candidates, count, sizeof(void *), by_serial);
    return count;
}

bool explorer_has_sure_candidate(struct rank *rank)
{
    const struct explorer *explorer = rank->engine->explorer;
    for (size_t count = find_candidates(rank); count--;) {
        if (explorer_has_surely_arrived(explorer, explorer->candidates[count]))
            return true;
    }
    return false;
}

static bool may_miss(const struct rank *rank, size_t count)
{
    const struct explorer *explorer = rank->engine->explorer;
    if (!may_find_nothing(&rank->wait) || explorer->ranks[rank->id].passed_over)
        return false;
    for (size_t at = 0; at < count; at++) {
        const ranklab_message *message = explorer->candidates[at];
        if (explorer_has_surely_arrived(explorer, message) ||
            pair_map_find(&explorer->missed, envelope_of(message)->serial, rank->where))
            return false;
    }
    return true;
}

/* Only another undecided receive, or a rank between two polls, can lead to a message
 * that does not depend on this decision. */
static bool may_get_later_message(const struct rank *rank, size_t count)
{
    const struct explorer *explorer = rank->engine->explorer;
    const struct timers *timers = &rank->engine->timers;
    if (count && (!rank->wait.match.any_source ||
                  epoch_of(explorer, explorer->candidates[0]) != explorer->epoch))
        return false;
    if (explorer->first_listed != NOBODY)
        return true;
    return explorer->resting_until > rank->engine->now ||
           (timers->count && timers->heap[0].timer->brief);
}

static bool spins(struct rank *rank, size_t count)
{
    struct explorer *explorer = rank->engine->explorer;
    struct explored_rank *state = &explorer->ranks[rank->id];
    if (state->idle_epoch != explorer->epoch)
        state->idle_polls = 0;
    state->idle_epoch = explorer->epoch;
    return !count && !state->passed_over && ++state->idle_polls > MOST_RACING_POLLS;
}

static const struct senders *senders_so_far(struct rank *rank, size_t count)
{
    struct explorer *explorer = rank->engine->explorer;
    const struct senders *passed_over = explorer->ranks[rank->id].passed_over;
    size_t before = passed_over ? passed_over->count : 0;
    struct senders *senders =
        arena_allocate(&explorer->arena, sizeof *senders + (before + count) * sizeof(uint32_t));
    if (!senders)
        return NULL;
    for (size_t at = 0; at < before; at++)
        senders->ranks[senders->count++] = passed_over->ranks[at];
    for (size_t at = 0; at < count; at++)
        senders->ranks[senders->count++] = explorer->candidates[at]->source;
    return senders;
}

static void watch_for_races(struct rank *rank, const struct senders *senders, size_t position)
{
    struct explorer *explorer = rank->engine->explorer;
    struct explored_rank *state = &explorer->ranks[rank->id];
    struct decision *decision = arena_allocate(&explorer->arena, sizeof *decision);
    if (!decision)
        return;
    *decision = (struct decision){.earlier = state->decisions,
                                  .match = receive_match(rank),
                                  .heeds_deaths = receive_heeds_deaths(&rank->wait),
                                  .senders = senders,
                                  .position = position,
                                  .epoch = explorer->epoch,
                                  .time = rank->engine->now};
    explorer->watching = true;
    state->decisions = decision;
    state->clock = vector_clock_with(&explorer->arena, explorer_clock_of(explorer, rank->id),
                                     rank->id, position + 1);
    state->clock_epoch = explorer->epoch;
}

static void defer(struct rank *rank, const struct senders *senders, size_t position)
{
    struct explorer *explorer = rank->engine->explorer;
    struct explored_rank *state = &explorer->ranks[rank->id];
    if (!state->passed_over) {
        explorer->deferred++;
        state->deferred_position = position;
    }
    explorer->deferred_at = rank->engine->now;
    state->passed_over = senders;
}

static void take(struct rank *rank, ranklab_message *message)
{
    struct explored_rank *state = &rank->engine->explorer->ranks[rank->id];
    end_deferral(rank, message->source, false);
    state->verdict = VERDICT_TAKE;
    state->taken = message;
    rank_wake(rank);
}

static void miss(struct rank *rank, size_t count)
{
    struct engine *engine = rank->engine;
    struct explorer *explorer = engine->explorer;
    for (size_t at = 0; at < count; at++) {
        uint32_t serial = envelope_of(explorer->candidates[at])->serial;
        engine_checked(engine, pair_map_obtain(&explorer->missed, serial, rank->where));
    }
    rule_miss(rank);
    rank_wake(rank);
}

static bool decide(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct explorer *explorer = engine->explorer;
    size_t count = find_candidates(rank);
    struct choice offer = {.where = rank->where,
                           .options = count + may_miss(rank, count),
                           .rank = rank->id,
                           .usual_peer = count ? explorer->candidates[0]->source : NOBODY,
                           .kind = CHOICE_MATCH,
                           .detail = rank->wait.activity,
                           .has_extra = !spins(rank, count) && may_get_later_message(rank, count)};
    if (!offer.options)
        return false;
    size_t position = explorer->schedule->position;
    struct choice *choice =
        offer.options > 1 || offer.has_extra ? explorer_ask(engine, offer) : &offer;
    offer.has_extra &= position < MOST_CHOICES;
    const struct senders *senders = offer.has_extra ? senders_so_far(rank, count) : NULL;
    if (engine->failed || !engine_checked(engine, explorer->arena.exhausted ? NULL : explorer))
        return true;
    choice->peer = choice->chosen < count ? explorer->candidates[choice->chosen]->source : NOBODY;
    if (choice->chosen == offer.options) {
        defer(rank, senders, position);
        return true;
    }
    if (offer.has_extra)
        watch_for_races(rank, senders, position);
    if (choice->chosen < count)
        take(rank, explorer->candidates[choice->chosen]);
    else
        miss(rank, count);
    if (explorer->arena.exhausted)
        engine_out_of_memory(engine);
    return true;
}

bool explorer_decide(struct engine *engine)
{
    struct explorer *explorer = engine->explorer;
    while (explorer->first_listed != NOBODY) {
        struct rank *rank = engine_rank(engine, explorer->first_listed);
        struct explored_rank *state = &explorer->ranks[rank->id];
        explorer->first_listed = state->next_listed;
        state->listed = false;
        if (rank->state == RANK_PARKED && rank->wait.activity >= ACTIVITY_RECV &&
            state->verdict == VERDICT_WANTED && decide(rank))
            return true;
    }
    return false;
}
