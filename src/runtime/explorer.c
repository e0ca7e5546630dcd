#include "explorer_state.h"

#include "faults.h"
#include "receive.h"
#include "requests.h"
#include "vector.h"

struct explorer *explorer_create(struct schedule *schedule, uint32_t size)
{
    struct explorer *explorer = calloc(1, sizeof *explorer + size * sizeof explorer->ranks[0]);
    if (!explorer)
        return NULL;
    explorer->schedule = schedule_retain(schedule);
    explorer->first_listed = NOBODY;
    explorer->resting_until = -1;
    explorer->candidates = calloc(size, sizeof(void *));
    if (explorer->candidates)
        return explorer;
    explorer_free(explorer);
    return NULL;
}

void explorer_free(struct explorer *explorer)
{
    if (!explorer)
        return;
    schedule_release(explorer->schedule);
    arena_clear(&explorer->arena);
    pair_map_clear(&explorer->last_taken);
    pair_map_clear(&explorer->missed);
    free(explorer->messages);
    free(explorer->candidates);
    free(explorer);
}

struct choice *explorer_ask(struct engine *engine, struct choice offer)
{
    static _Thread_local struct choice fallback;
    struct choice *choice = schedule_choose(engine->explorer->schedule, offer);
    return engine_checked(engine, choice) ? choice : &fallback;
}

static struct choice offer_of(const struct rank *rank, enum choice_kind kind, uint64_t options)
{
    return (struct choice){.where = rank->where,
                           .options = options,
                           .rank = rank->id,
                           .peer = NOBODY,
                           .usual_peer = NOBODY,
                           .kind = kind};
}

uint64_t explorer_choose(struct rank *rank, uint64_t options)
{
    return options > 1 ? explorer_ask(rank->engine, offer_of(rank, CHOICE_CHOOSE, options))->chosen
                       : 0;
}

bool explorer_choose_crash(struct rank *rank, enum activity before)
{
    struct schedule *schedule = rank->engine->explorer->schedule;
    if (schedule->crashes_used == schedule->crashes)
        return false;
    struct choice offer = offer_of(rank, CHOICE_CRASH, 2);
    offer.detail = before;
    bool crashes = explorer_ask(rank->engine, offer)->chosen;
    schedule->crashes_used += crashes;
    return crashes;
}

bool explorer_choose_fault(struct engine *engine, enum choice_kind kind, const struct fault *fault,
                           const struct envelope *envelope)
{
    struct choice offer = offer_of(engine_rank(engine, envelope->from), kind, 2);
    offer.where = envelope->where;
    offer.peer = envelope->to;
    offer.detail = fault->kind;
    return explorer_ask(engine, offer)->chosen;
}

const struct vector_clock *explorer_clock_of(const struct explorer *explorer, uint32_t rank)
{
    const struct explored_rank *state = &explorer->ranks[rank];
    return state->clock_epoch == explorer->epoch ? state->clock : NULL;
}

void explorer_sent(struct engine *engine, const struct envelope *envelope)
{
    struct explorer *explorer = engine->explorer;
    /* Dropped messages and news take serials too, and leave gaps. */
    while (explorer->message_count <= envelope->serial) {
        struct explored_message *messages =
            vector_extend(explorer->messages, explorer->message_count, &explorer->message_capacity,
                          sizeof *messages);
        if (!engine_checked(engine, messages))
            return;
        explorer->messages = messages;
        messages[explorer->message_count++] = (struct explored_message){
            explorer_clock_of(explorer, envelope->from), explorer->epoch, explorer->epoch};
    }
}

static bool lists(const struct senders *senders, uint32_t rank)
{
    for (size_t at = 0; at < senders->count; at++) {
        if (senders->ranks[at] == rank)
            return true;
    }
    return false;
}

void explorer_delivered(struct rank *rank, const ranklab_message *message)
{
    struct engine *engine = rank->engine;
    struct explorer *explorer = engine->explorer;
    if (engine->failed)
        return;
    struct explored_message *note = &explorer->messages[envelope_of(message)->serial];
    note->epoch = explorer->epoch;
    struct decision **link = &explorer->ranks[rank->id].decisions;
    uint64_t seen = *link ? vector_clock_get(note->clock, rank->id) : 0;
    while (*link && (*link)->epoch == explorer->epoch && (*link)->position >= seen) {
        struct decision *decision = *link;
        if (!match_accepts(&decision->match, message) ||
            lists(decision->senders, message->source)) {
            link = &decision->earlier;
            continue;
        }
        struct schedule *schedule = explorer->schedule;
        schedule->trail[decision->position].extra_wanted = true;
        if (engine->now - decision->time > schedule->patience)
            schedule->patience = engine->now - decision->time;
        *link = decision->earlier;
    }
}

bool explorer_has_surely_arrived(const struct explorer *explorer, const ranklab_message *message)
{
    const struct envelope *envelope = envelope_of(message);
    const struct pair_entry *last =
        pair_map_find(&explorer->last_taken, envelope->to, envelope->from);
    return explorer->messages[envelope->serial].epoch < explorer->epoch ||
           (last && last->number > envelope->serial);
}

void explorer_received(struct rank *rank, const ranklab_message *message)
{
    struct engine *engine = rank->engine;
    struct explorer *explorer = engine->explorer;
    struct explored_rank *state = &explorer->ranks[rank->id];
    uint32_t serial = envelope_of(message)->serial;
    struct pair_entry *last = pair_map_obtain(&explorer->last_taken, rank->id, message->source);
    if (!engine_checked(engine, last) || engine->failed)
        return;
    if (last->number <= serial)
        last->number = (uint64_t)serial + 1;
    if (state->early_position != NO_POSITION)
        explorer->schedule->trail[state->early_position].extra_wanted = true;
    const struct explored_message *note = &explorer->messages[serial];
    if (note->clock && note->clock_epoch == explorer->epoch) {
        state->clock =
            vector_clock_join(&explorer->arena, explorer_clock_of(explorer, rank->id), note->clock);
        state->clock_epoch = explorer->epoch;
    }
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
    struct match match = receive_match(rank);
    const ranklab_message *message =
        wait->request ? wait->request->message : mailbox_find(&rank->inbox, &match);
    return !message || !explorer_has_surely_arrived(explorer, message);
}

/* A timeout fires early at the call, so that what the rank does next races with
 * everything else. The option is wanted only where a message would have come. */
void explorer_begin_receive(struct rank *rank)
{
    struct explorer *explorer = rank->engine->explorer;
    struct explored_rank *state = &explorer->ranks[rank->id];
    state->verdict = VERDICT_NONE;
    state->passed_over = NULL;
    state->early_position = NO_POSITION;
    if (rank->engine->failed || !may_fire_early(rank))
        return;
    struct choice offer = offer_of(rank, CHOICE_EARLY, 1);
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

void explorer_before_timer(struct engine *engine, const struct timer *timer)
{
    struct explorer *explorer = engine->explorer;
    if (timer->brief) {
        /* A rank that polls for ever must not keep a fruitless wait alive. */
        nanos limit = 2 * explorer->schedule->patience + 16 * POLL_COST;
        if (engine->now - explorer->deferred_at > limit)
            prune_if_deferred(explorer);
    } else if (engine->now != explorer->epoch_start) {
        prune_if_deferred(explorer);
        explorer->epoch++;
        explorer->epoch_start = engine->now;
    }
}

void explorer_end_world(struct engine *engine)
{
    prune_if_deferred(engine->explorer);
}

void explorer_forget_prescriptions(struct engine *engine)
{
    struct schedule *schedule = engine->explorer->schedule;
    schedule->next_prescribed = schedule->prescribed_count;
}

bool explorer_gave_up(const struct engine *engine)
{
    return engine->explorer->schedule->state != SCHEDULE_SOUND;
}
