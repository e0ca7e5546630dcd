/* Setting an engine up and taking it down. */
#include "engine.h"

#include "engine/explore/explorer.h"
#include "engine/match/requests.h"
#include "engine/net/deaths.h"
#include "engine/net/faults.h"
#include "engine/net/links.h"
#include "external_wait.h"
#include "proxy.h"

#include <lauxlib.h>
#include <stdio.h>
#include <stdlib.h>

_Thread_local struct engine *running_engine;

bool engine_open(struct engine *engine, struct status_table *status_table, ranklab_transport *mesh)
{
    uint32_t worker = engine->settings.worker, workers = status_table_workers(status_table);
    engine->status_table = status_table_retain(status_table);
    engine->size = status_table_size(status_table);
    engine->first = status_table_first_rank(status_table, worker);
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
        rank->id = engine->first + at;
        rank->lost_peer = NOBODY;
        rank->entry = status_table_entry(status_table, rank->id);
        status_set(rank->entry, ACTIVITY_ABSENT);
    }
    return true;
}

void engine_close(struct engine *engine)
{
    for (uint32_t at = 0; at < engine->count; at++) {
        struct rank *rank = &engine->ranks[at];
        external_wait_free(rank);
        requests_free(rank);
        mailbox_clear(&rank->inbox);
    }
    proxies_free(engine->proxies);
    links_free(engine);
    deaths_free(engine->deaths);
    faults_free(engine->faults);
    explorer_free(engine->explorer);
    pair_map_clear(&engine->awaited);
    pair_map_free_values(&engine->abandoned_receives);
    pair_map_clear(&engine->last_sends);
    pair_map_free_values(&engine->warnings);
    ranklab_message_free(engine->in_hand);
    ranklab_transport_release(engine->mesh.transport);
    status_table_release(engine->status_table);
    free(engine->history.ring);
    free(engine->timers.heap);
    free(engine->mesh.sent);
    free(engine->ranks);
}

void engine_fail(struct engine *engine, const ranklab_error *error)
{
    if (!engine->failed)
        engine->failure = *error;
    engine->failed = true;
}

static void fail_with_text(struct engine *engine, ranklab_status kind, const char *message)
{
    ranklab_error error = {.kind = kind, .rank = RANKLAB_NO_RANK, .peer = RANKLAB_NO_RANK};
    (void)snprintf(error.message, sizeof error.message, "%s", message);
    engine_fail(engine, &error);
}

void engine_out_of_memory(struct engine *engine)
{
    fail_with_text(engine, RANKLAB_NO_MEMORY, "the world ran out of memory");
}

void *engine_checked(struct engine *engine, void *allocated)
{
    if (!allocated)
        engine_out_of_memory(engine);
    return allocated;
}

void engine_arm(struct engine *engine, struct timer *timer, nanos due)
{
    if (due != NEVER && !timers_arm(&engine->timers, timer, due))
        engine_out_of_memory(engine);
}

bool engine_push_hook(struct engine *engine, lua_State *L, const char *name)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, engine->hooks);
    bool present = lua_getfield(L, -1, name) == LUA_TFUNCTION;
    lua_remove(L, -2);
    if (!present)
        lua_pop(L, 1);
    return present;
}

void engine_call_hook(struct engine *engine, int arguments)
{
    int status = lua_pcall(engine->L, arguments, 0, 0);
    if (status == LUA_OK)
        return;
    const char *text = lua_tostring(engine->L, -1);
    fail_with_text(engine, status == LUA_ERRMEM ? RANKLAB_NO_MEMORY : RANKLAB_IO,
                   text ? text : "a hook of the runtime failed");
    lua_pop(engine->L, 1);
}
