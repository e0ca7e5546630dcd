/* MPI_Wtime on the world's clock, and sleeps that take only virtual time. */
#include "process.h"

#include <errno.h>
#include <stdatomic.h>

#include <time.h>
#include <unistd.h>

static const double TICK = 1e-9, MICROSECOND = 1e-6;

/* No virtual time passes while a program computes, so a loop that waits for MPI_Wtime would never
 * end. After this many readings, each takes a microsecond longer than the one before. */
enum { FREE_READINGS = 100 };

double MPI_Wtime(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static double latest;
    static atomic_llong readings;
    double cost = (double)(++readings - FREE_READINGS) * MICROSECOND, now = 0;
    struct call call;
    if (call_try_enter(&call, __func__, __builtin_return_address(0))) {
        if (process.simulated && cost > 0)
            ask(CLIENT_WORLD, "sleep", LIST(FLOAT(cost)));
        now = value_item(ask(CLIENT_WORLD, "now", NIL).results, 0).number;
        call_leave(&call);
        cost = 0;
    }
    pthread_mutex_lock(&lock);
    /* A tick must still count on a clock that has run for years. */
    double least = latest + (cost > 0 ? cost : TICK * (1 + latest * MICROSECOND));
    now = latest = now > least ? now : least;
    pthread_mutex_unlock(&lock);
    return now;
}

double MPI_Wtick(void)
{
    return TICK;
}

/* False if the sleep must be real. */
static bool sleep_virtually(double seconds, const char *name, const void *return_address)
{
    struct call call;
    if (!process.simulated || !is_main_thread() || !call_try_enter(&call, name, return_address))
        return false;
    ask(CLIENT_WORLD, "sleep", LIST(FLOAT(seconds)));
    call_leave(&call);
    return true;
}

static int sleep_really(const struct timespec *time, struct timespec *left)
{
    int error = clock_nanosleep(CLOCK_MONOTONIC, 0, time, left);
    errno = error ? error : errno;
    return error ? -1 : 0;
}

/* A program that is linked with MPI finds these before the C library's. */
#define EXPORTED __attribute__((visibility("default")))

EXPORTED unsigned sleep(unsigned seconds)
{
    struct timespec time = {.tv_sec = seconds};
    bool whole = sleep_virtually(seconds, __func__, __builtin_return_address(0)) ||
                 sleep_really(&time, &time) == 0;
    return whole ? 0 : (unsigned)time.tv_sec;
}

EXPORTED int usleep(useconds_t microseconds)
{
    if (sleep_virtually(microseconds * MICROSECOND, __func__, __builtin_return_address(0)))
        return 0;
    struct timespec time = {microseconds / 1000000, microseconds % 1000000 * 1000L};
    return sleep_really(&time, NULL);
}

EXPORTED int nanosleep(const struct timespec *time, struct timespec *left)
{
    bool valid = time && time->tv_sec >= 0 && time->tv_nsec >= 0 && time->tv_nsec < 1000000000;
    if (valid && sleep_virtually((double)time->tv_sec + (double)time->tv_nsec * TICK, __func__,
                                 __builtin_return_address(0)))
        return 0;
    return sleep_really(time, left);
}
