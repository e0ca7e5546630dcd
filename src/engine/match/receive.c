#include "receive.h"

#include "abandoned_receives.h"
#include "engine/events.h"
#include "engine/net/deaths.h"
#include "engine/net/links.h"
#include "engine/proxy.h"
#include "engine/rank_state.h"
#include "engine/run_queue.h"
#include "engine/strategy.h"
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
    wait->expired = false;
    wait->deadline = NEVER;
    if (!isinf(wait->timeout)) {
        nanos span = nanos_from_seconds(wait->timeout);
        if (!span && engine->settings.virtual_time)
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
    if (engine->in_hand)
        receive_drop(engine);
    engine->in_hand = message;
    engine->progress++;
    rank->polls.last = 0;
    rank_set_waiting(rank, false);
    if (rank->wait.request)
        requests_finish(rank, rank->wait.request);
    else
        mailbox_remove(&rank->inbox, message);
    if (!message)
        return RECEIVE_DONE;
    const struct envelope *envelope = envelope_of(message);
    event_of_message(engine, EVENT_RECEIVE, 0, envelope, message->data, message->length);
    strategy_note(engine, STEP_RECEIVED, envelope);
    if (envelope->flags & ENVELOPE_AWAITED)
        requests_release_sender(engine, envelope);
    if (rank->abandoned_receives)
        abandoned_receives_note_receive(rank, message);
    return RECEIVE_DONE;
}

static bool is_try(const struct wait *wait)
{
    return wait->activity == ACTIVITY_TRY_RECV || wait->activity == ACTIVITY_TRY_RECV_ANY;
}

bool receive_heeds_deaths(const struct wait *wait)
{
    return !wait->match.any_source && !is_try(wait) && !(wait->request && wait->request->sending);
}

static bool peer_is_lost(struct rank *rank)
{
    return rank->engine->deaths && receive_heeds_deaths(&rank->wait) &&
           deaths_known(rank, rank->wait.match.source);
}

ranklab_message *receive_peek(struct rank *rank)
{
    struct match match = receive_match(rank);
    return rank->wait.request ? rank->wait.request->message : mailbox_find(&rank->inbox, &match);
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
    if (!rank->polls.last || !is_same_match(&rank->polls.match, &wait->match))
        rank->polls = (struct polls){.match = wait->match, .first = wait->deadline};
    rank->polls.where = rank->where;
    rank->polls.activity = wait->activity;
    rank->polls.last = wait->deadline;
    rank->polls.overtime = control_phase(rank->engine->control) != PHASE_NORMAL;
}

static enum receive_outcome fail_wait(struct rank *rank, enum receive_outcome outcome)
{
    const struct wait *wait = &rank->wait;
    rank_set_waiting(rank, true);
    if (outcome == RECEIVE_PEER_LOST) {
        if (rank->lost_peer == NOBODY)
            rank->lost_peer = wait->match.source;
        event_of_wait(rank, EVENT_PEER_LOST);
    } else if (wait->timeout > 0 || !is_try(wait)) {
        event_of_wait(rank, EVENT_TIMEOUT);
    }
    if (outcome == RECEIVE_TIMED_OUT && !is_try(wait) && !wait->request &&
        wait->activity != ACTIVITY_COLLECTIVE)
        abandoned_receives_add(rank, receive_match(rank), false);
    if (outcome == RECEIVE_TIMED_OUT && wait->activity != ACTIVITY_COLLECTIVE &&
        !(wait->request && wait->request->sending))
        note_empty_poll(rank);
    return outcome;
}

enum receive_outcome receive_try(struct rank *rank)
{
    const struct wait *wait = &rank->wait;
    struct finding found = {.message = receive_peek(rank), .expired = wait->expired};
    found.sent = wait->request && wait->request->sending && wait->request->matched;
    found.lost = !found.message && peer_is_lost(rank);
    if (strategy_arbitrates(rank->engine))
        found = rank->engine->strategy->arbitrate(rank, found);
    if (found.message || found.sent)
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
    requests_release_sender(engine, envelope);
    strategy_note(engine, STEP_DISCARDED, envelope);
    links_free_message(engine, message);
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
    if (rank->requests && requests_match(rank, message))
        return;
    mailbox_put(&rank->inbox, message);
    if (engine->proxies)
        proxy_note_delivery(rank);
    if (rank->state != RANK_PARKED || engine->strategy->timekeeper ||
        rank->wait.activity < ACTIVITY_RECV || rank->wait.request)
        return;
    struct match match = receive_match(rank);
    if (match_accepts(&match, message))
        rank_wake(rank);
}
