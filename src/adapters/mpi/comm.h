/* Communicators. Each is a group in the runner, which numbers its ranks in the same way. */
#ifndef RANKLAB_MPI_COMM_H
#define RANKLAB_MPI_COMM_H

#include "adapter.h"

enum { COMM_NAME_BYTES = 96 };

struct comm {
    int64_t object; /* the runner's handle */
    int rank, size;
    int *world_ranks; /* by its own */
    MPI_Comm handle;
    struct attributes *attributes; /* with its name and error handler; NULL until it has any */
    char name[COMM_NAME_BYTES];    /* in diagnoses */
    int made;                      /* how many calls of all its ranks have made others from it */
    struct subset *subsets;        /* the same for the calls of only some */
    const struct grid *grid;       /* NULL unless it is Cartesian */
    bool pending;                  /* its MPI_Comm_idup has yet to complete */
};

/* A communicator's memory outlives its handle, since requests may still use it. */
struct comm *comm_of(MPI_Comm handle);

/* Fails with `rank_out_of_range` unless that argument is one of its ranks. */
void comm_check_rank(const struct comm *comm, int rank, const char *name);

/* A communicator of those ranks of the parent, this one among them, or with NULL of its first
 * ranks. It is named after the call, and `count` tells it from the parent's others. */
struct comm *comm_new(const struct comm *parent, const int *ranks, int size, int count);

struct group {
    int size;
    int world_ranks[];
};

const struct group *group_of(MPI_Group handle, const char *name);

/* Where each of the world's ranks is in that list, or MPI_UNDEFINED. The caller frees it. */
int *ranks_index(const int *world_ranks, int size);

/* MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. */
int ranks_compare(const int *one, int one_size, const int *other, int other_size);

/* In attributes.c, for every new communicator, for MPI_Comm_dup and for MPI_Comm_free. */
void attributes_inherit(const struct comm *from, struct comm *to);
void attributes_copy(struct comm *from, struct comm *to);
void attributes_delete(struct comm *comm);

#endif
