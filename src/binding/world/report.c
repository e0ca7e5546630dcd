/* What an engine can tell about its ranks, as plain tables. */
#include "binding/arguments.h"
#include "engine/events.h"
#include "engine/match/abandoned_receives.h"
#include "engine/net/faults.h"
#include "engine/net/links.h"
#include "engine/warnings.h"
#include "engine_handle.h"
#include "host/event_tables.h"
#include "host/fields.h"
#include "host/raise.h"

/* Unread messages that are listed, for each excuse and for none. All are counted. */
enum { MOST_UNREAD = 100000 };

static const char *const STATE_NAMES[] = {"absent", "unstarted", "ready",  "running", "parked",
                                          "paused", "returned",  "failed", "crashed", "left"};

void engine_push_message(lua_State *L, const ranklab_message *message)
{
    const struct envelope *envelope = envelope_of(message);
    bool collective = envelope->flags & ENVELOPE_COLLECTIVE;
    lua_createtable(L, 0, 8);
    set_integer(L, "from", envelope->from);
    set_integer(L, "to", envelope->to);
    set_integer(L, "bytes", (lua_Integer)message->length);
    set_integer(L, "site", (lua_Integer)envelope->where);
    set_integer(L, "serial", envelope->serial);
    set_flag(L, "collective", collective);
    set_flag(L, "grouped", !collective && envelope->context);
    if (!collective && envelope->context)
        set_integer(L, "context", (lua_Integer)envelope->context);
    if (!collective)
        set_integer(L, "tag", (lua_Integer)envelope->tag);
}

/* Why a message that nobody read is no error. */
enum excuse { NO_EXCUSE, HELD, COLLECTIVE, DUPLICATE, GIVEN_UP, FROM_DAEMON, TO_DAEMON, EXCUSES };

static const char *const EXCUSE_NAMES[] = {NULL,       "held",   "collective", "duplicate",
                                           "given_up", "daemon", "to_daemon"};

static enum excuse excuse_for(struct rank *rank, const ranklab_message *message)
{
    const struct envelope *envelope = envelope_of(message);
    if (envelope->due == NEVER)
        return HELD;
    if (envelope->flags & ENVELOPE_COLLECTIVE)
        return COLLECTIVE;
    if (rank->daemon)
        return TO_DAEMON;
    if (envelope->flags & ENVELOPE_DUPLICATE)
        return DUPLICATE;
    if (rank->engine->steps.phase != STEP_BETWEEN && abandoned_receives_excuse(rank, message))
        return GIVEN_UP;
    return envelope->flags & ENVELOPE_FROM_DAEMON ? FROM_DAEMON : NO_EXCUSE;
}

struct unread {
    int lists[2]; /* stack indexes: unread, excused */
    lua_Integer counts[EXCUSES];
};

static void add_unread(lua_State *L, struct unread *unread, struct rank *rank,
                       const ranklab_message *message)
{
    const struct envelope *envelope = envelope_of(message);
    if (!envelope_is_mail(envelope) || rank_is_dead(rank))
        return;
    /* A daemon's mail serves only to explain its wait. */
    if (rank->daemon && rank->state != RANK_PARKED)
        return;
    enum excuse excuse = excuse_for(rank, message);
    /* A rank that ran answers for its collectives through their logs. */
    if (excuse == COLLECTIVE && rank->state != RANK_ABSENT)
        return;
    if (++unread->counts[excuse] > MOST_UNREAD)
        return;
    int list = unread->lists[excuse != NO_EXCUSE];
    engine_push_message(L, message);
    set_text(L, "excuse", EXCUSE_NAMES[excuse]);
    lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1);
}

/* Uses up the abandoned receives, so it is right only once. */
static void set_unread(lua_State *L, struct engine *engine)
{
    int report = lua_gettop(L);
    struct unread unread = {.lists = {report + 1, report + 2}};
    lua_newtable(L);
    lua_newtable(L);
    for (uint32_t at = 0; at < engine->count; at++) {
        struct rank *rank = &engine->ranks[at];
        for (ranklab_message *message = rank->inbox.oldest; message;
             message = message->arrival.newer)
            add_unread(L, &unread, rank, message);
    }
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&engine->links, entry));) {
        struct rank *rank = engine_rank(engine, (uint32_t)entry->second);
        for (ranklab_message *message = ((struct link *)entry->pointer)->oldest; message;
             message = message->arrival.newer)
            add_unread(L, &unread, rank, message);
    }
    lua_setfield(L, report, "excused");
    lua_setfield(L, report, "unread");
    set_integer(L, "unread_count", unread.counts[NO_EXCUSE]);
    lua_newtable(L);
    for (enum excuse excuse = HELD; excuse < EXCUSES; excuse++) {
        if (unread.counts[excuse] > MOST_UNREAD)
            set_integer(L, EXCUSE_NAMES[excuse], unread.counts[excuse] - MOST_UNREAD);
    }
    lua_setfield(L, report, "unlisted_excused");
}

static const char *const WARNING_NAMES[] = {
    "stale_message",  "unwaited_request",  "dropped",      "busy_daemon",
    "unordered_keys", "unwaited_wildcard", "unwaited_task"};

static void push_warnings(lua_State *L, struct engine *engine)
{
    lua_newtable(L);
    lua_Integer count = 0;
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&engine->warnings, entry));) {
        const struct warning *warning = entry->pointer;
        if (!warning)
            continue;
        lua_createtable(L, 0, 7);
        set_text(L, "kind", WARNING_NAMES[warning->kind]);
        set_integer(L, "rank", warning->rank);
        set_integer(L, "peer", warning->peer);
        set_integer(L, "tag", (lua_Integer)warning->tag);
        set_integer(L, "site", (lua_Integer)warning->where);
        set_integer(L, "other_site", (lua_Integer)warning->other);
        set_integer(L, "count", (lua_Integer)warning->count);
        lua_rawseti(L, -2, ++count);
    }
}

void push_status(lua_State *L, struct rank_status *entry)
{
    uint64_t summary = atomic_load(&entry->summary);
    enum activity activity = summary & ACTIVITY_MASK;
    lua_createtable(L, 0, 4);
    set_text(L, "activity", ACTIVITY_NAMES[activity]);
    set_integer(L, "site", (lua_Integer)atomic_load(&entry->where));
    uint64_t mark = atomic_load(&entry->mark);
    if (mark)
        set_integer(L, "mark", (lua_Integer)mark);
    if (summary & NAMES_PEER)
        set_integer(L, "peer", (lua_Integer)(summary >> PEER_SHIFT));
    if ((summary & NAMES_TAG) && activity != ACTIVITY_COLLECTIVE)
        set_integer(L, "tag", (lua_Integer)atomic_load(&entry->tag));
}

static void set_polls(lua_State *L, const struct polls *polls)
{
    lua_createtable(L, 0, 8);
    set_text(L, "activity", ACTIVITY_NAMES[polls->activity]);
    set_integer(L, "site", (lua_Integer)polls->where);
    set_number(L, "first", nanos_to_seconds(polls->first));
    set_number(L, "last", nanos_to_seconds(polls->last));
    if (polls->asked)
        set_number(L, "asked", nanos_to_seconds(polls->asked));
    if (polls->match.context)
        set_integer(L, "context", (lua_Integer)polls->match.context);
    set_flag(L, "overtime", polls->overtime);
    set_flag(L, "grouped", polls->match.context != 0);
    if (!polls->match.any_source)
        set_integer(L, "peer", polls->match.source);
    if (!polls->match.any_tag)
        set_integer(L, "tag", (lua_Integer)polls->match.tag);
    lua_setfield(L, -2, "polls");
}

void engine_push_rank(lua_State *L, struct rank *rank)
{
    push_status(L, rank->entry);
    set_text(L, "state", STATE_NAMES[rank->state]);
    set_flag(L, "daemon", rank->daemon);
    set_flag(L, "late", rank->late);
    set_flag(L, "gave_up", rank->gave_up);
    set_flag(L, "restarting", rank->restarting);
    set_flag(L, "timed", rank->timer.slot);
    set_flag(L, "has_deadline", rank->state == RANK_PARKED && rank->wait.deadline != NEVER);
    if (rank->wait.match.context && rank->wait.activity != ACTIVITY_COLLECTIVE) {
        set_flag(L, "grouped", true);
        set_integer(L, "context", (lua_Integer)rank->wait.match.context);
    }
    if (rank->owner->lost_peer != NOBODY)
        set_integer(L, "lost_peer", rank->owner->lost_peer);
    if (rank->newest_request)
        engine_set_requests(L, rank);
}

/* rank(id) is the status table's entry, with `state`, `daemon`, `late`, `timed`, `lost_peer` and
 * `requests`. Asked by one of the rank's tasks, it is the task's. */
static int describe_rank(lua_State *L)
{
    struct engine *engine = engine_check(L);
    struct rank *rank = engine_check_rank(L, engine, 2);
    engine_push_rank(L, engine->current && engine->current->owner == rank ? engine->current : rank);
    return 1;
}

/* Ranks that returned are left out, since in a large world that is all of them. */
static void set_ranks(lua_State *L, struct engine *engine)
{
    lua_newtable(L);
    for (uint32_t at = 0; at < engine->count; at++) {
        struct rank *rank = &engine->ranks[at];
        if (rank->faulted && engine->steps.phase != STEP_BETWEEN)
            faults_retire(rank);
        if (rank->state == RANK_RETURNED)
            continue;
        engine_push_rank(L, rank);
        if (rank->polls.last > rank->polls.first)
            set_polls(L, &rank->polls);
        lua_rawseti(L, -2, rank->id);
    }
    lua_setfield(L, -2, "ranks");
}

static void set_matched_faults(lua_State *L, const struct faults *faults)
{
    lua_newtable(L);
    for (size_t at = 0; faults && at < faults->list.count; at++) {
        lua_pushboolean(L, faults->list.items[at]->matched);
        lua_rawseti(L, -2, (lua_Integer)at + 1);
    }
    lua_setfield(L, -2, "matched");
    if (!faults)
        return;
    lua_newtable(L);
    for (size_t at = 0; at < faults->list.count; at++) {
        const struct fault *fault = faults->list.items[at];
        lua_pushboolean(L, fault->kind < FAULT_PARTITION ? fault->struck : fault->matched);
        lua_rawseti(L, -2, (lua_Integer)at + 1);
    }
    lua_setfield(L, -2, "struck");
}

/* Call it once, when the world has stopped. Between steps it changes nothing. */
static int final_report(lua_State *L)
{
    struct engine *engine = engine_check(L);
    lua_createtable(L, 0, 16);
    set_number(L, "time", nanos_to_seconds(engine_now(engine)));
    set_flag(L, "seeded", engine->drew_from_seed);
    set_ranks(L, engine);
    set_unread(L, engine);
    set_matched_faults(L, engine->faults);
    push_warnings(L, engine);
    lua_setfield(L, -2, "warnings");
    if (engine->failed) {
        error_push_library(L, &engine->failure);
        lua_setfield(L, -2, "failure");
    }
    return 1;
}

static int push_mail(lua_State *L, const ranklab_message *message, lua_Integer most)
{
    lua_newtable(L);
    for (lua_Integer count = 0; message && count < most; message = message->arrival.newer) {
        if (!envelope_is_mail(envelope_of(message)))
            continue;
        engine_push_message(L, message);
        lua_rawseti(L, -2, ++count);
    }
    return 1;
}

/* mail(rank, most) lists the oldest messages in its inbox. */
static int mail(lua_State *L)
{
    const struct rank *rank = engine_check_rank(L, engine_check(L), 2);
    return push_mail(L, rank->inbox.oldest, luaL_checkinteger(L, 3));
}

/* inbound(rank, peer, most) lists the oldest that are on their way to it from the peer. */
static int inbound(lua_State *L)
{
    struct engine *engine = engine_check(L);
    const struct rank *rank = engine_check_rank(L, engine, 2);
    uint32_t peer = check_rank(L, 3, "peer", engine->size);
    const struct pair_entry *entry = pair_map_find(&engine->links, peer, rank->id);
    const struct link *link = entry ? entry->pointer : NULL;
    return push_mail(L, link ? link->oldest : NULL, luaL_checkinteger(L, 4));
}

/* events(after) returns those still kept, and how many there ever were. */
static int events(lua_State *L)
{
    struct engine *engine = engine_check(L);
    events_push(L, engine, (uint64_t)luaL_optinteger(L, 2, 0));
    lua_pushinteger(L, (lua_Integer)engine->history.count);
    return 2;
}

static int progress(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)engine_check(L)->progress);
    return 1;
}

static int has_failed(lua_State *L)
{
    lua_pushboolean(L, engine_check(L)->failed);
    return 1;
}

const luaL_Reg REPORT_METHODS[] = {
    {"failed", has_failed}, {"rank", describe_rank}, {"report", final_report}, {"mail", mail},
    {"inbound", inbound},   {"events", events},      {"progress", progress},   {NULL, NULL}};
