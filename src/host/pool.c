#include "pool.h"

#include "small_blocks.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { JOIN_SECONDS = 10 };

static atomic_int abandoned;

struct worker *own_worker(void)
{
    return (struct worker *)own_preempt;
}

/* True if that was the last reference. */
static bool release(struct worker *worker)
{
    if (atomic_fetch_sub(&worker->references, 1) != 1)
        return false;
    pthread_mutex_destroy(&worker->preempt.lock);
    ranklab_transport_release(worker->control);
    free(worker->path);
    free(worker->cpath);
    free(worker);
    return true;
}

static int set_up_and_serve(lua_State *L)
{
    const struct worker *worker = own_worker();
    luaL_openlibs(L);
    lua_getglobal(L, "package");
    lua_pushstring(L, worker->path);
    lua_setfield(L, -2, "path");
    lua_pushstring(L, worker->cpath);
    lua_setfield(L, -2, "cpath");
    lua_pushcfunction(L, worker->serve);
    lua_call(L, 0, 0);
    return 0;
}

static void report_death(struct worker *worker, const char *text)
{
    if (!text)
        text = "an error that is no text";
    ranklab_send(worker->control, 0, CONTROL_DIED, text, strlen(text), NULL);
}

static void *worker_main(void *argument)
{
    struct worker *worker = argument;
    preempt_attach(&worker->preempt);
    lua_State *L = luaL_newstate();
    if (L) {
        struct small_blocks *blocks = small_blocks_install(L);
        lua_pushcfunction(L, set_up_and_serve);
        if (lua_pcall(L, 0, 0, 0) != LUA_OK)
            report_death(worker, lua_tostring(L, -1));
        lua_close(L);
        free(blocks);
    } else {
        report_death(worker, "not enough memory");
    }
    preempt_detach(&worker->preempt);
    if (release(worker))
        atomic_fetch_sub(&abandoned, 1);
    return NULL;
}

ranklab_status pool_open(struct pool *pool, ranklab_error *error)
{
    ranklab_status status = ranklab_session_create(POOL_SLOTS + 1, &pool->session, error);
    if (status != RANKLAB_OK)
        return status;
    session_set_limits(pool->session, RANKLAB_MAX_PAYLOAD, UINT64_MAX);
    return ranklab_session_transport(pool->session, 0, &pool->control, error);
}

static ranklab_status cannot_start(ranklab_error *error, const char *reason)
{
    *error = (ranklab_error){.kind = RANKLAB_IO, .rank = RANKLAB_NO_RANK, .peer = RANKLAB_NO_RANK};
    (void)snprintf(error->reason, sizeof error->reason, "%s", reason);
    (void)snprintf(error->message, sizeof error->message, "cannot start a worker thread: %s",
                   reason);
    return RANKLAB_IO;
}

ranklab_status pool_start_worker(struct pool *pool, lua_CFunction serve, const char *path,
                                 const char *cpath, ranklab_error *error)
{
    if (pool->slots_used == POOL_SLOTS)
        return cannot_start(error, "too many have been stuck or have failed");
    struct worker *worker = calloc(1, sizeof *worker);
    if (!worker)
        return cannot_start(error, "no memory");
    atomic_init(&worker->references, 1);
    pthread_mutex_init(&worker->preempt.lock, NULL);
    atomic_init(&worker->preempt.rank, PREEMPT_BETWEEN_RANKS);
    worker->serve = serve;
    worker->path = strdup(path);
    worker->cpath = strdup(cpath);
    uint32_t slot = ++pool->slots_used;
    ranklab_status status =
        worker->path && worker->cpath
            ? ranklab_session_transport(pool->session, slot, &worker->control, error)
            : cannot_start(error, "no memory");
    if (status == RANKLAB_OK) {
        atomic_store(&worker->references, 2);
        int failure = pthread_create(&worker->preempt.thread, NULL, worker_main, worker);
        if (!failure) {
            pool->workers[slot] = worker;
            return RANKLAB_OK;
        }
        atomic_store(&worker->references, 1);
        status = cannot_start(error, strerror(failure));
    }
    release(worker);
    return status;
}

static void ask_to_quit(struct pool *pool, uint32_t slot)
{
    ranklab_send(pool->control, slot, CONTROL_QUIT, "", 0, NULL);
    preempt_set_phase(&pool->workers[slot]->preempt, PHASE_STOP);
}

static struct timespec deadline_in(time_t seconds)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += seconds;
    return deadline;
}

static void join_or_let_go(struct pool *pool, uint32_t slot, const struct timespec *deadline)
{
    bool joined = pthread_timedjoin_np(pool->workers[slot]->preempt.thread, NULL, deadline) == 0;
    if (!joined) {
        pthread_detach(pool->workers[slot]->preempt.thread);
        atomic_fetch_add(&abandoned, 1);
    }
    if (release(pool->workers[slot]) && !joined)
        atomic_fetch_sub(&abandoned, 1);
    pool->workers[slot] = NULL;
}

void pool_abandon(struct pool *pool, uint32_t slot, time_t seconds)
{
    ask_to_quit(pool, slot);
    struct timespec deadline = deadline_in(seconds);
    join_or_let_go(pool, slot, &deadline);
}

void pool_close(struct pool *pool)
{
    for (uint32_t slot = 1; slot <= pool->slots_used; slot++) {
        if (pool->workers[slot])
            ask_to_quit(pool, slot);
    }
    struct timespec deadline = deadline_in(JOIN_SECONDS);
    for (uint32_t slot = 1; slot <= pool->slots_used; slot++) {
        if (pool->workers[slot])
            join_or_let_go(pool, slot, &deadline);
    }
    ranklab_transport_release(pool->control);
    ranklab_session_release(pool->session);
    pool->control = NULL;
    pool->session = NULL;
}

unsigned pool_abandoned_count(void)
{
    return (unsigned)atomic_load(&abandoned);
}
