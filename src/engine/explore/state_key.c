/* A digest of all that the rest of an explored run depends on, but for the constraints on its
 * times (see visits.h). It leaves out the order in which the world came to be so. */
#include "explorer.h"

#include "engine/match/abandoned_receives.h"
#include "engine/warnings.h"

/* Something that is added in the order of these numbers. */
struct item {
    uint64_t group, place, detail;
    const void *pointer;
};

struct writer {
    struct engine *engine;
    struct digest key;
    instant width;
    struct pair_map names; /* (sort, the run's own number): in the order met, from 1 */
    VECTOR(struct item) items;
};

enum name_sort { NAME_OF_UNKNOWN, NAME_OF_MESSAGE, NAME_OF_REQUEST };

static void add(struct writer *writer, uint64_t value)
{
    digest_add(&writer->key, value);
}

static void add_flags(struct writer *writer, const bool *flags, size_t count)
{
    uint64_t bits = 0;
    for (size_t at = 0; at < count; at++)
        bits = bits << 1 | flags[at];
    add(writer, bits);
}

#define ADD_FLAGS(writer, ...)                                                                     \
    add_flags(writer, (const bool[]){__VA_ARGS__}, sizeof((const bool[]){__VA_ARGS__}))

/* Returns whether it is new. */
static bool add_name(struct writer *writer, enum name_sort sort, uint64_t number)
{
    struct pair_entry *entry = pair_map_obtain(&writer->names, sort, number);
    if (!engine_checked(writer->engine, entry))
        return false;
    bool is_new = !entry->number;
    entry->number = is_new ? writer->names.count : entry->number;
    add(writer, entry->number);
    return is_new;
}

static void add_moment(struct writer *writer, struct moment moment)
{
    const struct unknown *unknown = &timeline_of(writer->engine)->unknowns[moment.unknown];
    if (!moment.unknown) {
        add(writer, 0);
    } else if (add_name(writer, NAME_OF_UNKNOWN, moment.unknown)) {
        add(writer, (uint64_t)instant_nanos(unknown->earliest));
        if (unknown->ceiling - unknown->earliest > writer->width)
            writer->width = unknown->ceiling - unknown->earliest;
    }
    add(writer, (uint64_t)moment.offset);
    add(writer, (uint64_t)(moment.offset >> 64));
}

static void add_match(struct writer *writer, const struct match *match)
{
    add(writer, match->context);
    add(writer, match->any_tag ? 0 : match->tag);
    add(writer, (uint64_t)(match->any_source ? NOBODY : match->source) << 1 | match->any_tag);
}

static int by_numbers(const void *one, const void *other)
{
    const struct item *first = one, *second = other;
    if (first->group != second->group)
        return first->group > second->group ? 1 : -1;
    return (first->place > second->place) - (first->place < second->place);
}

static void list(struct writer *writer, struct item item)
{
    APPEND(writer->engine, writer->items, item);
}

static void add_listed(struct writer *writer,
                       void (*add_item)(struct writer *, const struct item *))
{
    if (writer->items.count > 1)
        qsort(writer->items.items, writer->items.count, sizeof(struct item), by_numbers);
    for (size_t at = 0; at < writer->items.count; at++)
        add_item(writer, &writer->items.items[at]);
    add(writer, UINT64_MAX);
    writer->items.count = 0;
}

static void add_arrival(struct writer *writer, const struct arrival *arrival)
{
    ADD_FLAGS(writer, arrival->held_for_ever, arrival->released, arrival->posted, arrival->holder);
    add(writer, arrival->life);
    add_moment(writer, arrival->moment);
    if (arrival->posted)
        add_moment(writer, arrival->posted_at);
}

enum place { IN_INBOX, IN_HELD, IN_KEPT, IN_REQUEST };

static void list_message(struct writer *writer, const ranklab_message *message, enum place place)
{
    const struct envelope *envelope = envelope_of(message);
    list(writer, (struct item){(uint64_t)envelope->from << 32 | envelope->to, envelope->serial,
                               place, message});
}

static void add_message(struct writer *writer, const struct item *item)
{
    const ranklab_message *message = item->pointer;
    const struct envelope *envelope = envelope_of(message);
    add(writer, item->group);
    add(writer, (uint64_t)envelope->flags << 2 | item->detail);
    add(writer, envelope->context);
    add(writer, envelope->tag);
    add(writer, envelope->where);
    add_name(writer, NAME_OF_MESSAGE, envelope->serial);
    digest_add_bytes(&writer->key, message->data, message->length);
    add_arrival(writer, arrival_of(writer->engine, envelope));
}

static void add_messages(struct writer *writer)
{
    const struct engine *engine = writer->engine;
    for (const struct rank *rank = engine->ranks; rank < engine->ranks + engine->size; rank++) {
        const struct explored_rank *state = explored(rank);
        for (const ranklab_message *message = rank->inbox.oldest; message;
             message = message->arrival.newer)
            list_message(writer, message, IN_INBOX);
        for (size_t at = 0; at < state->held.count; at++)
            list_message(writer, state->held.items[at], IN_HELD);
        for (size_t at = 0; at < state->kept.count; at++)
            list_message(writer, state->kept.items[at], IN_KEPT);
        for (const struct request *request = rank->newest_request; request;
             request = request->older) {
            if (request->message)
                list_message(writer, request->message, IN_REQUEST);
        }
    }
    add_listed(writer, add_message);
}

static void add_request(struct writer *writer, const struct request *request)
{
    struct explorer *explorer = explorer_of(writer->engine);
    add_name(writer, NAME_OF_REQUEST, request->number);
    add(writer, (uint64_t)request->life << 32 | request->kind);
    add(writer, request->where);
    add_match(writer, &request->match);
    digest_add_bytes(&writer->key, &request->timeout, sizeof request->timeout);
    ADD_FLAGS(writer, request->complete, request->awaited, request->synchronous, request->excused,
              request->message);
    if (request->message)
        add_name(writer, NAME_OF_MESSAGE, envelope_of(request->message)->serial);
    if (!request->awaited)
        return;
    add_name(writer, NAME_OF_MESSAGE, request->serial);
    const struct pair_entry *entry = pair_map_find(&explorer->completions, request->serial, 0);
    add(writer, entry && entry->pointer);
    if (entry && entry->pointer)
        add_arrival(writer, entry->pointer);
}

static void add_clocks(struct writer *writer, const struct explored_rank *state)
{
    ADD_FLAGS(writer, state->blocked == STARTING, state->blocked == WAITING, state->clock_is_own,
              state->blocked && state->has_deadline, state->paused, state->crash,
              state->collective);
    add_moment(writer, state->clock);
    if (writer->engine->schedule->visits.include_clock) {
        add(writer, (uint64_t)state->shown);
        add(writer, state->blocked ? (uint64_t)state->shown_deadline : 0);
    }
    if (state->blocked == WAITING)
        add_moment(writer, state->start);
    if (state->blocked && state->has_deadline)
        add_moment(writer, state->deadline);
    if (state->paused)
        add(writer, (uint64_t)state->shown_pause_end);
    if (state->paused && state->shown_pause_end != NEVER)
        add_moment(writer, state->pause_end);
    if (state->crash) {
        add(writer, state->crash->number);
        add_moment(writer, state->crash_moment);
    }
    if (state->collective) {
        add(writer, state->collective);
        add_moment(writer, state->collective_deadline);
    }
}

static bool is_watched(const struct explored_rank *state, const struct posting *posting)
{
    for (size_t at = state->watches.count; at-- > 0;) {
        const struct watch *watch = &state->watches.items[at];
        if (watch->kind == WATCH_POSTING && watch->request == posting->number)
            return true;
    }
    return false;
}

static void add_requests(struct writer *writer, const struct rank *rank)
{
    const struct explored_rank *state = explored(rank);
    for (const struct request *request = rank->newest_request; request; request = request->older)
        add_request(writer, request);
    add(writer, (uint64_t)state->postings.count << 32);
    for (size_t at = 0; at < state->postings.count; at++) {
        const struct posting *posting = &state->postings.items[at];
        add_name(writer, NAME_OF_REQUEST, posting->number);
        add(writer, posting->life);
        ADD_FLAGS(writer, posting->chooser, is_watched(state, posting));
        add_match(writer, &posting->match);
        add_moment(writer, posting->moment);
        if (posting->chooser)
            add_clocks(writer, explored(posting->chooser));
    }
    if (state->blocked != WAITING)
        return;
    if (rank->wait.request)
        add_name(writer, NAME_OF_REQUEST, rank->wait.request->number);
    for (uint32_t at = 0; at < rank->wait.count; at++)
        add_name(writer, NAME_OF_REQUEST, rank->wait.listed[at]->number);
}

static void add_rank(struct writer *writer, const struct rank *rank)
{
    const struct explored_rank *state = explored(rank);
    bool has_early_timeout = state->blocked == WAITING && state->early_position != NO_POSITION;
    add(writer, (uint64_t)rank->restarts << 32 | rank->state);
    ADD_FLAGS(writer, rank->started, rank->restarting, rank->suspended, rank->has_published,
              rank->gave_up, rank->faulted, rank->lost_peer != NOBODY, has_early_timeout);
    if (rank->lost_peer != NOBODY)
        add(writer, rank->lost_peer);
    if (rank->faulted || rank->abandoned_receives)
        add(writer, rank->sends);
    digest_add_digest(&writer->key, state->past.recent);
    digest_add_digest(&writer->key, state->past.lasting);
    if (rank->has_published)
        digest_add_digest(&writer->key, state->past.published);
    if (rank->has_published || rank->restarts || rank_is_dead(rank))
        digest_add_digest(&writer->key, state->past.shown_to_script);
    add_clocks(writer, state);
    if (rank->restarts || rank_is_dead(rank)) {
        add_moment(writer, state->died);
        add_moment(writer, state->restarted);
    }
    if (rank->daemon) {
        add(writer, !races_find_watcher(writer->engine));
        add_moment(writer, state->unsure);
        add_moment(writer, state->output);
    }
    add_requests(writer, rank);
}

static bool has_timed_faults(const struct engine *engine)
{
    for (size_t at = 0; engine->faults && at < engine->faults->list.count; at++) {
        enum fault_kind kind = engine->faults->list.items[at]->kind;
        if (kind == FAULT_DELAY || kind == FAULT_PARTITION)
            return true;
    }
    return engine->settings.bandwidth > 0;
}

static void add_link(struct writer *writer, const struct item *item)
{
    const struct explored_link *link = item->pointer;
    add(writer, item->group);
    ADD_FLAGS(writer, link->cut, link->blocked, link->used);
    add_moment(writer, link->last);
    add_moment(writer, link->busy_until);
    add(writer, link->news.count);
    for (size_t at = 0; at < link->news.count; at++)
        add_arrival(writer, &link->news.items[at]);
}

/* A link whose last message has been read holds back no other, unless something slowed that one.
 * It can still rule an order out, but only through a constraint that is older than the visit. */
static void add_links(struct writer *writer)
{
    struct pair_map *links = &explorer_of(writer->engine)->links;
    bool all = has_timed_faults(writer->engine);
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(links, entry));) {
        const struct explored_link *link = entry->pointer;
        if (link &&
            (link->blocked || link->news.count ||
             (link->used && (all || !link->last.unknown ||
                             pair_map_find(&writer->names, NAME_OF_UNKNOWN, link->last.unknown)))))
            list(writer, (struct item){entry->first, entry->second, 0, link});
    }
    add_listed(writer, add_link);
}

static void add_announcement(struct writer *writer, const struct item *item)
{
    add(writer, item->group);
    add_moment(writer, ((const struct announcement *)item->pointer)->moment);
}

static void add_announcements(struct writer *writer)
{
    struct pair_map *announcements = &explorer_of(writer->engine)->announcements;
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(announcements, entry));) {
        const struct announcement *announcement = entry->pointer;
        if (announcement)
            list(writer, (struct item){announcement->rank, entry->first, 0, announcement});
    }
    add_listed(writer, add_announcement);
}

static void add_change(struct writer *writer, const struct item *item)
{
    const struct pending_change *pending = item->pointer;
    add(writer, item->group << 1 | pending->change.crashed);
    digest_add_digest(&writer->key, pending->published);
    add_moment(writer, pending->arrival.moment);
}

static void add_script(struct writer *writer)
{
    struct engine *engine = writer->engine;
    const struct explorer *explorer = explorer_of(engine);
    const struct explored_steps *steps = &explorer->script;
    digest_add_digest(&writer->key, explorer->script_past);
    if (engine->schedule->script_remembers)
        digest_add_digest(&writer->key, steps->changes_shown);
    add_moment(writer, steps->now);
    for (size_t at = 0; at < steps->changes.count; at++) {
        const struct pending_change *pending = &steps->changes.items[at];
        list(writer, (struct item){pending->change.rank, at, 0, pending});
    }
    add_listed(writer, add_change);
}

static void add_faults(struct writer *writer)
{
    struct faults *faults = writer->engine->faults;
    for (size_t at = 0; at < faults->list.count; at++) {
        const struct fault *fault = faults->list.items[at];
        struct window window = explored_window(writer->engine, fault);
        ADD_FLAGS(writer, fault->matched, fault->overdue);
        add_moment(writer, window.start.base);
        add_moment(writer, window.end.base);
    }
    struct digest counts = {0};
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&faults->counts, entry));) {
        const struct fault *fault = faults->list.items[entry->first];
        if (fault->nth || fault->kind == FAULT_CORRUPT)
            digest_add_entry(&counts, entry->first, entry->second, &entry->number,
                             sizeof entry->number);
    }
    digest_add_digest(&writer->key, counts);
}

/* A drop is only evidence for an error, which its missing message would cause anyway. */
static void add_report(struct writer *writer)
{
    struct engine *engine = writer->engine;
    struct digest set = {0};
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&engine->warnings, entry));) {
        const struct warning *warning = entry->pointer;
        if (warning && warning->kind != WARNING_DROPPED)
            digest_add_entry(&set, entry->first, entry->second, &warning->rank,
                             sizeof warning->rank);
    }
    digest_add_digest(&writer->key, set);
    digest_add_digest(&writer->key, abandoned_receives_digest(engine));
    add(writer, engine->links.count);
}

/* How often polls have missed something limits their options, and is not worth comparing. */
static bool has_missed_arrival(struct engine *engine)
{
    struct explorer *explorer = explorer_of(engine);
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&explorer->misses, entry));) {
        const struct pair_entry *found = pair_map_find(&explorer->arrivals, entry->first, 0);
        const struct arrival *arrival = found ? found->pointer : NULL;
        if (entry->number &&
            (!arrival || !arrival->gone || pair_map_find(&explorer->completions, entry->first, 0)))
            return true;
    }
    return false;
}

bool state_key(struct engine *engine, struct digest *key, nanos *width)
{
    const struct schedule *schedule = engine->schedule;
    if (has_missed_arrival(engine))
        return false;
    struct writer writer = {.engine = engine};
    add(&writer, schedule->early_timeouts_used);
    add(&writer, schedule->crashes_used);
    add(&writer, schedule->restarts_used);
    add(&writer, schedule_departures_left(schedule));
    add_script(&writer);
    add_messages(&writer);
    for (uint32_t at = 0; at < engine->size; at++)
        add_rank(&writer, &engine->ranks[at]);
    add_announcements(&writer);
    if (engine->faults)
        add_faults(&writer);
    add_links(&writer);
    add_report(&writer);
    pair_map_clear(&writer.names);
    free(writer.items.items);
    *key = writer.key;
    *width = instant_nanos(writer.width);
    return !engine->failed;
}
