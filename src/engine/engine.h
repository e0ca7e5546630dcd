/* The engine runs one worker's part of a world: a block of ranks, their
 * inboxes, and the timers and links that lead to them.
 *
 * It belongs to one thread and has no locks. The backends differ only in its
 * clock, real or virtual, and in the mesh that joins it to other engines. A
 * fault of its own (no memory, a broken mesh) is kept in `failure` and ends the
 * run, so none of its functions returns one. */
#ifndef RANKLAB_ENGINE_H
#define RANKLAB_ENGINE_H

#include "base/pair_map.h"
#include "base/timers.h"
#include "base/vector.h"
#include "control.h"
#include "engine/net/envelope.h"
#include "status_table.h"
#include "transport/embedding.h"

#define NOBODY UINT32_MAX

enum rank_state {
    RANK_ABSENT,
    RANK_UNSTARTED, /* its timer starts it */
    RANK_READY,     /* in the run queue */
    RANK_RUNNING,
    RANK_PARKED,
    RANK_PAUSED, /* would be ready but for a fault */
    RANK_RETURNED,
    RANK_FAILED,
    RANK_CRASHED, /* its timer, if armed, restarts it */
    RANK_LEFT,
};

/* What a rank waits for. Any wait may be woken early, and then waits again. */
struct wait {
    struct match match;
    struct request *request; /* NULL for a plain receive, and until a wait for any has ended */
    struct request **listed; /* of a wait for any or for all; the host's memory */
    uint32_t count, index;   /* how many those are, and which of them `request` is */
    ranklab_message *found;  /* by a peek */
    double timeout;          /* as the script gave it */
    nanos deadline;
    enum activity activity;
    bool expired;
    bool peeks;     /* it leaves the message, or the request, as it is */
    bool resumed;   /* it keeps the deadline of the wait before it */
    bool internal;  /* not the script's: a sender's rest, or a proxy's wait for its process */
    bool withdrawn; /* by the script: it ends as if it had never begun */
};

/* A run of receives, for requests or for one message, that found nothing. At the time
 * limit it tells what a rank that never blocks for good has been waiting for. */
struct polls {
    struct match match;
    site where;
    nanos first, last; /* their deadlines; `last` is 0 if there is no such run */
    nanos asked;       /* that of the last one for `match`, or 0 */
    enum activity activity;
    bool overtime; /* the last came after the time limit */
};

/* A task (tasks.h) is one of these too. The inbox, the postings, the counts of sends and
 * choices, and all that is about faults and lives are those of its `owner`. */
struct rank {
    struct engine *engine;
    struct rank *owner; /* itself, unless it is a task */
    struct rank *next_ready;
    struct rank_status *entry;
    struct mailbox inbox;
    struct wait wait;
    struct polls polls;
    struct timer timer;
    site where; /* of its latest call */
    uint32_t id;
    uint32_t restarts;
    uint32_t lost_peer;          /* the first whose death it was told of, or NOBODY */
    uint32_t abandoned_receives; /* how many of the engine's are its own */
    uint64_t sends;              /* the script's own */
    uint64_t waits;              /* how many it has begun, counted only for a strategy */
    void *strategy_state;
    uint64_t choices;      /* drawn by me:choose */
    enum rank_state state; /* rank_state.h changes these three */
    bool started;          /* its code has begun in this life */
    bool waiting;          /* its latest call is a wait that has not succeeded */
    bool queued;           /* stays set if it dies in the run queue */
    bool listed;           /* in `engine->waiters` */
    bool restarting;       /* it has crashed, and will start again */
    bool driven;           /* the script makes its calls */
    bool suspended;        /* until the script resumes it */
    bool has_published;    /* in this life */
    bool gave_up;          /* on its tasks: see `tasks_outlive` */
    bool daemon;
    bool faulted; /* a crash or a pause names it */
    bool halted;  /* must run no more of its code */
    bool late;    /* ran in the last moments before the time limit ended the world */
    struct task *newest_task;
    uint64_t tasks_made;
    struct request *newest_request;             /* of those that are open */
    struct mailbox *posted;                     /* see requests.c; NULL until it posts one */
    struct external_wait *external;             /* NULL until it waits on a transport */
    struct rank *next_waiter, *previous_waiter; /* among those parked on one peer */
};

struct settings {
    uint32_t worker;
    bool virtual_time;
    bool sockets; /* even messages within the worker cross the mesh */
    bool ignore_tags;
    bool shuffle_keys;
    bool allow_self_send;
    bool stepped;     /* the script may change it between steps */
    bool takes_steps; /* it does more than check invariants */
    uint64_t seed;
    double timeout; /* of a receive that sets none; may be infinite */
    nanos latency_min, latency_max;
    double bandwidth;     /* 0: unlimited */
    uint64_t eager_limit; /* UINT64_MAX: none */
    size_t history;       /* events kept */
    bool tracing;         /* events carry exact times and the start of payloads */
};

struct history {
    struct event *ring;
    size_t capacity; /* a power of two */
    uint64_t count;  /* ever recorded */
    uint64_t observed;
    bool observing;
};

struct mesh {
    ranklab_transport *transport; /* NULL on the simulator */
    uint64_t *sent, *received;    /* messages, by worker */
    uint64_t traffic;             /* all of those together */
    uint64_t progress;            /* the engine's, at the last drain */
    bool behind;                  /* as the status table shows it */
    bool closed;                  /* to what is sent from now on: the world is over */
};

/* A rank has been suspended, or has crashed. */
struct change {
    uint32_t rank;
    bool crashed;
};

/* See steps.h. */
struct steps {
    enum { STEP_NONE, STEP_UNDER_WAY, STEP_BETWEEN } phase;
    bool watching; /* the script must hear of each publish as it happens */
    bool reached;
    bool at_rest; /* as the last step ended; only a timekeeper sets it */
    uint64_t count;
    struct timer timer;
    VECTOR(struct change) changes;
    struct pair_map unheld_due; /* see links.c */
};

/* What the engine asks of whatever runs its ranks' code. */
struct host_calls {
    /* Prepares a rank's code, at the start of each of its lives. */
    void (*start)(struct rank *rank);
    /* Runs it until it has parked, ended or been halted. */
    void (*resume)(struct rank *rank);
    /* Lets go of its code, running none of it. */
    void (*discard)(struct rank *rank);
    /* A fault has paused it, or the process that it is a proxy for has hung up. */
    void (*paused)(struct rank *rank);
    void (*hung_up)(struct rank *rank);
    /* The engine has no more use for a request's memory. */
    void (*release)(struct engine *engine, struct request *request);
    /* Reads the events from `history.observed` on. It may send, drop and crash. */
    void (*observe)(struct engine *engine);
};

struct engine {
    struct settings settings;
    const struct host_calls *host;
    const struct strategy *strategy;
    void *strategy_state;
    struct schedule *schedule; /* NULL unless the strategy explores */
    struct control *control;
    struct status_table *status_table;
    struct rank *ranks;
    uint32_t size, first, count;
    uint32_t living; /* ranks, not daemons, that have yet to end, and tasks that outlive them */

    struct rank *current;
    struct rank *ready, **ready_end;
    struct timers timers;
    nanos origin; /* of the world's clock, on the real one */
    nanos now;    /* on the world's clock; when it is real, as last read */
    int64_t tie;  /* of the timer that fired last */
    uint64_t reported_traffic;
    bool reported_idle, reported_done;

    struct mesh mesh;
    struct pair_map links; /* (from, to): struct link, while it holds messages */
    struct link *spare_links;
    uint32_t serial;
    bool drew_from_seed;
    bool clock_was_read; /* by a rank's code */
    uint64_t requests_made;
    uint64_t queued_bytes;
    uint64_t progress;        /* counts the receives that got their message */
    ranklab_message *in_hand; /* being copied by the host, which may fail */

    struct faults *faults;              /* NULL without any */
    struct deaths *deaths;              /* NULL until the first */
    struct pair_map waiters;            /* see run_queue.c */
    struct pair_map awaited;            /* (serial, 0): the request of a send that waits */
    struct pair_map abandoned_receives; /* see abandoned_receives.c */
    struct pair_map last_sends;
    struct pair_map warnings; /* see warnings.h */
    struct wakeup *_Atomic wakeups;
    uint32_t external_waits;
    struct proxies *proxies; /* NULL unless a rank acts for another process */
    struct history history;
    struct steps steps;

    bool failed;
    ranklab_error failure;
};

/* NULL for a rank on another worker. */
static inline struct rank *engine_rank(struct engine *engine, uint32_t id)
{
    return id - engine->first < engine->count ? &engine->ranks[id - engine->first] : NULL;
}

/* The simulator's hidden rank, number `size`. It has no code of its own; its tasks decide the
 * joins, claims and closes of sessions. It is absent until one is used. */
static inline struct rank *engine_registry(struct engine *engine)
{
    return &engine->ranks[engine->count];
}

/* Of a message that is on this worker: a rank, or the registry. */
static inline struct rank *engine_receiver(struct engine *engine, const struct envelope *envelope)
{
    return &engine->ranks[envelope->to - engine->first];
}

static inline bool rank_is_task(const struct rank *rank)
{
    return rank->owner != rank;
}

static inline bool rank_is_dead(const struct rank *rank)
{
    return rank->state >= RANK_FAILED;
}

static inline nanos engine_now(struct engine *engine)
{
    if (!engine->settings.virtual_time)
        engine->now = clock_now() - engine->origin;
    return engine->now;
}

/* Fills a zeroed engine whose `settings`, `host` and `control` are set. It retains the
 * table, the mesh and the schedule; the last two may be NULL. Close it whatever the result. */
bool engine_open(struct engine *engine, struct status_table *status_table, ranklab_transport *mesh,
                 struct schedule *schedule);
void engine_close(struct engine *engine);

/* The rank, or one of its tasks, is told of a death. */
static inline void rank_note_loss(struct rank *rank, uint32_t peer)
{
    if (rank->owner->lost_peer == NOBODY)
        rank->owner->lost_peer = peer;
    rank->gave_up = true;
}

#endif
