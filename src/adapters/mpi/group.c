/* Groups: lists of the world's ranks, of which the runner knows nothing. */
#include "comm.h"

#include <stdlib.h>

const struct group *group_of(MPI_Group handle, const char *name)
{
    return handle_object(HANDLE_GROUP, (uintptr_t)handle, name);
}

static struct group *group_with_room(int most)
{
    return allocate(1, sizeof(struct group) + (size_t)most * sizeof(int));
}

static int hand_out(struct group *group, MPI_Group *handle)
{
    check_pointer(handle, "the pointer to the new group");
    if (group->size > 0) {
        *handle = (MPI_Group)handle_new(HANDLE_GROUP, group);
    } else {
        *handle = MPI_GROUP_EMPTY;
        free(group);
    }
    return MPI_SUCCESS;
}

static void check_member(const struct group *group, int64_t rank, const char *list, int at)
{
    if (rank < 0 || rank >= group->size)
        fail("rank_out_of_range", "%s[%d] names rank %lld, but the group has %d ranks", list, at,
             (long long)rank, group->size);
}

static void check_list(int n, const void *list, const char *name)
{
    check_count(n, "n");
    if (n > 0)
        check_pointer(list, name);
}

int MPI_Comm_group(MPI_Comm comm, MPI_Group *group)
{
    ENTER();
    const struct comm *of = comm_of(comm);
    struct group *made = group_with_room(of->size);
    made->size = of->size;
    memcpy(made->world_ranks, of->world_ranks, (size_t)of->size * sizeof(int));
    return hand_out(made, group);
}

int MPI_Group_size(MPI_Group group, int *size)
{
    ENTER();
    check_pointer(size, "size");
    *size = group_of(group, "group")->size;
    return MPI_SUCCESS;
}

int MPI_Group_rank(MPI_Group group, int *rank)
{
    ENTER();
    const struct group *of = group_of(group, "group");
    check_pointer(rank, "rank");
    int *index = ranks_index(of->world_ranks, of->size);
    *rank = index[comm_of(MPI_COMM_WORLD)->rank];
    free(index);
    return MPI_SUCCESS;
}

int MPI_Group_translate_ranks(MPI_Group group1, int n, const int ranks1[], MPI_Group group2,
                              int ranks2[])
{
    ENTER();
    const struct group *from = group_of(group1, "group1"), *to = group_of(group2, "group2");
    check_list(n, ranks1, "ranks1");
    check_list(n, ranks2, "ranks2");
    int *index = ranks_index(to->world_ranks, to->size);
    for (int at = 0; at < n; at++) {
        int rank = ranks1[at];
        if (rank != MPI_PROC_NULL)
            check_member(from, rank, "ranks1", at);
        ranks2[at] = rank == MPI_PROC_NULL ? rank : index[from->world_ranks[rank]];
    }
    free(index);
    return MPI_SUCCESS;
}

int MPI_Group_compare(MPI_Group group1, MPI_Group group2, int *result)
{
    ENTER();
    const struct group *one = group_of(group1, "group1"), *other = group_of(group2, "group2");
    check_pointer(result, "result");
    *result = ranks_compare(one->world_ranks, one->size, other->world_ranks, other->size);
    return MPI_SUCCESS;
}

/* Appends the ranks of `from` that are in `filter`, or those that are not. */
static void append(struct group *to, const struct group *from, const struct group *filter,
                   bool inside)
{
    int *index = ranks_index(filter->world_ranks, filter->size);
    for (int at = 0; at < from->size; at++)
        if ((index[from->world_ranks[at]] != MPI_UNDEFINED) == inside)
            to->world_ranks[to->size++] = from->world_ranks[at];
    free(index);
}

static struct group *filtered(const struct group *from, const struct group *filter, bool inside)
{
    struct group *made = group_with_room(from->size);
    append(made, from, filter, inside);
    return made;
}

int MPI_Group_union(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    ENTER();
    const struct group *one = group_of(group1, "group1"), *other = group_of(group2, "group2");
    struct group *made = group_with_room(one->size + other->size);
    append(made, one, one, true);
    append(made, other, one, false);
    return hand_out(made, newgroup);
}

int MPI_Group_intersection(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    ENTER();
    const struct group *one = group_of(group1, "group1");
    return hand_out(filtered(one, group_of(group2, "group2"), true), newgroup);
}

int MPI_Group_difference(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    ENTER();
    const struct group *one = group_of(group1, "group1");
    return hand_out(filtered(one, group_of(group2, "group2"), false), newgroup);
}

/* Appends the rank of `from` that `list[at]` names. */
static void pick(struct group *to, const struct group *from, bool *picked, int64_t rank,
                 const char *list, int at)
{
    check_member(from, rank, list, at);
    if (picked[rank])
        fail("invalid_argument", "%s[%d] names rank %d a second time", list, at, (int)rank);
    picked[rank] = true;
    to->world_ranks[to->size++] = from->world_ranks[rank];
}

static struct group *listed(const struct group *from, int n, const int ranks[])
{
    check_list(n, ranks, "ranks");
    struct group *made = group_with_room(from->size);
    bool *picked = allocate((size_t)from->size, sizeof *picked);
    for (int at = 0; at < n; at++)
        pick(made, from, picked, ranks[at], "ranks", at);
    free(picked);
    return made;
}

static struct group *in_ranges(const struct group *from, int n, int ranges[][3])
{
    check_list(n, ranges, "ranges");
    struct group *made = group_with_room(from->size);
    bool *picked = allocate((size_t)from->size, sizeof *picked);
    for (int at = 0; at < n; at++) {
        int first = ranges[at][0], last = ranges[at][1], stride = ranges[at][2];
        if (stride == 0 || (stride > 0 ? first > last : first < last))
            fail("invalid_argument", "ranges[%d] never gets from %d to %d with a stride of %d", at,
                 first, last, stride);
        for (int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride)
            pick(made, from, picked, rank, "ranges", at);
    }
    free(picked);
    return made;
}

/* Frees `excluded`. */
static struct group *without(const struct group *from, struct group *excluded)
{
    struct group *made = filtered(from, excluded, false);
    free(excluded);
    return made;
}

int MPI_Group_incl(MPI_Group group, int n, const int ranks[], MPI_Group *newgroup)
{
    ENTER();
    return hand_out(listed(group_of(group, "group"), n, ranks), newgroup);
}

int MPI_Group_excl(MPI_Group group, int n, const int ranks[], MPI_Group *newgroup)
{
    ENTER();
    const struct group *from = group_of(group, "group");
    return hand_out(without(from, listed(from, n, ranks)), newgroup);
}

int MPI_Group_range_incl(MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup)
{
    ENTER();
    return hand_out(in_ranges(group_of(group, "group"), n, ranges), newgroup);
}

int MPI_Group_range_excl(MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup)
{
    ENTER();
    const struct group *from = group_of(group, "group");
    return hand_out(without(from, in_ranges(from, n, ranges)), newgroup);
}

/* Any call that makes a group may give MPI_GROUP_EMPTY, so that may be freed too. */
int MPI_Group_free(MPI_Group *group)
{
    ENTER();
    check_pointer(group, "group");
    if (*group != MPI_GROUP_EMPTY) {
        void *freed = handle_object(HANDLE_GROUP, (uintptr_t)*group, "group");
        handle_free(HANDLE_GROUP, (uintptr_t)*group);
        free(freed);
    }
    *group = MPI_GROUP_NULL;
    return MPI_SUCCESS;
}
