/* Allocation of messages. The payload follows the header in one block. */
#include "message.h"

#include <malloc.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAYLOAD = 32 << 20 };

struct block {
    ranklab_message message;
    alignas(max_align_t) unsigned char payload[];
};

static size_t block_size(size_t length)
{
    return sizeof(struct block) + length + (length < LARGE_PAYLOAD ? 0 : ALIASING_PERIOD);
}

/* Returns where the payload goes. */
static unsigned char *lay_out(struct block *block, size_t length)
{
    if (length < LARGE_PAYLOAD)
        return block->payload;
    /* A huge block is a fresh mapping, and filling it is mostly page faults. The advice covers its
     * first and last pages too, since a mapping that is split cannot be grown in place. */
    if (length >= HUGE_PAYLOAD) {
        size_t lead = (uintptr_t)block % (size_t)sysconf(_SC_PAGESIZE);
        (void)madvise((char *)block - lead, lead + malloc_usable_size(block), MADV_HUGEPAGE);
    }
    return block->payload + (ALIASING_PERIOD / 2 - (uintptr_t)block->payload) % ALIASING_PERIOD;
}

ranklab_message *message_create(uint32_t source, uint64_t tag, size_t length)
{
    struct block *block = length < SIZE_MAX / 2 ? malloc(block_size(length)) : NULL;
    if (!block)
        return NULL;
    ranklab_message *message = &block->message;
    message->context = 0;
    message->tag = tag;
    message->source = source;
    message->length = length;
    message->data = lay_out(block, length);
    return message;
}

ranklab_message *message_grow(ranklab_message *message, size_t length)
{
    size_t offset = (size_t)(message->data - (unsigned char *)message);
    struct block *block = realloc(message, block_size(length));
    if (!block)
        return NULL;
    const unsigned char *kept = (unsigned char *)block + offset;
    message = &block->message;
    message->data = lay_out(block, length);
    if (message->data != kept)
        memmove(message->data, kept, message->length);
    message->length = length;
    return message;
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
