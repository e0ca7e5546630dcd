#include "timeline.h"

#include "base/vector.h"

#define NONE UINT32_MAX

/* A search ends as incomplete rather than fill the memory, or solve for ever. */
enum { MOST_CONSTRAINTS = 1 << 23, MOST_WORK = 1 << 27 };

/* `left` is at most the later of the terms. */
struct constraint {
    uint32_t left, terms, epoch;
    uint32_t right[2], next_use[2];
    instant offset[2];
};

struct old_value {
    uint32_t unknown;
    instant latest;
};

#define EXTEND(timeline, items, name)                                                              \
    extend(timeline, &(timeline)->items, (timeline)->name##_count, &(timeline)->name##_capacity,   \
           sizeof *(timeline)->items)

static bool extend(struct timeline *timeline, void *items, size_t count, size_t *capacity,
                   size_t item_size)
{
    timeline->out_of_memory |= !vector_reserve(items, count, capacity, item_size);
    return !timeline->out_of_memory;
}

static instant later(instant one, instant other)
{
    return one > other ? one : other;
}

static uint32_t add_unknown(struct timeline *timeline, instant earliest, instant latest,
                            instant ceiling)
{
    timeline->too_large |= latest >= NEVER * NANOSECOND;
    if (timeline->too_large || !EXTEND(timeline, unknowns, unknown))
        return 0;
    timeline->unknowns[timeline->unknown_count] = (struct unknown){
        .latest = latest, .earliest = earliest, .ceiling = ceiling, .first_use = NONE};
    return (uint32_t)timeline->unknown_count++;
}

bool timeline_open(struct timeline *timeline)
{
    add_unknown(timeline, 0, 0, 0);
    return !timeline->out_of_memory;
}

void timeline_close(struct timeline *timeline)
{
    free(timeline->unknowns);
    free(timeline->constraints);
    free(timeline->changes);
    free(timeline->lowering);
}

/* It holds in the latest solution already. The terms have different unknowns. */
static void constrain(struct timeline *timeline, struct moment left, const struct moment *terms,
                      uint32_t count)
{
    timeline->too_large |= timeline->constraint_count == MOST_CONSTRAINTS;
    if (timeline->too_large || !EXTEND(timeline, constraints, constraint))
        return;
    uint32_t index = (uint32_t)timeline->constraint_count++;
    struct constraint *constraint = &timeline->constraints[index];
    *constraint =
        (struct constraint){.left = left.unknown, .terms = count, .epoch = timeline->epoch};
    for (uint32_t at = 0; at < count; at++) {
        struct unknown *right = &timeline->unknowns[terms[at].unknown];
        constraint->right[at] = terms[at].unknown;
        constraint->offset[at] = terms[at].offset - left.offset;
        constraint->next_use[at] = right->first_use;
        right->first_use = index;
    }
}

static instant ceiling_of(const struct timeline *timeline, struct moment moment)
{
    return timeline->unknowns[moment.unknown].ceiling + moment.offset;
}

/* After a visit, what is left out here must not depend on earlier constraints. */
static bool is_plainly_at_most(const struct timeline *timeline, struct moment one,
                               struct moment other)
{
    if (one.unknown == other.unknown)
        return one.offset <= other.offset;
    return !timeline->epoch && timeline_latest(timeline, one) <= timeline_earliest(timeline, other);
}

/* Moves the two so that the first `count` of them hold the later one, and returns `count`. */
static uint32_t keep_later(const struct timeline *timeline, struct moment pair[2])
{
    if (is_plainly_at_most(timeline, pair[0], pair[1]))
        pair[0] = pair[1];
    return is_plainly_at_most(timeline, pair[1], pair[0]) ? 1 : 2;
}

struct moment timeline_within_later(struct timeline *timeline, struct interval one,
                                    struct interval other)
{
    struct moment from[2] = {one.from, other.from}, to[2] = {one.to, other.to};
    uint32_t froms = keep_later(timeline, from), tos = keep_later(timeline, to);
    if (froms == 1 && tos == 1 && is_plainly_at_most(timeline, to[0], from[0]))
        return from[0];
    instant earliest =
        later(timeline_earliest(timeline, from[0]), timeline_earliest(timeline, from[1]));
    instant latest = later(timeline_latest(timeline, to[0]), timeline_latest(timeline, to[1]));
    instant ceiling = later(ceiling_of(timeline, to[0]), ceiling_of(timeline, to[1]));
    struct moment made = {add_unknown(timeline, earliest, latest, ceiling), 0};
    constrain(timeline, made, to, tos);
    for (uint32_t at = 0; at < froms; at++)
        constrain(timeline, from[at], &made, 1);
    return made;
}

struct moment timeline_within(struct timeline *timeline, struct interval interval)
{
    return timeline_within_later(timeline, interval, interval);
}

struct moment timeline_later(struct timeline *timeline, struct moment one, struct moment other)
{
    return timeline_within_later(timeline, (struct interval){one, one},
                                 (struct interval){other, other});
}

static bool is_lowering(const struct timeline *timeline, uint32_t unknown)
{
    return timeline->unknowns[unknown].mark == timeline->mark;
}

static void join_lowering(struct timeline *timeline, uint32_t unknown, uint32_t reason)
{
    if (!EXTEND(timeline, lowering, lowering))
        return;
    timeline->unknowns[unknown].mark = timeline->mark;
    timeline->unknowns[unknown].reason = reason;
    timeline->lowering[timeline->lowering_count++] = unknown;
}

#define UNBOUNDED ((instant)1 << 126)

/* By how much a constraint's terms exceed its left side: those being lowered, and the rest. */
struct slack {
    instant lowered, fixed;
};

static inline struct slack slack_of(struct timeline *timeline, const struct constraint *constraint)
{
    struct slack slack = {-UNBOUNDED, -UNBOUNDED};
    for (uint32_t at = 0; at < constraint->terms; at++) {
        instant *side =
            is_lowering(timeline, constraint->right[at]) ? &slack.lowered : &slack.fixed;
        *side =
            later(*side, timeline->unknowns[constraint->right[at]].latest + constraint->offset[at] -
                             timeline->unknowns[constraint->left].latest);
    }
    timeline->work++;
    return slack;
}

#define EACH_USE(use, timeline, unknown)                                                           \
    for (uint32_t use = (timeline)->unknowns[unknown].first_use; (use) != NONE;                    \
         (use) = (timeline)->constraints[use].next_use[(timeline)->constraints[use].right[0] !=    \
                                                       (unknown)])

/* Adds the unknowns that must follow those being lowered: `all_the_way`, or at least at first. */
static void gather(struct timeline *timeline, bool all_the_way)
{
    for (size_t at = 0; at < timeline->lowering_count && !is_lowering(timeline, 0); at++) {
        uint32_t unknown = timeline->lowering[at];
        EACH_USE(use, timeline, unknown)
        {
            const struct constraint *constraint = &timeline->constraints[use];
            if (is_lowering(timeline, constraint->left))
                continue;
            struct slack slack = slack_of(timeline, constraint);
            if (slack.lowered <= 0 && (all_the_way ? slack.fixed == -UNBOUNDED : slack.fixed < 0))
                join_lowering(timeline, constraint->left, use);
        }
    }
}

/* How far the gathered unknowns go down together before another joins or leaves them. */
static instant common_step(struct timeline *timeline, instant step)
{
    for (size_t at = 0; at < timeline->lowering_count; at++) {
        uint32_t unknown = timeline->lowering[at], reason = timeline->unknowns[unknown].reason;
        if (reason != NONE) {
            instant room = -slack_of(timeline, &timeline->constraints[reason]).fixed;
            step = room < step ? room : step;
        }
        EACH_USE(use, timeline, unknown)
        {
            const struct constraint *constraint = &timeline->constraints[use];
            if (is_lowering(timeline, constraint->left))
                continue;
            struct slack slack = slack_of(timeline, constraint);
            if (slack.fixed < 0 && slack.lowered < step)
                step = slack.lowered;
        }
    }
    return step;
}

static bool lower_gathered(struct timeline *timeline, instant step)
{
    for (size_t at = 0; at < timeline->lowering_count; at++) {
        struct unknown *unknown = &timeline->unknowns[timeline->lowering[at]];
        if (unknown->latest - step < unknown->earliest || !EXTEND(timeline, changes, change))
            return false;
        timeline->changes[timeline->change_count++] =
            (struct old_value){timeline->lowering[at], unknown->latest};
        unknown->latest -= step;
    }
    return true;
}

/* Every term of a reason was gathered before the unknown that it lowers. */
static uint32_t oldest_reason(struct timeline *timeline, uint32_t wanted)
{
    for (size_t at = 0; at < timeline->lowering_count; at++) {
        struct unknown *unknown = &timeline->unknowns[timeline->lowering[at]];
        unknown->oldest = NONE;
        if (unknown->reason == NONE)
            continue;
        const struct constraint *reason = &timeline->constraints[unknown->reason];
        unknown->oldest = reason->epoch;
        for (uint32_t term = 0; term < reason->terms; term++) {
            uint32_t oldest = timeline->unknowns[reason->right[term]].oldest;
            unknown->oldest = oldest < unknown->oldest ? oldest : unknown->oldest;
        }
    }
    return timeline->unknowns[wanted].oldest;
}

/* Returns false. With `by_cycle`, `bound` has been gathered as following `moment` all the way. */
static bool rule_out(struct timeline *timeline, struct moment moment, struct moment bound,
                     bool by_cycle)
{
    if (!timeline->epoch || moment.unknown == bound.unknown)
        return false;
    nanos gap = instant_nanos(timeline_earliest(timeline, moment)) -
                instant_nanos(ceiling_of(timeline, bound));
    if (gap <= 0 && by_cycle)
        visits_note_proof(timeline->visits, timeline->epoch,
                          oldest_reason(timeline, bound.unknown));
    else
        visits_note_gap(timeline->visits, timeline->epoch, gap > 0 ? gap : 0);
    return false;
}

/* Each step is one that every solution must take, so the result is again the latest. */
static bool lower_to(struct timeline *timeline, struct moment moment, struct moment bound)
{
    for (;;) {
        instant excess = timeline_latest(timeline, moment) - timeline_latest(timeline, bound);
        timeline->too_large |= timeline->work > MOST_WORK;
        if (excess <= 0)
            return true;
        if (timeline_earliest(timeline, moment) > timeline_latest(timeline, bound) ||
            timeline->too_large || timeline->out_of_memory)
            return rule_out(timeline, moment, bound, false);
        timeline->mark++;
        timeline->lowering_count = 0;
        join_lowering(timeline, moment.unknown, NONE);
        gather(timeline, true);
        if (is_lowering(timeline, bound.unknown))
            return rule_out(timeline, moment, bound, true);
        gather(timeline, false);
        instant most = is_lowering(timeline, bound.unknown) ? UNBOUNDED : excess;
        if (is_lowering(timeline, 0) || !lower_gathered(timeline, common_step(timeline, most)))
            return rule_out(timeline, moment, bound, false);
    }
}

bool timeline_order(struct timeline *timeline, struct moment first, struct moment second)
{
    first.offset += LEAST_STEP;
    if (is_plainly_at_most(timeline, first, second))
        return true;
    if (!lower_to(timeline, first, second))
        return false;
    constrain(timeline, first, &second, 1);
    return true;
}

bool timeline_can_order(struct timeline *timeline, struct moment first, struct moment second)
{
    size_t trial = timeline_begin_trial(timeline);
    bool possible = lower_to(timeline, moment_plus(first, LEAST_STEP), second);
    timeline_roll_back(timeline, trial);
    return possible;
}

bool timeline_might_order(struct timeline *timeline, struct moment first, struct moment second)
{
    return timeline_earliest(timeline, first) < timeline_latest(timeline, second) ||
           rule_out(timeline, first, second, false);
}

size_t timeline_begin_trial(struct timeline *timeline)
{
    timeline->change_count = 0;
    return timeline->constraint_count;
}

void timeline_roll_back(struct timeline *timeline, size_t trial)
{
    while (timeline->change_count) {
        const struct old_value *change = &timeline->changes[--timeline->change_count];
        timeline->unknowns[change->unknown].latest = change->latest;
    }
    while (timeline->constraint_count > trial) {
        const struct constraint *constraint = &timeline->constraints[--timeline->constraint_count];
        for (uint32_t at = 0; at < constraint->terms; at++)
            timeline->unknowns[constraint->right[at]].first_use = constraint->next_use[at];
    }
}
