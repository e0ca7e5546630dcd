/* A link exists only while it holds a message, so their number does not grow
 * with the number of pairs that ever spoke. */
#include "links.h"

#include "base/hash.h"
#include "deaths.h"
#include "engine/events.h"
#include "engine/failure.h"
#include "engine/match/receive.h"
#include "engine/strategy.h"
#include "faults.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t footprint(const ranklab_message *message)
{
    return sizeof *message + sizeof(struct envelope) + message->length;
}

static void fail_overfull(struct engine *engine, const struct envelope *envelope)
{
    ranklab_error error = {.kind = RANKLAB_TOO_LARGE,
                           .rank = envelope->to,
                           .peer = envelope->from,
                           .limit = RANKLAB_DEFAULT_MAX_QUEUED,
                           .actual = engine->queued_bytes};
    (void)snprintf(error.message, sizeof error.message,
                   "unread messages fill more than %d GiB; the last was from rank %u to rank %u",
                   (int)(error.limit >> 30), envelope->from, envelope->to);
    engine_fail(engine, &error);
}

void links_adopt(struct engine *engine, ranklab_message *message)
{
    message->data += sizeof(struct envelope);
    message->length -= sizeof(struct envelope);
    const struct envelope *envelope = envelope_of(message);
    message->context = envelope->context;
    message->tag = envelope->tag;
    message->source = envelope->from;
    engine->queued_bytes += footprint(message);
    if (engine->queued_bytes > RANKLAB_DEFAULT_MAX_QUEUED)
        fail_overfull(engine, envelope);
}

ranklab_message *links_make_message(struct engine *engine, const struct envelope *envelope,
                                    const void *payload, size_t length)
{
    ranklab_message *message = message_create(0, 0, sizeof *envelope + length);
    if (!engine_checked(engine, message))
        return NULL;
    memcpy(message->data, envelope, sizeof *envelope);
    if (length)
        memcpy(message->data + sizeof *envelope, payload, length);
    links_adopt(engine, message);
    return message;
}

void links_free_message(struct engine *engine, ranklab_message *message)
{
    if (!message)
        return;
    engine->queued_bytes -= footprint(message);
    ranklab_message_free(message);
}

static void arrive(struct engine *engine, ranklab_message *message)
{
    const struct envelope *envelope = envelope_of(message);
    struct rank *rank = engine_receiver(engine, envelope);
    if (envelope->kind == ENVELOPE_DATA) {
        receive_deliver(rank, message);
        return;
    }
    deaths_tell(rank, envelope);
    links_free_message(engine, message);
}

static int64_t tie_of(struct engine *engine, const struct envelope *envelope)
{
    return strategy_tie(engine, TIE_ARRIVAL, envelope->to, envelope->serial);
}

static void arm_for_oldest(struct engine *engine, struct link *link)
{
    const struct envelope *envelope = envelope_of(link->oldest);
    link->timer.tie = tie_of(engine, envelope);
    engine_arm(engine, &link->timer, envelope->due);
}

void links_withdraw(struct engine *engine, ranklab_message *message)
{
    const struct envelope *envelope = envelope_of(message);
    struct pair_entry *entry = pair_map_find(&engine->links, envelope->from, envelope->to);
    struct link *link = entry->pointer;
    struct pair_entry *unheld =
        pair_map_find(&engine->steps.unheld_due, envelope->serial, envelope->to);
    if (unheld)
        pair_map_remove(&engine->steps.unheld_due, unheld);
    struct message_chain chain = message->arrival;
    *(chain.older ? &chain.older->arrival.newer : &link->oldest) = chain.newer;
    *(chain.newer ? &chain.newer->arrival.older : &link->newest) = chain.older;
    if (chain.older)
        return;
    timers_cancel(&engine->timers, &link->timer);
    if (link->oldest) {
        arm_for_oldest(engine, link);
        return;
    }
    pair_map_remove(&engine->links, entry);
    link->next_spare = engine->spare_links;
    engine->spare_links = link;
}

static void release_oldest(struct engine *engine, struct timer *timer)
{
    ranklab_message *message = TIMER_OWNER(timer, struct link)->oldest;
    links_withdraw(engine, message);
    arrive(engine, message);
}

static struct link *open_link(struct engine *engine, const struct envelope *envelope)
{
    if (!engine->spare_links)
        engine->spare_links = calloc(1, sizeof(struct link));
    struct link *link = engine->spare_links;
    struct pair_entry *entry =
        link ? pair_map_obtain(&engine->links, envelope->from, envelope->to) : NULL;
    if (!engine_checked(engine, entry) || !link)
        return NULL;
    engine->spare_links = link->next_spare;
    *link = (struct link){.timer.fire = release_oldest};
    entry->pointer = link;
    return link;
}

static nanos latency_of(struct engine *engine, const struct envelope *envelope)
{
    const struct settings *settings = &engine->settings;
    uint64_t span = (uint64_t)(settings->latency_max - settings->latency_min);
    if (!span && !engine->strategy->explores)
        return settings->latency_min;
    /* It must not take the latency that a replay holds for the link's next message. */
    if (engine->strategy->explores && (envelope->flags & ENVELOPE_BY_HAND))
        return settings->latency_max;
    struct question question = {
        .kind = CHOICE_LATENCY,
        .options = span + 1,
        .serial = envelope->serial,
        .lane = envelope_lane(envelope),
        .rank = envelope->from,
        .peer = envelope->to,
        .random = hash_combine(settings->seed, (uint64_t)envelope->to << 32 | envelope->serial)};
    return settings->latency_min + (nanos)choose(engine, &question);
}

/* When the message's last byte leaves, given that a link sends one at a time. */
static nanos transmission_end(struct engine *engine, const struct link *link, size_t length)
{
    nanos start = link && link->busy_until > engine->now ? link->busy_until : engine->now;
    return nanos_add(start, nanos_from_seconds((double)length / engine->settings.bandwidth));
}

static void hold(struct engine *engine, struct link *link, ranklab_message *message)
{
    message->arrival = (struct message_chain){link->newest, NULL};
    if (link->newest) {
        link->newest->arrival.newer = message;
    } else {
        link->oldest = message;
        arm_for_oldest(engine, link);
    }
    link->newest = message;
}

/* When it would be due but for partitions, which the script or the debugger may stop. */
static void keep_unheld_due(struct engine *engine, const struct envelope *envelope, nanos due)
{
    struct pair_entry *entry =
        pair_map_obtain(&engine->steps.unheld_due, envelope->serial, envelope->to);
    if (engine_checked(engine, entry))
        entry->number = (uint64_t)due;
}

void links_carry(struct engine *engine, ranklab_message *message)
{
    struct envelope *envelope = envelope_of(message);
    bool is_data = envelope->kind == ENVELOPE_DATA;
    if (engine->deaths && is_data && !(envelope->flags & ENVELOPE_REGISTRY))
        deaths_catch_up(engine_rank(engine, envelope->to), envelope->from);
    const struct timekeeper *timekeeper = engine->strategy->timekeeper;
    if (timekeeper && timekeeper->carry(engine, message))
        return;
    struct pair_entry *entry = pair_map_find(&engine->links, envelope->from, envelope->to);
    struct link *link = entry ? entry->pointer : NULL;

    nanos due = envelope->due, sent = engine->now;
    if (engine->settings.bandwidth > 0 && is_data) {
        sent = transmission_end(engine, link, message->length);
        due = nanos_add(due, sent - engine->now);
    }
    due = nanos_add(due, latency_of(engine, envelope));
    nanos unheld = due;
    if (link && envelope_of(link->newest)->due > due)
        due = envelope_of(link->newest)->due;
    nanos healed =
        engine->faults ? faults_heal_time(engine, envelope->from, envelope->to, due) : due;
    bool cut_off = healed != due || (link && due != unheld && due == link->held_until);
    if (cut_off && is_data)
        event_of_message(engine, EVENT_FAULT, FAULT_PARTITION, envelope, NULL, 0);

    bool late = engine->settings.virtual_time || !is_data
                    ? healed > engine_now(engine) ||
                          (healed == engine->now && tie_of(engine, envelope) > engine->tie)
                    : healed != envelope->due || (envelope->flags & ENVELOPE_DELAYED);
    late |= engine->steps.phase == STEP_BETWEEN; /* the script may yet cut the link */
    envelope->due = healed;
    if (!link && !late) {
        arrive(engine, message);
        return;
    }
    if (!link && !(link = open_link(engine, envelope))) {
        links_free_message(engine, message);
        return;
    }
    if (sent > link->busy_until)
        link->busy_until = sent;
    if (cut_off)
        link->held_until = healed;
    hold(engine, link, message);
    if (healed != unheld && (engine->settings.stepped || engine->history.observing))
        keep_unheld_due(engine, envelope, unheld);
}

static void retime(struct engine *engine, struct link *link)
{
    nanos earliest = engine->now;
    for (ranklab_message *message = link->oldest; message; message = message->arrival.newer) {
        struct envelope *envelope = envelope_of(message);
        const struct pair_entry *kept =
            pair_map_find(&engine->steps.unheld_due, envelope->serial, envelope->to);
        nanos unheld = kept ? (nanos)kept->number : envelope->due;
        nanos due = unheld > earliest ? unheld : earliest;
        earliest = faults_heal_time(engine, envelope->from, envelope->to, due);
        if (earliest > envelope->due && envelope->kind == ENVELOPE_DATA)
            event_of_message(engine, EVENT_FAULT, FAULT_PARTITION, envelope, NULL, 0);
        envelope->due = earliest;
        if (earliest != due)
            link->held_until = earliest;
        if (earliest != unheld)
            keep_unheld_due(engine, envelope, unheld);
    }
}

void links_retime(struct engine *engine)
{
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&engine->links, entry));) {
        struct link *link = entry->pointer;
        nanos before = envelope_of(link->oldest)->due;
        retime(engine, link);
        if (envelope_of(link->oldest)->due == before)
            continue;
        timers_cancel(&engine->timers, &link->timer);
        arm_for_oldest(engine, link);
    }
}

const struct envelope *links_awaited_by(struct timer *timer)
{
    return timer->fire == release_oldest ? envelope_of(TIMER_OWNER(timer, struct link)->oldest)
                                         : NULL;
}

void links_free(struct engine *engine)
{
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&engine->links, entry));) {
        const struct link *link = entry->pointer;
        for (ranklab_message *message = link->oldest, *next; message; message = next) {
            next = message->arrival.newer;
            ranklab_message_free(message);
        }
    }
    pair_map_free_values(&engine->links);
    for (struct link *link = engine->spare_links, *next; link; link = next) {
        next = link->next_spare;
        free(link);
    }
}
