/* Worker threads, each with a Lua state that outlives many worlds.
 *
 * The coordinator and its workers talk over an in-process session, in which the
 * coordinator is rank 0 and a worker's rank is its slot. What they say is Lua's
 * business. */
#ifndef RANKLAB_POOL_H
#define RANKLAB_POOL_H

#include "preempt.h"

/* A slot is never used twice, so a worker that was given up on cannot be mistaken
 * for its successor. */
enum { POOL_SLOTS = 4096 };

/* The tags of control messages. */
enum { CONTROL_DATA, CONTROL_QUIT, CONTROL_DIED };

struct worker {
    struct preempt preempt;
    atomic_uint references; /* the pool's and the thread's */
    ranklab_transport *control;
    lua_CFunction serve;
    char *path, *cpath;
};

struct pool {
    ranklab_session *session;
    ranklab_transport *control;
    uint32_t slots_used;
    struct worker *workers[POOL_SLOTS + 1]; /* by slot; NULL once given up on */
};

/* The worker whose thread this is, or NULL. */
struct worker *own_worker(void);

/* Opens a zeroed pool. Close it whatever the result. */
ranklab_status pool_open(struct pool *pool, ranklab_error *error);

/* Stops and joins the workers, but leaves behind any that is stuck. */
void pool_close(struct pool *pool);

/* Starts a thread that calls `serve` in a new state with these module paths. If
 * that raises, the coordinator gets the error's text as CONTROL_DIED. */
ranklab_status pool_start_worker(struct pool *pool, lua_CFunction serve, const char *path,
                                 const char *cpath, ranklab_error *error);

/* Tells a worker to quit, and lets go of it if it has not within `seconds`. */
void pool_abandon(struct pool *pool, uint32_t slot, time_t seconds);

/* How many threads of this process were let go of and still run. */
unsigned pool_abandoned_count(void);

#endif
