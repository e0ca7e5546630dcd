/* What each rank has done and been told since its last checkpoint, and the runs that this ends. */
#include "explorer.h"

/* Some runs go on past a known state, by default choices, to see whether they differ later. */
enum { FIRST_SAMPLES = 16, SAMPLE_INTERVAL = 64 };

void checkpoints_open(struct engine *engine)
{
    struct schedule *schedule = engine->schedule;
    struct explorer *explorer = explorer_of(engine);
    schedule->visits.first = schedule->visits.made;
    schedule->script_remembers = false;
    explorer->keeps_pasts = schedule->visits.wanted && schedule->mode == MODE_EXPLORE;
    explorer->timeline.visits = &schedule->visits;
    explorer->timeline.epoch = (uint32_t)schedule->visits.made;
    checkpoints_note_script(engine);
}

void checkpoints_note_script(struct engine *engine)
{
    const struct schedule *schedule = engine->schedule;
    struct explorer *explorer = explorer_of(engine);
    if (!explorer->keeps_pasts)
        return;
    digest_add(&explorer->script_past, schedule->worlds);
    for (; explorer->script_position < schedule->position; explorer->script_position++)
        digest_add(&explorer->script_past, schedule->trail[explorer->script_position].chosen);
}

static bool keeps_pasts(struct engine *engine)
{
    struct visits *visits = &engine->schedule->visits;
    if (engine->clock_was_read && !visits->include_clock) {
        visits->include_clock = true;
        visits_forget(visits);
        explorer_of(engine)->keeps_pasts = false;
    }
    return explorer_of(engine)->keeps_pasts;
}

/* Tasks, programs and a script between its steps have state that no checkpoint covers. */
static bool is_comparable(struct engine *engine)
{
    return engine->steps.phase == STEP_NONE && !explorer_of(engine)->had_tasks && !engine->proxies;
}

static bool is_new_ground(const struct schedule *schedule)
{
    return schedule->position == schedule->length && schedule->position >= schedule->part_length &&
           !schedule->overflowed;
}

static void compare(struct rank *rank, struct digest call)
{
    struct engine *engine = rank->engine;
    struct schedule *schedule = engine->schedule;
    const struct past *past = &explored(rank)->past;
    if (!past->checkpoint || !is_new_ground(schedule) || !is_comparable(engine))
        return;
    struct digest key = explorer_of(engine)->script_past;
    digest_add(&key, (uint64_t)rank->restarts << 32 | rank->id);
    digest_add_digest(&key, past->recent);
    digest_add_digest(&key, past->lasting);
    if (!visits_agree(&schedule->visits, key, call) && !schedule->omission.checkpoint)
        schedule->omission = (struct omission){past->checkpoint, rank->where, rank->id};
}

static void add_to_past(struct rank *rank, const struct rank_call *call)
{
    struct engine *engine = rank->engine;
    struct past *past = &explored(rank)->past;
    struct digest value = {0};
    digest_add_bytes(&value, call->bytes, call->length);
    struct digest made = value;
    digest_add(&made, call->kind);
    digest_add(&made, call->kind == CALL_RESULT || call->kind == CALL_END ? 0 : rank->where);
    for (size_t at = 0; at < sizeof call->facts / sizeof *call->facts; at++)
        digest_add(&made, call->facts[at]);
    compare(rank, made);
    if (call->kind == CALL_CHECKPOINT) {
        past->recent = (struct digest){0};
        past->checkpoint = rank->where;
        past->has_collective = false;
        if (engine->schedule->visits.include_clock)
            digest_add(&past->recent, (uint64_t)engine->now);
    } else if (call->kind == CALL_PUBLISH) {
        past->published = value;
    } else if (call->kind == CALL_RECORD || call->kind == CALL_RESULT) {
        digest_add(&value, call->kind);
        digest_add_digest(&past->lasting, value);
    } else if (call->kind == CALL_MISHAP) {
        digest_add_digest(&past->lasting, past->recent);
        digest_add_digest(&past->lasting, made);
    } else if (call->kind == CALL_COLLECTIVE) {
        past->has_collective = true;
        digest_add_digest(&past->lasting, made);
    }
    digest_add_digest(&past->recent, made);
}

/* Whether the wait will turn out to have an early timeout is not known yet. */
static bool has_open_timeout(struct engine *engine)
{
    for (uint32_t at = 0; engine->schedule->early_timeouts && at < engine->size; at++) {
        const struct explored_rank *state = explored(&engine->ranks[at]);
        if (state->blocked == WAITING && state->early_position != NO_POSITION &&
            !engine->schedule->trail[state->early_position].extra_wanted)
            return true;
    }
    return false;
}

/* The waits so far may have missed what the rest of the run would have sent to their ranks. */
static void end_at_known_state(struct engine *engine, uint64_t receivers)
{
    struct schedule *schedule = engine->schedule;
    for (struct choice *choice = schedule->trail; choice < schedule->trail + schedule->length;
         choice++)
        choice->extra_wanted |= choice->has_extra && (receivers & visits_bit_of(choice->rank)) &&
                                (choice->kind == CHOICE_MATCH || choice->kind == CHOICE_CHANGE);
    schedule->varied = schedule->length;
    if (schedule->visits.repeats > FIRST_SAMPLES && schedule->visits.repeats % SAMPLE_INTERVAL)
        explorer_prune(engine);
}

/* All other ranks must be at a wait that the explorer has yet to end. */
static bool can_visit(struct engine *engine)
{
    const struct explorer *explorer = explorer_of(engine);
    return is_comparable(engine) && !engine->ready && !engine->steps.changes.count &&
           !explorer->died.count && !explorer->deferred.count && !explorer->ended &&
           !explorer->had_failure && engine->schedule->visits.made < MOST_CHOICES;
}

static void visit(struct engine *engine)
{
    struct schedule *schedule = engine->schedule;
    struct visits *visits = &schedule->visits;
    if (visits->made == visits->path.count) {
        struct visit visit = {.position = schedule->position, .margin = NEVER};
        nanos width = 0;
        uint64_t receivers = 0;
        visit.reusable = keeps_pasts(engine) && is_new_ground(schedule) &&
                         schedule->state == SCHEDULE_SOUND && schedule->varied > schedule->length &&
                         state_key(engine, &visit.key, &width);
        if (visit.reusable && !has_open_timeout(engine) &&
            visits_cover(visits, visit.key, width, &receivers)) {
            end_at_known_state(engine, receivers);
            visit.reusable = false;
        }
        APPEND(engine, visits->path, visit);
    }
    if (!engine->failed)
        timeline_of(engine)->epoch = (uint32_t)++visits->made;
}

void checkpoints_note_call(struct rank *rank, const struct rank_call *call)
{
    struct engine *engine = rank->engine;
    if (explorer_of(engine)->keeps_pasts && keeps_pasts(engine) && !rank_is_task(rank))
        add_to_past(rank, call);
    if (call->kind != CALL_CHECKPOINT)
        return;
    engine->schedule->visits.wanted = true;
    if (can_visit(engine))
        visit(engine);
}

void checkpoints_note_wait(struct rank *rank, enum call_kind kind, const struct match *match,
                           double timeout)
{
    if (!explorer_of(rank->engine)->keeps_pasts)
        return;
    struct rank_call call = {
        .kind = kind,
        .facts = {match->context, match->any_tag ? 0 : match->tag,
                  (uint64_t)(match->any_source ? NOBODY : match->source) << 1 | match->any_tag},
        .bytes = &timeout,
        .length = sizeof timeout};
    checkpoints_note_call(rank, &call);
}

void checkpoints_note_answer(struct rank *rank, uint64_t answer)
{
    if (explorer_of(rank->engine)->keeps_pasts)
        digest_add(&explored(rank)->past.recent, answer);
}

void checkpoints_note_finding(struct rank *rank, const struct finding *found)
{
    uint64_t ending = found->complete | found->lost << 1 | found->expired << 2;
    if (!explorer_of(rank->engine)->keeps_pasts || !(ending || found->message))
        return;
    struct past *past = &explored(rank)->past;
    digest_add(&past->recent, (uint64_t)found->index << 3 | ending);
    if (found->message) {
        digest_add(&past->recent, found->message->source);
        digest_add(&past->recent, found->message->tag);
        digest_add_bytes(&past->recent, found->message->data, found->message->length);
    } else if (!found->complete && rank->wait.activity == ACTIVITY_WAIT_ALL) {
        /* The requests before this one keep results that the rank has yet to see. */
        digest_add_digest(&past->lasting, past->recent);
    }
}

void checkpoints_end_life(struct rank *rank)
{
    if (rank_is_task(rank))
        return;
    explorer_of(rank->engine)->had_failure |= rank->state == RANK_FAILED;
    if (rank->state != RANK_CRASHED)
        checkpoints_note_call(rank, &(struct rank_call){.kind = CALL_END, .facts = {rank->state}});
    struct past *past = &explored(rank)->past;
    /* A crash inside a collective ends the group's collectives in the next life. */
    if (rank->restarting && past->has_collective)
        digest_add_digest(&past->lasting, past->recent);
    past->recent = (struct digest){0};
    past->checkpoint = NO_SITE;
    past->has_collective = false;
}
