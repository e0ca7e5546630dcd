/* An unbounded queue of messages from one writer to one reader, which share no lock.
 *
 * A small payload travels inside its slot, so handing it over moves a cache line or two and
 * allocates nothing. A zeroed queue is empty and owns no memory. */
#ifndef RANKLAB_QUEUE_H
#define RANKLAB_QUEUE_H

#include "transport.h"

#include <stdalign.h>

enum { INLINE_PAYLOAD = 232 };

struct queue_slot {
    /* The message's number, from 1, written last. Numbers never repeat, so a slot is reused
     * without being cleared. */
    alignas(CACHE_ALIGNMENT) _Atomic uint64_t number;
    uint64_t tag;
    uint32_t source;
    uint32_t length; /* over INLINE_PAYLOAD: `boxed` is the message */
    union {
        unsigned char payload[INLINE_PAYLOAD];
        ranklab_message *boxed;
    };
};

struct queue_segment {
    _Atomic(struct queue_segment *) next;
    size_t capacity;
    struct queue_slot slots[];
};

struct queue_cursor {
    struct queue_segment *segment;
    struct queue_slot *slot; /* the next to use */
    struct queue_slot *end;
    uint64_t count; /* of messages passed */
};

struct queue {
    alignas(CACHE_ALIGNMENT) struct queue_cursor writer;
    alignas(CACHE_ALIGNMENT) struct queue_cursor reader;
    _Atomic(struct queue_segment *) first;
    _Atomic(struct queue_segment *) spare; /* handed back by the reader */
};

/* `boxed` is NULL for a payload that fits a slot; otherwise it is the whole message, which the
 * queue takes on success. False when memory runs out. */
bool queue_push(struct queue *queue, const struct outgoing *outgoing, ranklab_message *boxed);

bool queue_enter_next_segment(struct queue *queue);

/* For the reader. */
static inline bool queue_has_message(struct queue *queue)
{
    struct queue_cursor *reader = &queue->reader;
    if (reader->slot == reader->end && !queue_enter_next_segment(queue))
        return false;
    return atomic_load_explicit(&reader->slot->number, memory_order_acquire) == reader->count + 1;
}

/* Follows a true queue_has_message. NULL when memory runs out, and the message stays. */
ranklab_message *queue_pop(struct queue *queue);

/* Frees everything. Neither side may be in use. */
void queue_clear(struct queue *queue);

#endif
