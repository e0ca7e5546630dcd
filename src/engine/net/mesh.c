#include "mesh.h"

#include "deaths.h"
#include "engine/failure.h"
#include "engine/match/requests.h"
#include "links.h"

#include <stdio.h>

enum { MOST_AT_ONCE = 1 << 14, BACKLOG_BYTES = 4 << 20 };

#define PAUSE (8 * MILLISECOND)

static void accept_message(struct engine *engine, ranklab_message *message)
{
    const struct envelope *envelope = envelope_of(message);
    if (envelope->kind == ENVELOPE_DATA) {
        links_carry(engine, message);
        return;
    }
    if (envelope->kind == ENVELOPE_RECEIPT)
        requests_complete_send(engine, envelope->serial);
    else
        deaths_learn(engine, envelope);
    links_free_message(engine, message);
}

void mesh_send(struct engine *engine, uint32_t worker, const struct envelope *envelope,
               const void *payload, size_t length)
{
    if (engine->mesh.closed)
        return;
    if (worker == engine->settings.worker && !engine->settings.sockets) {
        ranklab_message *message = links_make_message(engine, envelope, payload, length);
        if (message)
            accept_message(engine, message);
        return;
    }
    ranklab_error error;
    if (transport_send_parts(engine->mesh.transport, worker, 0, envelope, sizeof *envelope, payload,
                             length, &error) != RANKLAB_OK) {
        engine_fail(engine, &error);
        return;
    }
    engine->mesh.sent[worker]++;
    engine->mesh.traffic++;
}

static bool is_well_formed(struct engine *engine, const ranklab_message *message)
{
    if (message->length < sizeof(struct envelope) ||
        message->source >= status_table_workers(engine->status_table))
        return false;
    const struct envelope *envelope = (const void *)message->data;
    return envelope->kind <= ENVELOPE_RECEIPT && envelope->from < engine->size &&
           envelope->due >= 0 &&
           (envelope->kind != ENVELOPE_DATA || engine_rank(engine, envelope->to));
}

static void reject(struct engine *engine, ranklab_message *message)
{
    ranklab_error error = {.kind = RANKLAB_MALFORMED_FRAME,
                           .rank = RANKLAB_NO_RANK,
                           .peer = message->source,
                           .reason = "not a message between ranks of this world"};
    (void)snprintf(error.message, sizeof error.message, "worker %u sent something that is %s",
                   message->source, error.reason);
    engine_fail(engine, &error);
    ranklab_message_free(message);
}

bool mesh_receive(struct engine *engine, nanos deadline)
{
    ranklab_message *message = NULL;
    ranklab_error error;
    if (transport_next(engine->mesh.transport, deadline, &message, &error) != RANKLAB_OK)
        engine_fail(engine, &error);
    if (!message)
        return false;
    if (!is_well_formed(engine, message)) {
        reject(engine, message);
        return false;
    }
    engine->mesh.received[message->source]++;
    engine->mesh.traffic++;
    links_adopt(engine, message);
    accept_message(engine, message);
    return true;
}

static void set_behind(struct engine *engine, bool behind)
{
    if (behind != engine->mesh.behind)
        status_table_set_behind(engine->status_table, engine->settings.worker, behind);
    engine->mesh.behind = behind;
}

void mesh_drain(struct engine *engine)
{
    if (!engine->mesh.transport)
        return;
    int taken = 0;
    while (taken < MOST_AT_ONCE && mesh_receive(engine, 0))
        taken++;
    bool receiving = engine->progress != engine->mesh.progress;
    engine->mesh.progress = engine->progress;
    set_behind(engine,
               taken == MOST_AT_ONCE || (receiving && engine->queued_bytes > BACKLOG_BYTES));
}

void mesh_detach(struct engine *engine)
{
    ranklab_transport *transport = engine->mesh.transport;
    nanos deadline = transport ? clock_now() + SECOND : 0; /* another worker may still be sending */
    for (ranklab_message *message = NULL; transport && clock_now() < deadline; message = NULL) {
        if (transport_next(transport, 0, &message, NULL) != RANKLAB_OK || !message)
            break;
        ranklab_message_free(message);
    }
    ranklab_transport_release(transport);
}

void mesh_note_idle(struct engine *engine)
{
    set_behind(engine, false);
}

nanos mesh_pause_for(struct engine *engine, uint32_t peer)
{
    if (engine_rank(engine, peer))
        return 0;
    return status_table_is_behind(engine->status_table,
                                  status_table_worker_of(engine->status_table, peer))
               ? PAUSE
               : 0;
}
