/* How the library's threads exclude, spin for and wake each other. All of these start zeroed. */
#ifndef RANKLAB_WAITING_H
#define RANKLAB_WAITING_H

#include "embedding.h"

#include <pthread.h>
#include <stdatomic.h>

/* Two cache lines, since processors fetch them in pairs. */
#define CACHE_ALIGNMENT 128

/* A mutex that spins briefly before it sleeps, and whose holder can see that it is wanted.
 * The three states are those of Drepper's "Futexes Are Tricky". */
struct lock {
    atomic_uint state;
};

enum { LOCK_FREE, LOCK_HELD, LOCK_WANTED };

void lock_wait(struct lock *lock);
void lock_hand_over(struct lock *lock);

static inline void lock_acquire(struct lock *lock)
{
    unsigned expected = LOCK_FREE;
    if (!atomic_compare_exchange_strong(&lock->state, &expected, LOCK_HELD))
        lock_wait(lock);
}

static inline void lock_release(struct lock *lock)
{
    if (atomic_exchange(&lock->state, LOCK_FREE) == LOCK_WANTED)
        lock_hand_over(lock);
}

static inline bool lock_is_wanted(struct lock *lock)
{
    return atomic_load_explicit(&lock->state, memory_order_relaxed) == LOCK_WANTED;
}

/* The threads and watchers that wait for a change in what some lock guards. */
struct waiters {
    struct watcher *watchers;
    atomic_uint epoch;
    bool sleeping;
};

/* Under the lock. The ticket is for waiters_sleep. */
unsigned waiters_enlist(struct waiters *waiters);
/* Without the lock. May return early. */
void waiters_sleep(struct waiters *waiters, unsigned ticket, nanos deadline);
/* Under the lock. True if waiters_wake must follow, best after the lock is released. */
bool waiters_dismiss(struct waiters *waiters);
void waiters_wake(struct waiters *waiters);

/* All three under the lock. */
void waiters_watch(struct waiters *waiters, struct watcher *watcher);
void waiters_unwatch(struct watcher *watcher);
void waiters_tell_watchers(struct waiters *waiters);

/* Learns whether spinning pays for one waiter. It cannot while the other side has no core to run
 * on, so spins that come to nothing make the next ones exponentially rarer. With a single core a
 * turn yields it instead, which costs one system call where a sleep and its wake cost two. */
struct spinner {
    nanos until;
    unsigned turns;
    unsigned failures;
    unsigned waits_to_skip;
    unsigned yield_penalty; /* waits to skip after the next yield that is slow to return */
    int cores;              /* 0 until read */
};

/* Whether this wait should spin at all. */
bool spinner_start(struct spinner *spinner);
/* Pauses, and says whether to go on. Reads the clock on every `stride`th turn. */
bool spinner_turn(struct spinner *spinner, unsigned stride, nanos budget, nanos deadline);

static inline void spinner_succeed(struct spinner *spinner)
{
    spinner->failures /= 2;
}

/* Starts a thread that takes no signals. Returns 0 or an errno value. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

static inline struct timespec timespec_from_nanos(nanos time)
{
    return (struct timespec){time / SECOND, time % SECOND};
}

static inline nanos nanos_min(nanos a, nanos b)
{
    return a < b ? a : b;
}

static inline nanos nanos_max(nanos a, nanos b)
{
    return a > b ? a : b;
}

/* A deadline of 0 is known to have passed without a look at the clock. */
static inline bool deadline_passed(nanos deadline)
{
    return deadline == 0 || (deadline != NEVER && clock_now() >= deadline);
}

#endif
