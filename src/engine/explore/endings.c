/* The ways in which a blocked rank could go on, and the choice between them. */
#include "explorer.h"

#include "engine/net/deaths.h"

bool wait_receives(const struct rank *rank)
{
    const struct explored_rank *state = explored(rank);
    return state->blocked == WAITING && !state->paused && rank->wait.activity >= ACTIVITY_RECV;
}

/* Once only daemons are left, what ordinary ranks sent still comes, and nothing else. */
static void add(struct rank *rank, struct ending ending)
{
    struct engine *engine = rank->engine;
    struct explorer *explorer = explorer_of(engine);
    bool always = ending.peer != NOBODY && !engine->ranks[ending.peer].daemon;
    if (!explorer->ended || always ||
        timeline_can_order(&explorer->timeline, ending.moment, explorer->end))
        APPEND(engine, explorer->endings, ending);
}

static void add_message(struct rank *rank, ranklab_message *message)
{
    struct explorer *explorer = explorer_of(rank->engine);
    if (!message || explorer->ranks[message->source].mark == explorer->mark)
        return;
    explorer->ranks[message->source].mark = explorer->mark;
    const struct envelope *envelope = envelope_of(message);
    add(rank, (struct ending){.moment = arrival_of(rank->engine, envelope)->moment,
                              .message = message,
                              .peer = message->source,
                              .serial = envelope->serial});
}

static int by_serial(const void *one, const void *other)
{
    uint32_t first = ((const struct ending *)one)->serial;
    uint32_t second = ((const struct ending *)other)->serial;
    return (first > second) - (first < second);
}

/* The oldest of each sender's. */
static void add_wildcard_messages(struct rank *rank, ranklab_message *message)
{
    struct engine *engine = rank->engine;
    struct match match = receive_match(rank);
    for (uint32_t seen = 0; message && seen < engine->size; seen++) {
        if (match_accepts(&match, message))
            add_message(rank, message);
        message = message->arrival.newer;
    }
    if (!message)
        return;
    /* In an inbox longer than the world is wide, asking for each sender is quicker. */
    match.any_source = false;
    for (match.source = 0; match.source < engine->size; match.source++)
        add_message(rank, mailbox_find(&rank->inbox, &match));
    struct explorer *explorer = explorer_of(engine);
    if (explorer->endings.count > 1)
        qsort(explorer->endings.items, explorer->endings.count, sizeof(struct ending), by_serial);
}

/* Adds the death that comes before the message on its link, unless a restart has undone it. */
static bool add_death(struct rank *rank, const ranklab_message *message)
{
    uint32_t peer = rank->wait.match.source;
    if (!rank->engine->deaths || !receive_heeds_deaths(&rank->wait))
        return false;
    deaths_catch_up(rank, peer);
    const struct explored_link *link = explored_link_of(rank->engine, peer, rank->id);
    for (size_t at = 0; at < link->news.count; at += 2) {
        struct arrival death = link->news.items[at];
        if (message && envelope_of(message)->serial < death.serial)
            break;
        if (arrivals_restart_precedes(rank, peer, at, explored(rank)->start))
            continue;
        add(rank, (struct ending){.moment = death.moment,
                                  .peer = peer,
                                  .serial = death.serial,
                                  .outcome = OUTCOME_DEATH});
        return true;
    }
    return false;
}

static void add_arrivals(struct rank *rank)
{
    struct explorer *explorer = explorer_of(rank->engine);
    const struct request *request = rank->wait.request;
    ranklab_message *message = receive_peek(rank);
    explorer->mark++;
    if (request && request->sending) {
        const struct pair_entry *entry =
            request->awaited ? pair_map_find(&explorer->releases, request->serial, 0) : NULL;
        const struct arrival *release = entry ? entry->pointer : NULL;
        if (request->matched)
            add(rank, (struct ending){.moment = release ? release->moment : moment_at(0),
                                      .peer = rank->wait.match.source,
                                      .serial = request->serial});
    } else if (rank->wait.match.any_source) {
        add_wildcard_messages(rank, message);
    } else if (!add_death(rank, message)) {
        add_message(rank, message);
    }
}

void endings_find(struct rank *rank)
{
    const struct explored_rank *state = explored(rank);
    explorer_of(rank->engine)->endings.count = 0;
    if (wait_receives(rank))
        add_arrivals(rank);
    if (state->paused ? state->shown_pause_end != NEVER : state->has_deadline)
        add(rank, (struct ending){.moment = state->paused ? state->pause_end : state->deadline,
                                  .peer = NOBODY,
                                  .outcome = OUTCOME_TIMER});
    if (state->crash && !rank->restarting)
        add(rank, (struct ending){
                      .moment = state->crash_moment, .peer = NOBODY, .outcome = OUTCOME_CRASH});
}

static bool put_first(struct explorer *explorer, const struct ending *ending)
{
    for (size_t at = 0; at < explorer->endings.count; at++) {
        const struct ending *other = &explorer->endings.items[at];
        if (other != ending && !timeline_order(&explorer->timeline, ending->moment, other->moment))
            return false;
    }
    return true;
}

static const struct ending *earliest_ending(const struct explorer *explorer)
{
    const struct ending *endings = explorer->endings.items, *first = endings;
    for (size_t at = 1; at < explorer->endings.count; at++) {
        if (timeline_latest(&explorer->timeline, endings[at].moment) <
            timeline_latest(&explorer->timeline, first->moment))
            first = &endings[at];
    }
    return first;
}

/* If nothing else moves when it goes before the earliest, it is before them all. */
static bool can_be_first(struct explorer *explorer, const struct ending *ending,
                         const struct ending *earliest)
{
    struct timeline *timeline = &explorer->timeline;
    size_t trial = timeline_begin_trial(timeline);
    bool possible =
        ending == earliest || timeline_order(timeline, ending->moment, earliest->moment);
    if (possible && (ending == earliest || timeline->change_count != 1))
        possible = put_first(explorer, ending);
    timeline_roll_back(timeline, trial);
    return possible;
}

static bool is_arrival(const struct ending *ending)
{
    return ending->outcome <= OUTCOME_DEATH;
}

/* Sets `offered` on the endings that are options, and counts them. */
static uint64_t offer_endings(struct rank *rank)
{
    struct explorer *explorer = explorer_of(rank->engine);
    const struct explored_rank *state = explored(rank);
    const struct ending *earliest = earliest_ending(explorer);
    bool may_miss = false;
    uint64_t count = 0;
    for (size_t at = explorer->endings.count; at-- > 0;) {
        struct ending *ending = &explorer->endings.items[at];
        bool is_new = is_arrival(ending) &&
                      (!rank->wait.match.any_source || ending->serial >= state->deferred_serial);
        ending->possible = (!state->deferred || is_new) && can_be_first(explorer, ending, earliest);
        may_miss |= ending->possible && ending->outcome == OUTCOME_TIMER && rank->wait.timeout == 0;
        ending->offered = ending->possible && !(may_miss && is_arrival(ending) &&
                                                *races_misses(rank->engine, ending->serial,
                                                              rank->where) > MOST_FREE_MISSES);
        count += ending->offered;
    }
    return count;
}

static const struct ending *option(const struct explorer *explorer, uint64_t number)
{
    for (size_t at = 0; at < explorer->endings.count; at++) {
        if (explorer->endings.items[at].offered && !number--)
            return &explorer->endings.items[at];
    }
    return NULL;
}

static void defer(struct rank *rank, struct moment bound, size_t position)
{
    struct explorer *explorer = explorer_of(rank->engine);
    struct explored_rank *state = explored(rank);
    if (!state->deferred) {
        APPEND(rank->engine, explorer->deferred, rank->id);
        state->deferred_position = position;
        state->deferred_step = explorer->steps;
    }
    state->deferred = true;
    state->deferred_serial = rank->engine->serial;
    state->deferred_bound = bound;
}

static void end_deferral(struct rank *rank, const struct ending *ending)
{
    struct explorer *explorer = explorer_of(rank->engine);
    size_t at = 0;
    while (at < explorer->deferred.count && explorer->deferred.items[at] != rank->id)
        at++;
    if (at == explorer->deferred.count)
        return;
    uint32_t *place = &explorer->deferred.items[at];
    memmove(place, place + 1, (--explorer->deferred.count - at) * sizeof *place);
    struct choice *choice = &rank->engine->schedule->trail[explored(rank)->deferred_position];
    choice->peer = ending->peer;
    choice->outcome = ending->outcome;
    explored(rank)->deferred = false;
}

static void count_misses(struct rank *rank)
{
    const struct explorer *explorer = explorer_of(rank->engine);
    for (size_t at = 0; at < explorer->endings.count; at++) {
        const struct ending *ending = &explorer->endings.items[at];
        if (ending->possible && is_arrival(ending))
            ++*races_misses(rank->engine, ending->serial, rank->where);
    }
}

const struct ending *endings_decide(struct rank *rank, size_t *position)
{
    struct engine *engine = rank->engine;
    struct explorer *explorer = explorer_of(engine);
    *position = NO_POSITION;
    if (!explorer->endings.count)
        return NULL;
    struct moment bound = earliest_ending(explorer)->moment;
    struct choice offer = explore_offer(rank, CHOICE_MATCH, offer_endings(rank)), *choice = &offer;
    if (!offer.options) {
        if (!explored(rank)->deferred)
            explorer_prune(engine);
        explored(rank)->deferred_serial = engine->serial;
        return NULL;
    }
    /* A link keeps its order, so what a named receive has cannot be overtaken. */
    offer.has_extra = wait_receives(rank) &&
                      (rank->wait.match.any_source || !is_arrival(explorer->endings.items)) &&
                      races_are_possible(rank, timeline_latest(&explorer->timeline, bound));
    offer.detail = explored(rank)->blocked == WAITING ? rank->wait.activity : ACTIVITY_UNSTARTED;
    offer.usual_peer = option(explorer, 0)->peer;
    offer.usual_outcome = option(explorer, 0)->outcome;
    size_t place = engine->schedule->position;
    if (offer.options > 1 || offer.has_extra)
        choice = explore_ask(engine, offer);
    if (engine->failed || explore_gave_up(engine))
        return NULL;
    if (offer.has_extra && place < MOST_CHOICES)
        *position = place;

    const struct ending *ending = option(explorer, choice->chosen);
    if (!ending) {
        defer(rank, bound, place);
        return NULL;
    }
    choice->peer = ending->peer;
    choice->outcome = ending->outcome;
    if (explored(rank)->deferred)
        end_deferral(rank, ending);
    if (ending->outcome == OUTCOME_TIMER && rank->wait.timeout == 0)
        count_misses(rank);
    timeline_begin_trial(&explorer->timeline);
    put_first(explorer, ending);
    return ending;
}
