#include "send.h"

#include "engine/events.h"
#include "engine/failure.h"
#include "engine/match/abandoned_receives.h"
#include "engine/match/requests.h"
#include "engine/strategy.h"
#include "faults.h"
#include "mesh.h"

#include <stdlib.h>
#include <string.h>

static void route(struct engine *engine, const struct envelope *envelope, const void *payload,
                  size_t length)
{
    strategy_note(engine, STEP_SENT, envelope);
    uint32_t worker = engine_rank(engine, envelope->to)
                          ? engine->settings.worker
                          : status_table_worker_of(engine->status_table, envelope->to);
    mesh_send(engine, worker, envelope, payload, length);
}

static void route_with_faults(struct engine *engine, struct envelope *envelope, const void *payload,
                              size_t length)
{
    struct treatment treatment = faults_treat(engine, envelope, length);
    if (!treatment.copies) {
        strategy_note(engine, STEP_DISCARDED, envelope);
        requests_note_loss(engine, envelope);
        return;
    }
    unsigned char *damaged = NULL;
    if (treatment.corrupt) {
        damaged = engine_checked(engine, malloc(length));
        if (!damaged)
            return;
        memcpy(damaged, payload, length);
        damaged[treatment.bit / 8] ^= 1U << treatment.bit % 8;
        payload = damaged;
    }
    if (treatment.delay) {
        envelope->due = nanos_add(envelope->due, treatment.delay);
        envelope->flags |= ENVELOPE_DELAYED;
    }
    route(engine, envelope, payload, length);
    for (unsigned copy = 1; copy < treatment.copies; copy++) {
        envelope->flags = (envelope->flags | ENVELOPE_DUPLICATE) & ~ENVELOPE_AWAITED;
        envelope->serial = engine->serial++;
        event_of_message(engine, EVENT_SEND, 0, envelope, payload, length);
        route(engine, envelope, payload, length);
    }
    free(damaged);
}

void send_message(struct rank *rank, struct envelope *envelope, const void *payload, size_t length,
                  struct request *request)
{
    struct engine *engine = rank->engine;
    bool scripted = !(envelope->flags & ENVELOPE_COLLECTIVE);
    if (engine->schedule) {
        uint64_t peer = (uint64_t)envelope->to << 32 | envelope->flags;
        struct rank_call call = {
            CALL_SEND, {envelope->context, envelope->tag, peer}, payload, length};
        strategy_note_call(rank, &call);
    }
    envelope->from = rank->id;
    envelope->flags |=
        (rank->daemon ? ENVELOPE_FROM_DAEMON : 0) | (rank_is_task(rank) ? ENVELOPE_FROM_TASK : 0);
    envelope->serial = engine->serial++;
    if (engine->faults || engine->settings.virtual_time)
        envelope->due = engine_now(engine);
    if (request)
        requests_await_receipt(engine, request, envelope);
    event_of_message(engine, EVENT_SEND, 0, envelope, payload, length);
    if (engine->faults)
        route_with_faults(engine, envelope, payload, length);
    else
        route(engine, envelope, payload, length);
    if (!scripted)
        return;
    rank = rank->owner;
    rank->sends++;
    if (rank->abandoned_receives)
        abandoned_receives_note_send(rank, envelope->to);
    if (rank->faulted)
        faults_count_sends(rank);
}

void send_by_hand(struct rank *rank, struct envelope *envelope, const void *payload, size_t length)
{
    struct engine *engine = rank->engine;
    envelope->from = rank->id;
    envelope->flags |= ENVELOPE_BY_HAND;
    envelope->serial = engine->serial++;
    envelope->due = engine_now(engine);
    event_of_message(engine, EVENT_SEND, 0, envelope, payload, length);
    route(engine, envelope, payload, length);
}

void send_on_behalf(struct engine *engine, struct envelope *envelope, const void *payload,
                    size_t length)
{
    envelope->serial = engine->serial++;
    envelope->due = engine_now(engine);
    event_of_message(engine, EVENT_SEND, 0, envelope, payload, length);
    if (envelope->flags & ENVELOPE_REGISTRY)
        mesh_send(engine, engine->settings.worker, envelope, payload, length);
    else if (engine->faults)
        route_with_faults(engine, envelope, payload, length);
    else
        route(engine, envelope, payload, length);
}
