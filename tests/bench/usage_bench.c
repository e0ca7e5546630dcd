/* Runs a command, and prints its time from start to exit and its peak resident memory. */
#include "base/clock.h"

#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 2) {
        (void)fprintf(stderr, "usage: usage_bench PROGRAM [ARGUMENT...]\n");
        return 2;
    }
    nanos start = clock_now();
    pid_t child = 0;
    int failure = posix_spawnp(&child, argv[1], NULL, NULL, argv + 1, environ);
    if (failure) {
        (void)fprintf(stderr, "cannot run %s: %s\n", argv[1], strerror(failure));
        return 1;
    }
    int status = 0;
    struct rusage usage;
    if (wait4(child, &status, 0, &usage) != child || !WIFEXITED(status))
        return 1;
    printf("seconds_in_all=%.4f\npeak_MiB=%.2f\n", nanos_to_seconds(clock_now() - start),
           (double)usage.ru_maxrss / 1024);
    return WEXITSTATUS(status);
}
