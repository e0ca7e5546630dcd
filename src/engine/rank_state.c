#include "rank_state.h"

#include "events.h"

static enum activity activity_of(const struct rank *rank)
{
    if (is_live_state(rank->state) && rank->started)
        return rank->waiting ? rank->wait.activity : ACTIVITY_BUSY;
    switch (rank->state) {
    case RANK_ABSENT:
        return ACTIVITY_ABSENT;
    case RANK_PAUSED:
        return ACTIVITY_PAUSED;
    case RANK_RETURNED:
        return ACTIVITY_RETURNED;
    case RANK_CRASHED:
        return ACTIVITY_CRASHED;
    case RANK_LEFT:
        return ACTIVITY_LEFT;
    case RANK_FAILED:
        return rank->waiting ? rank->wait.activity : ACTIVITY_FAILED;
    default:
        return rank->restarts ? ACTIVITY_CRASHED : ACTIVITY_UNSTARTED;
    }
}

static void note_event(struct rank *rank, enum event_kind kind)
{
    if (!rank_is_task(rank))
        event_of_rank(rank, kind);
}

void rank_change_state(struct rank *rank, enum rank_state state)
{
    static const enum event_kind events[] = {[RANK_PAUSED] = EVENT_PAUSE,
                                             [RANK_RETURNED] = EVENT_RETURN,
                                             [RANK_FAILED] = EVENT_FAIL,
                                             [RANK_CRASHED] = EVENT_CRASH,
                                             [RANK_LEFT] = EVENT_LEAVE};
    if (state == RANK_RUNNING && !rank->started) {
        rank->started = true;
        rank->waiting = false;
        note_event(rank, EVENT_START);
    } else if (state >= RANK_PAUSED && state != rank->state) {
        note_event(rank, events[state]);
    }
    rank->state = state;
    rank->waiting |= state == RANK_PARKED;
    rank->started &= state < RANK_RETURNED;
    status_write(rank->entry, activity_of(rank), &rank->wait.match);
}
