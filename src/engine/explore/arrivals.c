/* When messages and news arrive in an explored run: net/links.c, with unknowns for times. */
#include "explorer.h"

#include "engine/net/links.h"

struct arrival *arrival_of(struct engine *engine, const struct envelope *envelope)
{
    return explorer_obtain(engine, &explorer_of(engine)->arrivals, envelope->serial, 0,
                           sizeof(struct arrival));
}

struct explored_link *explored_link_of(struct engine *engine, uint32_t from, uint32_t to)
{
    return explorer_obtain(engine, &explorer_of(engine)->links, from, to,
                           sizeof(struct explored_link));
}

static struct announcement *announcement_of(struct engine *engine, const struct envelope *news)
{
    return explorer_obtain(engine, &explorer_of(engine)->announcements, news->serial, 0,
                           sizeof(struct announcement));
}

/* News is put on a link only when it is needed, long after it was announced. */
static struct announcement departure_of(struct engine *engine, const struct envelope *envelope)
{
    if (envelope->kind != ENVELOPE_DATA)
        return *announcement_of(engine, envelope);
    return (struct announcement){explorer_of(engine)->ranks[envelope->from].clock, engine->now};
}

static struct choice offer_about(const struct envelope *envelope)
{
    return (struct choice){.where = envelope->where,
                           .rank = envelope->from,
                           .peer = envelope->to,
                           .usual_peer = NOBODY};
}

bool arrivals_sent_in_window(struct engine *engine, const struct fault *fault,
                             const struct envelope *envelope)
{
    return explorer_in_window(engine, departure_of(engine, envelope).moment, fault,
                              offer_about(envelope));
}

/* When partitions let go of what falls due at `due`; -1 if none holds it. */
static nanos heal_time(struct engine *engine, const struct envelope *envelope, struct moment due)
{
    const uint32_t ends[] = {envelope->from, envelope->to};
    for (int way = 0; engine->faults && way < 2; way++) {
        struct fault_search search =
            fault_search_begin(&engine->faults->index, TOPIC_PARTITION, ends[way], ends[!way], 0);
        for (struct fault *fault; (fault = fault_search_next(&search));) {
            if (fault_joins(fault, ends[way], ends[!way]) &&
                explorer_in_window(engine, due, fault, offer_about(envelope))) {
                fault->matched = true;
                return faults_heal_time(engine, ends[0], ends[1], fault->end);
            }
        }
    }
    return -1;
}

/* When its last byte leaves. */
static struct moment transmit(struct engine *engine, struct explored_link *link,
                              const ranklab_message *message, struct moment sent)
{
    if (engine->settings.bandwidth <= 0 || envelope_of(message)->kind != ENVELOPE_DATA)
        return sent;
    nanos span = nanos_from_seconds((double)message->length / engine->settings.bandwidth);
    struct moment start = timeline_later(timeline_of(engine), sent, link->busy_until);
    link->busy_until = moment_plus(start, span * NANOSECOND);
    return link->busy_until;
}

static struct moment behind_last(struct engine *engine, const struct explored_link *link,
                                 struct interval interval)
{
    return timeline_within_later(timeline_of(engine), interval,
                                 link->used ? explorer_after(link->last, 0, 0) : interval);
}

/* Sets `link->last` to the message's arrival, unless it never arrives. */
static bool place_on_link(struct engine *engine, struct explored_link *link,
                          const ranklab_message *message)
{
    struct explorer *explorer = explorer_of(engine);
    const struct envelope *envelope = envelope_of(message);
    bool is_copy = envelope->flags & ENVELOPE_DUPLICATE;
    if (envelope->kind == ENVELOPE_DATA && !is_copy)
        explorer->copied_span = explorer->delay_span;
    nanos span = is_copy ? explorer->copied_span : explorer->delay_span;
    nanos latency = engine->settings.latency_max;
    explorer->delay_span = 0;
    if (link->blocked || envelope->due == NEVER || engine->settings.latency_min == NEVER)
        return false;

    struct announcement departure = departure_of(engine, envelope);
    struct moment sent = transmit(engine, link, message, departure.moment);
    nanos least = envelope->due - departure.shown, longest = nanos_add(span, latency);
    struct interval interval = explorer_after(sent, least, nanos_add(least, longest));
    struct moment due = behind_last(engine, link, interval), arrival = due;
    /* Copies are delayed alike. */
    if (is_copy && span && engine->settings.bandwidth <= 0)
        explorer_require(engine, due, explorer_after(link->last, 0, latency).to);

    nanos healed = heal_time(engine, envelope, due);
    if (healed >= 0 && healed != NEVER)
        arrival = behind_last(engine, link, explorer_after(moment_at(0), healed, healed));
    if (engine->schedule->mode == MODE_RECORD) {
        struct timing timing = {
            question_key(engine, &explorer->counts, CHOICE_LATENCY, envelope->from, envelope->to),
            due, moment_plus(sent, least * NANOSECOND), longest};
        explorer_record_later(engine, timing);
        explorer_record_later(
            engine,
            (struct timing){.key = arrival_key(timing.key), .moment = arrival, .longest = -1});
    }
    link->last = arrival;
    link->used = true;
    return healed != NEVER;
}

/* The first posting of each of those lives that asks for the message has had it now. */
static void take_postings(struct rank *rank, const ranklab_message *message, uint32_t lives)
{
    struct explored_rank *state = explored(rank);
    struct arrival *arrival = arrival_of(rank->engine, envelope_of(message));
    uint32_t life = 0;
    for (size_t at = 0; at < state->postings.count && life < lives;) {
        struct posting *posting = &state->postings.items[at];
        if (posting->life < life || posting->life >= lives ||
            !match_accepts(&posting->match, message)) {
            at++;
            continue;
        }
        life = posting->life + 1;
        arrival->posted = life == lives;
        arrival->posted_at = posting->moment;
        memmove(posting, posting + 1, (--state->postings.count - at) * sizeof *posting);
    }
}

static bool precedes_life(struct rank *rank, const ranklab_message *message, struct moment change,
                          enum outcome usually)
{
    struct choice offer = explore_offer(rank, CHOICE_LIFE, 2);
    offer.peer = message->source;
    offer.where = envelope_of(message)->where;
    offer.usual_outcome = usually;
    struct moment arrival = arrival_of(rank->engine, envelope_of(message))->moment;
    return explorer_precedes(rank->engine, arrival, change, offer);
}

static void lose(struct rank *rank, ranklab_message *message)
{
    struct arrival *arrival = arrival_of(rank->engine, envelope_of(message));
    if (rank->restarts > 1 && (envelope_of(message)->flags & ENVELOPE_AWAITED))
        schedule_note_gap(rank->engine->schedule, GAP_RELEASE, envelope_of(message)->where);
    if (!arrival->posted)
        arrival->posted_at = explored(rank)->died;
    arrival->posted = true;
    requests_release_sender(rank->engine, envelope_of(message));
    links_free_message(rank->engine, message);
}

/* The rank may have gone on, or ended, or restarted, past the time at which it arrives. */
static void deliver(struct rank *rank, ranklab_message *message)
{
    struct explored_rank *state = explored(rank);
    const struct envelope *envelope = envelope_of(message);
    bool lost = rank->restarts && precedes_life(rank, message, state->restarted, OUTCOME_AFTER);
    races_check_message(rank, message, rank->restarts + !lost);
    take_postings(rank, message, rank->restarts + !lost);
    if (lost) {
        lose(rank, message);
        return;
    }
    struct arrival *arrival = arrival_of(rank->engine, envelope);
    if (rank->state == RANK_RETURNED && arrival->posted && (envelope->flags & ENVELOPE_AWAITED) &&
        precedes_life(rank, message, state->clock, OUTCOME_BEFORE))
        requests_release_sender(rank->engine, envelope);
    receive_deliver(rank, message);
}

bool arrivals_carry(struct engine *engine, ranklab_message *message)
{
    struct explorer *explorer = explorer_of(engine);
    struct envelope *envelope = envelope_of(message);
    struct rank *rank = engine_rank(engine, envelope->to);
    struct explored_link *link = explored_link_of(engine, envelope->from, envelope->to);
    explorer->ranks[envelope->from].clock_is_own = false;
    if (engine->failed || !place_on_link(engine, link, message)) {
        link->blocked = true;
        envelope->due = NEVER;
        return false;
    }
    struct arrival arrival = {.moment = link->last, .serial = envelope->serial};
    waits_mark_stale(rank);
    if (envelope->kind != ENVELOPE_DATA) {
        APPEND(engine, link->news, arrival);
        links_free_message(engine, message);
        return true;
    }
    *arrival_of(engine, envelope) = arrival;
    deliver(rank, message);
    return true;
}

void arrivals_post(struct rank *rank, struct request *request, const ranklab_message *found)
{
    struct explored_rank *state = explored(rank);
    const ranklab_message *wanted = &request->posting;
    request->serial = state->postings_made++;
    state->clock_is_own = false;
    struct match match = {wanted->context, wanted->tag, wanted->source, false,
                          rank->engine->settings.ignore_tags};
    if (!found)
        APPEND(rank->engine, state->postings,
               (struct posting){match, state->clock, request->serial, rank->restarts});
}

bool arrivals_keep(struct engine *engine, ranklab_message *message)
{
    const struct envelope *envelope = envelope_of(message);
    struct rank *rank = engine_rank(engine, envelope->to);
    struct explored_rank *state = explored(rank);
    const struct arrival *arrival = arrival_of(engine, envelope);
    /* A request took it and released its sender, but it may come only after that request's end. */
    if (arrival->released && (rank->restarting || !rank_is_dead(rank)) &&
        timeline_can_order(timeline_of(engine), state->clock, arrival->moment))
        schedule_note_gap(engine->schedule, GAP_RELEASE, envelope->where);
    if (!rank->restarting || !engine_checked(engine, VECTOR_PUSH(state->kept)))
        return false;
    state->kept.items[state->kept.count - 1] = message;
    return true;
}

static int by_serial(const void *one, const void *other)
{
    uint32_t first = envelope_of(*(ranklab_message *const *)one)->serial;
    uint32_t second = envelope_of(*(ranklab_message *const *)other)->serial;
    return (first > second) - (first < second);
}

void arrivals_sort_out(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct explored_rank *state = explored(rank);
    if (state->kept.count > 1)
        qsort(state->kept.items, state->kept.count, sizeof(void *), by_serial);
    state->restarted = state->deadline;
    for (size_t at = 0; at < state->kept.count; at++) {
        ranklab_message *message = state->kept.items[at];
        if (precedes_life(rank, message, state->restarted, OUTCOME_AFTER)) {
            lose(rank, message);
            continue;
        }
        struct arrival *arrival = arrival_of(engine, envelope_of(message));
        arrival->released = arrival->posted = false;
        mailbox_put(&rank->inbox, message);
    }
    state->kept.count = 0;
}

bool arrivals_restart_precedes(struct rank *rank, uint32_t peer, size_t index, struct moment start)
{
    const struct explored_link *link = explored_link_of(rank->engine, peer, rank->id);
    struct choice offer = explore_offer(rank, CHOICE_RESTART, 2);
    offer.peer = peer;
    offer.usual_outcome = OUTCOME_BEFORE;
    return index + 1 < link->news.count &&
           explorer_precedes(rank->engine, link->news.items[index + 1].moment, start, offer);
}

static void note_release(struct engine *engine, const struct envelope *envelope)
{
    struct explorer *explorer = explorer_of(engine);
    struct rank *sender = engine_rank(engine, envelope->from);
    struct explored_rank *receiver = &explorer->ranks[envelope->to];
    if (pair_map_find(&explorer->releases, envelope->serial, 0))
        return;
    struct arrival release = {.moment = explored(sender)->clock, .serial = envelope->serial};
    if (pair_map_find(&explorer->arrivals, envelope->serial, 0)) { /* else it was dropped */
        struct arrival *arrival = arrival_of(engine, envelope);
        arrival->released = true;
        release.moment = timeline_later(&explorer->timeline, arrival->moment,
                                        arrival->posted ? arrival->posted_at : receiver->clock);
        receiver->clock_is_own = false;
    }
    *(struct arrival *)explorer_obtain(engine, &explorer->releases, envelope->serial, 0,
                                       sizeof release) = release;
    races_check_release(sender, &release);
    waits_mark_stale(sender);
}

void arrivals_note(struct engine *engine, enum step step, const struct envelope *envelope)
{
    struct explorer *explorer = explorer_of(engine);
    if (step == STEP_SENDER_RELEASED) {
        note_release(engine, envelope);
    } else if (step == STEP_DISCARDED) {
        explorer->delay_span = 0;
    } else if (step == STEP_SENT && envelope->kind != ENVELOPE_DATA) {
        struct explored_rank *state = &explorer->ranks[envelope->from];
        bool died = envelope->kind == ENVELOPE_DEATH;
        *announcement_of(engine, envelope) =
            (struct announcement){died ? state->clock : state->deadline, engine->now};
        if (!died)
            return;
        state->died = state->clock;
        APPEND(engine, explorer->died, envelope->from);
    }
}
