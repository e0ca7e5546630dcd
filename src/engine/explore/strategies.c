#include "strategies.h"

struct choice *explore_ask(struct engine *engine, struct choice offer)
{
    static _Thread_local struct choice fallback;
    struct choice *choice = schedule_choose(engine->schedule, offer);
    return engine_checked(engine, choice) ? choice : &fallback;
}

struct choice explore_offer(const struct rank *rank, enum choice_kind kind, uint64_t options)
{
    return (struct choice){.where = rank->where,
                           .options = options,
                           .rank = rank->id,
                           .peer = NOBODY,
                           .usual_peer = NOBODY,
                           .kind = kind};
}

uint64_t explore_answer(struct engine *engine, const struct question *question, uint64_t options)
{
    struct schedule *schedule = engine->schedule;
    bool is_crash = question->kind == CHOICE_CRASH;
    if (question->kind == CHOICE_BIT)
        return SEEDED_STRATEGY.choose(engine, question);
    if (options < 2 || (is_crash && schedule->crashes_used == schedule->crashes))
        return 0;
    struct choice offer = {.where = question->where,
                           .options = options,
                           .rank = question->rank,
                           .peer = question->peer,
                           .usual_peer = NOBODY,
                           .kind = question->kind,
                           .detail = question->detail};
    uint64_t chosen = explore_ask(engine, offer)->chosen;
    schedule->crashes_used += is_crash && chosen;
    return chosen;
}

bool explore_gave_up(const struct engine *engine)
{
    return engine->schedule->state != SCHEDULE_SOUND;
}
