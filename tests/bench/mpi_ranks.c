/* MPI programs for ranklab to run. Each checks what it receives.
 *
 *   usage: mpi_ranks ring | race | pingpong BYTES COUNT */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int rank, size;

static void require(int holds)
{
    if (!holds)
        abort();
}

static void ring(void)
{
    int before = (rank + size - 1) % size, got = -1, sum = 0;
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 1, &got, 1, MPI_INT, before, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(&got, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    require(got == before && sum == size * (size - 1) / 2);
}

static void race(void)
{
    if (rank > 0)
        MPI_Send(&rank, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
    for (int count = 1; rank == 0 && count < size; count++) {
        int got = -1;
        MPI_Status status;
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &status);
        require(got == status.MPI_SOURCE);
    }
}

/* MPI_Wtime is virtual under ranklab. */
static double real_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* A lap is four calls, two by each rank. */
static void pingpong(int bytes, int laps)
{
    char *payload = calloc((size_t)bytes, 1);
    require(payload && size == 2);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = real_nanoseconds();
    for (int turn = 0; turn < 2 * laps; turn++) {
        if (turn % 2 == rank) {
            payload[bytes - 1] = (char)turn;
            MPI_Send(payload, bytes, MPI_BYTE, !rank, 1, MPI_COMM_WORLD);
        } else {
            MPI_Recv(payload, bytes, MPI_BYTE, !rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            require(payload[bytes - 1] == (char)turn);
        }
    }
    if (rank == 0)
        printf("ns_per_call=%.0f\n", (real_nanoseconds() - start) / (4.0 * laps));
    free(payload);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc == 4 && strcmp(argv[1], "pingpong") == 0)
        pingpong((int)strtol(argv[2], NULL, 10), (int)strtol(argv[3], NULL, 10));
    else if (argc == 2 && strcmp(argv[1], "race") == 0)
        race();
    else if (argc == 2 && strcmp(argv[1], "ring") == 0)
        ring();
    else
        require(0);
    return MPI_Finalize();
}
