/* Ranks that stand in for another process, and so wait on descriptors.
 *
 * A worker sleeps on its mesh, so a second thread watches the descriptors and wakes it.
 * News is edge-triggered and says only that something happened: a stand-in reads and
 * writes until it would block, and then waits again. */
#ifndef RANKLAB_STAND_IN_H
#define RANKLAB_STAND_IN_H

#include "engine.h"

/* From now until it is closed, whatever happens on `fd` is news for the rank. If its other
 * end hangs up while the rank waits for something else, the `hung_up` hook is called.
 * Returns 0 or an errno value. */
int stand_in_watch(struct rank *rank, int fd);

/* Makes mail and deaths news for the rank too. Returns 0 or an errno value. */
int stand_in_relay(struct rank *rank);

/* Whether there has been news since the last call. News wakes a rank that is parked as busy. */
bool stand_in_take_news(struct rank *rank);

/* The engine calls these, and only if `engine->stand_ins` is set. */
void stand_in_note_delivery(struct rank *rank);
void stand_in_note_pause(struct rank *rank); /* calls the `paused` hook */
void stand_ins_note_death(struct engine *engine);
void stand_ins_wake_signalled(struct engine *engine);

void stand_ins_free(struct stand_ins *stand_ins);

#endif
