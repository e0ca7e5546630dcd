/* Stand-ins for the C library, put in place by the --wrap options in link.flags. They count what is
 * live, fail on request, and resolve these names without a network:
 *
 *   v4.test     127.0.0.1           late.test   nothing twice, then 127.0.0.1
 *   dual.test   ::1, 127.0.0.1      slow.test   nothing, once release_slow_name is called
 *
 * Any other name has no address. */
#ifndef TESTS_FAULTS_H
#define TESTS_FAULTS_H

#include <stdbool.h>
#include <stddef.h>

long live_allocations(void);
long live_threads(void);
size_t largest_allocation(void);

/* Fails the nth allocation or system call from now, on any thread, and `run` - 1 after it. */
void fail_calls(long nth, long run);
/* Stops that, and says whether a call was failed. */
bool stop_failing(void);

/* Makes half of all calls that can be interrupted give EINTR, and reads and writes short. */
void interrupt_calls(bool on);

/* Fails every allocation of more than `bytes`; 0 lifts that. */
void cap_allocations(size_t bytes);

void release_slow_name(void);

#endif
