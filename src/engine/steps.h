/* A script's part in a simulated world: it runs the world a step at a time, and hears of each
 * change to the state that ranks publish.
 *
 * A step ends at its limit, when nothing can move, or where the script stops it. The world
 * cannot end during one. Between steps the script may add faults and ranks, and wake them. */
#ifndef RANKLAB_STEPS_H
#define RANKLAB_STEPS_H

#include "engine.h"

/* `span` may be NEVER. With `may_stop`, the script may stop the step at a change. */
void steps_begin(struct engine *engine, nanos span, bool may_stop);
/* Ends the step at the latest change. With `for_good` the world will not go on. */
void steps_stop(struct engine *engine, bool for_good);
/* The world runs to its end from here. */
void steps_finish(struct engine *engine);
/* The step is over; the scheduler calls it. Returns whether it reached a limit or a stop. */
bool steps_end(struct engine *engine);

/* Between steps: whether another step would do anything. */
bool steps_can_move(const struct engine *engine);

/* Parks the running rank until steps_resume, and has the scheduler report that. */
void steps_suspend(struct rank *rank);
void steps_resume(struct rank *rank);
/* Ends the wait that the rank is in, with nothing taken. Only between steps. */
void steps_withdraw(struct rank *rank);
/* Reports the crash of a rank that has published, or that the script drives. */
void steps_note_crash(struct rank *rank);
/* Queues a change for the scheduler to report. Only a timekeeper needs it. */
void steps_add_change(struct engine *engine, struct change change);

#endif
