/* The choices of one run of a scenario, and the depth-first search over them.
 *
 * As in VeriSoft (Godefroid, POPL 1997), each run starts
 * afresh, repeats the choices on the trail, and takes option 0 from there on. A
 * departure is any other option. The coordinator and one worker use a schedule in
 * turn, never at once. */
#ifndef RANKLAB_SCHEDULE_H
#define RANKLAB_SCHEDULE_H

#include "engine/strategy.h"
#include "visits.h"

#include <stdatomic.h>
#include <stddef.h>

enum outcome {
    OUTCOME_MESSAGE,
    OUTCOME_DEATH,
    OUTCOME_TIMER,
    OUTCOME_CRASH,
    OUTCOME_BEFORE, /* these two, of a choice between two orders */
    OUTCOME_AFTER,
    OUTCOME_RESTART,
};

struct choice {
    site where;
    uint64_t options;
    /* Of a wait: a hash of its endings, and a bit for each that is an option. */
    uint64_t endings, offered;
    uint64_t chosen; /* `options` itself is the extra one */
    uint32_t rank;
    uint32_t peer;       /* whose message was taken, or is affected */
    uint32_t usual_peer; /* whose message option 0 takes */
    uint8_t kind;
    uint8_t detail;                 /* the activity, or the kind of fault */
    uint8_t outcome, usual_outcome; /* an enum outcome: of the option taken, and of option 0 */
    bool window_end;                /* the choice is about a window's end, not its start */
    /* An extra option is tried only once some run has shown that it leads somewhere. */
    bool has_extra, extra_wanted;
};

struct departure {
    uint64_t position, option;
};

enum schedule_state {
    SCHEDULE_SOUND,
    SCHEDULE_PRUNED,   /* the run repeats another, or cannot happen */
    SCHEDULE_DIVERGED, /* the script did not offer the choices that it did before */
};

/* Of one run. Later ones take option 0, so that a run that never ends does not fill the memory. */
enum { MOST_CHOICES = 1000000 };

/* Why a search cannot vouch for all that the simulator can do. */
enum gap {
    GAP_NONE,
    GAP_PENDING,        /* what me:pending shows */
    GAP_RELEASE,        /* whether a send is matched before its receiver ends */
    GAP_ENDLESS,        /* ranks that go on without a pause, and might yet send */
    GAP_TOO_LARGE,      /* the run's times */
    GAP_BUSY_DAEMONS,   /* how far daemons that never pause get before the end */
    GAP_DAEMON_OUTPUT,  /* whether a daemon records something before the end */
    GAP_RESTART,        /* a restart that the script brings forward */
    GAP_FAILED_STEP,    /* what other ranks do before a failure that ends a step */
    GAP_TASKS,          /* how a rank's tasks meet its death, or faults that depend on order */
    GAP_OPEN_WILDCARDS, /* what the wildcards that a rank never waits for would take */
    GAP_STORE,          /* the order in which programs use a key-value store */
};

enum schedule_mode {
    MODE_EXPLORE,
    MODE_RECORD,  /* the same, and keeps `recording` */
    MODE_PERFORM, /* the simulator follows `recording` */
    MODE_VERSION_1,
};

/* With the same past since a checkpoint, a rank has done two things. */
struct omission {
    site checkpoint, where;
    uint32_t rank;
};

struct schedule {
    atomic_uint references;
    enum schedule_mode mode;
    struct pair_map recording; /* see recording.h */
    enum gap gap;              /* the first, in any run */
    site gap_where;
    uint64_t early_timeouts, crashes, restarts; /* the most in one run */
    uint64_t max_departures;

    bool overflowed; /* some run had too many choices, so the search is not complete */

    struct choice *trail;
    size_t length, capacity;
    struct departure *prescribed; /* by position; owned */
    size_t prescribed_count;
    /* Of a part of a search: its prescribed choices stay, but the last goes on up to an option.
     * The extra options of them all are other parts. */
    size_t part_length;
    uint64_t last_of_part;

    struct visits visits;
    struct omission omission; /* the first */

    /* Of the run under way. */
    size_t varied;         /* no choice from here on will be taken another way */
    bool script_remembers; /* its invariants keep something of the changes that they see */
    enum schedule_state state;
    size_t position, next_prescribed;
    uint32_t worlds;
    uint64_t early_timeouts_used, crashes_used, restarts_used;
};

/* NULL without memory. */
struct schedule *schedule_create(void);
struct schedule *schedule_retain(struct schedule *schedule);
void schedule_release(struct schedule *schedule);

void schedule_begin_run(struct schedule *schedule, enum schedule_mode mode);

void schedule_note_gap(struct schedule *schedule, enum gap gap, site where);
/* Every later choice of a replay takes its default. */
void schedule_forget_rest(struct schedule *schedule);

/* Answers the choice that `offer` describes. The result lasts until the next call,
 * and is NULL without memory. */
struct choice *schedule_choose(struct schedule *schedule, struct choice offer);

/* Marks the run as diverged if it ended before the choices that it had to repeat. */
void schedule_end_run(struct schedule *schedule);

/* Moves to the next schedule; false when all have been run. */
bool schedule_advance(struct schedule *schedule);

/* How many more the run under way may make. */
uint64_t schedule_departures_left(const struct schedule *schedule);

/* Starts the search again, over the schedules with at most that many departures. */
void schedule_restart(struct schedule *schedule, uint64_t max_departures);

/* Identifies the choices offered up to the last departure. Lines are left out, so
 * that an edit elsewhere in the script does not change it. */
uint64_t schedule_fingerprint(const struct schedule *schedule);

#endif
