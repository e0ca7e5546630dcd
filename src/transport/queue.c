/* The queue is a chain of segments. In steady use two of them take turns. */
#include "queue.h"

#include <stdlib.h>

/* The first is small, since most ranks of a large session see few messages. */
enum { FIRST_SEGMENT = 4, FULL_SEGMENT = 63 };

static _Atomic(struct queue_segment *) *link_after(struct queue *queue,
                                                   const struct queue_cursor *cursor)
{
    return cursor->segment ? &cursor->segment->next : &queue->first;
}

static void enter(struct queue_cursor *cursor, struct queue_segment *segment, size_t capacity)
{
    cursor->segment = segment;
    cursor->slot = segment->slots;
    cursor->end = segment->slots + capacity;
}

static struct queue_segment *segment_create(size_t capacity)
{
    struct queue_segment *segment =
        aligned_alloc(CACHE_ALIGNMENT, sizeof *segment + capacity * sizeof *segment->slots);
    if (!segment)
        return NULL;
    segment->capacity = capacity;
    for (size_t at = 0; at < capacity; at++)
        atomic_init(&segment->slots[at].number, 0);
    return segment;
}

static bool extend(struct queue *queue)
{
    size_t capacity = queue->writer.segment ? FULL_SEGMENT : FIRST_SEGMENT;
    struct queue_segment *segment = atomic_exchange(&queue->spare, NULL);
    if (!segment)
        segment = segment_create(capacity);
    if (!segment)
        return false;
    atomic_init(&segment->next, NULL);
    atomic_store_explicit(link_after(queue, &queue->writer), segment, memory_order_release);
    enter(&queue->writer, segment, capacity);
    return true;
}

bool queue_push(struct queue *queue, const struct outgoing *outgoing, ranklab_message *boxed)
{
    struct queue_cursor *writer = &queue->writer;
    if (writer->slot == writer->end && !extend(queue))
        return false;
    struct queue_slot *slot = writer->slot++;
    if (boxed) {
        slot->boxed = boxed;
        slot->length = UINT32_MAX;
    } else {
        outgoing_copy(outgoing, slot->payload);
        slot->length = (uint32_t)outgoing_length(outgoing);
        slot->tag = outgoing->tag;
        slot->source = outgoing->source;
    }
    atomic_store_explicit(&slot->number, ++writer->count, memory_order_release);
    return true;
}

bool queue_enter_next_segment(struct queue *queue)
{
    struct queue_segment *spent = queue->reader.segment;
    struct queue_segment *next =
        atomic_load_explicit(link_after(queue, &queue->reader), memory_order_acquire);
    if (!next)
        return false;
    enter(&queue->reader, next, next->capacity);
    if (spent && spent->capacity == FULL_SEGMENT)
        spent = atomic_exchange(&queue->spare, spent);
    free(spent);
    return true;
}

ranklab_message *queue_pop(struct queue *queue)
{
    const struct queue_slot *slot = queue->reader.slot;
    ranklab_message *message = NULL;
    if (slot->length > INLINE_PAYLOAD) {
        message = slot->boxed;
    } else {
        message = message_create(slot->source, slot->tag, slot->length);
        if (!message)
            return NULL;
        memcpy(message->data, slot->payload, slot->length);
    }
    queue->reader.slot++;
    queue->reader.count++;
    return message;
}

void queue_clear(struct queue *queue)
{
    for (; queue_has_message(queue); queue->reader.slot++, queue->reader.count++) {
        if (queue->reader.slot->length > INLINE_PAYLOAD)
            ranklab_message_free(queue->reader.slot->boxed);
    }
    free(queue->reader.segment);
    free(atomic_load(&queue->spare));
    memset(queue, 0, sizeof *queue);
}
