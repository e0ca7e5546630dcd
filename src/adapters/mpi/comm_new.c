/* The calls that make communicators. Each is a collective under its own name. */
#include "base/hash.h"
#include "collective.h"

#include <stdlib.h>

/* Some ranks of a communicator that have called MPI_Comm_create_group on it. */
struct subset {
    uint64_t hash;
    int made;
    struct subset *next;
};

static void check_info(MPI_Info info)
{
    if (info != MPI_INFO_NULL)
        (void)handle_object(HANDLE_INFO, (uintptr_t)info, "info");
}

static struct comm *duplicate(struct comm *parent, MPI_Comm *newcomm)
{
    struct comm *copy = comm_new(parent, NULL, parent->size, ++parent->made);
    copy->grid = parent->grid;
    attributes_copy(parent, copy);
    *newcomm = copy->handle;
    return copy;
}

static int dup_now(MPI_Comm comm, MPI_Comm *newcomm)
{
    struct comm *parent = comm_of(comm);
    check_pointer(newcomm, "newcomm");
    collective_agree(parent, NULL);
    (void)duplicate(parent, newcomm);
    return MPI_SUCCESS;
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *newcomm)
{
    ENTER();
    return dup_now(comm, newcomm);
}

int MPI_Comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm)
{
    ENTER();
    check_info(info);
    return dup_now(comm, newcomm);
}

static void make_usable(void *state, struct value result)
{
    (void)result;
    ((struct comm *)state)->pending = false;
}

int MPI_Comm_idup(MPI_Comm comm, MPI_Comm *newcomm, MPI_Request *request)
{
    ENTER();
    struct comm *parent = comm_of(comm);
    check_pointer(newcomm, "newcomm");
    check_pointer(request, "request");
    struct comm *copy = duplicate(parent, newcomm);
    copy->pending = true;
    *request = collective_start_barrier(parent, make_usable, copy);
    return MPI_SUCCESS;
}

struct place {
    int color, key, rank;
};

static int by_key(const void *left, const void *right)
{
    const struct place *one = left, *other = right;
    return one->key == other->key ? one->rank - other->rank : one->key < other->key ? -1 : 1;
}

static int split(MPI_Comm comm, int color, int key, MPI_Comm *newcomm)
{
    struct comm *parent = comm_of(comm);
    check_pointer(newcomm, "newcomm");
    struct place own = {color, key, parent->rank};
    struct place *places = collective_share(parent, &own, sizeof own);
    qsort(places, (size_t)parent->size, sizeof *places, by_key);
    int *ranks = allocate((size_t)parent->size, sizeof *ranks), size = 0;
    for (int at = 0; at < parent->size; at++)
        if (places[at].color == color)
            ranks[size++] = places[at].rank;
    int count = ++parent->made;
    *newcomm =
        color == MPI_UNDEFINED ? MPI_COMM_NULL : comm_new(parent, ranks, size, count)->handle;
    free(ranks);
    free(places);
    return MPI_SUCCESS;
}

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm *newcomm)
{
    ENTER();
    if (color < 0 && color != MPI_UNDEFINED)
        fail("invalid_argument", "color is %d, but must be MPI_UNDEFINED or at least 0", color);
    return split(comm, color, key, newcomm);
}

/* All ranks are on one machine. */
int MPI_Comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm *newcomm)
{
    ENTER();
    check_info(info);
    if (split_type != MPI_COMM_TYPE_SHARED && split_type != MPI_UNDEFINED)
        fail("unsupported", "split_type is %d, but ranklab has only MPI_COMM_TYPE_SHARED",
             split_type);
    return split(comm, split_type, key, newcomm);
}

/* A group, as a communicator that holds it numbers it. */
struct members {
    int *ranks;
    int size;
    uint64_t hash;
    bool has_caller;
};

static struct members members_of(const struct comm *parent, MPI_Group handle)
{
    const struct group *group = group_of(handle, "group");
    struct members members = {allocate((size_t)group->size, sizeof(int)), .size = group->size};
    int *index = ranks_index(parent->world_ranks, parent->size);
    for (int at = 0; at < group->size; at++) {
        int rank = index[group->world_ranks[at]];
        if (rank == MPI_UNDEFINED)
            fail("invalid_argument", "group holds rank %d of MPI_COMM_WORLD, which is not in %s",
                 group->world_ranks[at], parent->name);
        members.ranks[at] = rank;
        members.hash = hash_combine(members.hash, (uint64_t)rank);
        members.has_caller |= rank == parent->rank;
    }
    free(index);
    return members;
}

int MPI_Comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm *newcomm)
{
    ENTER();
    struct comm *parent = comm_of(comm);
    check_pointer(newcomm, "newcomm");
    struct members members = members_of(parent, group);
    uint64_t *hashes = collective_share(parent, &members.hash, sizeof members.hash);
    for (int at = 0; at < members.size; at++)
        if (hashes[members.ranks[at]] != members.hash)
            fail("collective_mismatch",
                 "on %s, rank %d gives a group that holds rank %d, but that rank gives another; a "
                 "group's members must all give it, in the same order",
                 parent->name, parent->rank, members.ranks[at]);
    int count = ++parent->made;
    *newcomm = members.has_caller ? comm_new(parent, members.ranks, members.size, count)->handle
                                  : MPI_COMM_NULL;
    free(hashes);
    free(members.ranks);
    return MPI_SUCCESS;
}

static struct subset *subset_of(struct comm *parent, uint64_t hash)
{
    struct subset **link = &parent->subsets;
    while (*link && (*link)->hash != hash)
        link = &(*link)->next;
    if (!*link) {
        *link = allocate(1, sizeof **link);
        (*link)->hash = hash;
    }
    return *link;
}

/* Only the members take part, so they meet on the new communicator. */
int MPI_Comm_create_group(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *newcomm)
{
    ENTER();
    struct comm *parent = comm_of(comm);
    check_count(tag, "tag");
    check_pointer(newcomm, "newcomm");
    struct members members = members_of(parent, group);
    *newcomm = MPI_COMM_NULL;
    if (members.has_caller) {
        int count = ++subset_of(parent, members.hash)->made;
        struct comm *made = comm_new(parent, members.ranks, members.size, count);
        collective_agree(made, terms_add(NULL, "tag", &tag, 1));
        *newcomm = made->handle;
    }
    free(members.ranks);
    return MPI_SUCCESS;
}
