/* What a partition that the script adds or stops does to the messages that are on their way. */
#include "explorer.h"

struct list {
    VECTOR(struct arrival *) of;
};

static void add_if_cut(struct engine *engine, struct list *list, const struct fault *partition,
                       struct arrival *arrival)
{
    if (!arrival->gone && (fault_joins(partition, arrival->from, arrival->to) ||
                           fault_joins(partition, arrival->to, arrival->from)))
        APPEND(engine, list->of, arrival);
}

static int by_serial(const void *one, const void *other)
{
    const struct arrival *first = *(struct arrival *const *)one;
    const struct arrival *second = *(struct arrival *const *)other;
    if (first->serial != second->serial)
        return first->serial > second->serial ? 1 : -1;
    return (first->to > second->to) - (first->to < second->to);
}

static bool has_arrived(struct engine *engine, const struct arrival *arrival)
{
    struct choice offer = {.where = arrival->where,
                           .rank = arrival->from,
                           .peer = arrival->to,
                           .usual_peer = NOBODY,
                           .kind = CHOICE_STEP,
                           .usual_outcome = OUTCOME_BEFORE};
    struct moment now = explorer_of(engine)->script.now;
    if (arrival->held_for_ever ||
        !explorer_precedes(engine, arrival->moment, moment_plus(now, LEAST_STEP), offer))
        return false;
    /* The simulator could put a tie on either side of the step's end. */
    if (timeline_can_order(timeline_of(engine), arrival->moment, now))
        explorer_require(engine, arrival->moment, now);
    return true;
}

void arrivals_retime(struct engine *engine, const struct fault *partition)
{
    struct explorer *explorer = explorer_of(engine);
    struct list list = {0};
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&explorer->arrivals, entry));) {
        if (entry->pointer)
            add_if_cut(engine, &list, partition, entry->pointer);
    }
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&explorer->links, entry));) {
        const struct explored_link *link = entry->pointer;
        for (size_t at = 0; link && at < link->news.count; at++)
            add_if_cut(engine, &list, partition, &link->news.items[at]);
    }
    if (list.of.count > 1)
        qsort(list.of.items, list.of.count, sizeof(void *), by_serial);
    uint64_t mark = ++explorer->mark;
    for (size_t at = 0; at < list.of.count && !engine->failed; at++) {
        struct arrival *arrival = list.of.items[at];
        if (has_arrived(engine, arrival))
            continue;
        if (arrival->released)
            schedule_note_gap(engine->schedule, GAP_RELEASE, arrival->where);
        arrivals_place_again(engine, arrival, mark);
        waits_mark_all_stale(engine_rank(engine, arrival->to));
    }
    free(list.of.items);
}
