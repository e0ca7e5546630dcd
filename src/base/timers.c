/* A binary heap whose timers know their places. */
#include "timers.h"

#include "vector.h"

static bool precedes(const struct timer_slot *one, const struct timer_slot *other)
{
    if (one->due != other->due)
        return one->due < other->due;
    return one->timer->tie != other->timer->tie ? one->timer->tie < other->timer->tie
                                                : one->order < other->order;
}

static void place(struct timers *timers, size_t at, struct timer_slot slot)
{
    timers->heap[at] = slot;
    slot.timer->slot = (uint32_t)at + 1;
}

/* Puts `slot` where it belongs, starting from the vacant place `at`. */
static void sift(struct timers *timers, size_t at, struct timer_slot slot)
{
    struct timer_slot *heap = timers->heap;
    while (at > 0 && precedes(&slot, &heap[(at - 1) / 2])) {
        place(timers, at, heap[(at - 1) / 2]);
        at = (at - 1) / 2;
    }
    for (size_t child; (child = at * 2 + 1) < timers->count; at = child) {
        if (child + 1 < timers->count && precedes(&heap[child + 1], &heap[child]))
            child++;
        if (!precedes(&heap[child], &slot))
            break;
        place(timers, at, heap[child]);
    }
    place(timers, at, slot);
}

bool timers_arm(struct timers *timers, struct timer *timer, nanos due)
{
    struct timer_slot *heap =
        vector_extend(timers->heap, timers->count, &timers->capacity, sizeof *heap);
    if (!heap)
        return false;
    timers->heap = heap;
    timers->count++;
    sift(timers, timers->count - 1, (struct timer_slot){due, timers->armed++, timer});
    return true;
}

void timers_cancel(struct timers *timers, struct timer *timer)
{
    if (!timer->slot)
        return;
    size_t at = timer->slot - 1;
    timer->slot = 0;
    if (at != --timers->count)
        sift(timers, at, timers->heap[timers->count]);
}

struct timer *timers_pop(struct timers *timers)
{
    struct timer *first = timers->heap[0].timer;
    timers_cancel(timers, first);
    return first;
}
