/* What is sent after a wait was decided, and might have ended it first. */
#include "explorer.h"

#include "engine/net/deaths.h"

/* Ranks that keep each other busy in no time could always be about to send. */
enum { MOST_STEPS_DEFERRED = 20000, STEPS_BETWEEN_LOOKS = 32 };

void races_watch(struct rank *rank, struct moment bound, struct moment end, size_t position)
{
    struct explored_rank *state = explored(rank);
    const struct request *request = rank->wait.request;
    APPEND(rank->engine, state->watches,
           (struct watch){.start = state->start,
                          .bound = bound,
                          .end = end,
                          .match = receive_match(rank),
                          .poll = rank->wait.timeout == 0 ? rank->where : NO_SITE,
                          .position = position,
                          .request = request ? request->serial : 0,
                          .postings = state->postings_made,
                          .life = rank->restarts,
                          .kind = !request           ? WATCH_RECEIVE
                                  : request->sending ? WATCH_SEND
                                                     : WATCH_POSTING,
                          .heeds_deaths = receive_heeds_deaths(&rank->wait)});
}

uint64_t *races_misses(struct engine *engine, uint32_t serial, site poll)
{
    static _Thread_local uint64_t fallback;
    struct pair_entry *entry = pair_map_obtain(&explorer_of(engine)->misses, serial, poll);
    return engine_checked(engine, entry) ? &entry->number : &fallback;
}

typedef bool concern(struct rank *rank, const struct watch *watch, const void *subject);

/* Offers the extra option to each wait that the arrival could have ended, and then requires
 * that in this run it ended none. */
static void check(struct rank *rank, struct arrival arrival, concern *concerns, const void *subject)
{
    struct engine *engine = rank->engine;
    struct timeline *timeline = timeline_of(engine);
    struct watch *watches = explored(rank)->watches.items;
    size_t count = explored(rank)->watches.count, first = count;
    while (first && timeline_can_order(timeline, arrival.moment, watches[first - 1].end))
        first--;
    for (size_t at = first; at < count; at++) {
        struct watch *watch = &watches[at];
        watch->beatable = concerns(rank, watch, subject) &&
                          timeline_can_order(timeline, arrival.moment, watch->bound);
        if (!watch->beatable || watch->position == NO_POSITION || engine->failed)
            continue;
        if (!watch->poll ||
            (*races_misses(engine, arrival.serial, watch->poll))++ <= MOST_FREE_MISSES)
            engine->schedule->trail[watch->position].extra_wanted = true;
    }
    for (size_t at = count; at-- > first;) {
        if (watches[at].beatable && timeline_can_order(timeline, arrival.moment, watches[at].bound))
            explorer_require(engine, watches[at].bound, arrival.moment);
    }
}

struct delivery {
    const ranklab_message *message;
    uint32_t lives;
};

/* Requests that were posted earlier match first. */
static bool would_take(struct rank *rank, const struct watch *watch, const void *subject)
{
    const ranklab_message *message = ((const struct delivery *)subject)->message;
    if (watch->life >= ((const struct delivery *)subject)->lives || watch->kind == WATCH_SEND ||
        !match_accepts(&watch->match, message))
        return false;
    const struct explored_rank *state = explored(rank);
    for (size_t at = 0; at < state->postings.count; at++) {
        const struct posting *posting = &state->postings.items[at];
        if (posting->life == watch->life && match_accepts(&posting->match, message))
            return watch->kind == WATCH_POSTING ? posting->number == watch->request
                                                : posting->number >= watch->postings;
    }
    return watch->kind == WATCH_RECEIVE;
}

void races_check_message(struct rank *rank, const ranklab_message *message, uint32_t lives)
{
    check(rank, *arrival_of(rank->engine, envelope_of(message)), would_take,
          &(struct delivery){message, lives});
}

static bool awaited_release(struct rank *rank, const struct watch *watch, const void *release)
{
    (void)rank;
    return watch->kind == WATCH_SEND && watch->request == ((const struct arrival *)release)->serial;
}

void races_check_release(struct rank *sender, const struct arrival *release)
{
    check(sender, *release, awaited_release, release);
}

struct death {
    uint32_t peer;
    size_t index;
};

static bool would_hear(struct rank *rank, const struct watch *watch, const void *subject)
{
    const struct death *death = subject;
    return watch->heeds_deaths && watch->match.source == death->peer &&
           !arrivals_restart_precedes(rank, death->peer, death->index, watch->start);
}

void races_check_deaths(struct engine *engine)
{
    struct explorer *explorer = explorer_of(engine);
    for (size_t at = 0; at < explorer->died.count; at++) {
        uint32_t peer = explorer->died.items[at];
        for (struct rank *rank = engine->ranks; rank < engine->ranks + engine->size; rank++) {
            if (!explored(rank)->watches.count || !engine->deaths)
                continue;
            deaths_catch_up(rank, peer);
            struct explored_link *link = explored_link_of(engine, peer, rank->id);
            for (; link->news_checked < link->news.count; link->news_checked += 2)
                check(rank, link->news.items[link->news_checked], would_hear,
                      &(struct death){peer, link->news_checked});
        }
    }
    explorer->died.count = 0;
}

static bool may_act_before(const struct rank *rank, instant bound)
{
    const struct timeline *timeline = timeline_of(rank->engine);
    const struct explored_rank *state = explored(rank);
    if (!state->blocked)
        return rank->state == RANK_READY;
    if (rank->restarting || wait_receives(rank))
        return timeline_earliest(timeline, state->clock) < bound;
    if (state->crash && timeline_earliest(timeline, state->crash_moment) < bound)
        return true;
    if (state->paused)
        return state->shown_pause_end != NEVER &&
               timeline_earliest(timeline, state->pause_end) < bound;
    return state->has_deadline && timeline_earliest(timeline, state->deadline) < bound;
}

bool races_are_possible(struct rank *rank, instant bound)
{
    struct engine *engine = rank->engine;
    if (!rank->wait.match.any_source)
        return may_act_before(&engine->ranks[rank->wait.match.source], bound);
    for (const struct rank *other = engine->ranks; other < engine->ranks + engine->size; other++) {
        if (other != rank && may_act_before(other, bound))
            return true;
    }
    return false;
}

static bool can_move_before(struct rank *rank, struct moment bound)
{
    struct explorer *explorer = explorer_of(rank->engine);
    if (!rank->timer.slot || !timeline_can_order(&explorer->timeline, explored(rank)->clock, bound))
        return false;
    endings_find(rank);
    for (size_t at = 0; at < explorer->endings.count; at++) {
        if (timeline_can_order(&explorer->timeline, explorer->endings.items[at].moment, bound))
            return true;
    }
    return false;
}

void races_prune_hopeless(struct engine *engine)
{
    struct explorer *explorer = explorer_of(engine);
    if (!explorer->deferred.count || explorer->steps % STEPS_BETWEEN_LOOKS)
        return;
    const struct rank *rank = &engine->ranks[explorer->deferred.items[0]];
    const struct explored_rank *state = explored(rank);
    bool hopeful = rank->timer.slot;
    for (uint32_t other = 0; other < engine->size && !hopeful; other++)
        hopeful = can_move_before(&engine->ranks[other], state->deferred_bound);
    if (hopeful && explorer->steps - state->deferred_step < MOST_STEPS_DEFERRED)
        return;
    if (hopeful)
        schedule_note_gap(engine->schedule, GAP_ENDLESS, rank->where);
    explorer_prune(engine);
}
