/* A message's way from its sender, through the faults, to the mesh. */
#ifndef RANKLAB_SEND_H
#define RANKLAB_SEND_H

#include "engine/engine.h"

/* The caller sets the envelope's context, tag, site, receiver and flags. `request`
 * is NULL, or is completed once the message is received or lost. The rank may be
 * crashed on return. */
void send_message(struct rank *rank, struct envelope *envelope, const void *payload, size_t length,
                  struct request *request);

/* The same for a message that the rank did not send itself: no fault picks or counts it. */
void send_by_hand(struct rank *rank, struct envelope *envelope, const void *payload, size_t length);

/* Sends in the name of `envelope->from`, which need not be running and whose sends are not counted.
 * On the simulator only. */
void send_on_behalf(struct engine *engine, struct envelope *envelope, const void *payload,
                    size_t length);

#endif
