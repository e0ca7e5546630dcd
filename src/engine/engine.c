/* Setting an engine up and taking it down. */
#include "engine.h"

#include "engine/explore/strategies.h"
#include "engine/match/requests.h"
#include "engine/net/deaths.h"
#include "engine/net/faults.h"
#include "engine/net/links.h"
#include "engine/net/mesh.h"
#include "external_wait.h"
#include "proxy.h"
#include "rank_state.h"
#include "strategy.h"
#include "tasks.h"

#include <stdlib.h>

bool engine_open(struct engine *engine, struct status_table *status_table, ranklab_transport *mesh,
                 struct schedule *schedule)
{
    uint32_t worker = engine->settings.worker, workers = status_table_workers(status_table);
    engine->status_table = status_table_retain(status_table);
    engine->size = status_table_size(status_table);
    engine->first = status_table_first_rank(status_table, worker);
    engine->strategy = &SEEDED_STRATEGY;
    engine->ready_end = &engine->ready;
    engine->mesh.transport = mesh ? ranklab_transport_retain(mesh) : NULL;
    engine->mesh.sent = calloc((size_t)workers * 2, sizeof(uint64_t));
    uint32_t count = status_table_first_rank(status_table, worker + 1) - engine->first;
    engine->ranks = calloc(count + 1, sizeof *engine->ranks);
    if (!engine->mesh.sent || !engine->ranks)
        return false;
    engine->mesh.received = engine->mesh.sent + workers;
    engine->count = count;
    for (uint32_t at = 0; at < count; at++) {
        struct rank *rank = &engine->ranks[at];
        rank->engine = engine;
        rank->owner = rank;
        rank->id = engine->first + at;
        rank->lost_peer = NOBODY;
        rank->entry = status_table_entry(status_table, rank->id);
        rank_set_state(rank, RANK_ABSENT);
    }
    struct rank *registry = engine_registry(engine);
    *registry = (struct rank){.engine = engine, .owner = registry, .id = engine->size};
    if (!schedule)
        return true;
    engine->schedule = schedule_retain(schedule);
    return explore_attach(engine);
}

void engine_close(struct engine *engine)
{
    for (uint32_t at = 0; engine->ranks && at <= engine->count; at++) { /* with the registry */
        struct rank *rank = &engine->ranks[at];
        if (!rank->engine)
            continue;
        external_wait_free(rank);
        requests_free(rank);
        tasks_free(rank);
        free(rank->posted);
        mailbox_clear(&rank->inbox);
    }
    proxies_free(engine->proxies);
    links_free(engine);
    deaths_free(engine->deaths);
    faults_free(engine->faults);
    if (engine->strategy && engine->strategy->free)
        engine->strategy->free(engine);
    schedule_release(engine->schedule);
    pair_map_clear(&engine->waiters);
    pair_map_clear(&engine->steps.unheld_due);
    free(engine->steps.changes.items);
    pair_map_clear(&engine->awaited);
    pair_map_free_values(&engine->abandoned_receives);
    pair_map_clear(&engine->last_sends);
    pair_map_free_values(&engine->warnings);
    ranklab_message_free(engine->in_hand);
    mesh_detach(engine);
    status_table_release(engine->status_table);
    free(engine->history.ring);
    free(engine->timers.heap);
    free(engine->mesh.sent);
    free(engine->ranks);
}
