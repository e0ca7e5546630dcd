/* Parking a rank on a transport that is not its world's, which any thread may feed. */
#ifndef RANKLAB_FOREIGN_H
#define RANKLAB_FOREIGN_H

#include "engine.h"

/* From now on news on `transport` wakes the rank. Watch, then try, then park.
 * False without memory. */
bool foreign_watch(struct rank *rank, ranklab_transport *transport);

/* Harmless if the rank watches nothing. */
void foreign_unwatch(struct rank *rank);

/* Wakes the ranks that have had news. */
void foreign_wake_signalled(struct engine *engine);

void foreign_free(struct rank *rank);

#endif
