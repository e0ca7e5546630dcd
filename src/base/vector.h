/* Room in a growing array. */
#ifndef RANKLAB_VECTOR_H
#define RANKLAB_VECTOR_H

#include <stdlib.h>

/* The array, moved if need be, with room for one more after `count` items. NULL
 * without memory, and the old array is then still valid. */
static inline void *vector_extend(void *items, size_t count, size_t *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    size_t wanted = *capacity ? *capacity * 2 : 16;
    void *larger = reallocarray(items, wanted, item_size);
    if (larger)
        *capacity = wanted;
    return larger;
}

#endif
