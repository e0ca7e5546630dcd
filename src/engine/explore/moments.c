/* Making and comparing the moments of an explored run. */
#include "explorer.h"

void explorer_prune(struct engine *engine)
{
    if (engine->schedule->state == SCHEDULE_SOUND)
        engine->schedule->state = SCHEDULE_PRUNED;
}

void explorer_require(struct engine *engine, struct moment first, struct moment second)
{
    timeline_begin_trial(timeline_of(engine));
    if (!timeline_order(timeline_of(engine), first, second))
        explorer_prune(engine);
}

/* `sides` holds two orders that exclude each other. Returns whether the first is taken. */
static bool branch(struct engine *engine, const struct interval sides[2], struct choice offer)
{
    struct timeline *timeline = timeline_of(engine);
    bool may_precede = timeline_can_order(timeline, sides[0].from, sides[0].to);
    if (!may_precede || !timeline_can_order(timeline, sides[1].from, sides[1].to))
        return may_precede;
    offer.options = 2;
    struct choice *choice = explore_ask(engine, offer);
    bool precedes = (offer.usual_outcome == OUTCOME_BEFORE) != choice->chosen;
    choice->outcome = precedes ? OUTCOME_BEFORE : OUTCOME_AFTER;
    explorer_require(engine, sides[!precedes].from, sides[!precedes].to);
    return precedes;
}

bool explorer_precedes(struct engine *engine, struct moment first, struct moment second,
                       struct choice offer)
{
    return branch(engine, (struct interval[]){{first, second}, {second, first}}, offer);
}

/* A window knows only whole nanoseconds. */
static bool is_before_edge(struct engine *engine, struct moment moment, struct edge edge,
                           struct choice offer)
{
    if (edge.span == NEVER || (!edge.span && !edge.base.unknown && !edge.base.offset))
        return edge.span;
    struct moment time = moment_plus(edge.base, edge.span * NANOSECOND);
    struct interval sides[] = {{moment, moment_plus(time, FRACTIONS - NANOSECOND)},
                               {moment_plus(time, -FRACTIONS), moment}};
    const struct timeline *timeline = timeline_of(engine);
    bool usually = instant_nanos(timeline_latest(timeline, moment)) <
                   instant_nanos(timeline_latest(timeline, time));
    offer.usual_outcome = usually ? OUTCOME_BEFORE : OUTCOME_AFTER;
    return branch(engine, sides, offer);
}

bool explorer_in_window(struct engine *engine, struct moment moment, const struct fault *fault,
                        struct choice offer)
{
    struct window window = explored_window(engine, fault);
    offer.kind = CHOICE_WINDOW;
    offer.detail = fault->kind;
    if (fault->start >= fault->end || is_before_edge(engine, moment, window.start, offer))
        return false;
    offer.window_end = true;
    return is_before_edge(engine, moment, window.end, offer);
}

struct interval explorer_after(struct moment cause, nanos least, nanos most)
{
    return (struct interval){
        moment_plus(cause, least ? least * NANOSECOND - EARLY_STEP : LEAST_STEP),
        moment_plus(cause, most * NANOSECOND + LATE_STEP)};
}

void explorer_record_later(struct engine *engine, struct timing timing)
{
    if (engine->schedule->mode == MODE_RECORD)
        APPEND(engine, explorer_of(engine)->timings, timing);
}

struct moment explorer_timer(struct engine *engine, struct interval interval,
                             struct recording_key key)
{
    struct moment moment = timeline_within(timeline_of(engine), interval);
    explorer_record_later(engine, (struct timing){.key = key, .moment = moment, .longest = -1});
    return moment;
}

void *explorer_obtain(struct engine *engine, struct pair_map *map, uint64_t first, uint64_t second,
                      size_t size)
{
    static _Thread_local union {
        struct arrival arrival;
        struct announcement announcement;
        struct explored_link link;
        struct window window;
    } fallback;
    struct pair_entry *entry = pair_map_find(map, first, second);
    if (!entry)
        entry = pair_map_obtain(map, first, second);
    if (entry && !entry->pointer)
        entry->pointer = calloc(1, size);
    if (entry && entry->pointer)
        return entry->pointer;
    engine_out_of_memory(engine);
    return memset(&fallback, 0, sizeof fallback);
}
