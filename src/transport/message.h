/* A message, with the links that let a mailbox hold it without allocating. */
#ifndef RANKLAB_MESSAGE_H
#define RANKLAB_MESSAGE_H

#include "ranklab.h"

/* One for each way to leave the source and the tag open. */
enum { MATCH_SHAPES = 4 };

/* On AMD's Zen 3 the kernel copies five times slower when the destination is less than
 * ALIASING_REACH bytes ahead of the source, modulo ALIASING_PERIOD. Its own buffers, and most large
 * ones of users, start near a page boundary, so a large payload is placed half a period from one.
 */
enum { ALIASING_PERIOD = 4096, ALIASING_REACH = 32, LARGE_PAYLOAD = 64 << 10 };

struct message_chain {
    ranklab_message *older;
    ranklab_message *newer;
};

struct ranklab_message {
    struct message_chain arrival;               /* owned by whichever queue holds it */
    struct message_chain indexed[MATCH_SHAPES]; /* owned by the mailbox's indexes */
    uint64_t context;                           /* receives see only their own; 0 on a transport */
    uint64_t tag;
    uint32_t source;
    size_t length;
    unsigned char *data; /* aligned for any type; freed with the message */
};

/* What waiting messages count for against max_queued. Short ones take far more memory than their
 * payloads, which matters once there are many. */
static inline uint64_t queued_size(uint64_t payload_bytes, uint64_t messages)
{
    enum { FEW_MESSAGES = 1024, OVERHEAD = 128 };
    return payload_bytes + (messages > FEW_MESSAGES ? (messages - FEW_MESSAGES) * OVERHEAD : 0);
}

/* A message in context 0 with room for `length` bytes, or NULL. Free it with
 * ranklab_message_free, on any thread. */
ranklab_message *message_create(uint32_t source, uint64_t tag, size_t length);

/* Lengthens a message that no queue holds, keeping its bytes. It may move. NULL
 * when memory runs out, and the message is then as it was. */
ranklab_message *message_grow(ranklab_message *message, size_t length);

#endif
