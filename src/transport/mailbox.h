/* A rank's inbox: first in, first out for each (context, source, tag), and for
 * each wildcard over those.
 *
 * It has no lock: its owner serialises access. No operation fails. A zeroed
 * mailbox is empty. */
#ifndef RANKLAB_MAILBOX_H
#define RANKLAB_MAILBOX_H

#include "message.h"

struct match {
    uint64_t context;
    uint64_t tag;
    uint32_t source;
    bool any_source;
    bool any_tag;
};

struct mailbox {
    ranklab_message *oldest; /* follow `arrival.newer` to see them all */
    ranklab_message *newest;
    size_t count;
    size_t bytes;                  /* of the payloads held */
    struct mailbox_index *indexes; /* MATCH_SHAPES of them, or NULL */
};

static inline bool match_accepts(const struct match *match, const ranklab_message *message)
{
    return message->context == match->context &&
           (match->any_source || message->source == match->source) &&
           (match->any_tag || message->tag == match->tag);
}

/* The mailbox takes ownership. */
void mailbox_put(struct mailbox *box, ranklab_message *message);

/* The oldest matching message, left in place, or NULL. */
ranklab_message *mailbox_find(struct mailbox *box, const struct match *match);

/* Hands a message that the mailbox holds back to the caller. */
void mailbox_remove(struct mailbox *box, ranklab_message *message);

/* Removes the oldest matching message, or returns NULL. The caller frees it. */
ranklab_message *mailbox_take(struct mailbox *box, const struct match *match);

/* Frees every message. */
void mailbox_clear(struct mailbox *box);

#endif
