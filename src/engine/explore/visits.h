/* The states that a search has been in. A run visits one at each checkpoint, and may end there if
 * all that can follow an equal state has been run. Races are found backwards from later sends, so
 * a state also keeps which ranks were sent anything after it.
 *
 * Equal states can differ in the constraints on their times, which a key could not compare. But
 * constraints only ever rule things out. So a state stands for another if all that was ruled out
 * after it would be after the other too. Two reasons are known to carry over:
 *
 * - constraints that were all made after the visit, as when an effect cannot precede its cause;
 * - a gap between one moment's earliest time and another's ceiling. Keys hold the earliest times,
 *   so the gap remains if it is wider than any moment of the other state is uncertain. */
#ifndef RANKLAB_VISITS_H
#define RANKLAB_VISITS_H

#include "base/clock.h"
#include "base/digest.h"
#include "base/pair_map.h"
#include "base/vector.h"

/* An entry takes 64 bytes, and half as much again while its table grows. */
enum { MOST_STATES = 1 << 22, MOST_PASTS = 1 << 20 };

/* A set of ranks has this many bits, which ranks share if there are more. */
enum { RECEIVER_BITS = 58 };
#define ALL_RECEIVERS ((UINT64_C(1) << RECEIVER_BITS) - 1)

static inline uint64_t visits_bit_of(uint32_t rank)
{
    return UINT64_C(1) << rank % RECEIVER_BITS;
}

struct visit {
    struct digest key;
    size_t position; /* of the next choice */
    nanos margin;    /* the narrowest gap that was relied on after it */
    uint64_t receivers;
    bool reusable;
};

struct visits {
    VECTOR(struct visit) path; /* of the trail */
    size_t made, first;        /* by the run under way, and before its present world */
    struct pair_map
        explored; /* key: the margin and the receivers, of states whose every sequel has been run */
    struct pair_map calls; /* a rank's past: what it did next */
    size_t most_states;
    uint64_t repeats;   /* runs that reached an explored state */
    bool wanted;        /* some rank has made a checkpoint */
    bool include_clock; /* some rank has read the clock, so what that shows is part of a state */
    bool full;
};

/* The order of two moments was ruled out, which concerns the visits before number `epoch`: by a
 * gap, or else by constraints of which the oldest was made before visit number `oldest`. */
void visits_note_gap(struct visits *visits, size_t epoch, nanos gap);
void visits_note_proof(struct visits *visits, size_t epoch, size_t oldest);

void visits_note_receivers(struct visits *visits, uint64_t receivers);

/* Whether the state has been explored. `width` is that of its least certain moment. */
bool visits_cover(struct visits *visits, struct digest key, nanos width, uint64_t *receivers);

/* Ends the visits that come after the first `length` choices; `explored` if nothing is left. */
void visits_leave(struct visits *visits, size_t length, bool explored);

/* False if a rank with this past has done something else. */
bool visits_agree(struct visits *visits, struct digest past, struct digest call);

void visits_forget(struct visits *visits);

#endif
