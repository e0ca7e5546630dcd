/* Turns what could go either way on the simulator into choices of a schedule.
 *
 * The reduction is POE (Vakkalanka, Gopalakrishnan and Kirby, "Dynamic Verification
 * of MPI Programs with Reductions in Presence of Split Operations and Relaxed
 * Orderings", CAV 2008): everything that has only one outcome runs first, and a
 * wildcard or a poll is decided only when no rank can move.
 *
 * A message may still come later, from a rank that waited on some other decision.
 * When a run shows such a message, and its sender does not depend on the receive,
 * the receive gains one more option: to pass over every sender it has now and wait.
 * A run in which that wait gets nothing is pruned.
 *
 * An epoch is the time between two timers. Messages of one epoch may arrive in any
 * order, but before those of the next. */
#ifndef RANKLAB_EXPLORER_H
#define RANKLAB_EXPLORER_H

#include "schedule.h"

/* Makes the explorer the engine's strategy, and retains the schedule. False without memory. */
bool explorer_attach(struct engine *engine, struct schedule *schedule);
void explorer_free(struct explorer *explorer);

/* Every later choice of a replay takes its default. */
void explorer_forget_prescriptions(struct engine *engine);

#endif
