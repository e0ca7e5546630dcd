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

#include "engine/engine.h"
#include "engine/match/receive.h"
#include "schedule.h"

struct fault;

/* Retains the schedule. NULL without memory. */
struct explorer *explorer_create(struct schedule *schedule, uint32_t size);
void explorer_free(struct explorer *explorer);

/* Choices that are made on the spot. */
uint64_t explorer_choose(struct rank *rank, uint64_t options);
bool explorer_choose_crash(struct rank *rank, enum activity before);
bool explorer_choose_fault(struct engine *engine, enum choice_kind kind, const struct fault *fault,
                           const struct envelope *envelope);

/* What the explorer must see. */
void explorer_sent(struct engine *engine, const struct envelope *envelope);
void explorer_delivered(struct rank *rank, const ranklab_message *message);
void explorer_received(struct rank *rank, const ranklab_message *message);
void explorer_forget(struct engine *engine, const ranklab_message *message);
void explorer_died(struct rank *rank);
void explorer_told(struct rank *rank, const struct envelope *news);
void explorer_end_world(struct engine *engine);

void explorer_begin_receive(struct rank *rank);

/* Replaces what a receive found with what the schedule says that it finds. Finding
 * nothing at all means that it must park until its turn to be decided. */
struct finding explorer_arbitrate(struct rank *rank, struct finding found);

/* With no rank ready: decides one receive. False if none can be decided. */
bool explorer_decide(struct engine *engine);

/* Every later choice of a replay takes its default. */
void explorer_forget_prescriptions(struct engine *engine);

/* Fires the next timer and all that tie with it, so that what follows from them races. */
void explorer_fire_timers(struct engine *engine);

/* After the end: whether to let a daemon finish a poll, in case it then sends. */
bool explorer_lingers(struct engine *engine);

/* The run is pruned or has diverged, and need not go on. */
bool explorer_gave_up(const struct engine *engine);

#endif
