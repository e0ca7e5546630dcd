/* News of deaths and restarts.
 *
 * It travels as a message on each link, but making one for every pair would cost
 * n squared when n ranks fall in turn. So each engine hears once, and puts the
 * news on a link, dated as if it had been there all along, when the link's
 * receiver first needs it or a later message must queue behind it. */
#ifndef RANKLAB_DEATHS_H
#define RANKLAB_DEATHS_H

#include "engine/engine.h"

/* Tells every engine, behind all that the rank has sent. */
void deaths_announce(struct rank *rank, enum envelope_kind kind);

/* An announcement has reached this engine. */
void deaths_learn(struct engine *engine, const struct envelope *news);

/* Puts on the link from `peer` whatever news of it the link has not had. */
void deaths_catch_up(struct rank *rank, uint32_t peer);

/* The news has come off its link. */
void deaths_tell(struct rank *rank, const struct envelope *news);

/* Whether `peer` is dead as far as the rank knows. `engine->deaths` is set. */
bool deaths_known(struct rank *rank, uint32_t peer);

void deaths_free(struct deaths *deaths);

#endif
