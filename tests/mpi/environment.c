#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    puts("hi");
    if (argc > 1)
        PMPI_Win_fence(0, MPI_WIN_NULL);
    MPI_Finalize();
}
