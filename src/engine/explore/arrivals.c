/* When messages and news arrive in an explored run: net/links.c, with unknowns for times. */
#include "explorer.h"

#include "engine/net/links.h"

struct arrival *arrival_of(struct engine *engine, const struct envelope *envelope)
{
    return explorer_obtain(engine, &explorer_of(engine)->arrivals, envelope->serial, 0,
                           sizeof(struct arrival));
}

static struct explored_link *lane_of(struct engine *engine, uint32_t from, uint32_t to,
                                     uint64_t lane)
{
    return explorer_obtain(engine, &explorer_of(engine)->links, (uint64_t)from << 32 | to, lane,
                           sizeof(struct explored_link));
}

struct explored_link *explored_link_of(struct engine *engine, uint32_t from, uint32_t to)
{
    return lane_of(engine, from, to, 0);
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
    return (struct announcement){explorer_of(engine)->running->clock, engine->now, envelope->from};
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

static const struct fault *find_partition(struct engine *engine, const struct arrival *arrival,
                                          struct moment due, site where)
{
    const uint32_t ends[] = {arrival->from, arrival->to};
    struct choice offer =
        offer_about(&(struct envelope){.where = where, .from = ends[0], .to = ends[1]});
    for (int way = 0; engine->faults && way < 2; way++) {
        struct fault_search search =
            fault_search_begin(&engine->faults->index, TOPIC_PARTITION, ends[way], ends[!way], 0);
        for (struct fault *fault; (fault = fault_search_next(&search));) {
            if (fault_joins(fault, ends[way], ends[!way]) &&
                explorer_in_window(engine, due, fault, offer)) {
                fault->matched = true;
                return fault;
            }
        }
    }
    return NULL;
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

/* Sets when it arrives, given when it falls due, and puts it last on its link. */
static void pass_partitions(struct engine *engine, struct explored_link *link,
                            struct arrival *arrival, struct moment due)
{
    for (const struct fault *partition;
         !link->cut && !engine->failed &&
         (partition = find_partition(engine, arrival, due, arrival->where));) {
        struct edge end = explored_window(engine, partition).end;
        link->cut = end.span == NEVER;
        if (!link->cut)
            due = behind_last(engine, link, explorer_after(end.base, end.span, end.span));
        if (explore_gave_up(engine) || timeline_of(engine)->too_large)
            break;
    }
    explorer_record_later(
        engine, (struct timing){.key = arrival_key(arrival->key), .moment = due, .longest = -1});
    arrival->moment = link->last = due;
    arrival->held_for_ever = link->cut;
    link->used = true;
}

/* False if it never arrives. The script may yet stop a partition that has no end. */
static bool place_on_link(struct engine *engine, struct explored_link *link,
                          const ranklab_message *message, struct arrival *arrival)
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
    struct moment due = behind_last(engine, link, interval);
    /* Copies are delayed alike. */
    if (is_copy && span && engine->settings.bandwidth <= 0)
        explorer_require(engine, due, explorer_after(link->last, 0, latency).to);

    if (engine->schedule->mode == MODE_RECORD) {
        struct question question = {.kind = CHOICE_LATENCY,
                                    .lane = arrival->lane,
                                    .rank = envelope->from,
                                    .peer = envelope->to};
        arrival->key = question_key(engine, &explorer->counts, &question);
        explorer_record_later(
            engine,
            (struct timing){arrival->key, due, moment_plus(sent, least * NANOSECOND), longest});
    }
    /* What is ahead of it may be held for a time that the script will shorten. */
    arrival->unheld = link->was_held ? timeline_within(timeline_of(engine), interval) : due;
    if (link->was_held)
        explorer_require(engine, moment_or_tie(arrival->unheld), due);
    pass_partitions(engine, link, arrival, due);
    link->was_held |= engine->settings.stepped && (arrival->moment.unknown != due.unknown);
    return !arrival->held_for_ever || engine->settings.stepped;
}

void arrivals_place_again(struct engine *engine, struct arrival *arrival, uint64_t mark)
{
    struct explored_link *link = lane_of(engine, arrival->from, arrival->to, arrival->lane);
    if (link->mark != mark) {
        link->last = explorer_of(engine)->script.now;
        link->cut = false;
    }
    link->mark = mark;
    link->was_held = true;
    pass_partitions(engine, link, arrival,
                    behind_last(engine, link, (struct interval){arrival->unheld, arrival->unheld}));
}

bool arrivals_precede(struct rank *rank, const ranklab_message *message, struct moment change,
                      enum outcome usually)
{
    struct choice offer = explore_offer(rank, CHOICE_LIFE, 2);
    offer.peer = message->source;
    offer.where = envelope_of(message)->where;
    offer.usual_outcome = usually;
    struct moment arrival = arrival_of(rank->engine, envelope_of(message))->moment;
    return !arrival_of(rank->engine, envelope_of(message))->held_for_ever &&
           explorer_precedes(rank->engine, arrival, change, offer);
}

static void lose(struct rank *rank, ranklab_message *message)
{
    struct arrival *arrival = arrival_of(rank->engine, envelope_of(message));
    if (rank->restarts > 1 && (envelope_of(message)->flags & ENVELOPE_AWAITED))
        schedule_note_gap(rank->engine->schedule, GAP_RELEASE, envelope_of(message)->where);
    if (!arrival->posted)
        arrival->posted_at = explored(rank)->died;
    arrival->posted = true;
    requests_note_loss(rank->engine, envelope_of(message));
    links_free_message(rank->engine, message);
}

/* The rank may have restarted since the time at which it arrives. */
static void deliver(struct rank *rank, ranklab_message *message)
{
    struct explored_rank *state = explored(rank);
    if (rank->restarts && arrivals_precede(rank, message, state->restarted, OUTCOME_AFTER)) {
        races_check_message(rank, message, rank->restarts, false);
        postings_consume(rank, message, rank->restarts);
        if (arrival_of(rank->engine, envelope_of(message))->posted &&
            (envelope_of(message)->flags & ENVELOPE_SYNCHRONOUS) &&
            postings_outlast(rank, message, state->died))
            requests_release_sender(rank->engine, envelope_of(message));
        lose(rank, message);
    } else if (engine_checked(rank->engine, VECTOR_PUSH(state->held))) {
        state->held.items[state->held.count - 1] = message;
        postings_flow(rank, NULL);
    } else {
        links_free_message(rank->engine, message);
    }
}

/* The news of a death is behind every lane, and every lane behind the news of a restart. */
static struct explored_link *join_lane(struct engine *engine, const struct envelope *envelope)
{
    struct explored_link *link = explored_link_of(engine, envelope->from, envelope->to);
    struct explored_link *lane =
        lane_of(engine, envelope->from, envelope->to, envelope_lane(envelope));
    struct moment ahead = moment_at(0);
    if (envelope->kind != ENVELOPE_DATA)
        ahead = link->last_of_tasks;
    else if (envelope->flags & ENVELOPE_HANDED_OVER) /* its sender's death may be yet to come */
        return lane;
    else if (envelope->flags & ENVELOPE_SESSION) /* behind what was handed over */
        ahead = lane_of(engine, envelope->from, envelope->to, envelope->context | 1)->last;
    else if (lane != link && link->news.count)
        ahead = link->news.items[link->news.count - 1].moment;
    if (ahead.unknown) {
        lane->last = timeline_later(timeline_of(engine), lane->last, ahead);
        lane->used = true;
    }
    return lane;
}

bool arrivals_carry(struct engine *engine, ranklab_message *message)
{
    struct explorer *explorer = explorer_of(engine);
    struct envelope *envelope = envelope_of(message);
    struct rank *rank = engine_receiver(engine, envelope);
    struct explored_link *link = join_lane(engine, envelope);
    explorer->running->clock_is_own = false;
    struct arrival arrival = {.serial = envelope->serial,
                              .stamp = explorer->stamps++,
                              .lane = envelope_lane(envelope),
                              .where = envelope->where,
                              .from = envelope->from,
                              .to = envelope->to};
    if (engine->failed || !place_on_link(engine, link, message, &arrival)) {
        link->blocked = true;
        envelope->due = NEVER;
        return false;
    }
    if (envelope->flags & ENVELOPE_HANDED_OVER) {
        helpers_note_hand_over(engine, envelope);
    } else if (envelope_lane(envelope)) {
        struct moment *last =
            &explored_link_of(engine, envelope->from, envelope->to)->last_of_tasks;
        *last = timeline_later(&explorer->timeline, *last, arrival.moment);
    }
    if (envelope->kind != ENVELOPE_DATA) {
        arrival.is_news = true;
        APPEND(engine, link->news, arrival);
        links_free_message(engine, message);
        waits_mark_all_stale(rank);
        return true;
    }
    arrival.life = engine->ranks[envelope->from].restarts;
    *arrival_of(engine, envelope) = arrival;
    deliver(rank, message);
    return true;
}

bool arrivals_keep(struct engine *engine, ranklab_message *message)
{
    const struct envelope *envelope = envelope_of(message);
    struct rank *rank = engine_rank(engine, envelope->to);
    struct explored_rank *state = explored(rank);
    const struct arrival *arrival = arrival_of(engine, envelope);
    /* A request took it and released its sender, but it may come only after that request's end. */
    bool released_anyway =
        rank_is_dead(rank) && !rank->restarting && !(envelope->flags & ENVELOPE_SYNCHRONOUS);
    if (arrival->released && !released_anyway &&
        timeline_can_order(timeline_of(engine), state->clock, arrival->moment))
        schedule_note_gap(engine->schedule, GAP_RELEASE, envelope->where);
    bool may_restart =
        rank->restarting || (rank->state == RANK_CRASHED && engine->settings.stepped);
    if (may_restart && !rank->restarting && (envelope->flags & ENVELOPE_AWAITED) &&
        !(envelope->flags & ENVELOPE_SYNCHRONOUS))
        requests_release_sender(engine, envelope);
    if (!may_restart || !engine_checked(engine, VECTOR_PUSH(state->kept)))
        return false;
    state->kept.items[state->kept.count - 1] = message;
    return true;
}

void arrivals_sort_out(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct explored_rank *state = explored(rank);
    messages_sort(state->kept.items, state->kept.count);
    state->restarted = state->deadline;
    for (size_t at = 0; at < state->kept.count; at++) {
        ranklab_message *message = state->kept.items[at];
        if (arrivals_precede(rank, message, state->restarted, OUTCOME_AFTER)) {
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
    return index + 1 < link->news.count && !link->news.items[index + 1].held_for_ever &&
           explorer_precedes(rank->engine, link->news.items[index + 1].moment, start, offer);
}

void arrivals_complete(struct rank *rank, uint64_t serial, struct moment moment)
{
    struct explorer *explorer = explorer_of(rank->engine);
    struct arrival *completion =
        explorer_obtain(rank->engine, &explorer->completions, serial, 0, sizeof *completion);
    *completion = (struct arrival){.moment = moment, .serial = serial, .stamp = explorer->stamps++};
    races_check_completion(rank, completion);
    waits_mark_all_stale(rank);
}

static void note_release(struct engine *engine, const struct envelope *envelope)
{
    struct explorer *explorer = explorer_of(engine);
    struct explored_rank *actor = explorer->running;
    if (pair_map_find(&explorer->completions, envelope->serial, 0))
        return;
    struct moment moment = actor->clock;
    if (pair_map_find(&explorer->arrivals, envelope->serial, 0)) { /* else it was dropped */
        struct arrival *arrival = arrival_of(engine, envelope);
        if (rank_is_dead(engine_rank(engine, envelope->to)))
            actor = &explorer->ranks[envelope->to];
        if (arrival->held_for_ever)
            schedule_note_gap(engine->schedule, GAP_RELEASE, envelope->where);
        arrival->released = true;
        moment = timeline_later(&explorer->timeline, arrival->moment,
                                arrival->posted ? arrival->posted_at : actor->clock);
    }
    actor->clock_is_own = false;
    arrivals_complete(engine_rank(engine, envelope->from), envelope->serial, moment);
}

void arrivals_note(struct engine *engine, enum step step, const struct envelope *envelope)
{
    struct explorer *explorer = explorer_of(engine);
    if (step == STEP_SENDER_RELEASED) {
        note_release(engine, envelope);
    } else if (step == STEP_RECEIVED) {
        arrival_of(engine, envelope)->gone = true;
    } else if (step == STEP_DISCARDED) {
        explorer->delay_span = 0;
    } else if (step == STEP_SENT && envelope->kind != ENVELOPE_DATA) {
        struct explored_rank *state = &explorer->ranks[envelope->from];
        bool died = envelope->kind == ENVELOPE_DEATH;
        *announcement_of(engine, envelope) = (struct announcement){
            died ? state->clock : state->deadline, engine->now, envelope->from};
        if (!died)
            return;
        state->died = state->clock;
        APPEND(engine, explorer->died, envelope->from);
    }
}
