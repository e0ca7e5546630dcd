/* Timers in order of when they are due, then by `tie`, then of arming. */
#ifndef RANKLAB_TIMERS_H
#define RANKLAB_TIMERS_H

#include "clock.h"

#include <stdbool.h>
#include <stddef.h>

struct engine;

/* Embedded in whatever it wakes. */
struct timer {
    void (*fire)(struct engine *engine, struct timer *timer);
    int64_t tie;   /* orders the timers that are due together */
    uint32_t slot; /* place in the heap, from 1; 0 when not armed */
    bool brief;    /* only the cost of a poll, which orders no messages */
};

#define OWNER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define TIMER_OWNER(pointer, type) OWNER_OF(pointer, type, timer)

struct timer_slot {
    nanos due;
    uint64_t order;
    struct timer *timer;
};

struct timers {
    struct timer_slot *heap;
    size_t count, capacity;
    uint64_t armed;
};

/* `timer` is not armed. False without memory. */
bool timers_arm(struct timers *timers, struct timer *timer, nanos due);

/* Harmless if it is not armed. */
void timers_cancel(struct timers *timers, struct timer *timer);

static inline nanos timers_next_due(const struct timers *timers)
{
    return timers->count ? timers->heap[0].due : NEVER;
}

/* Disarms and returns the first. There is one. */
struct timer *timers_pop(struct timers *timers);

#endif
