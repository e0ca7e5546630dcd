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

static struct choice *put(struct engine *engine, const struct question *question, uint64_t options)
{
    return explore_ask(engine, (struct choice){.where = question->where,
                                               .options = options,
                                               .rank = question->rank,
                                               .peer = question->peer,
                                               .usual_peer = NOBODY,
                                               .kind = question->kind,
                                               .detail = question->detail});
}

/* Only the fates that the bounds still allow are options. */
static enum fate choose_fate(struct engine *engine, const struct question *question)
{
    struct schedule *schedule = engine->schedule;
    bool may_crash = schedule->crashes_used < schedule->crashes;
    bool may_restart = schedule->restarts_used < schedule->restarts;
    if (!may_crash && !may_restart)
        return FATE_LIVES;
    struct choice *choice = put(engine, question, 1 + may_crash + may_restart);
    if (!choice->chosen)
        return FATE_LIVES;
    bool restarts = choice->chosen > may_crash;
    choice->outcome = restarts ? OUTCOME_RESTART : OUTCOME_CRASH;
    schedule->restarts_used += restarts;
    schedule->crashes_used += !restarts;
    return restarts ? FATE_RESTARTS : FATE_CRASHES;
}

uint64_t explore_answer(struct engine *engine, const struct question *question, uint64_t options)
{
    if (question->kind == CHOICE_BIT)
        return SEEDED_STRATEGY.choose(engine, question);
    if (question->kind == CHOICE_CRASH)
        return choose_fate(engine, question);
    return options < 2 ? 0 : put(engine, question, options)->chosen;
}

bool explore_gave_up(const struct engine *engine)
{
    return engine->schedule->state != SCHEDULE_SOUND;
}
