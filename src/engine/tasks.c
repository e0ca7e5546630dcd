#include "tasks.h"

#include "rank_state.h"
#include "run_queue.h"
#include "strategy.h"

static void list(struct task *task)
{
    struct rank *owner = task->rank.owner;
    task->older = owner->newest_task;
    if (task->older)
        task->older->newer = task;
    owner->newest_task = task;
}

void task_add(struct task *task, struct task *after)
{
    struct rank *owner = task->request.rank->owner;
    struct engine *engine = owner->engine;
    task->rank = (struct rank){.engine = engine,
                               .owner = owner,
                               .entry = &task->status,
                               .id = owner->id,
                               .restarts = owner->restarts,
                               .waits = ++owner->tasks_made << 32,
                               .daemon = owner->daemon,
                               .faulted = owner->faulted && !engine->strategy->timekeeper};
    rank_set_state(&task->rank, RANK_UNSTARTED);
    if (after && !after->request.complete) {
        task->predecessor = after;
        after->successor = task;
    } else {
        list(task);
    }
    if (engine->strategy->timekeeper)
        engine->strategy->timekeeper->add_task(task, after);
    else if (!task->predecessor)
        rank_make_ready(&task->rank);
}

static void end(struct task *task, enum rank_state state)
{
    struct rank *rank = &task->rank;
    *(task->newer ? &task->newer->older : &rank->owner->newest_task) = task->older;
    if (task->older)
        task->older->newer = task->newer;
    rank_set_state(rank, state);
    rank_cancel_wait(rank);
    requests_abandon(rank);
    rank->engine->living -= task->awaited_by_world;
    if (task->successor) {
        task->successor->predecessor = NULL;
        list(task->successor);
    }
    if (rank->engine->strategy->timekeeper)
        rank->engine->strategy->timekeeper->end_task(task);
    if (rank != rank->engine->current)
        rank->engine->host->discard(rank);
}

void task_finish(struct task *task)
{
    end(task, RANK_RETURNED);
    if (task->successor && !task->rank.engine->strategy->timekeeper)
        rank_make_ready(&task->successor->rank);
    requests_complete(&task->request, NULL);
}

void tasks_outlive(struct rank *owner)
{
    for (const struct request *request = owner->newest_request; request; request = request->older)
        owner->gave_up |= request->kind == REQUEST_TASK && request->poll_site != NO_SITE;
    if (owner->daemon || owner->gave_up || owner->lost_peer != NOBODY)
        return;
    for (struct task *head = owner->newest_task; head; head = head->older) {
        for (struct task *task = head; task; task = task->successor) {
            task->awaited_by_world = task->must_end;
            owner->engine->living += task->must_end;
        }
    }
}

void tasks_kill(struct rank *owner)
{
    while (owner->newest_task) {
        owner->newest_task->rank.halted = true;
        end(owner->newest_task, RANK_CRASHED);
    }
}

void tasks_free(struct rank *owner)
{
    for (struct task *task = owner->newest_task; task; task = task->older)
        requests_free(&task->rank);
}
