#include "parking.h"

#include "coverage.h"
#include "engine/run_queue.h"
#include "preempt.h"
#include "raise.h"

#include <lauxlib.h>

int parking_wait(lua_State *L, struct rank *rank, lua_KContext context, lua_KFunction resume)
{
    if (!parking_possible(L)) {
        rank->wait.count = 0; /* the list goes with the stack */
        raise_kind(L, "unsupported",
                   "rank %d cannot wait here: Lua cannot suspend a function that table.sort, "
                   "string.gsub, require or another C function called, or a __close method "
                   "that me:leave or coroutine.close runs; wait before or after it",
                   (int)rank->id);
    }
    rank_park(rank);
    running_host->parking = true;
    return lua_yieldk(L, 0, context, resume);
}

int parking_rest(lua_State *L, struct rank *rank, nanos span)
{
    if (!parking_possible(L))
        return 0;
    rank_rest(rank, span);
    running_host->parking = true;
    return lua_yield(L, 0);
}

/* Where Lua cannot yield, an error unwinds to where it can, and the hook tries again. */
int parking_halt(lua_State *L)
{
    if (parking_possible(L)) {
        running_host->parking = true;
        return lua_yield(L, 0);
    }
    preempt_arm(running_host->preempt, L);
    lua_pushliteral(L, "the rank has been stopped");
    return lua_error(L);
}

/* A prime, so that a loop is not always interrupted at the same place. */
enum { COUNTED_TURN = 10007 };

static int resting_mask(const struct engine *engine)
{
    return engine->history.observing || coverage_address() ? LUA_MASKLINE : 0;
}

static void show_place(struct rank *rank, const char *hook_name, site where)
{
    if (where == NO_SITE || !host_push_hook(running_host, running_host->L, hook_name))
        return;
    lua_pushinteger(running_host->L, rank->id);
    lua_pushinteger(running_host->L, (lua_Integer)where);
    host_call_hook(running_host, 2);
}

/* Coverage's line events must not move the places at which a rank gives way. But Lua counts down
 * for them too, and so may step over the count of one that a signal has just set. */
static bool replaces_count(lua_State *L)
{
    return lua_gethookcount(L) == 1 && lua_status(L) != LUA_YIELD;
}

static void hook(lua_State *L, lua_Debug *frame)
{
    struct rank *rank = current_rank();
    if (!rank) {
        lua_sethook(L, NULL, 0, 0);
        return;
    }
    struct engine *engine = rank->engine;
    if (L == running_host->L)
        return;
    if (frame->event == LUA_HOOKLINE && !rank->halted)
        coverage_count(L, frame);
    if (frame->event == LUA_HOOKLINE && !engine->history.observing && !replaces_count(L))
        return;
    lua_getinfo(L, "Sl", frame);
    site where = site_of_frame(frame);
    if (frame->event == LUA_HOOKLINE && !rank->halted)
        show_place(rank, "line", where);
    if (!rank->halted &&
        (control_phase(&running_host->preempt->control) == PHASE_STOP || engine->failed)) {
        rank->halted = true;
        rank_set_waiting(rank, false);
        status_set_site(rank->entry, running_host->current->spoken_for
                                         ? running_host->current->spoken_for
                                         : site_find(L, 0));
        show_place(rank, "preempted", site_find(L, 0));
    }
    if (rank->halted) {
        parking_halt(L);
        return;
    }
    bool overdue =
        running_host->preempt->overdue || (running_host->counting && frame->event == LUA_HOOKCOUNT);
    /* ranklab's own Lua code shares state between ranks, so it is never sliced. */
    if (overdue && (where == NO_SITE || !parking_possible(L)))
        return;
    /* Setting a hook walks the whole stack, which is too much for every line. */
    if (!running_host->counting && lua_gethookmask(L) != resting_mask(engine))
        lua_sethook(L, hook, resting_mask(engine), 0);
    if (!overdue)
        return;
    rank_set_waiting(rank, false);
    status_set_site(rank->entry, where);
    show_place(rank, "preempted", where);
    /* The simulator slices only in overtime or when counting, and leaves the rank where it is. */
    if (!engine->settings.virtual_time)
        rank_make_ready(rank);
    running_host->parking = true;
    lua_yield(L, 0);
}

void parking_enter(struct rank *rank, lua_State *L)
{
    struct preempt *preempt = running_host->preempt;
    preempt->hook = hook;
    if (running_host->counting) {
        /* Setting the hook again would start its count again. */
        if (!preempt_spares(preempt, L) && lua_gethookcount(L) != COUNTED_TURN)
            lua_sethook(L, hook, resting_mask(rank->engine) | LUA_MASKCOUNT, COUNTED_TURN);
    } else if (rank->engine->history.observing || (coverage_address() && !lua_gethook(L))) {
        lua_sethook(L, hook, LUA_MASKLINE, 0);
    }
    preempt->running = L;
    bool slicing = preempt->overdue && !preempt_spares(preempt, L);
    if (rank->halted || slicing || control_phase(&preempt->control) == PHASE_STOP)
        preempt_arm(preempt, L);
}

static struct lone_rank *lone_rank;

void parking_follow(struct lone_rank *rank)
{
    lone_rank = rank;
}

/* Its address is the mark. */
static char leaving;

static int yield_both(lua_State *L)
{
    return lua_yield(L, 2);
}

static int never_resumed(lua_State *L, int status, lua_KContext context)
{
    (void)status, (void)context;
    return lua_error(L);
}

/* With the mark and the list on top of the stack. It yields under a pcall, because Lua would
 * keep a closing coroutine's message handler, even once its slot has been overwritten. */
static int pass_on_leaving(lua_State *L)
{
    *parking_hold(L) = false;
    lua_pushthread(L);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    lua_pushcfunction(L, yield_both);
    lua_insert(L, -3);
    return never_resumed(L, lua_pcallk(L, 2, 0, 0, 0, never_resumed), 0);
}

int parking_leave(lua_State *L)
{
    if (lone_rank ? lone_rank->unyieldable || !lua_isyieldable(L) : !parking_possible(L))
        raise_kind(L, "unsupported",
                   "a rank cannot leave here: it is leaving already, or Lua cannot suspend a "
                   "function that table.sort, string.gsub, require or another C function called");
    lua_pushlightuserdata(L, &leaving);
    lua_newtable(L);
    return pass_on_leaving(L);
}

bool parking_has_left(lua_State *coroutine, int results)
{
    return results == 2 && lua_touserdata(coroutine, -2) == &leaving;
}

/* Makes `L` the coroutine that a signal interrupts, and returns the one that was. That is
 * not always the caller, which may be a finalizer's thread that nothing keeps alive. */
static lua_State *switch_to(lua_State *L, int unyieldable)
{
    struct rank *rank = current_rank();
    lua_State *previous = NULL;
    if (rank) {
        previous = running_host->preempt->running;
        running_host->current->unyieldable += unyieldable;
        running_host->current->innermost = L;
        parking_enter(rank, L);
    } else if (lone_rank) {
        previous = lone_rank->running;
        lone_rank->running = L;
        lone_rank->unyieldable += unyieldable;
    }
    return previous;
}

/* Runs the coroutine's __close methods, and leaves any error on its stack. lua_resetthread
 * forgets how deep the C stack is, so methods that close other coroutines are counted here. */
static int reset(lua_State *L, lua_State *coroutine)
{
    enum { DEEPEST = 200 }; /* Lua's own limit on nested C calls */
    static _Thread_local int depth;
    if (depth == DEEPEST)
        luaL_error(L, "C stack overflow");
    lua_State *previous = switch_to(coroutine, 1);
    depth++;
    int status = lua_resetthread(coroutine);
    depth--;
    switch_to(previous, -1);
    return status;
}

static bool is_held(lua_State *coroutine)
{
    return *parking_hold(coroutine) && lua_status(coroutine) == LUA_YIELD;
}

enum style { AS_RESUME, AS_WRAP };

/* Closing the coroutine runs its __close methods, from which the rank may never return. */
static void announce_error(lua_State *L, lua_State *coroutine)
{
    if (!lua_checkstack(L, 3) || !lua_checkstack(coroutine, 1))
        return;
    int top = lua_gettop(L);
    if (lua_getfield(L, LUA_REGISTRYINDEX, PARKING_WRAP_WATCHER) == LUA_TFUNCTION) {
        lua_pushvalue(L, top);
        lua_pushthread(coroutine);
        lua_xmove(coroutine, L, 1);
        (void)lua_pcall(L, 2, 0, 0);
    }
    lua_settop(L, top);
}

static int report_error(lua_State *L, lua_State *coroutine, enum style style)
{
    if (style == AS_RESUME) {
        lua_pushboolean(L, false);
        lua_insert(L, -2);
        return 2;
    }
    int status = lua_status(coroutine);
    if (status != LUA_OK && status != LUA_YIELD) {
        if (status != LUA_ERRMEM)
            announce_error(L, coroutine);
        status = reset(L, coroutine);
        lua_xmove(coroutine, L, 1);
    }
    if (status != LUA_ERRMEM && lua_type(L, -1) == LUA_TSTRING) {
        luaL_where(L, 1);
        lua_insert(L, -2);
        lua_concat(L, 2);
    }
    return lua_error(L);
}

static int resume_again(lua_State *L, int status, lua_KContext style);

/* The coroutine is at index 1, and its arguments are on its own stack. */
static int resume_coroutine(lua_State *L, int arguments, enum style style)
{
    lua_State *coroutine = lua_tothread(L, 1);
    const struct rank *rank = current_rank();
    int barrier = !lua_isyieldable(L), results = 0;
    lua_State *previous = switch_to(coroutine, barrier);
    int status = lua_resume(coroutine, L, arguments, &results);
    if (status == LUA_YIELD && !barrier && rank && running_host->parking) {
        *parking_hold(coroutine) = true;
        return lua_yieldk(L, 0, style, resume_again);
    }
    switch_to(previous, -barrier);
    if (status == LUA_YIELD && parking_has_left(coroutine, results)) {
        lua_xmove(coroutine, L, results);
        return pass_on_leaving(L);
    }
    if (status != LUA_OK && status != LUA_YIELD) {
        lua_xmove(coroutine, L, 1);
        return report_error(L, coroutine, style);
    }
    luaL_checkstack(L, results + 1, "too many results to resume");
    if (style == AS_RESUME)
        lua_pushboolean(L, true);
    lua_xmove(coroutine, L, results);
    return results + (style == AS_RESUME);
}

static int resume_again(lua_State *L, int status, lua_KContext style)
{
    (void)status;
    *parking_hold(lua_tothread(L, 1)) = false;
    return resume_coroutine(L, 0, (enum style)style);
}

static int start_resume(lua_State *L, enum style style)
{
    luaL_checktype(L, 1, LUA_TTHREAD);
    lua_State *coroutine = lua_tothread(L, 1);
    int arguments = lua_gettop(L) - 1;
    if (is_held(coroutine)) {
        lua_pushliteral(L, "cannot resume a coroutine in which a rank waits");
        return report_error(L, coroutine, style);
    }
    if (!lua_checkstack(coroutine, arguments)) {
        lua_pushliteral(L, "too many arguments to resume");
        return report_error(L, coroutine, style);
    }
    lua_xmove(L, coroutine, arguments);
    return resume_coroutine(L, arguments, style);
}

static int coroutine_resume(lua_State *L)
{
    return start_resume(L, AS_RESUME);
}

static int call_wrapped(lua_State *L)
{
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    return start_resume(L, AS_WRAP);
}

static int coroutine_wrap(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_State *coroutine = lua_newthread(L);
    lua_pushvalue(L, 1);
    lua_xmove(L, coroutine, 1);
    lua_pushcclosure(L, call_wrapped, 1);
    return 1;
}

static int coroutine_close(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTHREAD);
    lua_State *coroutine = lua_tothread(L, 1);
    lua_Debug frame;
    if (is_held(coroutine))
        return luaL_error(L, "cannot close a coroutine in which a rank waits");
    if (lua_status(coroutine) == LUA_OK && lua_getstack(coroutine, 0, &frame))
        return luaL_error(L, "cannot close a %s coroutine", coroutine == L ? "running" : "normal");
    bool clean = reset(L, coroutine) == LUA_OK;
    lua_pushboolean(L, clean);
    lua_xmove(coroutine, L, !clean);
    return 1 + !clean;
}

/* To a rank's code, the coroutine that it starts in is the main thread. */
static bool is_ranks_main(const lua_State *thread)
{
    if (current_rank())
        return thread == running_host->current->thread;
    return lone_rank && thread == lone_rank->main;
}

static int coroutine_yield(lua_State *L)
{
    if (!is_ranks_main(L))
        return lua_yield(L, lua_gettop(L));
    lua_pushliteral(L, "attempt to yield from outside a coroutine");
    return lua_error(L);
}

static int coroutine_running(lua_State *L)
{
    bool is_main = lua_pushthread(L) || is_ranks_main(L);
    lua_pushboolean(L, is_main);
    return 2;
}

static int coroutine_isyieldable(lua_State *L)
{
    lua_State *thread = lua_isnone(L, 1) ? L : lua_tothread(L, 1);
    luaL_argexpected(L, thread, 1, "thread");
    lua_pushboolean(L, lua_isyieldable(thread) && !is_ranks_main(thread));
    return 1;
}

void parking_wrap_coroutines(lua_State *L)
{
    static const luaL_Reg functions[] = {{"resume", coroutine_resume},
                                         {"wrap", coroutine_wrap},
                                         {"close", coroutine_close},
                                         {"yield", coroutine_yield},
                                         {"running", coroutine_running},
                                         {"isyieldable", coroutine_isyieldable},
                                         {NULL, NULL}};
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    *parking_hold(lua_tothread(L, -1)) = false; /* which every new coroutine copies */
    lua_pop(L, 1);
    lua_getglobal(L, "coroutine");
    luaL_setfuncs(L, functions, 0);
    lua_pop(L, 1);
}
