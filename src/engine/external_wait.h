/* Parking a rank on a transport that is not its world's, which any thread may feed. */
#ifndef RANKLAB_EXTERNAL_WAIT_H
#define RANKLAB_EXTERNAL_WAIT_H

#include "engine.h"

/* From now on news on `transport` wakes the rank. Watch, then try, then park.
 * False without memory. */
bool external_wait_watch(struct rank *rank, ranklab_transport *transport);

/* Harmless if the rank watches nothing. */
void external_wait_unwatch(struct rank *rank);

void external_wait_free(struct rank *rank);

#endif
