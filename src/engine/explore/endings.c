/* The ways in which a blocked rank could go on, and the choice between them. */
#include "explorer.h"

#include "base/hash.h"
#include "engine/net/deaths.h"

#include <limits.h>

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

static struct ending ending_of(const struct arrival *arrival, uint32_t peer)
{
    return (struct ending){.moment = arrival->moment,
                           .serial = arrival->serial,
                           .stamp = arrival->stamp,
                           .peer = peer};
}

static void add_message(struct rank *rank, ranklab_message *message)
{
    const struct arrival *arrival = arrival_of(rank->engine, envelope_of(message));
    struct ending ending = ending_of(arrival, message->source);
    ending.message = message;
    if (!arrival->held_for_ever)
        add(rank, ending);
}

static void add_if_first_of_sender(struct rank *rank, ranklab_message *message)
{
    struct explorer *explorer = explorer_of(rank->engine);
    if (!message || explorer->ranks[message->source].mark == explorer->mark)
        return;
    explorer->ranks[message->source].mark = explorer->mark;
    add_message(rank, message);
}

static int by_serial(const void *one, const void *other)
{
    uint64_t first = ((const struct ending *)one)->serial;
    uint64_t second = ((const struct ending *)other)->serial;
    return (first > second) - (first < second);
}

/* The oldest of each sender's. */
static void add_wildcard_messages(struct rank *rank, ranklab_message *message)
{
    struct engine *engine = rank->engine;
    struct match match = receive_match(rank);
    explorer_of(engine)->mark++;
    for (uint32_t seen = 0; message && seen < engine->size; seen++) {
        if (match_accepts(&match, message))
            add_if_first_of_sender(rank, message);
        message = message->arrival.newer;
    }
    if (!message)
        return;
    /* In an inbox longer than the world is wide, asking for each sender is quicker. */
    match.any_source = false;
    for (match.source = 0; match.source <= engine->size; match.source++)
        add_if_first_of_sender(rank, mailbox_find(&rank->owner->inbox, &match));
    struct explorer *explorer = explorer_of(engine);
    if (explorer->endings.count > 1)
        qsort(explorer->endings.items, explorer->endings.count, sizeof(struct ending), by_serial);
}

/* Adds the death that comes before the message on its link, unless a restart has undone it. */
static bool add_death(struct rank *rank, const struct request *request,
                      const ranklab_message *message)
{
    uint32_t peer = request ? request->match.source : rank->wait.match.source;
    if (!rank->engine->deaths || !receive_heeds_deaths(&rank->wait, request))
        return false;
    deaths_catch_up(rank->owner, peer);
    const struct explored_link *link = explored_link_of(rank->engine, peer, rank->id);
    for (size_t at = 0; at < link->news.count; at += 2) {
        struct arrival death = link->news.items[at];
        if (death.held_for_ever || (message && envelope_of(message)->serial < death.serial))
            break;
        if (arrivals_restart_precedes(rank, peer, at, explored(rank)->start))
            continue;
        struct ending ending = ending_of(&death, peer);
        ending.outcome = OUTCOME_DEATH;
        add(rank, ending);
        return true;
    }
    return false;
}

/* A link keeps its order, so nothing can overtake what a named receive has. */
static void add_named(struct rank *rank, const struct request *request, ranklab_message *message)
{
    if (add_death(rank, request, message))
        return;
    if (message)
        add_message(rank, message);
    else
        explorer_of(rank->engine)->open_ended = true;
}

static void add_completion(struct rank *rank, const struct request *request)
{
    static const struct arrival long_ago;
    struct explorer *explorer = explorer_of(rank->engine);
    bool took_time = request->open && (request->awaited || request->kind == REQUEST_TASK);
    const struct pair_entry *entry =
        took_time ? pair_map_find(&explorer->completions, completion_serial(request), 0) : NULL;
    uint32_t peer = request->match.any_source ? rank->id : request->match.source;
    if (request->complete)
        add(rank, ending_of(entry && entry->pointer ? entry->pointer : &long_ago, peer));
    explorer->open_ended |= !request->complete;
    if (took_time)
        add_death(rank, request, NULL);
}

/* Where several have happened by the time that the rank looks, it takes the first listed. */
static void add_request(struct rank *rank, const struct request *request, uint32_t index)
{
    struct explorer *explorer = explorer_of(rank->engine);
    size_t first = explorer->endings.count;
    if (request->kind == REQUEST_RECEIVE && request->open)
        add_named(rank, request, request->message);
    else
        add_completion(rank, request);
    if (rank->wait.activity != ACTIVITY_WAIT_ANY && !request->synchronous)
        return;
    for (size_t at = first; at < explorer->endings.count; at++) {
        struct ending *ending = &explorer->endings.items[at];
        struct moment start = explored(rank)->start;
        if (ending->outcome == OUTCOME_DEATH)
            ending->yields_until =
                timeline_later(&explorer->timeline, moment_plus(start, LEAST_STEP), ending->moment);
        ending->moment = timeline_later(&explorer->timeline, start, ending->moment);
        ending->index = index;
        ending->yields = true;
        ending->looks_later =
            rank->wait.activity == ACTIVITY_WAIT_ANY && ending->outcome == OUTCOME_MESSAGE;
    }
}

static void add_held_messages(struct rank *chooser)
{
    const struct explored_rank *owner = explored(chooser->owner);
    explorer_of(chooser->engine)->mark++;
    for (size_t at = 0; at < owner->held.count; at++) {
        ranklab_message *message = owner->held.items[at];
        if (arrival_of(chooser->engine, envelope_of(message))->holder ==
            explored(chooser)->chooses_for)
            add_if_first_of_sender(chooser, message);
    }
}

static void add_changes(struct rank *monitor)
{
    struct explorer *explorer = explorer_of(monitor->engine);
    explorer->mark++;
    for (size_t at = 0; at < explorer->script.changes.count; at++) {
        const struct pending_change *pending = &explorer->script.changes.items[at];
        struct explored_rank *state = &explorer->ranks[pending->change.rank];
        if (state->mark != explorer->mark)
            add(monitor, ending_of(&pending->arrival, pending->change.rank));
        state->mark = explorer->mark;
    }
}

static void add_arrivals(struct rank *rank)
{
    const struct wait *wait = &rank->wait;
    if (wait->activity == ACTIVITY_WAIT_ANY) {
        for (uint32_t at = 0; at < wait->count; at++)
            add_request(rank, wait->listed[at], at);
    } else if (wait->request) {
        add_request(rank, wait->request, 0);
    } else if (!wait->match.any_source) {
        add_named(rank, NULL, receive_peek(rank));
    } else {
        explorer_of(rank->engine)->open_ended = true;
        if (rank == &explorer_of(rank->engine)->script.monitor)
            add_changes(rank);
        else if (explored(rank)->chooses_for)
            add_held_messages(rank);
        else
            add_wildcard_messages(rank, receive_peek(rank));
    }
}

void endings_find(struct rank *rank)
{
    const struct explored_rank *state = explored(rank);
    explorer_of(rank->engine)->endings.count = 0;
    explorer_of(rank->engine)->open_ended = false;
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

/* Whether `other` must not have happened when the rank looks and finds `ending`. */
static bool overrides(const struct ending *other, const struct ending *ending)
{
    return other->outcome == OUTCOME_CRASH || (other->yields && other < ending);
}

static bool put_before(struct explorer *explorer, const struct ending *ending,
                       const struct ending *other)
{
    struct moment first = ending->moment, second = other->moment;
    bool is_same_death = ending->outcome == OUTCOME_DEATH && other->outcome == OUTCOME_DEATH &&
                         ending->peer == other->peer;
    if (is_same_death)
        return ending < other;
    if (other->looks_later && overrides(ending, other))
        second = moment_plus(second, LATE_STEP);
    else if (other->yields && other > ending)
        second = other->yields_until;
    else if (ending->looks_later && overrides(other, ending))
        first = moment_plus(first, LEAST_STEP);
    return timeline_order(&explorer->timeline, first, second);
}

static bool put_first(struct explorer *explorer, const struct ending *ending)
{
    for (size_t at = 0; at < explorer->endings.count; at++) {
        const struct ending *other = &explorer->endings.items[at];
        if (other != ending && !put_before(explorer, ending, other))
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
    bool possible = ending == earliest || put_before(explorer, ending, earliest);
    if (possible &&
        (ending == earliest || timeline->change_count != 1 || ending->yields || earliest->yields))
        possible = put_first(explorer, ending);
    timeline_roll_back(timeline, trial);
    return possible;
}

static bool is_arrival(const struct ending *ending)
{
    return ending->outcome <= OUTCOME_DEATH;
}

bool ending_is_passed_over(const struct rank *rank, const struct ending *ending)
{
    const struct explored_rank *state = explored(rank);
    return state->deferred && (!is_arrival(ending) || ending->stamp < state->deferred_stamp);
}

/* What is to end the wait in place of `ending` must come by then. */
static struct moment last_chance(const struct ending *ending)
{
    return moment_plus(ending->moment, ending->yields ? LATE_STEP : 0);
}

/* Trying each of many messages would cost more than pruning the few runs that cannot happen. So
 * would trying any after a checkpoint, where most runs are short and end at a known state. */
enum { MOST_TRIED = 16 };

static bool is_option(struct rank *rank, const struct ending *ending, const struct ending *earliest,
                      bool surely)
{
    struct explorer *explorer = explorer_of(rank->engine);
    if (ending_is_passed_over(rank, ending))
        return false;
    if (surely || !is_arrival(ending))
        return can_be_first(explorer, ending, earliest);
    return timeline_might_order(&explorer->timeline, moment_or_tie(ending->moment),
                                last_chance(earliest));
}

/* Sets `offered` on the endings that are options, and counts them. */
static uint64_t offer_endings(struct rank *rank)
{
    struct explorer *explorer = explorer_of(rank->engine);
    const struct ending *earliest = earliest_ending(explorer);
    bool may_miss = false;
    uint64_t count = 0;
    size_t first = 0, endings = explorer->endings.count;
    bool tries_each =
        endings <= MOST_TRIED && (!explorer->timeline.epoch || wait_is_poll(&rank->wait));
    while (!tries_each && first < endings &&
           !is_option(rank, &explorer->endings.items[first], earliest, true))
        first++;
    for (size_t at = endings; at-- > 0;) {
        struct ending *ending = &explorer->endings.items[at];
        ending->possible = at >= first && is_option(rank, ending, earliest, tries_each);
        may_miss |=
            ending->possible && ending->outcome == OUTCOME_TIMER && wait_is_poll(&rank->wait);
        ending->offered = ending->possible && !(may_miss && is_arrival(ending) &&
                                                *races_misses(rank->engine, ending->serial,
                                                              rank->where) > MOST_FREE_MISSES);
        count += ending->offered;
    }
    return count;
}

static uint64_t hash_of_endings(const struct explorer *explorer)
{
    uint64_t hash = explorer->steps;
    for (size_t at = 0; at < explorer->endings.count; at++) {
        const struct ending *ending = &explorer->endings.items[at];
        instant time = timeline_latest(&explorer->timeline, ending->moment);
        hash = hash_combine(hash, (uint64_t)time + (uint64_t)(time >> 64) + ending->serial);
    }
    return hash | 1;
}

/* Finding the options is most of a search's work, so a run that repeats a choice reuses them. */
static struct choice offer_of(struct rank *rank)
{
    struct explorer *explorer = explorer_of(rank->engine);
    const struct schedule *schedule = rank->engine->schedule;
    struct ending *endings = explorer->endings.items;
    size_t count = explorer->endings.count;
    struct choice offer = explore_offer(rank, CHOICE_MATCH, 0);
    if (count > 1 && count <= sizeof offer.offered * CHAR_BIT && !wait_is_poll(&rank->wait))
        offer.endings = hash_of_endings(explorer);
    const struct choice *known =
        schedule->position < schedule->length ? &schedule->trail[schedule->position] : NULL;
    if (known && offer.endings && known->endings == offer.endings) {
        for (size_t at = 0; at < count; at++)
            endings[at].offered = known->offered >> at & 1;
        offer.options = known->options;
        return offer;
    }
    offer.options = offer_endings(rank);
    for (size_t at = 0; offer.endings && at < count; at++)
        offer.offered |= (uint64_t)endings[at].offered << at;
    return offer;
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
        APPEND(rank->engine, explorer->deferred, state);
        state->deferred_position = position;
        state->deferred_step = explorer->steps;
    }
    state->deferred = true;
    state->deferred_stamp = explorer->stamps;
    state->deferred_bound = bound;
}

static void end_deferral(struct rank *rank, const struct ending *ending)
{
    struct explorer *explorer = explorer_of(rank->engine);
    size_t at = 0;
    while (at < explorer->deferred.count && explorer->deferred.items[at] != explored(rank))
        at++;
    if (at == explorer->deferred.count)
        return;
    struct explored_rank **place = &explorer->deferred.items[at];
    memmove(place, place + 1, (--explorer->deferred.count - at) * sizeof(void *));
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

struct moment endings_look(struct rank *rank, const struct ending *ending)
{
    struct engine *engine = rank->engine;
    const struct explorer *explorer = explorer_of(engine);
    struct moment look = timeline_within(timeline_of(engine), explorer_after(ending->moment, 0, 0));
    for (size_t at = 0; at < explorer->endings.count; at++) {
        if (overrides(&explorer->endings.items[at], ending))
            explorer_require(engine, look, explorer->endings.items[at].moment);
    }
    return look;
}

const struct ending *endings_decide(struct rank *rank, size_t *position)
{
    struct engine *engine = rank->engine;
    struct explorer *explorer = explorer_of(engine);
    *position = NO_POSITION;
    if (!explorer->endings.count)
        return NULL;
    struct moment bound = last_chance(earliest_ending(explorer));
    struct choice offer = offer_of(rank), *choice = &offer;
    if (!offer.options) {
        if (!explored(rank)->deferred)
            explorer_prune(engine);
        explored(rank)->deferred_stamp = explorer->stamps;
        return NULL;
    }
    offer.has_extra = explorer->open_ended && races_are_possible(rank, bound);
    offer.detail = explored(rank)->blocked == WAITING ? rank->wait.activity : ACTIVITY_UNSTARTED;
    if (rank == &explorer->script.monitor)
        offer.kind = CHOICE_CHANGE;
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
    if (ending->outcome == OUTCOME_TIMER && wait_is_poll(&rank->wait))
        count_misses(rank);
    timeline_begin_trial(&explorer->timeline);
    if (!put_first(explorer, ending))
        explorer_prune(engine);
    return ending;
}
