/* The explorer as the engine's strategy: its answers, its loop, and the end of a world. */
#include "explorer.h"

#include "engine/net/links.h"

/* Daemons that keep each other busy in no time could go on for ever before the end. */
enum { MOST_STEPS_AFTER_END = 10000, MOST_WORK_AFTER_END = 1 << 22 };

/* A delay's range is not chosen here, but widens the arrival that follows. */
static uint64_t answer(struct engine *engine, const struct question *question)
{
    struct explorer *explorer = explorer_of(engine);
    if (question->kind == CHOICE_DELAY)
        explorer->delay_span = nanos_add(explorer->delay_span, (nanos)question->options - 1);
    if (question->kind == CHOICE_DELAY || question->kind == CHOICE_LATENCY)
        return 0;
    uint64_t chosen = explore_answer(engine, question, question->options);
    if (question->kind == CHOICE_CHOOSE && engine->current) {
        struct rank_call call = {.kind = CALL_CHOOSE, .facts = {question->options}};
        checkpoints_note_call(engine->current, &call);
        checkpoints_note_answer(engine->current, chosen);
    }
    if (engine->schedule->mode == MODE_RECORD)
        recording_put(engine, question_key(engine, &explorer->counts, question), chosen);
    return chosen;
}

static void check_timeline(struct engine *engine)
{
    const struct timeline *timeline = timeline_of(engine);
    if (timeline->out_of_memory)
        engine_out_of_memory(engine);
    if (!timeline->too_large)
        return;
    schedule_note_gap(engine->schedule, GAP_TOO_LARGE, NO_SITE);
    explorer_prune(engine);
}

static bool advance(struct engine *engine)
{
    struct explorer *explorer = explorer_of(engine);
    races_check_deaths(engine);
    for (size_t at = 0; at < explorer->stale.count; at++) {
        struct explored_rank *state = explorer->stale.items[at];
        if (state->rank)
            waits_arm(state->rank);
        state->stale = false;
    }
    explorer->stale.count = 0;
    explorer->steps++;
    races_prune_hopeless(engine);
    bool moves = engine->timers.count;
    if (moves && !engine->failed && !explore_gave_up(engine)) {
        struct timer *timer = timers_pop(&engine->timers);
        timer->fire(engine, timer);
    }
    check_timeline(engine);
    return moves;
}

static void note_end(struct engine *engine)
{
    struct explorer *explorer = explorer_of(engine);
    bool has_daemons = engine_registry(engine)->daemon;
    for (struct rank *rank = engine->ranks; rank < engine->ranks + engine->size; rank++) {
        has_daemons |= rank->daemon;
        waits_mark_all_stale(rank);
    }
    for (const struct rank *rank = engine->ranks; rank < engine->ranks + engine->size; rank++) {
        const struct explored_rank *state = explored(rank);
        if (!rank->daemon && has_daemons)
            explorer->end = timeline_later(&explorer->timeline, explorer->end, state->clock);
        if (!rank->daemon && state->shown > explorer->shown_end)
            explorer->shown_end = state->shown;
    }
    explorer->end = moment_plus(
        timeline_later(&explorer->timeline, explorer->end, explorer->script.now), LEAST_STEP);
    if (explorer->script.shown > explorer->shown_end)
        explorer->shown_end = explorer->script.shown;
    explorer->ended = true;
    explorer->work_before_end = explorer->timeline.work;
}

/* Daemons do all that they could have done by the time that the last other rank ends. */
static bool lingers(struct engine *engine)
{
    struct explorer *explorer = explorer_of(engine);
    if (!explorer->ended)
        note_end(engine);
    while (!engine->ready && !engine->steps.changes.count && !engine->failed &&
           !explore_gave_up(engine)) {
        if (explorer->steps_after_end++ == MOST_STEPS_AFTER_END) {
            const struct rank *watcher = races_find_watcher(engine);
            if (watcher)
                schedule_note_gap(engine->schedule, GAP_ENDLESS, watcher->where);
            return false;
        }
        /* Each of their messages is dearer than the last to fit in before the end. */
        if (explorer->timeline.work - explorer->work_before_end > MOST_WORK_AFTER_END) {
            schedule_note_gap(engine->schedule, GAP_BUSY_DAEMONS, NO_SITE);
            return false;
        }
        if (!advance(engine))
            return false;
    }
    return true;
}

/* A daemon's failure counts only if it can come before the end, so the recording puts it there. */
static void record(struct engine *engine)
{
    struct explorer *explorer = explorer_of(engine);
    struct timeline *timeline = &explorer->timeline;
    /* The last ordinary rank's last event. A tie with it would leave their order open. */
    struct moment last = moment_plus(explorer->end, -LEAST_STEP);
    for (const struct rank *rank = engine->ranks; rank < engine->ranks + engine->size; rank++) {
        if (explorer->ended && rank->daemon && rank->state == RANK_FAILED &&
            timeline_can_order(timeline, explored(rank)->clock, last))
            explorer_require(engine, explored(rank)->clock, last);
    }
    for (size_t at = 0; at < explorer->timings.count; at++) {
        const struct timing *timing = &explorer->timings.items[at];
        instant time = timeline_latest(timeline, timing->moment);
        nanos latency =
            instant_nanos(time) - instant_nanos(timeline_latest(timeline, timing->base));
        int64_t value = latency < timing->longest ? latency : timing->longest;
        recording_put(engine, timing->key, timing->longest < 0 ? instant_fraction(time) : value);
    }
}

static void note_call(struct rank *rank, const struct rank_call *call)
{
    struct explored_rank *state = explored(rank);
    checkpoints_note_call(rank, call);
    if (call->kind != CALL_RECORD && call->kind != CALL_PUBLISH && call->kind != CALL_RESULT)
        return;
    state->output = state->unsure;
    state->output_where = rank->where;
    state->clock_is_own = false;
}

/* Daemons are run as far as they could get, which shows every error but not every report. */
static void check_daemons(struct engine *engine)
{
    struct explorer *explorer = explorer_of(engine);
    for (uint32_t at = 0; explorer->ended && at < engine->size; at++) {
        const struct explored_rank *state = &explorer->ranks[at];
        if (engine->ranks[at].daemon && state->output.unknown &&
            timeline_can_order(&explorer->timeline, moment_or_tie(explorer->end), state->output))
            schedule_note_gap(engine->schedule, GAP_DAEMON_OUTPUT, state->output_where);
    }
}

/* For the report: a message that is held has arrived, or is on its way. */
static void release_held(struct engine *engine)
{
    for (struct rank *rank = engine->ranks; rank < engine->ranks + engine->size; rank++) {
        struct explored_rank *state = explored(rank);
        for (size_t at = 0; at < state->held.count; at++)
            mailbox_put(&rank->inbox, state->held.items[at]);
        state->held.count = 0;
        for (ranklab_message *message = rank->inbox.oldest; message && engine->settings.stepped;
             message = message->arrival.newer) {
            if (arrival_of(engine, envelope_of(message))->held_for_ever)
                envelope_of(message)->due = NEVER;
        }
    }
}

static void end(struct engine *engine)
{
    struct explorer *explorer = explorer_of(engine);
    races_check_deaths(engine);
    if (explorer->deferred.count)
        explorer_prune(engine);
    check_daemons(engine);
    release_held(engine);
    engine->now = explorer->shown_end;
    for (uint32_t at = 0; !explorer->ended && at < engine->size; at++)
        engine->now =
            explorer->ranks[at].shown > engine->now ? explorer->ranks[at].shown : engine->now;
    check_timeline(engine);
}

static bool has_arrived(struct rank *rank, const ranklab_message *message)
{
    struct engine *engine = rank->engine;
    schedule_note_gap(engine->schedule, GAP_PENDING, rank->where);
    return message &&
           timeline_latest(timeline_of(engine), arrival_of(engine, envelope_of(message))->moment) <=
               timeline_latest(timeline_of(engine), explored(rank)->clock);
}

static void release(struct engine *engine)
{
    struct explorer *explorer = explorer_of(engine);
    if (explorer->timings.count && !engine->failed)
        record(engine);
    for (struct explored_rank *state = explorer->ranks; state <= explorer->ranks + engine->size;
         state++) {
        for (size_t at = 0; at < state->kept.count; at++)
            links_free_message(engine, state->kept.items[at]);
        for (size_t at = 0; at < state->held.count; at++)
            links_free_message(engine, state->held.items[at]);
        free(state->held.items);
        free(state->kept.items);
        free(state->postings.items);
        free(state->watches.items);
    }
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&explorer->links, entry));) {
        if (entry->pointer)
            free(((struct explored_link *)entry->pointer)->news.items);
    }
    pair_map_free_values(&explorer->links);
    pair_map_free_values(&explorer->arrivals);
    pair_map_free_values(&explorer->completions);
    pair_map_free_values(&explorer->announcements);
    pair_map_clear(&explorer->misses);
    pair_map_clear(&explorer->counts);
    for (size_t at = 0; at < explorer->helpers.count; at++)
        free(explorer->helpers.items[at]);
    free(explorer->helpers.items);
    free(explorer->heads.items);
    free(explorer->script.events.items);
    free(explorer->script.changes.items);
    free(explorer->script.monitor_state.watches.items);
    pair_map_free_values(&explorer->script.windows);
    free(explorer->timings.items);
    free(explorer->endings.items);
    free(explorer->stale.items);
    free(explorer->died.items);
    free(explorer->deferred.items);
    timeline_close(&explorer->timeline);
    free(explorer);
}

bool explorer_attach(struct engine *engine)
{
    static const struct timekeeper timekeeper = {.carry = arrivals_carry,
                                                 .sent_in_window = arrivals_sent_in_window,
                                                 .keep = arrivals_keep,
                                                 .has_arrived = has_arrived,
                                                 .start = waits_start,
                                                 .park = waits_park,
                                                 .post = postings_add,
                                                 .cancel = postings_cancel,
                                                 .add_task = helpers_add_task,
                                                 .end_task = helpers_end_task,
                                                 .end_life = helpers_end_life,
                                                 .begin_step = explored_steps_begin,
                                                 .stop_step = explored_steps_stop,
                                                 .end_step = explored_steps_end,
                                                 .order_change = explored_steps_order,
                                                 .resume = explored_steps_resume,
                                                 .change_fault = explored_steps_change_fault};
    static const struct strategy strategy = {.explores = true,
                                             .timekeeper = &timekeeper,
                                             .choose = answer,
                                             .advance = advance,
                                             .note = arrivals_note,
                                             .note_call = note_call,
                                             .begin_wait = waits_begin,
                                             .arbitrate = waits_arbitrate,
                                             .gave_up = explore_gave_up,
                                             .lingers = lingers,
                                             .end = end,
                                             .free = release};
    struct explorer *explorer = engine->strategy_state =
        calloc(1, sizeof *explorer + (engine->size + 1) * sizeof explorer->ranks[0]);
    if (!explorer)
        return false;
    engine->strategy = &strategy;
    explorer->running = explorer->ranks;
    explored_steps_open(engine);
    checkpoints_open(engine);
    for (uint32_t at = 0; at <= engine->size; at++) { /* with the registry */
        explorer->ranks[at].rank = &engine->ranks[at];
        engine->ranks[at].strategy_state = &explorer->ranks[at];
    }
    return timeline_open(&explorer->timeline);
}
