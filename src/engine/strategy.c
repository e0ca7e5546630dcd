/* The seeded strategy. */
#include "strategy.h"

static uint64_t draw(struct engine *engine, const struct question *question)
{
    engine->drew_from_seed = true;
    if (question->kind == CHOICE_CHANCE)
        return (double)(question->random >> 11) / (double)(UINT64_C(1) << 53) <
               question->probability;
    return question->random % question->options;
}

static bool fire_next_timer(struct engine *engine)
{
    if (!engine->timers.count)
        return false;
    engine->now = timers_next_due(&engine->timers);
    struct timer *timer = timers_pop(&engine->timers);
    timer->fire(engine, timer);
    return true;
}

const struct strategy SEEDED_STRATEGY = {.choose = draw, .advance = fire_next_timer};
