/* Two processes pass 64 bytes to and fro on a socket pair, with blocking reads: the least that a
 * program's call can cost. Prints ns_per_call=N, for a round trip. */
#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    int ends[2];
    pid_t child = count > 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 ? fork() : -1;
    if (child < 0) {
        (void)fprintf(stderr, "usage: round_trip_bench COUNT\n");
        return 2;
    }
    int end = ends[child == 0];
    close(ends[child != 0]);
    char bytes[64] = {0};
    nanos start = clock_now();
    for (long turn = child == 0; turn < 2 * count + (child == 0); turn++) {
        ssize_t moved = turn % 2 ? read(end, bytes, sizeof bytes) : write(end, bytes, sizeof bytes);
        if (moved != sizeof bytes)
            return 1;
    }
    if (child == 0)
        return 0;
    printf("ns_per_call=%.0f\n", nanos_to_seconds(clock_now() - start) * 1e9 / (double)count);
    return waitpid(child, NULL, 0) != child;
}
