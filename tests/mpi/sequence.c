/* With an argument, it forgets MPI_Finalize. */
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    return argc > 1 ? 0 : MPI_Finalize();
}
