/* The collectives that combine data. Whoever needs a result gets all its operands. */
#include "collective.h"

/* `all` is everything that this rank contributes. */
static struct collective combining(struct collective call, MPI_Op op, struct region all)
{
    call.op = op_of(op, all.type);
    call.terms = terms_add(NULL, op_name(call.op), NULL, 0);
    call.shape = terms_add(NULL, region_shape(all), NULL, 0);
    return call;
}

/* Gives a reduction its sides and its operation. With no `operands` it gets no result. */
static struct collective whole(struct collective call, int operands, const void *sendbuf,
                               void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op)
{
    call.operands = operands;
    call.in_place = sendbuf == MPI_IN_PLACE && (call.pattern != GATHER || operands > 0);
    struct side send = side_whole(call.in_place ? recvbuf : sendbuf, count, datatype,
                                  call.in_place ? "recvbuf" : "sendbuf");
    call.send = send;
    if (operands > 0)
        call.receive = side_whole(recvbuf, count, datatype, "recvbuf");
    return combining(call, op, send.parts[0]);
}

/* For the calls that all ranks must make in place, or none. */
static struct collective placed_alike(struct collective call)
{
    if (call.in_place)
        call.terms = terms_add(call.terms, "and MPI_IN_PLACE", NULL, 0);
    return call;
}

static int reduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  int root, MPI_Comm comm, MPI_Request *request)
{
    struct collective call = collective_with_root(GATHER, comm, root);
    call = whole(call, call.comm->rank == root ? call.comm->size : 0, sendbuf, recvbuf, count,
                 datatype, op);
    return collective_run(call, request);
}

int MPI_Reduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
               int root, MPI_Comm comm)
{
    ENTER();
    return reduce(sendbuf, recvbuf, count, datatype, op, root, comm, BLOCKING);
}

int MPI_Ireduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                int root, MPI_Comm comm, MPI_Request *request)
{
    ENTER();
    return reduce(sendbuf, recvbuf, count, datatype, op, root, comm, request);
}

static int allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype,
                     MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    struct collective call = {.pattern = ALLGATHER, .comm = comm_of(comm)};
    call = whole(call, call.comm->size, sendbuf, recvbuf, count, datatype, op);
    return collective_run(placed_alike(call), request);
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    ENTER();
    return allreduce(sendbuf, recvbuf, count, datatype, op, comm, BLOCKING);
}

int MPI_Iallreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    ENTER();
    return allreduce(sendbuf, recvbuf, count, datatype, op, comm, request);
}

static int scan(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                MPI_Comm comm, MPI_Request *request)
{
    struct collective call = {.pattern = ALLGATHER, .comm = comm_of(comm)};
    call = whole(call, call.comm->rank + 1, sendbuf, recvbuf, count, datatype, op);
    return collective_run(call, request);
}

int MPI_Scan(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
             MPI_Comm comm)
{
    ENTER();
    return scan(sendbuf, recvbuf, count, datatype, op, comm, BLOCKING);
}

int MPI_Iscan(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
              MPI_Comm comm, MPI_Request *request)
{
    ENTER();
    return scan(sendbuf, recvbuf, count, datatype, op, comm, request);
}

static int exscan(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm, MPI_Request *request)
{
    struct collective call = {.pattern = ALLGATHER, .comm = comm_of(comm)};
    call = whole(call, call.comm->rank, sendbuf, recvbuf, count, datatype, op);
    return collective_run(call, request);
}

int MPI_Exscan(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
               MPI_Comm comm)
{
    ENTER();
    return exscan(sendbuf, recvbuf, count, datatype, op, comm, BLOCKING);
}

int MPI_Iexscan(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                MPI_Comm comm, MPI_Request *request)
{
    ENTER();
    return exscan(sendbuf, recvbuf, count, datatype, op, comm, request);
}

/* With no `counts`, every rank gets `count`. */
static struct collective in_parts(const void *sendbuf, void *recvbuf, const int counts[], int count,
                                  MPI_Datatype datatype, MPI_Op op, const struct comm *comm)
{
    struct collective call = {ALLTOALL, comm, .operands = comm->size};
    call.in_place = sendbuf == MPI_IN_PLACE;
    const void *input = call.in_place ? recvbuf : sendbuf;
    const char *name = call.in_place ? "recvbuf" : "sendbuf";
    call.send = counts ? side_varied(comm, input, counts, NULL, datatype, name)
                       : side_even(comm, input, count, datatype, name);
    call.receive = side_whole(recvbuf, call.send.parts[comm->rank].count, datatype, "recvbuf");
    struct region all = call.send.parts[0];
    for (int rank = 1; rank < comm->size; rank++)
        all.count += call.send.parts[rank].count;
    return combining(call, op, all);
}

static int reduce_scatter(const void *sendbuf, void *recvbuf, const int recvcounts[],
                          MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    check_pointer(recvcounts, "recvcounts");
    struct collective call = in_parts(sendbuf, recvbuf, recvcounts, 0, datatype, op, comm_of(comm));
    call.shape = terms_add(call.shape, "in parts of", recvcounts, call.comm->size);
    return collective_run(call, request);
}

int MPI_Reduce_scatter(const void *sendbuf, void *recvbuf, const int recvcounts[],
                       MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    ENTER();
    return reduce_scatter(sendbuf, recvbuf, recvcounts, datatype, op, comm, BLOCKING);
}

int MPI_Ireduce_scatter(const void *sendbuf, void *recvbuf, const int recvcounts[],
                        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    ENTER();
    return reduce_scatter(sendbuf, recvbuf, recvcounts, datatype, op, comm, request);
}

static int reduce_scatter_block(const void *sendbuf, void *recvbuf, int recvcount,
                                MPI_Datatype datatype, MPI_Op op, MPI_Comm comm,
                                MPI_Request *request)
{
    struct collective call =
        in_parts(sendbuf, recvbuf, NULL, recvcount, datatype, op, comm_of(comm));
    return collective_run(placed_alike(call), request);
}

int MPI_Reduce_scatter_block(const void *sendbuf, void *recvbuf, int recvcount,
                             MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    ENTER();
    return reduce_scatter_block(sendbuf, recvbuf, recvcount, datatype, op, comm, BLOCKING);
}

int MPI_Ireduce_scatter_block(const void *sendbuf, void *recvbuf, int recvcount,
                              MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    ENTER();
    return reduce_scatter_block(sendbuf, recvbuf, recvcount, datatype, op, comm, request);
}
