/* The engine's loop: runs ready ranks, takes in messages, and fires timers. */
#ifndef RANKLAB_SCHEDULER_H
#define RANKLAB_SCHEDULER_H

#include "engine.h"

enum scheduler_result {
    SCHEDULER_IDLE,      /* nothing can happen here until a message comes */
    SCHEDULER_DONE,      /* every rank here but the daemons has ended; said once */
    SCHEDULER_ATTENTION, /* a request waits for the worker */
    SCHEDULER_STOPPED,   /* by the coordinator, the explorer or a failure */
};

/* May be called again after any result but the last. */
enum scheduler_result scheduler_run(struct engine *engine);

void scheduler_make_ready(struct rank *rank);

/* Parks the rank until it is woken or `wait.deadline` sets `wait.expired`. */
void scheduler_park(struct rank *rank);
void scheduler_wake(struct rank *rank);

/* Parks the rank so that all else gets a turn: for `span` on a real clock, and for as
 * long as an empty poll on the simulator. */
void scheduler_rest(struct rank *rank, nanos span);

#endif
