/* The last stretch of a message's way: the link that holds it until it is due,
 * behind those sent before it, and then its rank's inbox. */
#ifndef RANKLAB_LINKS_H
#define RANKLAB_LINKS_H

#include "engine/engine.h"

struct link {
    struct timer timer;               /* for the oldest message */
    ranklab_message *oldest, *newest; /* chained by `arrival.newer` */
    nanos busy_until;                 /* when its last byte will have been sent */
    nanos held_until;                 /* when a partition lets go of the latest that it holds */
    struct link *next_spare;
};

/* A message that the engine owns, made from its parts; NULL without memory. */
ranklab_message *links_make_message(struct engine *engine, const struct envelope *envelope,
                                    const void *payload, size_t length);

/* Makes the engine the owner of a message that starts with its envelope. */
void links_adopt(struct engine *engine, ranklab_message *message);

/* Frees a message that the engine owns. */
void links_free_message(struct engine *engine, ranklab_message *message);

/* Takes an owned message for a rank of this engine. */
void links_carry(struct engine *engine, ranklab_message *message);

/* Takes a message that is in flight off its link, and hands it to the caller. */
void links_withdraw(struct engine *engine, ranklab_message *message);

/* The message that the timer would deliver, or NULL if it is not a link's. */
const struct envelope *links_awaited_by(struct timer *timer);

/* The partitions have changed. */
void links_retime(struct engine *engine);

void links_free(struct engine *engine);

#endif
