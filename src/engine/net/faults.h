/* Faults, for every backend. What happens to a message is decided by its sender
 * from the seed and the link's own count, so threads cannot change it. The
 * receiver's link then holds it until it is due. */
#ifndef RANKLAB_FAULTS_H
#define RANKLAB_FAULTS_H

#include "engine/engine.h"
#include "fault_index.h"

enum fault_kind {
    FAULT_DELAY,
    FAULT_DROP,
    FAULT_DUPLICATE,
    FAULT_CORRUPT,
    FAULT_PARTITION,
    FAULT_PAUSE,
    FAULT_CRASH,
};

/* Ends with NULL. */
extern const char *const FAULT_NAMES[];

struct rank_set {
    uint32_t *sorted; /* owned; NULL is every rank */
    size_t count;
};

struct fault {
    enum fault_kind kind;
    size_t number; /* its place in the list */
    site where;
    struct rank_set from, to; /* a partition's two sides */
    bool has_tag;
    uint64_t tag;
    uint64_t nth; /* 0: every one */
    double probability;
    nanos start, end;
    nanos delay_min, delay_max;
    uint32_t rank;        /* of a pause or a crash */
    uint64_t after_sends; /* UINT64_MAX: the crash comes at `start` */
    nanos restart_after;
    uint64_t stream; /* tells its draws from those of other faults */
    struct timer timer;
    bool matched;
    bool struck;   /* a message; one that matches may be spared by `probability` */
    bool from_now; /* it was added between steps, with no time of its own */
    bool stopped;
    bool overdue; /* a timekeeper has found its rank dead at its time */
};

struct faults {
    struct pair_map counts; /* (fault, link): messages that matched so far */
    struct fault_index index;
    VECTOR(struct fault *) list; /* owned */
};

/* What the faults make of one message. */
struct treatment {
    nanos delay;
    unsigned copies; /* 0 when it is dropped */
    bool corrupt;
    uint64_t bit; /* to flip */
};

/* Appends a zeroed fault, to fill and then index. NULL without memory. */
struct fault *faults_add(struct engine *engine);
bool faults_index(struct faults *faults);
/* Between steps: it takes effect, from now at the earliest; or it ends now. */
void faults_begin(struct engine *engine, struct fault *fault);
void faults_stop(struct engine *engine, struct fault *fault);
/* Puts back in force the pauses and crashes of a rank that is added or restarted between steps. */
void faults_arm_rank(struct rank *rank);
void faults_free(struct faults *faults);

bool fault_joins(const struct fault *fault, uint32_t from, uint32_t to);
/* The pauses and crashes that name the rank. */
struct fault_search faults_of(const struct rank *rank);
/* Does nothing to a rank that has ended or is dead. */
void faults_crash(struct rank *rank, struct fault *fault);

/* Arms the timed crashes of this engine's ranks. */
void faults_start(struct engine *engine);

/* `envelope->due` is the time of sending. News of a death can only be delayed. */
struct treatment faults_treat(struct engine *engine, const struct envelope *envelope,
                              size_t length);

/* The first time from `due` on at which no partition cuts the link. */
nanos faults_heal_time(struct engine *engine, uint32_t from, uint32_t to, nanos due);

/* When the rank may next run: `now` unless it is paused. */
nanos faults_pause_end(struct rank *rank, nanos now);

/* Crashes the rank if it has made as many sends as a fault allows. */
void faults_count_sends(struct rank *rank);

/* The rank is over for good, or the world is: nothing is due for it any more. */
void faults_retire(struct rank *rank);

#endif
