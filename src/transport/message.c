/* Allocation of messages. The payload follows the header in one block. */
#include "message.h"

#include <stdalign.h>
#include <stdlib.h>

struct block {
    ranklab_message message;
    alignas(max_align_t) unsigned char payload[];
};

ranklab_message *message_create(uint32_t source, uint64_t tag, size_t length)
{
    if (length > SIZE_MAX - sizeof(struct block))
        return NULL;
    struct block *block = malloc(sizeof *block + length);
    if (!block)
        return NULL;
    ranklab_message *message = &block->message;
    message->context = 0;
    message->tag = tag;
    message->source = source;
    message->length = length;
    message->data = block->payload;
    return message;
}

ranklab_message *message_grow(ranklab_message *message, size_t length)
{
    struct block *block = realloc(message, sizeof *block + length);
    if (!block)
        return NULL;
    block->message.length = length;
    block->message.data = block->payload;
    return &block->message;
}

const void *ranklab_message_data(const ranklab_message *message)
{
    return message->data;
}

size_t ranklab_message_length(const ranklab_message *message)
{
    return message->length;
}

int64_t ranklab_message_source(const ranklab_message *message)
{
    return message->source;
}

uint64_t ranklab_message_tag(const ranklab_message *message)
{
    return message->tag;
}

void ranklab_message_free(ranklab_message *message)
{
    free(message);
}
