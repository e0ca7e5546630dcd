#include "failure.h"

#include <stdio.h>

void engine_fail(struct engine *engine, const ranklab_error *error)
{
    if (!engine->failed)
        engine->failure = *error;
    engine->failed = true;
}

void engine_fail_with(struct engine *engine, ranklab_status kind, const char *message)
{
    ranklab_error error = {.kind = kind, .rank = RANKLAB_NO_RANK, .peer = RANKLAB_NO_RANK};
    (void)snprintf(error.message, sizeof error.message, "%s", message);
    engine_fail(engine, &error);
}

void engine_out_of_memory(struct engine *engine)
{
    engine_fail_with(engine, RANKLAB_NO_MEMORY, "the world ran out of memory");
}
