/* Whatever could go either way in a run is put to the engine's strategy.
 *
 * The seeded one draws from the seed, and lets arrival order answer a wildcard. The
 * explorer (explore/explorer.h) follows a schedule, to search or to replay. */
#ifndef RANKLAB_STRATEGY_H
#define RANKLAB_STRATEGY_H

#include "engine.h"

enum choice_kind {
    CHOICE_MATCH,   /* which message a receive takes, or that it sees none */
    CHOICE_EARLY,   /* whether a timeout fires ahead of its message */
    CHOICE_CRASH,   /* whether the rank dies before this call; only if it arbitrates */
    CHOICE_CHOOSE,  /* me:choose */
    CHOICE_CHANCE,  /* whether a fault strikes */
    CHOICE_DELAY,   /* how far into a range of nanoseconds a fault's delay is */
    CHOICE_DEATH,   /* whether a receive gives up just before the news of its peer's death */
    CHOICE_RESTART, /* whether it begins just before the news of a restart */
    CHOICE_LATENCY, /* as CHOICE_DELAY, for the world's latency */
    CHOICE_BIT,     /* which bit a fault flips */
};

struct question {
    enum choice_kind kind;
    uint64_t options;   /* the answer is below this */
    uint64_t random;    /* from the seed and what is asked about, so no thread can change it */
    double probability; /* of a chance */
    site where;
    uint32_t rank, peer;
    uint8_t detail; /* the activity, or the kind of fault */
};

/* What a receive has to go on. With none of these it must wait. */
struct finding {
    ranklab_message *message;
    bool lost; /* its peer is known to be dead */
    bool expired;
};

/* The steps of a message, or of the news of a death or a restart. */
enum step { STEP_SENT, STEP_DELIVERED, STEP_RECEIVED, STEP_DISCARDED };

/* Only `choose` and `advance` are required. */
struct strategy {
    uint64_t (*choose)(struct engine *engine, const struct question *question);
    /* On the simulator, with no rank ready. False when nothing can ever happen. */
    bool (*advance)(struct engine *engine);
    void (*note)(struct engine *engine, enum step step, const struct envelope *envelope);
    void (*begin_wait)(struct rank *rank);
    /* Replaces what a receive found. With nothing, it parks until the strategy wakes it. */
    struct finding (*arbitrate)(struct rank *rank, struct finding found);
    /* Whether the run is of no use, and need not go on. */
    bool (*gave_up)(const struct engine *engine);
    /* Only daemons are left. Whether they are to take another turn. */
    bool (*lingers)(struct engine *engine);
    void (*end)(struct engine *engine);
};

extern const struct strategy SEEDED_STRATEGY;

static inline uint64_t choose(struct engine *engine, const struct question *question)
{
    return engine->strategy->choose(engine, question);
}

static inline void strategy_note(struct engine *engine, enum step step,
                                 const struct envelope *envelope)
{
    if (engine->strategy->note)
        engine->strategy->note(engine, step, envelope);
}

/* Whether the strategy, and not the inbox, says what a receive finds. */
static inline bool strategy_arbitrates(const struct engine *engine)
{
    return engine->strategy->arbitrate;
}

#endif
