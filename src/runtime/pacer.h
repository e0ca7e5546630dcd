/* How a worker thread is interrupted: by its own CPU-time timer, so that a busy
 * rank gives way, and by the coordinator.
 *
 * An idle count hook slows Lua by more than half, so a signal arms the hook only
 * when it is needed. lua_sethook is safe in a handler on the state's own thread. */
#ifndef RANKLAB_PACER_H
#define RANKLAB_PACER_H

#include "transport/embedding.h"

#include <lua.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

/* After the time limit the coordinator steps through these, to tell the ranks that
 * never stop from those that had merely not had their turn. */
enum pace {
    PACE_NORMAL,
    PACE_OVERTIME,  /* even the simulator sets a busy rank aside */
    PACE_LAST_LOOK, /* ranks that still run are noted */
    PACE_STOP,
};

#define PACER_BETWEEN_RANKS UINT32_MAX

struct pacer {
    pthread_t thread;
    timer_t timer;
    bool has_timer;

    /* Shared with the signal handler. */
    lua_State *volatile running;
    lua_Hook volatile hook;
    volatile sig_atomic_t slicing, ticked, overdue, same_turn;

    /* Shared with the coordinator. */
    _Atomic enum pace pace;
    atomic_bool called;
    _Atomic uint32_t rank;
    atomic_bool locating, located;
    char location[LUA_IDSIZE + 16];
    pthread_mutex_t lock;
    ranklab_transport *mesh; /* where the worker sleeps; under `lock` */
};

/* The pacer of this thread, or NULL if it is no worker. */
extern _Thread_local struct pacer *own_pacer;

/* On the worker, around all of its work. `lock` is initialised by its creator. */
void pacer_attach(struct pacer *pacer);
void pacer_detach(struct pacer *pacer);

/* On the worker, around a world; then NULL. */
void pacer_set_mesh(struct pacer *pacer, ranklab_transport *mesh);

/* From the coordinator. */
void pacer_call(struct pacer *pacer);
void pacer_set_pace(struct pacer *pacer, enum pace pace);

/* From the coordinator, for a worker that has long been in one C function: the
 * line that called it, or NULL. */
const char *pacer_locate(struct pacer *pacer);

static inline enum pace pacer_pace(struct pacer *pacer)
{
    return atomic_load_explicit(&pacer->pace, memory_order_relaxed);
}

static inline bool pacer_is_called(struct pacer *pacer)
{
    return atomic_load_explicit(&pacer->called, memory_order_relaxed);
}

static inline bool pacer_take_call(struct pacer *pacer)
{
    return pacer_is_called(pacer) && atomic_exchange(&pacer->called, false);
}

/* Whether the timer has ticked since the last call. */
static inline bool pacer_ticked(struct pacer *pacer)
{
    if (!pacer->ticked)
        return false;
    pacer->ticked = false;
    return true;
}

static inline void pacer_begin_turn(struct pacer *pacer, uint32_t rank)
{
    pacer->same_turn = pacer->overdue = false;
    atomic_store_explicit(&pacer->rank, rank, memory_order_relaxed);
}

static inline void pacer_leave(struct pacer *pacer)
{
    pacer->running = NULL;
    atomic_store_explicit(&pacer->rank, PACER_BETWEEN_RANKS, memory_order_relaxed);
}

/* Makes the hook run before the next instruction of `L`. */
static inline void pacer_arm(struct pacer *pacer, lua_State *L)
{
    lua_sethook(L, pacer->hook, (lua_gethookmask(L) & LUA_MASKLINE) | LUA_MASKCOUNT, 1);
}

#endif
