/* Whatever could go either way in a run is put to the engine's strategy.
 *
 * The seeded one draws from the seed, and lets arrival order answer a wildcard. The
 * others are in explore/, and follow a schedule. */
#ifndef RANKLAB_STRATEGY_H
#define RANKLAB_STRATEGY_H

#include "engine.h"

enum choice_kind {
    CHOICE_MATCH,   /* what ends a wait: which message, a death, a timer or a crash */
    CHOICE_EARLY,   /* whether a timeout fires ahead of its message */
    CHOICE_CRASH,   /* an enum fate, for a rank before a call; only if it explores */
    CHOICE_CHOOSE,  /* me:choose */
    CHOICE_CHANCE,  /* whether a fault strikes */
    CHOICE_DELAY,   /* how far into a range of nanoseconds a fault's delay is */
    CHOICE_DEATH,   /* whether a receive gives up just before the news of its peer's death */
    CHOICE_RESTART, /* whether it begins just before the news of a restart */
    CHOICE_LATENCY, /* as CHOICE_DELAY, for the world's latency */
    CHOICE_WINDOW,  /* whether a send, an arrival or a wake-up is within a fault's window */
    CHOICE_LIFE,    /* whether a message or a crash comes before a restart */
    CHOICE_CHANGE,  /* whose change of state is next */
    CHOICE_STEP,    /* whether a wait ends only after the script's step */
    CHOICE_BIT,     /* which bit a fault flips */
};

enum fate { FATE_LIVES, FATE_CRASHES, FATE_RESTARTS, FATE_COUNT };

struct question {
    enum choice_kind kind;
    uint64_t options;   /* the answer is below this */
    uint64_t random;    /* from the seed and what is asked about, so no thread can change it */
    double probability; /* of a chance */
    site where;
    uint32_t serial; /* these two, of the message that it is about */
    uint64_t lane;
    uint32_t rank, peer;
    uint8_t detail; /* the activity, or the kind of fault */
};

/* What a receive has to go on. With none of these it must wait. */
struct finding {
    ranklab_message *message;
    uint32_t index; /* of the request, in a wait for any */
    bool complete;  /* the request is, with a message or none */
    bool lost;      /* its peer is known to be dead */
    bool expired;
};

/* The steps of a message, or of the news of a death or a restart. */
enum step { STEP_SENT, STEP_DELIVERED, STEP_RECEIVED, STEP_DISCARDED, STEP_SENDER_RELEASED };

/* What a timer is for, and what tells it from the rank's others of that kind. */
enum tie_kind {
    TIE_WAIT,    /* the count of waits */
    TIE_START,   /* the number of restarts before it */
    TIE_CRASH,   /* the fault's stream */
    TIE_PAUSE,   /* when it ends */
    TIE_STEP,    /* how many have begun */
    TIE_ARRIVAL, /* the message's serial number */
    TIE_LOOK,    /* the count of waits */
    TIE_RESUME,  /* how many steps had begun when the script stopped its pause */
};

enum call_kind {
    CALL_CHECKPOINT,
    CALL_RECORD,
    CALL_PUBLISH,
    CALL_RESULT,
    CALL_MISHAP, /* ranklab's Lua code keeps a trace of what the rank has just met */
    CALL_COLLECTIVE,
    CALL_SEND,
    CALL_WAIT,
    CALL_POST,
    CALL_CHOOSE,
    CALL_END,
};

/* Something that a rank does, in enough detail to tell it from any other. */
struct rank_call {
    enum call_kind kind;
    uint64_t facts[3];
    const void *bytes;
    size_t length;
};

struct fault;
struct task;

/* For a strategy that keeps the clock itself. The engine then arms no timer. */
struct timekeeper {
    /* Takes a message or a piece of news, unless faults hold it for ever. */
    bool (*carry)(struct engine *engine, ranklab_message *message);
    bool (*sent_in_window)(struct engine *engine, const struct fault *fault,
                           const struct envelope *envelope);
    /* Takes a message that its rank's present life will not read, if a later life might. */
    bool (*keep)(struct engine *engine, ranklab_message *message);
    /* For a list of the inbox, which ends with NULL. */
    bool (*has_arrived)(struct rank *rank, const ranklab_message *message);
    void (*start)(struct rank *rank, nanos after);
    void (*park)(struct rank *rank);
    /* It also matches the posted receives. */
    void (*post)(struct request *request);
    void (*cancel)(struct request *request);
    void (*add_task)(struct task *task, const struct task *after);
    void (*end_task)(struct task *task);
    /* See steps.h. */
    void (*begin_step)(struct engine *engine, nanos span, bool may_stop);
    void (*stop_step)(struct engine *engine, bool for_good);
    bool (*end_step)(struct engine *engine);
    void (*order_change)(struct engine *engine, struct change change);
    void (*resume)(struct rank *rank);
    /* The script has added or stopped it. */
    void (*change_fault)(struct engine *engine, struct fault *fault);
    void (*end_life)(struct rank *rank);
};

/* Only `choose` and `advance` are required. */
struct strategy {
    bool explores;
    const struct timekeeper *timekeeper;
    uint64_t (*choose)(struct engine *engine, const struct question *question);
    /* On the simulator, with no rank ready. False when nothing can ever happen. */
    bool (*advance)(struct engine *engine);
    /* Orders a timer among those that are due with it. */
    int64_t (*tie)(struct engine *engine, enum tie_kind kind, uint32_t rank, uint64_t which);
    void (*note)(struct engine *engine, enum step step, const struct envelope *envelope);
    /* Of what no other function here is told. */
    void (*note_call)(struct rank *rank, const struct rank_call *call);
    /* For a sleep too. */
    void (*begin_wait)(struct rank *rank);
    /* Replaces what a receive found. With nothing, it parks until the strategy wakes it. */
    struct finding (*arbitrate)(struct rank *rank, struct finding found);
    /* A wait for any has found a request complete. Whether it is to park, and look again. */
    bool (*looks_later)(struct rank *rank);
    /* Whether the run is of no use, and need not go on. */
    bool (*gave_up)(const struct engine *engine);
    /* Only daemons are left. Whether they are to take another turn. */
    bool (*lingers)(struct engine *engine);
    void (*end)(struct engine *engine);
    void (*free)(struct engine *engine);
};

extern const struct strategy SEEDED_STRATEGY;

/* The simulator's ordinary `advance`. */
bool fire_next_timer(struct engine *engine);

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

static inline void strategy_note_call(struct rank *rank, const struct rank_call *call)
{
    if (rank->engine->strategy->note_call)
        rank->engine->strategy->note_call(rank, call);
}

static inline int64_t strategy_tie(struct engine *engine, enum tie_kind kind, uint32_t rank,
                                   uint64_t which)
{
    return engine->strategy->tie ? engine->strategy->tie(engine, kind, rank, which) : 0;
}

static inline void strategy_begin_wait(struct rank *rank)
{
    if (!rank->engine->strategy->begin_wait)
        return;
    rank->waits++;
    rank->engine->strategy->begin_wait(rank);
}

/* Whether the strategy, and not the inbox, says what a receive finds. */
static inline bool strategy_arbitrates(const struct engine *engine)
{
    return engine->strategy->arbitrate;
}

/* A step can end between two ranks that start or resume together, so a search orders them. */
static inline bool strategy_orders_starts(const struct engine *engine)
{
    return engine->settings.takes_steps && engine->strategy->explores;
}

#endif
