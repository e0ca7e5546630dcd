/* What the deterministic standard library reads and advances: one for each rank. */
#ifndef RANKLAB_RANK_DETERMINISM_H
#define RANKLAB_RANK_DETERMINISM_H

#include "base/clock.h"
#include "engine/site.h"

#include <stdbool.h>

struct determinism {
    uint64_t random;      /* the generator's state; any value is a seed */
    uint64_t key_shuffle; /* picks the order of string keys; 0 is by their bytes */
    const nanos *clock;   /* virtual time, or NULL for the real clocks */
    bool *clock_was_read; /* may be NULL */
    uint32_t identities;  /* serial numbers handed out */
    bool drew_random;     /* the seed mattered: to math.random, or to an order of keys */
    bool seeded;          /* math.randomseed was called; starts false */
    site unordered_keys;  /* where keys were first iterated that only an address could order */
};

/* This thread's; NULL is the running state's own default one. */
extern _Thread_local struct determinism *selected_determinism;

static inline void determinism_select(struct determinism *determinism)
{
    selected_determinism = determinism;
}

#endif
