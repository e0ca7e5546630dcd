#include "interrupt.h"

#include "call_site.h"
#include "preempt.h"
#include "raise.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

/* How long the user's code may take to clean up. Signals that come closer together
 * count as one: a terminal, `timeout` and launchers often send two. */
#define GRACE (2 * SECOND)

static atomic_int caught;
static _Atomic nanos caught_at;
static atomic_bool raised, second_is_fatal;
static lua_State *_Atomic main_state;
static pthread_t main_thread;

static _Noreturn void raise_interrupted(lua_State *L)
{
    raise_kind(L, "interrupted", "stopped by %s",
               interrupt_pending() == SIGINT ? "Ctrl-C" : "SIGTERM");
}

static bool within_grace(void)
{
    return clock_now() - atomic_load(&caught_at) < GRACE;
}

/* ranklab's own code looks at the flag when it is ready to, so only the user's is cut short.
 * The hook stays, for code that catches the error and goes on. */
static void hook(lua_State *L, lua_Debug *frame)
{
    if (!interrupt_pending()) {
        lua_sethook(L, NULL, 0, 0);
        return;
    }
    lua_getinfo(L, "Sl", frame);
    if (site_of_frame(frame) == NO_SITE)
        return;
    if (!atomic_exchange(&raised, true) || !within_grace())
        raise_interrupted(L);
}

static _Noreturn void give_up(int number)
{
    static const char message[] = "\nranklab: stopped by a second signal; no report was written\n";
    ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    (void)written;
    _exit(128 + number);
}

static void on_signal(int number)
{
    int saved = errno;
    lua_State *L = atomic_load(&main_state);
    if (!pthread_equal(pthread_self(), main_thread)) {
        pthread_kill(main_thread, number);
    } else if (L) {
        if (!interrupt_pending()) {
            atomic_store(&caught_at, clock_now());
            atomic_store(&raised, false);
            atomic_store(&caught, number);
        } else if (atomic_load(&second_is_fatal) && !within_grace()) {
            give_up(number);
        }
        hook_at_once(L, hook);
    }
    errno = saved;
}

static int forget_state(lua_State *L)
{
    (void)L;
    atomic_store(&main_state, NULL);
    return 0;
}

void interrupt_catch(lua_State *L, bool fatal_when_repeated)
{
    atomic_store(&second_is_fatal, fatal_when_repeated);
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
