/* The times of an explored run, as unknowns with constraints between them.
 *
 * Every constraint says that one unknown is at most the later of one or two others, each
 * plus a constant. The later of two solutions is then a solution too, so there is a
 * latest one (Bezem, Nieuwenhuis and Rodriguez-Carbonell, "The Max-Atom Problem and Its
 * Relevance", LPAR 2008). The timeline always holds it, and lowers it as constraints come. */
#ifndef RANKLAB_TIMELINE_H
#define RANKLAB_TIMELINE_H

#include "base/clock.h"
#include "visits.h"

#include <stdbool.h>
#include <stddef.h>

/* Nanoseconds, with a signed fraction that only orders the events of one nanosecond. */
__extension__ typedef __int128 instant;

#define NANOSECOND ((instant)1 << 60)
#define LEAST_STEP ((instant)1)

static inline nanos instant_nanos(instant time)
{
    return (nanos)((time + NANOSECOND / 2) >> 60);
}

static inline int64_t instant_fraction(instant time)
{
    return (int64_t)(time - instant_nanos(time) * NANOSECOND);
}

/* An unknown plus a constant. Unknown 0 is the start of the world. */
struct moment {
    uint32_t unknown;
    instant offset;
};

static inline struct moment moment_at(nanos time)
{
    return (struct moment){0, time * NANOSECOND};
}

static inline struct moment moment_plus(struct moment moment, instant span)
{
    return (struct moment){moment.unknown, moment.offset + span};
}

struct interval {
    struct moment from, to;
};

struct unknown {
    instant latest;   /* its value in the latest solution */
    instant earliest; /* no solution has it lower */
    instant ceiling;  /* none would have it higher, even if no moments had been ordered */
    uint32_t first_use, reason, mark;
    uint32_t oldest; /* the least epoch among the constraints behind `reason` */
};

struct timeline {
    struct unknown *unknowns;
    struct constraint *constraints;
    struct old_value *changes; /* to undo a trial */
    uint32_t *lowering;        /* the unknowns that are being lowered together */
    size_t unknown_count, constraint_count, change_count, lowering_count;
    size_t unknown_capacity, constraint_capacity, change_capacity, lowering_capacity;
    uint64_t work;
    uint32_t mark;
    uint32_t epoch;        /* how many visits came before what is being decided */
    struct visits *visits; /* is told of each order that is ruled out */
    /* After either, answers are void. */
    bool out_of_memory, too_large;
};

/* Opens a zeroed timeline. False without memory. */
bool timeline_open(struct timeline *timeline);
void timeline_close(struct timeline *timeline);

static inline instant timeline_latest(const struct timeline *timeline, struct moment moment)
{
    return timeline->unknowns[moment.unknown].latest + moment.offset;
}

static inline instant timeline_earliest(const struct timeline *timeline, struct moment moment)
{
    return timeline->unknowns[moment.unknown].earliest + moment.offset;
}

/* A new moment, anywhere in the interval. */
struct moment timeline_within(struct timeline *timeline, struct interval interval);
/* The later of two new moments, one in each interval. */
struct moment timeline_within_later(struct timeline *timeline, struct interval one,
                                    struct interval other);
struct moment timeline_later(struct timeline *timeline, struct moment one, struct moment other);

/* As timeline_order takes it, this lets the moment tie with the other. */
static inline struct moment moment_or_tie(struct moment moment)
{
    return moment_plus(moment, -LEAST_STEP);
}

/* Requires that `first` is before `second`. If that is impossible it returns false, and the
 * timeline must be rolled back. */
bool timeline_order(struct timeline *timeline, struct moment first, struct moment second);
/* Whether timeline_order would succeed. */
bool timeline_can_order(struct timeline *timeline, struct moment first, struct moment second);

/* Cheaper, and sometimes true where that is false. */
bool timeline_might_order(struct timeline *timeline, struct moment first, struct moment second);

/* A trial may order moments but make none. Trials do not nest. */
size_t timeline_begin_trial(struct timeline *timeline);
void timeline_roll_back(struct timeline *timeline, size_t trial);

#endif
