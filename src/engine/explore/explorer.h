/* The strategy that searches. What its parts share is declared here.
 *
 * Each rank, task and posted wildcard has its own clock, which is an unknown of the timeline. A
 * message goes to its inbox at once, with an unknown for when it arrives (arrivals.c). When a wait
 * could end in several ways, the schedule picks one of those that the timeline allows, and that
 * becomes a constraint (waits.c). So latency adds schedules only where it can change what a rank
 * sees.
 *
 * A rank takes no time to run, but more can happen in the same instant before it does. Only a
 * cancel and a wait for any can tell, so these look at a moment of their own within the instant.
 *
 * Waits are decided in the order of the latest solution. A message that is sent after a
 * decision might still have arrived in time for it. If so, that decision gains one more
 * option: to pass over all that it has and wait (races.c). This is how POE treats wildcards
 * (Vakkalanka, Gopalakrishnan and Kirby, "Dynamic Verification of MPI Programs with Reductions
 * in Presence of Split Operations and Relaxed Orderings", CAV 2008). A run in which such a wait
 * gets nothing, or whose constraints have no solution, is pruned. */
#ifndef RANKLAB_EXPLORER_H
#define RANKLAB_EXPLORER_H

#include "base/vector.h"
#include "engine/match/receive.h"
#include "engine/match/requests.h"
#include "engine/net/faults.h"
#include "engine/tasks.h"
#include "recording.h"
#include "timeline.h"

#define NO_POSITION SIZE_MAX

/* Within its nanosecond an event is at most LATE_STEP after its cause, and one that takes
 * time may be EARLY_STEP before. That leaves room for every order among those that tie. */
#define LATE_STEP ((instant)1 << 20)
#define EARLY_STEP ((instant)1 << 42)
/* Far more than any fraction, and far less than a nanosecond. */
#define FRACTIONS ((instant)1 << 54)

/* A message, a piece of news, or the completion of a send or a task. */
struct arrival {
    struct moment moment;
    uint64_t serial;      /* see completion_serial */
    uint64_t stamp;       /* when it became known to the wait that it can end */
    struct moment unheld; /* but for partitions */
    struct recording_key key;
    uint64_t lane;
    site where;
    uint32_t from, to;
    uint32_t life;            /* of its sender */
    bool held_for_ever, gone; /* gone: received, or lost */
    uint64_t holder;          /* 1 + the number of the wildcard that it was last held for */
    bool is_news;
    bool released; /* a request has matched it, and its sender no longer waits */
    bool posted;   /* a request asked for it, */
    struct moment posted_at;
};

/* The death or restart itself, and when the engine announced it. */
struct announcement {
    struct moment moment;
    nanos shown;
    uint32_t rank;
};

struct explored_link {
    struct moment last, busy_until; /* its latest arrival; the end of its latest transmission */
    struct moment last_of_tasks;    /* on the other lanes, which news must follow too */
    VECTOR(struct arrival) news;    /* deaths and restarts in turn */
    size_t news_checked;            /* against the receiver's watches */
    uint64_t mark;
    bool cut, was_held; /* by a partition: for ever, or at any time */
    bool used, blocked; /* blocked: a fault holds a message for ever */
};

/* A receive's request that no message has matched. It outlives the request, for the watches. */
struct posting {
    struct match match;
    struct moment moment; /* when it was posted; for a wildcard that was abandoned, when that was */
    struct rank *chooser; /* of a wildcard, while its request is open */
    uint64_t number;
    uint32_t life;
};

/* A decided wait, which holds only if nothing that is sent later would have ended it first. */
struct watch {
    struct moment start, bound, end; /* of the wait: nothing else may arrive before `bound` */
    struct match match;
    site poll;            /* its site, if it is a poll */
    size_t position;      /* of its choice; NO_POSITION if it cannot wait instead */
    uint64_t request;     /* the posting's number, or a completion's serial number */
    uint64_t postings;    /* those with lower numbers match first */
    uint64_t chooses_for; /* as in the explored_rank that waited */
    uint32_t life;
    uint32_t epoch; /* the timeline's, when it was decided */
    enum { WATCH_RECEIVE, WATCH_POSTING, WATCH_COMPLETION } kind;
    bool yields; /* to the ending that was chosen, if both are there when the rank looks */
    bool heeds_deaths, beatable;
};

/* A way for a wait to end. */
struct ending {
    struct moment moment;
    struct moment yields_until; /* what is listed before it and comes before this wins */
    ranklab_message *message;
    uint64_t serial, stamp;
    uint32_t peer, index;
    enum outcome outcome;
    bool yields;      /* to those listed before it, if both are there when the rank looks */
    bool looks_later; /* the rank sees it at any later moment of that instant */
    bool possible, offered;
};

/* All that a rank's code has to go on. Kept only in a search that has met a checkpoint. */
struct past {
    struct digest recent;  /* its last checkpoint, and its calls and their answers since */
    struct digest lasting; /* what no checkpoint covers: records, a result, collectives, mishaps */
    struct digest published, shown_to_script;
    site checkpoint;
    bool has_collective; /* in `recent` */
};

struct explored_rank {
    struct moment clock, start; /* `start` of its wait */
    struct moment died, restarted;
    struct moment unsure; /* a daemon's latest step that the world's end could cut off */
    struct moment output; /* that step, when it last put something in the report */
    site output_where;
    struct rank *rank;    /* NULL once a task or a chooser has ended */
    nanos shown;          /* what its code sees of `clock` */
    uint64_t chooses_for; /* 1 + a wildcard's number, if this only decides what that takes */
    bool clock_is_own;    /* nothing else depends on the unknown of `clock` */

    /* What it is blocked on. */
    bool held_back; /* until the script's step is over */
    bool has_deadline, paused, stale, deferred, decided;
    enum { UNBLOCKED, STARTING, WAITING } blocked;
    nanos shown_deadline, shown_pause_end;
    uint64_t collective; /* the mark of the last that waited with a timeout, in this life */
    struct fault *crash; /* the next that is timed */
    struct finding verdict;
    size_t deferred_position, early_position;
    uint64_t deferred_stamp; /* it has passed over all that has a lower one */
    uint64_t deferred_step;
    struct moment deadline, pause_end, crash_moment, collective_deadline, deferred_bound;

    /* The rest is used only in a rank itself. */
    struct past past;
    bool had_helpers;
    size_t helpers; /* its tasks and choosers that have not ended */
    struct moment tasks_end;
    VECTOR(ranklab_message *) held; /* in order: for a wildcard to decide, or behind such a one */
    VECTOR(struct posting) postings;
    VECTOR(struct watch) watches;
    VECTOR(ranklab_message *) kept; /* for it to lose or find when it restarts */
    uint64_t mark;
};

/* To be recorded when the times are final: a tie, and for a message also its latency. */
struct timing {
    struct recording_key key;
    struct moment moment, base;
    nanos longest; /* -1 for a timer */
};

/* The start or the end of a fault's window. */
struct edge {
    struct moment base;
    nanos span; /* may be NEVER */
};

struct window {
    struct edge start, end;
};

/* Something that happened in a step whose end was not yet known. */
struct step_event {
    struct moment moment;
    size_t position; /* of the choice to hold it back */
};

struct pending_change {
    struct change change;
    struct arrival arrival;
    struct digest published;
};

struct explored_steps {
    struct moment now, limit;
    nanos shown, shown_limit;
    bool has_limit, may_stop, stopped, for_good;
    VECTOR(struct step_event) events;
    struct pair_map windows; /* (fault, 0): struct window, if the script has set it */
    /* Takes the changes in order, as a wildcard takes messages. */
    struct rank monitor;
    struct explored_rank monitor_state;
    VECTOR(struct pending_change) changes;
    uint64_t changes_made;
    struct digest changes_shown;
};

struct explorer {
    struct explored_steps script;
    struct timeline timeline;
    struct pair_map arrivals;      /* (serial, 0): struct arrival, until it is read or lost */
    struct pair_map completions;   /* the same, for sends and tasks */
    struct pair_map announcements; /* (serial, 0): struct announcement */
    struct pair_map links;         /* (from and to, lane): struct explored_link */
    struct pair_map misses;        /* (serial, site): how often polls there could have seen it */
    struct pair_map counts;        /* see question_key */
    VECTOR(struct timing) timings;
    VECTOR(struct ending) endings;          /* of the wait being looked at */
    VECTOR(struct explored_rank *) helpers; /* owned */
    VECTOR(ranklab_message *) heads;
    struct explored_rank *running;
    bool open_ended;                      /* what is not known yet could end that wait too */
    VECTOR(struct explored_rank *) stale; /* those whose next event must be worked out */
    VECTOR(uint32_t) died;                /* whose news the watches have yet to see */
    VECTOR(struct explored_rank *) deferred;
    nanos delay_span, copied_span; /* of the delays of the message being sent */
    uint64_t steps, steps_after_end, work_before_end, mark, stamps;
    bool ended; /* only daemons are left, since `end` */
    struct moment end;
    nanos shown_end;
    bool keeps_pasts, had_tasks, had_failure;
    struct digest script_past; /* the choices that the script could have learnt of: */
    size_t script_position;    /* those before this one */
    struct explored_rank ranks[];
};

static inline struct explorer *explorer_of(const struct engine *engine)
{
    return engine->strategy_state;
}

static inline struct timeline *timeline_of(const struct engine *engine)
{
    return &explorer_of(engine)->timeline;
}

static inline struct explored_rank *explored(const struct rank *rank)
{
    return rank->strategy_state;
}

/* A send's is its message's, and a task's is above all of those. */
static inline uint64_t completion_serial(const struct request *request)
{
    return request->kind == REQUEST_SEND ? request->serial : (request->number + 1) << 32;
}

static inline bool wait_is_poll(const struct wait *wait)
{
    return wait->timeout == 0 && wait->activity != ACTIVITY_CANCEL;
}

/* Appends to a VECTOR, or fails the engine. */
#define APPEND(engine, vector, ...)                                                                \
    do {                                                                                           \
        if (engine_checked(engine, VECTOR_PUSH(vector)))                                           \
            (vector).items[(vector).count - 1] = (__VA_ARGS__);                                    \
    } while (0)

/* moments.c */

void explorer_prune(struct engine *engine);
/* Adds the constraint, or prunes the run. */
void explorer_require(struct engine *engine, struct moment first, struct moment second);
/* Whether `first` is before `second`. Where either could be, `offer` is put to the schedule. */
bool explorer_precedes(struct engine *engine, struct moment first, struct moment second,
                       struct choice offer);
bool explorer_in_window(struct engine *engine, struct moment moment, const struct fault *fault,
                        struct choice offer);
/* The times of an event that comes from `least` to `most` nanoseconds after its cause. */
struct interval explorer_after(struct moment cause, nanos least, nanos most);
/* A timer's moment, whose tie will be recorded. */
struct moment explorer_timer(struct engine *engine, struct interval interval,
                             struct recording_key key);
void explorer_record_later(struct engine *engine, struct timing timing);
/* Zeroed when it is new. Never NULL: without memory the engine fails. */
void *explorer_obtain(struct engine *engine, struct pair_map *map, uint64_t first, uint64_t second,
                      size_t size);

/* arrivals.c */

struct arrival *arrival_of(struct engine *engine, const struct envelope *envelope);
struct explored_link *explored_link_of(struct engine *engine, uint32_t from, uint32_t to);
bool arrivals_carry(struct engine *engine, ranklab_message *message);
bool arrivals_sent_in_window(struct engine *engine, const struct fault *fault,
                             const struct envelope *envelope);
bool arrivals_keep(struct engine *engine, ranklab_message *message);
void arrivals_note(struct engine *engine, enum step step, const struct envelope *envelope);
void arrivals_complete(struct rank *rank, uint64_t serial, struct moment moment);
/* Whether the message arrives before a change in its rank's life. */
bool arrivals_precede(struct rank *rank, const ranklab_message *message, struct moment change,
                      enum outcome usually);
/* The rank restarts now: what was kept for it is either lost or in its inbox. */
void arrivals_sort_out(struct rank *rank);
/* It is still on its way at the end of a step. `mark` tells the first such of each link. */
void arrivals_place_again(struct engine *engine, struct arrival *arrival, uint64_t mark);
/* The script has changed this partition. In retiming.c. */
void arrivals_retime(struct engine *engine, const struct fault *partition);
/* Whether a receive that begins at `start` finds the death at `index` of the news undone. */
bool arrivals_restart_precedes(struct rank *rank, uint32_t peer, size_t index, struct moment start);

/* postings.c */

void postings_add(struct request *request);
void postings_cancel(struct request *request);
/* The first posting of that life that asks for the message, or NULL. */
struct posting *postings_first(struct rank *rank, const ranklab_message *message, uint32_t life);
/* The first posting of each of the rank's first `lives` lives has had the message. */
void postings_consume(struct rank *rank, const ranklab_message *message, uint32_t lives);
/* Hands on what no wildcard holds any longer. `chosen`, if not NULL, goes to its wildcard. */
void postings_flow(struct rank *rank, const ranklab_message *chosen);
/* Whether the message arrives before the end of the life in which a posting asked for it. */
bool postings_outlast(struct rank *rank, const ranklab_message *message, struct moment end);
/* The rank or task ends, and its wildcards take nothing more. */
void postings_abandon(struct rank *rank);

/* In the order sent. */
void messages_sort(ranklab_message **messages, size_t count);

/* helpers.c */

/* A chooser waits as a wildcard receive would, from when the request was posted. */
struct rank *helper_add_chooser(const struct request *request, struct moment posted);
void helper_end(struct rank *rank);
void helpers_add_task(struct task *task, const struct task *after);
void helpers_note_hand_over(struct engine *engine, const struct envelope *envelope);
void helpers_end_task(struct task *task);
void helpers_end_life(struct rank *rank);

/* steps.c */

void explored_steps_open(struct engine *engine);
void explored_steps_begin(struct engine *engine, nanos span, bool may_stop);
void explored_steps_stop(struct engine *engine, bool for_good);
bool explored_steps_end(struct engine *engine);
void explored_steps_order(struct engine *engine, struct change change);
void explored_steps_resume(struct rank *rank);
void explored_steps_change_fault(struct engine *engine, struct fault *fault);
/* The monitor has decided that this rank's change is next. */
void explored_steps_take(struct engine *engine, uint32_t rank);
/* With its endings found: whether the rank is to go on within this step. */
bool explored_steps_admit(struct rank *rank, size_t *position);
void explored_steps_note(struct rank *rank, size_t position);
struct window explored_window(const struct engine *engine, const struct fault *fault);

/* waits.c */

void waits_mark_stale(struct rank *rank);
/* The rank and its tasks. */
void waits_mark_all_stale(struct rank *rank);
void waits_start(struct rank *rank, nanos after);
void waits_begin(struct rank *rank);
void waits_park(struct rank *rank);
struct finding waits_arbitrate(struct rank *rank, struct finding found);
/* Arms the rank's timer for its next event. */
void waits_arm(struct rank *rank);

/* endings.c */

/* Fills `explorer->endings`: messages in the order sent, then the timer, then a crash. */
void endings_find(struct rank *rank);
/* Picks one, and constrains the rest to come later. NULL if the rank is to wait for another. */
const struct ending *endings_decide(struct rank *rank, size_t *position);
/* When the rank looks, and finds the ending that was picked. */
struct moment endings_look(struct rank *rank, const struct ending *ending);
bool ending_is_passed_over(const struct rank *rank, const struct ending *ending);
bool wait_receives(const struct rank *rank);

/* races.c */

/* After the rank's clock has moved to the ending. */
void races_watch(struct rank *rank, const struct ending *ending, size_t position);
/* A posting is gone. Its waits now watch for whatever no earlier posting takes. */
bool races_forget_posting(struct rank *rank, uint64_t number);
/* What the wildcard took has been given back, so nothing can contradict its choice. */
void races_forget_choice(struct rank *rank, uint64_t number);
/* Only the waits of the rank's first `lives` lives could have seen it. */
void races_check_message(struct rank *rank, const ranklab_message *message, uint32_t lives,
                         bool held);
void races_check_completion(struct rank *rank, const struct arrival *completion);
void races_check_change(struct rank *monitor, const struct arrival *change);
/* An ordinary rank that has decided a wait without what a daemon may yet send, or NULL. */
const struct rank *races_find_watcher(const struct engine *engine);
void races_check_deaths(struct engine *engine);
/* Whether anything that is yet to be sent could end the rank's wait before `bound`. */
bool races_are_possible(struct rank *rank, struct moment bound);
/* Prunes the run if a rank waits for a later message that can no longer be in time. */
void races_prune_hopeless(struct engine *engine);
/* How often the polls at a site have missed a message that they could have seen. */
uint64_t *races_misses(struct engine *engine, uint64_t serial, site poll);

/* checkpoints.c */

void checkpoints_open(struct engine *engine);
/* The script has had the world, and so may depend on every choice so far. */
void checkpoints_note_script(struct engine *engine);
/* A checkpoint may prune the run. */
void checkpoints_note_call(struct rank *rank, const struct rank_call *call);
void checkpoints_note_wait(struct rank *rank, enum call_kind kind, const struct match *match,
                           double timeout);
void checkpoints_note_answer(struct rank *rank, uint64_t answer);
void checkpoints_note_finding(struct rank *rank, const struct finding *found);
void checkpoints_end_life(struct rank *rank);

/* state_key.c */

/* False if the state cannot be compared. `width` is that of its least certain moment. */
bool state_key(struct engine *engine, struct digest *key, nanos *width);

/* One line's polls may take a message after this many such misses, and else only when they must. */
enum { MOST_FREE_MISSES = 1 };

#endif
