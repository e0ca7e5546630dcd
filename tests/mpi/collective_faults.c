/* Wrong uses of collectives and communicators, on three ranks. The argument names one, and the line
 * to blame ends with that name. */
#include <mpi.h>
#include <string.h>

static const char *chosen;
static int rank, odd, a[64], b[64];
static const int ONES[] = {1, 1, 1}, STEPS[] = {0, 1, 2};
static MPI_Comm world, comm;
static MPI_Group group, part;
static MPI_Request request;

static int is(const char *name)
{
    return strcmp(chosen, name) == 0;
}

static void disagree(void)
{
    if (is("call")) {
        if (odd)
            MPI_Barrier(world); /* call */
        else
            MPI_Bcast(a, 1, MPI_INT, 0, world);
    }
    if (is("blocking")) {
        if (odd)
            MPI_Ibarrier(world, &request); /* blocking */
        else
            MPI_Barrier(world);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (is("absent") && !odd)
        MPI_Gather(a, 1, MPI_INT, b, 1, MPI_INT, 1, world); /* absent */
    if (is("root"))
        MPI_Bcast(a, 1, MPI_INT, odd, world); /* root */
    if (is("op"))
        MPI_Reduce(a, b, 1, MPI_INT, odd ? MPI_MAX : MPI_SUM, 0, world); /* op */
    if (is("sum_count"))
        MPI_Allreduce(a, b, 1 + odd, MPI_INT, MPI_SUM, world); /* sum_count */
    if (is("sum_type"))
        MPI_Scan(a, b, 1, odd ? MPI_FLOAT : MPI_INT, MPI_SUM, world); /* sum_type */
    if (is("placing"))
        MPI_Allreduce(odd ? MPI_IN_PLACE : a, b, 1, MPI_INT, MPI_SUM, world); /* placing */
    const int shares[] = {1 + odd, 2 - odd, 1};
    if (is("shares"))
        MPI_Reduce_scatter(a, b, shares, MPI_INT, MPI_SUM, world); /* shares */
    if (is("count"))
        MPI_Bcast(a, 2 + odd, MPI_INT, 0, world); /* count */
    if (is("type"))
        MPI_Bcast(a, 2, odd ? MPI_FLOAT : MPI_INT, 0, world); /* type */
    if (is("own"))
        MPI_Allgather(a, 2, MPI_INT, b, 1, MPI_INT, MPI_COMM_SELF); /* own */
    if (is("varied"))
        MPI_Gatherv(a, 1 - odd, MPI_INT, b, ONES, STEPS, MPI_INT, 2, world); /* varied */
    if (is("later")) {
        MPI_Iscatter(a, 2, MPI_INT, b, 2 - odd, MPI_INT, 0, world, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE); /* later */
    }
    if (is("named")) {
        MPI_Comm_dup(world, &comm);
        MPI_Comm_split(world, 0, 0, &comm);
        MPI_Bcast(a, 1, MPI_INT, odd, comm); /* named */
    }
    if (is("dims"))
        MPI_Cart_create(world, 1, (int[]){3 - odd}, ONES, 0, &comm); /* dims */
    if (is("members")) {
        MPI_Group_incl(group, 2, (int[]){odd, 1 - odd}, &part);
        MPI_Comm_create(world, rank < 2 ? part : MPI_GROUP_EMPTY, &comm); /* members */
    }
    if (is("tag"))
        MPI_Comm_create_group(world, group, odd, &comm); /* tag */
    if (is("synchronises")) {
        if (rank == 1)
            MPI_Recv(b, 1, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE);
        MPI_Bcast(a, 1, MPI_INT, 0, world); /* synchronises */
        if (rank == 0)
            MPI_Send(a, 1, MPI_INT, 1, 0, world);
    }
}

static void misuse_memory(void)
{
    const int close[] = {0, 1, 1};
    if (is("aliased"))
        MPI_Allreduce(a, a + 1, 2, MPI_INT, MPI_SUM, world); /* aliased */
    if (is("inside"))
        MPI_Allgather(a + rank, 1, MPI_INT, a, 1, MPI_INT, world); /* inside */
    if (is("overlap"))
        MPI_Gatherv(a, 1, MPI_INT, b, ONES, close, MPI_INT, 0, world); /* overlap */
    if (is("in_place"))
        MPI_Reduce(MPI_IN_PLACE, b, 1, MPI_INT, MPI_SUM, 0, world); /* in_place */
    if (is("written")) {
        MPI_Iallreduce(a, b, 1, MPI_INT, MPI_SUM, world, &request);
        a[0]++;
        MPI_Wait(&request, MPI_STATUS_IGNORE); /* written */
    }
    if (is("shared")) {
        MPI_Iallreduce(a, b, 1, MPI_INT, MPI_SUM, world, &request);
        MPI_Bcast(b, 1, MPI_INT, 0, world); /* shared */
    }
    if (is("forgotten"))
        MPI_Ibcast(a, 1, MPI_INT, 0, world, &request); /* forgotten */
}

static void give_bad_arguments(void)
{
    const int negative[] = {1, -1, 1};
    if (is("no_comm"))
        MPI_Barrier(MPI_COMM_NULL); /* no_comm */
    if (is("no_root"))
        MPI_Bcast(a, 1, MPI_INT, 3, world); /* no_root */
    if (is("no_buffer"))
        MPI_Bcast(NULL, 1, MPI_INT, 0, world); /* no_buffer */
    if (is("no_request"))
        MPI_Ibarrier(world, NULL); /* no_request */
    if (is("no_places"))
        MPI_Allgatherv(a, 1, MPI_INT, b, ONES, NULL, MPI_INT, world); /* no_places */
    if (is("no_op"))
        MPI_Allreduce(a, b, 1, MPI_FLOAT, MPI_BXOR, world); /* no_op */
    if (is("negative"))
        MPI_Allgatherv(a, 1, MPI_INT, b, negative, STEPS, MPI_INT, world); /* negative */
    if (is("color"))
        MPI_Comm_split(world, -5, 0, &comm); /* color */
    if (is("predefined"))
        MPI_Comm_free(&world); /* predefined */
    if (is("pending")) {
        MPI_Comm_idup(world, &comm, &request);
        MPI_Barrier(comm); /* pending */
    }
    if (is("outsider"))
        MPI_Comm_create(MPI_COMM_SELF, group, &comm); /* outsider */
    if (is("twice"))
        MPI_Group_incl(group, 2, ONES, &part); /* twice */
    if (is("beyond"))
        MPI_Group_range_excl(group, 1, (int[][3]){{0, 3, 1}}, &part); /* beyond */
    if (is("stride"))
        MPI_Group_range_incl(group, 1, (int[][3]){{0, 2, 0}}, &part); /* stride */
    if (is("factor"))
        MPI_Dims_create(7, 2, (int[]){2, 0}); /* factor */
    if (is("large"))
        MPI_Cart_create(world, 2, (int[]){2, 2}, ONES, 0, &comm); /* large */
    if (is("no_grid"))
        MPI_Cart_shift(world, 0, 1, a, b); /* no_grid */
    if (is("edge")) {
        MPI_Cart_create(world, 1, (int[]){3}, (int[]){0}, 0, &comm);
        MPI_Cart_rank(comm, (int[]){3}, a); /* edge */
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    chosen = argv[1];
    world = MPI_COMM_WORLD;
    request = MPI_REQUEST_NULL;
    MPI_Comm_rank(world, &rank);
    MPI_Comm_group(world, &group);
    odd = rank % 2;
    disagree();
    misuse_memory();
    give_bad_arguments();
    MPI_Group_free(&group);
    MPI_Finalize();
    return 0;
}
