/* The one place where a rank's state changes. The status table and the event record
 * follow from it, so neither can disagree with the rank. */
#ifndef RANKLAB_RANK_STATE_H
#define RANKLAB_RANK_STATE_H

#include "engine.h"

void rank_set_state(struct rank *rank, enum rank_state state);

/* Whether others are to see the rank in `rank->wait`. A wait that failed stays on show
 * until the next call, so that a chain of timeouts can be followed to its end. */
static inline void rank_set_waiting(struct rank *rank, bool waiting)
{
    if (!waiting && !rank->waiting)
        return;
    rank->waiting = waiting;
    rank_set_state(rank, rank->state);
}

#endif
