#include "preempt.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* SIGURG is ignored by default and used by next to nothing. ThreadSanitizer holds
 * it back until the next library call, which a Lua loop never makes. */
#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define PREEMPT_SIGNAL SIGSYS
#endif
#endif
#if !defined(PREEMPT_SIGNAL) && defined(__SANITIZE_THREAD__)
#define PREEMPT_SIGNAL SIGSYS
#endif
#ifndef PREEMPT_SIGNAL
#define PREEMPT_SIGNAL SIGURG
#endif

/* A rank gives way when two ticks find it in the same turn. */
#define TICK (4 * MILLISECOND)

_Thread_local struct preempt *own_preempt;
static atomic_int timer_failure;

/* Only reads the stack, which stands still while the thread is in one C function. */
static void write_location(struct preempt *preempt, lua_State *L)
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
        stpcpy(stpcpy(preempt->location, frame.short_src), first);
        atomic_store(&preempt->located, true);
        return;
    }
}

/* Setting a hook visits every frame, which on a very deep stack takes longer than a
 * tick. The next tick is then put off, or the rank would do nothing but take ticks. */
static void arm_within_budget(struct preempt *preempt, lua_State *L)
{
    enum { RUN_TO_ARM_RATIO = 20, SECOND_IN_NANOS = 1000 * MILLISECOND };
    if (lua_gethook(L) == preempt->hook && (lua_gethookmask(L) & LUA_MASKCOUNT))
        return;
    struct timespec start, end;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    preempt_arm(preempt, L);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
    nanos cost = (end.tv_sec - start.tv_sec) * SECOND_IN_NANOS + end.tv_nsec - start.tv_nsec;
    nanos gap = cost * RUN_TO_ARM_RATIO;
    struct itimerspec later = {{0, TICK}, {gap / SECOND_IN_NANOS, gap % SECOND_IN_NANOS}};
    if (preempt->has_timer && gap > TICK)
        timer_settime(preempt->timer, 0, &later, NULL);
}

static void on_signal(int number)
{
    (void)number;
    struct preempt *preempt = own_preempt;
    if (!preempt)
        return;
    preempt->control.ticked = true;
    lua_State *L = preempt->running;
    if (!L)
        return;
    enum phase phase = control_phase(&preempt->control);
    bool slicing = preempt->slicing && !preempt_spares(preempt, L);
    preempt->overdue = preempt->same_turn && (slicing || phase != PHASE_NORMAL);
    preempt->same_turn = true;
    if (preempt->overdue || phase == PHASE_STOP)
        arm_within_budget(preempt, L);
    if (atomic_exchange(&preempt->locating, false))
        write_location(preempt, L);
}

static void install_handler(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(PREEMPT_SIGNAL, &action, NULL);
}

void preempt_attach(struct preempt *preempt)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handler);
    own_preempt = preempt;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, PREEMPT_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);

    /* It counts the thread's CPU time, so a waiting worker is never woken. Without
     * it ranks are not time-sliced, but the coordinator can still stop them. */
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = PREEMPT_SIGNAL};
    event._sigev_un._tid = gettid();
    preempt->has_timer = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &preempt->timer) == 0;
    struct itimerspec every_tick = {{0, TICK}, {0, TICK}};
    if (preempt->has_timer)
        timer_settime(preempt->timer, 0, &every_tick, NULL);
    else
        atomic_store(&timer_failure, errno);
}

int preempt_timer_failure(void)
{
    return atomic_load(&timer_failure);
}

void preempt_detach(struct preempt *preempt)
{
    own_preempt = NULL;
    if (preempt->has_timer)
        timer_delete(preempt->timer);
}

void preempt_set_mesh(struct preempt *preempt, ranklab_transport *mesh)
{
    pthread_mutex_lock(&preempt->lock);
    preempt->mesh = mesh;
    pthread_mutex_unlock(&preempt->lock);
}

void preempt_call(struct preempt *preempt)
{
    atomic_store(&preempt->control.called, true);
    pthread_mutex_lock(&preempt->lock);
    if (preempt->mesh)
        transport_wake(preempt->mesh);
    pthread_mutex_unlock(&preempt->lock);
}

void preempt_set_phase(struct preempt *preempt, enum phase phase)
{
    atomic_store(&preempt->control.phase, phase);
    if (phase != PHASE_STOP)
        return;
    preempt_call(preempt);
    pthread_kill(preempt->thread, PREEMPT_SIGNAL);
}

const char *preempt_locate(struct preempt *preempt)
{
    atomic_store(&preempt->locating, true);
    pthread_kill(preempt->thread, PREEMPT_SIGNAL);
    const struct timespec pause = {0, MILLISECOND};
    for (int tries = 0; tries < 200 && !atomic_load(&preempt->located); tries++)
        nanosleep(&pause, NULL);
    return atomic_load(&preempt->located) ? preempt->location : NULL;
}
