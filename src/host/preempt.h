/* How a worker thread is interrupted: by its own CPU-time timer, so that a busy
 * rank gives way, and by the coordinator.
 *
 * An idle count hook slows Lua by more than half, so a signal arms the hook only
 * when it is needed. lua_sethook is safe in a handler on the state's own thread. */
#ifndef RANKLAB_PREEMPT_H
#define RANKLAB_PREEMPT_H

#include "engine/control.h"
#include "transport/embedding.h"

#include <lua.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#define PREEMPT_BETWEEN_RANKS UINT32_MAX

struct preempt {
    pthread_t thread;
    timer_t timer;
    bool has_timer;

    /* Shared with the signal handler. */
    lua_State *volatile running;
    lua_Hook volatile hook;
    volatile sig_atomic_t slicing, overdue, same_turn;

    /* Shared with the coordinator. */
    struct control control;
    _Atomic uint32_t rank;
    atomic_bool locating, located;
    char location[LUA_IDSIZE + 16];
    pthread_mutex_t lock;
    ranklab_transport *mesh; /* where the worker sleeps; under `lock` */
};

/* The preempt of this thread, or NULL if it is no worker. */
extern _Thread_local struct preempt *own_preempt;

/* On the worker, around all of its work. `lock` is initialised by its creator. */
void preempt_attach(struct preempt *preempt);
void preempt_detach(struct preempt *preempt);

/* Why some worker of this process has no timer, as an errno value; else 0. */
int preempt_timer_failure(void);

/* On the worker, around a world; then NULL. */
void preempt_set_mesh(struct preempt *preempt, ranklab_transport *mesh);

/* From the coordinator. */
void preempt_call(struct preempt *preempt);
void preempt_set_phase(struct preempt *preempt, enum phase phase);

/* From the coordinator, for a worker that has long been in one C function: the
 * line that called it, or NULL. */
const char *preempt_locate(struct preempt *preempt);

static inline void preempt_begin_turn(struct preempt *preempt, uint32_t rank)
{
    preempt->same_turn = preempt->overdue = false;
    atomic_store_explicit(&preempt->rank, rank, memory_order_relaxed);
}

static inline void preempt_leave(struct preempt *preempt)
{
    preempt->running = NULL;
    atomic_store_explicit(&preempt->rank, PREEMPT_BETWEEN_RANKS, memory_order_relaxed);
}

/* A coroutine has one hook, so a slice would take away one from debug.sethook. */
static inline bool preempt_spares(const struct preempt *preempt, lua_State *L)
{
    return lua_gethook(L) && lua_gethook(L) != preempt->hook;
}

/* From a signal handler. Line events stay on, since the count may be lost while they are. */
static inline void hook_at_once(lua_State *L, lua_Hook hook)
{
    lua_sethook(L, hook, (lua_gethookmask(L) & LUA_MASKLINE) | LUA_MASKCOUNT, 1);
}

/* Makes the hook run before the next instruction of `L`. */
static inline void preempt_arm(struct preempt *preempt, lua_State *L)
{
    hook_at_once(L, preempt->hook);
}

#endif
