#include "receive.h"

#include "abandoned_receives.h"
#include "engine/events.h"
#include "engine/net/deaths.h"
#include "engine/net/links.h"
#include "engine/proxy.h"
#include "engine/rank_state.h"
#include "engine/run_queue.h"
#include "engine/strategy.h"
#include "engine/tasks.h"
#include "requests.h"

#include <math.h>

struct match receive_match(const struct rank *rank)
{
    struct match match = rank->wait.match;
    if (rank->engine->settings.ignore_tags && rank->wait.activity != ACTIVITY_COLLECTIVE)
        match.any_tag = true;
    return match;
}

void receive_begin(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct wait *wait = &rank->wait;
    wait->expired = wait->activity == ACTIVITY_CANCEL;
    wait->deadline = NEVER;
    if (!isinf(wait->timeout)) {
        nanos span = nanos_from_seconds(wait->timeout);
        if (!span && engine->settings.virtual_time && !wait->expired)
            span = POLL_COST;
        wait->deadline = nanos_add(engine_now(engine), span);
    }
    strategy_begin_wait(rank);
}

void receive_drop(struct engine *engine)
{
    links_free_message(engine, engine->in_hand);
    engine->in_hand = NULL;
}

static enum receive_outcome complete(struct rank *rank, ranklab_message *message)
{
    struct engine *engine = rank->engine;
    struct request *request = rank->wait.request;
    if (!request || request->open)
        rank->polls.last = 0;
    rank_set_waiting(rank, false);
    rank->wait.found = message;
    if (rank->wait.peeks)
        return RECEIVE_DONE;
    if (engine->in_hand)
        receive_drop(engine);
    engine->in_hand = message;
    engine->progress++;
    if (!request)
        mailbox_remove(&rank->owner->inbox, message);
    else if (request->open)
        requests_close(request);
    if (!message)
        return RECEIVE_DONE;
    const struct envelope *envelope = envelope_of(message);
    event_of_message(engine, EVENT_RECEIVE, 0, envelope, message->data, message->length);
    strategy_note(engine, STEP_RECEIVED, envelope);
    if (!request && (envelope->flags & ENVELOPE_AWAITED))
        requests_release_sender(engine, envelope);
    if (rank->owner->abandoned_receives)
        abandoned_receives_note_receive(rank->owner, message);
    return RECEIVE_DONE;
}

static bool is_try(const struct wait *wait)
{
    return wait->activity == ACTIVITY_TRY_RECV || wait->activity == ACTIVITY_TRY_RECV_ANY ||
           wait->activity == ACTIVITY_TRY_PROBE || wait->activity == ACTIVITY_CANCEL;
}

bool receive_heeds_deaths(const struct wait *wait, const struct request *request)
{
    if (!request)
        return !wait->match.any_source && !is_try(wait);
    return !request->match.any_source && !is_try(wait) &&
           (request->kind == REQUEST_RECEIVE || request->synchronous);
}

ranklab_message *receive_peek(struct rank *rank)
{
    struct match match = receive_match(rank);
    return rank->wait.request ? rank->wait.request->message
                              : mailbox_find(&rank->owner->inbox, &match);
}

static struct finding look_at(struct rank *rank, const struct request *request)
{
    struct finding found = {.message = request ? request->message : receive_peek(rank),
                            .complete = request && request->complete};
    uint32_t peer = request ? request->match.source : rank->wait.match.source;
    found.lost = !found.message && !found.complete && rank->engine->deaths &&
                 receive_heeds_deaths(&rank->wait, request) && deaths_known(rank, peer);
    return found;
}

/* Of several requests, the first in the list that is complete or has lost its peer. */
static struct finding look(struct rank *rank)
{
    const struct wait *wait = &rank->wait;
    if (wait->activity != ACTIVITY_WAIT_ANY)
        return look_at(rank, wait->request);
    for (uint32_t at = 0; at < wait->count; at++) {
        struct finding found = look_at(rank, wait->listed[at]);
        found.index = at;
        if (found.complete || found.lost)
            return found;
    }
    return (struct finding){0};
}

void receive_turn_to(struct rank *rank, uint32_t index)
{
    rank->wait.index = index;
    rank->wait.request = rank->wait.listed[index];
    rank->wait.match = rank->wait.request->match;
}

static bool is_same_match(const struct match *one, const struct match *other)
{
    return one->context == other->context && one->any_source == other->any_source &&
           one->any_tag == other->any_tag && (one->any_source || one->source == other->source) &&
           (one->any_tag || one->tag == other->tag);
}

static void note_empty_poll(struct rank *rank)
{
    const struct wait *wait = &rank->wait;
    struct polls *polls = &rank->polls;
    bool of_requests = wait->request || wait->count;
    if (!polls->last ||
        (!of_requests && polls->asked && !is_same_match(&polls->match, &wait->match)))
        *polls = (struct polls){.first = wait->deadline};
    for (uint32_t at = 0; of_requests && at < (wait->count ? wait->count : 1); at++) {
        struct request *request = wait->count ? wait->listed[at] : wait->request;
        request->polled = wait->deadline;
        request->poll_site = rank->where;
    }
    if (!of_requests)
        polls->asked = wait->deadline;
    if (!of_requests || !polls->asked) {
        polls->match = wait->match;
        polls->where = rank->where;
        polls->activity = wait->activity;
    }
    polls->last = wait->deadline;
    polls->overtime = control_phase(rank->engine->control) != PHASE_NORMAL;
}

static enum receive_outcome fail_wait(struct rank *rank, enum receive_outcome outcome)
{
    const struct wait *wait = &rank->wait;
    rank_set_waiting(rank, !wait->withdrawn);
    if (wait->withdrawn)
        return outcome;
    if (outcome == RECEIVE_PEER_LOST) {
        rank_note_loss(rank, wait->match.source);
        if (wait->request)
            wait->request->excused = true;
        event_of_wait(rank, EVENT_PEER_LOST);
        return outcome;
    }
    if (wait->activity == ACTIVITY_CANCEL)
        return outcome;
    if (wait->timeout > 0 || !(is_try(wait) || wait->activity == ACTIVITY_TEST))
        event_of_wait(rank, EVENT_TIMEOUT);
    if (wait->activity == ACTIVITY_RECV || wait->activity == ACTIVITY_RECV_ANY ||
        wait->activity == ACTIVITY_PROBE)
        abandoned_receives_add(rank->owner, receive_match(rank), false);
    if (wait->activity != ACTIVITY_COLLECTIVE &&
        (wait->activity == ACTIVITY_TEST || !wait->request || wait->request->kind != REQUEST_SEND))
        note_empty_poll(rank);
    return outcome;
}

/* A blocking receive matches only when its rank runs. With no latency that rank may still be in
 * the run queue, and a later send, which a posted receive took, would seem to finish first. */
static bool lets_receivers_run(struct rank *rank, uint32_t index)
{
    struct engine *engine = rank->engine;
    if (!engine->settings.virtual_time || strategy_arbitrates(engine) || !engine->ready ||
        rank->wait.expired)
        return false;
    for (uint32_t at = 0; at < index; at++) {
        if (rank->wait.listed[at]->awaited) {
            rank->wait.deadline = engine->now;
            return true;
        }
    }
    return false;
}

/* Most waits are blocking receives in a world that nobody explores and nobody has died in. */
static bool is_plain(const struct rank *rank)
{
    return !rank->wait.request && rank->wait.activity != ACTIVITY_WAIT_ANY && !rank->wait.expired &&
           !rank->engine->deaths && !strategy_arbitrates(rank->engine);
}

enum receive_outcome receive_try(struct rank *rank)
{
    if (is_plain(rank)) {
        ranklab_message *message = receive_peek(rank);
        return message ? complete(rank, message) : RECEIVE_MUST_PARK;
    }
    struct finding found = look(rank);
    found.expired = rank->wait.expired;
    if (strategy_arbitrates(rank->engine))
        found = rank->engine->strategy->arbitrate(rank, found);
    if (rank->wait.activity == ACTIVITY_WAIT_ANY && (found.complete || found.lost)) {
        const struct strategy *strategy = rank->engine->strategy;
        if (found.complete && (lets_receivers_run(rank, found.index) ||
                               (strategy->looks_later && strategy->looks_later(rank))))
            return RECEIVE_MUST_PARK;
        receive_turn_to(rank, found.index);
    }
    if (found.message || found.complete)
        return complete(rank, found.message);
    if (found.lost)
        return fail_wait(rank, RECEIVE_PEER_LOST);
    return found.expired ? fail_wait(rank, RECEIVE_TIMED_OUT) : RECEIVE_MUST_PARK;
}

void receive_discard(struct engine *engine, ranklab_message *message)
{
    const struct timekeeper *timekeeper = engine->strategy->timekeeper;
    if (timekeeper && timekeeper->keep(engine, message))
        return;
    const struct envelope *envelope = envelope_of(message);
    event_of_message(engine, EVENT_DISCARD, 0, envelope, message->data, message->length);
    requests_note_loss(engine, envelope);
    strategy_note(engine, STEP_DISCARDED, envelope);
    links_free_message(engine, message);
}

static void wake_if_wanted(struct rank *rank, const ranklab_message *message)
{
    if (rank->state != RANK_PARKED || rank->wait.activity < ACTIVITY_RECV || rank->wait.request ||
        rank->wait.count)
        return;
    struct match match = receive_match(rank);
    if (match_accepts(&match, message))
        rank_wake(rank);
}

void receive_deliver(struct rank *rank, ranklab_message *message)
{
    struct engine *engine = rank->engine;
    /* Even a dead rank might have lived, had an earlier receive waited for this. */
    strategy_note(engine, STEP_DELIVERED, envelope_of(message));
    if (rank_is_dead(rank)) {
        receive_discard(engine, message);
        return;
    }
    event_of_message(engine, EVENT_DELIVER, 0, envelope_of(message), message->data,
                     message->length);
    struct request *request = rank->posted ? requests_find(rank, message) : NULL;
    if (request) {
        requests_complete(request, message);
        return;
    }
    mailbox_put(&rank->inbox, message);
    if (engine->proxies)
        proxy_note_delivery(rank);
    if (engine->strategy->timekeeper)
        return;
    wake_if_wanted(rank, message);
    for (struct task *task = rank->newest_task; task; task = task->older)
        wake_if_wanted(&task->rank, message);
}
