#include "pacer.h"

#include <string.h>
#include <unistd.h>

/* SIGURG is ignored by default and used by next to nothing. ThreadSanitizer holds
 * it back until the next library call, which a Lua loop never makes. */
#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define PACER_SIGNAL SIGSYS
#endif
#endif
#if !defined(PACER_SIGNAL) && defined(__SANITIZE_THREAD__)
#define PACER_SIGNAL SIGSYS
#endif
#ifndef PACER_SIGNAL
#define PACER_SIGNAL SIGURG
#endif

/* A rank gives way when two ticks find it in the same turn. */
#define TICK (4 * MILLISECOND)

_Thread_local struct pacer *own_pacer;

/* Only reads the stack, which stands still while the thread is in one C function. */
static void write_location(struct pacer *pacer, lua_State *L)
{
    lua_Debug frame;
    for (int level = 0; lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        if (frame.currentline <= 0)
            continue;
        char digits[12], *first = digits + sizeof digits;
        *--first = '\0';
        for (int line = frame.currentline; line; line /= 10)
            *--first = (char)('0' + line % 10);
        *--first = ':';
        stpcpy(stpcpy(pacer->location, frame.short_src), first);
        atomic_store(&pacer->located, true);
        return;
    }
}

/* Setting a hook visits every frame, which on a very deep stack takes longer than a
 * tick. The next tick is then put off, or the rank would do nothing but take ticks. */
static void arm_within_budget(struct pacer *pacer, lua_State *L)
{
    enum { RUN_TO_ARM_RATIO = 20, SECOND_IN_NANOS = 1000 * MILLISECOND };
    if (lua_gethook(L) == pacer->hook && (lua_gethookmask(L) & LUA_MASKCOUNT))
        return;
    struct timespec start, end;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    pacer_arm(pacer, L);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
    nanos cost = (end.tv_sec - start.tv_sec) * SECOND_IN_NANOS + end.tv_nsec - start.tv_nsec;
    nanos gap = cost * RUN_TO_ARM_RATIO;
    struct itimerspec later = {{0, TICK}, {gap / SECOND_IN_NANOS, gap % SECOND_IN_NANOS}};
    if (pacer->has_timer && gap > TICK)
        timer_settime(pacer->timer, 0, &later, NULL);
}

static void on_signal(int number)
{
    (void)number;
    struct pacer *pacer = own_pacer;
    if (!pacer)
        return;
    pacer->ticked = true;
    lua_State *L = pacer->running;
    if (!L)
        return;
    enum pace pace = pacer_pace(pacer);
    pacer->overdue = pacer->same_turn && (pacer->slicing || pace != PACE_NORMAL);
    pacer->same_turn = true;
    if (pacer->overdue || pace == PACE_STOP)
        arm_within_budget(pacer, L);
    if (atomic_exchange(&pacer->locating, false))
        write_location(pacer, L);
}

static void install_handler(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(PACER_SIGNAL, &action, NULL);
}

void pacer_attach(struct pacer *pacer)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handler);
    own_pacer = pacer;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, PACER_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);

    /* It counts the thread's CPU time, so a waiting worker is never woken. Without
     * it ranks are not time-sliced, but the coordinator can still stop them. */
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = PACER_SIGNAL};
    event._sigev_un._tid = gettid();
    pacer->has_timer = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &pacer->timer) == 0;
    struct itimerspec every_tick = {{0, TICK}, {0, TICK}};
    if (pacer->has_timer)
        timer_settime(pacer->timer, 0, &every_tick, NULL);
}

void pacer_detach(struct pacer *pacer)
{
    own_pacer = NULL;
    if (pacer->has_timer)
        timer_delete(pacer->timer);
}

void pacer_set_mesh(struct pacer *pacer, ranklab_transport *mesh)
{
    pthread_mutex_lock(&pacer->lock);
    pacer->mesh = mesh;
    pthread_mutex_unlock(&pacer->lock);
}

void pacer_call(struct pacer *pacer)
{
    atomic_store(&pacer->called, true);
    pthread_mutex_lock(&pacer->lock);
    if (pacer->mesh)
        transport_wake(pacer->mesh);
    pthread_mutex_unlock(&pacer->lock);
}

void pacer_set_pace(struct pacer *pacer, enum pace pace)
{
    atomic_store(&pacer->pace, pace);
    if (pace != PACE_STOP)
        return;
    pacer_call(pacer);
    pthread_kill(pacer->thread, PACER_SIGNAL);
}

const char *pacer_locate(struct pacer *pacer)
{
    atomic_store(&pacer->locating, true);
    pthread_kill(pacer->thread, PACER_SIGNAL);
    const struct timespec pause = {0, MILLISECOND};
    for (int tries = 0; tries < 200 && !atomic_load(&pacer->located); tries++)
        nanosleep(&pause, NULL);
    return atomic_load(&pacer->located) ? pacer->location : NULL;
}
