/* Replays `r1-` tokens. A token names its choices by position, so this must offer exactly those
 * that the search which wrote it did, whatever the simulator would do: do not improve it.
 *
 * Messages take no time. All that has one outcome runs first, and a wildcard or a poll is decided
 * when no rank can move. An epoch is the time between two timers; messages of one epoch arrive
 * in any order. replay.c follows the run, match_choices.c decides its receives, and
 * death_choices.c what they know of deaths. */
#ifndef RANKLAB_V1_STATE_H
#define RANKLAB_V1_STATE_H

#include "engine/explore/strategies.h"
#include "engine/match/receive.h"
#include "engine/match/requests.h"
#include "engine/run_queue.h"

enum verdict { VERDICT_NONE, VERDICT_WANTED, VERDICT_TAKE, VERDICT_MISS, VERDICT_LOST };

struct replayed_rank {
    uint64_t idle_polls, idle_epoch; /* empty polls since it last received, in that epoch */

    /* Of the current receive. */
    enum verdict verdict;
    ranklab_message *taken;
    bool passed_over; /* it waits for a later message */
    size_t deferred_position;
    uint64_t restart_weighed; /* 1 + the serial of the news that it has chosen not to miss */

    uint32_t next_listed;
    bool listed;
    uint64_t mark; /* equals the replay's while the rank is in the set being built */
};

struct replay {
    struct pair_map messages;   /* (serial, 0): the epoch of its arrival */
    struct pair_map last_taken; /* (rank, sender): 1 + the highest serial received */
    struct pair_map passed;     /* (rank, sender): 1 + the position of the choice to pass it over */
    struct pair_map missed;     /* (serial, site) */
    struct pair_map news;       /* (rank, kind and peer): the epoch and serial of the latest */
    uint64_t epoch;
    nanos epoch_start;
    nanos drift;   /* by which polls may have shifted one rank's timers against another's */
    bool watching; /* some decision of this epoch may yet meet a race */
    unsigned turns_after_end, polls_after_end;
    uint32_t first_listed, last_listed; /* receives that may be ready to decide */
    uint32_t deferred;                  /* receives waiting for a later message */
    nanos deferred_at;
    nanos resting_until; /* some rank that missed a poll runs on by then */
    uint64_t mark;
    ranklab_message **candidates; /* room for one from each rank */
    struct replayed_rank ranks[];
};

/* Replaces what a receive found with what the schedule says that it finds. */
struct finding replay_arbitrate(struct rank *rank, struct finding found);
/* With no rank ready: decides one receive. False if none can be decided. */
bool replay_decide(struct engine *engine);
void replay_told(struct rank *rank, const struct envelope *news);

static inline struct replay *replay_of(const struct engine *engine)
{
    return engine->strategy_state;
}

/* It varied neither waits for sends, nor those that came with later versions. */
static inline bool replay_leaves_alone(const struct wait *wait)
{
    return wait->activity > ACTIVITY_COLLECTIVE ||
           (wait->request && wait->request->kind != REQUEST_RECEIVE);
}

uint64_t replay_epoch_of(const struct replay *replay, const ranklab_message *message);

/* The rank's receive ends with this message or news, so all before it on the link has come. */
void replay_note_arrival(struct rank *rank, uint32_t sender, uint32_t serial);
bool replay_has_passed(const struct replay *replay, uint32_t rank, uint32_t sender,
                       uint32_t serial);

/* Whether no order of arrival could keep this message from its rank any longer. */
bool replay_has_surely_arrived(const struct replay *replay, const ranklab_message *message);

/* Whether something that ends the rank's receive has surely arrived. */
bool replay_has_sure_candidate(struct rank *rank);
bool replay_is_sure_of_death(struct rank *rank);

/* Each chooses whether the rank's receive comes before that news of its peer. */
bool replay_misses_death(struct rank *rank);
bool replay_misses_restart(struct rank *rank);
void replay_heard_death(struct rank *rank);
void replay_note_delivery(struct rank *rank, uint32_t sender);

#endif
