#include "schedule.h"

#include "base/hash.h"
#include "base/vector.h"

struct schedule *schedule_create(void)
{
    struct schedule *schedule = calloc(1, sizeof *schedule);
    if (!schedule)
        return NULL;
    atomic_init(&schedule->references, 1);
    schedule->max_departures = UINT64_MAX;
    schedule->visits.most_states = MOST_STATES;
    return schedule;
}

struct schedule *schedule_retain(struct schedule *schedule)
{
    atomic_fetch_add(&schedule->references, 1);
    return schedule;
}

void schedule_release(struct schedule *schedule)
{
    if (!schedule || atomic_fetch_sub(&schedule->references, 1) != 1)
        return;
    pair_map_clear(&schedule->recording);
    visits_forget(&schedule->visits);
    free(schedule->visits.path.items);
    free(schedule->trail);
    free(schedule->prescribed);
    free(schedule);
}

void schedule_begin_run(struct schedule *schedule, enum schedule_mode mode)
{
    schedule->mode = mode;
    schedule->state = SCHEDULE_SOUND;
    schedule->worlds = 0;
    if (mode == MODE_PERFORM)
        return;
    pair_map_clear(&schedule->recording);
    schedule->position = schedule->next_prescribed = 0;
    schedule->early_timeouts_used = schedule->crashes_used = schedule->restarts_used = 0;
    schedule->visits.made = 0;
    schedule->varied = SIZE_MAX;
    if (schedule->prescribed)
        schedule->length = schedule->visits.path.count = 0;
}

void schedule_note_gap(struct schedule *schedule, enum gap gap, site where)
{
    if (schedule->gap != GAP_NONE)
        return;
    schedule->gap = gap;
    schedule->gap_where = where;
}

void schedule_forget_rest(struct schedule *schedule)
{
    schedule->next_prescribed = schedule->prescribed_count;
}

static bool is_same_offer(const struct choice *one, const struct choice *other)
{
    return one->kind == other->kind && one->rank == other->rank && one->where == other->where &&
           one->options == other->options && one->has_extra == other->has_extra &&
           one->usual_peer == other->usual_peer;
}

static uint64_t prescribed_option(struct schedule *schedule, const struct choice *offer)
{
    if (schedule->next_prescribed == schedule->prescribed_count)
        return 0;
    const struct departure *next = &schedule->prescribed[schedule->next_prescribed];
    if (next->position != schedule->position)
        return 0;
    schedule->next_prescribed++;
    if (next->option < offer->options + offer->has_extra)
        return next->option;
    schedule->state = SCHEDULE_DIVERGED;
    return 0;
}

struct choice *schedule_choose(struct schedule *schedule, struct choice offer)
{
    if (schedule->position < schedule->length) {
        if (is_same_offer(&schedule->trail[schedule->position], &offer))
            return &schedule->trail[schedule->position++];
        schedule->state = SCHEDULE_DIVERGED;
        schedule->length = schedule->position;
    }
    struct choice *trail =
        vector_extend(schedule->trail, schedule->length, &schedule->capacity, sizeof *trail);
    if (!trail)
        return NULL;
    schedule->trail = trail;
    if (schedule->length == MOST_CHOICES) {
        schedule->overflowed = true;
        trail[schedule->length] = offer;
        return &trail[schedule->length];
    }
    offer.chosen = prescribed_option(schedule, &offer);
    trail[schedule->length++] = offer;
    return &trail[schedule->position++];
}

void schedule_end_run(struct schedule *schedule)
{
    if (schedule->position < schedule->length ||
        schedule->next_prescribed < schedule->prescribed_count)
        schedule->state = SCHEDULE_DIVERGED;
}

static uint64_t count_departures(const struct schedule *schedule)
{
    uint64_t departures = 0;
    for (size_t at = 0; at < schedule->length; at++)
        departures += schedule->trail[at].chosen != 0;
    return departures;
}

uint64_t schedule_departures_left(const struct schedule *schedule)
{
    return schedule->max_departures == UINT64_MAX
               ? UINT64_MAX
               : schedule->max_departures - count_departures(schedule);
}

static void drop_prescribed(struct schedule *schedule)
{
    free(schedule->prescribed);
    schedule->prescribed = NULL;
    schedule->prescribed_count = schedule->next_prescribed = 0;
}

bool schedule_advance(struct schedule *schedule)
{
    drop_prescribed(schedule);
    uint64_t departures = count_departures(schedule);
    bool more = false;
    for (; schedule->length; schedule->length--) {
        struct choice *last = &schedule->trail[schedule->length - 1];
        bool is_outermost = schedule->length <= schedule->part_length;
        departures -= last->chosen != 0;
        more = schedule->length <= schedule->varied && departures < schedule->max_departures &&
               last->chosen <
                   (is_outermost ? schedule->last_of_part : last->options + last->extra_wanted - 1);
        last->chosen += more;
        if (more || is_outermost)
            break;
    }
    visits_leave(&schedule->visits, schedule->length, true);
    return more;
}

void schedule_restart(struct schedule *schedule, uint64_t max_departures)
{
    drop_prescribed(schedule);
    schedule->length = schedule->part_length = 0;
    schedule->max_departures = max_departures;
    visits_leave(&schedule->visits, 0, false);
}

uint64_t schedule_fingerprint(const struct schedule *schedule)
{
    uint64_t hash = 0, fingerprint = 0;
    for (size_t at = 0; at < schedule->length; at++) {
        const struct choice *choice = &schedule->trail[at];
        hash = hash_combine(hash, (uint64_t)choice->rank << 8 | choice->kind);
        hash = hash_combine(hash, choice->options);
        if (choice->chosen < choice->options)
            hash = hash_combine(hash, choice->peer);
        if (choice->chosen)
            fingerprint = hash;
    }
    return fingerprint;
}
