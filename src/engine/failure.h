/* An engine's own failures. The first is kept, and ends the run at the next turn. */
#ifndef RANKLAB_FAILURE_H
#define RANKLAB_FAILURE_H

#include "engine.h"

void engine_fail(struct engine *engine, const ranklab_error *error);
void engine_fail_with(struct engine *engine, ranklab_status kind, const char *message);
void engine_out_of_memory(struct engine *engine);

/* Passes a pointer through, and fails the engine if it is NULL. */
static inline void *engine_checked(struct engine *engine, void *allocated)
{
    if (!allocated)
        engine_out_of_memory(engine);
    return allocated;
}

/* Does nothing for NEVER. */
static inline void engine_arm(struct engine *engine, struct timer *timer, nanos due)
{
    if (due != NEVER && !timers_arm(&engine->timers, timer, due))
        engine_out_of_memory(engine);
}

#endif
