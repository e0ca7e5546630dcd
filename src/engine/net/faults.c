#include "faults.h"

#include "base/hash.h"
#include "engine/events.h"
#include "engine/failure.h"
#include "engine/ranks.h"
#include "engine/run_queue.h"
#include "engine/strategy.h"
#include "engine/warnings.h"
#include "links.h"

#include <stdlib.h>

const char *const FAULT_NAMES[] = {"delay",     "drop",  "duplicate", "corrupt",
                                   "partition", "pause", "crash",     NULL};

struct fault *faults_add(struct engine *engine)
{
    if (!engine->faults && !(engine->faults = calloc(1, sizeof *engine->faults)))
        return NULL;
    struct fault *fault = calloc(1, sizeof *fault);
    struct fault **slot = fault ? VECTOR_PUSH(engine->faults->list) : NULL;
    if (!slot) {
        free(fault);
        return NULL;
    }
    fault->number = fault->stream = engine->faults->list.count - 1;
    return *slot = fault;
}

bool faults_index(struct faults *faults)
{
    fault_index_clear(&faults->index);
    return fault_index_build(&faults->index, faults->list.items, faults->list.count);
}

void faults_free(struct faults *faults)
{
    if (!faults)
        return;
    for (size_t at = 0; at < faults->list.count; at++) {
        free(faults->list.items[at]->from.sorted);
        free(faults->list.items[at]->to.sorted);
        free(faults->list.items[at]);
    }
    free(faults->list.items);
    pair_map_clear(&faults->counts);
    fault_index_clear(&faults->index);
    free(faults);
}

static bool contains(const struct rank_set *set, uint32_t rank)
{
    if (!set->sorted)
        return true;
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->sorted[middle] < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low < set->count && set->sorted[low] == rank;
}

bool fault_joins(const struct fault *fault, uint32_t from, uint32_t to)
{
    return contains(&fault->from, from) && contains(&fault->to, to);
}

static bool in_window(const struct fault *fault, nanos time)
{
    return time >= fault->start && time < fault->end;
}

static bool selects(struct engine *engine, const struct fault *fault,
                    const struct envelope *envelope, size_t length)
{
    bool is_data = envelope->kind == ENVELOPE_DATA;
    bool scripted = is_data && !(envelope->flags & ENVELOPE_COLLECTIVE);
    if (!is_data && fault->kind != FAULT_DELAY)
        return false;
    if ((fault->has_tag || fault->nth) && !scripted)
        return false;
    if (fault->kind == FAULT_CORRUPT && !length)
        return false;
    if ((fault->has_tag && fault->tag != envelope->tag) ||
        !fault_joins(fault, envelope->from, envelope->to))
        return false;
    const struct timekeeper *timekeeper = engine->strategy->timekeeper;
    return timekeeper ? timekeeper->sent_in_window(engine, fault, envelope)
                      : in_window(fault, envelope->due);
}

static struct question question_about(const struct fault *fault, const struct envelope *envelope,
                                      uint64_t random)
{
    return (struct question){.random = random,
                             .where = envelope->where,
                             .lane = envelope_lane(envelope),
                             .rank = envelope->from,
                             .peer = envelope->to,
                             .detail = fault->kind};
}

static uint64_t ask(struct engine *engine, struct question question, enum choice_kind kind,
                    uint64_t options)
{
    question.kind = kind;
    question.options = options;
    return options > 1 ? choose(engine, &question) : 0;
}

static bool strikes(struct engine *engine, const struct fault *fault, struct question question)
{
    if (fault->probability <= 0 || fault->probability >= 1)
        return fault->probability >= 1;
    question.probability = fault->probability;
    return ask(engine, question, CHOICE_CHANCE, 2);
}

/* Which of the link's matching messages this is, from 1, for a fault that cares. */
static uint64_t count_match(struct engine *engine, const struct fault *fault, uint64_t link)
{
    if (!fault->nth && fault->probability >= 1 && fault->delay_min == fault->delay_max &&
        fault->kind != FAULT_CORRUPT)
        return 0;
    struct faults *faults = engine->faults;
    struct pair_entry *entry = pair_map_obtain(&faults->counts, fault->number, link);
    return engine_checked(engine, entry) ? ++entry->number : 0;
}

static void apply(struct engine *engine, const struct fault *fault, const struct envelope *envelope,
                  size_t length, uint64_t random, struct treatment *treatment)
{
    struct question question = question_about(fault, envelope, random);
    if (fault->kind == FAULT_DELAY) {
        uint64_t options = (uint64_t)(fault->delay_max - fault->delay_min) + 1;
        nanos delay = fault->delay_min + (nanos)ask(engine, question, CHOICE_DELAY, options);
        treatment->delay = nanos_add(treatment->delay, delay);
    } else if (fault->kind == FAULT_CORRUPT) {
        treatment->corrupt = true;
        treatment->bit = ask(engine, question, CHOICE_BIT, (uint64_t)length * 8);
    } else if (fault->kind == FAULT_DUPLICATE) {
        treatment->copies += treatment->copies > 0;
    } else {
        treatment->copies = 0;
        bool collective = envelope->flags & ENVELOPE_COLLECTIVE;
        warning_add(engine, (struct warning){WARNING_DROPPED, envelope->from, envelope->to,
                                             collective ? 0 : envelope->tag, envelope->where,
                                             fault->where, 0});
    }
}

struct treatment faults_treat(struct engine *engine, const struct envelope *envelope, size_t length)
{
    struct treatment treatment = {.copies = 1};
    bool is_data = envelope->kind == ENVELOPE_DATA;
    uint64_t link = (uint64_t)envelope->from << 32 | envelope->to;
    const struct fault_index *index = &engine->faults->index;
    /* To a timekeeper, `due` is only one of the times that it could be. */
    struct fault_search search =
        engine->strategy->timekeeper
            ? fault_search_begin(index, TOPIC_MESSAGE, envelope->from, envelope->to, envelope->tag)
            : fault_search_at(index, TOPIC_MESSAGE, envelope->from, envelope->to, envelope->tag,
                              envelope->due);
    for (struct fault *fault; (fault = fault_search_next(&search));) {
        if (!selects(engine, fault, envelope, length))
            continue;
        /* News is treated by the receiver's engine, which has not seen the link's count. */
        uint64_t position = is_data ? count_match(engine, fault, link) : 0;
        if (fault->nth && position != fault->nth)
            continue;
        fault->matched = true;
        uint64_t stream = hash_combine(engine->settings.seed, fault->stream);
        uint64_t random = hash_combine(hash_combine(stream, link), position);
        if (!strikes(engine, fault, question_about(fault, envelope, random)))
            continue;
        fault->struck = true;
        apply(engine, fault, envelope, length, hash_scramble(random), &treatment);
        if (is_data)
            event_of_message(engine, EVENT_FAULT, fault->kind, envelope, NULL, 0);
    }
    return treatment;
}

/* The latest end of the windows that hold `time`, among the partitions that have
 * `one` on their first side and `other` on their second; else `time`. */
static nanos end_of_cuts(struct faults *faults, uint32_t one, uint32_t other, nanos time)
{
    nanos end = time;
    struct fault_search search =
        fault_search_at(&faults->index, TOPIC_PARTITION, one, other, 0, time);
    for (struct fault *fault; (fault = fault_search_next(&search));) {
        if (in_window(fault, time) && fault_joins(fault, one, other)) {
            end = fault->end > end ? fault->end : end;
            fault->matched = true;
        }
    }
    return end;
}

/* Windows may overlap or touch, so here and below each one passed starts the search again. */
nanos faults_heal_time(struct engine *engine, uint32_t from, uint32_t to, nanos due)
{
    for (nanos before = -1; before != due;) {
        before = due;
        due = end_of_cuts(engine->faults, to, from, end_of_cuts(engine->faults, from, to, due));
    }
    return due;
}

struct fault_search faults_of(const struct rank *rank)
{
    return fault_search_begin(&rank->engine->faults->index, TOPIC_RANK, rank->id, NOBODY, 0);
}

static struct fault_search faults_at(const struct rank *rank, nanos time)
{
    return fault_search_at(&rank->engine->faults->index, TOPIC_RANK, rank->id, NOBODY, 0, time);
}

nanos faults_pause_end(struct rank *rank, nanos now)
{
    for (nanos before = -1; before != now;) {
        before = now;
        struct fault_search search = faults_at(rank, now);
        for (struct fault *fault; (fault = fault_search_next(&search));) {
            if (fault->kind == FAULT_PAUSE && in_window(fault, now)) {
                now = fault->end;
                fault->matched = true;
            }
        }
    }
    return now;
}

void faults_crash(struct rank *rank, struct fault *fault)
{
    if (rank->state == RANK_ABSENT || rank->state >= RANK_RETURNED)
        return;
    fault->matched = true;
    rank_crash(rank, fault->restart_after);
}

static void crash_on_time(struct engine *engine, struct timer *timer)
{
    struct fault *fault = TIMER_OWNER(timer, struct fault);
    faults_crash(engine_rank(engine, fault->rank), fault);
}

static void arm(struct engine *engine, struct fault *fault)
{
    struct rank *rank = fault->kind >= FAULT_PAUSE ? engine_rank(engine, fault->rank) : NULL;
    if (!rank || rank->state == RANK_ABSENT || fault->stopped)
        return;
    rank->faulted = true;
    if (fault->kind != FAULT_CRASH || fault->after_sends != UINT64_MAX || fault->matched ||
        fault->timer.slot)
        return;
    fault->timer.fire = crash_on_time;
    fault->timer.tie = strategy_tie(engine, TIE_CRASH, rank->id, fault->stream);
    /* One that finds its rank dead does not wait for the next life. */
    fault->overdue |= fault->start <= engine->now;
    if (fault->start <= engine->now)
        faults_crash(rank, fault);
    else if (!engine->strategy->timekeeper)
        engine_arm(engine, &fault->timer, fault->start);
}

void faults_start(struct engine *engine)
{
    for (size_t at = 0; at < engine->faults->list.count; at++)
        arm(engine, engine->faults->list.items[at]);
}

void faults_arm_rank(struct rank *rank)
{
    if (!rank->engine->faults)
        return;
    struct fault_search search = faults_of(rank);
    for (struct fault *fault; (fault = fault_search_next(&search));) {
        if (fault->kind == FAULT_CRASH && fault->after_sends == UINT64_MAX &&
            fault->start <= rank->engine->now)
            fault->overdue = true;
        else
            arm(rank->engine, fault);
    }
}

/* Messages that are on their way, and ranks that are paused, meet the faults as they now are. */
static void apply_change(struct engine *engine, struct fault *fault)
{
    struct rank *rank = fault->kind == FAULT_PAUSE ? engine_rank(engine, fault->rank) : NULL;
    if (engine->strategy->timekeeper)
        engine->strategy->timekeeper->change_fault(engine, fault);
    else if (fault->kind == FAULT_PARTITION)
        links_retime(engine);
    else if (rank && rank->state == RANK_PAUSED)
        rank_end_pause(rank);
}

void faults_begin(struct engine *engine, struct fault *fault)
{
    fault->start = fault->start < engine->now ? engine->now : fault->start;
    if (!faults_index(engine->faults))
        engine_out_of_memory(engine);
    apply_change(engine, fault);
    arm(engine, fault);
    if (fault->kind == FAULT_CRASH && fault->after_sends != UINT64_MAX) {
        struct rank *rank = engine_rank(engine, fault->rank);
        fault->after_sends += rank->sends;
        if (rank->started)
            faults_count_sends(rank);
    }
}

void faults_stop(struct engine *engine, struct fault *fault)
{
    if (fault->stopped)
        return;
    fault->stopped = fault->overdue = true;
    timers_cancel(&engine->timers, &fault->timer);
    if (fault->end <= engine->now)
        return;
    fault->end = engine->now;
    apply_change(engine, fault);
}

void faults_count_sends(struct rank *rank)
{
    struct fault_search search = faults_at(rank, 0); /* such a crash has all time as its window */
    for (struct fault *fault; (fault = fault_search_next(&search));) {
        if (fault->kind == FAULT_CRASH && !fault->matched && !fault->stopped &&
            fault->after_sends == rank->sends)
            faults_crash(rank, fault);
    }
}

void faults_retire(struct rank *rank)
{
    struct engine *engine = rank->engine;
    rank->faulted = false;
    struct fault_search search = faults_of(rank);
    for (struct fault *fault; (fault = fault_search_next(&search));) {
        timers_cancel(&engine->timers, &fault->timer);
        /* A rank that was parked all through its pause was still paused. */
        if (fault->kind == FAULT_PAUSE && engine_now(engine) >= fault->start &&
            fault->start < fault->end)
            fault->matched = true;
    }
}
