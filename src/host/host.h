/* Runs an engine's ranks as Lua coroutines, on a worker's state.
 *
 * Policy stays in Lua: the host calls a table of hooks to run a rank's function and to
 * put a failure into words. An error in a hook fails the engine. */
#ifndef RANKLAB_HOST_H
#define RANKLAB_HOST_H

#include "call_site.h"
#include "engine/failure.h"
#include "engine/tasks.h"
#include "preempt.h"
#include "rank_determinism.h"

#include <lua.h>

/* A rank's Lua side. */
struct coroutine {
    lua_State *thread;    /* NULL unless started and alive */
    lua_State *innermost; /* the coroutine of its own that it is in, or `thread` */
    site spoken_for;      /* replaces the caller's site, unless NO_SITE */
    nanos next_listing;   /* from when on me:pending costs no virtual time */
    uint32_t unyieldable; /* resumes on its stack that cannot be suspended */
    bool has_handles;
    struct determinism determinism;
};

/* The memory of a Lua userdata. */
struct lua_task {
    struct task task;
    struct coroutine coroutine;
};

/* A request's user values. A task's first is its function, until it has a list of results. */
enum { REQUEST_RESULT = 1, REQUEST_DETAIL = 2 };

struct host {
    struct engine engine;
    lua_State *L; /* the worker's main thread; NULL once closed */
    int anchors;  /* registry reference: keeps threads and requests alive */
    int hooks;    /* registry reference */
    struct preempt *preempt;
    struct coroutine *coroutines; /* in the engine's order */
    struct coroutine *current;    /* of the engine's current rank */
    site origin;                  /* of the send whose message was last given to Lua */
    bool parking;                 /* the yield under way is the engine's, not the script's */
    bool counting;                /* a turn ends after a fixed number of instructions */
    bool has_views;               /* some rank has made a handle besides `me`, or closed one */
    uint32_t burst;               /* sends since the current rank was resumed */
};

extern const struct host_calls LUA_HOST_CALLS;

/* The host of the world that this thread is running, or NULL. */
extern _Thread_local struct host *running_host;

static inline struct host *host_of(const struct engine *engine)
{
    return OWNER_OF(engine, struct host, engine);
}

static inline struct coroutine *coroutine_of(const struct rank *rank)
{
    if (rank_is_task(rank))
        return &OWNER_OF(task_of(rank), struct lua_task, task)->coroutine;
    return &host_of(rank->engine)->coroutines[rank->id - rank->engine->first];
}

static inline struct rank *current_rank(void)
{
    return running_host ? running_host->engine.current : NULL;
}

/* The rank whose code `L` runs. A finalizer has none: it interrupts whichever rank
 * allocates, even inside a call of the engine. Only there does lua_gc answer -1. */
static inline struct rank *calling_rank(lua_State *L)
{
    struct rank *rank = current_rank();
    if (!rank || (!running_host->current->unyieldable && lua_isyieldable(L)))
        return rank;
    return L == running_host->L || lua_gc(L, LUA_GCISRUNNING) < 0 ? NULL : rank;
}

/* The current rank's call is at `where`, unless it speaks for another site. */
static inline void host_set_site(struct rank *rank, site where)
{
    site spoken_for = running_host->current->spoken_for;
    rank->where = spoken_for ? spoken_for : where;
    status_set_site(rank->entry, rank->where);
}

/* Pushes the userdata of a request that has not been released. */
void host_push_request(struct host *host, lua_State *L, const struct request *request);

/* Pushes the named hook onto `L` and returns true, or pushes nothing. */
bool host_push_hook(struct host *host, lua_State *L, const char *name);
/* Calls the hook under `arguments` values on the worker's main thread. */
void host_call_hook(struct host *host, int arguments);

#endif
