/* Room in a growing array. */
#ifndef RANKLAB_VECTOR_H
#define RANKLAB_VECTOR_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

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

/* The same, given the address of the array's pointer, which it updates. */
static inline bool vector_reserve(void *pointer, size_t count, size_t *capacity, size_t item_size)
{
    void *items = NULL;
    memcpy(&items, pointer, sizeof items);
    if (!(items = vector_extend(items, count, capacity, item_size)))
        return false;
    memcpy(pointer, &items, sizeof items);
    return true;
}

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* The place of one more item at the end of a VECTOR; NULL without memory. */
#define VECTOR_PUSH(vector)                                                                        \
    (vector_reserve(&(vector).items, (vector).count, &(vector).capacity, sizeof *(vector).items)   \
         ? &(vector).items[(vector).count++]                                                       \
         : NULL)

#endif
