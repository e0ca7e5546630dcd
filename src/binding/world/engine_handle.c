/* Making and driving an engine from its worker's Lua code. */
#include "engine_handle.h"

#include "binding/arguments.h"
#include "binding/handle.h"
#include "binding/modules.h"
#include "engine/daemons.h"
#include "engine/explore/schedule.h"
#include "engine/net/faults.h"
#include "engine/net/mesh.h"
#include "engine/ranks.h"
#include "engine/scheduler.h"
#include "host/preempt.h"
#include "host/raise.h"

#include <math.h>
#include <stdlib.h>

static const char METATABLE[] = "ranklab.engine";

struct engine *engine_check(lua_State *L)
{
    struct host *host = luaL_checkudata(L, 1, METATABLE);
    luaL_argcheck(L, host->L, 1, "the engine is closed");
    return &host->engine;
}

struct rank *engine_check_rank(lua_State *L, struct engine *engine, int index)
{
    struct rank *rank = engine_rank(engine, check_rank(L, index, "rank", engine->size));
    luaL_argcheck(L, rank, index, "the rank is on another worker");
    return rank;
}

static struct settings read_settings(lua_State *L)
{
    return (struct settings){
        .worker = (uint32_t)field_integer(L, 1, "worker", 0),
        .virtual_time = field_flag(L, 1, "virtual_time"),
        .sockets = field_flag(L, 1, "sockets"),
        .allow_self_send = field_flag(L, 1, "allow_self_send"),
        .stepped = field_flag(L, 1, "stepped"),
        .takes_steps = field_flag(L, 1, "takes_steps"),
        .ignore_tags = field_flag(L, 1, "ignore_tags"),
        .shuffle_keys = field_flag(L, 1, "shuffle_keys"),
        .seed = (uint64_t)field_integer(L, 1, "seed", 0),
        .timeout = field_number(L, 1, "timeout", INFINITY),
        .latency_min = nanos_from_seconds(field_number(L, 1, "latency_min", 0)),
        .latency_max = nanos_from_seconds(field_number(L, 1, "latency_max", 0)),
        .bandwidth = field_number(L, 1, "bandwidth", 0),
        .eager_limit = (uint64_t)field_integer(L, 1, "eager_limit", -1),
        .history = (size_t)field_integer(L, 1, "history", 0),
        .tracing = field_flag(L, 1, "tracing"),
    };
}

static void *optional_object(lua_State *L, int index, enum handle_kind kind)
{
    return lua_isnil(L, index) ? NULL : handle_check(L, index, kind)->object;
}

/* engine(settings, hooks, status_table, mesh?, schedule?) */
static int create_engine(lua_State *L)
{
    lua_settop(L, 5);
    luaL_checktype(L, 2, LUA_TTABLE);
    struct status_table *status_table = handle_check(L, 3, HANDLE_STATUS_TABLE)->object;
    ranklab_transport *mesh = optional_object(L, 4, HANDLE_TRANSPORT);
    struct schedule *schedule = optional_object(L, 5, HANDLE_SCHEDULE);
    struct settings settings = read_settings(L);
    luaL_argcheck(L, own_preempt && !running_host, 1, "this thread is no idle worker");
    luaL_argcheck(L, settings.worker < status_table_workers(status_table), 1, "no such worker");
    luaL_argcheck(
        L, settings.virtual_time ? status_table_workers(status_table) == 1 : mesh && !schedule, 4,
        "the mesh does not suit the clock");

    struct host *host = lua_newuserdatauv(L, sizeof *host, 0);
    struct engine *engine = &host->engine;
    *host = (struct host){
        .engine = {.settings = settings, .host = &LUA_HOST_CALLS, .control = &own_preempt->control},
        .preempt = own_preempt,
        .anchors = LUA_NOREF,
        .hooks = LUA_NOREF};
    luaL_setmetatable(L, METATABLE);
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    host->L = lua_tothread(L, -1);
    lua_pop(L, 1);
    running_host = host;
    if (!engine_open(engine, status_table, mesh, schedule) ||
        !(host->coroutines = calloc(engine->count + 1, sizeof *host->coroutines)))
        raise_kind(L, "no_memory", "no memory for a world of %d ranks",
                   (int)status_table_size(status_table));
    lua_createtable(L, (int)engine->count, 0);
    host->anchors = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_pushvalue(L, 2);
    host->hooks = luaL_ref(L, LUA_REGISTRYINDEX);
    if (lua_getfield(L, 1, "faults") == LUA_TTABLE)
        engine_read_faults(L, engine, lua_gettop(L));
    engine->history.observing = lua_getfield(L, 2, "event") == LUA_TFUNCTION;
    lua_pop(L, 2);
    own_preempt->slicing = !settings.virtual_time;
    preempt_set_mesh(own_preempt, mesh);
    return 1;
}

static int close_engine(lua_State *L)
{
    struct host *host = luaL_checkudata(L, 1, METATABLE);
    if (!host->L)
        return 0;
    running_host = NULL;
    preempt_set_mesh(host->preempt, NULL);
    engine_close(&host->engine);
    free(host->coroutines);
    luaL_unref(L, LUA_REGISTRYINDEX, host->anchors);
    luaL_unref(L, LUA_REGISTRYINDEX, host->hooks);
    host->L = NULL;
    return 0;
}

/* add_ranks(first, last, after, daemon) takes those of the ranks that are this engine's. */
static int add_ranks(lua_State *L)
{
    struct engine *engine = engine_check(L);
    lua_Integer first = luaL_checkinteger(L, 2), last = luaL_checkinteger(L, 3);
    nanos after = nanos_from_seconds(check_duration(L, 4, "after"));
    for (lua_Integer id = first > engine->first ? first : engine->first;
         id <= last && id < engine->first + engine->count; id++)
        rank_add(engine_rank(engine, (uint32_t)id), after, lua_toboolean(L, 5));
    return 0;
}

/* start(origin): the world's clock starts at that reading of core.now, or else now. */
static int start(lua_State *L)
{
    struct engine *engine = engine_check(L);
    engine->origin = lua_isnoneornil(L, 2) ? clock_now() : nanos_from_seconds(lua_tonumber(L, 2));
    if (engine->origin > clock_now())
        engine->origin = clock_now();
    if (engine->faults)
        faults_start(engine);
    return 0;
}

static int run(lua_State *L)
{
    static const char *const results[] = {"idle",    "done",      "attention", "changed",
                                          "reached", "step_idle", "stopped"};
    struct engine *engine = engine_check(L);
    luaL_argcheck(L, L == host_of(engine)->L && !engine->current, 1,
                  "the engine is already running");
    lua_pushstring(L, results[scheduler_run(engine)]);
    return 1;
}

static int finish_daemons(lua_State *L)
{
    struct engine *engine = engine_check(L);
    host_of(engine)->counting = engine->settings.virtual_time;
    daemons_finish(engine);
    return 0;
}

static void push_counts(lua_State *L, const uint64_t *counts, uint32_t workers)
{
    lua_createtable(L, (int)workers, 0);
    for (uint32_t worker = 0; worker < workers; worker++) {
        lua_pushinteger(L, (lua_Integer)counts[worker]);
        lua_rawseti(L, -2, (lua_Integer)worker + 1);
    }
}

/* Returns the messages sent to each worker, and those received from each. */
static int counts(lua_State *L)
{
    const struct engine *engine = engine_check(L);
    push_counts(L, engine->mesh.sent, status_table_workers(engine->status_table));
    push_counts(L, engine->mesh.received, status_table_workers(engine->status_table));
    return 2;
}

/* drain(expected, seconds) takes in messages until as many have come from each worker
 * as the list says. Returns whether they have. */
static int drain(lua_State *L)
{
    struct engine *engine = engine_check(L);
    nanos deadline = nanos_add(clock_now(), nanos_from_seconds(check_duration(L, 3, "seconds")));
    bool complete = true;
    for (uint32_t worker = 0; worker < status_table_workers(engine->status_table); worker++) {
        lua_geti(L, 2, (lua_Integer)worker + 1);
        uint64_t expected = (uint64_t)lua_tointeger(L, -1);
        lua_pop(L, 1);
        while (engine->mesh.received[worker] < expected && !engine->failed &&
               clock_now() < deadline)
            mesh_receive(engine, deadline);
        complete &= engine->mesh.received[worker] >= expected;
    }
    lua_pushboolean(L, complete);
    return 1;
}

static int create_status_table(lua_State *L)
{
    lua_Integer size = luaL_checkinteger(L, 1), workers = luaL_checkinteger(L, 2);
    luaL_argcheck(L, size >= 1 && size <= RANKLAB_MAX_WORLD_SIZE, 1, "no world's size");
    luaL_argcheck(L, workers >= 1 && workers <= RANKLAB_MAX_WORLD_SIZE, 2, "no number of workers");
    struct handle *handle = handle_push(L, HANDLE_STATUS_TABLE);
    handle->object = status_table_create((uint32_t)size, (uint32_t)workers);
    if (!handle->object)
        raise_kind(L, "no_memory", "no memory for a world of %I ranks", size);
    return 1;
}

static int read_status_table(lua_State *L)
{
    struct status_table *status_table = handle_check(L, 1, HANDLE_STATUS_TABLE)->object;
    push_status(L, status_table_entry(status_table,
                                      check_rank(L, 2, "rank", status_table_size(status_table))));
    return 1;
}

static int clear_status_table(lua_State *L)
{
    status_table_clear(handle_check(L, 1, HANDLE_STATUS_TABLE)->object);
    return 0;
}

static int count_clearings(lua_State *L)
{
    const struct status_table *status_table = handle_check(L, 1, HANDLE_STATUS_TABLE)->object;
    lua_pushinteger(L, (lua_Integer)status_table_clearings(status_table));
    return 1;
}

/* chain_end(rank) returns the end and the number of links to it, or nothing. */
static int chain_end(lua_State *L)
{
    struct status_table *status_table = handle_check(L, 1, HANDLE_STATUS_TABLE)->object;
    uint32_t start = check_rank(L, 2, "rank", status_table_size(status_table)), length = 0;
    uint32_t end = status_table_chain_end(status_table, start, &length);
    lua_pushinteger(L, end);
    lua_pushinteger(L, length);
    return end == start ? 0 : 2;
}

/* block(worker), from 0, returns its first and last rank. */
static int status_table_block(lua_State *L)
{
    const struct status_table *status_table = handle_check(L, 1, HANDLE_STATUS_TABLE)->object;
    uint32_t worker = check_rank(L, 2, "worker", status_table_workers(status_table));
    lua_pushinteger(L, status_table_first_rank(status_table, worker));
    lua_pushinteger(L, (lua_Integer)status_table_first_rank(status_table, worker + 1) - 1);
    return 2;
}

void engine_register(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"add_ranks", add_ranks}, {"start", start}, {"run", run},
        {"counts", counts},       {"drain", drain}, {"finish_daemons", finish_daemons},
        {"close", close_engine},  {NULL, NULL}};
    static const luaL_Reg events[] = {
        {"__gc", close_engine}, {"__close", close_engine}, {NULL, NULL}};
    static const luaL_Reg status_table_methods[] = {
        {"read", read_status_table},   {"block", status_table_block},  {"chain_end", chain_end},
        {"clear", clear_status_table}, {"clearings", count_clearings}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"engine", create_engine}, {"status_table", create_status_table}, {NULL, NULL}};
    luaL_newmetatable(L, METATABLE);
    luaL_setfuncs(L, events, 0);
    luaL_newlib(L, methods);
    luaL_setfuncs(L, REPORT_METHODS, 0);
    luaL_setfuncs(L, INSPECTION_METHODS, 0);
    luaL_setfuncs(L, STEP_METHODS, 0);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
    handle_define(L, HANDLE_STATUS_TABLE, status_table_methods, NULL);
    luaL_setfuncs(L, functions, 0);
}
