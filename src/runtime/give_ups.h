/* Receives that gave up, and so left a message that may still come.
 *
 * Such a message is no error if it stays unread. If a later receive takes it after
 * the rank has sent to that peer again, it is probably taken for the answer to the
 * wrong question. Waiting again with no send between is only a retry. */
#ifndef RANKLAB_GIVE_UPS_H
#define RANKLAB_GIVE_UPS_H

#include "engine.h"

/* With `distinct` it stands for one more message even with no send since the last. */
void give_ups_add(struct rank *rank, struct match match, bool distinct);

/* Both are needed only while `rank->give_ups` is above 0. */
void give_ups_note_send(struct rank *rank, uint32_t peer);
void give_ups_note_receive(struct rank *rank, const ranklab_message *message);

/* Uses up a give-up that accounts for this unread message, if there is one. */
bool give_ups_excuse(struct rank *rank, const ranklab_message *message);

#endif
