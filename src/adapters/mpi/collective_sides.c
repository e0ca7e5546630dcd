/* From a collective's arguments to the memory that it reads and writes. */
#include "collective.h"

#include <stdlib.h>

static struct side side_new(int count, const char *name)
{
    return (struct side){allocate((size_t)count, sizeof(struct region)), count, name};
}

/* The buffer may be MPI_BOTTOM, which is a null pointer. */
static void *moved(void *base, int64_t bytes)
{
    return (void *)((uintptr_t)base + (uintptr_t)bytes); // NOLINT(performance-no-int-to-ptr)
}

static void *end_of(struct region region)
{
    return moved(region.base, region.count * datatype_extent(region.type));
}

struct side side_whole(const void *buffer, int64_t count, MPI_Datatype type, const char *name)
{
    struct side side = side_new(1, name);
    side.parts[0] = region_of(buffer, count, type, name);
    return side;
}

struct side side_even(const struct comm *comm, const void *buffer, int count, MPI_Datatype type,
                      const char *name)
{
    struct side side = side_new(comm->size, name);
    struct region part = region_of(buffer, count, type, name);
    for (int rank = 0; rank < side.count; rank++) {
        side.parts[rank] = part;
        part.base = end_of(part);
    }
    return side;
}

static struct region part_of(const void *buffer, const int counts[], int rank, MPI_Datatype type,
                             const char *name)
{
    if (!counts)
        fail("invalid_argument", "the array of counts for %s is NULL", name);
    if (counts[rank] < 0)
        fail("invalid_argument", "the count for rank %d in %s is %d", rank, name, counts[rank]);
    return region_of(buffer, counts[rank], type, name);
}

struct side side_varied(const struct comm *comm, const void *buffer, const int counts[],
                        const int displacements[], MPI_Datatype type, const char *name)
{
    struct side side = side_new(comm->size, name);
    for (int rank = 0; rank < side.count; rank++) {
        struct region part = part_of(buffer, counts, rank, type, name);
        if (displacements)
            part.base = moved(part.base, displacements[rank] * datatype_extent(part.type));
        else if (rank > 0)
            part.base = end_of(side.parts[rank - 1]);
        side.parts[rank] = part;
    }
    return side;
}

struct side side_typed(const struct comm *comm, const void *buffer, const int counts[],
                       const int offsets[], const MPI_Datatype types[], const char *name)
{
    struct side side = side_new(comm->size, name);
    if (!offsets || !types)
        fail("invalid_argument", "the array of %s for %s is NULL",
             types ? "displacements" : "types", name);
    for (int rank = 0; rank < side.count; rank++) {
        bool unused = counts && counts[rank] == 0 && types[rank] == MPI_DATATYPE_NULL;
        side.parts[rank] = part_of(buffer, counts, rank, unused ? MPI_BYTE : types[rank], name);
        side.parts[rank].base = moved(side.parts[rank].base, offsets[rank]);
    }
    return side;
}

struct side side_slice(struct side side, int first, int count)
{
    struct side slice = side_new(count, side.name);
    memcpy(slice.parts, side.parts + first, (size_t)count * sizeof *slice.parts);
    return slice;
}

struct side side_joined(struct side side)
{
    struct side joined = side_new(side.count, side.name);
    joined.count = 0;
    struct region *last = NULL;
    for (int at = 0; at < side.count; at++) {
        struct region part = side.parts[at];
        if (last && last->type == part.type && end_of(*last) == part.base) {
            last->count += part.count;
        } else if (part.count > 0) {
            last = &joined.parts[joined.count++];
            *last = part;
        }
    }
    return joined;
}

/* Finds a part of one that overlaps a part of the other, which may be the same side. */
static bool find_overlap(struct side one, struct side other, int *first, int *second)
{
    for (*first = 0; *first < one.count; ++*first)
        for (*second = one.parts == other.parts ? *first + 1 : 0; *second < other.count; ++*second)
            if (regions_overlap(one.parts[*first], other.parts[*second]))
                return true;
    return false;
}

void sides_check_apart(struct side send, struct side receive, bool in_place)
{
    struct side reads = side_joined(send), writes = side_joined(receive);
    int first = 0, second = 0;
    if (find_overlap(writes, writes, &first, &second) &&
        find_overlap(receive, receive, &first, &second))
        fail("invalid_argument",
             "the parts of %s for ranks %d and %d overlap; check the counts and displacements",
             receive.name, first, second);
    if (!in_place && find_overlap(reads, writes, &first, &second))
        fail("invalid_argument", "%s and %s overlap; use separate memory, or MPI_IN_PLACE",
             send.name, receive.name);
    free(reads.parts);
    free(writes.parts);
}
