/* Vector clocks (Fidge 1988, Mattern 1989) that count only the explorer's decisions.
 *
 * They are sparse and immutable, and NULL is the empty one, so a program with no
 * decisions pays nothing. They live in an arena, until the world ends. */
#ifndef RANKLAB_VECTOR_CLOCK_H
#define RANKLAB_VECTOR_CLOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct arena {
    struct arena_block *blocks;
    bool exhausted; /* an allocation failed, so results since then are void */
};

/* Zeroed; NULL without memory. */
void *arena_allocate(struct arena *arena, size_t size);
void arena_clear(struct arena *arena);

struct vector_clock;

/* The number of the latest of `rank`'s decisions that the clock has seen, or 0. */
uint64_t vector_clock_get(const struct vector_clock *clock, uint32_t rank);

const struct vector_clock *vector_clock_with(struct arena *arena, const struct vector_clock *clock,
                                             uint32_t rank, uint64_t decision);
const struct vector_clock *vector_clock_join(struct arena *arena, const struct vector_clock *one,
                                             const struct vector_clock *other);

#endif
