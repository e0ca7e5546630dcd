#include "requests.h"

#include "abandoned_receives.h"
#include "engine/failure.h"
#include "engine/net/links.h"
#include "engine/run_queue.h"
#include "engine/strategy.h"
#include "engine/warnings.h"

#include <stdlib.h>

struct requests {
    struct mailbox posted; /* the `posting` of each unmatched receive */
    struct request *newest;
};

static void fulfil(struct request *request, ranklab_message *message)
{
    struct rank *rank = request->rank;
    request->matched = true;
    request->message = message;
    if (message)
        requests_release_sender(rank->engine, envelope_of(message));
    if (rank->state == RANK_PARKED && rank->wait.request == request &&
        !rank->engine->strategy->timekeeper)
        rank_wake(rank);
}

static struct match match_for(const struct engine *engine, const ranklab_message *message)
{
    return (struct match){message->context, message->tag, message->source, false,
                          engine->settings.ignore_tags};
}

bool requests_open(struct rank *rank, struct request *request)
{
    if (!rank->requests && !(rank->requests = calloc(1, sizeof *rank->requests)))
        return false;
    struct requests *requests = rank->requests;
    request->rank = rank;
    request->older = requests->newest;
    if (requests->newest)
        requests->newest->newer = request;
    requests->newest = request;
    request->matched = request->sending;
    if (request->sending)
        return true;
    struct match match = match_for(rank->engine, &request->posting);
    ranklab_message *message = mailbox_take(&rank->inbox, &match);
    if (rank->engine->strategy->timekeeper)
        rank->engine->strategy->timekeeper->post(rank, request, message);
    if (message)
        fulfil(request, message);
    else
        mailbox_put(&requests->posted, &request->posting);
    return true;
}

bool requests_match(struct rank *rank, ranklab_message *message)
{
    struct match match = match_for(rank->engine, message);
    ranklab_message *posting = mailbox_take(&rank->requests->posted, &match);
    if (posting)
        fulfil((struct request *)posting, message);
    return posting;
}

void requests_await_receipt(struct engine *engine, struct request *request,
                            struct envelope *envelope)
{
    struct pair_entry *entry = pair_map_obtain(&engine->awaited, envelope->serial, 0);
    if (!engine_checked(engine, entry))
        return;
    entry->pointer = request;
    request->serial = envelope->serial;
    request->matched = false;
    request->awaited = true;
    envelope->flags |= ENVELOPE_AWAITED;
}

static struct request *stop_awaiting(struct engine *engine, uint32_t serial)
{
    struct pair_entry *entry = pair_map_find(&engine->awaited, serial, 0);
    if (!entry)
        return NULL;
    struct request *request = entry->pointer;
    pair_map_remove(&engine->awaited, entry);
    return request;
}

void requests_release_sender(struct engine *engine, const struct envelope *envelope)
{
    if (!(envelope->flags & ENVELOPE_AWAITED))
        return;
    strategy_note(engine, STEP_SENDER_RELEASED, envelope);
    struct request *request = stop_awaiting(engine, envelope->serial);
    if (request)
        fulfil(request, NULL);
}

void requests_finish(struct rank *rank, struct request *request)
{
    struct engine *engine = rank->engine;
    if (!request->matched && request->sending)
        stop_awaiting(engine, request->serial);
    else if (!request->matched)
        mailbox_remove(&rank->requests->posted, &request->posting);
    *(request->newer ? &request->newer->older : &rank->requests->newest) = request->older;
    if (request->older)
        request->older->newer = request->newer;
    request->rank = NULL;
    request->message = NULL;
    if (rank->wait.request == request)
        rank->wait.request = NULL;
    engine->host->release(engine, request);
}

static void close_all(struct rank *rank, bool ended)
{
    bool returned = ended && rank->state == RANK_RETURNED;
    struct engine *engine = rank->engine;
    for (struct request *request; rank->requests && (request = rank->requests->newest);) {
        if (returned)
            warning_add(engine, (struct warning){WARNING_UNWAITED_REQUEST, rank->id,
                                                 request->posting.source, request->posting.tag,
                                                 request->where, NO_SITE, 0});
        /* The verdict must not depend on whether its message came before the return. */
        if (returned && !request->matched && !request->sending)
            abandoned_receives_add(rank, match_for(engine, &request->posting), true);
        const struct timekeeper *timekeeper = ended ? engine->strategy->timekeeper : NULL;
        if (!timekeeper || !request->message || !timekeeper->keep(engine, request->message))
            links_free_message(engine, request->message);
        requests_finish(rank, request);
    }
}

void requests_abandon(struct rank *rank)
{
    close_all(rank, true);
}

void requests_free(struct rank *rank)
{
    close_all(rank, false);
    free(rank->requests);
}
