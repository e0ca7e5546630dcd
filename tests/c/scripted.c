#include "scripted.h"

#include "check.h"
#include "engine/failure.h"
#include "engine/match/receive.h"
#include "engine/net/send.h"
#include "engine/ranks.h"
#include "engine/run_queue.h"
#include "engine/scheduler.h"
#include "engine/tasks.h"

#include <math.h>

static struct {
    const struct script *script;
    struct result result;
    struct request requests[MOST_RANKS];
    struct task tasks[MOST_RANKS];
    const struct call *task_calls[MOST_RANKS];
    int next[MOST_RANKS];
    bool begun[MOST_RANKS];
} run;

static void start(struct rank *rank)
{
    if (rank_is_task(rank))
        return;
    run.next[rank->id] = 0;
    run.begun[rank->id] = false;
}

static bool receive_call(struct rank *rank, const struct call *call)
{
    if (!run.begun[rank->id]) {
        rank->wait =
            (struct wait){.match = {0, call->tag, call->peer, call->peer == ANY, false},
                          .request = call->op == WAIT ? &run.requests[rank->id] : NULL,
                          .timeout = call->seconds > 0 ? call->seconds : INFINITY,
                          .activity = call->peer == ANY ? ACTIVITY_RECV_ANY : ACTIVITY_RECV};
        receive_begin(rank);
    }
    enum receive_outcome outcome = receive_try(rank);
    if (outcome == RECEIVE_MUST_PARK)
        return false;
    char *end = strchr(run.result.seen[rank->id], 0);
    *end = outcome == RECEIVE_TIMED_OUT ? 't' : 'x';
    if (outcome == RECEIVE_DONE)
        *end = "0123"[rank->engine->in_hand->source];
    receive_drop(rank->engine);
    return true;
}

static void send_call(struct rank *rank, const struct call *call)
{
    send_message(rank, &(struct envelope){.to = call->peer, .tag = call->tag}, "x", 1, NULL);
}

/* False if the rank must park. */
static bool make_call(struct rank *rank, const struct call *call)
{
    if (call->op == SEND_TO) {
        send_call(rank, call);
    } else if (call->op == SEND_IN_TASK) {
        struct task *task = &run.tasks[rank->id];
        *task = (struct task){.request.kind = REQUEST_TASK};
        run.task_calls[rank->id] = call;
        CHECK(requests_open(rank, &task->request));
        task_add(task, NULL);
    } else if (call->op == CHECKPOINT) {
        strategy_note_call(rank, &(struct rank_call){CALL_CHECKPOINT, .facts = {call->tag}});
    } else if (call->op == POST) {
        struct request *request = &run.requests[rank->id];
        *request = (struct request){.match = {0, call->tag, call->peer, call->peer == ANY, false}};
        if (!requests_open(rank, request))
            engine_out_of_memory(rank->engine);
    } else if (call->op != SLEEP) {
        return receive_call(rank, call);
    } else if (!run.begun[rank->id]) {
        rank->wait =
            (struct wait){.timeout = call->seconds,
                          .deadline = rank->engine->now + nanos_from_seconds(call->seconds),
                          .activity = ACTIVITY_SLEEP};
        strategy_begin_wait(rank);
        return false;
    }
    return true;
}

static void resume(struct rank *rank)
{
    if (rank_is_task(rank)) {
        send_call(rank, run.task_calls[rank->id]);
        task_finish(task_of(rank));
        return;
    }
    for (; !rank->halted && !rank->engine->failed; run.next[rank->id]++) {
        const struct call *call = &run.script->calls[rank->id][run.next[rank->id]];
        if (call->op == END) {
            rank_return(rank);
            return;
        }
        run.begun[rank->id] = !make_call(rank, call);
        if (run.begun[rank->id]) {
            rank_park(rank);
            return;
        }
    }
}

static void ignore_rank(struct rank *rank)
{
    (void)rank;
}

static void release(struct engine *engine, struct request *request)
{
    (void)engine;
    CHECK(!request->open);
}

static bool add_faults(struct engine *engine, const struct script *script)
{
    for (size_t at = 0; at < script->fault_count; at++) {
        struct fault *fault = faults_add(engine);
        if (!fault)
            return false;
        *fault = script->faults[at];
        fault->number = at;
    }
    return !engine->faults || faults_index(engine->faults);
}

struct result run_script(const struct script *script, struct schedule *schedule)
{
    static const struct host_calls host = {.start = start,
                                           .resume = resume,
                                           .discard = ignore_rank,
                                           .paused = ignore_rank,
                                           .release = release};
    struct control control = {0};
    struct engine engine = {.settings = {.virtual_time = true,
                                         .latency_min = MICROSECOND,
                                         .latency_max = MICROSECOND,
                                         .eager_limit = UINT64_MAX,
                                         .history = 64},
                            .host = &host,
                            .control = &control};
    run.script = script;
    run.result = (struct result){.failure = RANKLAB_NO_MEMORY};
    struct status_table *table = status_table_create(MOST_RANKS, 1);
    if (table && engine_open(&engine, table, NULL, schedule) && add_faults(&engine, script)) {
        for (int id = 0; id < MOST_RANKS; id++)
            rank_add(&engine.ranks[id], 0, false);
        if (engine.faults)
            faults_start(&engine);
        scheduler_run(&engine);
        run.result.failure = engine.failed ? engine.failure.kind : RANKLAB_OK;
        run.result.time = engine.now;
        for (int id = 0; id < MOST_RANKS; id++)
            run.result.states[id] = engine.ranks[id].state;
    }
    engine_close(&engine);
    status_table_release(table);
    return run.result;
}
