/* Matching posted receives in an explored run.
 *
 * What a named posting takes follows from the order of its link. A wildcard needs a decision,
 * and until then holds the first message of each sender that it could take. Whatever is behind
 * a held message, on its link and in its context, arrives later and is held too. */
#include "explorer.h"

static bool is_abandoned_wildcard(const struct posting *posting)
{
    return posting->match.any_source && !posting->chooser;
}

struct posting *postings_first(struct rank *rank, const ranklab_message *message, uint32_t life)
{
    const struct explored_rank *state = explored(rank);
    for (size_t at = 0; at < state->postings.count; at++) {
        struct posting *posting = &state->postings.items[at];
        if (posting->life == life && !is_abandoned_wildcard(posting) &&
            match_accepts(&posting->match, message))
            return posting;
    }
    return NULL;
}

static void remove_posting(struct rank *rank, struct posting *posting)
{
    struct explored_rank *state = explored(rank);
    if (posting->chooser)
        helper_end(posting->chooser);
    size_t behind = --state->postings.count - (size_t)(posting - state->postings.items);
    memmove(posting, posting + 1, behind * sizeof *posting);
}

void postings_consume(struct rank *rank, const ranklab_message *message, uint32_t lives)
{
    struct arrival *arrival = arrival_of(rank->engine, envelope_of(message));
    for (uint32_t life = 0; life < lives; life++) {
        struct posting *posting = postings_first(rank, message, life);
        arrival->posted = posting;
        if (!posting)
            continue;
        arrival->posted_at = posting->moment;
        remove_posting(rank, posting);
    }
}

/* An abandoned wildcard might have released the sender before its rank ended. */
static void check_abandoned(struct rank *rank, const ranklab_message *message)
{
    const struct explored_rank *state = explored(rank);
    struct moment arrival = arrival_of(rank->engine, envelope_of(message))->moment;
    for (size_t at = 0; at < state->postings.count; at++) {
        const struct posting *posting = &state->postings.items[at];
        if (is_abandoned_wildcard(posting) && match_accepts(&posting->match, message) &&
            timeline_can_order(timeline_of(rank->engine), arrival,
                               moment_plus(posting->moment, LATE_STEP)))
            schedule_note_gap(rank->engine->schedule, GAP_RELEASE, envelope_of(message)->where);
    }
}

/* A rank could also be slow to end, within its last instant, which is not varied. One that its
 * own timer woke could as well have been woken later, which is. */
bool postings_outlast(struct rank *rank, const ranklab_message *message, struct moment end)
{
    struct timeline *timeline = timeline_of(rank->engine);
    struct moment arrival = arrival_of(rank->engine, envelope_of(message))->moment;
    bool timed = !rank->restarts && rank->wait.expired && rank->wait.activity != ACTIVITY_CANCEL;
    if (!timed && !timeline_can_order(timeline, arrival, end) &&
        timeline_can_order(timeline, arrival, moment_plus(end, LATE_STEP)))
        schedule_note_gap(rank->engine->schedule, GAP_RELEASE, envelope_of(message)->where);
    return arrivals_precede(rank, message, end, OUTCOME_BEFORE);
}

static void hand_on(struct rank *rank, ranklab_message *message)
{
    struct engine *engine = rank->engine;
    const struct envelope *envelope = envelope_of(message);
    races_check_message(rank, message, rank->restarts + 1, false);
    postings_consume(rank, message, rank->restarts + 1);
    struct arrival *arrival = arrival_of(engine, envelope);
    arrival->stamp = explorer_of(engine)->stamps++;
    arrival->holder = 0;
    if (envelope->flags & ENVELOPE_AWAITED) {
        check_abandoned(rank, message);
        /* Its request was closed when the rank ended, which may be after it arrives. */
        bool ended =
            rank->state >= RANK_RETURNED && (rank_is_dead(rank) || !requests_find(rank, message));
        bool released_anyway = rank_is_dead(rank) && !(envelope->flags & ENVELOPE_SYNCHRONOUS);
        if (ended && !released_anyway && arrival->posted &&
            postings_outlast(rank, message, explored(rank)->clock))
            requests_release_sender(engine, envelope);
    }
    receive_deliver(rank, message);
    waits_mark_all_stale(rank);
}

static bool is_behind(const ranklab_message *message, const ranklab_message *head)
{
    return message->source == head->source && message->context == head->context &&
           envelope_of(message)->serial >= envelope_of(head)->serial;
}

static bool is_behind_a_head(const struct explorer *explorer, const ranklab_message *message)
{
    for (size_t at = 0; at < explorer->heads.count; at++) {
        if (is_behind(message, explorer->heads.items[at]))
            return true;
    }
    return false;
}

static void hold_for(struct rank *rank, ranklab_message *message, const struct posting *posting)
{
    struct explorer *explorer = explorer_of(rank->engine);
    struct arrival *arrival = arrival_of(rank->engine, envelope_of(message));
    APPEND(rank->engine, explorer->heads, message);
    if (arrival->holder == posting->number + 1)
        return;
    arrival->holder = posting->number + 1;
    arrival->stamp = explorer->stamps++;
    waits_mark_stale(posting->chooser);
    races_check_message(rank, message, rank->restarts + 1, true);
}

/* A wildcard that was posted later can make a head of what came before a held message. */
static void withhold(struct rank *rank, const ranklab_message *message)
{
    struct arrival *arrival = arrival_of(rank->engine, envelope_of(message));
    const struct explored_rank *state = explored(rank);
    for (size_t at = 0; arrival->holder && at < state->postings.count; at++) {
        const struct posting *posting = &state->postings.items[at];
        if (posting->chooser && posting->number + 1 == arrival->holder)
            waits_mark_stale(posting->chooser);
    }
    arrival->holder = 0;
}

static void flow_once(struct rank *rank, const ranklab_message *chosen)
{
    struct explorer *explorer = explorer_of(rank->engine);
    struct explored_rank *state = explored(rank);
    size_t kept = 0;
    explorer->heads.count = 0;
    for (size_t at = 0; at < state->held.count; at++) {
        ranklab_message *message = state->held.items[at];
        if (!is_behind_a_head(explorer, message)) {
            const struct posting *posting = postings_first(rank, message, rank->restarts);
            if (!posting || !posting->chooser || message == chosen) {
                hand_on(rank, message);
                continue;
            }
            hold_for(rank, message, posting);
        } else {
            withhold(rank, message);
        }
        state->held.items[kept++] = message;
    }
    state->held.count = kept;
}

/* The wildcard that takes `chosen` may have held messages that came before it. */
void postings_flow(struct rank *rank, const ranklab_message *chosen)
{
    flow_once(rank, chosen);
    if (chosen)
        flow_once(rank, NULL);
}

static int by_serial(const void *one, const void *other)
{
    uint32_t first = envelope_of(*(ranklab_message *const *)one)->serial;
    uint32_t second = envelope_of(*(ranklab_message *const *)other)->serial;
    return (first > second) - (first < second);
}

void messages_sort(ranklab_message **messages, size_t count)
{
    if (count > 1)
        qsort(messages, count, sizeof(void *), by_serial);
}

/* Takes back from the inbox what the match accepts, and all that is behind that or a head. */
static void take_back(struct rank *rank, const struct match *match)
{
    struct explorer *explorer = explorer_of(rank->engine);
    struct explored_rank *state = explored(rank);
    for (ranklab_message *message = rank->inbox.oldest, *next; message; message = next) {
        next = message->arrival.newer;
        bool behind = is_behind_a_head(explorer, message);
        if (!behind && !(match && match_accepts(match, message)))
            continue;
        if (!engine_checked(rank->engine, VECTOR_PUSH(state->held)))
            break;
        mailbox_remove(&rank->inbox, message);
        state->held.items[state->held.count - 1] = message;
        if (!behind)
            APPEND(rank->engine, explorer->heads, message);
    }
    messages_sort(state->held.items, state->held.count);
}

static void insert(struct request *request, struct moment posted)
{
    struct explored_rank *state = explored(request->rank->owner);
    struct posting posting = {.match = request_match(request),
                              .moment = posted,
                              .number = request->number,
                              .life = request->life};
    if (posting.match.any_source && !(posting.chooser = helper_add_chooser(request, posted)))
        return;
    if (!engine_checked(request->rank->engine, VECTOR_PUSH(state->postings)))
        return;
    struct posting *place = &state->postings.items[state->postings.count - 1];
    for (; place > state->postings.items && place[-1].number > posting.number; place--)
        *place = place[-1];
    *place = posting;
}

void postings_add(struct request *request)
{
    struct rank *rank = request->rank->owner;
    struct explored_rank *poster = explored(request->rank);
    struct match match = request_match(request);
    ranklab_message *message = match.any_source ? NULL : mailbox_take(&rank->inbox, &match);
    poster->clock_is_own = false;
    checkpoints_note_wait(request->rank, CALL_POST, &match, 0);
    if (message) {
        struct arrival *arrival = arrival_of(rank->engine, envelope_of(message));
        arrival->posted = true;
        arrival->posted_at = poster->clock;
        requests_complete(request, message);
        return;
    }
    insert(request, poster->clock);
    if (!match.any_source || rank->engine->failed)
        return;
    explorer_of(rank->engine)->heads.count = 0;
    take_back(rank, &match);
    postings_flow(rank, NULL);
}

/* The request's message turns out to come too late for it, and so has all that is behind it. */
static void unmatch_from(struct request *cancelled)
{
    struct rank *rank = cancelled->rank->owner;
    struct engine *engine = rank->engine;
    struct explorer *explorer = explorer_of(engine);
    ranklab_message *head = cancelled->message;
    for (struct request *request = cancelled->rank->newest_request; request;
         request = request->older) {
        ranklab_message *message = request->message;
        if (!message || !is_behind(message, head) ||
            !engine_checked(engine, VECTOR_PUSH(explored(rank)->held)))
            continue;
        explored(rank)->held.items[explored(rank)->held.count - 1] = message;
        const struct arrival *arrival = arrival_of(engine, envelope_of(message));
        if (arrival->released)
            schedule_note_gap(engine->schedule, GAP_RELEASE, envelope_of(message)->where);
        requests_unmatch(request);
        races_forget_choice(rank, request->number);
        insert(request, arrival->posted_at);
    }
    explorer->heads.count = 0;
    APPEND(engine, explorer->heads, head);
    take_back(rank, NULL);
}

void postings_cancel(struct request *request)
{
    struct rank *rank = request->rank->owner;
    struct explored_rank *state = explored(rank);
    if (request->message)
        unmatch_from(request);
    if (request->message)
        return;
    for (size_t at = 0; at < state->postings.count; at++) {
        if (state->postings.items[at].number == request->number)
            remove_posting(rank, &state->postings.items[at]);
    }
    races_forget_posting(rank, request->number);
    requests_close(request);
    postings_flow(rank, NULL);
}

/* With one such wildcard, a message that nothing earlier takes is surely its own. */
void postings_abandon(struct rank *rank)
{
    const struct explored_rank *state = explored(rank->owner);
    size_t abandoned = 0;
    for (size_t at = 0; at < state->postings.count; at++) {
        struct posting *posting = &state->postings.items[at];
        const struct request *request = rank->newest_request;
        while (posting->chooser && request && request->number > posting->number)
            request = request->older;
        bool own = request && request->number == posting->number;
        if (posting->chooser && own) {
            helper_end(posting->chooser);
            posting->chooser = NULL;
            posting->moment = explored(rank)->clock;
            abandoned++;
        }
        bool first = posting->match.any_source && own && abandoned == 1;
        if (abandoned && races_forget_posting(rank->owner, posting->number) && !first)
            schedule_note_gap(rank->engine->schedule, GAP_OPEN_WILDCARDS, rank->where);
    }
    if (abandoned)
        postings_flow(rank->owner, NULL);
}
