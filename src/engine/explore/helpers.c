/* What has a clock besides the ranks: their tasks, and a chooser for each posted wildcard. */
#include "explorer.h"

struct chooser {
    struct explored_rank state;
    struct rank rank;
};

static struct explored_rank *adopt(struct explored_rank *state, struct rank *rank)
{
    struct explorer *explorer = explorer_of(rank->engine);
    struct explored_rank *owner = explored(rank->owner);
    *state = (struct explored_rank){.rank = rank,
                                    .clock = explorer->running->clock,
                                    .shown = explorer->running->shown,
                                    .early_position = NO_POSITION};
    explorer->running->clock_is_own = false;
    rank->strategy_state = state;
    owner->helpers++;
    owner->had_helpers = true;
    return state;
}

static void *allocate(struct engine *engine, size_t size)
{
    struct explorer *explorer = explorer_of(engine);
    struct explored_rank **place = engine_checked(engine, VECTOR_PUSH(explorer->helpers));
    if (place && !(*place = engine_checked(engine, calloc(1, size))))
        explorer->helpers.count--;
    return place ? *place : NULL;
}

struct rank *helper_add_chooser(const struct request *request, struct moment posted)
{
    const struct rank *rank = request->rank;
    struct chooser *chooser = allocate(rank->engine, sizeof *chooser);
    if (!chooser)
        return NULL;
    chooser->rank = (struct rank){
        .engine = rank->engine,
        .owner = rank->owner,
        .wait = {.match = request->match, .timeout = 1, .activity = ACTIVITY_RECV_ANY},
        .where = request->where,
        .id = rank->id,
        .restarts = rank->restarts};
    adopt(&chooser->state, &chooser->rank);
    chooser->state.clock = chooser->state.start = posted;
    chooser->state.chooses_for = request->number + 1;
    chooser->state.blocked = WAITING;
    return &chooser->rank;
}

void helper_end(struct rank *rank)
{
    struct explored_rank *state = explored(rank);
    if (state->deferred)
        explorer_prune(rank->engine);
    timers_cancel(&rank->engine->timers, &rank->timer);
    explored(rank->owner)->helpers--;
    state->blocked = UNBLOCKED;
    state->rank = NULL;
}

/* The search does not order a task's sends against its rank's others, nor stop it in a pause. */
static const struct fault *find_unvaried_fault(const struct rank *rank)
{
    const struct faults *faults = rank->engine->faults;
    for (size_t at = 0; faults && at < faults->list.count; at++) {
        const struct fault *fault = faults->list.items[at];
        if (fault->kind == FAULT_PAUSE ? fault->rank == rank->id
                                       : fault->kind == FAULT_DELAY || fault->nth)
            return fault;
    }
    return NULL;
}

static void start(struct task *task, struct moment earliest)
{
    struct explored_rank *state = explored(&task->rank);
    if (!state)
        return;
    state->deadline = timeline_later(timeline_of(task->rank.engine), state->clock, earliest);
    state->shown_deadline =
        task->rank.owner == engine_registry(task->rank.engine) ? 0 : task->rank.engine->now;
    state->has_deadline = true;
    state->blocked = STARTING;
    waits_mark_stale(&task->rank);
}

/* The search does not order such a message against the others of its link. */
void helpers_note_hand_over(struct engine *engine, const struct envelope *envelope)
{
    bool unvaried = engine->settings.bandwidth > 0;
    for (size_t at = 0; engine->faults && at < engine->faults->list.count; at++) {
        const struct fault *fault = engine->faults->list.items[at];
        unvaried |= (fault->kind == FAULT_DELAY || fault->nth) &&
                    fault_joins(fault, envelope->from, envelope->to);
    }
    if (unvaried)
        schedule_note_gap(engine->schedule, GAP_TASKS, envelope->where);
}

void helpers_add_task(struct task *task, const struct task *after)
{
    struct rank *rank = &task->rank;
    struct engine *engine = rank->engine;
    bool of_registry = rank->owner == engine_registry(engine);
    explorer_of(engine)->had_tasks = true;
    if (!of_registry && rank->owner->tasks_made == 1 &&
        (engine->settings.bandwidth > 0 || find_unvaried_fault(rank)))
        schedule_note_gap(engine->schedule, GAP_TASKS, task->request.where);
    struct explored_rank *state = allocate(engine, sizeof *state);
    if (!state)
        return;
    adopt(state, rank);
    if (of_registry) { /* a rank with an earlier clock may need it yet */
        state->clock = moment_at(0);
        state->shown = 0;
    }
    if (!task->predecessor)
        start(task, after ? explored(&after->rank)->clock : state->clock);
}

void helpers_end_task(struct task *task)
{
    struct rank *rank = &task->rank;
    struct explored_rank *state = explored(rank), *owner = explored(rank->owner);
    if (!state)
        return;
    postings_abandon(rank);
    helper_end(rank);
    if (rank->state != RANK_RETURNED)
        return;
    owner->tasks_end = timeline_later(timeline_of(rank->engine), owner->tasks_end, state->clock);
    arrivals_complete(rank->owner, completion_serial(&task->request), state->clock);
    if (task->successor)
        start(task->successor, state->clock);
}

void helpers_end_life(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct explored_rank *state = explored(rank);
    if (rank_is_dead(rank) && rank->tasks_made &&
        (rank->newest_task ||
         timeline_can_order(timeline_of(engine), state->clock, state->tasks_end)))
        schedule_note_gap(engine->schedule, GAP_TASKS, rank->where);
    checkpoints_end_life(rank);
    postings_abandon(rank);
}
