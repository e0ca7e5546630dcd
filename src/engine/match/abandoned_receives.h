/* Receives that gave up, and so left a message that may still come.
 *
 * Such a message is no error if it stays unread. If a later receive takes it after
 * the rank has sent to that peer again, it is probably taken for the answer to the
 * wrong question. Waiting again with no send between is only a retry. */
#ifndef RANKLAB_ABANDONED_RECEIVES_H
#define RANKLAB_ABANDONED_RECEIVES_H

#include "base/digest.h"
#include "engine/engine.h"

/* With `distinct` it stands for one more message even with no send since the last. */
void abandoned_receives_add(struct rank *rank, struct match match, bool distinct);

/* Both are needed only while `rank->abandoned_receives` is above 0. */
void abandoned_receives_note_send(struct rank *rank, uint32_t peer);
void abandoned_receives_note_receive(struct rank *rank, const ranklab_message *message);

/* Uses up an abandoned receive that accounts for this unread message, if there is one. */
bool abandoned_receives_excuse(struct rank *rank, const ranklab_message *message);

struct digest abandoned_receives_digest(const struct engine *engine);

#endif
