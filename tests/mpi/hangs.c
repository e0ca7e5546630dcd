/* Programs that hang, and some that only seem to. The argument chooses one. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, value, values[2], flag;

static void send_first(void)
{
    MPI_Send(&value, 1, MPI_INT, (rank + 1) % size, 7, WORLD); /* the first send */
    MPI_Recv(&value, 1, MPI_INT, (rank + size - 1) % size, 7, WORLD, IGNORE);
}

static void ssend_first(void)
{
    MPI_Ssend(&value, 1, MPI_INT, 1 - rank, 7, WORLD);
    MPI_Recv(&value, 1, MPI_INT, 1 - rank, 7, WORLD, IGNORE);
}

static void wrong_tag(void)
{
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 7, WORLD); /* the send with tag 7 */
    else
        MPI_Recv(&value, 1, MPI_INT, 0, 8, WORLD, IGNORE); /* the receive with tag 8 */
}

static void wrong_source(void)
{
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 7, WORLD);
    else if (rank == 1)
        MPI_Recv(&value, 1, MPI_INT, 2, 7, WORLD, IGNORE);
    MPI_Barrier(WORLD);
}

static void no_sender(void)
{
    if (rank == 0)
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
}

static void no_receiver(void)
{
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 7, WORLD);
}

static void wait_all(void)
{
    MPI_Request requests[2];
    MPI_Irecv(&values[0], 1, MPI_INT, 1 - rank, 1, WORLD, &requests[0]); /* the first request */
    MPI_Irecv(&values[1], 1, MPI_INT, 1 - rank, 2, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void exchange(void)
{
    MPI_Sendrecv(&value, 1, MPI_INT, 1 - rank, 7, values, 1, MPI_INT, 1 - rank, 8, WORLD, IGNORE);
}

static MPI_Comm odd_or_even(void)
{
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    return half;
}

static void in_a_half(void)
{
    MPI_Comm half = odd_or_even();
    if (rank == 1)
        MPI_Recv(&value, 1, MPI_INT, 1, 7, half, IGNORE);
    MPI_Comm_free(&half);
}

static void wrong_communicator(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 7, copy);
    else
        MPI_Recv(&value, 1, MPI_INT, 0, 7, WORLD, IGNORE);
}

static void broadcast_first(void)
{
    const char *root = getenv("ROOT");
    if (rank == 1)
        MPI_Recv(&value, 1, MPI_INT, 0, 7, WORLD, IGNORE);
    MPI_Bcast(&value, 1, MPI_INT, root ? atoi(root) : 0, WORLD);
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 7, WORLD);
}

static void counts(void)
{
    MPI_Allreduce(MPI_IN_PLACE, values, 1 + rank, MPI_INT, MPI_SUM, WORLD);
}

static void operations(void)
{
    MPI_Allreduce(&value, values, 1, MPI_INT, rank ? MPI_MAX : MPI_SUM, WORLD);
}

static void roots(void)
{
    MPI_Bcast(&value, 1, MPI_INT, rank / 2, odd_or_even());
}

static void skipped_barrier(void)
{
    if (rank != 1)
        MPI_Barrier(WORLD);
}

static inline __attribute__((always_inline)) void receive_inline(void)
{
    MPI_Recv(&value, 1, MPI_INT, 1 - rank, 7, WORLD, IGNORE);
}

static void inlined(void)
{
    receive_inline(); /* the inlined call */
}

static void probe_for_ever(void)
{
    while (rank == 0 && !flag)
        MPI_Iprobe(1, 7, WORLD, &flag, IGNORE); /* the endless probe */
}

static void test_until_deadline(void)
{
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 7, WORLD, &request);
    double start = MPI_Wtime();
    while (!flag && MPI_Wtime() - start < 60)
        MPI_Test(&request, &flag, IGNORE);
    printf("%.0f", MPI_Wtime() - start);
    MPI_Cancel(&request);
    MPI_Wait(&request, IGNORE);
}

static void poll_for_message(void)
{
    if (rank == 1)
        MPI_Send(&value, 1, MPI_INT, 0, 7, WORLD); /* the send that is polled for */
    while (rank == 0 && !flag)
        MPI_Iprobe(1, 7, WORLD, &flag, IGNORE);
    if (rank == 0)
        MPI_Recv(&value, 1, MPI_INT, 1, 7, WORLD, IGNORE);
}

/* Each chunk takes a fixed processor time, and the loop outlasts the watch on endless polls. */
static void work_between_polls(void)
{
    for (int chunk = 0; chunk < 18000; chunk++) {
        for (clock_t end = clock() + CLOCKS_PER_SEC / 5000; clock() < end;)
            for (volatile int step = 0; step < 20000; step++)
                continue;
        MPI_Iprobe(MPI_ANY_SOURCE, 7, WORLD, &flag, IGNORE);
    }
}

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

static const struct {
    const char *name;
    void (*run)(void);
} CASES[] = {
    CASE(send_first),       CASE(ssend_first),
    CASE(wrong_tag),        CASE(wrong_source),
    CASE(no_sender),        CASE(no_receiver),
    CASE(wait_all),         CASE(exchange),
    CASE(in_a_half),        CASE(wrong_communicator),
    CASE(broadcast_first),  CASE(counts),
    CASE(operations),       CASE(roots),
    CASE(skipped_barrier),  CASE(inlined),
    CASE(probe_for_ever),   CASE(test_until_deadline),
    CASE(poll_for_message), CASE(work_between_polls),
};

int main(int count, char **arguments)
{
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    for (size_t at = 0; at < sizeof CASES / sizeof *CASES; at++)
        if (strcmp(arguments[1], CASES[at].name) == 0)
            CASES[at].run();
    MPI_Finalize();
}
