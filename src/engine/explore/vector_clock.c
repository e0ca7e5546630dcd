#include "vector_clock.h"

#include <stdalign.h>
#include <stdlib.h>

struct arena_block {
    struct arena_block *next;
    alignas(max_align_t) unsigned char bytes[];
};

struct component {
    uint32_t rank;
    uint64_t decision;
};

struct vector_clock {
    size_t count;
    struct component by_rank[];
};

void *arena_allocate(struct arena *arena, size_t size)
{
    struct arena_block *block = calloc(1, sizeof *block + size);
    if (!block) {
        arena->exhausted = true;
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void arena_clear(struct arena *arena)
{
    for (struct arena_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    arena->blocks = NULL;
}

uint64_t vector_clock_get(const struct vector_clock *clock, uint32_t rank)
{
    for (size_t at = 0; clock && at < clock->count; at++) {
        if (clock->by_rank[at].rank == rank)
            return clock->by_rank[at].decision;
    }
    return 0;
}

static bool covers(const struct vector_clock *one, const struct vector_clock *other)
{
    size_t mine = 0;
    for (size_t at = 0; at < other->count; at++) {
        while (mine < one->count && one->by_rank[mine].rank < other->by_rank[at].rank)
            mine++;
        if (mine == one->count || one->by_rank[mine].rank != other->by_rank[at].rank ||
            one->by_rank[mine].decision < other->by_rank[at].decision)
            return false;
    }
    return true;
}

static const struct vector_clock *merge(struct arena *arena, const struct vector_clock *clock,
                                        const struct component *more, size_t more_count)
{
    size_t count = clock ? clock->count : 0;
    struct vector_clock *merged =
        arena_allocate(arena, sizeof *merged + (count + more_count) * sizeof *more);
    if (!merged)
        return NULL;
    for (size_t left = 0, right = 0; left < count || right < more_count;) {
        bool from_clock =
            right == more_count || (left < count && clock->by_rank[left].rank <= more[right].rank);
        struct component next = from_clock ? clock->by_rank[left++] : more[right++];
        struct component *last = merged->count ? &merged->by_rank[merged->count - 1] : NULL;
        if (!last || last->rank != next.rank)
            merged->by_rank[merged->count++] = next;
        else if (next.decision > last->decision)
            *last = next;
    }
    return merged;
}

const struct vector_clock *vector_clock_with(struct arena *arena, const struct vector_clock *clock,
                                             uint32_t rank, uint64_t decision)
{
    return merge(arena, clock, &(struct component){rank, decision}, 1);
}

const struct vector_clock *vector_clock_join(struct arena *arena, const struct vector_clock *one,
                                             const struct vector_clock *other)
{
    if (!other || one == other || (one && covers(one, other)))
        return one;
    if (!one || covers(other, one))
        return other;
    return merge(arena, one, other->by_rank, other->count);
}
