/* Requests as scripts see them, and the calls that wait for them.
 *
 * A request that has been waited for gives the same answer again, which its user values keep. */
#include "binding/arguments.h"
#include "host/fields.h"
#include "host/raise.h"
#include "view.h"
#include "waiting.h"

#include <math.h>
#include <string.h>

static const char METATABLE[] = "ranklab.request";

struct request *request_push(lua_State *L, struct rank *rank, size_t size, struct request request)
{
    struct request *made = memset(lua_newuserdatauv(L, size, 2), 0, size);
    *made = request;
    made->where = rank->where;
    luaL_setmetatable(L, METATABLE);
    lua_rawgeti(L, LUA_REGISTRYINDEX, host_of(rank->engine)->anchors);
    lua_pushvalue(L, -2);
    lua_rawsetp(L, -2, made);
    lua_pop(L, 1);
    if (!requests_open(rank, made))
        raise_kind(L, "no_memory", "no memory for a request");
    return made;
}

static bool is_own(const struct request *request, const struct rank *rank)
{
    return request->rank == rank && request->life == rank->restarts;
}

static struct request *check_request(lua_State *L, int index, const struct rank *rank,
                                     const char *name, const char *wanted)
{
    struct request *request = luaL_testudata(L, index, METATABLE);
    if (!request)
        raise_argument(L, index, name, wanted);
    if (!is_own(request, rank))
        raise_kind(L, "invalid_argument",
                   "%s is another rank's request; only the rank that made one can use it", name);
    return request;
}

static struct request *check_self(lua_State *L, struct rank **rank)
{
    *rank = view_running_rank(L);
    struct request *request =
        check_request(L, 1, *rank, "the first argument", "a request (call methods with a colon)");
    host_set_site(*rank, site_find(L, 1));
    return request;
}

/* Moves the message in hand, if any, into the request on top of the stack. */
static void keep_message(lua_State *L, struct rank *rank)
{
    const ranklab_message *message = rank->engine->in_hand;
    if (!message)
        return;
    struct request *request = lua_touserdata(L, -1);
    request->posting.source = message->source;
    request->posting.tag = message->tag;
    request->origin = envelope_of(message)->where;
    lua_pushlstring(L, (const char *)message->data, message->length);
    lua_setiuservalue(L, -2, REQUEST_RESULT);
    receive_drop(rank->engine);
}

/* A task's list holds what `pcall` gave. */
static int unpack_results(lua_State *L)
{
    int list = lua_gettop(L), count = (int)field_integer(L, list, "n", 0);
    luaL_checkstack(L, count, "too many results");
    for (int at = 1; at <= count; at++)
        lua_rawgeti(L, list, at);
    if (!lua_toboolean(L, list + 1)) {
        lua_pushboolean(L, true);
        lua_setfield(L, list, "raised");
        lua_error(L);
    }
    lua_rotate(L, list, -2);
    lua_pop(L, 2);
    return count - 1;
}

/* Replaces the closed request on top of the stack with what its wait returns. */
static int push_answer(lua_State *L)
{
    const struct request *request = lua_touserdata(L, -1);
    int index = lua_gettop(L), results = lua_getiuservalue(L, index, REQUEST_RESULT) != LUA_TNIL;
    if (request->kind == REQUEST_TASK) {
        lua_remove(L, index);
        return unpack_results(L);
    }
    running_host->origin = request->origin;
    if (results && lua_getiuservalue(L, index, REQUEST_DETAIL) == LUA_TTABLE) {
        lua_pushinteger(L, view_from_world(view_at(L, index + 2), request->posting.source));
        lua_pushinteger(L, (lua_Integer)request->posting.tag);
        lua_remove(L, index + 2);
        results = 3;
    }
    lua_settop(L, index + results);
    lua_remove(L, index);
    return results;
}

static int raise_failed_wait(lua_State *L, struct rank *rank, enum receive_outcome outcome)
{
    push_wait_error(L, rank, outcome);
    if (rank->wait.count && rank->wait.request)
        set_integer(L, "index", (lua_Integer)rank->wait.index + 1);
    rank->wait.count = 0;
    finish_call(L, rank);
    return lua_error(L);
}

/* The request is on top of the stack. */
static int continue_wait(lua_State *L, int status, lua_KContext context)
{
    struct rank *rank = current_rank();
    bool is_test = rank->wait.activity == ACTIVITY_TEST;
    enum receive_outcome outcome = try_wait(L, rank, status);
    if (outcome == RECEIVE_MUST_PARK)
        return parking_wait(L, rank, context, continue_wait);
    if (outcome == RECEIVE_PEER_LOST || (outcome == RECEIVE_TIMED_OUT && !is_test)) {
        /* Nobody else has the request of a blocking send. */
        struct request *own = rank->wait.activity == ACTIVITY_SSEND ? rank->wait.request : NULL;
        if (!own)
            return raise_failed_wait(L, rank, outcome);
        push_wait_error(L, rank, outcome);
        requests_close(own);
        finish_call(L, rank);
        return lua_error(L);
    }
    rank_set_waiting(rank, false);
    if (outcome == RECEIVE_DONE)
        keep_message(L, rank);
    finish_call(L, rank);
    if (is_test) {
        lua_pushboolean(L, outcome == RECEIVE_DONE);
        if (outcome != RECEIVE_DONE)
            return 1;
        lua_insert(L, -2);
    }
    return is_test + push_answer(L);
}

int request_await(lua_State *L, struct rank *rank, struct request *request, enum activity activity,
                  double timeout)
{
    rank->wait = (struct wait){
        .match = request->match, .request = request, .timeout = timeout, .activity = activity};
    receive_begin(rank);
    return continue_wait(L, LUA_OK, 0);
}

static int request_wait(lua_State *L)
{
    struct rank *rank = NULL;
    struct request *request = check_self(L, &rank);
    double timeout = optional_seconds(L, 2, "timeout", request->timeout);
    lua_settop(L, 1);
    if (!request->open)
        return push_answer(L);
    offer_crash(L, rank, ACTIVITY_WAIT);
    return request_await(L, rank, request, ACTIVITY_WAIT, timeout);
}

static int request_test(lua_State *L)
{
    struct rank *rank = NULL;
    struct request *request = check_self(L, &rank);
    lua_settop(L, 1);
    offer_crash(L, rank, ACTIVITY_TEST);
    return request_await(L, rank, request, ACTIVITY_TEST, 0);
}

/* Only a timekeeper makes it park, to decide whether the message has come. */
static int continue_cancel(lua_State *L, int status, lua_KContext context)
{
    struct rank *rank = current_rank();
    struct request *request = lua_touserdata(L, 1);
    enum receive_outcome outcome = try_wait(L, rank, status);
    if (outcome == RECEIVE_MUST_PARK)
        return parking_wait(L, rank, context, continue_cancel);
    rank_set_waiting(rank, false);
    if (outcome != RECEIVE_DONE) {
        requests_note_event(request, EVENT_CANCEL);
        if (rank->engine->strategy->timekeeper)
            rank->engine->strategy->timekeeper->cancel(request);
        if (request->open)
            requests_close(request);
        request->complete = true;
    }
    finish_call(L, rank);
    lua_pushboolean(L, outcome != RECEIVE_DONE);
    return 1;
}

static int request_cancel(lua_State *L)
{
    struct rank *rank = NULL;
    struct request *request = check_self(L, &rank);
    if (!request->open || request->kind != REQUEST_RECEIVE) {
        lua_pushboolean(L, false);
        return 1;
    }
    rank->wait = (struct wait){
        .match = request->match, .request = request, .activity = ACTIVITY_CANCEL, .peeks = true};
    receive_begin(rank);
    return continue_cancel(L, LUA_OK, 0);
}

/* The stack of a wait for several. The list is a copy, which the script cannot change. */
enum { LIST = 2, POINTERS = 3, RESULTS = 4 };

/* Others see it as a wait for their peer, if the requests have but one. */
static struct match common_match(struct request *const *requests, uint32_t count)
{
    struct match match = requests[0]->match;
    for (uint32_t at = 1; at < count; at++) {
        const struct match *other = &requests[at]->match;
        match.any_source |= other->any_source || other->source != match.source;
        match.any_tag |= other->any_tag || other->tag != match.tag;
        match.context = other->context == match.context ? match.context : 0;
    }
    return match;
}

static struct rank *begin_wait_for_list(lua_State *L, enum activity activity)
{
    const struct view *view = NULL;
    struct rank *rank = view_enter(L, &view);
    double timeout = optional_seconds(L, 3, "timeout", view_timeout(view, rank));
    if (!lua_istable(L, 2))
        raise_argument(L, 2, "requests", "a list of requests");
    lua_settop(L, 2);
    uint32_t count = 0;
    for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1))
        count++;
    if (!count && activity == ACTIVITY_WAIT_ANY)
        raise_kind(L, "invalid_argument", "wait_any needs at least one request; the list is empty");
    struct request **requests = lua_newuserdatauv(L, count * sizeof(void *), 0);
    lua_createtable(L, (int)count, 0);
    for (uint32_t at = 0; at < count; at++) {
        lua_rawgeti(L, 2, (lua_Integer)at + 1);
        requests[at] = luaL_testudata(L, -1, METATABLE);
        if (!requests[at] || !is_own(requests[at], rank)) {
            const char *name = lua_pushfstring(L, "requests[%d]", (int)at + 1);
            requests[at] = check_request(L, lua_gettop(L) - 1, rank, name,
                                         "a request, in a list with no holes");
        }
        lua_rawseti(L, -2, (lua_Integer)at + 1);
    }
    lua_replace(L, LIST);
    if (!count)
        return NULL;
    offer_crash(L, rank, activity);
    rank->wait = (struct wait){.match = common_match(requests, count),
                               .listed = requests,
                               .count = count,
                               .timeout = timeout,
                               .activity = activity};
    if (activity == ACTIVITY_WAIT_ALL)
        receive_turn_to(rank, 0);
    receive_begin(rank);
    return rank;
}

static int continue_wait_any(lua_State *L, int status, lua_KContext context)
{
    struct rank *rank = current_rank();
    enum receive_outcome outcome = try_wait(L, rank, status);
    if (outcome == RECEIVE_MUST_PARK)
        return parking_wait(L, rank, context, continue_wait_any);
    if (outcome != RECEIVE_DONE)
        return raise_failed_wait(L, rank, outcome);
    rank->wait.count = 0;
    lua_pushinteger(L, (lua_Integer)rank->wait.index + 1);
    lua_rawgeti(L, LIST, (lua_Integer)rank->wait.index + 1);
    keep_message(L, rank);
    finish_call(L, rank);
    return 1 + push_answer(L);
}

static int rank_wait_any(lua_State *L)
{
    begin_wait_for_list(L, ACTIVITY_WAIT_ANY);
    return continue_wait_any(L, LUA_OK, 0);
}

static int continue_wait_all(lua_State *L, int status, lua_KContext context)
{
    struct rank *rank = current_rank();
    for (uint32_t count = rank->wait.count;; status = LUA_OK) {
        enum receive_outcome outcome = try_wait(L, rank, status);
        if (outcome == RECEIVE_MUST_PARK)
            return parking_wait(L, rank, context, continue_wait_all);
        if (outcome != RECEIVE_DONE)
            return raise_failed_wait(L, rank, outcome);
        uint32_t next = rank->wait.index + 1;
        rank->wait.count = 0; /* a task's error may end the wait here */
        lua_rawgeti(L, LIST, next);
        keep_message(L, rank);
        finish_call(L, rank);
        push_answer(L);
        lua_settop(L, RESULTS + 1);
        lua_rawseti(L, RESULTS, next);
        if (next == count)
            return 1;
        rank->wait.count = count;
        receive_turn_to(rank, next);
    }
}

static int rank_wait_all(lua_State *L)
{
    bool waits = begin_wait_for_list(L, ACTIVITY_WAIT_ALL);
    lua_newtable(L);
    return waits ? continue_wait_all(L, LUA_OK, 0) : 1;
}

/* start_task(fn, site, detail, after, must_end) */
static int start_task(lua_State *L)
{
    struct rank *rank = view_running_rank(L);
    luaL_checktype(L, 1, LUA_TFUNCTION);
    host_set_site(rank, (site)luaL_checkinteger(L, 2));
    lua_settop(L, 5);
    struct task *after =
        lua_isnil(L, 4) ? NULL : (struct task *)check_request(L, 4, rank, "after", "a task");
    luaL_argcheck(L, !after || (after->request.kind == REQUEST_TASK && !after->successor), 4,
                  "not the last task of a queue");
    struct request request = {.match = {.any_source = true, .any_tag = true},
                              .call = "task",
                              .timeout = INFINITY,
                              .kind = REQUEST_TASK};
    struct task *task = (struct task *)request_push(L, rank, sizeof(struct lua_task), request);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, REQUEST_RESULT);
    lua_pushvalue(L, 3);
    lua_setiuservalue(L, -2, REQUEST_DETAIL);
    task->must_end = lua_toboolean(L, 5);
    task_add(task, after);
    return 1;
}

/* Returns the request of the task that is running, or nothing in a rank's own code. */
static int current_task(lua_State *L)
{
    const struct rank *rank = calling_rank(L);
    if (!rank || !rank_is_task(rank))
        return 0;
    host_push_request(running_host, L, &task_of(rank)->request);
    return 1;
}

static int excuse(lua_State *L)
{
    check_request(L, 1, view_running_rank(L), "request", "a request")->excused = true;
    return 0;
}

void request_define(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"wait", request_wait}, {"test", request_test}, {"cancel", request_cancel}, {NULL, NULL}};
    luaL_newmetatable(L, METATABLE);
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    set_text(L, "__uncopyable", "a request");
    set_text(L, "__metatable", METATABLE);
    lua_pop(L, 1);
}

const luaL_Reg REQUEST_METHODS[] = {
    {"wait_any", rank_wait_any}, {"wait_all", rank_wait_all}, {NULL, NULL}};
const luaL_Reg REQUEST_PRIMITIVES[] = {
    {"start_task", start_task}, {"current_task", current_task}, {"excuse", excuse}, {NULL, NULL}};
