/* The strategies that follow a schedule. */
#ifndef RANKLAB_STRATEGIES_H
#define RANKLAB_STRATEGIES_H

#include "engine/failure.h"
#include "schedule.h"

/* Each sets the engine's strategy and its state, and returns false without memory. */
bool explorer_attach(struct engine *engine);
bool performer_attach(struct engine *engine);
bool replay_v1_attach(struct engine *engine);

/* The one that suits the mode of `engine->schedule`. */
static inline bool explore_attach(struct engine *engine)
{
    engine->schedule->worlds++;
    /* A latency of for ever is a network that delivers nothing, not a range. */
    if (engine->settings.latency_min != NEVER || engine->schedule->mode == MODE_VERSION_1)
        engine->settings.latency_min = 0;
    if (engine->schedule->mode == MODE_VERSION_1)
        return replay_v1_attach(engine);
    return engine->schedule->mode == MODE_PERFORM ? performer_attach(engine)
                                                  : explorer_attach(engine);
}

/* Never NULL: without memory the engine fails, and the answer is option 0. */
struct choice *explore_ask(struct engine *engine, struct choice offer);

/* A choice for the rank at its latest call, about no peer. */
struct choice explore_offer(const struct rank *rank, enum choice_kind kind, uint64_t options);

/* Puts a question to the schedule as it stands, within the bounds on crashes and restarts. */
uint64_t explore_answer(struct engine *engine, const struct question *question, uint64_t options);

bool explore_gave_up(const struct engine *engine);

#endif
