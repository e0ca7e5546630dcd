/* MPI, as two processes. Prints ns_per_message=N.
 *
 *   usage: mpiexec.openmpi -n 2 --mca pml ob1 --mca btl self,vader \
 *              mpi_bench pingpong|stream SIZE COUNT
 *
 * For TCP, give `--mca btl self,tcp --mca btl_tcp_if_include lo` instead; as root, add
 * `--allow-run-as-root`. Build it with mpicc.openmpi. pair.h describes the workloads. */
#include "pair.h"

#include <mpi.h>

#define USAGE "usage: mpiexec -n 2 mpi_bench pingpong|stream SIZE COUNT"

struct end {
    int peer;
    unsigned char *buffer;
};

static void end_send(struct end *end, const unsigned char *payload, size_t size)
{
    MPI_Send(payload, (int)size, MPI_BYTE, end->peer, 1, MPI_COMM_WORLD);
}

static const unsigned char *end_receive(struct end *end, size_t size)
{
    MPI_Recv(end->buffer, (int)size, MPI_BYTE, end->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return end->buffer;
}

int main(int argc, char **argv)
{
    int rank = 0;
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(argc == 4 && ranks == 2, USAGE);
    struct workload workload = workload_parse(argv + 1, USAGE);
    struct end end = {!rank, page_aligned(workload.size)};
    workload_run(&workload, &end, rank);
    free(end.buffer);
    return MPI_Finalize();
}
