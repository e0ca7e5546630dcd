/* Time as whole nanoseconds, saturating at NEVER so that no deadline wraps. */
#ifndef RANKLAB_CLOCK_H
#define RANKLAB_CLOCK_H

#include <stdint.h>
#include <time.h>

typedef int64_t nanos;

#define NEVER INT64_MAX
#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

static inline nanos clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* `seconds` is neither negative nor NaN. */
static inline nanos nanos_from_seconds(double seconds)
{
    return seconds >= 9e9 ? NEVER : (nanos)(seconds * 1e9 + 0.5);
}

static inline double nanos_to_seconds(nanos time)
{
    return time == NEVER ? __builtin_inf() : (double)time / 1e9;
}

/* Neither argument is negative. */
static inline nanos nanos_add(nanos time, nanos span)
{
    return span >= NEVER - time ? NEVER : time + span;
}

#endif
