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

bool fire_next_timer(struct engine *engine)
{
    if (!engine->timers.count)
        return false;
    /* A pause can hold a rank past its deadline. */
    if (timers_next_due(&engine->timers) > engine->now)
        engine->now = timers_next_due(&engine->timers);
    struct timer *timer = timers_pop(&engine->timers);
    engine->tie = timer->tie;
    timer->fire(engine, timer);
    return true;
}

const struct strategy SEEDED_STRATEGY = {.choose = draw, .advance = fire_next_timer};
