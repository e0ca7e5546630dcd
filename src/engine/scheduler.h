/* The engine's loop: runs ready ranks, takes in messages, and fires timers. */
#ifndef RANKLAB_SCHEDULER_H
#define RANKLAB_SCHEDULER_H

#include "engine.h"

enum scheduler_result {
    SCHEDULER_IDLE,      /* nothing can happen here until a message comes */
    SCHEDULER_DONE,      /* every rank here but the daemons has ended; said once */
    SCHEDULER_ATTENTION, /* a request waits for the worker */
    SCHEDULER_CHANGED,   /* `steps.changes` has something for the script */
    SCHEDULER_STEP_REACHED,
    SCHEDULER_STEP_IDLE, /* the step ended because nothing can move */
    SCHEDULER_STOPPED,   /* by the coordinator, the explorer or a failure */
};

/* May be called again after any result but the last. */
enum scheduler_result scheduler_run(struct engine *engine);

/* Runs a rank just taken from the run queue, unless it has died there or a fault pauses it. */
void scheduler_give_turn(struct rank *rank);

#endif
