/* A rank's clock in an explored run: its start, its waits, and the faults that stop it. */
#include "explorer.h"

#include "engine/net/deaths.h"
#include "engine/rank_state.h"
#include "engine/ranks.h"
#include "engine/run_queue.h"

void waits_mark_stale(struct rank *rank)
{
    struct explored_rank *state = explored(rank);
    if (!state || !state->blocked || state->stale)
        return;
    state->stale = true;
    APPEND(rank->engine, explorer_of(rank->engine)->stale, state);
}

void waits_mark_all_stale(struct rank *rank)
{
    waits_mark_stale(rank);
    for (struct task *task = rank->newest_task; task; task = task->older)
        waits_mark_stale(&task->rank);
}

static struct interval at_time(nanos time)
{
    return explorer_after(moment_at(0), time, time);
}

void waits_start(struct rank *rank, nanos after)
{
    struct engine *engine = rank->engine;
    struct explored_rank *state = explored(rank);
    bool again = rank->state == RANK_CRASHED;
    state->blocked = after == NEVER && again ? UNBLOCKED : STARTING;
    state->paused = state->clock_is_own = false;
    state->collective = 0;
    state->has_deadline = after != NEVER;
    state->shown_deadline = nanos_add(state->shown, after);
    state->deadline = state->clock;
    if (state->has_deadline && (after || again || strategy_orders_starts(engine)))
        state->deadline =
            explorer_timer(engine, explorer_after(state->clock, after, after),
                           tie_key(engine, TIE_START, rank->id, rank->restarts + again));
    if (rank->restarting) {
        nanos now = engine->now;
        engine->now = state->shown_deadline;
        deaths_announce(rank, ENVELOPE_RESTART);
        engine->now = now;
    }
    waits_mark_stale(rank);
}

static void find_next_crash(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct explored_rank *state = explored(rank);
    if (!rank->faulted || (state->crash && !state->crash->matched && !state->crash->overdue))
        return;
    state->crash = NULL;
    struct fault_search search = faults_of(rank);
    for (struct fault *fault; (fault = fault_search_next(&search));) {
        if (fault->kind == FAULT_CRASH && fault->after_sends == UINT64_MAX && fault->start &&
            fault->start != NEVER && !fault->matched && !fault->overdue &&
            (!state->crash || fault->start < state->crash->start))
            state->crash = fault;
    }
    if (!state->crash)
        return;
    state->crash_moment =
        explorer_timer(engine, at_time(state->crash->start),
                       tie_key(engine, TIE_CRASH, rank->id, state->crash->stream));
    if (engine->steps.count && !rank->restarting)
        explorer_require(engine, state->clock, state->crash_moment);
}

/* A crash that falls due while its rank is dead does nothing. */
static void restart(struct rank *rank)
{
    struct explored_rank *state = explored(rank);
    struct choice offer = explore_offer(rank, CHOICE_LIFE, 2);
    offer.usual_outcome = OUTCOME_BEFORE;
    while (state->crash &&
           explorer_precedes(rank->engine, state->crash_moment, state->deadline, offer)) {
        state->crash->overdue = true;
        find_next_crash(rank);
    }
    rank->restarts++;
    rank->restarting = false;
    arrivals_sort_out(rank);
    rank_set_state(rank, RANK_UNSTARTED);
}

static bool begins_pause(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct explored_rank *state = explored(rank);
    struct fault_search search = faults_of(rank);
    for (struct fault *fault; (fault = fault_search_next(&search));) {
        if (fault->kind != FAULT_PAUSE ||
            !explorer_in_window(engine, state->clock, fault, explore_offer(rank, CHOICE_WINDOW, 2)))
            continue;
        fault->matched = state->paused = true;
        struct edge end = explored_window(engine, fault).end;
        state->shown_pause_end = fault->end;
        if (fault->end != NEVER)
            state->pause_end = explorer_timer(engine, explorer_after(end.base, end.span, end.span),
                                              tie_key(engine, TIE_PAUSE, rank->id, fault->end));
        rank_cancel_wait(rank);
        rank_set_state(rank, RANK_PAUSED);
        waits_mark_stale(rank);
        return true;
    }
    return false;
}

/* A receive looks at its inbox afresh, even if its timeout has passed meanwhile. */
static void look_again(struct rank *rank)
{
    struct explored_rank *state = explored(rank);
    struct choice offer = explore_offer(rank, CHOICE_WINDOW, 2);
    offer.detail = FAULT_PAUSE;
    offer.window_end = true;
    offer.usual_outcome = OUTCOME_BEFORE;
    state->start = state->clock;
    if (state->has_deadline &&
        explorer_precedes(rank->engine, state->deadline, state->clock, offer)) {
        state->start = moment_or_tie(state->clock);
        state->deadline = state->clock;
        state->shown_deadline = state->shown;
    }
    rank_park(rank);
}

/* The clock that code sees may lag or lead the unknown, but it keeps to the rank's own timers. */
static void move_clock(struct rank *rank, const struct ending *ending)
{
    struct explored_rank *state = explored(rank);
    struct timeline *timeline = timeline_of(rank->engine);
    nanos shown = instant_nanos(timeline_latest(timeline, ending->moment));
    /* A rank that the script resumes has no timer of its own. */
    bool is_own = state->clock_is_own || ending->moment.unknown != state->clock.unknown;
    if (ending->outcome == OUTCOME_TIMER) {
        shown = state->paused ? state->shown_pause_end : state->shown_deadline;
        state->clock = ending->moment;
    } else {
        shown =
            state->has_deadline && state->shown_deadline < shown ? state->shown_deadline : shown;
        state->clock = timeline_later(timeline, state->clock, ending->moment);
    }
    state->clock_is_own = is_own && ending->outcome == OUTCOME_TIMER && state->blocked == WAITING &&
                          rank->wait.activity != ACTIVITY_CANCEL && !rank->faulted &&
                          explorer_of(rank->engine)->endings.count == 1;
    state->shown = shown > state->shown ? shown : state->shown;
    rank->engine->now = state->shown;
    if (rank->engine->schedule->visits.include_clock)
        checkpoints_note_answer(rank, (uint64_t)state->shown);
}

/* A wait for any takes no request that completes before this, so a death or a crash gets there. */
static void record_look(struct rank *rank, const struct ending *ending)
{
    if (rank->wait.activity != ACTIVITY_WAIT_ANY || explored(rank)->blocked != WAITING)
        return;
    struct timing timing = {
        .key = tie_key(rank->engine, TIE_LOOK, rank->id, rank->waits),
        .moment = moment_plus(explored(rank)->clock, ending->looks_later ? 0 : LEAST_STEP),
        .longest = -1};
    explorer_record_later(rank->engine, timing);
}

/* Returns whether the rank's code goes on. */
static bool take_ending(struct rank *rank, const struct ending *picked, size_t position,
                        size_t step_position)
{
    struct ending ending = *picked;
    struct engine *engine = rank->engine;
    struct explored_rank *state = explored(rank);
    if (state->early_position != NO_POSITION && wait_receives(rank) && ending.peer != NOBODY &&
        timeline_can_order(timeline_of(engine), state->start, ending.moment))
        engine->schedule->trail[state->early_position].extra_wanted = true;
    explorer_of(engine)->running = state;
    if (rank->restarting)
        restart(rank);
    move_clock(rank, &ending);
    if (ending.looks_later)
        state->clock = endings_look(rank, picked);
    if (position != NO_POSITION)
        races_watch(rank, &ending, position);
    explored_steps_note(rank, step_position);
    if (rank == &explorer_of(engine)->script.monitor) {
        explored_steps_take(engine, ending.peer);
        return false;
    }
    if (state->chooses_for) {
        postings_flow(rank->owner, ending.message);
        return false;
    }
    if (rank->daemon && state->blocked == WAITING &&
        (ending.peer == NOBODY || engine->ranks[ending.peer].daemon))
        state->unsure = state->clock;
    if (ending.outcome == OUTCOME_CRASH) {
        record_look(rank, &ending);
        faults_crash(rank, state->crash);
        return false;
    }
    bool was_paused = state->paused;
    state->paused = false;
    if (rank->faulted && begins_pause(rank))
        return false;
    if (was_paused && wait_receives(rank)) {
        look_again(rank);
        return false;
    }
    record_look(rank, &ending);
    rank->wait.expired = ending.outcome == OUTCOME_TIMER;
    state->verdict = (struct finding){.message = ending.message,
                                      .index = ending.index,
                                      .complete = ending.outcome == OUTCOME_MESSAGE,
                                      .lost = ending.outcome == OUTCOME_DEATH,
                                      .expired = rank->wait.expired};
    state->decided = true;
    state->blocked = UNBLOCKED;
    return true;
}

static void fire(struct engine *engine, struct timer *timer)
{
    struct rank *rank = TIMER_OWNER(timer, struct rank);
    bool starting = explored(rank)->blocked == STARTING;
    size_t position = NO_POSITION, step_position = NO_POSITION;
    endings_find(rank);
    if (!explored_steps_admit(rank, &step_position))
        return;
    const struct ending *ending = engine->failed ? NULL : endings_decide(rank, &position);
    if (!ending || !take_ending(rank, ending, position, step_position))
        return;
    if (starting)
        rank_start(rank);
    else
        rank_wake(rank);
}

void waits_arm(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct explorer *explorer = explorer_of(engine);
    struct explored_rank *state = explored(rank);
    timers_cancel(&engine->timers, &rank->timer);
    if (!state->blocked)
        return;
    find_next_crash(rank);
    endings_find(rank);
    bool found = false;
    instant next = 0, now = timeline_latest(&explorer->timeline, state->clock);
    for (size_t at = 0; at < explorer->endings.count; at++) {
        const struct ending *ending = &explorer->endings.items[at];
        instant time = timeline_latest(&explorer->timeline, ending->moment);
        if (ending_is_passed_over(rank, ending))
            continue;
        next = !found || time < next ? time : next;
        found = true;
    }
    next = next < now || state->deferred ? now : next;
    rank->timer = (struct timer){.fire = fire, .tie = instant_fraction(next)};
    if (found)
        engine_arm(engine, &rank->timer, instant_nanos(next));
}

/* The timeout fires at the call, which is possible if nothing has come by then. */
static void offer_early_timeout(struct rank *rank, struct recording_key key)
{
    struct engine *engine = rank->engine;
    struct explorer *explorer = explorer_of(engine);
    struct schedule *schedule = engine->schedule;
    struct explored_rank *state = explored(rank);
    const struct wait *wait = &rank->wait;
    if (!wait_receives(rank) || wait->timeout == 0 || !state->has_deadline ||
        (wait->request && wait->request->kind == REQUEST_SEND) ||
        schedule->early_timeouts_used == schedule->early_timeouts)
        return;
    endings_find(rank);
    const struct ending *endings = explorer->endings.items;
    for (size_t at = 0; at < explorer->endings.count; at++) {
        if (!timeline_can_order(&explorer->timeline, state->clock, endings[at].moment))
            return;
    }
    struct choice offer = explore_offer(rank, CHOICE_EARLY, 1);
    offer.has_extra = true;
    offer.detail = wait->activity;
    offer.peer = wait->match.any_source ? NOBODY : wait->match.source;
    size_t position = schedule->position;
    if (!explore_ask(engine, offer)->chosen) {
        state->early_position = position < MOST_CHOICES && !engine->failed ? position : NO_POSITION;
        return;
    }
    schedule->early_timeouts_used++;
    for (size_t at = 0; at < explorer->endings.count; at++)
        explorer_require(engine, state->clock, endings[at].moment);
    races_watch(rank, &(struct ending){.moment = state->clock, .outcome = OUTCOME_TIMER},
                NO_POSITION);
    if (schedule->mode == MODE_RECORD)
        recording_put(engine, early_key(key), true);
    state->verdict = (struct finding){.expired = true};
    state->decided = true;
    state->clock_is_own = false;
}

static struct moment own_deadline(struct rank *rank, struct recording_key key)
{
    const struct explored_rank *state = explored(rank);
    nanos span = rank->wait.deadline - rank->engine->now;
    struct interval interval = explorer_after(state->clock, span, span);
    /* A run of empty polls needs only one unknown to move it among its ties. */
    if (state->clock_is_own && rank->wait.timeout == 0)
        interval.from = interval.to = moment_plus(state->clock, span * NANOSECOND);
    return explorer_timer(rank->engine, interval, key);
}

static struct moment shared_deadline(struct rank *rank, struct recording_key key,
                                     struct moment shared)
{
    struct moment moment =
        timeline_within_later(timeline_of(rank->engine), (struct interval){shared, shared},
                              explorer_after(explored(rank)->clock, 0, 0));
    explorer_record_later(rank->engine,
                          (struct timing){.key = key, .moment = moment, .longest = -1});
    return moment;
}

/* The waits of one call share its deadline. What is left of its timeout would not do, since
 * that is worked out from the clock that code sees. */
static struct moment collective_deadline(struct rank *rank, struct recording_key key)
{
    struct explored_rank *state = explored(rank);
    uint64_t mark = atomic_load(&rank->entry->mark);
    if (state->collective != mark) {
        state->collective = mark;
        return state->collective_deadline = own_deadline(rank, key);
    }
    return shared_deadline(rank, key, state->collective_deadline);
}

void waits_begin(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct explored_rank *state = explored(rank);
    struct recording_key key = tie_key(engine, TIE_WAIT, rank->id, rank->waits);
    /* What is left of a collective's timeout is worked out from the clock. */
    checkpoints_note_wait(rank, CALL_WAIT, &rank->wait.match,
                          rank->wait.activity == ACTIVITY_COLLECTIVE ? 0 : rank->wait.timeout);
    checkpoints_note_answer(rank, (uint64_t)rank->wait.count << 32 | rank->wait.activity);
    state->decided = false;
    state->early_position = NO_POSITION;
    state->start = state->clock;
    state->shown_deadline = rank->wait.deadline;
    state->has_deadline = rank->wait.deadline != NEVER;
    if (rank->wait.activity == ACTIVITY_CANCEL)
        state->deadline = explorer_timer(engine, explorer_after(state->clock, 0, 0), key);
    else if (state->has_deadline && rank->wait.resumed)
        state->deadline = shared_deadline(rank, key, state->deadline);
    else if (state->has_deadline)
        state->deadline = rank->wait.activity == ACTIVITY_COLLECTIVE
                              ? collective_deadline(rank, key)
                              : own_deadline(rank, key);
    state->blocked = WAITING;
    offer_early_timeout(rank, key);
    state->blocked = UNBLOCKED;
}

void waits_park(struct rank *rank)
{
    explored(rank)->blocked = WAITING;
    waits_mark_stale(rank);
}

/* A named receive whose message has come, and that nothing else can end, need not park. */
static struct finding arbitrate(struct rank *rank, struct finding found)
{
    struct engine *engine = rank->engine;
    struct explored_rank *state = explored(rank);
    struct timeline *timeline = timeline_of(engine);
    const struct request *request = rank->wait.request;
    if (state->decided) {
        /* A wait for all goes on from here. */
        state->decided = false;
        state->start = state->clock;
        return state->verdict;
    }
    if (request && (!request->open || (request->kind == REQUEST_SEND && !request->awaited)))
        return found;
    if (!found.message || rank->wait.activity == ACTIVITY_WAIT_ANY || rank->wait.match.any_source ||
        state->has_deadline || rank->faulted || engine->deaths || explorer_of(engine)->ended)
        return (struct finding){0};
    const struct arrival *arrival = arrival_of(engine, envelope_of(found.message));
    if (engine->steps.phase == STEP_UNDER_WAY || arrival->held_for_ever ||
        timeline_latest(timeline, arrival->moment) > timeline_latest(timeline, state->clock))
        return (struct finding){0};
    state->start = state->clock = timeline_later(timeline, state->clock, arrival->moment);
    state->clock_is_own = false;
    return found;
}

struct finding waits_arbitrate(struct rank *rank, struct finding found)
{
    found = arbitrate(rank, found);
    checkpoints_note_finding(rank, &found);
    return found;
}
