/* Polls in vain until a deadline on the wall clock, and sleeps on every hundredth turn. */
#include <mpi.h>
#include <time.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    const struct timespec pause = {.tv_nsec = 2000000};
    const time_t deadline = time(NULL) + 5;
    for (int turn = 0, found = 0; time(NULL) < deadline; turn++) {
        MPI_Iprobe(0, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        if (turn % 100 == 0 && argc > 1)
            clock_nanosleep(CLOCK_MONOTONIC, 0, &pause, NULL); /* the adapter leaves this real */
        else if (turn % 100 == 0)
            nanosleep(&pause, NULL);
    }
    return MPI_Finalize();
}
