#include "interrupt.h"

#include "raise.h"
#include "site.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

static atomic_int caught;
static lua_State *_Atomic main_state;
static pthread_t main_thread;

static _Noreturn void raise_interrupted(lua_State *L)
{
    raise_kind(L, "interrupted", "stopped by %s",
               interrupt_pending() == SIGINT ? "Ctrl-C" : "SIGTERM");
}

/* ranklab's own code looks at the flag when it is ready to, so only the user's is cut short. */
static void hook(lua_State *L, lua_Debug *frame)
{
    lua_getinfo(L, "Sl", frame);
    if (interrupt_pending() && site_of_frame(frame) == NO_SITE)
        return;
    lua_sethook(L, NULL, 0, 0);
    if (interrupt_pending())
        raise_interrupted(L);
}

static void on_signal(int number)
{
    int saved = errno;
    lua_State *L = atomic_load(&main_state);
    if (!pthread_equal(pthread_self(), main_thread)) {
        pthread_kill(main_thread, number);
    } else if (L) {
        atomic_store(&caught, number);
        lua_sethook(L, hook, LUA_MASKCOUNT, 1);
    }
    errno = saved;
}

static int forget_state(lua_State *L)
{
    (void)L;
    atomic_store(&main_state, NULL);
    return 0;
}

void interrupt_catch(lua_State *L)
{
    if (atomic_load(&main_state))
        return;
    /* Finalized when the state closes, so that a late signal finds no state. */
    lua_newuserdatauv(L, 0, 0);
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, forget_state);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &main_thread);

    main_thread = pthread_self();
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    atomic_store(&main_state, lua_tothread(L, -1));
    lua_pop(L, 1);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

int interrupt_pending(void)
{
    return atomic_load(&caught);
}

void interrupt_clear(void)
{
    atomic_store(&caught, 0);
}

static int do_nothing(lua_State *L)
{
    (void)L;
    return 0;
}

void interrupt_check(lua_State *L)
{
    if (interrupt_pending())
        raise_interrupted(L);
    /* lua5.4 answers Ctrl-C with a hook, which runs at the next call. */
    lua_pushcfunction(L, do_nothing);
    lua_call(L, 0, 0);
}
