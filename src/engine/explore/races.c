/* What is sent after a wait was decided, and might have ended it first. */
#include "explorer.h"

#include "engine/net/deaths.h"

/* Ranks that keep each other busy in no time could always be about to send. */
enum { MOST_STEPS_DEFERRED = 20000, STEPS_BETWEEN_LOOKS = 32 };

/* A check stops at the first watch whose `end` is surely past, so those must only rise. */
static void add(struct rank *rank, struct watch watch)
{
    struct explored_rank *owner = explored(rank->owner);
    if (owner->had_helpers && owner->watches.count)
        watch.end = timeline_later(timeline_of(rank->engine), watch.end,
                                   owner->watches.items[owner->watches.count - 1].end);
    APPEND(rank->engine, owner->watches, watch);
}

static void add_for_request(struct rank *rank, struct watch watch, const struct request *request,
                            const struct ending *ending)
{
    if (request->complete)
        return;
    bool posted = request->kind == REQUEST_RECEIVE;
    watch.match = request_match(request);
    watch.kind = posted ? WATCH_POSTING : WATCH_COMPLETION;
    watch.request = posted ? request->number : completion_serial(request);
    watch.heeds_deaths = receive_heeds_deaths(&rank->wait, request) &&
                         !(ending->outcome == OUTCOME_DEATH && ending->peer == watch.match.source);
    add(rank, watch);
}

void races_watch(struct rank *rank, const struct ending *ending, size_t position)
{
    const struct explored_rank *state = explored(rank);
    const struct wait *wait = &rank->wait;
    struct watch watch = {.start = state->start,
                          .bound = ending->moment,
                          .end = state->clock,
                          .match = receive_match(rank),
                          .poll = wait_is_poll(wait) ? rank->where : NO_SITE,
                          .position = position,
                          .postings =
                              state->chooses_for ? state->chooses_for : rank->engine->requests_made,
                          .chooses_for = state->chooses_for,
                          .life = rank->restarts,
                          .epoch = timeline_of(rank->engine)->epoch,
                          .heeds_deaths = receive_heeds_deaths(wait, NULL)};
    if (wait->activity == ACTIVITY_WAIT_ANY) {
        for (uint32_t at = 0; at < wait->count; at++) {
            watch.yields = ending->outcome == OUTCOME_CRASH ||
                           (ending->outcome <= OUTCOME_DEATH && at > ending->index);
            watch.bound = ending->looks_later && !watch.yields ? state->clock : ending->moment;
            add_for_request(rank, watch, wait->listed[at], ending);
        }
    } else if (wait->request) {
        add_for_request(rank, watch, wait->request, ending);
    } else {
        add(rank, watch);
    }
}

bool races_forget_posting(struct rank *rank, uint64_t number)
{
    const struct explored_rank *state = explored(rank);
    bool found = false;
    for (size_t at = 0; at < state->watches.count; at++) {
        struct watch *watch = &state->watches.items[at];
        if (watch->kind != WATCH_POSTING || watch->request != number)
            continue;
        watch->kind = WATCH_RECEIVE;
        watch->postings = number;
        found = true;
    }
    return found;
}

void races_forget_choice(struct rank *rank, uint64_t number)
{
    struct explored_rank *state = explored(rank);
    size_t kept = 0;
    for (size_t at = 0; at < state->watches.count; at++) {
        if (state->watches.items[at].chooses_for != number + 1)
            state->watches.items[kept++] = state->watches.items[at];
    }
    state->watches.count = kept;
}

uint64_t *races_misses(struct engine *engine, uint64_t serial, site poll)
{
    static _Thread_local uint64_t fallback;
    struct pair_entry *entry = pair_map_obtain(&explorer_of(engine)->misses, serial, poll);
    return engine_checked(engine, entry) ? &entry->number : &fallback;
}

/* When the wait would see it. That it came before the wait began counts only in a tie. */
static struct moment as_seen(struct engine *engine, const struct watch *watch,
                             struct moment arrival)
{
    return watch->yields ? timeline_later(timeline_of(engine), watch->start, arrival) : arrival;
}

/* A completion takes no time, so it may have to tie with an ending that led to it. */
static void require_later(struct engine *engine, const struct watch *watch, struct arrival arrival)
{
    struct timeline *timeline = timeline_of(engine);
    struct moment seen = as_seen(engine, watch, arrival.moment);
    if (watch->yields && !arrival.is_news)
        seen = moment_plus(seen, LATE_STEP);
    else if (watch->yields)
        seen = timeline_later(timeline, moment_plus(watch->start, LEAST_STEP), arrival.moment);
    if (!timeline_can_order(timeline, moment_or_tie(seen), watch->bound))
        return;
    bool ties = !timeline_can_order(timeline, watch->bound, seen);
    explorer_require(engine, ties ? moment_or_tie(watch->bound) : watch->bound, seen);
}

typedef bool concern(struct rank *rank, const struct watch *watch, const void *subject);

/* The visits after a wait do not hold it, so they must not depend on what it does to the run. */
static void spoil_visits_after(struct engine *engine, const struct watch *watch)
{
    struct visits *visits = &engine->schedule->visits;
    visits_note_proof(visits, visits->made, watch->epoch);
}

/* Offers the extra option to each wait that the arrival could have ended, and then requires
 * that in this run it ended none. All this is dated as the wait is. */
static void check(struct rank *rank, struct arrival arrival, concern *concerns, const void *subject)
{
    struct engine *engine = rank->engine;
    struct timeline *timeline = timeline_of(engine);
    struct watch *watches = explored(rank)->watches.items;
    size_t count = explored(rank)->watches.count, first = count;
    uint32_t epoch = timeline->epoch;
    if (arrival.held_for_ever)
        return;
    visits_note_receivers(&engine->schedule->visits, visits_bit_of(rank->id));
    for (; first; first--) {
        timeline->epoch = watches[first - 1].epoch;
        if (!timeline_can_order(timeline, arrival.moment, watches[first - 1].end))
            break;
    }
    for (size_t at = first; at < count; at++) {
        struct watch *watch = &watches[at];
        timeline->epoch = watch->epoch;
        watch->beatable =
            concerns(rank, watch, subject) &&
            timeline_can_order(timeline, as_seen(engine, watch, arrival.moment), watch->bound);
        if (!watch->beatable || watch->position == NO_POSITION || engine->failed)
            continue;
        if (watch->poll)
            spoil_visits_after(engine, watch);
        if (!watch->poll ||
            (*races_misses(engine, arrival.serial, watch->poll))++ <= MOST_FREE_MISSES)
            engine->schedule->trail[watch->position].extra_wanted = true;
    }
    for (size_t at = count; at-- > first && !explore_gave_up(engine);) {
        timeline->epoch = watches[at].epoch;
        if (watches[at].beatable)
            require_later(engine, &watches[at], arrival);
        if (explore_gave_up(engine))
            spoil_visits_after(engine, &watches[at]);
    }
    timeline->epoch = epoch;
}

struct delivery {
    const ranklab_message *message;
    uint32_t lives;
    bool held;
};

/* Requests that were posted earlier match first. */
static bool would_take(struct rank *rank, const struct watch *watch, const void *subject)
{
    const struct delivery *delivery = subject;
    if (watch->life >= delivery->lives || watch->kind == WATCH_COMPLETION ||
        !match_accepts(&watch->match, delivery->message))
        return false;
    const struct posting *posting = postings_first(rank, delivery->message, watch->life);
    if (watch->kind == WATCH_RECEIVE)
        return !posting || posting->number >= watch->postings;
    return posting && posting->number == watch->request && !(delivery->held && posting->chooser);
}

void races_check_message(struct rank *rank, const ranklab_message *message, uint32_t lives,
                         bool held)
{
    check(rank, *arrival_of(rank->engine, envelope_of(message)), would_take,
          &(struct delivery){message, lives, held});
}

static bool awaited(struct rank *rank, const struct watch *watch, const void *completion)
{
    (void)rank;
    return watch->kind == WATCH_COMPLETION &&
           watch->request == ((const struct arrival *)completion)->serial;
}

void races_check_completion(struct rank *rank, const struct arrival *completion)
{
    check(rank, *completion, awaited, completion);
}

static bool any_watch(struct rank *rank, const struct watch *watch, const void *subject)
{
    (void)rank, (void)watch, (void)subject;
    return true;
}

void races_check_change(struct rank *monitor, const struct arrival *change)
{
    check(monitor, *change, any_watch, NULL);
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
        visits_note_receivers(&engine->schedule->visits, ALL_RECEIVERS);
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

const struct rank *races_find_watcher(const struct engine *engine)
{
    for (const struct rank *rank = engine->ranks; rank < engine->ranks + engine->size; rank++) {
        const struct explored_rank *state = explored(rank);
        for (size_t at = 0; !rank->daemon && at < state->watches.count; at++) {
            const struct match *match = &state->watches.items[at].match;
            if (match->any_source || engine->ranks[match->source].daemon)
                return rank;
        }
    }
    return NULL;
}

static bool may_act_before(const struct rank *rank, struct moment bound)
{
    struct timeline *timeline = timeline_of(rank->engine);
    const struct explored_rank *state = explored(rank);
    if (state->helpers)
        return true;
    if (!state->blocked)
        return rank->state == RANK_READY || rank->suspended;
    if (rank->restarting || wait_receives(rank))
        return timeline_might_order(timeline, state->clock, bound);
    if (state->crash && timeline_might_order(timeline, state->crash_moment, bound))
        return true;
    if (state->paused)
        return state->shown_pause_end != NEVER &&
               timeline_might_order(timeline, state->pause_end, bound);
    return state->has_deadline && timeline_might_order(timeline, state->deadline, bound);
}

bool races_are_possible(struct rank *rank, struct moment bound)
{
    struct engine *engine = rank->engine;
    if (explored(rank->owner)->helpers)
        return true;
    if (!rank->wait.match.any_source)
        return may_act_before(&engine->ranks[rank->wait.match.source], bound);
    for (const struct rank *other = engine->ranks; other <= engine_registry(engine); other++) {
        if (other != rank && may_act_before(other, bound))
            return true;
    }
    return false;
}

static bool can_move_before(struct rank *rank, struct moment bound)
{
    struct explorer *explorer = explorer_of(rank->engine);
    if (!timeline_can_order(&explorer->timeline, explored(rank)->clock, bound))
        return false;
    /* Only its restart shows which messages it lost, and their senders were released before. */
    if (rank->restarting && explored(rank)->kept.count)
        return true;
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
    if (!explorer->deferred.count)
        return;
    const struct explored_rank *state = explorer->deferred.items[0];
    const struct rank *rank = state->rank;
    uint64_t steps = explorer->steps - state->deferred_step;
    if (!rank || (steps > STEPS_BETWEEN_LOOKS && steps % STEPS_BETWEEN_LOOKS))
        return;
    bool hopeful = rank->timer.slot;
    for (size_t at = 0; at < engine->timers.count && !hopeful; at++)
        hopeful = can_move_before(TIMER_OWNER(engine->timers.heap[at].timer, struct rank),
                                  state->deferred_bound);
    if (hopeful && steps < MOST_STEPS_DEFERRED)
        return;
    if (hopeful)
        schedule_note_gap(engine->schedule, GAP_ENDLESS, rank->where);
    explorer_prune(engine);
}
