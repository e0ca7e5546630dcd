/* A 128-bit hash of a sequence, wide enough that equal digests can stand for equal contents. */
#ifndef RANKLAB_DIGEST_H
#define RANKLAB_DIGEST_H

#include "hash.h"

#include <stddef.h>
#include <string.h>

struct digest {
    uint64_t first, second;
};

/* For a given value this permutes the digests, so no later value can undo a difference. */
static inline void digest_add(struct digest *digest, uint64_t value)
{
    uint64_t mixed = hash_scramble((digest->first ^ value) + HASH_STEP);
    digest->first = digest->second + mixed;
    digest->second = mixed + value * UINT64_C(0xD1342543DE82EF95);
}

static inline void digest_add_digest(struct digest *digest, struct digest other)
{
    digest_add(digest, other.first);
    digest_add(digest, other.second);
}

static inline void digest_add_bytes(struct digest *digest, const void *bytes, size_t length)
{
    digest_add(digest, length);
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at,
               length - at < sizeof word ? length - at : sizeof word);
        digest_add(digest, word);
    }
}

/* Adds a map's entry, with a key of two numbers, to a set whose order does not count. */
static inline void digest_add_entry(struct digest *set, uint64_t first, uint64_t second,
                                    const void *value, size_t size)
{
    struct digest member = {0};
    digest_add(&member, first);
    digest_add(&member, second);
    digest_add_bytes(&member, value, size);
    digest_add(&member, 0);
    digest_add(&member, 0);
    set->first += member.first;
    set->second += member.second;
}

#endif
