/* Plays a recording on the ordinary simulator. Only such a run is reported, traced or
 * debugged, so a failure that exploration finds is one that the simulator can make. */
#include "recording.h"

#include <stdlib.h>

struct performer {
    struct pair_map counts;   /* see question_key */
    struct pair_map arrivals; /* (receiver, serial): the tie */
    bool looking;             /* the rank that is about to park does so for a later look */
};

/* What the recording lacks comes after all that has happened. */
static uint64_t next_tie(const struct engine *engine)
{
    return (uint64_t)(engine->tie + 1);
}

/* A delay's share of a message's time is recorded as latency. */
static uint64_t answer(struct engine *engine, const struct question *question)
{
    struct performer *performer = engine->strategy_state;
    if (question->kind == CHOICE_BIT)
        return SEEDED_STRATEGY.choose(engine, question);
    struct recording_key key = question_key(engine, &performer->counts, question);
    if (question->kind != CHOICE_LATENCY) {
        uint64_t recorded = recording_get(engine, key, 0);
        return recorded < question->options ? recorded : 0;
    }
    struct pair_entry *tie =
        pair_map_obtain(&performer->arrivals, question->peer, question->serial);
    if (engine_checked(engine, tie))
        tie->number = recording_get(engine, arrival_key(key), next_tie(engine));
    return recording_get(engine, key, question->options - 1);
}

static int64_t tie(struct engine *engine, enum tie_kind kind, uint32_t rank, uint64_t which)
{
    struct performer *performer = engine->strategy_state;
    if (kind == TIE_WAIT && performer->looking) {
        performer->looking = false;
        kind = TIE_LOOK;
    }
    if (kind == TIE_ARRIVAL) {
        const struct pair_entry *entry = pair_map_find(&performer->arrivals, rank, which);
        return entry ? (int64_t)entry->number : 0;
    }
    return (int64_t)recording_get(engine, tie_key(engine, kind, rank, which), next_tie(engine));
}

/* A cancel waits for its turn among the events of its instant. */
static void begin_wait(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct recording_key key = tie_key(engine, TIE_WAIT, rank->id, rank->waits);
    rank->wait.expired = recording_get(engine, early_key(key), false);
}

static bool looks_later(struct rank *rank)
{
    struct engine *engine = rank->engine;
    struct performer *performer = engine->strategy_state;
    struct recording_key key = tie_key(engine, TIE_LOOK, rank->id, rank->waits);
    performer->looking = (int64_t)recording_get(engine, key, (uint64_t)engine->tie) > engine->tie;
    if (performer->looking)
        rank->wait.deadline = engine->now;
    return performer->looking;
}

static void release(struct engine *engine)
{
    struct performer *performer = engine->strategy_state;
    pair_map_clear(&performer->counts);
    pair_map_clear(&performer->arrivals);
    free(performer);
}

bool performer_attach(struct engine *engine)
{
    static const struct strategy strategy = {.explores = true,
                                             .choose = answer,
                                             .advance = fire_next_timer,
                                             .tie = tie,
                                             .begin_wait = begin_wait,
                                             .looks_later = looks_later,
                                             .free = release};
    engine->strategy_state = calloc(1, sizeof(struct performer));
    if (engine->strategy_state)
        engine->strategy = &strategy;
    return engine->strategy_state;
}
