/* A rank's unmatched receives are in one mailbox for each shape of match, with zeros for
 * what they leave open. So a message finds its receive in four looks, however many there are. */
#include "requests.h"

#include "abandoned_receives.h"
#include "engine/failure.h"
#include "engine/net/links.h"
#include "engine/net/mesh.h"
#include "engine/run_queue.h"
#include "engine/strategy.h"
#include "engine/warnings.h"

#include <stdlib.h>

enum { ANY_SOURCE = 1, ANY_TAG = 2 };

void requests_note_event(const struct request *request, enum event_kind kind)
{
    struct rank *rank = request->rank;
    if (!rank->engine->settings.history || rank_is_task(rank))
        return;
    struct match match = request->match;
    uint32_t serial = 0;
    if (kind == EVENT_MATCH) {
        const struct envelope *envelope = envelope_of(request->message);
        match = (struct match){.source = envelope->from, .tag = envelope->tag};
        serial = envelope->serial;
    }
    site where = kind == EVENT_CANCEL ? rank->where : request->where;
    events_add_request(rank, kind, request->kind, where, &match, serial);
}

struct match request_match(const struct request *request)
{
    struct match match = request->match;
    match.any_tag |= request->rank->engine->settings.ignore_tags;
    return match;
}

static struct mailbox *mailbox_of(const struct request *request)
{
    struct match match = request_match(request);
    return &request->rank->owner->posted[match.any_source * ANY_SOURCE + match.any_tag * ANY_TAG];
}

static void post(struct request *request)
{
    struct match match = request_match(request);
    request->posting = (ranklab_message){.context = match.context,
                                         .source = match.any_source ? 0 : match.source,
                                         .tag = match.any_tag ? 0 : match.tag};
    mailbox_put(mailbox_of(request), &request->posting);
}

static bool is_posted(const struct request *request)
{
    return request->kind == REQUEST_RECEIVE && !request->complete;
}

struct request *requests_find(struct rank *rank, const ranklab_message *message)
{
    struct request *first = NULL;
    for (int shape = 0; rank->posted && shape < MATCH_SHAPES; shape++) {
        struct match key = {.context = message->context,
                            .source = shape & ANY_SOURCE ? 0 : message->source,
                            .tag = shape & ANY_TAG ? 0 : message->tag};
        struct request *request = (struct request *)mailbox_find(&rank->posted[shape], &key);
        if (request && (!first || request->number < first->number))
            first = request;
    }
    return first;
}

void requests_complete(struct request *request, ranklab_message *message)
{
    struct rank *rank = request->rank;
    if (is_posted(request))
        mailbox_remove(mailbox_of(request), &request->posting);
    request->complete = true;
    request->message = message;
    if (message) {
        requests_note_event(request, EVENT_MATCH);
        requests_release_sender(rank->engine, envelope_of(message));
    }
    if (rank->state == RANK_PARKED && !rank->engine->strategy->timekeeper &&
        (rank->wait.request == request || rank->wait.activity == ACTIVITY_WAIT_ANY))
        rank_wake(rank);
}

bool requests_open(struct rank *rank, struct request *request)
{
    struct rank *owner = rank->owner;
    if (request->kind == REQUEST_RECEIVE && !owner->posted &&
        !(owner->posted = calloc(MATCH_SHAPES, sizeof *owner->posted)))
        return false;
    request->rank = rank;
    request->life = rank->restarts;
    request->number = rank->engine->requests_made++;
    request->open = true;
    request->older = rank->newest_request;
    if (request->older)
        request->older->newer = request;
    rank->newest_request = request;
    request->complete = request->kind == REQUEST_SEND;
    if (request->kind != REQUEST_SEND)
        requests_note_event(request, EVENT_POST);
    if (request->kind != REQUEST_RECEIVE)
        return true;

    post(request);
    if (rank->engine->strategy->timekeeper) {
        rank->engine->strategy->timekeeper->post(request);
        return true;
    }
    struct match match = request_match(request);
    ranklab_message *message = mailbox_take(&owner->inbox, &match);
    if (message)
        requests_complete(request, message);
    return true;
}

void requests_unmatch(struct request *request)
{
    request->complete = false;
    request->message = NULL;
    post(request);
    for (struct request *later = request->newer; later; later = later->newer) {
        if (!is_posted(later))
            continue;
        mailbox_remove(mailbox_of(later), &later->posting);
        post(later);
    }
}

void requests_await_receipt(struct engine *engine, struct request *request,
                            struct envelope *envelope)
{
    struct pair_entry *entry = pair_map_obtain(&engine->awaited, envelope->serial, 0);
    if (!engine_checked(engine, entry))
        return;
    entry->pointer = request;
    request->serial = envelope->serial;
    request->complete = false;
    request->awaited = true;
    envelope->flags |= ENVELOPE_AWAITED | (request->synchronous ? ENVELOPE_SYNCHRONOUS : 0);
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

void requests_complete_send(struct engine *engine, uint32_t serial)
{
    struct request *request = stop_awaiting(engine, serial);
    if (request)
        requests_complete(request, NULL);
}

void requests_release_sender(struct engine *engine, const struct envelope *envelope)
{
    if (!(envelope->flags & ENVELOPE_AWAITED))
        return;
    strategy_note(engine, STEP_SENDER_RELEASED, envelope);
    if (engine_rank(engine, envelope->from) && !engine->settings.sockets) {
        requests_complete_send(engine, envelope->serial);
        return;
    }
    struct envelope receipt = {.serial = envelope->serial, .kind = ENVELOPE_RECEIPT};
    mesh_send(engine, status_table_worker_of(engine->status_table, envelope->from), &receipt, NULL,
              0);
}

void requests_close(struct request *request)
{
    struct rank *rank = request->rank;
    if (is_posted(request))
        mailbox_remove(mailbox_of(request), &request->posting);
    else if (request->awaited && !request->complete)
        stop_awaiting(rank->engine, request->serial);
    *(request->newer ? &request->newer->older : &rank->newest_request) = request->older;
    if (request->older)
        request->older->newer = request->newer;
    request->open = false;
    request->message = NULL;
    if (rank->wait.request == request)
        rank->wait.request = NULL;
    /* An unfinished task lives in its request's memory. */
    if (request->kind != REQUEST_TASK || request->complete)
        rank->engine->host->release(rank->engine, request);
}

void requests_abandon(struct rank *rank)
{
    struct engine *engine = rank->engine;
    const struct timekeeper *timekeeper = engine->strategy->timekeeper;
    bool returned = rank->state == RANK_RETURNED && !rank_is_task(rank);
    rank->wait.count = 0;
    for (struct request *request; (request = rank->newest_request);) {
        const struct match *match = &request->match;
        enum warning_kind kind = request->kind == REQUEST_TASK ? WARNING_UNWAITED_TASK
                                 : match->any_source           ? WARNING_UNWAITED_WILDCARD
                                                               : WARNING_UNWAITED_REQUEST;
        if (returned && !request->excused)
            warning_add(engine,
                        (struct warning){kind, rank->id, match->any_source ? NOBODY : match->source,
                                         match->tag, request->where, NO_SITE, 0});
        /* The verdict must not depend on whether its message came before the return. */
        if (returned && is_posted(request))
            abandoned_receives_add(rank, request_match(request), true);
        ranklab_message *message = request->message;
        requests_close(request);
        if (message && !(timekeeper && timekeeper->keep(engine, message)))
            links_free_message(engine, message);
    }
}

void requests_free(struct rank *rank)
{
    for (struct request *request = rank->newest_request; request; request = request->older) {
        ranklab_message_free(request->message);
        request->message = NULL;
        if (is_posted(request))
            mailbox_remove(mailbox_of(request), &request->posting);
        request->open = false;
    }
    rank->newest_request = NULL;
}
