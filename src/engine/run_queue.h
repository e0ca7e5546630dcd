/* Moving a rank between the run queue and a wait. */
#ifndef RANKLAB_RUN_QUEUE_H
#define RANKLAB_RUN_QUEUE_H

#include "engine.h"

/* What an empty poll costs on the simulator, so that a loop of polls reaches every timer. */
#define POLL_COST MICROSECOND

void rank_make_ready(struct rank *rank);
/* The same, but ahead of the others. It is not in the queue. */
void rank_make_first(struct rank *rank);
/* The first in the queue, which is not empty. It may have died there. */
struct rank *run_queue_take(struct engine *engine);

/* Parks the rank until it is woken or `wait.deadline` sets `wait.expired`. */
void rank_park(struct rank *rank);
/* Parks the rank so that all else gets a turn: for `span` on a real clock, and for as
 * long as an empty poll on the simulator. */
void rank_rest(struct rank *rank, nanos span);
void rank_pause_until(struct rank *rank, nanos time);
/* It is paused again if another pause still holds it. */
void rank_end_pause(struct rank *rank);
void rank_wake(struct rank *rank);
/* Ends whatever would have woken it. */
void rank_cancel_wait(struct rank *rank);

/* Once `engine->deaths` is set, parked ranks are listed under the peer that they wait for.
 * Call this at that moment, for those that are parked already. */
void waiters_list_all(struct engine *engine);
/* Follow `next_waiter` for the rest. Under NOBODY are those that wait for any of several peers. */
struct rank *waiters_of(struct engine *engine, uint32_t peer);

#endif
