/* A task is a second line of a rank's code, such as an asynchronous collective. It is scheduled
 * as a rank is, but sends and receives in its owner's name, and completes a request.
 *
 * It goes on after its owner returns, and ends when its owner dies. A context is used by one of a
 * rank's lines at a time. */
#ifndef RANKLAB_TASKS_H
#define RANKLAB_TASKS_H

#include "engine/match/requests.h"

/* The host's memory, released with its request. */
struct task {
    struct request request;
    struct rank rank;
    struct rank_status status; /* which no other worker reads */
    struct task *predecessor;  /* unfinished, and ahead of it in a queue */
    struct task *successor;
    struct task *older, *newer; /* among its owner's that are unfinished and wait in no queue */
    bool must_end;              /* the world waits for it, unless its owner gives up */
    bool awaited_by_world;      /* counted in `engine->living` */
};

static inline struct task *task_of(const struct rank *rank)
{
    return OWNER_OF(rank, struct task, rank);
}

/* Its request is open. It starts once `after` has finished; that may be NULL, and has no
 * successor yet. */
void task_add(struct task *task, struct task *after);
void task_finish(struct task *task);
/* The owner returns, with its requests still open. The world waits for its tasks, so that no
 * verdict depends on which ends first; but not if the owner stopped waiting for one of them, or
 * knows of a death. */
void tasks_outlive(struct rank *owner);
void tasks_kill(struct rank *owner);
void tasks_free(struct rank *owner);

#endif
