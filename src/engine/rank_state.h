/* The one place where a rank's state changes. The status table and the event record
 * follow from it, so neither can disagree with the rank. */
#ifndef RANKLAB_RANK_STATE_H
#define RANKLAB_RANK_STATE_H

#include "engine.h"

/* Use the two below. */
void rank_change_state(struct rank *rank, enum rank_state state);

static inline bool is_live_state(enum rank_state state)
{
    return state >= RANK_READY && state <= RANK_PARKED;
}

/* Waking and resuming change nothing that others see, and happen for every message. */
static inline void rank_set_state(struct rank *rank, enum rank_state state)
{
    if ((state == RANK_READY || state == RANK_RUNNING) && rank->started &&
        is_live_state(rank->state))
        rank->state = state;
    else
        rank_change_state(rank, state);
}

/* Whether others are to see the rank in `rank->wait`. A wait that failed stays on show
 * until the next call, so that a chain of timeouts can be followed to its end. */
static inline void rank_set_waiting(struct rank *rank, bool waiting)
{
    if (!waiting && !rank->waiting)
        return;
    rank->waiting = waiting;
    rank_change_state(rank, rank->state);
}

#endif
