/* Locks and sleeps on Linux futexes. Any sleep may end early, on a signal for one, so every
 * caller checks its condition again. */
#include "waiting.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LOCK_SPINS = 60, FORGIVEN_FAILURES = 2, MOST_FAILURES = 10 };
enum { LEAST_YIELD_PENALTY = 256, MOST_YIELD_PENALTY = 1 << 14 };

#define SLOW_YIELD (500 * MICROSECOND)

static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void futex_wait(atomic_uint *word, unsigned expected, nanos deadline)
{
    struct timespec until = timespec_from_nanos(deadline);
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected, deadline == NEVER ? NULL : &until,
            NULL, FUTEX_BITSET_MATCH_ANY);
}

static void futex_wake(atomic_uint *word, int threads)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, threads, NULL, NULL, 0);
}

void lock_wait(struct lock *lock)
{
    for (int spin = 0; spin < LOCK_SPINS; spin++) {
        relax();
        unsigned state = atomic_load_explicit(&lock->state, memory_order_relaxed);
        if (state == LOCK_FREE && atomic_compare_exchange_weak(&lock->state, &state, LOCK_HELD))
            return;
    }
    while (atomic_exchange(&lock->state, LOCK_WANTED) != LOCK_FREE)
        futex_wait(&lock->state, LOCK_WANTED, NEVER);
}

void lock_hand_over(struct lock *lock)
{
    futex_wake(&lock->state, 1);
}

unsigned waiters_enlist(struct waiters *waiters)
{
    waiters->sleeping = true;
    return atomic_load(&waiters->epoch);
}

void waiters_sleep(struct waiters *waiters, unsigned ticket, nanos deadline)
{
    futex_wait(&waiters->epoch, ticket, deadline);
}

bool waiters_dismiss(struct waiters *waiters)
{
    if (!waiters->sleeping)
        return false;
    waiters->sleeping = false;
    atomic_fetch_add(&waiters->epoch, 1);
    return true;
}

void waiters_wake(struct waiters *waiters)
{
    futex_wake(&waiters->epoch, INT_MAX);
}

void waiters_watch(struct waiters *waiters, struct watcher *watcher)
{
    if (watcher->link)
        return;
    watcher->next = waiters->watchers;
    watcher->link = &waiters->watchers;
    if (watcher->next)
        watcher->next->link = &watcher->next;
    waiters->watchers = watcher;
}

void waiters_unwatch(struct watcher *watcher)
{
    if (!watcher->link)
        return;
    *watcher->link = watcher->next;
    if (watcher->next)
        watcher->next->link = watcher->link;
    watcher->next = NULL;
    watcher->link = NULL;
}

void waiters_tell_watchers(struct waiters *waiters)
{
    while (waiters->watchers) {
        struct watcher *watcher = waiters->watchers;
        waiters_unwatch(watcher);
        watcher->notify(watcher);
    }
}

/* The process's, not this thread's: threads pinned to a core each do well to spin. */
static int usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(getpid(), sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
}

bool spinner_start(struct spinner *spinner)
{
    if (spinner->waits_to_skip > 0) {
        spinner->waits_to_skip--;
        return false;
    }
    if (spinner->cores == 0)
        spinner->cores = usable_cores();
    spinner->turns = 0;
    spinner->until = 0;
    return true;
}

/* A yield may give a whole time slice to a busy thread, whereas a sleeper that is woken cuts in. */
static void yield_core(struct spinner *spinner, nanos now)
{
    sched_yield();
    if (clock_now() - now < SLOW_YIELD) {
        spinner->yield_penalty -= spinner->yield_penalty > 0;
        return;
    }
    spinner->waits_to_skip = spinner->yield_penalty;
    if (spinner->yield_penalty < MOST_YIELD_PENALTY)
        spinner->yield_penalty = 2 * spinner->yield_penalty + LEAST_YIELD_PENALTY;
}

bool spinner_turn(struct spinner *spinner, unsigned stride, nanos budget, nanos deadline)
{
    relax();
    if (++spinner->turns < stride && spinner->cores != 1)
        return true;
    spinner->turns = 0;
    nanos now = clock_now();
    if (spinner->until == 0)
        spinner->until = now + budget;
    if (now < spinner->until) {
        if (spinner->cores == 1 && now < deadline)
            yield_core(spinner, now);
        return now < deadline;
    }
    if (spinner->failures < MOST_FAILURES)
        spinner->failures++;
    if (spinner->failures > FORGIVEN_FAILURES && spinner->waits_to_skip == 0)
        spinner->waits_to_skip = 1U << (spinner->failures - FORGIVEN_FAILURES);
    spinner->cores = 0;
    return false;
}

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code;
}
