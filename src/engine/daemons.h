/* The daemons' last turn, once every ordinary rank of the world has ended. */
#ifndef RANKLAB_DAEMONS_H
#define RANKLAB_DAEMONS_H

#include "engine.h"

/* Each daemon starts if it is due, takes what ordinary ranks had sent it, and runs to its next
 * wait. No timer wakes it and nothing that a daemon sent arrives, so daemons cannot keep each
 * other going. One that computes on and on is left behind, with a warning.
 *
 * The mesh has been drained, and the host slices ranks that are busy. A strategy that
 * arbitrates has given them this turn already, through `lingers`. */
void daemons_finish(struct engine *engine);

#endif
