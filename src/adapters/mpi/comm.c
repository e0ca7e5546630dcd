/* What a rank does with a communicator on its own. */
#include "comm.h"

#include <stdio.h>
#include <stdlib.h>

static struct comm world = {.object = CLIENT_WORLD, .name = "MPI_COMM_WORLD"};
static struct comm self = {.name = "MPI_COMM_SELF"};

/* Gives a communicator that has only its name those ranks of the parent. */
static void join(struct comm *comm, const struct comm *parent, const int *ranks, int size)
{
    struct value *list = allocate((size_t)size, sizeof *list);
    comm->size = size;
    comm->world_ranks = allocate((size_t)size, sizeof(int));
    for (int at = 0; at < size; at++) {
        int rank = ranks ? ranks[at] : at;
        list[at] = INTEGER(rank);
        comm->world_ranks[at] = parent->world_ranks[rank];
        if (rank == parent->rank)
            comm->rank = at;
    }
    struct value options = TABLE({"name", value_text(comm->name)});
    struct answer answer = ask(parent->object, "group", LIST(ITEMS(list, (size_t)size), options));
    comm->object = value_item(answer.results, 0).integer;
    free(list);
}

void comms_init(int world_rank, int world_size)
{
    world.rank = world_rank;
    world.size = world_size;
    world.world_ranks = allocate((size_t)world_size, sizeof(int));
    for (int rank = 0; rank < world_size; rank++)
        world.world_ranks[rank] = rank;
    join(&self, &world, &world_rank, 1);
    world.handle = MPI_COMM_WORLD;
    self.handle = MPI_COMM_SELF;
    handle_predefine(HANDLE_COMM, (uintptr_t)MPI_COMM_WORLD, &world);
    handle_predefine(HANDLE_COMM, (uintptr_t)MPI_COMM_SELF, &self);
    static struct group empty;
    handle_predefine(HANDLE_GROUP, (uintptr_t)MPI_GROUP_EMPTY, &empty);
}

struct comm *comm_new(const struct comm *parent, const int *ranks, int size, int count)
{
    struct comm *comm = allocate(1, sizeof *comm);
    (void)snprintf(comm->name, sizeof comm->name, parent == &world ? "%s %d" : "%s %d of %.48s",
                   call_name(), count, parent->name);
    join(comm, parent, ranks, size);
    comm->handle = (MPI_Comm)handle_new(HANDLE_COMM, comm);
    attributes_inherit(parent, comm);
    return comm;
}

struct comm *comm_of(MPI_Comm handle)
{
    struct comm *comm = handle_object(HANDLE_COMM, (uintptr_t)handle, "comm");
    if (comm->pending)
        fail("invalid_argument", "comm is %s, whose request has not completed; wait for it first",
             comm->name);
    return comm;
}

void comm_check_rank(const struct comm *comm, int rank, const char *name)
{
    if (rank < 0 || rank >= comm->size)
        fail("rank_out_of_range", "%s is %d, but the ranks of %s are 0 to %d", name, rank,
             comm->name, comm->size - 1);
}

int *ranks_index(const int *world_ranks, int size)
{
    int *index = allocate((size_t)world.size, sizeof *index);
    for (int rank = 0; rank < world.size; rank++)
        index[rank] = MPI_UNDEFINED;
    for (int at = 0; at < size; at++)
        index[world_ranks[at]] = at;
    return index;
}

int ranks_compare(const int *one, int one_size, const int *other, int other_size)
{
    if (one_size != other_size)
        return MPI_UNEQUAL;
    int *index = ranks_index(one, one_size), result = MPI_IDENT;
    for (int at = 0; at < other_size && result != MPI_UNEQUAL; at++)
        if (index[other[at]] != at)
            result = index[other[at]] == MPI_UNDEFINED ? MPI_UNEQUAL : MPI_SIMILAR;
    free(index);
    return result;
}

int MPI_Comm_rank(MPI_Comm comm, int *rank)
{
    ENTER();
    check_pointer(rank, "rank");
    *rank = comm_of(comm)->rank;
    return MPI_SUCCESS;
}

int MPI_Comm_size(MPI_Comm comm, int *size)
{
    ENTER();
    check_pointer(size, "size");
    *size = comm_of(comm)->size;
    return MPI_SUCCESS;
}

int MPI_Comm_compare(MPI_Comm comm1, MPI_Comm comm2, int *result)
{
    ENTER();
    const struct comm *one = comm_of(comm1), *other = comm_of(comm2);
    check_pointer(result, "result");
    int ranks = ranks_compare(one->world_ranks, one->size, other->world_ranks, other->size);
    *result = ranks == MPI_IDENT && one != other ? MPI_CONGRUENT : ranks;
    return MPI_SUCCESS;
}

int MPI_Comm_test_inter(MPI_Comm comm, int *flag)
{
    ENTER();
    (void)comm_of(comm);
    check_pointer(flag, "flag");
    *flag = 0;
    return MPI_SUCCESS;
}

/* No MPI waits for the other ranks here, and garbage collectors rely on that. */
int MPI_Comm_free(MPI_Comm *comm)
{
    ENTER();
    check_pointer(comm, "comm");
    struct comm *freed = comm_of(*comm);
    if (freed != &world && freed != &self)
        attributes_delete(freed);
    handle_free(HANDLE_COMM, (uintptr_t)freed->handle);
    *comm = MPI_COMM_NULL;
    return MPI_SUCCESS;
}
