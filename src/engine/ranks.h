/* The life of a rank: its start, its turns on the worker, and its end. */
#ifndef RANKLAB_RANKS_H
#define RANKLAB_RANKS_H

#include "engine.h"

/* The rank will start `after` the world does. */
void rank_add(struct rank *rank, nanos after, bool daemon);

/* The time has come for it to start, or to start again. */
void rank_start(struct rank *rank);

/* Runs the rank until it parks, yields or ends. */
void rank_resume(struct rank *rank);

/* Its code has ended. One that dies of a wait is still shown in it, as a link in a chain. */
void rank_return(struct rank *rank);
/* No failure, but to its peers a death. */
void rank_leave(struct rank *rank);
void rank_fail(struct rank *rank, bool of_a_wait);

/* The rank dies without running any more of its code. If it is the current one, its
 * host must leave its code at once. `restart_after` may be NEVER. */
void rank_crash(struct rank *rank, nanos restart_after);
/* Starts a crashed rank again, now. */
void rank_restart(struct rank *rank);
void rank_abort(struct rank *rank);

#endif
