/* The script's steps in an explored run.
 *
 * A step ends at one moment for all ranks. So each wait that ends during a step might instead end
 * after it, which is a choice. Where the script picks that moment at a change, the choice is
 * marked afterwards, as a race is. Changes themselves are put in order by the monitor. */
#include "explorer.h"

#include "engine/steps.h"

/* A limit can come after all else in its nanosecond, even if its step began at an early timer.
 * It need be no later than they are, so that timers set after it still tie with older ones. */
#define SOONEST_LIMIT (2048 * LATE_STEP)
#define LATEST_LIMIT (16 * EARLY_STEP)

static struct explored_steps *steps_of(const struct engine *engine)
{
    return &explorer_of(engine)->script;
}

void explored_steps_open(struct engine *engine)
{
    struct explored_steps *steps = steps_of(engine);
    steps->monitor = (struct rank){
        .engine = engine,
        .owner = &steps->monitor,
        .strategy_state = &steps->monitor_state,
        .wait = {.match = {.any_source = true}, .timeout = 1, .activity = ACTIVITY_RECV_ANY}};
    steps->monitor_state = (struct explored_rank){
        .rank = &steps->monitor, .blocked = WAITING, .early_position = NO_POSITION};
}

/* Each rank, task and chooser that is blocked, in turn; NULL after the last. */
static struct rank *next_blocked(struct engine *engine, size_t *at)
{
    struct explorer *explorer = explorer_of(engine);
    while (*at < engine->size + explorer->helpers.count) {
        size_t index = (*at)++;
        const struct explored_rank *state = index < engine->size
                                                ? &explorer->ranks[index]
                                                : explorer->helpers.items[index - engine->size];
        if (state->rank && state->blocked)
            return state->rank;
    }
    return NULL;
}

void explored_steps_begin(struct engine *engine, nanos span, bool may_stop)
{
    struct explored_steps *steps = steps_of(engine);
    steps->has_limit = nanos_add(steps->shown, span) != NEVER;
    checkpoints_note_script(engine);
    steps->may_stop = may_stop;
    steps->stopped = false;
    if (steps->has_limit) {
        steps->shown_limit = steps->shown + span;
        struct moment due = moment_plus(steps->now, span * NANOSECOND);
        struct interval limit = {moment_plus(due, SOONEST_LIMIT), moment_plus(due, LATEST_LIMIT)};
        steps->limit =
            explorer_timer(engine, limit, tie_key(engine, TIE_STEP, 0, engine->steps.count));
    }
    size_t at = 0;
    for (struct rank *rank; (rank = next_blocked(engine, &at));) {
        explored(rank)->held_back = false;
        waits_mark_stale(rank);
    }
}

void explored_steps_stop(struct engine *engine, bool for_good)
{
    struct explored_steps *steps = steps_of(engine);
    const struct explored_rank *cause = explorer_of(engine)->running;
    steps->for_good |= for_good;
    if (steps->stopped)
        return;
    steps->has_limit = steps->stopped = true;
    steps->limit = cause->clock;
    steps->shown_limit = engine->now;
    /* A change that the script has yet to hear of might have ended the step before the failure. */
    bool failed = cause->rank && cause->rank->state == RANK_FAILED;
    for (size_t at = 0; failed && at < steps->changes.count; at++) {
        const struct pending_change *pending = &steps->changes.items[at];
        if (timeline_can_order(timeline_of(engine), pending->arrival.moment, steps->limit))
            schedule_note_gap(engine->schedule, GAP_FAILED_STEP,
                              engine->ranks[pending->change.rank].where);
    }
}

static bool can_end_before(struct explorer *explorer, struct moment limit)
{
    for (size_t at = 0; at < explorer->endings.count; at++) {
        if (timeline_can_order(&explorer->timeline, explorer->endings.items[at].moment, limit))
            return true;
    }
    return false;
}

/* The simulator could put a tie on either side of a step's end, so only one that must be stays. */
static void put_in_order(struct engine *engine, struct moment first, struct moment second)
{
    bool ties = !timeline_can_order(timeline_of(engine), first, second);
    explorer_require(engine, ties ? moment_or_tie(first) : first, second);
}

/* All that is due in the nanosecond of a timed limit happens within the step. */
static struct moment first_moment_after(const struct explored_steps *steps)
{
    bool timed = steps->has_limit && !steps->stopped;
    return moment_plus(steps->limit, timed ? NANOSECOND - FRACTIONS : 0);
}

static bool can_end_after(struct explorer *explorer, struct moment limit)
{
    size_t trial = timeline_begin_trial(&explorer->timeline);
    bool possible = true;
    for (size_t at = 0; possible && at < explorer->endings.count; at++)
        possible = timeline_order(&explorer->timeline, limit, explorer->endings.items[at].moment);
    timeline_roll_back(&explorer->timeline, trial);
    return possible;
}

bool explored_steps_admit(struct rank *rank, size_t *position)
{
    struct engine *engine = rank->engine;
    struct explorer *explorer = explorer_of(engine);
    struct explored_steps *steps = steps_of(engine);
    *position = NO_POSITION;
    if (engine->steps.phase != STEP_UNDER_WAY || !explorer->endings.count)
        return true;
    if (rank == &steps->monitor)
        return !steps->stopped;
    if (explored(rank)->held_back || (steps->has_limit && !can_end_before(explorer, steps->limit)))
        return false;
    /* Once the world is over, only a wait for a later message is still worth anything. */
    if (steps->for_good && !explorer->deferred.count)
        return false;
    if (explored(rank)->deferred)
        return true;
    bool either = steps->has_limit && can_end_after(explorer, first_moment_after(steps));
    struct choice offer = explore_offer(rank, CHOICE_STEP, 1 + either);
    offer.has_extra = !either && steps->may_stop && !steps->stopped;
    if (!either && !offer.has_extra)
        return true;
    size_t place = engine->schedule->position;
    explored(rank)->held_back = explore_ask(engine, offer)->chosen;
    if (offer.has_extra && place < MOST_CHOICES && !engine->failed)
        *position = place;
    return !explored(rank)->held_back;
}

void explored_steps_note(struct rank *rank, size_t position)
{
    struct engine *engine = rank->engine;
    struct explored_steps *steps = steps_of(engine);
    struct moment moment = explored(rank)->clock;
    if (engine->steps.phase != STEP_UNDER_WAY || rank == &steps->monitor)
        return;
    if (steps->has_limit)
        put_in_order(engine, moment, steps->limit);
    if (!steps->stopped && (steps->may_stop || !steps->has_limit))
        APPEND(engine, steps->events, (struct step_event){moment, position});
}

/* With no limit and no stop, the step ends with the last thing that happened in it. */
static void find_end(struct engine *engine)
{
    struct explored_steps *steps = steps_of(engine);
    steps->limit = steps->now;
    steps->shown_limit = steps->shown;
    for (size_t at = 0; at < steps->events.count; at++)
        steps->limit =
            timeline_later(timeline_of(engine), steps->limit, steps->events.items[at].moment);
    for (uint32_t at = 0; at < engine->size; at++) {
        nanos shown = explorer_of(engine)->ranks[at].shown;
        steps->shown_limit = shown > steps->shown_limit ? shown : steps->shown_limit;
    }
}

/* The simulator is idle only once each message has arrived, even if no rank takes it. */
static void await_arrivals(struct engine *engine)
{
    struct explorer *explorer = explorer_of(engine);
    struct explored_steps *steps = steps_of(engine);
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&explorer->arrivals, entry));) {
        const struct arrival *arrival = entry->pointer;
        if (!arrival || arrival->gone || arrival->held_for_ever)
            continue;
        steps->limit = timeline_later(&explorer->timeline, steps->limit, arrival->moment);
        nanos shown = instant_nanos(timeline_latest(&explorer->timeline, arrival->moment));
        steps->shown_limit = shown > steps->shown_limit ? shown : steps->shown_limit;
    }
}

/* A failure or a broken invariant ends the world at once, though another rank might have failed or
 * changed first. */
static void check_failure(struct engine *engine)
{
    size_t at = 0;
    for (struct rank *rank; (rank = next_blocked(engine, &at));) {
        endings_find(rank);
        if (can_end_before(explorer_of(engine), steps_of(engine)->limit))
            schedule_note_gap(engine->schedule, GAP_FAILED_STEP, rank->where);
    }
}

static void put_events_before_the_stop(struct engine *engine)
{
    struct explored_steps *steps = steps_of(engine);
    const struct step_event *events = steps->events.items;
    for (size_t at = 0; at < steps->events.count; at++) {
        if (events[at].position != NO_POSITION &&
            timeline_can_order(timeline_of(engine), steps->limit, events[at].moment))
            engine->schedule->trail[events[at].position].extra_wanted = true;
    }
    for (size_t at = steps->events.count; at-- > 0 && !explore_gave_up(engine);)
        put_in_order(engine, events[at].moment, steps->limit);
}

bool explored_steps_end(struct engine *engine)
{
    struct explorer *explorer = explorer_of(engine);
    struct explored_steps *steps = steps_of(engine);
    bool reached = steps->has_limit;
    if (!reached) {
        find_end(engine);
        await_arrivals(engine);
    }
    if (steps->for_good)
        check_failure(engine);
    if (steps->stopped && !steps->for_good)
        put_events_before_the_stop(engine);
    /* A change that follows the stop belongs to the run in which its rank was held back. */
    if (explorer->deferred.count || (steps->changes.count && !steps->for_good))
        explorer_prune(engine);
    size_t at = 0;
    engine->steps.at_rest = true;
    for (struct rank *rank; !steps->for_good && (rank = next_blocked(engine, &at));) {
        endings_find(rank);
        engine->steps.at_rest &= !explorer->endings.count;
        if (!reached && explorer->endings.count)
            explorer_prune(engine);
        for (size_t each = 0; each < explorer->endings.count; each++)
            put_in_order(engine, first_moment_after(steps), explorer->endings.items[each].moment);
    }
    steps->events.count = 0;
    steps->now = steps->limit;
    steps->shown = engine->now = steps->shown_limit;
    for (uint32_t id = 0; id < engine->size; id++) {
        struct explored_rank *state = &explorer->ranks[id];
        if (engine->ranks[id].state == RANK_RETURNED || steps->for_good)
            continue;
        state->clock = steps->now;
        state->shown = state->shown > steps->shown ? state->shown : steps->shown;
        state->clock_is_own = false;
    }
    return reached;
}

void explored_steps_order(struct engine *engine, struct change change)
{
    struct explorer *explorer = explorer_of(engine);
    struct explored_steps *steps = steps_of(engine);
    struct explored_rank *state = &explorer->ranks[change.rank];
    struct arrival arrival = {
        .moment = state->clock, .serial = steps->changes_made++, .stamp = explorer->stamps++};
    struct digest published = change.crashed ? (struct digest){0} : state->past.published;
    state->clock_is_own = false;
    APPEND(engine, steps->changes, (struct pending_change){change, arrival, published});
    races_check_change(&steps->monitor, &arrival);
    waits_mark_stale(&steps->monitor);
}

void explored_steps_take(struct engine *engine, uint32_t rank)
{
    struct explored_steps *steps = steps_of(engine);
    struct pending_change *change = steps->changes.items;
    while (change->change.rank != rank)
        change++;
    steps_add_change(engine, change->change);
    explorer_of(engine)->ranks[rank].past.shown_to_script = change->published;
    digest_add(&steps->changes_shown, rank);
    digest_add_digest(&steps->changes_shown, change->published);
    /* A rank that has crashed may be in its next life by now. */
    if (!change->change.crashed) {
        struct explored_rank *state = explorer_of(engine)->running =
            &explorer_of(engine)->ranks[rank];
        state->shown = engine->now = state->shown > engine->now ? state->shown : engine->now;
    }
    size_t behind = --steps->changes.count - (size_t)(change - steps->changes.items);
    memmove(change, change + 1, behind * sizeof *change);
    waits_mark_stale(&steps->monitor);
}

void explored_steps_resume(struct rank *rank)
{
    struct explored_rank *state = explored(rank);
    if (rank->restarting) {
        schedule_note_gap(rank->engine->schedule, GAP_RESTART, rank->where);
        return;
    }
    state->blocked = WAITING;
    state->has_deadline = true;
    state->deadline = state->clock;
    state->shown_deadline = state->shown;
    waits_mark_stale(rank);
}

struct window explored_window(const struct engine *engine, const struct fault *fault)
{
    const struct pair_entry *entry = pair_map_find(&steps_of(engine)->windows, fault->number, 0);
    if (entry && entry->pointer)
        return *(const struct window *)entry->pointer;
    return (struct window){{moment_at(0), fault->start}, {moment_at(0), fault->end}};
}

void explored_steps_change_fault(struct engine *engine, struct fault *fault)
{
    struct explored_steps *steps = steps_of(engine);
    struct window window = explored_window(engine, fault);
    if (fault->stopped) {
        window.end = (struct edge){steps->now, 0};
    } else if (fault->start == engine->now) {
        window.start = (struct edge){steps->now, 0};
        if (fault->from_now && fault->end != NEVER)
            window.end = (struct edge){steps->now, fault->end - fault->start};
    }
    *(struct window *)explorer_obtain(engine, &steps->windows, fault->number, 0, sizeof window) =
        window;
    if (fault->kind == FAULT_PARTITION)
        arrivals_retime(engine, fault);
    struct rank *rank = fault->kind >= FAULT_PAUSE ? engine_rank(engine, fault->rank) : NULL;
    if (!rank)
        return;
    struct explored_rank *state = explored(rank);
    if (rank->tasks_made && fault->kind == FAULT_PAUSE)
        schedule_note_gap(engine->schedule, GAP_TASKS, fault->where);
    if (fault->kind == FAULT_CRASH && state->crash &&
        (fault->stopped || fault->start < state->crash->start))
        state->crash = NULL;
    if (state->paused && fault->stopped) {
        state->pause_end =
            explorer_timer(engine, explorer_after(steps->now, 0, 0),
                           tie_key(engine, TIE_RESUME, rank->id, engine->steps.count));
        state->shown_pause_end = state->shown;
    }
    waits_mark_stale(rank);
}
