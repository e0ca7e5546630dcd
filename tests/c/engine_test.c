/* The engine without Lua. When an allocation fails, a run either ends with `no_memory` or is
 * exactly as it would have been, and nothing leaks. */
#include "check.h"
#include "faults.h"
#include "scripted.h"

#define ALWAYS .probability = 1, .end = NEVER

static const struct script RACE = {
    .calls = {{{RECV_FROM, ANY, 0, 0}, {RECV_FROM, ANY, 0, 0}, {RECV_FROM, ANY, 0, 0}},
              {{SEND_TO, 0, 0, 0}},
              {{SEND_TO, 0, 0, 0}, {SEND_TO, 3, 0, 0}},
              {{RECV_FROM, ANY, 0, 0}, {SEND_TO, 0, 0, 0}}}};

static const struct script POSTED_RACE = {
    .calls = {
        {{POST, ANY, 0, 0}, {RECV_FROM, ANY, 0, 0}, {WAIT, ANY, 0, 0}, {RECV_FROM, ANY, 0, 0}},
        {{SEND_IN_TASK, 0, 0, 0}},
        {{SEND_TO, 0, 0, 0}, {SEND_IN_TASK, 3, 0, 0}},
        {{POST, ANY, 0, 0}, {WAIT, ANY, 0, 0}, {SEND_TO, 0, 0, 0}}}};

static const struct script DECLARED_RACE = {.calls = {{{RECV_FROM, ANY, 0, 0},
                                                       {CHECKPOINT, 0, 1, 0},
                                                       {RECV_FROM, ANY, 0, 0},
                                                       {CHECKPOINT, 0, 2, 0},
                                                       {RECV_FROM, ANY, 0, 0}},
                                                      {{SEND_TO, 0, 0, 0}},
                                                      {{SEND_TO, 0, 0, 0}},
                                                      {{SEND_TO, 0, 0, 0}}}};

static const struct script TROUBLE = {
    .calls = {{{POST, 1, 5, 0},
               {RECV_FROM, 2, 1, 1},
               {SEND_TO, 2, 0, 0},
               {RECV_FROM, 2, 1, 0},
               {WAIT, 1, 5, 0},
               {RECV_FROM, 3, 0, 0}},
              {{SEND_TO, 0, 5, 0}, {SEND_TO, 0, 9, 0}},
              {{SEND_TO, 0, 1, 0}, {RECV_FROM, 0, 0, 0}},
              {{SLEEP, 0, 0, 100}}},
    .faults = {{.kind = FAULT_DELAY,
                .has_tag = true,
                .tag = 1,
                .delay_min = 2 * SECOND,
                .delay_max = 2 * SECOND,
                ALWAYS},
               {.kind = FAULT_DUPLICATE, .has_tag = true, .tag = 5, .nth = 1, ALWAYS},
               {.kind = FAULT_CORRUPT, .has_tag = true, .tag = 5, ALWAYS},
               {.kind = FAULT_DROP, .has_tag = true, .tag = 9, ALWAYS},
               {.kind = FAULT_PAUSE, .rank = 1, .end = SECOND},
               {.kind = FAULT_CRASH,
                .rank = 3,
                .start = 5 * SECOND,
                .after_sends = UINT64_MAX,
                .restart_after = NEVER}},
    .fault_count = 6};

static bool is_same(const struct result *one, const struct result *other)
{
    return one->time == other->time && !memcmp(one->seen, other->seen, sizeof one->seen) &&
           !memcmp(one->states, other->states, sizeof one->states);
}

static void faults_and_timeouts_take_their_course(void)
{
    struct result result = run_script(&TROUBLE, NULL);
    CHECK(result.failure == RANKLAB_OK);
    CHECK(strcmp(result.seen[0], "t21x") == 0 && strcmp(result.seen[2], "0") == 0);
    CHECK(result.states[0] == RANK_RETURNED && result.states[3] == RANK_CRASHED);
    CHECK(result.time == 5 * SECOND + MICROSECOND);
}

static void ranks_that_wait_for_each_other_stay_parked(void)
{
    const struct script script = {.calls = {{{RECV_FROM, 1, 0, 0}}, {{RECV_FROM, 0, 0, 0}}}};
    struct result result = run_script(&script, NULL);
    CHECK(result.states[0] == RANK_PARKED && result.states[1] == RANK_PARKED);
    CHECK(result.states[2] == RANK_RETURNED);
}

static void a_seeded_run_survives_each_failed_allocation(void)
{
    struct result expected = run_script(&TROUBLE, NULL);
    long nth = 0, ended = 0;
    for (bool failed = true; failed; nth++) {
        fail_calls(nth, 1);
        struct result result = run_script(&TROUBLE, NULL);
        failed = stop_failing();
        ended += result.failure == RANKLAB_NO_MEMORY;
        CHECK(result.failure ? failed : is_same(&result, &expected));
    }
    CHECK(ended > 20);
}

/* Returns a bit for each outcome of rank 0's receives, or 0 if memory ran out. */
static uint64_t search(const struct script *script)
{
    struct schedule *schedule = schedule_create();
    uint64_t outcomes = 0;
    for (bool more = schedule; more; more = outcomes && schedule_advance(schedule)) {
        schedule_begin_run(schedule, MODE_EXPLORE);
        struct result result = run_script(script, schedule);
        schedule_end_run(schedule);
        CHECK(result.failure || schedule->state != SCHEDULE_DIVERGED);
        int order = result.seen[0][0] % 8 * 8 + result.seen[0][1] % 8;
        outcomes = result.failure
                       ? 0
                       : outcomes | UINT64_C(1) << order * (schedule->state == SCHEDULE_SOUND);
    }
    schedule_release(schedule);
    return outcomes;
}

static void a_search_survives_each_failed_allocation(void)
{
    CHECK(__builtin_popcountll(search(&RACE) >> 1) == 6);
    CHECK(__builtin_popcountll(search(&POSTED_RACE) >> 1) == 6);
    const struct script *scripts[] = {&RACE, &POSTED_RACE, &DECLARED_RACE, &TROUBLE};
    for (int at = 0; at < 4; at++) {
        uint64_t expected = search(scripts[at]);
        long nth = 0;
        for (bool failed = true; failed; nth++) {
            fail_calls(nth, 1);
            uint64_t outcomes = search(scripts[at]);
            failed = stop_failing();
            CHECK(outcomes ? outcomes == expected : failed);
        }
        CHECK(nth > 20);
    }
}

RUN_TESTS(TEST(faults_and_timeouts_take_their_course),
          TEST(ranks_that_wait_for_each_other_stay_parked),
          TEST(a_seeded_run_survives_each_failed_allocation),
          TEST(a_search_survives_each_failed_allocation))
