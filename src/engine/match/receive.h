/* Matching messages with the receives that wait for them. */
#ifndef RANKLAB_RECEIVE_H
#define RANKLAB_RECEIVE_H

#include "engine/engine.h"

enum receive_outcome { RECEIVE_DONE, RECEIVE_MUST_PARK, RECEIVE_TIMED_OUT, RECEIVE_PEER_LOST };

/* Starts the wait that the caller has described in `rank->wait`, but for its
 * `deadline` and `expired`. */
void receive_begin(struct rank *rank);

/* Call it after receive_begin and after every wake-up. When it is done, the message
 * is in `engine->in_hand` (NULL for other requests, and untouched by a peek) until receive_drop. */
enum receive_outcome receive_try(struct rank *rank);
/* A wait for all goes on to another of its listed requests, with the same deadline. */
void receive_turn_to(struct rank *rank, uint32_t index);

void receive_drop(struct engine *engine);

/* The wait's match as the inbox applies it. */
struct match receive_match(const struct rank *rank);

/* Takes an owned message that has come off its link. */
void receive_deliver(struct rank *rank, ranklab_message *message);

/* Frees an owned message that its rank will never see. */
void receive_discard(struct engine *engine, ranklab_message *message);

/* The oldest message that the rank's wait would take, or NULL. */
ranklab_message *receive_peek(struct rank *rank);

/* Whether the death of its peer ends this wait; `request` is NULL for a plain receive. */
bool receive_heeds_deaths(const struct wait *wait, const struct request *request);

#endif
