/* What the parts of the explorer share: explorer.c follows the run, match_choices.c
 * decides its receives, and death_choices.c what they know of deaths. */
#ifndef RANKLAB_EXPLORER_STATE_H
#define RANKLAB_EXPLORER_STATE_H

#include "engine/failure.h"
#include "engine/match/receive.h"
#include "engine/run_queue.h"
#include "explorer.h"
#include "vector_clock.h"

#define NO_POSITION SIZE_MAX

/* The senders that a receive could take from, or has passed over. */
struct senders {
    size_t count;
    uint32_t ranks[];
};

/* A decided receive that a later message could still race with. */
struct decision {
    struct decision *earlier;
    struct match match;
    bool heeds_deaths;
    const struct senders *senders;
    size_t position; /* of its choice on the trail */
    uint64_t epoch;
    nanos time;
};

enum verdict { VERDICT_NONE, VERDICT_WANTED, VERDICT_TAKE, VERDICT_MISS, VERDICT_LOST };

struct explored_rank {
    const struct vector_clock *clock;
    uint64_t clock_epoch; /* an older clock says nothing about this epoch's decisions */
    struct decision *decisions;
    uint64_t idle_polls, idle_epoch; /* empty polls since it last received, in that epoch */

    /* Of the current receive. */
    enum verdict verdict;
    ranklab_message *taken;
    const struct senders *passed_over; /* NULL unless it waits for a later message */
    size_t deferred_position, early_position;
    uint64_t restart_weighed; /* 1 + the serial of the news that it has chosen not to miss */

    uint32_t next_listed;
    bool listed;
    uint64_t mark; /* equals the explorer's while the rank is in the set being built */
};

struct explored_message {
    const struct vector_clock *clock;
    uint64_t clock_epoch;
    uint64_t epoch; /* of its arrival */
};

struct explorer {
    struct schedule *schedule;
    struct arena arena;
    struct pair_map messages;   /* (serial, 0): struct explored_message, until it is received */
    struct pair_map last_taken; /* (rank, sender): 1 + the highest serial received */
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
    struct explored_rank ranks[];
};

/* Replaces what a receive found with what the schedule says that it finds. */
struct finding explorer_arbitrate(struct rank *rank, struct finding found);
/* With no rank ready: decides one receive. False if none can be decided. */
bool explorer_decide(struct engine *engine);
void explorer_told(struct rank *rank, const struct envelope *news);

/* Never NULL: without memory the engine fails, and the answer is option 0. */
struct choice *explorer_ask(struct engine *engine, struct choice offer);

/* Never NULL, as above. */
struct explored_message *explorer_note_of(const struct explorer *explorer,
                                          const struct envelope *envelope);

struct choice explorer_offer(const struct rank *rank, enum choice_kind kind, uint64_t options);

/* The rank's receive ends with this message or news, so all before it on the link has come. */
void explorer_note_arrival(struct rank *rank, uint32_t sender, uint32_t serial);
bool explorer_has_passed(const struct explorer *explorer, uint32_t rank, uint32_t sender,
                         uint32_t serial);

/* Whether no order of arrival could keep this message from its rank any longer. */
bool explorer_has_surely_arrived(const struct explorer *explorer, const ranklab_message *message);

/* Whether something that ends the rank's receive has surely arrived. */
bool explorer_has_sure_candidate(struct rank *rank);
bool explorer_is_sure_of_death(struct rank *rank);

/* Each chooses whether the rank's receive comes before that news of its peer. */
bool explorer_misses_death(struct rank *rank);
bool explorer_misses_restart(struct rank *rank);
void explorer_heard_death(struct rank *rank);
void explorer_note_delivery(struct rank *rank, uint32_t sender);

const struct vector_clock *explorer_clock_of(const struct explorer *explorer, uint32_t rank);

#endif
