#include "explorer_state.h"

#include "base/vector.h"
#include "engine/match/receive.h"
#include "engine/match/requests.h"
#include "engine/warnings.h"

/* The most by which the cost of polls may part two timers that still count as a tie. */
#define MOST_DRIFT (32 * POLL_COST)

/* How many polls a rank may be away from a send that is still worth waiting for. */
enum { POLLS_OF_GRACE = 16 };

/* Daemons may still send what an explored receive could have taken. */
enum { TURNS_AFTER_END = 10000 };

void explorer_free(struct explorer *explorer)
{
    if (!explorer)
        return;
    schedule_release(explorer->schedule);
    arena_clear(&explorer->arena);
    pair_map_clear(&explorer->last_taken);
    pair_map_clear(&explorer->missed);
    pair_map_clear(&explorer->news);
    pair_map_free_values(&explorer->messages);
    free(explorer->candidates);
    free(explorer);
}

struct choice *explorer_ask(struct engine *engine, struct choice offer)
{
    static _Thread_local struct choice fallback;
    struct choice *choice = schedule_choose(engine->explorer->schedule, offer);
    return engine_checked(engine, choice) ? choice : &fallback;
}

struct choice explorer_offer(const struct rank *rank, enum choice_kind kind, uint64_t options)
{
    return (struct choice){.where = rank->where,
                           .options = options,
                           .rank = rank->id,
                           .peer = NOBODY,
                           .usual_peer = NOBODY,
                           .kind = kind};
}

static uint64_t answer(struct engine *engine, const struct question *question)
{
    struct schedule *schedule = engine->explorer->schedule;
    enum choice_kind kind = question->kind;
    if (kind == CHOICE_BIT)
        return SEEDED_STRATEGY.choose(engine, question);
    if (question->options < 2 ||
        (kind == CHOICE_CRASH && schedule->crashes_used == schedule->crashes))
        return 0;
    struct choice offer = {.where = question->where,
                           .options = kind == CHOICE_DELAY ? 2 : question->options,
                           .rank = question->rank,
                           .peer = question->peer,
                           .usual_peer = NOBODY,
                           .kind = kind,
                           .detail = question->detail};
    uint64_t chosen = explorer_ask(engine, offer)->chosen;
    schedule->crashes_used += kind == CHOICE_CRASH && chosen;
    return kind == CHOICE_DELAY ? chosen * (question->options - 1) : chosen;
}

const struct vector_clock *explorer_clock_of(const struct explorer *explorer, uint32_t rank)
{
    const struct explored_rank *state = &explorer->ranks[rank];
    return state->clock_epoch == explorer->epoch ? state->clock : NULL;
}

static void note_sent(struct engine *engine, const struct envelope *envelope)
{
    struct explorer *explorer = engine->explorer;
    struct pair_entry *entry = pair_map_obtain(&explorer->messages, envelope->serial, 0);
    struct explored_message *note = entry ? malloc(sizeof *note) : NULL;
    if (!engine_checked(engine, note) || !note)
        return;
    *note = (struct explored_message){explorer_clock_of(explorer, envelope->from), explorer->epoch,
                                      explorer->epoch};
    entry->pointer = note;
}

struct explored_message *explorer_note_of(const struct explorer *explorer,
                                          const struct envelope *envelope)
{
    static _Thread_local struct explored_message fallback;
    const struct pair_entry *entry = pair_map_find(&explorer->messages, envelope->serial, 0);
    return entry && entry->pointer ? entry->pointer : &fallback;
}

static void forget(struct engine *engine, const struct envelope *message)
{
    struct pair_map *messages = &engine->explorer->messages;
    struct pair_entry *entry = pair_map_find(messages, message->serial, 0);
    if (!entry)
        return;
    free(entry->pointer);
    pair_map_remove(messages, entry);
}

static bool lists(const struct senders *senders, uint32_t rank)
{
    for (size_t at = 0; at < senders->count; at++) {
        if (senders->ranks[at] == rank)
            return true;
    }
    return false;
}

static bool races_with(const struct decision *decision, uint32_t sender,
                       const struct envelope *message)
{
    if (lists(decision->senders, sender))
        return false;
    return message ? match_accepts(&decision->match, &(ranklab_message){.context = message->context,
                                                                        .tag = message->tag,
                                                                        .source = sender})
                   : decision->heeds_deaths && decision->match.source == sender;
}

/* Gives their extra option to the rank's receives that could have waited for this
 * message, or with NULL, for the news of the sender's death. */
static void find_races(struct engine *engine, uint32_t rank, uint32_t sender,
                       const struct vector_clock *clock, const struct envelope *message)
{
    struct explorer *explorer = engine->explorer;
    struct schedule *schedule = explorer->schedule;
    struct decision **link = &explorer->ranks[rank].decisions;
    uint64_t seen = *link ? vector_clock_get(clock, rank) : 0;
    while (*link && (*link)->epoch == explorer->epoch && (*link)->position >= seen) {
        struct decision *decision = *link;
        if (!races_with(decision, sender, message)) {
            link = &decision->earlier;
            continue;
        }
        schedule->trail[decision->position].extra_wanted = true;
        if (engine->now - decision->time > schedule->patience)
            schedule->patience = engine->now - decision->time;
        *link = decision->earlier;
    }
}

static void note_delivered(struct rank *rank, const struct envelope *message)
{
    struct engine *engine = rank->engine;
    if (engine->failed)
        return;
    struct explored_message *note = explorer_note_of(engine->explorer, message);
    note->epoch = engine->explorer->epoch;
    if (engine->faults)
        explorer_note_delivery(rank, message->from);
    find_races(engine, rank->id, message->from, note->clock, message);
}

static void note_death(struct rank *rank)
{
    struct engine *engine = rank->engine;
    const struct vector_clock *clock = explorer_clock_of(engine->explorer, rank->id);
    for (uint32_t other = 0; engine->explorer->watching && other < engine->size; other++)
        find_races(engine, other, rank->id, clock, NULL);
}

bool explorer_has_passed(const struct explorer *explorer, uint32_t rank, uint32_t sender,
                         uint32_t serial)
{
    const struct pair_entry *last = pair_map_find(&explorer->last_taken, rank, sender);
    return last && last->number > serial;
}

bool explorer_has_surely_arrived(const struct explorer *explorer, const ranklab_message *message)
{
    const struct envelope *envelope = envelope_of(message);
    return explorer_note_of(explorer, envelope)->epoch < explorer->epoch ||
           explorer_has_passed(explorer, envelope->to, envelope->from, envelope->serial);
}

void explorer_note_arrival(struct rank *rank, uint32_t sender, uint32_t serial)
{
    struct explorer *explorer = rank->engine->explorer;
    struct pair_entry *last = pair_map_obtain(&explorer->last_taken, rank->id, sender);
    if (engine_checked(rank->engine, last) && last->number <= serial)
        last->number = (uint64_t)serial + 1;
    size_t early = explorer->ranks[rank->id].early_position;
    if (early != NO_POSITION && !rank->engine->failed)
        explorer->schedule->trail[early].extra_wanted = true;
}

static void note_received(struct rank *rank, const struct envelope *message)
{
    struct engine *engine = rank->engine;
    struct explorer *explorer = engine->explorer;
    struct explored_rank *state = &explorer->ranks[rank->id];
    uint32_t serial = message->serial;
    explorer_note_arrival(rank, message->from, serial);
    if (engine->failed)
        return;
    const struct explored_message *note = explorer_note_of(explorer, message);
    if (note->clock && note->clock_epoch == explorer->epoch) {
        state->clock =
            vector_clock_join(&explorer->arena, explorer_clock_of(explorer, rank->id), note->clock);
        state->clock_epoch = explorer->epoch;
    }
    state->idle_polls = 0;
    forget(engine, message);
    if (explorer->arena.exhausted)
        engine_out_of_memory(engine);
}

static bool may_fire_early(struct rank *rank)
{
    const struct explorer *explorer = rank->engine->explorer;
    const struct wait *wait = &rank->wait;
    if (wait->timeout == 0 || wait->deadline == NEVER ||
        (wait->request && wait->request->sending) ||
        explorer->schedule->early_timeouts_used == explorer->schedule->early_timeouts)
        return false;
    return !explorer_has_sure_candidate(rank) && !explorer_is_sure_of_death(rank);
}

/* A timeout fires early at the call, so that what the rank does next races with
 * everything else. The option is wanted only where a message would have come. */
static void begin_wait(struct rank *rank)
{
    struct explorer *explorer = rank->engine->explorer;
    struct explored_rank *state = &explorer->ranks[rank->id];
    state->verdict = VERDICT_NONE;
    state->passed_over = NULL;
    state->restart_weighed = 0;
    state->early_position = NO_POSITION;
    const struct request *request = rank->wait.request;
    if (request && request->sending && rank->wait.timeout == 0 &&
        rank->engine->settings.eager_limit != UINT64_MAX)
        warning_add(rank->engine, (struct warning){.kind = WARNING_UNEXPLORED_SEND,
                                                   .rank = rank->id,
                                                   .where = rank->where});
    if (rank->engine->failed || !may_fire_early(rank))
        return;
    struct choice offer = explorer_offer(rank, CHOICE_EARLY, 1);
    offer.has_extra = true;
    offer.detail = rank->wait.activity;
    offer.peer = rank->wait.match.any_source ? NOBODY : rank->wait.match.source;
    state->early_position = explorer->schedule->position;
    if (!explorer_ask(rank->engine, offer)->chosen)
        return;
    explorer->schedule->early_timeouts_used++;
    state->verdict = VERDICT_MISS;
    rank->wait.expired = true;
}

static void prune_if_deferred(struct explorer *explorer)
{
    if (explorer->deferred && explorer->schedule->state == SCHEDULE_SOUND)
        explorer->schedule->state = SCHEDULE_PRUNED;
}

static void pass_poll(struct engine *engine, nanos due)
{
    struct explorer *explorer = engine->explorer;
    nanos drift = explorer->drift + (due - engine->now);
    explorer->drift = drift < MOST_DRIFT ? drift : MOST_DRIFT;
    /* A rank that polls for ever must not keep a fruitless wait alive. */
    if (due - explorer->deferred_at > 2 * explorer->schedule->patience + POLLS_OF_GRACE * POLL_COST)
        prune_if_deferred(explorer);
}

static void begin_epoch(struct explorer *explorer, nanos start)
{
    prune_if_deferred(explorer);
    explorer->epoch++;
    explorer->epoch_start = start;
    explorer->watching = false;
}

static void fire_timers(struct engine *engine)
{
    struct explorer *explorer = engine->explorer;
    struct timers *timers = &engine->timers;
    uint64_t epoch = explorer->epoch;
    for (nanos last = timers_next_due(timers); timers->count && timers_next_due(timers) <= last;) {
        nanos due = timers_next_due(timers);
        struct timer *timer = timers_pop(timers);
        if (explorer->epoch == epoch && timer->brief) {
            pass_poll(engine, due);
        } else if (explorer->epoch == epoch) {
            begin_epoch(explorer, due);
            last = nanos_add(due, explorer->drift);
        }
        engine->now = due;
        timer->fire(engine, timer);
    }
}

static bool advance(struct engine *engine)
{
    if (explorer_decide(engine))
        return true;
    if (!engine->timers.count)
        return false;
    fire_timers(engine);
    return true;
}

/* A daemon may finish a poll too, in case it then sends. */
static bool lingers(struct engine *engine)
{
    struct explorer *explorer = engine->explorer;
    if (explorer->turns_after_end++ > TURNS_AFTER_END)
        return false;
    while (!engine->ready && !engine->failed) {
        if (explorer_decide(engine))
            continue;
        if (!explorer->watching || !engine->timers.count || !engine->timers.heap[0].timer->brief ||
            explorer->polls_after_end++ >= POLLS_OF_GRACE)
            return false;
        fire_timers(engine);
    }
    return true;
}

static void end(struct engine *engine)
{
    prune_if_deferred(engine->explorer);
}

void explorer_forget_prescriptions(struct engine *engine)
{
    if (!engine->explorer)
        return;
    struct schedule *schedule = engine->explorer->schedule;
    schedule->next_prescribed = schedule->prescribed_count;
}

static bool gave_up(const struct engine *engine)
{
    return engine->explorer->schedule->state != SCHEDULE_SOUND;
}

static void note(struct engine *engine, enum step step, const struct envelope *envelope)
{
    if (envelope->kind != ENVELOPE_DATA) {
        if (step == STEP_DELIVERED)
            explorer_told(engine_rank(engine, envelope->to), envelope);
        else if (envelope->kind == ENVELOPE_DEATH)
            note_death(engine_rank(engine, envelope->from));
    } else if (step == STEP_SENT) {
        note_sent(engine, envelope);
    } else if (step == STEP_DELIVERED) {
        note_delivered(engine_rank(engine, envelope->to), envelope);
    } else if (step == STEP_RECEIVED) {
        note_received(engine_rank(engine, envelope->to), envelope);
    } else {
        forget(engine, envelope);
    }
}

bool explorer_attach(struct engine *engine, struct schedule *schedule)
{
    static const struct strategy strategy = {.choose = answer,
                                             .advance = advance,
                                             .note = note,
                                             .begin_wait = begin_wait,
                                             .arbitrate = explorer_arbitrate,
                                             .gave_up = gave_up,
                                             .lingers = lingers,
                                             .end = end};
    struct explorer *explorer = engine->explorer =
        calloc(1, sizeof *explorer + engine->size * sizeof explorer->ranks[0]);
    if (!explorer)
        return false;
    engine->strategy = &strategy;
    explorer->schedule = schedule_retain(schedule);
    explorer->first_listed = NOBODY;
    explorer->resting_until = -1;
    explorer->candidates = calloc(engine->size, sizeof(void *));
    return explorer->candidates;
}
