/* The collectives that only move data. What counts only at the root is not looked at elsewhere. */
#include "collective.h"

static int barrier(MPI_Comm comm, MPI_Request *request)
{
    return collective_run((struct collective){.pattern = BARRIER, .comm = comm_of(comm)}, request);
}

int MPI_Barrier(MPI_Comm comm)
{
    ENTER();
    return barrier(comm, BLOCKING);
}

int MPI_Ibarrier(MPI_Comm comm, MPI_Request *request)
{
    ENTER();
    return barrier(comm, request);
}

static int bcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm,
                 MPI_Request *request)
{
    struct collective call = collective_with_root(BROADCAST, comm, root);
    *(call.comm->rank == root ? &call.send : &call.receive) =
        side_whole(buffer, count, datatype, "buffer");
    return collective_run(call, request);
}

int MPI_Bcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm)
{
    ENTER();
    return bcast(buffer, count, datatype, root, comm, BLOCKING);
}

int MPI_Ibcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm,
               MPI_Request *request)
{
    ENTER();
    return bcast(buffer, count, datatype, root, comm, request);
}

static struct side displaced(const struct comm *comm, const void *buffer, const int counts[],
                             const int displacements[], MPI_Datatype type, const char *name)
{
    if (!displacements)
        fail("invalid_argument", "the array of displacements for %s is NULL", name);
    return side_varied(comm, buffer, counts, displacements, type, name);
}

/* Runs a gather whose receiving side is known, if this rank has one. */
static int contribute(struct collective call, const void *sendbuf, int sendcount,
                      MPI_Datatype sendtype, MPI_Request *request)
{
    call.in_place = sendbuf == MPI_IN_PLACE && call.receive.count > 0;
    call.send = call.in_place ? side_slice(call.receive, call.comm->rank, 1)
                              : side_whole(sendbuf, sendcount, sendtype, "sendbuf");
    if (call.in_place && call.pattern == ALLGATHER)
        call.terms = terms_add(NULL, "MPI_IN_PLACE", NULL, 0);
    return collective_run(call, request);
}

static int gather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                  int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                  MPI_Request *request)
{
    struct collective call = collective_with_root(GATHER, comm, root);
    if (call.comm->rank == root)
        call.receive = side_even(call.comm, recvbuf, recvcount, recvtype, "recvbuf");
    return contribute(call, sendbuf, sendcount, sendtype, request);
}

int MPI_Gather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
               int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    ENTER();
    return gather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm, BLOCKING);
}

int MPI_Igather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request *request)
{
    ENTER();
    return gather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm, request);
}

static int gatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                   const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root,
                   MPI_Comm comm, MPI_Request *request)
{
    struct collective call = collective_with_root(GATHER, comm, root);
    if (call.comm->rank == root)
        call.receive = displaced(call.comm, recvbuf, recvcounts, displs, recvtype, "recvbuf");
    return contribute(call, sendbuf, sendcount, sendtype, request);
}

int MPI_Gatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root,
                MPI_Comm comm)
{
    ENTER();
    return gatherv(sendbuf, sendcount, sendtype, recvbuf, recvcounts, displs, recvtype, root, comm,
                   BLOCKING);
}

int MPI_Igatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                 const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root,
                 MPI_Comm comm, MPI_Request *request)
{
    ENTER();
    return gatherv(sendbuf, sendcount, sendtype, recvbuf, recvcounts, displs, recvtype, root, comm,
                   request);
}

static int allgather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                     int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    struct collective call = {.pattern = ALLGATHER, .comm = comm_of(comm)};
    call.receive = side_even(call.comm, recvbuf, recvcount, recvtype, "recvbuf");
    return contribute(call, sendbuf, sendcount, sendtype, request);
}

int MPI_Allgather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                  int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    ENTER();
    return allgather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm, BLOCKING);
}

int MPI_Iallgather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                   int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    ENTER();
    return allgather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm, request);
}

static int allgatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                      const int recvcounts[], const int displs[], MPI_Datatype recvtype,
                      MPI_Comm comm, MPI_Request *request)
{
    struct collective call = {.pattern = ALLGATHER, .comm = comm_of(comm)};
    call.receive = displaced(call.comm, recvbuf, recvcounts, displs, recvtype, "recvbuf");
    return contribute(call, sendbuf, sendcount, sendtype, request);
}

int MPI_Allgatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                   const int recvcounts[], const int displs[], MPI_Datatype recvtype, MPI_Comm comm)
{
    ENTER();
    return allgatherv(sendbuf, sendcount, sendtype, recvbuf, recvcounts, displs, recvtype, comm,
                      BLOCKING);
}

int MPI_Iallgatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                    const int recvcounts[], const int displs[], MPI_Datatype recvtype,
                    MPI_Comm comm, MPI_Request *request)
{
    ENTER();
    return allgatherv(sendbuf, sendcount, sendtype, recvbuf, recvcounts, displs, recvtype, comm,
                      request);
}

/* Runs a scatter whose sending side is known, if this rank has one. */
static int take_share(struct collective call, void *recvbuf, int recvcount, MPI_Datatype recvtype,
                      MPI_Request *request)
{
    if (recvbuf != MPI_IN_PLACE || call.comm->rank != call.root)
        call.receive = side_whole(recvbuf, recvcount, recvtype, "recvbuf");
    return collective_run(call, request);
}

static int scatter(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                   int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                   MPI_Request *request)
{
    struct collective call = collective_with_root(SCATTER, comm, root);
    if (call.comm->rank == root)
        call.send = side_even(call.comm, sendbuf, sendcount, sendtype, "sendbuf");
    return take_share(call, recvbuf, recvcount, recvtype, request);
}

int MPI_Scatter(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    ENTER();
    return scatter(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm,
                   BLOCKING);
}

int MPI_Iscatter(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                 int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                 MPI_Request *request)
{
    ENTER();
    return scatter(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm, request);
}

static int scatterv(const void *sendbuf, const int sendcounts[], const int displs[],
                    MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype,
                    int root, MPI_Comm comm, MPI_Request *request)
{
    struct collective call = collective_with_root(SCATTER, comm, root);
    if (call.comm->rank == root)
        call.send = displaced(call.comm, sendbuf, sendcounts, displs, sendtype, "sendbuf");
    return take_share(call, recvbuf, recvcount, recvtype, request);
}

int MPI_Scatterv(const void *sendbuf, const int sendcounts[], const int displs[],
                 MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype,
                 int root, MPI_Comm comm)
{
    ENTER();
    return scatterv(sendbuf, sendcounts, displs, sendtype, recvbuf, recvcount, recvtype, root, comm,
                    BLOCKING);
}

int MPI_Iscatterv(const void *sendbuf, const int sendcounts[], const int displs[],
                  MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype,
                  int root, MPI_Comm comm, MPI_Request *request)
{
    ENTER();
    return scatterv(sendbuf, sendcounts, displs, sendtype, recvbuf, recvcount, recvtype, root, comm,
                    request);
}

/* Runs an all-to-all, which has no sending side yet if it is in place. */
static int exchange(struct collective call, MPI_Request *request)
{
    if (call.send.count == 0) {
        call.in_place = true;
        call.terms = terms_add(NULL, "MPI_IN_PLACE", NULL, 0);
        call.send = side_slice(call.receive, 0, call.receive.count);
    }
    return collective_run(call, request);
}

static int alltoall(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                    int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    struct collective call = {.pattern = ALLTOALL, .comm = comm_of(comm)};
    if (sendbuf != MPI_IN_PLACE)
        call.send = side_even(call.comm, sendbuf, sendcount, sendtype, "sendbuf");
    call.receive = side_even(call.comm, recvbuf, recvcount, recvtype, "recvbuf");
    return exchange(call, request);
}

int MPI_Alltoall(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                 int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    ENTER();
    return alltoall(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm, BLOCKING);
}

int MPI_Ialltoall(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                  int recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    ENTER();
    return alltoall(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm, request);
}

static int alltoallv(const void *sendbuf, const int sendcounts[], const int sdispls[],
                     MPI_Datatype sendtype, void *recvbuf, const int recvcounts[],
                     const int rdispls[], MPI_Datatype recvtype, MPI_Comm comm,
                     MPI_Request *request)
{
    struct collective call = {.pattern = ALLTOALL, .comm = comm_of(comm)};
    if (sendbuf != MPI_IN_PLACE)
        call.send = displaced(call.comm, sendbuf, sendcounts, sdispls, sendtype, "sendbuf");
    call.receive = displaced(call.comm, recvbuf, recvcounts, rdispls, recvtype, "recvbuf");
    return exchange(call, request);
}

int MPI_Alltoallv(const void *sendbuf, const int sendcounts[], const int sdispls[],
                  MPI_Datatype sendtype, void *recvbuf, const int recvcounts[], const int rdispls[],
                  MPI_Datatype recvtype, MPI_Comm comm)
{
    ENTER();
    return alltoallv(sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcounts, rdispls, recvtype,
                     comm, BLOCKING);
}

int MPI_Ialltoallv(const void *sendbuf, const int sendcounts[], const int sdispls[],
                   MPI_Datatype sendtype, void *recvbuf, const int recvcounts[],
                   const int rdispls[], MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    ENTER();
    return alltoallv(sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcounts, rdispls, recvtype,
                     comm, request);
}

static int alltoallw(const void *sendbuf, const int sendcounts[], const int sdispls[],
                     const MPI_Datatype sendtypes[], void *recvbuf, const int recvcounts[],
                     const int rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm,
                     MPI_Request *request)
{
    struct collective call = {.pattern = ALLTOALL, .comm = comm_of(comm)};
    if (sendbuf != MPI_IN_PLACE)
        call.send = side_typed(call.comm, sendbuf, sendcounts, sdispls, sendtypes, "sendbuf");
    call.receive = side_typed(call.comm, recvbuf, recvcounts, rdispls, recvtypes, "recvbuf");
    return exchange(call, request);
}

int MPI_Alltoallw(const void *sendbuf, const int sendcounts[], const int sdispls[],
                  const MPI_Datatype sendtypes[], void *recvbuf, const int recvcounts[],
                  const int rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm)
{
    ENTER();
    return alltoallw(sendbuf, sendcounts, sdispls, sendtypes, recvbuf, recvcounts, rdispls,
                     recvtypes, comm, BLOCKING);
}

int MPI_Ialltoallw(const void *sendbuf, const int sendcounts[], const int sdispls[],
                   const MPI_Datatype sendtypes[], void *recvbuf, const int recvcounts[],
                   const int rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm,
                   MPI_Request *request)
{
    ENTER();
    return alltoallw(sendbuf, sendcounts, sdispls, sendtypes, recvbuf, recvcounts, rdispls,
                     recvtypes, comm, request);
}
