/* A host for the engine with no Lua: each rank follows a list of calls. */
#ifndef TESTS_SCRIPTED_H
#define TESTS_SCRIPTED_H

#include "engine/explore/schedule.h"
#include "engine/match/requests.h"
#include "engine/net/faults.h"

enum { MOST_RANKS = 4, MOST_CALLS = 8, ANY = -1 };

struct call {
    enum { END, SEND_TO, RECV_FROM, POST, WAIT, SLEEP, SEND_IN_TASK, CHECKPOINT } op;
    int peer;
    int tag;
    double seconds; /* 0: no timeout */
};

struct script {
    struct call calls[MOST_RANKS][MOST_CALLS];
    struct fault faults[MOST_CALLS];
    size_t fault_count;
};

struct result {
    ranklab_status failure; /* the engine's own */
    enum rank_state states[MOST_RANKS];
    /* For each receive: the sender's digit, "t" for a timeout, or "x" for a lost peer. */
    char seen[MOST_RANKS][4 * MOST_CALLS];
    nanos time;
};

/* Runs it on the simulator, under the schedule if there is one. */
struct result run_script(const struct script *script, struct schedule *schedule);

#endif
