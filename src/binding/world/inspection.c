/* What the debugger needs of an engine: to look inside it, and to change it by hand.
 *
 * Changes are for the simulator, from the `event` and `line` hooks or before the run. */
#include "binding/arguments.h"
#include "engine/events.h"
#include "engine/explore/schedule.h"
#include "engine/match/requests.h"
#include "engine/net/faults.h"
#include "engine/net/links.h"
#include "engine/net/send.h"
#include "engine/ranks.h"
#include "engine/warnings.h"
#include "engine_handle.h"
#include "host/fields.h"
#include "host/preempt.h"

enum { PAYLOAD_SHOWN = 256 };

static void push_thread(lua_State *L, lua_State *thread)
{
    luaL_argcheck(L, lua_checkstack(thread, 1), 2, "its stack is full");
    lua_pushthread(thread);
    lua_xmove(thread, L, 1);
}

/* threads(rank) returns its coroutine and the one that it is in, or nothing. */
static int threads(lua_State *L)
{
    const struct coroutine *own = coroutine_of(engine_check_rank(L, engine_check(L), 2));
    if (!own->thread)
        return 0;
    push_thread(L, own->thread);
    push_thread(L, own->innermost);
    return 2;
}

/* aside(fn, ...) is pcall with no rank current, so that `fn` cannot act as one. */
static int aside(lua_State *L)
{
    struct engine *engine = engine_check(L);
    luaL_checktype(L, 2, LUA_TFUNCTION);
    struct rank *current = engine->current;
    engine->current = NULL;
    int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0);
    engine->current = current;
    luaL_checkstack(L, 1, "too many results");
    lua_pushboolean(L, status == LUA_OK);
    lua_replace(L, 1);
    return lua_gettop(L);
}

static int in_overtime(lua_State *L)
{
    lua_pushboolean(L, control_phase(engine_check(L)->control) != PHASE_NORMAL);
    return 1;
}

/* Returns true to end the walk, and may then free the message. */
typedef bool visitor(struct engine *engine, ranklab_message *message, bool in_flight, void *data);

static bool walk_chain(struct engine *engine, ranklab_message *message, bool in_flight,
                       visitor *visit, void *data)
{
    for (; message; message = message->arrival.newer) {
        if (envelope_is_mail(envelope_of(message)) && visit(engine, message, in_flight, data))
            return true;
    }
    return false;
}

static bool walk_messages(struct engine *engine, visitor *visit, void *data)
{
    for (uint32_t at = 0; at < engine->count; at++) {
        if (walk_chain(engine, engine->ranks[at].inbox.oldest, false, visit, data))
            return true;
    }
    for (struct pair_entry *entry = NULL; (entry = pair_map_next(&engine->links, entry));) {
        if (walk_chain(engine, ((struct link *)entry->pointer)->oldest, true, visit, data))
            return true;
    }
    return false;
}

struct listing {
    lua_State *L;
    lua_Integer rank; /* -1: any */
    lua_Integer most, count;
};

static bool list_message(struct engine *engine, ranklab_message *message, bool in_flight,
                         void *data)
{
    (void)engine;
    struct listing *listing = data;
    lua_State *L = listing->L;
    const struct envelope *envelope = envelope_of(message);
    if ((listing->rank >= 0 && listing->rank != envelope->to) || ++listing->count > listing->most)
        return false;
    engine_push_message(L, message);
    set_flag(L, "in_flight", in_flight);
    if (in_flight && envelope->due != NEVER)
        set_number(L, "due", nanos_to_seconds(envelope->due));
    size_t shown = message->length < PAYLOAD_SHOWN ? message->length : PAYLOAD_SHOWN;
    lua_pushlstring(L, (const char *)message->data, shown);
    lua_setfield(L, -2, "preview");
    lua_rawseti(L, -2, listing->count);
    return false;
}

/* messages(most, rank?) lists those in inboxes and in flight, and says how many there are. */
static int messages(lua_State *L)
{
    struct engine *engine = engine_check(L);
    struct listing listing = {L, luaL_optinteger(L, 3, -1), luaL_checkinteger(L, 2), 0};
    lua_newtable(L);
    walk_messages(engine, list_message, &listing);
    lua_pushinteger(L, listing.count);
    return 2;
}

static struct engine *check_simulator(lua_State *L)
{
    struct engine *engine = engine_check(L);
    luaL_argcheck(L, engine->settings.virtual_time, 1, "only the simulator can be changed");
    return engine;
}

/* Answers true. A recording knows each answer by what it is about, and so outlasts a change.
 * The first version of tokens knows it only by its position. */
static int changed(lua_State *L, struct engine *engine)
{
    if (engine->schedule && engine->schedule->mode == MODE_VERSION_1)
        schedule_forget_rest(engine->schedule);
    lua_pushboolean(L, true);
    return 1;
}

/* inject(from, to, tag, payload, site) returns false if the sender is dead. */
static int inject(lua_State *L)
{
    struct engine *engine = check_simulator(L);
    struct rank *rank = engine_check_rank(L, engine, 2);
    struct envelope envelope = {.to = engine_check_rank(L, engine, 3)->id,
                                .tag = (uint64_t)luaL_checkinteger(L, 4),
                                .where = (site)luaL_checkinteger(L, 6)};
    size_t length = 0;
    const char *payload = luaL_checklstring(L, 5, &length);
    if (rank_is_dead(rank))
        return 0;
    send_by_hand(rank, &envelope, payload, length);
    return changed(L, engine);
}

struct dropping {
    lua_Integer serial;
    site where;
};

static bool drop_if_numbered(struct engine *engine, ranklab_message *message, bool in_flight,
                             void *data)
{
    const struct dropping *dropping = data;
    const struct envelope *envelope = envelope_of(message);
    if (envelope->serial != dropping->serial)
        return false;
    if (in_flight)
        links_withdraw(engine, message);
    else
        mailbox_remove(&engine_rank(engine, envelope->to)->inbox, message);
    event_of_message(engine, EVENT_FAULT, FAULT_DROP, envelope, message->data, message->length);
    warning_add(engine, (struct warning){.kind = WARNING_DROPPED,
                                         .rank = envelope->from,
                                         .peer = envelope->to,
                                         .tag = envelope->tag,
                                         .where = envelope->where,
                                         .other = dropping->where});
    requests_note_loss(engine, envelope);
    links_free_message(engine, message);
    return true;
}

/* drop(serial, site) returns whether there was such a message. */
static int drop(lua_State *L)
{
    struct engine *engine = check_simulator(L);
    struct dropping dropping = {luaL_checkinteger(L, 2), (site)luaL_checkinteger(L, 3)};
    return walk_messages(engine, drop_if_numbered, &dropping) ? changed(L, engine) : 0;
}

/* crash(rank) returns whether it was alive, or yet to start. */
static int crash(lua_State *L)
{
    struct engine *engine = check_simulator(L);
    struct rank *rank = engine_check_rank(L, engine, 2);
    if (rank->state == RANK_ABSENT || rank->state == RANK_RETURNED || rank_is_dead(rank))
        return 0;
    rank_crash(rank, NEVER);
    return changed(L, engine);
}

/* note_edit(rank, text, site) */
static int note_edit(lua_State *L)
{
    struct rank *rank = engine_check_rank(L, engine_check(L), 2);
    size_t length = 0;
    const char *text = luaL_checklstring(L, 3, &length);
    event_with_text(rank, EVENT_EDIT, (site)luaL_optinteger(L, 4, NO_SITE), text, length);
    return changed(L, rank->engine);
}

/* Ends the run before any rank takes another step. */
static int abandon(lua_State *L)
{
    const ranklab_error error = {.kind = RANKLAB_IO,
                                 .rank = RANKLAB_NO_RANK,
                                 .peer = RANKLAB_NO_RANK,
                                 .message = "the debugger left this run"};
    engine_fail(engine_check(L), &error);
    return 0;
}

const luaL_Reg INSPECTION_METHODS[] = {{"threads", threads},
                                       {"aside", aside},
                                       {"in_overtime", in_overtime},
                                       {"messages", messages},
                                       {"inject", inject},
                                       {"drop", drop},
                                       {"crash", crash},
                                       {"abandon", abandon},
                                       {"note_edit", note_edit},
                                       {NULL, NULL}};
