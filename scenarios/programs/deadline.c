/* An ordinary MPI program. Rank 0 adds up the others' shares, and says which took over a second. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank > 0) {
        int share = 10 * rank;
        MPI_Send(&share, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
    } else {
        int total = 0;
        for (int worker = 1; worker < size; worker++) {
            int share;
            double start = MPI_Wtime();
            MPI_Recv(&share, 1, MPI_INT, worker, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (MPI_Wtime() - start > 1)
                printf("rank %d was late\n", worker);
            total += share;
        }
        printf("total %d\n", total);
    }
    MPI_Finalize();
    return 0;
}
